"""Packs a step's examples into microbatches of a few fixed shapes, one for each CUDA graph.

A row holds several examples: their sources in one sequence and their targets in another. Attention
is quadratic in the row length, so rows are only as long as nearly all examples need. The rare
longer example goes into a microbatch of one long row.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from t5lite.data.dataset import Example
from t5lite.model.layout import PackedRows, align_length, shift_right
from t5lite.training.microbatch import IGNORED_LABEL, Microbatch

MAX_BUCKETS = 6  # row counts; with the long row and the optimizer step, 8 graphs
LENGTH_QUANTILE = 0.998  # of the examples, which fit in a regular row
MIN_ROW_LENGTH = 96  # shorter rows leave too much of their end unused


class Shape(NamedTuple):
    row_count: int
    source_length: int
    target_length: int

    @property
    def token_count(self) -> int:
        return self.row_count * (self.source_length + self.target_length)

    @property
    def widths(self) -> list[int]:
        """Of a microbatch's columns: source ids and segments; target ids, segments and labels."""
        return [self.source_length] * 2 + [self.target_length] * 3


@dataclass(slots=True)
class Row:
    free_source: int
    free_target: int
    is_long: bool = False
    examples: list[Example] = field(default_factory=list)


class RowPacker:
    """`sample` holds some steps' examples, and the shapes are chosen to fit steps like those.

    No example is longer than `max_length`, and no shape has over `max_tokens` on a side, unless
    one row does.
    """

    def __init__(self, sample: list[list[Example]], max_length: int, max_tokens: int) -> None:
        lengths = np.array([[len(s), len(t)] for step in sample for s, t in step] or [[1, 1]])
        # In proportion to the mean lengths, so that both sides of a row fill up together.
        ratio = lengths.mean(0) / lengths.mean(0).max()  # [2]
        needed = np.quantile(lengths / ratio, LENGTH_QUANTILE, axis=0).max()
        row_length = min(max(needed, MIN_ROW_LENGTH), max_length, max_tokens)
        self.row_lengths = [align_length(row_length * side) for side in ratio]
        self.long_shape = Shape(1, align_length(max_length), align_length(max_length))

        max_rows = max(1, max_tokens // max(self.row_lengths))
        step_rows = [sum(not row.is_long for row in self._fill_rows(step)) for step in sample]
        demand = [math.ceil(n / math.ceil(n / max_rows)) for n in step_rows if n] or [1]
        headroom = min(math.ceil(1.08 * max(demand)), max_rows)  # for steps unlike the sample's
        self.row_counts = choose_buckets([*demand, headroom], MAX_BUCKETS)

    @property
    def shapes(self) -> list[Shape]:
        """Largest first."""
        shapes = {self.long_shape, *(Shape(n, *self.row_lengths) for n in self.row_counts)}
        return sorted(shapes, key=lambda shape: (shape.token_count, shape), reverse=True)

    def pack(self, examples: Sequence[Example]) -> Iterator[tuple[Shape, Tensor]]:
        """Each microbatch's shape, and the tensor that `unpack_rows` reads."""
        all_rows = self._fill_rows(examples)
        rows = [row.examples for row in all_rows if not row.is_long]
        while rows:
            microbatch_count = math.ceil(len(rows) / self.row_counts[-1])
            row_count = next(n for n in self.row_counts if n * microbatch_count >= len(rows))
            shape = Shape(row_count, *self.row_lengths)
            yield shape, write_rows(rows[:row_count], shape)
            rows = rows[row_count:]
        for row in all_rows:
            if row.is_long:
                yield self.long_shape, write_rows([row.examples], self.long_shape)

    def _fill_rows(self, examples: Sequence[Example]) -> list[Row]:
        """First-fit decreasing, with a capacity on each side."""
        source_length, target_length = self.row_lengths
        sized = [(len(example[0]), len(example[1]), example) for example in examples]
        sized.sort(key=lambda item: -max(item[0] / source_length, item[1] / target_length))
        min_source = min((item[0] for item in sized), default=0)
        min_target = min((item[1] for item in sized), default=0)
        rows: list[Row] = []
        open_rows: list[Row] = []
        for source, target, example in sized:
            for index, row in enumerate(open_rows):  # noqa: B007
                if source <= row.free_source and target <= row.free_target:
                    break
            else:
                is_long = source > source_length or target > target_length
                row = (
                    Row(*self.long_shape[1:], True)
                    if is_long
                    else Row(source_length, target_length)
                )
                index = len(open_rows)
                rows.append(row)
                open_rows.append(row)
            row.examples.append(example)
            row.free_source -= source
            row.free_target -= target
            if row.free_source < min_source or row.free_target < min_target:
                del open_rows[index]
        return rows


def choose_buckets(demand: list[int], count: int) -> list[int]:
    """At most `count` ascending sizes that cover `demand` with little padding."""
    buckets = sorted(set(demand))
    frequencies = [demand.count(size) for size in buckets]
    while len(buckets) > count:  # merges the bucket that adds the least padding into the next
        costs = np.diff(buckets) * frequencies[:-1]
        index = int(costs.argmin())
        frequencies[index + 1] += frequencies[index]
        del buckets[index], frequencies[index]
    return buckets


def write_rows(rows: list[list[Example]], shape: Shape) -> Tensor:
    """[row_count, sum(widths)]: the whole microbatch in one tensor, for one copy to the device."""
    table = np.zeros((shape.row_count, sum(shape.widths)), np.int64)
    source_ids, source_segments, target_ids, target_segments, labels = np.split(
        table, np.cumsum(shape.widths[:-1]), axis=1
    )
    labels[:] = IGNORED_LABEL
    sources, targets = ([example[side] for row in rows for example in row] for side in (0, 1))

    def write(segments: np.ndarray, side: int, *fields: tuple[np.ndarray, list[list[int]]]) -> None:
        lengths = [len(example[side]) for row in rows for example in row]
        used = np.array([sum(len(example[side]) for example in row) for row in rows], np.int64)
        is_token = np.arange(segments.shape[1]) < used[:, None]  # [rows, L]
        segments[: len(rows)][is_token] = np.repeat(np.arange(1, len(lengths) + 1), lengths)
        for column, sentences in fields:
            column[: len(rows)][is_token] = np.fromiter(chain.from_iterable(sentences), np.int64)

    write(source_segments, 0, (source_ids, sources))
    write(target_segments, 1, (target_ids, list(map(shift_right, targets))), (labels, targets))
    return torch.from_numpy(table)


def unpack_rows(table: Tensor, shape: Shape, dtype: torch.dtype) -> Microbatch:
    source_ids, source_segments, target_ids, target_segments, labels = table.split(shape.widths, 1)
    return Microbatch(
        PackedRows(source_ids, source_segments, dtype, query_segments=target_segments),
        PackedRows(target_ids, target_segments, dtype),
        labels.flatten(),
    )
