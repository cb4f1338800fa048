"""The `t5lite translate` command."""

__lazy_modules__ = [
    "t5lite.runtime.process",
    "t5lite.translation.glossary",
    "t5lite.translation.output",
    "t5lite.translation.source",
    "t5lite.translation.streaming",
    "t5lite.translation.task",
]

import argparse
import io
import logging
import os
import re
import sys
from functools import partial
from pathlib import Path

from t5lite.checkpoint.resolve import resolve_checkpoint
from t5lite.cli.flags import add_checkpoint_flags, in_range
from t5lite.decoding.options import MAX_BEAM, PRECISIONS, SearchOptions
from t5lite.errors import UserError
from t5lite.runtime.process import disable_malloc_trim
from t5lite.translation.formats import FORMATS, detect_format
from t5lite.translation.glossary import Glossary
from t5lite.translation.output import OutputWriter
from t5lite.translation.source import InputSource
from t5lite.translation.streaming import translate_stream
from t5lite.translation.task import TranslationTask
from t5lite.translation.translator import DEFAULT_BEAM, Translator

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument_group("text").add_argument
    add_argument(
        "text", nargs="*", metavar="TEXT", help="lines to translate (default: standard input)"
    )
    add_argument("-i", "--input", type=Path, metavar="FILE", help="input file, instead of TEXT")
    add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="output file, written as UTF-8 (default: standard output)",
    )
    add_argument("--encoding", type=_parse_encoding, default="utf-8", help="encoding of the input")
    add_argument(
        "--format",
        choices=FORMATS,
        default="auto",
        help="format of the input; auto goes by the suffix of -i, and is otherwise text",
    )
    add_argument(
        "--paragraphs",
        action="store_true",
        help="join the hard-wrapped lines of plain text into paragraphs before translating",
    )
    add_argument("--resume", action="store_true", help="resume an interrupted -i/-o job")

    add_argument = parser.add_argument_group("glossary").add_argument
    add_argument(
        "--glossary",
        metavar="SPEC",
        help="term pairs to enforce, in any corpus format; equal sides mean do not translate",
    )
    add_argument(
        "--glossary-columns",
        metavar="EN,PT",
        help="the glossary's columns, by name or 1-based index (default: by header or text)",
    )
    add_argument(
        "--glossary-encoding",
        type=_parse_encoding,
        default="utf-8",
        help="encoding of the glossary",
    )

    add_argument = parser.add_argument_group("model").add_argument
    add_checkpoint_flags(add_argument)
    add_argument(
        "--precision",
        choices=PRECISIONS,
        default="auto",
        help="numeric precision; auto selects the fastest that the device supports",
    )
    add_argument("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps")
    add_argument(
        "--threads",
        type=in_range(int, 1, 1024),
        metavar="N",
        help="number of CPU threads (default: one per core)",
    )

    add_argument = parser.add_argument_group("search").add_argument
    beam_size = in_range(int, 1, MAX_BEAM)
    add_argument(
        "--beam",
        type=beam_size,
        default=DEFAULT_BEAM,
        metavar="N",
        help="beam size; 1 is greedy search",
    )
    add_argument(
        "--length-penalty",
        type=float,
        default=1.0,
        help="exponent of the length normalization; higher values favor longer translations",
    )
    add_argument(
        "--raw",
        action="store_true",
        help="disable sentence splitting, span masking, output validation and repetition detection",
    )
    add_argument(
        "--n-best",
        type=beam_size,
        metavar="N",
        help="print the line number, score and text of up to N translations per line",
    )
    add_argument(
        "--score",
        type=Path,
        metavar="FILE",
        help="print the score of each line of FILE as a translation of the same input line",
    )


def run(args: argparse.Namespace) -> None:
    if args.text and args.input:
        raise UserError("TEXT and -i FILE are mutually exclusive")
    if args.n_best and args.score:
        raise UserError("--n-best and --score are mutually exclusive")
    if args.glossary and (args.raw or args.score):
        raise UserError("--glossary cannot be used with --raw or --score")
    for text in filter(os.path.isfile, args.text):
        if args.output:
            raise UserError(f"TEXT is the text to translate, but {text} is a file: use -i {text}")
        logger.warning(f"Translating the filename. For its contents, use -i {text}")
    SearchOptions(args.beam, args.n_best or 1, args.length_penalty)  # validates before loading
    source = InputSource(args.text, args.input, args.encoding, args.score, _select_format(args))
    if args.resume and not (args.output and source.is_rereadable):
        raise UserError("--resume requires the job's -i FILE and -o FILE")
    input_files = [path for path in (args.input, args.score) if path]
    for path in input_files:
        if not path.exists() or path.is_dir():
            raise UserError(f"{path} is not a file")
    if not (args.text or args.input):
        input_files.append(sys.stdin.fileno())
    output = OutputWriter(args.output, input_files, args.resume)
    resolved = resolve_checkpoint(args.checkpoint, args.direction, args.prefix)
    glossary = None if args.glossary is None else _load_glossary(args, resolved.direction)
    task = TranslationTask(
        args.beam, args.length_penalty, args.raw, args.paragraphs, args.n_best, glossary
    )
    load_translator = partial(
        Translator.from_pretrained,
        resolved.checkpoint,
        direction=resolved.direction,
        prefix=resolved.prefix,
        precision=args.precision,
        device=args.device,
        threads=args.threads,
    )
    disable_malloc_trim()
    with output.lock():
        translate_stream(source, output, task, resolved, load_translator)


def _select_format(args: argparse.Namespace) -> str:
    format = detect_format(args.input) if args.format == "auto" else args.format
    if format != "text" and (args.raw or args.n_best or args.score):
        raise UserError(
            f"--raw, --n-best and --score process lines, not a {format} document: add --format text"
        )
    return format


def _load_glossary(args: argparse.Namespace, direction: str) -> "Glossary":
    try:
        return Glossary.load(
            args.glossary, direction, args.glossary_columns, args.glossary_encoding
        )
    except UserError as error:  # the corpus readers name the flags of `train`
        raise UserError(re.sub("--(?=columns|encoding)", "--glossary-", str(error))) from error


def _parse_encoding(name: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError as error:
        raise argparse.ArgumentTypeError(f"{name} is not a text encoding") from error
