"""One tree over a map's nodes from many trials, how well they bear out each group, and where to cut it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.matrices import Floats, dense
from fedsom.base.threads import in_threads
from fedsom.clustering.blob import has_dip
from fedsom.clustering.cells import Cells, squared_gaps
from fedsom.clustering.levels import CountChoice, Levels, choose_count
from fedsom.clustering.pilot import Pilot, separate_groups
from fedsom.clustering.space import standard_points
from fedsom.clustering.tree import LOWEST_HEIGHT, Tree, average_tree
from fedsom.clustering.trials import Trial, run_trial

_TRIALS = 32  # of the usual size
_MIN_TRIALS = 4  # larger trials are fewer; they are needed only where groups stand apart, and then they agree
_TRIAL_CELLS = 240  # half as many give less steady clusters, and a trial costs up to their cube
_MIN_TRIAL_CELLS = 40  # so few points are each a cell
_POINTS_PER_CELL = 3  # at least, so that trials differ and the noise within cells can be measured
_CELLS_PER_GROUP = 2.5  # large families take several, and small ones must still get one
_NODES_PER_CELL = 4  # at most, so that fine cuts of a large map still mean something
_MIN_AXES = 128  # wider rows are compared on principal axes: two for each group, within these bounds
_MAX_AXES = 256
_NODE_SHARE = 0.1  # of the weight, beside a pilot's cells; it keeps in view a family that the sample missed
_LEAST_WEIGHT = 1e-3  # of a point's count, in a trial that draws none of its rows
_UNRESOLVED_SHARE = 0.3  # a trial's lowest merges mostly reflect the size of its cells
_TIE_BREAK = 1e-3  # the weight of plain distance, which orders the nodes that no trial tells apart

_MIN_EVIDENCE = 0.05  # below it, trials divide the rows at different places each time
_MIN_BEST_EVIDENCE = 0.2  # at any count; many equally distant families have none at the coarse ones
_MIN_CLOUD_ROWS = 60  # fewer rows could not show a dip
_FEW_ROWS = 500  # these can miss a shallow dip, so fair evidence for clusters counts for more
_FAIR_EVIDENCE = 0.75  # more than a small cloud shows
_MANY_CLUSTERS = 8  # so many can hide each other's gaps from any one direction


@dataclass(frozen=True)
class Consensus:
    tree: Tree
    stabilities: Floats  # (groups,)
    choice: CountChoice


def find_consensus(nodes: Cells, pilot: Pilot | None, rng: np.random.Generator) -> Consensus:
    """The consensus over two or more nodes. Trials see these and, if there is a pilot, its finer cells."""
    first_look = pilot or separate_groups(nodes)
    n_groups = first_look.n_groups
    means, counts, shares = _points(nodes, pilot)
    points, unit = standard_points(means, counts * shares, int(np.clip(2 * n_groups, _MIN_AXES, _MAX_AXES)))

    usual_cells = np.clip(len(points) / _POINTS_PER_CELL, _MIN_TRIAL_CELLS, _TRIAL_CELLS)
    n_cells = int(max(usual_cells, _CELLS_PER_GROUP * n_groups, len(nodes) / _NODES_PER_CELL))
    n_trials = int(np.clip(_TRIALS * _TRIAL_CELLS / n_cells, _MIN_TRIALS, _TRIALS))

    def trial(own_rng: np.random.Generator) -> Trial:
        drawn = own_rng.gamma(counts) + _LEAST_WEIGHT * counts  # the Bayesian bootstrap of the rows
        return run_trial(points, drawn * shares, n_cells, own_rng)

    trials = in_threads(trial, rng.spawn(n_trials))
    node_points = points[: len(nodes)]
    tree = consensus_tree(trials, node_points, nodes.counts)
    jaccards = np.array(in_threads(lambda each: best_jaccards(tree, each), trials), np.float64)
    stabilities = jaccards.mean(axis=0)

    resolution = _resolution(trials) if 2 * n_cells < len(points) else LOWEST_HEIGHT
    levels = Levels(tree, node_points, nodes.variances / unit**2, nodes.n_distinct, resolution)
    choice = choose_count(levels, stabilities, first_look.support)
    if _is_one_cloud(levels, choice, nodes, pilot):
        choice = CountChoice(1, is_clear=True)
    return Consensus(tree, stabilities, choice)


def _points(nodes: Cells, pilot: Pilot | None) -> tuple[Floats, Floats, Floats]:
    """What trials cluster, with the nodes first: the means, their rows, and the share of those that counts."""
    if pilot is None:
        return dense(nodes.means), nodes.counts, np.ones(len(nodes))
    cells = pilot.cells
    means = np.vstack([dense(nodes.means), dense(cells.means)])
    counts = np.concatenate([nodes.counts, cells.counts * nodes.counts.sum() / cells.counts.sum()])
    return means, counts, np.repeat([_NODE_SHARE, 1 - _NODE_SHARE], [len(nodes), len(cells)])


def consensus_tree(trials: Sequence[Trial], means: Floats, counts: Floats) -> Tree:
    """Average linkage of the nodes, on the mean log of the height at which the trials join each pair."""
    from fedsom.clustering.kernels import add_joining_values

    n_nodes = len(counts)
    mean_logs = np.asarray(_TIE_BREAK * np.sqrt(squared_gaps(means)), np.float32)
    for trial in trials:
        places, meeting_places = trial.tree.in_a_row()
        log_heights = np.log1p(trial.tree.heights / LOWEST_HEIGHT) / len(trials)
        steps = np.zeros(trial.tree.n_leaves, np.float32)
        steps[meeting_places] = log_heights
        steps[0] = log_heights[0] if len(log_heights) else 0  # nodes in one cell are as close as any two cells
        add_joining_values(steps, places[trial.cell_of[:n_nodes]], mean_logs)
    tree = average_tree(mean_logs, counts)
    return replace(tree, heights=LOWEST_HEIGHT * np.exp(tree.heights))


def best_jaccards(tree: Tree, trial: Trial) -> Floats:
    """For each group of nodes, its Jaccard index over rows with the most alike group of the trial (Hennig, 2007)."""
    from fedsom.clustering.kernels import add_upward

    # Rows in common: first of each of the trial's groups with each node, then with each group of nodes.
    with_nodes = np.zeros((2 * trial.tree.n_leaves - 1, tree.n_leaves), np.float32)
    with_nodes[trial.cell_of[: tree.n_leaves], np.arange(tree.n_leaves)] = tree.counts
    add_upward(trial.tree.merges, with_nodes)
    shared = np.zeros((2 * tree.n_leaves - 1, len(with_nodes)), np.float32)
    shared[: tree.n_leaves] = with_nodes.T
    add_upward(tree.merges, shared)
    in_either = tree.sizes.astype(np.float32)[:, None] + shared[-1]
    in_either -= shared
    return np.asarray(np.minimum(np.divide(shared, in_either, out=in_either).max(axis=1), 1))


def _resolution(trials: Sequence[Trial]) -> float:
    """The height below which the trials' cells are too coarse to show groups."""
    heights = [np.quantile(np.append(trial.tree.heights, 0), _UNRESOLVED_SHARE) for trial in trials]
    return float(np.exp(np.log(np.add(heights, LOWEST_HEIGHT)).mean()))


def _is_one_cloud(levels: Levels, choice: CountChoice, nodes: Cells, pilot: Pilot | None) -> bool:
    """Whether the chosen clusters are only the pieces of one cloud of rows."""
    evidence = levels.evidence[choice.count - 1]
    is_shapeless = evidence < _MIN_EVIDENCE and levels.evidence.max() < _MIN_BEST_EVIDENCE
    if nodes.counts.sum() >= _MIN_CLOUD_ROWS and is_shapeless:
        return True
    if pilot is None or (choice.is_clear and choice.count >= _MANY_CLUSTERS):
        return False
    n_rows = pilot.rows.shape[0]
    if n_rows < _MIN_CLOUD_ROWS or (n_rows < _FEW_ROWS and evidence > _FAIR_EVIDENCE):
        return False
    return not has_dip(pilot.rows, levels.tree, dense(nodes.means))
