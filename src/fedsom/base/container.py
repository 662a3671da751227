"""The zip that holds one JSON document and its arrays.

A small file is read whole and checked. In a large one, the large arrays are mapped and read only where they are used.

A large file is changed by appending to it: the blocks of arrays that differ, a new document and a new directory.
No byte in use is ever overwritten, except the *committed length* near the start, which says where the zip ends. It is
set last, so a reader, a copy or a crash sees either the old zip or the new one.
"""

import io
import json
import math
import os
import struct
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.mapped import map_file, release_pages
from fedsom.base.matrices import Array

DOCUMENT = "fedsom.json"
MAPPED_FILE_BYTES = 2**26  # a smaller file is read and checked in under a tenth of a second
MAPPED_ARRAY_BYTES = 2**16  # smaller arrays tend to be structure, which is worth its checksum
_ALIGNMENT = 64  # a cache line, which vector loads should not straddle
_COPIED_BYTES = 2**26  # written at once
_UNPACKED_SLACK = 2**25  # a small zip that was packed again may shrink by more than half

# The committed length lies in an "extra field" of the first member, which other zip readers skip. 0 is the whole file.
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the member's name and extra fields
_EXTRA_HEADER = struct.Struct("<HH")  # the field's id and length
_ZIP64_EXTRA_BYTES = 20
_LENGTH_FIELD = _EXTRA_HEADER.pack(0x6673, 11) + bytes(3)  # the padding aligns the number, so it is written at once
_PADDING_ID = 0xD935  # as Android's zipalign marks its padding
_LENGTH = struct.Struct("<Q")
_LENGTH_AT = _LOCAL_HEADER.size + len(DOCUMENT) + len(_LENGTH_FIELD)


class Member(NamedTuple):
    array: Array
    is_checked: bool  # a mapped array has not been read, so neither its checksum nor its values are known to be good


class ContainerReader:
    """The committed zip of an open file."""

    def __init__(self, file: BinaryIO, max_bytes: int) -> None:
        self.size = committed_size(file)
        is_on_disk = not isinstance(file, io.BytesIO)
        self._mapping = map_file(file, self.size) if is_on_disk and self.size > MAPPED_FILE_BYTES else None
        self._file = file
        self.zip = zipfile.ZipFile(_Prefix(file, self.size))
        members = self.zip.infolist()
        unpacked = sum(member.file_size for member in members)
        _expect(max(self.size, unpacked) <= max_bytes, f"at most {max_bytes:,} bytes, but it is larger")
        # We write without compression, so contents far larger than the file are a zip bomb.
        is_bomb = unpacked > 2 * self.size + _UNPACKED_SLACK
        _expect(not is_bomb, "contents about as large as the file, but they unpack to far more")
        plain = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        _expect(all(member.compress_type in plain for member in members), "a plain zip")

    def document(self) -> Any:
        with self.zip.open(DOCUMENT) as member:
            return json.loads(member.read(self.zip.getinfo(DOCUMENT).file_size))

    def member(self, name: str) -> Member:
        info = self.zip.getinfo(name)
        with self.zip.open(name) as stream:
            np.lib.format.read_magic(stream)
            shape, is_column_major, dtype = np.lib.format.read_array_header_1_0(stream)
            header_bytes = stream.tell()
            _expect(dtype.kind in "biuf" and dtype.isnative and max(shape, default=0) < 2**40, "an array of numbers")
            _expect(math.prod(shape) * dtype.itemsize == info.file_size - header_bytes, "an array of its stated size")
            if self._mapping is not None and self._can_map(info) and not is_column_major:
                start = self._data_offset(info) + header_bytes
                return Member(np.frombuffer(self._mapping, dtype, math.prod(shape), start).reshape(shape), False)
            stream.seek(0)
            return Member(np.asarray(np.lib.format.read_array(stream, allow_pickle=False)), True)

    def verify(self) -> None:
        """Read every member, and raise if one differs from its checksum."""
        for name in self.zip.namelist():
            with self.zip.open(name) as stream:
                while stream.read(_COPIED_BYTES):
                    pass

    def _can_map(self, info: zipfile.ZipInfo) -> bool:
        """A file of format 1, or one that was packed again, has no aligned arrays."""
        is_plain = info.compress_type == zipfile.ZIP_STORED and info.file_size >= MAPPED_ARRAY_BYTES
        return is_plain and self._data_offset(info) % _ALIGNMENT == 0

    def _data_offset(self, info: zipfile.ZipInfo) -> int:
        self._file.seek(info.header_offset)
        name_bytes, extra_bytes = _LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))
        return int(info.header_offset + _LOCAL_HEADER.size + name_bytes + extra_bytes)


