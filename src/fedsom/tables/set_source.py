"""Where the items of a set column are written in a table."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from fedsom.tables.chunk import Chunk
from fedsom.tables.item_sets import ItemSets
from fedsom.tables.set_text import BRACKETS, split_cell

_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True)
class SetSource:
    columns: tuple[str, ...]  # the items of several are pooled
    separator: str = BRACKETS  # for cells that are text

    def read(self, chunk: Chunk, known_columns: Collection[str] | None = None) -> ItemSets:
        """The sets of a chunk's rows. A column that it lacks has no items.

        A longer sequence has further numbered columns. Given the `known_columns`, such new ones are pooled too.
        """
        columns = [name for name in self.columns if chunk.has(name)]
        if known_columns is not None:
            stems = {_NUMBER.sub("0", name) for name in self.columns}
            unknown = set(chunk.columns).difference(known_columns, self.columns)
            columns += [name for name in unknown if _NUMBER.sub("0", name) in stems]
        if not columns:
            return ItemSets.empty(len(chunk))
        return ItemSets.union([self._read_column(chunk, name) for name in columns])

    def _read_column(self, chunk: Chunk, name: str) -> ItemSets:
        if name in chunk.sets:
            return chunk.sets[name]
        text = chunk.text(name).as_category()
        lists = [split_cell(level, self.separator) for level in text.levels]
        return ItemSets.of_lists([*lists, []]).take(text.codes % (len(lists) + 1))
