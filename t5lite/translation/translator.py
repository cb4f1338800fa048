"""The public translation API: splits texts into sentences, translates them and rejoins them."""

# `--help` imports this module for DEFAULT_BEAM only.
__lazy_modules__ = [
    "t5lite.tokenizer.tokenizer",
    "t5lite.translation.fallbacks",
    "t5lite.translation.formats.document",
    "t5lite.translation.glossary",
    "t5lite.translation.icu",
    "t5lite.translation.masking",
    "t5lite.translation.segmentation",
    "t5lite.translation.sentence_translator",
]

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from t5lite.checkpoint.resolve import ResolvedCheckpoint, resolve_checkpoint
from t5lite.decoding.options import SearchOptions
from t5lite.errors import UserError
from t5lite.tokenizer.tokenizer import Tokenizer
from t5lite.translation.fallbacks import FallbackReport
from t5lite.translation.fences import Verbatim, mark_fenced_lines
from t5lite.translation.formats.document import DocumentPart, parse_document
from t5lite.translation.glossary import Glossary, GlossaryArgument, resolve_glossary
from t5lite.translation.icu import escape_icu_apostrophes, split_icu_message
from t5lite.translation.lines import validate_length
from t5lite.translation.masking import MARKER, MaskedSentence, SpanMasker
from t5lite.translation.segmentation import split_sentences
from t5lite.translation.sentence_translator import (
    SentenceResult,
    SentenceTranslator,
    TranslationStatus,
)

if TYPE_CHECKING:
    from t5lite.decoding.engine import Engine

DEFAULT_BEAM = 4
MAX_SEGMENT_TOKENS = 80  # with longer inputs, the model starts to omit clauses
MAX_UNSEGMENTED_TOKENS = 1024  # bounds the quadratic cost of attention
_NON_LF_LINE_BREAK = re.compile("\r(?!\n)|[\v\f\x1c-\x1e\x85\u2028\u2029]")


class ScoredTranslation(NamedTuple):
    text: str
    score: float  # log-probability / token_count ** length_penalty


