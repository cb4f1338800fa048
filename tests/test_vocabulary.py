"""The tokenizer and vocabulary extension, checked against transformers and Portuguese text."""

import copy
import json
import random
import re
import subprocess
import sys
import unicodedata
from collections import Counter
from importlib.resources import files

import pytest
from transformers import AutoTokenizer

from t5lite import Tokenizer, UserError
from t5lite.tokenizer.alignment import train_ibm_model1
from t5lite.tokenizer.special_tokens import EOS_ID, UNK_ID
from t5lite.tokenizer.vocabulary import METHODS, extend_vocabulary

ACCENTED_LINES = [
    "Amanhã de manhã, a irmã não põe aí o ÍNDICE. À tarde, ÔNIBUS e AÇÃO.",
    "No 1º dia, a 2ª dose: 5 µg/m², p < 0,05, 10⁶ células",
]


def read_pairs(path):
    return [tuple(line.split("\t")) for line in path.read_text("utf-8").split("\n") if line]


def extend_with_pairs(tokenizer, method, pairs, **options):
    characters = {"en": Counter(), "pt": Counter()}
    for english, portuguese in pairs:
        characters["en"].update(english)
        characters["pt"].update(portuguese)
    return extend_vocabulary(tokenizer, method, pairs, characters, len(pairs), **options)


def count_tokens(tokenizer, texts):
    return sum(map(len, tokenizer.encode_batch(texts)))


@pytest.fixture(scope="module")
def pairs():
    paths = sorted((files("t5lite.data") / "sample").glob("*.tsv"))
    return [pair for path in paths for pair in read_pairs(path)]


@pytest.fixture(scope="module")
def t5_tokenizer():
    return Tokenizer.from_pretrained("small")


@pytest.fixture(scope="module")
def extended_by_method(t5_tokenizer, pairs):
    return {method: extend_with_pairs(t5_tokenizer, method, pairs) for method in METHODS}


@pytest.mark.parametrize("method", METHODS)
def test_transformers_computes_same_ids_from_saved_files(
    extended_by_method, method, pairs, tmp_path
):
    tokenizer, _ = extended_by_method[method]
    tokenizer.save(tmp_path)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    texts = [*ACCENTED_LINES, *(text for pair in pairs for text in pair)]
    assert len(reference) == len(tokenizer)
    assert tokenizer.encode_batch(texts) == reference(texts).input_ids
    assert Tokenizer.from_pretrained(tmp_path).fingerprint == tokenizer.fingerprint


@pytest.mark.parametrize("method", ["original", "paper", "learned"])
def test_tokenizer_json_from_transformers_loads(extended_by_method, method, pairs, tmp_path):
    tokenizer, _ = extended_by_method[method]
    tokenizer.save(tmp_path / "t5lite")
    AutoTokenizer.from_pretrained(tmp_path / "t5lite").save_pretrained(tmp_path / "transformers")
    (tmp_path / "transformers" / "spiece.model").unlink(missing_ok=True)
    loaded = Tokenizer.from_pretrained(tmp_path / "transformers")
    texts = [*ACCENTED_LINES, *(portuguese for _, portuguese in pairs[::10])]
    assert loaded.encode_batch(texts) == tokenizer.encode_batch(texts)


def test_added_tokens_json_loads(t5_tokenizer, tmp_path):
    t5_tokenizer.save(tmp_path)
    (tmp_path / "added_tokens.json").write_text(json.dumps({"ã": 32101, "não": 32100}))
    tokenizer = Tokenizer.from_pretrained(tmp_path)
    assert tokenizer.encode("não") == [32100, EOS_ID]
    assert tokenizer.decode(tokenizer.encode("a ação")) == "a ação"


@pytest.mark.parametrize("has_spiece_model", [True, False])
def test_tokens_added_by_transformers_load(t5_tokenizer, tmp_path, has_spiece_model):
    t5_tokenizer.save(tmp_path)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    reference.add_tokens(["ã", "não"])
    reference.save_pretrained(tmp_path)
    if not has_spiece_model:
        (tmp_path / "spiece.model").unlink()
    tokenizer = Tokenizer.from_pretrained(tmp_path)
    assert tokenizer.encode("não, irmã") == reference("não, irmã").input_ids
    assert tokenizer.decode(tokenizer.encode("a irmã")) == "a irmã"

    t5_tokenizer.save(tmp_path)  # must not inherit the added tokens in tokenizer.json
    assert Tokenizer.from_pretrained(tmp_path).fingerprint == t5_tokenizer.fingerprint


def test_added_token_that_is_already_a_piece_is_ignored(t5_tokenizer, tmp_path):
    t5_tokenizer.save(tmp_path)
    added_tokens = {t5_tokenizer.piece(15): 15, "ã": 32100}
    (tmp_path / "added_tokens.json").write_text(json.dumps(added_tokens))
    assert Tokenizer.from_pretrained(tmp_path).standalone_tokens == ["ã"]


