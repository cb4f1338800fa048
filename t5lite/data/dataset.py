"""The infinite, seeded sequence of training examples."""

from itertools import pairwise

import numpy as np

from t5lite.data.corpus import Corpus
from t5lite.data.token_store import TokenStore
from t5lite.errors import UserError
from t5lite.tokenizer.tokenizer import Tokenizer

Example = tuple[list[int], list[int]]  # source and target ids, each ending with the end token

DIRECTIONS = ("en-pt", "pt-en")  # indexed by the side that is the source


class ParallelDataset:
    """Concatenated shuffled epochs. Each position has a fixed example, so that runs can resume.

    An example is identified by the token store index of its source sentence. Its target is the
    other sentence of the pair, at `index ^ 1`.

    Attributes:
        skipped: the number of examples that exceed a length limit.
        longest: the maximum source and target lengths of the remaining examples, in tokens.
    """

    def __init__(
        self,
        corpus: Corpus,
        tokenizer: Tokenizer,
        prefixes: dict[str, str],
        max_source_length: int,
        max_target_length: int,
        seed: int,
    ) -> None:
        self._store = TokenStore(corpus, tokenizer)
        self._seed = seed
        self._cached_order: tuple[int, np.ndarray] | None = None  # (epoch, example indices)
        # A prefix ends with a space and no piece spans a space, so its ids can be prepended.
        self._prefix_ids = [
            tokenizer.encode(prefixes.get(direction, ""))[:-1] for direction in DIRECTIONS
        ]

        target_lengths = self._store.get_lengths()[:, ::-1]  # [pairs, directions]
        prefix_lengths = np.array([len(ids) for ids in self._prefix_ids], np.int32)
        source_lengths = target_lengths[:, ::-1] + prefix_lengths
        usable = (source_lengths <= max_source_length) & (target_lengths <= max_target_length)
        usable &= [direction in prefixes for direction in DIRECTIONS]
        if not usable.any():
            raise UserError(
                f"all {corpus.size:,} pairs are longer than --max-source-length "
                f"{max_source_length} or --max-target-length {max_target_length} tokens. Raise "
                "those limits, or split the text into sentences"
            )
        self.skipped = corpus.size * len(prefixes) - int(usable.sum())
        self.longest = (
            int(source_lengths.max(where=usable, initial=0)),
            int(target_lengths.max(where=usable, initial=0)),
        )

        self._pools: list[tuple[np.ndarray, int]] = []  # per source: (indices, examples per epoch)
        spans = pairwise(np.cumsum([0, *corpus.pair_counts]).tolist())
        for source, (start, stop) in zip(corpus.sources, spans, strict=True):
            if (mask := usable[start:stop]).any():
                indices = np.arange(2 * start, 2 * stop, dtype=np.uint32)[mask.ravel()]
                self._pools.append((indices, max(1, round(source.weight * len(indices)))))

    def __len__(self) -> int:
        """The number of examples in one epoch."""
        return sum(quota for _, quota in self._pools)

    def take(self, start: int, stop: int) -> list[Example]:
        """The examples at positions `start` to `stop`, which may span epochs."""
        epoch_size = len(self)
        indices = [
            int(self._get_epoch_order(position // epoch_size)[position % epoch_size])
            for position in range(start, stop)
        ]
        sentences = self._store.read_sentences(i for index in indices for i in (index, index ^ 1))
        return [
            (self._prefix_ids[index % 2] + source, target)
            for index, source, target in zip(indices, sentences[::2], sentences[1::2], strict=True)
        ]

    def _get_epoch_order(self, epoch: int) -> np.ndarray:
        if self._cached_order is None or self._cached_order[0] != epoch:
            rng = np.random.default_rng([self._seed, epoch])
            parts = []
            # Weight 2.5 repeats every example twice, and adds a random half, redrawn each epoch.
            for indices, quota in self._pools:
                repeat_count, remainder = divmod(quota, len(indices))
                parts += [indices] * repeat_count
                if remainder:
                    parts.append(rng.permutation(indices)[:remainder])
            order = np.concatenate(parts)
            rng.shuffle(order)
            self._cached_order = epoch, order
        return self._cached_order[1]
