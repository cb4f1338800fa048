import random
import re
from dataclasses import replace

import pytest
import torch
from helpers.models import (
    BASE,
    CPU,
    LARGE,
    compute_gradient,
    make_examples,
    make_model,
    make_train_step,
)

from t5lite import T5, UserError
from t5lite.model.config import T5Config
from t5lite.training import memory
from t5lite.training.memory import MemoryPlanner, count_parameters

GPU = torch.device("cuda")
FLAN = T5Config(num_heads=6, feed_forward_proj="gated-gelu", tie_word_embeddings=False)


@pytest.mark.parametrize("config", [BASE, LARGE, FLAN])
def test_parameter_count(config):
    with torch.device("meta"):
        expected = sum(parameter.numel() for parameter in T5(config).parameters())
    assert count_parameters(config) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "config, budget, optimizer",
    [(BASE, 8, "scaled-adamw"), (BASE, 4, "adafactor"), (LARGE, 8, "adafactor")],
)
def test_first_optimizer_that_fits_is_chosen(config, budget, optimizer):
    assert MemoryPlanner(config, 256, CPU, "bf16", budget).choose(None).optimizer == optimizer


def test_large_budget_gives_the_fastest_plan():
    plan = MemoryPlanner(BASE, 256, CPU, "bf16", 64).choose(None)
    assert (plan.checkpointed_layers, plan.weight_copies) == (0, True)
    assert plan.loss_chunk_tokens == plan.microbatch_tokens


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_8_gib_gpu_prefers_smaller_microbatches_to_recomputation(precision):
    plan = MemoryPlanner(BASE, 256, GPU, precision, 8).choose(None)
    assert (plan.optimizer, plan.checkpointed_layers, plan.weight_copies) == (
        "scaled-adamw",
        0,
        True,
    )


@pytest.mark.parametrize("seed", range(6))
def test_error_names_the_minimum_budget(seed):
    rng = random.Random(seed)
    config, precision = rng.choice([BASE, LARGE, FLAN]), rng.choice(["fp32", "bf16"])
    planner = MemoryPlanner(config, rng.randint(20, 600), rng.choice([CPU, GPU]), precision, 0.5)
    optimizer = rng.choice([None, "adamw"])
    with pytest.raises(UserError) as error:
        planner.choose(optimizer)
    minimum = float(re.findall(r"--memory ([\d.]+)", str(error.value))[0])
    assert (
        replace(planner, budget_gib=minimum).choose(optimizer).microbatch_tokens
        >= planner.max_length
    )
    with pytest.raises(UserError):
        replace(planner, budget_gib=minimum - 0.1).choose(optimizer)


@pytest.mark.parametrize("limit, maximum", [("max", 8), (str(2 * memory.GIB), 1.8)])
def test_default_budget_respects_a_container_limit(monkeypatch, tmp_path, limit, maximum):
    (tmp_path / "memory.max").write_text(limit + "\n")
    monkeypatch.setattr(memory, "CONTAINER_LIMIT_PATH", tmp_path / "memory.max")
    assert 0 < memory.get_default_budget(CPU) <= maximum


@pytest.mark.parametrize("budget, trim_count", [(0.1, 8), (1000, 0)])
def test_heap_is_trimmed_between_layers_only_near_the_budget(monkeypatch, budget, trim_count):
    train_step, calls = make_train_step(make_model(), checkpointed_layers=2, budget_gib=budget), []
    monkeypatch.setattr(memory, "trim_heap", lambda: calls.append(1))
    compute_gradient(train_step, make_examples([10]))
    assert len(calls) == trim_count  # four layers, forward and backward
