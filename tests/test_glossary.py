"""Glossary terms and do-not-translate entries."""

import unicodedata

import pytest
from helpers.engines import FAULTY_REPLIES, ScriptedEngine, make_translator

from t5lite import UserError

GLOSSARY = {
    "heart": "coração",
    "heart attack": "enfarte",
    "Down Syndrome": "Síndrome de Down",
    "WHO": "OMS",
    "Green House": "Green House",
    "Node.js": "Node.js",
    "café": "cafetaria",
    "research": "P&D <b>",
}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("A heart attack hurts the heart.", "A enfarte HURTS THE coração."),
        ("Heart attack", "Enfarte"),
        ("HEART", "CORAÇÃO"),
        ("he has down syndrome", "HE HAS síndrome de Down"),
        ("who runs the WHO? Who?", "WHO RUNS THE OMS? WHO?"),
        ("A green house by Green House", "A GREEN HOUSE BY Green House"),
        ("hearts use Node.js", "HEARTS USE Node.js"),
        ("see heart.org or `heart` or heart_rate", "SEE heart.org OR `heart` OR heart_rate"),
        (unicodedata.normalize("NFD", "A café"), "A cafetaria"),
    ],
)
def test_longest_whole_word_term_is_enforced(line, expected):
    assert make_translator(ScriptedEngine()).translate([line], glossary=GLOSSARY) == [expected]


@pytest.mark.parametrize("reply", FAULTY_REPLIES.values(), ids=FAULTY_REPLIES)
def test_term_occurs_once_for_any_model_output(reply):
    translator = make_translator(ScriptedEngine(reply))
    (output,) = translator.translate(["He had a heart attack today."], glossary=GLOSSARY)
    assert output.count("enfarte") == 1


def test_term_is_escaped_in_documents():
    output = make_translator(ScriptedEngine()).translate_document(
        "<p>our <i>research</i> <code>heart</code></p>", "html", glossary=GLOSSARY
    )
    assert output == "<p>OUR <i>P&amp;D &lt;b&gt;</i> <code>heart</code></p>"


@pytest.mark.parametrize(
    ("direction", "line", "expected"),
    [("en-pt", "A stroke", "A derrame"), ("pt-en", "um derrame", "UM stroke")],
)
def test_glossary_file_follows_direction(tmp_path, direction, line, expected):
    path = tmp_path / "terms.csv"
    path.write_text("pt;en\nderrame;stroke\n")
    translator = make_translator(ScriptedEngine(), direction)
    assert translator.translate([line], glossary=path) == [expected]


def test_invalid_glossary_is_rejected(tmp_path):
    translator = make_translator(ScriptedEngine())
    (path := tmp_path / "terms.tsv").touch()
    with pytest.raises(UserError, match="no term pairs"):
        translator.translate(["a"], glossary=path)
    with pytest.raises(UserError, match="empty side"):
        translator.translate(["a"], glossary={"a": " "})
    with pytest.raises(UserError, match="raw"):
        translator.translate(["a"], glossary=GLOSSARY, raw=True)
