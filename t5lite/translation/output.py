"""Writes a job's results, and records its progress so that an interrupted job can resume.

An existing OUTPUT is replaced only by a complete one: until then, results go to OUTPUT.partial.
"""

__lazy_modules__ = ["filelock", "t5lite.translation.finished_jobs"]

import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from t5lite.errors import UserError
from t5lite.runtime.files import STAGING_SUFFIX
from t5lite.translation.finished_jobs import is_job_finished, record_finished_job
from t5lite.translation.resume import JobIdentity, ResumeState

logger = logging.getLogger(__name__)


class OutputWriter:
    """Writes to `path`, or to standard output if it is None."""

    def __init__(self, path: Path | None, input_files: list[Path | int], resume: bool) -> None:
        """`input_files` are the paths or file descriptors that `path` must not overwrite."""
        self.path, self.resume = path, resume
        self.record_count = 0  # input records whose results have been written
        self._byte_count = 0
        self._job: JobIdentity | None = None  # None if the job is not resumable
        self._file: BinaryIO = sys.stdout.buffer
        self._is_staged = False
        # False for standard output, a device or a pipe, which is neither locked nor replaced.
        self._is_regular_file = path is not None and (path.is_file() or not path.exists())
        if path is None:
            return
        self._final_path = path.resolve() if self._is_regular_file else path  # follows a symlink
        self._staging_path = Path(f"{self._final_path}{STAGING_SUFFIX}")
        self._state_path = Path(f"{path}.resume")
        writable_paths = [path] * path.exists() + [self._final_path.parent] * self._is_regular_file
        if path.is_dir() or not all(os.access(entry, os.W_OK) for entry in writable_paths):
            raise UserError(f"cannot write a file at {path}")
        for written_path in filter(Path.is_file, (path, self._staging_path)):
            if any(os.path.samestat(written_path.stat(), os.stat(file)) for file in input_files):
                raise UserError(
                    f"{written_path} is also an input and would be overwritten: change -o"
                )

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Excludes other jobs with the same output. The lock is released if the process dies."""
        if not self._is_regular_file:
            yield
            return
        lock = FileLock(self._final_path.with_name(f".{self._final_path.name}.lock"), timeout=0)
        try:
            lock.acquire()
        except Timeout as error:
            raise UserError(f"another job is writing {self.path}: wait, or change -o") from error
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete it until filelock releases it
                os.unlink(lock.lock_file)
            lock.release()

    def prepare_job(self, job: JobIdentity) -> bool:
        """Makes `job` resumable, and restores any progress. Returns False if it is complete."""
        if not self._is_regular_file:
            return True
        self._job = job
        if not self._state_path.exists():
            if self.resume and is_job_finished(job, self._final_path):
                logger.info(f"{self.path} is complete: there is nothing to resume.")
                return False
            return True
        state = ResumeState.load(self._state_path)
        partial_path = self._staging_path if state.is_staged else self._final_path
        if not partial_path.exists():
            return True
        changed_keys = job.find_changed_keys(state.job)
        if not self.resume:
            if state.record_count and not changed_keys:
                raise UserError(
                    f"{partial_path} contains the first {state.record_count:,} lines of this job: "
                    "add --resume to continue, or delete it to restart"
                )
            return True
        if partial_path.stat().st_size < state.byte_count:
            changed_keys.append("output")
        if changed_keys:
            raise UserError(
                f"cannot resume {partial_path}: the {' and the '.join(changed_keys)} changed. "
                "Delete it to restart"
            )
        self.record_count, self._byte_count = state.record_count, state.byte_count
        self._is_staged = state.is_staged
        return True

    @contextmanager
    def open(self, always_stage: bool) -> Iterator[None]:
        """With `always_stage`, `path` never holds partial results, even if it did not exist."""
        if not self._is_regular_file:
            with self.path.open("wb") if self.path else nullcontext(self._file) as self._file:
                yield
            return
        if not self._byte_count:
            self._is_staged = always_stage or self._final_path.exists()
        partial_path = self._staging_path if self._is_staged else self._final_path
        self._save_state()
        try:
            with partial_path.open("r+b" if self._byte_count else "wb") as self._file:
                if self._is_staged and self._final_path.exists():
                    shutil.copymode(self._final_path, partial_path)
                self._file.seek(self._byte_count)  # later bytes may be a partially written line
                self._file.truncate()
                yield
                os.fsync(self._file.fileno())
        except BaseException:
            if self._job and self.record_count:
                logger.warning(f"The output so far is in {partial_path}; use --resume to continue.")
            elif self._byte_count:
                logger.warning(f"The output so far is in {partial_path}.")
            else:
                partial_path.unlink(missing_ok=True)
                self._state_path.unlink(missing_ok=True)
            raise
        partial_path.replace(self._final_path)
        self._state_path.unlink(missing_ok=True)
        record_finished_job(self._job, self._final_path)

    def write_results(self, text: str, record_count: int) -> None:
        """Writes `text`, the results of the next `record_count` input records."""
        data = text.encode()
        self._file.write(data)
        self._file.flush()
        self.record_count += record_count
        self._byte_count += len(data)
        if self._job:
            os.fsync(self._file.fileno())  # the state must count only bytes that are on disk
            self._save_state()

    def _save_state(self) -> None:
        if self._job is None:  # a previous job's state would not describe this output
            self._state_path.unlink(missing_ok=True)
        else:
            state = ResumeState(self._job, self.record_count, self._byte_count, self._is_staged)
            state.save(self._state_path)
