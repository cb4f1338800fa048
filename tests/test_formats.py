"""How each document format is read and written, with an engine that converts text to uppercase."""

from pathlib import Path

import pytest
from helpers.engines import ScriptedEngine, make_translator
from helpers.logs import record_warnings
from helpers.paths import ROOT

from t5lite import UserError
from t5lite.translation.formats import detect_format
from t5lite.translation.formats.document import MAX_DOCUMENT_CHARACTERS
from t5lite.translation.masking import normalize_placeholders

PO_HEADER = 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=UTF-8\\n"\n\n'
LONG_CODE = "echo hello\n" * 2500
CUE = "1\n00:00:01,000 --> 00:00:02,000\n"


def translate_document(text, format, reply=str.upper):
    return make_translator(ScriptedEngine(reply)).translate_document(text, format)


def read_fixture(name):
    return (ROOT / "tests/fixtures/documents" / name).read_bytes().decode()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (f"```\n{LONG_CODE}```\nGo on", f"```\n{LONG_CODE}```\nGO ON"),
        ("> ```\n> echo hi\n> ```\n\nGo on", "> ```\n> echo hi\n> ```\n\nGO ON"),
        ("```\necho hi\n`````\nGo on", "```\necho hi\n`````\nGO ON"),
        ("Run it\n\n    Echo hi\n\nGo on", "RUN IT\n\n    Echo hi\n\nGO ON"),
        ("One cat  \nand a dog\\\nsleep", "ONE CAT  \nAND A DOG\\\nSLEEP"),
        ("> - One cat\r\n>   sleeps  \r\n>   here\r\n", "> - ONE CAT SLEEPS  \r\n>   HERE\r\n"),
        ("---\ntitle: Go\n---\nGo on", "---\ntitle: Go\n---\nGO ON"),
        ("+++\ntitle = 'Go'\n+++\nGo on", "+++\ntitle = 'Go'\n+++\nGO ON"),
        ("Go[^a] on\n\n[^a]: A note\n    wraps", "GO[^a] ON\n\n[^a]: A NOTE WRAPS"),
        ("See [the docs].\n\n[the docs]: a", "SEE [THE DOCS][the docs].\n\n[the docs]: a"),
        ("Go $a + b$ on\n\n$$\nx = y\n$$", "GO $a + b$ ON\n\n$$\nx = y\n$$"),
        ("::: tip\nGo\non\n:::", "::: tip\nGO ON\n:::"),
        ("Go [1] on a_b at https://a.org/~b_c", "GO [1] ON a_b AT https://a.org/~b_c"),
        (
            '<div translate="no">\n\nStay\n\n</div>\n\nGo',
            '<div translate="no">\n\nStay\n\n</div>\n\nGO',
        ),
        ("Press <kbd>Enter</kbd> now :tada:", "PRESS <kbd>Enter</kbd> NOW :tada:"),
        ("Go \ue002 on \U000f0001 *now*", "GO \ue002 ON \U000f0001 *NOW*"),
    ],
    ids=lambda text: text[:20],
)
def test_markdown_follows_commonmark(source, expected):
    assert translate_document(source, "markdown") == expected


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("style.html", ["Welcome to our school."]),
        ("boolean-attribute.html", ["Send me the news"]),
        ("no-translate.html", ["Our new product is called", "and it is sold everywhere."]),
        ("cue-settings.vtt", ["The museum opens in the morning."]),
    ],
)
def test_only_text_of_fixture_changes(name, texts):
    expected = source = read_fixture(name)
    for text in texts:
        expected = expected.replace(text, text.upper())
    assert translate_document(source, detect_format(Path(name))) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<pre>green\n house</pre>Go", "<pre>green\n house</pre>GO"),
        ("<p>\n  One cat\n  sleeps\n</p>", "<p>\n  ONE CAT SLEEPS\n</p>"),
        (
            "<p translate=no>a <b translate=yes>cat</b><p>Go",
            "<p translate=no>a <b translate=yes>CAT</b><p>GO",
        ),
        ('<meta charset="latin1">Tom &amp; Ana', '<meta charset="utf-8">TOM &amp; ANA'),
        ('<?xml encoding="latin1"?><p>Go</p>', '<?xml encoding="utf-8"?><p>GO</p>'),
        ("Go {% if a < b %} on", "GO {% if a < b %} ON"),
    ],
)
def test_html_elements(source, expected):
    assert translate_document(source, "html") == expected


