"""Named corpora, against a loopback server that injects faults."""

import gzip
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import TestCase

import pytest
from helpers.parallel_text import CORRUPTIONS, ENGLISH, PAIRS, PORTUGUESE, TSV, read_pairs

from t5lite import UserError
from t5lite.data import download, named_corpora


def build_archive(path):
    if path.endswith(".gz"):
        return gzip.compress(TSV.encode(), mtime=0)
    corpus, buffer = path.split("/")[1].removeprefix("OPUS-"), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in (("en", ENGLISH), ("pt", PORTUGUESE), ("ids", "1\t2\n")):
            archive.writestr(zipfile.ZipInfo(f"{corpus}.en-pt.{name}"), text)
    return buffer.getvalue()


class FaultInjectingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        body, range_header = build_archive(self.path), self.headers["Range"]
        self.server.requested_ranges.append(range_header)
        if isinstance(fault, int):
            self.send_error(fault)
            return
        body = b"<html>Please log in</html>" if fault == "login" else body
        start = int(range_header[6:-1]) if range_header and fault != "no ranges" else 0
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        if fault != "truncated, no length":
            self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write(body[start : start + 20] if "truncated" in str(fault) else body[start:])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    server = HTTPServer(("127.0.0.1", 0), FaultInjectingHandler)
    server.faults, server.requested_ranges = [], []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name, corpus in named_corpora.CORPORA.items():
        url = f"http://127.0.0.1:{server.server_port}/{corpus.url.split('/', 3)[3]}"
        monkeypatch.setitem(named_corpora.CORPORA, name, corpus._replace(url=url))
    monkeypatch.setattr(download, "RETRY_DELAYS_SECONDS", (0, 0))
    monkeypatch.setenv("T5LITE_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", named_corpora.CORPUS_NAMES)
def test_named_corpus_is_downloaded_once_and_credited(server, name):
    members = named_corpora.CORPUS_GROUPS.get(name, [name])
    with TestCase().assertLogs("t5lite", "INFO") as logs:
        assert read_pairs(name) == read_pairs(name) == PAIRS * len(members)
    assert len(server.requested_ranges) == len(members)
    assert named_corpora.CORPORA[members[-1]].credit in "".join(logs.output)


def test_download_resumes_while_it_makes_progress(server):
    server.faults = ["truncated"] * 4
    assert read_pairs("paracrawl") == PAIRS
    assert server.requested_ranges == [None, "bytes=20-", "bytes=40-", "bytes=60-", "bytes=80-"]


@pytest.mark.parametrize("name", ["paracrawl", "emea"])
@pytest.mark.parametrize(
    "faults", [[503], ["login"], ["truncated", "no ranges"], ["truncated, no length"]]
)
def test_incomplete_response_is_retried(server, name, faults):
    server.faults = list(faults)
    assert read_pairs(name) == PAIRS
    assert len(server.requested_ranges) == 2


def test_failure_names_url_and_destination(server):
    server.faults = ["truncated", 503, 503, 404]
    with pytest.raises(UserError, match="127.0.0.1.*/en-pt.txt.gz.*manually") as error:
        read_pairs("paracrawl")
    with open(str(error.value).rpartition("save it as ")[2], "wb") as file:
        file.write(build_archive(".gz"))
    assert read_pairs("paracrawl") == PAIRS
    assert server.faults == [404]


@pytest.mark.parametrize("name", ["paracrawl", "emea"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_cached_archive_is_downloaded_again(server, name, corruption):
    assert read_pairs(name) == PAIRS
    (path,) = named_corpora.fetch_corpus(name)
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert read_pairs(name) == read_pairs(name) == PAIRS
    assert len(server.requested_ranges) == 2
