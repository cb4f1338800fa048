"""Each training kernel and layout against autograd on the reference model."""

import random
from dataclasses import replace

import pytest
import torch
from helpers.models import (
    GATED,
    RELU,
    TINY,
    assert_same_gradient,
    compute_gradient,
    compute_reference_gradient,
    get_weights,
    make_examples,
    make_model,
    make_train_step,
)

from t5lite import T5, Tokenizer, UserError
from t5lite.kernels import convert
from t5lite.kernels.dropout import POOL_SIZE, PooledDropout
from t5lite.kernels.sparse import CSRMatrix
from t5lite.training.loss_scaler import GROWTH_INTERVAL_STEPS
from t5lite.training.microbatch import get_max_length, split_into_microbatches


@pytest.mark.parametrize("config", [RELU, GATED])
@pytest.mark.parametrize("packed_rows", [False, True])
@pytest.mark.parametrize(
    "plan, tolerance",
    [
        ({}, 1e-4),
        ({"microbatch_tokens": 1}, 1e-4),
        ({"microbatch_tokens": 120, "loss_chunk_tokens": 7, "checkpointed_layers": 3}, 1e-4),
        ({"precision": "bf16", "weight_copies": True}, 0.1),
        ({"precision": "bf16", "checkpointed_layers": 4, "loss_chunk_tokens": 16}, 0.1),
        ({"precision": "fp16", "weight_copies": True}, 0.04),
    ],
)
def test_every_plan_and_layout_gives_the_reference_gradient(config, packed_rows, plan, tolerance):
    model, examples = make_model(config), make_examples()
    train_step = make_train_step(model, sample=[examples] if packed_rows else None, **plan)
    expected = compute_reference_gradient(model, examples)
    assert_same_gradient(compute_gradient(train_step, examples), expected, tolerance)


@pytest.mark.parametrize("seed", range(5))
def test_packed_rows_with_the_cuda_kernels_on_steps_unlike_the_sample(seed, monkeypatch):
    monkeypatch.setattr(convert, "uses_cuda_kernels", lambda device: True)
    rng, model = random.Random(seed), make_model()
    examples = make_examples([rng.randint(1, 200) for _ in range(rng.randint(1, 12))], seed)
    sample = [make_examples([rng.randint(1, 30) for _ in range(20)], seed) for _ in range(3)]
    train_step = make_train_step(model, sample=sample, max_length=200)
    expected = compute_reference_gradient(model, examples)
    assert_same_gradient(compute_gradient(train_step, examples), expected, 1e-4)


@pytest.mark.parametrize("precision, tolerance", [("bf16", 0.1), ("fp16", 0.03)])
def test_16_bit_gradient_of_the_published_t5_small(precision, tolerance):
    encode, model = Tokenizer.from_pretrained("small").encode, T5.from_pretrained("small")
    examples = [(encode("translate English to Portuguese: It is late."), encode("Já é tarde."))]
    actual, expected = (
        (loss, [torch.cat([gradient.flatten() for gradient in gradients])])
        for loss, gradients in (
            compute_gradient(
                make_train_step(model, precision=precision, loss_scale=256), examples, 1
            ),
            compute_reference_gradient(model, examples),
        )
    )
    assert_same_gradient(actual, expected, tolerance)


@pytest.mark.parametrize("plan", [{}, {"checkpointed_layers": 12, "microbatch_tokens": 16}])
def test_sparse_feed_forward_is_exact(plan, monkeypatch):
    encode, model = Tokenizer.from_pretrained("small").encode, T5.from_pretrained("small")
    texts = [("It is late.", "Já é tarde."), ("The dog sleeps under the bed.", "O cão dorme.")]
    examples = [(encode(source), encode(target)) for source, target in texts]
    calls, original = [], CSRMatrix.sampled_matmul
    monkeypatch.setattr(CSRMatrix, "sampled_matmul", lambda *a: calls.append(1) or original(*a))
    actual = compute_gradient(make_train_step(model, **plan), examples)
    assert len(calls) >= 10  # a random model is too dense to take this path
    assert_same_gradient(actual, compute_reference_gradient(model, examples), 1e-3)


@pytest.mark.parametrize("config, name", [(RELU, "down"), (GATED, "up.linear")])
def test_fp16_with_activations_above_1e5(config, name):
    model, examples = make_model(config), make_examples()
    feed_forward = model.encoder.layers[0].feed_forward
    feed_forward.get_submodule(name).weight.data *= 1e3
    feed_forward.up.norm.weight.data *= 300 if name == "down" else 1
    maxima = []
    with feed_forward.register_forward_hook(lambda *call: maxima.append(call[2].abs().max())):
        expected, _ = compute_reference_gradient(model, examples)
    assert maxima[0] > 1e5
    result = make_train_step(model, precision="fp16").run(examples, lr=0.01, step=0).wait()
    assert result.applied and result.loss == pytest.approx(expected, rel=1e-3)


