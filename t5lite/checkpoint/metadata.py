"""t5lite.json: the directions that a checkpoint was trained for, and its training settings."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from t5lite.checkpoint.hub import PAPER_MODELS, find_model_directory
from t5lite.checkpoint.layout import LAST_DIRECTORY
from t5lite.checkpoint.schema import SchemaField, deserialize_fields, serialize_fields
from t5lite.directions import PREFIXES
from t5lite.errors import UserError

logger = logging.getLogger(__name__)

FILENAME = "t5lite.json"
FORMAT_VERSION = 1
RUNS = Path("checkpoints")

_SCHEMA = (
    SchemaField("directions", "directions", list[str]),
    SchemaField("prefixes", "prefixes", dict[str, str]),
    SchemaField("settings", "settings", dict, required=False),
    SchemaField("step", "step", int, required=False),
    SchemaField("bleu", "bleu", int | float | None, required=False),
    SchemaField("finished", "finished", bool, required=False),
    SchemaField("characters", "characters", dict[str, dict[str, int]], required=False),
    SchemaField("format_version", "format_version", int),
)


@dataclass
class CheckpointMetadata:
    directions: list[str]
    prefixes: dict[str, str]  # by direction
    settings: dict[str, Any] = field(default_factory=dict)  # training flags, including `data`
    step: int = 0  # optimizer steps in this training stage
    bleu: float | None = None  # on the validation set, at `step`
    finished: bool = False  # in last/: the run completed its budget
    # Character counts by language, over the training text of all stages.
    characters: dict[str, dict[str, int]] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, name: str | Path) -> Self | None:
        """Returns None for a model that has no t5lite.json and is not one of the paper's."""
        directory = find_model_directory(name)
        if directory is None or not (directory / FILENAME).is_file():
            for direction, repo_id in PAPER_MODELS.items():
                if repo_id == str(name):
                    return cls([direction], {direction: PREFIXES[direction]})
            return None
        path = directory / FILENAME
        try:
            stored = json.loads(path.read_bytes())
            match stored:
                case {"format_version": int(version)} if version > FORMAT_VERSION:
                    raise UserError(f"{path} has format_version {version}: upgrade t5lite")
            metadata = cls(**deserialize_fields(stored, _SCHEMA))
            if not metadata.directions or set(metadata.directions) - metadata.prefixes.keys():
                raise ValueError("expected at least one direction, and a prefix for each")
        except ValueError as error:
            raise UserError(f"{path} is corrupt: {error}") from error
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from error
        return metadata

    def save(self, directory: Path) -> None:
        text = json.dumps(serialize_fields(self, _SCHEMA), indent=1, ensure_ascii=False)
        (directory / FILENAME).write_text(text, encoding="utf-8")


def try_load_metadata(directory: Path) -> CheckpointMetadata | None:
    """Like `CheckpointMetadata.load`, but logs an unreadable t5lite.json and returns None."""
    try:
        return CheckpointMetadata.load(directory)
    except UserError as error:
        logger.warning(f"Skipping a run: {error}")
        return None


def list_local_runs() -> list[tuple[Path, CheckpointMetadata]]:
    """Returns each readable run under checkpoints/ with the metadata of its last/, newest first."""
    paths = filter(Path.is_file, RUNS.glob(f"*/{LAST_DIRECTORY}/{FILENAME}"))
    return [
        (path.parent.parent, metadata)
        for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns)
        if (metadata := try_load_metadata(path.parent))
    ]
