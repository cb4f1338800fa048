"""Decodes the validation set greedily with the model being trained, and scores the output."""

from dataclasses import dataclass
from textwrap import shorten
from typing import NamedTuple

from t5lite.decoding.options import SearchOptions
from t5lite.decoding.search import Searcher
from t5lite.directions import orient
from t5lite.evaluation.scores import compute_corpus_scores
from t5lite.runtime.distributed import DistributedContext
from t5lite.tokenizer.tokenizer import Tokenizer

SAMPLE_COUNT, MAX_SAMPLE_CHARACTERS = 3, 160


class ValidationExample(NamedTuple):
    source_ids: list[int]
    source: str
    reference: str


@dataclass(frozen=True)
class ValidationResult:
    bleu: float
    chrf: float
    samples: list[tuple[str, str]]  # (source, translation)


class Validator:
    def __init__(
        self,
        pairs: list[tuple[str, str]],
        tokenizer: Tokenizer,
        prefixes: dict[str, str],
        distributed: DistributedContext,
        *,
        max_source_length: int,
        token_budget: int,
    ) -> None:
        self.tokenizer = tokenizer
        self.distributed = distributed
        self.token_budget = token_budget
        self.examples: list[ValidationExample] = []
        for pair in pairs:
            for direction, prefix in prefixes.items():
                source, reference = orient(pair, direction)
                if len(ids := tokenizer.encode(prefix + source)) <= max_source_length:
                    self.examples.append(ValidationExample(ids, source, reference))

    def evaluate_model(self, searcher: Searcher) -> ValidationResult:
        """A collective call: each rank decodes one shard, and all get the same result."""
        model = searcher.model
        suppressed_ids = self.tokenizer.get_suppressed_ids(model.config.vocab_size)
        options = SearchOptions(banned=suppressed_ids, scored=False)
        sources = self.distributed.shard([example.source_ids for example in self.examples])
        model.eval()
        results = searcher.search(sources, options, self.token_budget)
        searcher.graphs.release()
        model.train()
        translations = self.distributed.unshard(
            [self.tokenizer.decode(hypothesis.ids) for (hypothesis,) in results]
        )
        references = [example.reference for example in self.examples]
        scores = compute_corpus_scores(translations, references)
        samples = [
            (shorten(example.source, MAX_SAMPLE_CHARACTERS), shorten(text, MAX_SAMPLE_CHARACTERS))
            for example, text in zip(self.examples[:SAMPLE_COUNT], translations, strict=False)
        ]
        return ValidationResult(scores.bleu, scores.chrf, samples)
