"""What AVClass prints: a hash and a family on each line or, with -t, a hash, a count and ranked tags."""

import re
from collections.abc import Iterator

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import Reading
from fedsom.tables.readers.lines import line_blocks
from fedsom.tables.readers.source import Source

_BLOCK = 2**23  # characters
_HASH_NAMES = {32: "md5", 40: "sha1", 64: "sha256"}
_LINE = re.compile(r"([0-9a-fA-F]{64}|[0-9a-fA-F]{40}|[0-9a-fA-F]{32})\t([^\t]*)(?:\t([^\t]*))?.*")
_ONLY_AVCLASS = re.compile(r"\tSINGLETON:|\t-\t\[\]|\t\d+\t[A-Z]+:[^\t|]+\|\d")
_FAMILY_TAG = re.compile(r"(?:^|,)(?:FAM|UNK):(?:[^,|]*:)?([^,|:]+)\|")  # AVClass takes the first such tag


def is_avclass(source: Source) -> bool:
    lines = [_LINE.fullmatch(line) for line in source.head_lines]
    if not lines or None in lines:
        return False
    is_hash_and_word = all(line and line[3] is None and line[2][:1].isalpha() for line in lines)
    return is_hash_and_word or _ONLY_AVCLASS.search(source.text_head) is not None


def read_avclass(source: Source, reading: Reading) -> Iterator[Chunk]:
    """The annotations `md5`, `sha1` or `sha256`, and `family`, which is blank where AVClass found none."""
    hash_name = _HASH_NAMES[source.head_lines[0].index("\t")]
    with source.text(reading.encoding) as file:
        for block in line_blocks(file, _BLOCK):
            hashes = []
            families = []
            for number, text in block.numbered_lines():
                line = _LINE.fullmatch(text)
                if line is None:
                    raise FedsomError(f"Line {number:,} is not a hash, a tab and a family, as the lines above it are.")
                hashes.append(line[1])
                families.append(_family(line[2].strip(), line[3] or ""))
            texts = {hash_name: Categorical.of(hashes), "family": Categorical.of(families)}
            yield Chunk((), np.empty((len(hashes), 0)), texts)


def _family(second_field: str, third_field: str) -> str | None:
    if second_field.isdecimal():
        tag = _FAMILY_TAG.search(third_field)
        return tag and tag[1]
    return None if second_field == "-" or second_field.startswith("SINGLETON:") else second_field
