"""`t5lite evaluate`: scores checkpoints and hypothesis files on a test set."""

import argparse

from t5lite.cli.flags import add_option_flags, get_overrides
from t5lite.cli.shutdown import unwind_on_termination
from t5lite.evaluation.config import EvaluationConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_option_flags(parser, EvaluationConfig)
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object per system instead of a table"
    )


@unwind_on_termination()
def run(args: argparse.Namespace) -> None:
    from t5lite.evaluation.results import format_json_lines, format_table
    from t5lite.evaluation.systems import evaluate_systems
    from t5lite.runtime.process import disable_malloc_trim

    disable_malloc_trim()
    results = evaluate_systems(EvaluationConfig(**get_overrides(args, EvaluationConfig)))
    print(format_json_lines(results) if args.json else format_table(results))
