"""Text as blocks of whole lines, and a large file as spans of them."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple, TextIO

from fedsom.base.errors import FedsomError
from fedsom.tables.readers.source import HEAD_BYTES, Source

LONGEST_LINE = 2**26  # characters; no block is longer, so only the line that ends one can pass it
PART_BYTES = 2**28  # what one task of a cluster reads


class Block(NamedTuple):
    text: str
    first_line: int  # counted from 1

    def numbered_lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank."""
        for number, line in enumerate(self.text.split("\n"), self.first_line):
            if line and not line.isspace():
                yield number, line


def read_lines(file: TextIO, size: int) -> str:
    """The next `size` characters, and the rest of the line in which they end."""
    text = file.read(size)
    begun = len(text) - text.rfind("\n") - 1
    rest = file.readline(LONGEST_LINE + 1)
    if begun + len(rest.removesuffix("\n")) > LONGEST_LINE:
        raise FedsomError(f"It has a line that is too long: the limit is {LONGEST_LINE:,} characters.")
    return text + rest


def line_blocks(file: TextIO, size: int, first_line: int = 1) -> Iterator[Block]:
    while text := read_lines(file, size):
        yield Block(text, first_line)
        first_line += text.count("\n")


def line_spans(source: Source, starts_row: Callable[[bytes], bool] = bool) -> list[range]:
    """Ranges of bytes that cover a file, each from the start of a line. None if it cannot be cut.

    `starts_row` is shown the lines after each cut, and may turn the cut down.
    """
    if source.path is None or b"\0" in source.head or b"\n" not in source.head:
        return []  # compressed, UTF-16, or with other line ends
    size = source.path.stat().st_size
    cuts = {0, size}
    with source.stream() as file:
        for offset in range(PART_BYTES, size, PART_BYTES):
            file.seek(offset)
            ends_line = file.readline(LONGEST_LINE).endswith(b"\n")
            cut = file.tell()
            following = file.read(HEAD_BYTES) + file.readline(LONGEST_LINE)
            if ends_line and starts_row(following):
                cuts.add(cut)
    return [range(start, stop) for start, stop in pairwise(sorted(cuts))]
