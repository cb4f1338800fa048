"""Checks --memory on a CPU: the peak resident memory of whole runs on 256-token pairs.

    python benchmarks/memory.py base:8 base:4 large:8

Each run loads, validates, trains and saves; it is then interrupted and resumed.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from t5lite import Tokenizer
from t5lite.checkpoint.manager import CheckpointManager
from t5lite.data.formats.reader import read_complete_pairs
from t5lite.data.sources import find_sources
from t5lite.directions import PREFIXES

MAX_TOKENS = 256


def write_long_pairs(path: Path, pair_count: int) -> None:
    """Writes pairs of words from the sample corpus, each side just under MAX_TOKENS long."""
    encode, rng = Tokenizer.from_pretrained("small").encode, random.Random(pair_count)
    pairs = list(read_complete_pairs(find_sources(["sample"])[:1]))

    def generate_text(column: int, prefix: str) -> str:
        words = " ".join(pair[column] for pair in rng.sample(pairs, 60)).split()[:MAX_TOKENS]
        while len(encode(prefix + " ".join(words))) > MAX_TOKENS:
            words.pop()
        return " ".join(words)

    prefix = PREFIXES["en-pt"]
    lines = (f"{generate_text(0, prefix)}\t{generate_text(1, '')}\n" for _ in range(pair_count))
    path.write_text("".join(lines), "utf-8")


def measure_run(flags: list[str], metrics_path: Path | None = None) -> tuple[float, str]:
    """Returns the peak RSS in GiB and the plan. Sends SIGTERM once `metrics_path` has a step."""
    command = [sys.executable, "-m", "t5lite", "train", *flags]
    with tempfile.TemporaryFile("w+", encoding="utf-8") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        while not (status := os.wait4(process.pid, os.WNOHANG))[0]:
            if metrics_path and metrics_path.exists() and b"loss" in metrics_path.read_bytes():
                process.terminate()
                metrics_path = None
            time.sleep(0.1)
        log.seek(0)
        text = log.read()
    if not re.search("Stopped after|Finished", text):
        sys.exit(text)
    return status[2].ru_maxrss / 2**20, re.findall("Plan for .*?: (.*)", text)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", metavar="MODEL:GIB")
    parser.add_argument("--flags", default="--accum 2 --max-steps 4 --dropout 0.1")
    args = parser.parse_args()
    print("| Model | --memory | Peak GiB | Resumed | Plan |\n" + "|---" * 5 + "|")
    for model, budget in (case.split(":") for case in args.cases):
        with tempfile.TemporaryDirectory() as directory:
            data, valid, out = (Path(directory, name) for name in ("train.tsv", "valid.tsv", "run"))
            write_long_pairs(data, 64)
            write_long_pairs(valid, 2)
            flags = ["--model", model, "--memory", budget, "--vocab", "original", "--device", "cpu"]
            flags += ["--data", str(data), "--valid", str(valid), "--valid-every", "1000"]
            flags += ["--out", str(out), *args.flags.split()]
            initial_peak, plan = measure_run(
                flags, metrics_path=CheckpointManager(out).metrics_path
            )
            resumed_peak, _ = measure_run([*flags, "--resume"])
        peaks = f"{initial_peak:.2f} | {resumed_peak:.2f}"
        print(f"| {model} | {budget} | {peaks} | {plan} |", flush=True)


if __name__ == "__main__":
    main()
