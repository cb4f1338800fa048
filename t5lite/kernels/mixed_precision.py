"""Mixed precision: 16-bit matmuls around an fp32 residual stream.

Unlike autocast, this casts each weight once a step, or keeps no copy, and is safe in fp16.
"""

from typing import Any

import torch
from torch import Tensor, nn

from t5lite.runtime.device import uses_cuda_kernels

# T5's sublayers write values far above fp16's maximum of 65,504 to the residual stream. Their
# matmuls are scaled down by this factor, then up again in fp32. A power of two rounds nothing.
FP16_HEADROOM = 256.0
ROWS_PER_ADD = 2048  # on a CPU, adding 16-bit values to fp32 ones makes an fp32 copy of them


class MixedPrecisionLinear(nn.Module):
    """For training: an fp32 weight and gradient, and matmuls in `dtype`."""

    def __init__(
        self, weight: Tensor, dtype: torch.dtype, keep_copy: bool, writes_residual: bool
    ) -> None:
        super().__init__()
        self.weight, self.dtype = weight, dtype
        self.needs_headroom = writes_residual and dtype == torch.float16
        self.weight_copy: Tensor | None
        weight_copy = weight.detach().to(dtype) if keep_copy else None
        self.register_buffer("weight_copy", weight_copy, persistent=False)

    def get_compute_weight(self) -> Tensor:
        return self.weight.detach().to(self.dtype) if self.weight_copy is None else self.weight_copy

    def forward(self, x: Tensor) -> Tensor:
        if self.needs_headroom:
            return self._matmul(x / FP16_HEADROOM).float() * FP16_HEADROOM
        return self._matmul(x)

    def _matmul(self, x: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return nn.functional.linear(x.to(self.dtype), self.get_compute_weight())
        return _LinearFunction.apply(x.to(self.dtype), self.weight, self)


class _LinearFunction(torch.autograd.Function):
    """x @ weight.T. It saves no cast weight, and adds to `weight.grad` in place."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, module: MixedPrecisionLinear) -> Tensor:
        ctx.save_for_backward(x)
        ctx.module = module
        return x @ module.get_compute_weight().T

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        (x,) = ctx.saved_tensors
        if ctx.needs_input_grad[1]:
            accumulate_matmul(ctx.module.weight.grad, grad.flatten(0, -2).T, x.flatten(0, -2))
        return grad @ ctx.module.get_compute_weight(), None, None


def accumulate_matmul(total: Tensor, left: Tensor, right: Tensor) -> None:
    """`total += left @ right`, for an fp32 `total` and operands of any precision."""
    if left.dtype == total.dtype:
        total.addmm_(left, right)
    elif uses_cuda_kernels(total.device):
        torch.addmm(total, left, right, out_dtype=total.dtype, out=total)
    else:
        chunks = total.split(ROWS_PER_ADD), (left @ right).split(ROWS_PER_ADD)
        for rows, addend in zip(*chunks, strict=True):
            rows.add_(addend)


def sync_weight_copies(model: nn.Module) -> None:
    """Call after the weights change."""
    copies, weights = [], []
    for module in model.modules():
        if isinstance(module, MixedPrecisionLinear) and module.weight_copy is not None:
            copies.append(module.weight_copy)
            weights.append(module.weight.detach())
    if copies:
        torch._foreach_copy_(copies, weights)


class HalfPrecisionLinear(nn.Module):
    """For inference: the only copy of `weight` is in 16 bits."""

    def __init__(self, weight: Tensor, fp32_output: bool) -> None:
        super().__init__()
        self.weight, self.fp32_output = weight, fp32_output

    def forward(self, x: Tensor) -> Tensor:  # [T, inputs] to [T, outputs]
        dtype = self.weight.dtype
        if not self.fp32_output:
            return nn.functional.linear(x.to(dtype), self.weight)
        # cuBLAS can return its fp32 accumulator, so there only an fp32 input can overflow.
        input_can_overflow = x.dtype == torch.float32 or not uses_cuda_kernels(x.device)
        if dtype == torch.float16 and input_can_overflow:
            return self._matmul_to_fp32((x / FP16_HEADROOM).to(dtype)).mul_(FP16_HEADROOM)
        return self._matmul_to_fp32(x.to(dtype))

    def _matmul_to_fp32(self, x: Tensor) -> Tensor:
        if uses_cuda_kernels(x.device):
            return torch.mm(x, self.weight.T, out_dtype=torch.float32)
        return nn.functional.linear(x, self.weight).float()


class HalfPrecisionEmbedding(nn.Module):
    """For inference: a 16-bit table that starts an fp32 residual stream."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, ids: Tensor) -> Tensor:  # [T] to [T, D]
        return nn.functional.embedding(ids, self.weight).float()


def run_in_fp32(module: nn.Module, output_dtype: torch.dtype) -> None:
    """Lets a module with fp32 weights, which no kernel replaces, work among 16-bit ones."""
    module.register_forward_pre_hook(
        lambda _, inputs: (inputs[0].float(), *inputs[1:]), prepend=True
    )
    module.register_forward_hook(lambda _, inputs, output: output.to(output_dtype))
