"""Device selection, precision support and host-to-device copies."""

import logging
import shutil

import torch
from torch import Tensor

from t5lite.errors import UserError

logger = logging.getLogger(__name__)

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
GIB = 1 << 30


def select_device(name: str = "auto") -> torch.device:
    """`auto` is an NVIDIA GPU where torch can use one, else the CPU."""
    if name == "auto":
        if torch.version.cuda is None and shutil.which("nvidia-smi"):
            logger.warning(
                "This machine has an NVIDIA driver, but this torch is CPU-only, so the CPU is "
                "used. For the GPU, install a CUDA build: https://pytorch.org/get-started/locally/"
            )
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(f"cannot use the device {name}: {str(error).splitlines()[0]}") from error
    return device


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware supports bf16. torch's emulation is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return (
        device.type == "cpu"
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.cpu._is_avx512_bf16_supported()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def has_fp16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0)


def select_precision(device: torch.device) -> str:
    """The fastest floating-point precision that `device` supports."""
    return "bf16" if has_bf16(device) else "fp16" if has_fp16(device) else "fp32"


def uses_cuda_kernels(device: torch.device) -> bool:
    """The meta device takes CUDA's code paths, so that they can be traced without a GPU."""
    return device.type in ("cuda", "meta")


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copies through pinned memory, so that the host does not wait for the GPU."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def is_out_of_memory(error: BaseException) -> bool:
    on_host = any(marker in str(error) for marker in ("DefaultCPUAllocator", "bad_alloc"))
    return on_host or isinstance(error, torch.OutOfMemoryError | MemoryError)


def get_free_cuda_bytes(device: torch.device) -> int:
    """What this process can still allocate, within any limit set on its allocator."""
    free_bytes, total_bytes = torch.cuda.mem_get_info(device)
    limit_bytes = total_bytes * torch.cuda.get_per_process_memory_fraction(device.index)
    usable_bytes = min(free_bytes + torch.cuda.memory_reserved(device), int(limit_bytes))
    return usable_bytes - torch.cuda.memory_allocated(device)
