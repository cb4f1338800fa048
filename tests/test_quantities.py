"""Checks of numbers, units, times and dates, with scripted engines. The data is model-written."""

import random
import re
import time
from decimal import Decimal

import pytest
from babel.numbers import format_decimal
from helpers.engines import FAULTY_REPLIES, ScriptedEngine, get_tokenizer, make_translator

from t5lite.translation.checks import CandidateChecker
from t5lite.translation.quantities.locales import load_locales


def parse_rows(table):
    return [tuple(row.split(" | ")) for row in table.strip().splitlines()]


def translate_line(direction, line, reply):
    """`reply` is a function, or the output for the whole line; phrases are then copied."""
    is_function = callable(reply)
    engine = ScriptedEngine(
        reply if is_function else lambda text: reply if text == engine.inputs[0] else text
    )
    return make_translator(engine, direction).translate([line])[0]


def make_checker(direction, prefix=""):
    return CandidateChecker(*load_locales(direction, prefix), get_tokenizer())


def check_candidate(checker, source, candidate):
    return checker.check_candidate(checker.parse_source(source), candidate)


RIGHT_TRANSLATIONS = """
pt-en | Vamos jantar hoje à noite às 8 horas. | We will have dinner tonight at 8 p.m.
pt-en | Ele chegou às 3 horas desta tarde. | He arrived at 3 p.m. this afternoon.
pt-en | Venha às 15h | Come at 3 p.m.
pt-en | Saiu às 23h30. | He left at 11:30 p.m.
pt-en | Às 9h, ou às 8:30 da noite | At 9 a.m., or 8:30 pm
pt-en | Chego às 8 horas | I arrive at 8 o'clock
pt-en | Tome a cada 8 horas | Take it every eight hours
pt-en | Uns 250 mil casos | Some 250,000 cases
pt-en | São 2 mil milhões de euros | It is €2 billion
pt-en | São 1,2 biliões | It is 1.2 trillion
pt-en | Guarde a 2ºC | Store at 2°C
pt-en | São 5 quilômetros quadrados e 30 °C | It is 5 square km and 30 degrees
pt-en | Ela tem 30 anos | She is just 30
pt-en | Volto às seis e meia | I return at 6:30
pt-en | Tome um comprimido e meio | Take 1.5 tablets
pt-en | Nos 4 primeiros meses (IC95%) | In the first 4 months (95% CI)
pt-en | Nos anos 80 | In the 1980s
pt-en | Tome 5 mg/kg/dia | Take 5 mg per kg daily
pt-en | Vence em 03/04/2025 | It is due on April 3, 2025
en-pt | Come at 3 p.m. | Venha às 15h.
en-pt | Open 7 a.m. to 7 p.m. | Aberto das 7h às 19h.
en-pt | Open from 9 to 11 p.m. | Aberto das 21h às 23h.
en-pt | Come at 1 p.m. or 9:15 am | Venha à 1 da tarde ou às 9h15
en-pt | At 2 p.m., for 2 hours | Às 2 da tarde, por 2 horas
en-pt | From noon to 3 p.m. | Das 12h às 15h.
en-pt | At 12:10 AM | À 0h10 em ponto
en-pt | In the 19th century | No século XIX
en-pt | Some 24,000 cases | Uns 24 000 casos
en-pt | Some 24,000 cases | Uns 24000 casos
en-pt | Some 24,000 cases | Uns vinte e quatro mil casos
en-pt | It is $5 million | São 5 milhões de dólares
en-pt | Some 2 billion, or £5m | Uns 2 mil milhões, ou £5 milhões
en-pt | Go at 40 km per hour, or 25 mph | Siga a 40 km/h, ou 25 milhas por hora
en-pt | It is 100 miles away | Fica a 160 km
en-pt | It is 645 miles (1,040 km) away | Fica a 1.040 km daqui
en-pt | From 3 to 5 percent | De 3% a 5% deles
en-pt | Under-5 mortality fell | Caiu a mortalidade em menores de 5 anos
en-pt | In the 45-49 age group | Dos 45 aos 49 anos
en-pt | It is #1 above +30°C | É o número 1 acima de 30 °C
en-pt | Wait 2 more days | Espere mais 2 dias
en-pt | In the 2019–20 season | Na temporada 2019-2020
en-pt | If p < .05 or n > 10 | Se p < 0,05 ou n for maior que 10
en-pt | Go to Six Flags today | Vá ao Six Flags hoje
en-pt | It binds to ACE2 | Liga-se à ECA2
en-pt | It is -4 outside | Faz menos 4 lá fora
en-pt | The BMI 24.5 is normal | O IMC 24,5 é normal
"""


