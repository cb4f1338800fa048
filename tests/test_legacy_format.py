"""The reader of pre-zip pytorch_model.bin files."""

import io
import pickle
import random
import struct
from collections import OrderedDict

import pytest
import torch

from t5lite import UserError
from t5lite.model.legacy_format import MAGIC_NUMBER, PROTOCOL_VERSION
from t5lite.model.weight_files import load_tensors


@pytest.fixture
def load_bytes(tmp_path):
    def load(data):
        (tmp_path / "pytorch_model.bin").write_bytes(data)
        return load_tensors(tmp_path)

    return load


def serialize_with_torch(value, is_zip=False):
    buffer = io.BytesIO()
    torch.save(value, buffer, _use_new_zipfile_serialization=is_zip)
    return buffer.getvalue()


def build_legacy_file(
    shape=(2, 2),
    strides=(2, 1),
    offset=0,
    declared_count=4,
    stored_count=4,
    device="cpu",
    keys=("0",),
):
    """Returns a file with the tensor "weight" over the floats 0 to 3, with any header values."""
    storage = object()

    class TensorStub:
        def __reduce__(self):
            arguments = (storage, offset, shape, strides, False, OrderedDict())
            return torch._utils._rebuild_tensor_v2, arguments

    class LegacyPickler(pickle.Pickler):
        def persistent_id(self, value):
            if value is storage:
                return "storage", torch.FloatStorage, "0", device, declared_count, None
            return None

    buffer = io.BytesIO()
    for value in (MAGIC_NUMBER, PROTOCOL_VERSION, {}, {"weight": TensorStub()}, list(keys)):
        LegacyPickler(buffer, protocol=2).dump(value)
    return buffer.getvalue() + struct.pack("<q4f", stored_count, 0, 1, 2, 3)


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.bool]
)
def test_views_of_shared_storage_round_trip(load_bytes, dtype):
    matrix = torch.arange(24).reshape(4, 6).to(dtype)
    expected = {
        "matrix": matrix,
        "alias": matrix,
        "transposed": matrix.T,
        "slice": matrix[1:, 2::2],
        "scalar": matrix[2, 3],
        "empty": torch.empty(0, 3, dtype=dtype),
    }
    actual = load_bytes(serialize_with_torch(expected))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_stride=True)
    assert actual["matrix"].data_ptr() == actual["alias"].data_ptr()


@pytest.mark.parametrize("keep_vars", [False, True], ids=["tensors", "parameters"])
def test_module_state_dict_round_trips(load_bytes, keep_vars):
    expected = torch.nn.Sequential(torch.nn.Linear(3, 2)).state_dict(keep_vars=keep_vars)
    assert isinstance(expected, OrderedDict) and expected._metadata
    torch.testing.assert_close(load_bytes(serialize_with_torch(expected)), expected, rtol=0, atol=0)


def test_cuda_storage_loads_on_cpu(load_bytes):
    tensor = load_bytes(build_legacy_file(device="cuda:3"))["weight"]
    assert tensor.device.type == "cpu" and tensor.tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"declared_count": 2**60, "stored_count": 2**60}, "does not fit in the file"),
        ({"declared_count": -1}, "does not fit in the file"),
        ({"stored_count": 3}, "has 3 elements, expected 4"),
        ({"shape": (3, 2)}, "outside its storage"),
        ({"shape": (2, "2")}, "outside its storage"),
        ({"strides": (-2, 1)}, "outside its storage"),
        ({"strides": (2**62, 2**62)}, "outside its storage"),
        ({"offset": 1}, "outside its storage"),
        ({"offset": -1}, "outside its storage"),
        ({"offset": 2**70}, "outside its storage"),
        ({"shape": (2**20, 2**20), "strides": (0, 0)}, "more elements than its storage"),
        ({"keys": ()}, "storage keys do not match"),
        ({"keys": ("0", "0")}, "storage keys do not match"),
    ],
)
def test_inconsistent_size_is_rejected(load_bytes, overrides, expected):
    with pytest.raises(UserError, match=f"pytorch_model.bin .*{expected}"):
        load_bytes(build_legacy_file(**overrides))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (pickle.BINBYTES8 + struct.pack("<Q", 2**50), "but only 0 remain"),
        (pickle.NONE + pickle.LONG_BINPUT + b"\xff\xff\xff\x7f" + pickle.STOP, "memo index"),
        (b"version https://git-lfs.github.com/spec/v1\n", "corrupt"),
    ],
)
def test_invalid_pickle_is_rejected_before_allocation(load_bytes, data, expected):
    with pytest.raises(UserError, match=expected):
        load_bytes(data)


def test_truncation_at_any_offset_is_rejected(load_bytes):
    data = serialize_with_torch({"weight": torch.ones(3)})
    for length in range(len(data)):
        with pytest.raises(UserError, match="pytorch_model.bin is truncated or corrupt"):
            load_bytes(data[:length])


@pytest.mark.filterwarnings("ignore:.*invalid .*escape sequence")
def test_corrupt_byte_gives_tensors_or_user_error(load_bytes):
    rng = random.Random(0)
    for index in list(range(len(original := build_legacy_file()))) * 4:
        data = bytearray(original)
        data[index] = rng.randrange(256)
        try:
            assert all(tensor.numel() <= 4 for tensor in load_bytes(data).values())
        except UserError as error:
            assert "pytorch_model.bin" in str(error)


@pytest.mark.parametrize("is_zip", [False, True], ids=["pre-zip", "zip"])
def test_pickled_callable_is_not_executed(load_bytes, tmp_path, is_zip):
    marker_path = tmp_path / "executed"

    class CreatesFileOnLoad:
        def __reduce__(self):
            return marker_path.touch, ()

    with pytest.raises(UserError, match="pytorch_model.bin .* objects other than tensors"):
        load_bytes(serialize_with_torch({"weight": CreatesFileOnLoad()}, is_zip))
    assert not marker_path.exists()


@pytest.mark.parametrize("is_zip", [False, True], ids=["pre-zip", "zip"])
@pytest.mark.parametrize("value", [[torch.ones(1)], {"epoch": 3}, {1: torch.ones(1)}])
def test_value_other_than_state_dict_is_rejected(load_bytes, value, is_zip):
    with pytest.raises(UserError, match="pytorch_model.bin"):
        load_bytes(serialize_with_torch(value, is_zip))
