"""Unsupervised alignment of source and target pieces with IBM Model 1."""

from collections import defaultdict
from itertools import chain

import numpy as np

MAX_SAMPLES_PER_PIECE = 60  # expected occurrences sampled for each target piece
WINDOW_RADIUS = 6  # in source tokens, around the target token's relative position
EM_ITERATIONS = 5
MIN_LINK_FRACTION = 0.1


def train_ibm_model1(
    sources: list[list[int]], targets: list[list[int]]
) -> dict[int, dict[int, float]]:
    """Returns {target id: {source id: fraction of the target's occurrences aligned to it}}."""
    source_ids, source_starts, source_lengths = _flatten_sentences(sources)
    target_ids, target_starts, target_lengths = _flatten_sentences(targets)
    sentence_indices = np.repeat(np.arange(len(targets)), target_lengths)

    # Subsample frequent pieces, and weight each sample by its inverse sampling probability.
    sample_weights = np.maximum(np.bincount(target_ids) / MAX_SAMPLES_PER_PIECE, 1)[target_ids]
    token_indices = np.flatnonzero(
        np.random.default_rng(0).random(len(sample_weights)) * sample_weights < 1
    )
    sample_weights = sample_weights[token_indices, None]  # [tokens, 1]
    sentence_indices = sentence_indices[token_indices, None]

    offsets = np.arange(-WINDOW_RADIUS, WINDOW_RADIUS + 1)
    target_positions = token_indices[:, None] - target_starts[sentence_indices]
    relative_positions = target_positions / target_lengths[sentence_indices]
    window_centers = (relative_positions * source_lengths[sentence_indices]).astype(int)
    positions = window_centers + offsets  # [tokens, window]
    clipped_positions = positions.clip(0, source_lengths[sentence_indices] - 1)
    prior = (positions == clipped_positions) * np.exp(-abs(offsets) / WINDOW_RADIUS)

    # A link is a (target id, source id) pair that co-occurs in a window, packed into one integer.
    source_id_count = source_ids.max() + 1
    packed_pairs = (
        target_ids[token_indices, None] * source_id_count
        + source_ids[source_starts[sentence_indices] + clipped_positions]
    )
    links, link_indices = np.unique(packed_pairs, return_inverse=True)
    link_target_ids, link_source_ids = np.divmod(links, source_id_count)

    probabilities = np.ones(len(links))  # P(target id | source id)
    for _ in range(EM_ITERATIONS):
        posteriors = probabilities[link_indices] * prior  # E-step
        posteriors *= sample_weights / posteriors.sum(axis=1, keepdims=True)
        counts = np.bincount(link_indices.ravel(), posteriors.ravel())
        # M-step. Additive smoothing keeps a rare source piece from aligning to its whole window.
        probabilities = counts / (np.bincount(link_source_ids, counts)[link_source_ids] + 10)

    fractions = counts / (np.bincount(link_target_ids, counts)[link_target_ids] + 1)
    alignments: dict[int, dict[int, float]] = defaultdict(dict)
    for index in np.flatnonzero(fractions >= MIN_LINK_FRACTION):
        alignments[int(link_target_ids[index])][int(link_source_ids[index])] = float(
            fractions[index]
        )
    return alignments


def _flatten_sentences(sentences: list[list[int]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the concatenated ids, and each sentence's start offset and length."""
    lengths = np.array([len(ids) for ids in sentences])
    return (
        np.fromiter(chain.from_iterable(sentences), np.int64),
        lengths.cumsum() - lengths,
        lengths,
    )
