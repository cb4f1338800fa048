"""Atomic writes: a directory or file is either complete or left as it was."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from t5lite.errors import UserError

STAGING_SUFFIX = ".partial"  # the new contents, while they are being written
BACKUP_SUFFIX = ".replaced"  # the previous contents, between the two renames of a replacement


@contextmanager
def replace_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty staging directory, which creates or replaces `path` if the block succeeds.

    The staging and backup names are fixed, so the caller must lock out other writers of `path`.
    If the process is killed, `recover_directory` restores the old or the new contents.
    """
    staging = _add_suffix(path, STAGING_SUFFIX)
    recover_directory(path)
    try:
        staging.mkdir(parents=True)
        yield staging
        _commit(staging, path, backup=_add_suffix(path, BACKUP_SUFFIX))
    finally:
        recover_directory(path)


def recover_directory(path: Path) -> None:
    """Roll back an interrupted replacement of `path`, and delete its staging and backup copies."""
    backup = _add_suffix(path, BACKUP_SUFFIX)
    if backup.exists() and not path.exists():  # interrupted between the two renames
        backup.rename(path)
    for leftover in (backup, _add_suffix(path, STAGING_SUFFIX)):
        shutil.rmtree(leftover, ignore_errors=True)


@contextmanager
def create_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty staging directory, which becomes `path` if the block succeeds.

    `path` must be absent or empty. No lock is needed: of two concurrent writers, the second fails.
    """
    path = path.expanduser().resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir()) or path == Path.cwd()):
        raise UserError(f"{path} already exists: remove it, or pass another --out")
    with _reserve_staging_path(path) as staging:
        staging.mkdir()
        yield staging
        if path.is_dir():
            path.rmdir()  # fails if another process has written there in the meantime
        _commit(staging, path)


@contextmanager
def replace_file_atomically(path: Path) -> Iterator[Path]:
    """Yield a staging path with the same name, which replaces `path` if the block succeeds."""
    path = path.resolve()
    with _reserve_staging_path(path) as staging:
        yield staging
        _commit(staging, path)


@contextmanager
def create_parent_directories(path: Path) -> Iterator[None]:
    """Create the missing ancestors of `path`, and remove those still empty if the block fails."""
    missing = [parent for parent in path.parents if not parent.exists()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for parent in missing:
            with suppress(OSError):
                parent.rmdir()
        raise


@contextmanager
def _reserve_staging_path(path: Path) -> Iterator[Path]:
    """Yield a unique, nonexistent path on the file system of `path`, and delete it on exit."""
    with (
        create_parent_directories(path),
        tempfile.TemporaryDirectory(prefix=f".{path.name}-", dir=path.parent) as temporary,
    ):
        yield Path(temporary, path.name)  # `temporary` has mode 0700; its child follows the umask


def _commit(staging: Path, path: Path, backup: Path | None = None) -> None:
    """Flush `staging` to disk, and rename it to `path`, first moving any `path` to `backup`."""
    for entry in (*staging.rglob("*"), staging) if staging.is_dir() else (staging,):
        _fsync(entry)
    if backup and path.exists():
        path.rename(backup)
    staging.replace(path)
    _fsync(path.parent)


def _fsync(path: Path) -> None:
    if not path.is_dir():
        with path.open("rb+") as file:  # Windows flushes only writable handles
            os.fsync(file.fileno())
        return
    with suppress(OSError):  # Windows and some network file systems cannot flush a directory
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _add_suffix(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)
