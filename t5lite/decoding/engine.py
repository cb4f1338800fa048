"""A model converted for fast inference on one device, with its batching and its worker threads."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from t5lite.decoding.batching import get_kv_bytes_per_token, map_batches, split_into_batches
from t5lite.decoding.options import PRECISIONS, Hypothesis, SearchOptions
from t5lite.decoding.search import MAX_CPU_BEAMS, Searcher, count_cached_tokens, score_batch
from t5lite.errors import UserError
from t5lite.kernels.convert import convert_for_inference
from t5lite.kernels.int8 import supports_int8
from t5lite.model.layers import DotProductAttention
from t5lite.model.t5 import T5
from t5lite.runtime.device import DTYPES, get_free_cuda_bytes, select_device, select_precision

MAX_CPU_CACHE_BYTES = 2**31  # of keys and values, if every translation ran to its length limit
MAX_SCORED_TOKENS = 2048  # in a batch of forced scoring, each with a row of logits
MAX_WORKERS = 4  # more would contend for the GIL; each gets more cores instead
MIN_WORKER_TOKENS = 2000  # a smaller job is not worth splitting


class Engine:
    """Converts `model` in place. Any number of threads may then call the engine."""

    def __init__(
        self,
        model: T5,
        *,
        precision: str = "auto",
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.device = select_device(device)
        self.precision = resolve_precision(precision, self.device)
        self.thread_count = threads or torch.get_num_threads()
        self.worker_count = min(self.thread_count, MAX_WORKERS) if self.device.type == "cpu" else 1
        self.model = model
        convert_for_inference(model, self.device, self.precision)
        self._kv_dtype = DTYPES.get(self.precision, torch.float32)
        # Reading keys and values dominates attention, and fp16 rounds less than int8 already has.
        # Only the kernel reads them in another precision than its queries'.
        if self.precision == "int8" and DotProductAttention not in map(type, model.modules()):
            self._kv_dtype = torch.float16
        self._lock = threading.Lock()  # a job takes every core and the whole memory budget
        self._searcher = Searcher(model, self._kv_dtype)

    def search(
        self, sources: Sequence[list[int]], options: SearchOptions
    ) -> list[list[Hypothesis]]:
        """Each source's best translations."""
        token_budget = self._get_token_budget()
        if self.worker_count > 1:  # splits a small job, so that every worker gets a batch
            total = sum(count_cached_tokens(source, options) for source in sources)
            per_worker = total * 5 // 4 // self.worker_count
            token_budget = min(token_budget, max(MIN_WORKER_TOKENS, per_worker))
        batches = self._searcher.split_sources(sources, options, token_budget)
        return self._run(partial(self._searcher.search_batch, options=options), sources, batches)

    def score(
        self,
        sources: Sequence[list[int]],
        targets: Sequence[list[int]],
        length_penalty: float = 1.0,
    ) -> list[float]:
        """The search's score for each target. Like a source, a target ends with the end token."""
        pairs = list(zip(sources, targets, strict=True))
        sizes = [max(map(len, pair)) for pair in pairs]
        batches = split_into_batches(sizes, MAX_SCORED_TOKENS // self.worker_count, MAX_CPU_BEAMS)
        score = partial(score_batch, self.model, length_penalty=length_penalty)
        return self._run(score, pairs, batches)

    def _get_token_budget(self) -> int:
        """The tokens whose keys and values one worker may hold."""
        is_cuda = self.device.type == "cuda"
        cache_bytes = get_free_cuda_bytes(self.device) * 2 // 3 if is_cuda else MAX_CPU_CACHE_BYTES
        token_bytes = get_kv_bytes_per_token(self.model.config, self._kv_dtype)
        return cache_bytes // self.worker_count // token_bytes

    def _run[Item, Result](
        self,
        function: Callable[[list[Item]], list[Result]],
        items: Sequence[Item],
        batches: list[list[int]],
    ) -> list[Result]:
        """A step's operators are too small to parallelize, so CPU workers take whole batches."""
        function = torch.inference_mode()(function)
        with self._lock:
            if self.device.type != "cpu":
                return map_batches(function, items, batches)
            worker_count = max(1, min(self.worker_count, len(batches)))
            previous_thread_count = torch.get_num_threads()
            initializer = partial(set_worker_thread_count, self.thread_count // worker_count)
            pool = ThreadPoolExecutor(worker_count, "t5lite", initializer)
            self._searcher.cancelled.clear()
            try:
                return map_batches(function, items, batches, pool.map)
            finally:  # after Ctrl-C or an error, the other workers stop at their next step
                self._searcher.cancelled.set()
                pool.shutdown(cancel_futures=True)
                torch.set_num_threads(previous_thread_count)


def set_worker_thread_count(count: int) -> None:
    torch.get_num_threads()  # else torch's lazy initialization would undo the next line
    torch.set_num_threads(count)


def resolve_precision(name: str, device: torch.device) -> str:
    if name not in PRECISIONS:
        raise UserError(f"the precision must be one of {', '.join(PRECISIONS)}, not {name}")
    if name == "auto":
        return "int8" if supports_int8(device) else select_precision(device)
    if name == "int8" and not supports_int8(device):
        raise UserError("int8 runs only on an x86 CPU with AVX2: choose another precision")
    return name