@pytest.mark.parametrize(("direction", "line", "reply"), parse_rows(RIGHT_TRANSLATIONS))
def test_right_candidate_is_unchanged(direction, line, reply):
    assert translate_line(direction, line, reply) == reply


WRONG_TRANSLATIONS = """
en-pt | Open 7 a.m. to 7 p.m. | Aberto das 7h às 7h.
en-pt | At 11:30 p.m. today | Às 11h30 de hoje
en-pt | At 3pm, go | Às 3 horas da manhã, vá
en-pt | At 12:10 AM | Às 12:10 em ponto
pt-en | Às 9h de hoje | At 9 p.m. today
pt-en | Vamos jantar hoje à noite às 8 horas. | We will have dinner tonight at 8 AM.
en-pt | In the 19th century | No século XX
en-pt | It costs $5 | Custa $5 milhões
pt-en | São 5 milhões | There are 5
en-pt | Take 5 micrograms | Tome 5 miligramas
en-pt | Take 5 mg/kg | Tome 5 mg
en-pt | Take 5 mg a day | Tome 5 mg por semana
en-pt | Wait 8 hours | Espere 8 dias
en-pt | Wait eight hours | Espere oito dias
en-pt | Take two tablets | Tome três comprimidos
en-pt | Take 2 teaspoons | Tome 2 colheres de sopa
en-pt | Some 5 million acres | Uns 5 milhões de hectares
pt-en | São 2 mil milhões de euros | It is 2 mil euros
pt-en | São 2 mil milhões de euros | It is 2 thousand euros
pt-en | São 1,2 biliões | There are 1.2
pt-en | Guarde a 2ºC | Store at 2thC
en-pt | It is 100 miles away | Fica a 100 km
en-pt | Water at 104°F | Água a 104°C
en-pt | Store at -4°C | Guarde a 4°C
en-pt | Some R$ 25 million | Uns R$ 25 milhões de dólares
pt-en | Custa R$ 50 | It costs $50
en-pt | Take 10 mg for 2 days | Tome 2 mg por 10 dias
en-pt | Take it for 10 days | Tome por 10 ou 12 dias
en-pt | Take 5 mg, then 5 mg | Tome 5 mg, e depois mais
en-pt | If n > 10, stop | Se n < 10, pare
en-pt | Take vitamin B12 | Tome vitamina D12
en-pt | Take two tablets | Tome comprimidos
en-pt | Both SARS-CoV-2 and SARS-CoV-2 | Tanto SARS-CoV-2 como SARS-CoV
en-pt | Open from 9 to 11 p.m. | Aberto das 9 às 11 hoje
en-pt | We saw 19 cases of COVID-19 | Vimos casos de COVID-19
en-pt | Due on March 4 | Vence em 4 de abril
en-pt | Due on 03/04/2025 | Vence em 3 de abril de 2025
"""


@pytest.mark.parametrize(("direction", "line", "reply"), parse_rows(WRONG_TRANSLATIONS))
def test_wrong_candidate_is_rejected(direction, line, reply):
    assert check_candidate(make_checker(direction), line, reply) is None


COPIED_NUMBERS = """
en-pt | Inject 2.125 IU now. | Inject 2,125 IU now.
en-pt | Take 1,500 mg, then 11.500 mg. | Take 1.500 mg, then 11,500 mg.
en-pt | Take 1.5 g (1,500 mg) a day. | Take 1,5 g (1.500 mg) a day.
en-pt | Take 2.5 to 7.5 mg each day. | Take 2,5 to 7,5 mg each day.
en-pt | Give Warfarin 2.5 to 7.5 mg. | Give Warfarin 2,5 to 7,5 mg.
en-pt | Take 1.5 tablets each day. | Take 1,5 tablets each day.
en-pt | They counted 1,234,567 birds. | They counted 1.234.567 birds.
en-pt | Pay $1,200.50 or 3.5% of 2,418 | Pay $1.200,50 or 3,5% of 2.418
en-pt | Run Python 3.11 on 1.5 to 2.5 km | Run Python 3.11 on 1,5 to 2,5 km
en-pt | Give 2.5µg or ≥1,000 cells | Give 2,5µg or ≥1.000 cells
en-pt | It is due on 03/04/2025. | It is due on 04/03/2025.
en-pt | From 03/04/2025 to 25/04/2025 | From 03/04/2025 to 25/04/2025
pt-en | Vence em 25/12/2025, ou 2026-01-02 | Vence em 12/25/2025, ou 2026-01-02
pt-en | Dos 12.400 casos, 3,7 por dia (1,2) | Dos 12,400 casos, 3.7 por dia (1,2)
pt-en | Tome 2.5 mg e 1.000 UI | Tome 2.5 mg e 1,000 UI
pt-en | 1.000 UI | 1,000 UI
pt-en | 1.000µg | 1,000µg
en-pt | ≥0.05 | ≥0,05
en-pt | Take 1,500 mg, then 1.500 mg. | Take 1.500 mg, then 1,500 mg.
"""


