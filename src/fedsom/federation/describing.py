"""A site's first step: from its table to a profile that is safe to send."""

from dataclasses import replace

import numpy as np

from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Array, Matrix, stack
from fedsom.base.progress import log
from fedsom.federation.disclosure import DisclosurePolicy, rounded
from fedsom.federation.messages import SiteProfile
from fedsom.neighbors.distinct import fingerprints, first_occurrences
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import Levels, Numbers, Profile
from fedsom.tables.roles import CATEGORY, NO_VALUES, NUMBER, best_id_column, column_roles
from fedsom.tables.scan import TableScan


def private_columns(found: TableScan, options: ColumnOptions) -> dict[str, str]:
    """The columns that never become features at this site, whatever a plan asks for, and why."""
    roles = column_roles(found.profile, options)
    private = {name: role for name, role in roles.items() if role not in (NUMBER, CATEGORY, NO_VALUES)}
    return private | dict.fromkeys(options.naming, "is the label, id or site")


def describe(found: TableScan, options: ColumnOptions, site: str, rule: DisclosurePolicy, where: str) -> SiteProfile:
    """From what `infer_roles` returns. If the table was too large to keep, the figures are those of its sample."""
    roles, private = column_roles(found.profile, options), private_columns(found, options)
    numeric = tuple(name for name, role in roles.items() if role in (NUMBER, NO_VALUES))
    texts = {name: found.text(name).as_category() for name, role in roles.items() if role == CATEGORY}
    if not numeric and not texts:
        reasons = "; ".join(f"{name[:80]!r} {why}" for name, why in list(private.items())[:4])
        raise FedsomError(f"No column of {where} can be a feature: {reasons}. See: fedsom inspect")
    chunks = [piece.chunk for piece in found.pieces if len(piece.chunk)]
    numbers = stack([chunk.select(numeric) for chunk in chunks])
    first = _distinct(numbers, texts)
    if not rule.allows(len(first)):
        raise FedsomError(
            f"{where} has too few distinct rows to share anything: {len(first):,}, and min_count is {rule.min_count}."
        )
    numbers = numbers if len(first) == numbers.shape[0] else numbers[first]
    texts = {name: text.take(first) for name, text in texts.items()}

    # A name may be made from data: always in JSON or EMBER records, and in any table of dummy columns.
    is_open = any(chunk.ragged or chunk.extractors for chunk in chunks)
    n_set = np.append(_count_set(numbers), [text.counts().sum() for text in texts.values()])
    is_safe = rule.allows(n_set) | ((n_set == 0) & (not is_open)) | (not chunks[0].named or bool(options.image_shape))
    rare = [name for name, safe in zip((*numeric, *texts), is_safe, strict=True) if not safe]
    _tell_withheld({name: why for name, why in private.items() if name not in options.naming}, rare, rule)

    shared = {*numeric, *texts}.difference(rare)
    profile = _safe_profile(numeric, numbers, texts, rule).select(tuple(name for name in roles if name in shared))
    profile = replace(
        profile,
        levels={name: levels for name, levels in profile.levels.items() if name in shared},
        is_sparse=found.profile.is_sparse,
        extractors=found.profile.extractors,
    )
    naming = options.label, options.id or best_id_column(found.profile, private), options.site
    told = ColumnOptions(*naming, scale=options.scale, image_shape=options.image_shape)
    layout = tuple(n if n in shared or n in naming or not chunks[0].named else "" for n in found.profile.names)
    return SiteProfile(site, rule.min_count, profile, told, () if is_open else layout, 0 if is_open else len(rare))


def _distinct(numbers: Matrix, texts: dict[str, Categorical]) -> Array:
    """Rows that differ only in their id, label or other private columns are one row."""
    keys = fingerprints(numbers)
    if texts:
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + fingerprints(np.column_stack([t.codes for t in texts.values()]))
    return first_occurrences(keys)[0]


def _count_set(numbers: Matrix) -> Array:
    """Per column, the cells that are neither zero nor blank."""
    if isinstance(numbers, np.ndarray):
        return np.asarray((np.abs(numbers) > 0).sum(axis=0))
    return np.bincount(numbers.indices[np.abs(numbers.data) > 0], minlength=numbers.shape[1])


def _tell_withheld(private: dict[str, str], rare: list[str], rule: DisclosurePolicy) -> None:
    for why in dict.fromkeys(private.values()):
        log.info(f"Not shared: {listing(name for name in private if private[name] == why)}: it {why}.")
    if rare:
        log.info(f"Not shared, as fewer than {rule.min_count} distinct rows set them: {listing(rare)}.")


def _safe_profile(
    numeric: tuple[str, ...], numbers: Matrix, texts: dict[str, Categorical], rule: DisclosurePolicy
) -> Profile:
    n_rows = numbers.shape[0]
    n_told, levels = int(rule.floored(np.asarray(n_rows))), {}
    for name, text in texts.items():
        counts = {level: int(rule.floored(np.asarray(n))) for level, n in Levels.of(text).counts.items()}
        n_filled = rule.shares(np.array([[text.counts().sum()], [n_rows - text.counts().sum()]]))[0, 0]
        common = dict(sorted(((level, n) for level, n in counts.items() if n), key=lambda item: (-item[1], item[0])))
        levels[name] = Levels(common, int(n_filled), len(common))
    parts = [np.zeros((size, len(texts))) for size in (5, 3, 3)]
    parts[0][4] = n_told  # every cell of a categorical column counts as a word
    if numeric:
        safe = _safe_numbers(Profile.of(Chunk(numeric, rule.winsorize(numbers))), rule)
        parts = [np.hstack(pair) for pair in zip((safe.counts, safe.means, safe.squares), parts, strict=True)]
    return Profile(n_told, (*numeric, *texts), Numbers(*parts), levels)


def _safe_numbers(profile: Profile, rule: DisclosurePolicy) -> Numbers:
    """Coarse figures. A scaler needs no better, and exact ones less the summary would give single cells."""
    numbers = profile.numbers
    kinds = np.array([profile.n_numbers - numbers.non_zero, numbers.non_zero, numbers.blank, numbers.words])
    _, non_zero, blank, words = rule.shares(kinds)
    negative, fractional = (
        np.minimum(rule.floored(count), non_zero) * (count < numbers.non_zero) + non_zero * (count == numbers.non_zero)
        for count in numbers.counts[1:3]
    )
    is_told = rule.allows(numbers.non_zero)
    deviations = rounded(np.sqrt(numbers.squares / np.maximum(numbers.non_zero, 1)), 5)
    # A mean is rounded to about its standard error, so a column's total is uncertain by more than any one cell.
    errors = deviations / np.sqrt(np.maximum(numbers.non_zero, 1))
    step = np.maximum(np.ldexp(1.0, np.frexp(errors)[1]) * (errors > 0), np.spacing(np.abs(numbers.means)))
    means = np.rint(numbers.means / step) * step
    counts = np.array([non_zero * is_told, negative * is_told, fractional * is_told, blank, words])
    return Numbers(counts, np.where(is_told, means, 0.0), np.where(is_told, deviations**2 * non_zero, 0.0))
