"""Encodes a batch of sources into the keys and values that the search attends to."""

import math
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from t5lite.decoding.kv_cache import allocate_keys
from t5lite.model.layers import AttentionKV
from t5lite.model.layout import Packed, PackedRows, align_length
from t5lite.model.t5 import T5
from t5lite.runtime.device import copy_to_device

# At a time. A CPU is fastest while activations fit in its cache.
MAX_CPU_TOKENS, MAX_GPU_TOKENS = 1024, 16384


def encode_sources(
    model: T5, sources: list[list[int]], static: bool, kv_dtype: torch.dtype | None
) -> list[AttentionKV]:
    """`model.encode`, in chunks. With `static`, each source is padded to a row of its own."""
    device = next(model.parameters()).device
    lengths = [len(source) for source in sources]
    width = align_length(max(lengths)) if static else max(lengths)
    is_token = torch.arange(width) < torch.tensor(lengths)[:, None]  # [B, S]
    ids = torch.zeros(is_token.shape, dtype=torch.long)
    ids[is_token] = torch.from_numpy(np.fromiter(chain.from_iterable(sources), np.int64))
    ids, is_token = copy_to_device(ids, device), copy_to_device(is_token, device)
    # A GPU's attention kernel takes its bias in the precision of the keys.
    bias_dtype = (kv_dtype if static else None) or torch.float32
    mask = torch.where(is_token, 0.0, -math.inf).to(bias_dtype)[:, None, None]  # [B, 1, 1, S]

    def build_layout(chunk: slice) -> Packed | PackedRows:
        if not static:
            return Packed(sources[chunk]).to(device)
        length = align_length(max(lengths[chunk]))
        segments = is_token[chunk, :length].long()
        return PackedRows(ids[chunk, :length], segments, bias_dtype, segments[:, :1])

    chunk_size = max(
        1, (MAX_CPU_TOKENS if device.type == "cpu" else MAX_GPU_TOKENS) // max(lengths)
    )
    memory: list[AttentionKV] = []
    for start in range(0, len(sources), chunk_size):
        chunk = slice(start, start + chunk_size)
        parts = model.encode(build_layout(chunk))
        memory = memory or [allocate_memory(part.keys, mask, kv_dtype) for part in parts]
        for whole, (keys, values, _) in zip(memory, parts, strict=True):
            whole.keys[chunk, :, : keys.shape[2]] = keys
            whole.values[chunk, :, : keys.shape[2]] = values
    return memory


def allocate_memory(keys: Tensor, mask: Tensor, dtype: torch.dtype | None) -> AttentionKV:
    shape = (len(mask), keys.shape[1], mask.shape[3], keys.shape[3])  # [B, H, S, K]
    values = keys.new_zeros(shape, dtype=dtype)
    return AttentionKV(allocate_keys(shape, values), values, mask)
