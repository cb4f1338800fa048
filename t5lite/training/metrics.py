"""Reports a run to a progress bar, to metrics.jsonl and, if it is installed, to TensorBoard."""

import json
import logging
import math
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from tqdm import tqdm

from t5lite.training.state import TrainState
from t5lite.training.validation import ValidationResult

logger = logging.getLogger(__name__)

TENSORBOARD_KEYS = ("loss", "lr", "bleu", "chrf")


class MetricsLogger:
    """Opens its files on entry. `log_step` and `log_validation` define metrics.jsonl's schema.

    `byte_count` is the size of metrics.jsonl. On entry the file is truncated to it, which drops
    the records of the steps after `start_step`: a resumed run repeats those.
    """

    def __init__(
        self, path: Path, tensorboard_directory: Path, start_step: int, byte_count: int
    ) -> None:
        self.byte_count = byte_count
        self._path = path
        self._tensorboard_directory = tensorboard_directory
        self._start_step = start_step
        self._summary_writer: Any = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._file = stack.enter_context(self._path.open("ab", buffering=0))
            self.byte_count = self._file.truncate(min(self.byte_count, self._file.tell()))
            self._progress_bar = stack.enter_context(
                tqdm(
                    total=1.0,
                    bar_format="{percentage:3.0f}%|{bar:20}| {desc}",
                    mininterval=0.2 if sys.stderr.isatty() else 30,
                    miniters=0,
                )
            )
            if find_spec("tensorboard"):
                from torch.utils.tensorboard import SummaryWriter

                writer = SummaryWriter(self._tensorboard_directory, purge_step=self._start_step + 1)
                self._summary_writer = stack.enter_context(writer)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._resources.close()

    def log_step(self, state: TrainState, loss: float, lr: float, fraction: float) -> None:
        self._write_record(
            step=state.step,
            loss=loss if math.isfinite(loss) else None,
            lr=lr,
            pairs=state.pair_count,
            tokens=state.token_count,
            seconds=round(state.elapsed_seconds, 3),
            skipped=state.skipped_steps,
        )
        remaining = tqdm.format_interval(state.elapsed_seconds * (1 - fraction) / fraction)
        throughput = state.token_count / state.elapsed_seconds
        self._progress_bar.set_description_str(
            f"step {state.step}, loss {loss:.3f}, {throughput:,.0f} tokens/s, {remaining} left",
            refresh=False,
        )
        self._progress_bar.update(fraction - self._progress_bar.n)

    def log_validation(self, step: int, result: ValidationResult) -> None:
        self._write_record(step=step, bleu=result.bleu, chrf=result.chrf)
        lines = [f"Step {step}: BLEU {result.bleu:.1f}, chrF {result.chrf:.1f}"]
        lines += [f"    {source}\n  > {translation}" for source, translation in result.samples]
        logger.info("\n".join(lines))

    def _write_record(self, **record: float | None) -> None:
        self.byte_count += self._file.write(f"{json.dumps(record)}\n".encode())
        for key in TENSORBOARD_KEYS:
            if self._summary_writer and record.get(key) is not None:
                self._summary_writer.add_scalar(key, record[key], record["step"])
