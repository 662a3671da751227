"""A file, compressed or not, as text."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path
from typing import IO, Any, TextIO

import charset_normalizer
import pyarrow as pa

from fedsom.base.errors import FedsomError

_SAMPLE_BYTES = 2**24
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # each accepts less than the next, so the first that fits is right


def _open_zip(path: Path) -> IO[bytes]:
    archive = zipfile.ZipFile(path)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise FedsomError(f"It holds {len(names)} files. Unpack it, and name the table.")
    return archive.open(names[0])


DECOMPRESSORS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: io.BufferedReader(pa.CompressedInputStream(str(path), "zstd")),
    ".zip": _open_zip,
}


def open_text(path: Path, encoding: str | None) -> TextIO:
    """With every kind of line end read as a newline."""
    opener = DECOMPRESSORS.get(path.suffix.lower(), lambda path: path.open("rb"))
    if encoding is None:
        with opener(path) as file:
            sample = file.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES:  # end on a whole character
            sample = sample[: (sample.rfind(b"\n") + 1) & ~1 or None]
        matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1)
        possible = {name for match in matches for name in match.could_be_from_charset}
        if not possible:
            raise FedsomError("It is not a table that fedsom can read. If it is text, name its --encoding.")
        encoding = min(possible, key=_ENCODINGS.index)
    return io.TextIOWrapper(opener(path), "utf_8_sig" if encoding in ("utf_8", "utf-8") else encoding)
