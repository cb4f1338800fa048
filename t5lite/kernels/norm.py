"""RMS norm kernels. Both read the fp32 residual stream."""

from typing import Any

import torch
from torch import Tensor, nn

from t5lite.model.layers import RMSNorm


class FusedRMSNorm(nn.Module):
    """torch's own, which is one kernel on a GPU."""

    def __init__(self, module: RMSNorm) -> None:
        super().__init__()
        self.weight, self.eps = module.weight, module.eps

    def forward(self, x: Tensor) -> Tensor:  # [T, D]
        return nn.functional.rms_norm(x, self.weight.shape, self.weight, self.eps)


class LowMemoryRMSNorm(nn.Module):
    """For a CPU. Returns `dtype`, and saves one tensor for the backward pass, in `dtype`."""

    def __init__(self, module: RMSNorm, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight, self.eps, self.dtype = module.weight, module.eps, dtype

    def forward(self, x: Tensor) -> Tensor:  # [T, D]
        return _RMSNormFunction.apply(x, self.weight, self.eps, self.dtype)


class _RMSNormFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float, dtype: torch.dtype) -> Tensor:
        scale = (x.norm(dim=-1, keepdim=True).square() / x.shape[-1] + eps).rsqrt()  # [T, 1]
        normalized = x * scale
        ctx.save_for_backward(normalized.to(dtype, copy=True), scale, weight)
        return normalized.mul_(weight).to(dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        normalized, scale, weight = ctx.saved_tensors
        normalized, grad = normalized.float(), grad.to(torch.float32, copy=True)
        weight_grads = grad * normalized  # [T, D]
        # The output is invariant to the scale of x, so the component along x is subtracted.
        projection = (weight_grads @ weight)[:, None] / -len(weight)  # [T, 1]
        input_grad = grad.mul_(weight).addcmul_(normalized, projection).mul_(scale)
        return input_grad, weight_grads.sum(0), None, None
