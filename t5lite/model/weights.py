"""Loads and saves T5 weights, converting between t5lite's keys and Hugging Face's."""

import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from t5lite.checkpoint.hub import require_file
from t5lite.errors import UserError
from t5lite.model.config import T5Config, write_generation_config
from t5lite.model.weight_files import SAFETENSORS_FILENAME, load_tensors

EMBEDDING_KEY, LM_HEAD_KEY = "shared.weight", "lm_head.weight"
EMBEDDING_ALIASES = (EMBEDDING_KEY, "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
# Checkpoints from 2020 contain this tensor, but T5 has no position bias in cross-attention.
UNUSED_BIAS_KEY = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"

# Maps a parameter name, without its stack and layer, to the Hugging Face tensors that are
# concatenated to form it.
KEY_TABLE = {
    "embedding": ["shared"],
    "head": ["lm_head"],
    "norm": ["{stack}.final_layer_norm"],
    "position": ["{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"],
    "self_attention.qkv.norm": ["{block}.0.layer_norm"],
    "self_attention.qkv.linear": ["{block}.0.SelfAttention." + part for part in "qkv"],
    "self_attention.out": ["{block}.0.SelfAttention.o"],
    "cross_attention.q.norm": ["{block}.1.layer_norm"],
    "cross_attention.q.linear": ["{block}.1.EncDecAttention.q"],
    "cross_attention.kv": ["{block}.1.EncDecAttention." + part for part in "kv"],
    "cross_attention.out": ["{block}.1.EncDecAttention.o"],
    "feed_forward.up.norm": ["{block}.{ffn_index}.layer_norm"],
    "feed_forward.up.linear": ["{block}.{ffn_index}.DenseReluDense.wi"],
    "feed_forward.down": ["{block}.{ffn_index}.DenseReluDense.wo"],
}


def get_hf_keys(parameter_name: str, config: T5Config) -> list[str]:
    """Returns the Hugging Face keys of a parameter. One that T5 lacks keeps `parameter_name`."""
    pattern = r"(?:(encoder|decoder)\.)?(?:layers\.(\d+)\.)?(.+)\.weight"
    match = re.fullmatch(pattern, parameter_name)
    if not match or match[3] not in KEY_TABLE:
        return [parameter_name]
    stack, layer_index, module_name = match.groups()
    templates = KEY_TABLE[module_name]
    if module_name == "feed_forward.up.linear" and config.feed_forward_proj == "gated-gelu":
        templates = [templates[0] + "_0", templates[0] + "_1"]
    block, ffn_index = f"{stack}.block.{layer_index}.layer", 1 if stack == "encoder" else 2
    return [
        template.format(stack=stack, block=block, ffn_index=ffn_index) + ".weight"
        for template in templates
    ]


def to_hf_state_dict(tensors: Iterable[tuple[str, Tensor]], config: T5Config) -> dict[str, Tensor]:
    """Returns views of named parameters, or of their gradients, under Hugging Face keys."""
    views: dict[str, Tensor] = {}
    for parameter_name, tensor in tensors:
        keys = get_hf_keys(parameter_name, config)
        views.update(zip(keys, tensor.detach().chunk(len(keys)), strict=True))
    return views


def from_hf_state_dict(
    model: nn.Module, tensors: dict[str, Tensor], checkpoint: str | Path
) -> dict[str, Tensor]:
    """Returns an fp32 state dict for `model`, and empties `tensors`.

    The result is a copy, so no file stays memory-mapped. `checkpoint` is for error messages.
    """
    config = model.config
    assert isinstance(config, T5Config)
    expected_tensors = to_hf_state_dict(model.named_parameters(), config)
    for problem, keys in (
        ("is missing the tensor", expected_tensors.keys() - tensors.keys()),
        ("has the unexpected tensor", tensors.keys() - expected_tensors.keys()),
    ):
        if keys:
            suffix = f" and {len(keys) - 1} more" if len(keys) > 1 else ""
            raise UserError(f"{checkpoint} {problem} {min(keys)}{suffix}")
    for key, expected in expected_tensors.items():
        if tensors[key].shape != expected.shape:
            raise UserError(
                f"{checkpoint}: {key} has the shape {list(tensors[key].shape)}, "
                f"but config.json requires {list(expected.shape)}"
            )
    state_dict = {
        name: torch.cat([tensors.pop(key) for key in get_hf_keys(name, config)]).float()
        for name, _ in model.named_parameters()
    }
    state_dict.setdefault("head.weight", state_dict["embedding.weight"])
    return state_dict


def load_pretrained(name: str | Path) -> tuple[T5Config, dict[str, Tensor]]:
    """Returns a model's config and Hugging Face state dict, without the embedding's aliases."""
    config = T5Config.read(require_file(name, "config.json"))
    tensors = load_tensors(name)
    tensors.pop(UNUSED_BIAS_KEY, None)
    embeddings = [tensors.pop(alias) for alias in EMBEDDING_ALIASES if alias in tensors]
    if config.tie_word_embeddings and LM_HEAD_KEY in tensors:
        # Some configs set tie_word_embeddings although the head differs from the embedding.
        if embeddings and not torch.equal(embeddings[0], tensors[LM_HEAD_KEY]):
            config = replace(config, tie_word_embeddings=False)
        else:
            embeddings.append(tensors.pop(LM_HEAD_KEY))
    if embeddings:
        tensors[EMBEDDING_KEY] = embeddings[0]
    return config, tensors


def save_pretrained(model: nn.Module, config: T5Config, directory: Path) -> None:
    """Writes config.json, generation_config.json and model.safetensors."""
    directory.mkdir(parents=True, exist_ok=True)
    config_path, weights_path = directory / "config.json", directory / SAFETENSORS_FILENAME
    config.write(config_path)
    write_generation_config(directory / "generation_config.json")
    views = to_hf_state_dict(model.named_parameters(), config)
    save_file(
        {key: view.contiguous() for key, view in views.items()}, weights_path, {"format": "pt"}
    )
    # safetensors creates its file with mode 0600, whereas config.json follows the umask.
    with suppress(OSError):  # some file systems do not support chmod
        shutil.copymode(config_path, weights_path)
