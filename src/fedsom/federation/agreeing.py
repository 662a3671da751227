"""The coordinator's first step: one schema and scaler from the sites' profiles."""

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
from fedsom.tables.names import respelt
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import Profile
from fedsom.tables.roles import make_schema
from fedsom.tables.scan import near_twins
from fedsom.tables.schema import Schema


def agree_schema(sites: Sequence[SiteProfile]) -> Schema:
    """Columns are matched by name and spelt as the first site that has them spells them."""
    if len({bool(site.profile.extractors) for site in sites}) > 1:
        ember = listing(site.site for site in sites if site.profile.extractors)
        raise FedsomError(f"Only some sites have EMBER records ({ember}). All need the same kind of table.")
    sites = _spelt_alike(sites)
    names = _common_columns(sites)
    pooled = reduce(add, (_completed(site, names) for site in sites))
    votes = sum((Counter(dict.fromkeys(site.profile.levels, site.profile.n_rows)) for site in sites), Counter[str]())
    with_values = dict(zip(pooled.names, pooled.numbers.non_zero.tolist(), strict=True))
    levels = {name: pooled.levels[name] for name in pooled.names if votes[name] > with_values[name]}
    for note in near_twins({name: list(found.counts) for name, found in levels.items()}):
        log.warning(note)
    label, id_column, site_column, scale, image_shape = (
        _setting(sites, name) for name in ("label", "id", "site", "scale", "image_shape")
    )
    options = ColumnOptions(categorical=tuple(levels), scale=scale, image_shape=image_shape)
    schema = make_schema(replace(pooled, levels=levels), options, "the sites' tables")
    # The full header lets rows without one be matched by position.
    layout = tuple(name or f"(withheld {at})" for at, name in enumerate(sites[0].layout))
    columns = layout if set(schema.columns) <= set(layout) else schema.columns
    return replace(schema, columns=columns, label=label, id=id_column, site=site_column)


def undescribed(sites: Sequence[SiteProfile], schema: Schema) -> dict[str, tuple[str, ...]]:
    """For each site, the schema's columns that its profile does not have. Its summary will say nothing of them."""
    used, described = (*schema.numbers, *schema.categories), {s.site: set(s.profile.names) for s in _spelt_alike(sites)}
    return {site: tuple(name for name in used if name not in own) for site, own in described.items()}


def _spelt_alike(sites: Sequence[SiteProfile]) -> list[SiteProfile]:
    known: dict[str, None] = {}
    result = []
    for site in sites:
        own = tuple(dict.fromkeys((*site.profile.names, *site.options.naming)))
        new = dict(zip(own, own if site.profile.extractors else respelt(own, known), strict=True))
        known.update(dict.fromkeys(new.values()))
        levels = {new[name]: found for name, found in site.profile.levels.items()}
        profile = replace(site.profile, names=tuple(map(new.__getitem__, site.profile.names)), levels=levels)
        label, id_column, site_column = (new.get(getattr(site.options, role)) for role in ("label", "id", "site"))
        options = replace(site.options, label=label, id=id_column, site=site_column)
        result.append(replace(site, profile=profile, options=options))
    return result


def _common_columns(sites: Sequence[SiteProfile]) -> tuple[str, ...]:
    """A column that one site lacks or keeps to itself would only tell the sites apart, so no site uses it."""
    naming = {name for site in sites for name in site.options.naming}
    pooled = reduce(add, (site.profile for site in sites))
    n_set = dict(zip(pooled.names, (pooled.numbers.non_zero + pooled.numbers.words).tolist(), strict=True))
    offered, lacking = [name for name in pooled.names if name not in naming], set[str]()
    if misread := naming.intersection(pooled.names):
        log.warning(f"Left out {listing(sorted(misread))}: at some site it is the label, id or site.")
    for site in (site for site in sites if site.layout):
        # The site may have some of the absent columns, but too rarely set to name. Those are taken to be the rarest.
        absent = sorted(set(offered).difference(site.profile.names), key=lambda name: (n_set[name], name))
        if lacks := absent[site.n_rare :]:
            log.warning(f"Left out {listing(lacks)}: site {site.site!r} lacks it or keeps it to itself.")
            lacking.update(lacks)
        if 2 * len(lacks) > len(offered):
            raise FedsomError(
                f"Site {site.site!r} has only {len(offered) - len(lacks):,} of the sites' {len(offered):,} columns; "
                f"it lacks {listing(lacks)}. Give the columns the same names at all sites, and --drop the others."
            )
    if not (names := tuple(name for name in offered if name not in lacking)):
        raise FedsomError("No column is a feature at every site and set in min_count rows. See: fedsom inspect")
    return names


def _completed(site: SiteProfile, names: tuple[str, ...]) -> Profile:
    """With all of `names`. A header's column that was too rarely set to name is nearly all zeros."""
    profile = site.profile.select(names)
    if site.layout:
        profile.numbers.blank[~np.isin(names, site.profile.names)] = 0
    return profile


def _setting(sites: Sequence[SiteProfile], name: str) -> Any:
    """What the sites that set an option set it to. Each may have its own name for its label, id and site columns."""
    default = getattr(ColumnOptions(), name)
    chosen = {value: site.site for site in reversed(sites) if (value := getattr(site.options, name)) != default}
    if len(chosen) > 1 and default is not None:
        found = "; ".join(f"{value} at {site!r}" for value, site in chosen.items())
        raise FedsomError(f"The sites differ in their {name.replace('_', ' ')}: {found}. Describe them alike.")
    return next((value for site in sites if (value := getattr(site.options, name)) != default), default)
