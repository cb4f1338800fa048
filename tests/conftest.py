import os
import subprocess
import sys

import pytest
import torch
from helpers.models import TINY
from helpers.paths import ROOT

from t5lite import T5, Tokenizer
from t5lite.checkpoint.hub import limit_hub_timeout

limit_hub_timeout()  # for transformers' downloads too


@pytest.fixture(scope="session", autouse=True)
def isolate_cache(tmp_path_factory):
    os.environ["T5LITE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """The directory of third-party corpora and files, which are not part of the project."""
    directory = ROOT.parent / "shared"
    if not (directory / "corpora").is_dir():
        pytest.skip("../shared is absent")
    return directory


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The directory of a tiny random T5 with T5's real vocabulary."""
    directory = tmp_path_factory.mktemp("tiny")
    torch.manual_seed(0)
    T5(TINY).save(directory)
    Tokenizer.from_pretrained("small").save(directory)
    return directory


@pytest.fixture(scope="session")
def t5lite():
    """Runs the `t5lite` command in a subprocess."""

    def run_command(*arguments, **options):
        command = [sys.executable, "-m", "t5lite", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", **options)

    return run_command
