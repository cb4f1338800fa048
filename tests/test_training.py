"""Complete runs of `t5lite train` on a tiny model."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers.models import TINY
from helpers.paths import ROOT
from helpers.training import read_metrics, train, train_until_step
from safetensors.torch import load_file

from t5lite import T5, Tokenizer, Translator
from t5lite.checkpoint.manager import CheckpointManager
from t5lite.checkpoint.metadata import CheckpointMetadata
from t5lite.runtime import process as process_settings
from t5lite.training.launch import run_training
from t5lite.training.memory import MemoryPlanner
from t5lite.training.step import TrainStep
from t5lite.training.trainer import Trainer
from t5lite.training.validation import ValidationResult, Validator

SAMPLE_LINES = (ROOT / "t5lite/data/sample/everyday.tsv").read_text("utf-8").splitlines()
PAIR_COUNT = 45


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    for name, lines in (("pairs.tsv", SAMPLE_LINES[:PAIR_COUNT]), ("dev.tsv", SAMPLE_LINES[50:52])):
        (directory / name).write_text("\n".join(lines), "utf-8")
    return directory


@pytest.fixture
def flags(tiny_model, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    common = "--valid none --vocab chars --accum 2 --precision fp32 --memory 2 --device cpu"
    return ["--model", str(tiny_model), "--data", str(data / "pairs.tsv"), *common.split()]


@pytest.fixture
def mock_validation(monkeypatch, data):
    """Sets the BLEU of each step. Returns the flags that validate after every step."""

    def set_scores(bleu_by_step):
        validate = Trainer._validate

        def validate_with_score(trainer):
            result = ValidationResult(bleu_by_step[trainer.state.step], 0.0, [])
            monkeypatch.setattr(Validator, "evaluate_model", lambda *_: result)
            return validate(trainer)

        monkeypatch.setattr(Trainer, "_validate", validate_with_score)
        return ["--valid", data / "dev.tsv", "--valid-every", 1]

    return set_scores


def replace_data(flags, path):
    return [*flags[:3], path, *flags[4:]]


def assert_rejected(message, *arguments):
    with pytest.raises(SystemExit, match=message):
        train(*arguments)


def assert_runs_equal(actual_run, expected_run, tolerance=0.0):
    runs = actual_run, expected_run
    actual, expected = (load_file(f"{run}/last/model.safetensors") for run in runs)
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)
    for key in ("step", "pairs", "loss", "lr", "bleu"):
        actual, expected = ([record[key] for record in read_metrics(run, key)] for run in runs)
        assert actual == pytest.approx(expected, rel=0, abs=tolerance)


def get_values(run, key):
    return [record[key] for record in read_metrics(run)]


def start_process(*arguments, launcher=()):
    command = [sys.executable, *launcher, ROOT / "train.py", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8")


def wait_for_step(process, run, step):
    while not os.path.exists(f"{run}/metrics.jsonl") or len(read_metrics(run)) < step:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def inject_nan_gradient(monkeypatch, steps):
    """Sets a norm's weight to NaN for the duration of each of the 1-based `steps`."""
    run_step = TrainStep.run

    def run_with_nan(self, examples, *, step, **keywords):
        if step + 1 not in steps:
            return run_step(self, examples, step=step, **keywords)
        weight = [tensor for tensor in self.model.parameters() if tensor.dim() == 1][-1].data
        original = weight[0].item()
        weight[0] = torch.nan
        pending = run_step(self, examples, step=step, **keywords)
        weight[0] = original
        return pending

    monkeypatch.setattr(TrainStep, "run", run_with_nan)


def wrap_step_results(monkeypatch, *, is_ready, transform=lambda step, result: result):
    """Returns a list that records each ("run", step) and ("wait", step)."""
    run_step, events = TrainStep.run, []

    def run_and_wrap(self, examples, *, step, **keywords):
        pending = run_step(self, examples, step=step, **keywords)
        events.append(("run", step + 1))

        def wait():
            events.append(("wait", step + 1))
            return transform(step + 1, pending.wait())

        return SimpleNamespace(is_ready=lambda: is_ready, wait=wait)

    monkeypatch.setattr(TrainStep, "run", run_and_wrap)
    return events


