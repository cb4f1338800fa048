"""A search's options and results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from t5lite.errors import UserError

PRECISIONS = ("auto", "fp32", "bf16", "fp16", "int8")
MAX_BEAM = 64
MIN_UNGUARDED_LENGTH = 256  # tokens that an unguarded output may reach, however short its source


@dataclass(frozen=True)
class SearchOptions:
    """Without `guarded`, the search returns what transformers' `generate` does."""

    beam: int = 1  # 1 is greedy
    n_best: int = 1
    length_penalty: float = 1.0  # a score is the log-probability over length ** length_penalty
    banned: Sequence[int] = ()  # ids that are never generated
    guarded: bool = True  # no empty output, no repetition loop, and a limit set by the source
    max_length: int = 1024  # in tokens, the end token included
    scored: bool = True  # greedy search is faster without; its scores are then unnormalized

    def __post_init__(self) -> None:
        if not 1 <= self.beam <= MAX_BEAM:
            raise UserError(f"the beam must be from 1 to {MAX_BEAM}, not {self.beam}")
        if not 1 <= self.n_best <= self.beam:
            raise UserError(f"n-best must be from 1 to the beam ({self.beam}), not {self.n_best}")
        if not -10 <= self.length_penalty <= 10:
            raise UserError(f"the length penalty must be from -10 to 10, not {self.length_penalty}")

    def get_length_limit(self, source: Sequence[int]) -> int:
        """In T5's own vocabulary, Portuguese takes 2.2 times English's tokens, and at times 4."""
        limit = max(4 * len(source) + 16, 0 if self.guarded else MIN_UNGUARDED_LENGTH)
        return min(limit, self.max_length)


class Hypothesis(NamedTuple):
    ids: list[int]  # without the start and end tokens
    score: float
    finished: bool  # False if it was truncated, at the length limit or in a repetition loop
