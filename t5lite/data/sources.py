"""Resolves data specs: a file, glob, directory, zip or corpus name, with an optional weight."""

import glob
import logging
import re
from collections.abc import Sequence
from pathlib import Path

from t5lite.data.formats.files import File, get_uncompressed_name, list_zip_members, read_lines
from t5lite.data.formats.reader import Source
from t5lite.data.language import LANGUAGE_LABEL
from t5lite.data.named_corpora import CORPUS_NAMES, fetch_corpus
from t5lite.errors import UserError

logger = logging.getLogger(__name__)

FileGroup = tuple[File, ...]  # the files of one Source

SAMPLE_DIRECTORY = Path(__file__).with_name("sample")
MAX_WEIGHT = 1000
MAX_LISTED_NAMES = 8  # in one message
DATA_SUFFIXES = (".tsv", ".csv", ".jsonl", ".ndjson", ".tmx", ".parquet", ".zip")
SPLIT_KEYWORDS = {
    "train": {"train", "training", "treino"},
    "valid": {"valid", "validation", "val", "dev", "validacao", "validação"},
    "test": {"test", "devtest", "testset", "eval", "teste"},
}
PREPARED_FILENAMES = {"train.tsv", "valid.tsv", "test.tsv", "report.json"}  # skipped silently
NON_DATA_FILENAME = re.compile(r"[._~]|readme|leia-?me|licen[cs]e|copying|citation|changelog")
EXPORT_HINTS = {
    ".xlsx .xls .xlsm .ods .numbers": "export the sheet with Save As > CSV UTF-8",
    ".docx .doc .odt .rtf .pdf": "export its text as two line-aligned plain-text files, such as "
    "corpus.en and corpus.pt, or copy the pairs into a spreadsheet and save that as CSV UTF-8",
    ".sdltm .xlf .xliff .sdlxliff .po": "export it as TMX",
    ".tar .tgz .7z .rar": "extract it and pass the directory",
    ".pkl .pickle": "`t5lite evaluate --data` reads ParaCrawl 99k; export other pickles as TSV",
}


def find_sources(
    specs: Sequence[str], columns: str | None = None, encoding: str = "utf-8", split: str = "train"
) -> list[Source]:
    """The distinct sources in `specs`. The last spec that includes a source sets its weight.

    In a directory, `split="train"` selects all but the validation and test files. Another `split`
    selects the files named after it, if there are any; "held-out" means validation and test.
    """
    sources: dict[tuple[str, ...], Source] = {}
    spec_paths = _get_spec_paths(specs)
    for spec in specs:
        name, weight = _parse_weight(spec)
        paths, is_named_corpus = _resolve_name(name)
        for path in paths:
            for files in _find_file_groups(path, split, spec_paths):
                if is_named_corpus:  # `columns` and `encoding` apply only to the user's files
                    source = Source(files, weight=weight, columns="1,2")
                else:
                    source = Source(files, encoding, columns, split != "train", weight)
                sources[source.resolve_paths()] = source
    return [source for source in sources.values() if source.weight > 0]


def find_validation_sources(
    specs: Sequence[str], columns: str | None, encoding: str
) -> list[Source]:
    """The validation files in the directories among `specs`."""
    return [
        Source(files, encoding, columns, allow_column_fallback=True)
        for path in _get_spec_paths(specs)
        if path.is_dir()
        for files in _group_by_split(list(path.iterdir()))["valid"]
    ]


def _get_spec_paths(specs: Sequence[str]) -> list[Path]:
    return [Path(_parse_weight(spec)[0]).expanduser() for spec in specs]


def _parse_weight(spec: str) -> tuple[str, float]:
    name, _, weight_text = spec.rpartition("@")
    if not name or Path(spec).exists() or not re.fullmatch(r"-?\d*\.?\d+", weight_text):
        return spec, 1.0
    if not 0 <= (weight := float(weight_text)) <= MAX_WEIGHT:
        raise UserError(f"{spec}: the weight must be from 0 to {MAX_WEIGHT}")
    return name, weight


def _resolve_name(name: str) -> tuple[list[Path], bool]:
    """The paths that `name` refers to, and whether it is a named corpus."""
    path = Path(name).expanduser()
    if name == "sample":  # the default spec; a directory with this name is "./sample"
        return [SAMPLE_DIRECTORY], True
    if name and path.exists():
        return [path], False
    if name in CORPUS_NAMES:
        return fetch_corpus(name), True
    if name and (matches := sorted(glob.glob(str(path)))):  # Windows shells do not expand globs
        return list(map(Path, matches)), False
    names = ", ".join(["sample", *CORPUS_NAMES])
    raise UserError(f"{name} is not a file, a directory or one of: {names}")


