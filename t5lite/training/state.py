"""The mutable state of a run, and the schema of training_state.pt."""

from dataclasses import dataclass
from typing import Any, Self

from t5lite.training.memory import MemoryPlan


@dataclass
class TrainState:
    step: int = 0
    pair_count: int = 0  # also the offset in the shuffled stream of examples
    token_count: int = 0
    elapsed_seconds: float = 0.0  # in training steps; excludes validation and saving
    skipped_steps: int = 0  # with a non-finite gradient
    consecutive_failures: int = 0  # skipped steps, other than fp16 loss scale overflows
    loss_scale: float = 1.0
    validated_step: int = -1
    validated_fraction: float = 0.0  # the progress fraction at validated_step
    bleu: float | None = None  # at validated_step
    best_bleu: float | None = None
    validations_since_best: int = 0


# Stored key: TrainState field.
PROGRESS_SCHEMA = {
    "step": "step",
    "pairs": "pair_count",
    "tokens": "token_count",
    "seconds": "elapsed_seconds",
    "skipped": "skipped_steps",
    "skipped_in_a_row": "consecutive_failures",
    "loss_scale": "loss_scale",
    "validated_step": "validated_step",
    "validated_share": "validated_fraction",
    "bleu": "bleu",
    "best_bleu": "best_bleu",
    "stale_validations": "validations_since_best",
}


@dataclass(frozen=True)
class ResumeState:
    """What an exact resume needs besides the weights, the tokenizer and t5lite.json."""

    train_state: TrainState
    plan: MemoryPlan
    optimizer_state: dict[str, Any]
    data_fingerprint: str
    is_second_stage: bool  # the initial model was already fine-tuned for these directions
    metrics_byte_count: int  # the size of metrics.jsonl at the time of the save
    # The settings that t5lite.json does not hold verbatim: unredacted paths, and a dropout of
    # None. Absent from files of version 0.1.0.
    private_settings: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        progress = {key: getattr(self.train_state, name) for key, name in PROGRESS_SCHEMA.items()}
        return {
            "progress": progress | {"metrics_bytes": self.metrics_byte_count},
            "plan": self.plan.to_dict(),
            "optimizer": self.optimizer_state,
            "data_fingerprint": self.data_fingerprint,
            "starts_as_translator": self.is_second_stage,
            "private_settings": self.private_settings,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        progress = stored["progress"]
        fields = {name: progress[key] for key, name in PROGRESS_SCHEMA.items()}
        return cls(
            train_state=TrainState(**fields),
            plan=MemoryPlan.from_dict(stored["plan"]),
            optimizer_state=stored["optimizer"],
            data_fingerprint=stored["data_fingerprint"],
            is_second_stage=stored["starts_as_translator"],
            metrics_byte_count=progress["metrics_bytes"],
            private_settings=stored.get("private_settings", {}),
        )
