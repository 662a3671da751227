"""One file, on disk or in an archive, with its compression undone."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any, TextIO

import charset_normalizer
import pyarrow as pa

from fedsom.base.errors import FedsomError
from fedsom.tables.readers.part import File, name_of

HEAD_BYTES = 2**16  # enough to tell formats apart, and little to read of each file in a large folder
ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_ENCODING_SAMPLE_BYTES = 2**24
_MAX_UNPACKED_BYTES = 2**31  # of a packed file that its format's library needs in one piece
_BUFFER_BYTES = 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # each accepts less than the next, so the first that fits is right
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_COMPRESSION_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".lz4", ".snappy")
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[Any], Any]] = {
    (b"\x1f\x8b\x08",): gzip.open,
    tuple(b"BZh%d%s" % (level, first) for level in range(1, 10) for first in (b"1AY&SY", b"\x17rE8P")): bz2.open,
    (b"\xfd7zXZ\x00",): lzma.open,
    (b"\x28\xb5\x2f\xfd",): lambda stream: pa.CompressedInputStream(stream, "zstd"),
    (b"\x04\x22\x4d\x18",): lambda stream: pa.CompressedInputStream(stream, "lz4"),
}


class Source:
    """Its start can be looked at again and again, but all of it can be read only once, as in a tar archive.

    `path` is set if the bytes lie on disk just as they are read. `span` is the share of the file to read, in the
    format's own unit: bytes of text, rows of an array, or row groups. `constants` are columns that its folders state.
    """

    def __init__(self, name: str, stream: IO[bytes], path: Path | None = None) -> None:
        self.name = name
        self.path = path
        self.is_compressed = False
        self.span: range | None = None
        self.constants: dict[str, str] = {}
        self._stream = _Lookahead(stream)
        for magic, decompress in _DECOMPRESSORS.items():
            if self._stream.peek(16).startswith(magic):
                self._stream = _Lookahead(decompress(io.BufferedReader(self._stream, _BUFFER_BYTES)))
                self.path = None
                self.is_compressed = True
                break
        self.head = self._stream.peek(HEAD_BYTES)

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.name).name

    @property
    def suffix(self) -> str:
        """The ending that says the format, in lower case: `.csv` for `a.CSV.gz`."""
        name = PurePosixPath(self.name.lower())
        return PurePosixPath(name.stem).suffix if name.suffix in _COMPRESSION_SUFFIXES else name.suffix

    @cached_property
    def text_head(self) -> str:
        return self.peek_text(HEAD_BYTES)

    @property
    def head_lines(self) -> list[str]:
        """The lines of the head that are not blank, without one that the head cuts short."""
        lines = self.text_head.split("\n")
        if len(self.head) == HEAD_BYTES and len(lines) > 1:
            lines.pop()
        return [line for line in lines if line.strip()]

    @property
    def is_blank(self) -> bool:
        return len(self.head) < HEAD_BYTES and not self.text_head.strip()

    @property
    def is_binary(self) -> bool:
        return b"\0" in self.head and not self.head.startswith(_UTF_16_MARKS)

    @property
    def starts_midway(self) -> bool:
        return self.span is not None and self.span.start > 0

    @property
    def stops_midway(self) -> bool:
        """Whether text follows the bytes of its span."""
        return self.span is not None and self.path is not None and self.span.stop < self.path.stat().st_size

    @cached_property
    def zip_names(self) -> list[str]:
        """The members, if it is a zip file."""
        if not self.head.startswith(ZIP_MAGIC):
            return []
        with zipfile.ZipFile(self.seekable()) as archive:
            return archive.namelist()

    def peek_text(self, n_bytes: int) -> str:
        """The start, decoded well enough to know a format by."""
        encoding = "utf_16" if self.head.startswith(_UTF_16_MARKS) else "utf_8_sig"
        start = self.head if n_bytes == HEAD_BYTES else self._stream.peek(n_bytes)
        return start.decode(encoding, "replace").replace("\r\n", "\n").replace("\r", "\n")

    def stream(self) -> IO[bytes]:
        """All bytes. It can seek if the source has a path."""
        if self.path is not None:
            return self.path.open("rb")
        return io.BufferedReader(self._stream, _BUFFER_BYTES)

    def seekable(self) -> Path | io.BytesIO:
        """For libraries that jump about in a file. A packed one is unpacked into memory."""
        return self.path or io.BytesIO(self._unpacked)

    def text(self, encoding: str | None) -> TextIO:
        """The text of the span, with every kind of line end read as a newline."""
        encoding = encoding or _detect_encoding(self._stream.peek(_ENCODING_SAMPLE_BYTES))
        stream = self.stream()
        if self.span is not None:
            stream.seek(self.span.start)
            stream = io.BufferedReader(_Limited(stream, len(self.span)), _BUFFER_BYTES)
        is_utf_8 = codecs.lookup(encoding).name == "utf-8"
        return io.TextIOWrapper(stream, "utf_8_sig" if is_utf_8 else encoding)

    @cached_property
    def _unpacked(self) -> bytes:
        content = io.BytesIO()
        while block := self._stream.read(_BUFFER_BYTES):
            content.write(block)
            if content.tell() > _MAX_UNPACKED_BYTES:
                raise FedsomError(f"It unpacks to more than {_MAX_UNPACKED_BYTES >> 30} GB. Unpack it first.")
        return content.getvalue()


@contextmanager
def open_source(file: File) -> Iterator[Source]:
    if isinstance(file, bytes):
        yield Source(name_of(file), io.BytesIO(file))
        return
    with file.open("rb") as stream:
        yield Source(file.as_posix(), stream, file)


def _detect_encoding(sample: bytes) -> str:
    if len(sample) == _ENCODING_SAMPLE_BYTES:
        # End on a whole character: after a line, and after an even number of bytes for UTF-16.
        end = sample.rfind(b"\n") + 1
        sample = sample[: end - end % 2] or sample
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1)
    possible = {name for match in matches for name in match.could_be_from_charset}
    if not possible:
        raise FedsomError("It is not a table that fedsom can read. If it is text, name its --encoding.")
    return min(possible, key=_ENCODINGS.index)


class _Lookahead(io.RawIOBase):
    """A stream that holds on to what was peeked at until it is read."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._held = bytearray()

    def peek(self, n_bytes: int) -> bytes:
        while len(self._held) < n_bytes and (more := self._stream.read(n_bytes - len(self._held))):
            self._held += more
        return bytes(memoryview(self._held)[:n_bytes])

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._held:
            data = bytes(self._held[: len(buffer)])
            del self._held[: len(data)]
        else:
            data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class _Limited(io.RawIOBase):
    """The next `n_bytes` of a stream, which is closed with it."""

    def __init__(self, stream: IO[bytes], n_bytes: int) -> None:
        self._stream = stream
        self._left = n_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(min(len(buffer), self._left))
        self._left -= len(data)
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._stream.close()
        super().close()
