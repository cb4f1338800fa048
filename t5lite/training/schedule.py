"""Pure functions of a run's state: learning rate, dropout, validation points and termination."""

import math

from t5lite.training.config import DEFAULT_DROPOUT, MAX_EPOCHS_WITHOUT_DROPOUT, TrainConfig
from t5lite.training.state import TrainState

WARMUP_FRACTION, DECAY_FRACTION = 0.05, 0.6  # of the budget
MAX_WARMUP_STEPS = 500
POWER_DECAY_START_STEP = 32  # gradient noise at a high learning rate costs a long run more
MAX_VALIDATION_INTERVAL_STEPS = 1000
VALIDATION_COUNT, EARLY_STOPPING_VALIDATION_COUNT = 4, 20
# Decoding an example costs about as much as training on one, so this bounds validation's overhead.
MIN_PAIRS_PER_VALIDATION_EXAMPLE = 5


class Schedule:
    def __init__(self, config: TrainConfig, epoch_size: int, validation_size: int = 0) -> None:
        self.config = config
        self.epoch_size = epoch_size
        self.validation_size = validation_size
        self.max_pairs = config.get_max_pairs(epoch_size)
        self.max_seconds = 60 * (config.max_minutes or math.inf)

    def get_progress_fraction(self, state: TrainState) -> float:
        """The fraction used of the pair budget or the time budget, whichever is larger."""
        pair_fraction = state.pair_count / self.max_pairs
        return min(max(pair_fraction, state.elapsed_seconds / self.max_seconds), 1.0)

    def is_finished(self, state: TrainState) -> bool:
        is_stopped_early = state.validations_since_best >= (self.config.patience or math.inf)
        return self.get_progress_fraction(state) == 1 or is_stopped_early

    def get_batch_range(self, state: TrainState) -> tuple[int, int]:
        """The next step's start and stop offsets in the example stream. The last may be short."""
        stop = min(state.pair_count + self.config.pairs_per_step, self.max_pairs)
        return state.pair_count, int(stop)

    def get_lr(self, state: TrainState) -> float:
        """Linear warmup over 5% of the budget (at most 500 steps), a factor of
        (32 / step) ** (1/3) after step 32, and linear decay to 0 over the last 60%."""
        assert self.config.lr is not None
        if self.config.schedule == "constant":
            return self.config.lr
        step, fraction = state.step + 1, self.get_progress_fraction(state)
        fraction_after_step = max(fraction, self.get_batch_range(state)[1] / self.max_pairs)
        warmup_factor = max(fraction_after_step / WARMUP_FRACTION, step / MAX_WARMUP_STEPS)
        power_decay = min(1.0, POWER_DECAY_START_STEP / step) ** (1 / 3)
        linear_decay = (1 - fraction) / DECAY_FRACTION
        return self.config.lr * power_decay * min(warmup_factor, 1.0, linear_decay)

    def get_dropout(self, state: TrainState) -> float:
        """Under a time budget the epoch count is unknown, so dropout starts after epoch 3."""
        if self.config.dropout is not None:
            return self.config.dropout
        is_repeating = state.pair_count >= MAX_EPOCHS_WITHOUT_DROPOUT * self.epoch_size
        return DEFAULT_DROPOUT if is_repeating else 0.0

    def is_validation_due(self, state: TrainState) -> bool:
        step_count = state.step - state.validated_step
        if step_count == 0 or self.validation_size == 0:
            return False
        fraction = self.get_progress_fraction(state)
        if state.step == 0 or fraction == 1:
            return True
        if self.config.valid_every:
            return step_count >= self.config.valid_every
        if step_count >= MAX_VALIDATION_INTERVAL_STEPS:
            return True
        if self.config.patience:
            interval_count, min_pairs = EARLY_STOPPING_VALIDATION_COUNT, 0
        else:
            interval_count = VALIDATION_COUNT
            min_pairs = MIN_PAIRS_PER_VALIDATION_EXAMPLE * self.validation_size
        return (
            int(fraction * interval_count) > int(state.validated_fraction * interval_count)
            and step_count * self.config.pairs_per_step >= min_pairs
        )
