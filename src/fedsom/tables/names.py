"""Column names: making them distinct, and knowing one again when it is spelt another way."""

import fnmatch
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from fedsom.base.errors import FedsomError, suggestion

MAX_COLUMNS = 2**20  # what feature hashing gives by default
HASH = re.compile(r"[0-9a-fA-F]{32,}")
_ID_WORDS = r"id|idx|index|key|no|nr|row|uuid|guid|hash|md5|sha|sha1|sha256|sha512|crc|crc32|name|file|filename|path"
_ID_NAME = re.compile(rf"(?i:(^|[\W_])({_ID_WORDS}|sample|serial)\.?$|^unnamed|^#$)|[a-z](ID|Id)$")


def distinct_names(names: Iterable[object]) -> tuple[str, ...]:
    """Trimmed, with blanks and repeats named as pandas names them."""
    seen: dict[str, None] = {}
    repeats = Counter[str]()
    for position, given in enumerate(names):
        first = unicodedata.normalize("NFC", str(given)).strip() or f"Unnamed: {position}"
        name = first
        while name in seen:
            repeats[first] += 1
            name = f"{first}.{repeats[first]}"
        seen[name] = None
    return tuple(seen)


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise FedsomError(f"The number of columns is {width:,}, and the limit is {MAX_COLUMNS:,}.")


def numbered(width: int) -> tuple[str, ...]:
    """The names of columns that have none."""
    check_width(width)
    return tuple(map(str, range(width)))


def loose(name: str) -> str:
    """Without letter case, spacing, or the underscores and hyphens that stand for spaces."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def respelt(names: Sequence[str], known: Collection[str]) -> tuple[str, ...]:
    """`names`, each in its known spelling where exactly one pair of unmatched names is loosely equal."""
    unknown = set(names).difference(known)
    missing = set(known).difference(names) if unknown else set()
    if not missing:
        return tuple(names)
    unknown_by_key = _only_one_for_each_key(unknown)
    missing_by_key = _only_one_for_each_key(missing)
    spelling = {name: missing_by_key[key] for key, name in unknown_by_key.items() if key in missing_by_key}
    return tuple(spelling.get(name, name) for name in names)


def _only_one_for_each_key(names: Iterable[str]) -> dict[str, str]:
    """Each name under its loose form, without those that share one."""
    keys = {name: loose(name) for name in names}
    counts = Counter(keys.values())
    return {key: name for name, key in keys.items() if counts[key] == 1}


def find_column(name: str, names: Collection[str], where: str) -> str:
    """The column that the user means by `name`."""
    found = respelt([name], names)[0]
    if found not in names:
        raise FedsomError(f"There is no column {name!r} in {where}. {suggestion(name, names)}")
    return found


def matching_columns(pattern: str, names: Collection[str]) -> tuple[str, ...]:
    """The columns that a name, a pattern with * or a list of both with commas stands for. There may be none."""
    return tuple(dict.fromkeys(name for item in _items(pattern, names) for name in _matches(item, names)))


def find_columns(pattern: str, names: Collection[str], where: str) -> tuple[str, ...]:
    """As `matching_columns`, but an item that stands for no column is an error."""
    for item in _items(pattern, names):
        if not _matches(item, names):
            raise FedsomError(f"There is no column {item!r} in {where}. {suggestion(item, names)}")
    return matching_columns(pattern, names)


def _items(pattern: str, names: Collection[str]) -> list[str]:
    """A comma separates items, unless it is part of a column's name."""
    if "," not in pattern or respelt([pattern], names)[0] in names:
        return [pattern]
    return [item.strip() for item in pattern.split(",")]


def _matches(item: str, names: Collection[str]) -> list[str]:
    """A column with this very name goes before any that its * would match."""
    spelling = item if item in names or item == "*" else respelt([item], names)[0]
    if spelling in names:
        return [spelling]
    if "*" not in item:
        return []
    # Only * is special, since ? and [ are common in names.
    escaped = re.sub(r"[?\[]", r"[\g<0>]", item)
    matcher = re.compile(fnmatch.translate(escaped), re.IGNORECASE)
    return [name for name in names if matcher.match(name)]


def sounds_like_id(name: str) -> bool:
    return bool(_ID_NAME.search(name))
