"""Document formats. Each module's reader takes a document's text, and yields its segments in order.

This module selects the format, and imports no parser until one is needed.
"""

from pathlib import PurePath

from t5lite.errors import UserError

# By format: the module and the function that read it.
READERS = {
    "markdown": ("markdown", "read_markdown"),
    "html": ("html", "read_html"),
    "srt": ("subtitles", "read_srt"),
    "vtt": ("subtitles", "read_vtt"),
    "po": ("po", "read_po"),
    "csv": ("delimited", "read_csv"),
    "tsv": ("delimited", "read_tsv"),
}
FORMATS = ("auto", "text", *READERS)

_SUPPORTED_SUFFIXES = {
    "markdown": ".md .markdown .mdown .mkd .rmd .qmd",
    "html": ".html .htm .xhtml",
    "srt": ".srt",
    "vtt": ".vtt",
    "po": ".po .pot",
    "csv": ".csv",
    "tsv": ".tsv .tab",
}
_UNSUPPORTED_SUFFIXES = {
    "XLIFF": ".xlf .xliff .sdlxliff .mqxliff .mxliff",
    "TMX": ".tmx",
    "JSON": ".json .jsonl .ndjson .json5 .jsonc .arb .ipynb .xcstrings",
    "XML": ".xml .resx .resw .svg .plist .dita .tbx .xaml .stringsdict .rss",
    "YAML": ".yaml .yml",
    "TOML": ".toml",
    "DOCX": ".docx",
    "PDF": ".pdf",
    "EPUB": ".epub",
    "LaTeX": ".tex",
    "reStructuredText": ".rst",
    "AsciiDoc": ".adoc .asciidoc",
    "MDX": ".mdx",
    "a word processor or presentation format": ".doc .odt .rtf .pages .ppt .pptx .odp .idml",
    "a spreadsheet or table format": ".xlsx .xls .xlsm .ods .numbers .parquet",
    "a resource format": ".properties .strings .ini .cfg .ftl .mo .rc",
    "a subtitle format other than SRT and WebVTT": ".ass .ssa .sub .sbv .ttml .dfxp .stl",
    "source code": ".py .js .jsx .ts .tsx .vue .php .css .sql",
    "an archive format": ".zip .gz .bz2 .xz .tar .tgz .7z .rar",
}


def detect_format(path: PurePath | None) -> str:
    """Returns the format that the suffix of `path` indicates, or "text" for an unknown suffix."""
    suffix = path.suffix.lower() if path else None
    for name, suffixes in _UNSUPPORTED_SUFFIXES.items():
        if suffix in suffixes.split():
            raise UserError(
                f"{path} is {name}, which is not supported. Convert it to one of "
                f"{', '.join(READERS)}, or pass --format text if its lines are plain text"
            )
    matches = (name for name, suffixes in _SUPPORTED_SUFFIXES.items() if suffix in suffixes.split())
    return next(matches, "text")
