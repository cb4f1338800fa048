"""The operation that `t5lite translate` applies to each input record, and its output format."""

from dataclasses import dataclass
from typing import cast

from t5lite.decoding.options import SearchOptions
from t5lite.translation.fallbacks import FallbackReport
from t5lite.translation.formats.document import DocumentPart
from t5lite.translation.glossary import Glossary
from t5lite.translation.translator import Translator

# A line or paragraph, followed by its translation when scoring; or a part of a document.
Record = tuple[str, ...] | DocumentPart


@dataclass(frozen=True)
class TranslationTask:
    """The options that determine the output. A resumed job must use the same values."""

    beam: int
    length_penalty: float
    raw: bool
    paragraphs: bool
    n_best: int | None
    glossary: Glossary | None = None

    def process_records(
        self,
        translator: Translator,
        records: list[Record],
        start_index: int,
        report: FallbackReport,
    ) -> str:
        """Returns the output for `records`, which start at `start_index` in the input."""
        options = SearchOptions(self.beam, 1, self.length_penalty, scored=False)
        if isinstance(records[0], DocumentPart):
            parts = cast(list[DocumentPart], records)
            return translator.translate_parts(parts, options, self.glossary, report)
        sources, *targets = zip(*records, strict=True)
        if targets:
            scores = translator.score(sources, *targets, length_penalty=self.length_penalty)
            lines = [f"{score:.4f}" for score in scores]
        elif self.n_best:
            n_best_lists = translator.n_best(
                sources,
                self.n_best,
                beam=self.beam,
                length_penalty=self.length_penalty,
                raw=self.raw,
                glossary=self.glossary,
            )
            lines = [
                f"{line_number}\t{score:.4f}\t{text}"
                for line_number, candidates in enumerate(n_best_lists, start_index + 1)
                for text, score in candidates
            ]
        else:
            results = translator.translate_texts(sources, options, self.raw, self.glossary)
            for line_number, result in enumerate(results, start_index + 1):
                report.add_line(line_number, result.status)
            lines = [result.candidates[0] for result in results]
        return "".join(line + "\n" for line in lines)
