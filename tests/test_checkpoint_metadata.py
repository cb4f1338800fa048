"""The t5lite.json schema, and the selection of a checkpoint, direction and prefix."""

import json
import logging
import os
import shutil
from itertools import count
from pathlib import Path

import pytest

from t5lite import UserError
from t5lite.checkpoint import hub
from t5lite.checkpoint.metadata import CheckpointMetadata
from t5lite.checkpoint.resolve import resolve_checkpoint
from t5lite.directions import PREFIXES

GERMAN_PREFIX = "translate English to German: "
FORMAT_1 = {
    "directions": ["en-pt"],
    "prefixes": {"en-pt": "translate English to Portuguese: "},
    "settings": {"data": ["news.tsv"], "max_source_length": 64},
    "step": 1200,
    "bleu": 31.26,
    "finished": True,
    "characters": {"en": {"a": 3}, "pt": {"ã": 2}},
    "format_version": 1,
}
INVALID_FILES = {
    "empty": ("", "corrupt"),
    "truncated": (json.dumps(FORMAT_1)[:40], "corrupt"),
    "list": ("[]", "expected a JSON object"),
    "no keys": ("{}", '"directions" is missing'),
    **{
        str(overrides): (json.dumps(FORMAT_1 | overrides), expected)
        for overrides, expected in [
            ({"format_version": 2}, "upgrade t5lite"),
            ({"directions": "en-pt"}, '"directions" has the invalid value'),
            ({"directions": []}, "at least one direction"),
            ({"prefixes": {}}, "a prefix for each"),
            ({"settings": None}, '"settings" has the invalid value'),
            ({"bleu": "31"}, '"bleu" has the invalid value'),
            ({"characters": {"en": {"a": "3"}}}, '"characters" has the invalid value'),
        ]
    },
}


