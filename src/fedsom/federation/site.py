"""A site's two steps. Both go through its record, so that its options hold and no row is released twice unasked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedsom.base.errors import FedsomError, listing
from fedsom.base.files import PathLike
from fedsom.base.matrices import Mask
from fedsom.base.progress import log
from fedsom.federation.messages import SiteProfile, Summary, check_site_name, read_message
from fedsom.federation.plan import Plan, short_digest
from fedsom.federation.record import Record, Release, Settings, open_record, total_cost
from fedsom.federation.rules import SummaryRequest, rule_for
from fedsom.federation.terms import PROFILE_SHARE, SUMMARY_SHARE, Terms
from fedsom.federation.units import EVERY_ROW, Units, check_header, has_column, with_unit
from fedsom.fitting.options import table_of_images
from fedsom.tables.names import loose
from fedsom.tables.options import ColumnOptions, added_up
from fedsom.tables.table import Table, as_table, read_table


def describe_site(
    table: Any,
    name: str,
    *,
    epsilon: float | None = None,
    noise: bool = True,
    unit: str | None = None,
    min_count: int | None = None,
    image_shape: Any = None,
    again: bool = False,
) -> SiteProfile:
    """A site's first step: what it can safely say of its columns. Print the result to see all that it holds.

    Parameters
    ----------
    table : anything that `Atlas.fit` takes; `read_table` names its label and the columns to keep out.
    epsilon : the budget of this profile and one summary together (8).
    noise : with False, the count rule is used instead, which gives no guarantee.
    unit : the column that says whom a row is about, or "row". By default, the id.
    min_count : the fewest units behind any name or mean (5).
    again : make a new release of rows that the site's record has already. Without it, the same call gives the same
        profile, and any other call about these rows is refused.
    """
    check_site_name(name)
    terms = Terms.of(epsilon, noise, min_count)
    source = table_of_images(table, image_shape)
    check_header(source)
    source = with_unit(source, unit)
    units = Units.of(source)
    units.tell()
    release = _release(name, source, units, terms, None)
    with open_record() as record:
        profile = None if again else record.answer_again(SiteProfile, release)
        if profile is None:
            _check_first(record.about(units, name), again, units)
            profile = record.make(release, lambda: rule_for(terms).describe(source, units, name))
        _tell_total(record, units, name)
    return profile


def train_site(
    plan: Plan | PathLike,
    table: Any,
    name: str,
    *,
    share_labels: bool = False,
    epsilon: float | None = None,
    noise: bool | None = None,
    unit: str | None = None,
    min_count: int | None = None,
    again: bool = False,
    only_new: bool = False,
) -> Summary:
    """A site's second step: the means of groups of its rows. Print the result to see what it holds.

    What the site said to `describe_site` holds, whatever the plan says, and these options can only make it more
    careful. With `only_new`, rows and units that the site has summarized before are left out.
    """
    plan = read_message(Plan, plan)
    check_site_name(name)
    if plan.sites and name not in plan.sites:
        raise FedsomError(f"The plan has no site {name!r}. Give this site's --name: one of {listing(plan.sites, 20)}.")
    with open_record() as record:
        own = own_settings(record, as_table(table), name, unit)
        terms = own.terms(epsilon, noise, min_count)
        terms = replace(terms, min_count=max(terms.min_count, plan.min_count))
        if share_labels and own.table.options.label is None:
            raise FedsomError("To share label counts, name the column of labels: --label COLUMN")
        if own.earlier is None and plan.sites:
            log.warning(f"{record.folder} has no record of this site's profile, so only the options given now hold.")
        request = SummaryRequest(plan, name, share_labels, own.earlier_options)
        summary = _summarize(record, own.table, terms, request, again, only_new)
    return replace(summary, plan=plan.id)


def name_on_record(table: Table, plan: Plan, likely: str) -> str:
    """`likely` if the plan knows it. If not, the plan's name under which these files were described, if any."""
    if not plan.sites or likely in plan.sites:
        return likely
    with open_record() as record:
        described = [release for release in record.releases if release.files == _files(table)]
    return next((release.site for release in described if release.site in plan.sites), likely)


@dataclass(frozen=True)
class OwnSettings:
    table: Table  # to be read as it was for the profile, with its unit settled
    earlier: Settings | None  # those of the profile, if there is one on record

    @property
    def earlier_options(self) -> tuple[ColumnOptions, ...]:
        return () if self.earlier is None else (self.earlier.options,)

    def terms(self, epsilon: float | None, noise: bool | None, min_count: int | None) -> Terms:
        """The profile's terms, with any stricter options that are given now."""
        if self.earlier is None:
            return Terms.of(epsilon, True if noise is None else noise, min_count)
        return self.earlier.terms.tightened(epsilon, noise, min_count)


