"""The search against transformers and against a search written with Python lists."""

import random

import pytest
import torch
from helpers.models import GATED, make_examples, make_model
from helpers.search import (
    GERMAN,
    SENTENCES,
    assert_same_hypotheses,
    make_varied,
    search_reference,
)
from transformers import T5ForConditionalGeneration

from t5lite import T5, Tokenizer
from t5lite.checkpoint.hub import SHORT_NAMES
from t5lite.decoding.beam import find_top_k
from t5lite.decoding.options import SearchOptions
from t5lite.decoding.repetition import trim_loop
from t5lite.decoding.search import Searcher, search
from t5lite.model.config import END


def make_searcher(model, static):
    """With `static`, a GPU's fixed shapes and segments of steps, run eagerly."""
    searcher = Searcher(model)
    searcher.static = static
    return searcher


@pytest.fixture(scope="module", params=["small", "flan-small"])
def models(request):
    reference = T5ForConditionalGeneration.from_pretrained(SHORT_NAMES[request.param])
    return T5.from_pretrained(request.param), reference.eval()


@pytest.mark.parametrize(
    ("beam", "penalty", "limit"), [(1, 1.0, 40), (4, 1.0, 40), (3, 0.0, 40), (2, 2.0, 12)]
)
def test_search_matches_transformers(models, beam, penalty, limit):
    model, reference = models
    sources = Tokenizer.from_pretrained("small").encode_batch(GERMAN + s for s in SENTENCES)
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(s) for s in sources], batch_first=True)
    expected = reference.generate(
        ids,
        attention_mask=ids != 0,
        max_new_tokens=limit,
        return_dict_in_generate=True,
        output_scores=True,
        num_beams=beam,
        num_return_sequences=beam,
        length_penalty=penalty,
    )
    rows = [row[1:] for row in expected.sequences.tolist()]
    options = SearchOptions(beam, beam, penalty, guarded=False, max_length=limit)
    for static in (False, True):
        actual = sum(make_searcher(model, static).search(sources, options, 10_000), [])
        assert [h.ids for h in actual] == [r[: r.index(END)] if END in r else r for r in rows]
        assert [h.finished for h in actual] == [END in row for row in rows]
        if beam > 1:
            assert [h.score for h in actual] == pytest.approx(expected.sequences_scores, abs=1e-4)


@pytest.mark.parametrize("beam, penalty", [(1, 1.0), (2, 0.0), (3, 1.0), (5, 1.5)])
def test_guarded_search_matches_the_reference(beam, penalty):
    model = make_varied(make_model(GATED))
    sources = [source for source, _ in make_examples([1] * 12, seed=beam)]
    options = SearchOptions(beam, beam, penalty, banned=[0, *range(24, 256)], max_length=40)
    expected = [search_reference(model, source, options) for source in sources]
    assert {h.finished for each in expected for h in each} == {False, True}
    for static in (False, True):
        actual = make_searcher(model, static).search(sources, options, 10_000)
        for pair in zip(actual, expected, strict=True):
            assert_same_hypotheses(*pair)


class ScriptedHead(torch.nn.Module):
    """Emits `script`, one token a step."""

    def __init__(self, script):
        super().__init__()
        self.script = iter(script)

    def forward(self, hidden):
        return torch.eye(256)[next(self.script, END)].repeat(len(hidden), 1)


@pytest.mark.parametrize("seed", range(10))
def test_any_loop_is_detected_and_trimmed_unless_the_source_has_it(seed):
    rng, model = random.Random(seed), make_model()
    source, start, phrase = (rng.sample(range(n, n + 50), rng.randint(1, 9)) for n in (3, 60, 120))
    source += range(200, 250)  # lifts the length limit

    def decode(source, script):
        model.head = ScriptedHead(script)
        ((best,),) = search(model, [source], SearchOptions())
        return best.ids, best.finished

    looping = start + phrase * 14
    assert decode(source, looping) == (start + phrase, False)
    assert decode(source, start + phrase * 2) == (start + phrase * 2, True)
    assert decode(source + [5] * 14, looping) == (looping, True)
    assert trim_loop(looping, [5] * 3) == start + phrase * 3


@pytest.mark.parametrize("static", [False, True])
def test_cancellation_stops_the_search_between_segments(static):
    model, steps = make_model(), []
    searcher = make_searcher(model, static)
    model.decoder.register_forward_hook(lambda *_: steps.append(searcher.cancelled.set()))
    with pytest.raises(InterruptedError):
        searcher.search_batch([[5, 6, END]], SearchOptions(banned=[END], guarded=False))
    assert len(steps) == (16 if static else 1)


@pytest.mark.parametrize("beam", [1, 4])
def test_model_with_nan_weights_still_returns_a_hypothesis(beam):
    model = make_model()
    model.decoder.norm.weight.data.fill_(torch.nan)
    assert list(map(len, search(model, [[5, END], [6, 7, END]], SearchOptions(beam)))) == [1, 1]


@pytest.mark.parametrize("vocabulary_size", [7, 100, 1280])
def test_find_top_k_matches_topk(vocabulary_size):
    torch.manual_seed(vocabulary_size)
    scores = torch.randn(15, vocabulary_size)
    assert all(map(torch.equal, find_top_k(scores, 6), scores.topk(6)))
