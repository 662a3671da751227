"""The two rules by which rows become shared figures. Sites, `fit --no-rows` and `report --no-rows` all come here."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Indices
from fedsom.base.progress import log, progress
from fedsom.federation.chunk_table import chunk_table
from fedsom.federation.count_profile import count_profile, private_columns
from fedsom.federation.count_summary import count_summary
from fedsom.federation.disclosure import DisclosurePolicy
from fedsom.federation.losses import advise_on_columns, tell_losses
from fedsom.federation.mechanism import Account, secret_generator
from fedsom.federation.messages import SiteProfile, Summary, as_site_name, shared_options
from fedsom.federation.noisy_names import common_levels
from fedsom.federation.noisy_profile import noisy_columns
from fedsom.federation.noisy_sample import MAX_CELLS, NoisySample, draw_sample
from fedsom.federation.noisy_summary import MAX_FEATURES, noisy_summary
from fedsom.federation.own_rows import FeatureReader, OwnRows
from fedsom.federation.plan import Plan
from fedsom.federation.strategies import check_silent
from fedsom.federation.terms import PROFILE_SHARE, SUMMARY_SHARE, Terms
from fedsom.federation.units import Units
from fedsom.fitting.options import FitOptions
from fedsom.fitting.stages import site_numbers
from fedsom.neighbors.distinct import members_of
from fedsom.tables.names import matching_columns
from fedsom.tables.options import ColumnOptions
from fedsom.tables.scan import infer_roles
from fedsom.tables.table import Table

_FEWEST_UNITS = 100  # at rho 1; with fewer, the noise leaves one or two blurred means
_PROFILE_UNITS = 100_000  # more would not make a better scaler
_SUMMARY_UNITS = 1_000_000
_SITE_NAMES_SHARE = 0.02


@dataclass(frozen=True)
class SummaryRequest:
    plan: Plan
    site: str
    share_labels: bool
    earlier: tuple[ColumnOptions, ...] = ()  # what the site said when it was described
    split: FitOptions | None = None  # to summarize each of the table's own or random sites apart


class Rule(ABC):
    """Both methods take a table whose unit is settled, and its `Units`."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    @abstractmethod
    def describe(self, table: Table, units: Units, site: str) -> SiteProfile:
        """What may be said of the table's columns."""

    @abstractmethod
    def summarize(self, table: Table, units: Units, request: SummaryRequest) -> list[Summary]:
        """One summary or, if the request splits the table, one for each site that is large enough."""


def rule_for(terms: Terms) -> Rule:
    return CountRule(terms) if terms.epsilon is None else NoiseRule(terms)


