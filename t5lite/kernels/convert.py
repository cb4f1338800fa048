"""Replaces a built model's modules with kernels, for training or for inference."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from t5lite.kernels import int8
from t5lite.kernels.attention import EmbeddingBagAttention, FusedAttention
from t5lite.kernels.dropout import PooledDropout
from t5lite.kernels.equivalence import has_hooks, is_unmodified
from t5lite.kernels.mixed_precision import (
    HalfPrecisionEmbedding,
    HalfPrecisionLinear,
    MixedPrecisionLinear,
    run_in_fp32,
)
from t5lite.kernels.norm import FusedRMSNorm, LowMemoryRMSNorm
from t5lite.kernels.sparse import SparseFeedForward, supports_sparse_ffn
from t5lite.model.layers import DotProductAttention, FeedForward, NormLinear, RMSNorm
from t5lite.model.t5 import T5
from t5lite.runtime.device import DTYPES, uses_cuda_kernels

logger = logging.getLogger(__name__)

# For each module class, a function from a module's name and the module to its replacement.
Kernels = dict[type, Callable[[str, Any], nn.Module]]


def replace_modules(model: nn.Module, kernels: Kernels) -> None:
    """Parents first. A module that has been edited or hooked is kept, with one message."""
    kept: list[str] = []
    verified: set[str] = set()

    def visit(parent: nn.Module, prefix: str) -> None:
        for child_name, module in parent.named_children():
            name = prefix + child_name
            build = next((kernels[cls] for cls in kernels if isinstance(module, cls)), None)
            if build and is_unmodified(module, verified):
                module = build(name, module).train(module.training)
                setattr(parent, child_name, module)
            elif build:
                kept.append(name)
            visit(module, name + ".")

    visit(model, "")
    if kept:
        others = f" and {len(kept) - 1} more" if len(kept) > 1 else ""
        logger.warning(
            f"Edited or hooked modules run as written, with no kernel: {kept[0]}{others}"
        )


def convert_for_training(
    model: T5, device: torch.device, precision: str, weight_copies: bool, checkpointed_layers: int
) -> None:
    dtype = DTYPES[precision]
    kernels: Kernels
    if uses_cuda_kernels(device):
        kernels = _get_cuda_kernels()
    else:
        kernels = {RMSNorm: lambda _, module: LowMemoryRMSNorm(module, dtype)}
    if device.type == "cpu":
        kernels[nn.Dropout] = lambda _, module: PooledDropout(module.p, dtype)
        model.embedding.sparse = True  # a microbatch touches few of the rows
    if supports_sparse_ffn(model.config, device, precision):
        kernels[FeedForward] = lambda _, module: SparseFeedForward(module)
    if dtype != torch.float32:
        kernels[nn.Linear] = lambda name, module: MixedPrecisionLinear(
            module.weight, dtype, weight_copies, _writes_residual(name)
        )
    replace_modules(model, kernels)
    _wrap_fp32_linears(model, dtype)
    for layer in [*model.encoder.layers, *model.decoder.layers][:checkpointed_layers]:
        layer.forward = partial(_run_checkpointed, layer.forward)
    model.to(device).train()


@torch.no_grad()
def convert_for_inference(model: T5, device: torch.device, precision: str) -> None:
    model.eval().requires_grad_(False)
    kernels = _get_cuda_kernels() if uses_cuda_kernels(device) else {}
    if device.type == "cpu":
        kernels[DotProductAttention] = lambda *_: EmbeddingBagAttention(model.config)
    if precision == "int8":
        kernels |= _get_int8_kernels(model)
    elif precision != "fp32":
        kernels |= _get_half_precision_kernels(device, DTYPES[precision])
    replace_modules(model, kernels)
    _wrap_fp32_linears(model, DTYPES.get(precision, torch.float32))
    model.to(device)


def supports_graphs(model: nn.Module) -> bool:
    """A replay runs no Python, so it would skip hooks."""
    return not has_hooks(model)


def _get_cuda_kernels() -> Kernels:
    return {
        RMSNorm: lambda _, module: FusedRMSNorm(module),
        DotProductAttention: lambda _, module: FusedAttention(module),
    }


def _get_int8_kernels(model: T5) -> Kernels:
    kernels: Kernels = {
        NormLinear: lambda _, module: int8.Int8NormLinear(module),
        nn.Linear: lambda name, module: (int8.Int8Head if name == "head" else int8.Int8Linear)(
            module.weight
        ),
    }
    if model.config.feed_forward_proj == "relu":
        kernels[FeedForward] = lambda _, module: int8.Int8ReLUFeedForward(module)
    return kernels


def _get_half_precision_kernels(device: torch.device, dtype: torch.dtype) -> Kernels:
    embeddings: dict[Tensor, nn.Parameter] = {}  # a tied head shares the cast table

    def cast(weight: Tensor) -> nn.Parameter:
        return nn.Parameter(weight.to(device).to(dtype), requires_grad=False)

    def build_embedding(_: str, module: nn.Embedding) -> nn.Module:
        return HalfPrecisionEmbedding(embeddings.setdefault(module.weight, cast(module.weight)))

    def build_linear(name: str, module: nn.Linear) -> nn.Module:
        weight = embeddings[module.weight] if module.weight in embeddings else cast(module.weight)
        return HalfPrecisionLinear(weight, fp32_output=name == "head" or _writes_residual(name))

    return {nn.Embedding: build_embedding, nn.Linear: build_linear}


def _wrap_fp32_linears(model: T5, dtype: torch.dtype) -> None:
    for name, module in model.named_modules():
        if isinstance(module, nn.Linear) and dtype != torch.float32:
            run_in_fp32(module, torch.float32 if _writes_residual(name) else dtype)


def _writes_residual(name: str) -> bool:
    return name.endswith((".out", ".down"))


def _run_checkpointed(forward: Callable[..., Tensor], *inputs: Any) -> Tensor:
    """Saves only the layer's inputs, and recomputes the rest in the backward pass."""
    if not torch.is_grad_enabled():
        return forward(*inputs)
    return checkpoint(forward, *inputs, use_reentrant=False)
