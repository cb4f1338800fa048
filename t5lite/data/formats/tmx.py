"""Reads pairs from a TMX translation memory."""

from collections.abc import Iterator
from itertools import product

from lxml import etree

from t5lite.data.formats.files import File, open_binary
from t5lite.errors import UserError

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These contain the original document's formatting codes. <hi> contains text, which is kept.
NATIVE_CODE_TAGS = ("{*}bpt", "{*}ept", "{*}it", "{*}ph", "{*}ut")


def read_tmx_pairs(file: File) -> Iterator[tuple[str, str]]:
    """A missing side is an empty string. A unit with pt-BR and pt-PT yields two pairs."""
    try:
        with open_binary(file) as stream:
            for _, unit in etree.iterparse(stream, tag="{*}tu", resolve_entities="internal"):
                etree.strip_elements(unit, *NATIVE_CODE_TAGS, with_tail=False)
                english = _get_segments(unit, "en", "eng")[:1]
                yield from product(english, _get_segments(unit, "pt", "por"))
                unit.clear()
                while unit.getprevious() is not None:  # keeps memory constant
                    del unit.getparent()[0]
    except etree.XMLSyntaxError as error:
        raise UserError(f"{file} is not valid TMX: {error}") from error


def _get_segments(unit: etree._Element, *language_codes: str) -> list[str]:
    texts = []
    for variant in unit.iterfind("{*}tuv"):
        locale = variant.get(XML_LANG) or variant.get("lang", "")  # TMX 1.1 has no xml: prefix
        if locale.strip().lower().replace("_", "-").split("-")[0] in language_codes:
            texts += ["".join(segment.itertext()) for segment in variant.iterfind("{*}seg")]
    return list(dict.fromkeys(texts)) or [""]
