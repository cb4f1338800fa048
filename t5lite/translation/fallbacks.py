"""Reports the lines of a job that were not translated normally."""

import logging
from collections import Counter, defaultdict

from t5lite.translation.sentence_translator import TranslationStatus

logger = logging.getLogger(__name__)

MAX_LISTED_LINES = 100  # for each status
_DESCRIPTIONS = {
    TranslationStatus.PIECEWISE: "fell back to piecewise translation",
    TranslationStatus.UNTRANSLATED: "stayed untranslated, wholly or in part",
}


class FallbackReport:
    def __init__(self) -> None:
        self._counts: Counter[TranslationStatus] = Counter()
        self._line_numbers: dict[TranslationStatus, list[int]] = defaultdict(list)
        self._last_line_numbers: dict[TranslationStatus, int] = {}

    def add_line(self, line_number: int, status: TranslationStatus) -> None:
        """Lines are added in order. A line with several segments, such as a row, counts once."""
        if self._last_line_numbers.get(status) != line_number:
            self._last_line_numbers[status] = line_number
            self._counts[status] += 1
            if self._counts[status] <= MAX_LISTED_LINES:
                self._line_numbers[status].append(line_number)

    def log_summary(self) -> None:
        for status, description in _DESCRIPTIONS.items():
            if count := self._counts[status]:
                listed = ", ".join(map(str, self._line_numbers[status]))
                if count > MAX_LISTED_LINES:
                    listed += f" and {count - MAX_LISTED_LINES:,} more"
                logger.warning(f"{count:,} line{'s' * (count > 1)} {description}: {listed}")