class Translator:
    """Translates and scores text. Its methods are thread-safe."""

    def __init__(
        self, engine: "Engine", tokenizer: Tokenizer, resolved: ResolvedCheckpoint
    ) -> None:
        self.engine, self.tokenizer, self.resolved = engine, tokenizer, resolved
        self._source_language = resolved.direction.partition("-")[0]
        self._sentence_translator = SentenceTranslator(
            engine, tokenizer, resolved.prefix, resolved.direction
        )
        metadata = resolved.metadata
        counts_by_language = metadata.characters.values() if metadata else []
        character_counts: Counter[str] = sum(map(Counter, counts_by_language), Counter())
        self._masker = SpanMasker(tokenizer, character_counts, self._source_language)
        trained_length = metadata.settings.get("max_source_length") if metadata else None
        self._max_segment_tokens = min(MAX_SEGMENT_TOKENS, trained_length or MAX_SEGMENT_TOKENS)

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: str | Path | None = None,
        *,
        direction: str | None = None,
        prefix: str | None = None,
        precision: str = "auto",
        device: str = "auto",
        threads: int | None = None,
    ) -> Self:
        """Loads a run directory, model directory or Hub name (default: the newest finished run)."""
        from t5lite.decoding.engine import Engine  # imports torch, which is slow
        from t5lite.model.t5 import T5

        resolved = resolve_checkpoint(checkpoint, direction, prefix)
        tokenizer = Tokenizer.from_pretrained(resolved.checkpoint)
        model = T5.from_pretrained(resolved.checkpoint)
        if len(tokenizer) > model.config.vocab_size:
            raise UserError(
                f"{resolved.checkpoint} has {len(tokenizer):,} tokens in its vocabulary, but "
                f"only {model.config.vocab_size:,} embedding rows"
            )
        engine = Engine(model, precision=precision, device=device, threads=threads)
        return cls(engine, tokenizer, resolved)

    def translate(
        self,
        texts: Iterable[str],
        *,
        beam: int = DEFAULT_BEAM,
        length_penalty: float = 1.0,
        raw: bool = False,
        glossary: "GlossaryArgument" = None,
    ) -> list[str]:
        """Returns one translation per text. `raw` disables segmentation, masking and validation.

        `glossary` maps source terms to their translations, or is the path of a corpus of terms.
        """
        options = SearchOptions(beam, 1, length_penalty, scored=False)
        results = self.translate_texts(texts, options, raw, glossary)
        return [result.candidates[0] for result in results]

    def translate_document(
        self,
        text: str,
        format: str,
        *,
        beam: int = DEFAULT_BEAM,
        length_penalty: float = 1.0,
        glossary: "GlossaryArgument" = None,
    ) -> str:
        """Translates a document in one of `formats.READERS`, and logs the lines that fell back."""
        options = SearchOptions(beam, 1, length_penalty, scored=False)
        report = FallbackReport()
        parts = parse_document(text, format, "the document")
        output = self.translate_parts(parts, options, glossary, report)
        report.log_summary()
        return output

    def translate_parts(
        self,
        parts: "Sequence[DocumentPart]",
        options: SearchOptions,
        glossary: "GlossaryArgument",
        report: "FallbackReport",
    ) -> str:
        """Returns the output for consecutive parts of a document."""
        results = self.translate_texts([part.text for part in parts], options, False, glossary)
        outputs = []
        for part, (candidates, status) in zip(parts, results, strict=True):
            output, is_valid = part.render(candidates[0])
            report.add_line(
                part.line_number, status if is_valid else TranslationStatus.UNTRANSLATED
            )
            outputs.append(output)
        return "".join(outputs)

    def n_best(
        self,
        texts: Iterable[str],
        n: int,
        *,
        beam: int = DEFAULT_BEAM,
        length_penalty: float = 1.0,
        raw: bool = False,
        glossary: "GlossaryArgument" = None,
    ) -> list[list[ScoredTranslation]]:
        """Returns up to `n` distinct translations of each text, in descending order of score."""
        texts = _validate_texts(texts)
        self._encode_unsegmented(texts, self.resolved.prefix)  # rejects texts too long to score
        options = SearchOptions(beam, n, length_penalty)
        candidate_lists = [
            list(dict.fromkeys(result.candidates))
            for result in self.translate_texts(texts, options, raw, glossary)
        ]
        # Rescore the text. The search's score is for the generated ids, which differ from the
        # text's ids after postprocessing, or if the model generated a noncanonical tokenization.
        pairs = zip(texts, candidate_lists, strict=True)
        sources = [text for text, candidates in pairs for _ in candidates]
        targets = [candidate for candidates in candidate_lists for candidate in candidates]
        scores = iter(self.score(sources, targets, length_penalty=length_penalty))
        scored_lists = [
            [ScoredTranslation(text, next(scores)) for text in candidates]
            for candidates in candidate_lists
        ]
        return [sorted(scored, key=lambda item: -item.score) for scored in scored_lists]

    def score(
        self, sources: Iterable[str], targets: Iterable[str], *, length_penalty: float = 1.0
    ) -> list[float]:
        """Returns the length-normalized log-probability of each target, given its source."""
        sources, targets = _validate_texts(sources), _validate_texts(targets)
        if len(sources) != len(targets):
            raise UserError(f"got {len(sources)} sources but {len(targets)} targets")
        source_ids = self._encode_unsegmented(sources, self.resolved.prefix)
        return self.engine.score(source_ids, self._encode_unsegmented(targets), length_penalty)

    def translate_texts(
        self, texts: Iterable[str], options: SearchOptions, raw: bool, glossary: "GlossaryArgument"
    ) -> "list[SentenceResult]":
        """Returns each text's candidates, with the worst status among its sentences."""
        texts = _validate_texts(texts)
        terms = resolve_glossary(glossary, self.resolved.direction)
        if raw:
            if terms:
                raise UserError("a glossary requires masking, which raw disables")
            source_ids = self._encode_unsegmented(texts, self.resolved.prefix)
            return [
                SentenceResult(
                    [self.tokenizer.decode(hypothesis.ids) for hypothesis in hypotheses],
                    TranslationStatus.TRANSLATED,
                )
                for hypotheses in self.engine.search(source_ids, replace(options, guarded=False))
            ]
        segmented = [list(self._segment_text(text, terms)) for text in texts]
        sentences = [
            part for parts in segmented for part in parts if isinstance(part, MaskedSentence)
        ]
        results = iter(self._sentence_translator.translate_batch(sentences, options))
        return [
            _join_results(
                text, [part if isinstance(part, str) else next(results) for part in parts]
            )
            for text, parts in zip(texts, segmented, strict=True)
        ]

    def _segment_text(
        self, text: str, glossary: "Glossary | None"
    ) -> "Iterator[str | MaskedSentence]":
        """Yields the sentences to translate, interleaved with the strings to copy."""
        lines = [text] if isinstance(text, Verbatim) else mark_fenced_lines(text.split("\n"))
        for index, (kind, group) in enumerate(groupby(lines, type)):
            yield "\n" if index else ""
            block = "\n".join(group)
            yield from [block] if kind is Verbatim else self._segment_prose(block, glossary)

    def _segment_prose(
        self, text: str, glossary: "Glossary | None"
    ) -> "Iterator[str | MaskedSentence]":
        icu_parts = split_icu_message(text)
        for index, icu_part in enumerate(icu_parts):
            if index % 2:
                yield icu_part
                continue
            for line_index, line in enumerate(icu_part.split("\n")):
                yield "\n" if line_index else ""
                masked, spans = self._masker.mask_line(line, glossary, len(icu_parts) > 1)
                yield from self._segment_line(masked, iter(spans))

    def _segment_line(self, masked: str, spans: Iterator[str]) -> "Iterator[str | MaskedSentence]":
        ranges = list(split_sentences(masked, self._source_language, self._is_within_limit))

        def unmask_text(copied: str) -> str:
            copied = _NON_LF_LINE_BREAK.sub(" ", copied) if ranges else copied
            copied = copied and self._sentence_translator.localize_text(copied)
            return MARKER.sub(
                lambda _: self._sentence_translator.localize_span(next(spans)), copied
            )

        position = 0
        for start, end in ranges:
            yield unmask_text(masked[position:start])
            yield MaskedSentence(masked[start:end], spans)
            position = end
        yield unmask_text(masked[position:])

    def _is_within_limit(self, masked: str) -> bool:
        text = MARKER.sub(" X10 ", masked)  # approximates the token count of a placeholder
        limit = self._max_segment_tokens
        return len(text) < limit or len(self.tokenizer.encode(text)) <= limit

    def _encode_unsegmented(self, texts: list[str], prefix: str = "") -> list[list[int]]:
        encoded = self.tokenizer.encode_batch(prefix + text for text in texts)
        for text, ids in zip(texts, encoded, strict=True):
            if len(ids) > MAX_UNSEGMENTED_TOKENS:
                raise UserError(
                    f'"{text[:40]}…" has {len(ids):,} tokens; the maximum for raw translation, '
                    f"n-best lists and scoring is {MAX_UNSEGMENTED_TOKENS:,}"
                )
        return encoded


def _validate_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise TypeError("expected a list of strings, got a single str")
    texts = list(texts)
    for number, text in enumerate(texts, 1):
        validate_length(text, f"text {number}")
    return texts


def _join_results(source: str, parts: "Sequence[str | SentenceResult]") -> "SentenceResult":
    """Concatenates the parts' candidates of each rank. A part with fewer repeats its last."""
    candidate_lists = [[part] if isinstance(part, str) else part.candidates for part in parts]
    candidates = [
        "".join(texts[min(rank, len(texts) - 1)] for texts in candidate_lists)
        for rank in range(max(map(len, candidate_lists)))
    ]
    statuses = (part.status for part in parts if not isinstance(part, str))
    return SentenceResult(
        [escape_icu_apostrophes(source, candidate) for candidate in candidates],
        max(statuses, key=list(TranslationStatus).index, default=TranslationStatus.TRANSLATED),
    )
