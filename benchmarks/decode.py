"""Search speed on a GPU of t5lite, CTranslate2 and transformers, from token ids to token ids.

    python -m benchmarks.decode

Weights and tokens are random. A random model never ends a sentence, so every implementation
generates OUTPUT_TOKENS for each. The peers get the best of several batch sizes.
"""

import argparse
import tempfile
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import batched

import torch

from benchmarks.workloads import (
    CONFIGS,
    build_random_peer,
    make_random_examples,
    measure_throughput,
    pad_rows,
    run_in_subprocess,
)
from t5lite import T5
from t5lite.decoding.engine import Engine
from t5lite.decoding.options import SearchOptions
from t5lite.model.config import END
from t5lite.runtime.device import DTYPES, has_fp16
from t5lite.runtime.process import limit_cuda_memory

OUTPUT_TOKENS, BEAMS = 32, (1, 4)
PEER_BATCH_BEAMS = (512, 1024, 2048, 4096)  # sentences times the beam size
Sources = list[list[int]]


def measure_t5lite(size: str, sources: Sources, args: argparse.Namespace) -> Iterator[float]:
    """Like the other implementations, yields sentences per second for each of BEAMS."""
    with args.device:
        model = T5(CONFIGS[size])
    engine = Engine(model, precision=args.precision, device=str(args.device))
    for beam in BEAMS:
        options = SearchOptions(beam, 1, 1.0, [END], False, OUTPUT_TOKENS, scored=False)
        translate = partial(engine.search, options=options)
        translate(sources[:64])
        yield max(measure_throughput(translate, [sources], args.device) for _ in range(2))


def measure_ctranslate2(size: str, sources: Sources, args: argparse.Namespace) -> Iterator[float]:
    """torch's memory cap does not apply to it."""
    import ctranslate2
    from ctranslate2.converters.transformers import T5Loader

    vocabulary = ["<pad>", "</s>", "<unk>", *map(str, range(3, CONFIGS[size].vocab_size))]
    dtype = str(DTYPES[args.precision]).removeprefix("torch.")
    loader = T5Loader()
    spec = loader.get_model_spec(build_random_peer(size, args.device).cpu())
    loader.set_vocabulary(spec, vocabulary)
    spec.config.bos_token = spec.config.decoder_start_token = vocabulary[0]
    spec.validate()
    spec.optimize(quantization=dtype)
    with tempfile.TemporaryDirectory() as directory:
        spec.save(directory)
        translator = ctranslate2.Translator(directory, args.device.type, compute_type=dtype)
    tokens = [[vocabulary[token_id] for token_id in source] for source in sources]
    lengths = {"min_decoding_length": OUTPUT_TOKENS, "max_decoding_length": OUTPUT_TOKENS}

    def measure_batch_size(beam: int, batch_size: int) -> float:
        translate = partial(
            translator.translate_batch, beam_size=beam, max_batch_size=batch_size, **lengths
        )
        translate(tokens[:64])
        return measure_throughput(translate, [tokens], args.device)

    for beam in BEAMS:
        yield find_best_speed(partial(measure_batch_size, beam), beam)


def measure_transformers(size: str, sources: Sources, args: argparse.Namespace) -> Iterator[float]:
    model = build_random_peer(size, args.device).to(DTYPES[args.precision]).eval()
    lengths = {"min_new_tokens": OUTPUT_TOKENS, "max_new_tokens": OUTPUT_TOKENS}

    def translate(beam: int, batch: Sources) -> None:
        ids = pad_rows(batch, 0, args.device)
        model.generate(ids, attention_mask=ids != 0, num_beams=beam, **lengths).tolist()

    def measure_batch_size(beam: int, batch_size: int) -> float:
        batches = list(map(list, batched(sorted(sources, key=len, reverse=True), batch_size)))
        return measure_throughput(partial(translate, beam), batches, args.device)

    for beam in BEAMS:
        translate(beam, sources[:64])
        yield find_best_speed(partial(measure_batch_size, beam), beam)


def find_best_speed(measure_batch_size: Callable[[int], float], beam: int) -> float:
    """Larger batches are tried until one is slower or runs out of memory. The best runs twice."""
    best, best_size = 0.0, 0
    for beam_count in PEER_BATCH_BEAMS:
        try:
            speed = measure_batch_size(beam_count // beam)
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
            break
        if speed < best:
            break
        best, best_size = speed, beam_count // beam
    return max(best, measure_batch_size(best_size)) if best_size else float("nan")


IMPLEMENTATIONS = {
    "t5lite": measure_t5lite,
    "ctranslate2": measure_ctranslate2,
    "transformers": measure_transformers,
}


def measure_implementation(name: str, args: argparse.Namespace) -> list[float]:
    limit_cuda_memory(args.device, args.memory)
    sources = [source for source, _ in make_random_examples(args.sentences)]
    speeds: list[float] = []
    for size in args.models:
        speeds += IMPLEMENTATIONS[name](size, sources, args)
        torch.cuda.empty_cache()
    return speeds


def main(argv: list[str] | None = None) -> bool:
    """Returns whether every installed implementation ran."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--models", nargs="+", choices=CONFIGS, default=list(CONFIGS))
    parser.add_argument("--sentences", type=int, default=4096)
    parser.add_argument("--memory", type=float, default=8.0, help="GiB")
    args = parser.parse_args(argv)
    args.precision = "fp16" if has_fp16(args.device) else "fp32"

    cases = [(size, beam) for size in args.models for beam in BEAMS]
    names = [name for name in IMPLEMENTATIONS if find_spec(name)]
    columns, succeeded = [], True
    for name in names:
        try:
            columns.append(run_in_subprocess(measure_implementation, name, args))
        except Exception:  # reported, and the others still run
            traceback.print_exc()
            columns.append([float("nan")] * len(cases))
            succeeded = False
    print(f"\nSearch in {args.precision}. Cells are sentences per second (t5lite's ratio).\n")
    print("| Model | Beam |", " | ".join(names), "|\n" + "|---" * (2 + len(names)) + "|")
    for (size, beam), (speed, *peers) in zip(cases, zip(*columns, strict=True), strict=True):
        cells = [f"{speed:,.0f}", *(f"{peer:,.0f} ({speed / peer:.2f}×)" for peer in peers)]
        print(f"| {size} | {beam} |", " | ".join(cells), "|", flush=True)
    return succeeded


if __name__ == "__main__":
    raise SystemExit(not main())
