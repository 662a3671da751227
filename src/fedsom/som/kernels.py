"""The compiled loops of training."""

import numpy as np

from fedsom.base.compiled import kernel
from fedsom.base.matrices import Array, Matrix, blocks
from fedsom.base.threads import in_threads, thread_count
from fedsom.neighbors.arrays import floats, sparse_rows


def add_up(rows: Matrix, nodes: Array, squared: Array, n_nodes: int, weights: Array | None) -> tuple[Array, Array]:
    """Count and error (n_nodes, 2) and sum (n_nodes, d) of each node's rows.

    Each thread owns some of the nodes and adds their rows in order, so the thread count never changes a bit.
    """
    totals, sums = np.zeros((n_nodes, 2)), np.zeros((n_nodes, rows.shape[1]))
    nodes = np.ascontiguousarray(nodes, np.int32)
    weights = np.ones(len(nodes)) if weights is None else np.ascontiguousarray(weights, np.float64)
    _add_totals(nodes, np.ascontiguousarray(squared, np.float64), weights, totals)
    threads, owners = 1, np.zeros(n_nodes, np.int32)
    if rows.size > 500_000 and rows.shape[1] >= 16:
        threads, load = thread_count(), totals[:, 0].cumsum()
        owners = (load * ((threads - 1e-6) / (load[-1] or 1))).astype(np.int32)

    def add_owned(owner: int) -> None:
        for at in blocks(rows):
            if isinstance(rows, np.ndarray):
                _add_dense(floats(rows[at]), nodes[at], weights[at], owners == owner, sums)
            else:
                _add_sparse(sparse_rows(rows, at), nodes[at], weights[at], owners == owner, sums)

    in_threads(add_owned, range(threads))
    return totals, sums


@kernel
def _add_totals(nodes: Array, squared: Array, weights: Array, totals: Array) -> None:
    for row in range(nodes.shape[0]):
        totals[np.uint64(nodes[row]), 0] += weights[row]
        totals[np.uint64(nodes[row]), 1] += weights[row] * squared[row]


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
