"""Runs beam search over sources, in segments of steps that have fixed shapes.

Between segments the host reads the state once, drops finished sentences and grows the cache. On a
GPU a segment replays one captured step. On a CPU, where reading is free, a segment is one step.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from t5lite.decoding.batching import map_batches, split_into_batches
from t5lite.decoding.beam import BeamSearch
from t5lite.decoding.encoding import encode_sources
from t5lite.decoding.kv_cache import KVCache
from t5lite.decoding.options import Hypothesis, SearchOptions
from t5lite.kernels.convert import supports_graphs
from t5lite.model.layout import Packed, shift_right
from t5lite.model.t5 import T5
from t5lite.runtime.cuda_graphs import Function, GraphRunner
from t5lite.runtime.device import copy_to_device

SEGMENT_STEPS = 16
COMPACTION_THRESHOLD = 0.8  # the active fraction of a batch at which dropping the rest pays
DEFAULT_TOKEN_BUDGET = 16_384  # whose keys and values a batch may hold
# In a batch: enough to amortize Python's overhead and the reading of the weights.
MAX_CPU_BEAMS, MAX_GPU_BEAMS = 512, 4096
REPLAY_TOLERANCE = 1e-4


class Searcher:
    """Searches with `model`, which must be in eval mode. Keys and values are stored in `kv_dtype`,
    by default as the model computes them. Once `cancelled` is set, a search raises
    InterruptedError before its next segment."""

    def __init__(self, model: T5, kv_dtype: torch.dtype | None = None) -> None:
        self.model, self.kv_dtype = model, kv_dtype
        self.cancelled = threading.Event()
        self.device = next(model.parameters()).device
        self.graphs = GraphRunner(self.device)
        self.static = self.device.type == "cuda" and supports_graphs(model)
        self._verified: set[tuple[bool, ...]] = set()

    def split_sources(
        self, sources: Sequence[list[int]], options: SearchOptions, token_budget: int
    ) -> list[list[int]]:
        max_beams = MAX_CPU_BEAMS if self.device.type == "cpu" else MAX_GPU_BEAMS
        sizes = [count_cached_tokens(source, options) for source in sources]
        return split_into_batches(sizes, token_budget, max_beams // options.beam)

    def search(
        self, sources: Sequence[list[int]], options: SearchOptions, token_budget: int
    ) -> list[list[Hypothesis]]:
        batches = self.split_sources(sources, options, token_budget)
        return map_batches(partial(self.search_batch, options=options), sources, batches)

    @torch.no_grad()
    def search_batch(
        self, sources: list[list[int]], options: SearchOptions
    ) -> list[list[Hypothesis]]:
        if self.static:
            self._verify_replay(sources, options)
        search = self._start_search(sources, options)
        finished: list[list[Tensor]] = []
        length = 0
        while True:
            if self.cancelled.is_set():
                raise InterruptedError
            is_active = search.is_active  # [B, L]
            used_slots = search.cache.count_used_slots()  # [B]
            is_running, used_slots = torch.stack(
                [is_active.any(1), used_slots]
            ).cpu()  # the one read
            running = is_running.nonzero()[:, 0]
            kept = None
            if len(running) <= COMPACTION_THRESHOLD * len(is_running):
                done = (is_running == 0).nonzero()[:, 0]
                finished.append(search.get_finished(copy_to_device(done, self.device)))
                if len(running) == 0:
                    break
                kept = copy_to_device(running, self.device)
            step_count = min(SEGMENT_STEPS if self.static else 1, search.max_length - length)
            length += step_count
            search.resize(kept, length)
            search.cache.resize(kept, int(used_slots.max()) + step_count * options.beam)
            step: Function = search.step
            if self.static:
                step = self.graphs.capture_within_memory(step)
            else:  # the model skips the inactive beams
                is_active = search.is_active.flatten()
                search.cache.active_indices = None if is_active.all() else is_active.nonzero()[:, 0]
            for _ in range(step_count):
                step()
        results = dict(pair for part in finished for pair in search.read_hypotheses(part))
        return [results[index] for index in range(len(sources))]

    def _start_search(self, sources: list[list[int]], options: SearchOptions) -> BeamSearch:
        memory = encode_sources(self.model, sources, self.static, self.kv_dtype)
        return BeamSearch(self.model, sources, KVCache(memory, options.beam), options)

    def _verify_replay(self, sources: list[list[int]], options: SearchOptions) -> None:
        """Once for each kind of step, compares replays with eager steps in a separate search."""
        kind = (options.beam > 1, options.guarded, options.scored)
        if kind in self._verified or not self.graphs.enabled:
            return
        self._verified.add(kind)
        step_count, summaries = 2, []
        for is_replay in (False, True):
            search = self._start_search(sources[-2:], replace(options, max_length=step_count + 1))
            search.resize(None, step_count)
            search.cache.resize(None, step_count * options.beam)
            eager = partial(self.graphs.warm_up, search.step)
            step = self.graphs.capture_within_memory(search.step) if is_replay else eager
            for _ in range(step_count):
                step()
            state = search.state
            fields = state.scores, state.finished_scores, state.tokens
            summaries.append(torch.cat([field.flatten() for field in fields]))
        self.graphs.verify(summaries[1], summaries[0], REPLAY_TOLERANCE)


def search(
    model: T5,
    sources: Sequence[list[int]],
    options: SearchOptions,
    budget: int = DEFAULT_TOKEN_BUDGET,
) -> list[list[Hypothesis]]:
    """Each source's best translations. Put the model in eval mode first."""
    return Searcher(model).search(sources, options, budget)


def count_cached_tokens(source: list[int], options: SearchOptions) -> int:
    """At most, if every beam runs to the length limit and shares no prefix."""
    return len(source) + options.beam * options.get_length_limit(source)


@torch.no_grad()
def score_batch(
    model: T5, pairs: list[tuple[list[int], list[int]]], length_penalty: float
) -> list[float]:
    """The score that the search would give each (source, target)."""
    device = next(model.parameters()).device
    sources = Packed([source for source, _ in pairs]).to(device)
    inputs = Packed([shift_right(target) for _, target in pairs]).to(device)
    targets = Packed([target for _, target in pairs]).to(device)
    logits = model(sources, inputs).float()
    losses = torch.nn.functional.cross_entropy(logits, targets.ids, reduction="none").cpu()
    return [-float(x.sum()) / len(x) ** length_penalty for x in losses.split(targets.lengths)]