@pytest.mark.parametrize(
    ("format", "direction", "source", "expected"),
    [
        ("markdown", "pt-en", "| 1.000 mg | `1.000` |\n|-|-|", "| 1,000 mg | `1.000` |\n|-|-|"),
        ("html", "en-pt", '<td width="1.5"><b>1,450</b>', '<td width="1.5"><b>1.450</b>'),
        ("csv", "en-pt", '7,32.75,"1,450",10.0.0.1', '7,"32,75","1.450",10.0.0.1'),
    ],
)
def test_quantity_alone_in_cell_is_localized(format, direction, source, expected):
    translator = make_translator(ScriptedEngine(str), direction)
    assert translator.translate_document(source, format) == expected


def test_cell_and_sentence_use_same_number_convention():
    source = read_fixture("number-cell.md")
    expected = source.replace("1,450", "1.450").replace("32.75", "32,75")
    assert translate_document(source, "markdown", str) == expected


def test_superscript_in_placeholder_is_accepted():
    assert normalize_placeholders("Z1 a Z² m²") == "Z1 a Z2 m²"


def test_adjacent_links_are_separate_segments():
    engine = ScriptedEngine()
    make_translator(engine).translate_document("<a>Our team</a> <a>Our work</a>", "html")
    assert engine.inputs == ["Our team", "Our work"]


def test_cue_is_translated_whole_and_keeps_its_line_count():
    engine = ScriptedEngine()
    source = read_fixture("cues.srt")
    output = make_translator(engine).translate_document(source, "srt")
    assert engine.inputs[0] == "The train that leaves at night is always full of people."
    assert output == source.upper()


def test_speakers_of_a_cue_stay_on_their_lines():
    source = CUE + "- Are you coming with us today?\n- No.\n"
    assert translate_document(source, "srt") == source.upper()


def test_po_fills_only_empty_strings():
    template = (
        PO_HEADER + 'msgid "Open it"\nmsgstr "Abrir"\n\n#, c-format\nmsgid "%d file"\n'
        'msgid_plural "%d files"\nmsgstr[0] "{}"\nmsgstr[1] "{}"\n\n'
        'msgid ""\n"Say \\"hi\\"\\n"\n"now"\nmsgstr "{}"\n\nmsgid "%s"\nmsgstr "{}"\n'
    )
    expected = template.format("%d FILE", "%d FILES", 'SAY \\"HI\\"\\nNOW', "%s")
    assert translate_document(template.format(*[""] * 4), "po") == expected


def test_po_template_declares_utf8():
    header = PO_HEADER.replace(
        "\n\n", '\n"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\\n"\n'
    )
    source = header.replace("UTF-8", "CHARSET") + 'msgid "Go"\nmsgstr ""'
    assert translate_document(source, "po") == header + 'msgid "Go"\nmsgstr "GO"'


def test_po_header_fields_are_not_interpreted():
    header = 'msgid ""\nmsgstr "PO-Revision-Date: today\\nPlural-Forms: nplurals=;\\n"\n\n'
    assert translate_document(header + 'msgid "Go"\nmsgstr ""', "po").endswith('msgstr "GO"')


def test_positional_format_fields_keep_their_order():
    def reverse_words(text):
        return " ".join(reversed(text.split()))

    output = translate_document('msgid "%s has %d"\nmsgstr ""', "po", reverse_words)
    assert output.endswith('msgstr "%s has %d"')


