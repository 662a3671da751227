"""`--labels FILE`: labels, ids and annotations from a second table, joined by id or else by position."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Indices
from fedsom.base.progress import log
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.conditions import Condition
from fedsom.tables.names import HASH, loose, respelt, sounds_like_id

_LABEL_NAMES = ("family", "avclass", "label", "labels", "class", "category", "y")  # the finest first
_MAX_COLUMNS = 1000  # each is held as text
_JUDGED_VALUES = 20
_EXAMPLES = 3


@dataclass(frozen=True, eq=False)
class LabelFile:
    """All of it, as text."""

    name: str
    columns: dict[str, Categorical]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, name: str, chunks: Iterable[Chunk]) -> "LabelFile":
        texts: list[dict[str, Categorical]] = []
        sizes = []
        notes: dict[str, None] = {}
        is_named = True
        for chunk in chunks:
            if len(chunk.columns) > _MAX_COLUMNS:
                raise FedsomError(f"{name} has {len(chunk.columns):,} columns, so it is no file of labels.")
            texts.append({column: chunk.text(column) for column in chunk.columns})
            sizes.append(len(chunk))
            notes.update(dict.fromkeys(chunk.notes))
            is_named = chunk.named
        if not texts:
            raise FedsomError(f"{name} has no rows.")
        columns = {}
        for column in dict.fromkeys(column for some in texts for column in some):
            pieces = [some.get(column) or Categorical.blank(size) for some, size in zip(texts, sizes, strict=True)]
            columns[column] = Categorical.joined(pieces)
        if not is_named:
            columns = dict(zip(_names_for(len(columns)), columns.values(), strict=True))
        return cls(name, columns, tuple(notes))

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def id_columns(self) -> list[str]:
        """Those that hold hashes, then those that are named like ids."""
        hashes = [name for name, text in self.columns.items() if _holds_hashes(text)]
        return list(dict.fromkeys((*hashes, *filter(sounds_like_id, self.columns))))

    @property
    def label(self) -> str | None:
        """The column that is the label unless the user names one: by its name, or as the only one that is no id."""
        by_key = {loose(name): name for name in self.columns}
        named = [by_key[key] for key in _LABEL_NAMES if key in by_key]
        others = [name for name in self.columns if name not in self.id_columns]
        return next(iter(named), others[0] if len(others) == 1 else None)

    def where(self, conditions: Iterable[Condition]) -> "LabelFile":
        """The rows that meet those of the conditions which are about its columns."""
        chunk = Chunk((), np.empty((len(self), 0)), self.columns)
        selected = np.ones(len(self), bool)
        for condition in conditions:
            column = respelt([condition.column], self.columns)[0]
            if column in self.columns:
                selected &= condition.holds_for(chunk, column)
        return replace(self, columns=chunk.take(np.flatnonzero(selected)).texts)


class Matches(NamedTuple):
    """What a pass over one part has found."""

    n_rows: int
    n_unmatched: int
    unmatched_ids: tuple[str, ...]  # the first few
    used: Indices  # rows of the label file


@dataclass(eq=False)
class Join:
    """How the rows of one table find theirs in a label file."""

    labels: LabelFile
    n_parts: int
    starts: tuple[int, ...] = ()  # by position: the number of rows before each part
    key: str | None = None  # by id: the table's column,
    row_of: dict[str, int] = field(default_factory=dict)  # and the label file's row for each id
    notes: tuple[str, ...] = ()
    matches: dict[int, Matches] = field(default_factory=dict)  # by part
    is_reported: bool = False

    def attach(self, chunks: Iterable[Chunk], part: int, naming: Sequence[str]) -> Iterator[Chunk]:
        """The chunks of a part, with the label file's columns. They never replace a feature of the table."""
        start = self.starts[part] if self.key is None else 0
        found = []
        for chunk in chunks:
            if self.key is None:
                rows = np.arange(start, start + len(chunk))
                start += len(chunk)
            else:
                ids = chunk.text(self.key)
                rows = np.array([*(self.row_of.get(_key(level), -1) for level in ids.levels), -1])[ids.codes]
                unmatched = np.flatnonzero(rows < 0)
                examples = tuple(value or "" for value in ids.values(unmatched[:_EXAMPLES]))
                found.append(Matches(len(rows), len(unmatched), examples, rows[rows >= 0]))
            texts = chunk.texts | self._texts(chunk, rows, naming)
            yield replace(chunk, texts=texts, notes=(*chunk.notes, *self.labels.notes, *self.notes))
        if self.key is not None:
            self.matches[part] = _total(found)

    def report(self) -> None:
        """Once all parts have been read, say what did not match. It is said only once."""
        if self.is_reported or len(self.matches) < self.n_parts:
            return
        total = _total([self.matches[number] for number in sorted(self.matches)])
        name = self.labels.name
        if total.n_rows and total.n_unmatched == total.n_rows:
            theirs = listing(list(self.row_of)[:_EXAMPLES])
            raise FedsomError(f"No id in {name} is in the table: {theirs}, against {listing(total.unmatched_ids)}.")
        self.is_reported = True
        if total.n_unmatched:
            examples = listing(total.unmatched_ids)
            log.warning(f"{total.n_unmatched:,} of {total.n_rows:,} rows are not in {name}, such as {examples}.")
        if len(total.used) < len(self.row_of):
            n_unused = len(self.row_of) - len(total.used)
            log.warning(f"{n_unused:,} of the {len(self.row_of):,} ids in {name} match no row.")

    def _texts(self, chunk: Chunk, rows: Indices, naming: Sequence[str]) -> dict[str, Categorical]:
        """A row that the label file lacks keeps what the table says."""
        texts = {}
        may_replace = set(map(loose, naming))
        spellings = respelt(tuple(self.labels.columns), chunk.columns)
        for name, column in zip(spellings, self.labels.columns.values(), strict=True):
            is_feature = name in chunk.position or name in chunk.sets
            if is_feature and loose(name) not in may_replace:
                continue
            texts[name] = _pick(column, rows)
            if chunk.has(name) and (rows < 0).any():
                texts[name] = Categorical.where(rows >= 0, texts[name], chunk.text(name))
        return texts


