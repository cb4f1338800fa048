"""CTranslate2 and transformers as commands, for benchmarks/translate.py. Each imports no more
than it needs, and translates the lines of standard input."""

import argparse
import os
import sys


def run_ctranslate2(lines: list[str], args: argparse.Namespace) -> list[str]:
    # Its converters would import these two, which a user of it need not have installed.
    sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # type: ignore[arg-type]
    import ctranslate2
    import sentencepiece

    tokenizer = sentencepiece.SentencePieceProcessor(f"{args.model}/spiece.model")
    core_count = os.cpu_count() or 1
    # It is fastest with a worker for each core.
    worker_count = min(core_count, -(-len(lines) // args.batch_size))
    translator = ctranslate2.Translator(
        args.model,
        compute_type="int8",
        inter_threads=worker_count,
        intra_threads=core_count // worker_count,
    )
    sources = [[*tokenizer.encode(line, out_type=str), "</s>"] for line in lines]
    results = translator.translate_batch(
        sources, beam_size=args.beam, max_batch_size=args.batch_size
    )
    return [tokenizer.decode(result.hypotheses[0]) for result in results]


def run_transformers(lines: list[str], args: argparse.Namespace) -> list[str]:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    from t5lite.runtime.device import DTYPES, select_device, select_precision

    dtype = DTYPES[select_precision(select_device("cpu"))]
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    model = AutoModelForSeq2SeqLM.from_pretrained(args.model, dtype=dtype)
    by_length = sorted(lines, key=len)
    results_by_line: dict[str, str] = {}
    for start in range(0, len(lines), args.batch_size):
        batch = by_length[start : start + args.batch_size]
        inputs = tokenizer(batch, return_tensors="pt", padding=True)
        ids = model.generate(**inputs, num_beams=args.beam, max_new_tokens=256)
        results_by_line.update(
            zip(batch, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True)
        )
    return [results_by_line[line] for line in lines]


if __name__ == "__main__":
    peers = {"ctranslate2": run_ctranslate2, "transformers": run_transformers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("model")
    parser.add_argument("--prefix", required=True)
    parser.add_argument("--beam", type=int, required=True)
    parser.add_argument("--batch-size", type=int, default=32)
    args = parser.parse_args()
    lines = [args.prefix + line.decode().strip() for line in sys.stdin.buffer]
    sys.stdout.buffer.write("".join(f"{x}\n" for x in peers[args.peer](lines, args)).encode())
