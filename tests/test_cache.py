"""Cache eviction, and the manifests that detect corrupt entries."""

import os
import zlib

import pytest

from t5lite.runtime import cache, checksums


@pytest.fixture
def large_file(tmp_path, monkeypatch):
    """A file of 1,000 blocks, with a manifest.json next to it."""
    monkeypatch.setattr(checksums, "BLOCK_BYTES", 16)
    (path := tmp_path / "tokens").write_bytes(b"\1" * 16_000)
    os.utime(path, (0, 0))
    checksums.write_manifest(tmp_path / "manifest.json", [path])
    return path


def write_data(directory):
    (directory / "data").write_bytes(b"\1" * 1000)


def test_cache_is_bounded_and_keeps_no_failed_build(tmp_path, monkeypatch):
    monkeypatch.setenv("T5LITE_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 1500)
    with pytest.raises(ZeroDivisionError):
        cache.get_or_build("failed", lambda directory: 1 / 0)
    for name in "abc":
        cache.get_or_build(name, write_data)
    entries = [path.name for path in (tmp_path / "built").iterdir() if path.is_dir()]
    assert len(entries) == 2 and "c" in entries


@pytest.mark.parametrize("filename", ["data", "manifest.json"])
def test_entry_with_missing_file_is_rebuilt(tmp_path, monkeypatch, filename):
    monkeypatch.setenv("T5LITE_CACHE", str(tmp_path))
    (cache.get_or_build("entry", write_data) / filename).unlink()
    assert sorted(os.listdir(cache.get_or_build("entry", write_data))) == ["data", "manifest.json"]


def test_unmodified_file_is_verified_from_bounded_sample(large_file, monkeypatch):
    blocks, crc32 = [], zlib.crc32
    monkeypatch.setattr(zlib, "crc32", lambda block: blocks.append(block) or crc32(block))
    assert checksums.verify_manifest(large_file.with_name("manifest.json"))
    assert 0 < len(blocks) <= checksums.MAX_SAMPLED_BLOCKS + 1


@pytest.mark.parametrize(
    ("start", "stop", "preserve_mtime"),
    [(20, 21, False), (0, 16_000, True), (4000, 4600, True), (15_999, 16_000, True)],
)
def test_zeroed_range_is_detected(large_file, start, stop, preserve_mtime):
    with large_file.open("r+b") as file:
        file.seek(start)
        file.write(bytes(stop - start))
    if preserve_mtime:
        os.utime(large_file, (0, 0))
    assert not checksums.verify_manifest(large_file.with_name("manifest.json"))
