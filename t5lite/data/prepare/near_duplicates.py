"""Near-duplicate search with MinHash-LSH, by the Jaccard similarity of word sets.

The small set (validation, test) is indexed, and the large set is queried in batches. A match must
pass three filters of increasing cost: it shares a MinHash band with an indexed sentence, an upper
bound from 64-bit masks exceeds the threshold, and so does its exact similarity. Only the first
filter has false negatives, and there are no false positives.
"""

import math
import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from datasketch import MinHash

from t5lite.data.formats.reader import Pair
from t5lite.data.language import split_words

MAX_FALSE_NEGATIVE_RATE = 0.001  # at exactly the threshold; it falls steeply above it
MAX_HASH_COUNT = 400
MAX_CANDIDATES_PER_CHUNK = 2**19
QUERY_BATCH_SIZE = 2000  # sentences; keeps a batch's MinHashes in the CPU cache
UNKNOWN_WORD_ID = 0  # for every word that is in no indexed sentence
MAX_HASH_VALUE = 0xFFFF


def select_band_shape(threshold: float) -> tuple[int, int]:
    """(band count, rows per band): the longest bands that meet MAX_FALSE_NEGATIVE_RATE.

    Longer bands yield fewer candidates. datasketch's default weighs false negatives and false
    positives equally, and misses 56% of the pairs at a threshold of 0.7.
    """
    shapes = [
        (math.ceil(math.log(MAX_FALSE_NEGATIVE_RATE) / math.log1p(-(threshold**rows))), rows)
        for rows in range(1, 13)
    ]
    return [(bands, rows) for bands, rows in shapes if bands * rows <= MAX_HASH_COUNT][-1]


class PairIndex:
    """Two pairs match if their English sides or their Portuguese sides are near-duplicates."""

    def __init__(self, pairs: Sequence[Pair], threshold: float) -> None:
        self._sides = [SentenceIndex([pair[side] for pair in pairs], threshold) for side in (0, 1)]

    def get_match_mask(self, pairs: Sequence[Pair]) -> np.ndarray:
        """For each of `pairs`, whether an indexed pair matches it."""
        english, portuguese = (
            index.get_match_mask([pair[side] for pair in pairs])
            for side, index in enumerate(self._sides)
        )
        return english | portuguese

    def mark_matches(self, pairs: Sequence[Pair]) -> None:
        """Set `marked` for the indexed pairs that match one of `pairs`."""
        for side, index in enumerate(self._sides):
            index.mark_matches([pair[side] for pair in pairs])

    @property
    def marked(self) -> np.ndarray:
        return self._sides[0].marked | self._sides[1].marked


class Sketches(NamedTuple):
    """Fixed-size summaries of word sets."""

    sizes: np.ndarray  # [sets]
    masks: np.ndarray  # [sets]: each known word sets one of 64 bits
    checksums: np.ndarray  # [sets]: a sum over the words, with all unknown words equal
    slots: np.ndarray  # [sets, bands]: the hash table slot of each MinHash band


