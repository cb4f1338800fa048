"""Hub downloads and the Hub cache, against a loopback server."""

import json
import logging
import time
from threading import Thread

import pytest
from helpers.hub_server import REPO_ID, HubServer
from huggingface_hub import constants, hf_hub_download

from t5lite import T5, Tokenizer, UserError
from t5lite.checkpoint import hub
from t5lite.cli import main


@pytest.fixture
def hub_server(tiny_model, tmp_path, monkeypatch):
    """Serves the tiny model, with an empty client cache and no delay between retries."""
    filenames = ("config.json", "model.safetensors", "spiece.model")
    with HubServer({name: (tiny_model / name).read_bytes() for name in filenames}) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url_template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(time, "sleep", lambda seconds: None)
        yield server
        server.shutdown()


@pytest.fixture
def get_log_messages(caplog, monkeypatch):
    """Captures the records of both packages, neither of which propagates to the root logger."""
    for name in ("t5lite", "huggingface_hub"):
        monkeypatch.setattr(logging.getLogger(name), "handlers", [caplog.handler])
        monkeypatch.setattr(logging.getLogger(name), "propagate", False)
    return lambda: caplog.messages


def load_model_and_tokenizer():
    return T5.from_pretrained(REPO_ID), Tokenizer.from_pretrained(REPO_ID)


def test_download_works_with_a_huge_timeout(hub_server, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    assert hub.require_file(REPO_ID, "config.json").read_bytes() == hub_server.files["config.json"]


def test_job_that_downloads_its_model_can_resume(hub_server, tmp_path, capsys):
    (tmp_path / "in.txt").write_text("42")
    arguments = ["translate", "--checkpoint", REPO_ID, "--prefix", "", "--resume"]
    for _ in range(2):
        main([*arguments, "-i", str(tmp_path / "in.txt"), "-o", str(tmp_path / "out.txt")])
    assert "there is nothing to resume" in capsys.readouterr().err


def test_second_load_sends_no_requests(hub_server):
    hub_server.files["added_tokens.json"] = json.dumps({"ã": 32100}).encode()
    load_model_and_tokenizer()
    hub_server.request_count = 0
    _, tokenizer = load_model_and_tokenizer()
    assert tokenizer.standalone_tokens == ["ã"]
    assert hub_server.request_count == 0


@pytest.mark.parametrize("is_offline_mode", [True, False], ids=["HF_HUB_OFFLINE", "no network"])
def test_model_cached_by_hf_download_loads_offline(
    hub_server, is_offline_mode, get_log_messages, monkeypatch
):
    for filename in hub_server.files:  # like `hf download`, this records no missing files
        hf_hub_download(REPO_ID, filename)
    hub_server.failure, hub_server.request_count = "disconnect", 0
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline_mode)
    model, tokenizer = load_model_and_tokenizer()
    assert (model.config.vocab_size, len(tokenizer)) == (32_128, 32_100)
    assert hub_server.request_count == len(get_log_messages()) == (0 if is_offline_mode else 1)


def test_added_tokens_are_downloaded_for_partially_cached_model(hub_server):
    hf_hub_download(REPO_ID, "spiece.model")
    added_tokens = [{"id": 32100, "content": "ã"}]
    hub_server.files["tokenizer.json"] = json.dumps({"added_tokens": added_tokens}).encode()
    assert Tokenizer.from_pretrained(REPO_ID).standalone_tokens == ["ã"]


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        ("truncate", "could not download config.json .* peer closed connection"),
        ("disconnect", "could not download config.json .* Server disconnected"),
        ((403, "GatedRepo"), "gated model"),
        ((404, "RepoNotFound"), "no public model of that name"),
        ((404, ""), "has no config.json .* check the name"),
    ],
)
def test_download_failure_gives_one_message(hub_server, get_log_messages, failure, expected):
    hub_server.failure = failure
    with pytest.raises(UserError, match=expected) as raised:
        hub.require_file(REPO_ID, "config.json")
    assert "\n" not in str(raised.value)
    assert get_log_messages() == []
    hub_server.failure = None
    assert hub.require_file(REPO_ID, "config.json").read_bytes() == hub_server.files["config.json"]


def test_persistent_server_error_reports_status_code(hub_server):
    hub_server.failure = (503, "")
    with pytest.raises(UserError, match="could not download config.json .* '503 "):
        hub.require_file(REPO_ID, "config.json")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("test-owner/tiny-t6", "test-owner/tiny-t6 is not a directory.* check the spelling"),
        ("test-owner/tiny--t5", "not a directory or a valid Hub name"),
        ("bse", "bse is not a directory, a Hub name .* small, base"),
    ],
)
def test_mistyped_name_is_reported(hub_server, name, expected):
    with pytest.raises(UserError, match=expected):
        T5.from_pretrained(name)
