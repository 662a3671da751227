"""The one file format, shared by atlases and messages: a zip of one JSON document and plain arrays.

What is stored is a frozen dataclass. Its type hints drive reading, so a file can only ever build the types that
the reader asked for, and each class checks its own invariants in `__post_init__`. A field that is added later needs
a default, so that older files keep opening.
"""

import dataclasses
import io
import json
import math
import struct
import tokenize
import types
import typing
import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.files import PathLike, atomic_write
from fedsom.base.matrices import Array
from fedsom.base.migrations import FORMAT_VERSION, migrate

T = TypeVar("T")

_DOCUMENT = "fedsom.json"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(tokenize.TokenError, SyntaxError),  # from NumPy's parser of array headers
)


class _NewerFieldError(Exception):
    """A stored object has a field that its class lacks."""


def expect(condition: object, what: str) -> None:
    """State an invariant of a stored type."""
    if not condition:
        raise FedsomError(f"expected {what}")


def expect_indices(values: Array, limit: int, what: str, low: int = 0) -> None:
    """State that `values` are whole numbers from `low` to below `limit`."""
    fits = values.dtype.kind in "iu" and (not values.size or (values.min() >= low and values.max() < limit))
    expect(fits, f"{what} in range")


def save(value: object, path: PathLike) -> None:
    with atomic_write(path) as file:
        _write(value, file)


def to_bytes(value: object) -> bytes:
    """The same bytes for the same value, so that they can be hashed."""
    buffer = io.BytesIO()
    _write(value, buffer)
    return buffer.getvalue()


def load(kind: type[T], path: PathLike, most_bytes: int = 2**40) -> T:
    try:
        with Path(path).open("rb") as file:
            return _read(kind, file, str(path), most_bytes)
    except OSError as error:
        raise FedsomError(f"Cannot read {path}: {error.strerror}.") from error


def from_bytes(kind: type[T], data: bytes, name: str, most_bytes: int = 2**40) -> T:
    return _read(kind, io.BytesIO(data), name, most_bytes)


def _write(value: object, file: BinaryIO) -> None:
    arrays: list[Array] = []
    document = {"format": FORMAT_VERSION, "content": _flatten(value, arrays)}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False, separators=(",", ":")))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, order="C"), version=(1, 0), allow_pickle=False)


