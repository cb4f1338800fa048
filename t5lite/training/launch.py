"""The entry point of training: selects the run directory and the config, then runs the trainer."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from t5lite.checkpoint.manager import CheckpointManager
from t5lite.checkpoint.metadata import CheckpointMetadata
from t5lite.errors import UserError
from t5lite.options import format_flag
from t5lite.runtime.device import select_device
from t5lite.runtime.distributed import DistributedContext
from t5lite.training.builder import build_trainer
from t5lite.training.config import MACHINE_SETTINGS, RECIPES, TrainConfig, redact_paths
from t5lite.training.interrupts import InterruptGuard
from t5lite.training.memory import get_default_budget
from t5lite.training.state import ResumeState

logger = logging.getLogger(__name__)

SAMPLE_NOTICE = (
    "This run is a demonstration: `sample` is about 3,000 model-written pairs, too few for a good "
    "translator. To train on real data, set --data to a file, a directory or a name such as "
    "paracrawl."
)


def run_training(
    overrides: dict[str, Any],
    output_directory: Path | None = None,
    resume: bool = False,
    *,
    interrupts: InterruptGuard | None = None,
    limit_memory: Callable[[torch.device, float], None] | None = None,
) -> Path | None:
    """Trains with the TrainConfig fields in `overrides`. Returns the run directory on rank 0.

    This changes no process-wide setting. A command connects its signal handlers to `interrupts`,
    and caps the allocator in `limit_memory`, which receives the device and the budget in GiB.
    """
    config = _build_config(overrides)
    with ExitStack() as stack:
        distributed = DistributedContext(select_device(config.device))
        stack.callback(distributed.destroy)
        if distributed.is_main_process:
            output_directory = output_directory or _select_run_directory(config, resume)
            stack.enter_context(CheckpointManager(output_directory).lock())
        manager = CheckpointManager(Path(distributed.broadcast_object(str(output_directory))))
        result = manager.path if distributed.is_main_process else None

        metadata, resume_state = manager.load_metadata(), None
        if resume and metadata:
            _check_overrides(overrides, metadata, manager.path)
            if metadata.finished:
                logger.info(
                    f"{manager.path} is finished. To train it further, use --model {manager.path}"
                )
                return result
            logger.info(f"Resuming {manager.path} after step {metadata.step}")
            resume_state = ResumeState.from_dict(manager.load_training_state())
            settings = metadata.settings | resume_state.private_settings | overrides
            config = TrainConfig.from_settings(settings)
        elif manager.is_occupied():
            advice = "add --resume, or choose" if metadata else "choose"
            raise UserError(
                f"{manager.path} already holds a run or a model: {advice} another --out"
            )
        elif resume and overrides.keys() <= set(MACHINE_SETTINGS):
            raise UserError(f"{manager.path} holds no run to resume")

        budget_gib = config.memory or get_default_budget(distributed.device)
        if limit_memory:
            limit_memory(distributed.device, budget_gib)
        trainer = build_trainer(
            config, manager, distributed, interrupts or InterruptGuard(), budget_gib, resume_state
        )
        del resume_state  # releases the loaded copy of the optimizer state
        if config.data == ["sample"]:
            logger.info(SAMPLE_NOTICE)
        trainer.train()
        return result


def _build_config(overrides: dict[str, Any]) -> TrainConfig:
    """Precedence: `overrides`, then the initial model's direction and vocab, then the recipe."""
    requested = TrainConfig(**overrides)
    inherited: dict[str, Any] = {}
    if metadata := CheckpointMetadata.load(requested.model):
        direction = "both" if len(metadata.directions) > 1 else metadata.directions[0]
        inherited = {"vocab": "original", "direction": direction}
    return TrainConfig(**RECIPES[requested.recipe] | inherited | overrides)


def _select_run_directory(config: TrainConfig, resume: bool) -> Path:
    if resume:
        return CheckpointManager.find_latest_unfinished().path
    label = f"{Path(config.model).name}-{config.direction}"
    return CheckpointManager.create_timestamped(label).path


def _check_overrides(overrides: dict[str, Any], metadata: CheckpointMetadata, path: Path) -> None:
    """Rejects an override that differs from the setting of the run being resumed."""
    # An unfinished run's data is compared by fingerprint instead, so its files may move.
    exempt = MACHINE_SETTINGS if metadata.finished else (*MACHINE_SETTINGS, "data", "valid")
    stored = redact_paths(metadata.settings)
    differences = [
        f"{format_flag(name)} was {stored.get(name)}, not {value}"
        for name, value in redact_paths(overrides).items()
        if name not in exempt and value != stored.get(name)
    ]
    if differences:
        problem = "is finished, and had" if metadata.finished else "cannot resume with"
        raise UserError(f"{path} {problem} other settings: {'; '.join(differences)}")