def join_by_id(labels: LabelFile, first: Chunk, id_name: str | None, n_parts: int) -> Join | None:
    """Given the table's first chunk. None if the two have no ids to be joined by."""
    keys = _key_columns(labels, first, id_name)
    if keys is None:
        return None
    key, their_key = keys
    ids = labels.columns[their_key]
    row_of: dict[str, int] = {}
    for row, code in enumerate(ids.codes.tolist()):
        if code >= 0:
            row_of.setdefault(_key(ids.levels[code]), row)
    notes = [f"{labels.name} is joined by {key!r}."]
    if n_repeats := np.count_nonzero(ids.codes >= 0) - len(row_of):
        notes.append(f"{labels.name}: {n_repeats:,} rows repeat an id. The first row of each id counts.")
    others = {name: text for name, text in labels.columns.items() if name != their_key}
    return Join(replace(labels, columns=others), n_parts, key=key, row_of=row_of, notes=tuple(notes))


def join_by_position(labels: LabelFile, sizes: Sequence[int], conditions: Sequence[Condition], where: str) -> Join:
    """A label file may also cover more than the table, if the conditions pick exactly the table's rows from it."""
    n_rows = sum(sizes)
    picked = labels if len(labels) == n_rows else labels.where(conditions)
    if len(picked) != n_rows:
        meeting = "" if len(picked) == len(labels) else f", of which {len(picked):,} meet the conditions,"
        raise FedsomError(
            f"{labels.name} has {len(labels):,} rows{meeting} and {where} has {n_rows:,}. "
            "They share no id column, so they must match row for row. If they do share one, name it with --id."
        )
    starts = tuple(accumulate(sizes, initial=0))
    return Join(picked, len(sizes), starts, notes=(f"{labels.name} is joined by position, row for row.",))