@pytest.mark.parametrize(
    ("filename", "content", "expected"),
    [
        ("added_tokens.json", '{"x1": 32105}', "consecutive ids from 32100"),
        ("added_tokens.json", '{"x1": 32000}', "consecutive ids from 32100"),
        ("added_tokens.json", "[]", "added_tokens.json"),
        ("tokenizer.json", '{"added_tok', "tokenizer.json"),
    ],
)
def test_invalid_added_tokens_are_rejected(t5_tokenizer, tmp_path, filename, content, expected):
    t5_tokenizer.save(tmp_path)
    (tmp_path / filename).write_text(content)
    with pytest.raises(UserError, match=expected):
        Tokenizer.from_pretrained(tmp_path)


def test_tokenizer_json_with_null_normalizer_loads(t5_tokenizer, tmp_path):
    t5_tokenizer.save(tmp_path)
    backend = AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer
    backend.normalizer = None
    backend.save(str(tmp_path / "tokenizer.json"))
    assert json.loads((tmp_path / "tokenizer.json").read_bytes())["normalizer"] is None
    (tmp_path / "spiece.model").unlink()
    tokenizer = Tokenizer.from_pretrained(tmp_path)
    for text in [*ACCENTED_LINES, " The\tcafé\u00a0is  open.\n"]:
        assert tokenizer.encode(text) == backend.encode(text).ids
    assert tokenizer.encode(unicodedata.normalize("NFD", "café")) == tokenizer.encode("café")
    assert all(map(extend_with_pairs(tokenizer, "chars", [])[0].can_round_trip, ACCENTED_LINES))


def test_vocabulary_with_an_identity_normalizer_is_extended(t5_tokenizer):
    model = copy.deepcopy(t5_tokenizer.model)
    model.normalizer_spec.precompiled_charsmap = b""
    assert all(
        map(extend_with_pairs(Tokenizer(model), "chars", [])[0].can_round_trip, ACCENTED_LINES)
    )


def test_word_regrouping_joins_only_paper_letters(t5_tokenizer):
    tokenizer = Tokenizer(t5_tokenizer.model, ["ã", "{", "}", "<", "東"])
    for text in ["andar { x } agora", "p < 5", "em 東 hoje", "a ação"]:
        assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize("byte_count", [0, 1000, 500_000])
def test_error_names_truncated_vocabulary(t5_tokenizer, byte_count, tmp_path):
    (tmp_path / "spiece.model").write_bytes(t5_tokenizer.model.SerializeToString()[:byte_count])
    with pytest.raises(UserError, match="spiece.model"):
        Tokenizer.from_pretrained(tmp_path)


@pytest.mark.parametrize("method", ["chars", "learned"])
def test_portuguese_round_trips(extended_by_method, method):
    tokenizer, _ = extended_by_method[method]
    for line in ACCENTED_LINES:
        assert tokenizer.decode(tokenizer.encode(line)) == line
        assert tokenizer.encode(unicodedata.normalize("NFD", line)) == tokenizer.encode(line)


@pytest.mark.parametrize("method", ["chars", "learned"])
def test_flores_round_trips(extended_by_method, method, shared):
    tokenizer, _ = extended_by_method[method]
    lines = [portuguese for _, portuguese in read_pairs(shared / "corpora/dev/flores.tsv")]
    lines = [re.sub(" +", " ", unicodedata.normalize("NFC", line)).strip() for line in lines]
    assert sum(map(tokenizer.can_round_trip, lines)) >= 0.995 * len(lines)


def test_corpus_characters_are_added(t5_tokenizer):
    tokenizer, _ = extend_with_pairs(t5_tokenizer, "chars", [("Tokyo is 東京", "Tóquio é 東京")])
    assert tokenizer.can_round_trip("東京") and not tokenizer.can_round_trip("大阪")


@pytest.mark.parametrize("method", METHODS)
def test_literal_special_tokens_are_encoded_as_text(extended_by_method, method):
    tokenizer, _ = extended_by_method[method]
    ids = tokenizer.encode("a </s> b <extra_id_0> <pad>")
    assert EOS_ID not in ids[:-1]
    assert set(ids) & set(tokenizer.get_suppressed_ids(len(tokenizer))) <= {UNK_ID}


@pytest.mark.parametrize("method", METHODS)
def test_suppressed_ids_decode_to_empty_text(extended_by_method, method):
    tokenizer, _ = extended_by_method[method]
    suppressed_ids = tokenizer.get_suppressed_ids(len(tokenizer) + 28)
    assert len(suppressed_ids) == 2 + 100 + 28
    textless_ids = [id for id in suppressed_ids if id != UNK_ID]
    assert tokenizer.decode(tokenizer.encode("Bom dia") + textless_ids) == "Bom dia"


def test_paper_method_reproduces_published_examples_and_lost_spaces(
    t5_tokenizer, extended_by_method
):
    paper, init_weights = extended_by_method["paper"]
    assert " ".join(map(paper.piece, init_weights)) == "ì ò Á Í Ó Ú í ú Â Ê Ã Õ ã õ não"
    assert t5_tokenizer.decode(t5_tokenizer.encode("eu não como")) == "eu n ⁇ o como"
    assert paper.decode(paper.encode("eu não como"), regroup=False) == "eu não como"
    ids = paper.encode("indignação completa")
    assert paper.decode(ids, regroup=False) == "indignaç ã o completa"
    assert paper.decode(ids) == "indignação completa"
    assert paper.decode(paper.encode("irmã dele")) == "irmãdele"


