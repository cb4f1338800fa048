import pytest
import torch
from helpers.logs import record_warnings
from helpers.models import CPU

from t5lite.runtime import device


@pytest.mark.parametrize(
    "capability, expected", [((6, 1), "fp32"), ((7, 5), "fp16"), ((8, 0), "bf16")]
)
def test_auto_precision_on_a_gpu(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert device.select_precision(torch.device("cuda")) == expected


def test_auto_precision_on_a_cpu_without_bf16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert device.select_precision(CPU) == "fp32"


def test_nvidia_driver_with_a_cpu_only_torch_warns(monkeypatch):
    monkeypatch.setattr(device.shutil, "which", lambda name: name)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with record_warnings() as messages:
        assert device.select_device() == CPU
    assert "install a CUDA build" in messages[0]
