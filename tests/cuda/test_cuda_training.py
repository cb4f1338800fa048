"""Graph replays of training steps, against the reference model on the CPU."""

import pytest
import torch
from helpers.logs import record_warnings
from helpers.models import (
    BASE,
    GATED,
    LARGE,
    RELU,
    assert_same_gradient,
    compute_gradient,
    compute_reference_gradient,
    get_weights,
    make_examples,
    make_model,
    make_train_step,
)
from helpers.optimizers import check_nonfinite_step_changes_nothing, check_update_against_reference

from t5lite import T5
from t5lite.decoding.options import SearchOptions
from t5lite.decoding.search import Searcher
from t5lite.model.config import END
from t5lite.runtime.device import GIB
from t5lite.runtime.distributed import DistributedContext
from t5lite.runtime.process import limit_cuda_memory
from t5lite.training.graphed_step import GraphedTrainStep
from t5lite.training.memory import MemoryPlanner
from t5lite.training.optimizers import OPTIMIZERS

STEPS = [make_examples([10, 100, 3, 40, 41] * (1 + seed % 3), seed) for seed in range(6)]


@pytest.mark.parametrize("config", [RELU, GATED])
@pytest.mark.parametrize("checkpointed_layers", [0, 4])
def test_replay_gives_the_reference_gradient(gpu, config, precision, checkpointed_layers):
    model, examples = make_model(config), make_examples([10, 250, 100, 3, 40, 41, 150, 90])
    options = {"precision": precision, "checkpointed_layers": checkpointed_layers}
    train_step = make_train_step(model, device=gpu, sample=STEPS, max_length=256, **options)
    expected = compute_reference_gradient(model, examples)
    assert_same_gradient(compute_gradient(train_step, examples), expected, 0.1)
    assert train_step.graphs.enabled


def test_replay_in_fp32_gives_the_reference_gradient(gpu):
    model = make_model()
    train_step = make_train_step(model, device=gpu, sample=STEPS[1:], microbatch_tokens=256)
    expected = compute_reference_gradient(model, STEPS[2])
    assert_same_gradient(compute_gradient(train_step, STEPS[2]), expected, 1e-3)


def test_replay_draws_new_dropout_masks_and_recomputes_the_same_ones(gpu):
    stored, recomputed = (
        make_train_step(make_model(), device=gpu, sample=STEPS, dropout=0.2, checkpointed_layers=n)
        for n in (0, 4)
    )
    results = [compute_gradient(stored, STEPS[0], step) for step in (1, 2)]
    assert results[0][0] != pytest.approx(results[1][0], rel=1e-5)
    assert_same_gradient(compute_gradient(recomputed, STEPS[0], 2), results[1], 1e-3)
    assert stored.graphs.enabled and recomputed.graphs.enabled


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer_matches_the_reference_and_skips_nonfinite_steps(gpu, name):
    check_update_against_reference(name, gpu, multi_tensor=True)
    check_nonfinite_step_changes_nothing(name, gpu, multi_tensor=True, sample=STEPS)


@pytest.mark.parametrize("name", ["scaled-adamw", "adafactor"])
def test_steps_learn_and_never_synchronize(gpu, precision, name):
    options = {"precision": precision, "optimizer": name, "weight_copies": True, "dropout": 0.1}
    train_step = make_train_step(make_model(), device=gpu, sample=STEPS, **options)
    first = train_step.run(STEPS[0], lr=0.02, step=0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = [train_step.run(STEPS[0], lr=0.02, step=step) for step in range(1, 30)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert results[-1].wait().loss < 0.9 * first.wait().loss and train_step.graphs.enabled


@pytest.mark.parametrize(
    "read", [torch.Tensor.item, lambda _: torch.cuda.current_stream().synchronize()]
)
def test_edit_that_cannot_be_captured_trains_eagerly(gpu, read):
    def train(is_edited):
        train_step = make_train_step(make_model(), device=gpu, sample=STEPS, dropout=0.1)
        forward = train_step.model.decoder.forward
        if is_edited:
            train_step.model.decoder.forward = lambda x, *rest: (read(x.sum()), forward(x, *rest))[
                1
            ]
        losses = [train_step.run(each, lr=1e-3, step=i).wait().loss for i, each in enumerate(STEPS)]
        assert train_step.graphs.enabled != is_edited
        return losses, get_weights(train_step.model)

    with record_warnings() as messages:
        actual = train(is_edited=True)
    assert len(messages) == 1 and "capture failed" in messages[0]
    torch.testing.assert_close(actual, train(is_edited=False), rtol=1e-3, atol=1e-3)


@pytest.fixture
def limit_memory(gpu):
    def limit(budget_gib):
        if torch.cuda.mem_get_info()[1] < (budget_gib - 0.5) * GIB:
            pytest.skip("this GPU is smaller than the budget")
        limit_cuda_memory(gpu, budget_gib)

    return limit


def train_full_microbatches(gpu, config, plan):
    with gpu:
        model = T5(config)
    examples = [([5] * 256, [6] * 256)] * (2 * plan.microbatch_tokens // 256)
    distributed = DistributedContext(gpu)
    train_step = GraphedTrainStep(
        model, plan, distributed, sample=[examples], max_length=256, dropout=0.1
    )
    assert train_step.run(examples, lr=1e-4, step=0).wait().applied
    assert train_step.graphs.enabled
    return train_step


@pytest.mark.parametrize("config, budget_gib", [(BASE, 8), (BASE, 4), (LARGE, 8)])
def test_plan_and_validation_fit_the_budget(gpu, limit_memory, config, budget_gib):
    limit_memory(budget_gib)
    planner = MemoryPlanner(config, 256, gpu, "fp16", budget_gib)
    plan = planner.choose(None)
    train_step = train_full_microbatches(gpu, config, plan)
    assert train_step.plan == plan
    options, token_budget = (
        SearchOptions(banned=[END], guarded=False, max_length=48),
        planner.get_search_token_budget(plan),
    )
    sources = [[5] * 8] * (token_budget // 56)
    searcher = Searcher(train_step.model.eval(), train_step.dtype)
    for _ in range(3):
        assert len(searcher.search(sources, options, token_budget)) == len(sources)
        searcher.graphs.release()
    assert train_step.run([([5], [6])], lr=1e-4, step=1).wait().applied


def test_out_of_memory_shrinks_the_graphs(gpu, limit_memory):
    limit_memory(6)
    plan = MemoryPlanner(BASE, 256, gpu, "fp16", 8).choose(None)
    assert train_full_microbatches(gpu, BASE, plan).plan.microbatch_tokens < plan.microbatch_tokens
