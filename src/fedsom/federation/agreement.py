"""The coordinator's first step: one schema and scaler from the sites' profiles."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fedsom.base.errors import FedsomError, listing
from fedsom.base.progress import log
from fedsom.federation.messages import SiteProfile
from fedsom.tables.findings import near_twins
from fedsom.tables.names import respelt
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import LOG1P, PLAIN, Profile
from fedsom.tables.roles import make_schema
from fedsom.tables.scaler import Scaler
from fedsom.tables.schema import Schema

_ROLES = ("label", "id", "site", "unit")
_ALWAYS_SET = 0.9  # of the rows; a column that is set so often at one site is not merely rare at another
_AMPLE_ROWS = 3  # times the rows that a name needs; a site with so many would have named such a column
_WIDE_COUNT = 0.75  # deviation over mean; a count that varies less is more like a measurement
_NARROW = 0.01  # deviation over size; a log would hardly bend such a column, and would cost it digits
_GENTLE = 1.5  # a log's unit, in typical values: the slope then halves over the values that were seen
_LOG_STEP = math.log(2) / 2  # the least spread of logged counts, at which 0 and 1 lie as far apart as without a log


def agree_schema(sites: Sequence[SiteProfile]) -> Schema:
    """Columns are matched by name and spelt as the first site that has them spells them."""
    with_records = [site.site for site in sites if site.profile.extractors]
    if 0 < len(with_records) < len(sites):
        raise FedsomError(
            f"Only some sites have EMBER records ({listing(with_records)}). All need the same kind of table."
        )
    sites = _spell_alike(sites)
    pooled = _pool(sites)
    options = ColumnOptions(
        categorical=tuple(pooled.levels),
        scale=_setting(sites, "scale"),
        image_shape=_setting(sites, "image_shape"),
        unlabelled=tuple(dict.fromkeys(mark for site in sites for mark in site.options.unlabelled)),
    )
    schema = make_schema(pooled, options, "the sites' tables")
    has_noise = any(site.epsilon is not None for site in sites)
    if has_noise and options.scale == "auto" and not schema.scaler.common:
        schema = replace(schema, scaler=_with_tails_logged(schema.scaler, pooled.select(schema.numbers)))
    # The full header lets rows without one be matched by position.
    layout = tuple(name or f"(withheld {position})" for position, name in enumerate(sites[0].layout))
    return replace(
        schema,
        columns=layout if set(schema.columns) <= set(layout) else schema.columns,
        label=_setting(sites, "label"),
        id=_setting(sites, "id"),
        site=_setting(sites, "site"),
    )


def undescribed(sites: Sequence[SiteProfile], schema: Schema) -> dict[str, tuple[str, ...]]:
    """For each site, the schema's columns that its profile does not have. The count rule says nothing of them."""
    used = (*schema.numbers, *schema.categories)
    described = {site.site: set(site.profile.names) for site in _spell_alike(sites)}
    return {site: tuple(name for name in used if name not in own) for site, own in described.items()}


def _spell_alike(sites: Sequence[SiteProfile]) -> list[SiteProfile]:
    known: dict[str, None] = {}
    respelt_sites = []
    for site in sites:
        in_sets = (name for items in site.profile.items.values() for name in items.source.columns)
        own = tuple(dict.fromkeys((*site.profile.names, *site.options.naming, *site.profile.items, *in_sets)))
        spelling = dict(zip(own, own if site.profile.extractors else respelt(own, known), strict=True))
        known.update(dict.fromkeys(spelling.values()))
        respelt_sites.append(_rename(site, spelling))
    return respelt_sites


def _rename(site: SiteProfile, spelling: dict[str, str]) -> SiteProfile:
    items = {}
    for name, counts in site.profile.items.items():
        source = replace(counts.source, columns=tuple(spelling[column] for column in counts.source.columns))
        items[spelling[name]] = replace(counts, source=source)
    profile = replace(
        site.profile,
        names=tuple(spelling[name] for name in site.profile.names),
        levels={spelling[name]: levels for name, levels in site.profile.levels.items()},
        items=items,
    )
    roles: dict[str, Any] = {role: spelling.get(getattr(site.options, role)) for role in _ROLES}
    return replace(site, profile=profile, options=replace(site.options, **roles))


def _pool(sites: Sequence[SiteProfile]) -> Profile:
    """The profile of all sites' rows in their common columns. A column is a category if most of its rows say so."""
    names, sets = _common_columns(sites)
    pooled = reduce(add, (_complete(site, names) for site in sites))
    n_as_text = Counter[str]()
    for site in sites:
        n_as_text.update(dict.fromkeys(site.profile.levels, site.profile.n_rows))
    levels = {}
    for name, n_numbers in zip(pooled.names, pooled.numbers.non_zero.tolist(), strict=True):
        as_number = sum(site.profile.n_rows for site in sites if name in site.profile.names) - n_as_text[name]
        if n_as_text[name] > min(n_numbers, as_number):
            levels[name] = pooled.levels[name]
    for note in near_twins({name: list(found.counts) for name, found in levels.items()}):
        log.warning(note)
    return replace(pooled, levels=levels, items={name: pooled.items[name] for name in sets})


