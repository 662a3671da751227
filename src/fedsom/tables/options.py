"""What the user can say about a table, where its look is not enough."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any, TypeVar

from fedsom.base.errors import FedsomError, check_choice, check_count
from fedsom.tables.names import MAX_COLUMNS, find_column, find_columns, loose, matching_columns, sounds_like_id

SCALES = ("auto", "standard", "nonzero", "common", "none")
HEADER_ADVICE = "Say which with --header or --no-header."  # ends each note about a doubtful header


@dataclass(frozen=True)
class Reading:
    """How a file is turned into cells. None means "work it out"."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    as_text: tuple[str, ...] = ()  # columns to keep as written, so that id 007 is not the number 7
    known: tuple[str, ...] = ()  # names that a header is likely to hold
    sets: tuple[str, ...] = ()  # names and patterns of columns that hold sets; rows may then differ in length
    records: bool = False  # whether the rows are for a map of file records, to which any other file is a sample
    member: str | None = None  # the files of a folder or archive, the array of an .npz, or the table of a database
    width: int | None = None  # the numbers in a row of raw float32
    all_as_text: bool = False

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (None, ".", ","))
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise FedsomError(f"The separator must be one character, such as ; or a tab; got {self.separator!r}.")
        if self.width is not None:
            check_count("The width", self.width, high=MAX_COLUMNS)
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise FedsomError(f"{self.encoding!r} is not an encoding. Try utf-8, cp1252 or shift_jis.") from None

    def text_positions(self, names: tuple[str, ...]) -> frozenset[int]:
        """The columns whose cells are kept as they were written."""
        if self.all_as_text:
            return frozenset(range(len(names)))
        return _id_positions(names) | self.named_positions(names) | self.set_positions(names)

    def named_positions(self, names: tuple[str, ...]) -> frozenset[int]:
        """The columns among `as_text`."""
        return _named_positions(self.as_text, names)

    def set_positions(self, names: tuple[str, ...]) -> frozenset[int]:
        """The columns that were said to hold sets."""
        return _matching_positions(self.sets, names)


@lru_cache(8)
def _matching_positions(patterns: tuple[str, ...], names: tuple[str, ...]) -> frozenset[int]:
    matched = {name for pattern in patterns for name in matching_columns(pattern, names)}
    return frozenset(position for position, name in enumerate(names) if name in matched)


@lru_cache(8)
def _named_positions(as_text: tuple[str, ...], names: tuple[str, ...]) -> frozenset[int]:
    wanted = set(map(loose, as_text))
    return frozenset(position for position, name in enumerate(names) if wanted and loose(name) in wanted)


@lru_cache(8)
def _id_positions(names: tuple[str, ...]) -> frozenset[int]:
    return frozenset(position for position, name in enumerate(names) if sounds_like_id(name))


@dataclass(frozen=True)
class ColumnOptions:
    """The role of each column, and how numbers are scaled. See `read_table`."""

    label: str | None = None
    id: str | None = None
    site: str | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    scale: str = "auto"
    integers_as_categories: bool = False
    max_sparsity: float = 1.0
    image_shape: tuple[int, ...] = ()
    keep: tuple[str, ...] = ()  # if there are any, no other column is a feature
    sets: dict[str, tuple[str, ...]] = field(default_factory=dict)  # for each set, the columns that are pooled in it
    unlabelled: tuple[str, ...] = ()  # labels that mean "no label"
    time: str | None = None
    unit: str | None = None  # whom a row is about, where one person or sample has several rows

    def __post_init__(self) -> None:
        check_choice("scale", self.scale, SCALES)
        if not 0 <= self.max_sparsity <= 1:
            raise FedsomError(f"max_sparsity is a share from 0 to 1; got {self.max_sparsity}.")
        for side in self.image_shape:
            check_count("Each side of the image shape", side)
        if len(self.image_shape) not in (0, 2, 3) or math.prod(self.image_shape[2:]) > 4:
            raise FedsomError(f"An image shape is like 28x28 or 32x32x3; got {self.image_shape}.")
        if both := set(self.categorical) & set(self.numeric):
            raise FedsomError(f"Column {min(both)!r} cannot be both categorical and numeric.")

    @property
    def naming(self) -> tuple[str, ...]:
        """The columns that name or date rows. They are never features."""
        names = (self.label, self.id, self.site, self.time, self.unit)
        return tuple(dict.fromkeys(name for name in names if name is not None))

    def resolved(self, columns: Sequence[str], where: str) -> "ColumnOptions":
        """With each name spelt as in `columns`, and each pattern replaced by the columns that it matches.

        A set of one column takes that column's name. A set of several keeps its pattern as its name.
        """
        known = dict.fromkeys(columns)
        named = replace(
            self,
            label=_resolve_name(self.label, known, where),
            id=_resolve_name(self.id, known, where),
            site=_resolve_name(self.site, known, where),
            time=_resolve_name(self.time, known, where),
            unit=_resolve_name(self.unit, known, where),
        )
        drop = _resolve_patterns(self.drop, known, where)
        no_features = {*named.naming, *drop}
        sets = {}
        for pattern, patterns in self.sets.items():
            pooled = tuple(name for name in _resolve_patterns(patterns, known, where) if name not in no_features)
            if not pooled:
                raise FedsomError(f"--sets {pattern} matches only columns that are dropped or that name rows.")
            is_one_column = len(pooled) == 1 and "*" not in pattern
            sets[pooled[0] if is_one_column else pattern] = pooled
        return replace(
            named,
            drop=drop,
            keep=_resolve_patterns(self.keep, known, where),
            sets=sets,
            categorical=_resolve_patterns(self.categorical, known, where),
            numeric=_resolve_patterns(self.numeric, known, where),
        )


def _resolve_name(name: str | None, columns: Collection[str], where: str) -> str | None:
    return None if name is None else find_column(name, columns, where)


def _resolve_patterns(patterns: Sequence[str], columns: Collection[str], where: str) -> tuple[str, ...]:
    """The columns that any of the patterns matches, each once."""
    found: list[str] = []
    for pattern in patterns:
        found += [pattern] if pattern in columns else find_columns(pattern, columns, where)
    return tuple(dict.fromkeys(found))


Options = TypeVar("Options", Reading, ColumnOptions)


def added_up(earlier: Options, later: Options) -> Options:
    """Lists are joined. Of any other option, the later value holds unless it is the default."""
    defaults = type(later)()
    changes: dict[str, Any] = {}
    for option in fields(later):
        old: Any = getattr(earlier, option.name)
        new: Any = getattr(later, option.name)
        if new == getattr(defaults, option.name):
            continue
        if isinstance(new, tuple):
            changes[option.name] = tuple(dict.fromkeys((*old, *new)))
        elif isinstance(new, dict):
            changes[option.name] = old | new
        else:
            changes[option.name] = new
    return replace(earlier, **changes)
