"""Reads JSON Lines and Parquet records as a table whose first row is the keys."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from t5lite.data.formats.columns import DETECTION_ROW_COUNT, Row
from t5lite.data.formats.files import File, open_binary, read_lines
from t5lite.errors import UserError

Record = dict[str, Any]

PARQUET_BATCH_SIZE = 1000


def read_jsonl_rows(file: File, encoding: str) -> Iterator[Row]:
    return _convert_to_rows(_read_jsonl_records(file, encoding))


def read_parquet_rows(file: File, encoding: str) -> Iterator[Row]:
    """`encoding` is unused: Parquet strings are UTF-8."""
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise UserError(f"{file}: reading Parquet requires `pip install pyarrow`") from error
    try:
        with open_binary(file) as stream:
            batches = pyarrow.parquet.ParquetFile(stream).iter_batches(PARQUET_BATCH_SIZE)
            yield from _convert_to_rows(record for batch in batches for record in batch.to_pylist())
    except pyarrow.ArrowException as error:
        raise UserError(f"{file} is not a readable Parquet file: {error}") from error


def _read_jsonl_records(file: File, encoding: str) -> Iterator[Record]:
    for line_number, line in enumerate(read_lines(file, encoding), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            if not isinstance(record, dict):
                raise ValueError("not an object")
            if "\\ud" in line.lower():  # rejects a lone surrogate, which UTF-8 cannot encode
                json.dumps(record, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{file}: line {line_number} is not a JSON object such as "
                f'{{"en": ..., "pt": ...}}; JSON Lines has one per line ({error})'
            ) from error
        yield record


def _convert_to_rows(records: Iterator[Record]) -> Iterator[Row]:
    records = map(_unwrap_translation, records)
    head = list(islice(records, DETECTION_ROW_COUNT))
    keys = list(dict.fromkeys(key for record in head for key in record))
    yield keys
    for record in chain(head, records):
        yield ["" if (value := record.get(key)) is None else str(value) for key in keys]


def _unwrap_translation(record: Record) -> Record:
    """Hugging Face datasets have the schema {"translation": {"en": ..., "pt": ...}}."""
    translation = record.get("translation")
    return translation if isinstance(translation, dict) else record
