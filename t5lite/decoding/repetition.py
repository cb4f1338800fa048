"""Detects a repetition loop: a phrase repeated back to back more often than the source allows.

Shapes: B sentences, L beams, C candidates, P periods. Index p stands for a period of p + 1 tokens.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

MIN_LOOP_TOKENS = 12  # real text has short repetitions


def get_max_repeats(source: Sequence[int]) -> int:
    return count_repeats(source) + 2


def count_repeats(ids: Sequence[int]) -> int:
    """The largest number of back-to-back copies of any phrase in `ids`."""
    positions: dict[int, list[int]] = defaultdict(list)
    match_lengths: dict[int, int] = {}  # by period, as in extend_matches
    repeats = 1
    for position, token in enumerate(ids):
        periods = (position - earlier for earlier in positions[token])
        match_lengths = {period: match_lengths.get(period, 0) + 1 for period in periods}
        for period, length in match_lengths.items():
            repeats = max(repeats, 1 + length // period)
        positions[token].append(position)
    return repeats


def extend_matches(match_lengths: Tensor, history: Tensor, tokens: Tensor) -> Tensor:
    """`match_lengths`, [B, C, P], counts the trailing tokens that equal the token one period
    earlier. Returns it after appending `tokens`, [B, C], to `history`, which is newest first."""
    return (match_lengths + 1) * (history == tokens[:, :, None])


def get_loop_thresholds(max_repeats: Tensor, period_count: int) -> Tensor:
    """The match length that makes a loop, for each sentence and period: [B] to [B, 1, P]."""
    periods = torch.arange(1, period_count + 1, device=max_repeats.device)
    repeats = torch.maximum(max_repeats[:, None, None] + 1, -(-MIN_LOOP_TOKENS // periods))
    return ((repeats - 1) * periods).int()


def trim_loop(ids: list[int], source: Sequence[int]) -> list[int]:
    """Keeps no more copies of the final phrase than `source` has of any phrase."""
    period, repeats = find_final_repeat(ids)
    if repeats == 1:
        return ids
    return ids[: len(ids) - period * max(0, repeats - count_repeats(source))]


def find_final_repeat(ids: Sequence[int]) -> tuple[int, int]:
    """The length of the most repeated phrase at the end of `ids`, and its number of copies."""
    best = (1, 1)
    for period in range(1, len(ids) // 2 + 1):
        start = len(ids) - period  # of the suffix in which every token recurs a period later
        while start and ids[start - 1] == ids[start - 1 + period]:
            start -= 1
        if (repeats := (len(ids) - start) // period) > best[1]:
            best = (period, repeats)
    return best
