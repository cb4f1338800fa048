"""Whole runs of train.py and translate.py on a GPU."""

import os
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import torch
from helpers.paths import ROOT
from helpers.training import read_metrics, train

from t5lite import T5, Tokenizer
from t5lite.cli import main
from t5lite.model.config import T5Config

FIXTURES = ROOT / "tests/fixtures/format1"
PAIRS = [line.split("\t") for line in (FIXTURES / "pairs.tsv").read_text("utf-8").splitlines()]
STEP_COUNT = 600


@pytest.fixture
def flags(tmp_path, monkeypatch):
    """For a small random model with a tiny vocabulary, which can memorize PAIRS."""
    monkeypatch.chdir(tmp_path)
    tokenizer = Tokenizer.from_pretrained(FIXTURES / "finished")
    tokenizer.save("model")
    torch.manual_seed(0)
    sizes = {"d_model": 128, "d_ff": 256, "num_heads": 2, "num_layers": 2, "num_decoder_layers": 2}
    T5(T5Config(vocab_size=len(tokenizer), **sizes)).save(Path("model"))
    Path("valid.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in PAIRS[:8]), "utf-8")
    words = "--model model --vocab original --valid valid.tsv --device cuda --memory 4 --lr 0.03"
    return [*words.split(), "--data", str(FIXTURES / "pairs.tsv")]


@pytest.fixture
def start_process():
    """Starts Python processes that can import t5lite, and kills those left at the end."""
    processes = []

    def start(*arguments, **variables):
        path = os.pathsep.join([str(ROOT), *filter(None, [os.getenv("PYTHONPATH")])])
        environment = os.environ | variables | {"PYTHONPATH": path}
        processes.append(subprocess.Popen([sys.executable, *arguments], env=environment))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()


def read_losses(run_directory):
    return [record["loss"] for record in read_metrics(run_directory)]


def test_killed_run_resumes_and_translates(flags, precision, start_process, capsys):
    flags += f"--precision {precision} --max-steps {STEP_COUNT} --dropout 0.05".split()
    train(*flags, "--out", "whole")
    process = start_process(ROOT / "train.py", *flags, "--out", "killed", "--save-every", "10")
    deadline = time.monotonic() + 90
    while not Path("killed/metrics.jsonl").exists() or len(read_metrics("killed")) < 15:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert len(read_metrics("killed")) < STEP_COUNT
    train("--resume", "--out", "killed", "--save-every", STEP_COUNT)
    assert [record["step"] for record in read_metrics("killed")] == [*range(1, STEP_COUNT + 1)]
    assert read_losses("killed")[:30] == pytest.approx(read_losses("whole")[:30], rel=0.02)
    assert read_metrics("killed", "bleu")[-1]["bleu"] > 80
    assert "CUDA graphs" not in capsys.readouterr().err

    sources, references = zip(*PAIRS[8:], strict=True)
    main(["translate", "--checkpoint", "killed/last", "--precision", precision, *sources])
    output, messages = capsys.readouterr()
    assert sum(map(str.__eq__, output.splitlines(), references)) > 0.9 * len(references)
    assert "CUDA graphs" not in messages


def test_two_ranks_make_the_steps_of_one(flags, start_process):
    """With one GPU, both ranks share it through gloo, since NCCL needs a GPU for each."""
    flags += "--precision fp32 --max-steps 12 --dropout 0".split()
    train(*flags, "--out", "one")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    gpu_count = torch.cuda.device_count()
    script = "import torch.distributed, t5lite.cli\n"
    script += (
        "torch.distributed.is_nccl_available = bool\n" * (gpu_count == 1) + "t5lite.cli.main()"
    )
    start_rank = partial(start_process, "-c", script, "train", *flags, "--out", "two")
    group = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    processes = [start_rank(RANK=str(n), LOCAL_RANK=str(n % gpu_count), **group) for n in range(2)]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert read_losses("two") == pytest.approx(read_losses("one"), rel=1e-2)
