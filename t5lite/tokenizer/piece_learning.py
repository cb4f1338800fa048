"""Learns the new pieces that most reduce the token count of one language."""

import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from t5lite.tokenizer.embedding_init import encode_piece
from t5lite.tokenizer.special_tokens import WORD_BOUNDARY
from t5lite.tokenizer.tokenizer import Tokenizer


def add_learned_pieces(
    tokenizer: Tokenizer, texts: list[str], other_language_texts: list[str], piece_count: int
) -> Tokenizer:
    """Adds up to `piece_count` pieces that shorten `texts` and are rare in the other language."""
    known_pieces = {entry.piece for entry in tokenizer.model.pieces}
    word_counts = Counter(
        {word: count for word, count in count_words(texts).items() if known_pieces.issuperset(word)}
    )
    if not word_counts or not piece_count:
        return tokenizer
    # Generate surplus candidates, since many already exist or are rejected below. Unigram training
    # favors stems and suffixes, so also propose frequent words, which are easier to translate.
    character_count = len(set("".join(word_counts)))
    candidates = _train_unigram(word_counts, 2 * piece_count + character_count + 10)
    total = word_counts.total()
    for word, count in word_counts.most_common(piece_count):
        candidates[WORD_BOUNDARY + word] = math.log(count / total)
    scores = {piece: score for piece, score in candidates.items() if piece not in known_pieces}

    candidate_tokenizer = Tokenizer(append_pieces(tokenizer.model, scores))
    counts = _count_pieces(candidate_tokenizer, word_counts)
    other_language_counts = _count_pieces(candidate_tokenizer, count_words(other_language_texts))
    tokens_saved = {
        piece: counts[piece] * (len(encode_piece(tokenizer, piece)) - 1)
        for piece in scores
        if counts[piece] > max(1, 3 * other_language_counts[piece])
    }
    selected = sorted(tokens_saved, key=lambda piece: (-tokens_saved[piece], piece))[:piece_count]
    return Tokenizer(append_pieces(tokenizer.model, {piece: scores[piece] for piece in selected}))


def append_pieces(model: ModelProto, scores: dict[str, float]) -> ModelProto:
    """Returns a copy of `model` with the pieces in `scores` appended."""
    extended = ModelProto()
    extended.CopyFrom(model)
    for piece, score in scores.items():
        extended.pieces.add(piece=piece, score=score)
    return extended


def count_words(texts: Iterable[str]) -> Counter[str]:
    """Counts letter sequences only, so numbers and punctuation keep their pretrained pieces."""
    word_counts: Counter[str] = Counter()
    for chunk, count in Counter(" ".join(texts).split()).items():
        for word in re.findall(r"[^\W\d_]{1,40}", unicodedata.normalize("NFC", chunk)):
            word_counts[word] += count
    return word_counts


def _train_unigram(word_counts: Counter[str], vocab_size: int) -> dict[str, float]:
    """Trains a SentencePiece unigram model, and returns each piece's log-probability."""
    model_file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"{word}\t{count}" for word, count in word_counts.items()),
        input_format="tsv",
        model_writer=model_file,
        vocab_size=vocab_size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        seed_sentencepiece_size=8 * vocab_size,
        shrinking_factor=0.6,
        num_threads=2,  # constant, because the result depends on it
        minloglevel=2,
    )
    pieces = ModelProto.FromString(model_file.getvalue()).pieces
    return {entry.piece: entry.score for entry in pieces if entry.type == entry.NORMAL}


def _count_pieces(tokenizer: Tokenizer, word_counts: Counter[str]) -> Counter[str]:
    id_counts: Counter[int] = Counter()
    for ids, count in zip(tokenizer.encode_batch(word_counts), word_counts.values(), strict=True):
        for token_id in ids:
            id_counts[token_id] += count
    return Counter({tokenizer.piece(token_id): count for token_id, count in id_counts.items()})
