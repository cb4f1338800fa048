"""Reads tensors from safetensors or PyTorch weight files, which may be sharded."""

import json
import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from t5lite.checkpoint.hub import require_file
from t5lite.errors import UserError
from t5lite.model.legacy_format import load_legacy_state_dict

SAFETENSORS_FILENAME = "model.safetensors"
WEIGHT_FILENAMES = (  # in order of preference
    SAFETENSORS_FILENAME,
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_ZIP_SIGNATURE = b"PK\x03\x04"


def load_tensors(name: str | Path) -> dict[str, Tensor]:
    """Returns every tensor of the model `name`, on the CPU and under its stored key."""
    path = require_file(name, *WEIGHT_FILENAMES)
    if path.suffix != ".json":
        return _load_weight_file(path)
    shards = (_load_weight_file(require_file(name, shard)) for shard in _list_shards(path))
    return {key: tensor for shard in shards for key, tensor in shard.items()}


def _list_shards(index_path: Path) -> list[str]:
    try:
        weight_map = json.loads(index_path.read_bytes())["weight_map"]
        return sorted({Path(filename).name for filename in weight_map.values()})
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f"{index_path} is corrupt: {error}") from error


def _load_weight_file(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path) if path.suffix == ".safetensors" else _load_pytorch_file(path)
    except pickle.UnpicklingError as error:
        raise UserError(f"{path} is corrupt, or contains objects other than tensors") from error
    except (SafetensorError, RuntimeError, ValueError, EOFError, OSError) as error:
        raise UserError(f"{path} is truncated or corrupt: {error}") from error


def _load_pytorch_file(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        is_zip = file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE
    if is_zip:
        state_dict = torch.load(path, map_location="cpu", weights_only=True)
    else:  # torch 2.16 rejects this format when weights_only=True
        state_dict = load_legacy_state_dict(path)
    if not isinstance(state_dict, dict) or not all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in state_dict.items()
    ):
        raise ValueError("expected a dictionary of named tensors")
    return {key: tensor.detach() for key, tensor in state_dict.items()}
