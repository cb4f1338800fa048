"""Runs the studies of Lopes et al. 2020, and prints our BLEU beside theirs. See docs/paper.md.

    python -m benchmarks.studies --pairs 2000 --out studies --general corpus --test flores.tsv \\
        --domain medical --domain-test tico19.tsv

The paper used other data at another scale: compare the rows of a column, not the columns.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.runs import (
    ExperimentRunner,
    Run,
    add_runner_arguments,
    format_pair_count,
    print_table,
    read_minutes,
)
from t5lite.training.config import RECIPES, TrainConfig

# The pairs that the paper's runs trained on, summed over epochs.
TABLE_5_PAIRS, TABLE_6_PAIRS = 100_000, 3_000_000
GENERAL_PAIRS, DOMAIN_PAIRS = 5_000_000, 6_637_453
VOCABULARY_FLAGS = {
    "original": ["--vocab", "original"],
    "paper": ["--vocab", "paper"],
    "chars": ["--vocab", "chars"],
    "learned": ["--vocab", "learned"],
    "top-25": ["--vocab", "paper", "--top-words", "25"],
}
TABLE_5_BLEU = {"original": 31.15, "paper": 35.95, "chars": None, "learned": None}
# By direction and initial model: Table 7, then Table 8 with short and with long length limits.
STAGE_BLEU = {
    "en-pt": {"T5": (44.56, 39.31, None), "PTT5": (45.44, 45.62, 49.06)},
    "pt-en": {"T5": (46.49, 45.89, None), "PTT5": (46.35, 46.51, 48.16)},
}


class Row(NamedTuple):
    label: str
    run: Run
    paper_bleu: float | None = None


class Study(NamedTuple):
    title: str
    rows: list[Row]
    test_set: Path
    direction: str = "en-pt"


class StudyRunner:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.runner = args, ExperimentRunner(args)
        self.recipe = TrainConfig(**RECIPES[args.recipe])
        self.general_test_set = self.runner.write_test_set("general", args.test)
        self.domain_test_sets = {  # the WMT tasks have one set per direction
            "en-pt": self.runner.write_test_set("domain-en-pt", args.domain_test[0]),
            "pt-en": self.runner.write_test_set("domain-pt-en", args.domain_test[-1]),
        }

    def submit_vocabulary_studies(self) -> list[Study]:
        def submit_small(vocab: str, pair_count: int) -> Run:
            return self.submit_general_stage(self.args.small, "en-pt", vocab, pair_count)

        table_5 = [
            Row(f"`{vocab}`", submit_small(vocab, TABLE_5_PAIRS), bleu)
            for vocab, bleu in TABLE_5_BLEU.items()
        ]
        small = submit_small("paper", TABLE_6_PAIRS)
        flags = ["--model", self.args.base, "--data", *self.args.general, "--vocab", "paper"]
        flags += ["--max-minutes", lambda: read_minutes(small)]
        base = self.submit_training("base-at-equal-time", *flags)
        table_6 = [
            Row("small, added characters", small, 43.48),
            Row("small, top 25 words", submit_small("top-25", TABLE_6_PAIRS), 43.03),
            Row("base, added characters, equal time", base, 44.52),
        ]
        test_set = self.general_test_set
        return [Study("Table 5", table_5, test_set), Study("Table 6", table_6, test_set)]

    def submit_stage_studies(self, direction: str) -> list[Study]:
        table_7, table_8 = [], []
        for name, model in (("T5", self.args.t5), ("PTT5", self.args.ptt5)):
            if not model:
                continue
            general_bleu, short_bleu, long_bleu = STAGE_BLEU[direction][name]
            general = self.submit_general_stage(model, direction, self.recipe.vocab, GENERAL_PAIRS)
            short = self.submit_domain_stage(f"{name}-{direction}", general, 96, 160)
            long = self.submit_domain_stage(f"{name}-{direction}", general, 256, 256)
            table_7.append(Row(name, general, general_bleu))
            table_8 += [
                Row(f"{name}, in-domain, 96/160", short, short_bleu),
                Row(f"{name}, in-domain, 256/256", long, long_bleu),
                Row(f"{name}, general stage only", general),
            ]
        return [
            Study(f"Table 7, {direction}", table_7, self.general_test_set, direction),
            Study(f"Table 8, {direction}", table_8, self.domain_test_sets[direction], direction),
        ]

    def submit_general_stage(self, model: str, direction: str, vocab: str, pair_count: int) -> Run:
        flags = ["--model", model, "--direction", direction, "--data", *self.args.general]
        flags += [*VOCABULARY_FLAGS[vocab], *self.get_budget_flags(pair_count)]
        name = f"{Path(model).name}-{direction}-{vocab}-{min(pair_count, self.args.pairs)}"
        return self.submit_training(name, *flags)

    def submit_domain_stage(
        self, label: str, general: Run, max_source_length: int, max_target_length: int
    ) -> Run:
        flags = ["--model", general.result, "--data", *self.args.domain]
        flags += ["--max-source-length", max_source_length]
        flags += ["--max-target-length", max_target_length, *self.get_budget_flags(DOMAIN_PAIRS)]
        return self.submit_training(f"{label}-domain-{max_source_length}", *flags)

    def get_budget_flags(self, pair_count: int) -> list[object]:
        pair_count = min(pair_count, self.args.pairs)
        config = replace(self.recipe, epochs=1).resolve_defaults(pair_count, base_lr=0)
        return ["--accum", config.accum, "--max-steps", max(1, pair_count // config.pairs_per_step)]

    def submit_training(self, name: str, *flags: object) -> Run:
        common = ["--recipe", self.args.recipe, "--valid", "none"]
        return self.runner.submit_training(name, *common, *flags)

    def run_studies(self) -> None:
        studies = self.submit_vocabulary_studies()
        studies += self.submit_stage_studies("en-pt") + self.submit_stage_studies("pt-en")
        futures = [  # the paper decodes greedily, with no segmentation or guards
            self.runner.submit_scoring([row.run for row in rows], test_set, direction, "--raw")
            for _, rows, test_set, direction in studies
        ]
        for study, future in zip(studies, futures, strict=True):
            cells = [
                (label, format_pair_count(run), f"{read_minutes(run):.1f}")
                + (score, score.format_p_value(), paper_bleu or "")
                for (label, run, paper_bleu), score in zip(study.rows, future.result(), strict=True)
            ]
            print_table([study.title, "Pairs", "Minutes", "Our BLEU", "p", "The paper's"], cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--pairs", type=int, default=DOMAIN_PAIRS, help="maximum per run (default: full size)")
    add("--general", nargs="+", required=True, metavar="SPEC")
    add("--test", required=True, metavar="SPEC")
    add("--domain", nargs="+", required=True, metavar="SPEC")
    add("--domain-test", nargs="+", required=True, metavar="SPEC", help="one set, or en-pt pt-en")
    add("--recipe", choices=RECIPES, default="lite", help="`paper` needs a large --pairs")
    add("--small", default="small", metavar="MODEL", help="for Tables 5 and 6")
    add("--base", default="base", metavar="MODEL", help="for Table 6")
    add("--t5", default="small", metavar="MODEL", help="for Tables 7 and 8")
    add("--ptt5", metavar="MODEL", help="adds PTT5 rows to Tables 7 and 8, such as ptt5-small")
    add_runner_arguments(parser)
    StudyRunner(parser.parse_args()).run_studies()


if __name__ == "__main__":
    main()
