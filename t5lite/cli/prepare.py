"""`t5lite prepare`: samples, cleans and splits a corpus."""

import argparse

from t5lite.cli.flags import add_option_flags, get_overrides
from t5lite.cli.shutdown import unwind_on_termination
from t5lite.data.prepare.config import PrepareConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_option_flags(parser, PrepareConfig)


@unwind_on_termination()
def run(args: argparse.Namespace) -> None:
    from t5lite.data.prepare.pipeline import prepare_corpus

    print(prepare_corpus(PrepareConfig(**get_overrides(args, PrepareConfig))).format_table())