def test_model_learns_both_directions(flags, tmp_path):
    pairs = [("One cat.", "Um gato."), ("My sister is here.", "Minha irmã está aqui.")]
    pairs += [("Good night!", "Boa noite!")]
    (tmp_path / "few.tsv").write_text("".join(f"{en}\t{pt}\n" for en, pt in pairs), "utf-8")
    budget = "--direction both --max-steps 120 --lr 0.1 --dropout 0 --batch-size 3".split()
    train(*replace_data(flags, "few.tsv"), *budget)
    english, portuguese = map(list, zip(*pairs, strict=True))
    assert Translator.from_pretrained().translate(english) == portuguese
    assert Translator.from_pretrained(direction="pt-en").translate(portuguese) == english


def test_run_directory_and_schedule(flags, data, capsys):
    train(*flags, "--valid", data / "dev.tsv", "--epochs", 2, "--lr", 0.01, "--out", "run")
    stdout, stderr = capsys.readouterr()
    assert stdout == "run\n"
    assert "tokens/s" in stderr and SAMPLE_LINES[50].split("\t")[0] in stderr
    assert get_values("run", "pairs") == [*range(8, 90, 8), 90]
    assert [record["step"] for record in read_metrics("run", "bleu")] == [0, 3, 6, 9, 12]
    learning_rates = get_values("run", "lr")
    assert learning_rates[0] == 0.01 and 0 < learning_rates[-1] < 0.001
    assert CheckpointMetadata.load("run/last").finished
    assert CheckpointMetadata.load("run/best").bleu is not None
    assert not os.path.exists("run/last/training_state.pt")
    assert os.listdir("run/tensorboard")


def test_time_budget_spans_resumes(flags):
    train_until_step(1, *flags, "--max-minutes", 0.02, "--out", "run")
    train("--resume", "--out", "run")
    *_, penultimate, last = get_values("run", "seconds")
    assert penultimate <= 1.2 <= last


def test_dropout_starts_after_third_epoch_of_time_budget(flags):
    flags += ["--batch-size", PAIR_COUNT, "--accum", 1, "--max-minutes", 600, "--max-steps", 6]
    train(*flags, "--out", "adaptive")
    train(*flags, "--dropout", 0, "--out", "explicit")
    adaptive, explicit = (get_values(run, "loss") for run in ("adaptive", "explicit"))
    assert adaptive[:3] == explicit[:3] and adaptive[3] != explicit[3]
    assert CheckpointMetadata.load("adaptive").settings["dropout"] == 0.1
    assert CheckpointMetadata.load("explicit").settings["dropout"] == 0

    train_until_step(2, *flags, "--out", "resumed")
    train_until_step(4, "--resume", "--out", "resumed")
    train("--resume", "--out", "resumed")
    assert_runs_equal("resumed", "adaptive")


def test_flags_override_paper_recipe(flags):
    train(*flags[:6], "--recipe", "paper", "--dropout", 0.2, "--out", "run")
    expected = {"vocab": "paper", "optimizer": "adamw", "accum": 64, "dropout": 0.2, "epochs": 1}
    assert expected.items() <= CheckpointMetadata.load("run").settings.items()
    assert get_values("run", "lr") == [5e-3]


def test_paper_recipe_uses_weight_decay(flags):
    train_until_step(0, *flags, "--recipe", "paper", "--out", "run")
    groups = torch.load("run/last/training_state.pt")["optimizer"]["param_groups"]
    assert {group["weight_decay"] for group in groups} == {0.01}


def test_checkpoints_hold_no_local_paths(flags, mock_validation, tmp_path_factory, capsys):
    def assert_no_local_paths(pattern):
        paths = list(Path("checkpoints").glob(pattern))
        local_name = tmp_path_factory.getbasetemp().name.encode()
        assert paths and not [path for path in paths if local_name in path.read_bytes()]

    flags += [*mock_validation([0, 1, 2, 3]), "--max-steps", 3]
    train_until_step(2, *flags)
    assert_no_local_paths("*/*/t5lite.json")
    train("--resume")
    assert_no_local_paths("*/[bl]*st/*")
    (run,) = Path("checkpoints").iterdir()
    assert CheckpointMetadata.load(run).settings["data"] == [".../pairs.tsv"]
    train(*flags, "--resume", "--out", run)
    assert "is finished" in capsys.readouterr().err


