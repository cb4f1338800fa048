"""Turns raw corpora into clean, disjoint training, validation and test sets."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, compress, islice
from pathlib import Path

import numpy as np

from t5lite.data.formats.reader import Pair, Source
from t5lite.data.prepare.cleaning import CLEANING_RULES, find_violated_rule
from t5lite.data.prepare.config import PrepareConfig
from t5lite.data.prepare.near_duplicates import QUERY_BATCH_SIZE, PairIndex
from t5lite.data.prepare.report import PrepareReport
from t5lite.data.prepare.spool import PairSpool
from t5lite.data.progress import track_progress
from t5lite.data.sources import find_sources
from t5lite.errors import UserError
from t5lite.runtime.files import create_directory_atomically

logger = logging.getLogger(__name__)


def prepare_corpus(config: PrepareConfig) -> PrepareReport:
    """Write train.tsv, valid.tsv, test.tsv and report.json to the new directory `config.out`."""
    report = PrepareReport(config)
    rules = ["empty", "duplicate", *CLEANING_RULES] if config.clean else ["empty"]
    report.removed_counts.update(dict.fromkeys(rules, 0))

    with (
        create_directory_atomically(config.out) as directory,
        tempfile.TemporaryFile(dir=directory.parent) as spool_file,
    ):
        protected_sources = _find_unweighted_sources(config.protect, "held-out", config)
        protected = [pair for source in protected_sources for pair in source.read_pairs()]
        test = list(_read_pairs([config.test] if config.test else [], "test", config, report))
        if (config.protect and not protected) or (config.test and not test):
            raise UserError("there are no sentence pairs in the files of --test or --protect")
        spool = PairSpool(spool_file, _read_pairs(config.data, "train", config, report))

        # The order is random and evaluation is lazy, so each slice is a uniform sample, and only
        # the pairs consumed are cleaned.
        indices = _iter_usable_indices(spool, protected, config, report)
        test += [spool[index] for index in islice(indices, config.test_size)]
        valid = [spool[index] for index in islice(indices, config.valid_size)]
        train_indices = np.sort(np.fromiter(islice(indices, config.sample), np.int64))
        if not (train_count := len(train_indices)):
            raise UserError(
                f"no pairs remain for training, after {len(valid) + len(test):,} for validation "
                f"and test:\n{report.format_table()}"
            )
        if config.sample and train_count < config.sample:
            logger.warning(f"--sample is {config.sample:,}, but only {train_count:,} pairs remain")

        train = track_progress((spool[index] for index in train_indices), "Comparing", train_count)
        overlap = _write_train_split(directory, train, valid + test, config.threshold)
        valid_overlap, test_overlap = np.split(overlap, [len(valid)])
        valid = _remove_pairs(valid, valid_overlap, "valid near training", report)
        test = _remove_pairs(test, test_overlap, "test near training", report)
        if valid and test:  # otherwise checkpoint selection would leak the test set
            valid_index = PairIndex(valid, config.threshold)
            for batch in batched(test, QUERY_BATCH_SIZE):
                valid_index.mark_matches(batch)
            valid = _remove_pairs(valid, valid_index.marked, "valid near test", report)
        _write_split(directory, "valid", valid)
        _write_split(directory, "test", test)

        report.record_output({"train": train_count, "valid": len(valid), "test": len(test)})
        report.save(directory / "report.json")
    return report


def _find_unweighted_sources(specs: list[str], split: str, config: PrepareConfig) -> list[Source]:
    sources = find_sources(specs, config.columns, config.encoding, split)
    if any(source.weight != 1 for source in sources):
        raise UserError(
            "weights (SPEC@N) apply only to `train`: prepare each corpus separately, then mix them"
        )
    return sources


def _read_pairs(
    specs: list[str], split: str, config: PrepareConfig, report: PrepareReport
) -> Iterator[Pair]:
    """The pairs with no empty side. All pairs are counted in `report`."""
    for source in _find_unweighted_sources(specs, split, config):
        logger.info(f"Reading {source}")
        pair_count = 0
        for pair in track_progress(source.read_pairs(), "Reading"):
            pair_count += 1
            if all(pair):
                yield pair
            else:
                report.record_removal(pair, "empty")
        report.read_counts[str(source)] += pair_count


def _iter_usable_indices(
    spool: PairSpool, protected: list[Pair], config: PrepareConfig, report: PrepareReport
) -> Iterator[int]:
    """The indices of the pairs that violate no rule, in random order."""
    protected_index = PairIndex(protected, config.threshold)
    is_duplicate = spool.get_duplicate_mask() if config.clean else None
    order = np.random.default_rng(config.seed).permutation(len(spool))
    for indices in batched(track_progress(order, "Sampling"), QUERY_BATCH_SIZE):
        pairs = [spool[index] for index in indices]
        match_mask = protected_index.get_match_mask(pairs)
        for index, pair, is_protected in zip(indices, pairs, match_mask, strict=True):
            rule = None
            if is_duplicate is not None:
                rule = "duplicate" if is_duplicate[index] else find_violated_rule(pair)
            if rule or is_protected:
                report.record_removal(pair, rule or "near a protected pair")
            else:
                yield int(index)


def _write_train_split(
    directory: Path, train: Iterable[Pair], held_out: Sequence[Pair], threshold: float
) -> np.ndarray:
    """Returns a mask of the `held_out` pairs that are near-duplicates of a training pair."""
    held_out_index = PairIndex(held_out, threshold)

    def mark_and_yield_pairs() -> Iterator[Pair]:
        for batch in batched(train, QUERY_BATCH_SIZE):
            held_out_index.mark_matches(batch)
            yield from batch

    _write_split(directory, "train", mark_and_yield_pairs())
    return held_out_index.marked


def _write_split(directory: Path, split: str, pairs: Iterable[Pair]) -> None:
    with (directory / f"{split}.tsv").open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{english}\t{portuguese}\n" for english, portuguese in pairs)


def _remove_pairs(
    pairs: list[Pair], mask: np.ndarray, rule: str, report: PrepareReport
) -> list[Pair]:
    for pair in compress(pairs, mask):
        report.record_removal(pair, rule)
    return list(compress(pairs, ~mask))
