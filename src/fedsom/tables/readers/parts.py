"""The parts of a table that lie in files: a file or a span of one, an archive, or samples."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pyarrow as pa

from fedsom.base.errors import FedsomError, listing
from fedsom.base.lazy import table_format_plugins
from fedsom.tables.options import Reading
from fedsom.tables.readers.containers import POSSIBLE, STATED, archive_members, table_likelihood
from fedsom.tables.readers.formats import find_format
from fedsom.tables.readers.part import File, FileChunk, Part, Stamp, name_of
from fedsom.tables.readers.source import Source, open_source

UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    NotImplementedError,  # a zip file with a compression that Python lacks
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    pa.ArrowException,
)
_MAX_KEPT_SAMPLES = 100_000  # about 1 GB of rows; more are extracted again on each pass


@dataclass(frozen=True)
class FilePart(Part):
    file: File
    stamps: tuple[Stamp, ...]
    span: range | None = None
    constants: dict[str, str] = field(default_factory=dict)
    member: str | None = None  # not that of the reading, which may have chosen this file in its folder

    def read(self, reading: Reading) -> Iterator[FileChunk]:
        reading = replace(reading, member=self.member)
        place = name_of(self.file)
        if self.span is not None and self.span.start:
            place += f", counting from position {self.span.start:,}"
        with explain_errors(place), open_source(self.file) as source:
            source.span = self.span
            source.constants = self.constants
            for chunk in find_format(source, reading).read(source, reading):
                yield FileChunk(name_of(self.file), chunk)

    def count(self, reading: Reading) -> int:
        reading = replace(reading, member=self.member)
        with explain_errors(name_of(self.file)), open_source(self.file) as source:
            source.span = self.span
            count = find_format(source, reading).count
            n_rows = None if count is None else count(source, reading)
        return super().count(reading) if n_rows is None else n_rows


@dataclass(frozen=True)
class ArchivePart(Part):
    """A tar archive can only be read from its start, so an archive is one part, and its tables are found on the way."""

    file: File
    stamps: tuple[Stamp, ...]
    member: str | None = None

    def read(self, reading: Reading) -> Iterator[FileChunk]:
        for wanted in (STATED, POSSIBLE):
            skipped: list[str] = []
            latest = None
            for found in self._read_members(reading, wanted, skipped):
                if latest is not None:
                    yield latest
                latest = found
            if latest is not None:
                notes = (*latest.chunk.notes, *skipped_note(name_of(self.file), skipped))
                yield FileChunk(latest.file, replace(latest.chunk, notes=notes))
                return
        raise FedsomError(no_table_message(name_of(self.file), skipped, self.member))

    def _read_members(self, reading: Reading, wanted: str, skipped: list[str]) -> Iterator[FileChunk]:
        """The chunks of the members with this likelihood. The names of the others are added to `skipped`."""
        within = replace(reading, member=None)
        for member in self._members():
            name = f"{member.name} in {name_of(self.file)}"
            with explain_errors(name):
                is_chosen = self.member is not None or table_likelihood(member) == wanted
                if member.is_blank or not is_chosen:
                    skipped.append(member.name)
                    continue
                for chunk in find_format(member, within).read(member, within):
                    yield FileChunk(name, chunk)

    def _members(self) -> Iterator[Source]:
        with explain_errors(name_of(self.file)), open_source(self.file) as archive:
            yield from archive_members(archive, self.member)


@dataclass(frozen=True)
class SamplesPart(Part):
    """Files that a plugin makes a row of each. That is slow, so the rows of a whole pass are kept for the next."""

    samples: Sequence[File]
    stamps: tuple[Stamp, ...] = ()
    _kept: dict[tuple[str, ...], list[FileChunk]] = field(default_factory=dict)  # by the names that a map expects

    def read(self, reading: Reading) -> Iterator[FileChunk]:
        if reading.known in self._kept:
            yield from self._kept[reading.known]
            return
        name = name_of(self.samples[0])
        is_kept = len(self.samples) <= _MAX_KEPT_SAMPLES
        found = []
        for chunk in table_format_plugins()[0].read_files(self.samples, reading):
            if is_kept:
                found.append(FileChunk(name, chunk))
            yield FileChunk(name, chunk)
        if is_kept:
            self._kept[reading.known] = found


@contextmanager
def explain_errors(place: str) -> Iterator[None]:
    """Turn what libraries raise for a bad file into one message that names it."""
    try:
        yield
    except UnicodeError as error:
        raise FedsomError(f"Cannot read {place}: it is not all in one encoding. Name its --encoding.") from error
    except FedsomError as error:
        raise FedsomError(f"Cannot read {place}. {error}") from error
    except UNREADABLE as error:
        reason = getattr(error, "strerror", None) or f"It is damaged or misnamed ({str(error)[:200]})."
        raise FedsomError(f"Cannot read {place}. {reason}") from error


def skipped_note(container: str, names: Sequence[str]) -> list[str]:
    if not names:
        return []
    return [f"{container}: skipped {listing(names)}, as empty or no table. To choose its files, use --member."]


def no_table_message(container: str, names: Sequence[str], pattern: str | None) -> str:
    if pattern is not None and not names:
        return f"{container} holds no file that matches --member {pattern}."
    if not names:
        return f"{container} holds no table with rows."
    return f"{container} holds no table with rows, only {listing(names)}. Samples must be unpacked, to be placed."
