"""`t5lite evaluate` against sacreBLEU itself."""

import json
import pickle
import random
from pathlib import Path

import pytest
import sacrebleu
from helpers.engines import ScriptedEngine, make_translator
from sacrebleu.significance import PairedTest
from test_prepare import write
from test_reader import read

from t5lite import Translator
from t5lite.checkpoint.metadata import CheckpointMetadata
from t5lite.cli import main
from t5lite.directions import PREFIXES


@pytest.fixture
def pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("test.tsv"), pairs := read("sample")[::40])
    return pairs


@pytest.fixture
def evaluate(capsys):
    def run(*flags):
        main(["evaluate", "--json", *map(str, flags)])
        return list(map(json.loads, capsys.readouterr().out.splitlines()))

    return run


def degraded(texts, seed):
    rng = random.Random(seed)
    return [" ".join(word for word in text.split() if rng.random() > 0.2) for text in texts]


def test_scores_intervals_and_the_paired_test_are_sacrebleus(pairs, evaluate):
    references = [portuguese for _, portuguese in pairs]
    systems = [(name, degraded(references, name)) for name in "ab"]
    for name, lines in systems:
        Path(name).write_text("\n".join(lines), "utf-8")
    results = evaluate("--data", "test.tsv", "--hyp", "a", "b")
    metrics = {"bleu": sacrebleu.BLEU(), "chrf": sacrebleu.CHRF()}
    _, expected = PairedTest(systems, metrics, [references], test_type="bs", n_jobs=1)()
    for name, theirs in zip(metrics, list(expected.values())[1:], strict=True):
        for ours, result in zip(results, theirs, strict=True):
            assert ours[name] == pytest.approx(result.score)
            assert ours[f"{name}_ci"] == pytest.approx(result.ci, rel=1e-3)
            assert ours[f"{name}_p"] == pytest.approx(result.p_value, abs=0.003)
    assert results[0]["signature"].startswith("nrefs:1|case:mixed|eff:no|tok:13a")


def test_unequal_lengths_are_an_error_with_both_counts(pairs, evaluate):
    Path("short").write_text("Sim.\nNão.\n", "utf-8")
    with pytest.raises(SystemExit, match=f"2 lines.* {len(pairs)} pairs"):
        evaluate("--data", "test.tsv", "--hyp", "short")


def test_a_checkpoint_is_scored_in_its_own_direction_and_kept(pairs, evaluate, monkeypatch):
    Path("run").mkdir()
    Path("run/config.json").write_text("{}")
    CheckpointMetadata(["pt-en"], {"pt-en": PREFIXES["pt-en"]}).save(Path("run"))
    oracle = ScriptedEngine({portuguese: english for english, portuguese in pairs}.get)
    monkeypatch.setattr(Translator, "from_pretrained", lambda *_, **__: make_translator(oracle))
    flags = ["--data", "test.tsv", "--checkpoint", "run", "--raw", "--out", "kept"]
    assert evaluate(*flags)[0]["bleu"] == pytest.approx(100)
    assert Path("kept/run.en").read_text("utf-8").splitlines() == [english for english, _ in pairs]
    with pytest.raises(SystemExit, match="already exists"):
        evaluate(*flags)


def test_paracrawl_99k_brings_googles_translations(pairs, evaluate):
    english, portuguese = zip(*pairs, strict=True)
    google = degraded(portuguese, 0)
    Path("a.pkl").write_bytes(pickle.dumps(list(zip(english, google, strict=True))))
    Path("b.pkl").write_bytes(pickle.dumps(list(zip(portuguese, english, strict=True))))
    (result,) = evaluate("--data", "b.pkl", "a.pkl")
    assert result["bleu"] == pytest.approx(sacrebleu.corpus_bleu(google, [portuguese]).score)


def test_a_pickle_runs_no_code(pairs, evaluate):
    class Touches:
        def __reduce__(self):
            return open, ("touched", "w")

    Path("a.pkl").write_bytes(pickle.dumps([Touches()]))
    with pytest.raises(SystemExit, match="could run code"):
        evaluate("--data", "a.pkl", "a.pkl")
    assert not Path("touched").exists()


def test_a_published_system_gets_its_published_scores(shared, evaluate):
    test = shared / "corpora/test"
    (result,) = evaluate("--data", test / "flores.tsv", "--hyp", test / "flores.bergamot-tiny.pt")
    assert (round(result["bleu"], 1), round(result["chrf"], 1)) == (50.2, 71.8)
