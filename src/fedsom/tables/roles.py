"""From a profile to a schema: what each column is, judged by all of its cells."""

import math
import re
from collections.abc import Callable

import numpy as np

from fedsom.base.errors import FedsomError, listing
from fedsom.tables import cells
from fedsom.tables.chunk import is_sparse_enough
from fedsom.tables.names import sounds_like_id
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import PLAIN, Levels, Profile
from fedsom.tables.scaler import fit_scaler
from fedsom.tables.schema import Schema

NUMBER, CATEGORY, NO_VALUES = "number", "category", "has no values"
IDENTIFIER, ROW_NUMBER, ANNOTATION = "names rows rather than describes them", "numbers the rows", "is an annotation"
MAX_LEVELS, _MAX_OPEN_COLUMNS, _MAX_ANNOTATION_LEVELS = 100, 4000, 1500
_HASH = re.compile(r"[0-9a-f-]{32,}", re.IGNORECASE)


def column_roles(profile: Profile, options: ColumnOptions) -> dict[str, str]:
    """For each column that does not name rows: `NUMBER`, `CATEGORY`, or the reason why it is left out."""
    numbers, n_numbers = profile.numbers, profile.n_numbers
    deviation = numbers.moments(PLAIN, n_numbers)[1]
    # Only the numbers of a run, in any order, have this variance.
    counts_up = numbers.whole & (n_numbers >= 20) & np.isclose(12 * deviation**2, n_numbers**2 - 1, rtol=1e-9)
    is_hash_sized = (deviation > 1e17) & (deviation < 1e19)  # spread over 64 bits
    sparsity = 1 - (numbers.non_zero + numbers.words) / profile.n_rows
    roles = dict.fromkeys(profile.columns, ANNOTATION)
    for at, name in enumerate(profile.names):
        levels = profile.levels.get(name)
        if options.image_shape and not levels:
            roles[name] = NUMBER
        elif not n_numbers[at] + numbers.words[at] + (levels.n_filled if levels else 0):
            roles[name] = NO_VALUES
        elif sparsity[at] > options.max_sparsity:
            roles[name] = f"is {sparsity[at]:.1%} blank or zero"
        elif levels and (numbers.words[at] >= n_numbers[at] or (options.integers_as_categories and numbers.words[at])):
            roles[name] = _text_role(name, levels)
        elif counts_up[at] and len(profile.names) > 1:
            roles[name] = ROW_NUMBER
        elif numbers.whole[at] and (_is_serial(name, levels) or (is_hash_sized[at] and not profile.extractors)):
            roles[name] = IDENTIFIER
        else:
            roles[name] = CATEGORY if options.integers_as_categories and numbers.whole[at] else NUMBER
    roles |= {name: reason for name, reason in profile.left_out.items() if name in roles}
    roles |= dict.fromkeys(options.categorical, CATEGORY) | dict.fromkeys(options.numeric, NUMBER)
    roles |= dict.fromkeys(options.drop, "was dropped")
    for name in options.naming:
        roles.pop(name, None)
    return roles


