"""From the paths that a user names to the parts of a table."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from fedsom.base.errors import FedsomError, listing
from fedsom.tables.options import Reading
from fedsom.tables.readers import containers
from fedsom.tables.readers.containers import NO_TABLE, POSSIBLE, STATED
from fedsom.tables.readers.formats import PARQUET, find_format, is_sample
from fedsom.tables.readers.json_document import starts_with_file_record
from fedsom.tables.readers.part import File, Part, name_of, stamps_of
from fedsom.tables.readers.parts import (
    UNREADABLE,
    ArchivePart,
    FilePart,
    SamplesPart,
    explain_errors,
    no_table_message,
    skipped_note,
)
from fedsom.tables.readers.source import open_source

# Even for a map of file records, a file that is named so is meant as a table. Workbooks and JSON may well be samples.
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".feather", ".npy", ".npz", ".arff")
_MEMBERS_TRIED = 20  # to see whether an archive holds records


@dataclass
class _Plan:
    reading: Reading
    split: bool
    entries: list[Part | File] = field(default_factory=list)  # a file stands for a sample
    notes: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)

    def add_named(self, file: File) -> None:
        if isinstance(file, Path) and file.is_dir():
            self._add_folder(file)
        elif self._is_named_sample(file):
            self.entries.append(file)
        else:
            self._add_table(file, {}, self.reading.member)

    def parts(self) -> tuple[Part, ...]:
        """Samples that follow each other are one part."""
        parts: list[Part] = []
        for are_parts, entries in groupby(self.entries, lambda entry: isinstance(entry, Part)):
            if are_parts:
                parts += [entry for entry in entries if isinstance(entry, Part)]
            else:
                samples = [entry for entry in entries if not isinstance(entry, Part)]
                parts.append(SamplesPart(samples, stamps_of(samples)))
        return tuple(parts)

    def _is_named_sample(self, file: File) -> bool:
        if not self.reading.records:
            return self.reading.width is None and _is_claimed(file)
        return _is_claimed(file) if _is_named_table(file) else not _holds_records(file)

    def _add_folder(self, folder: Path) -> None:
        """It is samples if it holds any. For a map of file records, it is samples unless it holds records."""
        pattern = self.reading.member
        everything = containers.files_in(folder)
        wanted = [path for path in everything if containers.is_wanted(path.relative_to(folder).as_posix(), pattern)]
        samples = everything if pattern is None else wanted
        if self.reading.records:
            tables = [] if any(map(_is_claimed, samples)) else [path for path in wanted if _holds_records(path)]
        else:
            tables = [] if any(map(_is_program, samples)) else self._tables_among(wanted)
        if tables:
            for path in tables:
                self._add_table(path, containers.partition_columns(path.relative_to(folder)), None)
            self.notes += skipped_note(str(folder), [path.name for path in sorted(set(wanted).difference(tables))])
        elif samples and (self.reading.records or any(map(_is_claimed, samples))):
            self.entries += samples
            if named_tables := [path.name for path in samples if _is_named_table(path)]:
                self.notes.append(f"{folder} is read as samples, and so are {listing(named_tables)} in it.")
        else:
            raise FedsomError(no_table_message(str(folder), [path.name for path in wanted], pattern))

    def _tables_among(self, paths: list[Path]) -> list[Path]:
        likelihoods = {path: _likelihood(path) for path in paths}
        if self.reading.member is not None:
            return [path for path in paths if likelihoods[path] != NO_TABLE]
        best = STATED if STATED in likelihoods.values() else POSSIBLE
        return [path for path in paths if likelihoods[path] == best]

    def _add_table(self, file: File, constants: dict[str, str], member: str | None) -> None:
        stamps = stamps_of([file])
        with explain_errors(name_of(file)), open_source(file) as source:
            if source.is_blank:
                self.empty.append(name_of(file))
                return
            if containers.is_archive(source):
                self.entries.append(ArchivePart(file, stamps, member))
                return
            found = find_format(source, self.reading)
            # Row groups cost nothing to read apart. Other files are cut only for a cluster.
            is_cut = self.split or found is PARQUET
            spans: Sequence[range | None] = found.spans(source, self.reading) if found.spans and is_cut else []
        self.entries += [FilePart(file, stamps, span, constants, member) for span in spans or [None]]


def plan_parts(files: Sequence[File], reading: Reading, split: bool) -> tuple[tuple[Part, ...], tuple[str, ...]]:
    """The parts, and notes on the files that are none. With `split`, a large file is several parts."""
    plan = _Plan(reading, split)
    for file in files:
        plan.add_named(file)
    if not plan.entries:
        raise FedsomError(f"Cannot read {plan.empty[0]}. It is empty.")
    return plan.parts(), (*plan.notes, *(f"{name} is empty, so it adds no rows." for name in plan.empty))


def _is_named_table(file: File) -> bool:
    """By its ending, or by the one before, as in rows.csv.gz."""
    return isinstance(file, Path) and any(suffix.lower() in _TABLE_SUFFIXES for suffix in file.suffixes[-2:])


def _is_claimed(file: File) -> bool:
    with suppress(*UNREADABLE), open_source(file) as source:
        return not source.is_compressed and is_sample(source) and not containers.is_archive(source)
    return False


def _is_program(path: Path) -> bool:
    """Whether it is a sample that would not lie beside a table, as a script or a paper may."""
    with suppress(*UNREADABLE), open_source(path) as source:
        return source.is_binary and not source.head.startswith(b"%PDF") and _is_claimed(path)
    return False


def _holds_records(file: File) -> bool:
    """Whether it is JSON of file records, or an archive on disk with some among its first members."""
    with suppress(*UNREADABLE), open_source(file) as source:
        if isinstance(file, bytes) or not containers.is_archive(source):
            return starts_with_file_record(source)
        members = zip(range(_MEMBERS_TRIED), containers.archive_members(source, None), strict=False)
        return any(starts_with_file_record(member) for _, member in members)
    return False


def _likelihood(path: Path) -> str:
    with explain_errors(str(path)), open_source(path) as source:
        if containers.is_archive(source):
            return POSSIBLE
        return containers.table_likelihood(source)
