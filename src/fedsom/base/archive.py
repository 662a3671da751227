"""The one file format, shared by atlases and messages: a frozen dataclass as a zip of one document and plain arrays.

A field that is added later needs a default, so that older files keep opening. Any other change needs a migration.
"""

import io
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import numpy as np

from fedsom.base.container import MAPPED_ARRAY_BYTES, ContainerReader, write_container
from fedsom.base.documents import NewerFieldError, Place, build, expect, flatten
from fedsom.base.errors import FedsomError
from fedsom.base.files import PathLike, atomic_write
from fedsom.base.mapped import release_pages
from fedsom.base.matrices import Array
from fedsom.base.migrations import FORMAT_VERSION, migrate

__all__ = ["FORMAT_VERSION", "expect", "expect_indices", "from_bytes", "load", "save", "to_bytes"]

T = TypeVar("T")

ANY_SIZE = 2**50
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(tokenize.TokenError, SyntaxError),  # from NumPy's parser of array headers
)


def expect_indices(values: Array, limit: int, what: str, low: int = 0) -> None:
    """State that `values` are whole numbers from `low` to below `limit`."""
    fits = values.dtype.kind in "iu" and (not values.size or (values.min() >= low and values.max() < limit))
    expect(fits, f"{what} in range")


def save(value: object, path: PathLike) -> None:
    """Write a new file, which takes the place of any old one only when it is whole."""
    with atomic_write(path) as file:
        write(value, file)


def to_bytes(value: object) -> bytes:
    """The same bytes for the same value, so that they can be hashed."""
    buffer = io.BytesIO()
    write(value, buffer)
    return buffer.getvalue()


def load(kind: type[T], path: PathLike, most_bytes: int = ANY_SIZE) -> T:
    """The value in a file. The large arrays of a large file are read-only, and read only where they are used."""
    with open_for_reading(path) as file:
        return read(kind, file, str(path), most_bytes)


def from_bytes(kind: type[T], data: bytes, name: str, most_bytes: int = ANY_SIZE) -> T:
    return read(kind, io.BytesIO(data), name, most_bytes)


def write(value: object, file: BinaryIO) -> None:
    arrays: dict[str, Array] = {}

    def store(array: Array, _: Place) -> dict[str, Any]:
        expect_storable(array)
        name = f"{len(arrays)}.npy"
        arrays[name] = array
        return {"file": name}

    content = flatten(value, store)
    write_container(file, {"format": FORMAT_VERSION, "content": content}, arrays)


def read(kind: type[T], file: BinaryIO, name: str, most_bytes: int = ANY_SIZE) -> T:
    """The value in an open file, which messages call `name`."""
    wanted = _in_words(kind.__name__)
    try:
        with reporting_damage(name, wanted):
            reader = ContainerReader(file, most_bytes)
            document = reader.document()
            version = document["format"]
            if version > FORMAT_VERSION:
                problem = f"has format {version}, from a newer fedsom. Upgrade fedsom to open it"
            elif (content := migrate(document["content"], version))["type"] != kind.__name__:
                problem = f"is a fedsom {_in_words(content['type'])}, not the {wanted} expected here"
            else:
                return cast(T, build(kind, content, _ArrayFetcher(reader)))
    except NewerFieldError as field:
        problem = f"was written by a newer version of fedsom, which added {field}. Upgrade fedsom to open it"
    raise FedsomError(f"{name} {problem}.")


@contextmanager
def open_for_reading(path: PathLike) -> Iterator[BinaryIO]:
    try:
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise FedsomError(f"Cannot read {path}: {error.strerror}.") from error


@contextmanager
def reporting_damage(name: str, kind: str) -> Iterator[None]:
    """Whatever goes wrong in reading a file, the file is to blame."""
    try:
        yield
    except _DAMAGE as error:
        raise FedsomError(f"{name} is damaged or is not a fedsom {kind} ({str(error)[:200]}).") from error


def expect_storable(array: Array) -> None:
    """Or the file could be written but never opened."""
    expect(array.dtype.kind in "biuf" and array.dtype.isnative, f"finite numbers, found {array.dtype}")
    is_mapped = not array.flags.writeable and array.nbytes >= MAPPED_ARRAY_BYTES  # it was checked when first saved
    if array.dtype.kind == "f" and array.size and not is_mapped:
        expect(np.isfinite(array.min()) and np.isfinite(array.max()), "finite numbers, found NaN or infinity")


def _in_words(type_name: str) -> str:
    """AtlasState is an "atlas", and SiteProfile a "site profile"."""
    letters = type_name[:40].removesuffix("State")
    return "".join(f" {letter.lower()}" if letter.isupper() else letter for letter in letters).strip()


class _ArrayFetcher:
    """Gives the arrays that a document names. A member serves one array, so a small file cannot fill the memory."""

    def __init__(self, reader: ContainerReader) -> None:
        self._reader = reader
        self._unread = set(reader.zip.namelist())

    def __call__(self, flat: dict[str, Any]) -> Array:
        if "file" in flat:
            return self._member(flat["file"])
        members = {name: self._member(name) for name in dict.fromkeys(name for name, _, _ in flat["pieces"])}
        pieces = [members[name][start:stop] for name, start, stop in flat["pieces"]]
        expect(sum(map(len, pieces)) <= sum(map(len, members.values())), "pieces that do not overlap")
        array = np.concatenate(pieces)
        release_pages()
        return array

    def _member(self, name: str) -> Array:
        self._unread.remove(name)
        member = self._reader.member(name)
        if member.is_checked:
            expect_storable(member.array)
        return member.array
