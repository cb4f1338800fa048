"""The public corpora that `--data` accepts by name."""

import logging
from pathlib import Path
from typing import NamedTuple

from t5lite.data.download import download_archive
from t5lite.runtime.cache import get_cache_directory

logger = logging.getLogger(__name__)


class NamedCorpus(NamedTuple):
    url: str
    credit: str


def _define_paracrawl(release: int, path: str) -> NamedCorpus:
    return NamedCorpus(
        f"https://s3.amazonaws.com/web-language-models/paracrawl/release{release}/{path}",
        f"ParaCrawl release {release} (Bañón et al. 2020; paracrawl.eu). The packaging is CC0; "
        "the text belongs to its authors",
    )


def _define_opus(corpus: str, version: str, credit: str) -> NamedCorpus:
    return NamedCorpus(
        f"https://object.pouta.csc.fi/OPUS-{corpus}/{version}/moses/en-pt.txt.zip",
        f"{credit}, from OPUS (Tiedemann 2012; opus.nlpl.eu). Its terms are inside the zip",
    )


CORPORA = {
    "paracrawl": _define_paracrawl(6, "en-pt.txt.gz"),
    "paracrawl9": _define_paracrawl(9, "en-pt/en-pt.txt.gz"),
    "emea": _define_opus("EMEA", "v3", "Documents of the European Medicines Agency"),
    "capes": _define_opus("CAPES", "v1", "Thesis abstracts from CAPES (Soares et al. 2018)"),
    "scielo": _define_opus("SciELO", "v1", "Articles from SciELO (Soares et al. 2018)"),
    "jrc-acquis": _define_opus(
        "JRC-Acquis", "v3.0", "European Union law (Steinberger et al. 2006)"
    ),
    "tatoeba": _define_opus(
        "Tatoeba", "v2023-04-12", "Sentences by Tatoeba's contributors, CC BY 2.0 FR"
    ),
}
CORPUS_GROUPS = {"biomedical": ["emea", "capes", "scielo", "jrc-acquis"]}
CORPUS_NAMES = [*CORPORA, *CORPUS_GROUPS]


def fetch_corpus(name: str) -> list[Path]:
    """The archives of a corpus or a group, downloaded unless they are cached."""
    paths = []
    for member in CORPUS_GROUPS.get(name, [name]):
        url, credit = CORPORA[member]
        logger.info(f"{member}: {credit}.")
        paths.append(get_cache_directory() / "downloads" / member / url.rpartition("/")[2])
        download_archive(url, paths[-1])
    return paths