def _key_columns(labels: LabelFile, first: Chunk, id_name: str | None) -> tuple[str, str] | None:
    """The table's column and the label file's: those whose values meet, or else those that are meant to."""
    own_id = None if id_name is None else respelt([id_name], first.columns)[0]
    if own_id is not None and first.has(own_id):
        ours = [own_id]
        theirs = [*respelt([own_id], labels.columns), *labels.id_columns, next(iter(labels.columns))]
    else:
        ours = []
        theirs = labels.id_columns
    ours += [name for name in first.texts if sounds_like_id(name) or _holds_hashes(first.text(name))]
    theirs = [name for name in dict.fromkeys(theirs) if name in labels.columns]
    pairs = [(our, their) for our in dict.fromkeys(ours) for their in theirs]
    fits = {(our, their): _fit(first.text(our), labels.columns[their], our == own_id) for our, their in pairs}
    # Where few rows have labels, the first chunk may hold none of them, so names and the form of hashes count too.
    plausible = [
        (our, their)
        for (our, their), fit in fits.items()
        if fit.n_shared or fit.are_hashes or (fit.tells_rows_apart and loose(our) == loose(their))
    ]
    return max(plausible, key=fits.__getitem__, default=None)


class _Fit(NamedTuple):
    """How well two columns would serve as the id. Earlier fields count for more."""

    is_sure: bool  # values meet, and are hashes or the id that the user named
    n_shared: int
    are_alike_hashes: bool
    are_hashes: bool
    tells_rows_apart: bool


def _fit(ours: Categorical, theirs: Categorical, is_named_id: bool) -> _Fit:
    tells_rows_apart = is_named_id or 2 * len(theirs.levels) > len(theirs)
    are_hashes = _holds_hashes(ours) and _holds_hashes(theirs) and tells_rows_apart
    our_ids = set(map(_key, ours.levels))
    n_shared = sum(_key(level) in our_ids for level in theirs.levels) if tells_rows_apart else 0
    return _Fit(
        is_sure=n_shared > 0 and (is_named_id or are_hashes),
        n_shared=n_shared,
        are_alike_hashes=are_hashes and len(ours.levels[0]) == len(theirs.levels[0]),
        are_hashes=are_hashes,
        tells_rows_apart=tells_rows_apart,
    )


def _names_for(n_columns: int) -> list[str]:
    """For a file without a header. Numbers would clash with the names of the table's own columns."""
    if n_columns <= 2:
        return ["id", "label"][-n_columns:]
    return ["id", *(f"labels.{position}" for position in range(1, n_columns))]


def _holds_hashes(text: Categorical) -> bool:
    return bool(text.levels) and all(map(HASH.fullmatch, text.levels[:_JUDGED_VALUES]))


def _key(id_text: str) -> str:
    """Hashes are written in either letter case."""
    lowered = id_text.lower()
    return lowered if lowered != id_text and HASH.fullmatch(id_text) else id_text


def _pick(column: Categorical, rows: Indices) -> Categorical:
    """As `take`, where -1 gives a blank, and in a time that does not grow with the column."""
    codes = np.where(rows >= 0, column.codes[rows], -1)
    used = np.unique(codes[codes >= 0])
    renumbered = np.where(codes >= 0, np.searchsorted(used, codes), -1).astype(np.int32)
    return Categorical(renumbered, tuple(column.levels[code] for code in used.tolist()), column.value_type)


def _total(found: Sequence[Matches]) -> Matches:
    examples = tuple(example for matches in found for example in matches.unmatched_ids)
    return Matches(
        n_rows=sum(matches.n_rows for matches in found),
        n_unmatched=sum(matches.n_unmatched for matches in found),
        unmatched_ids=examples[:_EXAMPLES],
        used=np.unique(np.concatenate([np.empty(0, np.intp), *(matches.used for matches in found)])),
    )
