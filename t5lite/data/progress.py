"""The progress bar for iterating over a corpus."""

from collections.abc import Iterable

from tqdm import tqdm


def track_progress[T](pairs: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Shows a bar after 2 seconds, if standard error is a terminal."""
    return tqdm(
        pairs, label, total, leave=False, unit=" pairs", unit_scale=True, delay=2, disable=None
    )
