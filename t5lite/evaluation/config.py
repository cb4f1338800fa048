"""The settings of `t5lite evaluate`."""

from dataclasses import dataclass
from pathlib import Path

from t5lite.data.options import ReaderOptions
from t5lite.decoding.options import MAX_BEAM, PRECISIONS
from t5lite.directions import PREFIXES
from t5lite.options import REQUIRED, option, validate_options
from t5lite.translation.translator import DEFAULT_BEAM


@dataclass(frozen=True, kw_only=True)
class EvaluationConfig(ReaderOptions):
    data: list[str] = option(REQUIRED, "the test set, or a prepared directory", metavar="SPEC")
    checkpoint: list[str] = option(
        [],
        "models to score",
        default_help="without --hyp, the model that `translate` would use",
        metavar="DIR",
    )
    hyp: list[Path] = option(
        [], "hypothesis files from other systems, with one line per pair", metavar="FILE"
    )
    direction: str | None = option(
        None,
        "source and target language",
        default_help="the first checkpoint's direction, else en-pt",
        choices=PREFIXES,
    )
    out: Path | None = option(None, "a directory for each checkpoint's translations", metavar="DIR")
    beam: int = option(
        DEFAULT_BEAM, "beam width; 1 is greedy", minimum=1, maximum=MAX_BEAM, metavar="N"
    )
    raw: bool = option(False, "pass each line to the model unmodified, as in the paper")
    precision: str = option("auto", "inference precision, as in `translate`", choices=PRECISIONS)
    device: str = option("auto", "inference device, as in `translate`")

    def __post_init__(self) -> None:
        validate_options(self)
