"""Reads the paper's test set: two pickled lists of (original, Google translation) tuples."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from t5lite.data.formats.files import open_binary
from t5lite.data.formats.reader import Pair, flatten_text
from t5lite.data.language import detect_language
from t5lite.errors import UserError

PICKLE_SUFFIXES = (".pkl", ".pickle")


class DataOnlyUnpickler(pickle.Unpickler):
    """Rejects every global. A pickle needs one to run code, but not to store lists of strings."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it references {module}.{name}, which could run code")


def read_paracrawl99k(paths: Sequence[Path]) -> tuple[list[Pair], dict[str, list[str]]]:
    """The originals as pairs, and Google's translations by direction."""
    rows_by_language = {}
    for path in paths:
        rows = _load_rows(path)
        rows_by_language[detect_language("\n".join(original for original, _ in rows[:200]))] = rows
    if len(paths) != 2 or set(rows_by_language) != {"en", "pt"}:
        raise UserError(
            "ParaCrawl 99k is two files, one with English originals and one with Portuguese "
            "originals: pass both, as in --data GT_Pred_EnPt.pkl GT_Pred_PtEn.pkl"
        )
    english, portuguese = rows_by_language["en"], rows_by_language["pt"]
    if len(english) != len(portuguese):
        raise UserError(
            f"there are {len(english)} English originals but {len(portuguese)} Portuguese originals"
        )
    pairs = [(en, pt) for (en, _), (pt, _) in zip(english, portuguese, strict=True)]
    return pairs, {"en-pt": [row[1] for row in english], "pt-en": [row[1] for row in portuguese]}


def _load_rows(path: Path) -> list[tuple[str, str]]:
    with open_binary(path) as file:
        try:
            rows = DataOnlyUnpickler(file).load()
        except Exception as error:  # a corrupt pickle can raise almost any exception type
            raise UserError(f"could not load {path}: {error}") from error
    if not isinstance(rows, list) or not all(
        isinstance(row, tuple | list) and list(map(type, row)) == [str, str] for row in rows
    ):
        raise UserError(f"{path} is not a list of (original, translation) strings")
    return [(flatten_text(original), flatten_text(translation)) for original, translation in rows]
