"""The coordinator's second step: checking who has reported, and putting their summaries side by side."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.base.errors import FedsomError, check_count, listing
from fedsom.base.matrices import Floats, Indices, Matrix, stack
from fedsom.base.progress import log
from fedsom.federation.messages import Summary, WholeGroups
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable


def check_once(sites: Sequence[str], sources: Sequence[str], batches: Sequence[int] | None = None) -> None:
    """Refuse a site that is heard from twice about one batch of rows. `sources` names each message."""
    reports = list(zip(sites, batches or [0] * len(sites), strict=True))
    repeated = repeated_sources(reports, sources)
    if repeated:
        site = sites[sources.index(repeated[0])]
        raise FedsomError(
            f"Site {site!r} reports more than once: {listing(repeated)}. Give one message for each site, and each "
            "site a --name of its own."
        )


def repeated_sources(contents: Sequence[Hashable], sources: Sequence[str]) -> list[str]:
    """The sources of the commonest content, if it occurs more than once."""
    for commonest, count in Counter(contents).most_common(1):
        if count > 1:
            return [source for source, content in zip(sources, contents, strict=True) if content == commonest]
    return []


def check_quorum(present: Collection[str], expected: Collection[str], quorum: int | None) -> None:
    """All of the expected sites must be present, unless `quorum` says how many are enough."""
    if quorum is not None:
        check_count("The quorum", quorum)
    absent = [site for site in expected if site not in present]
    needed = quorum or max(len(expected), 1)
    missing = f" Nothing came from {listing(absent, 20)}." if absent else ""
    if len(present) < needed:
        remedy = f" Wait for it, or go on without it: --quorum {len(present)}" if present and absent else ""
        raise FedsomError(f"{needed:,} sites are needed, but only {len(present):,} reported.{missing}{remedy}")
    if absent:
        log.warning(f"Going on with {len(present):,} of {len(expected):,} sites.{missing}")


@dataclass(frozen=True)
class Collected:
    """The means of all summaries, one summary after another."""

    summaries: tuple[Summary, ...]

    @cached_property
    def means(self) -> Matrix:
        return stack([summary.means for summary in self.summaries])

    @cached_property
    def counts(self) -> Floats:
        return np.concatenate([summary.counts for summary in self.summaries]).astype(float)

    @cached_property
    def scatter(self) -> Floats:
        return np.concatenate([summary.scatter for summary in self.summaries])

    @cached_property
    def groups(self) -> WholeGroups:
        """Those that no label has shaped."""
        own = [summary.groups for summary in self.summaries]
        starts = np.cumsum([0, *(groups.means.shape[0] for groups in own)])
        of_part = np.concatenate([start + groups.of_part for start, groups in zip(starts, own, strict=False)])
        return WholeGroups(stack([groups.means for groups in own]), of_part)

    @cached_property
    def group_counts(self) -> Floats:
        return np.bincount(self.groups.of_part, self.counts).astype(float)

    @cached_property
    def summary_of(self) -> Indices:
        """Each mean's summary."""
        sizes = [len(summary.counts) for summary in self.summaries]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def sites(self) -> Categorical:
        """Each mean's site."""
        of_summary = Categorical.of(summary.site for summary in self.summaries)
        return Categorical(of_summary.codes[self.summary_of], of_summary.levels)

    @cached_property
    def labels(self) -> CountTable:
        """By mean."""
        sizes = [len(summary.counts) for summary in self.summaries]
        return stacked_labels([summary.labels for summary in self.summaries], sizes)


def stacked_labels(tables: Sequence[CountTable | None], sizes: Sequence[int]) -> CountTable:
    """Tables of these numbers of means, one on top of the next. None stands for a table without labels."""
    labels = [Categorical.blank(0)]
    means = [np.zeros(0, np.intp)]
    counts = [np.zeros(0)]
    for table, start in zip(tables, np.cumsum([0, *sizes]), strict=False):
        if table is not None:
            cells = table.counts.tocoo()
            labels.append(Categorical(cells.col, table.levels, table.value_type))
            means.append(start + cells.row)
            counts.append(cells.data)
    return CountTable.of(Categorical.joined(labels), np.concatenate(means), sum(sizes), np.concatenate(counts))


def by_node(labels: CountTable, nodes: Indices, n_nodes: int) -> CountTable:
    """A table by mean as one by node, given each mean's node."""
    cells = labels.counts.tocoo()
    return CountTable.of(
        Categorical(cells.col, labels.levels, labels.value_type), nodes[cells.row], n_nodes, cells.data
    )