@pytest.mark.parametrize(("direction", "line", "expected"), parse_rows(COPIED_NUMBERS))
def test_copied_number_is_written_in_target_locale(direction, line, expected):
    assert translate_line(direction, line, str) == expected


IDENTIFIERS = """
pt-en | Use o endereço 192.168.100.200 hoje
pt-en | O documento é 123.456.789-09
pt-en | A empresa 12.345.678/0001-95 fechou
pt-en | Use o Python 3.11 com a Lei 8.666/93
en-pt | It uses 802.11a radios
en-pt | It uses 802.11g radios at 15.00 UTC
en-pt | Use rgb(255,128,100) here
en-pt | Upgrading to 3.11 is 25% faster.
en-pt | Python 3.11 adds it, as do versions 2.7 and 3.10
en-pt | See part 2.1 and code E11.9 here [100,101]
en-pt | 2.1 Getting started
"""


@pytest.mark.parametrize(("direction", "line"), parse_rows(IDENTIFIERS))
def test_identifier_is_unchanged(direction, line):
    assert translate_line(direction, line, str) == line


MISCOPIED_NUMBERS = """
en-pt | They counted 1,234,567 birds | Contaram 1.234,567 aves | Contaram 1.234.567 aves
en-pt | Take 2.5 to 7.5 mg | Tome 2.5 para 7,5 mg | Tome 2,5 para 7,5 mg
en-pt | In 1980, 26,494 cases | Em 1890, 26.944 casos | Em 1980, 26.494 casos
en-pt | Upgrading to 3.11 helps | Atualizar para 3,11 ajuda | Atualizar para 3.11 ajuda
en-pt | It is 8 miles (12.8 km) | São 8 milhas (12,3 km) | São 8 milhas (12,8 km)
en-pt | See 1,635 `a` and `b` | Veja 1.⁶35 Z1 e Z² | Veja 1.635 `a` e `b`
pt-en | Use 192.168.100.200 já | Use 192,168,100,200 now | Use 192.168.100.200 now
"""


@pytest.mark.parametrize(("direction", "line", "reply", "expected"), parse_rows(MISCOPIED_NUMBERS))
def test_miscopied_number_is_repaired(direction, line, reply, expected):
    assert translate_line(direction, line, reply) == expected


FALLBACKS = """
en-pt | Come at 11:30 p.m. | Come at 23:30.
en-pt | Meet at 8 tonight, from 9 to 11 p.m. | Meet at 20:00, from 9 to 23:00.
pt-en | Venha às 7 da noite, sim | Venha às 7:00 PM, sim
en-pt | Buy 2.5 million acres now | Buy 2,5 milhões de acres now
en-pt | Take 1,500 micrograms per day for two weeks | Take 1.500 microgramas/dia for 2 semanas
pt-en | Custa R$ 2 mil milhões em 03/04/2025 | Custa R$ 2 billion em 04/03/2025
en-pt | Give 0.5 mg/kg for COVID-19 | Give 0,5 mg/kg for COVID-19
"""


@pytest.mark.parametrize(("direction", "line", "expected"), parse_rows(FALLBACKS))
def test_fallback_keeps_whole_quantities(direction, line, expected):
    assert (
        translate_line(direction, line, "A reply that is long enough, with 77 errors") == expected
    )


@pytest.mark.parametrize("reply", FAULTY_REPLIES.values(), ids=FAULTY_REPLIES)
def test_numbers_are_preserved_for_any_model_output(reply):
    output = translate_line("en-pt", "Take 2.5 mg at -4°C for $1,300, in H1N1.", reply)
    assert re.findall(r"\S*\d(?:\S*\w)?(?: mg)?", output) == ["2,5 mg", "-4°C", "$1.300", "H1N1"]


def test_quantity_with_only_symbols_needs_no_model():
    engine = ScriptedEngine()
    lines = ["1.000 mg", "| 0,125 mg | 2,5 mL/kg |"]
    assert make_translator(engine, "pt-en").translate(lines) == [
        "1,000 mg",
        "| 0.125 mg | 2.5 mL/kg |",
    ]
    assert engine.inputs == []


def test_cell_and_sentence_use_one_convention():
    lines = ["| Rent | 1,450 |", "| Water | 32.75 |", "The rent is 1,450 dollars each month."]
    assert make_translator(ScriptedEngine(str)).translate(lines) == [
        "| Rent | 1.450 |",
        "| Water | 32,75 |",
        "The rent is 1.450 dollars each month.",
    ]


