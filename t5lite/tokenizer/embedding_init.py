"""Initializes the embedding of a new piece as a weighted sum of pretrained embeddings."""

import re
import unicodedata

from t5lite.tokenizer.special_tokens import UNK_ID, WORD_BOUNDARY
from t5lite.tokenizer.tokenizer import Tokenizer

# {new id: {pretrained id: weight}}. An empty inner dict selects the mean of all rows.
EmbeddingInitWeights = dict[int, dict[int, float]]

CONFIDENT_ALIGNMENT_FRACTION = 0.5  # of a piece's occurrences; at this, alignment has weight 1
MIN_SPELLING_WEIGHT = 0.25
SUFFIX_WEIGHT = 0.5
MAX_SUFFIX_CHARACTERS = 3


def compute_alignment_weights(
    base: Tokenizer, piece: str, alignments: dict[int, float]
) -> dict[int, float]:
    """Combines the pieces aligned with `piece`, the pieces that spell it, and its suffixes.

    "▁casas" starts near the pretrained "▁house". The weight of its spelling rises to 1 as the
    alignment becomes uncertain. The suffix term is common to all words in "-as", so gender,
    number and tense are learned once rather than for each word.
    """
    alignments = {id: fraction for id, fraction in alignments.items() if id < len(base)}
    aligned_fraction = sum(alignments.values())
    uncertainty = max(0, 1 - aligned_fraction / CONFIDENT_ALIGNMENT_FRACTION)
    spelling_weight = MIN_SPELLING_WEIGHT + (1 - MIN_SPELLING_WEIGHT) * uncertainty
    terms = [
        (alignments, 1 / max(aligned_fraction, CONFIDENT_ALIGNMENT_FRACTION)),
        (compute_spelling_weights(base, piece), spelling_weight),
    ]
    if len(piece) > MAX_SUFFIX_CHARACTERS:
        suffixes = (piece[-length:] for length in range(1, MAX_SUFFIX_CHARACTERS + 1))
        suffix_weight = SUFFIX_WEIGHT / MAX_SUFFIX_CHARACTERS
        terms += [(compute_spelling_weights(base, suffix), suffix_weight) for suffix in suffixes]
    weights: dict[int, float] = {}
    for fractions, term_weight in terms:
        for token_id, fraction in fractions.items():
            weights[token_id] = weights.get(token_id, 0) + term_weight * fraction
    return weights


def compute_spelling_weights(base: Tokenizer, piece: str) -> dict[int, float]:
    """Weights the ids that spell `piece` equally, removing accents if `base` cannot encode it."""
    if UNK_ID in (ids := encode_piece(base, piece)):
        unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", piece))
        ids = [token_id for token_id in encode_piece(base, unaccented) if token_id != UNK_ID]
    return {token_id: ids.count(token_id) / len(ids) for token_id in ids}


def encode_piece(tokenizer: Tokenizer, piece: str) -> list[int]:
    """Encodes `piece` as word-initial if it starts with WORD_BOUNDARY, else as word-internal."""
    if piece.startswith(WORD_BOUNDARY):
        return tokenizer.encode(piece)[:-1]
    # No vocabulary has this private-use character, so it encodes as WORD_BOUNDARY and <unk>.
    return tokenizer.encode("\U000f0000" + piece)[2:-1] or [UNK_ID]
