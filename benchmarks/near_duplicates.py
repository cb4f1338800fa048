"""Near-duplicate search: t5lite against datasketch's MinHashLSH, and both against brute force.

    python benchmarks/near_duplicates.py DATA... [--train 50000] [--test 2000]

The task is the paper's: find the test pairs with a near-duplicate training pair, on either side.
"""

import argparse
import time
from collections.abc import Callable, Iterable
from itertools import batched

import numpy as np
from datasketch import MinHash, MinHashLSH
from scipy.sparse import csr_array

from t5lite.data.formats.reader import Pair, read_complete_pairs
from t5lite.data.language import split_words
from t5lite.data.prepare.near_duplicates import QUERY_BATCH_SIZE, PairIndex
from t5lite.data.sampling import sample_uniformly
from t5lite.data.sources import find_sources

Search = Callable[[list[Pair], list[Pair], float], np.ndarray]


def search_with_t5lite(train: list[Pair], test: list[Pair], threshold: float) -> np.ndarray:
    index = PairIndex(test, threshold)
    for batch in batched(train, QUERY_BATCH_SIZE):
        index.mark_matches(batch)
    return index.marked


def compute_minhashes_separately(word_sets: Iterable[list[bytes]]) -> Iterable[MinHash]:
    for words in word_sets:
        minhash = MinHash()
        minhash.update_batch(words)
        yield minhash


def make_datasketch_search(
    hash_word_sets: Callable[[Iterable[list[bytes]]], Iterable[MinHash]],
) -> Search:
    """Indexes the small set, which is faster than the reverse, with the default 128 hashes."""

    def compute_minhashes(pairs: list[Pair], side: int) -> Iterable[MinHash]:
        return hash_word_sets(
            [word.encode() for word in set(split_words(pair[side]))] for pair in pairs
        )

    def search(train: list[Pair], test: list[Pair], threshold: float) -> np.ndarray:
        matched = np.zeros(len(test), bool)
        for side in (0, 1):
            index = MinHashLSH(threshold)
            for pair_index, minhash in enumerate(compute_minhashes(test, side)):
                index.insert(pair_index, minhash)
            for minhash in compute_minhashes(train, side):
                for pair_index in index.query(minhash):
                    matched[pair_index] = True
        return matched

    return search


def search_by_brute_force(train: list[Pair], test: list[Pair], threshold: float) -> np.ndarray:
    matched = np.zeros(len(test), bool)
    for side in (0, 1):
        ids: dict[str, int] = {}
        word_id_sets = [
            {ids.setdefault(w, len(ids)) for w in split_words(p[side])} for p in train + test
        ]
        sizes = np.array([len(words) for words in word_id_sets])
        columns = [word for words in word_id_sets for word in words]
        incidence = csr_array((np.ones(len(columns), np.int32), columns, np.cumsum([0, *sizes])))
        training = incidence[: len(train)].T.tocsr()
        for start in range(len(train), len(word_id_sets), 100):
            intersection = (incidence[start : start + 100] @ training).tocoo()  # [100, train]
            union = sizes[start + intersection.row] + sizes[intersection.col] - intersection.data
            matched[
                start - len(train) + intersection.row[intersection.data / union > threshold]
            ] = True
    return matched


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--train", type=int, default=50_000)
    parser.add_argument("--test", type=int, default=2000)
    parser.add_argument("--threshold", type=float, default=0.7)
    args = parser.parse_args()
    stream = read_complete_pairs(find_sources(args.data))
    pairs = sample_uniformly(stream, args.train + args.test, seed=0)
    task = pairs[args.test :], pairs[: args.test], args.threshold
    expected = search_by_brute_force(*task)
    print(
        f"{len(task[0]):,} training pairs; {expected.sum()} of {len(expected):,} test pairs match"
    )
    print(f"{'':<32}{'seconds':>8}{'ratio':>8}{'recall':>8}{'false+':>8}")
    searches = {
        "t5lite": search_with_t5lite,
        "datasketch, MinHash loop": make_datasketch_search(compute_minhashes_separately),
        "datasketch, MinHash.generator": make_datasketch_search(MinHash.generator),
    }
    seconds = {}
    for name, search in searches.items():
        start = time.perf_counter()
        matched = search(*task)
        seconds[name] = time.perf_counter() - start
        print(
            f"{name:<32}{seconds[name]:>8.2f}{seconds[name] / seconds['t5lite']:>8.1f}"
            f"{(matched & expected).sum() / expected.sum():>8.1%}{(matched & ~expected).sum():>8}"
        )
