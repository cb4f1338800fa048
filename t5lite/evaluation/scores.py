"""sacreBLEU's BLEU and chrF, with confidence intervals and the paired bootstrap test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric
from sacrebleu.significance import estimate_ci

RESAMPLE_COUNT, BOOTSTRAP_SEED = 1000, 12345  # sacreBLEU's defaults
STATISTICS_BATCH_SIZE = 1000  # chrF holds 50 kB of n-grams per sentence


@dataclass(frozen=True)
class CorpusScores:
    bleu: float
    chrf: float
    signature: str  # of BLEU


@dataclass(frozen=True)
class ScoreEstimate:
    score: float
    ci_half_width: float  # of the 95% confidence interval
    p_value: float | None  # of the difference from the first system; None for that system
    signature: str


def create_metrics() -> tuple[Metric, Metric]:
    return BLEU(force=True), CHRF()  # force=True disables the warning on lines that end in " ."


def compute_corpus_scores(hypotheses: Sequence[str], references: Sequence[str]) -> CorpusScores:
    """`references` must be raw text: a lossy tokenizer would hide its own errors."""
    bleu, chrf = create_metrics()
    bleu_score, chrf_score = (
        _compute_score(metric, _extract_statistics(metric, hypotheses, references))
        for metric in (bleu, chrf)
    )
    return CorpusScores(bleu_score, chrf_score, str(bleu.get_signature()))


def run_paired_bootstrap(
    metric: Metric, systems: Sequence[Sequence[str]], references: Sequence[str]
) -> list[ScoreEstimate]:
    """Equivalent to sacreBLEU's PairedTest, with the same resamples, but one at a time.

    PairedTest holds all resamples in memory: over 7 GB for the paper's 99,000 sentences.
    """
    statistics = [_extract_statistics(metric, hypotheses, references) for hypotheses in systems]
    scores = [_compute_score(metric, rows) for rows in statistics]
    rng = np.random.default_rng(BOOTSTRAP_SEED)
    sentence_count = len(references)
    resampled_scores = np.empty((len(systems), RESAMPLE_COUNT))
    for resample in range(RESAMPLE_COUNT):
        weights = np.bincount(rng.choice(sentence_count, sentence_count), minlength=sentence_count)
        resampled_scores[:, resample] = [
            _compute_score(metric, rows, weights) for rows in statistics
        ]
    estimates = []
    for index, (score, samples) in enumerate(zip(scores, resampled_scores, strict=True)):
        differences = np.abs(samples - resampled_scores[0])
        # sacreBLEU uses > here, which makes a system significantly different from itself.
        extreme_count = int(np.sum(differences - differences.mean() >= abs(score - scores[0])))
        p_value = (extreme_count + 1) / (RESAMPLE_COUNT + 1) if index else None
        ci_half_width = float(estimate_ci(samples)[1])
        estimates.append(ScoreEstimate(score, ci_half_width, p_value, str(metric.get_signature())))
    return estimates


def _extract_statistics(
    metric: Metric, hypotheses: Sequence[str], references: Sequence[str]
) -> np.ndarray:
    """[sentences, counts]: the n-gram matches and lengths whose sums determine a corpus score."""
    if len(hypotheses) != len(references):  # sacreBLEU may silently truncate the longer list
        raise ValueError(f"{len(hypotheses)} hypotheses for {len(references)} references")
    rows: list[list[int]] = []
    for start in range(0, len(references), STATISTICS_BATCH_SIZE):
        batch = slice(start, start + STATISTICS_BATCH_SIZE)
        rows += metric._extract_corpus_statistics(hypotheses[batch], [references[batch]])
    return np.array(rows, np.float64)


def _compute_score(
    metric: Metric, statistics: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """`weights` is each sentence's multiplicity in a resample, and defaults to 1."""
    totals = statistics.sum(0) if weights is None else weights @ statistics
    return float(metric._compute_score_from_stats(totals.astype(int).tolist()).score)
