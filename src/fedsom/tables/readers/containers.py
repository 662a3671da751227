"""Folders and archives: their files, and which of those are the table."""

import fnmatch
import os
import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from fedsom.base.errors import FedsomError
from fedsom.tables.readers.formats import RAW, is_sample, stated_format
from fedsom.tables.readers.source import Source
from fedsom.tables.readers.unreadable import refusal

STATED, POSSIBLE, NO_TABLE = "stated", "possible", "no table"
_HOUSEKEEPING = re.compile(r"(^|/)(\.[^./]|__MACOSX/|_(SUCCESS|(common_)?metadata|delta_log/|committed|started))")
_DOCUMENT = re.compile(r"^(readme|licen[cs]e|changelog|citation|index$)|\.(md|rst|names|py|sh|ipynb)$", re.IGNORECASE)
_DRAFT = re.compile(r"\..*\.[0-9a-f]{8}\.part")  # an output that fedsom is still writing
_TAR_MAGIC = slice(257, 262)
_ENCRYPTED = 1  # among the flags of a zip member
_HIVE_BLANK = "__HIVE_DEFAULT_PARTITION__"


def table_likelihood(source: Source) -> str:
    """`STATED` if its content or name says a format, `POSSIBLE` for other text or raw numbers, else `NO_TABLE`.

    A folder or archive is its `STATED` files or, if it has none, its `POSSIBLE` ones.
    """
    if stated_format(source) is not None:
        return STATED
    if is_archive(source) or is_sample(source) or refusal(source) is not None or _DOCUMENT.search(source.file_name):
        return NO_TABLE
    return NO_TABLE if source.is_binary and not RAW.recognizes(source) else POSSIBLE


def is_wanted(name: str, pattern: str | None) -> bool:
    """Whether a file, by its path within a folder or archive, matches `--member`, or else is not housekeeping."""
    if pattern is None:
        return _HOUSEKEEPING.search(name) is None
    candidates = (name, name.removeprefix("./"), PurePosixPath(name).name)
    return any(candidate == pattern or fnmatch.fnmatchcase(candidate, pattern) for candidate in candidates)


def files_in(folder: Path) -> list[Path]:
    """The regular files at any depth, by name, with part-2 before part-10. Links to folders are not followed."""

    def refuse(error: OSError) -> None:
        raise FedsomError(f"Cannot read {error.filename}. {error.strerror}.")

    paths = [Path(parent, name) for parent, _, names in os.walk(folder, onerror=refuse) for name in names]
    files = [path for path in paths if path.is_file() and not _DRAFT.fullmatch(path.name)]
    return sorted(files, key=_natural_order)


def partition_columns(relative: Path) -> dict[str, str]:
    """The columns that folders such as `family=zbot` state."""
    columns = {}
    for folder in relative.parent.parts:
        name, equals, value = folder.partition("=")
        if equals:
            columns[unquote(name)] = "" if value == _HIVE_BLANK else unquote(value)
    return columns


def is_archive(source: Source) -> bool:
    """Whether it is a tar or zip file, and not a format that is built on zip."""
    if source.head[_TAR_MAGIC] == b"ustar" and source.is_binary:
        return True
    return bool(source.zip_names) and stated_format(source) is None and refusal(source) is None


def archive_members(archive: Source, pattern: str | None) -> Iterator[Source]:
    """In their stored order. Each can be read only until the next is asked for."""
    if archive.zip_names:
        with zipfile.ZipFile(archive.seekable()) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir() and is_wanted(entry.filename, pattern):
                    if entry.flag_bits & _ENCRYPTED:
                        raise FedsomError("It is a zip file with a password. Unpack it first.")
                    with zipped.open(entry) as stream:
                        yield Source(entry.filename, stream)
        return
    with archive.stream() as file, tarfile.open(fileobj=file, mode="r|", bufsize=2**16) as tar:
        for member in tar:
            content = tar.extractfile(member) if member.isfile() and is_wanted(member.name, pattern) else None
            if content is not None:
                yield Source(member.name, content)


def _natural_order(path: Path) -> list[str]:
    """Hashes keep their plain order, since only short runs of digits after a mark count as numbers."""
    return [re.sub(r"(?<![^\W_])\d{1,9}(?![^\W_])", lambda digits: digits[0].zfill(9), part) for part in path.parts]
