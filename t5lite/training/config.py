"""The settings of a training run. Each field is a flag of `t5lite train`."""

import math
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from typing import Any, Self

from t5lite.checkpoint.hub import SHORT_NAMES
from t5lite.directions import PREFIXES
from t5lite.options import option, validate_options
from t5lite.tokenizer.vocabulary import MAX_NEW_CHARACTERS, MAX_NEW_PIECES, METHODS

RECIPES: dict[str, dict[str, Any]] = {
    "lite": {},
    "paper": {
        "vocab": "paper",
        "accum": 64,
        "max_source_length": 96,
        "max_target_length": 160,
        "optimizer": "adamw",
        "lr": 5e-3,
        "schedule": "constant",
        "clip": 0.0,
        "dropout": 0.1,
        "head_gradient": "exact",
    },
}

# The schema of "settings" in t5lite.json.
SETTINGS_KEYS = """
    model direction recipe data valid columns encoding max_source_length max_target_length vocab
    new_pieces new_rows top_words batch_size accum epochs max_steps max_minutes patience
    valid_every optimizer lr schedule clip dropout head_gradient seed precision device memory
    save_every save_minutes
""".split()
PATH_SETTINGS = ("model", "data", "valid")
MACHINE_SETTINGS = ("device", "memory", "save_every", "save_minutes")  # may change on resume

# A short run gains more from the number of steps than from low gradient noise.
DEFAULT_ACCUM, SHORT_RUN_ACCUM = 16, 8
MAX_SHORT_RUN_MINUTES, MAX_SHORT_RUN_PAIRS = 30, 60_000
BASE_LR_PAIRS = 32  # the effective batch size that an optimizer's `default_lr` is tuned for
MAX_LR_BATCH_RATIO = 8
SAMPLE_MINUTES = 10
MIN_DEFAULT_PAIRS = 20_000  # by default a smaller corpus is repeated, up to MAX_DEFAULT_EPOCHS
MAX_DEFAULT_EPOCHS = 3
# Dropout slows convergence, and pays off only when examples repeat.
DEFAULT_DROPOUT, MAX_EPOCHS_WITHOUT_DROPOUT = 0.1, 3

_MODEL: dict[str, Any] = {"group": "model"}
_DATA: dict[str, Any] = {"group": "data"}
_BUDGET: dict[str, Any] = {"group": "budget (the first limit reached ends the run)"}
_OPTIMIZATION: dict[str, Any] = {"group": "optimization"}
_MACHINE: dict[str, Any] = {"group": "machine"}
_COUNT: dict[str, Any] = {"minimum": 1, "metavar": "N"}
_TOKEN_COUNT: dict[str, Any] = {"minimum": 0, "maximum": 100_000, "metavar": "N"}
_POSITIVE: dict[str, Any] = {"minimum": 1e-9}


