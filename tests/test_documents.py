"""Segmentation, masking and validation of documents, with scripted engines."""

import random
import re
import textwrap
import unicodedata
from collections import Counter

import pytest
from helpers.engines import (
    FAULTY_REPLIES,
    ScriptedEngine,
    get_tokenizer,
    make_corrupting_reply,
    make_translator,
)

from t5lite import UserError
from t5lite.translation.lines import MAX_LINE_CHARACTERS
from t5lite.translation.paragraphs import join_paragraphs
from t5lite.translation.translator import MAX_SEGMENT_TOKENS

SPANS = [
    *["😀", "👩‍👩‍👧", "🇧🇷", "東京", "Москва", "مرحبا", "→", "½", "µg", "cm²", "10⁶", "25℃"],
    *["https://example.org/a_b?x=1", "www.example.com/Ação_(2)", "ana.lima+x@example.com.br"],
    *["${user.name}", "{{ total }}", "{0}", "%(count)d", "%s", "$HOME", "<br/>", "&amp;"],
    *["`rm -rf. Now`", "docs/read.md", "/usr/local/bin", r"C:\Users\ana", "snake_case", "--force"],
    "NCT01234567",
]


def get_model_inputs(line, direction="en-pt"):
    engine = ScriptedEngine(str)
    assert make_translator(engine, direction).translate([line]) == [line.replace("3.5", "3,5")]
    return engine.inputs


def test_sentences_on_one_line_are_translated_separately():
    sentences = [
        "Dr. Silva came.",
        "He gave 3.5 mg.",
        "See Fig. 2 now!",
        "Why?",
        "It works.",
        "Good.",
    ]
    assert get_model_inputs(" ".join(sentences)) == sentences
    line = "  ".join(sentences)
    assert make_translator(ScriptedEngine()).translate([line]) == [
        line.upper().replace("3.5", "3,5")
    ]


@pytest.mark.parametrize(
    ("direction", "sentence"),
    [
        ("en-pt", "Take 5 mg. i.e. very little."),
        ("en-pt", '"Why?" she asked, as J. K. Lima et al. (2020) had.'),
        ("en-pt", "Some cities, e.g. Lisbon, are in No. 5 on p. 12."),
        ("pt-en", "Coma frutas, p. ex. maçãs, disse o Dr. Silva."),
        ("pt-en", "Há cidades, p. ex. Lisboa, na Fig. 2 da pág. 3."),
        ("pt-en", "A Profa. Ana morou na Av. Paulista, n.º 5, no séc. XX."),
    ],
)
def test_abbreviations_do_not_split_sentence(direction, sentence):
    assert get_model_inputs(f"Oh! {sentence} Ana.", direction) == ["Oh!", sentence, "Ana."]


def test_quotations_cells_and_lowercase_sentences_are_split():
    assert get_model_inputs('"Go home. It is late."') == ["Go home.", "It is late."]
    assert get_model_inputs("| Name | Age\tTown |") == ["name", "Age", "town"]
    assert get_model_inputs("It spreads.[12] Masks help.") == ["It spreads.[12]", "Masks help."]


def test_lines_without_words_are_copied():
    lines = ["", "   ", "---", "42", "\t3 %", "東京", "😀", "https://example.org", "\u2028"]
    engine = ScriptedEngine()
    assert make_translator(engine).translate(lines) == lines
    assert engine.inputs == []


@pytest.mark.parametrize(
    "prefix", ["    ", "\t", "- ", "  12. ", "## ", "> ", "- [x] ", "✅ ", "<p>"]
)
def test_indentation_and_bullets_are_preserved(prefix):
    assert make_translator(ScriptedEngine(lambda _: "Oi")).translate([f"{prefix}Hi  "]) == [
        f"{prefix}Oi  "
    ]


@pytest.mark.parametrize("char", "\r\u2028\x85")
def test_only_lf_ends_a_line(char):
    assert make_translator(ScriptedEngine()).translate([f"A{char}cat.{char}Ok"]) == ["A CAT. OK"]


