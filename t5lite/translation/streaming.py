"""Streams input records through a translator, in order and in bounded memory."""

import logging
import sys
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from queue import Queue
from threading import Thread

from tqdm import tqdm

from t5lite.checkpoint.hub import find_model_directory
from t5lite.checkpoint.resolve import ResolvedCheckpoint
from t5lite.translation.fallbacks import FallbackReport
from t5lite.translation.output import OutputWriter
from t5lite.translation.resume import JobIdentity, compute_checkpoint_fingerprint, summarize_input
from t5lite.translation.source import InputSource
from t5lite.translation.task import Record, TranslationTask
from t5lite.translation.translator import Translator

logger = logging.getLogger(__name__)

# Large chunks batch more efficiently, but a small first chunk reduces the initial latency.
FIRST_CHUNK_RECORDS = 128
MAX_CHUNK_RECORDS = 4096
MAX_CHUNK_CHARACTERS = 600_000


def translate_stream(
    source: InputSource,
    output: OutputWriter,
    task: TranslationTask,
    resolved: ResolvedCheckpoint,
    load_translator: Callable[[], Translator],
) -> None:
    """Runs a job. A rereadable `source` is validated before the model loads or `output` opens."""
    load_translator = cache(load_translator)
    total_records = None
    if source.is_rereadable:
        summary = summarize_input(source.read_records(task))
        if not find_model_directory(resolved.checkpoint):
            load_translator()  # downloads the files that the fingerprint lists
        fingerprint = compute_checkpoint_fingerprint(resolved)
        glossary_hash = task.glossary.content_hash if task.glossary else None
        job = JobIdentity(summary.content_hash, fingerprint, resolved.prefix, task, glossary_hash)
        if not output.prepare_job(job):
            return
        total_records = summary.record_count
    records = islice(source.read_records(task), output.record_count, None)
    # Interactive input is read line by line. A pipe is prefetched, even while the model loads.
    is_stored = source.is_rereadable or source.is_document
    prefetcher = None if is_stored or source.is_interactive else _Prefetcher(records)
    has_pending = prefetcher.has_pending if prefetcher else lambda: is_stored
    logger.info(f"Translating with {resolved.describe()}")
    translator = load_translator()
    report = FallbackReport()
    progress_bar = tqdm(
        total=total_records,
        initial=output.record_count,
        unit=" segments" if source.is_document else " lines",
        disable=source.path is None or output.path is None and sys.stdout.isatty(),
    )
    try:
        with progress_bar, output.open(always_stage=source.is_document):
            for chunk in _split_into_chunks(
                prefetcher or records, has_pending, output.record_count
            ):
                text = task.process_records(translator, chunk, output.record_count, report)
                output.write_results(text, len(chunk))
                progress_bar.update(len(chunk))
    finally:
        report.log_summary()


def _split_into_chunks(
    records: Iterator[Record], has_pending: Callable[[], bool], start_index: int
) -> Iterator[list[Record]]:
    """Yields a chunk when it is full, or when reading the next record could block."""
    max_records = MAX_CHUNK_RECORDS if start_index else FIRST_CHUNK_RECORDS
    chunk: list[Record] = []
    character_count = 0
    for record in records:
        chunk.append(record)
        character_count += len(record[0])
        is_full = len(chunk) >= max_records or character_count >= MAX_CHUNK_CHARACTERS
        if is_full or not has_pending():
            yield chunk
            max_records, chunk, character_count = MAX_CHUNK_RECORDS, [], 0
    if chunk:
        yield chunk


class _Prefetcher(Iterator[Record]):
    """Reads on a background thread, which is the portable way to poll a pipe."""

    def __init__(self, records: Iterator[Record]) -> None:
        self._queue: Queue[Record | Exception] = Queue(MAX_CHUNK_RECORDS)
        Thread(target=self._fill_queue, args=(records,), daemon=True).start()

    def _fill_queue(self, records: Iterator[Record]) -> None:
        try:
            while True:
                self._queue.put(next(records))
        except Exception as error:  # including StopIteration; __next__ re-raises it in order
            self._queue.put(error)

    def __next__(self) -> Record:
        if isinstance(item := self._queue.get(), Exception):
            raise item
        return item

    def has_pending(self) -> bool:
        """Returns whether `next` would return a record without blocking."""
        return not self._queue.empty() and isinstance(self._queue.queue[0], tuple)
