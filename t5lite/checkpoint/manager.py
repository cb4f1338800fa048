"""The run directory: its layout, its single-writer lock and its atomic checkpoint writes."""

import os
import pickle
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, Self

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError

from t5lite.checkpoint.layout import BEST_DIRECTORY, LAST_DIRECTORY, METRICS_FILENAME
from t5lite.checkpoint.metadata import FILENAME, RUNS, CheckpointMetadata, list_local_runs
from t5lite.errors import UserError
from t5lite.runtime.files import BACKUP_SUFFIX, recover_directory, replace_directory_atomically

TRAINING_STATE_FILENAME = "training_state.pt"  # in last/, until the run finishes
LOCK_FILENAME = ".lock"


class Saveable(Protocol):
    """One component of a checkpoint: the model, the tokenizer or the metadata."""

    def save(self, directory: Path, /) -> None: ...


class CheckpointManager:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.last_directory = path / LAST_DIRECTORY
        self.best_directory = path / BEST_DIRECTORY
        self.metrics_path = path / METRICS_FILENAME
        self.tensorboard_directory = path / "tensorboard"

    @classmethod
    def create_timestamped(cls, label: str) -> Self:
        """Creates checkpoints/LABEL-DATE-TIME."""
        while True:
            path = RUNS / f"{label}-{time.strftime('%Y%m%d-%H%M%S')}"
            with suppress(FileExistsError):
                path.mkdir(parents=True)
                return cls(path)
            time.sleep(1)

    @classmethod
    def find_latest_unfinished(cls) -> Self:
        for metadata_path in RUNS.glob(f"*/{LAST_DIRECTORY}{BACKUP_SUFFIX}/{FILENAME}"):
            with suppress(UserError), cls(metadata_path.parent.parent).lock():
                pass  # taking the lock restores last/ from its backup
        runs = list_local_runs()
        if unfinished := [path for path, metadata in runs if not metadata.finished]:
            return cls(unfinished[0])
        latest = f" ({runs[0][0]} is finished)" if runs else ""
        raise UserError(f"no unfinished run under {RUNS}{latest}; select another with --out")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Excludes other writers, and rolls back any save that a kill interrupted."""
        lock = FileLock(self.path / LOCK_FILENAME, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise UserError(f"another run is writing to {self.path}") from None
        except OSError as error:
            raise UserError(f"cannot write to {self.path}: {error.strerror}") from error
        try:
            recover_directory(self.last_directory)
            recover_directory(self.best_directory)
            yield
        finally:
            lock.release()
            with suppress(OSError):  # remove the directory of a run that never saved
                if os.listdir(self.path) in ([], [LOCK_FILENAME]):
                    (self.path / LOCK_FILENAME).unlink(missing_ok=True)
                    self.path.rmdir()

    def is_occupied(self) -> bool:
        """Whether the directory holds a run or a model."""
        model_config = self.path / "config.json"
        paths = self.last_directory, self.best_directory, self.metrics_path, model_config
        return any(path.exists() for path in paths)

    def check_free_space(self, model_bytes: int, optimizer_bytes: int) -> None:
        """Requires space for best/ and, during a save, two copies of last/."""
        files = *self.last_directory.glob("*"), *self.best_directory.glob("*")
        used_bytes = sum(file.stat().st_size for file in files)
        required_bytes = model_bytes + 2 * (model_bytes + optimizer_bytes) - used_bytes
        if (free_bytes := shutil.disk_usage(self.path).free) < required_bytes:
            raise UserError(
                f"not enough disk space at {self.path}: the checkpoints need "
                f"{required_bytes / 1e9:.2f} GB, and {free_bytes / 1e9:.2f} GB is free"
            )

    def load_metadata(self) -> CheckpointMetadata | None:
        """The metadata of last/, or None if the run has not saved yet."""
        has_saved = self.last_directory.is_dir()
        return CheckpointMetadata.load(self.last_directory) if has_saved else None

    def load_training_state(self) -> dict[str, Any]:
        path = self.last_directory / TRAINING_STATE_FILENAME
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise UserError(f"{path} is missing or corrupt") from error

    def save_last(
        self, components: Iterable[Saveable], training_state: dict[str, Any] | None
    ) -> None:
        _write_checkpoint(self.last_directory, components, training_state)

    def save_best(self, components: Iterable[Saveable]) -> None:
        _write_checkpoint(self.best_directory, components, None)


def _write_checkpoint(
    directory: Path, components: Iterable[Saveable], training_state: dict[str, Any] | None
) -> None:
    try:
        with replace_directory_atomically(directory) as staging_directory:
            for component in components:
                component.save(staging_directory)
            if training_state is not None:
                torch.save(training_state, staging_directory / TRAINING_STATE_FILENAME)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise UserError(
            f"could not save {directory} ({error}). Any earlier checkpoint is intact: "
            "free some disk space and rerun with --resume"
        ) from error
