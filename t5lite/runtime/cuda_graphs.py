"""CUDA graphs: a function's kernels are recorded once, then launched by one call, without Python.

A captured function must have fixed shapes, must not read a tensor's value on the host, and must
communicate only through tensors that it updates in place.
"""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import torch
from torch import Tensor

from t5lite.runtime.device import is_out_of_memory

logger = logging.getLogger(__name__)

Function = Callable[[], None]


class GraphRunner:
    """Captures graphs that share one memory pool, so they must never run concurrently.

    After a failed capture or a failed `verify`, `enabled` is False and callers run eagerly.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.enabled = device.type == "cuda"
        self._last_graph: torch.cuda.CUDAGraph | None = None  # a pool lives as long as its graphs

    def warm_up(self, function: Function) -> None:
        """Runs `function` eagerly on the capture stream: cuBLAS initializes on first use."""
        with self._use_capture_stream():
            function()

    def capture(self, function: Function) -> Function:
        """Returns the replay of `function`, or else `function` itself. Executes nothing."""
        if self.enabled:
            try:
                return self._record(function)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise
                # Ending a failed capture raises again, and the first error is the informative one.
                message = str(error.__context__ or error).partition("\n")[0]
            self.disable(f"capture failed ({message})")
        return function

    def capture_within_memory(self, function: Function) -> Function:
        """Like `capture`, for a caller that keeps no earlier replay. The allocator cannot free its
        cache during a capture, so after an out-of-memory error this frees it and tries again."""
        for _ in range(2):
            with suppress(torch.OutOfMemoryError):
                return self.capture(function)
            self.release()
        return function

    def verify(self, actual: Tensor, expected: Tensor, tolerance: float) -> None:
        """Disables graphs unless a replay's result is within a relative `tolerance` of eager's."""
        if not torch.allclose(actual, expected, rtol=tolerance, atol=1e-6, equal_nan=True):
            self.disable("a replay differs from the same step run eagerly")

    def disable(self, reason: str) -> None:
        if self.enabled:
            logger.warning(f"Continuing without CUDA graphs, which is slower: {reason}")
        self.enabled = False
        self.release()

    def release(self) -> None:
        """Frees the allocator's cache, and the pool if the caller has dropped its replays."""
        self._last_graph = None
        torch.cuda.empty_cache()

    def _record(self, function: Function) -> Function:
        # torch.cuda.graph would also synchronize and empty the allocator's cache.
        graph = torch.cuda.CUDAGraph()
        pool = self._last_graph.pool() if self._last_graph else torch.cuda.graph_pool_handle()
        with self._use_capture_stream(), _pause_garbage_collection():
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                function()
            finally:
                try:
                    graph.capture_end()
                except RuntimeError:
                    self._recover_from_invalid_capture(pool)
                    raise
        self._last_graph = graph
        return graph.replay

    def _recover_from_invalid_capture(self, pool: tuple[int, int]) -> None:
        """torch leaves its allocator and its random generator in capture mode."""
        with suppress(RuntimeError):  # newer releases have already done this part
            torch._C._cuda_endAllocateToPool(self._stream.device_index, pool)
            torch._C._cuda_releasePool(self._stream.device_index, pool)
        graph = torch.cuda.CUDAGraph()  # only a capture that succeeds resets the generator
        graph.capture_begin(capture_error_mode="thread_local")
        torch.zeros(1, device=self.device)
        graph.capture_end()

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self.device)

    @contextmanager
    def _use_capture_stream(self) -> Iterator[None]:
        if self.device.type != "cuda":
            yield
            return
        current = torch.cuda.current_stream(self.device)
        self._stream.wait_stream(current)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            current.wait_stream(self._stream)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Destroying an unreachable graph during a capture would invalidate the capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
