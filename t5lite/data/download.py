"""Resumable archive downloads, renamed to their final path only after verification."""

import logging
import re
import time
import urllib.error
import urllib.request
import zipfile
import zlib
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from t5lite.data.formats.files import open_binary
from t5lite.errors import UserError
from t5lite.runtime.cache import MANIFEST_FILENAME
from t5lite.runtime.checksums import verify_manifest, write_manifest

logger = logging.getLogger(__name__)

RETRY_DELAYS_SECONDS = (1, 2, 4, 8)  # between consecutive attempts that make no progress
SOCKET_TIMEOUT_SECONDS = 30
PERMANENT_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


def download_archive(url: str, path: Path) -> None:
    """Download `url` unless `path`, which must have its own directory, is a valid archive."""
    path.parent.mkdir(parents=True, exist_ok=True)
    manifest = path.with_name(MANIFEST_FILENAME)
    with FileLock(path.with_name("lock")):
        if not path.exists():
            _download_with_retries(url, path)
        elif verify_manifest(manifest):
            return
        elif not _is_valid_archive(path):  # a manually saved archive has no manifest yet
            logger.warning(f"{path} is truncated or corrupt; downloading it again")
            _download_with_retries(url, path)
        write_manifest(manifest, [path])


def _download_with_retries(url: str, path: Path) -> None:
    partial_path = path.with_name(f"partial.{path.name}")
    partial_path.touch()
    failure_count, max_size = 0, partial_path.stat().st_size
    while error := _try_download(url, partial_path):
        if partial_path.stat().st_size > max_size:
            failure_count, max_size = 0, partial_path.stat().st_size
        is_permanent = (
            isinstance(error, urllib.error.HTTPError) and error.code in PERMANENT_STATUSES
        )
        if is_permanent or failure_count == len(RETRY_DELAYS_SECONDS):
            raise UserError(
                f"could not download {url} ({error}). Rerun the command to resume, or download "
                f"that file manually and save it as {path}"
            )
        logger.warning(f"Download interrupted ({error}); retrying")
        time.sleep(RETRY_DELAYS_SECONDS[failure_count])
        failure_count += 1
    partial_path.replace(path)


def _try_download(url: str, partial_path: Path) -> Exception | None:
    """Append the missing bytes to `partial_path`. Returns the error, or None on success."""
    # The If-Range validator prevents concatenating ranges from two versions of the file.
    validator_path = partial_path.with_name("version")
    request = urllib.request.Request(url)
    if size := partial_path.stat().st_size:
        request.add_header("Range", f"bytes={size}-")
        validator = validator_path.read_text("utf-8", "replace") if validator_path.exists() else ""
        if validator and validator.isascii() and validator.isprintable():
            request.add_header("If-Range", validator)
    try:
        with urllib.request.urlopen(request, timeout=SOCKET_TIMEOUT_SECONDS) as response:
            start, total = _parse_content_range(response)
            with partial_path.open("r+b") as file:
                file.truncate(start)
                file.seek(start)
                validator = response.headers["ETag"] or response.headers["Last-Modified"] or ""
                validator_path.write_text(validator, "utf-8")
                with tqdm(total=total, initial=start, unit="B", unit_scale=True) as progress_bar:
                    while block := response.read1(2**20):
                        progress_bar.update(file.write(block))
        if total is not None and (size := partial_path.stat().st_size) < total:
            return ConnectionError(f"truncated at {size:,} of {total:,} bytes")
    except urllib.error.HTTPError as error:
        if error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # no bytes are missing
            return error
    except (OSError, HTTPException) as error:
        return error
    if _is_valid_archive(partial_path):
        return None
    partial_path.write_bytes(b"")
    return ValueError("the response is not a complete archive")


def _parse_content_range(response: HTTPResponse) -> tuple[int, int | None]:
    """The response's start offset in the file, and the file's size if the server sent it."""
    if match := re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers["Content-Range"] or ""):
        return int(match[1]), int(match[2])
    return 0, response.length


def _is_valid_archive(path: Path) -> bool:
    """Runs the archive's own checksums, which also reject a login page."""
    try:
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
        with open_binary(path) as stream:
            return bool(stream.read(1))
    except (UserError, EOFError, zipfile.BadZipFile, zlib.error):
        return False
