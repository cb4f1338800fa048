"""Atomic directory and file writes, under exceptions and at each point where a kill can occur."""

import os
import stat

import pytest

from t5lite import UserError
from t5lite.runtime.files import (
    create_directory_atomically,
    recover_directory,
    replace_directory_atomically,
    replace_file_atomically,
)


def write_version(directory, version):
    directory.mkdir(exist_ok=True)
    (directory / "version").write_text(version)


def read_versions(parent):
    return {path.name: (path / "version").read_text() for path in parent.iterdir()}


def test_replace_directory_creates_then_replaces(tmp_path):
    for version in ("old", "new"):
        with replace_directory_atomically(tmp_path / "last") as staging:
            assert staging == tmp_path / "last.partial" and not any(staging.iterdir())
            write_version(staging, version)
        assert read_versions(tmp_path) == {"last": version}


def test_failed_replacement_keeps_previous_contents(tmp_path):
    write_version(tmp_path / "last", "old")
    with pytest.raises(KeyboardInterrupt), replace_directory_atomically(tmp_path / "last") as new:
        write_version(new, "new")
        raise KeyboardInterrupt
    assert read_versions(tmp_path) == {"last": "old"}


@pytest.mark.parametrize(
    ("state_after_kill", "expected"),
    [
        ({"last.partial": "new"}, {}),
        ({"last": "old", "last.partial": "new"}, {"last": "old"}),
        ({"last.replaced": "old", "last.partial": "new"}, {"last": "old"}),
        ({"last.replaced": "old", "last": "new"}, {"last": "new"}),
    ],
)
def test_recover_directory_after_kill(tmp_path, state_after_kill, expected):
    for name, version in state_after_kill.items():
        write_version(tmp_path / name, version)
    recover_directory(tmp_path / "last")
    assert read_versions(tmp_path) == expected


def test_files_are_flushed_before_the_rename(tmp_path, monkeypatch):
    flushed_inodes = []

    def record_fsync(descriptor):
        if not (tmp_path / "last").exists():
            flushed_inodes.append(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record_fsync)
    with replace_directory_atomically(tmp_path / "last") as staging:
        write_version(staging, "new")
    assert (tmp_path / "last/version").stat().st_ino in flushed_inodes


def test_create_directory_follows_umask_and_never_overwrites(tmp_path):
    with create_directory_atomically(tmp_path / "out") as staging:
        write_version(staging, "first")
    write_version(tmp_path / "reference", "first")
    assert len({stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}) == 1
    with pytest.raises(UserError, match="already exists"):
        create_directory_atomically(tmp_path / "out").__enter__()
    with pytest.raises(OSError), create_directory_atomically(tmp_path / "contended") as staging:
        write_version(staging, "second")
        write_version(tmp_path / "contended", "first")
    assert read_versions(tmp_path) == dict.fromkeys(["out", "reference", "contended"], "first")


@pytest.mark.parametrize("write_atomically", [create_directory_atomically, replace_file_atomically])
def test_failed_write_removes_created_parent_directories(tmp_path, write_atomically):
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "a/b/out"):
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_replace_file_keeps_previous_contents_until_success(tmp_path):
    (path := tmp_path / "page.html").write_text("old")
    with replace_file_atomically(path) as staging:
        staging.write_text("new")
        assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "new"
