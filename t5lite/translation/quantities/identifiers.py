"""Decides from its context whether a source's number, such as 3.11, is an identifier."""

import re
from collections.abc import Callable
from enum import Enum, auto

from t5lite.translation.quantities.locales import Locale
from t5lite.translation.quantities.numbers import canonicalize_number
from t5lite.translation.quantities.values import Connector, Quantity

CONTEXT_CHARACTERS = 48

# These match a number in its context, in which "\0" stands for the number.
_IDENTIFIER_CONTEXT = re.compile(
    r"\w\([\w,. ]*\0"  # an argument: rgb(255,128,100)
    r"|\0[a-z]\b"  # 802.11a
    r"|§ ?\0"
    r"|^[\s#>*+-]*\0[.)]\s"  # a list item
)
_AMBIGUOUS_CONTEXT = re.compile(
    r"\0[a-z]"  # 802.11ac, or an unknown unit
    r"|[^\W\d][.,]? ?\[\0\]"  # citations
)
_HEADING = re.compile(r"[\s#]*\0 [A-ZÀ-Ý]")
_CITATIONS = re.compile(r"[^\W\d] ?\(\d\d?,\d\d?\)")
_IP_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(?:25[0-5]|2[0-4]\d|1?\d?\d)")
_DOCUMENT_NUMBER = re.compile(r"\d+(?:\.\d{3})+[/-](?:\d++|[xX]\b)(?![.,]\d| ?%)")
_PRECEDING_WORD = re.compile(r"(?P<earlier>\w\W+)?\b(?P<word>[^\W\d_]{3,}) $")


class Role(Enum):
    QUANTITY = auto()
    AMBIGUOUS = auto()  # the model decides
    IDENTIFIER = auto()


class IdentifierClassifier:
    def __init__(self, locale: Locale, is_common_word: Callable[[str], bool]) -> None:
        self._decimal_symbol, self._is_common_word = locale.decimal_symbol, is_common_word
        self._label = re.compile(
            rf"\b(?:(?P<certain>{locale.lexicon.label_pattern})"
            rf"|{locale.lexicon.possible_label_pattern}):? ?$",
            re.IGNORECASE,
        )

    def mark_identifiers(self, quantities: list[Quantity], text: str) -> None:
        """Makes each identifier match its own text, and nothing else unless it is ambiguous."""
        role = Role.QUANTITY
        for index, quantity in enumerate(quantities):
            starts_measurement = (
                quantity.connector is Connector.RANGE and not quantities[index + 1].is_bare
            )
            has_separator = re.search("[.,]", quantity.canonical_number) and re.search(
                "[.,]", quantity.number
            )
            if not has_separator or not quantity.is_bare or quantity.rates or starts_measurement:
                role = Role.QUANTITY
            elif role is Role.QUANTITY or not quantities[index - 1].connector:  # not "3.9 and 3.11"
                role = self._classify_number(quantity, text)
            if role is not Role.QUANTITY:
                quantity.matches_text, quantity.canonical_number = True, ""
            if role is Role.IDENTIFIER:
                quantity.amount, quantity.values = None, set()

    def _classify_number(self, quantity: Quantity, text: str) -> Role:
        """`quantity` has a separator and no unit."""
        number, start, end = quantity.number, quantity.number_start, quantity.number_end
        before, after = text[max(0, start - CONTEXT_CHARACTERS) : start], text[end : end + 3]
        context = f"{before}\0{after}"
        if (
            _IDENTIFIER_CONTEXT.search(context)
            or _IP_ADDRESS.fullmatch(number)
            or _DOCUMENT_NUMBER.match(text, start)
        ):
            return Role.IDENTIFIER
        is_dotted_decimal = "." in number and number == quantity.canonical_number
        is_dotted_decimal &= "," not in number
        if label := self._label.search(before):
            return Role.IDENTIFIER if label["certain"] and is_dotted_decimal else Role.AMBIGUOUS
        is_ambiguous = (
            not canonicalize_number(number, self._decimal_symbol)
            or _AMBIGUOUS_CONTEXT.search(context)
            or _CITATIONS.search(before[-3:] + number + after[:1])
            or (is_dotted_decimal and (_HEADING.match(context) or self._ends_with_name(before)))
        )
        return Role.AMBIGUOUS if is_ambiguous else Role.QUANTITY

    def _ends_with_name(self, text: str) -> bool:
        """Distinguishes "Python 3.11" from "Take 1.5"."""
        match = _PRECEDING_WORD.search(text)
        if not match or match["word"].islower():
            return False
        is_capitalized_by_choice = match["earlier"] and not text.isupper()
        return bool(is_capitalized_by_choice) or not self._is_common_word(match["word"])