@pytest.mark.parametrize(
    "variant", ["--precision fp32", "--precision fp16", "--precision bf16 --optimizer adafactor"]
)
def test_resume_is_exact(flags, mock_validation, variant):
    flags += [*variant.split(), *mock_validation([0, 1, 5, 4, 3, 2, 1, 0]), "--patience", 5]
    flags += ["--max-steps", 10, "--dropout", 0.1]
    train(*flags, "--out", "uninterrupted")
    train_until_step(4, *flags, "--out", "resumed")
    assert CheckpointMetadata.load("resumed/last").step == 4
    train("--resume", "--out", "resumed")
    assert_runs_equal("resumed", "uninterrupted")
    assert CheckpointMetadata.load("resumed/best").step == 2
    assert CheckpointMetadata.load("resumed/last").step == 7


def test_next_step_is_submitted_before_waiting_for_result(flags, monkeypatch):
    flags += ["--max-steps", 6, "--save-every", 4, "--dropout", 0.1]
    train(*flags, "--out", "synchronous")
    events = wrap_step_results(monkeypatch, is_ready=False)
    train(*flags, "--out", "pipelined")
    order = " ".join(f"{name}{step}" for name, step in events)
    assert order == "run1 run2 wait1 run3 wait2 run4 wait3 wait4 run5 run6 wait5 wait6"
    assert_runs_equal("pipelined", "synchronous")

    train_until_step(2, *flags, "--out", "resumed")  # step 2's result is outstanding
    assert get_values("resumed", "step") == [1, 2]
    train("--resume", "--out", "resumed")
    assert_runs_equal("resumed", "synchronous")


def test_signal_during_update_is_deferred_until_step_is_recorded(flags, monkeypatch):
    def raise_signal_in_step_2(step, result):
        if step == 2:
            signal.raise_signal(signal.SIGINT)
        return result

    wrap_step_results(monkeypatch, is_ready=True, transform=raise_signal_in_step_2)
    handler = signal.getsignal(signal.SIGINT)
    assert_rejected("^130$", *flags, "--max-steps", 5, "--out", "run")
    assert CheckpointMetadata.load("run").step == len(read_metrics("run")) == 2
    assert signal.getsignal(signal.SIGINT) is handler


def test_library_call_does_not_configure_process(flags, monkeypatch):
    calls = []
    monkeypatch.setattr(signal, "signal", lambda *arguments: calls.append(arguments))
    for name in ("configure_allocators", "limit_cuda_memory"):
        monkeypatch.setattr(process_settings, name, lambda *arguments: calls.append(arguments))
    overrides = {"model": flags[1], "data": [flags[3]], "vocab": "chars", "max_steps": 1}
    assert run_training(overrides, Path("run")) == Path("run")
    assert calls == []


def test_unguarded_interrupt_during_update_keeps_last_checkpoint(flags, monkeypatch):
    def interrupt(step, result):
        raise KeyboardInterrupt

    wrap_step_results(monkeypatch, is_ready=True, transform=interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_training({"model": flags[1], "data": [flags[3]], "vocab": "chars"}, Path("run"))
    assert CheckpointMetadata.load("run/last").step == 0


def test_memory_plan_is_chosen_once(flags, monkeypatch):
    choose, calls = MemoryPlanner.choose, []
    monkeypatch.setattr(MemoryPlanner, "choose", lambda *a: calls.append(a) or choose(*a))
    train_until_step(1, *flags, "--max-steps", 2, "--out", "run")
    train("--resume", "--out", "run")
    assert len(calls) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_signals_and_kills_do_not_change_result(flags):
    """Set T5LITE_KILLS=20 for a longer trial."""
    kill_count = int(os.getenv("T5LITE_KILLS", 2))
    signals = [signal.SIGTERM, signal.SIGINT] + [signal.SIGKILL] * kill_count
    flags += ["--max-steps", 6 * len(signals), "--dropout", 0.1, "--save-every", 1]
    train(*flags, "--out", "uninterrupted")
    rng = random.Random(0)
    for index, number in enumerate(signals):
        process = start_process(*flags, "--out", "resumed", "--resume")
        wait_for_step(process, "resumed", 4 * index + 2)
        time.sleep(rng.uniform(0, 0.08))
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1] and process.returncode != 0
        if number != signal.SIGKILL:
            assert CheckpointMetadata.load("resumed/last").step == len(read_metrics("resumed"))
    train("--resume", "--out", "resumed")
    assert_runs_equal("resumed", "uninterrupted")


