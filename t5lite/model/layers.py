"""The parts of a T5 layer: norm, attention and feed-forward. None has a bias term.

Shapes: T tokens, D = d_model, F = d_ff, H heads of size K, B attention rows, L queries, S keys.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from t5lite.model.config import T5Config
from t5lite.model.layout import Layout, Packed, PackedRows


class RMSNorm(nn.Module):
    """A layer norm that only rescales: it subtracts no mean."""

    def __init__(self, config: T5Config) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(config.d_model))
        self.eps = config.layer_norm_epsilon

    def forward(self, x: Tensor) -> Tensor:  # [T, D]
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.eps) * self.weight


class NormLinear(nn.Module):
    """How every sublayer reads the residual stream: normalize it, then project it."""

    def __init__(self, config: T5Config, out_features: int) -> None:
        super().__init__()
        self.norm = RMSNorm(config)
        self.linear = nn.Linear(config.d_model, out_features, bias=False)

    def forward(self, x: Tensor) -> Tensor:  # [T, D] to [T, out_features]
        return self.linear(self.norm(x))


class AttentionKV(NamedTuple):
    """The keys and values that queries attend to, and the bias added to their scores."""

    keys: Tensor  # [B, H, S, K]
    values: Tensor  # [B, H, S, K]
    bias: Tensor  # [B, H, L, S], or broadcast to it


class DotProductAttention(nn.Module):
    """Each query takes a weighted mean of the values, by how well it matches their keys."""

    def __init__(self, config: T5Config) -> None:
        super().__init__()
        self.softmax = nn.Softmax(dim=-1)
        self.dropout = nn.Dropout(config.dropout_rate)

    def forward(self, queries: Tensor, kv: AttentionKV) -> Tensor:  # [B, H, L, K]
        # T5 does not divide by sqrt(K): its query weights are initialized that much smaller.
        scores = queries @ kv.keys.mT + kv.bias  # [B, H, L, S]
        weights = self.softmax(scores).to(queries.dtype)
        return self.dropout(weights) @ kv.values


class SelfAttention(nn.Module):
    def __init__(self, config: T5Config, layer_index: int) -> None:
        super().__init__()
        self.layer_index = layer_index
        self.heads = (config.num_heads, config.d_kv)
        self.qkv = NormLinear(config, 3 * config.num_heads * config.d_kv)
        self.attend = DotProductAttention(config)
        self.out = nn.Linear(config.num_heads * config.d_kv, config.d_model, bias=False)

    def forward(self, x: Tensor, layout: Layout, bias: Tensor) -> Tensor:  # [T, D]
        queries, keys, values = self.qkv(x).unflatten(1, (3, *self.heads)).unbind(1)  # [T, H, K]
        kv = AttentionKV(*layout.update_kv(self.layer_index, keys, values), bias)
        heads = layout.unpad(self.attend(layout.pad(queries), kv))  # [T, H, K]
        return self.out(heads.flatten(1))


class CrossAttention(nn.Module):
    """Attention from the target to the source. It has no position bias."""

    def __init__(self, config: T5Config) -> None:
        super().__init__()
        self.heads = (config.num_heads, config.d_kv)
        self.q = NormLinear(config, config.num_heads * config.d_kv)
        self.kv = nn.Linear(config.d_model, 2 * config.num_heads * config.d_kv, bias=False)
        self.attend = DotProductAttention(config)
        self.out = nn.Linear(config.num_heads * config.d_kv, config.d_model, bias=False)

    def compute_kv(self, encoded: Tensor, source: Packed | PackedRows) -> AttentionKV:
        """The source's keys and values: computed once, for all decoding steps."""
        keys, values = self.kv(encoded).unflatten(1, (2, *self.heads)).unbind(1)  # [T, H, K]
        return AttentionKV(source.pad(keys), source.pad(values), source.mask)

    def forward(self, x: Tensor, layout: Layout, source: AttentionKV) -> Tensor:  # [T, D]
        queries = self.q(x).unflatten(1, self.heads)  # [T, H, K]
        heads = layout.unpad(self.attend(layout.pad(queries), source))  # [T, H, K]
        return self.out(heads.flatten(1))


class GatedGELU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:  # [T, 2F] to [T, F]
        gate, value = x.chunk(2, dim=-1)
        if x.dtype == torch.float16:  # the product can exceed fp16's maximum
            value = value.float()
        return nn.functional.gelu(gate, approximate="tanh") * value


class FeedForward(nn.Module):
    def __init__(self, config: T5Config) -> None:
        super().__init__()
        gated = config.feed_forward_proj == "gated-gelu"
        self.up = NormLinear(config, 2 * config.d_ff if gated else config.d_ff)
        self.activation = GatedGELU() if gated else nn.ReLU()
        self.dropout = nn.Dropout(config.dropout_rate)
        self.down = nn.Linear(config.d_ff, config.d_model, bias=False)

    def forward(self, x: Tensor) -> Tensor:  # [T, D]
        return self.down(self.dropout(self.activation(self.up(x))))
