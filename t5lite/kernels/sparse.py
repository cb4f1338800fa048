"""A ReLU feed-forward that skips its zeros, for a CPU in fp32. It is exact.

In a trained T5 each token activates only 2 to 7% of the neurons. The first matmul finds which.
The second, and all four of the backward pass, then need only those rows of the weights.
"""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from t5lite.model.config import T5Config
from t5lite.model.layers import FeedForward

MAX_DENSITY = 0.15  # with a larger fraction of active neurons, dense matmuls are faster


def supports_sparse_ffn(config: T5Config, device: torch.device, precision: str) -> bool:
    return config.feed_forward_proj == "relu" and device.type == "cpu" and precision == "fp32"


class CSRMatrix:
    """The N entries of `matrix`, [T, F], that `mask` selects: by default, the positive ones."""

    def __init__(self, matrix: Tensor, mask: Tensor | None = None) -> None:
        self.shape = matrix.shape
        # numpy finds them several times faster than torch.
        indices = np.flatnonzero(matrix.numpy() > 0 if mask is None else mask.numpy())
        self.values = matrix.flatten().index_select(0, torch.from_numpy(indices))  # [N]
        self.rows, self.columns = map(torch.from_numpy, np.divmod(indices, self.shape[1]))  # [N]
        self.row_offsets = _compute_offsets(self.rows, self.shape[0])  # [T + 1]

    def matmul(self, values: Tensor, matrix: Tensor) -> Tensor:
        """The sparse matrix, holding `values`, times `matrix`: [T, F] @ [F, D]."""
        return sum_weighted_rows(matrix, self.columns, self.row_offsets, values)

    def transposed_matmul(self, values: Tensor, matrix: Tensor) -> Tensor:
        """[F, T] @ [T, D]."""
        order, offsets = self._column_order
        return sum_weighted_rows(matrix, self.rows[order], offsets, values[order])

    def add_transposed_matmul(self, total: Tensor, values: Tensor, matrix: Tensor) -> None:
        """The same, added to `total` in only the rows that have entries."""
        order, offsets = self._column_order
        nonempty = offsets.diff().nonzero()[:, 0]
        offsets = torch.cat([offsets[nonempty], offsets[-1:]])
        total.index_add_(
            0, nonempty, sum_weighted_rows(matrix, self.rows[order], offsets, values[order])
        )

    def sampled_matmul(self, left: Tensor, right: Tensor) -> Tensor:
        """Only the active entries, [N], of `left @ right.T`: [T, D] @ [D, F]."""
        with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
            pattern = torch.sparse_csr_tensor(
                self.row_offsets, self.columns, self.values, self.shape
            )
        return torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values()

    @cached_property
    def _column_order(self) -> tuple[Tensor, Tensor]:
        compact = self.columns.numpy().astype(np.min_scalar_type(self.shape[1]))  # a radix sort
        order = torch.from_numpy(compact.argsort(kind="stable"))
        return order, _compute_offsets(self.columns[order], self.shape[1])


def _compute_offsets(sorted_indices: Tensor, count: int) -> Tensor:
    return torch.searchsorted(sorted_indices, torch.arange(count + 1))


def sum_weighted_rows(matrix: Tensor, rows: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
    """For each range of `rows` between two `offsets`, the weighted sum of those matrix rows."""
    return nn.functional.embedding_bag(
        rows, matrix.contiguous(), offsets[:-1], mode="sum", per_sample_weights=weights
    )


class SparseFeedForward(nn.Module):
    def __init__(self, module: FeedForward) -> None:
        super().__init__()
        self.up, self.dropout, self.down = module.up, module.dropout, module.down
        # The same matrix in column-major order, so that each neuron's weights are contiguous.
        self.down.weight.data = self.down.weight.data.T.contiguous().T

    def forward(self, x: Tensor) -> Tensor:  # [T, D]
        x = self.up.norm(x)
        preactivation = self.up.linear(x)  # [T, F]
        active = CSRMatrix(preactivation.detach())
        if len(active.values) > MAX_DENSITY * preactivation.numel():
            return self.down(self.dropout(preactivation.relu()))
        values = _Up.apply(x, self.up.linear.weight, active)  # [N]
        return _Down.apply(self.dropout(values), self.down.weight, active)


class _Up(torch.autograd.Function):
    """The active entries of `x @ weight.T`, which are already computed."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, active: CSRMatrix) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.active = active
        return active.values.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight = ctx.saved_tensors
        return ctx.active.matmul(grad, weight), ctx.active.transposed_matmul(grad, x), None


class _Down(torch.autograd.Function):
    """The sparse matrix times `weight.T`."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, active: CSRMatrix) -> Tensor:
        ctx.save_for_backward(values, weight)
        ctx.active = active
        return active.matmul(values, weight.T)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        values, weight = ctx.saved_tensors
        return (
            ctx.active.sampled_matmul(grad, weight.T),
            ctx.active.transposed_matmul(values, grad).T,
            None,
        )
