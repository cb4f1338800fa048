"""Builds a Trainer from a config: resource checks, data, model, memory plan, training step."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from t5lite.checkpoint.hub import require_file
from t5lite.checkpoint.manager import CheckpointManager
from t5lite.checkpoint.metadata import CheckpointMetadata
from t5lite.data.corpus import Corpus
from t5lite.data.dataset import Example, ParallelDataset
from t5lite.decoding.search import Searcher
from t5lite.directions import PREFIXES
from t5lite.errors import UserError
from t5lite.model.config import T5Config
from t5lite.model.t5 import T5
from t5lite.runtime.device import select_precision
from t5lite.runtime.distributed import DistributedContext
from t5lite.tokenizer.tokenizer import Tokenizer
from t5lite.tokenizer.vocabulary import extend_vocabulary
from t5lite.training.config import TrainConfig
from t5lite.training.graphed_step import GraphedTrainStep
from t5lite.training.interrupts import InterruptGuard
from t5lite.training.memory import MemoryPlan, MemoryPlanner, count_parameters
from t5lite.training.metrics import MetricsLogger
from t5lite.training.optimizers import OPTIMIZERS
from t5lite.training.schedule import Schedule
from t5lite.training.state import ResumeState, TrainState
from t5lite.training.step import TrainStep
from t5lite.training.trainer import Trainer
from t5lite.training.validation import Validator

logger = logging.getLogger(__name__)

SECOND_STAGE_LR_FACTOR = 0.25  # limits how much a fine-tuned model forgets
MAX_SHAPE_SAMPLE_EXAMPLES = 8192
FP32_BYTES = 4


def build_trainer(
    config: TrainConfig,
    manager: CheckpointManager,
    distributed: DistributedContext,
    interrupts: InterruptGuard,
    budget_gib: float,
    resumed: ResumeState | None,
) -> Trainer:
    device = distributed.device
    precision = select_precision(device) if config.precision == "auto" else config.precision
    checkpoint = manager.last_directory if resumed else config.model

    # Resource checks, from config.json alone: no weights are downloaded and no data is read yet.
    if config.optimizer and config.optimizer not in OPTIMIZERS:
        raise UserError(f"--optimizer must be one of {', '.join(OPTIMIZERS)}")
    largest_model = _read_model_config(checkpoint, 0 if resumed else config.max_added_tokens)
    max_length = max(config.max_source_length, config.max_target_length)
    worst_case = MemoryPlanner(largest_model, max_length, device, precision, budget_gib)
    state_bytes = OPTIMIZERS[worst_case.check_budget(config.optimizer)].state_bytes
    parameter_count = count_parameters(largest_model)
    manager.check_free_space(FP32_BYTES * parameter_count, state_bytes * parameter_count)

    # Data and model.
    initial = CheckpointMetadata.load(checkpoint) or CheckpointMetadata([], {})
    prefixes = {name: initial.prefixes.get(name, PREFIXES[name]) for name in config.directions}
    corpus = Corpus.open(
        config.data,
        config.valid,
        columns=config.columns,
        encoding=config.encoding,
        seed=config.seed,
    )
    if resumed and corpus.fingerprint != resumed.data_fingerprint:
        raise UserError(f"cannot resume {manager.path}: the data differs from the run's data")
    tokenizer, embedding_init = extend_vocabulary(
        Tokenizer.from_pretrained(checkpoint),
        "original" if resumed else config.vocab,
        corpus.sample,
        corpus.characters,
        corpus.size,
        new_pieces=config.new_pieces,
        top_words=config.top_words,
        new_rows=config.new_rows,
    )
    dataset = _build_dataset(corpus, tokenizer, prefixes, config)
    model = T5.from_pretrained(checkpoint)
    if embedding_init:
        model.grow(len(tokenizer), embedding_init)
        logger.info(f"Vocabulary: {config.vocab}, {len(embedding_init):,} tokens added")

    # The memory plan. It selects the optimizer, on which the default learning rate depends.
    planner = MemoryPlanner(model.config, max(dataset.longest), device, precision, budget_gib)
    if resumed and resumed.plan.precision == precision and planner.fits(resumed.plan):
        plan = resumed.plan
    else:
        plan = planner.choose(config.optimizer)
    plan = distributed.broadcast_object(plan)
    logger.info(f"Plan for {budget_gib:.1f} GiB on {device}: {plan}")
    is_fine_tuned = prefixes.keys() <= initial.prefixes.keys()
    is_second_stage = resumed.is_second_stage if resumed else is_fine_tuned
    base_lr = _get_base_lr(plan, model.config, is_second_stage)
    config = replace(config, optimizer=plan.optimizer).resolve_defaults(len(dataset), base_lr)

    # The trainer.
    validator = Validator(
        corpus.valid,
        tokenizer,
        prefixes,
        distributed,
        max_source_length=config.max_source_length,
        token_budget=planner.get_search_token_budget(plan),
    )
    schedule = Schedule(config, len(dataset), len(validator.examples))
    state = resumed.train_state if resumed else TrainState()
    has_loss_scale = resumed and state.step and resumed.plan.precision == precision
    create_step: Callable[..., TrainStep] = TrainStep
    if device.type == "cuda":
        sample = _sample_steps(dataset, schedule)
        create_step = partial(GraphedTrainStep, sample=sample, max_length=planner.max_length)
    train_step = create_step(
        model,
        plan,
        distributed,
        dropout=schedule.get_dropout(state),
        clip=config.clip,
        head_gradient=config.head_gradient,
        budget_gib=budget_gib,
        loss_scale=state.loss_scale if has_loss_scale else None,
    )
    if resumed:
        train_step.optimizer.load_state_dict(resumed.optimizer_state)
    characters = initial.characters if resumed else _add_character_counts(corpus, initial)
    metrics = MetricsLogger(
        manager.metrics_path,
        manager.tensorboard_directory,
        start_step=state.step,
        byte_count=resumed.metrics_byte_count if resumed else 0,
    )
    return Trainer(
        config=config,
        state=state,
        schedule=schedule,
        dataset=dataset,
        train_step=train_step,
        validator=validator,
        searcher=Searcher(model, train_step.dtype),
        distributed=distributed,
        interrupts=interrupts,
        manager=manager,
        metrics=metrics,
        tokenizer=tokenizer,
        metadata=CheckpointMetadata(config.directions, prefixes, characters=characters),
        data_fingerprint=corpus.fingerprint,
        is_second_stage=is_second_stage,
    )


def _read_model_config(checkpoint: str | Path, added_token_count: int) -> T5Config:
    model_config = T5Config.read(require_file(checkpoint, "config.json"))
    return replace(model_config, vocab_size=model_config.vocab_size + added_token_count)


def _build_dataset(
    corpus: Corpus, tokenizer: Tokenizer, prefixes: dict[str, str], config: TrainConfig
) -> ParallelDataset:
    source_limit, target_limit = config.max_source_length, config.max_target_length
    dataset = ParallelDataset(corpus, tokenizer, prefixes, source_limit, target_limit, config.seed)
    logger.info(
        f"Examples: {len(dataset):,} per epoch; {dataset.skipped:,} skipped for exceeding "
        f"{source_limit} source or {target_limit} target tokens"
    )
    return dataset


def _get_base_lr(plan: MemoryPlan, model_config: T5Config, is_second_stage: bool) -> float:
    """The optimizer's default, which is tuned for t5-small, scaled by 1 / d_model."""
    lr = OPTIMIZERS[plan.optimizer].default_lr * min(T5Config.d_model / model_config.d_model, 1)
    return lr * SECOND_STAGE_LR_FACTOR if is_second_stage else lr


def _sample_steps(dataset: ParallelDataset, schedule: Schedule) -> list[list[Example]]:
    """The examples of the first steps, from which a GPU's static shapes are chosen."""
    step_size = schedule.config.pairs_per_step
    stop = min(MAX_SHAPE_SAMPLE_EXAMPLES, schedule.max_pairs)
    return [
        dataset.take(start, int(min(start + step_size, schedule.max_pairs)))
        for start in range(0, int(stop), step_size)
    ]


def _add_character_counts(corpus: Corpus, initial: CheckpointMetadata) -> dict[str, dict[str, int]]:
    return {
        language: dict(Counter(counts) + Counter(initial.characters.get(language)))
        for language, counts in corpus.characters.items()
    }
