"""The training step on a GPU: packed rows of a few fixed shapes, replayed as CUDA graphs.

A replay launches a microbatch's thousands of kernels with one call, so the host can pack the next
step while the device runs the current one.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from t5lite.data.dataset import Example
from t5lite.kernels.convert import supports_graphs
from t5lite.kernels.mixed_precision import sync_weight_copies
from t5lite.model.t5 import T5
from t5lite.runtime.cuda_graphs import Function, GraphRunner
from t5lite.runtime.device import copy_to_device
from t5lite.runtime.distributed import DistributedContext
from t5lite.training.memory import MemoryPlan
from t5lite.training.microbatch import get_max_length
from t5lite.training.packing import RowPacker, Shape, unpack_rows, write_rows
from t5lite.training.step import PendingResult, TrainStep

# Relative, for each tensor's norm. The attention kernel's backward pass is not deterministic.
GRADIENT_TOLERANCE, UPDATE_TOLERANCE = 2e-2, 1e-4


class GraphedTrainStep(TrainStep):
    """The shapes are chosen from `sample`, some steps' examples. No example may be longer than
    `max_length`. Where graphs are unavailable, the same shapes run eagerly."""

    def __init__(
        self,
        model: T5,
        plan: MemoryPlan,
        distributed: DistributedContext,
        *,
        sample: list[list[Example]],
        max_length: int,
        **options: Any,
    ) -> None:
        self.graphs = GraphRunner(distributed.device)
        self._microbatch_functions: dict[Shape, Function] = {}
        self._sample = [distributed.shard(sorted(step, key=get_max_length)) for step in sample]
        self._max_length = max_length
        if not supports_graphs(model):
            self.graphs.disable("the model has hooks, which a replay would skip")
        super().__init__(model, plan, distributed, **options)

    def set_dropout(self, rate: float) -> None:
        super().set_dropout(rate)
        self._release_graphs()  # the rate is a constant in each

    def run(
        self,
        examples: list[Example],
        *,
        before_update: Callable[[], object] = lambda: None,
        **options: Any,
    ) -> PendingResult:
        before_update()  # already, because checking the graphs changes the weights temporarily
        return super().run(examples, **options)

    def _accumulate_gradient(self, examples: list[Example]) -> None:
        for shape, table in self.packer.pack(examples):
            self._tables[shape].copy_(copy_to_device(table, self.device))
            self._microbatch_functions[shape]()

    def _apply_gradient(self) -> None:
        self._update_function()

    def _run_microbatch(self, shape: Shape) -> None:
        self._run_forward_backward(unpack_rows(self._tables[shape], shape, self.dtype))

    def _prepare(self) -> None:
        """Captures every graph before the first step, and checks each against eager execution.

        The checks train nothing, so a failure leaves nothing to undo.
        """
        if self._microbatch_functions:
            return
        self.packer = RowPacker(self._sample, self._max_length, self.plan.microbatch_tokens)
        self._tables = {shape: self._make_test_rows(shape) for shape in self.packer.shapes}
        update = super()._apply_gradient
        functions = {shape: partial(self._run_microbatch, shape) for shape in self.packer.shapes}
        self._update_function, self._microbatch_functions = self._capture(update, functions)

    def _capture(
        self, update: Function, microbatches: dict[Shape, Any]
    ) -> tuple[Function, dict[Shape, Function]]:
        graphs = self.graphs
        if not graphs.enabled:
            return update, microbatches
        state = self._get_update_state()
        snapshot = [tensor.to("cpu", copy=True) for tensor in state]

        def summarize(
            microbatch_functions: dict[Shape, Any], update_function: Function
        ) -> list[Tensor]:
            return [
                torch.cat([self._summarize_gradient(f) for f in microbatch_functions.values()]),
                self._summarize_update(update_function, state, snapshot),
            ]

        # All eager runs come first, because they cannot use the memory of the graphs' pool.
        warm_ups = {shape: partial(graphs.warm_up, f) for shape, f in microbatches.items()}
        expected = summarize(warm_ups, partial(graphs.warm_up, update))
        graphs.release()
        replays = {shape: graphs.capture(function) for shape, function in microbatches.items()}
        update_replay = graphs.capture(update)
        if graphs.enabled:
            gradients, updated = summarize(replays, update_replay)
            graphs.verify(gradients, expected[0], GRADIENT_TOLERANCE)
            graphs.verify(updated, expected[1], UPDATE_TOLERANCE)
        return (update_replay, replays) if graphs.enabled else (update, microbatches)

    def _make_test_rows(self, shape: Shape) -> Tensor:
        generator = torch.Generator().manual_seed(0)
        lengths = shape.source_length // 2, shape.target_length // 2 - 1
        ids = torch.randint(
            self.model.config.vocab_size, (shape.row_count, 2, sum(lengths)), generator=generator
        )
        rows = [[(each[: lengths[0]], each[lengths[0] :]) for each in row] for row in ids.tolist()]
        return write_rows(rows, shape).to(self.device)

    def _summarize_gradient(self, function: Function) -> Tensor:
        """The loss and each tensor's gradient norm, after one microbatch."""
        torch.manual_seed(0)
        self._zero_gradient()
        function()
        return torch.stack([self._loss_sum, *torch._foreach_norm(self.optimizer.grads)])

    def _get_update_state(self) -> list[Tensor]:
        """All that the update changes, apart from the gradient and the weight copies."""
        optimizer = self.optimizer
        moments = [tensor for state in optimizer.state for tensor in state.values()]
        scalars = [optimizer.step_count, self.loss_scaler.scale, self._inputs]
        return [*optimizer.tensors, *moments, *scalars]

    def _summarize_update(
        self, function: Function, state: list[Tensor], snapshot: list[Tensor]
    ) -> Tensor:
        """The result and each tensor's norm after a large random update, which is then undone."""
        try:
            torch.manual_seed(0)
            self._zero_gradient()
            self.gradient.normal_()
            self._lr.fill_(1.0)
            function()
            return torch.cat([self._result, torch.stack(torch._foreach_norm(state))])
        finally:
            for tensor, saved in zip(state, snapshot, strict=True):
                tensor.copy_(saved)
            sync_weight_copies(self.model)

    def _shrink_microbatches(self) -> None:
        largest = self.packer.shapes[0]  # it can be far below the plan's limit
        token_count = min(self.plan.microbatch_tokens, largest.row_count * max(largest[1:]))
        self.plan = replace(self.plan, microbatch_tokens=token_count)
        super()._shrink_microbatches()
        self._release_graphs()

    def _release_graphs(self) -> None:
        self._microbatch_functions, self._update_function = {}, super()._apply_gradient
        self.graphs.release()
