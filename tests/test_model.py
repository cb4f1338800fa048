"""The model's parity with transformers, its attention masks and embedding resizing."""

import random
from dataclasses import replace

import pytest
import torch
from helpers.logits import compute_logits, compute_transformers_logits
from helpers.models import TINY
from transformers import T5ForConditionalGeneration

from t5lite import T5, Tokenizer
from t5lite.model import weights
from t5lite.model.layout import Packed

FLAN_CONFIG = replace(
    TINY, feed_forward_proj="gated-gelu", tie_word_embeddings=False, scale_decoder_outputs=False
)
PAIRS = [
    ("translate English to German: The old bridge is closed.", "Die alte Brücke ist gesperrt."),
    ("Yes", "Ja"),
    ("Count with me: " + "one, two and three; " * 22, "eins, zwei und drei; " * 20),
]


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_logits_and_gradients_match_transformers(name):
    encode = Tokenizer.from_pretrained(name).encode
    examples = [(encode(source), encode(target)) for source, target in PAIRS]
    labels = torch.tensor([token for _, target in examples for token in target])
    model, reference = T5.from_pretrained(name), T5ForConditionalGeneration.from_pretrained(name)
    actual, expected = (
        compute_logits(model, examples),
        compute_transformers_logits(reference, examples),
    )
    assert (actual - expected).abs().max() < 1e-5 * (expected.max() - expected.min())

    for output in (actual, expected):
        torch.nn.functional.cross_entropy(output, labels).backward()
    named_gradients = ((name, parameter.grad) for name, parameter in model.named_parameters())
    gradients = weights.to_hf_state_dict(named_gradients, model.config)
    assert gradients.keys() == dict(reference.named_parameters()).keys()
    for key, parameter in reference.named_parameters():
        assert (gradients[key] - parameter.grad).norm() < 1e-3 * parameter.grad.norm(), key


@pytest.mark.parametrize("config", [TINY, FLAN_CONFIG, replace(TINY, num_decoder_layers=3)])
def test_saved_model_loads_in_t5lite_and_transformers(config, tmp_path):
    torch.manual_seed(0)
    model = T5(config).eval()
    for stack in (model.encoder, model.decoder):
        stack.position.weight.data.normal_()
    model.grow(32_300, {32_100: {5: 0.5, 6: 0.5}})
    model.save(tmp_path)
    rng = random.Random(0)
    examples = [
        tuple(rng.choices(range(2, 32_300), k=rng.randint(1, 40)) for _ in range(2))
        for _ in range(6)
    ]
    expected = compute_logits(model, examples)
    assert torch.equal(compute_logits(T5.from_pretrained(tmp_path), examples), expected)
    reference = T5ForConditionalGeneration.from_pretrained(tmp_path)
    torch.testing.assert_close(
        compute_transformers_logits(reference, examples), expected, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("seed", range(5))
def test_logits_are_independent_of_other_sentences_and_later_tokens(seed):
    torch.manual_seed(seed)
    rng, model = random.Random(seed), T5(TINY).eval()
    sources, targets = (
        [rng.choices(range(500), k=rng.randint(2, 30)) for _ in range(4)] for _ in range(2)
    )
    batched = model(Packed(sources), Packed(targets)).split(list(map(len, targets)))
    for source, target, expected in zip(sources, targets, batched, strict=True):
        unbatched = model(Packed([source]), Packed([target[:-1]]))
        torch.testing.assert_close(unbatched, expected[:-1], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("config", [TINY, FLAN_CONFIG])
def test_repeated_embedding_resize_preserves_and_initializes_rows(config):
    model = T5(config)
    original_weights = [model.embedding.weight.detach().clone(), model.head.weight.detach().clone()]
    model.grow(32_105, {token: {token - 32_000: 0.5, 7: 0.5} for token in range(32_100, 32_105)})
    model.grow(32_155, {token: {} for token in range(32_105, 32_154)} | {32_154: {32_100: 1.0}})
    for original, resized in zip(
        original_weights, [model.embedding.weight, model.head.weight], strict=True
    ):
        assert len(resized) == model.config.vocab_size >= 32_155
        assert torch.equal(resized[:32_100], original[:32_100])
        torch.testing.assert_close(resized[32_100], (original[100] + original[7]) / 2)
        torch.testing.assert_close(resized[32_154], resized[32_100])
        for row in (32_105, 32_153, -1):
            torch.testing.assert_close(resized[row], resized[:32_105].mean(0))
    assert (model.head.weight is model.embedding.weight) == config.tie_word_embeddings
    assert compute_logits(model).shape[1] == model.config.vocab_size
