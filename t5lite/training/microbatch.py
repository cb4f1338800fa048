"""Splits a step's examples into microbatches of varying shape, with no padding outside attention."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from t5lite.data.dataset import Example
from t5lite.model.layout import Packed, PackedRows, shift_right
from t5lite.runtime.device import copy_to_device

IGNORED_LABEL = -100


class Microbatch(NamedTuple):
    source: Packed | PackedRows
    target: Packed | PackedRows  # the decoder's input: the labels, shifted right
    labels: Tensor  # [T]; IGNORED_LABEL for padding


def collate(examples: Sequence[Example], device: torch.device) -> Microbatch:
    labels = torch.tensor([token for _, target in examples for token in target])
    return Microbatch(
        Packed([source for source, _ in examples]).to(device),
        Packed([shift_right(target) for _, target in examples]).to(device),
        copy_to_device(labels, device),
    )


def get_max_length(example: Example) -> int:
    return max(map(len, example))


def split_into_microbatches(examples: list[Example], max_tokens: int) -> list[list[Example]]:
    """Groups of similar length, longest first, with at most `max_tokens` a side once padded."""
    groups: list[list[Example]] = []
    max_length = padding = 0
    for example in sorted(examples, key=get_max_length, reverse=True):
        padding += max_length - get_max_length(example)
        # Attention computes on padding, so beyond some amount another microbatch is cheaper.
        if (
            not groups
            or (len(groups[-1]) + 1) * max_length > max_tokens
            or padding > max_tokens // 4
        ):
            groups.append([])
            max_length, padding = get_max_length(example), 0
        groups[-1].append(example)
    return groups
