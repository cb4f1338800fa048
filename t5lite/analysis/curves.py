"""Plots training curves from the metrics.jsonl of finished or running runs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from t5lite.checkpoint.layout import METRICS_FILENAME
from t5lite.errors import UserError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SMOOTHING_FRACTION = 0.02  # of a run's steps: the moving average window of loss and throughput


@dataclass
class TrainingCurves:
    """Arrays with one entry per update, or for BLEU per validation, in step order."""

    steps: np.ndarray
    loss: np.ndarray
    lr: np.ndarray
    pairs: np.ndarray  # cumulative, as is `seconds`
    seconds: np.ndarray
    bleu_steps: np.ndarray
    bleu: np.ndarray

    @classmethod
    def load(cls, run: Path) -> Self:
        path = run if run.is_file() else run / METRICS_FILENAME
        if not path.is_file():
            raise UserError(f"{run} is not a run directory: it has no {METRICS_FILENAME}")
        # Keyed by step, so that a step repeated after a resume is counted once.
        updates, validations = {}, {}
        with path.open("rb") as lines:
            for line_number, line in enumerate(lines, 1):
                try:
                    row = json.loads(line) if line.strip() else {}
                    if "loss" in row:
                        values = [row[key] for key in ("step", "loss", "lr", "pairs", "seconds")]
                        updates[int(row["step"])] = np.array(values, float)
                    if "bleu" in row:
                        validations[int(row["step"])] = np.array([row["step"], row["bleu"]], float)
                except (ValueError, TypeError, KeyError) as error:
                    if line.endswith(b"\n"):  # otherwise training is still writing it
                        raise UserError(f"{path}:{line_number} is corrupt: {error!r}") from error
        return cls(*_stack_columns(updates, 5), *_stack_columns(validations, 2))

    def get_minutes_at(self, steps: np.ndarray) -> np.ndarray:
        return np.interp(steps, np.r_[0, self.steps], np.r_[0, self.seconds]) / 60

    def compute_smoothed_loss(self) -> np.ndarray:
        finite = np.isfinite(self.loss)
        return _compute_moving_ratio(np.where(finite, self.loss, 0).cumsum(), finite.cumsum())

    def compute_throughput(self) -> np.ndarray:
        return _compute_moving_ratio(self.pairs, self.seconds)


def _stack_columns(rows: dict[int, np.ndarray], column_count: int) -> np.ndarray:
    return np.array([rows[step] for step in sorted(rows)]).reshape(-1, column_count).T


def _compute_moving_ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The ratio of two cumulative series' increments over a trailing window."""
    window = 1 + int(SMOOTHING_FRACTION * len(numerator))
    deltas = [
        total - np.r_[np.zeros(window), total[:-window]] for total in (numerator, denominator)
    ]
    return deltas[0] / np.where(deltas[1] > 0, deltas[1], np.nan)


def plot_runs(runs: Sequence[Path], use_time_axis: bool = False) -> "Figure":
    """A figure of four panels, each with one line per run."""
    try:
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator
    except ImportError as error:
        raise UserError("plotting requires matplotlib: pip install matplotlib") from error

    figure = Figure(figsize=(10, 6.5), dpi=130, layout="constrained")
    loss, bleu, lr, throughput = panels = figure.subplots(2, 2, sharex=True).flatten()
    for index, run in enumerate(runs):
        curves = TrainingCurves.load(run)
        x, bleu_x = curves.steps, curves.bleu_steps
        if use_time_axis:
            x, bleu_x = curves.get_minutes_at(x), curves.get_minutes_at(bleu_x)
        color = f"C{index}"
        style = {"color": color, "marker": "." if len(x) < 30 else None}
        loss.plot(x, curves.loss, color=color, alpha=0.2, linewidth=0.7)
        loss.plot(x, curves.compute_smoothed_loss(), **style)
        bleu.plot(bleu_x, curves.bleu, color=color, marker="o", markersize=4)
        lr.plot(x, curves.lr, **style)
        throughput.plot(x, curves.compute_throughput(), **style)

    titles = ("Training loss", "Validation BLEU", "Learning rate", "Throughput (pairs/s)")
    for panel, title in zip(panels, titles, strict=True):
        panel.set_title(title, loc="left", fontweight="bold", fontsize=11)
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    for panel in (lr, throughput):
        panel.set_xlabel("minutes of training" if use_time_axis else "updates")
        panel.set_ylim(0, 1.05 * panel.get_ylim()[1])
    lr.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=not use_time_axis))
    # matplotlib would omit a label that starts with "_", and parse "$" as mathtext.
    names = [f" {run}" for run in runs]
    legend = figure.legend(lr.lines, names, loc="outside lower center", ncols=2, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
