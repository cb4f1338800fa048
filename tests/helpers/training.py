"""Runs `t5lite train` in the test's process."""

import json
from pathlib import Path

import pytest

from t5lite.cli import main
from t5lite.training.graphed_step import GraphedTrainStep
from t5lite.training.step import TrainStep


def train(*arguments):
    main(["train", *map(str, arguments)])


def train_until_step(last_step, *arguments):
    """Raises KeyboardInterrupt in the step after `last_step`, before its optimizer update."""

    def interrupt():
        raise KeyboardInterrupt

    def wrap_run(run_step):
        def run_or_interrupt(self, examples, **keywords):
            if keywords["step"] == last_step:
                keywords["before_update"] = interrupt
            return run_step(self, examples, **keywords)

        return run_or_interrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="^130$"):
        for step_class in (TrainStep, GraphedTrainStep):
            patch.setattr(step_class, "run", wrap_run(step_class.run))
        train(*arguments)


def read_metrics(run_directory, key="loss"):
    """The records of metrics.jsonl that have `key`."""
    lines = Path(run_directory, "metrics.jsonl").read_bytes().splitlines()
    return [record for record in map(json.loads, lines) if key in record]