def own_settings(record: Record, table: Table, name: str, unit: str | None) -> OwnSettings:
    """The table under what the site said for its latest profile of these files, or of a like table under this name."""
    earlier = _profile_settings(record, table, name)
    if earlier is None:
        check_header(table)
        return OwnSettings(with_unit(table, unit), None)

    table = replace(table, reading=added_up(earlier.reading, table.reading))
    check_header(table)
    table = read_table(table, where=earlier.where)
    first = earlier.options
    if table.options.label is None and has_column(table, first.label):
        table = table.with_roles(label=first.label)
    unlabelled = tuple(dict.fromkeys((*table.options.unlabelled, *first.unlabelled)))
    table = replace(table, options=replace(table.options, unlabelled=unlabelled))

    first_unit = first.unit or EVERY_ROW
    later_unit = unit or table.options.unit or first_unit
    if first.unit is not None and loose(later_unit) != loose(first_unit):
        raise FedsomError(f"This site was described with the unit {first_unit!r}, and that holds. Leave out --unit.")
    return OwnSettings(with_unit(table, later_unit), earlier)


def _profile_settings(record: Record, table: Table, name: str) -> Settings | None:
    """Those of the latest profile under this name or, failing that, of these files under any name.

    The name alone will not do, since one machine may be site "A" in two projects: most columns must match too.
    """
    profiles = [release for release in record.releases if not release.is_summary]
    columns = set(map(loose, table.columns))
    of_files = [release for release in profiles if table.files and release.files == _files(table)]
    for release in profiles:
        described = set(map(loose, release.columns))
        is_alike = 2 * len(described & columns) > min(len(described), len(columns))
        if release.site == name and (is_alike or any(release is other for other in of_files)):
            return release.settings
    return of_files[0].settings if of_files else None


def _summarize(
    record: Record, table: Table, terms: Terms, request: SummaryRequest, again: bool, only_new: bool
) -> Summary:
    site = request.site
    units = Units.of(table)
    units.tell()
    release = _release(site, table, units, terms, request, only_new)
    summary = None if again else record.answer_again(Summary, release)
    if summary is not None:
        _tell_total(record, units, site)
        return summary

    earlier = [(before, rows) for before, rows in record.about(units, site) if before.is_summary]
    if only_new and earlier:
        is_new = ~np.any([rows for _, rows in earlier], axis=0)
        if not is_new.any():
            raise FedsomError(f"Every row of {table.name} has been summarized before.")
        table = table.subset(is_new)
        units = units.take(is_new)
        earlier = []
    _check_first(earlier, again, units)
    # A summary of rows that another was about takes that one's number, so the merge will not count them twice.
    batches = [before.batch for before in record.releases if before.is_summary and before.site == site]
    batch = earlier[0][0].batch if earlier else max(batches, default=-1) + 1

    def make() -> Summary:
        (made,) = rule_for(terms).summarize(table, units, request)
        return replace(made, batch=batch)

    summary = record.make(replace(release, batch=batch, marks=units.marks), make)
    _tell_total(record, units, site)
    return summary


def _release(
    site: str, table: Table, units: Units, terms: Terms, request: SummaryRequest | None, only_new: bool = False
) -> Release:
    """The record's entry for a profile or, given its request, for a summary."""
    settings = Settings(terms, table.options, table.reading, table.where_texts)
    asked: list[Any] = [np.sort(units.contents), np.sort(units.keys), terms, table.options]
    if request is not None:
        plan = request.plan
        asked += [plan.pipeline, plan.most_groups, request.share_labels, request.earlier, only_new]
        asked += [plan.undescribed.get(site, ())]
    share = PROFILE_SHARE if request is None else SUMMARY_SHARE
    return Release(
        site=site,
        is_summary=request is not None,
        settings=settings,
        request=short_digest(asked),
        files=_files(table),
        columns=table.columns,
        marks=units.marks,
        cost=terms.budget and terms.budget.part(share),
    )


def _files(table: Table) -> tuple[str, ...]:
    return tuple(sorted({str(path.resolve()) for path in table.files}))


def _check_first(earlier: Sequence[tuple[Release, Mask]], again: bool, units: Units) -> None:
    """Two releases can be compared, so each further one costs privacy and must be asked for."""
    if not earlier or again:
        return
    n_released = np.count_nonzero(np.any([rows for _, rows in earlier], axis=0))
    remedy = "To spend more on them, give --again (in Python, again=True)."
    if all(release.is_summary for release, _ in earlier) and n_released < len(units):
        remedy += " To summarize only the others, give --only-new."
    raise FedsomError(
        f"{n_released:,} of these {len(units):,} rows are in an earlier release of site {earlier[0][0].site!r}, which "
        f"was made from other rows or options, or for another plan. {remedy}"
    )


def _tell_total(record: Record, units: Units, site: str) -> None:
    earlier = record.about(units, site)
    cost = total_cost(earlier)
    spent = "no guarantee, as some had no noise"
    if cost is not None:
        spent = f"epsilon {cost.epsilon:.3g} and delta {cost.delta:.2g}"
    n_summaries = sum(release.is_summary for release, _ in earlier)
    note = f"In total, the {len(earlier):,} releases of these rows have {spent}."
    if len(earlier) == 1:
        note = f"So far, these rows have been released with {spent}."
    if n_summaries > 1 or len(earlier) - n_summaries > 1:
        log.warning(note)
    else:
        log.info(note)
