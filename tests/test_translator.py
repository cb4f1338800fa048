"""The translator with a real model and engine."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from transformers import AutoTokenizer, T5ForConditionalGeneration

from t5lite import T5, Tokenizer, Translator
from t5lite.checkpoint.resolve import resolve_checkpoint
from t5lite.decoding.engine import Engine

GERMAN_PREFIX = "translate English to German: "
SENTENCES = ["The house is small.", "We will travel to the coast next week.", "Who is she?"]


@pytest.fixture(scope="module")
def german_translator():
    return Translator.from_pretrained("small", prefix=GERMAN_PREFIX, precision="fp32", device="cpu")


def test_raw_output_and_scores_match_transformers(german_translator):
    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = T5ForConditionalGeneration.from_pretrained("google-t5/t5-small")
    inputs = tokenizer(GERMAN_PREFIX + SENTENCES[1], return_tensors="pt")
    expected = model.generate(
        **inputs,
        num_beams=4,
        num_return_sequences=4,
        max_new_tokens=50,
        return_dict_in_generate=True,
        output_scores=True,
    )
    ((texts, scores),) = [
        zip(*candidates, strict=True)
        for candidates in german_translator.n_best(SENTENCES[1:2], 4, raw=True)
    ]
    assert list(texts) == tokenizer.batch_decode(expected.sequences, skip_special_tokens=True)
    assert scores == pytest.approx(expected.sequences_scores.tolist(), abs=1e-4)
    assert german_translator.translate(SENTENCES[1:2]) == [texts[0]]


def test_translation_preserves_protected_spans(german_translator):
    line = "  - Call ${user.name} at https://example.org/a_b?x=1. The house has 10⁶ cells 😀"
    (output,) = german_translator.translate([line])
    assert output.startswith("  - ") and "Haus" in output
    for span in ("${user.name}", "https://example.org/a_b?x=1", "10⁶", "😀"):
        assert output.count(span) == 1


@pytest.mark.parametrize("beam", [1, 4])
def test_translation_is_independent_of_batch(german_translator, beam):
    long_sentence = "the old man walked slowly along the river with his small dog, and " * 14
    batched = german_translator.translate([long_sentence, *SENTENCES], beam=beam)[1:]
    assert batched == [
        german_translator.translate([sentence], beam=beam)[0] for sentence in SENTENCES
    ]


def test_repetition_in_source_is_preserved(german_translator):
    assert (
        german_translator.translate(["No, no, no, no, no, no!"], beam=1)[0].lower().count("nein")
        >= 5
    )


def test_translator_is_thread_safe(german_translator):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda text: german_translator.translate([text])[0], SENTENCES * 2))
    assert results == german_translator.translate(SENTENCES) * 2


@pytest.mark.parametrize("dominant_id", [0, 1, 2, 32_050, 32_120, 1712])
def test_output_is_valid_when_one_logit_always_dominates(tiny_model, dominant_id):
    """The ids are padding, EOS, unknown, a sentinel, an unused row, and a word that loops."""
    model, tokenizer = T5.from_pretrained(tiny_model), Tokenizer.from_pretrained(tiny_model)
    with torch.no_grad():  # dimension 0 dominates every hidden state and so every logit
        model.embedding.weight[:, 0] = 100
        model.embedding.weight[dominant_id, 0] = 300
    engine = Engine(model, precision="fp32", device="cpu")
    translator = Translator(engine, tokenizer, resolve_checkpoint(tiny_model, prefix=""))
    (raw,) = translator.translate(["Hello"], beam=1, raw=True)
    assert set(raw.split()) == set(tokenizer.decode([dominant_id]).split())
    (output,) = translator.translate(["Hello"], beam=1)
    assert any(map(str.isalpha, output)) and "⁇" not in output and len(output.split()) < 12
