"""The on-disk cache of downloads and of derived data that is expensive to rebuild."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from t5lite.runtime.checksums import verify_manifest, write_manifest
from t5lite.runtime.files import STAGING_SUFFIX, replace_directory_atomically

logger = logging.getLogger(__name__)

MAX_CACHE_BYTES = 10 * 2**30  # excludes the newest entry and downloads
MANIFEST_FILENAME = "manifest.json"


def get_cache_directory() -> Path:
    return Path(os.environ.get("T5LITE_CACHE") or "~/.cache/t5lite").expanduser()


def compute_cache_key(*parts: object) -> str:
    """A 128-bit hexadecimal digest of JSON-serializable values."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def get_or_build(name: str, build: Callable[[Path], None]) -> Path:
    """The directory of entry `name`. If it is missing or corrupt, `build` fills an empty one.

    One process builds while the others wait. An interrupted build leaves no entry.
    """
    entry = get_cache_directory() / "built" / name
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.with_suffix(".lock")):
        if verify_manifest(entry / MANIFEST_FILENAME):
            os.utime(entry)  # eviction is by mtime
            return entry
        if (entry / MANIFEST_FILENAME).exists():
            logger.warning(f"Cache entry {entry} is corrupt; rebuilding it")
        shutil.rmtree(entry, ignore_errors=True)  # frees its disk space before the build
        with replace_directory_atomically(entry) as staging:
            build(staging)
            write_manifest(staging / MANIFEST_FILENAME, list(staging.iterdir()))
    _evict_entries(newest=entry)
    return entry


def _evict_entries(newest: Path) -> None:
    """Delete interrupted builds, and the least recently used entries beyond MAX_CACHE_BYTES."""
    retained_bytes = 0
    # Other processes may be using the cache, so entries that are locked, open or gone are skipped.
    with suppress(OSError):
        entries = [path for path in newest.parent.iterdir() if path.is_dir() and path != newest]
        for entry in sorted(entries, key=lambda path: -path.stat().st_mtime_ns):
            with suppress(OSError), FileLock(entry.with_suffix(".lock"), timeout=0):
                entry_bytes = sum(file.stat().st_size for file in entry.iterdir())
                if entry.suffix == STAGING_SUFFIX or retained_bytes + entry_bytes > MAX_CACHE_BYTES:
                    shutil.rmtree(entry.rename(entry.with_suffix(STAGING_SUFFIX)))
                else:
                    retained_bytes += entry_bytes
