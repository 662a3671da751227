"""The three ways of making one map from several sites, for sites that are parts of one matrix."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from operator import add
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from fedsom.base.display import several
from fedsom.base.errors import FedsomError, check_choice, listing
from fedsom.base.matrices import Floats, Indices, Matrix, check_finite, sample_positions, stack
from fedsom.base.progress import log, progress
from fedsom.base.threads import single_blas_thread
from fedsom.federation.disclosure import MIN_COUNT, DisclosurePolicy
from fedsom.federation.groups import microaggregate, most_groups, principal_rows
from fedsom.neighbors.distinct import members_of, unique_rows
from fedsom.som.distributed import DaskRows
from fedsom.som.lattice import Lattice
from fedsom.som.nodemap import NodeMap, gather, measured_as
from fedsom.som.rows import LocalRows, Rows, Sample
from fedsom.som.settings import MapSettings
from fedsom.som.stats import NodeStats
from fedsom.som.training import train_map

R = TypeVar("R")

_SITE_CELLS = 2**26  # a site with more cells, or more rows, works from a sample
_SITE_ROWS = 500_000
_MIN_SITE_ROWS = 1000  # however wide they are
_NARROWING_POWER = 0.25  # of the means that a site has for each node
_NARROWEST = 0.55  # a narrower kernel tears the map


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
        if self.assign == "prototype" and self.method.has_rounds:
            raise FedsomError(f'The {self.strategy} strategy has no site maps, so it cannot assign="prototype".')

    @classmethod
    def of(cls, options: dict[str, Any]) -> "SiteOptions":
        known = [field.name for field in fields(cls)]
        unknown = sorted(options.keys() - set(known))
        if unknown:
            raise FedsomError(f"Sites have no option {listing(unknown)}. They have: {listing(known)}.")
        return cls(**options)

    @property
    def method(self) -> "Strategy":
        """The strategy that `strategy` names."""
        return STRATEGIES[self.strategy]

    def site_lattice(self, lattice: Lattice) -> Lattice | None:
        """Of the same kind as `lattice`; None if no shape was given."""
        if self.site_shape is None:
            return None
        return replace(lattice, shape=tuple(np.ravel(self.site_shape).tolist()))


@dataclass(frozen=True)
class Federated:
    node_map: NodeMap
    prototypes: Matrix | None  # what the sites sent: the rows that the meta map was trained on
    n_bytes: int


@dataclass(frozen=True)
class Training:
    """All that a strategy is given."""

    rows: LocalRows | DaskRows
    members: list[Indices]  # of each site
    settings: MapSettings
    options: SiteOptions
    init: str | Floats
    rng: np.random.Generator


class Strategy(ABC):
    reveals_rows: ClassVar[bool] = True  # whether a node, or something that a site sends, can be a single row
    has_rounds: ClassVar[bool] = False  # whether sites answer once an epoch, which online sites can opt in to

    @abstractmethod
    def train(self, training: Training) -> Federated:
        """The map of all sites, and what they sent for it."""

    def map_settings(self, settings: MapSettings) -> MapSettings:
        """The settings that its final map is trained with. It raises if it cannot follow them."""
        return settings

    def fewest_rows(self, options: SiteOptions) -> int:
        """That a site needs in order to take part."""
        return 1


class Weighted(Strategy):
    """Sites send the means of small groups with their counts, and the map is trained on those."""

    reveals_rows = False

    def train(self, training: Training) -> Federated:
        settings = training.settings
        options = training.options
        most = most_groups(settings.lattice, options.site_lattice(settings.lattice))
        found = _at_each_site(
            training, partial(_site_means, most, DisclosurePolicy(options.min_count), settings.metric)
        )
        sizes = [len(members) for members in training.members]
        silent = [size for size, sent in zip(sizes, found, strict=True) if sent is None]
        check_silent(silent, len(sizes), sum(sizes), options.min_count)

        means = stack([sent.means for sent in found if sent is not None])
        counts = [sent.counts for sent in found if sent is not None]
        cell_bytes = means.nbytes if isinstance(means, np.ndarray) else 8 * means.nnz
        node_map = train_on_means(means, counts, settings, training.init, training.rng)
        return Federated(node_map, means, cell_bytes + 8 * means.shape[0])

    def fewest_rows(self, options: SiteOptions) -> int:
        return options.min_count


class Published(Strategy):
    """The paper's Algorithm 1: sites send their own maps' weights, and the map is trained on those, unweighted."""

    def train(self, training: Training) -> Federated:
        settings = training.settings
        site_lattice = training.options.site_lattice(settings.lattice) or settings.lattice
        init_fits = site_lattice == settings.lattice or isinstance(training.init, str)
        site_init = training.init if init_fits else "pca"
        work = partial(_site_weights, replace(settings, lattice=site_lattice), site_init)
        weights = stack(_at_each_site(training, work))
        return Federated(train_map(weights, settings, training.init, training.rng), weights, weights.nbytes)


class Exact(Strategy):
    """Every epoch, each site sends the statistics of its rows at each node, and they are added up."""

    has_rounds = True

    def train(self, training: Training) -> Federated:
        settings = self.map_settings(training.settings)
        rows = training.rows
        # A sum does not depend on how its terms are grouped, so a cluster's rows stay in their blocks.
        summed: Rows = rows
        if isinstance(rows, LocalRows):
            rows.check_finite()
            summed = SummedRows(rows, partial(_gather_each, rows.matrix, training.members))
        node_map = train_map(summed, settings, training.init, training.rng)
        n_bytes = stats_bytes(node_map.weights) * len(training.members) * settings.epoch_count
        return Federated(node_map, None, n_bytes)

    def map_settings(self, settings: MapSettings) -> MapSettings:
        if settings.rule != "batch":
            raise FedsomError('The exact strategy adds up whole epochs, so it needs rule="batch".')
        return replace(settings, full_passes=True)


STRATEGIES: dict[str, Strategy] = {"weighted": Weighted(), "published": Published(), "exact": Exact()}


@dataclass(frozen=True)
class SummedRows:
    """Rows that stay at their sites, which are asked for their statistics."""

    start: Rows  # what the first weights are laid over
    ask: Callable[[Floats, str], Iterable[NodeStats]]  # given the weights and the metric

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self.start.sample(size, rng)

    def gather(self, weights: Floats, metric: str, approximate: bool = False) -> NodeStats:
        return reduce(add, self.ask(weights, metric))


def train_federated(
    rows: LocalRows | DaskRows,
    sites: Indices,
    settings: MapSettings,
    options: SiteOptions,
    init: str | Floats,
    rng: np.random.Generator,
) -> Federated:
    """One map by the strategy that the options name. `sites` numbers each row's site."""
    return options.method.train(Training(rows, members_of(sites), settings, options, init, rng))


