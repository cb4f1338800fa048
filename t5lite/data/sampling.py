"""Seeded sampling from streams that are too long to hold in memory."""

import heapq
import random
from collections.abc import Iterable
from itertools import islice


def sample_uniformly[T](items: Iterable[T], size: int, seed: int) -> list[T]:
    """Reservoir sampling: `size` items, or all if there are fewer, in random order."""
    rng = random.Random(seed)
    items = iter(items)
    sample = list(islice(items, size))
    for item_count, item in enumerate(items, size + 1):
        if (index := int(rng.random() * item_count)) < size:
            sample[index] = item
    rng.shuffle(sample)
    return sample


def sample_by_weight[T](items: Iterable[tuple[T, float]], size: int, seed: int) -> list[T]:
    """Priority sampling: inclusion probability is proportional to weight, capped at 1."""
    rng = random.Random(seed)
    selected = heapq.nsmallest(size, items, key=lambda weighted: rng.random() / weighted[1])
    return [item for item, _ in selected]
