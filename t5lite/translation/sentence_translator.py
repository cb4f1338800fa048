"""Translates masked sentences, with fallbacks for translations that fail validation."""

import re
import unicodedata
from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from t5lite.decoding.options import SearchOptions
from t5lite.tokenizer.special_tokens import SPECIAL_TOKENS, WORD_BOUNDARY
from t5lite.tokenizer.tokenizer import Tokenizer
from t5lite.translation.casing import restore_case, truecase
from t5lite.translation.checks import CandidateChecker, ParsedSource, is_too_short
from t5lite.translation.markers import INLINE_MARKER
from t5lite.translation.markup import find_copied_phrases, replace_phrases
from t5lite.translation.masking import (
    ACCENTED_LETTERS,
    BASIC_CHARACTERS,
    PORTUGUESE_LETTERS,
    MaskedSentence,
    normalize_placeholders,
)
from t5lite.translation.quantities.locales import load_locales
from t5lite.translation.quantities.localization import (
    format_quantities,
    has_unit_words,
    replace_ranges,
)
from t5lite.translation.segmentation import find_phrases, find_split_point, match_source_boundaries

if TYPE_CHECKING:
    from t5lite.decoding.engine import Engine

MIN_RETRY_BEAM = 4
MAX_SHORT_PHRASE_WORDS = 4  # up to this length, the output before a repetition loop is complete
# A model can confuse a digit with its superscript: Z² for Z2. Its input has no superscripts.
_MISCOPIED_DIGITS = re.compile(r"(?:(?<=[Z\d])|(?<=\d[.,]))[⁰¹²³⁴-⁹]+")
# A span that is masked only because the model lacks one of its characters: 2.5µg, ≥0.5, m².
_SYMBOL_SPAN = re.compile(
    r"(?=.*[^\sA-Za-z\d.,/])(?:(?:"
    r"(?:[A-Z]{1,2}(?=\$))?[~<>≤≥±−$€£]{0,2}\d[\d.,±×]*+[%°º€µμ]?[A-Ya-z]{0,4}[²³℃℉]?"
    r"|[µμ°][A-Ya-z]{0,3}[²³]?|[a-z]{1,2}[²³]|[℃℉€£%])(?:[ /]|$))++"
)


class TranslationStatus(StrEnum):
    TRANSLATED = "translated"
    PIECEWISE = "piecewise"  # no candidate was valid, so phrases were translated separately
    UNTRANSLATED = "untranslated"  # the fallback translated no phrase either


class SentenceResult(NamedTuple):
    candidates: list[str]  # one or more, best first, with their spans restored
    status: TranslationStatus


