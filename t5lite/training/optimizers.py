"""The optimizers. To add one, subclass `Optimizer` and list it in OPTIMIZERS.

T5's tensors differ in magnitude by over 500 times, so no single learning rate suits them all. A
scaled optimizer multiplies each tensor's learning rate by that tensor's initial root mean square.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from t5lite.model import weights
from t5lite.model.t5 import T5

# Of the tensors that one multi-tensor launch updates. It bounds AdamW's temporary memory.
MAX_GROUP_ELEMENTS = 1 << 26
MIN_LR_SCALE = 1e-3


class Optimizer(ABC):
    """Unlike torch's optimizers, these take the learning rate and the decision to skip as tensors,
    and give each tensor its own learning rate without a kernel launch for each."""

    def __init__(self, tensors: list[Tensor], grads: list[Tensor], scaled: bool) -> None:
        self.tensors, self.grads = tensors, grads
        self.step_count = tensors[0].new_zeros(())  # of the steps that were not skipped
        self.lr_scales = [1.0] * len(tensors)
        if scaled:
            self.lr_scales = [
                max(float(t.norm()) / t.numel() ** 0.5, MIN_LR_SCALE) for t in tensors
            ]
        self.weight_decay = 0.0
        # A CPU is faster one tensor at a time, while that tensor is in its cache.
        self.multi_tensor = not tensors[0].is_cpu

    @abstractmethod
    def step(self, lr: Tensor, grad_divisor: Tensor, skip: Tensor) -> None:
        """Updates the tensors from `grads / grad_divisor`, unless `skip` is 1. All three arguments
        are fp32 scalars on the device. It may overwrite the gradients."""

    @property
    @abstractmethod
    def state(self) -> list[dict[str, Tensor]]:
        """For each tensor, its statistics by their stored names."""

    @abstractmethod
    def _load_state(self, state: list[dict[str, Tensor]]) -> None: ...

    def state_dict(self) -> dict[str, Any]:
        """In the layout of `torch.optim`, with a parameter group for each tensor."""
        step_count = self.step_count.cpu()
        state = [each | {"step": step_count} for each in self.state] if step_count else []
        groups = [
            {"params": [index], "scale": scale, "weight_decay": self.weight_decay}
            for index, scale in enumerate(self.lr_scales)
        ]
        return {"state": dict(enumerate(state)), "param_groups": groups}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        for group in stored["param_groups"]:
            self.weight_decay = group.get("weight_decay", 0.0)
            for index in group["params"]:
                self.lr_scales[index] = group.get("scale", 1.0)
        if stored["state"]:
            self.step_count.fill_(float(stored["state"][0]["step"]))
            self._load_state([stored["state"][index] for index in range(len(self.tensors))])


class AdamW(Optimizer):
    """torch's fused kernel. Weight decay applies only if it is not `scaled`."""

    MOMENTS = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        tensors: list[Tensor],
        grads: list[Tensor],
        scaled: bool,
        betas: tuple[float, float],
        eps: float,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(tensors, grads, scaled)
        self.scaled, self.betas, self.eps, self.weight_decay = scaled, betas, eps, weight_decay

    @cached_property
    def state(self) -> list[dict[str, Tensor]]:
        return [{name: torch.zeros_like(t) for name in self.MOMENTS} for t in self.tensors]

    def step(self, lr: Tensor, grad_divisor: Tensor, skip: Tensor) -> None:
        self.step_count.add_(1 - skip)
        update = partial(self._launch_kernel, grad_scale=grad_divisor, found_inf=skip)
        if not self.multi_tensor:
            for index, scale in enumerate(self.lr_scales):
                update([self.tensors[index]], [index], lr=float(lr) * scale)
        elif not self.scaled:
            update(self.tensors, list(range(len(self.tensors))), lr=lr)
        else:
            # The kernel takes one learning rate. Applied to zeros, it gives the unscaled changes.
            for indices in self._split_into_groups():
                tensors = [self.tensors[index] for index in indices]
                changes = [torch.empty_like(tensor) for tensor in tensors]
                torch._foreach_zero_(changes)
                update(changes, indices, lr=lr)
                torch._foreach_mul_(changes, [self.lr_scales[index] for index in indices])
                torch._foreach_add_(tensors, changes)
                del changes  # before the next group allocates its own

    def _launch_kernel(self, tensors: list[Tensor], indices: list[int], **scalars: Any) -> None:
        first, second = ([self.state[index][name] for index in indices] for name in self.MOMENTS)
        torch._fused_adamw_(
            tensors,
            [self.grads[index] for index in indices],
            first,
            second,
            [],
            [self.step_count] * len(indices),
            beta1=self.betas[0],
            beta2=self.betas[1],
            weight_decay=self.weight_decay,
            eps=self.eps,
            amsgrad=False,
            maximize=False,
            **scalars,
        )

    def _split_into_groups(self) -> Iterator[list[int]]:
        indices: list[int] = []
        element_count = 0
        for index, tensor in enumerate(self.tensors):
            if indices and element_count + tensor.numel() > MAX_GROUP_ELEMENTS:
                yield indices
                indices, element_count = [], 0
            indices.append(index)
            element_count += tensor.numel()
        yield indices

    def _load_state(self, state: list[dict[str, Tensor]]) -> None:
        def match_layout(moment: Tensor, tensor: Tensor) -> Tensor:
            # The kernel ignores strides, and the machine that saved may have used other ones.
            if moment.stride() == tensor.stride():
                return moment.to(tensor.device)
            return torch.empty_like(tensor).copy_(moment)

        self.state = [
            {name: match_layout(moments[name], tensor) for name in self.MOMENTS}
            for tensor, moments in zip(self.tensors, state, strict=True)
        ]


