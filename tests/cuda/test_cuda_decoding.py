"""Graph replays of the search, against the reference model on the CPU."""

import pytest
from helpers.logs import record_warnings
from helpers.models import GATED, RELU, make_examples, make_model
from helpers.search import assert_same_hypotheses, make_varied, search_reference

from t5lite.decoding.engine import Engine
from t5lite.decoding.options import SearchOptions
from t5lite.decoding.search import score_batch
from t5lite.model.config import END


@pytest.mark.parametrize("beam", [1, 4])
def test_guarded_search_in_fp32_matches_the_reference(beam):
    model, sources = make_varied(make_model(GATED)), [s for s, _ in make_examples([1] * 12)]
    options = SearchOptions(beam, beam, banned=[0, *range(24, 256)], max_length=40)
    expected = [search_reference(model, source, options) for source in sources]
    with record_warnings() as messages:
        actual = Engine(model, precision="fp32", device="cuda").search(sources, options)
    assert not messages
    for pair in zip(actual, expected, strict=True):
        assert_same_hypotheses(*pair)


@pytest.mark.parametrize("config", [RELU, GATED])
@pytest.mark.parametrize("beam", [1, 4])
def test_16_bit_scores_match_forced_scores(config, precision, beam):
    sources = [source for source, _ in make_examples()]
    engine = Engine(make_model(config), precision=precision, device="cuda")
    with record_warnings() as messages:
        results = engine.search(sources, SearchOptions(beam, guarded=False, max_length=80))
    assert not messages
    pairs = [(s, h.ids + [END] * h.finished) for s, (h,) in zip(sources, results, strict=True)]
    expected = pytest.approx(score_batch(make_model(config), pairs, 1.0), abs=0.05)
    assert [hypothesis.score for (hypothesis,) in results] == expected
    assert engine.score(*zip(*pairs, strict=True)) == expected
