"""Extends a pretrained vocabulary to cover English and Portuguese, by one of four methods.

original  adds nothing
paper     adds the standalone tokens of Lopes et al.
chars     adds every missing character to the SentencePiece model
learned   also adds pieces for the language with the higher fertility (tokens per sentence)
"""

import math
import string
from collections import Counter

import sentencepiece

from t5lite.errors import UserError
from t5lite.tokenizer.alignment import train_ibm_model1
from t5lite.tokenizer.embedding_init import (
    EmbeddingInitWeights,
    compute_alignment_weights,
    compute_spelling_weights,
)
from t5lite.tokenizer.files import get_precompiled_charsmap
from t5lite.tokenizer.piece_learning import add_learned_pieces, append_pieces, count_words
from t5lite.tokenizer.tokenizer import PAPER_LETTERS, Tokenizer

METHODS = ("original", "paper", "chars", "learned")
PAPER_WORD = "não"

# Exempt from NFKC normalization, which would convert 1º to 1o and 10⁶ to 106.
UNNORMALIZED_CHARACTERS = "ºªµ⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ₀₁₂₃₄₅₆₇₈₉₊₋¼½¾™…"
LATIN_LETTERS = "".join(map(chr, range(ord("À"), ord("ÿ") + 1))) + "ćčğıłōšūžĆČİŁŌŠŽœ"
SYMBOLS = string.punctuation + "¡¿§©®°±·£¥€«»‘’“”–—−≤≥"
REQUIRED_CHARACTERS = (
    string.ascii_letters + string.digits + LATIN_LETTERS + SYMBOLS + UNNORMALIZED_CHARACTERS
)
MAX_NEW_CHARACTERS = 1000  # a web crawl has thousands of rare ones, each needing an embedding row
NEW_CHARACTER_SCORE = -13.0  # the log-probability of T5's rarest pieces
MAX_NEW_PIECES = 16_000


def extend_vocabulary(
    tokenizer: Tokenizer,
    method: str,
    sample: list[tuple[str, str]],
    characters: dict[str, dict[str, int]],
    corpus_size: int,
    *,
    new_pieces: int | None = None,
    top_words: int = 0,
    new_rows: str = "meaning",
) -> tuple[Tokenizer, EmbeddingInitWeights]:
    """Returns the extended tokenizer, and the initialization of each new embedding row.

    `sample` contains (English, Portuguese) pairs from a corpus of `corpus_size` pairs, and
    `characters` contains that corpus's character counts by language.
    """
    if method not in METHODS:
        raise UserError(f"--vocab must be one of {', '.join(METHODS)}, not {method}")
    if method == "original":
        return tokenizer, {}
    if method == "paper":
        extended = _add_paper_tokens(tokenizer, sample, top_words)
    elif tokenizer.standalone_tokens:  # appending pieces would change these tokens' ids
        raise UserError(
            f"--vocab {method} cannot extend a model that has standalone added tokens: "
            "use --vocab original"
        )
    else:
        extended = _add_characters(tokenizer, sum(map(Counter, characters.values()), Counter()))
    alignments: dict[int, dict[int, float]] | None = None
    if method == "learned" and sample:
        if new_pieces is None:
            new_pieces = min(round(36 * math.sqrt(corpus_size)), MAX_NEW_PIECES)
        low_fertility_texts, high_fertility_texts = _sort_by_fertility(extended, sample)
        extended = add_learned_pieces(
            extended, high_fertility_texts, low_fertility_texts, new_pieces
        )
        if new_rows == "meaning":
            alignments = train_ibm_model1(
                extended.encode_batch(low_fertility_texts),
                extended.encode_batch(high_fertility_texts),
            )
    pieces = {id: extended.piece(id) for id in range(len(tokenizer), len(extended))}
    if alignments is None:
        return extended, {
            id: compute_spelling_weights(tokenizer, piece) for id, piece in pieces.items()
        }
    return extended, {
        id: compute_alignment_weights(tokenizer, piece, alignments.get(id, {}))
        for id, piece in pieces.items()
    }


def _add_paper_tokens(
    tokenizer: Tokenizer, sample: list[tuple[str, str]], word_count: int
) -> Tokenizer:
    """Applies the paper's Token Completion, plus the `word_count` most frequent accented words."""
    counts = count_words(portuguese for _, portuguese in sample) if word_count else Counter()
    words = [word for word, _ in counts.most_common() if len(word) > 1 and not word.isascii()]
    tokens = [
        token for token in [*PAPER_LETTERS, PAPER_WORD] if not tokenizer.can_round_trip(token)
    ]
    existing = {*tokens, *map(tokenizer.piece, range(len(tokenizer)))}  # tokens must be unique
    tokens += [word for word in words if word not in existing][:word_count]
    return Tokenizer(tokenizer.model, tokenizer.standalone_tokens + tokens)


def _add_characters(tokenizer: Tokenizer, counts: Counter[str]) -> Tokenizer:
    """Adds REQUIRED_CHARACTERS and the most frequent characters in `counts`, where missing."""
    sentencepiece.set_min_log_level(2)
    normalizer = sentencepiece.SentencePieceNormalizer(model_proto=tokenizer.model)
    if tokenizer.model.normalizer_spec.precompiled_charsmap:  # the identity normalizer has no rules
        exempt = set(UNNORMALIZED_CHARACTERS)
        rules = [rule for rule in normalizer.Decompile() if rule[0] not in exempt]
        normalizer = sentencepiece.SentencePieceNormalizer(norm_map=rules)
    frequent = sorted(counts, key=lambda char: (-counts[char], char))[:MAX_NEW_CHARACTERS]
    required = normalizer.normalize(" ".join([*REQUIRED_CHARACTERS, *frequent]))
    existing = {entry.piece for entry in tokenizer.model.pieces} | {" ", "\0"}
    scores = {char: NEW_CHARACTER_SCORE for char in required if char not in existing}

    model = append_pieces(tokenizer.model, scores)
    model.normalizer_spec.precompiled_charsmap = get_precompiled_charsmap(normalizer)
    return Tokenizer(model)


def _sort_by_fertility(tokenizer: Tokenizer, sample: list[tuple[str, str]]) -> list[list[str]]:
    """Returns the texts of each language in `sample`, in ascending order of token count."""
    texts_by_language = [list(texts) for texts in zip(*sample, strict=True)]
    stride = len(sample) // 1000 + 1
    return sorted(
        texts_by_language, key=lambda texts: len(tokenizer.encode(" ".join(texts[::stride])))
    )
