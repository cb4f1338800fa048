"""Manifests of sizes and checksums, which detect truncated or overwritten cache files."""

import json
import os
import zlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

BLOCK_BYTES = 2**20
MAX_SAMPLED_BLOCKS = 32  # bounds the cost of verifying an unmodified file of any size


def write_manifest(manifest: Path, files: Iterable[Path]) -> None:
    """Record `files`, which must be in the same directory as `manifest`."""
    records = {path.name: _create_record(path) for path in files}
    manifest.write_text(json.dumps(records), encoding="utf-8")


def verify_manifest(manifest: Path) -> bool:
    """Whether `manifest` is readable and every file that it lists has its recorded contents."""
    try:
        records = json.loads(manifest.read_bytes())
        return all(_verify_file(manifest.with_name(name), records[name]) for name in records)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _create_record(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        checksums = [zlib.crc32(block) for block in iter(partial(file.read, BLOCK_BYTES), b"")]
        status = os.fstat(file.fileno())
    return {"size": status.st_size, "mtime_ns": status.st_mtime_ns, "crc32": checksums}


def _verify_file(path: Path, record: dict[str, Any]) -> bool:
    """Checks every block if the mtime has changed, else evenly spaced blocks and the last one."""
    status, checksums = path.stat(), record["crc32"]
    if status.st_size != record["size"]:
        return False
    is_modified = status.st_mtime_ns != record["mtime_ns"]
    stride = 1 if is_modified else 1 + len(checksums) // MAX_SAMPLED_BLOCKS
    with path.open("rb") as file:
        for index, expected in enumerate(checksums):
            if index % stride == 0 or index == len(checksums) - 1:
                file.seek(index * BLOCK_BYTES)
                if zlib.crc32(file.read(BLOCK_BYTES)) != expected:
                    return False
    return True
