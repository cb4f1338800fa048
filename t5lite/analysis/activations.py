"""Names the model's activations, and registers hooks that expose them per sentence.

Shapes: L tokens of one sentence, S keys, D = d_model, F = d_ff, H heads of size K.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from torch import Tensor, nn

from t5lite.model.layout import Packed
from t5lite.model.t5 import T5

STACKS = ("encoder", "decoder")


@dataclass(frozen=True)
class HookPoint:
    """The location of an activation: the output of a module, or its first input."""

    module_name: str  # as in `model.named_modules()`
    token_stack: str  # the activation has one row per token of this stack
    is_input: bool = False
    key_stack: str | None = None  # an attention map has one column per token of this stack
    chunk_index: int | None = None  # which H * K columns of a fused projection


def get_hook_points(model: T5) -> dict[str, HookPoint]:
    """The hook point of each activation by name, in layer order."""
    hook_points = {}
    for stack in STACKS:
        hook_points[f"{stack}.embedding"] = HookPoint(stack, stack, is_input=True)
        for layer_index in range(len(getattr(model, stack).layers)):
            for name, point in _iter_layer_points(stack, f"{stack}.layers.{layer_index}"):
                hook_points[f"{stack}.{layer_index}.{name}"] = point
        hook_points[f"{stack}.output"] = HookPoint(stack, stack)
    return hook_points


def _iter_layer_points(stack: str, layer: str) -> Iterator[tuple[str, HookPoint]]:
    for chunk_index, name in enumerate(("queries", "keys", "values")):
        yield (
            f"self_attention.{name}",
            HookPoint(f"{layer}.self_attention.qkv", stack, chunk_index=chunk_index),
        )
    yield from _iter_attention_points(stack, layer, "self_attention", key_stack=stack)
    if stack == "decoder":
        yield (
            "cross_attention.queries",
            HookPoint(f"{layer}.cross_attention.q", stack, chunk_index=0),
        )
        for chunk_index, name in enumerate(("keys", "values")):
            yield (
                f"cross_attention.{name}",
                HookPoint(f"{layer}.cross_attention.kv", "encoder", chunk_index=chunk_index),
            )
        yield from _iter_attention_points(stack, layer, "cross_attention", key_stack="encoder")
    yield "feed_forward.activations", HookPoint(f"{layer}.feed_forward.activation", stack)
    yield "feed_forward.output", HookPoint(f"{layer}.feed_forward", stack)
    yield "residual", HookPoint(layer, stack)


def _iter_attention_points(
    stack: str, layer: str, kind: str, key_stack: str
) -> Iterator[tuple[str, HookPoint]]:
    softmax = f"{layer}.{kind}.attend.softmax"
    yield f"{kind}.scores", HookPoint(softmax, stack, is_input=True, key_stack=key_stack)
    yield f"{kind}.weights", HookPoint(softmax, stack, key_stack=key_stack)
    yield f"{kind}.heads", HookPoint(f"{layer}.{kind}.out", stack, is_input=True, chunk_index=0)
    yield f"{kind}.output", HookPoint(f"{layer}.{kind}", stack)


@contextmanager
def register_hooks(
    model: T5, callbacks: Mapping[HookPoint, Callable[[Tensor], object]]
) -> Iterator[None]:
    """Within the block, each callback receives each sentence's activation at its hook point.

    In-place changes to the activation propagate through the rest of the forward pass.
    """
    lengths: dict[str, list[int] | None] = {}  # sentence lengths of the current batch, by stack

    def record_lengths(stack: str, _: nn.Module, inputs: tuple) -> None:
        layout = inputs[1]
        lengths[stack] = layout.lengths if isinstance(layout, Packed) else None

    def split_by_sentence(point: HookPoint, batch: Tensor) -> list[Tensor]:
        row_counts = lengths[point.token_stack]  # None in cached decoding: 1 token each
        if point.key_stack is None:  # [T, ...], packed
            if point.chunk_index is not None:
                heads = batch.unflatten(1, (-1, model.config.num_heads, model.config.d_kv))
                batch = heads[:, point.chunk_index].transpose(0, 1)  # [H, T, K]
            return list(batch.split(row_counts or 1, dim=-2))
        if row_counts is None:
            return list(batch)
        sizes = zip(row_counts, lengths[point.key_stack] or [], strict=True)  # [B, H, L, S], padded
        return [batch[i, :, :queries, :keys] for i, (queries, keys) in enumerate(sizes)]

    def run_callback(point: HookPoint, batch: Tensor) -> Tensor:
        batch = batch.clone()  # other modules may hold the original
        for sentence in split_by_sentence(point, batch):
            callbacks[point](sentence)
        return batch

    def handle_input(point: HookPoint, _: nn.Module, inputs: tuple) -> tuple:
        return run_callback(point, inputs[0]), *inputs[1:]

    def handle_output(point: HookPoint, _: nn.Module, inputs: tuple, output: Tensor) -> Tensor:
        return run_callback(point, output)

    with ExitStack() as hooks:  # each handle removes its hook on exit
        for stack in STACKS:
            module = model.get_submodule(stack)
            hooks.enter_context(module.register_forward_pre_hook(partial(record_lengths, stack)))
        for point in callbacks:
            module = model.get_submodule(point.module_name)
            if point.is_input:
                hooks.enter_context(module.register_forward_pre_hook(partial(handle_input, point)))
            else:
                hooks.enter_context(module.register_forward_hook(partial(handle_output, point)))
        yield
