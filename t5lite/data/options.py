"""The settings shared by commands that read corpus files."""

from dataclasses import dataclass

from t5lite.options import option


@dataclass(frozen=True, kw_only=True)
class ReaderOptions:
    columns: str | None = option(
        None,
        "the English and Portuguese columns, by name or 1-based index",
        default_help="detected from the header or the text",
        metavar="EN,PT",
        group="file format",
    )
    encoding: str = option("utf-8", "text encoding of the input files", group="file format")
