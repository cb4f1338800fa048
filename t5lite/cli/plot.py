"""`t5lite plot`: plots the loss, BLEU, learning rate and throughput of one or more runs."""

import argparse
import logging
from pathlib import Path

from t5lite.cli.shutdown import unwind_on_termination
from t5lite.errors import UserError
from t5lite.runtime.files import replace_file_atomically

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="run directories, finished or in progress"
    )
    parser.add_argument("--x", choices=("updates", "time"), default="updates", help="the x axis")
    parser.add_argument(
        "--out", type=Path, default="curves.png", metavar="FILE", help="a .png, .svg or .pdf file"
    )


@unwind_on_termination()
def run(args: argparse.Namespace) -> None:
    from t5lite.analysis.curves import plot_runs

    if args.out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError(f"--out must end in .png, .svg or .pdf, not {args.out}")
    figure = plot_runs(args.runs, use_time_axis=args.x == "time")
    with replace_file_atomically(args.out) as staging_path:
        figure.savefig(staging_path, format=args.out.suffix[1:].lower())
    logger.info(f"Wrote {args.out}")
