"""Ids as packed bytes, so that millions of them are stored, opened and searched without becoming Python strings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fedsom.base.archive import expect
from fedsom.base.errors import FedsomError
from fedsom.base.mapped import release_pages
from fedsom.base.matrices import Indices, Mask
from fedsom.tables.categorical import Categorical

_PART_IDS = 2**20  # parts are joined up to this size: few enough to loop over, and small enough to write again
_ENDING_BYTES = 4
_LOWER_CASE = np.frombuffer(bytes(range(256)).lower(), np.uint8)


@dataclass(frozen=True)
class PackedIds:
    """Ids end to end in UTF-8; a blank one is empty. The arrays may be mapped and unchecked, so reads are clipped."""

    data: NDArray[np.uint8]
    offsets: Indices  # (ids + 1,) where each starts
    endings: NDArray[np.uint32]  # (ids,) each one's last bytes, so that a search reads few of the ids themselves

    def __post_init__(self) -> None:
        expect(self.data.dtype == np.uint8 and self.data.ndim == self.endings.ndim == 1, "ids as bytes")
        expect(self.offsets.dtype.kind == "i" and self.offsets.shape == (len(self) + 1,), "a start for each id")

    def __len__(self) -> int:
        return len(self.endings)

    @classmethod
    def of_bytes(cls, data: NDArray[np.uint8], lengths: Indices) -> "PackedIds":
        offsets: Indices = np.zeros(len(lengths) + 1, np.int32 if len(data) < 2**31 else np.int64)
        np.cumsum(lengths, out=offsets[1:])
        endings = np.zeros(len(lengths), np.uint32)
        for back in range(1, _ENDING_BYTES + 1) if len(data) else ():
            byte = np.where(lengths >= back, data.take(offsets[1:] - back, mode="clip"), 0)
            endings = endings << 8 | byte
        return cls(data, offsets, endings)

    @classmethod
    def of(cls, texts: Sequence[str]) -> "PackedIds":
        joined = "".join(texts)
        sized = texts if joined.isascii() else [_encode(text) for text in texts]
        lengths = np.fromiter(map(len, sized), np.int64, len(texts))
        return cls.of_bytes(np.frombuffer(_encode(joined), np.uint8), lengths)

    @classmethod
    def joined(cls, parts: Sequence["PackedIds"]) -> "PackedIds":
        if len(parts) == 1:
            return parts[0]
        data = np.concatenate([part.data for part in parts])
        return cls.of_bytes(data, np.concatenate([np.diff(part.offsets) for part in parts]))

    def texts(self, at: Indices) -> list[str]:
        view = self.data.data
        bounds = zip(self.offsets[at].tolist(), self.offsets[at + 1].tolist(), strict=True)
        return [str(view[start:stop], "utf-8", "replace") for start, stop in bounds]

    def subset(self, kept: Mask) -> "PackedIds":
        return self if kept.all() else PackedIds.of(self.texts(np.flatnonzero(kept)))

    def equal_to(self, text: str) -> Indices:
        wanted = PackedIds.of([text])
        candidates = np.flatnonzero(self.endings == wanted.endings[0])
        candidates = candidates[self.offsets[candidates + 1] - self.offsets[candidates] == len(wanted.data)]
        return self._starting_with(candidates, wanted.data, np.arange(256))

    def starting_with(self, text: str) -> Indices:
        """In upper or lower case."""
        wanted = np.frombuffer(_encode(text), np.uint8)
        candidates = np.flatnonzero(np.diff(self.offsets) >= max(len(wanted), 1))
        return self._starting_with(candidates, wanted, _LOWER_CASE)

    def positions_in(self, texts: Sequence[str]) -> Indices:
        """For each id, its position among `texts`, or -1."""
        import pyarrow as pa
        import pyarrow.compute as pc

        buffers = [None, pa.py_buffer(self.offsets.astype(np.int64)), pa.py_buffer(self.data)]
        try:
            column = pa.Array.from_buffers(pa.large_binary(), len(self), buffers)
            column.validate(full=True)
        except pa.ArrowException as error:
            raise FedsomError("The map's file is damaged: its ids cannot be read.") from error
        wanted = pa.array(map(_encode, texts), pa.large_binary())
        return np.asarray(pc.index_in(column, wanted).fill_null(-1))

    def _starting_with(self, candidates: Indices, wanted: NDArray[np.uint8], spelling: Indices) -> Indices:
        """Those of the candidates that start so, once each byte is spelt as `spelling` says."""
        for position in reversed(range(len(wanted))):  # serial ids differ most at their ends
            if not len(candidates) or not len(self.data):
                return candidates[:0]
            found = self.data.take(self.offsets[candidates] + position, mode="clip")
            candidates = candidates[spelling[found] == spelling[wanted[position]]]
        return candidates


@dataclass(frozen=True)
class IdColumn:
    """The id of each row, in parts, so that adding rows leaves the older parts as they are."""

    parts: tuple[PackedIds, ...]
    value_type: str = "text"  # as in `Categorical`

    def __post_init__(self) -> None:
        expect(len(self.parts) > 0, "some ids")

    def __len__(self) -> int:
        return int(self._starts[-1])

    @classmethod
    def of(cls, ids: "Categorical | IdColumn") -> "IdColumn":
        if isinstance(ids, IdColumn):
            return ids
        if not ids.levels:
            return cls((PackedIds.of_bytes(np.zeros(0, np.uint8), np.zeros(len(ids), np.int32)),), ids.value_type)
        texts = np.array([*ids.levels, ""], object)[ids.codes].tolist()
        return cls((PackedIds.of(texts),), ids.value_type)

    @classmethod
    def joined(cls, columns: Sequence["IdColumn"]) -> "IdColumn":
        groups: list[list[PackedIds]] = []
        room = 0
        for part in (part for column in columns for part in column.parts):
            if not groups or len(part) > room:
                groups.append([])
                room = _PART_IDS
            groups[-1].append(part)
            room -= len(part)
        types = {column.value_type for column in columns if column.has_any}
        return cls(tuple(map(PackedIds.joined, groups)), types.pop() if len(types) == 1 else "text")

    @property
    def has_any(self) -> bool:
        return any(len(part.data) for part in self.parts)

    def take(self, at: Indices | slice) -> Categorical:
        """Some of the ids, as text."""
        positions = np.arange(*at.indices(len(self))) if isinstance(at, slice) else np.asarray(at)
        texts = np.empty(len(positions), object)
        for part, start, stop in self._spans():
            inside = np.flatnonzero((positions >= start) & (positions < stop))
            texts[inside] = part.texts(positions[inside] - start)
        release_pages()
        column = Categorical.of(texts.tolist())
        return Categorical(column.codes, column.levels, self.value_type)

    def subset(self, kept: Mask) -> "IdColumn":
        return IdColumn(tuple(part.subset(kept[start:stop]) for part, start, stop in self._spans()), self.value_type)

    def equal_to(self, text: str) -> Indices:
        """The rows that have this id."""
        return np.concatenate([part.equal_to(text) + start for part, start, _ in self._spans()])

    def starting_with(self, text: str) -> Indices:
        """The rows whose id starts so, in upper or lower case."""
        return np.concatenate([part.starting_with(text) + start for part, start, _ in self._spans()])

    def positions_in(self, texts: Sequence[str]) -> Indices:
        """For each row, the position of its id among `texts`, or -1."""
        positions = []
        for part in self.parts:
            positions.append(part.positions_in(texts))
            release_pages()
        return np.concatenate(positions)

    @cached_property
    def _starts(self) -> Indices:
        return np.cumsum([0, *map(len, self.parts)])

    def _spans(self) -> Iterator[tuple[PackedIds, int, int]]:
        """Each part, with the rows at which it starts and stops."""
        for part, (start, stop) in zip(self.parts, pairwise(self._starts.tolist()), strict=True):
            yield part, start, stop


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")
