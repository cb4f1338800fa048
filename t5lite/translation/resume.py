"""OUTPUT.resume: the identity and progress of an unfinished translation job."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

from t5lite.checkpoint import hub
from t5lite.checkpoint.resolve import ResolvedCheckpoint
from t5lite.checkpoint.schema import SchemaField, deserialize_fields, serialize_fields
from t5lite.errors import UserError
from t5lite.translation.formats.document import DocumentPart
from t5lite.translation.task import Record, TranslationTask

# The file is {"job": {_JOB_SCHEMA, _TASK_SCHEMA}, _PROGRESS_SCHEMA}.
_JOB_SCHEMA = (
    SchemaField("input", "input_hash", str),
    SchemaField("checkpoint", "checkpoint_fingerprint", str),
    SchemaField("prefix", "prefix", str),
    SchemaField("glossary", "glossary_hash", str | None, required=False),
)
_TASK_SCHEMA = (
    SchemaField("beam", "beam", int),
    SchemaField("length_penalty", "length_penalty", int | float),
    SchemaField("raw", "raw", bool),
    SchemaField("paragraphs", "paragraphs", bool),
    SchemaField("n_best", "n_best", int | None),
)
_PROGRESS_SCHEMA = (
    SchemaField("done", "record_count", int),
    SchemaField("size", "byte_count", int),
    SchemaField("staged", "is_staged", bool, required=False),
)


@dataclass(frozen=True)
class JobIdentity:
    """The values that must be unchanged for a job to resume."""

    input_hash: str
    checkpoint_fingerprint: str
    prefix: str
    task: TranslationTask
    glossary_hash: str | None = None

    @classmethod
    def from_json(cls, stored: object) -> Self:
        task = TranslationTask(**deserialize_fields(stored, _TASK_SCHEMA))
        return cls(**deserialize_fields(stored, _JOB_SCHEMA), task=task)

    def to_json(self) -> dict[str, object]:
        return serialize_fields(self, _JOB_SCHEMA) | serialize_fields(self.task, _TASK_SCHEMA)

    def find_changed_keys(self, other: "JobIdentity") -> list[str]:
        other_values = other.to_json()
        return [key for key, value in self.to_json().items() if other_values[key] != value]


@dataclass(frozen=True)
class ResumeState:
    job: JobIdentity
    record_count: int  # input records whose results are in the output file
    byte_count: int  # the size of those results
    is_staged: bool = False  # whether they are in OUTPUT.partial rather than OUTPUT

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            stored = json.loads(path.read_bytes())
            progress = deserialize_fields(stored, _PROGRESS_SCHEMA)
            if min(progress.values()) < 0:
                raise ValueError('"done" and "size" must not be negative')
            return cls(JobIdentity.from_json(stored.get("job")), **progress)
        except ValueError as error:
            raise UserError(f"{path} is corrupt ({error}): delete it to restart the job") from error

    def save(self, path: Path) -> None:
        """Replaces `path` atomically."""
        stored = {"job": self.job.to_json()} | serialize_fields(self, _PROGRESS_SCHEMA)
        temporary_path = Path(f"{path}.new")
        temporary_path.write_bytes(json.dumps(stored).encode())
        temporary_path.replace(path)


@dataclass(frozen=True)
class InputSummary:
    record_count: int
    content_hash: str  # stored in OUTPUT.resume, so its computation is part of the format


def summarize_input(records: Iterable[Record]) -> InputSummary:
    record_count, hasher = 0, sha256()
    for record in records:
        record_count += 1
        # The other fields of a document's part identify its source text.
        hasher.update(repr(record[:-1] if isinstance(record, DocumentPart) else record).encode())
    return InputSummary(record_count, hasher.hexdigest())


def compute_checkpoint_fingerprint(resolved: ResolvedCheckpoint) -> str:
    """Lists the name, size and mtime of the weight and vocabulary files, without reading them."""
    directory = hub.require_file(resolved.checkpoint, "config.json").parent
    suffixes = (".safetensors", ".bin", ".model")
    paths = sorted(path for path in directory.iterdir() if path.suffix in suffixes)
    return repr([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths])
