"""The optimizers' checks, which run on a CPU and on a GPU."""

import torch

from helpers.models import get_weights, make_examples, make_model, make_train_step

TORCH_SETTINGS = {
    "scaled-adamw": {"betas": (0.8, 0.98), "eps": 1e-9, "weight_decay": 0},
    "adamw": {"eps": 1e-5},
}


def check_update_against_reference(name, device, multi_tensor):
    """Against torch's AdamW with a group for each tensor, or against Adafactor's formula."""
    optimizer = make_train_step(make_model(), optimizer=name, device=device).optimizer
    optimizer.multi_tensor = multi_tensor
    expected = [tensor.cpu().clone() for tensor in optimizer.tensors]
    lrs = [0.01 * (t.square().mean().sqrt().item() if name != "adamw" else 1) for t in expected]
    groups = [{"params": [t], "lr": lr} for t, lr in zip(expected, lrs, strict=True)]
    reference = torch.optim.AdamW(groups, **TORCH_SETTINGS.get(name, {}))
    squares = [torch.zeros_like(torch.atleast_2d(tensor)) for tensor in expected]
    for step in range(1, 5):
        for tensor, gradient in zip(expected, optimizer.grads, strict=True):
            tensor.grad = step * torch.randn_like(tensor)
            gradient.copy_(4 * tensor.grad)
        optimizer.step(*torch.tensor([0.01, 4.0, 0.0], device=device))
        if name != "adafactor":
            reference.step()
            continue
        for tensor, square, lr in zip(expected, squares, lrs, strict=True):
            square.mul_(0.98).add_(0.02 * tensor.grad**2)
            rank_one = torch.outer(square.sum(1), square.sum(0)) / square.sum()
            change = (tensor.grad / (rank_one / (1 - 0.98**step)).sqrt()).view_as(tensor)
            tensor -= lr * change / change.square().mean().sqrt().clamp(min=1)
    torch.testing.assert_close([tensor.cpu() for tensor in optimizer.tensors], expected)


def check_nonfinite_step_changes_nothing(name, device, multi_tensor, **options):
    """A run with skipped steps, the first among them, ends where a run without them does."""
    weights = []
    for skipped_steps in ([], [0, 2]):
        train_step = make_train_step(make_model(), optimizer=name, device=device, **options)
        train_step.optimizer.multi_tensor = multi_tensor
        for step in range(4):
            for is_nan in [True] * (step in skipped_steps) + [False]:
                train_step.compute_gradient(make_examples(seed=step), lr=0.01, step=step)
                torch.manual_seed(step)
                train_step.gradient.normal_()[7] = torch.nan if is_nan else 0
                train_step._apply_gradient()
                assert train_step._result[3:].tolist() == [not is_nan, False]
        weights.append(get_weights(train_step.model))
    assert all(map(torch.equal, *weights))
