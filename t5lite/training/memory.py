"""Turns --memory into a plan: the fastest way to train that fits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil
import torch

from t5lite.decoding.batching import get_kv_bytes_per_token
from t5lite.decoding.search import DEFAULT_TOKEN_BUDGET
from t5lite.errors import UserError
from t5lite.kernels.sparse import supports_sparse_ffn
from t5lite.model.config import T5Config
from t5lite.model.t5 import T5
from t5lite.runtime.device import DTYPES, GIB
from t5lite.runtime.process import SAFETY_MARGIN_BYTES, trim_heap
from t5lite.training.optimizers import MAX_GROUP_ELEMENTS, OPTIMIZERS

CONTAINER_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")
LAYER_MARGIN_BYTES = 0.4 * GIB  # what one layer may allocate before the heap is next checked
MAX_LOSS_CHUNK_TOKENS = 4096


class DeviceCosts(NamedTuple):
    overhead_bytes: float  # CPU: Python, torch and the data. GPU: workspaces and rounding
    validation_bytes: float  # beside the microbatches' memory, which graphs never release
    fragmentation: float  # what the allocator holds for each byte of live activations
    max_microbatch_tokens: int  # a larger one is no faster
    microbatch_cost_tokens: int  # a microbatch's fixed cost, as the tokens that take as long


CPU_COSTS = DeviceCosts(0.75 * GIB, 0, 1.35, 1024, 60)
GPU_COSTS = DeviceCosts(0.2 * GIB, 0.25 * GIB, 1.15, 16384, 400)

# Field names to their keys in training_state.pt.
PLAN_SCHEMA = {
    "precision": "precision",
    "optimizer": "optimizer",
    "microbatch_tokens": "tokens",
    "checkpointed_layers": "checkpointed",
    "loss_chunk_tokens": "loss_chunk",
    "weight_copies": "half_copies",
}


@dataclass(frozen=True)
class MemoryPlan:
    precision: str
    optimizer: str
    microbatch_tokens: int  # on each side, padding included
    checkpointed_layers: int
    loss_chunk_tokens: int
    weight_copies: bool  # in 16 bits, cast once a step and not at each use

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(**{name: stored[key] for name, key in PLAN_SCHEMA.items()})

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, name) for name, key in PLAN_SCHEMA.items()}

    @property
    def element_bytes(self) -> int:
        return 4 if self.precision == "fp32" else 2

    def __str__(self) -> str:
        copies = ", 16-bit weight copies" if self.weight_copies else ""
        return (
            f"{self.precision}{copies}, {self.optimizer}, microbatches of up to "
            f"{self.microbatch_tokens} tokens, {self.checkpointed_layers} layers checkpointed, "
            f"loss in chunks of {self.loss_chunk_tokens}"
        )


@dataclass(frozen=True)
class MemoryPlanner:
    config: T5Config
    max_length: int  # tokens in a source or a target
    device: torch.device
    precision: str
    budget_gib: float

    def choose(self, optimizer: str | None) -> MemoryPlan:
        plans = self._generate_plans(self.check_budget(optimizer))
        return min(filter(self.fits, plans), key=self._estimate_time)

    def check_budget(self, optimizer: str | None) -> str:
        """Returns `optimizer` or, if that is None, the first one for which some plan fits."""
        for name in [optimizer] if optimizer else OPTIMIZERS:
            if self.get_min_gib(name) <= self.budget_gib:
                return name
        min_gib = math.ceil(self.get_min_gib(optimizer) * 10) / 10
        raise UserError(
            f"{self.budget_gib:.3g} GiB of memory is too little for this model with "
            f"{self.max_length}-token sentences: the least that works is --memory {min_gib}"
        )

    def get_min_gib(self, optimizer: str | None) -> float:
        names = [optimizer] if optimizer else OPTIMIZERS
        plans = (plan for name in names for plan in self._generate_plans(name, self.max_length))
        return min(map(self.estimate_gib, plans))

    def fits(self, plan: MemoryPlan) -> bool:
        return self.estimate_gib(plan) <= self.budget_gib

    def estimate_gib(self, plan: MemoryPlan) -> float:
        """An upper bound on the process's peak, with the safety margin."""
        config, costs = self.config, self._costs
        state_bytes = OPTIMIZERS[plan.optimizer].state_bytes
        parameter_count = count_parameters(config)
        persistent_bytes = (4 + 4 + state_bytes + 2 * plan.weight_copies) * parameter_count
        logit_count = plan.loss_chunk_tokens * config.vocab_size
        loss_bytes = logit_count * plan.element_bytes
        microbatch_bytes = costs.fragmentation * self._estimate_activation_bytes(plan)
        if self.device.type == "cpu":
            loss_bytes += 2 * logit_count  # to sample from the logits
            loss_bytes += (plan.precision != "fp32") * 2 * config.vocab_size * config.d_model
            # Saving makes a contiguous fp32 copy of each transposed down.weight.
            is_sparse = supports_sparse_ffn(config, self.device, plan.precision)
            transpose_bytes = is_sparse * 4 * self._layer_count * config.d_model * config.d_ff
            temporary_bytes = loss_bytes + max(microbatch_bytes, transpose_bytes)
        else:
            update_bytes = 4 * min(parameter_count, MAX_GROUP_ELEMENTS) * bool(state_bytes)
            temporary_bytes = max(loss_bytes + microbatch_bytes, update_bytes)
        fixed_bytes = SAFETY_MARGIN_BYTES + costs.overhead_bytes + costs.validation_bytes
        return (fixed_bytes + persistent_bytes + temporary_bytes) / GIB

    def get_search_token_budget(self, plan: MemoryPlan) -> int:
        """How many tokens' keys and values validation may hold."""
        config = self.config
        free_bytes = (self.budget_gib - self.estimate_gib(plan)) * GIB
        free_bytes += self._costs.validation_bytes or self._estimate_activation_bytes(plan)
        kv_bytes = get_kv_bytes_per_token(config, DTYPES[plan.precision])
        if self.device.type != "cpu":  # a fifth of the tokens are sources, encoded all at once
            return int(free_bytes / (1.5 * kv_bytes))
        encoder_bytes = 4 * config.d_ff + 12 * config.num_heads * self.max_length
        # Resizing copies the cache, and a batch above the default is no faster.
        return min(int(free_bytes / (3 * kv_bytes + encoder_bytes)), DEFAULT_TOKEN_BUDGET)

    def _estimate_activation_bytes(self, plan: MemoryPlan) -> float:
        """What a microbatch saves for its backward pass, and its largest temporaries."""
        config, element = self.config, plan.element_bytes
        inner_size, is_cpu = config.num_heads * config.d_kv, self.device.type == "cpu"
        hidden_size = config.d_ff * (4 if "gated" in config.feed_forward_proj else 2)
        score_count = config.num_heads * self.max_length
        # For one token. A GPU saves no attention scores, but fp32 norm inputs and dropout masks.
        norm = config.d_model * (2 * element if is_cpu else 4 + element + 1)
        attention = norm + 4 * inner_size * element + is_cpu * score_count * (4 + element)
        feed_forward = norm + hidden_size * element + (not is_cpu) * config.d_ff
        layers = [attention + feed_forward] * config.num_layers
        layers += [2 * attention + feed_forward] * config.num_decoder_layers
        checkpointed = plan.checkpointed_layers
        saved = sum(layers[checkpointed:]) + checkpointed * 4 * config.d_model
        # The source's keys and values, and each stack's bias, with their gradients.
        saved += config.num_decoder_layers * 4 * inner_size * element
        saved += 4 * score_count * (4 if is_cpu else element)
        # The loss casts a head that has no copy; a layer's backward pass allocates its gradients.
        has_compute_weight = plan.weight_copies or plan.precision == "fp32"
        head = 0 if has_compute_weight else config.vocab_size * config.d_model * 2
        token_count = max(plan.microbatch_tokens, self.max_length)
        return token_count * saved + max(head, token_count * 2 * layers[-1])

    def _generate_plans(
        self, optimizer: str, max_tokens: int | None = None
    ) -> Iterator[MemoryPlan]:
        max_tokens = max_tokens or self._costs.max_microbatch_tokens
        sizes = {max(max_tokens * n // 32, self.max_length) for n in range(33)}
        copies = [False] if self.precision == "fp32" else [True, False]
        for tokens, checkpointed, copy in product(sizes, range(self._layer_count + 1), copies):
            chunk = min(tokens, MAX_LOSS_CHUNK_TOKENS)
            plan = MemoryPlan(self.precision, optimizer, tokens, checkpointed, chunk, copy)
            yield plan
            yield replace(plan, loss_chunk_tokens=max(chunk // 4, 1))

    def _estimate_time(self, plan: MemoryPlan) -> float:
        """For each token, in units of its forward and backward pass."""
        recompute_cost = 0.3 * plan.checkpointed_layers / self._layer_count
        fixed_cost = self._costs.microbatch_cost_tokens * (1 if plan.weight_copies else 1.5)
        loss_cost = 0.2 * fixed_cost / plan.loss_chunk_tokens
        return 1 + recompute_cost + fixed_cost / plan.microbatch_tokens + loss_cost

    @property
    def _layer_count(self) -> int:
        return self.config.num_layers + self.config.num_decoder_layers

    @property
    def _costs(self) -> DeviceCosts:
        return CPU_COSTS if self.device.type == "cpu" else GPU_COSTS


def count_parameters(config: T5Config) -> int:
    """In the matrices; the norms and position biases add under 0.1%."""
    attention = 4 * config.d_model * config.num_heads * config.d_kv
    feed_forward = (3 if "gated" in config.feed_forward_proj else 2) * config.d_model * config.d_ff
    tables = (1 if config.tie_word_embeddings else 2) * config.vocab_size * config.d_model
    encoder = config.num_layers * (attention + feed_forward)
    return tables + encoder + config.num_decoder_layers * (2 * attention + feed_forward)


def get_default_budget(device: torch.device) -> float:
    """90% of the free memory, in GiB, and on a CPU at most 8."""
    if device.type == "cuda":
        return 0.9 * torch.cuda.mem_get_info(device)[0] / GIB
    free_bytes = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # no such file, or no limit in it
        free_bytes = min(free_bytes, int(CONTAINER_LIMIT_PATH.read_bytes()))
    return min(0.9 * free_bytes / GIB / int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 8.0)


def trim_heap_near_budget(model: T5, budget_gib: float) -> None:
    """On a CPU, malloc retains freed memory, and fragmentation can exceed any estimate. So after
    each layer's forward and backward pass, the heap is trimmed if it is near the budget."""
    process = psutil.Process()
    max_bytes = budget_gib * GIB - SAFETY_MARGIN_BYTES - LAYER_MARGIN_BYTES

    def check_resident_size(*_: object) -> None:
        if process.memory_info().rss > max_bytes:
            trim_heap()

    def check_after_layer(layer: object, inputs: object, output: torch.Tensor) -> None:
        check_resident_size()
        if output.requires_grad:
            output.register_hook(check_resident_size)

    for layer in [*model.encoder.layers, *model.decoder.layers]:
        layer.register_forward_hook(check_after_layer)