def write_container(file: BinaryIO, document: Any, arrays: Mapping[str, Array]) -> None:
    """A new zip. The same contents give the same bytes."""
    first = zipfile.ZipInfo(DOCUMENT)
    first.extra = _LENGTH_FIELD + _LENGTH.pack(0)
    with zipfile.ZipFile(file, "w") as container:
        container.writestr(first, _to_json(document))
        _write_arrays(container, arrays)


def append_to_container(
    file: BinaryIO, document: Any, arrays: Mapping[str, Array], kept: list[zipfile.ZipInfo]
) -> None:
    """Make the zip in `file` one of this document, these new arrays and the `kept` old members. Hold its lock."""
    size = committed_size(file)
    _commit(file, size)
    file.truncate(size)  # what a writer that was killed has left
    file.seek(size)
    with zipfile.ZipFile(file, "w") as container:
        container.filelist.extend(kept)
        container.writestr(zipfile.ZipInfo(DOCUMENT), _to_json(document))
        _write_arrays(container, arrays)
    _commit(file, file.tell())


def committed_size(file: BinaryIO) -> int:
    """Where the zip ends. The size is taken first: a writer sets the length before it lets the file grow."""
    size = file.seek(0, io.SEEK_END)
    if not can_append(file):
        return size
    (committed,) = _LENGTH.unpack(file.read(_LENGTH.size))
    _expect(committed <= file.seek(0, io.SEEK_END), "a whole file, but its end is missing")
    return int(committed or size)


def can_append(file: BinaryIO) -> bool:
    """Whether the file has a committed length. If so, it is the next thing to read."""
    file.seek(_LENGTH_AT - len(_LENGTH_FIELD))
    return file.read(len(_LENGTH_FIELD)) == _LENGTH_FIELD


def _commit(file: BinaryIO, size: int) -> None:
    """The bytes reach the disk before the length that makes them count."""
    file.flush()
    os.fsync(file.fileno())
    file.seek(_LENGTH_AT)
    file.write(_LENGTH.pack(size))
    file.flush()
    os.fsync(file.fileno())


def _to_json(document: Any) -> str:
    return json.dumps(document, allow_nan=False, separators=(",", ":"))


def _write_arrays(container: zipfile.ZipFile, arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        info = zipfile.ZipInfo(name)
        if array.nbytes >= MAPPED_ARRAY_BYTES // 2:  # with its header, it may be mapped
            headers = _LOCAL_HEADER.size + len(name) + _EXTRA_HEADER.size + _ZIP64_EXTRA_BYTES
            padding = -(container.start_dir + headers) % _ALIGNMENT
            info.extra = _EXTRA_HEADER.pack(_PADDING_ID, padding) + bytes(padding)
        with container.open(info, "w", force_zip64=True) as member:
            header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
            np.lib.format.write_array_header_1_0(member, header)  # whose length is a multiple of 64
            for block in _byte_blocks(array):
                member.write(block.data)
                release_pages()


def _byte_blocks(array: Array) -> Iterator[Array]:
    cells = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return (cells[start : start + _COPIED_BYTES] for start in range(0, len(cells), _COPIED_BYTES))


def _expect(condition: object, what: str) -> None:
    if not condition:
        raise FedsomError(f"expected {what}")


class _Prefix(io.RawIOBase):
    """The start of a file, as if nothing followed it."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._size = size

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            return self._file.seek(max(0, self._size + offset))
        return self._file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        remaining = max(0, self._size - self._file.tell())
        return self._file.read(remaining if size < 0 else min(size, remaining))
