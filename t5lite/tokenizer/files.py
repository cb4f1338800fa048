"""Reads and writes a tokenizer's files in the formats that transformers uses."""

import base64
import json
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sentencepiece
from google.protobuf.message import DecodeError
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from t5lite.checkpoint import hub
from t5lite.errors import UserError
from t5lite.tokenizer.special_tokens import EOS_ID, PAD_ID, SENTINEL_TOKENS, SPECIAL_TOKENS, UNK_ID

SENTENCEPIECE_FILENAME = "spiece.model"
ADDED_TOKENS_FILENAME = "added_tokens.json"
TOKENIZER_JSON_FILENAME = "tokenizer.json"  # the only vocabulary file that transformers 5 saves


def load_tokenizer_files(name: str | Path) -> tuple[ModelProto, list[str]]:
    """Returns the SentencePiece model, sentinels included, and the added tokens in id order."""
    model_path = hub.require_file(name, SENTENCEPIECE_FILENAME, TOKENIZER_JSON_FILENAME)
    with report_invalid_vocabulary(model_path):
        model = _load_model(model_path)
    # The base models have no added tokens, so no request to the Hub is necessary.
    base_models = {*hub.SHORT_NAMES, *hub.SHORT_NAMES.values()}
    if str(name) in base_models and not hub.find_model_directory(name):
        return model, []
    tokens_by_id: dict[int, str] = {}
    for path in hub.find_optional_files(name, ADDED_TOKENS_FILENAME, TOKENIZER_JSON_FILENAME):
        with report_invalid_vocabulary(path):
            tokens_by_id |= _load_added_tokens(path, model)
    added_ids = range(len(model.pieces), len(model.pieces) + len(tokens_by_id))
    if tokens_by_id.keys() != set(added_ids):
        raise UserError(f"{name}: added tokens must have consecutive ids from {added_ids.start}")
    return model, [tokens_by_id[token_id] for token_id in added_ids]


def save_tokenizer_files(directory: Path, model: ModelProto, added_tokens: dict[str, int]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / SENTENCEPIECE_FILENAME).write_bytes(model.SerializeToString())
    # `model` contains the sentinels, so transformers must not append them again.
    config = {"tokenizer_class": "T5Tokenizer", "extra_ids": 0}
    (directory / "tokenizer_config.json").write_bytes(json.dumps(config).encode())
    (directory / ADDED_TOKENS_FILENAME).write_bytes(json.dumps(added_tokens).encode())
    # A previous tokenizer's tokenizer.json would take precedence over these files.
    (directory / TOKENIZER_JSON_FILENAME).unlink(missing_ok=True)


@contextmanager
def report_invalid_vocabulary(source: str | Path) -> Iterator[None]:
    """Converts a parsing error to a UserError that names `source`."""
    try:
        yield
    except (DecodeError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise UserError(f"{source} does not contain a valid T5 vocabulary: {error}") from error


def get_precompiled_charsmap(normalizer: sentencepiece.SentencePieceNormalizer) -> bytes:
    """Returns the rules of `normalizer` in the form that a SentencePiece model stores."""
    model = ModelProto.FromString(normalizer.serialized_model_proto())
    return model.normalizer_spec.precompiled_charsmap


def _load_model(path: Path) -> ModelProto:
    if path.name == TOKENIZER_JSON_FILENAME:
        model = _convert_tokenizer_json(json.loads(path.read_bytes()))
    else:
        model = ModelProto.FromString(path.read_bytes())
    pieces = [entry.piece for entry in model.pieces]
    if pieces[:3] != SPECIAL_TOKENS or not model.HasField("normalizer_spec"):
        raise ValueError(f"it is truncated, or does not start with {' '.join(SPECIAL_TOKENS)}")
    if SENTINEL_TOKENS[0] not in pieces:
        for sentinel in SENTINEL_TOKENS:
            model.pieces.add(piece=sentinel, type=ModelProto.SentencePiece.CONTROL)
    return model


def _convert_tokenizer_json(stored: dict[str, Any]) -> ModelProto:
    special_ids = {"pad_id": PAD_ID, "eos_id": EOS_ID, "unk_id": UNK_ID, "bos_id": -1}
    model = ModelProto(trainer_spec=special_ids)
    piece_types = dict.fromkeys(SPECIAL_TOKENS + SENTINEL_TOKENS, "CONTROL") | {"<unk>": "UNKNOWN"}
    for piece, score in stored["model"]["vocab"]:
        model.pieces.add(piece=piece, score=score, type=piece_types.get(piece, "NORMAL"))
    model.normalizer_spec.precompiled_charsmap = _convert_normalizer(stored.get("normalizer"))
    return model


def _convert_normalizer(normalizer: dict[str, Any] | None) -> bytes:
    """Returns the `precompiled_charsmap` for tokenizer.json's "normalizer"."""
    steps = normalizer.get("normalizers", [normalizer]) if normalizer else []
    for step in steps:
        if step["type"] == "Precompiled":
            return base64.b64decode(step["precompiled_charsmap"])
    if steps:
        raise ValueError(f"the normalizer type {steps[0]['type']} is not supported")
    # Without a normalizer, transformers still splits at any whitespace. Latin letters are also
    # composed, since no piece contains a combining accent.
    rules = [(char, " ") for char in map(chr, range(0x3001)) if char.isspace() and char != " "]
    for char in map(chr, range(0xC0, 0x250)):
        if (decomposed := unicodedata.normalize("NFD", char)) != char:
            rules.append((decomposed, char))
    sentencepiece.set_min_log_level(2)
    return get_precompiled_charsmap(sentencepiece.SentencePieceNormalizer(norm_map=rules))


def _load_added_tokens(path: Path, model: ModelProto) -> dict[int, str]:
    """Returns the tokens in `path` by id, except those that are already pieces of `model`."""
    stored = json.loads(path.read_bytes())
    if path.name == TOKENIZER_JSON_FILENAME:
        stored = {entry["content"]: entry["id"] for entry in stored["added_tokens"]}
    return {
        token_id: token
        for token, token_id in stored.items()
        if token not in SPECIAL_TOKENS + SENTINEL_TOKENS
        and (token_id >= len(model.pieces) or model.pieces[token_id].piece != token)
    }
