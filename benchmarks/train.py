"""Training speed of t5lite, tuned transformers and the paper's loop, on the same pairs and weights.

    python -m benchmarks.train --data short.tsv long.tsv
    python -m benchmarks.train --device cuda     # without --data: random weights and tokens

Each implementation runs alone, in a new process.
"""

import argparse
import resource
import traceback
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched, product
from pathlib import Path
from typing import Any

import torch

from benchmarks.workloads import (
    CONFIGS,
    MAX_LENGTH,
    build_random_peer,
    make_random_examples,
    measure_throughput,
    pad_rows,
    read_examples,
    run_in_subprocess,
)
from t5lite import T5
from t5lite.checkpoint.hub import SHORT_NAMES
from t5lite.data.dataset import Example
from t5lite.runtime.device import DTYPES, GIB, select_precision
from t5lite.runtime.distributed import DistributedContext
from t5lite.runtime.process import configure_allocators, limit_cuda_memory
from t5lite.training.graphed_step import GraphedTrainStep
from t5lite.training.memory import MemoryPlanner
from t5lite.training.microbatch import IGNORED_LABEL, get_max_length
from t5lite.training.step import TrainStep

PAPER_BATCH_SIZE, PAPER_LENGTHS = 4, (96, 160)
MAX_PEER_TOKENS = {"cpu": 1024, "cuda": 16384}  # in a microbatch, on each side
MAX_PEER_MICROBATCHES = 32


@dataclass
class Case:
    size: str
    examples: list[Example]
    dropout: float
    args: argparse.Namespace

    @property
    def device(self) -> torch.device:
        return torch.device(self.args.device)

    def get_steps(self, pair_count: int) -> list[list[Example]]:
        """The first is for warming up."""
        return list(map(list, batched(self.examples, pair_count)))[: self.args.steps + 1]


def measure_t5lite(case: Case) -> Iterator[float]:
    """Like the other implementations, yields pairs per second for each of --pairs."""
    configure_allocators()
    for pair_count in case.args.pairs:
        yield measure_t5lite_steps(case, pair_count)


def measure_t5lite_steps(case: Case, pair_count: int) -> float:
    args, device, steps = case.args, case.device, case.get_steps(pair_count)
    with device:
        model = None if args.data else T5(CONFIGS[case.size])
    model = model or T5.from_pretrained(case.size)
    plan = MemoryPlanner(model.config, MAX_LENGTH, device, args.precision, args.memory).choose(None)
    build: Callable[..., TrainStep] = TrainStep
    if device.type == "cuda":  # the shapes are chosen from examples that are not timed
        sample = list(map(list, batched(case.examples[-32 * pair_count :], pair_count)))
        build = partial(GraphedTrainStep, sample=sample, max_length=MAX_LENGTH)
    distributed = DistributedContext(device)
    train_step = build(
        model, plan, distributed, dropout=case.dropout, head_gradient=args.head_gradient
    )
    pending = [train_step.run(steps[0], lr=1e-4, step=0)]

    def run_step(examples: list[Example]) -> None:  # as the trainer does, one result outstanding
        pending.append(train_step.run(examples, lr=1e-4, step=len(pending)))
        pending[-2].wait()

    return measure_throughput(run_step, steps[1:], device)


def measure_transformers(case: Case, compiled: bool = False) -> Iterator[float]:
    """A bare loop: autocast, sorted token-budget microbatches, fused AdamW and clipping."""
    args, device, model = case.args, case.device, load_peer(case)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    scaler = torch.amp.GradScaler(device.type, enabled=args.precision == "fp16")
    if args.peer_malloc:
        configure_allocators()
    if compiled:
        for block in [*model.encoder.block, *model.decoder.block]:
            block.compile(dynamic=True)

    def run_step(max_tokens: int, examples: list[Example]) -> None:
        optimizer.zero_grad()
        token_count = sum(len(target) for _, target in examples)
        for group in split_by_token_budget(examples, max_tokens):
            with torch.autocast(device.type, DTYPES[args.precision], args.precision != "fp32"):
                loss = model(**pad_examples(group, device), use_cache=False).loss
            scaler.scale(loss * sum(len(target) for _, target in group) / token_count).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()

    for pair_count in args.pairs:  # more microbatches mean less padding, and more launches
        steps, best = case.get_steps(pair_count), 0.0
        for max_tokens in generate_token_budgets(steps, MAX_PEER_TOKENS[device.type]):
            try:
                # Neither compiling nor the first step is timed.
                for step in steps[: len(steps) if compiled else 0 if best else 1]:
                    run_step(max_tokens, step)
                speed = measure_throughput(partial(run_step, max_tokens), steps[1:], device)
            except torch.OutOfMemoryError:
                continue
            if speed < best:
                break
            best = speed
        yield best or float("nan")


def generate_token_budgets(steps: list[list[Example]], max_tokens: int) -> Iterator[int]:
    """For 1, 2, 3... microbatches a step, the smallest token budget that needs no more."""
    budgets = range(64, max_tokens + 1, 64)

    def count_microbatches(budget: int) -> int:
        return max(len(split_by_token_budget(step, budget)) for step in steps)

    counts = range(1, MAX_PEER_MICROBATCHES + 1)
    indices = {bisect_left(budgets, -n, key=lambda b: -count_microbatches(b)) for n in counts}
    return (budgets[i] for i in sorted(indices, reverse=True) if i < len(budgets))


