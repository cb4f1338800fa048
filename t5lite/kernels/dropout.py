"""Dropout for a CPU, where torch's random numbers cost more than attention does."""

import math
from functools import lru_cache

import torch
from torch import Tensor, nn

POOL_SIZE = 1 << 22


class PooledDropout(nn.Dropout):
    """Each mask is a slice, at a random offset, of one pool of Bernoulli samples.

    A mask therefore costs one random number and no memory.
    """

    def __init__(self, rate: float, dtype: torch.dtype) -> None:
        super().__init__(rate)
        self.dtype = dtype

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        pool = build_mask_pool(self.p, self.dtype)
        offsets = torch.randint(POOL_SIZE, (math.ceil(x.numel() / POOL_SIZE),)).tolist()
        slices = [pool[offset : offset + POOL_SIZE] for offset in offsets]
        mask = slices[0] if len(slices) == 1 else torch.cat(slices)
        return x * mask[: x.numel()].view(x.shape)


@lru_cache(maxsize=2)
def build_mask_pool(rate: float, dtype: torch.dtype) -> Tensor:
    """[2 * POOL_SIZE]: 0, or the factor that preserves the mean."""
    factor = torch.tensor(1 / (1 - rate), dtype=dtype)
    samples = torch.rand(2 * POOL_SIZE, generator=torch.Generator().manual_seed(0))
    # The keep probability follows the factor as rounded to `dtype`, so the mask is unbiased.
    return (samples < 1 / factor.item()) * factor
