"""How often the candidate checks reject a human reference, and accept a mutated one.

    python -m benchmarks.checks DEV/*.tsv [--show rejected changed]

Each file has two tab-separated columns, in the order of --languages. Both directions are measured.
The mutations use their own word lists, so that they do not depend on the parser that they test.
"""

import argparse
import html
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from t5lite.data.formats.files import read_lines
from t5lite.tokenizer.tokenizer import Tokenizer
from t5lite.translation.checks import CandidateChecker
from t5lite.translation.quantities.locales import load_locales

type Mutation = Callable[[str, str, random.Random], str | None]

TOTAL_ROW = "any number, magnitude or unit"
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
MAGNITUDES = {"en": "thousand million billion trillion", "pt": "mil milhões bilhões trilhões"}
SYMBOLS = "% mg g kg ml km m cm mm °C °F"
UNITS = {
    "en": f"{SYMBOLS} percent miles kilometers meters feet inches pounds hectares dollars euros "
    "seconds minutes hours days weeks months years",
    "pt": f"{SYMBOLS} milhas quilômetros metros pés polegadas libras hectares dólares euros "
    "segundos minutos horas dias semanas meses anos",
}
SYNONYMS = {"percent": "%", "kilometers": "km", "quilômetros": "km", "meters": "m", "metros": "m"}


def replace_match(
    pattern: re.Pattern[str], text: str, rng: random.Random, get_replacement: Callable[[str], str]
) -> str | None:
    """Replaces one random match, or returns None if there is none."""
    if not (matches := list(pattern.finditer(text))):
        return None
    match = rng.choice(matches)
    return text[: match.start()] + get_replacement(match[0]) + text[match.end() :]


def change_number(text: str, language: str, rng: random.Random) -> str | None:
    def change_digit(digit: str) -> str:
        return rng.choice("123456789".replace(digit, ""))

    return replace_match(re.compile(r"\d"), text, rng, change_digit)


def drop_number(text: str, language: str, rng: random.Random) -> str | None:
    return replace_match(NUMBER, text, rng, lambda _: "")


def make_word_mutation(words_by_language: dict[str, str], is_dropped: bool) -> Mutation:
    def mutate_word(text: str, language: str, rng: random.Random) -> str | None:
        words = words_by_language[language].split()

        def get_replacement(word: str) -> str:
            meaning = SYNONYMS.get(word.strip(), word.strip())
            others = [other for other in words if SYNONYMS.get(other, other) != meaning]
            return "" if is_dropped else f" {rng.choice(others)}"

        pattern = re.compile(rf"(?<=\d) ?(?:{'|'.join(words)})(?!\w)")
        return replace_match(pattern, text, rng, get_replacement)

    return mutate_word


def keep_first_quarter(text: str, language: str, rng: random.Random) -> str | None:
    words = text.split()
    return " ".join(words[: max(1, len(words) // 4)]) if len(words) > 1 else None


MUTATIONS: dict[str, Mutation] = {
    "changed number": change_number,
    "dropped number": drop_number,
    "changed magnitude": make_word_mutation(MAGNITUDES, is_dropped=False),
    "dropped magnitude": make_word_mutation(MAGNITUDES, is_dropped=True),
    "changed unit": make_word_mutation(UNITS, is_dropped=False),
    "dropped unit": make_word_mutation(UNITS, is_dropped=True),
    "first quarter": keep_first_quarter,
}


def measure_direction(
    pairs: list[tuple[str, str]], direction: str, seed: int, shown: list[str]
) -> dict[str, Counter[str]]:
    """Counts the outcomes in each row of the table. Only accepted references are mutated."""
    checker = CandidateChecker(*load_locales(direction), Tokenizer.from_pretrained("small"))
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    rng = random.Random(seed)
    for source_text, reference in pairs:
        source = checker.parse_source(source_text)
        result = checker.check_candidate(source, reference)
        outcome = "accepted" if result == reference else "changed" if result else "rejected"
        has_digits = NUMBER.search(source_text + reference)
        rows["reference with digits" if has_digits else "reference without digits"][outcome] += 1
        if outcome in shown:
            print(f"{direction} {outcome}\t{source_text}\t{reference}\t{result or ''}")
        if outcome != "accepted":
            continue
        for name, mutate in MUTATIONS.items():
            if (mutated := mutate(reference, direction.partition("-")[2], rng)) is None:
                continue
            result = checker.check_candidate(source, mutated)
            outcome = "accepted" if result == mutated else "changed" if result else "rejected"
            rows[name][outcome] += 1
            if outcome == "accepted" and name in shown:
                print(f"{direction} {name}\t{source_text}\t{reference}\t{mutated}")
    for name in MUTATIONS.keys() - {"first quarter"}:
        rows[TOTAL_ROW] += rows[name]
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--languages", default="en,pt", choices=["en,pt", "pt,en"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--show",
        nargs="+",
        default=[],
        choices=["rejected", "changed", *MUTATIONS],
        help="print the references with this outcome, or the accepted mutations of this kind",
    )
    arguments = parser.parse_args()
    lines = [
        html.unescape(line).split("\t")
        for path in arguments.files
        for line in read_lines(path, "utf-8")
    ]
    first, second = arguments.languages.split(",")
    tables = {
        direction: measure_direction(pairs, direction, arguments.seed, arguments.show)
        for direction, pairs in (
            (f"{first}-{second}", [(cells[0], cells[1]) for cells in lines]),
            (f"{second}-{first}", [(cells[1], cells[0]) for cells in lines]),
        )
    }
    print("| Direction | Candidate | Count | Accepted | Changed | Rejected |\n" + "|---" * 6 + "|")
    for direction, rows in tables.items():
        for name in ("reference with digits", "reference without digits", *MUTATIONS, TOTAL_ROW):
            counts, total = rows[name], rows[name].total()
            cells = [
                f"{counts[outcome]:,} ({counts[outcome] / max(total, 1):.1%})"
                for outcome in ("accepted", "changed", "rejected")
            ]
            print(f"| {direction} | {name} | {total:,} | {' | '.join(cells)} |")
