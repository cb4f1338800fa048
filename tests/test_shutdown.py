"""A command exits without warnings, and restores the process's signal handlers."""

import signal
import subprocess
import sys

import pytest

from t5lite.cli import main

# Creating an optimizer imports triton, a nanobind extension, where it is installed.
SCRIPT = """
import atexit, sys, torch
from t5lite.cli import main

atexit.register(lambda: print("later handler", file=sys.stderr))
torch.optim.SGD([torch.nn.Parameter(torch.ones(1))])
main(["plot", "run", "--out", "curves.txt"])
"""


def test_exit_keeps_status_and_messages_and_reports_no_leaks():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        "t5lite plot: error: --out must end in .png, .svg or .pdf, not curves.txt",
        "later handler",
    ]


def test_command_restores_sigterm_handler():
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit, match="must end in"):
        main(["plot", "run", "--out", "curves.txt"])
    assert signal.getsignal(signal.SIGTERM) == handler
