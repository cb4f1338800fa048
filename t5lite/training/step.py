"""One training step: microbatches accumulate a gradient, and the optimizer applies it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from t5lite.data.dataset import Example
from t5lite.errors import UserError
from t5lite.kernels.convert import convert_for_training
from t5lite.kernels.equivalence import has_unmodified_head
from t5lite.kernels.mixed_precision import sync_weight_copies
from t5lite.model.t5 import T5
from t5lite.runtime.device import DTYPES, copy_to_device, is_out_of_memory
from t5lite.runtime.distributed import DistributedContext
from t5lite.runtime.process import trim_heap
from t5lite.training.loss import AutogradLoss, ChunkedLoss, SampledLoss
from t5lite.training.loss_scaler import LossScaler
from t5lite.training.memory import MemoryPlan, trim_heap_near_budget
from t5lite.training.microbatch import Microbatch, collate, get_max_length, split_into_microbatches
from t5lite.training.optimizers import allocate_flat_gradient, build_optimizer

logger = logging.getLogger(__name__)

MIN_MICROBATCH_TOKENS = 16


class StepResult(NamedTuple):
    loss: float  # the mean over the target tokens
    gradient_norm: float  # before clipping
    loss_scale: float  # for the next step
    applied: bool  # False if the gradient was not finite
    overflowed: bool  # it was not finite only because of the loss scale, which is now lower


class PendingResult:
    """A step's result, on its way from the device."""

    def __init__(self, values: Tensor) -> None:
        self._values = values.to("cpu", non_blocking=values.is_cuda, copy=True)
        self._copied = None
        if values.is_cuda:
            self._copied = torch.cuda.current_stream(values.device).record_event()

    def is_ready(self) -> bool:
        return self._copied is None or self._copied.query()

    def wait(self) -> StepResult:
        if self._copied is not None:
            self._copied.synchronize()
        loss, gradient_norm, loss_scale, applied, overflowed = self._values.tolist()
        return StepResult(loss, gradient_norm, loss_scale, bool(applied), bool(overflowed))


class TrainStep:
    """Converts `model` in place for training, and owns its gradient and optimizer.

    Every value that changes between steps is a tensor on the device, and none is read back. So the
    host never waits for a GPU, and `GraphedTrainStep` can replay these same methods.
    """

    def __init__(
        self,
        model: T5,
        plan: MemoryPlan,
        distributed: DistributedContext,
        *,
        dropout: float = 0.0,
        clip: float = 1.0,
        head_gradient: str = "exact",
        budget_gib: float | None = None,
        loss_scale: float | None = None,
    ) -> None:
        self.model, self.plan, self.distributed, self.clip = model, plan, distributed, clip
        self.device, self.dtype = distributed.device, DTYPES[plan.precision]
        loss_class = AutogradLoss
        if model.head.weight.requires_grad and has_unmodified_head(model):
            is_sampled = head_gradient == "sampled" and self.device.type == "cpu"
            loss_class = SampledLoss if is_sampled else ChunkedLoss
        convert_for_training(
            model, self.device, plan.precision, plan.weight_copies, plan.checkpointed_layers
        )
        # A dropout module that someone has given a rate of its own keeps that rate.
        dropouts = (module for module in model.modules() if isinstance(module, nn.Dropout))
        self._dropouts = [module for module in dropouts if module.p == model.config.dropout_rate]
        self.set_dropout(dropout)
        self.loss = loss_class(model, plan.loss_chunk_tokens, self.dtype)
        self.loss_scaler = LossScaler(self.device, plan.precision == "fp16", loss_scale)
        self.gradient = allocate_flat_gradient(model)
        self.optimizer = build_optimizer(plan.optimizer, model)
        self._inputs = torch.zeros(2, device=self.device)
        self._lr, self._token_count = self._inputs
        self._loss_sum = torch.zeros((), device=self.device)
        self._result = torch.zeros(len(StepResult._fields), device=self.device)
        trim_heap()  # what loading freed
        if budget_gib and self.device.type == "cpu":
            trim_heap_near_budget(model, budget_gib)

    def set_dropout(self, rate: float) -> None:
        for module in self._dropouts:
            module.p = rate

    def run(
        self,
        examples: list[Example],
        *,
        lr: float,
        step: int,
        seed: int = 0,
        before_update: Callable[[], object] = lambda: None,
    ) -> PendingResult:
        """Trains on `examples`. An exception before `before_update` changes no weight."""
        self.compute_gradient(examples, lr=lr, step=step, seed=seed)
        before_update()
        self._apply_gradient()
        return PendingResult(self._result)

    def compute_gradient(
        self, examples: list[Example], *, lr: float, step: int, seed: int = 0
    ) -> None:
        """Leaves in the model the gradient of the mean loss per target token, times the loss scale."""
        token_count = sum(len(target) for _, target in examples)
        self._inputs.copy_(copy_to_device(torch.tensor([lr, token_count]), self.device))
        self.loss_scaler.start_step(step)
        self.loss.start_step(step)
        shard = self.distributed.shard(sorted(examples, key=get_max_length))
        while True:
            try:
                self._prepare()
                # Seeded by the step, so that a resumed run draws the same dropout masks.
                torch.manual_seed(hash((seed, step, self.distributed.rank)))
                self._zero_gradient()
                self._accumulate_gradient(shard)
                break
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            self._shrink_microbatches()  # outside `except`, whose traceback holds the activations
        self.distributed.all_reduce(self.gradient)
        self.distributed.all_reduce(self._loss_sum)

    def _prepare(self) -> None:
        """For a subclass's lazy initialization."""

    def _zero_gradient(self) -> None:
        self.gradient.zero_()
        self._loss_sum.zero_()

    def _accumulate_gradient(self, examples: list[Example]) -> None:
        for group in split_into_microbatches(examples, self.plan.microbatch_tokens):
            self._run_forward_backward(collate(group, self.device))

    def _run_forward_backward(self, microbatch: Microbatch) -> None:
        source, target, labels = microbatch
        hidden = self.model.decode(target.ids, target, self.model.encode(source))  # [T, D]
        scale = self.loss_scaler.scale / self._token_count
        self._loss_sum += self.loss.backward(hidden, labels, scale)

    def _apply_gradient(self) -> None:
        """Clips, and skips a gradient that is not finite."""
        loss, scale = self._loss_sum / self._token_count, self.loss_scaler.scale
        norm = torch.stack(torch._foreach_norm(self.optimizer.grads)).norm() / scale
        is_finite = norm.isfinite()
        clip_divisor = (norm / self.clip).clamp(min=1) if self.clip else 1.0
        self.optimizer.step(self._lr, scale * clip_divisor, (~is_finite).float())
        sync_weight_copies(self.model)
        overflowed = self.loss_scaler.update(loss, is_finite)
        self._result.copy_(torch.stack([loss, norm, scale, is_finite, overflowed]))

    def _shrink_microbatches(self) -> None:
        """After an out-of-memory error. The smaller size holds for the rest of the run."""
        token_count = self.plan.microbatch_tokens
        if token_count <= MIN_MICROBATCH_TOKENS:
            raise UserError(
                f"out of memory at microbatch_tokens={token_count}; free some memory, or rerun "
                "with --resume and a lower --memory"
            )
        self.plan = replace(self.plan, microbatch_tokens=token_count // 2)
        logger.warning(f"Out of memory: continuing with microbatch_tokens={token_count // 2}")
