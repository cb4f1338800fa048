"""The fraction of pairs that `t5lite prepare` removes, by the label of ParaCrawl's evaluators.

    python benchmarks/cleaning.py LABELLED.tsv

The file is from github.com/paracrawl/human-evaluations: text in columns 3 and 4, label in 6.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from t5lite.data.formats.files import read_lines
from t5lite.data.prepare.cleaning import find_violated_rule

LABELS = {
    "V": "valid",
    "A": "misaligned",
    "L": "wrong language",
    "MT": "machine translation",
    "T": "tokenisation",
    "E": "translation error",
    "F": "free translation",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path)
    rule_counts: dict[str, Counter[str | None]] = defaultdict(Counter)
    for line in read_lines(parser.parse_args().labelled, "utf-8"):
        cells = line.split("\t")
        rule_counts[cells[5]][find_violated_rule((cells[2], cells[3]))] += 1
    for label, name in LABELS.items():
        total, kept_count = rule_counts[label].total(), rule_counts[label].pop(None, 0)
        removed_fraction = 1 - kept_count / max(total, 1)
        print(f"{name:<20}{total:>5}{removed_fraction:>8.1%}  {dict(rule_counts[label])}")
