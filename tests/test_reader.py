"""Every supported format and dialect yields the same pairs, or a specific error."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import zipfile
from pathlib import Path
from unittest import TestCase
from xml.sax.saxutils import escape

import pyarrow.parquet
import pytest
from helpers.parallel_text import ENGLISH, PAIRS, PORTUGUESE, TSV, read_pairs

from t5lite import UserError
from t5lite.data.formats import files
from t5lite.data.sources import find_sources


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def format_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def format_tmx(units, doctype=""):
    format_variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
    body = "".join(f"<tu>{''.join(format_variant(*side) for side in unit)}</tu>" for unit in units)
    return f"{doctype}<tmx><body>{body}</body></tmx>"


RECORDS = [{"id": n, "pt": pt, "en": en} for n, (en, pt) in enumerate(PAIRS)]
SHEET = [["My translations"], [], ["EN", "Português"], *PAIRS[:2], ["", ""], *PAIRS[2:]]
CONTENT_BY_FILENAME = {
    "plain.tsv": TSV,
    "windows.TSV": "\ufeff" + TSV.replace("\n", "\r\n"),
    "old-mac.tsv": TSV.replace("\n", "\r"),
    "blank-lines.txt": "\n" + TSV.replace("\n", "\n\n\t\n"),
    "titled.tsv": "Corpus for the clinic\n\nEnglish\tPortuguese\n" + TSV,
    "reversed.tsv": "".join(f"{pt}\t{en}\n" for en, pt in PAIRS),
    "credited.tsv": TSV.replace("\n", "\tCC-BY 2.0 (France) Attribution: the author #12\n"),
    "pandas.tsv": format_csv([("en", "pt"), *PAIRS], delimiter="\t"),
    "headerless.csv": format_csv(PAIRS),
    "sheet.csv": "\ufeff" + format_csv(SHEET, delimiter=";"),
    "roles.csv": format_csv([("target", "source"), *(pair[::-1] for pair in PAIRS)]),
    "flat.jsonl": format_jsonl(RECORDS),
    "hub.jsonl": format_jsonl({"translation": record} for record in RECORDS),
    "memory.tmx": format_tmx([("EN-US", escape(en)), ("PT-pt", escape(pt))] for en, pt in PAIRS),
}


@pytest.mark.parametrize("name", CONTENT_BY_FILENAME)
def test_formats_and_compressions_yield_same_pairs(name):
    content = CONTENT_BY_FILENAME[name].encode()
    assert read_pairs(write_file(name, content)) == PAIRS
    for suffix, module in ((".gz", gzip), (".xz", lzma), (".bz2", bz2)):
        assert read_pairs(write_file(name + suffix, module.compress(content))) == PAIRS


@pytest.mark.parametrize("nested", [False, True])
def test_parquet(nested):
    records = [{"translation": record} for record in RECORDS] if nested else RECORDS
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), "pairs.parquet")
    assert read_pairs("pairs.parquet") == PAIRS


def test_line_aligned_files_by_one_name_both_names_or_directory():
    names = write_file("news/a.pt_BR", PORTUGUESE + "\n\n"), write_file("news/a.en", ENGLISH)
    assert (
        read_pairs(names[0])
        == read_pairs(names[1])
        == read_pairs(*names)
        == read_pairs("news")
        == PAIRS
    )
    write_file(names[0], PORTUGUESE + "Mais uma.\n")
    with pytest.raises(UserError, match="4 lines.* 5"):
        read_pairs("news")


def test_opus_zip():
    with zipfile.ZipFile("en-pt.txt.zip", "w") as archive:
        archive.writestr("README", "About\tthis corpus\n")
        archive.writestr("EMEA.en-pt.xml", "<cesAlign/>")
        archive.writestr("EMEA.en-pt.pt", PORTUGUESE)
        archive.writestr("EMEA.en-pt.en", ENGLISH)
    assert read_pairs("en-pt.txt.zip") == PAIRS


@pytest.mark.parametrize("seed", range(10))
def test_quotes_and_special_characters_do_not_merge_rows(seed):
    rng = random.Random(seed)
    special = ['"', '" ', "'", ",", ";", "\\", "\u2028", "\x85", "|", "😀", ""]
    pairs = [
        tuple(
            f"{rng.choice(special[:5])}{text}{rng.choice(special)}x" for text in rng.choice(PAIRS)
        )
        for _ in range(50)
    ]
    assert (
        read_pairs(write_file("special.tsv", "".join(f"{en}\t{pt}\n" for en, pt in pairs))) == pairs
    )
    assert read_pairs(write_file("special.csv", format_csv([("en", "pt"), *pairs]))) == pairs


@pytest.mark.parametrize("separator", ["\t", "\n"])
def test_quoted_cell_may_contain_tab_or_newline(separator):
    rows = [PAIRS[0], (f"It is{separator}late.", "Já é tarde."), PAIRS[3]]
    expected = [PAIRS[0], ("It is late.", "Já é tarde."), PAIRS[3]]
    assert read_pairs(write_file("sheet.tsv", format_csv(rows, delimiter="\t"))) == expected


def test_unbalanced_tsv_quotes_are_literal():
    pairs = [('"It is late.', "Já é tarde."), ("We have to go.", 'Temos de ir."'), PAIRS[0]]
    text = "".join(f"{english}\t{portuguese}\n" for english, portuguese in pairs)
    assert (
        read_pairs(write_file("a.tsv", text))
        == read_pairs(write_file("b.tsv", "A title\n" + text))
        == pairs
    )


def test_ambiguous_columns_require_columns_flag():
    rows = [("question_en", "answer_en", "question_pt"), *((en, en, pt) for en, pt in PAIRS)]
    write_file("wide.csv", format_csv(rows))
    with pytest.raises(UserError, match="--columns.*answer_en"):
        read_pairs("wide.csv")
    assert read_pairs("wide.csv", columns="Question_EN,question_pt") == PAIRS
    assert read_pairs("wide.csv", columns="2,3") == PAIRS
    with pytest.raises(UserError, match="requests 4"):
        read_pairs("wide.csv", columns="1,4")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_non_utf8_file_requires_encoding_flag(encoding):
    write_file("saved.tsv", TSV.encode(encoding))
    with pytest.raises(UserError, match="saved.tsv.*--encoding"):
        read_pairs("saved.tsv")
    assert read_pairs("saved.tsv", encoding=encoding) == PAIRS


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("book.xlsx", b"PK", "Save As"),
        ("book.docx", b"PK", "export"),
        ("book.pdf", b"%PDF", "export"),
        ("truncated.tsv.gz", gzip.compress(TSV.encode())[:-20], "truncated"),
        ("truncated.zip", b"PK\3\4", "truncated"),
        ("truncated.tmx", CONTENT_BY_FILENAME["memory.tmx"][:-30], "not valid TMX"),
        ("truncated.parquet", b"PAR1", "not a readable Parquet"),
        ("list.jsonl", "[1, 2]\n", "line 1"),
        ("open.csv", 'en,pt\nYes,Sim\n"No,Não\nGo,Vá\n', "line 3"),
        ("prose.txt", ENGLISH, "one column"),
        ("long.tsv", TSV + "a" * (files.MAX_LINE_CHARS + 1), "line 5 has over"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_invalid_file_raises_user_error(name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read_pairs(write_file(name, content))


def test_compression_ratio_is_limited(monkeypatch):
    monkeypatch.setattr(files, "RATIO_EXEMPT_BYTES", 1000)
    with zipfile.ZipFile("big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("big.tsv", "a\tb\n" * 100_000)
    for name in ("big.zip", write_file("big.tsv.gz", gzip.compress(b"a\tb\n" * 100_000))):
        with pytest.raises(UserError, match="expands"):
            read_pairs(name)


def test_directory_yields_only_requested_split():
    for name in ("README.md", "readme.txt", "valid.tsv", "test.tsv", ".hidden.tsv"):
        write_file(f"data/{name}", "Not this.\tIsto não.\n")
    write_file("data/pairs.tsv", TSV)
    with TestCase().assertLogs("t5lite", "INFO") as logs:
        assert read_pairs("data") == PAIRS
    assert "valid.tsv" in logs.output[0]
    assert read_pairs("data", split="test") == [("Not this.", "Isto não.")]


def test_tmx_inline_tags_utf16_and_missing_side():
    tagged = 'Press <bpt i="1">&lt;b&gt;</bpt><hi>here</hi><ept i="1">&lt;/b&gt;</ept>.'
    units = [[("pt-BR", "Ação aqui."), ("fr", "Ici."), ("en", tagged)], [("en", "Alone.")]]
    declared = '<?xml version="1.0" encoding="UTF-16"?>' + format_tmx(units)
    (source,) = find_sources([write_file("memory.tmx", declared.encode("utf-16"))])
    assert list(source.read_pairs()) == [("Press here.", "Ação aqui."), ("Alone.", "")]


def test_tmx_external_entity_is_rejected():
    doctype = (
        f'<!DOCTYPE tmx [<!ENTITY other SYSTEM "{Path(write_file("o.txt", "text")).resolve()}">]>'
    )
    with pytest.raises(UserError, match="not valid TMX"):
        read_pairs(
            write_file("memory.tmx", format_tmx([[("en", "&other;"), ("pt", "Sim.")]], doctype))
        )


@pytest.mark.parametrize(
    "name, columns, expected_count",
    [
        ("tico19.en-pt-BR.tmx", None, 600),
        ("tico19-test.en", None, 300),
        ("tico19-terminology.en_pt-BR.csv", None, None),
        ("paracrawl-v7-validation.en-pt.tsv", "3,4", None),
    ],
)
def test_third_party_files(shared, name, columns, expected_count):
    path = shared / "formats" / name
    pairs = read_pairs(path, columns=columns)
    if name.endswith(".csv"):
        rows = csv.DictReader(io.StringIO(path.read_text("utf-8")))
        expected = [(row["sourceString"].strip(), row["targetString"].strip()) for row in rows]
        assert pairs == list(filter(all, expected))
    else:
        assert len(pairs) == (expected_count or path.read_bytes().count(b"\n"))
