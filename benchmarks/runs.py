"""Trains and scores through the public commands. Results that exist in the output directory are
reused, so an interrupted script resumes when it is rerun."""

import argparse
import json
import math
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from t5lite.analysis.curves import TrainingCurves
from t5lite.data.formats.reader import flatten_text, read_complete_pairs
from t5lite.data.sources import find_sources

type Run = Future[Path]  # resolves to the run directory


class Score(NamedTuple):
    bleu: float
    margin: float  # half of the 95% confidence interval
    p_value: float | None  # paired bootstrap against the first run of the comparison

    def __str__(self) -> str:
        return f"{self.bleu:.1f} ± {self.margin:.1f}"

    def format_p_value(self) -> str:
        return "" if self.p_value is None else f"{self.p_value:.3f}"


def add_runner_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, help="output directory; use a new one for other flags")
    add("--jobs", type=int, default=1, help="concurrent runs, which divide the cores among them")
    add("--test-lines", type=int, help="maximum lines per test set, sampled at even intervals")


class ExperimentRunner:
    def __init__(self, args: argparse.Namespace) -> None:
        self.output_directory, self.max_test_lines = args.out, args.test_lines
        self.output_directory.mkdir(parents=True, exist_ok=True)
        self.environment = dict(os.environ)
        if args.jobs > 1:
            self.environment["OMP_NUM_THREADS"] = str(max(1, (os.cpu_count() or 1) // args.jobs))
        # The queue is FIFO, so a job may wait for any earlier job without a deadlock.
        self.executor = ThreadPoolExecutor(args.jobs)
        self.runs: dict[str, Run] = {}
        self.translations: dict[tuple[Run, Path], Future[Path]] = {}

    def submit_training(self, name: str, *flags: Any) -> Run:
        """Submits one run per `name`. A callable flag is evaluated when the run starts."""

        def run_training() -> Path:
            values = [flag() if callable(flag) else flag for flag in flags]
            self.run_command("train", *values, "--out", self.output_directory / name, "--resume")
            return self.output_directory / name

        if name not in self.runs:
            self.runs[name] = self.executor.submit(run_training)
        return self.runs[name]

    def write_test_set(self, name: str, spec: str, max_lines: int | None = None) -> Path:
        sources = find_sources([spec], None, "utf-8", "test")
        pairs = list(read_complete_pairs(sources))
        stride = math.ceil(len(pairs) / (max_lines or self.max_test_lines or len(pairs)))
        lines = (f"{flatten_text(en)}\t{flatten_text(pt)}\n" for en, pt in pairs[::stride])
        path = self.output_directory / f"{name}.tsv"
        path.write_text("".join(lines), "utf-8")
        return path

    def submit_scoring(
        self, runs: Sequence[Run], test_set: Path, direction: str, *flags: str
    ) -> Future[list[Score]]:
        """Scores the greedy translations of `runs`, each against the first."""
        evaluate = ["evaluate", "--data", test_set, "--direction", direction, "--json"]

        def translate_test_set(run: Run) -> Path:
            directory = run.result() / f"on-{test_set.stem}"
            if not any(directory.glob("*")):
                self.run_command(
                    *evaluate, "--checkpoint", run.result(), "--out", directory, "--beam=1", *flags
                )
            return next(directory.glob("*"))

        def compare_translations() -> list[Score]:
            paths = [self.translations[run, test_set].result() for run in runs]
            records = map(json.loads, self.run_command(*evaluate, "--hyp", *paths))
            return [Score(row["bleu"], row["bleu_ci"], row["bleu_p"]) for row in records]

        for run in runs:
            if (run, test_set) not in self.translations:
                self.translations[run, test_set] = self.executor.submit(translate_test_set, run)
        return self.executor.submit(compare_translations)

    def run_command(self, *values: object) -> list[str]:
        """Runs `t5lite` and returns the lines of its standard output. Exits if it fails."""
        arguments = list(map(str, values))
        sys.stderr.write(f"t5lite {shlex.join(arguments)}\n")
        command = [sys.executable, "-m", "t5lite", *arguments]
        result = subprocess.run(
            command, env=self.environment, capture_output=True, encoding="utf-8"
        )
        if result.returncode:
            self.executor.shutdown(wait=False, cancel_futures=True)
            print(result.stderr, file=sys.stderr)
            sys.exit(1)
        return result.stdout.splitlines()


def read_minutes(run: Run) -> float:
    return round(float(TrainingCurves.load(run.result()).seconds[-1]) / 60, 5)


def format_pair_count(run: Run) -> str:
    return f"{int(TrainingCurves.load(run.result()).pairs[-1]):,}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
