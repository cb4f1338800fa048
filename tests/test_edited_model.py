"""An edit to the model's source, or a hook on it, is what runs in training and in decoding."""

from dataclasses import replace

import pytest
import torch
from helpers.logs import record_warnings
from helpers.models import (
    CPU,
    GATED,
    PLAN,
    RELU,
    assert_same_gradient,
    compute_gradient,
    compute_reference_gradient,
    make_examples,
    make_model,
    make_train_step,
)
from torch import nn

from t5lite import T5
from t5lite.decoding.engine import Engine
from t5lite.decoding.options import SearchOptions
from t5lite.decoding.search import score_batch
from t5lite.kernels import convert, sparse
from t5lite.kernels.equivalence import is_unmodified
from t5lite.kernels.int8 import supports_int8
from t5lite.model.config import END
from t5lite.model.layers import DotProductAttention, FeedForward, NormLinear, RMSNorm
from t5lite.runtime.distributed import DistributedContext
from t5lite.training.step import TrainStep


def replace_activation(model, patch):
    for module in model.modules():
        if isinstance(module, FeedForward):
            module.activation = nn.Tanh()


def center_the_norm(model, patch):
    forward = RMSNorm.forward
    patch.setattr(
        RMSNorm, "forward", lambda self, x: forward(self, x - x.mean(-1, keepdim=True) * 9)
    )


def scale_the_queries(model, patch):
    forward = DotProductAttention.forward
    patch.setattr(DotProductAttention, "forward", lambda self, q, kv: forward(self, q / 8, kv))


def normalize_after_projection(model, patch):
    forward = NormLinear.forward
    patch.setattr(NormLinear, "forward", lambda self, x: forward(self, x).tanh() * 2)


def scale_only_the_last_layer(model, patch):
    forward = FeedForward.forward
    patch.setattr(
        FeedForward, "forward", lambda self, x: forward(self, x) * getattr(self, "gain", 1)
    )
    model.decoder.layers[-1].feed_forward.gain = 8


def cap_the_logits(model, patch):
    logits = T5.logits
    patch.setattr(T5, "logits", lambda self, hidden: 9 * logits(self, hidden).tanh())


def add_a_bias(model, patch):
    for layer in model.decoder.layers:
        layer.cross_attention.kv.bias = nn.Parameter(torch.randn(64))
        layer.feed_forward.down.bias = nn.Parameter(torch.randn(32))


def hook_modules(model, patch):
    layer = model.decoder.layers[1]
    layer.feed_forward.activation.register_forward_hook(lambda *call: call[2] * 5)
    layer.self_attention.attend.softmax.register_forward_pre_hook(lambda _, x: (x[0] * 2,))
    model.head.register_forward_hook(lambda *call: call[2] * 2)


EDITS = [
    replace_activation,
    center_the_norm,
    scale_the_queries,
    normalize_after_projection,
    scale_only_the_last_layer,
    cap_the_logits,
    add_a_bias,
    hook_modules,
]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("path", ["fp32", "bf16", "cuda kernels"])
def test_training_runs_the_edit(edit, path, monkeypatch):
    monkeypatch.setattr(sparse, "MAX_DENSITY", 1.0)  # a random model is dense
    model, examples = make_model(), make_examples([4, 9])
    unedited_loss, _ = compute_reference_gradient(model, examples)
    edit(model, monkeypatch)
    expected = compute_reference_gradient(model, examples)
    assert expected[0] != pytest.approx(unedited_loss, rel=1e-4)
    options = {"precision": path}
    if path == "cuda kernels":
        monkeypatch.setattr(convert, "uses_cuda_kernels", lambda device: True)
        options = {"sample": [examples]}
    actual = compute_gradient(make_train_step(model, **options), examples)
    assert_same_gradient(actual, expected, 0.3 if path == "bf16" else 1e-4)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("precision, tolerance", [("fp32", 1e-4), ("bf16", 0.1), ("int8", 0.1)])
def test_decoding_runs_the_edit(edit, precision, tolerance, monkeypatch):
    if precision == "int8" and not supports_int8(CPU):
        pytest.skip("needs AVX2")
    models = []
    for _ in range(2):
        monkeypatch.undo()
        models.append(make_model())
        edit(models[-1], monkeypatch)
    sources = [source for source, _ in make_examples()]
    engine = Engine(models[0], precision=precision, device="cpu")
    results = engine.search(sources, SearchOptions(2, guarded=False, max_length=6))
    pairs = [(s, h.ids + [END] * h.finished) for s, (h,) in zip(sources, results, strict=True)]
    expected = score_batch(models[1], pairs, 1.0)
    assert [h.score for (h,) in results] == pytest.approx(expected, abs=tolerance)


def test_an_edit_that_only_changes_the_gradient_or_training_is_detected(monkeypatch):
    module, forward = make_model().encoder.layers[0].feed_forward, FeedForward.forward
    assert is_unmodified(module)
    for edited in (
        lambda self, x: forward(self, x.detach()),
        lambda self, x: forward(self, x) * (2 if self.training else 1),
        lambda self, x: self.dropout(self.down(self.activation(self.up(x)))),
    ):
        monkeypatch.setattr(FeedForward, "forward", edited)
        assert not is_unmodified(module)


def test_a_gradient_hook_on_a_parameter_is_called():
    model = make_model()
    for weight in (model.head.weight, model.decoder.layers[0].feed_forward.down.weight):
        weight.register_hook(torch.zeros_like)
    train_step = TrainStep(model, replace(PLAN, precision="bf16"), DistributedContext(CPU))
    compute_gradient(train_step, make_examples())
    assert not model.head.weight.grad.any()
    assert [bool(layer.feed_forward.down.weight.grad.any()) for layer in model.decoder.layers] == [
        False,
        True,
    ]


def test_frozen_parameters_and_a_custom_dropout_rate_are_respected():
    model = make_model()
    model.encoder.requires_grad_(False)
    model.decoder.dropout.p = 0.5
    train_step = make_train_step(model, precision="bf16", optimizer="adamw", dropout=0.2)
    train_step.run(make_examples(), lr=0.1, step=0)
    assert (train_step.model.decoder.dropout.p, train_step.model.encoder.dropout.p) == (0.5, 0.2)
    for before, after in zip(model.parameters(), train_step.model.parameters(), strict=True):
        assert torch.equal(before, after) != before.requires_grad


@pytest.mark.parametrize("config", [RELU, GATED])
def test_only_an_edited_model_gets_a_message(config):
    with record_warnings() as messages:
        make_train_step(make_model(config))
        Engine(make_model(config), device="cpu")
        model = make_model(config)
        model.decoder.norm.register_forward_hook(lambda *_: None)
        make_train_step(model)
    assert len(messages) == 1 and "decoder.norm" in messages[0]
