"""Zeek's tab-separated logs. Its JSON logs are ordinary JSON Lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedsom.base.errors import FedsomError
from fedsom.tables.arrow import from_arrow
from fedsom.tables.chunk import Chunk
from fedsom.tables.names import distinct_names
from fedsom.tables.options import Reading
from fedsom.tables.readers.lines import line_blocks
from fedsom.tables.readers.source import Source

_BLOCK = 2**24  # characters
_NUMBER_TYPES = {"count", "int", "double", "interval", "time", "port"}
_DIRECTIVE = re.compile(r"\n#(separator|set_separator|empty_field|unset_field|path|open|close|fields|types)\b.?(.*)")
_LABEL_GAP = "   "  # IoT-23 adds its label columns with three spaces in place of a tab


def is_zeek(source: Source) -> bool:
    return source.text_head.lstrip().startswith(("#separator ", "#separator\t", "#fields\t"))


def read_zeek(source: Source, reading: Reading) -> Iterator[Chunk]:
    """Logs may have been joined end to end, so directives can stand anywhere."""
    log = _Log()
    with source.text(reading.encoding) as file:
        for block in line_blocks(file, _BLOCK):
            text = "\n" + block.text
            start = 0
            for directive in _DIRECTIVE.finditer(text):
                yield from log.chunks(text[start : directive.start()], reading)
                log.directives[directive[1]] = directive[2]
                start = directive.end()
            yield from log.chunks(text[start:], reading)


@dataclass
class _Log:
    directives: dict[str, str] = field(default_factory=dict)
    first_names: tuple[str, ...] = ()

    @property
    def separator(self) -> str:
        written = self.directives.get("separator", "\t")
        return re.sub(r"\\x([0-9a-fA-F]{2})", lambda code: chr(int(code[1], 16)), written)

    def chunks(self, rows: str, reading: Reading) -> Iterator[Chunk]:
        if not rows or rows.isspace():
            return
        if "fields" not in self.directives:
            raise FedsomError("It is a Zeek log without a #fields line.")
        if _LABEL_GAP in self.directives["fields"]:
            rows = rows.replace(_LABEL_GAP, self.separator)
        names = distinct_names(self._split("fields"))
        self.first_names = self.first_names or names
        if names != self.first_names:
            raise FedsomError("It joins Zeek logs that have different #fields. Give one kind of log.")
        zeek_types = dict(zip(names, self._split("types"), strict=False))
        table = self._read(rows, names, zeek_types)
        for position, name in enumerate(names):
            if zeek_types.get(name, "").startswith(("set[", "vector[", "table[")):
                items = pc.split_pattern(table.column(position), self.directives.get("set_separator", ","))
                table = table.set_column(position, name, items)
        yield from_arrow(table, reading)

    def _split(self, directive: str) -> list[str]:
        return self.directives.get(directive, "").replace(_LABEL_GAP, self.separator).split(self.separator)

    def _read(self, rows: str, names: tuple[str, ...], zeek_types: dict[str, str]) -> pa.Table:
        types = {name: _arrow_type(zeek_types.get(name, "string")) for name in names}
        blanks = [self.directives.get("unset_field", "-"), self.directives.get("empty_field", "(empty)"), ""]
        try:
            return pyarrow.csv.read_csv(
                pa.py_buffer(rows.encode()),
                pyarrow.csv.ReadOptions(column_names=names, block_size=2**22),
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


def _arrow_type(zeek_type: str) -> pa.DataType:
    if zeek_type in _NUMBER_TYPES:
        return pa.float64()
    return pa.bool_() if zeek_type == "bool" else pa.string()
