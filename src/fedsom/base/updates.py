"""Saving a changed value over its large file by writing only what changed."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedsom.base import archive, container
from fedsom.base.container import ContainerReader, append_to_container, can_append
from fedsom.base.documents import Place, flatten
from fedsom.base.errors import FedsomError
from fedsom.base.mapped import release_pages
from fedsom.base.matrices import Array
from fedsom.base.migrations import FORMAT_VERSION

_MAX_WASTE = 0.15  # of the bytes in use; past it the file is written afresh
_BLOCK_BYTES = 2**18  # compared as one, and so the least that is written for one changed cell


class _Piece(NamedTuple):
    """Some consecutive entries, along the first axis, of a member of the zip."""

    member: str
    start: int
    stop: int


def save_changes(old: object, new: object, path: Path) -> None:
    """Make the file at `path`, from which `old` was read and whose lock is held, hold `new`.

    What `new` no longer has may stay in the file's unused bytes. To be rid of something, use `save_afresh`.
    """
    if not _append_changes(old, new, path):
        save_afresh(new, path)


def save_afresh(new: object, path: Path) -> None:
    """Replace the file that `new` was made from. Its mapped arrays are checked first, or damage would be copied."""
    if path.stat().st_size > container.MAPPED_FILE_BYTES:
        with archive.open_for_reading(path) as file, archive.reporting_damage(str(path), "atlas"):
            ContainerReader(file, archive.ANY_SIZE).verify()
    archive.save(new, path)


def _append_changes(old: object, new: object, path: Path) -> bool:
    """Whether it was worth appending, and so was done."""
    if path.stat().st_size <= container.MAPPED_FILE_BYTES:
        return False
    try:
        with path.open("r+b") as file:
            if not can_append(file):
                return False
            reader = ContainerReader(file, archive.ANY_SIZE)
            changes = _Changes(old, reader)
            document = {"format": FORMAT_VERSION, "content": flatten(new, changes.store)}
            size = reader.size + sum(array.nbytes for array in changes.new_arrays.values())
            if size > (1 + _MAX_WASTE) * changes.bytes_in_use:
                return False
            kept = [reader.zip.getinfo(name) for name in sorted(changes.kept_members)]
            append_to_container(file, document, changes.new_arrays, kept)
    except OSError as error:
        raise FedsomError(f"Cannot write {path}: {error.strerror}. Nothing was changed.") from error
    return True


class _Changes:
    """Decides for each array of the new value which of its blocks the file already has."""

    def __init__(self, old: object, reader: ContainerReader) -> None:
        self.new_arrays: dict[str, Array] = {}
        self.kept_members: set[str] = set()
        self.bytes_in_use = reader.zip.getinfo(container.DOCUMENT).file_size
        self._content = reader.document()["content"]
        self._prefix = f"{reader.size}-"  # the file only grows, so no earlier member has such a name
        self._old_arrays: dict[Place, Array] = {}
        flatten(old, self._remember)

    def store(self, array: Array, place: Place) -> dict[str, Any]:
        self.bytes_in_use += array.nbytes
        old = self._old_arrays.get(place)
        if (
            old is None
            or not array.ndim
            or not array.size
            or (old.dtype, old.shape[1:]) != (array.dtype, array.shape[1:])
        ):
            return {"file": self._add(array)}
        stored = self._stored_at(place)
        old_pieces = [_Piece(*piece) for piece in stored.get("pieces") or [(stored["file"], 0, len(old))]]
        if array is old:
            self.kept_members.update(piece.member for piece in old_pieces)
            return {key: item for key, item in stored.items() if key != "type"}

        pieces: list[_Piece] = []
        for start, stop, is_same in _compare(old, array):
            if is_same:
                pieces += _slice(old_pieces, start, stop)
            else:
                pieces.append(_Piece(self._add(array[start:stop]), 0, stop - start))
        release_pages()
        self.kept_members.update(piece.member for piece in pieces if piece.member not in self.new_arrays)
        if len(pieces) == 1 and pieces[0].member in self.new_arrays:
            return {"file": pieces[0].member}
        return {"pieces": pieces}

    def _remember(self, array: Array, place: Place) -> dict[str, Any]:
        if array.nbytes >= container.MAPPED_ARRAY_BYTES:  # smaller ones are simply written again
            self._old_arrays[place] = array
        return {}

    def _stored_at(self, place: Place) -> Any:
        stored = self._content
        for step in place:
            stored = stored[step]
        return stored

    def _add(self, array: Array) -> str:
        archive.expect_storable(array)
        name = f"{self._prefix}{len(self.new_arrays)}.npy"
        self.new_arrays[name] = array
        return name


def _compare(old: Array, new: Array) -> list[tuple[int, int, bool]]:
    """`new` in runs along its first axis: each one's start and stop, and whether `old` has the same there."""
    step = max(1, _BLOCK_BYTES * len(new) // new.nbytes)
    runs: list[tuple[int, int, bool]] = []
    for start in range(0, len(new), step):
        stop = min(start + step, len(new))
        is_same = np.array_equal(old[start:stop], new[start:stop])
        if runs and runs[-1][2] == is_same:
            start = runs.pop()[0]
        runs.append((start, stop, is_same))
    return runs


def _slice(pieces: list[_Piece], start: int, stop: int) -> list[_Piece]:
    """The pieces that make up entries `start` to `stop` of the array that `pieces` make."""
    wanted = []
    offset = 0
    for piece in pieces:
        length = piece.stop - piece.start
        first = max(start - offset, 0)
        last = min(stop - offset, length)
        if first < last:
            wanted.append(_Piece(piece.member, piece.start + first, piece.start + last))
        offset += length
    return wanted