class _Stack(NamedTuple):
    """N tensors of one shape [R, C], whose gradients are adjacent in memory."""

    indices: list[int]
    grads: Tensor  # [N, R, C], a view
    lr_scales: Tensor  # [N, 1, 1]
    rows: Tensor  # [N, R, 1]: the running mean of each row's squared gradients
    columns: Tensor  # [N, 1, C]


class Adafactor(Optimizer):
    """Almost no state: no momentum, and squared gradients averaged only by row and by column."""

    DECAY = 0.98

    @property
    def state(self) -> list[dict[str, Tensor]]:
        by_index = {
            index: {"rows": rows, "columns": columns}
            for stack in self._stacks
            for index, rows, columns in zip(stack.indices, stack.rows, stack.columns, strict=True)
        }
        return [by_index[index] for index in range(len(self.tensors))]

    def step(self, lr: Tensor, grad_divisor: Tensor, skip: Tensor) -> None:
        self.step_count.add_(1 - skip)
        # The weight of the newest gradient, with Adam's bias correction.
        weight = (1 - skip) * (1 - self.DECAY) / (1 - self.DECAY ** self.step_count.clamp(min=1))
        factor = torch.where(skip > 0, 0.0, 1 / grad_divisor)
        for indices, grads, lr_scales, rows, columns in self._stacks:
            grads.mul_(factor).nan_to_num_()  # a skipped step's are now all 0
            for mean, dim in ((rows, 2), (columns, 1)):
                squares = grads.norm(dim=dim, keepdim=True).square() / grads.shape[dim] + 1e-24
                mean.lerp_(squares, weight)
            grads.mul_(rows.rsqrt()).mul_((rows.mean(1, keepdim=True) / columns).sqrt())
            rms = grads.norm(dim=(1, 2), keepdim=True) / grads[0].numel() ** 0.5
            grads.mul_(-lr * lr_scales / rms.clamp(min=1))
            torch._foreach_add_(
                [self.tensors[i] for i in indices], [self.grads[i] for i in indices]
            )

    @cached_property
    def _stacks(self) -> list[_Stack]:
        matrices = [torch.atleast_2d(grad) for grad in self.grads]
        runs: list[list[int]] = []
        previous = None
        for index in sorted(range(len(matrices)), key=lambda i: matrices[i].storage_offset()):
            matrix = matrices[index]
            layout = matrix.shape, matrix.stride()
            if not (self.multi_tensor and previous == (layout, matrix.storage_offset())):
                runs.append([])
            runs[-1].append(index)
            previous = layout, matrix.storage_offset() + matrix.numel()
        stacks = []
        for indices in runs:
            first = matrices[indices[0]]
            grads = first.as_strided((len(indices), *first.shape), (first.numel(), *first.stride()))
            scales = first.new_tensor([self.lr_scales[index] for index in indices])[:, None, None]
            rows, columns = torch.ones_like(grads[:, :, :1]), torch.ones_like(grads[:, :1])
            stacks.append(_Stack(indices, grads, scales, rows, columns))
        return stacks

    def _load_state(self, state: list[dict[str, Tensor]]) -> None:
        for current, stored in zip(self.state, state, strict=True):
            for name, mean in current.items():
                mean.copy_(stored[name])


class OptimizerSpec(NamedTuple):
    build: Callable[[list[Tensor], list[Tensor]], Optimizer]
    state_bytes: int  # for each parameter
    default_lr: float  # for t5-small


# Without --optimizer, the memory planner takes the first that fits. `adamw` is the paper's.
OPTIMIZERS = {
    "scaled-adamw": OptimizerSpec(
        partial(AdamW, scaled=True, betas=(0.8, 0.98), eps=1e-9), 8, 8e-3
    ),
    "adafactor": OptimizerSpec(partial(Adafactor, scaled=True), 0, 8e-3),
    "adamw": OptimizerSpec(
        partial(AdamW, scaled=False, betas=(0.9, 0.999), eps=1e-5, weight_decay=0.01), 8, 3e-3
    ),
}


def allocate_flat_gradient(model: T5) -> Tensor:
    """Makes every gradient a view of the result, so that one call zeroes or all-reduces them all.

    Equal shapes are adjacent, so that an optimizer can view them as one stacked tensor.
    """
    parameters = sorted(_get_trainable(model).values(), key=lambda p: (-p.dim(), p.shape))
    sizes = [parameter.numel() for parameter in parameters]
    flat = parameters[0].new_zeros(sum(sizes))
    for parameter, part in zip(parameters, flat.split(sizes), strict=True):
        parameter.grad = part.as_strided(parameter.shape, parameter.stride())
    return flat


def build_optimizer(name: str, model: T5) -> Optimizer:
    """Call after `allocate_flat_gradient`. It updates views in the published layout, since the q,
    k and v that the model concatenates differ in magnitude too."""
    parameters = _get_trainable(model).items()
    tensors = weights.to_hf_state_dict(parameters, model.config)
    named_grads = ((key, p.grad) for key, p in parameters if p.grad is not None)
    grads = weights.to_hf_state_dict(named_grads, model.config)
    return OPTIMIZERS[name].build(list(tensors.values()), list(grads.values()))


def _get_trainable(model: T5) -> dict[str, torch.nn.Parameter]:
    return {name: p for name, p in model.named_parameters() if p.requires_grad}
