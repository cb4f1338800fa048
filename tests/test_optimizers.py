import copy

import pytest
import torch
from helpers.models import CPU, get_weights, make_examples, make_model, make_train_step
from helpers.optimizers import check_nonfinite_step_changes_nothing, check_update_against_reference

from t5lite.model import weights
from t5lite.training import optimizers
from t5lite.training.optimizers import OPTIMIZERS


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("multi_tensor", [False, True])
def test_update_matches_the_reference(name, multi_tensor, monkeypatch):
    monkeypatch.setattr(optimizers, "MAX_GROUP_ELEMENTS", 10_000)
    check_update_against_reference(name, CPU, multi_tensor)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("multi_tensor", [False, True])
def test_nonfinite_step_changes_nothing(name, multi_tensor):
    check_nonfinite_step_changes_nothing(name, CPU, multi_tensor)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_state_loads_into_another_memory_layout(name):
    model = make_model()
    saved, loaded = (make_train_step(model, optimizer=name, precision=p) for p in ("fp32", "bf16"))
    loaded.optimizer.multi_tensor = True
    saved.run(make_examples(), lr=0.01, step=0)
    loaded.model.load_state_dict(saved.model.state_dict())
    loaded.optimizer.load_state_dict(copy.deepcopy(saved.optimizer.state_dict()))
    pairs = list(zip(saved.model.parameters(), loaded.model.parameters(), strict=True))
    assert any(first.stride() != second.stride() for first, second in pairs)
    for first, second in pairs:
        second.grad.copy_(first.grad.normal_())
    for train_step in (saved, loaded):
        train_step.optimizer.step(*torch.tensor([0.01, 1.0, 0.0]))
    torch.testing.assert_close(get_weights(loaded.model), get_weights(saved.model))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_scaled_adamw_clips_and_scales_by_each_published_tensor(precision):
    model = make_model()
    model.encoder.layers[0].self_attention.qkv.linear.weight.data[:32] *= 0.1  # the queries
    train_step = make_train_step(model, precision=precision, clip=0.05)
    assert train_step.run(make_examples(), lr=0.01, step=0).wait().gradient_norm > 0.1
    first_moments = [state["exp_avg"] for state in train_step.optimizer.state]
    assert torch.nn.utils.get_total_norm(first_moments) == pytest.approx(0.2 * 0.05, rel=1e-3)
    before, after = (
        weights.to_hf_state_dict(each.named_parameters(), model.config)
        for each in (model, train_step.model)
    )
    for key, tensor in before.items():
        rms = tensor.square().mean().sqrt().item()
        assert (after[key] - tensor).abs().max().item() == pytest.approx(0.01 * rms, rel=0.01)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_learns_in_16_bits(name):
    train_step = make_train_step(make_model(), precision="bf16", weight_copies=True, optimizer=name)
    examples = make_examples((5, 6, 7))
    losses = [train_step.run(examples, lr=0.02, step=step).wait().loss for step in range(25)]
    assert losses[-1] < 0.7 * losses[0]
