"""Reads bytes or lines from a plain, compressed or zipped file, with size limits."""

import bz2
import codecs
import functools
import gzip
import hashlib
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from t5lite.errors import UserError

File = Path | zipfile.Path  # on disk, or a member of a zip

MAX_LINE_CHARS = 1_000_000
MAX_COMPRESSION_RATIO = 100  # natural text has a ratio of 3 to 10
RATIO_EXEMPT_BYTES = 256 * 2**20  # any ratio is allowed up to this decompressed size
DECOMPRESSORS: dict[str, Callable] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}


def get_uncompressed_name(file: File) -> Path:
    """The file's name in lowercase, without any compression suffix."""
    name = Path(file.name.lower())
    return Path(name.stem) if name.suffix in DECOMPRESSORS else name


@contextmanager
def open_binary(file: File) -> Iterator[IO[bytes]]:
    """Opens the decompressed contents of `file`, and converts read errors to UserError."""
    decompress = DECOMPRESSORS.get(file.suffix.lower())
    try:
        if decompress and isinstance(file, Path):
            status = file.stat()
            _verify_compressed_file(file, status.st_size, status.st_mtime_ns)
        elif decompress:
            raise UserError(f"{file} is a nested archive: extract the outer zip first")
        with decompress(file) if decompress else file.open("rb") as stream:
            yield stream
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        raise UserError(f"{file} is corrupt, truncated or unreadable: {error}") from error


def list_zip_members(path: Path) -> list[zipfile.Path]:
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise UserError(f"{path} is corrupt or truncated: {error}") from error
    members = [member for member in archive.infolist() if not member.is_dir()]
    if any(member.flag_bits & 1 for member in members):
        raise UserError(f"{path} is encrypted: extract it first")
    # zipfile never returns more bytes than a member declares.
    _check_compression_ratio(path, path.stat().st_size, sum(m.file_size for m in members))
    return [zipfile.Path(archive, member.filename) for member in members]


@functools.cache
def _verify_compressed_file(path: Path, size: int, mtime_ns: int) -> None:
    """Rejects a truncated file or a decompression bomb before parsing, which is much slower.

    `mtime_ns` is only part of the cache key.
    """
    with DECOMPRESSORS[path.suffix.lower()](path) as stream:
        while stream.read(2**20):
            _check_compression_ratio(path, size, stream.tell())


def _check_compression_ratio(path: Path, compressed_bytes: int, decompressed_bytes: int) -> None:
    if decompressed_bytes > max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise UserError(
            f"{path} expands to over {MAX_COMPRESSION_RATIO} times its size, which natural text "
            "does not. If you trust it, decompress it first"
        )


def read_lines(file: File, encoding: str) -> Iterator[str]:
    """Lines without terminators. CR alone terminates a line only in a file with no LF."""
    remainder, terminator, line_count = "", None, 0
    for block in _read_text_blocks(file, encoding):
        if terminator is None:
            terminator = "\r" if "\r" in block and "\n" not in block else "\n"
            block = block.removeprefix("\ufeff")
        *lines, remainder = (remainder + block).replace("\r\n", "\n").split(terminator)
        if len(lines[0] if lines else remainder) > MAX_LINE_CHARS:  # the others fit in one block
            raise UserError(f"{file}: line {line_count + 1} has over {MAX_LINE_CHARS:,} characters")
        line_count += len(lines)
        yield from lines
    if remainder:
        yield remainder


def _read_text_blocks(file: File, encoding: str) -> Iterator[str]:
    try:
        with open_binary(file) as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
            while block := text.read(MAX_LINE_CHARS):
                if block.count("\0") > len(block) / 4:  # UTF-16 decoded with an 8-bit encoding
                    raise UnicodeError
                yield block
    except LookupError as error:
        raise UserError(f"--encoding {encoding} is not a known text encoding") from error
    except UnicodeError as error:
        raise UserError(
            f"{file} is not {codecs.lookup(encoding).name.upper()} text. Save it as UTF-8, or "
            "pass its encoding, such as --encoding cp1252 or --encoding utf-16"
        ) from error


def compute_content_hash(file: File) -> str:
    if isinstance(file, zipfile.Path):
        return f"{compute_content_hash(Path(str(file.root.filename)))}/{file.at}"
    if not file.is_file():
        raise UserError(f"{file} is a pipe, but training reads its data twice: save it to a file")
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
