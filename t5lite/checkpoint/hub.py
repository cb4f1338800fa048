"""Locates a model's files from its short name, Hub name, model directory or run directory.

huggingface_hub is slow to import, so only the functions that handle a Hub name import it.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from t5lite.checkpoint.layout import BEST_DIRECTORY, LAST_DIRECTORY
from t5lite.errors import UserError

logger = logging.getLogger(__name__)

SIZES = ("small", "base", "large")
SHORT_NAMES = {
    **{size: f"google-t5/t5-{size}" for size in SIZES},
    **{f"flan-{size}": f"google/flan-t5-{size}" for size in SIZES},
    **{f"ptt5-{size}": f"unicamp-dl/ptt5-{size}-portuguese-vocab" for size in SIZES},
}
# The checkpoints that Lopes et al. published, by direction.
PAPER_MODELS = {
    direction: f"unicamp-dl/translation-{direction}-t5" for direction in ("en-pt", "pt-en")
}

MAX_TIMEOUT_SECONDS = 2_000_000  # the HTTP client waits in poll(), which takes 32-bit milliseconds

_REPO_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*|(flan-)?t5-\w+")
_RETRY_LOGGERS = ("huggingface_hub.file_download", "huggingface_hub.utils._http")
_RETRY_MESSAGE = re.compile("Error while downloading|thrown while requesting|^Retrying in")


def find_model_directory(name: str | Path) -> Path | None:
    """Returns the local directory for `name`, if any. For a run, that is best/, else last/."""
    path = Path(name).expanduser()
    for directory in (path, path / BEST_DIRECTORY, path / LAST_DIRECTORY):
        if (directory / "config.json").is_file():
            return directory
    return path if path.is_dir() and str(name) not in SHORT_NAMES else None


def require_file(name: str | Path, *filenames: str) -> Path:
    """Returns the first of `filenames` that the model has, downloading it if necessary."""
    expected = " or ".join(filenames)
    if directory := find_model_directory(name):
        if paths := _list_existing_files(directory, filenames):
            return paths[0]
        raise UserError(f"{name} has no {expected}")
    repo_id = _get_repo_id(name)
    cached_paths, unknown_filenames = _query_cache(repo_id, filenames)
    if cached_paths:
        return cached_paths[0]
    for filename in unknown_filenames:
        if path := _download_file(repo_id, filename):
            return path
    raise UserError(
        f"{name} is not a directory, and the Hugging Face Hub has no {expected} for {repo_id}: "
        "check the name"
    )


def find_optional_files(name: str | Path, *filenames: str) -> list[Path]:
    """Returns those of `filenames` that the model has, downloading them if necessary.

    `hf download` does not record which files a repository lacks. So if the Hub is unreachable,
    a file that is not cached is assumed not to exist.
    """
    if directory := find_model_directory(name):
        return _list_existing_files(directory, filenames)
    repo_id = _get_repo_id(name)
    paths, unknown_filenames = _query_cache(repo_id, filenames)
    if unknown_filenames and _can_query_hub(repo_id, unknown_filenames):
        paths += filter(None, (_download_file(repo_id, file) for file in unknown_filenames))
    return sorted(paths, key=lambda path: filenames.index(path.name))


def limit_hub_timeout() -> int:
    """A huge HF_HUB_ETAG_TIMEOUT, which people set to mean none, raises OverflowError."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    return constants.HF_HUB_ETAG_TIMEOUT


def _list_existing_files(directory: Path, filenames: tuple[str, ...]) -> list[Path]:
    return [path for filename in filenames if (path := directory / filename).is_file()]


def _get_repo_id(name: str | Path) -> str:
    from huggingface_hub.utils import HFValidationError, validate_repo_id

    repo_id = SHORT_NAMES.get(str(name), str(name))
    if isinstance(name, Path) or not _REPO_ID.fullmatch(repo_id):
        raise UserError(
            f"{name} is not a directory, a Hub name (owner/model) or one of "
            + ", ".join(SHORT_NAMES)
        )
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise UserError(f"{name} is not a directory or a valid Hub name: {error}") from error
    return repo_id


def _query_cache(repo_id: str, filenames: tuple[str, ...]) -> tuple[list[Path], list[str]]:
    """Returns the cached paths, and the filenames neither cached nor recorded as missing."""
    from huggingface_hub import try_to_load_from_cache

    entries = {filename: try_to_load_from_cache(repo_id, filename) for filename in filenames}
    return (
        [Path(entry) for entry in entries.values() if isinstance(entry, str)],
        [filename for filename, entry in entries.items() if entry is None],
    )


def _can_query_hub(repo_id: str, filenames: list[str]) -> bool:
    """Sends one request, since `hf_hub_download` retries a failed connection for over 20 s."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    try:
        url = hf_hub_url(repo_id, filenames[0])
        get_hf_file_metadata(url, timeout=limit_hub_timeout())
    except errors.OfflineModeIsEnabled:
        return False
    except (OSError, errors.HTTPError) as error:
        if _get_status_code(error) != 404:
            logger.warning(
                f"The Hugging Face Hub is unavailable ({_summarize_error(error)}); assuming that "
                f"{repo_id} has no {' or '.join(filenames)}."
            )
            return False
    return True


def _download_file(repo_id: str, filename: str) -> Path | None:
    """Returns None if the repository exists but has no such file."""
    from huggingface_hub import errors, hf_hub_download

    limit_hub_timeout()
    try:
        with _suppress_retry_warnings():
            return Path(hf_hub_download(repo_id, filename))
    except errors.GatedRepoError as error:
        raise UserError(
            f"{repo_id} is a gated model: request access on the Hugging Face Hub, then run "
            "`hf auth login`"
        ) from error
    # errors.HTTPError is the HTTP client's base class, which is not an OSError. The Xet transfer
    # backend raises RuntimeError.
    except (OSError, RuntimeError, errors.HTTPError, errors.XetDownloadError) as error:
        status_code = _get_status_code(error)
        # To an anonymous client, the Hub reports a nonexistent repository as 401.
        if isinstance(error, errors.RepositoryNotFoundError) or status_code == 401:
            raise UserError(
                f"{repo_id} is not a directory, and the Hugging Face Hub has no public model of "
                "that name: check the spelling or, for a private model, run `hf auth login`"
            ) from error
        if status_code == 404:
            return None
        raise UserError(
            f"could not download {filename} of {repo_id} from the Hugging Face Hub: "
            f"{_summarize_error(error)}. Rerun to retry, or pass a local model directory"
        ) from error


@contextmanager
def _suppress_retry_warnings() -> Iterator[None]:
    """Filters out huggingface_hub's warning for each retry. The final error names the cause."""

    def is_reported(record: logging.LogRecord) -> bool:
        return not _RETRY_MESSAGE.search(record.getMessage())

    for name in _RETRY_LOGGERS:
        logging.getLogger(name).addFilter(is_reported)
    try:
        yield
    finally:
        for name in _RETRY_LOGGERS:
            logging.getLogger(name).removeFilter(is_reported)


def _get_status_code(error: BaseException) -> int | None:
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    return response.status_code if response else None


def _summarize_error(error: BaseException) -> str:
    """Returns one line. huggingface_hub wraps a network error in a generic cache miss."""
    cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
    first_line = str(cause).strip().partition("\n")[0].rstrip(".")
    return first_line or type(cause).__name__
