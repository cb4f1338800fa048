"""Selects held-out validation pairs, and keeps their duplicates out of training."""

import string
import unicodedata
from collections.abc import Iterable, Iterator

from t5lite.data.formats.reader import Pair, Source, read_complete_pairs
from t5lite.data.progress import track_progress
from t5lite.data.sampling import sample_uniformly

VALID_FRACTION = 0.05
MAX_VALID_PAIRS = 1000
MAX_CANDIDATE_PAIRS = 100_000
_IGNORED_BYTES = (string.punctuation + string.whitespace).encode()


def select_held_out_pairs(sources: list[Source], seed: int) -> list[Pair]:
    """A fraction of the distinct pairs, so that duplicates cannot empty the training set."""
    pairs = track_progress(read_complete_pairs(sources), "Selecting validation pairs")
    distinct_pairs: list[Pair] = []
    seen_keys: set[bytes] = set()
    for pair in sample_uniformly(pairs, MAX_CANDIDATE_PAIRS, seed):
        if seen_keys.isdisjoint(keys := set(map(_make_dedup_key, pair))):
            distinct_pairs.append(pair)
            seen_keys |= keys
    return distinct_pairs[: min(MAX_VALID_PAIRS, int(VALID_FRACTION * len(distinct_pairs)))]


def exclude_duplicates(pairs: Iterable[Pair], excluded_pairs: list[Pair]) -> Iterator[Pair]:
    """The `pairs` that share no side with any of `excluded_pairs`."""
    keys = {_make_dedup_key(text) for pair in excluded_pairs for text in pair}
    for pair in pairs:
        if not keys or not (_make_dedup_key(pair[0]) in keys or _make_dedup_key(pair[1]) in keys):
            yield pair


def _make_dedup_key(text: str) -> bytes:
    """Equal for texts that differ only in case, whitespace and punctuation."""
    return unicodedata.normalize("NFC", text).lower().encode().translate(None, _IGNORED_BYTES)