def test_top_words_become_single_tokens(t5_tokenizer, pairs):
    tokenizer, _ = extend_with_pairs(t5_tokenizer, "paper", pairs, top_words=25)
    assert len(tokenizer) == len(t5_tokenizer) + 15 + 25
    assert len(tokenizer.encode("você")) == 2


@pytest.mark.parametrize("method", METHODS)
def test_pretrained_ids_are_unchanged_and_new_ids_have_init_weights(
    t5_tokenizer, extended_by_method, method
):
    tokenizer, init_weights = extended_by_method[method]
    assert all(tokenizer.piece(id) == t5_tokenizer.piece(id) for id in range(len(t5_tokenizer)))
    assert (
        list(init_weights)
        == list(tokenizer.added_ids)
        == list(range(len(t5_tokenizer), len(tokenizer)))
    )
    assert all(UNK_ID < id < len(t5_tokenizer) for ids in init_weights.values() for id in ids)
    assert tokenizer.build_base_tokenizer().encode_batch(
        ACCENTED_LINES
    ) == t5_tokenizer.encode_batch(ACCENTED_LINES)


def test_init_weights_combine_spelling_and_alignment(t5_tokenizer, extended_by_method):
    tokenizer, init_weights = extended_by_method["learned"]
    weights_by_piece = {
        tokenizer.piece(id): dict(zip(map(t5_tokenizer.piece, ids), ids.values(), strict=True))
        for id, ids in init_weights.items()
    }
    assert weights_by_piece["ã"] == {"a": 1}
    city_weights = weights_by_piece["▁cidade"]
    assert set(city_weights) >= {
        "e",
        "de",
        *map(t5_tokenizer.piece, t5_tokenizer.encode("cidade")[:-1]),
    }
    assert max(city_weights, key=city_weights.get) == "▁city"


def test_learned_pieces_reduce_only_portuguese_token_count(t5_tokenizer, pairs):
    tokenizer, _ = extend_with_pairs(t5_tokenizer, "learned", pairs[::2])
    english, portuguese = zip(*pairs[1::2], strict=True)
    assert count_tokens(tokenizer, portuguese) < 0.8 * count_tokens(t5_tokenizer, portuguese)
    assert count_tokens(tokenizer, english) == pytest.approx(
        count_tokens(t5_tokenizer, english), rel=0.01
    )


def test_learned_pieces_for_ptt5_are_english(shared, pairs):
    ptt5 = Tokenizer.from_pretrained(shared / "ptt5")
    assert len(ptt5.encode("They like to drink coconut water")) == 13 + 1
    tokenizer, _ = extend_with_pairs(ptt5, "learned", pairs[::2])
    english, portuguese = zip(*pairs[1::2], strict=True)
    assert count_tokens(tokenizer, english) < 0.9 * count_tokens(ptt5, english)
    assert count_tokens(tokenizer, portuguese) < 1.01 * count_tokens(ptt5, portuguese)
    assert all(map(tokenizer.can_round_trip, ACCENTED_LINES))


def test_new_pieces_sets_piece_count(t5_tokenizer, extended_by_method, pairs):
    tokenizer, _ = extend_with_pairs(t5_tokenizer, "learned", pairs, new_pieces=300)
    assert len(tokenizer) == len(extended_by_method["chars"][0]) + 300


@pytest.mark.parametrize("corpus", [[], [("1", "2")], [("Yes.", "Sim.")], [("a " * 5000, "é")] * 3])
def test_tiny_corpus_extends_vocabulary(t5_tokenizer, corpus):
    assert extend_with_pairs(t5_tokenizer, "learned", corpus)[0].can_round_trip(ACCENTED_LINES[0])


def test_learned_pieces_are_deterministic_across_processes(t5_tokenizer, pairs):
    script = (
        "import json, sys; from t5lite import Tokenizer;"
        "from t5lite.tokenizer.vocabulary import extend_vocabulary;"
        "tokenizer, weights = extend_vocabulary(Tokenizer.from_pretrained('small'), 'learned', "
        "json.load(sys.stdin), {}, 3000); print(tokenizer.fingerprint, weights)"
    )
    subprocess_output = subprocess.check_output(
        [sys.executable, "-c", script], input=json.dumps(pairs).encode()
    )
    tokenizer, init_weights = extend_vocabulary(t5_tokenizer, "learned", pairs, {}, 3000)
    assert subprocess_output.decode().strip() == f"{tokenizer.fingerprint} {init_weights}"


def test_alignment_recovers_substitution_cipher():
    rng = random.Random(0)
    sources = [rng.choices(range(100), k=rng.randint(3, 6)) for _ in range(2000)]
    targets = [[id + 500 for id in rng.sample(ids, len(ids))] for ids in sources]
    alignments = train_ibm_model1(sources, targets)
    assert all(alignments[id + 500][id] > 0.9 for id in range(100))
