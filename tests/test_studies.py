"""The full-size commands of docs/paper.md, on placeholder corpora and a tiny model."""

import contextlib
import io
import re
import shlex
import shutil
import sys
from concurrent.futures import Future
from pathlib import Path

from helpers.paths import ROOT

from t5lite import Tokenizer
from t5lite.checkpoint.metadata import CheckpointMetadata
from t5lite.cli import main


class SynchronousExecutor:
    def __init__(self, max_workers):
        pass

    def submit(self, function, *arguments):
        (future := Future()).set_result(function(*arguments))
        return future


def run_command_in_process(runner, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        main(list(map(str, arguments)))
    return stdout.getvalue().splitlines()


def write_model(directory):
    """A model with a tiny vocabulary, which keeps the runs fast, and T5's normalizer."""
    shutil.copytree(ROOT / "tests/fixtures/format1/finished/last", directory)
    (directory / "t5lite.json").unlink()
    vocabulary = Tokenizer.from_pretrained(directory).model
    vocabulary.normalizer_spec.CopyFrom(Tokenizer.from_pretrained("small").model.normalizer_spec)
    Tokenizer(vocabulary).save(directory)


def test_documented_commands_print_all_tables(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import runs, studies

    monkeypatch.setattr(runs.ExperimentRunner, "run_command", run_command_in_process)
    monkeypatch.setattr(runs, "ThreadPoolExecutor", SynchronousExecutor)
    monkeypatch.chdir(tmp_path)
    lines = (ROOT / "t5lite/data/sample/everyday.tsv").read_text("utf-8").splitlines(keepends=True)
    files = {  # a local directory takes precedence over the named corpus
        "paracrawl/pairs.tsv": lines[:40],
        "biomedical/pairs.tsv": lines[40:45],
        "wmt19-en-pt.tsv": lines[50:51],
        "wmt19-pt-en.tsv": lines[51:52],
    }
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("".join(content), "utf-8")
    write_model(Path("t5"))
    write_model(Path("ptt5"))

    section = (ROOT / "docs/paper.md").read_text("utf-8").partition("## At full size")[2]
    block = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].replace("\\\n", "")
    prepare_general, prepare_domain, run_studies = map(shlex.split, block.splitlines())
    main([*prepare_general[1:], "--test-size", "2"])
    main(prepare_domain[1:])
    flags = [word for flag in ("--small", "--base", "--t5") for word in (flag, "t5")]
    monkeypatch.setattr(sys, "argv", [*run_studies[2:], *flags, "--ptt5", "ptt5", "--pairs", "256"])
    capsys.readouterr()
    studies.main()
    tables = capsys.readouterr().out
    assert [table.count("±") for table in tables.split("| Table")[1:]] == [4, 3, 2, 6, 2, 6]
    second_stage = CheckpointMetadata.load("studies/PTT5-pt-en-domain-256")
    assert second_stage.directions == ["pt-en"] and second_stage.settings["lr"] == 5e-3
    assert CheckpointMetadata.load(second_stage.settings["model"]).settings["model"] == "ptt5"

    studies.main()  # reuses every run and translation
    rerun = capsys.readouterr()
    assert rerun.out == tables and not re.search("Finished|Translating", rerun.err)
