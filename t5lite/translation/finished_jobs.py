"""Records in the cache which job wrote each output, so that --resume can skip a finished job."""

import json
from contextlib import suppress
from pathlib import Path

from t5lite.data.formats.files import compute_content_hash
from t5lite.errors import UserError
from t5lite.runtime.cache import compute_cache_key, get_cache_directory
from t5lite.translation.resume import JobIdentity


def record_finished_job(job: JobIdentity | None, output_path: Path) -> None:
    """`job` is None if it is not resumable. Without a record, --resume translates again."""
    record_path = _get_record_path(output_path)
    with suppress(OSError):
        record_path.unlink(missing_ok=True)
        if job:
            record_path.parent.mkdir(parents=True, exist_ok=True)
            record_path.write_text(json.dumps([job.to_json(), compute_content_hash(output_path)]))


def is_job_finished(job: JobIdentity, output_path: Path) -> bool:
    """Raises UserError if `job` finished, but its output has been modified."""
    try:
        recorded_job, output_hash = json.loads(_get_record_path(output_path).read_bytes())
    except (OSError, ValueError):
        return False
    if recorded_job != job.to_json() or not output_path.exists():
        return False
    if output_hash != compute_content_hash(output_path):
        raise UserError(
            f"{output_path} was modified after this job finished: omit --resume to overwrite it"
        )
    return True


def _get_record_path(output_path: Path) -> Path:
    return get_cache_directory() / "finished-jobs" / f"{compute_cache_key(str(output_path))}.json"
