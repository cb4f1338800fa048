"""One step of beam search for a batch, as tensor operations. Greedy search is a beam of one.

The whole state is in tensors that a step updates in place, so a step reads nothing on the host and
can be captured in a CUDA graph.

Shapes: B sentences, L beams, C candidates, T computed beams, N steps, V tokens in the vocabulary.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields

import torch
from torch import Tensor
from torch.nn.functional import pad

from t5lite.decoding.kv_cache import KVCache
from t5lite.decoding.options import Hypothesis, SearchOptions
from t5lite.decoding.repetition import (
    extend_matches,
    get_loop_thresholds,
    get_max_repeats,
    trim_loop,
)
from t5lite.model.config import END, START
from t5lite.model.t5 import T5
from t5lite.runtime.device import copy_to_device

NO_TOKEN = -1
HISTORY_GROWTH = 16  # steps


@dataclass
class BeamState:
    """Every field has a row for each sentence. Token sequences are stored newest first."""

    source_indices: Tensor  # [B]
    length_limits: Tensor  # [B]
    max_repeats: Tensor  # [B]
    last_tokens: Tensor  # [B, L]
    scores: Tensor  # [B, L]: log-probabilities, best first; -inf for an inactive beam
    tokens: Tensor  # [B, L, N]
    match_lengths: Tensor  # [B, L, N]: see repetition.py
    finished_scores: Tensor  # [B, L]: length-normalized, best first; -inf for none
    finished_tokens: Tensor  # [B, L, N]


class BeamSearch:
    def __init__(
        self, model: T5, sources: list[list[int]], cache: KVCache, options: SearchOptions
    ) -> None:
        self.model, self.sources, self.cache, self.options = model, sources, cache, options
        device, shape = cache.slot_offsets.device, (len(sources), options.beam)
        limits = [options.get_length_limit(source) for source in sources]
        repeats = [get_max_repeats(source) if options.guarded else 0 for source in sources]
        constants = copy_to_device(torch.tensor([range(len(sources)), limits, repeats]), device)
        self.max_length = max(limits)
        self.banned = copy_to_device(torch.tensor(options.banned, dtype=torch.long), device)
        self.length = torch.zeros((), dtype=torch.long, device=device)  # steps so far
        no_scores = torch.full(shape, -math.inf, device=device)
        no_tokens = torch.zeros((*shape, 0), dtype=torch.int32, device=device)
        self.state = BeamState(
            source_indices=constants[0],
            length_limits=constants[1],
            max_repeats=constants[2],
            last_tokens=torch.full(shape, START, device=device),
            scores=pad(no_scores[:, 1:], (1, 0)),  # one beam starts, or all would be the same
            tokens=no_tokens,
            match_lengths=no_tokens,
            finished_scores=no_scores,
            finished_tokens=no_tokens,
        )

    def step(self) -> None:
        state, cache, options = self.state, self.cache, self.options
        cache.assign_slots()
        hidden = self.model.decode(cache.ungroup(state.last_tokens), cache, cache.memory)  # [T, D]
        scores, parents, tokens = self._select_candidates(self.model.logits(hidden))  # [B, C]
        self.length += 1

        history = gather_beams(state.tokens, parents)  # [B, C, N]
        sequences = torch.cat([tokens[:, :, None].int(), history[:, :, :-1]], 2)
        ends = (tokens == END) | (self.length >= state.length_limits[:, None])
        if options.guarded:
            matches = extend_matches(gather_beams(state.match_lengths, parents), history, tokens)
            ends |= (matches >= self._loop_thresholds).any(2)

        # Only the best L candidates may end, as in transformers.
        normalizer = self.length.float() ** options.length_penalty
        ended_scores = torch.where(ends, scores / normalizer, -math.inf)
        self._add_finished(ended_scores[:, : options.beam], sequences[:, : options.beam])

        scores, chosen = scores.masked_fill(ends, -math.inf).topk(options.beam)  # [B, L]
        # A sentence is done once its best beam scores no better than its L-th finished one.
        is_done = scores[:, :1] / normalizer <= state.finished_scores[:, -1:]
        state.scores.copy_(scores.masked_fill(is_done, -math.inf))
        state.last_tokens.copy_(tokens.gather(1, chosen))
        state.tokens.copy_(gather_beams(sequences, chosen))
        if options.guarded:
            state.match_lengths.copy_(gather_beams(matches, chosen))
        cache.reorder(parents.gather(1, chosen), self.is_active)

    @property
    def is_active(self) -> Tensor:  # [B, L]
        return self.state.scores != -math.inf

    def resize(self, kept: Tensor | None, min_length: int) -> None:
        """Keeps only the sentences at the indices `kept`, with room for `min_length` tokens."""
        state = self.state
        if kept is not None:
            state = self.state = BeamState(*(getattr(state, f.name)[kept] for f in fields(state)))
        missing = min_length - state.tokens.shape[2]
        if missing > 0:
            added = (0, max(missing, HISTORY_GROWTH))
            state.tokens = pad(state.tokens, added, value=NO_TOKEN)
            state.finished_tokens = pad(state.finished_tokens, added, value=NO_TOKEN)
            state.match_lengths = pad(state.match_lengths, added)
        if kept is not None or missing > 0:
            self._loop_thresholds = get_loop_thresholds(state.max_repeats, state.tokens.shape[2])

    def get_finished(self, rows: Tensor) -> list[Tensor]:
        """What `read_hypotheses` needs of the sentences at the indices `rows`."""
        state, n_best = self.state, self.options.n_best
        fields = (
            state.source_indices,
            state.finished_scores[:, :n_best],
            state.finished_tokens[:, :n_best],
        )
        return [field[rows] for field in fields]

    def read_hypotheses(self, finished: list[Tensor]) -> Iterator[tuple[int, list[Hypothesis]]]:
        """Each sentence's index in `sources`, and its n-best list."""
        lengths = (finished[2] != NO_TOKEN).sum(2).tolist()
        indices, all_scores, all_tokens = (
            finished[0].tolist(),
            finished[1].tolist(),
            finished[2].cpu().numpy(),
        )
        for index, *beams in zip(indices, all_scores, all_tokens, lengths, strict=True):
            yield (
                index,
                [
                    self._build_hypothesis(
                        tokens[:length][::-1].tolist(), score, self.sources[index]
                    )
                    for score, tokens, length in zip(*beams, strict=True)
                    if score != -math.inf
                ],
            )

    def _build_hypothesis(self, ids: list[int], score: float, source: list[int]) -> Hypothesis:
        if ids[-1] == END:
            return Hypothesis(ids[:-1], score, finished=True)
        return Hypothesis(trim_loop(ids, source) if self.options.guarded else ids, score, False)

    def _select_candidates(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From logits, [T, V], each sentence's best continuations: scores, parents and tokens."""
        cache, options, scores = self.cache, self.options, logits.float()
        if options.scored or options.beam > 1:
            torch.log_softmax(scores, dim=1, out=scores)
        scores.index_fill_(1, self.banned, -math.inf)
        if options.guarded:  # no empty translation
            scores[:, END].masked_fill_(self.length == 0, -math.inf)
        # One more than the beam, so that a parent can end and still fill it; not so for greedy.
        per_parent = options.beam + 1 if options.beam > 1 else 1
        scores, tokens = find_top_k(scores, per_parent)  # [T, per_parent]
        scores = (cache.group(scores) + self.state.scores[:, :, None]).flatten(1)
        scores.masked_fill_(~self.is_active.repeat_interleave(per_parent, 1), -math.inf)  # not NaN
        scores, indices = scores.topk(min(2 * options.beam, scores.shape[1]))  # [B, C]
        return scores, indices // per_parent, cache.group(tokens).flatten(1).gather(1, indices)

    def _add_finished(self, scores: Tensor, sequences: Tensor) -> None:
        """Keeps the best L of the hypotheses finished so far and these, [B, L]."""
        state, beam_count = self.state, self.options.beam
        scores = torch.cat([state.finished_scores, scores], 1)  # [B, 2L]
        sequences = torch.cat([state.finished_tokens, sequences], 1)
        order = scores.argsort(dim=1, descending=True, stable=True)
        if self.options.guarded:  # a loop scores well, so truncated hypotheses rank last
            is_complete = (sequences[:, :, 0] == END) & (scores != -math.inf)
            ranks = is_complete.gather(1, order).byte().argsort(dim=1, descending=True, stable=True)
            order = order.gather(1, ranks)
        state.finished_scores.copy_(scores.gather(1, order[:, :beam_count]))
        state.finished_tokens.copy_(gather_beams(sequences, order[:, :beam_count]))


def gather_beams(x: Tensor, indices: Tensor) -> Tensor:
    """`x[b, indices[b]]` for each sentence b: [B, L, N] and [B, C] to [B, C, N]."""
    return x.gather(1, indices[:, :, None].expand(-1, -1, x.shape[2]))


def find_top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """A faster `scores.topk(k)`: the best values lie in the blocks with the highest maxima."""
    block_size = math.gcd(scores.shape[1], 128)
    blocks = scores.view(len(scores), -1, block_size)  # [T, V / block_size, block_size]
    chosen = blocks.amax(2).topk(min(k, blocks.shape[1])).indices  # [T, k]
    values, indices = gather_beams(blocks, chosen).flatten(1).topk(k)
    return values, chosen.gather(1, indices // block_size) * block_size + indices % block_size