def _common_columns(sites: Sequence[SiteProfile]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The plain columns and the sets. One that a site lacks would only tell the sites apart, so no site uses it."""
    naming = {name for site in sites for name in site.options.naming}
    pooled = reduce(add, (site.profile for site in sites))
    misread = naming.intersection(pooled.columns)
    if misread:
        log.warning(f"Left out {listing(sorted(misread))}: at some site it is the label, id, site or unit.")
    in_sets = {name for items in pooled.items.values() for name in items.source.columns}
    offered = [name for name in pooled.names if name not in naming and name not in in_sets]
    lacking: set[str] = set()
    for site in sites:
        lacks = _lacks(site, offered, sites, pooled)
        if lacks:
            log.warning(f"Left out {listing(lacks)}: site {site.site!r} lacks it or keeps it to itself.")
        if 2 * len(lacks) > len(offered):
            raise FedsomError(
                f"Site {site.site!r} has only {len(offered) - len(lacks):,} of the sites' {len(offered):,} columns; "
                f"it lacks {listing(lacks)}. Give the columns the same names at all sites, and --drop the others."
            )
        lacking.update(lacks)
    names = tuple(name for name in offered if name not in lacking)
    sets = tuple(name for name in pooled.items if name not in naming)
    if not names and not sets:
        raise FedsomError("No column is a feature at every site and set in enough rows. See: fedsom inspect")
    return names, sets


def _lacks(site: SiteProfile, offered: list[str], sites: Sequence[SiteProfile], pooled: Profile) -> list[str]:
    """The offered columns that the site does not have, as opposed to those that it sets too seldom to name."""
    absent = set(offered).difference(site.profile.names)
    if not site.layout or not absent:
        return []
    n_set = dict(zip(pooled.names, (pooled.numbers.non_zero + pooled.numbers.words).tolist(), strict=True))
    if site.epsilon is None:  # it has said how many are rare, and those are taken to be the rarest at the others
        return sorted(absent, key=lambda name: (n_set[name], name))[site.n_rare :]
    if site.profile.n_rows < _AMPLE_ROWS * site.rows_needed:
        return []
    n_rows = Counter[str]()
    for other in sites:
        n_rows.update(dict.fromkeys(absent.intersection(other.profile.names), other.profile.n_rows))
    return sorted(name for name in absent if n_set[name] > _ALWAYS_SET * n_rows[name])


def _complete(site: SiteProfile, names: tuple[str, ...]) -> Profile:
    """With all of `names`. A header's column that was too rarely set to name is nearly all zeros."""
    profile = site.profile.select(names)
    if site.layout:
        profile.numbers.blank[~np.isin(names, site.profile.names)] = 0
    return profile


def _with_tails_logged(scaler: Scaler, profile: Profile) -> Scaler:
    """Noise hides a column's few huge values, and these would dwarf all other columns unless it takes a log.

    A count that varies widely takes the usual one. Any other column takes one that is nearly straight over the values
    that were seen, so its mean and deviation follow from the slope there.
    """
    numbers = profile.numbers
    mean, deviation = numbers.moments(PLAIN, profile.n_numbers)
    size = np.hypot(mean, deviation)
    is_plain = (scaler.unit == 0) & (deviation > _NARROW * size)
    is_seldom_negative = numbers.negative < profile.n_rows / 4  # as where -1 marks a failure
    is_count = is_plain & scaler.whole & is_seldom_negative & (deviation > _WIDE_COUNT * mean)
    logged = numbers.moments(LOG1P, profile.n_numbers)
    gentle_unit = _GENTLE * np.where(is_plain, np.hypot(*numbers.moments(PLAIN)), 1)
    gentle_mean = np.sign(mean) * np.log1p(np.abs(mean) / gentle_unit)

    kinds = [is_count, is_plain]
    unit = np.select(kinds, [1.0, gentle_unit], scaler.unit)
    spread = np.select(
        kinds, [np.maximum(logged.deviation, _LOG_STEP), scaler.spread / (gentle_unit + size)], scaler.spread
    )
    new_mean = np.where(is_count, logged.mean, gentle_mean)
    centre = scaler.centre if scaler.keeps_zeros else np.where(is_plain, new_mean, scaler.centre)
    fill = np.where(is_plain, (new_mean - centre) / spread, scaler.fill)
    return replace(scaler, unit=unit, centre=centre, spread=spread, fill=fill)


def _setting(sites: Sequence[SiteProfile], name: str) -> Any:
    """What the first site that sets an option sets it to. Only the names of columns may differ between sites."""
    default = getattr(ColumnOptions(), name)
    chosen: dict[Any, str] = {}
    for site in sites:
        value = getattr(site.options, name)
        if value != default:
            chosen.setdefault(value, site.site)
    if len(chosen) > 1 and name not in _ROLES:
        found = "; ".join(f"{value} at {site!r}" for value, site in chosen.items())
        raise FedsomError(f"The sites differ in their {name.replace('_', ' ')}: {found}. Describe them alike.")
    return next(iter(chosen), default)