class SentenceTranslator:
    def __init__(self, engine: "Engine", tokenizer: Tokenizer, prefix: str, direction: str) -> None:
        self._engine, self._tokenizer, self._prefix = engine, tokenizer, prefix
        self._suppressed_ids = tokenizer.get_suppressed_ids(engine.model.config.vocab_size)
        self._locales = load_locales(direction, prefix)
        self._checker = CandidateChecker(*self._locales, tokenizer)

    def translate_batch(
        self, batch: list[MaskedSentence], options: SearchOptions
    ) -> list[SentenceResult]:
        """Returns one or more translations of each sentence, all with its spans and quantities."""
        options = replace(options, banned=self._suppressed_ids)
        sources = {
            sentence: self._checker.parse_source(_reveal_symbols(sentence, sentence.text))
            for sentence in batch
        }
        results = {
            sentence: [self.localize_text(source.text)]
            for sentence, source in sources.items()
            if self._has_only_quantities(source)
        }
        attempts = [replace(options, n_best=options.beam)]  # the whole beam costs no extra search
        if options.beam < MIN_RETRY_BEAM:
            attempts.append(replace(options, beam=MIN_RETRY_BEAM, n_best=MIN_RETRY_BEAM))
        pending = [sentence for sentence in batch if sentence not in results]
        for attempt in attempts:
            candidate_lists = self._generate_candidates([each.text for each in pending], attempt)
            for sentence, candidates in zip(pending, candidate_lists, strict=True):
                if valid := self._select_candidates(
                    sentence, sources[sentence], candidates, options.n_best
                ):
                    results[sentence] = valid
            pending = [
                sentence
                for sentence in pending
                if sentence not in results
                or self._checker.count_lost_negations(sources[sentence], results[sentence][0])
            ]
        statuses = dict.fromkeys(results, TranslationStatus.TRANSLATED)
        pending = [sentence for sentence in pending if sentence not in results]
        fallbacks = self._translate_piecewise([sources[sentence] for sentence in pending], options)
        for sentence, fallback in zip(pending, fallbacks, strict=True):
            results[sentence], statuses[sentence] = fallback
        self._translate_copied_phrases(results, options)
        return [
            SentenceResult(list(map(sentence.restore_spans, results[sentence])), statuses[sentence])
            for sentence in batch
        ]

    def localize_text(self, text: str) -> str:
        """Returns `text`, which has no words to translate, with target-locale numbers and dates."""
        return self._checker.localize_text(text)

    def localize_span(self, span: str) -> str:
        """Localizes a span outside a sentence if it is a quantity, such as 2.5µg."""
        return self.localize_text(span) if _is_symbol_span(span) else span

    def _has_only_quantities(self, source: ParsedSource) -> bool:
        """Returns True for "1.000 mg", which needs no model, and False for "5 days"."""
        symbolic_ranges = {
            (quantity.start, quantity.number_end + len(quantity.unit_text)): ""
            for quantity in source.quantities
            if quantity.is_in_digits
            and quantity.scale == 1
            and not has_unit_words(quantity, self._locales[0])
        }
        return bool(symbolic_ranges) and not re.search(
            r"[^\W\d]", replace_ranges(source.text, symbolic_ranges)
        )

    def _select_candidates(
        self, sentence: MaskedSentence, source: ParsedSource, candidates: list[str], count: int
    ) -> list[str]:
        """Returns up to `count` valid candidates. Those that keep the negations come first."""
        ranked = sorted(
            candidates, key=lambda text: self._checker.count_lost_negations(source, text)
        )
        checked = (
            self._checker.check_candidate(source, _reveal_symbols(sentence, text))
            for text in filter(sentence.validate_translation, map(normalize_placeholders, ranked))
        )
        return list(islice(filter(None, checked), count))

    def _translate_copied_phrases(
        self, results: dict[MaskedSentence, list[str]], options: SearchOptions
    ) -> None:
        """Updates `results`, translating copied link or emphasis text without its markup."""
        phrases_by_sentence = {
            sentence: [
                phrase
                for text in candidates
                for phrase in find_copied_phrases(sentence.text, text, self._tokenizer)
            ]
            for sentence, candidates in results.items()
        }
        sources = [phrase for phrases in phrases_by_sentence.values() for phrase in phrases]
        if not sources:
            return
        candidate_lists = self._generate_candidates(
            sources, replace(options, banned=self._non_word_ids)
        )
        translations = {
            source: candidates[0]
            for source, candidates in zip(sources, candidate_lists, strict=True)
            if candidates
        }
        for sentence, phrases in phrases_by_sentence.items():
            replacements = {
                phrase: translations[phrase] for phrase in phrases if phrase in translations
            }
            results[sentence] = [replace_phrases(text, replacements) for text in results[sentence]]

    def _translate_piecewise(
        self, sources: list[ParsedSource], options: SearchOptions
    ) -> list[SentenceResult]:
        """The final fallback: formats the quantities, and translates the phrases between them."""
        if not sources:
            return []
        replacement_maps = [
            format_quantities(source.text, source.quantities, *self._locales) for source in sources
        ]
        phrase_maps = [
            {
                (start, end): source.text[start:end]
                for start, end in find_phrases(source.text, ranges)
            }
            for source, ranges in zip(sources, replacement_maps, strict=True)
        ]
        texts = [phrase for phrases in phrase_maps for phrase in phrases.values()]
        options = replace(options, banned=self._non_word_ids)
        translations = iter(self._translate_with_bisection(texts, options))
        results = []
        for source, replacements, phrases in zip(
            sources, replacement_maps, phrase_maps, strict=True
        ):
            translated = {phrase_range: next(translations) for phrase_range in phrases}
            is_copy = phrases and translated == phrases
            status = TranslationStatus.UNTRANSLATED if is_copy else TranslationStatus.PIECEWISE
            results.append(
                SentenceResult([replace_ranges(source.text, replacements | translated)], status)
            )
        return results

    def _translate_with_bisection(self, texts: list[str], options: SearchOptions) -> list[str]:
        """Recursively halves a long text whose output loops or is too short."""
        if not texts:
            return []
        candidate_lists = [
            [each for each in candidates if _is_short_phrase(text) or not is_too_short(text, each)]
            for text, candidates in zip(
                texts, self._generate_candidates(texts, options, allow_truncated=True), strict=True
            )
        ]
        split_points = [
            None if candidates or _is_short_phrase(text) else find_split_point(text, 0, len(text))
            for text, candidates in zip(texts, candidate_lists, strict=True)
        ]
        halves = [
            half
            for point in filter(None, split_points)
            for half in (point.string[: point.start()], point.string[point.end() :])
        ]
        translated_halves = iter(self._translate_with_bisection(halves, options))
        return [
            next(translated_halves) + point[0] + next(translated_halves)
            if point
            else (candidates or [text])[0]
            for text, candidates, point in zip(texts, candidate_lists, split_points, strict=True)
        ]

    def _generate_candidates(
        self, texts: list[str], options: SearchOptions, allow_truncated: bool = False
    ) -> list[list[str]]:
        """Returns each text's translations that contain a letter and ended with EOS.

        With `allow_truncated`, the translations of a short phrase need not have ended.
        """
        if not texts:
            return []
        results: dict[str, list[str]] = {text: [] for text in texts}  # deduplicates `texts`
        inputs = {
            text: truecase(text, self._tokenizer, self._checker.has_negation) for text in results
        }
        source_ids = self._tokenizer.encode_batch(self._prefix + text for text in inputs.values())
        hypothesis_lists = self._engine.search(source_ids, options)
        for source, hypotheses in zip(results, hypothesis_lists, strict=True):
            accepts_truncated = allow_truncated and _is_short_phrase(source)
            for hypothesis in hypotheses:
                if not (hypothesis.finished or accepts_truncated):
                    continue
                text = " ".join(self._tokenizer.decode(hypothesis.ids).split())
                text = _MISCOPIED_DIGITS.sub(
                    lambda match: unicodedata.normalize("NFKC", match[0]), text
                )
                if any(map(str.isalpha, text)):
                    results[source].append(
                        match_source_boundaries(source, restore_case(source, inputs[source], text))
                    )
        return [results[text] for text in texts]

    @cached_property
    def _non_word_ids(self) -> list[int]:
        """The ids to ban so that the model cannot generate a number, a sign or a placeholder."""
        allowed = set(BASIC_CHARACTERS + PORTUGUESE_LETTERS + ACCENTED_LETTERS + WORD_BOUNDARY)
        ids = range(len(SPECIAL_TOKENS), len(self._tokenizer))
        banned = {id for id in ids if not allowed.issuperset(self._tokenizer.piece(id))}
        return sorted(banned.union(self._suppressed_ids))


def _is_symbol_span(span: str) -> bool:
    return bool(_SYMBOL_SPAN.fullmatch(INLINE_MARKER.sub("", span).strip()))


def _reveal_symbols(sentence: MaskedSentence, text: str) -> str:
    """Restores the spans of `sentence` that are part of a quantity, so that they are checked."""

    def restore_symbols(placeholder: re.Match[str]) -> str:
        restored = sentence.restore_spans(placeholder[0])
        return restored if _is_symbol_span(restored) else placeholder[0]

    return re.sub(r" ?Z\d+ ?", restore_symbols, unicodedata.normalize("NFC", text))


def _is_short_phrase(text: str) -> bool:
    return len(text.split()) <= MAX_SHORT_PHRASE_WORDS
