"""The keys and values of the tokens decoded so far, so that each step computes only new ones.

A sentence's beams are its L queries. They store their keys in one pool of S slots, and a mask lets
each beam attend only to its ancestors. So a shared prefix is stored once, reordering the beams
moves only the mask, and all beams read the same cross-attention keys.

Shapes: B sentences, L beams, S slots, T computed beams, H heads of size K.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from t5lite.model.layers import AttentionKV
from t5lite.model.layout import align_length
from t5lite.model.position import PositionBias


class KVCache:
    """The decoder's `Layout` for one step. `memory` is the sources' keys and values.

    `reorder` and `assign_slots` change tensors in place and can be captured in a graph. The methods
    that change shapes run between graphs.
    """

    def __init__(self, memory: list[AttentionKV], beam_count: int) -> None:
        self.memory, self.beam_count = memory, beam_count
        keys = memory[0].keys
        B, H, _, K = keys.shape
        self.keys = [allocate_keys((B, H, 0, K), keys) for _ in memory]  # by layer: [B, H, S, K]
        self.values = [keys.new_zeros(B, H, 0, K) for _ in memory]
        self.ancestor_mask = keys.new_zeros((B, beam_count, 0), dtype=torch.bool)  # [B, L, S]
        self.slot_offsets = keys.new_zeros((B, 0), dtype=torch.long)  # [B, S]: from this step
        # [T], into the B * L: the beams that the model computes. None means all of them.
        self.active_indices: Tensor | None = None

    def assign_slots(self) -> None:
        """Starts a step: each beam gets a slot that no beam of its sentence attends to."""
        slots = (~self.ancestor_mask.any(1)).byte().topk(self.beam_count, sorted=False).indices
        self.ancestor_mask.scatter_(2, slots[:, :, None], True)
        self.slot_offsets.sub_(1).scatter_(1, slots, 0)
        sentences = torch.arange(len(slots), device=slots.device)[:, None].expand_as(slots)
        self._new_slots = self.ungroup(sentences), self.ungroup(slots)  # [T] each

    def reorder(self, parents: Tensor, is_active: Tensor) -> None:
        """Ends a step: each beam, [B, L], inherits its parent's slots, or frees its own."""
        inherited = self.ancestor_mask.gather(1, parents[:, :, None].expand_as(self.ancestor_mask))
        torch.logical_and(inherited, is_active[:, :, None], out=self.ancestor_mask)

    def count_used_slots(self) -> Tensor:  # [B]
        return self.ancestor_mask.any(1).sum(1)

    def resize(self, kept: Tensor | None, min_slots: int) -> None:
        """Keeps only the sentences at the indices `kept`, and grows the pools to `min_slots`.

        It works a layer at a time, so that no second copy of the cache exists.
        """
        if kept is not None:
            self.ancestor_mask, self.slot_offsets = (
                self.ancestor_mask[kept],
                self.slot_offsets[kept],
            )
            mask = self.memory[0].bias[kept]
            for layer, (keys, values, _) in enumerate(self.memory):
                self.memory[layer] = AttentionKV(select(keys, kept), select(values, kept), mask)
                self.keys[layer] = select(self.keys[layer], kept)
                self.values[layer] = select(self.values[layer], kept)
        missing = min_slots - self.slot_offsets.shape[1]
        if missing > 0:
            added = align_length(missing)  # no more, since empty slots slow every step
            self.ancestor_mask = pad(self.ancestor_mask, (0, added))
            self.slot_offsets = pad(self.slot_offsets, (0, added))
            for layer, values in enumerate(self.values):
                zeros = values.new_zeros(*values.shape[:2], added, values.shape[3])
                self.values[layer] = torch.cat([values, zeros], 2)
                if values.is_cpu:
                    keys = self.keys[layer].mT
                    self.keys[layer] = torch.cat([keys, zeros.view(zeros.mT.shape)], 3).mT
                else:
                    self.keys[layer] = torch.cat([self.keys[layer], zeros], 2)

    def group(self, x: Tensor, fill_value: float = 0) -> Tensor:  # [T, ...] to [B, L, ...]
        if self.active_indices is not None:
            rows = x.new_full((len(self.slot_offsets) * self.beam_count, *x.shape[1:]), fill_value)
            x = rows.index_copy_(0, self.active_indices, x)
        return x.unflatten(0, (-1, self.beam_count))

    def ungroup(self, x: Tensor) -> Tensor:  # [B, L, ...] to [T, ...]
        x = x.flatten(0, 1)
        return x if self.active_indices is None else x.index_select(0, self.active_indices)

    def pad(self, x: Tensor) -> Tensor:
        return self.group(x).transpose(1, 2)

    def unpad(self, x: Tensor) -> Tensor:
        return self.ungroup(x.transpose(1, 2))

    def update_kv(self, layer_index: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        pools = self.keys[layer_index], self.values[layer_index]
        for pool, new in zip(pools, (keys, values), strict=True):
            pool.transpose(1, 2)[self._new_slots] = new.to(pool.dtype)
        return pools

    def bias(self, position: PositionBias) -> Tensor:
        by_slot = position(self.slot_offsets).transpose(0, 1)  # [B, H, S]
        by_slot = by_slot.to(self.memory[0].bias.dtype).contiguous()
        return torch.where(self.ancestor_mask[:, None], by_slot[:, :, None], -math.inf)


def allocate_keys(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """Zeros, [B, H, S, K]. A CPU's attention kernel needs them transposed in memory."""
    if like.is_cpu:
        return like.new_zeros(*shape[:2], shape[3], shape[2]).mT
    return like.new_zeros(shape)


def select(tensor: Tensor, indices: Tensor) -> Tensor:
    """`tensor[indices]`, in the same memory layout."""
    if tensor.is_contiguous():
        return tensor.index_select(0, indices)
    return tensor.mT.index_select(0, indices).mT
