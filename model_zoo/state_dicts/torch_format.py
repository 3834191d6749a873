"""A reader of `torch.save` files that imports and calls nothing that the file names.

`torch.load(weights_only=True)` refuses a file for any object outside its allowlist, and training scripts store many:
NumPy scalars, paths, configurations, callbacks. Here each such object becomes an inert `PickledObject`. Tensors are
built afterwards, from the recorded arguments and the file's bytes.
"""

import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor
from typing_extensions import override

LEGACY_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C  # starts the format of PyTorch before 1.6
LEGACY_COUNT_BYTES = 8
# No training script stores a call of these, so such a file is reported. Safety does not depend on this list.
SUSPICIOUS_CALL_PATTERN = re.compile(
    r"(_?io|builtins|__builtin__)\.(open|eval|exec|__import__)|(os|posix|nt)\.(system|popen)|(subprocess|commands)\.\w+"
)
TENSOR_FUNCTIONS = {f"torch._utils._rebuild_tensor{version}" for version in ("", "_v2", "_v3")}
PARAMETER_FUNCTIONS = {"torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state"}
SUBCLASS_FUNCTION = "torch._tensor._rebuild_from_type_v2"


class PickledObject:
    """A record of how pickle would have built an object.

    Attributes:
        qualified_name: The class or function that the file names.
        arguments: What it would have been called with.
        state: What `__setstate__` would have received.
        entries: The items of a mapping, or the elements of a collection by index.
    """

    qualified_name = ""
    arguments: tuple[Any, ...]
    state: object = None
    entries: dict[object, object]

    def __new__(cls, *arguments: object, **keywords: object) -> "PickledObject":
        """Record the arguments of the call."""
        if SUSPICIOUS_CALL_PATTERN.fullmatch(cls.qualified_name):
            raise ValueError(f"it asks to call {cls.qualified_name}")
        instance = super().__new__(cls)
        instance.arguments = (*arguments, *keywords.values())
        instance.entries = {}
        return instance

    def __call__(self, *arguments: object) -> "PickledObject":
        """Record a call of an object that was itself unpickled."""
        return PickledObject(*arguments)

    def __setstate__(self, state: object) -> None:
        """Record `state`."""
        self.state = state

    def __setitem__(self, key: object, value: object) -> None:
        """Record an item of a mapping."""
        self.entries[key] = value

    def append(self, element: object) -> None:
        """Record an element of a collection."""
        self.entries[len(self.entries)] = element

    add = append

    def extend(self, elements: Iterable[object]) -> None:
        """Record several elements of a collection."""
        for element in elements:
            self.append(element)


@dataclass(eq=False)
class Storage:
    """The bytes that one or more tensors are views of."""

    dtype: torch.dtype
    data: bytearray


class _InertUnpickler(pickle.Unpickler):
    """An unpickler that resolves every global but `OrderedDict` to a subclass of `PickledObject`."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")  # decodes any string of Python 2
        self.storages: dict[str, Storage] = {}

    @override
    def find_class(self, module: str, name: str) -> type:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        return type("PickledObject", (PickledObject,), {"qualified_name": f"{module}.{name}"})

    @override
    def persistent_load(self, persistent_id: Any) -> object:
        kind, pickled_class, key = persistent_id[:3]
        if kind == "module":  # the legacy format's record of an nn.Module's class
            return pickled_class
        if any(persistent_id[5:]):
            raise ValueError("it holds views of storages, which only PyTorch before 0.4 wrote")
        return self.storages.setdefault(key, Storage(_get_storage_dtype(pickled_class.qualified_name), bytearray()))


def read_torch_file(path: Path) -> object:
    """Return the content of a `torch.save` file, with a `PickledObject` for each tensor and each other object."""
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        if is_zip:
            return _read_zip_format(file)
        return _read_legacy_format(file)


def build_tensor(record: PickledObject) -> Tensor | None:
    """Return the dense tensor that `record` describes, or None if it describes something else."""
    name = record.qualified_name
    arguments = record.arguments
    if name in PARAMETER_FUNCTIONS:
        return build_tensor(arguments[0])
    if name == SUBCLASS_FUNCTION:
        function, _, function_arguments, _ = arguments
        return build_tensor(function(*function_arguments))
    if name not in TENSOR_FUNCTIONS:
        return None
    storage, offset, shape, strides = arguments[:4]
    dtype = storage.dtype
    lazy_operations = arguments[6:]
    if name.endswith("_v3"):
        dtype = vars(torch)[arguments[6].qualified_name.removeprefix("torch.")]
        lazy_operations = arguments[7:]
    if any(lazy_operations):  # a pending negation or conjugation
        return None
    if 0 in shape:
        return torch.empty(shape, dtype=dtype)
    return torch.frombuffer(storage.data, dtype=dtype).as_strided(shape, strides, offset)  # checks the bounds


def _get_storage_dtype(qualified_name: str) -> torch.dtype:
    class_name = qualified_name.rpartition(".")[2]
    if class_name == "UntypedStorage":
        return torch.uint8
    return torch.serialization.StorageType(class_name).dtype


def _read_zip_format(file: IO[bytes]) -> object:
    """Read the archive's data.pkl, and then each storage's bytes from data/KEY."""
    with zipfile.ZipFile(file) as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        if "data.pkl" not in members:
            raise ValueError("it is a zip archive that torch.save did not write")
        if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
            raise ValueError("it was saved on a big-endian machine")
        with archive.open(members["data.pkl"]) as pickle_file:
            unpickler = _InertUnpickler(pickle_file)
            content = unpickler.load()
        for key, storage in unpickler.storages.items():
            storage.data = bytearray(archive.read(members[f"data/{key}"]))
    return content


def _read_legacy_format(file: IO[bytes]) -> object:
    """Read five pickles (magic number, version, platform, content, storage keys), and then each storage's bytes."""
    if file.read(1) != pickle.PROTO:
        raise ValueError("torch.save did not write it")
    file.seek(0)
    if _InertUnpickler(file).load() != LEGACY_MAGIC_NUMBER:
        raise ValueError("it is a pickle that torch.save did not write")
    _InertUnpickler(file).load()
    _InertUnpickler(file).load()
    unpickler = _InertUnpickler(file)
    content = unpickler.load()
    for key in _InertUnpickler(file).load():
        storage = unpickler.storages[key]
        byte_count = int.from_bytes(file.read(LEGACY_COUNT_BYTES), "little") * storage.dtype.itemsize
        storage.data = bytearray(file.read(byte_count))
        if len(storage.data) < byte_count:
            raise ValueError("it is truncated")
    return content
