"""Generates a corpus of any size from a small one, for measurements at the paper's scale.

    python benchmarks/recombine.py DATA... --pairs 5128000 --out big.tsv

Each new pair is the first half of one pair and the second half of another, on both sides. Two
such pairs often share a half, which gives a near-duplicate search many borderline candidates.
"""

import argparse
import random
from collections.abc import Iterator

from t5lite.data.formats.reader import Pair, read_complete_pairs
from t5lite.data.sources import find_sources


def split_in_half(text: str) -> tuple[str, str]:
    words = text.split()
    return " ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])


def recombine_pairs(specs: list[str], pair_count: int) -> Iterator[Pair]:
    pairs = list(read_complete_pairs(find_sources(specs)))
    halves = [(split_in_half(english), split_in_half(portuguese)) for english, portuguese in pairs]
    rng = random.Random(0)
    for _ in range(pair_count):
        (en, pt), (other_en, other_pt) = rng.choices(halves, k=2)
        yield f"{en[0]} {other_en[1]}".strip(), f"{pt[0]} {other_pt[1]}".strip()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--pairs", type=int, required=True)
    parser.add_argument("--out", required=True)
    args = parser.parse_args()
    with open(args.out, "w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{en}\t{pt}\n" for en, pt in recombine_pairs(args.data, args.pairs))
