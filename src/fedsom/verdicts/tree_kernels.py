"""The compiled loops that grow a tree, send rows down trees, and count their votes.

A tree of L leaves lies in L + 1 slots of each array. Its L - 1 splits are in preorder, and its leaves from left to
right, so each node is a range of leaves. A split says how many leaves lie to its left, which locates both children.
"""

import numpy as np

from fedsom.base.compiled import inline, kernel
from fedsom.base.matrices import Array

# A node tries as many splits as there are features, within these bounds. More would make the trees too much alike.
_LEAST_CANDIDATES = 8
_MOST_CANDIDATES = 64
_DRAWS_PER_CANDIDATE = 8  # a draw fails if its two rows agree on the features that it looks at
_SPARE_DRAWS = 60
_FEATURES_PER_DRAW = 6
_SCORED_ROWS = 512  # a larger node judges a split by this many of its rows
_COUNTS = np.arange(_SCORED_ROWS + 1)
_X_LOG_X = _COUNTS * np.log(np.maximum(_COUNTS, 1))


@inline
def _uniform(state: Array) -> float:
    """The next number in [0, 1) of Knuth's 64-bit linear congruential generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(state[0] >> np.uint64(11)) / 2.0**53


@inline
def _any_of(values: Array, state: Array) -> int:
    return int(values[int(_uniform(state) * len(values))])


@inline
def _draw_split(pool: tuple[Array, ...], members: Array, state: Array) -> tuple[int, np.float32]:
    """A feature and a threshold that part two random members of different labels. The feature is -1 on failure."""
    columns, labels, cell_starts, cell_features = pool
    first = _any_of(members, state)
    second = _any_of(members, state)
    if labels[first] == labels[second]:
        second = _any_of(members, state)
    if labels[first] == labels[second]:  # members are sorted by label, so one of the two ends has another
        second = int(members[0] if _uniform(state) < 0.5 else members[-1])
    if labels[first] == labels[second]:
        second = int(members[0] if labels[members[0]] != labels[first] else members[-1])
    for _ in range(_FEATURES_PER_DRAW):
        owner = first if _uniform(state) < 0.5 else second
        n_cells = cell_starts[owner + 1] - cell_starts[owner]
        if n_cells:
            feature = int(cell_features[cell_starts[owner] + int(_uniform(state) * n_cells)])
            low = min(columns[feature, first], columns[feature, second])
            high = max(columns[feature, first], columns[feature, second])
            threshold = np.float32(low + (high - low) * _uniform(state))
            if low < threshold < high:
                return feature, threshold
    return -1, np.float32(0)


@inline
def _entropy(column: Array, threshold: np.float32, scored: Array, run_starts: Array, n_runs: int) -> float:
    """The entropy of the labels that a split leaves, summed over the scored rows, which come in runs of one label."""
    total = 0.0
    n_left = 0
    for run in range(n_runs):
        run_left = 0
        for slot in range(run_starts[run], run_starts[run + 1]):
            run_left += column[scored[np.uint32(slot)]] <= threshold
        n_left += run_left
        total -= _X_LOG_X[run_left] + _X_LOG_X[run_starts[run + 1] - run_starts[run] - run_left]
    return float(total + _X_LOG_X[n_left] + _X_LOG_X[run_starts[n_runs] - n_left])


@inline
def _best_split(
    pool: tuple[Array, ...], members: Array, state: Array, scored: Array, run_starts: Array
) -> tuple[int, np.float32]:
    """The best of some random splits of members that have several labels. The feature is -1 if none was found."""
    labels = pool[1]
    n_scored = min(len(members), _SCORED_ROWS)
    offset = _uniform(state)
    n_runs = 0
    for slot in range(n_scored):
        scored[slot] = members[min(len(members) - 1, int((slot + offset) * len(members) / n_scored))]
        if slot == 0 or labels[scored[slot]] != labels[scored[slot - 1]]:
            run_starts[n_runs] = slot
            n_runs += 1
    run_starts[n_runs] = n_scored

    least = np.inf
    best_feature = -1
    best_threshold = np.float32(0)
    n_wanted = min(max(len(pool[0]), _LEAST_CANDIDATES), _MOST_CANDIDATES, len(members) + 2)
    for _ in range(_DRAWS_PER_CANDIDATE * n_wanted + _SPARE_DRAWS):
        feature, threshold = _draw_split(pool, members, state)
        if feature >= 0:
            entropy = _entropy(pool[0][feature], threshold, scored, run_starts, n_runs)
            if entropy < least:
                least = entropy
                best_feature = feature
                best_threshold = threshold
            n_wanted -= 1
            if not n_wanted:
                break
    return best_feature, best_threshold


@inline
def _partition(column: Array, threshold: np.float32, members: Array, spare: Array) -> int:
    """Move the members that go left to the front, keeping the order on both sides, and return their number."""
    n_left = np.uint64(0)
    n_right = np.uint64(0)
    for slot in range(len(members)):
        row = members[slot]
        goes_left = np.uint64(column[row] <= threshold)
        members[n_left] = row
        spare[n_right] = row
        n_left += goes_left
        n_right += np.uint64(1) - goes_left
    for slot in range(n_right):
        members[int(n_left) + int(slot)] = spare[slot]
    return int(n_left)


@kernel
def grow_tree(pool: tuple[Array, ...], rows: Array, state: Array, tree: tuple[Array, ...]) -> int:
    """Grow a tree on `rows` of the pool, sorted by label, until each leaf has one label. Returns its leaf count."""
    features, thresholds, left_leaves, leaf_labels, leaf_starts = tree
    labels = pool[1]
    spare = np.empty(len(rows), np.uint32)
    scored = np.empty(_SCORED_ROWS, np.uint32)
    run_starts = np.empty(_SCORED_ROWS + 1, np.int64)
    first_leaves = np.empty(len(rows), np.int64)
    waiting = np.empty((len(rows), 2), np.int64)  # for each right child still to grow: its end, and its parent
    n_waiting = n_splits = n_leaves = start = 0
    stop = len(rows)
    while True:
        members = rows[start:stop]
        feature = -1
        threshold = np.float32(0)
        if labels[members[0]] != labels[members[-1]]:
            feature, threshold = _best_split(pool, members, state, scored, run_starts)
        if feature >= 0:
            features[n_splits] = feature
            thresholds[n_splits] = threshold
            first_leaves[n_splits] = n_leaves
            waiting[n_waiting, 0] = stop
            waiting[n_waiting, 1] = n_splits
            n_waiting += 1
            n_splits += 1
            stop = start + _partition(pool[0][feature], threshold, members, spare)
            continue
        leaf_labels[n_leaves] = labels[_any_of(members, state)]  # a fair vote, if the features cannot part them
        n_leaves += 1
        leaf_starts[n_leaves] = stop
        if not n_waiting:
            return n_leaves
        n_waiting -= 1
        start = stop
        stop = waiting[n_waiting, 0]
        parent = waiting[n_waiting, 1]
        left_leaves[parent] = n_leaves - first_leaves[parent]


@kernel
def descend(
    rows: Array, trees: tuple[Array, ...], tree_starts: Array, sizes: Array, voters: Array, found: Array
) -> None:
    """For each size, row and voting tree: the first node on the row's way with no more rows, or else its leaf.

    `sizes` rise. `found` (sizes, rows, trees, 2) gets each node's range of leaves. No content of `left_leaves` can lead
    out of a tree's slots.
    """
    features, thresholds, left_leaves, _, leaf_starts = trees
    for tree in range(len(tree_starts) - 1):
        for row in range(len(rows)):
            if not voters[tree, row]:
                continue
            split = low = tree_starts[tree]
            high = tree_starts[tree + 1] - 1
            level = len(sizes) - 1
            while level >= 0:
                if high - low == 1 or (
                    high - low <= sizes[level] and np.int64(leaf_starts[high]) - leaf_starts[low] <= sizes[level]
                ):
                    found[level, row, tree, 0] = low
                    found[level, row, tree, 1] = high
                    level -= 1
                    continue
                at = np.uint64(split)
                n_left = int(min(max(int(left_leaves[at]), 1), high - low - 1))
                goes_right = int(rows[row, features[at]] > thresholds[at])
                high = low + n_left + goes_right * (high - low - n_left)
                low += goes_right * n_left
                split += 1 + goes_right * (n_left - 1)


@kernel
def count_votes(found: Array, trees: tuple[Array, ...], codes: Array, n_codes: int, votes: tuple[Array, ...]) -> None:
    """Each row's mean, over its trees, of the label shares in the nodes `found` (rows, trees, 2), as sparse rows.

    A leaf's label is translated by `codes`, where -1 drops it. An empty range is a tree that does not vote.
    """
    _, _, _, leaf_labels, leaf_starts = trees
    shares, indices, indptr = votes
    totals = np.zeros(n_codes)
    n_cells = 0
    for row in range(len(found)):
        n_voters = 0
        for tree in range(found.shape[1]):
            low = found[row, tree, 0]
            high = found[row, tree, 1]
            n_voters += high > low
            per_row = 1.0 / max(np.int64(leaf_starts[high]) - leaf_starts[low], 1)
            for leaf in range(low, high):
                code = codes[leaf_labels[leaf]]
                if code >= 0:
                    if totals[code] == 0:
                        indices[n_cells] = code
                        n_cells += 1
                    totals[code] += per_row * max(np.int64(leaf_starts[leaf + 1]) - leaf_starts[leaf], 1)
        for cell in range(indptr[row], n_cells):
            shares[cell] = totals[indices[cell]] / n_voters
            totals[indices[cell]] = 0
        indptr[row + 1] = n_cells


@kernel
def largest_cells(shares: Array, indices: Array, indptr: Array, labels: Array, largest: Array) -> None:
    """The largest cells of each sparse row: their columns and their values. The earlier column wins a tie."""
    for row in range(len(labels)):
        for cell in range(indptr[row], indptr[row + 1]):
            share = shares[cell]
            label = indices[cell]
            if share < largest[row, -1]:
                continue
            for rank in range(labels.shape[1]):
                if share > largest[row, rank] or (share == largest[row, rank] and label < labels[row, rank]):
                    share, largest[row, rank] = largest[row, rank], share
                    label, labels[row, rank] = labels[row, rank], label
