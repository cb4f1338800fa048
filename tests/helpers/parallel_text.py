"""Model-written sentence pairs, and functions that write, read and prepare corpora."""

import json

from t5lite.cli import main
from t5lite.data.formats.reader import read_complete_pairs
from t5lite.data.sources import find_sources

PAIRS = [
    ("The nurse said that it was not urgent.", "A enfermeira disse que não é urgente."),
    ('"Wait, please," she said to the driver.', '"Espere, por favor", disse ela ao motorista.'),
    ('The screen is 15" wide; it is not heavy.', 'A tela tem 15" de largura; não é pesada.'),
    ("We have bread & cheese at home.", "Já temos pão e queijo em casa."),
]
TSV = "".join(f"{english}\t{portuguese}\n" for english, portuguese in PAIRS)
ENGLISH, PORTUGUESE = ("".join(f"{text}\n" for text in side) for side in zip(*PAIRS, strict=True))

# The states in which a crash or a full disk can leave a file, as functions of its contents.
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "partly zeroed": lambda content: content[:40] + bytes(20) + content[60:],
}


def read_pairs(*specs, **options):
    return list(read_complete_pairs(find_sources(list(map(str, specs)), **options)))


def write_tsv(path, pairs):
    path.write_text("".join(f"{en}\t{pt}\n" for en, pt in pairs), "utf-8", newline="\n")
    return str(path)


def run_prepare(output_directory, *flags):
    """Runs `t5lite prepare`, and returns the pairs by split and the parsed report.json."""
    main(["prepare", "--out", str(output_directory), *map(str, flags)])
    splits = {
        name: read_pairs(output_directory / f"{name}.tsv", columns="1,2")
        for name in ("train", "valid", "test")
    }
    return splits, json.loads((output_directory / "report.json").read_bytes())