def test_loss_scale_falls_until_the_gradient_is_finite_then_grows():
    model, examples = make_model(), make_examples()
    train_step = make_train_step(model, precision="fp16", loss_scale=2.0**30)
    initial, scale = get_weights(model), 2.0**30
    while (result := train_step.run(examples, lr=0.01, step=1).wait()).overflowed:
        assert not result.applied and result.loss_scale == (scale := scale / 4)
        assert all(map(torch.equal, get_weights(train_step.model), initial))
    assert result.applied and result.loss_scale == scale < 2**30
    expected = torch.nn.utils.get_total_norm(compute_reference_gradient(model, examples)[1])
    assert result.gradient_norm == pytest.approx(expected.item(), rel=0.01)
    train_step.loss_scaler.start_step(GROWTH_INTERVAL_STEPS - 1)
    assert train_step.loss_scaler.scale == 2 * scale


def test_checkpointed_layers_recompute_the_same_dropout_masks():
    model, examples = make_model(), make_examples()
    actual, expected = (
        compute_gradient(make_train_step(model, dropout=0.2, checkpointed_layers=count), examples)
        for count in (4, 0)
    )
    assert_same_gradient(actual, expected, 1e-5)
    assert actual[0] != pytest.approx(compute_reference_gradient(model, examples)[0], rel=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("size", [1 << 20, POOL_SIZE * 2 + 5])
def test_pooled_dropout_has_dropouts_statistics(dtype, size):
    torch.manual_seed(0)
    dropout, x = PooledDropout(0.1, dtype), torch.ones(size, requires_grad=True)
    first, second = dropout(x), dropout(x)
    assert first.double().mean().item() == pytest.approx(1, abs=1e-3)
    assert (first == 0).double().mean().item() == pytest.approx(0.1, abs=3e-3)
    assert ((first == 0) & (second == 0)).double().mean().item() == pytest.approx(0.01, abs=1e-3)
    first.sum().backward()
    assert torch.equal(x.grad, first)
    assert dropout.eval()(x) is x


@pytest.mark.parametrize("packed_rows", [False, True])
def test_out_of_memory_step_is_redone_and_the_smaller_size_is_kept(packed_rows):
    model, examples = make_model(), make_examples([100, *range(10, 26)])
    train_step = make_train_step(model, sample=[examples] if packed_rows else None)
    token_counts, failures = [], []

    def fail_on_large_microbatch(module, arguments):
        token_counts.append(len(arguments[0]))
        if token_counts[-1] > 110:
            failures.append(1)
            torch.empty(1 << 60, dtype=torch.uint8)

    train_step.model.decoder.register_forward_pre_hook(fail_on_large_microbatch)
    expected = compute_reference_gradient(model, examples)
    assert_same_gradient(compute_gradient(train_step, examples), expected, 1e-4)
    assert failures
    failures.clear()
    assert_same_gradient(compute_gradient(train_step, examples), expected, 1e-4)
    assert not failures and train_step.plan.microbatch_tokens < 1024


def test_out_of_memory_at_the_smallest_size_is_a_user_error():
    train_step = make_train_step(make_model())
    train_step.model.decoder.register_forward_pre_hook(lambda *_: torch.empty(1 << 58))
    with pytest.raises(UserError, match="microbatch_tokens=16"):
        compute_gradient(train_step, make_examples())


@pytest.mark.parametrize("seed", range(10))
def test_microbatches_hold_every_example_once_within_the_limit(seed):
    rng = random.Random(seed)
    examples = make_examples([rng.randint(1, 200) for _ in range(rng.randint(1, 80))], seed)
    groups = split_into_microbatches(examples, max_tokens := rng.randint(200, 2000))
    assert sorted(sum(groups, [])) == sorted(examples)
    assert all(len(group) * max(map(get_max_length, group)) <= max_tokens for group in groups)


def test_sampled_head_gradient_is_unbiased():
    model, examples = make_model(replace(GATED, vocab_size=8192)), make_examples((5, 9))
    model.head.weight.data *= 8  # so that a few tokens are likely, and most are not
    train_step = make_train_step(model, head_gradient="sampled")
    loss, expected = compute_reference_gradient(model, examples)
    samples = [compute_gradient(train_step, examples, step) for step in range(64)]
    assert all(each == pytest.approx(loss, rel=1e-5) for each, _ in samples)
    by_parameter = zip(*(gradients for _, gradients in samples), strict=True)
    for gradients, reference in zip(by_parameter, expected, strict=True):
        mean_error = (sum(gradients) / len(samples) - reference).norm()
        assert mean_error < 0.4 * (gradients[0] - reference).norm() < 0.04 * reference.norm()


@pytest.mark.parametrize(
    "plan, tolerance",
    [
        ({"microbatch_tokens": 1, "loss_chunk_tokens": 7}, 1e-4),
        ({"precision": "bf16", "weight_copies": True}, 0.1),
    ],
)
def test_sampled_head_gradient_is_the_same_for_every_plan(plan, tolerance):
    model, examples = make_model(replace(TINY, vocab_size=4096)), make_examples()
    actual, expected = (
        compute_gradient(make_train_step(model, head_gradient="sampled", **fields), examples, 3)
        for fields in (plan, {})
    )
    assert_same_gradient(actual, expected, tolerance)
