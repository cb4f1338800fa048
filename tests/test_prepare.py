"""`t5lite prepare`: cleaning, sampling, and near-duplicates against brute force."""

import os
import random
import re
import signal
import subprocess
import sys
from collections import Counter

import pytest
from helpers.parallel_text import PAIRS, run_prepare, write_tsv

from t5lite import UserError
from t5lite.data.prepare.cleaning import find_violated_rule
from t5lite.data.prepare.config import PrepareConfig
from t5lite.data.prepare.near_duplicates import PairIndex
from t5lite.data.prepare.pipeline import prepare_corpus
from t5lite.data.prepare.report import PrepareReport
from t5lite.data.sampling import sample_uniformly


def match_by_brute_force(queries, others, threshold=0.7):
    def get_word_sets(pairs):
        return [[set(re.findall(r"\w+", text.lower())) for text in pair] for pair in pairs]

    others = get_word_sets(others)
    return [
        any(
            len(a & b) / max(len(a | b), 1) > threshold
            for other in others
            for a, b in zip(query, other, strict=True)
        )
        for query in get_word_sets(queries)
    ]


def make_borderline_pairs(seed, count=200):
    """Pairs, and copies with a few words changed, so that many are close to the threshold."""
    rng = random.Random(seed)

    def make_words(count):
        return [f"w{rng.randrange(3000)}" for _ in range(count)]

    def perturb_text(text):
        tokens = text.upper().split()
        return ", ".join(tokens[rng.randint(0, len(tokens) // 3) :] + make_words(rng.randint(0, 4)))

    originals = [
        tuple(" ".join(make_words(rng.randint(1, 30))) for _ in "ab") for _ in range(count)
    ]
    perturbed = [tuple(map(perturb_text, pair)) for pair in originals]
    return [*originals, ("...", "!")], [*perturbed, ("?", "-")]


@pytest.mark.parametrize("seed, threshold", [(0, 0.7), (1, 0.7), (2, 0.5), (3, 0.9)])
def test_near_duplicate_search_matches_brute_force(seed, threshold):
    indexed, stream = make_borderline_pairs(seed)
    index = PairIndex(indexed, threshold)
    match_mask = index.get_match_mask(stream)
    for start in range(0, len(stream), 70):
        index.mark_matches(stream[start : start + 70])
    for actual, sides in ((match_mask, (stream, indexed)), (index.marked, (indexed, stream))):
        expected = match_by_brute_force(*sides, threshold)
        assert 10 < sum(expected) < len(expected)
        assert not any(a and not e for a, e in zip(actual, expected, strict=True))
        assert sum(actual) >= 0.99 * sum(expected)


def test_splits_are_disjoint_and_every_pair_is_counted(tmp_path):
    data = write_tsv(tmp_path / "all.tsv", sum(make_borderline_pairs(0), []))
    flags = ["--data", data, "--no-clean", "--valid-size", 40, "--test-size", 40, "--sample", 250]
    splits, report = run_prepare(tmp_path / "a", *flags)
    assert len(splits["train"]) == 250 and 0 < len(splits["test"]) < 40
    assert not any(match_by_brute_force(splits["valid"] + splits["test"], splits["train"]))
    assert not any(match_by_brute_force(splits["valid"], splits["test"]))
    assert report["written"] == {name: len(pairs) for name, pairs in splits.items()}
    assert report["not_sampled"] == 402 - 330
    assert run_prepare(tmp_path / "b", *flags)[0] == splits
    assert run_prepare(tmp_path / "c", *flags, "--seed", 1)[0] != splits


def test_protect_removes_training_pairs_and_test_removes_test_pairs(tmp_path):
    train, test = make_borderline_pairs(4)
    flags = ["--data", write_tsv(tmp_path / "a.tsv", train), "--no-clean", "--columns", "1,2"]
    test_path = write_tsv(tmp_path / "b.tsv", test)
    for flag, split, pairs, others in (
        ("protect", "train", train, test),
        ("test", "test", test, train),
    ):
        splits, _ = run_prepare(tmp_path / flag, *flags, f"--{flag}", test_path)
        matches = match_by_brute_force(pairs, others)
        assert splits[split] == [
            pair for pair, is_removed in zip(pairs, matches, strict=True) if not is_removed
        ]


PAIR_BY_VIOLATED_RULE = {
    "empty": ("Nothing follows this.", ""),
    "duplicate": PAIRS[0],
    "no letters": ("12:30", "12h30"),
    "copied": ("Terms of the service", "Terms of the Service"),
    "length ratio": ("Yes.", "Sim, e depois fomos todos juntos para a praia com os meninos."),
    "markup": ("Read <a href=x>more</a>", "Leia <a href=x>mais</a>"),
    "garbled": ("The action", "A aÃ§Ã£o"),
    "wrong language": ("The weather is lovely today.", "Heute ist das Wetter wunderschön."),
    "other place": ("Cheap hotels in Porto", "Hotéis baratos em Braga"),
}


def test_each_rule_is_counted_with_an_example(tmp_path, capsys):
    data = write_tsv(tmp_path / "all.tsv", [*PAIRS, *PAIR_BY_VIOLATED_RULE.values()])
    splits, report = run_prepare(tmp_path / "clean", "--data", data)
    assert splits["train"] == PAIRS
    assert report["removed"] == dict.fromkeys(PAIR_BY_VIOLATED_RULE, 1)
    assert report["examples"] == {
        rule: [list(pair)] for rule, pair in PAIR_BY_VIOLATED_RULE.items()
    }
    assert re.search(r"wrong language +1 +The weather", capsys.readouterr().out)
    splits, _ = run_prepare(tmp_path / "uncleaned", "--data", data, "--no-clean")
    assert len(splits["train"]) == len(PAIRS) + len(PAIR_BY_VIOLATED_RULE) - 1


def test_cleaning_removes_under_3_percent_of_valid_pairs(shared):
    text = (shared / "formats/paracrawl-v7-validation.en-pt.tsv").read_text("utf-8")
    rows = [line.split("\t") for line in text.rstrip("\n").split("\n")]
    removed = [find_violated_rule((row[2], row[3])) is not None for row in rows if row[5] == "V"]
    assert sum(removed) < 0.03 * len(removed)


def test_sampling_is_uniform():
    counts = Counter(n for seed in range(2000) for n in sample_uniformly(range(20), 5, seed))
    assert all(420 < counts[n] < 580 for n in range(20))


def test_report_has_released_schema(tmp_path):
    data = write_tsv(tmp_path / "all.tsv", [*PAIRS, ("Alone.", "")])
    _, report = run_prepare(tmp_path / "out", "--data", data, "--no-clean", "--sample", 3)
    assert report == {
        "settings": {
            "data": [data],
            "sample": 3,
            "valid_size": 0,
            "test_size": 0,
            "test": None,
            "protect": [],
            "threshold": 0.7,
            "clean": False,
            "seed": 0,
            "columns": None,
            "encoding": "utf-8",
        },
        "read": {data: 5},
        "removed": {"empty": 1},
        "examples": {"empty": [["Alone.", ""]]},
        "not_sampled": 1,
        "written": {"train": 3, "valid": 0, "test": 0},
    }


def test_test_and_test_size_are_mutually_exclusive(tmp_path):
    with pytest.raises(SystemExit, match="mutually exclusive"):
        run_prepare(tmp_path / "out", "--data", "sample", "--test", "sample", "--test-size", 5)


def test_output_is_atomic_and_never_overwrites(tmp_path, monkeypatch):
    data = [write_tsv(tmp_path / "all.tsv", PAIRS)]
    with pytest.raises(UserError, match="already exists"):
        prepare_corpus(PrepareConfig(data=data, out=tmp_path))
    monkeypatch.setattr(PrepareReport, "save", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        prepare_corpus(PrepareConfig(data=data, out=tmp_path / "out"))
    assert [path.name for path in tmp_path.iterdir()] == ["all.tsv"]


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals and FIFOs")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_signal_leaves_no_output(tmp_path, signal_name):
    signal_number = getattr(signal, signal_name)
    os.mkfifo(fifo := tmp_path / "pairs.tsv")
    command = [sys.executable, "-m", "t5lite", "prepare", "--data", fifo]
    process = subprocess.Popen(
        [*command, "--out", tmp_path / "new/out"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),  # it may be ignored here
    )
    with fifo.open("w"):  # blocks until the command opens its input
        assert any((tmp_path / "new").iterdir())
        process.send_signal(signal_number)
    _, stderr = process.communicate(timeout=60)
    assert process.returncode == 128 + signal_number and b"Traceback" not in stderr
    assert list(tmp_path.iterdir()) == [fifo]