@pytest.fixture
def create_run(tiny_model, tmp_path, monkeypatch):
    """Creates runs under checkpoints/, each newer than the last, and returns the model path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(hub.PAPER_MODELS, "pt-en", "google-t5/t5-small")
    timestamps = count()

    def create(
        name,
        directions=("en-pt",),
        data="news.tsv",
        finished=True,
        subdirectories=("last",),
        step=1200,
        bleu=31.26,
    ):
        prefixes = {direction: PREFIXES[direction] for direction in directions}
        metadata = CheckpointMetadata(
            list(directions), prefixes, {"data": [data]}, step, bleu, finished
        )
        for subdirectory in subdirectories:
            directory = shutil.copytree(tiny_model, Path("checkpoints", name, subdirectory))
            metadata.save(directory)
            os.utime(directory / "t5lite.json", (0, next(timestamps)))
        return directory

    return create


def test_format_1_round_trips(tmp_path):
    path = tmp_path / "t5lite.json"
    path.write_text(json.dumps(FORMAT_1))
    metadata = CheckpointMetadata.load(tmp_path)
    assert (metadata.step, metadata.bleu, metadata.finished) == (1200, 31.26, True)
    path.unlink()
    metadata.save(tmp_path)
    assert list(json.loads(path.read_bytes()).items()) == list(FORMAT_1.items())


def test_optional_keys_default_and_unknown_keys_are_ignored(tmp_path):
    stored = {key: FORMAT_1[key] for key in ("directions", "prefixes", "format_version")}
    (tmp_path / "t5lite.json").write_text(json.dumps(stored | {"comment": "edited"}))
    expected = CheckpointMetadata(FORMAT_1["directions"], FORMAT_1["prefixes"])
    assert CheckpointMetadata.load(tmp_path) == expected


@pytest.mark.parametrize(("content", "expected"), INVALID_FILES.values(), ids=INVALID_FILES)
def test_error_names_invalid_metadata(tmp_path, content, expected):
    (tmp_path / "t5lite.json").write_text(content)
    with pytest.raises(UserError, match=f"t5lite.json .*{expected}"):
        CheckpointMetadata.load(tmp_path)


def test_default_is_newest_finished_run_with_sample_runs_last(create_run):
    sample_run = create_run("a", data="sample")
    assert resolve_checkpoint().checkpoint == sample_run
    create_run("b")
    expected = create_run("c", subdirectories=("last", "best"))
    create_run("d", data="sample")
    create_run("e", finished=False)
    assert resolve_checkpoint(direction="pt-en").checkpoint == hub.PAPER_MODELS["pt-en"]
    reverse_run = create_run("f", ["pt-en"])
    assert resolve_checkpoint().checkpoint == expected
    assert resolve_checkpoint(direction="pt-en").checkpoint == reverse_run
    description = "en-pt; trained on news.tsv for 1,200 steps; validation BLEU 31.3"
    assert description in resolve_checkpoint().describe()


@pytest.mark.parametrize(
    ("older_data", "newer", "expected"),
    [
        ("news.tsv", {"step": 30, "bleu": None}, "older"),
        ("sample", {"step": 30, "bleu": 40.0}, "older"),
        ("news.tsv", {"step": 200, "bleu": 12.0}, "older"),
        ("news.tsv", {"step": 200, "bleu": 35.0}, "newer"),  # a short second stage
        ("news.tsv", {"step": 900, "bleu": 25.0}, "newer"),
        ("sample", {"step": 200, "bleu": 12.0}, "newer"),
    ],
)
def test_trial_run_does_not_become_default(create_run, older_data, newer, expected):
    runs = {"older": create_run("older", data=older_data), "newer": create_run("newer", **newer)}
    assert resolve_checkpoint().checkpoint == runs[expected]


@pytest.mark.parametrize("subdirectory", ["last", "best"])
@pytest.mark.parametrize("content", [b"", b"\xff\x00\xfe", b"null", b'{"format_version": 2}'])
def test_default_skips_run_with_corrupt_metadata(
    create_run, caplog, monkeypatch, subdirectory, content
):
    monkeypatch.setattr(logging.getLogger("t5lite"), "propagate", True)
    expected = create_run("valid")
    create_run("corrupt", subdirectories=("last", "best"))
    corrupt_path = Path("checkpoints", "corrupt", subdirectory, "t5lite.json")
    corrupt_path.write_bytes(content)
    assert resolve_checkpoint().checkpoint == expected
    assert str(corrupt_path) in caplog.text
    with pytest.raises(UserError, match="t5lite.json"):
        resolve_checkpoint(corrupt_path.parent)


def test_direction_defaults_to_checkpoint_direction(create_run):
    reverse_run = create_run("reverse", ["pt-en"])
    bidirectional_run = create_run("both", list(PREFIXES))
    assert resolve_checkpoint(reverse_run).prefix == PREFIXES["pt-en"]
    assert resolve_checkpoint(bidirectional_run).prefix == PREFIXES["en-pt"]
    assert resolve_checkpoint(bidirectional_run, "pt-en").prefix == PREFIXES["pt-en"]


def test_untrained_direction_requires_prefix(create_run, tiny_model):
    reverse_run = create_run("reverse", ["pt-en"])
    with pytest.raises(UserError, match="trained for pt-en, not en-pt"):
        resolve_checkpoint(reverse_run, "en-pt")
    with pytest.raises(UserError, match="not known to have been trained for en-pt"):
        resolve_checkpoint(tiny_model)
    assert resolve_checkpoint(reverse_run, "en-pt", GERMAN_PREFIX).prefix == GERMAN_PREFIX
    assert resolve_checkpoint(tiny_model, prefix=GERMAN_PREFIX).prefix == GERMAN_PREFIX


def test_translate_command_uses_and_logs_default_run(create_run, t5lite):
    create_run("my-run")
    result = t5lite("translate", "Good morning.", "")
    assert result.returncode == 0 and "my-run" in result.stderr
    assert [bool(line) for line in result.stdout.split("\n")] == [True, False, False]
