"""Random access to a corpus that is too large to hold in memory."""

from array import array
from collections.abc import Iterable
from typing import IO

import numpy as np

from t5lite.data.formats.reader import Pair


class PairSpool:
    """Pairs stored in `file` and read by index. Each takes 16 bytes of memory."""

    def __init__(self, file: IO[bytes], pairs: Iterable[Pair]) -> None:
        self._file, self._offsets, self._hashes = file, array("q", [0]), array("q")
        for pair in pairs:
            self._offsets.append(self._offsets[-1] + file.write("\t".join(pair).encode()))
            self._hashes.append(hash(pair))

    def __len__(self) -> int:
        return len(self._hashes)

    def __getitem__(self, index: int | np.integer) -> Pair:
        self._file.seek(start := self._offsets[index])
        english, portuguese = self._file.read(self._offsets[index + 1] - start).split(b"\t")
        return english.decode(), portuguese.decode()

    def get_duplicate_mask(self) -> np.ndarray:
        """True for each pair that equals an earlier pair."""
        is_duplicate = np.ones(len(self), bool)
        is_duplicate[np.unique(self._hashes, return_index=True)[1]] = False
        return is_duplicate
