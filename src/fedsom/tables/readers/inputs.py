"""What a table is read from: files, or rows and bytes in memory."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from fedsom.base.errors import FedsomError
from fedsom.tables.options import Reading
from fedsom.tables.readers.memory import NAME, MemoryPart
from fedsom.tables.readers.part import File, Part, name_of


class Plan(NamedTuple):
    parts: tuple[Part, ...]
    notes: tuple[str, ...] = ()  # on files that are no part


@dataclass(frozen=True, eq=False)
class Input:
    """Files are looked at when the parts are first needed, since what they are depends on how they are to be read."""

    name: str
    files: tuple[File, ...] = ()
    parts: tuple[Part, ...] = ()  # if they are not those of the files
    split: bool = False  # whether large files are cut into parts for a cluster
    _plans: dict[Reading, Plan] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, source: Any) -> "Input":
        """From a path or bytes, a list of either, or rows in memory."""
        items = source if isinstance(source, list | tuple) else [source]
        if items and all(isinstance(item, str | os.PathLike) for item in items):
            paths = tuple(map(Path, items))
            for path in paths:
                _check_path(path)
            more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
            return cls(f"{items[0]}{more}", paths)
        if items and all(isinstance(item, bytes | bytearray | memoryview) for item in items):
            contents = tuple(map(bytes, items))
            return cls(name_of(contents[0]), contents)
        return cls(NAME, parts=(MemoryPart(source),))

    def plan(self, reading: Reading) -> Plan:
        if self.parts:
            return Plan(self.parts)
        from fedsom.tables.readers.planning import plan_parts

        deciding = Reading(records=reading.records, member=reading.member, width=reading.width)
        if deciding not in self._plans:
            self._plans[deciding] = Plan(*plan_parts(self.files, deciding, self.split))
        return self._plans[deciding]


def _check_path(path: Path) -> None:
    if not path.is_file() and not path.is_dir():
        reason = "is not a regular file" if path.exists() else "does not exist"
        raise FedsomError(f"{path} {reason}. Name a table, such as a CSV file.")
    if path.suffix.lower() == ".fsom":
        raise FedsomError(f"{path} is a map, where a table is expected. Check the order of the arguments.")
