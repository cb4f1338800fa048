"""The inference kernels and worker threads against the reference model."""

from importlib.resources import files

import pytest
import torch
from helpers.models import CPU, GATED, RELU, make_examples, make_model
from helpers.search import GERMAN, SENTENCES

from t5lite import T5, Tokenizer
from t5lite.decoding.engine import Engine
from t5lite.decoding.options import SearchOptions
from t5lite.decoding.search import score_batch, search
from t5lite.kernels.int8 import supports_int8
from t5lite.model.config import END


@pytest.mark.parametrize("config", [RELU, GATED])
@pytest.mark.parametrize("beam", [1, 2, 5])
def test_batched_search_matches_single_sentences_and_forced_scores(config, beam):
    model = make_model(config)
    sources = [source for source, _ in make_examples([1] * 40)]
    options = SearchOptions(beam, beam, guarded=False, max_length=20)
    engine = Engine(make_model(config), precision="fp32", device="cpu", threads=2)
    results = engine.search(sources, options)
    for source, best in list(zip(sources, results, strict=True))[::5]:
        assert [h.ids for h in best] == [h.ids for h in search(model, [source], options)[0]]
        forced = score_batch(model, [(source, h.ids + [END] * h.finished) for h in best], 1.0)
        assert [h.score for h in best] == pytest.approx(forced, abs=1e-4)


@pytest.mark.parametrize("config", [RELU, GATED])
@pytest.mark.parametrize("precision, tolerance", [("bf16", 0.05), ("fp16", 0.01)])
def test_16_bit_inference_holds_two_bytes_a_weight(config, precision, tolerance):
    model = make_model(config)
    engine = Engine(make_model(config), precision=precision, device="cpu")
    tensors = [*engine.model.parameters(), *engine.model.buffers()]
    assert sum(t.nbytes for t in tensors) < 2.05 * sum(p.numel() for p in model.parameters())
    pairs = make_examples()
    actual = engine.score(*zip(*pairs, strict=True))
    assert actual == pytest.approx(score_batch(model, pairs, 1.0), abs=tolerance)


@pytest.mark.skipif(not supports_int8(CPU), reason="needs AVX2")
@pytest.mark.parametrize("name", ["small", "flan-small"])
def test_int8_translates_nearly_as_well_as_fp32(name):
    lines = (files("t5lite.data") / "sample/news.tsv").read_text("utf-8").splitlines()
    texts = SENTENCES + [line.split("\t")[0] for line in lines[::40]]
    sources = Tokenizer.from_pretrained(name).encode_batch(GERMAN + text for text in texts)
    fp32, int8 = (
        Engine(T5.from_pretrained(name), precision=p, device="cpu") for p in ("fp32", "int8")
    )
    options = SearchOptions(max_length=60)
    outputs = [[h.ids + [END] for (h,) in e.search(sources, options)] for e in (fp32, int8)]
    expected, actual = (torch.tensor(fp32.score(sources, targets)) for targets in outputs)
    assert actual.mean() > expected.mean() - 0.03  # as the fp32 model scores both
    assert (torch.tensor(int8.score(sources, outputs[0])) - expected).abs().mean() < 0.03
