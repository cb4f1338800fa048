"""Random documents in each format, and their structure according to a separate parse.

Prose contains the word "cat". Everything that must be copied contains "kat" or "cat_" instead.
"""

import csv
import html
import io
import re

import lxml.html
import polib
import pysubs2
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

WORDS = ["cat", "cat", "dog", "sleeps", "near", "the", "house,", "café", "today"]
MARKDOWN_INLINE = [
    *["*{}*", "**{}**", "_{}_", "~~{}~~", "***{}***", "[{}](a/kat.md 'kat')", "[{}][kat]"],
    *["![{}](kat.png)", "{} `kat *`", "{}[^kat]", "<b>{}</b>", "{} <https://kat.org/a_b>"],
    *["{} <code>kat</code>", r"{} \*", "{} &amp;", "[**{}**](<kat one>)", "{} cat_name"],
]
MARKDOWN_BLOCKS = [
    *["{}", "# {}", "## {} ##", "{}\n===", "{}\n---", "- {}\n- {}\n  1. {}", "> {}\n>\n> > {}"],
    *["| {} | {} |\n|:--|--:|\n| {} | `kat \\| kat` |", "{}  \n{}", "> - {}\\\n>   {}", "***"],
    *["````\nkat\n```\nkat\n`````", "> ~~~\n> kat\n> ~~~", "<!-- kat -->\n\n    kat kat"],
    *["<div>\nthe cat\n</div>", "- [x] {}", "> [!NOTE]\n> {}", "<pre>\nkat\n\nkat\n</pre>"],
]
HTML_INLINE = [
    *["<b>{}</b>", "<a href='kat?a=1&amp;b'>{}</a>", "<I>{}</I>", "{} <code>kat <b>kat</b></code>"],
    *['{} <span translate="no">kat</span>', "{} <input checked>", "{} <!-- kat -->", "{} &copy;"],
    *["{} <img alt=kat src=kat.png>", "{}<br/>dog", "{} &lt; dog", "<em><u>{}</u></em>"],
]
HTML_BLOCKS = [
    *["<p>{}</p>", "<ul>\n  <li>{}\n  <li translate=no>kat\n  <li>{}\n</ul>", "<h1 >{}</h1>"],
    *["<table><tr><td>{}<td>{}</table>", "<pre>kat\n  kat</pre>", "<div>\n\t{}\n</div>"],
    *["<script>if (a<b) kat('<p>kat</p>')</script>", "<style>p {{ kat: kat }}</style>"],
]
SUBTITLE_INLINE = ["<i>{}</i>", '<font color="red">{}</font>', "{}"]


def generate_sentence(rng, inline_templates=("{}",)):
    phrases = [" ".join(rng.choices(WORDS, k=2)).rstrip(",") for _ in range(rng.randint(1, 3))]
    return "The " + " and ".join(rng.choice(inline_templates).format(text) for text in phrases)


def generate_blocks(rng, block_templates, inline_templates=("{}",)):
    return [
        template.format(*(generate_sentence(rng, inline_templates) for _ in range(3)))
        for template in rng.choices(block_templates, k=6)
    ]


def generate_markdown(rng):
    blocks = generate_blocks(rng, MARKDOWN_BLOCKS, MARKDOWN_INLINE)
    definitions = ["[kat]: kat.md", f"[^kat]: {generate_sentence(rng)}"]
    return "\n\n".join(["---\nkat: kat\n---", *blocks, *definitions])


def generate_html(rng):
    body = "\n".join(generate_blocks(rng, HTML_BLOCKS, HTML_INLINE))
    return f"<!DOCTYPE html>\n<title>{generate_sentence(rng)}</title>\n<body>\n{body}\n</body>"


def generate_srt(rng):
    cues = generate_blocks(rng, ["{}", "- {}\n- {}", "{{\\an8}}{}"], SUBTITLE_INLINE)
    return "\n\n".join(
        f"{number}\n00:00:0{number},000 --> 00:00:0{number},900\n{cue}"
        for number, cue in enumerate(cues, 1)
    )


