import argparse
from dataclasses import dataclass
from pathlib import Path

import pytest

from t5lite.cli.flags import add_option_flags, get_overrides
from t5lite.errors import UserError
from t5lite.options import REQUIRED, option, validate_options


@dataclass(frozen=True)
class ExampleConfig:
    data: list[str] = option(REQUIRED, "input files", metavar="SPEC")
    beam_width: int = option(4, "beam width", minimum=1, maximum=64, group="search")
    ratio: float | None = option(None, "a ratio", default_help="5% of the data", minimum=0)
    mode: str = option("fast", "a mode", choices=["fast", "exact"])
    out: Path | None = option(None, "output directory")
    clean: bool = option(True, "skip cleaning")
    raw: bool = option(False, "skip segmentation")

    def __post_init__(self):
        validate_options(self)


@pytest.fixture
def parser():
    parser = argparse.ArgumentParser()
    add_option_flags(parser, ExampleConfig)
    return parser


def test_overrides_hold_only_explicit_flags(parser):
    args = parser.parse_args("--data a b --data c --beam-width 4 --out run --no-clean".split())
    expected = {"data": ["a", "b", "c"], "beam_width": 4, "out": Path("run"), "clean": False}
    assert get_overrides(args, ExampleConfig) == expected


def test_help_shows_defaults_and_groups(parser):
    text = " ".join(parser.format_help().split())
    assert "search: --beam-width BEAM_WIDTH beam width (default: 4)" in text
    assert "a ratio (default: 5% of the data)" in text


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("beam_width", 0, "must be from 1 to 64, not 0"),
        ("ratio", -1.0, "must be at least 0, not -1.0"),
        ("ratio", float("inf"), "must be finite"),
        ("ratio", float("nan"), "not nan"),
        ("mode", "slow", "slow"),
    ],
)
def test_flag_and_constructor_reject_invalid_value(parser, capsys, name, value, message):
    with pytest.raises(UserError, match=message):
        ExampleConfig(["a"], **{name: value})
    with pytest.raises(SystemExit):
        parser.parse_args(["--data", "a", f"--{name.replace('_', '-')}={value}"])
    assert message in capsys.readouterr().err