@dataclass(frozen=True)
class TrainConfig:
    """`resolve_defaults` fills in the fields whose default depends on the data and the model."""

    model: str = option("base", f"{', '.join(SHORT_NAMES)}, a Hub name or a directory", **_MODEL)
    direction: str = option(
        "en-pt",
        "source and target language",
        default_help="en-pt; for a fine-tuned --model, its direction",
        choices=[*PREFIXES, "both"],
        **_MODEL,
    )
    recipe: str = option(
        "lite", "a set of defaults, which other flags override", choices=RECIPES, **_MODEL
    )
    vocab: str = option(
        "learned",
        "vocabulary extension method",
        default_help="learned; for a fine-tuned --model, original",
        choices=METHODS,
        **_MODEL,
    )
    new_pieces: int | None = option(
        None,
        "pieces that --vocab learned adds",
        default_help="by corpus size",
        **_TOKEN_COUNT | _MODEL,
    )
    new_rows: str = option(
        "meaning",
        "how --vocab learned initializes new embeddings: by word alignment or by subwords",
        choices=["meaning", "spelling"],
        **_MODEL,
    )
    top_words: int = option(0, "frequent words that --vocab paper adds", **_TOKEN_COUNT | _MODEL)

    data: list[str] = option(
        ["sample"],
        "files, directories or corpus names; SPEC@0.5 sets a sampling weight",
        metavar="SPEC",
        **_DATA,
    )
    valid: str | None = option(
        None,
        "validation pairs, or `none`",
        default_help="5% of the data, at most 1,000 pairs",
        metavar="SPEC",
        **_DATA,
    )
    columns: str | None = option(
        None,
        "the English and Portuguese columns, by name or 1-based index",
        default_help="by header",
        metavar="EN,PT",
        **_DATA,
    )
    encoding: str = option("utf-8", "text encoding of the data files", **_DATA)
    max_source_length: int = option(256, "skip sources with more tokens", **_COUNT | _DATA)
    max_target_length: int = option(256, "skip targets with more tokens", **_COUNT | _DATA)

    epochs: float | None = option(
        None,
        "number of epochs",
        default_help="with no other limit, 1, or up to 3 on a small corpus",
        **_POSITIVE | _BUDGET,
    )
    max_steps: int | None = option(
        None, "number of optimizer steps", default_help="no limit", **_COUNT | _BUDGET
    )
    max_minutes: float | None = option(
        None,
        "time in training steps, summed over resumes",
        default_help="with no other limit, 10 on `sample`",
        metavar="M",
        **_POSITIVE | _BUDGET,
    )
    patience: int | None = option(
        None,
        "stop after N consecutive validations without a higher BLEU",
        default_help="no limit",
        **_COUNT | _BUDGET,
    )
    valid_every: int | None = option(
        None,
        "steps between validations",
        default_help="1/4 of the run, or 1/20 with --patience; at most 1,000",
        minimum=1,
        metavar="STEPS",
        **_BUDGET,
    )

    batch_size: int = option(
        4,
        "a step trains on batch-size * accum pairs. Only that product matters: the memory plan "
        "sizes the microbatches",
        **_COUNT | _OPTIMIZATION,
    )
    accum: int | None = option(
        None,
        "multiplies --batch-size; 64 gives the paper's 256 pairs per step",
        default_help="16; 8 for a short run",
        **_COUNT | _OPTIMIZATION,
    )
    optimizer: str | None = option(
        None,
        "scaled-adamw, adafactor or adamw",
        default_help="scaled-adamw, or adafactor if that exceeds --memory",
        metavar="NAME",
        **_OPTIMIZATION,
    )
    lr: float | None = option(
        None,
        "peak learning rate",
        default_help="0.008 for small; higher for larger batches, lower for larger or "
        "fine-tuned models",
        minimum=0,
        **_OPTIMIZATION,
    )
    schedule: str = option(
        "decay",
        "learning rate schedule; decay includes a warmup",
        choices=["decay", "constant"],
        **_OPTIMIZATION,
    )
    clip: float = option(
        1.0, "maximum gradient norm; 0 disables clipping", minimum=0, **_OPTIMIZATION
    )
    dropout: float | None = option(
        None,
        "dropout probability",
        default_help="0.1 for over 3 epochs, else 0; with --max-minutes, 0.1 after the third epoch",
        minimum=0,
        maximum=0.9,
        **_OPTIMIZATION,
    )
    head_gradient: str = option(
        "sampled",
        "the LM head's gradient on a CPU, where sampled is faster; always exact on a GPU",
        choices=["sampled", "exact"],
        **_OPTIMIZATION,
    )
    seed: int = option(
        0,
        "seeds the validation split, the shuffle and dropout",
        minimum=0,
        maximum=2**32 - 1,
        **_OPTIMIZATION,
    )

    device: str = option("auto", "auto, cpu, cuda, cuda:1, ...", **_MACHINE)
    precision: str = option(
        "auto", "matmul precision", choices=["auto", "bf16", "fp16", "fp32"], **_MACHINE
    )
    memory: float | None = option(
        None,
        "memory budget of the whole process",
        default_help="90% of free memory; on a CPU, at most 8",
        metavar="GiB",
        **_POSITIVE | _MACHINE,
    )
    save_every: int | None = option(
        None,
        "steps between saves",
        default_help="save by time only",
        minimum=1,
        metavar="STEPS",
        **_MACHINE,
    )
    save_minutes: float = option(
        5.0, "minutes of training between saves", metavar="M", **_POSITIVE | _MACHINE
    )

    def __post_init__(self) -> None:
        validate_options(self)

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        return cls(**{key: settings[key] for key in SETTINGS_KEYS if key in settings})

    def to_settings(self) -> dict[str, Any]:
        """The "settings" of t5lite.json. That file may be shared, so paths are redacted."""
        return redact_paths({key: getattr(self, key) for key in SETTINGS_KEYS})

    @property
    def directions(self) -> list[str]:
        return ["en-pt", "pt-en"] if self.direction == "both" else [self.direction]

    @property
    def pairs_per_step(self) -> int:
        return self.batch_size * (self.accum or DEFAULT_ACCUM)

    @property
    def max_added_tokens(self) -> int:
        """An upper bound on vocabulary growth, known before the data is read."""
        if self.vocab in ("original", "paper"):
            return self.top_words
        piece_count = MAX_NEW_PIECES if self.new_pieces is None else self.new_pieces
        return MAX_NEW_CHARACTERS + (piece_count if self.vocab == "learned" else 0)

    def get_max_pairs(self, epoch_size: int) -> float:
        """The limit that `epochs` and `max_steps` set on the pairs trained on, or infinity."""
        return min(
            math.ceil(self.epochs * epoch_size) if self.epochs else math.inf,
            (self.max_steps or math.inf) * self.pairs_per_step,
        )

    def resolve_defaults(self, epoch_size: int, base_lr: float) -> Self:
        """A copy with the budget, `accum`, `lr` and `dropout` set.

        `dropout` stays None if it depends on how many epochs fit in `max_minutes`; see
        `Schedule.get_dropout`.
        """
        epochs, minutes = self.epochs, self.max_minutes
        if epochs is None and minutes is None and self.max_steps is None:
            repeat_count = min(math.ceil(MIN_DEFAULT_PAIRS / epoch_size), MAX_DEFAULT_EPOCHS)
            epochs = 1 if self.recipe == "paper" else repeat_count
            minutes = SAMPLE_MINUTES if self.data == ["sample"] else None
        is_short_run = (minutes or math.inf) <= MAX_SHORT_RUN_MINUTES
        is_short_run |= (epochs or math.inf) * epoch_size <= MAX_SHORT_RUN_PAIRS
        accum = self.accum or (SHORT_RUN_ACCUM if is_short_run else DEFAULT_ACCUM)
        config = replace(self, epochs=epochs, max_minutes=minutes, accum=accum)

        lr, dropout = self.lr, self.dropout
        if lr is None:  # a larger batch has less gradient noise, and tolerates a higher rate
            lr = base_lr * min(config.pairs_per_step / BASE_LR_PAIRS, MAX_LR_BATCH_RATIO) ** (1 / 3)
        if dropout is None:
            if config.get_max_pairs(epoch_size) <= MAX_EPOCHS_WITHOUT_DROPOUT * epoch_size:
                dropout = 0.0
            elif minutes is None:
                dropout = DEFAULT_DROPOUT
        return replace(config, lr=lr, dropout=dropout)


def redact_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Shortens each path that leaves the working directory to ".../NAME"."""
    redacted = dict(settings)
    for key in PATH_SETTINGS:
        if isinstance(value := settings.get(key), list):
            redacted[key] = [_redact_path(spec) for spec in value]
        elif value is not None:
            redacted[key] = _redact_path(value)
    return redacted


def _redact_path(spec: str) -> str:
    path = PureWindowsPath(spec)  # accepts both separators
    is_external = path.anchor or spec.startswith("~") or ".." in path.parts
    return f".../{path.name}" if is_external else spec
