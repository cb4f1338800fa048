"""Whether a module still computes the formula that its kernels implement.

People edit the model and attach hooks to it. A kernel may replace a module only if the module
gives its formula's output and input gradient on a random input, and has no hooks.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from t5lite.model.layers import AttentionKV, DotProductAttention, FeedForward, NormLinear, RMSNorm
from t5lite.model.t5 import T5

TORCH_MODULES = (nn.Linear, nn.Embedding, nn.Dropout, nn.ReLU, nn.Softmax)
MODULE_KEYS = set(vars(nn.Module()))
INPUT_SCALES = (1e-3, 1.0, 1e3)  # one token each, to expose a changed epsilon or a clamp
TOLERANCE = 1e-4


def _attend(module: Any, queries: Tensor, kv: AttentionKV) -> Tensor:
    return module.dropout((queries @ kv.keys.mT + kv.bias).softmax(-1)) @ kv.values


# For each class: its children, its own parameters, and its formula.
FORMULAS: dict[type, tuple[dict[str, type], list[str], Callable[..., Tensor]]] = {
    RMSNorm: ({}, ["weight"], lambda m, x: F.rms_norm(x, m.weight.shape, m.weight, m.eps)),
    NormLinear: ({"norm": RMSNorm, "linear": nn.Linear}, [], lambda m, x: m.linear(m.norm(x))),
    FeedForward: (
        {"up": NormLinear, "activation": nn.ReLU, "dropout": nn.Dropout, "down": nn.Linear},
        [],
        lambda m, x: m.down(m.dropout(m.up(x).relu())),
    ),
    DotProductAttention: ({"softmax": nn.Softmax, "dropout": nn.Dropout}, [], _attend),
}


def has_hooks(module: nn.Module) -> bool:
    """On `module`, on any submodule or on any parameter."""
    return any(p._backward_hooks for p in module.parameters()) or any(
        m._forward_hooks or m._forward_pre_hooks or m._backward_hooks or m._backward_pre_hooks
        for m in module.modules()
    )


def is_unmodified(module: nn.Module, verified: set[str] | None = None) -> bool:
    """`verified` collects the signatures that have passed, so that only one layer's are run."""
    verified = set() if verified is None else verified
    if has_hooks(module) or "forward" in vars(module):
        return False
    parameters = [name for name, _ in module.named_parameters(recurse=False)]
    if type(module) in TORCH_MODULES:
        return parameters in ([], ["weight"])
    if type(module) not in FORMULAS:
        return False
    expected_children, expected_parameters, formula = FORMULAS[type(module)]
    children = {name: type(child) for name, child in module.named_children()}
    if (children, parameters) != (expected_children, expected_parameters):
        return False
    if not all(is_unmodified(child, verified) for child in module.children()):
        return False
    signature = _get_signature(module)
    if signature in verified or _matches(module, module, partial(formula, module)):
        verified.add(signature)
    return signature in verified


def has_unmodified_head(model: T5) -> bool:
    """Whether `model.logits` is one scaled matmul, as the chunked loss assumes."""
    return is_unmodified(model.head) and _matches(
        model.head, model.logits, lambda x: F.linear(x * model.head_scale, model.head.weight)
    )


def _get_signature(module: nn.Module) -> str:
    """Everything but the weights that can make two modules compute different formulas."""
    return repr(
        [
            (type(m), m._buffers, {key: v for key, v in vars(m).items() if key not in MODULE_KEYS})
            for m in module.modules()
        ]
    )


def _matches(
    module: nn.Module, actual: Callable[..., Tensor], expected: Callable[..., Tensor]
) -> bool:
    """Compares in training mode, with the same dropout masks, and leaves the generators alone."""
    weight = next(module.parameters(), torch.empty(0))
    was_training, results = module.training, []
    with torch.random.fork_rng([weight.device] if weight.is_cuda else []):
        module.train()
        for function in (actual, expected):
            torch.default_generator.manual_seed(0)
            if weight.is_cuda:
                torch.cuda.default_generators[weight.device.index].manual_seed(0)
            x, *others = _make_random_inputs(module, weight)
            output = function(x.requires_grad_(torch.is_grad_enabled()), *others)
            gradient = (
                torch.autograd.grad(output, x, torch.randn_like(output), materialize_grads=True)
                if output.requires_grad
                else ()
            )
            results.append([output.detach(), *gradient])
        module.train(was_training)
    return len(results[0]) == len(results[1]) and all(
        a.shape == b.shape
        and bool(((a - b).norm(dim=-1) <= TOLERANCE * b.norm(dim=-1) + 1e-12).all())
        for a, b in zip(*results, strict=True)
    )


def _make_random_inputs(module: nn.Module, weight: Tensor) -> list[Any]:
    scales = torch.tensor(INPUT_SCALES, device=weight.device)[:, None]
    if isinstance(module, DotProductAttention):
        keys, values = torch.randn(2, 1, 2, 5, 8)
        return [
            torch.randn(1, 2, 3, 8) * scales,
            AttentionKV(keys, values, torch.randn(1, 2, 3, 5)),
        ]
    return [torch.randn(len(scales), weight.shape[-1], device=weight.device) * scales]
