"""Records and edits the model's activations through temporary forward hooks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from t5lite.analysis.activations import get_hook_points, register_hooks
from t5lite.checkpoint.resolve import resolve_checkpoint
from t5lite.decoding.batching import split_into_batches
from t5lite.decoding.options import SearchOptions
from t5lite.decoding.search import search
from t5lite.errors import UserError
from t5lite.model.config import END, START
from t5lite.model.layout import Packed
from t5lite.model.t5 import T5
from t5lite.tokenizer.tokenizer import Tokenizer

MAX_BATCH_TOKENS = 1024  # bounds the memory of one forward pass


@dataclass(repr=False)
class Trace:
    """One sentence's forward pass. `trace[name]` is a recorded activation.

    Row i of a decoder activation is conditioned on target pieces up to i - 1, and predicts piece i.
    """

    source_ids: list[int]  # the prefix, the sentence and the end token
    target_ids: list[int]  # with the end token, unless the translation was truncated
    source_pieces: list[str]
    target_pieces: list[str]
    translation: str  # the target as text
    log_probs: Tensor  # of each target piece, given the preceding pieces
    activations: dict[str, Tensor]

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.activations:
            suggestion = _format_suggestion(name, list(self.activations))
            raise UserError(f"{name} was not recorded{suggestion}")
        return self.activations[name]

    def __repr__(self) -> str:
        return f"Trace({self.source_pieces}, {self.target_pieces})"


class Probe:
    """A model and its tokenizer, for experiments. It puts the model in evaluation mode.

    Every activation name argument accepts the glob wildcards `*` and `[...]`.
    """

    def __init__(self, model: T5, tokenizer: Tokenizer, prefix: str = "", max_length: int = 256):
        self.model = model.eval()
        self.tokenizer = tokenizer
        self.prefix = prefix
        self._search_options = SearchOptions(beam=1, guarded=False, max_length=max_length)
        self._hook_points = get_hook_points(model)

    @classmethod
    def from_pretrained(
        cls, name: str | Path, *, direction: str | None = None, prefix: str | None = None
    ) -> Self:
        """`prefix` defaults to the prefix that the checkpoint was trained with."""
        prefix = resolve_checkpoint(name, direction, prefix).prefix
        return cls(T5.from_pretrained(name), Tokenizer.from_pretrained(name), prefix)

    def names(self, pattern: str = "*") -> list[str]:
        """The activation names that match `pattern`, in layer order."""
        if matches := [name for name in self._hook_points if fnmatchcase(name, pattern)]:
            return matches
        suggestion = _format_suggestion(pattern, list(self._hook_points))
        raise UserError(f"no activation is named {pattern}{suggestion}")

    def translate(self, sources: Sequence[str]) -> list[str]:
        """Greedy translations with the active edits applied, and without `Translator`'s checks."""
        return [
            self.tokenizer.decode(ids)
            for ids in self._generate_targets(self._encode_sources(sources))
        ]

    def trace(self, source: str, target: str | None = None, record: str = "*") -> Trace:
        """Runs one teacher-forced forward pass. `target` defaults to the greedy translation."""
        return self.traces([source], None if target is None else [target], record)[0]

    def traces(
        self, sources: Sequence[str], targets: Sequence[str] | None = None, record: str = "*"
    ) -> list[Trace]:
        """The batched form of `trace`."""
        names, source_ids = self.names(record), self._encode_sources(sources)
        if targets is None:
            target_ids = self._generate_targets(source_ids)
        elif len(targets) == len(sources):
            target_ids = self.tokenizer.encode_batch(targets)
        else:
            raise UserError(f"there are {len(sources)} sources, but {len(targets)} targets")
        pairs = list(zip(source_ids, target_ids, strict=True))
        traces_by_index: dict[int, Trace] = {}
        lengths = [max(map(len, pair)) for pair in pairs]
        for batch in split_into_batches(lengths, MAX_BATCH_TOKENS):
            traces_by_index.update(
                zip(batch, self._trace_batch([pairs[i] for i in batch], names), strict=True)
            )
        return [traces_by_index[i] for i in range(len(pairs))]

    def edit(
        self, pattern: str, change: Callable[[Tensor], Tensor | None]
    ) -> AbstractContextManager[None]:
        """Within the block, `change` modifies each sentence's activation or returns a replacement.

        During generation, it receives decoder activations one token at a time.
        """

        def apply_change(name: str, activation: Tensor) -> None:
            replacement = change(activation)
            if replacement is not None:
                _check_shape(name, activation, replacement)
                activation.copy_(replacement.clone())  # `replacement` may be a view of `activation`

        names = self.names(pattern)
        return register_hooks(
            self.model, {self._hook_points[name]: partial(apply_change, name) for name in names}
        )

    @contextmanager
    def heads_off(self, heads: Mapping[str, Sequence[int]]) -> Iterator[None]:
        """Within the block, zeroes the outputs of `heads`: `{"decoder.3.cross_attention": [0]}`."""
        head_count = self.model.config.num_heads

        def zero_heads(head_indices: Sequence[int], outputs: Tensor) -> None:  # [H, L, K]
            outputs[list(head_indices)] = 0

        with ExitStack() as edits:
            for attention, head_indices in heads.items():
                if not all(0 <= index < head_count for index in head_indices):
                    raise UserError(
                        f"{attention} has heads 0 to {head_count - 1}, not {head_indices}"
                    )
                edits.enter_context(
                    self.edit(f"{attention}.heads", partial(zero_heads, head_indices))
                )
            yield

    @contextmanager
    def patch(
        self, pattern: str, donor: Trace, tokens: Sequence[int] | None = None
    ) -> Iterator[None]:
        """Within the block, copies the activations at `tokens` (default: all) from `donor`."""
        rows = slice(None) if tokens is None else list(tokens)

        def copy_from_donor(name: str, activation: Tensor) -> None:
            _check_shape(name, activation, donor[name])
            activation[..., rows, :] = donor[name][..., rows, :].to(activation)

        names = self.names(pattern)
        with register_hooks(
            self.model, {self._hook_points[name]: partial(copy_from_donor, name) for name in names}
        ):
            yield

    @torch.no_grad()
    def lens(self, residual: Tensor) -> Tensor:
        """The logit lens: [L, vocabulary] probabilities, from the final norm and output head."""
        hidden = self.model.decoder.norm(residual.to(self.model.embedding.weight))
        return self.model.logits(hidden).softmax(-1).cpu()

    def likeliest(self, probabilities: Tensor, count: int = 5) -> dict[str, float]:
        """The top `count` pieces of one position's [vocabulary] `probabilities`, best first."""
        values, ids = probabilities.topk(count)
        return dict(zip(self._get_pieces(ids.tolist()), values.tolist(), strict=True))

    def _encode_sources(self, sources: Sequence[str]) -> list[list[int]]:
        if isinstance(sources, str):
            raise UserError("sources must be a list of sentences, not one string")
        return self.tokenizer.encode_batch(self.prefix + source for source in sources)

    def _get_pieces(self, ids: list[int]) -> list[str]:
        return [self.tokenizer.piece(id) for id in ids]

    def _generate_targets(self, sources: list[list[int]]) -> list[list[int]]:
        results = search(self.model, sources, self._search_options)
        return [[*best.ids, END] if best.finished else best.ids for (best,) in results]

    @torch.no_grad()
    def _trace_batch(
        self, pairs: list[tuple[list[int], list[int]]], names: list[str]
    ) -> list[Trace]:
        """Runs one teacher-forced forward pass, recording the activations in `names`."""
        device = self.model.embedding.weight.device
        sources = Packed([source for source, _ in pairs]).to(device)
        inputs = Packed([[START, *target[:-1]] for _, target in pairs]).to(device)
        recorded: dict[str, list[Tensor]] = {name: [] for name in names}  # one per sentence

        def record_activation(name: str, activation: Tensor) -> None:
            recorded[name].append(activation.to("cpu", copy=True))

        with register_hooks(
            self.model,
            {self._hook_points[name]: partial(record_activation, name) for name in names},
        ):
            logits = self.model(sources, inputs).split(inputs.lengths)
        return [
            Trace(
                source,
                target,
                self._get_pieces(source),
                self._get_pieces(target),
                self.tokenizer.decode(target),
                logits[i].log_softmax(-1)[range(len(target)), target].cpu(),
                {name: recorded[name][i] for name in names},
            )
            for i, (source, target) in enumerate(pairs)
        ]


def _check_shape(name: str, activation: Tensor, replacement: Tensor) -> None:
    if replacement.shape != activation.shape:
        raise UserError(
            f"{name} is {list(activation.shape)} here, but its replacement is "
            f"{list(replacement.shape)}. (A patch requires as many pieces as its donor trace, and "
            "in the decoder it requires a target.)"
        )


def _format_suggestion(name: str, names: list[str]) -> str:
    return "".join(f". Did you mean {match}?" for match in get_close_matches(name, names, n=1))
