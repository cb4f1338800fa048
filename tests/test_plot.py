"""`t5lite plot`: the plotted values, and invalid input."""

import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from t5lite import UserError
from t5lite.analysis.curves import plot_runs


def make_update_row(step, loss=None):
    """A row of a run with 8 pairs per update, whose throughput halves after step 100."""
    seconds = 2 * step + 2 * max(0, step - 100)
    return {"step": step, "loss": loss, "lr": step / 1e4, "pairs": 8 * step, "seconds": seconds}


def write_run(directory, rows, tail=""):
    directory.mkdir()
    (directory / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + tail)
    return directory


@pytest.fixture
def run(tmp_path):
    rows = [make_update_row(step, 1000 - step) for step in range(1, 201)]
    rows.insert(0, {"step": 0, "bleu": 1.0, "chrf": 9.0})
    rows.insert(151, {"step": 150, "bleu": 20.0, "chrf": 40.0})
    return write_run(tmp_path / "run", rows, tail='{"step": 201, "lo')


def test_curves_ignore_incomplete_last_line(run):
    loss, bleu, lr, throughput = (
        [line.get_xydata() for line in p.lines] for p in plot_runs([run]).axes
    )
    assert_allclose(loss[0], [(step, 1000 - step) for step in range(1, 201)])
    assert_allclose(loss[1][[0, 1, -1], 1], [999, 998.5, np.mean(range(800, 805))])
    assert_allclose(bleu[0], [(0, 1), (150, 20)])
    assert_allclose(lr[0][-1], (200, 0.02))
    assert_allclose(throughput[0][[0, 99, 110, 199], 1], [4, 4, 2, 2])


def test_time_axis_places_validation_at_its_step(run):
    _, bleu, lr, _ = plot_runs([run], use_time_axis=True).axes
    assert_allclose(bleu.lines[0].get_xdata(), [0, 400 / 60])
    assert lr.lines[0].get_xdata()[-1] == 10


@pytest.mark.filterwarnings("error")
def test_empty_runs_skipped_updates_and_repeated_steps(tmp_path):
    empty = write_run(tmp_path / "empty", [])
    rows = [
        make_update_row(1, 5),
        make_update_row(2, 9),
        make_update_row(2, 4),
        make_update_row(3, None),
        make_update_row(4, 3),
    ]
    figure = plot_runs([empty, write_run(tmp_path / "resumed", rows)], use_time_axis=True)
    assert_allclose(figure.axes[0].lines[2].get_ydata(), [5, 4, np.nan, 3])


def test_run_names_are_rendered_literally(t5lite, tmp_path):
    names = ["_baseline", "costs $5^{ or $6"]
    for name in names:
        write_run(tmp_path / name, [make_update_row(1, 5)])
    result = t5lite("plot", *names, "--out", "new/curves.svg", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert all(name in (tmp_path / "new/curves.svg").read_text() for name in names)


def test_invalid_input_raises_user_error(t5lite, run, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="has no metrics.jsonl"):
        plot_runs([tmp_path])
    with pytest.raises(UserError, match="jsonl:2 is corrupt"):
        plot_runs([write_run(tmp_path / "bad", [make_update_row(1, 5)], tail="oops\n")])
    before = (run / "metrics.jsonl").read_bytes()
    assert ".png" in t5lite("plot", run, "--out", run / "metrics.jsonl").stderr
    assert (run / "metrics.jsonl").read_bytes() == before
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(UserError, match="pip install matplotlib"):
        plot_runs([run])
