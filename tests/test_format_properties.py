"""Seeded property tests: each format keeps its structure, whatever the model writes."""

import random
import re

import pytest
from helpers.documents import FORMATS, generate_document, parse_structure_and_text
from helpers.engines import ScriptedEngine, make_translator

from t5lite.translation.formats.document import parse_document

DOCUMENT_COUNT = 15
PAYLOADS = [
    *["*a*", "**", "_a_", "`a`", "```", "~~a~~", "[a](b)", "![a](b)", "[kat]", "[^kat]", "[a]: b"],
    *["<b>", "</p>", "<!--", "<script>", "&amp;", "&", "# a", "a #", "> a", "- a", "1. a", "---"],
    *["===", "|", "a | b", "\\", '"', '""a', "'", ",", ";", "=a(b)", "$a$", "!", "(a)", ":"],
    *["00:00:01,000 --> 00:00:02,000", "-->", 'msgid "a"'],
]

pytestmark = pytest.mark.parametrize("format", FORMATS)


def generate_documents(format):
    return [generate_document(random.Random(seed), format) for seed in range(DOCUMENT_COUNT)]


def clear_filled_strings(text, format):
    """Restores each PO msgstr to "". The generator's existing ones start with "" too."""
    return re.sub(r'(msgstr\S* )".*"', r'\1""', text) if format == "po" else text


def make_hostile_reply(rng):
    def corrupt_text(text):
        words = text.split()
        match rng.randrange(6):
            case 0:
                rng.shuffle(words)
            case 1:
                words = [word for word in words if not word.startswith("Z")]
            case 2:
                words *= 2
        for payload in rng.choices([*PAYLOADS, "\n\n", "\t", "{", "%s"], k=2):
            words.insert(rng.choice([0, len(words), rng.randint(0, len(words))]), payload)
        return rng.choice([" ", " ", " ", ""]).join(words)

    return corrupt_text


def test_copying_engine_preserves_every_byte(format):
    translator = make_translator(ScriptedEngine(str))
    for document in generate_documents(format):
        output = translator.translate_document(document, format)
        assert clear_filled_strings(output, format) == document


def test_only_text_is_translated(format):
    engine = ScriptedEngine(lambda text: text.replace("cat", "gato").replace("kat", "gato"))
    for document in generate_documents(format):
        output = make_translator(engine).translate_document(document, format)
        if format == "po":
            assert clear_filled_strings(output, format) == document
            assert "cat" not in parse_structure_and_text(output, format)[1]
        else:
            assert output == re.sub(r"cat(?!_name)", "gato", document)


def test_hostile_engine_preserves_structure(format):
    translator = make_translator(ScriptedEngine(make_hostile_reply(random.Random(0))))
    for document in generate_documents(format):
        output = translator.translate_document(document, format)
        expected, _ = parse_structure_and_text(document, format)
        assert parse_structure_and_text(output, format)[0] == expected, output


def test_model_text_stays_text(format):
    """Writes each payload directly, so that neither the vocabulary nor validation removes it."""
    rng = random.Random(0)
    for payload in PAYLOADS:
        document = generate_document(rng, format)
        template = rng.choice(["{0} {1} QQ", "{1} QQ {0}", "{0} QQ {1}"])
        parts = parse_document(document, format, "test")
        rendered = [
            part.render(part.text and template.format(part.text, payload)) for part in parts
        ]
        output = "".join(text for text, _ in rendered)
        structure, text = parse_structure_and_text(output, format)
        assert structure == parse_structure_and_text(document, format)[0], output
        if format == "srt":  # which has no escapes
            text = text.replace("‹", "<").replace("›", ">")
        if "00:00" not in payload or format not in ("srt", "vtt"):  # the cue is not translated
            assert f"{payload} QQ" in text or f"QQ {payload}" in text, output
