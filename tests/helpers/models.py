"""Model configs, random models and examples, and the reference gradient."""

import copy
import random
from dataclasses import replace

import pytest
import torch

from t5lite import T5
from t5lite.model.config import T5Config
from t5lite.runtime.distributed import DistributedContext
from t5lite.training.graphed_step import GraphedTrainStep
from t5lite.training.memory import MemoryPlan
from t5lite.training.microbatch import collate
from t5lite.training.step import TrainStep

CPU = torch.device("cpu")
TINY = T5Config(d_model=32, d_kv=8, d_ff=64, num_heads=4, num_layers=2, num_decoder_layers=2)
BASE = T5Config(d_model=768, d_ff=3072, num_heads=12, num_layers=12, num_decoder_layers=12)
LARGE = T5Config(d_model=1024, d_ff=4096, num_heads=16, num_layers=24, num_decoder_layers=24)
RELU = replace(TINY, vocab_size=256)
GATED = replace(RELU, feed_forward_proj="gated-gelu", tie_word_embeddings=False)
PLAN = MemoryPlan("fp32", "scaled-adamw", 1024, 0, 1024, weight_copies=False)


def make_examples(target_lengths=(10, 100, 3, 40, 41), seed=0):
    rng = random.Random(seed)
    lengths = [(rng.randint(1, 50), length) for length in target_lengths]
    return [tuple(rng.choices(range(2, 256), k=length) for length in pair) for pair in lengths]


def make_model(config=RELU):
    torch.manual_seed(0)
    model = T5(config).eval()
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)  # norms and biases start constant
    return model


def make_train_step(model, *, device=CPU, sample=None, max_length=100, **options):
    """On a copy of `model`; with a `sample`, on packed rows. `options` may hold plan fields."""
    plan = replace(PLAN, **{name: options.pop(name) for name in vars(PLAN) if name in options})
    arguments = copy.deepcopy(model), plan, DistributedContext(device)
    if sample is None:
        return TrainStep(*arguments, **options)
    return GraphedTrainStep(*arguments, sample=sample, max_length=max_length, **options)


def compute_reference_gradient(model, examples):
    """The mean loss and each parameter's gradient, by autograd on the unconverted model."""
    model = copy.deepcopy(model).cpu()
    source, target, labels = collate(examples, CPU)
    loss = torch.nn.functional.cross_entropy(model(source, target), labels)
    loss.backward()
    return loss.item(), [parameter.grad for parameter in model.parameters()]


def compute_gradient(train_step, examples, step=0):
    train_step.compute_gradient(examples, lr=0.0, step=step)
    loss = train_step._loss_sum.item() / sum(len(target) for _, target in examples)
    scale = train_step.loss_scaler.scale.item()
    return loss, [parameter.grad.cpu() / scale for parameter in train_step.model.parameters()]


def assert_same_gradient(actual, expected, tolerance):
    assert actual[0] == pytest.approx(expected[0], rel=tolerance / 10)
    for index, (gradient, reference) in enumerate(zip(actual[1], expected[1], strict=True)):
        assert (gradient - reference).norm() <= tolerance * reference.norm(), index


def get_weights(model):
    return [parameter.detach().cpu().clone() for parameter in model.parameters()]
