"""Files that t5lite 0.1.0 wrote still open and resume, and new files keep their keys."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from helpers.paths import ROOT
from helpers.training import read_metrics, train, train_until_step

from t5lite import Translator
from t5lite.cli import main

FIXTURES = ROOT / "tests/fixtures/format1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_bytes())
OPTIMIZERS = ["scaled-adamw", "adafactor", "adamw"]
MODIFICATION_TIME_NS = 1_700_000_000 * 10**9  # in output.txt.resume; git does not preserve it


@pytest.fixture(autouse=True)
def copy_fixtures(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "format1"))


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_unfinished_run_resumes_to_released_metrics(optimizer):
    run = f"unfinished-{optimizer}"
    train("--resume", "--device", "cpu", "--out", run)
    for actual, expected in zip(read_metrics(run, "step"), EXPECTED[optimizer], strict=True):
        assert list(actual) == list(expected)
        assert actual | {"seconds": 0} == pytest.approx(expected | {"seconds": 0}, rel=1e-5)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_new_checkpoint_keeps_released_keys(optimizer):
    run = f"unfinished-{optimizer}"
    train_until_step(4, "--resume", "--device", "cpu", "--out", run)
    directories = Path(run, "last"), FIXTURES / run / "last"

    actual, expected = (json.loads((path / "t5lite.json").read_bytes()) for path in directories)
    assert actual.keys() >= expected.keys() and actual["step"] == 4
    assert actual["settings"] == expected["settings"] | {"device": "cpu"}

    actual, expected = (torch.load(path / "training_state.pt") for path in directories)
    assert actual.keys() >= expected.keys()
    assert actual["progress"].keys() == expected["progress"].keys()
    assert actual["plan"].items() >= expected["plan"].items()
    assert actual["optimizer"]["state"][0].keys() == expected["optimizer"]["state"][0].keys()


def test_finished_run_translates():
    sources = Path("input.txt").read_text("utf-8").splitlines()
    translator = Translator.from_pretrained("finished", precision="fp32")
    assert translator.translate(sources) == EXPECTED["translation"]


def test_finished_run_is_not_resumed(capsys):
    train("--resume", "--out", "finished", "--data", "prepared", "--max-steps", 300)
    assert "is finished" in capsys.readouterr().err
    assert read_metrics("finished") == read_metrics(FIXTURES / "finished")


def test_finished_run_initializes_second_stage():
    train("--model", "finished", "--data", "prepared", "--max-steps", 1, "--out", "second")
    assert read_metrics("second", "bleu")[0]["bleu"] == pytest.approx(100)


def test_prepared_directory_is_evaluated_on_its_test_split(capsys):
    Path("references.txt").write_text(
        "".join(
            line.split("\t")[1]
            for line in Path("prepared/test.tsv").read_text("utf-8").splitlines(keepends=True)
        ),
        "utf-8",
    )
    main("evaluate --data prepared --hyp references.txt --json".split())
    assert json.loads(capsys.readouterr().out)["bleu"] == pytest.approx(100)


def test_interrupted_translation_resumes():
    for path in Path("finished/best").iterdir():
        os.utime(path, ns=(MODIFICATION_TIME_NS, MODIFICATION_TIME_NS))
    output = Path("output.txt")
    output.write_bytes(output.read_bytes().replace(b"gato", b"GATO"))  # must not be retranslated
    flags = "--checkpoint finished --precision fp32 -i input.txt -o output.txt --resume"
    main(["translate", *flags.split()])
    expected = [line.replace("gato", "GATO") for line in EXPECTED["translation"]]
    assert output.read_text("utf-8").splitlines() == expected
    assert not Path("output.txt.resume").exists()
