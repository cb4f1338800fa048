"""From corpus files to the sequence of training examples."""

from collections import Counter

import pytest
from helpers.parallel_text import CORRUPTIONS, run_prepare, write_tsv

from t5lite import Tokenizer, UserError
from t5lite.data.corpus import Corpus
from t5lite.data.dataset import ParallelDataset
from t5lite.directions import PREFIXES, orient

PAIRS = [(f"This is the house number {n}.", f"Esta é a casa {n}.") for n in range(200)]


def create_dataset(corpus, directions=("en-pt",), seed=0):
    prefixes = {direction: PREFIXES[direction] for direction in directions}
    return ParallelDataset(corpus, Tokenizer.from_pretrained("small"), prefixes, 256, 256, seed)


def test_each_epoch_has_every_tokenized_pair_once(tmp_path):
    corpus = Corpus.open([write_tsv(tmp_path / "a.tsv", PAIRS)], "none")
    dataset, encode = create_dataset(corpus, PREFIXES), Tokenizer.from_pretrained("small").encode
    oriented = [(direction, *orient(pair, direction)) for pair in PAIRS for direction in PREFIXES]
    expected = sorted((encode(PREFIXES[direction] + a), encode(b)) for direction, a, b in oriented)
    first, second = dataset.take(0, 400), dataset.take(400, 800)
    assert first != second and sorted(first) == sorted(second) == expected
    assert create_dataset(corpus, PREFIXES).take(390, 410) == (first + second)[390:410]
    assert create_dataset(corpus, PREFIXES, seed=1).take(0, 400) != first


def test_weights_mix_corpora(tmp_path):
    a, b = write_tsv(tmp_path / "a.tsv", PAIRS[:100]), write_tsv(tmp_path / "b.tsv", PAIRS[100:])
    dataset = create_dataset(Corpus.open([f"{a}@3", f"{b}@0.25"], "none"))
    repeat_counts = Counter(tuple(source) for source, _ in dataset.take(0, len(dataset)))
    assert Counter(repeat_counts.values()) == {3: 100, 1: 25}


def test_vocabulary_sample_follows_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("t5lite.data.corpus_stats.MAX_SAMPLE_PAIRS", 60)
    a, b = write_tsv(tmp_path / "a.tsv", PAIRS[:100]), write_tsv(tmp_path / "b.tsv", PAIRS[100:])
    for weight, expected_counts in [(1, range(20, 41)), (0.05, range(9)), (20, range(52, 61))]:
        sample = set(Corpus.open([str(a), f"{b}@{weight}"], "none").sample)
        assert len(sample) == 60 and len(sample & set(PAIRS[100:])) in expected_counts


def test_duplicates_of_held_out_pairs_are_excluded_from_training(tmp_path):
    variants = [(english.upper().rstrip("."), "Outra frase.") for english, _ in PAIRS]
    corpus = Corpus.open([write_tsv(tmp_path / "a.tsv", PAIRS * 2 + variants)])
    held_out = {english.lower().rstrip(".") for english, _ in corpus.valid}
    assert len(held_out) >= 5
    assert held_out.isdisjoint(english.lower().rstrip(".") for english, _ in corpus.read_pairs())


def test_prepared_directory_supplies_train_and_valid_splits(tmp_path):
    flags = ["--valid-size", 20, "--test-size", 20, "--threshold", 0.9]
    splits, _ = run_prepare(
        tmp_path / "out", "--data", write_tsv(tmp_path / "a.tsv", PAIRS), *flags
    )
    corpus = Corpus.open([str(tmp_path / "out")])
    assert (list(corpus.read_pairs()), corpus.valid) == (splits["train"], splits["valid"])


def test_token_store_is_reused_until_text_changes(tmp_path, monkeypatch):
    path = write_tsv(tmp_path / "a.tsv", PAIRS[:7])
    before = create_dataset(Corpus.open([path], "none")).take(0, 7)
    with monkeypatch.context() as patch:
        patch.delattr(Tokenizer, "encode_batch")
        assert create_dataset(Corpus.open([path], "none")).take(0, 7) == before
    write_tsv(tmp_path / "a.tsv", PAIRS[1:8])
    assert sorted(create_dataset(Corpus.open([path], "none")).take(0, 7)) != sorted(before)


def test_corpus_without_complete_pairs_is_rejected(tmp_path):
    with pytest.raises(UserError, match="no sentence pairs"):
        Corpus.open([write_tsv(tmp_path / "a.tsv", [("Alone.", "")])])


def test_fingerprint_split_and_order_match_release_0_1_0(tmp_path):
    """Unfinished runs depend on all three to resume."""
    a, b = write_tsv(tmp_path / "a.tsv", PAIRS[:100]), write_tsv(tmp_path / "b.tsv", PAIRS[100:])
    corpus = Corpus.open([a, f"{b}@1.5"], seed=3)
    assert corpus.fingerprint == "0fa220c3c893ff24c4f4691f4f277446"
    assert list(map(PAIRS.index, corpus.valid)) == [158, 62, 14, 69, 47, 137, 110, 6, 116, 88]
    dataset, tokenizer = create_dataset(corpus, PREFIXES, 3), Tokenizer.from_pretrained("small")
    assert len(dataset) == 476
    targets = [tokenizer.decode(target) for _, target in dataset.take(472, 480)]
    pair_indices = [int(text.split()[-1].rstrip(".")) for text in targets]
    assert pair_indices == [129, 20, 13, 199, 174, 135, 22, 165]


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("filename", ["survey.json", "tokens", "offsets", "manifest.json"])
def test_corrupt_cache_file_is_rebuilt(tmp_path, monkeypatch, filename, corruption):
    monkeypatch.setenv("T5LITE_CACHE", str(tmp_path / "cache"))
    specs = [write_tsv(tmp_path / "a.tsv", PAIRS)]
    expected = create_dataset(Corpus.open(specs)).take(0, 200)
    assert (paths := list(tmp_path.glob(f"cache/built/*/{filename}")))
    for path in paths:
        path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert create_dataset(Corpus.open(specs)).take(0, 200) == expected
