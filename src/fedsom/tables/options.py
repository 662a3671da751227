"""What the user can say about a table, where its look is not enough."""

import codecs
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain

from fedsom.base.errors import FedsomError, check_choice, check_count
from fedsom.tables.names import find_column, loose, respelt, sounds_like_id

SCALES = ("auto", "standard", "nonzero", "common", "none")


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

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (None, ".", ","))
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise FedsomError(f"The separator must be one character, such as ; or a tab; got {self.separator!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise FedsomError(f"{self.encoding!r} is not an encoding. Try utf-8, cp1252 or shift_jis.") from None

    def text_positions(self, names: tuple[str, ...]) -> frozenset[int]:
        return _text_positions(self.as_text, names)


@lru_cache(8)
def _text_positions(as_text: tuple[str, ...], names: tuple[str, ...]) -> frozenset[int]:
    wanted = set(map(loose, as_text))
    return frozenset(at for at, name in enumerate(names) if sounds_like_id(name) or loose(name) in wanted)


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
        """The columns that name rows."""
        return tuple(name for name in (self.label, self.id, self.site) if name is not None)

    def resolved(self, columns: Sequence[str], where: str) -> "ColumnOptions":
        """With each name spelt as in `columns`."""

        def one(name: str | None) -> str | None:
            return None if name is None else find_column(name, columns, where)

        def many(names: tuple[str, ...]) -> tuple[str, ...]:
            listed = (name.split(",") if respelt([name], columns)[0] not in columns else [name] for name in names)
            return tuple(find_column(name, columns, where) for name in chain.from_iterable(listed))

        named = replace(self, label=one(self.label), id=one(self.id), site=one(self.site))
        return replace(named, drop=many(self.drop), categorical=many(self.categorical), numeric=many(self.numeric))