class SentenceIndex:
    def __init__(self, texts: Sequence[str], threshold: float) -> None:
        self.threshold = threshold
        self._band_count, self._rows_per_band = select_band_shape(threshold)
        entries: dict[tuple[str, ...], int] = {}  # equal word sets share an entry
        word_sets = (tuple(sorted(map(sys.intern, set(split_words(text))))) for text in texts)
        self._entry_indices = [entries.setdefault(words, len(entries)) for words in word_sets]
        self._entries = list(entries)
        self._marked = np.zeros(len(entries), bool)
        self._slot_bits = (2 * self._band_count * len(entries) + 1).bit_length()  # load below 0.5
        self._hash_words(dict.fromkeys(chain.from_iterable(entries)))
        self._sketches = self._compute_sketches(self._entries)
        self._build_buckets()

    @property
    def marked(self) -> np.ndarray:
        return self._marked[self._entry_indices]

    def get_match_mask(self, texts: Sequence[str]) -> np.ndarray:
        matched = np.zeros(len(texts), bool)
        if not self._entries:
            return matched
        word_sets, sketches, representatives = self._prepare_queries(texts)
        for query, entry in self._iter_candidates(sketches, np.unique(representatives), matched):
            matched[query] = matched[query] or self._is_match(word_sets[query], entry)
        return matched[representatives]

    def mark_matches(self, texts: Sequence[str]) -> None:
        if self._marked.all():
            return
        word_sets, sketches, representatives = self._prepare_queries(texts)
        finished = np.zeros(len(texts), bool)
        for query, entry in self._iter_candidates(sketches, np.unique(representatives), finished):
            self._marked[entry] = self._marked[entry] or self._is_match(word_sets[query], entry)
        if self._marked_hit_count > len(self._bucket_starts):  # boilerplate hits marked entries
            self._build_buckets()

    def _is_match(self, words: set[str], entry: int) -> bool:
        intersection_size = len(words.intersection(self._entries[entry]))
        union_size = len(words) + len(self._entries[entry]) - intersection_size
        return intersection_size / union_size > self.threshold

    def _prepare_queries(self, texts: Sequence[str]) -> tuple[list[set[str]], Sketches, np.ndarray]:
        """Word sets, sketches, and each text's first equivalent text, which is queried for it."""
        word_sets = [set(split_words(text)) for text in texts]
        sketches = self._compute_sketches(word_sets)
        _, first_indices, groups = np.unique(
            sketches.checksums, return_index=True, return_inverse=True
        )
        return word_sets, sketches, first_indices[groups]

    def _hash_words(self, words: Collection[str]) -> None:
        """A set's MinHash is the elementwise minimum over its words, so each word is hashed once.

        Unknown words are omitted, which can only increase the estimated similarity.
        """
        self._word_ids = {word: id for id, word in enumerate(words, UNKNOWN_WORD_ID + 1)}
        hash_count = self._band_count * self._rows_per_band
        self._word_hashes = np.full((len(words) + 1, hash_count), MAX_HASH_VALUE, np.uint16)
        minhashes = MinHash.generator(([word.encode()] for word in words), num_perm=hash_count)
        for word_id, minhash in enumerate(minhashes, UNKNOWN_WORD_ID + 1):
            self._word_hashes[word_id] = minhash.hashvalues >> 16  # the high bits preserve order
        rng = np.random.default_rng(0)
        self._word_codes = rng.integers(2**64, size=len(words) + 1, dtype=np.uint64)
        self._word_bits = np.uint64(1) << self._word_codes % np.uint64(64)
        self._word_bits[UNKNOWN_WORD_ID] = 0
        shape = (self._rows_per_band, self._band_count)
        self._band_multipliers = rng.integers(2**32, size=shape, dtype=np.uint32) | 1

    def _compute_sketches(self, word_sets: Sequence[Collection[str]]) -> Sketches:
        sizes = np.fromiter(map(len, word_sets), np.int32, len(word_sets))
        starts = np.cumsum(sizes) - sizes
        words = chain(*word_sets, [""])  # a sentinel, so that an empty last set has a valid start
        ids = np.fromiter(map(self._word_ids.get, words, repeat(UNKNOWN_WORD_ID)), np.int32)

        order = np.argsort(-sizes)  # largest first, so the sets with an nth word are a prefix
        minhashes = np.full((len(sizes), self._word_hashes.shape[1]), MAX_HASH_VALUE, np.uint16)
        for n, set_count in enumerate(len(sizes) - np.cumsum(np.bincount(sizes))):
            nth_hashes = self._word_hashes.take(ids[starts[order[:set_count]] + n], axis=0)
            np.minimum(minhashes[:set_count], nth_hashes, out=minhashes[:set_count])
        band_hashes = np.empty((len(sizes), self._band_count), np.uint32)
        rows = minhashes.reshape(len(sizes), self._rows_per_band, self._band_count)
        band_hashes[order] = np.einsum("srb,rb->sb", rows, self._band_multipliers)

        prefix_sums = np.cumsum(self._word_codes[ids]) - self._word_codes[ids]
        return Sketches(
            sizes=sizes,
            masks=np.bitwise_or.reduceat(self._word_bits[ids], starts),
            checksums=prefix_sums[starts + sizes] - prefix_sums[starts],
            slots=band_hashes >> (32 - self._slot_bits),
        )

    def _build_buckets(self) -> None:
        """A hash table in CSR form: the unmarked entries sorted by slot, and each slot's offset."""
        unmarked = np.flatnonzero(~self._marked & (self._sketches.sizes > 0)).astype(np.int32)
        slots = self._sketches.slots[unmarked].ravel()
        self._buckets = unmarked[np.argsort(slots) // self._band_count]
        counts = np.bincount(slots + 1, minlength=2**self._slot_bits + 1)
        self._bucket_starts = np.cumsum(counts, dtype=np.int32)
        self._marked_hit_count = 0

    def _iter_candidates(
        self, sketches: Sketches, queries: np.ndarray, finished: np.ndarray
    ) -> Iterator[list[int]]:
        """The [query, entry] pairs to check exactly. The caller ends a query through `finished`."""
        bucket_queries = np.repeat(queries, self._band_count)  # one bucket per band of each query
        slots = sketches.slots[queries].ravel()
        starts, stops = self._bucket_starts.take(slots), self._bucket_starts.take(slots + 1)
        while (active := (starts < stops) & ~finished[bucket_queries]).any():
            bucket_queries, starts, stops = bucket_queries[active], starts[active], stops[active]
            # Concatenate the next chunk of entries from every bucket.
            chunk_size = max(1, MAX_CANDIDATES_PER_CHUNK // len(bucket_queries))
            counts = np.minimum(stops - starts, chunk_size)
            query = np.repeat(bucket_queries, counts)
            offsets = np.repeat(starts - np.cumsum(counts) + counts, counts)
            entry = self._buckets.take(offsets + np.arange(len(query)))
            starts = starts + counts

            # Each differing bit implies a word in the symmetric difference of the two sets.
            differing_bits = sketches.masks.take(query) ^ self._sketches.masks.take(entry)
            min_difference = np.bitwise_count(differing_bits)
            size_sum = sketches.sizes.take(query) + self._sketches.sizes.take(entry)
            max_similarity = (size_sum - min_difference) / (size_sum + min_difference)
            is_marked = self._marked.take(entry)
            self._marked_hit_count += int(is_marked.sum())
            passes_bound = (max_similarity > self.threshold) & ~is_marked
            pair_codes = np.unique(query[passes_bound] * len(self._entries) + entry[passes_bound])
            yield from np.column_stack(np.divmod(pair_codes, len(self._entries))).tolist()
