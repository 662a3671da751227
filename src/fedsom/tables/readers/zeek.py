"""Zeek's tab-separated logs. Its JSON logs are ordinary JSON Lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedsom.base.errors import FedsomError
from fedsom.tables.arrow import from_arrow
from fedsom.tables.chunk import Chunk
from fedsom.tables.names import distinct_names
from fedsom.tables.options import Reading
from fedsom.tables.readers.in_order import map_in_threads
from fedsom.tables.readers.lines import read_lines
from fedsom.tables.readers.source import Source

_BLOCK = 2**23  # characters
_NUMBER_TYPES = {"count", "int", "double", "interval", "time", "port"}
_DIRECTIVE = re.compile(r"\n#(separator|set_separator|empty_field|unset_field|path|open|close|fields|types)\b.?(.*)")
_LABEL_GAP = "   "  # IoT-23 adds its label columns with three spaces in place of a tab


def is_zeek(source: Source) -> bool:
    return source.text_head.lstrip().startswith(("#separator ", "#separator\t", "#fields\t"))


def read_zeek(source: Source, reading: Reading) -> Iterator[Chunk]:
    with source.text(reading.encoding) as file:
        yield from map_in_threads(lambda rows: from_arrow(rows.table(), reading), _runs_of_rows(file))


@dataclass(frozen=True)
class _Rows:
    """Some lines of a log, and the directives that hold for them."""

    text: str
    directives: dict[str, str]

    @property
    def separator(self) -> str:
        written = self.directives.get("separator", "\t")
        return re.sub(r"\\x([0-9a-fA-F]{2})", lambda code: chr(int(code[1], 16)), written)

    def table(self) -> pa.Table:
        names = distinct_names(self._split("fields"))
        zeek_types = dict(zip(names, self._split("types"), strict=False))
        table = self._read({name: _arrow_type(zeek_types.get(name, "string")) for name in names})
        for position, name in enumerate(names):
            if zeek_types.get(name, "").startswith(("set[", "vector[", "table[")):
                items = pc.split_pattern(table.column(position), self.directives.get("set_separator", ","))
                table = table.set_column(position, name, items)
        return table

    def _split(self, directive: str) -> list[str]:
        return self.directives.get(directive, "").replace(_LABEL_GAP, self.separator).split(self.separator)

    def _read(self, types: dict[str, pa.DataType]) -> pa.Table:
        has_label_gaps = _LABEL_GAP in self.directives["fields"]
        text = self.text.replace(_LABEL_GAP, self.separator) if has_label_gaps else self.text
        data = text.encode()
        blanks = [self.directives.get("unset_field", "-"), self.directives.get("empty_field", "(empty)"), ""]
        try:
            return pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=list(types), block_size=len(data) + 1, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=False),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    null_values=blanks,
                    strings_can_be_null=True,
                    true_values=["T"],
                    false_values=["F"],
                ),
            )
        except pa.ArrowInvalid as error:
            raise FedsomError(f"A row does not fit its #fields and #types ({str(error)[:200]}).") from None


def _runs_of_rows(file: TextIO) -> Iterator[_Rows]:
    """Logs may have been joined end to end, so directives can stand anywhere."""
    directives: dict[str, str] = {}
    while block := read_lines(file, _BLOCK):
        if " \n" in block:  # an editor's spaces at the ends of lines
            block = "\n".join(line.rstrip(" ") for line in block.split("\n"))
        # Splitting leaves rows, then a directive's name and value, then rows again.
        pieces = _DIRECTIVE.split("\n" + block) if "#" in block else [block]
        for start in range(0, len(pieces), 3):
            rows = pieces[start]
            if rows and not rows.isspace():
                if "fields" not in directives:
                    raise FedsomError("It is a Zeek log without a #fields line.")
                yield _Rows(rows, dict(directives))
            if start + 1 < len(pieces):
                name, value = pieces[start + 1 : start + 3]
                if name == "fields" and directives.get(name, value) != value:
                    raise FedsomError("It joins Zeek logs that have different #fields. Give one kind of log.")
                directives[name] = value


def _arrow_type(zeek_type: str) -> pa.DataType:
    if zeek_type in _NUMBER_TYPES:
        return pa.float64()
    return pa.bool_() if zeek_type == "bool" else pa.string()
