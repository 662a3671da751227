"""Sets that are written as text: `['a', 'b']`, `a|b` or `a b`."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from fedsom.tables import cells
from fedsom.tables.categorical import NO_TEXT

BRACKETS = "[]"  # in place of a separator: cells are lists in the manner of JSON, Python, NumPy or SQL
SINGLE = ""  # in place of a separator: a cell is one item
_MARKS = ("|", ";", ",", "\n", "\t", " ")  # in the order of how seldom they are part of an item

_LIST = re.compile(r"\[(.*)\]|\{(.*)\}|\((.*,.*)\)|set\(\)", re.DOTALL)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_QUOTED_ITEM = re.compile(_QUOTED, re.DOTALL)
_LIST_ITEM = re.compile(rf"\s*({_QUOTED}|[^,]+)", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_CONTROL_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_JSON_OBJECT = re.compile(rf"\{{\s*(?:{_QUOTED})\s*:")
_FRACTION = re.compile(r"[+-]?\d*\.\d+(?:[eE][+-]?\d+)?")

_PROSE_WORDS = frozenset({"the", "a", "an", "of", "and", "to", "in", "is", "was", "that", "it", "for", "with"})
_MAX_PROSE_SHARE = 0.08  # of all words; these make up about a quarter of English prose
_MIN_WORDS = 4  # a cell with fewer words is more likely a name or a phrase
_MIN_SHARE_SPLIT = 0.3  # of the cells; in a column of tags, many rows have only one
_MIN_SHARE_REPEATED = 0.5  # of the items; a set is of use only if other rows have its items too


def split_cell(cell: str, separator: str) -> list[str]:
    """The items in a cell. A list in brackets is read as one, whatever the separator."""
    if separator != SINGLE and (found := _LIST.fullmatch(cell)):
        return _list_items(found[1] or found[2] or found[3] or "")
    if separator == BRACKETS:
        separator = next((mark for mark in _MARKS if mark in cell), SINGLE)
    if separator == SINGLE:
        pieces = [cell]
    elif separator == " ":
        pieces = cell.split()
    else:
        pieces = [piece.strip() for piece in cell.split(separator)]
    return [piece for piece in pieces if piece not in NO_TEXT]


def likeliest_separator(texts: Sequence[str]) -> str:
    """How to split these distinct cells, given that they are sets."""
    if _are_lists(texts):
        return BRACKETS
    for mark in _MARKS:
        if sum(mark in text for text in texts) > _MIN_SHARE_SPLIT * len(texts):
            return mark
    return next((mark for mark in _MARKS if any(mark in text for text in texts)), BRACKETS)


def evident_separator(texts: Sequence[str]) -> str | None:
    """How to split these distinct cells if they are evidently sets, and not names, prose or measurements."""
    separator = likeliest_separator(texts)
    if separator == BRACKETS and not _are_lists(texts):
        return None
    lists = [split_cell(text, separator) for text in texts]
    items = list(chain.from_iterable(lists))
    if not items or sum(bool(_FRACTION.fullmatch(item)) for item in items) > len(items) / 2:
        return None
    if separator == BRACKETS:
        return separator
    if any(map(_JSON_OBJECT.match, texts)) or not _has_length_of_sets(lists, separator) or _is_prose(texts):
        return None
    return separator if _share_repeated(lists) >= _MIN_SHARE_REPEATED else None


def _are_lists(texts: Sequence[str]) -> bool:
    written = [text for text in texts if text not in cells.NO_NUMBER]
    n_lists = sum(bool(_LIST.fullmatch(text)) and not _JSON_OBJECT.match(text) for text in written)
    return n_lists > 0.9 * len(written)


def _list_items(inside: str) -> list[str]:
    """The items between a list's brackets. NumPy puts only spaces between them."""
    has_commas_or_quotes = "," in inside or _QUOTED_ITEM.search(inside)
    pieces = _LIST_ITEM.findall(inside) if has_commas_or_quotes else inside.split()
    items = (_unquote(piece.strip()) for piece in pieces)
    return [item for item in items if item]


def _unquote(piece: str) -> str:
    if not _QUOTED_ITEM.fullmatch(piece):
        return "" if piece in ("None", "null") else piece
    text = piece[1:-1]
    if "\\" in text:
        text = _ESCAPE.sub(_unescape, text)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # JSON writes pairs of surrogates
    return text.strip()


def _unescape(found: re.Match[str]) -> str:
    escape = found[1]
    if len(escape) > 1:
        return chr(int(escape[1:], 16))
    return _CONTROL_ESCAPES.get(escape, escape)


def _has_length_of_sets(lists: list[list[str]], separator: str) -> bool:
    """A few parts that are always as many, as in "Portland, OR", make one value."""
    lengths = [len(items) for items in lists]
    if sum(lengths) >= _MIN_WORDS * len(lengths):
        return True
    _, n_of_usual_length = Counter(lengths).most_common(1)[0]
    return separator != " " and n_of_usual_length < (1 - _MIN_SHARE_SPLIT) * len(lengths)


def _is_prose(texts: Sequence[str]) -> bool:
    words = [word.lower() for text in texts for word in text.split()]
    return sum(word in _PROSE_WORDS for word in words) > _MAX_PROSE_SHARE * len(words)


def _share_repeated(lists: list[list[str]]) -> float:
    """Of the items that tell cells apart, the share that is in more than one cell."""
    n_cells_with = Counter(chain.from_iterable(map(set, lists)))
    telling = [count for count in n_cells_with.values() if count < len(lists)]
    return sum(count for count in telling if count > 1) / max(sum(telling), 1)
