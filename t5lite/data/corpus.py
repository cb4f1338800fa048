"""A training corpus: its sources, validation split and cached statistics."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from t5lite.data.corpus_stats import CorpusStats, compute_corpus_stats
from t5lite.data.formats.files import compute_content_hash, get_uncompressed_name
from t5lite.data.formats.reader import Pair, Source, read_complete_pairs
from t5lite.data.holdout import exclude_duplicates, select_held_out_pairs
from t5lite.data.sources import find_sources, find_validation_sources
from t5lite.errors import UserError
from t5lite.runtime.cache import compute_cache_key, get_or_build

logger = logging.getLogger(__name__)

# Increment when the same files would yield different pairs. It is part of `Corpus.fingerprint`,
# so incrementing it stops unfinished runs from resuming.
CACHE_VERSION = 1
STATS_FILENAME = "survey.json"


@dataclass
class Corpus:
    sources: list[Source]
    pair_counts: list[int]  # training pairs per source
    valid: list[Pair]
    sample: list[Pair]  # training pairs, sampled by source weight
    characters: dict[str, dict[str, int]]  # character counts of the training pairs, by language
    excluded_pairs: list[Pair]  # training omits every pair that shares a side with one of these
    source_signatures: list[object]  # taken when the corpus was opened
    content_key: str  # identifies the training and validation pairs, ignoring weights

    @classmethod
    def open(
        cls,
        specs: Sequence[str],
        valid: str | None = None,
        *,
        columns: str | None = None,
        encoding: str = "utf-8",
        seed: int = 0,
    ) -> Self:
        """`valid` is a spec, "none", or None: a directory's validation files, else a holdout."""
        if valid is None:
            valid_sources = find_validation_sources(specs, columns, encoding)
        elif valid == "none":
            valid_sources = []
        else:
            valid_sources = find_sources([valid], columns, encoding, "valid")
        sources = find_sources(specs, columns, encoding)
        # A validation file inside a training directory is not training data.
        valid_paths = {source.resolve_paths() for source in valid_sources}
        sources = [s for s in sources if s.resolve_paths() not in valid_paths] or sources
        valid_pairs = list(read_complete_pairs(valid_sources))
        if valid_sources and valid and not valid_pairs:
            raise UserError(f"--valid {valid} has no sentence pairs")

        signatures = _compute_signatures(sources)
        content_key = compute_cache_key(CACHE_VERSION, signatures, valid_pairs, valid is None, seed)

        def build_stats(directory: Path) -> None:
            excluded_pairs = [] if valid else valid_pairs or select_held_out_pairs(sources, seed)
            stats = compute_corpus_stats(sources, excluded_pairs, seed)
            _check_unchanged(sources, signatures)
            stats.save(directory / STATS_FILENAME)

        entry_name = f"survey-{_compute_fingerprint(content_key, sources)}"
        stats = CorpusStats.load(get_or_build(entry_name, build_stats) / STATS_FILENAME)
        corpus = cls(
            sources=sources,
            pair_counts=stats.pair_counts,
            valid=valid_pairs or stats.excluded_pairs,
            sample=stats.sample,
            characters=stats.character_counts,
            excluded_pairs=stats.excluded_pairs,
            source_signatures=signatures,
            content_key=content_key,
        )
        corpus._log_summary(stats, valid_sources if valid_pairs else [])
        if not corpus.valid and valid != "none":
            logger.warning("Validation is disabled: too few distinct pairs to hold any out")
        return corpus

    @property
    def size(self) -> int:
        return sum(self.pair_counts)

    @property
    def fingerprint(self) -> str:
        return _compute_fingerprint(self.content_key, self.sources)

    def read_pairs(self) -> Iterator[Pair]:
        """Stream the training pairs from the files, in source order."""
        yield from exclude_duplicates(read_complete_pairs(self.sources), self.excluded_pairs)
        _check_unchanged(self.sources, self.source_signatures)

    def _log_summary(self, stats: CorpusStats, valid_sources: list[Source]) -> None:
        rows = zip(self.sources, stats.pair_counts, stats.incomplete_counts, strict=True)
        for source, pair_count, incomplete_count in rows:
            details = f", weight {source.weight:g}" if source.weight != 1 else ""
            if incomplete_count:
                details += f"; skipped {incomplete_count:,} with an empty side"
            logger.info(f"Training data: {source} ({pair_count:,} pairs{details})")
        if self.valid:
            origin = ", ".join(map(str, valid_sources)) or "held out"
            duplicate_count = stats.excluded_count - (0 if valid_sources else len(self.valid))
            details = ""
            if duplicate_count:
                details = f"; {duplicate_count:,} duplicates excluded from training"
            logger.info(f"Validation data: {origin} ({len(self.valid):,} pairs{details})")


def _compute_fingerprint(content_key: str, sources: list[Source]) -> str:
    return compute_cache_key(content_key, [source.weight for source in sources])


def _compute_signatures(sources: list[Source]) -> list[object]:
    """Everything that determines each source's pairs, which excludes its path."""
    return [
        [
            [compute_content_hash(file) for file in source.files],
            get_uncompressed_name(source.files[0]).suffix,
            source.columns,
            source.encoding,
        ]
        for source in sources
    ]


def _check_unchanged(sources: list[Source], signatures: list[object]) -> None:
    """Prevents caching new contents under the key of the old contents."""
    if _compute_signatures(sources) != signatures:
        raise UserError("the --data files changed while they were being read: rerun the command")
