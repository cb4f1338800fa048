"""Everything that needs a GPU: the CUDA tests, then training and search beside their peers.

    python -m benchmarks.gpu

Weights and tokens are random, so nothing is downloaded. Memory is capped at 8 GiB. A failure is
reported, the remaining cases still run, and the exit status is 1.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import torch

from benchmarks import decode, train

TRAIN_FLAGS = "--device cuda --pairs 64 256 --steps 8 --dropouts 0.1 --peers transformers compiled"


def run_tests() -> bool:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/cuda"]
    return subprocess.call(command, cwd=Path(__file__).parent.parent) == 0


STAGES = {
    "tests": run_tests,
    "train": lambda: train.main(TRAIN_FLAGS.split()),
    "decode": lambda: decode.main([]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    args = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    results = [STAGES[name]() for name in args.stages]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
