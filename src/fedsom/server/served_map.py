"""The map that is being served. Its file is only read, and read again whenever it has changed."""

import hashlib
import threading
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from fedsom.atlas.estimator import Atlas, load
from fedsom.base.errors import FedsomError
from fedsom.base.progress import log
from fedsom.model.file import Version, file_version
from fedsom.tables.schema import Schema
from fedsom.viz.note_taking import collecting_notes
from fedsom.viz.served import ServedExplorer

_WARM_UP_SAMPLE = b"MZ, and then no program at all."


@dataclass(frozen=True)
class Snapshot:
    """One version of the map. A request keeps to the one that it began with."""

    version: Version
    tag: str  # the version in a few letters
    atlas: Atlas
    explorer: ServedExplorer

    @property
    def schema(self) -> Schema:
        return self.atlas.state_.pipeline.schema


class ServedMap:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._loading = threading.Lock()
        self._snapshot = _open_snapshot(self._path)

    def current(self) -> Snapshot:
        """The map as its file now holds it. While that cannot be read, nothing is answered from an older one."""
        try:
            if file_version(self._path) != self._snapshot.version:
                self._load_again()
        except (FedsomError, OSError) as error:
            reason = "The map's file is gone or damaged. The service answers again as soon as it can be read."
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, reason) from error
        return self._snapshot

    def _load_again(self) -> None:
        with self._loading:
            if file_version(self._path) != self._snapshot.version:  # unless another thread just has
                self._snapshot = _open_snapshot(self._path)
                log.info(f"The map has changed, and now has {self._snapshot.atlas.state_.n_rows:,} rows.")


def _open_snapshot(path: Path) -> Snapshot:
    version = file_version(path)  # first, so that a change during the read is noticed by the next request
    atlas = load(path)
    atlas.overview()  # which learns the verdicts of a file that has none yet
    _warm_up(atlas)
    tag = hashlib.sha256(repr(version).encode()).hexdigest()[:16]
    return Snapshot(version, tag, atlas, ServedExplorer(atlas.state_, path.stem, tag))


def _warm_up(atlas: Atlas) -> None:
    """Place a made-up row, so that no request waits for kernels to load or for a worker to start."""
    schema = atlas.state_.pipeline.schema
    blank_row = dict.fromkeys((*schema.columns, *schema.set_columns))
    with collecting_notes(), suppress(FedsomError):
        atlas.place(_WARM_UP_SAMPLE if schema.extractors else [blank_row])


async def _served_map(request: Request) -> ServedMap:
    served: ServedMap = request.app.state.served_map
    return served


Served = Annotated[ServedMap, Depends(_served_map)]
