"""Cross-entropy and its gradient, computed for a chunk of tokens at a time.

The logits, [T, V], are by far the largest tensor in a microbatch, and autograd would keep three of
that size in fp32. `ChunkedLoss` keeps one chunk's logits, and overwrites them with their gradient:
the probabilities, minus 1 at the label.
"""

import torch
from torch import Tensor

from t5lite.kernels.mixed_precision import MixedPrecisionLinear, accumulate_matmul
from t5lite.kernels.sparse import CSRMatrix
from t5lite.model.t5 import T5
from t5lite.training.microbatch import IGNORED_LABEL

MIN_PROBABILITY = 1e-3


class AutogradLoss:
    """The reference, which goes through `model.logits`. It trains a model whose head is edited."""

    def __init__(self, model: T5, chunk_tokens: int, dtype: torch.dtype) -> None:
        self.model, self.chunk_tokens, self.dtype = model, chunk_tokens, dtype

    def start_step(self, step: int) -> None:
        """For a loss that draws random numbers, which all of a step's microbatches must share."""

    def backward(self, hidden: Tensor, labels: Tensor, scale: Tensor) -> Tensor:
        """Returns `cross_entropy(model.logits(hidden), labels, reduction="sum")`, and adds the
        gradient of `scale` times that to the model's. `hidden` is [T, D] and `labels` is [T]."""
        chunks = hidden.detach().split(self.chunk_tokens), labels.split(self.chunk_tokens)
        results = [self._backward_chunk(*chunk, scale) for chunk in zip(*chunks, strict=True)]
        losses, hidden_grads = zip(*results, strict=True)
        hidden.backward(torch.cat(hidden_grads))
        return torch.stack(losses).sum()

    def _backward_chunk(
        self, hidden: Tensor, labels: Tensor, scale: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The chunk's summed loss, and the scaled gradient of `hidden`."""
        logits = self.model.logits(hidden.requires_grad_()).float()
        loss = torch.nn.functional.cross_entropy(
            logits, labels, ignore_index=IGNORED_LABEL, reduction="sum"
        )
        (loss * scale).backward()
        assert hidden.grad is not None
        return loss.detach(), hidden.grad


class ChunkedLoss(AutogradLoss):
    def __init__(self, model: T5, chunk_tokens: int, dtype: torch.dtype) -> None:
        super().__init__(model, chunk_tokens, dtype)
        weight = model.head.weight
        # On a CPU it is allocated once: so large a block would fragment the heap. A GPU's
        # allocator reuses the memory for the backward pass.
        shape = (chunk_tokens, len(weight))
        self._logits = weight.new_empty(shape, dtype=dtype) if weight.is_cpu else None

    def _backward_chunk(
        self, hidden: Tensor, labels: Tensor, scale: Tensor
    ) -> tuple[Tensor, Tensor]:
        head, head_scale = self.model.head, self.model.head_scale
        weight = head.weight.detach()
        if isinstance(head, MixedPrecisionLinear):
            weight = head.get_compute_weight()
        is_token = (labels != IGNORED_LABEL)[:, None]  # [T, 1]
        labels = labels.clamp(min=0)[:, None]
        x = (hidden * head_scale).to(self.dtype)  # [T, D]
        logits = torch.mm(x, weight.T, out=None if self._logits is None else self._logits[: len(x)])
        log_probs = torch.log_softmax(logits, -1, out=logits)  # [T, V]
        loss = -(log_probs.gather(1, labels).float() * is_token).sum()
        token_scales = scale * is_token  # [T, 1]
        x_grad = self.backward_lm_head(log_probs, labels, x.float() * token_scales, weight)
        return loss, x_grad.float() * (token_scales * head_scale)

    def backward_lm_head(
        self, log_probs: Tensor, labels: Tensor, scaled_x: Tensor, weight: Tensor
    ) -> Tensor:
        """Accumulates the head's scaled gradient, and returns the unscaled one of x, [T, D]."""
        label_grads = log_probs.gather(1, labels).expm1()  # in 16 bits, exp() - 1 would round to 0
        logit_grads = log_probs.exp_().scatter_(1, labels, label_grads)  # [T, V]
        accumulate_matmul(self.head_gradient, logit_grads.T, scaled_x.to(self.dtype))
        return logit_grads @ weight

    @property
    def head_gradient(self) -> Tensor:  # [V, D]
        assert self.model.head.weight.grad is not None
        return self.model.head.weight.grad


class SampledLoss(ChunkedLoss):
    """The same loss, with an estimate of the gradient that is far cheaper on a CPU.

    Nearly all of a token's probabilities are tiny. Each one below MIN_PROBABILITY is rounded
    stochastically to that or to 0, which leaves the backward matmuls a few hundred rows a token.
    """

    def start_step(self, step: int) -> None:
        generator = torch.Generator().manual_seed(step)
        samples = torch.rand(len(self.head_gradient), generator=generator)
        self.log_thresholds = (samples * MIN_PROBABILITY).log().to(self.dtype)  # [V]

    def backward_lm_head(
        self, log_probs: Tensor, labels: Tensor, scaled_x: Tensor, weight: Tensor
    ) -> Tensor:
        kept = CSRMatrix(log_probs, log_probs > self.log_thresholds)
        probs = kept.values.float().exp_().clamp_(min=MIN_PROBABILITY)  # [N]
        # Summing to exactly 1, they cancel the component that all the head's rows share.
        probs /= torch.zeros(len(labels)).index_add_(0, kept.rows, probs)[kept.rows]
        kept.add_transposed_matmul(self.head_gradient, probs, scaled_x)
        self.head_gradient.index_add_(0, labels[:, 0], -scaled_x)
        weight = self.model.head.weight.detach()  # fp32
        return kept.matmul(probs, weight) - weight[labels[:, 0]]
