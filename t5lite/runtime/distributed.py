"""The process group that torchrun starts. Without torchrun, every collective is a no-op."""

import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

# The other ranks wait in a collective while one tokenizes a large corpus.
COLLECTIVE_TIMEOUT = timedelta(hours=6)


class DistributedContext:
    def __init__(self, device: torch.device) -> None:
        self.world_size = int(os.environ.get("WORLD_SIZE", 1))
        self.rank = int(os.environ.get("RANK", 0))
        self.is_main_process = self.rank == 0  # the only rank that logs and writes files
        self.device = device
        if self.world_size == 1:
            return
        backend = "gloo"
        if device.type == "cuda":
            self.device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            torch.cuda.set_device(self.device)
            if dist.is_nccl_available():
                # Object collectives then use gloo, and do not synchronize with the GPU.
                backend = "cpu:gloo,cuda:nccl"
        dist.init_process_group(backend, timeout=COLLECTIVE_TIMEOUT)

    def shard[T](self, items: list[T]) -> list[T]:
        return items[self.rank :: self.world_size]

    def unshard[T](self, shard: list[T]) -> list[T]:
        """The inverse of `shard`: the items of all ranks, in their original order."""
        shards = self.all_gather_object(shard)
        item_count = sum(map(len, shards))
        return [shards[i % self.world_size][i // self.world_size] for i in range(item_count)]

    def all_reduce(self, tensor: Tensor) -> None:
        """Sums `tensor` over all ranks, in place."""
        if self.world_size > 1:
            dist.all_reduce(tensor)

    def all_gather_object[T](self, value: T) -> list[T]:
        """The `value` of each rank, in rank order."""
        values: list[Any] = [value] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(values, value)
        return values

    def broadcast_object[T](self, value: T) -> T:
        """The `value` of rank 0."""
        return self.all_gather_object(value)[0]

    def destroy(self) -> None:
        if self.world_size > 1:
            dist.destroy_process_group()