@pytest.mark.parametrize(
    ("format", "source", "expected"),
    [
        ("csv", 'id,text\r\n7,"Go, ""cat"""\r\n', 'id,text\r\n7,"GO, ""CAT"""\r\n'),
        ("csv", "ID, name ,Unit price\n7,Cats,8", "ID, name ,Unit price\n7,CATS,8"),
        ("csv", "1,cats,dogs\n2,hens,pigs", "1,CATS,DOGS\n2,HENS,PIGS"),
        ("csv", "A cat;B cat\nA, b;red dog", "A CAT;B CAT\nA, B;RED, DOG"),
        ("csv", 'A cat, "A, b"\n\n7, red dog', 'A CAT, "A, B"\n\n7," RED, DOG"'),
        ("csv", "A cat\nred dog\n", 'A CAT\n"RED, DOG"\n'),
        ("csv", "sep=;\nA cat;red dog", "sep=;\nA CAT;RED, DOG"),
        ("tsv", '"Go," he said\tA cat\n', '"GO," HE SAID\tA CAT\n'),
        ("tsv", '"Go on\tA cat\nStop it"\tA dog\n', '"GO ON\tA CAT\nSTOP IT"\tA DOG\n'),
    ],
)
def test_table_keeps_its_columns(format, source, expected):
    def insert_comma(text):
        return text.upper().replace("RED", "RED,")

    assert translate_document(source, format, insert_comma) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            read_fixture("icu-plural.txt"),
            "{total, plural, one {YOU HAVE ONE NEW LETTER} other {YOU HAVE # NEW LETTERS}}\n",
        ),
        (
            "Hi {g, select, male {{n, plural, offset:1 =0 {he is {a}} other {# men}}} other {all}}",
            "HI {g, select, male {{n, plural, offset:1 =0 {HE IS {a}} other {# MEN}}} other {ALL}}",
        ),
        (
            "{n, selectordinal,\n  one {A cat}\n  other {some cats}\n}",
            "{n, selectordinal,\n  one {A CAT}\n  other {SOME CATS}\n}",
        ),
    ],
)
def test_icu_selectors_are_copied(source, expected):
    assert make_translator(ScriptedEngine()).translate([source]) == [expected]


@pytest.mark.parametrize(("suffix", "expected"), [("'", "cats’}"), (" #", "cats}")])
def test_model_cannot_add_icu_syntax(suffix, expected):
    translator = make_translator(ScriptedEngine(lambda text: text + suffix))
    assert translator.translate(["{n, plural, other {cats}}"]) == [
        f"{{n, plural, other {{{expected}}}"
    ]


@pytest.mark.parametrize(
    ("format", "source", "message"),
    [
        ("srt", "Just prose", "not valid srt"),
        ("srt", f"{CUE}Hi\n\n2\n00:03 --> 00:04\nBye", "invalid timing"),
        ("vtt", CUE + "Hi", "WEBVTT"),
        ("vtt", "WEBVTT\n\n00:01 --> 00:02\nHi", "line 3"),
        ("po", 'msgid "a"\nmsgstr ""\nprose', "line 3"),
        ("po", 'msgid "a\nmsgstr ""', "line 1"),
        ("csv", 'a,b\nc,"d', "line 2"),
        ("html", "a\0b\0", "--encoding"),
        ("json", "{}", "format must be one of"),
    ],
)
def test_invalid_document_is_rejected(format, source, message):
    with pytest.raises(UserError, match=message):
        translate_document(source, format)


def test_oversized_document_is_rejected():
    with pytest.raises(UserError, match="over 10,000,000 characters"):
        translate_document("a" * (MAX_DOCUMENT_CHARACTERS + 1), "markdown")


def test_format_is_detected_by_suffix():
    names = ["a.MD", "a.Htm", "a.pot", "a.txt", "a.en", "a"]
    expected = ["markdown", "html", "po", "text", "text", "text"]
    assert [detect_format(Path(name)) for name in names] == expected
    for name, message in {"a.xlf": "XLIFF", "a.JSON": "JSON", "a.docx": "DOCX"}.items():
        with pytest.raises(UserError, match=f"{name} is {message}, which is not supported"):
            detect_format(Path(name))


def test_fallback_lines_are_reported():
    def drop_text(text):
        return "" if "dog" in text else text.replace("Z1", "").upper()

    with record_warnings() as warnings:
        translate_document(
            "A cat\n\nA `b` cat\n\nA dog\n\n| A dog | My dog |\n|-|-|", "markdown", drop_text
        )
    assert warnings == [
        "1 line fell back to piecewise translation: 3",
        "2 lines stayed untranslated, wholly or in part: 5, 7",
    ]


def test_copied_text_between_markup_is_retranslated():
    def copy_marked_up_text(text):
        return text if "Z1" in text else text.replace("s", "z")

    output = translate_document(
        "**Result:** a **small** [user guide](a) now", "markdown", copy_marked_up_text
    )
    assert output == "**Rezult:** a **zmall** [uzer guide](a) now"


@pytest.mark.parametrize("delimiter", ",;")
def test_tsv_with_another_delimiter_is_rejected(delimiter):
    translator = make_translator(ScriptedEngine())
    with pytest.raises(UserError, match="--format csv"):
        translator.translate_document(f"id{delimiter}text\n1{delimiter}A cat\n", "tsv")
    assert translator.translate_document("A cat, a dog\nA cow\n", "tsv") == "A CAT, A DOG\nA COW\n"
