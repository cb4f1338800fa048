"""Dynamic loss scaling, which keeps small fp16 gradients from underflowing."""

import torch
from torch import Tensor

INITIAL_SCALE = 2.0**14
GROWTH_INTERVAL_STEPS = 500
GROWTH_FACTOR, BACKOFF_FACTOR = 2.0, 0.25


class LossScaler:
    """`scale` lives on the device, and the host never reads it. Unless `enabled`, it stays 1."""

    def __init__(self, device: torch.device, enabled: bool, stored_scale: float | None) -> None:
        self.enabled = enabled
        self.scale = torch.tensor(
            (stored_scale or INITIAL_SCALE) if enabled else 1.0, device=device
        )

    def start_step(self, step: int) -> None:
        if self.enabled and step == 0:
            self.scale.fill_(INITIAL_SCALE)
        elif self.enabled and (step + 1) % GROWTH_INTERVAL_STEPS == 0:
            self.scale.mul_(GROWTH_FACTOR)

    def update(self, loss: Tensor, gradient_is_finite: Tensor) -> Tensor:
        """Lowers the scale if it is what made the gradient overflow. Returns whether it was."""
        overflowed = ~gradient_is_finite & loss.isfinite() & (self.scale > 1)
        self.scale.mul_(torch.where(overflowed, BACKOFF_FACTOR, 1.0))
        return overflowed
