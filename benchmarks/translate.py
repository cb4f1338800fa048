"""Translation speed on a CPU of t5lite, CTranslate2 and transformers, with start-up included.

    python -m benchmarks.translate --data news.tsv --models small base checkpoints/my-run

A published T5 translates into German, for which the data has no references. Its BLEU is then
against transformers' output, on the lines that transformers translated.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from sacrebleu import corpus_bleu

from t5lite.checkpoint import hub
from t5lite.checkpoint.metadata import CheckpointMetadata
from t5lite.data.formats.reader import read_complete_pairs
from t5lite.data.sources import find_sources
from t5lite.directions import orient

GERMAN_PREFIX = "translate English to German: "
PEER_COMMAND = [sys.executable, str(Path(__file__).with_name("translate_peers.py"))]


class Measurement(NamedTuple):
    seconds: float
    peak_gib: float
    lines: list[str]


def measure_command(command: list[str], input_path: Path) -> Measurement:
    with (
        input_path.open("rb") as stdin,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        if status:
            sys.exit(stderr.read().decode())
        lines = stdout.read().decode().split("\n")[:-1]
        return Measurement(seconds, usage.ru_maxrss / 2**20, lines)


def convert_to_ctranslate2(model: str, output_directory: Path) -> None:
    converter = [sys.executable, "-m", "ctranslate2.converters.transformers"]
    flags = ["--model", model, "--output_dir", str(output_directory), "--quantization", "int8"]
    subprocess.run(converter + flags, check=True, capture_output=True)
    shutil.copy(hub.require_file(model, "spiece.model"), output_directory)


def compare_implementations(
    name: str, pairs: list[tuple[str, str]], args: argparse.Namespace, directory: Path
) -> None:
    model = str(hub.find_model_directory(name) or hub.SHORT_NAMES.get(name, name))
    metadata = CheckpointMetadata.load(name)
    direction = metadata.directions[0] if metadata else "en-pt"
    prefix = metadata.prefixes[direction] if metadata else GERMAN_PREFIX
    sources, references = zip(*(orient(pair, direction) for pair in pairs), strict=True)
    converted, input_path = directory / "ctranslate2", directory / "input.txt"
    convert_to_ctranslate2(model, converted)
    for beam in args.beams:
        search_flags = ["--prefix", prefix, "--beam", str(beam)]
        t5lite = [sys.executable, "-m", "t5lite", "translate", "--checkpoint", model, *search_flags]
        t5lite += ["--device", "cpu", "-i", str(input_path)]
        ctranslate2 = [*PEER_COMMAND, "ctranslate2", str(converted), *search_flags, "--batch-size"]
        expected = list(references) if metadata else []
        for line_count in sorted(min(size, len(sources)) for size in args.sizes):
            input_path.write_text("".join(f"{line}\n" for line in sources[:line_count]), "utf-8")
            results = {"t5lite": measure_command(t5lite, input_path)}
            results["CTranslate2"] = min(
                measure_command([*ctranslate2, str(size)], input_path)
                for size in args.peer_batch_sizes
            )
            for precision in args.precisions:
                command = [*t5lite, "--precision", precision]
                results[f"t5lite {precision}"] = measure_command(command, input_path)
            if line_count <= args.max_transformers_lines:
                command = [*PEER_COMMAND, "transformers", model, *search_flags]
                results["transformers"] = measure_command(command, input_path)
                expected = expected if metadata else results["transformers"].lines
            scored_count = min(line_count, len(expected))
            for implementation, (seconds, peak_gib, lines) in results.items():
                bleu = ""
                if scored_count > 1:
                    bleu = (
                        f"{corpus_bleu(lines[:scored_count], [expected[:scored_count]]).score:.2f}"
                    )
                print(
                    f"| {name} | {beam} | {line_count} | {implementation} | {seconds:.1f} | "
                    f"{seconds / results['t5lite'].seconds:.2f}× | {bleu} | {peak_gib:.2f} |",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", nargs="+", required=True)
    add("--models", nargs="+", default=["small", "base"])
    add("--beams", nargs="+", type=int, default=[1, 4])
    add("--sizes", nargs="+", type=int, default=[1, 100, 5000], help="in lines")
    add("--peer-batch-sizes", nargs="+", type=int, default=[32], help="the fastest is reported")
    add("--precisions", nargs="+", default=[], help="of t5lite, in addition to the default")
    add("--max-transformers-lines", type=int, default=100, help="it is slow")
    args = parser.parse_args()
    pairs = list(read_complete_pairs(find_sources(args.data)))
    random.Random(0).shuffle(pairs)
    print("| Model | Beam | Lines | Implementation | Seconds | Over t5lite's | BLEU | Peak GiB |")
    print("|---" * 8 + "|")
    for name in args.models:
        with tempfile.TemporaryDirectory() as directory:
            compare_implementations(name, pairs, args, Path(directory))


if __name__ == "__main__":
    main()
