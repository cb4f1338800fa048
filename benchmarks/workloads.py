"""What the speed benchmarks share: model shapes, examples, the transformers peer and timing."""

import multiprocessing
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from t5lite import Tokenizer
from t5lite.data.dataset import Example
from t5lite.directions import PREFIXES
from t5lite.model.config import END, T5Config

CONFIGS = {
    "small": T5Config(),
    "base": T5Config(d_model=768, d_ff=3072, num_heads=12, num_layers=12, num_decoder_layers=12),
}
MAX_LENGTH = 256


def make_random_examples(count: int) -> list[Example]:
    """Log-normal lengths like news text's: 33 source and 31 target tokens on average."""
    rng = random.Random(0)

    def make_sentence(length: float) -> list[int]:
        return [*rng.choices(range(3, 32_000), k=min(round(length), MAX_LENGTH - 1)), END]

    lengths = (rng.lognormvariate(3.14, 0.5) for _ in range(count))
    return [(make_sentence(n + 6), make_sentence(n * rng.uniform(0.95, 1.35))) for n in lengths]


def read_examples(path: Path) -> list[Example]:
    """An English-Portuguese TSV file, shuffled, in T5's own vocabulary."""
    encode = Tokenizer.from_pretrained("small").encode
    rows = [line.split("\t") for line in path.read_text("utf-8").rstrip("\n").split("\n")]
    random.Random(0).shuffle(rows)
    examples = [(encode(PREFIXES["en-pt"] + row[0]), encode(row[1])) for row in rows]
    return [example for example in examples if max(map(len, example)) <= MAX_LENGTH]


def build_random_peer(size: str, device: torch.device, dropout: float = 0.0) -> Any:
    import transformers

    peer: Any = transformers.T5ForConditionalGeneration
    fields = asdict(CONFIGS[size]) | {"dropout_rate": dropout}
    with device:
        return peer(peer.config_class(**fields, decoder_start_token_id=0))


def pad_rows(
    rows: Sequence[list[int]], fill_value: int, device: torch.device, length: int | None = None
) -> torch.Tensor:
    length = length or max(map(len, rows))
    return torch.tensor([(row + [fill_value] * length)[:length] for row in rows], device=device)


def measure_throughput[Item](
    function: Callable[[list[Item]], object], batches: list[list[Item]], device: torch.device
) -> float:
    """Items per second."""
    start = read_clock(device)
    for batch in batches:
        function(batch)
    return sum(map(len, batches)) / (read_clock(device) - start)


def read_clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def run_in_subprocess[Result](function: Callable[..., Result], *arguments: object) -> Result:
    """So that its peak memory and its allocator settings are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
