"""Negation, length and repetition in the choice of a candidate, and the status of the result."""

import random

import pytest
from helpers.engines import ScriptedEngine, make_translator

from t5lite.decoding.options import Hypothesis, SearchOptions
from t5lite.decoding.repetition import count_repeats, find_final_repeat, get_max_repeats
from t5lite.translation.masking import MaskedSentence
from t5lite.translation.sentence_translator import SentenceTranslator, TranslationStatus


class BeamEngine(ScriptedEngine):
    """`reply` returns a list of candidates, best first."""

    def search(self, sources, options):
        return [
            [
                Hypothesis(self.tokenizer.encode(text)[:-1], 0, True)
                for text in self.reply(self.tokenizer.decode(ids))[: options.beam]
            ]
            for ids in sources
        ]


@pytest.mark.parametrize("beam", [1, 4])
@pytest.mark.parametrize(
    ("line", "candidates"),
    [
        (
            "Este remédio NÃO é para crianças.",
            ["This drug is for children.", "This drug isn't for children."],
        ),
        ("Não beba, e não dirija.", ["Do not drink, and drive.", "Do not drink or drive, never."]),
        ("Espere 8 horas.", ["Wait 8 days.", "Wait 8 hours."]),
        (
            "O velho andou pelo rio com o seu cão.",
            ["The old", "The old man walked his dog by the river."],
        ),
    ],
)
def test_faulty_candidate_loses_to_next_one(line, candidates, beam):
    translator = make_translator(BeamEngine(lambda _: candidates), "pt-en")
    assert translator.translate([line], beam=beam) == candidates[1:]


@pytest.mark.parametrize(
    "candidates", [["It is hard.", "It is tough."], ["It is impossible.", "It is not possible."]]
)
def test_best_candidate_stays_if_none_has_more_negations(candidates):
    translator = make_translator(BeamEngine(lambda _: candidates), "pt-en")
    assert translator.translate(["Não é possível."]) == candidates[:1]


def test_sentence_whose_translation_stops_early_is_translated_in_halves():
    line = "the old man walked along the river, and his small dog ran far ahead of him"
    engine = ScriptedEngine(lambda text: (text[:12] if text == line else text).upper())
    assert make_translator(engine).translate([line]) == [line.upper()]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (str.upper, TranslationStatus.TRANSLATED),
        (lambda _: "Palavras", TranslationStatus.PIECEWISE),
        (lambda _: "", TranslationStatus.UNTRANSLATED),
    ],
)
def test_status_reports_fallback(reply, expected):
    engine = ScriptedEngine(reply)
    translator = SentenceTranslator(engine, engine.tokenizer, "", "en-pt")
    (result,) = translator.translate_batch(
        [MaskedSentence("Take 2.5 mg", iter([]))], SearchOptions()
    )
    assert result.status == expected
    assert "2,5" in result.candidates[0]


def test_commas_of_a_list_do_not_raise_the_repetition_limit():
    tokenizer = ScriptedEngine().tokenizer
    birds = (
        "Birds seen here: sparrows, finches, robins, wrens, thrushes, starlings, swallows, swifts, "
        "crows, ravens, hawks, owls and doves."
    )
    assert get_max_repeats(tokenizer.encode(birds)) == get_max_repeats(tokenizer.encode("Birds"))
    assert count_repeats(tokenizer.encode("Oh no, no, no, no, never")) == 4


def test_repeat_count_equals_maximum_over_prefixes():
    rng = random.Random(0)
    for _ in range(300):
        ids = rng.choices(range(3), k=rng.randint(1, 25))
        assert count_repeats(ids) == max(
            find_final_repeat(ids[: end + 1])[1] for end in range(len(ids))
        )
