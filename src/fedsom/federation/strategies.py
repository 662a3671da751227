"""The three ways of making one map from several sites, for sites that are parts of one matrix."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from fedsom.base.errors import FedsomError, check_choice, listing
from fedsom.base.matrices import Array, Matrix, check_finite, sample_positions, stack
from fedsom.base.progress import log, progress
from fedsom.base.threads import single_blas_thread
from fedsom.federation.disclosure import MIN_COUNT, DisclosurePolicy
from fedsom.federation.groups import microaggregate, most_groups, narrowed
from fedsom.neighbors.distinct import members_of, unique_rows
from fedsom.som.distributed import DaskRows
from fedsom.som.lattice import Lattice
from fedsom.som.nodemap import NodeMap, gather, measured_as
from fedsom.som.rows import LocalRows, Rows, Sample
from fedsom.som.settings import MapSettings
from fedsom.som.stats import NodeStats
from fedsom.som.training import train_map

R = TypeVar("R")

STRATEGIES = ("weighted", "published", "exact")
_SITE_CELLS, _SITE_ROWS = 2**26, 500_000  # a larger site works from a sample
_NARROWING_POWER, _NARROWEST = 0.25, 0.55


@dataclass(frozen=True)
class SiteOptions:
    """The options that `FedSOM` adds to those of `SOM`, checked."""

    strategy: str = "weighted"
    min_count: int = MIN_COUNT
    site_shape: Any = None
    assign: str = "meta"

    def __post_init__(self) -> None:
        check_choice("strategy", self.strategy, STRATEGIES)
        check_choice("assign", self.assign, ("meta", "prototype"))
        DisclosurePolicy(self.min_count)
        if self.assign == "prototype" and self.strategy == "exact":
            raise FedsomError('The exact strategy has no site maps, so it cannot assign="prototype".')

    def site_lattice(self, lattice: Lattice) -> Lattice | None:
        """Of the same kind as `lattice`; None if no shape was given."""
        return None if self.site_shape is None else replace(lattice, shape=tuple(np.ravel(self.site_shape).tolist()))

    @classmethod
    def of(cls, options: dict[str, Any]) -> "SiteOptions":
        known = [field.name for field in fields(cls)]
        if unknown := sorted(options.keys() - set(known)):
            raise FedsomError(f"Sites have no option {listing(unknown)}. They have: {listing(known)}.")
        return cls(**options)


@dataclass(frozen=True)
class Federated:
    node_map: NodeMap
    prototypes: Matrix | None  # what the sites sent: the rows that the meta map was trained on
    n_bytes: int


@dataclass(frozen=True)
class SummedRows:
    """The exact strategy: every epoch, each site sends the statistics of its rows, and they are added up."""

    start: Rows  # what the first weights are laid over
    ask: Callable[[Array, str], Iterable[NodeStats]]

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self.start.sample(size, rng)

    def gather(self, weights: Array, metric: str, approximate: bool = False) -> NodeStats:
        return reduce(add, self.ask(weights, metric))


def exact_settings(settings: MapSettings) -> MapSettings:
    if settings.rule != "batch":
        raise FedsomError('The exact strategy adds up whole epochs, so it needs rule="batch".')
    return replace(settings, full_passes=True)


def train_on_means(
    means: Matrix, counts: Sequence[Array], settings: MapSettings, init: str | Array, seed: Any
) -> NodeMap:
    """The meta map of the weighted strategy. `counts` has, for each site in turn, the rows behind each of its means.

    A site with fewer means than the map has nodes has already averaged over the rows of several nodes, as the kernel
    would. The kernel is narrowed so as not to blur them twice.
    """
    per_node = np.log([len(own) / settings.lattice.size for own in counts]).clip(max=0)
    typical = np.exp(np.average(per_node, weights=[own.sum() for own in counts]))
    settings = replace(settings, narrowing=max(_NARROWEST, float(typical**_NARROWING_POWER)))
    return train_map(LocalRows(means, np.concatenate(counts)), settings, init, seed)


def train_federated(
    rows: LocalRows | DaskRows,
    sites: Array,
    settings: MapSettings,
    options: SiteOptions,
    init: str | Array,
    rng: np.random.Generator,
) -> Federated:
    """`sites` numbers each row's site."""
    members, site_lattice = members_of(sites), options.site_lattice(settings.lattice)
    if options.strategy == "exact":
        return _exact(rows, members, exact_settings(settings), init, rng)
    if options.strategy == "published":
        own = replace(settings, lattice=site_lattice or settings.lattice)
        own_init = init if own == settings or isinstance(init, str) else "pca"
        weights = stack(_at_each_site(rows, members, partial(_site_weights, own, own_init), rng))
        return Federated(train_map(weights, settings, init, rng), weights, weights.nbytes)
    most = most_groups(settings.lattice, site_lattice)
    found = _at_each_site(
        rows, members, partial(_site_means, most, DisclosurePolicy(options.min_count), settings.metric), rng
    )
    silent = [len(at) for at, shared in zip(members, found, strict=True) if shared is None]
    check_silent(silent, len(members), sum(map(len, members)), options.min_count)
    parts, counts = zip(*filter(None, found), strict=True)
    means = stack(parts)
    n_bytes = 8 * means.shape[0] + (means.nbytes if isinstance(means, np.ndarray) else 8 * means.nnz)
    return Federated(train_on_means(means, counts, settings, init, rng), means, n_bytes)


