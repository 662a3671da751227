"""A site's own record of what it has released: on which terms, about which units, and the message itself.

It stays at the site. It holds hashes of units and rows, from which whoever can guess a row can confirm the guess.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from filelock import FileLock

from fedsom.base import archive
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Mask
from fedsom.federation.mechanism import Cost
from fedsom.federation.messages import SiteProfile, Summary
from fedsom.federation.terms import Terms
from fedsom.federation.units import TooFewUnitsError, Units
from fedsom.tables.hashing import Hashes
from fedsom.tables.options import ColumnOptions, Reading

M = TypeVar("M", SiteProfile, Summary)

FOLDER_VARIABLE = "FEDSOM_RECORDS"
_SAME_TABLE = 0.9  # under another site's name, rows count as released only if this share of them is the same


@dataclass(frozen=True)
class Settings:
    """What a site said when it made a release."""

    terms: Terms
    options: ColumnOptions  # its `unit` is settled
    reading: Reading
    where: tuple[str, ...]


@dataclass(frozen=True)
class Release:
    site: str
    is_summary: bool
    settings: Settings
    request: str  # a digest of the rows and all else that was asked; the same request gets the same answer
    files: tuple[str, ...]
    columns: tuple[str, ...]
    marks: Hashes  # see `Units.marks`
    cost: Cost | None  # None without noise
    batch: int = 0
    refusal: str | None = None  # why there is no message
    used: float = 0.0  # when it was last asked for, in seconds since 1970


def records_folder() -> Path:
    """Where the record is kept. It is state in the sense of the XDG folders: no cache, and nothing to share."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(os.environ.get(FOLDER_VARIABLE) or Path(state) / "fedsom" / "records")


@contextmanager
def open_record() -> Iterator["Record"]:
    """The record, locked so that two processes cannot both make a first release."""
    folder = records_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(folder / "lock").acquire()
    except OSError as error:
        raise FedsomError(
            f"Cannot keep the site's record in {folder}: {error.strerror}. Set {FOLDER_VARIABLE} to a lasting folder."
        ) from error
    with lock:
        yield Record(folder)


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._entries = {path.stem: archive.load(Release, path) for path in folder.glob("*.release")}

    @property
    def releases(self) -> list[Release]:
        """Those that gave a message, the last used first."""
        made = (release for release in self._entries.values() if release.refusal is None)
        return sorted(made, key=lambda release: -release.used)

    def answer_again(self, kind: type[M], asked: Release) -> M | None:
        """The latest answer to the same request, if there is one. If it was a refusal, that is raised again."""
        same = [name for name, release in self._entries.items() if release.request == asked.request]
        if not same:
            return None
        name = max(same, key=lambda name: self._entries[name].used)
        release = self._entries[name]
        if release.refusal is not None:
            raise TooFewUnitsError(release.refusal)
        self._write(name, replace(release, site=asked.site, settings=asked.settings, files=asked.files))
        return replace(archive.load(kind, self.folder / f"{name}.message"), site=asked.site)

    def make(self, release: Release, make_message: Callable[[], M]) -> M:
        """A new message. It is on record before it is returned, and so is a refusal that the noise decided."""
        name = f"{time.time_ns()}-{release.request}"
        try:
            message = make_message()
        except TooFewUnitsError as error:
            self._write(name, replace(release, refusal=str(error), marks=release.marks[:0]))
            raise
        message.save(self.folder / f"{name}.message")
        self._write(name, release)
        return message

    def about(self, units: Units, site: str) -> list[tuple[Release, Mask]]:
        """The releases that were about some of these rows, each with those rows.

        Two sites on one machine may have a few equal rows by chance, or number their units alike.
        """
        found = []
        distinct = np.unique(units.contents)
        for release in self.releases:
            if release.site == site or np.isin(distinct, release.marks).mean() > _SAME_TABLE:
                rows = units.among(release.marks)
                if rows.any():
                    found.append((release, rows))
        return found

    def _write(self, name: str, release: Release) -> None:
        self._entries[name] = replace(release, used=time.time())
        archive.save(self._entries[name], self.folder / f"{name}.release")


def total_cost(earlier: Sequence[tuple[Release, Mask]]) -> Cost | None:
    """What the unit that has spent most has spent. None if some release had no noise."""
    rho = np.zeros(1)
    threshold_delta = np.zeros(1)
    for release, rows in earlier:
        if release.cost is None:
            return None
        rho = rho + release.cost.rho * rows
        threshold_delta = threshold_delta + release.cost.threshold_delta * rows
    return Cost(float(rho.max()), float(threshold_delta.max()))