def train_on_means(
    means: Matrix, counts: Sequence[Floats], settings: MapSettings, init: str | Floats, seed: Any
) -> NodeMap:
    """The meta map of the weighted strategy. `counts` has, for each site in turn, the rows behind each of its means.

    A site with fewer means than the map has nodes has already averaged over the rows of several nodes, as the kernel
    would. The kernel is narrowed so as not to blur them twice.
    """
    log_means_per_node = np.log([len(own) / settings.lattice.size for own in counts]).clip(max=0)
    typical = np.exp(np.average(log_means_per_node, weights=[own.sum() for own in counts]))
    settings = replace(settings, narrowing=max(_NARROWEST, float(typical**_NARROWING_POWER)))
    return train_map(LocalRows(means, np.concatenate(counts)), settings, init, seed)


def stats_bytes(weights: Floats) -> int:
    """The size of a count, a sum and a squared error for each node."""
    return 8 * (weights.size + 2 * len(weights))


def check_silent(sizes: Sequence[int], n_sites: int, n_rows: int, min_count: int) -> None:
    """Tell of the sites, of these `sizes`, that are too small to share anything."""
    if len(sizes) == n_sites:
        raise FedsomError(
            f"No site has the {min_count} distinct rows that it needs to share a mean "
            f"({several(n_rows, 'sample')} at {several(n_sites, 'site')}). "
            "Rows that differ only in what is withheld count as one. Use fewer sites, or lower min_count."
        )
    if sizes:
        log.warning(
            f"{len(sizes):,} of {n_sites:,} sites have fewer than {min_count} distinct rows, so they share nothing: "
            f"{sum(sizes):,} of {n_rows:,} rows do not shape the map."
        )


class _SiteJob(NamedTuple):
    positions: Indices
    weight: float  # how many of the site's rows each stands for
    seed: int


class _SiteMeans(NamedTuple):
    means: Matrix
    counts: Floats


def _at_each_site(training: Training, work: Callable[[Matrix, float, int], R]) -> list[R]:
    """`work(rows, weight, seed)` for each site, on a cluster if the rows are there."""
    rows = training.rows
    width = rows.shape[1] if isinstance(rows, DaskRows) else rows.matrix.size // rows.matrix.shape[0]
    most_rows = min(_SITE_ROWS, max(_MIN_SITE_ROWS, _SITE_CELLS // (width + 1)))
    jobs = []
    for members in training.members:
        positions = members[sample_positions(len(members), most_rows, training.rng)]
        jobs.append(_SiteJob(positions, len(members) / len(positions), int(training.rng.integers(2**63))))
    try:
        if isinstance(rows, DaskRows):
            delayed = [rows.dask.delayed(work)(rows.taken(job.positions), job.weight, job.seed) for job in jobs]
            return list(rows.dask.compute(*delayed))
        results = []
        with progress("Training the sites", len(jobs)) as advance:
            for job in jobs:
                results.append(work(rows.matrix[job.positions], job.weight, job.seed))
                advance(1)
        return results
    except FedsomError:
        rows.check_finite()  # which names a bad cell by its row in the whole matrix
        raise


def _gather_each(rows: Matrix, members: list[Indices], weights: Floats, metric: str) -> Iterable[NodeStats]:
    return (gather(rows[positions], weights, metric) for positions in members)


def _site_weights(settings: MapSettings, init: str | Floats, rows: Matrix, weight: float, seed: int) -> Floats:
    return train_map(rows, settings, init, seed).weights


def _site_means(
    most: int, policy: DisclosurePolicy, metric: str, rows: Matrix, weight: float, seed: int
) -> _SiteMeans | None:
    check_finite(rows)
    rows, row_of = unique_rows(measured_as(rows, metric))
    if not policy.allows(rows.shape[0]):
        return None
    rows = policy.winsorize(rows)
    with single_blas_thread():
        groups = microaggregate(principal_rows(rows), most, policy, np.random.default_rng(seed))
    return _SiteMeans(policy.means(rows, groups.of_row, groups.pools), weight * np.bincount(groups.of_row[row_of]))