def check_silent(sizes: Sequence[int], n_sites: int, n_rows: int, min_count: int) -> None:
    """Tell of the sites, of these `sizes`, that are too small to share anything."""
    if len(sizes) == n_sites:
        raise FedsomError(
            f"No site has the {min_count} distinct rows that it needs to share a mean ({n_rows:,} sample"
            f"{'s' * (n_rows != 1)} at {n_sites:,} site{'s' * (n_sites != 1)}). "
            "Rows that differ only in what is withheld count as one. Use fewer sites, or lower min_count."
        )
    if sizes:
        log.warning(
            f"{len(sizes):,} of {n_sites:,} sites have fewer than {min_count} distinct rows, so they share nothing: "
            f"{sum(sizes):,} of {n_rows:,} rows do not shape the map."
        )


def _exact(
    rows: LocalRows | DaskRows, members: list[Array], settings: MapSettings, init: str | Array, rng: np.random.Generator
) -> Federated:
    if isinstance(rows, DaskRows):  # a sum does not depend on how its terms are grouped, so rows stay in their blocks
        node_map = train_map(rows, settings, init, rng)
    else:

        def ask(weights: Array, metric: str) -> Iterable[NodeStats]:
            return (gather(rows.matrix[at], weights, metric) for at in members)

        rows.check_finite()
        node_map = train_map(SummedRows(rows, ask), settings, init, rng)
    per_round = 8 * (node_map.weights.size + 2 * len(node_map.weights))
    return Federated(node_map, None, per_round * len(members) * settings.epoch_count)


def _at_each_site(
    rows: LocalRows | DaskRows,
    members: list[Array],
    work: Callable[[Matrix, float, int], R],
    rng: np.random.Generator,
) -> list[R]:
    """`work(rows, how many rows each stands for, seed)` for each site, on a cluster if the rows are there."""
    width = rows.shape[1] if isinstance(rows, DaskRows) else rows.matrix.size // rows.matrix.shape[0]
    jobs = []
    for everyone in members:
        at = everyone[sample_positions(len(everyone), min(_SITE_ROWS, max(1000, _SITE_CELLS // (width + 1))), rng)]
        jobs.append((at, len(everyone) / len(at), int(rng.integers(2**63))))
    try:
        if isinstance(rows, DaskRows):
            return list(rows.dask.compute(*(rows.dask.delayed(work)(rows.taken(at), *rest) for at, *rest in jobs)))
        results = []
        with progress("Training the sites", len(jobs)) as advance:
            for at, weight, seed in jobs:
                results.append(work(rows.matrix[at], weight, seed))
                advance(1)
        return results
    except FedsomError:
        rows.check_finite()
        raise


def _site_weights(settings: MapSettings, init: str | Array, rows: Matrix, weight: float, seed: int) -> Array:
    return train_map(rows, settings, init, seed).weights


def _site_means(
    most: int, rule: DisclosurePolicy, metric: str, rows: Matrix, weight: float, seed: int
) -> tuple[Matrix, Array] | None:
    check_finite(rows)
    rows, row_of = unique_rows(measured_as(rows, metric))
    if not rule.allows(rows.shape[0]):
        return None
    rows = rule.winsorize(rows)
    with single_blas_thread():
        groups = microaggregate(narrowed(rows), most, rule, np.random.default_rng(seed))
    return rule.means(rows, groups.of_row, groups.pools), weight * np.bincount(groups.of_row[row_of])
