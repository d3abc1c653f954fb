"""Reads the tensors of a torch checkpoint without running any code from it.

The authors pickled whole models, in a form that `torch.load(weights_only=True)` refuses. Here
every class that such a file may name is replaced by an inert record, and any other is refused.
"""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import torch
from torch import Tensor

from w2s.core.errors import InputError

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
STORAGE_TYPES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "LongStorage": torch.int64,
}
INERT_PACKAGES = ("torch.nn.", "model.")
INERT_NAMES = {"torch.device", "__builtin__.set", "builtins.set"}


class _TensorView(NamedTuple):
    """The location of a tensor in a storage that has not been read yet."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _InertObject:
    """Replaces a pickled object. It stores the attributes and has no behaviour."""

    def __init__(self, *_: object) -> None: ...


class _RestrictedUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        match f"{module}.{name}":
            case "collections.OrderedDict":
                return OrderedDict
            case "torch._utils._rebuild_tensor_v2":
                return lambda *fields: _TensorView(*fields[:4])
            case "torch._utils._rebuild_parameter":
                return lambda view, *_: view
            case _ if module == "torch" and name in STORAGE_TYPES:
                return STORAGE_TYPES[name]
            case qualified_name if (
                qualified_name.startswith(INERT_PACKAGES) or qualified_name in INERT_NAMES
            ):
                return type("Inert", (_InertObject,), {})
        raise pickle.UnpicklingError(f"it refers to code, {module + '.' + name!r}")

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] == "module":  # a class, followed by its source text
            return pid[1]
        self.dtypes[pid[2]] = pid[1]
        return pid[2]


def read_tensors(path: Path) -> dict[str, Tensor]:
    """All tensors in a `.pth` file, under their dotted names."""
    try:
        with path.open("rb") as file:
            read_contents = _read_zip if file.peek(2).startswith(b"PK") else _read_legacy
            content, dtypes, data = read_contents(file)
        storages = {key: torch.frombuffer(bytearray(data[key]), dtype=dtypes[key]) for key in data}
        return {
            name: storages[view.storage].as_strided(view.shape, view.strides, view.offset)
            for name, view in _iterate_tensor_views(content, "", set())
        }
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"Cannot read {path} as a torch checkpoint: {error}.") from error


_Contents = tuple[object, dict[str, torch.dtype], dict[str, bytes]]


def _read_zip(file: IO[bytes]) -> _Contents:
    """The format of torch 1.6 and later: a pickle and a member per storage, none compressed."""
    with zipfile.ZipFile(file) as archive:
        if any(member.file_size > member.compress_size for member in archive.infolist()):
            raise ValueError("it is compressed, which torch's files are not")
        directory = archive.namelist()[0].partition("/")[0]
        unpickler = _RestrictedUnpickler(archive.open(f"{directory}/data.pkl"))
        content = unpickler.load()
        data = {key: archive.read(f"{directory}/data/{key}") for key in unpickler.dtypes}
    return content, unpickler.dtypes, data


def _read_legacy(file: IO[bytes]) -> _Contents:
    """The older format: three header pickles, the content, the storages' order, the storages."""
    magic, _, _ = (_RestrictedUnpickler(file).load() for _ in range(3))
    if magic != LEGACY_MAGIC:
        raise ValueError("torch did not write it")
    unpickler = _RestrictedUnpickler(file)
    content = unpickler.load()
    data = {}
    for key in _RestrictedUnpickler(file).load():
        count = int.from_bytes(file.read(8), "little")
        data[key] = file.read(count * unpickler.dtypes[key].itemsize)
    return content, unpickler.dtypes, data


def _iterate_tensor_views(
    item: object, name: str, visited_ids: set[int]
) -> Iterator[tuple[str, _TensorView]]:
    """Walk nested dictionaries and modules, naming tensors as `state_dict` would."""
    if isinstance(item, _TensorView):
        yield name.removeprefix("."), item
    elif id(item) not in visited_ids:
        visited_ids.add(id(item))
        if isinstance(item, _InertObject):
            for part in ("_parameters", "_buffers", "_modules"):
                yield from _iterate_tensor_views(vars(item).get(part), name, visited_ids)
        elif isinstance(item, dict):
            for key, value in item.items():
                yield from _iterate_tensor_views(value, f"{name}.{key}", visited_ids)
