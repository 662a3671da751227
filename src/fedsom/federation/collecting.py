"""The coordinator's second step: checking who has reported, and putting their summaries side by side."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.base.errors import FedsomError, check_count, listing
from fedsom.base.matrices import Array, Matrix, stack
from fedsom.base.progress import log
from fedsom.federation.messages import Summary
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.verdicts.novelty import Calibration

_QUANTILES = 1000


def check_once(sites: Sequence[str], sources: Sequence[str]) -> None:
    """Refuse a site that is heard from twice. `sources` names each message."""
    for site, count in Counter(sites).most_common(1):
        if count > 1:
            both = listing(source for source, name in zip(sources, sites, strict=True) if name == site)
            raise FedsomError(
                f"Site {site!r} reports more than once: {both}. Give one message for each site, and each site a "
                "--name of its own."
            )


def check_quorum(present: Collection[str], expected: Collection[str], quorum: int | None) -> None:
    """All of the expected sites must be present, unless `quorum` says how many are enough."""
    check_count("The quorum", 1 if quorum is None else quorum)
    absent, needed = [site for site in expected if site not in present], quorum or max(len(expected), 1)
    missing = f" Nothing came from {listing(absent, 20)}." * bool(absent)
    if len(present) < needed:
        remedy = f" Wait for it, or go on without it: --quorum {len(present)}" * bool(present and absent)
        raise FedsomError(f"{needed:,} sites are needed, but only {len(present):,} reported.{missing}{remedy}")
    if absent:
        log.warning(f"Going on with {len(present):,} of {len(expected):,} sites.{missing}")


@dataclass(frozen=True)
class Collected:
    summaries: tuple[Summary, ...]

    @cached_property
    def means(self) -> Matrix:
        return stack([summary.means for summary in self.summaries])

    @property
    def counts(self) -> Array:
        return np.concatenate([summary.counts for summary in self.summaries]).astype(float)

    @property
    def scatter(self) -> Array:
        return np.concatenate([summary.scatter for summary in self.summaries])

    def site_counts(self, nodes: Array, n_nodes: int) -> CountTable:
        """`nodes` is the node of each mean."""
        return CountTable.of(
            Categorical(self._sites, tuple(s.site for s in self.summaries)), nodes, n_nodes, self.counts
        )

    def label_counts(self, nodes: Array, n_nodes: int) -> CountTable:
        total, start = CountTable.of(Categorical.blank(0), nodes[:0], n_nodes), 0
        for summary in self.summaries:
            if summary.labels is not None:
                cells = summary.labels.counts.tocoo()
                labels = Categorical(cells.col, summary.labels.levels, summary.labels.value_type)
                total += CountTable.of(labels, nodes[start + cells.row], n_nodes, cells.data)
            start += len(summary.counts)
        return total

    def calibration(self) -> Calibration:
        """Of a new row's distance to the nearest mean of any site."""
        return mixed([s.nn_distances for s in self.summaries], [s.counts.sum() for s in self.summaries])

    @property
    def _sites(self) -> Array:
        return np.repeat(np.arange(len(self.summaries)), [len(summary.counts) for summary in self.summaries])


def mixed(quantiles: Sequence[Array], sizes: Sequence[float]) -> Calibration:
    """The calibration of several populations taken together, from the evenly spaced quantiles of each."""
    values = np.concatenate(quantiles)
    weights = np.concatenate([np.full(len(own), size / len(own)) for own, size in zip(quantiles, sizes, strict=True)])
    order, count = np.argsort(values, kind="stable"), min(_QUANTILES, len(values))
    shares = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return Calibration(np.interp(np.arange(1, count + 1) / (count + 1), shares, values[order]))
