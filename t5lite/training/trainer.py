"""The training loop: steps, validation, saving and stopping. `TrainStep` computes each step."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from t5lite.checkpoint.manager import CheckpointManager, Saveable
from t5lite.checkpoint.metadata import CheckpointMetadata
from t5lite.data.dataset import ParallelDataset
from t5lite.decoding.search import Searcher
from t5lite.errors import UserError
from t5lite.runtime.distributed import DistributedContext
from t5lite.runtime.process import trim_heap
from t5lite.tokenizer.tokenizer import Tokenizer
from t5lite.training.config import PATH_SETTINGS, TrainConfig
from t5lite.training.interrupts import InterruptGuard
from t5lite.training.metrics import MetricsLogger
from t5lite.training.schedule import Schedule
from t5lite.training.state import ResumeState, TrainState
from t5lite.training.step import PendingResult, TrainStep
from t5lite.training.validation import Validator

logger = logging.getLogger(__name__)

MAX_CONSECUTIVE_FAILURES = 5


class SubmittedStep(NamedTuple):
    """A step that the device may still be computing."""

    result: PendingResult
    lr: float


@dataclass(kw_only=True)
class Trainer:
    """Every rank takes the same branches: they depend only on `state` and on gathered values."""

    config: TrainConfig
    state: TrainState
    schedule: Schedule
    dataset: ParallelDataset
    train_step: TrainStep
    validator: Validator
    searcher: Searcher
    distributed: DistributedContext
    interrupts: InterruptGuard
    manager: CheckpointManager
    metrics: MetricsLogger
    tokenizer: Tokenizer
    metadata: CheckpointMetadata
    data_fingerprint: str
    is_second_stage: bool

    _submitted: SubmittedStep | None = field(default=None, init=False)
    _timer_start: float = field(default=0.0, init=False)
    _is_consistent: bool = field(default=True, init=False)

    def train(self) -> None:
        state = self.state
        if state.step == 0:
            self._save_last()  # from here on, a bare --resume finds the run
        with ExitStack() as stack:
            if self.distributed.is_main_process:
                stack.enter_context(self.metrics)
            if self.distributed.world_size > 1:  # all ranks stop together, in `_run_step`
                stack.enter_context(self.interrupts.defer_stop())
            try:
                self._run_loop()
            except KeyboardInterrupt:
                self._save_interrupted_run()
                raise
            if state.consecutive_failures > 1:
                raise self._create_divergence_error()
            with self._critical_section():
                self._save_last()
        best = "" if state.best_bleu is None else f"; best BLEU {state.best_bleu:.1f}"
        minutes = state.elapsed_seconds / 60
        logger.info(f"Finished: {state.step} steps in {minutes:.1f} minutes{best}")

    def _run_loop(self) -> None:
        config, state, schedule = self.config, self.state, self.schedule
        saved_at_seconds = state.elapsed_seconds
        while True:
            is_save_due = state.elapsed_seconds - saved_at_seconds > 60 * config.save_minutes
            is_save_due |= bool(config.save_every and state.step % config.save_every == 0)
            if is_save_due or schedule.is_validation_due(state) or schedule.is_finished(state):
                with self._critical_section():
                    self._wait_for_submitted_step()
            if schedule.is_validation_due(state):
                is_save_due |= self._validate()
            if schedule.is_finished(state):
                return
            if is_save_due and state.step and not state.consecutive_failures:
                with self._critical_section():
                    self._save_last()
                saved_at_seconds = state.elapsed_seconds
            self._run_step()

    def _run_step(self) -> None:
        """Submits a step before waiting for the previous one, so that a GPU is never idle."""
        state = self.state
        if self._submitted is None:
            self._timer_start = time.perf_counter()
        examples = self.dataset.take(*self.schedule.get_batch_range(state))
        lr, dropout = self.schedule.get_lr(state), self.schedule.get_dropout(state)
        with ExitStack() as stack:
            # A stop request takes effect at once until the weights are about to change.
            result = self.train_step.run(
                examples,
                lr=lr,
                step=state.step,
                seed=self.config.seed,
                before_update=lambda: stack.enter_context(self._critical_section()),
            )
            self._wait_for_submitted_step()
            state.step += 1
            state.pair_count += len(examples)
            state.token_count += sum(len(source) + len(target) for source, target in examples)
            self._submitted = SubmittedStep(result, lr)
            if (next_dropout := self.schedule.get_dropout(state)) != dropout:
                self._wait_for_submitted_step()  # `set_dropout` releases the CUDA graphs
                logger.info(f"Dropout is {next_dropout} from step {state.step + 1}")
                self.train_step.set_dropout(next_dropout)
            statuses = self.distributed.all_gather_object(
                (result.is_ready(), self.interrupts.is_stop_pending)
            )
            if all(is_ready for is_ready, _ in statuses):
                self._wait_for_submitted_step()
        if any(is_stop_pending for _, is_stop_pending in statuses):
            raise KeyboardInterrupt

    def _wait_for_submitted_step(self) -> None:
        """Waits for the result of step `state.step`, if it is outstanding, and records it."""
        if self._submitted is None:
            return
        state, (pending, lr) = self.state, self._submitted
        result, now = pending.wait(), time.perf_counter()
        state.elapsed_seconds += self.distributed.broadcast_object(now - self._timer_start)
        self._submitted, self._timer_start = None, now
        state.loss_scale = result.loss_scale
        if result.applied:
            state.consecutive_failures = 0
        else:
            state.skipped_steps += 1
            if not result.overflowed:
                state.consecutive_failures += 1
                logger.info(f"Step {state.step} skipped: the gradient is not finite")
        if self.distributed.is_main_process:
            fraction = self.schedule.get_progress_fraction(state)
            self.metrics.log_step(state, result.loss, lr, fraction)
        if state.consecutive_failures >= MAX_CONSECUTIVE_FAILURES:
            raise self._create_divergence_error()

    def _validate(self) -> bool:
        """Scores the model. Returns whether it was saved as best/."""
        state, result = self.state, self.validator.evaluate_model(self.searcher)
        with self._critical_section():
            state.validated_step, state.bleu = state.step, result.bleu
            state.validated_fraction = self.schedule.get_progress_fraction(state)
            if self.distributed.is_main_process:
                self.metrics.log_validation(state.step, result)
            if state.step == 0 and not self.is_second_stage:
                return False  # a model that is not fine-tuned is never a candidate for best/
            best_bleu = -math.inf if state.best_bleu is None else state.best_bleu
            state.validations_since_best += 1
            if result.bleu > best_bleu:
                state.validations_since_best = 0
            if result.bleu < best_bleu or state.consecutive_failures:
                return False
            state.best_bleu = result.bleu
            if self.distributed.is_main_process:
                trim_heap()
                self.manager.save_best(self._get_components(is_finished=False))
            return True

    def _save_interrupted_run(self) -> None:
        # Without a signal handler that defers it, KeyboardInterrupt can break a critical section.
        if self._is_consistent:
            with self._critical_section():
                self._wait_for_submitted_step()
                if not self.state.consecutive_failures:  # else keep the last good checkpoint
                    self._save_last()
        logger.info(
            f"Stopped after step {self.state.step}. To continue: --resume --out {self.manager.path}"
        )

    def _save_last(self) -> None:
        if not self.distributed.is_main_process:
            return
        state, schedule = self.state, self.schedule
        is_finished = schedule.is_finished(state) and not schedule.is_validation_due(state)
        trim_heap()
        training_state = None if is_finished else self._get_resume_state().to_dict()
        self.manager.save_last(self._get_components(is_finished), training_state)

    def _get_components(self, is_finished: bool) -> list[Saveable]:
        state = self.state
        metadata = replace(
            self.metadata,
            settings=replace(self.config, dropout=self.schedule.get_dropout(state)).to_settings(),
            step=state.step,
            bleu=state.bleu if state.validated_step == state.step else None,
            finished=is_finished,
        )
        return [self.train_step.model, self.tokenizer, metadata]

    def _get_resume_state(self) -> ResumeState:
        return ResumeState(
            train_state=self.state,
            plan=self.train_step.plan,
            optimizer_state=self.train_step.optimizer.state_dict(),
            data_fingerprint=self.data_fingerprint,
            is_second_stage=self.is_second_stage,
            metrics_byte_count=self.metrics.byte_count,
            private_settings={
                key: getattr(self.config, key) for key in (*PATH_SETTINGS, "dropout")
            },
        )

    def _create_divergence_error(self) -> UserError:
        return UserError(
            f"training stopped at step {self.state.step} after {self.state.consecutive_failures} "
            f"consecutive non-finite gradients. {self.manager.last_directory} is the last good "
            "checkpoint. Try a lower --lr, or --precision fp32"
        )

    @contextmanager
    def _critical_section(self) -> Iterator[None]:
        """Defers a stop request while the weights, `state` and the files may disagree."""
        with self.interrupts.defer_stop():
            self._is_consistent = False
            yield
            self._is_consistent = True
