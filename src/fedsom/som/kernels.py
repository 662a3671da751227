"""The compiled loops of training."""

from typing import NamedTuple

import numpy as np

from fedsom.base.compiled import kernel
from fedsom.base.matrices import Array, Floats, Indices, Mask, Matrix, blocks
from fedsom.base.threads import in_threads, thread_count
from fedsom.neighbors.arrays import floats, sparse_rows

# Every thread reads all the rows' nodes, so threads pay only for many rows that are not narrow.
_MIN_THREADED_VALUES = 500_000
_MIN_THREADED_WIDTH = 16


class NodeTotals(NamedTuple):
    counts: Floats  # (nodes,)
    sums: Floats  # (nodes, d)
    errors: Floats  # (nodes,)


def add_up(rows: Matrix, nodes: Indices, squared: Floats, n_nodes: int, weights: Floats | None) -> NodeTotals:
    """The weighted count, sum and squared error of each node's rows.

    Each thread owns some of the nodes and adds their rows in order, so the thread count never changes a bit.
    """
    nodes = np.ascontiguousarray(nodes, np.int32)
    weights = np.ones(len(nodes)) if weights is None else np.ascontiguousarray(weights, np.float64)
    totals = NodeTotals(np.zeros(n_nodes), np.zeros((n_nodes, rows.shape[1])), np.zeros(n_nodes))
    _add_totals(nodes, np.ascontiguousarray(squared, np.float64), weights, totals.counts, totals.errors)

    def add_owned(is_owned: Mask) -> None:
        for at in blocks(rows):
            if isinstance(rows, np.ndarray):
                _add_dense(floats(rows[at]), nodes[at], weights[at], is_owned, totals.sums)
            else:
                _add_sparse(sparse_rows(rows, at), nodes[at], weights[at], is_owned, totals.sums)

    if rows.size > _MIN_THREADED_VALUES and rows.shape[1] >= _MIN_THREADED_WIDTH:
        in_threads(add_owned, _share_out(totals.counts, thread_count()))
    else:
        add_owned(np.ones(n_nodes, bool))
    return totals


def _share_out(counts: Floats, n_threads: int) -> list[Mask]:
    """For each thread a run of nodes, so that all have about as many rows."""
    rows_so_far = counts.cumsum()
    shares_so_far = rows_so_far / (rows_so_far[-1] or 1)
    owners = np.minimum((shares_so_far * n_threads).astype(int), n_threads - 1)
    return [owners == thread for thread in range(n_threads)]


@kernel
def _add_totals(nodes: Array, squared: Array, weights: Array, counts: Array, errors: Array) -> None:
    for row in range(nodes.shape[0]):
        counts[np.uint64(nodes[row])] += weights[row]
        errors[np.uint64(nodes[row])] += weights[row] * squared[row]


@kernel
def _add_dense(rows: Array, nodes: Array, weights: Array, owned: Array, sums: Array) -> None:
    for row in range(nodes.shape[0]):
        node, weight = np.uint64(nodes[row]), weights[row]
        if owned[node]:
            for column in range(rows.shape[1]):
                sums[node, column] += weight * rows[row, column]


@kernel
def _add_sparse(rows: tuple[Array, ...], nodes: Array, weights: Array, owned: Array, sums: Array) -> None:
    indptr, indices, data = rows
    for row in range(nodes.shape[0]):
        node, weight = np.uint64(nodes[row]), weights[row]
        if owned[node]:
            for cell in range(indptr[row], indptr[row + 1]):
                sums[node, np.uint64(indices[cell])] += weight * data[cell]


@kernel
def online_steps(rows: Array, columns: Array, offsets: Array, pulls: Array, cosine: bool) -> None:
    """For each row v with best node b, move every node i by pull(b, i) * (v - w_i).

    `columns` is the weights as (d, nodes). `pulls` is a table over lattice offsets with the zero offset in its middle.
    One sweep over the weights both moves them for the last row and measures them against the next.
    """
    n_nodes = columns.shape[1]
    rate, distance = np.zeros(n_nodes, np.float32), np.zeros(n_nodes, np.float32)
    for step in range(rows.shape[0] + 1):
        for node in range(n_nodes):
            distance[node] = 0
        for column in range(columns.shape[0]):
            last, coming = rows[max(step - 1, 0), column], rows[min(step, rows.shape[0] - 1), column]
            for node in range(n_nodes):
                weight = columns[column, node] + rate[node] * (last - columns[column, node])
                columns[column, node] = weight
                distance[node] += (coming - weight) * (coming - weight)
        if cosine:  # for a unit row, |v - w|^2 = 1 - 2 v.w + |w|^2
            for node in range(n_nodes):
                rate[node] = 1e-30
            for column in range(columns.shape[0]):
                for node in range(n_nodes):
                    rate[node] += columns[column, node] * columns[column, node]
            for node in range(n_nodes):
                distance[node] = (distance[node] - 1 - rate[node]) / np.sqrt(rate[node])
        best, lowest = 0, distance[0]
        for node in range(n_nodes):
            if distance[node] < lowest:
                best, lowest = node, distance[node]
        shift = pulls.shape[0] // 2 - offsets[best]
        for node in range(n_nodes):
            rate[node] = pulls[np.uint64(offsets[node] + shift)]
