"""The pair counts of `t5lite prepare`, as a printed table and as report.json."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from t5lite.data.formats.reader import Pair
from t5lite.data.prepare.config import PrepareConfig

MAX_EXAMPLES_PER_RULE = 5
MAX_EXCERPT_CHARS = 36


@dataclass
class PrepareReport:
    """Each pair is counted once: read = removed + unsampled + written."""

    config: PrepareConfig
    read_counts: Counter[str] = field(default_factory=Counter)  # by source
    removed_counts: Counter[str] = field(default_factory=Counter)  # by rule
    removed_examples: dict[str, list[Pair]] = field(default_factory=dict)  # by rule
    unsampled_count: int = 0
    written_counts: dict[str, int] = field(default_factory=dict)  # by split

    def record_removal(self, pair: Pair, rule: str) -> None:
        self.removed_counts[rule] += 1
        examples = self.removed_examples.setdefault(rule, [])
        if len(examples) < MAX_EXAMPLES_PER_RULE and pair not in examples:
            examples.append(pair)

    def record_output(self, written_counts: dict[str, int]) -> None:
        self.written_counts = written_counts
        retained_count = self.read_counts.total() - self.removed_counts.total()
        self.unsampled_count = retained_count - sum(written_counts.values())

    def format_table(self) -> str:
        rows = [("read", self.read_counts.total(), "")]
        for rule, count in self.removed_counts.items():
            sides = self.removed_examples[rule][0] if count else ()
            rows.append((f"- {rule}", count, " | ".join(map(_format_excerpt, sides))))
        if self.unsampled_count:
            rows.append(("- not sampled", self.unsampled_count, ""))
        rows += [(f"{split}.tsv", count, "") for split, count in self.written_counts.items()]
        return "\n".join(f"{name:<24}{count:>11,}  {text}".rstrip() for name, count, text in rows)

    def save(self, path: Path) -> None:
        """Writes report.json. Its keys are a released format, independent of the field names."""
        config = self.config
        record = {
            "settings": {
                "data": config.data,
                "sample": config.sample,
                "valid_size": config.valid_size,
                "test_size": config.test_size,
                "test": config.test,
                "protect": config.protect,
                "threshold": config.threshold,
                "clean": config.clean,
                "seed": config.seed,
                "columns": config.columns,
                "encoding": config.encoding,
            },
            "read": self.read_counts,
            "removed": self.removed_counts,
            "examples": self.removed_examples,
            "not_sampled": self.unsampled_count,
            "written": self.written_counts,
        }
        path.write_text(json.dumps(record, indent=1, ensure_ascii=False), encoding="utf-8")


def _format_excerpt(text: str) -> str:
    """Truncates `text`, and replaces control characters, which a terminal would interpret."""
    if len(text) > MAX_EXCERPT_CHARS:
        text = text[: MAX_EXCERPT_CHARS - 3] + "..."
    return "".join(character if character.isprintable() else "?" for character in text)
