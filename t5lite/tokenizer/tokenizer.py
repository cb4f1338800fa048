"""Converts between text and token ids with T5's SentencePiece model.

The id order is that of every T5: padding, end of sequence, unknown, the pretrained pieces and 100
sentinels. Added tokens follow the sentinels, so no pretrained id changes.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

from sentencepiece import SentencePieceNormalizer, SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from t5lite.tokenizer.files import (
    load_tokenizer_files,
    report_invalid_vocabulary,
    save_tokenizer_files,
)
from t5lite.tokenizer.special_tokens import EOS_ID, PAD_ID, SENTINEL_TOKENS, UNK_ID

# The letters that Lopes et al. add as standalone tokens, and that Word Regrouping applies to.
PAPER_LETTERS = "ìòÁÍÓÚíúÂÊÃÕãõ"


class Tokenizer:
    """A SentencePiece model, followed in id order by any standalone tokens.

    Standalone tokens are what the paper and transformers' `add_tokens` add. They are split out of
    the text before SentencePiece runs, which discards the whitespace around them.
    """

    def __init__(self, model: ModelProto, standalone_tokens: Sequence[str] = ()) -> None:
        self.model = model
        self.standalone_tokens = list(standalone_tokens)
        self._processor = SentencePieceProcessor(model_proto=model.SerializeToString())
        self._standalone_ids = {
            token: token_id for token_id, token in enumerate(standalone_tokens, len(model.pieces))
        }
        longest_first = sorted(standalone_tokens, key=len, reverse=True)
        self._standalone_pattern = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        self._regrouped_letters = frozenset(PAPER_LETTERS).intersection(standalone_tokens)
        self._sentinel_ids = self._processor.piece_to_id(SENTINEL_TOKENS)
        self.added_ids = range(self._sentinel_ids[-1] + 1, len(self))

    @classmethod
    def from_pretrained(cls, name: str | Path) -> Self:
        """Loads from a short name, Hub name, model directory or run directory."""
        model, standalone_tokens = load_tokenizer_files(name)
        with report_invalid_vocabulary(name):
            return cls(model, standalone_tokens)

    def save(self, directory: str | Path) -> None:
        """Writes files from which transformers computes the same ids."""
        save_tokenizer_files(Path(directory), self.model, self._standalone_ids)

    def __len__(self) -> int:
        return len(self.model.pieces) + len(self.standalone_tokens)

    def encode(self, text: str) -> list[int]:
        """Returns the ids of `text`, then EOS. A literal "</s>" is encoded as ordinary text."""
        if not self.standalone_tokens:
            return self._processor.encode(text, add_eos=True)
        ids: list[int] = []
        for segment in self._standalone_pattern.split(unicodedata.normalize("NFC", text)):
            token_id = self._standalone_ids.get(segment)
            ids += [token_id] if token_id else self._processor.encode(segment)
        return [*ids, EOS_ID]

    def encode_batch(self, texts: Iterable[str]) -> list[list[int]]:
        if self.standalone_tokens:
            return [self.encode(text) for text in texts]
        return self._processor.encode(list(texts), add_eos=True)  # multithreaded

    def decode(self, ids: Iterable[int], *, regroup: bool = True) -> str:
        """Returns the text of `ids`, skipping padding, EOS, sentinels and unused embedding rows.

        A standalone token decodes as a separate word. With `regroup`, the paper's Word Regrouping
        then joins each of PAPER_LETTERS to both adjacent words, even at a real word boundary.
        """
        piece_count = len(self.model.pieces)
        if not self.standalone_tokens:
            return self._processor.decode([id for id in ids if 0 <= id < piece_count])
        words: list[str] = []
        pending_ids: list[int] = []
        for token_id in ids:
            if 0 <= token_id < piece_count:
                pending_ids.append(token_id)
            elif piece_count <= token_id < len(self):
                words += [*self._processor.decode(pending_ids).split(), self.piece(token_id)]
                pending_ids = []
        words += self._processor.decode(pending_ids).split()
        letters = self._regrouped_letters if regroup else frozenset()
        parts = words[:1]
        for previous, word in pairwise(words):
            parts.append(word if previous in letters or word in letters else " " + word)
        return "".join(parts)

    def piece(self, id: int) -> str:
        """Returns the token for `id`, or "<spare_N>" for an unused embedding row."""
        piece_count = len(self.model.pieces)
        if id < piece_count:
            return self.model.pieces[id].piece
        return self.standalone_tokens[id - piece_count] if id < len(self) else f"<spare_{id}>"

    def get_log_probability(self, word: str) -> float:
        """Returns the log-probability of `word` under SentencePiece's unigram model."""
        return sum(map(self._processor.get_score, self._processor.encode(word)))

    def can_round_trip(self, text: str) -> bool:
        """Returns whether encoding and decoding leaves `text` unchanged."""
        return self.decode(self.encode(text)) == text

    def get_suppressed_ids(self, row_count: int) -> list[int]:
        """Returns the ids that represent no text, for an embedding of `row_count` rows."""
        ids = [PAD_ID, UNK_ID, *self._sentinel_ids, *range(len(self), row_count)]
        return [token_id for token_id in ids if token_id < row_count]

    def build_base_tokenizer(self) -> "Tokenizer":
        """Returns the pretrained tokenizer that this one extends."""
        model = ModelProto()
        model.CopyFrom(self.model)
        del model.pieces[self.added_ids.start :]
        if len(model.pieces) < len(self.model.pieces):  # extension also removed normalizer rules
            normalizer = SentencePieceNormalizer(rule_name="nmt_nfkc")
            model.normalizer_spec.MergeFromString(normalizer.serialized_normalizer_spec())
        return Tokenizer(model)

    @cached_property
    def fingerprint(self) -> str:
        """A hash that differs between tokenizers that could produce different ids."""
        state = self.model.SerializeToString() + json.dumps(self.standalone_tokens).encode()
        return hashlib.sha256(state).hexdigest()[:16]