def _flatten(value: Any, arrays: list[Array]) -> Any:
    if isinstance(value, np.ndarray):
        _expect_numbers(value)  # or the file could be written but never opened
        arrays.append(value)
        return {"type": "ndarray", "file": f"{len(arrays) - 1}.npy"}
    if sparse.issparse(value):
        value = value.tocsr()
        parts = {name: _flatten(getattr(value, name), arrays) for name in ("data", "indices", "indptr")}
        return {"type": "csr_array", "shape": [int(size) for size in value.shape], **parts}
    if dataclasses.is_dataclass(value):
        fields = {field.name: _flatten(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
        return {"type": type(value).__name__, **fields}
    if isinstance(value, dict):
        return {"type": "dict", "items": {key: _flatten(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return value if set(map(type, value)) == {str} else [_flatten(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _expect_numbers(array: Array) -> None:
    expect(array.dtype.kind in "biuf" and array.dtype.isnative, f"finite numbers, found {array.dtype}")
    finite = array.dtype.kind != "f" or not array.size or (np.isfinite(array.min()) and np.isfinite(array.max()))
    expect(finite, "finite numbers, found NaN or infinity")


def _read(kind: type[T], file: BinaryIO, name: str, most_bytes: int) -> T:
    size = file.seek(0, io.SEEK_END)
    wanted = _described(kind.__name__)
    try:
        with zipfile.ZipFile(file) as archive:
            # We write without compression, so contents far larger than the file are a zip bomb.
            unpacked = sum(member.file_size for member in archive.infolist())
            expect(max(size, unpacked) <= most_bytes, f"at most {most_bytes:,} bytes, but it is larger")
            expect(unpacked <= 2 * size + 2**25, "contents about as large as the file, but they unpack to far more")
            expect(all(m.compress_type in (0, zipfile.ZIP_DEFLATED) for m in archive.infolist()), "a plain zip")
            with archive.open(_DOCUMENT) as member:
                document = json.loads(member.read(archive.getinfo(_DOCUMENT).file_size))
            if document["format"] > FORMAT_VERSION:
                problem = f"has format {document['format']}, from a newer fedsom. Upgrade fedsom to open it"
            elif document["content"]["type"] != kind.__name__:
                problem = f"is a fedsom {_described(document['content']['type'])}, not the {wanted} expected here"
            else:
                return typing.cast(T, _Builder(archive).build(kind, migrate(document["content"], document["format"])))
    except _NewerFieldError as error:
        problem = f"was written by a newer version of fedsom, which added {error}. Upgrade fedsom to open it"
    except _DAMAGE as error:
        raise FedsomError(f"{name} is damaged or is not a fedsom {wanted} ({str(error)[:200]}).") from error
    raise FedsomError(f"{name} {problem}.")


def _described(type_name: str) -> str:
    return "".join(f" {c.lower()}" if c.isupper() else c for c in type_name[:40].removesuffix("State")).strip()


_hints = cache(typing.get_type_hints)


def _origin(hint: Any) -> Any:
    while hasattr(hint, "__value__"):  # an alias, such as NDArray in later NumPy versions
        hint = hint.__value__
    return typing.get_origin(hint) or hint


class _Builder:
    """Builds a value of a hinted type from its flattened form."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.unread = set(archive.namelist())

    def build(self, hint: Any, flat: Any) -> Any:
        is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
        tag = flat["type"] if isinstance(flat, dict) else "tuple" if isinstance(flat, list) else type(flat).__name__
        options = {_origin(option).__name__: option for option in (typing.get_args(hint) if is_union else [hint])}
        if tag == "int" and "int" not in options:
            tag, flat = "float", float(flat)
        expect(tag in options, f"{' or '.join(options)}, found {tag}")
        hint = options[tag]
        if tag == "ndarray":
            return self.array(flat["file"])
        if tag == "csr_array":
            return self.sparse(flat)
        if tag == "dict":
            return {key: self.build(typing.get_args(hint)[1], item) for key, item in flat["items"].items()}
        if tag == "tuple":
            item_hint = typing.get_args(hint)[0]
            if item_hint is str and set(map(type, flat)) <= {str}:
                return tuple(flat)
            return tuple(self.build(item_hint, item) for item in flat)
        if isinstance(flat, dict):
            expect(dataclasses.is_dataclass(hint), f"a plain {tag}")
            if unknown := flat.keys() - _hints(hint).keys() - {"type"}:
                raise _NewerFieldError(repr(min(unknown)[:40]))
            return hint(**{key: self.build(_hints(hint)[key], item) for key, item in flat.items() if key != "type"})
        expect(tag != "float" or math.isfinite(flat), "finite numbers, found NaN or infinity")
        return flat

    def sparse(self, flat: dict[str, Any]) -> sparse.csr_array:
        data, indices, indptr = (self.array(flat[part]["file"]) for part in ("data", "indices", "indptr"))
        expect(len(flat["shape"]) == 2 and flat["shape"][1] < 2**31, "a sparse matrix of a sane shape")
        matrix = sparse.csr_array((data, indices, indptr), shape=tuple(flat["shape"]))
        matrix.check_format()
        return matrix

    def array(self, name: str) -> Array:
        self.unread.remove(name)  # each is read once, so a small file cannot ask for unbounded memory
        with self.archive.open(name) as member:
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            expect(dtype.kind in "biuf" and dtype.isnative and max(shape, default=0) < 2**40, "an array of numbers")
            stated = math.prod(shape) * dtype.itemsize
            expect(stated == self.archive.getinfo(name).file_size - member.tell(), "an array of its stated size")
            member.seek(0)
            array = np.lib.format.read_array(member, allow_pickle=False)
        _expect_numbers(array)
        return np.asarray(array)