def _find_file_groups(path: Path, split: str, spec_paths: list[Path]) -> list[FileGroup]:
    if path.is_dir():
        return _select_split(path, list(path.iterdir()), split)
    if path.suffix.lower() == ".zip":
        return _select_split(path, list_zip_members(path), split)
    for suffixes, hint in EXPORT_HINTS.items():
        if get_uncompressed_name(path).suffix in suffixes.split():
            raise UserError(f"{path} is in an unsupported format: {hint}")
    if _split_language_label(path):
        siblings = [file for file in spec_paths if file.parent == path.parent and file.exists()]
        for candidates in (siblings, list(path.parent.iterdir())):
            if groups := [files for files in _match_aligned_files(candidates) if path in files]:
                return groups
    return [(path,)]


def _select_split(container: Path, entries: Sequence[File], split: str) -> list[FileGroup]:
    """The file groups of `split` among the `entries` of a directory or zip."""
    groups_by_split = _group_by_split(entries)
    groups_by_split["held-out"] = groups_by_split["valid"] + groups_by_split["test"]
    groups = groups_by_split[split] or groups_by_split["train"]
    selected = {str(file) for files in groups for file in files}
    skipped_names = sorted(file.name for file in entries if str(file) not in selected)
    if not groups:
        hint = f". Pass the files to read, among {_format_names(skipped_names)}"
        raise UserError(
            f"{container} has no {split} data: no {', '.join(DATA_SUFFIXES)} or line-aligned files"
            + (hint if skipped_names else "")
        )
    if not PREPARED_FILENAMES.issuperset(skipped_names) and container != SAMPLE_DIRECTORY:
        logger.info(f"Skipped in {container}, as not {split} data: {_format_names(skipped_names)}")
    expanded_groups: list[FileGroup] = []
    for files in groups:
        if isinstance(file := files[0], Path) and file.suffix.lower() == ".zip":
            expanded_groups += _find_file_groups(file, split, [])
        else:
            expanded_groups.append(files)
    return expanded_groups


def _group_by_split(entries: Sequence[File]) -> dict[str, list[FileGroup]]:
    """The data files among `entries`, by the split that their names indicate."""
    files = [f for f in entries if f.is_file() and not NON_DATA_FILENAME.match(f.name.lower())]
    groups = _match_aligned_files(files)
    aligned = {str(file) for group in groups for file in group}
    groups += [(file,) for file in files if str(file) not in aligned and _is_table(file)]
    groups.sort(key=lambda group: list(map(str, group)))
    name_words = [re.findall(r"[^\W\d_]+", group[0].name.lower()) for group in groups]
    # Next to "news.train.tsv", "news.dev.tsv" is held out. Without a training file, only the first
    # word counts, so "web-dev-docs.tsv" is training data.
    if not any(SPLIT_KEYWORDS["train"] & set(words) for words in name_words):
        name_words = [words[:1] for words in name_words]
    groups_by_split: dict[str, list[FileGroup]] = {split: [] for split in SPLIT_KEYWORDS}
    for group, words in zip(groups, name_words, strict=True):
        splits = (split for split in ("test", "valid") if SPLIT_KEYWORDS[split] & set(words))
        groups_by_split[next(splits, "train")].append(group)
    return groups_by_split


def _is_table(file: File) -> bool:
    suffix = get_uncompressed_name(file).suffix
    if suffix == ".txt":  # either a TSV, as in ParaCrawl and Tatoeba, or prose
        return "\t" in next(read_lines(file, "latin-1"), "")
    return suffix in DATA_SUFFIXES


def _match_aligned_files(files: Sequence[File]) -> list[FileGroup]:
    """Pairs an English file with each Portuguese file whose name differs only in the language."""
    by_pattern: dict[str, dict[str, list[File]]] = {}
    for file in sorted(files, key=str):
        if label := _split_language_label(file):
            pattern, language = label
            by_pattern.setdefault(pattern, {"en": [], "pt": []})[language].append(file)
    return [
        (en, pt) for sides in by_pattern.values() for en in sides["en"][:1] for pt in sides["pt"]
    ]


def _split_language_label(file: File) -> tuple[str, str] | None:
    """("data/news.*.txt", "pt") for data/news.pt_BR.txt.gz. The last label is used."""
    name = get_uncompressed_name(file)
    if name.suffix in DATA_SUFFIXES or not (labels := list(LANGUAGE_LABEL.finditer(str(name)))):
        return None
    label = labels[-1]
    pattern = f"{file.parent}/{label.string[: label.start()]}*{label.string[label.end() :]}"
    return pattern, str(label.lastgroup)


def _format_names(names: list[str]) -> str:
    listed, omitted = names[:MAX_LISTED_NAMES], names[MAX_LISTED_NAMES:]
    return ", ".join(listed) + (f" and {len(omitted)} more" if omitted else "")
