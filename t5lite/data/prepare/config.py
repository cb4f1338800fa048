"""The settings of `t5lite prepare`."""

from dataclasses import dataclass
from pathlib import Path

from t5lite.data.options import ReaderOptions
from t5lite.errors import UserError
from t5lite.options import REQUIRED, option, validate_options


@dataclass(frozen=True, kw_only=True)
class PrepareConfig(ReaderOptions):
    data: list[str] = option(
        REQUIRED, "files, directories or corpus names, such as paracrawl", metavar="SPEC"
    )
    out: Path = option(REQUIRED, "the output directory; must be new or empty", metavar="DIR")
    sample: int | None = option(
        None,
        "training pairs to sample, in addition to validation and test pairs",
        default_help="all",
        minimum=1,
        metavar="N",
    )
    valid_size: int = option(
        0, "validation pairs to sample, before near-duplicate removal", minimum=0, metavar="N"
    )
    test_size: int = option(
        0, "test pairs to sample, before near-duplicate removal", minimum=0, metavar="N"
    )
    test: str | None = option(
        None,
        "an existing test set, instead of --test-size; its near-duplicates of training pairs are "
        "removed",
        metavar="SPEC",
    )
    protect: list[str] = option(
        [],
        "test sets to keep unchanged; their near-duplicates are removed from --data",
        metavar="SPEC",
    )
    threshold: float = option(
        0.7,
        "sentences are near-duplicates if the Jaccard similarity of their word sets exceeds this",
        minimum=0.1,
        maximum=0.99,
    )
    clean: bool = option(True, "keep duplicates and pairs that violate a cleaning rule")
    seed: int = option(0, "random seed for sampling", minimum=0)

    def __post_init__(self) -> None:
        validate_options(self)
        if self.test and self.test_size:
            raise UserError("--test and --test-size are mutually exclusive")
