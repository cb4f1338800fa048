"""These tests use random weights, so nothing is downloaded."""

import gc

import pytest
import torch

from t5lite.runtime.device import has_bf16


@pytest.fixture(autouse=True)
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    yield torch.device("cuda")
    torch.cuda.set_per_process_memory_fraction(1.0)
    gc.collect()
    torch.cuda.empty_cache()


@pytest.fixture(params=["bf16", "fp16"])
def precision(request, gpu):
    if request.param == "bf16" and not has_bf16(gpu):
        pytest.skip("this GPU has no bf16")
    return request.param
