"""What a CUDA graph needs of a step, and the fallback when graphs fail, checked without a GPU."""

from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch
from helpers.graphs import EmulatedGraph
from helpers.logs import record_warnings
from helpers.models import GATED, get_weights, make_examples, make_model, make_train_step
from helpers.search import make_varied
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from t5lite.decoding.beam import BeamSearch
from t5lite.decoding.encoding import encode_sources
from t5lite.decoding.kv_cache import KVCache
from t5lite.decoding.options import SearchOptions
from t5lite.decoding.search import Searcher
from t5lite.kernels.convert import convert_for_inference
from t5lite.runtime.cuda_graphs import GraphRunner
from t5lite.training import optimizers
from t5lite.training.optimizers import OPTIMIZERS

pytestmark = pytest.mark.skipif(torch.__version__ < "2.15", reason="older meta kernels are missing")
META = torch.device("meta")
META_READ_ERROR = "meta tensors"


class OperatorLog(TorchDispatchMode):
    """Each operator with its tensors' shapes and its scalar arguments, which a graph freezes."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        def describe(tensor):
            value = tensor.tolist() if tensor.is_cpu else None  # a host tensor is frozen too
            return tensor.shape, tensor.stride(), tensor.dtype, value

        self.calls.append(str((operator, tree_map_only(torch.Tensor, describe, (args, kwargs)))))
        return operator(*args, **kwargs or {})


@contextmanager
def log_captured_functions(monkeypatch):
    """Logs the operators of each call that a graph's replay would stand for."""
    logs = []

    def wrap(function):
        def run():
            with OperatorLog() as log:
                function()
            logs.append(log.calls)

        return run

    def capture(self, update, microbatches):
        return wrap(update), {shape: wrap(function) for shape, function in microbatches.items()}

    monkeypatch.setattr("t5lite.training.graphed_step.GraphedTrainStep._capture", capture)
    yield logs


def trace_two_training_steps(monkeypatch, modify=lambda train_step: None, **options):
    """The operators of two steps whose examples, learning rates and token counts differ."""
    monkeypatch.setattr(optimizers, "compute_lr_scale", lambda tensor: 0.5)  # reads the weights
    steps = [make_examples([20, 21, 5], seed=1), make_examples([7, 30, 8, 3], seed=2)]
    sample = [make_examples([20] * 12, seed=3)]
    train_step = make_train_step(make_model(), device=META, sample=sample, dropout=0.1, **options)
    assert train_step.optimizer.state
    modify(train_step)
    with log_captured_functions(monkeypatch) as logs:
        for step, examples in enumerate(steps, 1):
            train_step.host_lr = 0.01 / step
            train_step.compute_gradient(examples, lr=train_step.host_lr, step=step)
            train_step._apply_gradient()
    assert len(logs) == 4  # a microbatch and an update, twice
    return logs[:2], logs[2:]


@pytest.mark.parametrize(
    "options",
    [
        {"precision": "bf16", "weight_copies": True},
        {"precision": "fp16", "optimizer": "adafactor", "checkpointed_layers": 3},
        {"optimizer": "adamw"},
    ],
)
def test_training_steps_dispatch_identical_operators_with_no_host_read(monkeypatch, options):
    first, second = trace_two_training_steps(monkeypatch, **options)
    assert first == second and len(first[0]) > 500


def test_a_planted_item_call_is_detected(monkeypatch):
    def plant(train_step):
        train_step.model.decoder.register_forward_hook(lambda *call: call[2].sum().item())

    with pytest.raises(RuntimeError, match=META_READ_ERROR):
        trace_two_training_steps(monkeypatch, plant)


def test_a_planted_python_learning_rate_is_detected(monkeypatch):
    def plant(train_step):
        step = train_step.optimizer.step
        train_step.optimizer.step = lambda lr, *others: step(train_step.host_lr, *others)

    first, second = trace_two_training_steps(monkeypatch, plant)
    assert first[0] == second[0] and first[1] != second[1]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer_launch_count_is_independent_of_depth(monkeypatch, name):
    def count_launches(layer_count):
        config = replace(GATED, num_layers=layer_count)
        optimizer = make_train_step(make_model(config), device=META, optimizer=name).optimizer
        assert optimizer.state
        with OperatorLog() as log:
            optimizer.step(*torch.zeros(3, device=META))
        return sum("empty_like" not in call for call in log.calls)

    monkeypatch.setattr(optimizers, "compute_lr_scale", lambda tensor: 0.5)
    assert count_launches(2) == count_launches(8)


def trace_decoding_steps(sources, options, modify=lambda model: None):
    model = make_model()
    convert_for_inference(model, META, "fp16")
    modify(model)
    with torch.no_grad():
        memory = encode_sources(model, sources, static=True, kv_dtype=torch.float16)
        search = BeamSearch(model, sources, KVCache(memory, options.beam), options)
        search.resize(None, 16)
        search.cache.resize(None, 16 * options.beam)
        logs = []
        for _ in range(2):
            with OperatorLog() as log:
                search.step()
            logs.append(log.calls)
    return logs