TORCHRUN = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d".split()
TORCHRUN += ["--rdzv-endpoint", "127.0.0.1:0"]


def test_two_processes_match_one_process(flags, data):
    # The last step has one pair, which leaves one rank with an empty shard.
    flags += ["--batch-size", 11, "--accum", 1, "--epochs", 1, "--valid", data / "dev.tsv"]
    flags += ["--valid-every", 5, "--optimizer", "adamw"]
    train(*flags, "--out", "one")
    train_until_step(2, *flags, "--out", "two")
    process = start_process("--resume", "--device", "cpu", "--out", "two", launcher=TORCHRUN)
    stderr = process.communicate()[1]
    assert process.returncode == 0 and stderr.count("Finished") == 1, stderr
    assert_runs_equal("two", "one", tolerance=1e-4)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_two_processes_save_on_sigterm(flags):
    process = start_process(*flags, "--max-steps", 10_000, "--out", "run", launcher=TORCHRUN)
    wait_for_step(process, "run", 2)
    process.terminate()
    assert "Stopped after step" in process.communicate()[1]
    assert CheckpointMetadata.load("run/last").step == len(read_metrics("run"))


def test_resume_recovers_from_kill_between_renames(flags):
    train_until_step(2, *flags, "--max-steps", 3)
    manager = CheckpointManager.find_latest_unfinished()
    shutil.copytree(manager.last_directory, manager.path / "last.partial")
    manager.last_directory.rename(manager.path / "last.replaced")
    train("--resume")
    assert get_values(manager.path, "step") == [1, 2, 3]


def test_full_disk_during_save_keeps_previous_checkpoint(flags, monkeypatch):
    train_until_step(2, *flags, "--max-steps", 5, "--save-every", 1, "--out", "run")

    def raise_disk_full(*arguments):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", raise_disk_full)
        assert_rejected("No space left", "--resume", "--out", "run")
    train("--resume", "--out", "run")
    assert get_values("run", "step") == [1, 2, 3, 4, 5]


def test_invalid_resume_and_out_are_rejected(flags, data, tmp_path, capsys):
    assert_rejected("no unfinished run", "--resume")
    assert_rejected("no run to resume", "--resume", "--out", "typo")
    train_until_step(1, *flags, "--max-steps", 2, "--out", "run")
    assert_rejected("already holds a run", *flags, "--out", "run")
    assert_rejected("--accum was 2, not 3", "--resume", "--out", "run", "--accum", 3)
    assert_rejected("data differs", "--resume", "--out", "run", "--data", data / "dev.tsv")
    with CheckpointManager(tmp_path / "run").lock():
        assert_rejected("another run", "--resume", "--out", "run")
    train("--resume", "--out", "run", "--data", shutil.copy(data / "pairs.tsv", "moved.tsv"))
    train("--resume", "--out", "run")
    assert "is finished" in capsys.readouterr().err
    assert len(read_metrics("run")) == 2 and not os.path.exists("typo")


def test_resources_are_checked_before_data_is_read(flags, data, monkeypatch, capsys):
    flags = replace_data(flags, "absent.tsv")
    assert_rejected("cannot write", *flags, "--out", data / "dev.tsv" / "run")
    assert_rejected(r"--memory \d", *flags, "--memory", 0.1)
    assert_rejected("must be one of scaled-adamw", *flags, "--optimizer", "sgd")
    assert_rejected("2", *flags, "--accum", 0)
    assert "--accum: must be at least 1" in capsys.readouterr().err
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    assert_rejected("not enough disk space", *flags)
    assert not os.listdir("checkpoints")