class NoiseRule(Rule):
    """Differential privacy. The rows reach the messages only through an `Account`."""

    def describe(self, table: Table, units: Units, site: str) -> SiteProfile:
        account = self._account(PROFILE_SHARE)
        sample = self._sample(table, units, _PROFILE_UNITS, account)
        columns = noisy_columns(sample, self.terms.min_count, account)
        if columns is None:
            raise self._too_small(table, units, "has no column that enough rows set")
        advise_on_columns(chunk_table(table.name, lambda: sample.chunks, table.options), columns.profile, units.column)
        return SiteProfile(
            site=site,
            min_count=self.terms.min_count,
            profile=columns.profile,
            options=shared_options(columns.options),
            layout=columns.layout,
            n_rare=0,
            epsilon=self.terms.epsilon,
            rows_needed=columns.rows_needed,
        )

    def summarize(self, table: Table, units: Units, request: SummaryRequest) -> list[Summary]:
        schema = request.plan.pipeline.schema
        reader = FeatureReader(schema, (table.options, *request.earlier))
        account = self._account(SUMMARY_SHARE)
        width = min(schema.width, MAX_FEATURES) if schema.is_sparse else schema.width
        sample = self._sample(table, units, min(_SUMMARY_UNITS, MAX_CELLS // width), account)
        rows = reader.read(reader.table(sample.table).chunks(), request.share_labels, sample.rate)

        sites = self._sites(rows, sample.n_units, request, account)
        large = {name: site for name, site in sites.items() if site.n_units >= self._fewest_units}
        if not large:
            raise self._too_small(table, units, "has no site with enough rows")
        n_silent = len(rows.sites) - sum(len(site.members) for site in large.values())
        if n_silent:
            log.warning(f"{n_silent:,} of {len(rows.sites):,} rows are at sites that are too small to share anything.")

        summaries = []
        with progress("Summarizing the rows", len(large)) as advance:
            for name, site in large.items():
                # No unit is at two sites, so each may spend all that is left.
                own = rows if len(sites) == 1 and not n_silent else rows.take(site.members)
                summary = noisy_summary(name, own, site.n_units, request.plan, self.terms, self._account(account.left))
                summaries.append(replace(summary, unit=units.column))
                advance(1)
        tell_losses(rows, summaries)
        return summaries

    @property
    def _fewest_units(self) -> float:
        assert self.terms.budget is not None
        return max(_FEWEST_UNITS / math.sqrt(self.terms.budget.rho), self.terms.min_count)

    def _account(self, share: float) -> Account:
        assert self.terms.budget is not None
        return Account(self.terms.budget, share)

    def _sample(self, table: Table, units: Units, most_units: int, account: Account) -> NoisySample:
        sample = draw_sample(table, units, max(most_units, 4 * math.ceil(self._fewest_units)), account)
        if sample.n_units < self._fewest_units or not sample.n_drawn:
            raise self._too_small(table, units, "is too small")
        if sample.rate < 1:
            log.info(f"The table is large, so a sample of {sample.rate:.1%} stands for it.")
        return sample

    def _sites(
        self, rows: OwnRows, n_units: float, request: SummaryRequest, account: Account
    ) -> dict[str, "_NoisySite"]:
        """A site's name in a column is a name like any other, and random sites are drawn for each unit on its own."""
        everyone = np.arange(len(rows.sites))
        if request.split is None or site_numbers(rows.sites, request.split) is None:
            return {request.site: _NoisySite(everyone, n_units)}
        n_sites = request.split.n_sites
        if n_sites is not None:
            drawn = secret_generator().integers(n_sites, size=len(everyone))
            return {str(site): _NoisySite(everyone[drawn == site], n_units / n_sites) for site in range(n_sites)}
        (counts,) = common_levels([rows.sites], self.terms.min_count, account, _SITE_NAMES_SHARE)
        codes = rows.sites.codes_in(list(counts))
        numbered = enumerate(counts.items())
        return {as_site_name(name): _NoisySite(everyone[codes == code], count) for code, (name, count) in numbered}

    def _too_small(self, table: Table, units: Units, problem: str) -> FedsomError:
        return units.too_few(
            f"{table.name} {problem} to be shared at epsilon {self.terms.epsilon:g}, which needs about "
            f"{self._fewest_units:,.0f} units at a site. Give more rows or a larger --epsilon or, among partners who "
            "trust each other, --no-noise (in Python, noise=False)."
        )


@dataclass(frozen=True)
class _NoisySite:
    members: Indices
    n_units: float  # the released estimate


class CountRule(Rule):
    """No figure rests on fewer than `min_count` distinct rows of different units. It gives no guarantee."""

    def describe(self, table: Table, units: Units, site: str) -> SiteProfile:
        scan, options = infer_roles(self._one_row_each(table, units))
        for note in scan.notes:
            log.warning(note)
        profile = count_profile(scan, options, site, DisclosurePolicy(self.terms.min_count), table.name)
        if profile is None:
            raise units.too_few(
                f"{table.name} has too few distinct rows to share anything: min_count is {self.terms.min_count}."
            )
        return profile

    def summarize(self, table: Table, units: Units, request: SummaryRequest) -> list[Summary]:
        undescribed = frozenset(request.plan.undescribed.get(request.site, ()))
        reader = FeatureReader(request.plan.pipeline.schema, (table.options, *request.earlier), zero=undescribed)
        _, rows = scanned_rows(reader, self._one_row_each(table, units), request.share_labels)
        numbers = None if request.split is None else site_numbers(rows.sites, request.split)
        members = [np.arange(len(rows.sites))] if numbers is None else members_of(numbers)
        policy = DisclosurePolicy(self.terms.min_count)
        summaries = []
        silent = []
        with progress("Summarizing the rows", len(members)) as advance:
            for own in members:
                name = request.site if numbers is None else rows.sites.values(own[:1])[0] or str(numbers[own[0]])
                summary = count_summary(
                    as_site_name(name), rows if numbers is None else rows.take(own), request.plan, policy
                )
                if summary is None:
                    silent.append(len(own))
                else:
                    summaries.append(replace(summary, unit=units.column))
                advance(1)
        if request.split is None and silent:
            raise units.too_few(
                f"{table.name} has fewer than {policy.min_count} distinct rows (min_count), so it has nothing to "
                "share. The others can go on without it: fedsom federate merge --quorum N."
            )
        check_silent(silent, len(members), len(rows.sites), policy.min_count)
        tell_losses(rows, summaries)
        return summaries

    @staticmethod
    def _one_row_each(table: Table, units: Units) -> Table:
        return table.subset(units.one_row_each(np.random.default_rng(0)))


def scanned_rows(reader: FeatureReader, table: Table, share_labels: bool = False) -> tuple[FeatureReader, OwnRows]:
    """For use without noise: a reader that also hides what the rows show to be ids or labels, and the rows themselves.

    Of a table that is too large to keep, they are a sample.
    """
    scan, options = infer_roles(reader.table(table))
    if scan.rate < 1:
        log.info(f"The table is large, so a sample of {scan.rate:.1%} stands for it.")
    private = set(private_columns(scan, options))
    for earlier in reader.options[1:]:  # what the site has called a feature stays one
        for pattern in (*earlier.categorical, *earlier.numeric, *earlier.sets):
            private.difference_update(matching_columns(pattern, scan.profile.columns))
    reader = replace(reader, blank=frozenset(private))
    chunks = (piece.chunk for piece in scan.pieces if len(piece.chunk))
    return reader, reader.read(chunks, share_labels, scan.rate)
