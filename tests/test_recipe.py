"""The defaults that depend on the budget, and the stored form of the config."""

from dataclasses import fields

import pytest

from t5lite.training.config import SETTINGS_KEYS, TrainConfig
from t5lite.training.schedule import Schedule
from t5lite.training.state import PROGRESS_SCHEMA, TrainState


@pytest.mark.parametrize(
    ("overrides", "epoch_size", "expected_pairs", "expected_lr"),
    [
        ({"max_minutes": 3}, 200_000, 32, 1),
        ({"max_minutes": 120}, 200_000, 64, 1.26),
        ({}, 3_000, 32, 1),
        ({}, 5_000_000, 64, 1.26),
        ({"accum": 64, "max_minutes": 3}, 3_000, 256, 2),
        ({"accum": 1024}, 5_000_000, 4096, 2),
        ({"accum": 64, "lr": 0.5}, 3_000, 256, 0.5),
    ],
)
def test_default_batch_size_and_lr(overrides, epoch_size, expected_pairs, expected_lr):
    config = TrainConfig(data=["corpus"], **overrides).resolve_defaults(epoch_size, base_lr=1)
    assert config.pairs_per_step == expected_pairs
    assert config.lr == pytest.approx(expected_lr, abs=0.01)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, [0, 0, 0]),
        ({"epochs": 3, "max_minutes": 600}, [0, 0, 0]),
        ({"epochs": 4}, [0.1, 0.1, 0.1]),
        ({"max_steps": 1000}, [0.1, 0.1, 0.1]),
        ({"max_minutes": 600}, [0, 0, 0.1]),
        ({"max_minutes": 1, "epochs": 100}, [0, 0, 0.1]),
        ({"max_minutes": 600, "dropout": 0.0}, [0, 0, 0]),
        ({"max_minutes": 600, "dropout": 0.2}, [0.2, 0.2, 0.2]),
    ],
)
def test_dropout_follows_epoch_count(overrides, expected):
    schedule = Schedule(TrainConfig(**overrides).resolve_defaults(3000, base_lr=1), 3000)
    states = [TrainState(pair_count=count) for count in (0, 8999, 9000)]
    assert [schedule.get_dropout(state) for state in states] == expected


def test_power_decay_starts_after_step_32():
    def get_lr(step, max_steps):
        schedule = Schedule(TrainConfig(accum=8, max_steps=max_steps, lr=1), 10**6)
        return schedule.get_lr(TrainState(step=step - 1, pair_count=32 * (step - 1)))

    assert get_lr(10, 100) == get_lr(32, 100) == 1
    assert [get_lr(256, 1000), get_lr(2048, 10_000)] == pytest.approx([1 / 2, 1 / 4])


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("/home/ana/pairs.tsv@0.5", ".../pairs.tsv@0.5"),
        (r"C:\Users\ana\pairs.tsv", ".../pairs.tsv"),
        ("~/corpora/medical/", ".../medical"),
        ("../../ana/sample", ".../sample"),
        ("data/pairs.tsv", "data/pairs.tsv"),
        ("google-t5/t5-small", "google-t5/t5-small"),
    ],
)
def test_settings_redact_paths_outside_working_directory(spec, expected):
    settings = TrainConfig(model=spec, data=[spec], valid=spec).to_settings()
    assert settings["model"] == settings["data"][0] == settings["valid"] == expected


def test_schemas_cover_every_field():
    assert set(SETTINGS_KEYS) == {field.name for field in fields(TrainConfig)}
    assert set(PROGRESS_SCHEMA.values()) == {field.name for field in fields(TrainState)}
