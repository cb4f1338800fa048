"""A corpus as token ids on disk: tokenized once per vocabulary, then memory-mapped."""

import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched, chain
from pathlib import Path

import numpy as np

from t5lite.data.corpus import Corpus
from t5lite.data.progress import track_progress
from t5lite.runtime.cache import compute_cache_key, get_or_build
from t5lite.tokenizer.tokenizer import Tokenizer

ENCODE_BATCH_SIZE = 10_000
ENCODE_THREAD_COUNT = 2
SENTENCES_PER_MAPPING = 32  # mapped pages count towards resident memory until they are unmapped


class TokenStore:
    """Sentence 2n is the English side of pair n, and sentence 2n + 1 is its Portuguese side.

    The file `tokens` holds the concatenated ids. Sentence i spans `offsets[i] : offsets[i + 1]`.
    """

    def __init__(self, corpus: Corpus, tokenizer: Tokenizer) -> None:
        self._dtype = np.min_scalar_type(len(tokenizer))
        entry_name = f"tokens-{compute_cache_key(corpus.content_key, tokenizer.fingerprint)}"
        entry = get_or_build(entry_name, lambda path: self._write_files(path, corpus, tokenizer))
        # Open files remain readable if another process evicts the cache entry.
        self._tokens_file = (entry / "tokens").open("rb")
        self._offsets_file = (entry / "offsets").open("rb")
        for file in (self._tokens_file, self._offsets_file):
            weakref.finalize(self, file.close)

    def get_lengths(self) -> np.ndarray:
        """[pairs, 2]: each sentence's token count, including its end token."""
        offsets = np.memmap(self._offsets_file, np.int64, "r")
        lengths = np.empty(len(offsets) - 1, np.int32)
        np.subtract(offsets[1:], offsets[:-1], out=lengths, casting="unsafe")
        return lengths.reshape(-1, 2)

    def read_sentences(self, indices: Iterable[int]) -> list[list[int]]:
        sentences = []
        for batch in batched(indices, SENTENCES_PER_MAPPING):
            offsets = np.memmap(self._offsets_file, np.int64, "r")
            tokens = np.memmap(self._tokens_file, self._dtype, "r")
            sentences += [tokens[offsets[i] : offsets[i + 1]].tolist() for i in batch]
        return sentences

    def _write_files(self, directory: Path, corpus: Corpus, tokenizer: Tokenizer) -> None:
        texts = chain.from_iterable(track_progress(corpus.read_pairs(), "Tokenizing", corpus.size))
        token_count = 0
        with (
            (directory / "tokens").open("wb") as tokens_file,
            (directory / "offsets").open("wb") as offsets_file,
        ):
            offsets_file.write(np.int64(0).tobytes())
            for batch in _encode_batches(texts, tokenizer):
                end_offsets = token_count + np.cumsum(list(map(len, batch)), dtype=np.int64)
                tokens_file.write(np.fromiter(chain.from_iterable(batch), self._dtype).tobytes())
                offsets_file.write(end_offsets.tobytes())
                token_count = int(end_offsets[-1])


def _encode_batches(texts: Iterable[str], tokenizer: Tokenizer) -> Iterator[list[list[int]]]:
    """Overlaps SentencePiece's multithreaded encoding with this thread's reading and writing."""
    pending: deque[Future[list[list[int]]]] = deque()
    with ThreadPoolExecutor(ENCODE_THREAD_COUNT) as executor:
        for batch in batched(texts, ENCODE_BATCH_SIZE):
            pending.append(executor.submit(tokenizer.encode_batch, batch))
            if len(pending) > ENCODE_THREAD_COUNT:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