def test_line_breaks_in_text_are_preserved():
    assert make_translator(ScriptedEngine()).translate(["One\n\n  Two\n"]) == ["ONE\n\n  TWO\n"]


def test_long_line_without_period_is_fully_translated():
    line = " ".join(random.Random(0).choices(["Cat", "Dog", "Runs", "Sleeps,", "Far"], k=3000))
    engine = ScriptedEngine()
    assert make_translator(engine).translate([line, "Next"]) == [line.upper(), "NEXT"]
    assert max(map(len, engine.tokenizer.encode_batch(engine.inputs))) <= MAX_SEGMENT_TOKENS


def test_long_sentence_is_split_at_clauses_and_rejoined():
    clause = "the " + "very " * (MAX_SEGMENT_TOKENS // 2) + "old cat, which is grey, sleeps"
    engine = ScriptedEngine(lambda text: text.capitalize() + ".")
    assert make_translator(engine).translate([f"{clause}; {clause}"]) == [f"{clause}; {clause}"]
    assert engine.inputs == [clause]  # identical segments are translated once


@pytest.mark.parametrize("method", ["original", "paper", "chars"])
@pytest.mark.parametrize(
    "reply", [str.upper, *FAULTY_REPLIES.values()], ids=["uppercase", *FAULTY_REPLIES]
)
def test_spans_occur_once_for_any_model_output(method, reply):
    templates = ["Thanks {}", "{} is here.", "Use {}, then stop.", "Is it ({})?"]
    cases = [(span, template.format(span)) for span in SPANS for template in templates]
    engine = ScriptedEngine(reply, get_tokenizer(method))
    outputs = make_translator(engine).translate([line for _, line in cases])
    for (span, _), output in zip(cases, outputs, strict=True):
        assert output.count(span) == 1, (span, output)


def test_spans_follow_reordered_placeholders():
    engine = ScriptedEngine(lambda text: " ".join(reversed(text.split())))
    assert make_translator(engine).translate(["`a` then Z1 or {b}"]) == ["{b} or Z1 then `a`"]


def test_character_rare_in_training_is_masked():
    line = "The jalapeño is hot"
    for count, expected in [(3, "THE jalapeño IS HOT"), (3000, line.upper())]:
        uppercase_translator = make_translator(ScriptedEngine(), characters={"en": {"ñ": count}})
        assert uppercase_translator.translate([line]) == [expected]


def test_portuguese_words_are_translated_in_any_unicode_form():
    uppercase_translator = make_translator(ScriptedEngine(), "pt-en", characters={"pt": {"a": 100}})
    lines = ["Ação não", unicodedata.normalize("NFD", "Ação não"), "A\u00adção\u00a0não"]
    assert uppercase_translator.translate(lines) == ["AÇÃO NÃO"] * 3


def test_nonempty_input_gives_nonempty_output():
    assert make_translator(ScriptedEngine(FAULTY_REPLIES["empty_output"])).translate(
        ["Hello there."]
    ) == ["Hello there."]


def test_raw_mode_passes_lines_unchanged():
    engine = ScriptedEngine(lambda _: "")
    assert make_translator(engine).translate(["One. Two at {x}.", "42"], raw=True) == ["", ""]
    assert engine.inputs == ["One. Two at {x}.", "42"]


@pytest.mark.parametrize("seed", range(4))
def test_random_unicode_lines_keep_protected_characters(seed):
    rng = random.Random(seed)
    code_point_ranges = [
        (0, 0x250),
        (0x300, 0x700),
        (0x2000, 0x3100),
        (0xD7F0, 0xE010),
        (0, 0x110000),
    ]

    def generate_fragment():
        noise = "".join(
            chr(rng.randrange(*rng.choice(code_point_ranges))) for _ in range(rng.randint(1, 3))
        )
        common_text = rng.choice(["cat", "The", "Z", "1", "Z1", "3.5", "\u200b", *' .,!-$%|("*`'])
        return rng.choice([noise.replace("\n", ""), common_text, common_text + " ", " "])

    def count_protected_characters(text):
        preserved = (char for char in text if char > "\u0370" and not char.isspace())
        return Counter(char for char in preserved if char not in "\u200b\u2060\ufeff‘’“”–—…€")

    lines = ["".join(generate_fragment() for _ in range(rng.randint(0, 30))) for _ in range(400)]
    outputs = make_translator(ScriptedEngine(make_corrupting_reply(seed))).translate(lines)
    for line, output in zip(lines, outputs, strict=True):
        assert "\n" not in output
        assert bool(output.strip()) == bool(line.strip())
        assert count_protected_characters(output) == count_protected_characters(line), (
            line,
            output,
        )
        assert Counter(re.findall(r"\d", output)) >= Counter(re.findall(r"\d", line)), (
            line,
            output,
        )


def test_invalid_input_is_rejected_before_search():
    engine = ScriptedEngine()
    with pytest.raises(UserError, match="text 2 has over 100,000 characters"):
        make_translator(engine).translate(["Fine.", "a" * (MAX_LINE_CHARACTERS + 1)])
    with pytest.raises(UserError, match="maximum .* is 1,024"):
        make_translator(engine).translate(["Fine.", "cat " * 2000], raw=True)
    with pytest.raises(TypeError, match="list"):
        make_translator(engine).translate("One string")
    assert engine.inputs == []


@pytest.mark.parametrize("width", range(20, 80, 7))
def test_join_paragraphs_inverts_hard_wrapping(width):
    prose = "  A well-known cat - a grey one - sat on mat 5. It slept there for a very long time."
    item = "- An item that is long enough to be wrapped at most of these widths, and then some"
    document = ["# Title", prose, "", "Items:", item, item, "", "| a | b |", "| c | d |", prose]
    wrapped = [part for line in document for part in textwrap.wrap(line, width) or [""]]
    assert list(join_paragraphs(wrapped)) == document


def test_truncated_output_falls_back_to_bisection():
    class TruncatingEngine(ScriptedEngine):
        def search(self, sources, options):
            results = super().search(sources, options)
            return [
                [
                    hypothesis._replace(ids=hypothesis.ids[:2], finished=False)
                    if len(self.tokenizer.decode(hypothesis.ids).split()) > 5
                    else hypothesis
                ]
                for (hypothesis,) in results
            ]

    line = "the old man walked along the river, and his small dog ran far ahead of him"
    assert make_translator(TruncatingEngine()).translate([line]) == [line.upper()]


def test_copied_link_and_emphasis_text_is_retranslated():
    line = "A **small, fast** [user guide](a/b.md) to *Aedes aegypti*, *n* and [Red Cross](c/d.md)"
    engine = ScriptedEngine(lambda text: text if "*" in text else text.replace("s", "z"))
    expected = line.replace("small, fast", "zmall, fazt").replace("user", "uzer")
    assert make_translator(engine).translate([line]) == [expected]
    assert engine.inputs[1:] == ["small, fast", "user guide"]


def test_inline_markup_in_plain_text_is_copied():
    spans = ["[changes]", "[!TIP]", "[^note]", ":tada:", "$a + b$", "<!-- toc -->"]
    spans += ["<kbd>Ctrl</kbd>", '<input disabled type="checkbox" checked>']
    template = "See [this]{}.\n> {}\nIt{} is {} {}.\n{}\nPress {} or {} now"
    expected = template.upper().format(*spans)
    assert make_translator(ScriptedEngine()).translate([template.format(*spans)]) == [expected]


@pytest.mark.parametrize(
    ("line", "invalid_reply"),
    [
        ('Made by <a href="x">friends</a>', "Feito por amigos Z1"),
        ("A <b>big</b> cat", "Um gato Z2 grande Z1 aqui"),
        ("See [this](a/b.md) now", "Veja [isto] (Z1) agora"),
        ("A **big** cat", "Um gato ** grande **"),
    ],
)
def test_misplaced_markup_is_rejected(line, invalid_reply):
    engine = ScriptedEngine(
        lambda text: invalid_reply if re.search(r"Z1|\*", text) else text.replace("a", "á")
    )
    (output,) = make_translator(engine).translate([line])
    assert output.replace("á", "a") == line
