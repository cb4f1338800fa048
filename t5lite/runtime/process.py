"""Process-wide allocator settings. Only the commands change them, never a library call."""

import ctypes
import os
import platform
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

SAFETY_MARGIN_BYTES = 1 << 28  # of --memory, which no plan uses
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def configure_allocators() -> None:
    """For training. Call before the first matmul."""
    disable_malloc_trim()
    limit_onednn_primitive_cache()


def disable_malloc_trim() -> None:
    """By default glibc unmaps each large freed block, and the next tensor page-faults it in."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, -1)
        _GLIBC.mallopt(_M_ARENA_MAX, 1)  # else each thread retains a heap of its own


def limit_onednn_primitive_cache() -> None:
    """oneDNN caches a primitive for each shape, and training shapes seldom repeat. The default
    1,024 entries fragment the heap, which then grows by gigabytes."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")


def limit_cuda_memory(device: "torch.device", budget_gib: float) -> None:
    """The allocator then frees its cache, or raises, before it exceeds `budget_gib`."""
    import torch

    if device.type == "cuda":
        total_bytes = torch.cuda.get_device_properties(device).total_memory
        fraction = (budget_gib * 2**30 - SAFETY_MARGIN_BYTES) / total_bytes
        torch.cuda.set_per_process_memory_fraction(min(fraction, 1.0), device.index)


def trim_heap() -> None:
    """Returns the heap's free pages to the operating system."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
