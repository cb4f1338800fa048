"""Reads a state dict in the pre-zip format of `torch.save`, the default before torch 1.6.

The file holds five pickles: a magic number, a protocol version, system information, the state
dict and a list of storage keys. Then, for each key, come an int64 element count and the elements,
all little-endian.

Unpickling runs no code from the file. Its only callables are `OrderedDict` and two functions that
create plain records. Tensors are built from those records after their sizes are validated.
"""

import io
import math
import mmap
import pickle
import pickletools
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
PROTOCOL_VERSION = 1001

_STORAGE_DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _StorageRecord(NamedTuple):
    key: str
    dtype: torch.dtype
    element_count: int


class _TensorRecord(NamedTuple):
    storage: _StorageRecord
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _AllowlistUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, storages: dict[str, _StorageRecord]) -> None:
        """Adds each storage that `data` references to `storages`."""
        super().__init__(io.BytesIO(data), encoding="utf-8")
        self._storages = storages

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on these results, so the functions are new for each call.
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _TensorRecord(*arguments[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in _STORAGE_DTYPES:
                return _STORAGE_DTYPES[name]
        raise pickle.UnpicklingError(f"{module}.{name} is not allowed in a state dict")

    def persistent_load(self, persistent_id: Any) -> _StorageRecord:
        match persistent_id:  # the fourth item is the device, which is ignored
            case "storage", torch.dtype() as dtype, str(key), _, int(element_count), None:
                record = _StorageRecord(key, dtype, element_count)
                if self._storages.setdefault(key, record) != record:
                    raise ValueError(f"storage {key} is declared with two sizes or dtypes")
                return record
        raise pickle.UnpicklingError("it references an object that is not a tensor storage")


def load_legacy_state_dict(path: Path) -> dict[str, Tensor]:
    """Returns CPU tensors. Raises UnpicklingError or ValueError for an invalid file."""
    records: dict[str, _StorageRecord] = {}
    with path.open("rb") as file:
        # Reading from a memory map allocates at most the file size, whatever length is requested.
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if [_read_pickle(data, records) for _ in range(2)] != [MAGIC_NUMBER, PROTOCOL_VERSION]:
                raise ValueError("it does not start with the header of a PyTorch checkpoint")
            _system_info, state_dict, keys = (_read_pickle(data, records) for _ in range(3))
            file.seek(data.tell())
            file_size = len(data)
        if not isinstance(state_dict, dict):
            raise ValueError(f"expected a state dict, got {type(state_dict).__name__}")
        if not isinstance(keys, list) or sorted(keys, key=str) != sorted(records):
            raise ValueError("its storage keys do not match its tensors")
        storages = {key: _read_storage(file, file_size, records[key]) for key in keys}
    return {name: _build_tensor(name, record, storages) for name, record in state_dict.items()}


def _read_pickle(data: mmap.mmap, storages: dict[str, _StorageRecord]) -> Any:
    # The unpickler allocates memory for any declared length or memo index. Parsing the opcodes
    # first validates both, and finds the end of the pickle.
    start = data.tell()
    for index, (opcode, argument, _) in enumerate(pickletools.genops(data)):  # type: ignore[arg-type]
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > index:
            raise ValueError(f"pickle memo index {argument} is out of range")
    try:
        return _AllowlistUnpickler(data[start : data.tell()], storages).load()
    except (TypeError, AttributeError, LookupError, OverflowError, EOFError) as error:
        raise ValueError(f"invalid pickle: {error}") from error


def _read_storage(file: io.BufferedReader, file_size: int, record: _StorageRecord) -> Tensor:
    byte_count = record.element_count * record.dtype.itemsize
    if not 0 <= byte_count <= file_size - file.tell() - 8:
        raise ValueError(f"storage {record.key} of {byte_count:,} bytes does not fit in the file")
    if (stored_count := int.from_bytes(file.read(8), "little")) != record.element_count:
        raise ValueError(
            f"storage {record.key} has {stored_count:,} elements, expected {record.element_count:,}"
        )
    storage = torch.empty(record.element_count, dtype=record.dtype, device="cpu")
    file.readinto(storage.view(torch.uint8).numpy().data)
    return storage


def _build_tensor(name: str, record: object, storages: dict[str, Tensor]) -> Tensor:
    match record:
        case _TensorRecord(_StorageRecord(key), int(offset), tuple(shape), tuple(strides)):
            storage = storages[key]
        case _:
            raise ValueError(f"{name} is not a tensor")
    if not _is_within_storage(offset, shape, strides, len(storage)):
        raise ValueError(f"{name} has a shape, strides or offset outside its storage")
    if math.prod(shape) > len(storage):  # with a stride of 0, any shape is within bounds
        raise ValueError(f"{name} has more elements than its storage")
    return storage.as_strided(shape, strides, offset)


def _is_within_storage(
    offset: int, shape: tuple[int, ...], strides: tuple[int, ...], element_count: int
) -> bool:
    values = (offset, *shape, *strides)
    if len(shape) != len(strides) or not all(type(n) is int and 0 <= n < 2**63 for n in values):
        return False
    extents = ((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return 0 in shape or offset + sum(extents) < element_count
