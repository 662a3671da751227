"""Columns that name rows or machines rather than describe them, and the one that serves best as the id."""

import ipaddress
import re

from fedsom.tables import cells, reasons
from fedsom.tables.names import sounds_like_id
from fedsom.tables.profile import Levels, Profile

DIGEST = re.compile(r"[0-9a-f-]{32,}", re.IGNORECASE)
_SHARED_DIGEST_NAME = re.compile(r"imp|rich|ja3|ja4|jarm|hassh|finger|cert|icon", re.IGNORECASE)  # of many rows
_PLAIN_ID_NAME = re.compile(r"(^|[ _.])id$|^unnamed", re.IGNORECASE)
_MAC_ADDRESS = re.compile(r"[0-9a-f]{2}([:-])(?:[0-9a-f]{2}\1){4}[0-9a-f]{2}", re.IGNORECASE)
_WITH_PORT = re.compile(r"\[(.+)\]:\d+|([\d.]+):\d+")

_MOST = 0.8  # of the cells; the rest may be gaps and slips
_NEARLY_ALL = 0.9
_COMMON_LEVELS = 100  # a category has features for so many
_MIN_COMMON_SHARE = 0.25  # of the cells must hold those levels, or the features would say little
_MIN_ROWS_PER_DIGEST = 5  # a file may come a few times; a digest that comes more often is that of a part of files
_FEW_DIGESTS = 20  # so few are a category, whatever the column is called


def names_rows(name: str, levels: Levels) -> bool:
    """Whether a column of words is an identifier, and no category."""
    if sounds_like_id(name) and levels.n_distinct > max(_NEARLY_ALL * levels.n_filled, 1):
        return True
    if _PLAIN_ID_NAME.search(name) and levels.n_distinct > _COMMON_LEVELS:  # of people or hosts, several rows each
        return True
    if _holds_digests(levels):
        is_named_as_id = sounds_like_id(name) and not _SHARED_DIGEST_NAME.search(name)
        if levels.n_filled < _MIN_ROWS_PER_DIGEST * levels.n_distinct:
            return True
        if is_named_as_id and levels.n_distinct > _FEW_DIGESTS:
            return True
    return levels.n_distinct > 4 and seldom_repeats(levels)  # a handful of values is a category in any table


def seldom_repeats(levels: Levels) -> bool:
    """Whether the levels that could have features cover few of the cells."""
    common_counts = list(levels.counts.values())[:_COMMON_LEVELS]
    return sum(count for count in common_counts if count > 1) < _MIN_COMMON_SHARE * levels.n_filled


def numbers_name_rows(name: str, levels: Levels) -> bool:
    """By the column's name or its leading zeros. A count of calls to getDeviceId sounds like an id too, but repeats."""
    if not (sounds_like_id(name) or levels.share(cells.ZERO_PADDED.fullmatch)):
        return False
    is_count = {"0", "1"} <= levels.counts.keys()
    least_share_distinct = 0.2 if _PLAIN_ID_NAME.search(name) and not is_count else _NEARLY_ALL
    return levels.n_distinct > max(least_share_distinct * levels.n_filled, 1)


def holds_addresses(levels: Levels) -> bool:
    """Whether a column holds IP or MAC addresses."""
    return levels.share(_is_address) > _MOST


def best_id_column(profile: Profile, left_out: dict[str, str]) -> str | None:
    """The text that best tells rows apart: a digest before a name that sounds like an id, and that before the rest."""
    ranks = {}
    for name, levels in profile.levels.items():
        reason = left_out.get(name)
        if reason not in (reasons.IDENTIFIER, reasons.ROW_NUMBER, reasons.ANNOTATION):
            continue
        share_distinct = levels.n_distinct / profile.n_rows
        if _holds_digests(levels):
            is_shared = bool(_SHARED_DIGEST_NAME.search(name))
            is_candidate = share_distinct >= 0.5 or (not is_shared and names_rows(name, levels))
            rank = (not is_shared, True, sounds_like_id(name), round(share_distinct, 1))
        else:
            has_no_spaces = levels.share(lambda level: " " in level) < 0.5
            is_plain_token = has_no_spaces and reason == reasons.IDENTIFIER and share_distinct > _NEARLY_ALL
            is_candidate = is_plain_token or (sounds_like_id(name) and share_distinct >= 0.5)
            rank = (False, not name.startswith("Unnamed"), sounds_like_id(name), 0.0)
        if is_candidate:
            ranks[name] = rank
    in_table_order = [name for name in profile.columns if name in ranks]
    return max(in_table_order, key=ranks.__getitem__, default=None)


def _holds_digests(levels: Levels) -> bool:
    return levels.share(DIGEST.fullmatch) > _MOST


def _is_address(text: str) -> bool:
    if _MAC_ADDRESS.fullmatch(text):
        return True
    with_port = _WITH_PORT.fullmatch(text)
    try:
        ipaddress.ip_interface(with_port[1] or with_port[2] if with_port else text)
    except ValueError:
        return False
    return True