@pytest.mark.parametrize("beam", [1, 4])
def test_decoding_steps_dispatch_identical_operators_with_no_host_read(beam):
    options = SearchOptions(beam, banned=[0, 2])
    batches = [[5] * 16, [6, 7]], [[8, 9, 10] * 3, [11] * 12]
    logs = [log for sources in batches for log in trace_decoding_steps(sources, options)]
    assert all(log == logs[0] for log in logs) and len(logs[0]) > 100
    with pytest.raises(RuntimeError, match=META_READ_ERROR):
        trace_decoding_steps(
            batches[0],
            options,
            lambda model: model.head.register_forward_hook(lambda *call: call[2].max().item()),
        )


def install_fake_graphs(runner, fault, faulty_index):
    """A graph is the function itself, except that the one at `faulty_index` has the `fault`."""
    functions = []

    def record(function):
        functions.append(function)
        if len(functions) - 1 != faulty_index:
            return function
        if fault == "capture":
            raise RuntimeError("operation not permitted when stream is capturing")
        return (lambda: None) if fault == "no-op" else (lambda: (function(), function()))

    runner.enabled, runner._record = True, record
    return functions


@pytest.mark.parametrize("fault", [None, "capture", "no-op", "double"])
@pytest.mark.parametrize("graph", ["microbatch", "update"])
@pytest.mark.parametrize("optimizer", ["scaled-adamw", "adafactor"])
def test_training_falls_back_with_one_message_and_the_same_result(fault, graph, optimizer):
    steps = [make_examples(seed=seed) for seed in range(3)]
    options = {"optimizer": optimizer, "precision": "fp16", "weight_copies": True, "dropout": 0.1}
    eager, graphed = (make_train_step(make_model(), sample=steps, **options) for _ in range(2))
    expected = [eager.run(each, lr=0.01, step=step).wait() for step, each in enumerate(steps)]
    faulty_index = 0 if graph == "microbatch" else len(eager.packer.shapes)
    install_fake_graphs(graphed.graphs, fault, faulty_index if fault else None)
    with record_warnings() as messages:
        actual = [graphed.run(each, lr=0.01, step=step).wait() for step, each in enumerate(steps)]
    assert actual == expected
    assert all(map(torch.equal, get_weights(graphed.model), get_weights(eager.model)))
    assert len(messages) == bool(fault) and graphed.graphs.enabled == (not fault)


@pytest.mark.parametrize(
    "fault, index", [(None, None), ("capture", 0), ("capture", 2), ("no-op", 0), ("double", 0)]
)
def test_search_falls_back_with_one_message_and_the_same_result(fault, index):
    model, options = make_varied(make_model(GATED)), SearchOptions(3, 3, max_length=40)
    sources = [source for source, _ in make_examples()]
    eager, graphed = Searcher(model), Searcher(model)
    eager.static = graphed.static = True
    install_fake_graphs(graphed.graphs, fault, index)
    with record_warnings() as messages:
        for _ in range(2):
            assert graphed.search_batch(sources, options) == eager.search_batch(sources, options)
    assert len(messages) == bool(fault) and graphed.graphs.enabled == (not fault)


def test_out_of_memory_during_capture_leaves_graphs_enabled():
    def record(function):
        raise torch.OutOfMemoryError

    runner = GraphRunner(META)
    runner.enabled, runner._record = True, record
    with pytest.raises(torch.OutOfMemoryError):
        runner.capture(lambda: None)
    assert runner.capture_within_memory(print) is print and runner.enabled


def install_emulated_graphs(runner):
    runner.enabled, runner._record = True, lambda function: EmulatedGraph(function).replay


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_emulated_replays_train_like_eager_steps(optimizer):
    steps = [make_examples([5, 9, 30][: 1 + seed % 3], seed) for seed in range(5)]
    options = {"optimizer": optimizer, "precision": "fp16", "weight_copies": True}
    results = []
    for is_graphed in (False, True):
        train_step = make_train_step(make_model(), sample=steps, loss_scale=2.0**24, **options)
        train_step.optimizer.multi_tensor, train_step.model.embedding.sparse = True, False
        if is_graphed:
            install_emulated_graphs(train_step.graphs)
        results.append(
            [
                train_step.run(each, lr=0.01 / n, step=n).wait()
                for n, each in enumerate(steps * 2, 1)
            ]
        )
    assert train_step.graphs.enabled and repr(results[0]) == repr(results[1])  # NaN != NaN
    assert {result.overflowed for result in results[1]} == {False, True}


@pytest.mark.parametrize("beam", [1, 3])
def test_emulated_replays_search_like_eager_steps(beam):
    model, sources = make_varied(make_model(GATED)), [source for source, _ in make_examples()]
    options = SearchOptions(beam, beam, banned=[0, 2], max_length=40)
    eager, graphed = Searcher(model), Searcher(model)
    eager.static = graphed.static = True
    install_emulated_graphs(graphed.graphs)
    assert graphed.search_batch(sources, options) == eager.search_batch(sources, options)
    assert graphed.graphs.enabled
