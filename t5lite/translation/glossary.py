"""Terms with a required translation. They are masked, and restored as their translations."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Self

from t5lite.directions import orient
from t5lite.errors import UserError

logger = logging.getLogger(__name__)

_TOKEN = re.compile(r"[ \u00a0]*([\w\u0300-\u036f]+|\S)")


class Term(str):
    """The text that replaces an occurrence of a glossary entry."""


class Glossary:
    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        """`pairs` are (source, target). Equal sides mean that the term is not translated."""
        self._entries: dict[tuple[str, ...], list[tuple[str, str]]] = {}
        self._prefixes: set[tuple[str, ...]] = set()
        targets: dict[str, str] = {}
        conflicts = []
        for pair in pairs:
            source, target = (_normalize_term(side) for side in pair)
            if not (source and target):
                raise UserError(f"the glossary entry {pair} has an empty side")
            if targets.setdefault(source, target) != target:
                conflicts.append(source)
        if conflicts:
            logger.warning(
                f"{len(set(conflicts)):,} glossary terms have several translations, such as "
                f'"{conflicts[0]}". The first translation is used.'
            )
        for source, target in targets.items():
            key = tuple(map(_normalize_token, _TOKEN.findall(source)))
            self._entries.setdefault(key, []).append((source, target))
            self._prefixes.update(key[:length] for length in range(1, len(key) + 1))
        self.content_hash = sha256(repr(list(targets.items())).encode()).hexdigest()

    @classmethod
    def load(
        cls, spec: str | Path, direction: str, columns: str | None = None, encoding: str = "utf-8"
    ) -> Self:
        """Reads any corpus that `t5lite train --data` accepts."""
        from t5lite.data.formats.reader import read_complete_pairs
        from t5lite.data.sources import find_sources

        pairs = list(read_complete_pairs(find_sources([str(spec)], columns, encoding)))
        if not pairs:
            raise UserError(f"the glossary {spec} has no term pairs")
        source, target = orient(pairs[0], direction)  # shows how the columns were read
        logger.info(f'Glossary: {len(pairs):,} entries, such as "{source}" to "{target}"')
        return cls(orient(pair, direction) for pair in pairs)

    def match_term(self, text: str, start: int) -> tuple[Term, int] | None:
        """Returns the translation and the end of the longest term that starts at `start`."""
        result = None
        key: tuple[str, ...] = ()
        position = start
        while token := _TOKEN.match(text, position):
            key, position = (*key, _normalize_token(token[1])), token.end()
            if key not in self._prefixes:
                break
            if entries := self._entries.get(key):
                occurrence = text[start:position]
                if target := _select_translation(occurrence, entries):
                    result = Term(target), position
        return result


GlossaryArgument = Glossary | Mapping[str, str] | str | Path | None


def resolve_glossary(glossary: GlossaryArgument, direction: str) -> Glossary | None:
    if isinstance(glossary, str | Path):
        return Glossary.load(glossary, direction)
    return Glossary(glossary.items()) if isinstance(glossary, Mapping) else glossary


def _select_translation(occurrence: str, entries: list[tuple[str, str]]) -> str | None:
    """Returns the translation in the case of `occurrence`. An entry of the same case is first."""
    normalized = _normalize_term(occurrence)
    for source, target in sorted(entries, key=lambda entry: entry[0] != normalized):
        # WHO and Windows do not match who and windows.
        is_name = not source.islower() and (source == target or " " not in source)
        has_name_case = normalized.isupper() if source.isupper() else not normalized.islower()
        if has_name_case or not is_name:
            return occurrence if source == target else _match_case(target, source, normalized)
    return None


def _match_case(target: str, source: str, occurrence: str) -> str:
    """Changes the case of `target` as `occurrence` changes that of `source`."""
    if occurrence.isupper() and not source.isupper():
        return target.upper()
    has_inner_capital = any(map(str.isupper, target.split()[0][1:]))  # as in pH and OMS
    if occurrence[0] == source[0] or has_inner_capital:
        return target
    return (target[0].upper() if occurrence[0].isupper() else target[0].lower()) + target[1:]


def _normalize_term(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _normalize_token(token: str) -> str:
    return unicodedata.normalize("NFC", token).casefold().replace("’", "'")
