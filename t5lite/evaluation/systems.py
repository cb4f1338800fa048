"""Scores checkpoints and hypothesis files on one test set."""

import logging
import re
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from itertools import batched
from pathlib import Path

from t5lite.checkpoint.layout import BEST_DIRECTORY, LAST_DIRECTORY
from t5lite.checkpoint.resolve import ResolvedCheckpoint, resolve_checkpoint
from t5lite.data.formats.files import read_lines
from t5lite.data.formats.paracrawl99k import PICKLE_SUFFIXES, read_paracrawl99k
from t5lite.data.formats.reader import Pair, flatten_text
from t5lite.data.language import LANGUAGE_NAMES, detect_language
from t5lite.data.progress import track_progress
from t5lite.data.sources import find_sources
from t5lite.directions import orient
from t5lite.errors import UserError
from t5lite.evaluation.config import EvaluationConfig
from t5lite.evaluation.results import SystemResult
from t5lite.evaluation.scores import create_metrics, run_paired_bootstrap
from t5lite.runtime.files import create_parent_directories, replace_file_atomically
from t5lite.translation.translator import Translator

logger = logging.getLogger(__name__)

TRANSLATION_BATCH_LINES = 2000


def evaluate_systems(config: EvaluationConfig) -> list[SystemResult]:
    """Results for the files, then the checkpoints. All inputs are validated before models load."""
    pairs, google_hypotheses = _read_test_set(config)
    checkpoints = [resolve_checkpoint(name, config.direction) for name in config.checkpoint]
    if not (checkpoints or config.hyp or google_hypotheses):
        checkpoints = [resolve_checkpoint(None, config.direction)]
    direction = config.direction or (checkpoints[0].direction if checkpoints else "en-pt")
    checkpoints = [resolve_checkpoint(resolved.checkpoint, direction) for resolved in checkpoints]
    sources, references = zip(*(orient(pair, direction) for pair in pairs), strict=True)
    logger.info(f"Scoring {direction} on {len(pairs):,} pairs")

    names = ["Google Translate"] if google_hypotheses else []
    names += map(str, config.hyp)
    names += config.checkpoint or [str(resolved.checkpoint) for resolved in checkpoints]
    hypotheses = [google_hypotheses[direction]] if google_hypotheses else []
    hypotheses += [_read_hypotheses(path, len(pairs), direction, config) for path in config.hyp]

    output_paths = _get_output_paths(checkpoints, config.out) if config.out else []
    with create_parent_directories(output_paths[0]) if output_paths else nullcontext():
        translations = [_translate_sources(resolved, sources, config) for resolved in checkpoints]
        bleu, chrf = (
            run_paired_bootstrap(metric, hypotheses + translations, references)
            for metric in create_metrics()
        )
        if output_paths:
            _write_translations(output_paths, translations)
    return [SystemResult(*row) for row in zip(names, bleu, chrf, strict=True)]


def _read_test_set(config: EvaluationConfig) -> tuple[list[Pair], dict[str, list[str]]]:
    """The pairs, and Google's hypotheses by direction if the test set is ParaCrawl 99k.

    Pairs with an empty side are kept, so that hypothesis files stay line-aligned.
    """
    paths = [Path(spec) for spec in config.data]
    if all(path.suffix in PICKLE_SUFFIXES for path in paths):
        return read_paracrawl99k(paths)
    sources = find_sources(config.data, config.columns, config.encoding, "test")
    pairs = [pair for source in sources for pair in source.read_pairs()]
    names = ", ".join(map(str, sources))
    if not any(map(all, pairs)):
        raise UserError(f"there are no sentence pairs in {names}")
    logger.info(f"Test data: {names}")
    return pairs, {}


def _read_hypotheses(
    path: Path, pair_count: int, direction: str, config: EvaluationConfig
) -> list[str]:
    lines = [line.strip() for line in read_lines(path, config.encoding)]
    if len(lines) < pair_count or any(lines[pair_count:]):  # trailing blank lines are allowed
        raise UserError(f"{path} has {len(lines)} lines, but the test set has {pair_count} pairs")
    source, target = direction.split("-")
    if not config.direction and detect_language("\n".join(lines[:200])) == source:
        logger.warning(
            f"{path} is in {LANGUAGE_NAMES[source]}: did you mean --direction {target}-{source}?"
        )
    return lines[:pair_count]


def _get_output_paths(checkpoints: list[ResolvedCheckpoint], output_directory: Path) -> list[Path]:
    """A nonexistent path for each checkpoint, such as my-run-best.pt."""
    paths: list[Path] = []
    for number, resolved in enumerate(checkpoints, 1):
        directory = Path(resolved.checkpoint).resolve()
        is_in_run = directory.name in (BEST_DIRECTORY, LAST_DIRECTORY)
        run_prefix = f"{directory.parent.name}-" if is_in_run else ""
        stem = re.sub(r"[^\w.-]", "-", run_prefix + directory.name)
        language = resolved.direction[-2:]
        if (path := output_directory / f"{stem}.{language}") in paths:
            path = output_directory / f"{stem}-{number}.{language}"
        _check_absent(path)
        paths.append(path)
    return paths


def _check_absent(path: Path) -> None:
    if path.exists():
        raise UserError(f"{path} already exists: remove it, or pass another --out")


def _write_translations(paths: list[Path], translations: list[list[str]]) -> None:
    """Writes all files or none, because an existing file would block the retry."""
    with ExitStack() as rollback:
        for path, lines in zip(paths, translations, strict=True):
            _check_absent(path)
            rollback.callback(path.unlink, missing_ok=True)
            with replace_file_atomically(path) as staging_path:
                text = "".join(f"{flatten_text(line)}\n" for line in lines)
                staging_path.write_text(text, encoding="utf-8", newline="\n")
        rollback.pop_all()


def _translate_sources(
    resolved: ResolvedCheckpoint, sources: Sequence[str], config: EvaluationConfig
) -> list[str]:
    logger.info(f"Translating with {resolved.describe()}")
    translator = Translator.from_pretrained(
        resolved.checkpoint,
        direction=resolved.direction,
        precision=config.precision,
        device=config.device,
    )
    return [
        line
        for batch in batched(track_progress(sources, "Translating"), TRANSLATION_BATCH_LINES)
        for line in translator.translate(list(batch), beam=config.beam, raw=config.raw)
    ]
