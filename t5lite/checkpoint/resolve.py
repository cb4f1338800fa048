"""Resolves the checkpoint, direction and task prefix to translate with."""

from dataclasses import dataclass, replace
from pathlib import Path

from t5lite.checkpoint import hub
from t5lite.checkpoint.metadata import CheckpointMetadata, list_local_runs, try_load_metadata
from t5lite.directions import PREFIXES
from t5lite.errors import UserError

DEFAULT_DIRECTION = "en-pt"
TRIAL_STEP_RATIO = 3  # a trial run has at most 1/3 of another run's steps
MIN_FULL_RUN_STEPS = 100  # below this, validation BLEU does not show that a run is not a trial


@dataclass(frozen=True)
class ResolvedCheckpoint:
    checkpoint: str | Path
    direction: str
    prefix: str
    metadata: CheckpointMetadata | None

    def describe(self) -> str:
        """Returns the checkpoint's name with its task, training data and validation score."""
        is_standard_prefix = self.prefix in PREFIXES.values()
        details = [self.direction if is_standard_prefix else f'prefix "{self.prefix}"']
        if self.metadata and self.metadata.settings:
            specs = self.metadata.settings.get("data", [])
            data = ", ".join(specs) if len(specs) <= 2 else f"{specs[0]} and {len(specs) - 1} more"
            details.append(f"trained on {data} for {self.metadata.step:,} steps")
            bleu = self.metadata.bleu
            details.append("no validation BLEU" if bleu is None else f"validation BLEU {bleu:.1f}")
        elif self.checkpoint in hub.PAPER_MODELS.values():
            details.append("published by Lopes et al.")
        return f"{self.checkpoint} ({'; '.join(details)})"


def resolve_checkpoint(
    checkpoint: str | Path | None = None, direction: str | None = None, prefix: str | None = None
) -> ResolvedCheckpoint:
    """Infers each argument that is None.

    Unless `prefix` is set, rejects a checkpoint that was not trained for `direction`.
    """
    if direction not in (None, *PREFIXES):
        raise UserError(f"direction must be {' or '.join(PREFIXES)}, not {direction}")
    direction = direction or next((key for key in PREFIXES if PREFIXES[key] == prefix), None)
    if checkpoint is None:
        direction = direction or DEFAULT_DIRECTION
        checkpoint = _find_default_checkpoint(direction)
    checkpoint = hub.find_model_directory(checkpoint) or checkpoint
    hub.require_file(checkpoint, "config.json")
    metadata = CheckpointMetadata.load(checkpoint)
    trained_directions = metadata.directions if metadata else []
    if direction is None:
        direction = trained_directions[0] if len(trained_directions) == 1 else DEFAULT_DIRECTION
    if prefix is None:
        if metadata is None:
            raise UserError(
                f"{checkpoint} is not known to have been trained for {direction}: it has no "
                "t5lite.json. Fine-tune it with `t5lite train --model`, or pass the prefix of a "
                'task that it supports, such as --prefix "translate English to German: "'
            )
        if direction not in trained_directions:
            raise UserError(
                f"{checkpoint} was trained for {trained_directions[0]}, not {direction}. Train a "
                f"model with `t5lite train --direction {direction}`, or override with --prefix"
            )
        prefix = metadata.prefixes[direction]
    return ResolvedCheckpoint(checkpoint, direction, prefix, metadata)


def _find_default_checkpoint(direction: str) -> str | Path:
    """Precedence: finished runs on user data, on the sample data, then the paper's model.

    Within each group of runs, the newest is first. Trial runs are skipped.
    """
    runs = [
        (run_directory, replace(best, step=last.step))
        for run_directory, last in list_local_runs()
        if last.finished and direction in last.directions
        # The run directory resolves to best/, which has its own t5lite.json.
        if (best := try_load_metadata(run_directory))
    ]
    for run_directory, metadata in sorted(runs, key=lambda run: _uses_sample_data(run[1])):
        if not any(_is_trial_run(metadata, other) for _, other in runs):
            return run_directory
    repo_id = hub.PAPER_MODELS[direction]
    try:
        hub.require_file(repo_id, "config.json")
    except UserError as error:
        raise UserError(
            f"checkpoints/ contains no finished {direction} run, and the paper's model is "
            f"unavailable. Train a model with `t5lite train --direction {direction}`, or pass "
            f"--checkpoint. ({error})"
        ) from error
    return repo_id


def _uses_sample_data(run: CheckpointMetadata) -> bool:
    return run.settings.get("data") == ["sample"]


def _is_trial_run(run: CheckpointMetadata, other: CheckpointMetadata) -> bool:
    """Whether `run` is much shorter than `other`, with no evidence that it is better."""
    if run.step >= other.step or run.step * TRIAL_STEP_RATIO > other.step:
        return False
    if run.step < MIN_FULL_RUN_STEPS:
        return True
    if _uses_sample_data(other) and not _uses_sample_data(run):
        return False  # the sample's validation set is easier than real text
    return (run.bleu or 0) < (other.bleu or 0)
