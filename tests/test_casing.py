"""Truecasing of the model's input, and the case of its output."""

import pytest
from helpers.engines import ScriptedEngine, make_translator


@pytest.mark.parametrize(
    ("line", "expected_inputs"),
    [
        ("NASA DOESN'T GO TO PARIS", ["NASA doesn't go to Paris"]),
        ("RESULTS: The drug works.", ["results", "The drug works."]),
        ("Risk of HIV in Older Adults From Brazil", ["Risk of HIV in older adults from Brazil"]),
        ("Helen Smith, Maria Silva and John Baker", ["Helen Smith, Maria Silva and John Baker"]),
        ("Photo: Maria Gomez/Getty Images", ["Photo: Maria Gomez/Getty Images"]),
        ("The White House", ["The White House"]),
        ("Description", ["description"]),
        ("Brazil", ["Brazil"]),
        ("WHO", ["WHO"]),
    ],
)
def test_headlines_are_truecased(line, expected_inputs):
    engine = ScriptedEngine(str)
    (output,) = make_translator(engine).translate([line])
    assert engine.inputs == expected_inputs
    assert output == (expected_inputs[0] if line.startswith("Risk") else line)


@pytest.mark.parametrize(
    ("direction", "line", "expected_input"),
    [
        ("pt-en", "NÃO TOME MAIS DE 500 mg POR DOSE", "Não tome mais de 500 mg por dose"),
        ("pt-en", "Este remédio NÃO é para crianças.", "Este remédio não é para crianças."),
        ("pt-en", "Ele NUNCA toma, diz a OMS.", "Ele nunca toma, diz a OMS."),
        ("en-pt", "Please DO NOT take it.", "Please do not take it."),
        ("en-pt", "You MUST stop, and DON'T drive.", "You must stop, and don't drive."),
        (
            "en-pt",
            "The WHO and US track COVID-19 and HIV.",
            "The WHO and US track COVID-19 and HIV.",
        ),
    ],
)
def test_words_in_capitals_are_recased_individually(direction, line, expected_input):
    engine = ScriptedEngine(str)
    make_translator(engine, direction).translate([line])
    assert engine.inputs == [expected_input]


def test_capitals_are_restored_except_in_unit_symbols():
    engine = ScriptedEngine(lambda _: "Do not take more than 500 mg a day")
    assert make_translator(engine, "pt-en").translate(["NÃO TOME MAIS DE 500 mg POR DIA"]) == [
        "DO NOT TAKE MORE THAN 500 mg A DAY"
    ]
