"""Sorts items by size, runs them in batches, and restores their order."""

from collections.abc import Callable, Iterable, Sequence

import torch

from t5lite.model.config import T5Config


def map_batches[Item, Result](
    function: Callable[[list[Item]], list[Result]],
    items: Sequence[Item],
    batches: list[list[int]],
    map_function: Callable[..., Iterable[list[Result]]] = map,
) -> list[Result]:
    """`function`'s result for each of `items`. `batches` partitions their indices."""
    outputs = map_function(function, ([items[index] for index in batch] for batch in batches))
    results: dict[int, Result] = {}
    for batch, output in zip(batches, outputs, strict=True):
        results.update(zip(batch, output, strict=True))
    return [results[index] for index in range(len(items))]


def split_into_batches(
    sizes: Sequence[int], token_budget: int, max_items: int = 256
) -> list[list[int]]:
    """Indices of items of similar size, largest first. A padded batch fits `token_budget`."""
    order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    batches, start = [], 0
    while start < len(order):
        count = max(1, min(max_items, token_budget // sizes[order[start]]))
        batches.append(order[start : start + count])
        start += count
    return batches


def get_kv_bytes_per_token(config: T5Config, dtype: torch.dtype) -> int:
    return 2 * config.num_decoder_layers * config.num_heads * config.d_kv * dtype.itemsize