@pytest.mark.parametrize("step", [2, 4])
def test_nonfinite_gradient_is_skipped(flags, monkeypatch, step):
    inject_nan_gradient(monkeypatch, [step])
    train(*flags, "--max-steps", 4, "--out", "run")
    assert get_values("run", "skipped") == [int(index >= step) for index in (1, 2, 3, 4)]
    assert all(weight.isfinite().all() for weight in T5.from_pretrained("run").parameters())


def test_consecutive_nonfinite_gradients_abort_training(flags, monkeypatch):
    inject_nan_gradient(monkeypatch, range(3, 1000))
    flags += ["--max-steps", 50, "--save-every", 1, "--out", "run"]
    assert_rejected("step 7 after 5 consecutive non-finite gradients", *flags)
    assert CheckpointMetadata.load("run").step == 2


def test_loss_scale_overflows_do_not_abort_training(flags, monkeypatch):
    def report_overflow(step, result):
        return result._replace(applied=False, overflowed=True)

    wrap_step_results(monkeypatch, is_ready=True, transform=report_overflow)
    train(*flags, "--max-steps", 6, "--out", "run")
    assert get_values("run", "skipped") == [1, 2, 3, 4, 5, 6]


def write_corpus_with_overlong_pair(usable_count):
    lines = [*SAMPLE_LINES[:usable_count], "the house " * 2500 + "\t" + "a casa " * 2500]
    Path("few.tsv").write_text("\n".join(lines), "utf-8")
    return ["--data", "few.tsv", "--epochs", 1, "--out", "run"]


def test_corpus_without_usable_pairs_is_rejected(flags):
    assert_rejected("--max-source-length", *flags[:2], *write_corpus_with_overlong_pair(0))


@pytest.mark.parametrize("usable_count", [1, 3])
def test_tiny_corpus_trains_and_skips_overlong_pair(flags, capsys, usable_count):
    train(*flags[:2], *write_corpus_with_overlong_pair(usable_count))
    stderr = capsys.readouterr().err
    assert "1 skipped" in stderr and "validation" in stderr.lower()
    assert get_values("run", "pairs")[-1] == usable_count


def test_second_stage_keeps_vocabulary_and_initial_best(flags, mock_validation):
    train(*flags, "--direction", "pt-en", "--max-steps", 2, "--out", "first")
    budget = ["--accum", 2, "--max-steps", 2]
    train("--model", "first", *flags[2:4], *mock_validation([9, 8, 7]), *budget, "--out", "second")
    first, second = CheckpointMetadata.load("first"), CheckpointMetadata.load("second/last")
    assert second.prefixes == first.prefixes and second.step == 2
    assert second.settings["lr"] < first.settings["lr"] / 2
    assert len({Tokenizer.from_pretrained(run).fingerprint for run in ("first", "second")}) == 1
    torch.testing.assert_close(
        load_file("second/best/model.safetensors"), load_file("first/last/model.safetensors")
    )


def test_untied_gated_model_trains_with_learned_vocabulary(flags, tmp_path):
    config = replace(TINY, feed_forward_proj="gated-gelu", tie_word_embeddings=False)
    T5(config).save(tmp_path / "flan")
    Tokenizer.from_pretrained("small").save(tmp_path / "flan")
    train(*flags, "--model", "flan", "--vocab", "learned", "--max-steps", 1, "--out", "run")
    model = T5.from_pretrained("run")
    assert len(model.head.weight) >= len(Tokenizer.from_pretrained("run")) > TINY.vocab_size
    assert not torch.equal(model.head.weight, model.embedding.weight)


@pytest.mark.parametrize("command", "train translate prepare evaluate inspect plot".split())
def test_help_does_not_import_torch(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "t5lite", command, "--help"]
    result = subprocess.run(arguments, capture_output=True, encoding="utf-8", check=True)
    assert "usage:" in result.stdout and not re.search(r"\| +torch$", result.stderr, re.MULTILINE)
