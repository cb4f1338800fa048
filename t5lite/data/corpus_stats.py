"""Pair counts, character counts and a sample of a corpus, computed in one streaming read."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Self

import numpy as np

from t5lite.data.formats.reader import Pair, Source
from t5lite.data.holdout import exclude_duplicates
from t5lite.data.language import LANGUAGES
from t5lite.data.progress import track_progress
from t5lite.data.sampling import sample_by_weight
from t5lite.errors import UserError

MAX_SAMPLE_PAIRS = 100_000
BATCH_SIZE = 10_000


@dataclass
class CorpusStats:
    pair_counts: list[int]  # training pairs per source
    incomplete_counts: list[int]  # pairs with an empty side, per source
    excluded_count: int  # pairs that share a side with one of `excluded_pairs`
    excluded_pairs: list[Pair]
    sample: list[Pair]
    character_counts: dict[str, dict[str, int]]  # by language

    def save(self, path: Path) -> None:
        record = {
            "counts": self.pair_counts,
            "incomplete": self.incomplete_counts,
            "duplicates": self.excluded_count,
            "withheld": self.excluded_pairs,
            "sample": self.sample,
            "characters": self.character_counts,
        }
        path.write_text(json.dumps(record), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        record = json.loads(path.read_bytes())
        return cls(
            pair_counts=record["counts"],
            incomplete_counts=record["incomplete"],
            excluded_count=record["duplicates"],
            excluded_pairs=list(map(tuple, record["withheld"])),
            sample=list(map(tuple, record["sample"])),
            character_counts=record["characters"],
        )


def compute_corpus_stats(
    sources: list[Source], excluded_pairs: list[Pair], seed: int
) -> CorpusStats:
    pair_counts, incomplete_counts, complete_counts = ([0] * len(sources) for _ in range(3))
    character_counts: dict[str, Counter[str]] = {language: Counter() for language in LANGUAGES}

    def read_and_count_pairs(index: int) -> Iterator[Pair]:
        for batch in batched(sources[index].read_pairs(), BATCH_SIZE):
            pairs = list(filter(all, batch))
            complete_counts[index] += len(pairs)
            incomplete_counts[index] += len(batch) - len(pairs)
            yield from pairs

    def read_weighted_pairs() -> Iterator[tuple[Pair, float]]:
        for index, source in enumerate(sources):
            pairs = exclude_duplicates(read_and_count_pairs(index), excluded_pairs)
            for batch in batched(pairs, BATCH_SIZE):
                pair_counts[index] += len(batch)
                for language, texts in zip(LANGUAGES, zip(*batch, strict=True), strict=True):
                    character_counts[language].update(_count_characters(texts))
                yield from ((pair, source.weight) for pair in batch)

    weighted_pairs = track_progress(read_weighted_pairs(), "Computing statistics")
    sample = sample_by_weight(weighted_pairs, MAX_SAMPLE_PAIRS, seed)
    if not sample:
        names = ", ".join(map(str, sources)) or "--data"
        cause = "that are not also validation pairs" if sum(complete_counts) else "with both sides"
        raise UserError(f"there are no sentence pairs {cause} in {names}")
    return CorpusStats(
        pair_counts=pair_counts,
        incomplete_counts=incomplete_counts,
        excluded_count=sum(complete_counts) - sum(pair_counts),
        excluded_pairs=excluded_pairs,
        sample=sample,
        character_counts={language: dict(counts) for language, counts in character_counts.items()},
    )


def _count_characters(texts: Iterable[str]) -> dict[str, int]:
    text = "".join(unicodedata.normalize("NFC", text) for text in texts)
    counts = np.bincount(np.frombuffer(text.encode("utf-32-le"), np.uint32))
    return {chr(code_point): int(counts[code_point]) for code_point in np.flatnonzero(counts)}