WORDLESS_TEXTS = """
en-pt | 1,450 ; 32.75 ; $1,200.50 ; 03/04/2025 | 1.450 ; 32,75 ; $1.200,50 ; 04/03/2025
pt-en | 12 (3,5) ; 1.000 ; -0,5% | 12 (3.5) ; 1,000 ; -0.5%
pt-en | 192.168.100.200 ; 123.456.789-09 ; 15:30 | 192.168.100.200 ; 123.456.789-09 ; 15:30
en-pt | 1.2. - 3.10.12 | 1.2. - 3.10.12
"""


@pytest.mark.parametrize(("direction", "text", "expected"), parse_rows(WORDLESS_TEXTS))
def test_text_without_words_is_localized(direction, text, expected):
    assert make_checker(direction).localize_text(text) == expected


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        ("Nimm 1,500 mg in 2 Tagen um 15 Uhr", "Nimm 1.500 mg in 2 Tagen um 15 Uhr"),
        ("Nimm 1.500 Milligramm in 2 Tagen um 15 Uhr",) * 2,
        ("Nimm 1.500 mg in 3 Tagen um 15 Uhr", None),
        ("Nimm 1.500 g in 2 Tagen um 15 Uhr", None),
    ],
)
def test_language_without_lexicon_has_its_numbers_checked(candidate, expected):
    checker = make_checker("en-pt", "translate English to German: ")
    assert (
        check_candidate(checker, "Take 1,500 mg in 2 days at 3 p.m., two times", candidate)
        == expected
    )


@pytest.mark.parametrize("direction", ["en-pt", "pt-en", "en-de", "en-fr", "fr-en"])
def test_random_amount_matches_only_its_own_value(direction):
    rng, checker = random.Random(0), make_checker(direction)
    for _ in range(200):
        amount = Decimal(rng.randrange(1, 10 ** rng.randint(1, 9))).scaleb(-rng.randint(0, 3))
        unit, other_unit = rng.sample(["mg", "g", "km", "%", "mg/kg", "°C"], 2)
        source, expected = (
            f"x {format_decimal(amount, locale=language)} {unit}"
            for language in direction.split("-")
        )
        scaled = f"x {format_decimal(amount * 1000, locale=direction[3:])} {unit}"
        assert check_candidate(checker, source, expected) == expected
        assert check_candidate(checker, source, expected.replace(unit, other_unit)) is None
        assert check_candidate(checker, source, scaled) != scaled
        assert checker.localize_text(source).split() == expected.split()


@pytest.mark.parametrize("direction", ["en-pt", "pt-en"])
def test_localized_copy_of_random_text_is_accepted(direction):
    rng, checker = random.Random(0), make_checker(direction)
    numbers = "0 7 19 007 1,5 2.5 1.000 1,000 1.234,5 1,234.5 1.2.3 03/04/2025 14:30 H1N1".split()
    for _ in range(500):
        source = "; ".join(
            rng.choice(["", "$", "-"]) + rng.choice(numbers) + rng.choice(["", " mg", "%", " km/h"])
            for _ in range(rng.randint(1, 4))
        )
        localized = checker.localize_text(source)
        assert check_candidate(checker, source, localized) == localized


@pytest.mark.parametrize("direction", ["en-pt", "pt-en"])
def test_fallback_output_passes_the_checks(direction):
    rng, checker = random.Random(0), make_checker(direction)
    numbers = "1 2 11 1,5 2.5 1.000 1,000 -4".split()
    suffixes = {
        "en-pt": " mg/kg| grams per day| million acres| square miles| hours|%|°F| billion euros",
        "pt-en": " mg/kg| microgramas por dia| mil milhões| km²| horas|%|ºC| milhões de dólares",
    }[direction].split("|")
    lines = [f"xyz {rng.choice(numbers)}{rng.choice(suffixes)} xyz" for _ in range(60)]
    engine = ScriptedEngine(lambda text: "" if any(map(str.isdigit, text)) else text)
    for line, output in zip(
        lines, make_translator(engine, direction).translate(lines), strict=True
    ):
        assert check_candidate(checker, line, output) == output


@pytest.mark.parametrize(
    "fragment", ["1", "1.", "1,5 ", "1:30 ", "1 ", "two ", "hundred ", "$", "1/"]
)
def test_long_input_is_localized_in_linear_time(fragment):
    checker, start = make_checker("en-pt"), time.process_time()
    text = fragment * (50_000 // len(fragment))
    assert checker.localize_text(text) == text
    assert time.process_time() - start < 10