def generate_vtt(rng):
    cues = generate_blocks(rng, ["{}", "- {}\n- {}", "<v kat>{}"], [*SUBTITLE_INLINE, "{} &amp;"])
    return "WEBVTT kat\n\nSTYLE\n::cue { color: red }\n\nNOTE kat" + "".join(
        f"\n\nkat-{number}\n00:0{number}.000 --> 00:0{number}.900 align:left line:85%\n{cue}"
        for number, cue in enumerate(cues, 1)
    )


def generate_po(rng):
    entries = generate_blocks(
        rng,
        [
            'msgid "{}"\nmsgstr ""',
            'msgid ""\n"{}\\n"\n"{}"\nmsgstr ""',
            'msgid "{}"\nmsgstr ""\n"kat"',
            'msgid "{}"\nmsgid_plural "{}"\nmsgstr[0] ""\nmsgstr[1] ""',
        ],
        ["{}", "{} %s", "{} %d", "{} {{kat}}", '\\"{}\\"', "<b>{}</b>"],
    )
    header = 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=UTF-8\\n"'
    contexts = (f'#: kat.py:1\nmsgctxt "kat {index}"\n{text}' for index, text in enumerate(entries))
    return "\n\n".join([header, *contexts, '#~ msgid "kat"\n#~ msgstr ""'])


def generate_table(rng, delimiter):
    file = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerow(["kat", "kat_1", "kat_2"])
    cell_templates = ["{}", "{}", "", "7", "{}\n{}", 'A "{}"', "=kat(A1)"]
    writer.writerows(generate_blocks(rng, cell_templates)[:3] for _ in range(4))
    return file.getvalue().removesuffix("\n")


def parse_html(text):
    root = lxml.html.document_fromstring(text)
    for code in list(root.iter("code")):  # content spans may be reordered
        code.drop_tree()
    for element in root.xpath("//span[@translate]"):
        element.drop_tree()
    structure = [
        (element.tag, len(element), [item for item in element.items() if item[0] != "alt"])
        for element in root.iter()
    ]
    return (structure, text.count("<code>")), root.text_content()


def parse_markdown(text):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    return parse_html(parser.use(front_matter_plugin).use(footnote_plugin).render(text))


def parse_subtitles(text, format):
    events = pysubs2.SSAFile.from_string(text, format, keep_html_tags=True)
    structure = [(event.start, event.end) for event in events], re.findall("<[^\n<>]*>|-->", text)
    cue_text = " ".join(event.plaintext for event in events)
    return structure, html.unescape(cue_text) if format == "vtt" else cue_text


def parse_po(text):
    entries = polib.pofile(text)
    structure = [(item.msgctxt, item.msgid, list(item.msgstr_plural)) for item in entries]
    strings = [string for item in entries for string in (item.msgstr, *item.msgstr_plural.values())]
    return (entries.metadata, structure), " ".join(strings)


def parse_table(text, delimiter):
    rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))
    structure = [[(cell[:1] == "=", bool(cell), cell.count("\n")) for cell in row] for row in rows]
    return structure, " ".join(cell for row in rows for cell in row)


# By format: a generator, and a parser that returns (structure, text).
FORMATS = {
    "markdown": (generate_markdown, parse_markdown),
    "html": (generate_html, parse_html),
    "srt": (generate_srt, lambda text: parse_subtitles(text, "srt")),
    "vtt": (generate_vtt, lambda text: parse_subtitles(text, "vtt")),
    "po": (generate_po, parse_po),
    "csv": (lambda rng: generate_table(rng, ","), lambda text: parse_table(text, ",")),
    "tsv": (lambda rng: generate_table(rng, "\t"), lambda text: parse_table(text, "\t")),
}


def generate_document(rng, format):
    """Returns a document with a random BOM, line ending and final line ending."""
    text = FORMATS[format][0](rng) + rng.choice(["", "\n"])
    return rng.choice(["", "\ufeff"]) + text.replace("\n", rng.choice(["\n", "\r\n"]))


def parse_structure_and_text(text, format):
    return FORMATS[format][1](text.removeprefix("\ufeff").replace("\r\n", "\n"))
