"""Relative position bias: each head adds a learned value for each distance to its scores."""

import math

import torch
from torch import Tensor, nn

from t5lite.model.config import T5Config


class PositionBias(nn.Module):
    """One for the encoder and one for the decoder, each shared by all its layers."""

    def __init__(self, config: T5Config, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.max_distance = config.relative_attention_max_distance
        bucket_count = config.relative_attention_num_buckets
        self.weight = nn.Parameter(torch.zeros(bucket_count, config.num_heads))

    def forward(self, offsets: Tensor) -> Tensor:
        """Key position minus query position, [...], to each head's bias, [H, ...]."""
        bias = nn.functional.embedding(self.bucket(offsets), self.weight).movedim(-1, 0)
        return bias.masked_fill(offsets > 0, -math.inf) if self.causal else bias

    def bucket(self, offsets: Tensor) -> Tensor:
        """Short distances get a bucket each; longer ones share buckets that widen geometrically."""
        # The encoder is bidirectional, so each direction has half of the buckets.
        count = len(self.weight) if self.causal else len(self.weight) // 2
        exact_count = count // 2
        distance = offsets.abs()
        log_distance = torch.log(distance.clamp(min=exact_count) / exact_count)
        fraction = log_distance / math.log(self.max_distance / exact_count)
        log_bucket = (exact_count + (fraction * (count - exact_count)).long()).clamp(max=count - 1)
        bucket = torch.where(distance < exact_count, distance, log_bucket)
        return bucket if self.causal else bucket + count * (offsets > 0)