def make_schema(profile: Profile, options: ColumnOptions, where: str = "the table") -> Schema:
    """`options` must be resolved against the profile's columns."""
    if profile.extractors:
        used = profile.commonest(min(_MAX_OPEN_COLUMNS, int(np.count_nonzero(profile.numbers.non_zero))))
        profile = used.select(tuple(dict.fromkeys((*used.names, *options.numeric))))
    roles = column_roles(profile, options)
    numeric = profile.select(tuple(name for name, role in roles.items() if role == NUMBER))
    categories = {name: _kept_levels(profile, name) for name, role in roles.items() if role == CATEGORY}
    left_out = {name: role for name, role in roles.items() if role not in (NUMBER, CATEGORY)}
    if not numeric.names and not categories:
        reasons = "; ".join(f"{name[:80]!r} {reason}" for name, reason in list(left_out.items())[:4])
        raise FedsomError(f"No column of {where} can be a feature{': ' * bool(reasons)}{reasons}. See: fedsom inspect")
    if options.image_shape and (categories or math.prod(options.image_shape) != len(numeric.names)):
        raise FedsomError(
            f"Images of shape {'x'.join(map(str, options.image_shape))} need {math.prod(options.image_shape):,} "
            f"numeric columns and no others; {where} has {len(numeric.names):,} and "
            f"{listing(categories) or 'no others'}. Check the shape, and name other columns: --label, --id or --drop."
        )
    width = len(numeric.names) + sum(map(len, categories.values()))
    share_set = (numeric.numbers.counts[[0, 3, 4]].sum() / profile.n_rows + len(categories)) / max(width, 1)
    is_sparse = not options.image_shape and (
        is_sparse_enough(width, share_set) or (profile.is_sparse and share_set < 0.3)
    )
    flagged = (numeric.numbers.blank, numeric.numbers.words)
    blank_flags, word_flags = (np.flatnonzero(counts * (not options.image_shape)) for counts in flagged)
    id_column = options.id or best_id_column(profile, left_out)
    left_out.pop(id_column or "", None)
    return Schema(
        columns=profile.names,
        numbers=numeric.names,
        scaler=fit_scaler(numeric, "common" if options.image_shape else options.scale, bool(is_sparse)),
        blank_flags=blank_flags,
        word_flags=word_flags,
        categories=categories,
        label=options.label,
        id=id_column,
        site=options.site,
        annotations=tuple(
            name for name in left_out if name not in options.drop and _groups_rows(profile.levels.get(name))
        ),
        left_out=left_out,
        is_sparse=bool(is_sparse),
        extractors=profile.extractors,
        image_shape=options.image_shape,
    )


def _share(levels: Levels, test: Callable[[str], object]) -> float:
    """The share of the cells that pass, judged by the commonest levels."""
    top = list(levels.counts.items())[:50]
    return sum(count for level, count in top if test(level)) / max(sum(count for _, count in top), 1)


def _text_role(name: str, levels: Levels) -> str:
    if _share(levels, cells.DATE.fullmatch) > 0.8:
        return "holds dates"
    common = sum(count for count in list(levels.counts.values())[:MAX_LEVELS] if count > 1)
    named_so = sounds_like_id(name) and levels.n_distinct > max(0.9 * levels.n_filled, 1)
    if named_so or _share(levels, _HASH.fullmatch) > 0.8 or (levels.n_distinct > 4 and common < 0.25 * levels.n_filled):
        return IDENTIFIER
    return CATEGORY


def _is_serial(name: str, levels: Levels | None) -> bool:
    """By its name or its leading zeros. A count of calls to getDeviceId sounds like an id too, but repeats itself."""
    if levels is None or not (sounds_like_id(name) or _share(levels, cells.ZERO_PADDED.fullmatch)):
        return False
    plainly = re.search(r"(^|[ _.])id$|^unnamed", name, re.IGNORECASE) and not {"0", "1"} <= levels.counts.keys()
    return levels.n_distinct > max((0.2 if plainly else 0.9) * levels.n_filled, 1)


def _kept_levels(profile: Profile, name: str) -> tuple[str, ...]:
    levels = profile.levels.get(name, Levels({}, 0, 0))
    return (*list(levels.counts)[:MAX_LEVELS], *[""] * (levels.n_filled < profile.n_rows))


def best_id_column(profile: Profile, left_out: dict[str, str]) -> str | None:
    """The text that best tells rows apart: a hash before a name that sounds like an id, and that before the rest."""
    ranks = {}
    for name, levels in profile.levels.items():
        if left_out.get(name) in (IDENTIFIER, ROW_NUMBER, ANNOTATION) and levels.n_distinct >= 0.5 * profile.n_rows:
            rank = _share(levels, _HASH.fullmatch) > 0.8, sounds_like_id(name), _share(levels, lambda s: " " in s) < 0.5
            if any(rank[:2]) or (rank[2] and left_out[name] == IDENTIFIER and levels.n_distinct > 0.9 * profile.n_rows):
                ranks[name] = (rank[0], not name.startswith("Unnamed"), rank[1])
    return max(ranks, key=ranks.__getitem__, default=None)


def _groups_rows(levels: Levels | None) -> bool:
    return levels is not None and 1 < levels.n_distinct <= min(_MAX_ANNOTATION_LEVELS, levels.n_filled / 2)