def measure_paper_loop(case: Case) -> Iterator[float]:
    """fp32 and fully padded. Its optimizer step, one for 64 microbatches, is left out."""
    model = load_peer(case)

    def run_microbatch(examples: list[Example]) -> None:
        model(**pad_examples(examples, case.device, PAPER_LENGTHS), use_cache=False).loss.backward()

    microbatches = case.get_steps(PAPER_BATCH_SIZE)
    run_microbatch(microbatches[0])
    speed = measure_throughput(run_microbatch, microbatches[1:], case.device)
    yield from [speed] * len(case.args.pairs)


IMPLEMENTATIONS: dict[str, Callable[[Case], Iterator[float]]] = {
    "t5lite": measure_t5lite,
    "transformers": measure_transformers,
    "compiled": partial(measure_transformers, compiled=True),
    "paper": measure_paper_loop,
}


def load_peer(case: Case) -> Any:
    import transformers

    transformers.logging.disable_progress_bar()
    if not case.args.data:
        return build_random_peer(case.size, case.device, case.dropout).train()
    peer: Any = transformers.T5ForConditionalGeneration
    model = peer.from_pretrained(SHORT_NAMES[case.size], dropout_rate=case.dropout)
    return model.to(case.device).train()


def split_by_token_budget(examples: list[Example], max_tokens: int) -> list[list[Example]]:
    groups: list[list[Example]] = []
    for example in sorted(examples, key=get_max_length, reverse=True):
        if not groups or (len(groups[-1]) + 1) * get_max_length(groups[-1][0]) > max_tokens:
            groups.append([])
        groups[-1].append(example)
    return groups


def pad_examples(
    examples: list[Example], device: torch.device, lengths: tuple[int | None, ...] = (None, None)
) -> dict[str, torch.Tensor]:
    sources, targets = zip(*examples, strict=True)
    ids = pad_rows(sources, 0, device, lengths[0])
    labels = pad_rows(targets, IGNORED_LABEL, device, lengths[1])
    return {"input_ids": ids, "attention_mask": ids != 0, "labels": labels}


def measure_implementation(name: str, case: Case) -> tuple[list[float], float]:
    """Pairs per second for each of --pairs, and the peak GiB."""
    limit_cuda_memory(case.device, case.args.memory)
    speeds = list(IMPLEMENTATIONS[name](case))
    if case.device.type == "cuda":
        return speeds, torch.cuda.max_memory_reserved() / GIB
    return speeds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main(argv: list[str] | None = None) -> bool:
    """Returns whether every implementation ran."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", nargs="*", type=Path, default=[], help="TSV files")
    add("--models", nargs="+", choices=CONFIGS, default=list(CONFIGS))
    add("--peers", nargs="*", choices=list(IMPLEMENTATIONS)[1:], default=["transformers"])
    add("--dropouts", nargs="+", type=float, default=[0.0])
    add("--device", default="cpu")
    add("--precision", choices=DTYPES, help="(default: the device's fastest)")
    add("--memory", type=float, default=8.0, help="GiB; on a GPU, for the peers too")
    add("--head-gradient", choices=["sampled", "exact"], default="sampled", help="t5lite's")
    add("--pairs", nargs="+", type=int, default=[64], help="in a step")
    add("--steps", type=int, default=2, help="timed, after one to warm up")
    add("--peer-malloc", action="store_true", help="give the peers t5lite's malloc settings")
    args = parser.parse_args(argv)
    args.precision = args.precision or select_precision(torch.device(args.device))

    datasets = {path.stem: read_examples(path) for path in args.data}
    datasets = datasets or {"random": make_random_examples((args.steps + 33) * max(args.pairs))}
    names, succeeded = ["t5lite", *args.peers], True
    print(f"\nTraining in {args.precision}. Cells are pairs per second (peak GiB).\n")
    print("| Model | Data | Dropout | Pairs a step |", " | ".join(names), "| Ratio to best peer |")
    print("|---" * (5 + len(names)) + "|")
    for size, dataset, dropout in product(args.models, datasets, args.dropouts):
        case, results = Case(size, datasets[dataset], dropout, args), []
        for name in names:
            try:
                results.append(run_in_subprocess(measure_implementation, name, case))
            except Exception:  # reported, and the other cases still run
                traceback.print_exc()
                results.append(([float("nan")] * len(args.pairs), float("nan")))
                succeeded = False
        for index, pair_count in enumerate(args.pairs):
            cells = [f"{speeds[index]:,.1f} ({gib:.1f})" for speeds, gib in results]
            speed, *peers = (speeds[index] for speeds, _ in results)
            ratio = speed / max((peer for peer in peers if peer > 0), default=float("nan"))
            row = [size, dataset, dropout, pair_count, *cells, f"{ratio:.2f}×"]
            print("|", " | ".join(map(str, row)), "|", flush=True)
    return succeeded


if __name__ == "__main__":
    raise SystemExit(not main())
