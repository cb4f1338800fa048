"""The OUTPUT.resume schema."""

import json
from hashlib import sha256

import pytest

from t5lite import UserError
from t5lite.translation.resume import InputSummary, JobIdentity, ResumeState, summarize_input
from t5lite.translation.task import TranslationTask

FORMAT_1_JOB = {
    "input": "0a1b",
    "checkpoint": "[('model.safetensors', 10, 20)]",
    "prefix": "translate: ",
    "beam": 4,
    "length_penalty": 0.6,
    "raw": False,
    "paragraphs": True,
    "n_best": None,
}
FORMAT_1 = {"job": FORMAT_1_JOB, "done": 128, "size": 2048}


def test_format_1_round_trips(tmp_path):
    path = tmp_path / "out.txt.resume"
    task = TranslationTask(beam=4, length_penalty=0.6, raw=False, paragraphs=True, n_best=None)
    job = JobIdentity("0a1b", "[('model.safetensors', 10, 20)]", "translate: ", task)
    state = ResumeState(job, record_count=128, byte_count=2048)
    path.write_text(json.dumps(FORMAT_1))
    assert ResumeState.load(path) == state
    state.save(path)
    added_keys = {"job": FORMAT_1_JOB | {"glossary": None}, "staged": False}
    assert json.loads(path.read_text()) == FORMAT_1 | added_keys
    assert ResumeState.load(path) == state
    assert list(tmp_path.iterdir()) == [path]


def test_input_hash_matches_format_1():
    expected_hash = sha256("('Olá',)('```\\nx\\n```',)".encode()).hexdigest()
    records = [("Olá",), ("```\nx\n```",)]
    assert summarize_input(records) == InputSummary(2, expected_hash)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ([], "expected a JSON object"),
        ({"done": 1, "size": 1}, "expected a JSON object"),
        (FORMAT_1 | {"job": {}}, '"beam" is missing'),
        (FORMAT_1 | {"done": "128"}, '"done" has the invalid value'),
        (FORMAT_1 | {"size": -1}, "must not be negative"),
    ],
)
def test_error_names_invalid_value(tmp_path, stored, expected):
    path = tmp_path / "out.txt.resume"
    path.write_text(json.dumps(stored))
    with pytest.raises(UserError, match=f"out.txt.resume is corrupt .*{expected}"):
        ResumeState.load(path)
