"""Sentence boundaries in a flat list of tokens. Only attention needs them.

Shapes: T tokens, H heads of size K, B attention rows, L queries and S keys in a row.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from t5lite.model.config import START
from t5lite.model.position import PositionBias
from t5lite.runtime.device import copy_to_device

ALIGNMENT = 8  # SDPA copies a bias whose strides are not multiples of this


class Layout(Protocol):
    """`Packed` and `PackedRows` describe whole sentences, and `KVCache` each one's next token."""

    def pad(self, x: Tensor) -> Tensor:
        """Groups tokens into attention rows: [T, H, K] to [B, H, L, K]."""

    def unpad(self, x: Tensor) -> Tensor:
        """The inverse: [B, H, L, K] to [T, H, K]."""

    def update_kv(self, layer_index: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """These tokens' keys and values, [T, H, K], with any cached ones: [B, H, S, K]."""

    def bias(self, position: PositionBias) -> Tensor:
        """What self-attention adds to its scores, -inf for a masked key: [B, H, L, S]."""


class Packed:
    """Sentences concatenated with no padding. Attention gets one padded row for each."""

    def __init__(self, sentences: Sequence[Sequence[int]]) -> None:
        self.lengths = [len(sentence) for sentence in sentences]
        self.max_length = max(self.lengths)
        is_token = torch.arange(self.max_length) < torch.tensor(self.lengths)[:, None]  # [B, L]
        self.ids = torch.from_numpy(np.fromiter(chain.from_iterable(sentences), np.int64))  # [T]
        self.padded_indices = is_token.flatten().nonzero()[:, 0]  # [T], into the B * L
        self.mask = torch.where(is_token, 0.0, -math.inf)[:, None, None]  # [B, 1, 1, L]

    def to(self, device: torch.device) -> Self:
        self.ids, self.padded_indices, self.mask = (
            copy_to_device(tensor, device) for tensor in (self.ids, self.padded_indices, self.mask)
        )
        return self

    def pad(self, x: Tensor) -> Tensor:
        rows = x.new_zeros(len(self.lengths) * self.max_length, *x.shape[1:])
        rows.index_copy_(0, self.padded_indices, x)
        return rows.unflatten(0, (-1, self.max_length)).transpose(1, 2)

    def unpad(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2).flatten(0, 1).index_select(0, self.padded_indices)

    def update_kv(self, layer_index: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        return self.pad(keys), self.pad(values)

    def bias(self, position: PositionBias) -> Tensor:
        return build_bias_table(position, self.max_length, self.ids.device) + self.mask


class PackedRows:
    """Rows of a fixed length that each hold several sentences, so that shapes are static.

    `ids` and `segments` are [B, L]. A token's segment numbers its sentence, from 1; 0 is padding.
    The position bias is relative, so a sentence may start anywhere in its row. A source also
    takes its target's `query_segments`, for the cross-attention mask.
    """

    def __init__(
        self,
        ids: Tensor,
        segments: Tensor,
        dtype: torch.dtype,
        query_segments: Tensor | None = None,
    ) -> None:
        self.ids, self.segments, self.dtype = ids.flatten(), segments, dtype
        if query_segments is not None:
            self.mask = self._build_mask(query_segments)

    def pad(self, x: Tensor) -> Tensor:
        return x.unflatten(0, self.segments.shape).transpose(1, 2)

    def unpad(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2).flatten(0, 1)

    def update_kv(self, layer_index: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        return self.pad(keys), self.pad(values)

    def bias(self, position: PositionBias) -> Tensor:
        table = build_bias_table(position, self.segments.shape[1], self.ids.device)
        return table.to(self.dtype) + self._build_mask(self.segments)

    def _build_mask(self, query_segments: Tensor) -> Tensor:
        """Block-diagonal, [B, 1, L, S]. Padding attends to every key, so no softmax is empty."""
        queries = query_segments[:, None, :, None]
        allowed = (queries == self.segments[:, None, None, :]) | (queries == 0)
        return torch.where(allowed, 0.0, -math.inf).to(self.dtype)


def build_bias_table(position: PositionBias, length: int, device: torch.device) -> Tensor:
    """The position bias of every query and key in a row: [H, length, length]."""
    indices = torch.arange(length, device=device)
    return position(indices - indices[:, None]).contiguous()


def align_length(length: float) -> int:
    return math.ceil(length / ALIGNMENT) * ALIGNMENT


def shift_right(target: Sequence[int]) -> list[int]:
    """The decoder's input for predicting `target`: the start token, then all but the last id."""
    return [START, *target[:-1]]
