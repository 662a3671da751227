"""Placing new rows: novelty, false alarms, verdicts and speed, beside scikit-learn; and the size of path steps."""

import logging

import numpy as np
from common import TABLES, header, images, row, run_parts, side_by_side, table
from scipy import sparse
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor, NearestNeighbors

from fedsom import Atlas, read_table
from fedsom.model.batches import read_all
from fedsom.tables.table import as_table

BENIGN = 14
logging.getLogger("fedsom").setLevel(logging.ERROR)


def labelled(data, name):
    """Distinct rows and their labels, so that no split has a row on both sides."""
    if name.startswith("AndMal"):
        file = data / "andmal2020_static/andmal2020_static_csr.npz"
        y = np.load(file)["y"]
        at = np.random.default_rng(0).choice(np.flatnonzero((y != BENIGN) | (name == "AndMal")), 12_000, replace=False)
        rows = sparse.csr_array(sparse.load_npz(file))[at]
        first = np.unique(rows @ np.random.default_rng(0).random(rows.shape[1]), return_index=True, equal_nan=False)[1]
        return rows[first], y[at][first].astype(str)
    frame, (_, label, drop) = table(data, name).to_pandas(), TABLES[name]
    frame = frame.drop(columns=[*drop, *(c for c in ("Fine name", "label_L1", "label_L3") if c in frame)])
    frame = frame[frame[label].notna()].drop_duplicates(subset=frame.columns.drop(label))
    return frame.drop(columns=label), frame[label].to_numpy(str)


def take(rows, at):
    return rows.iloc[at] if hasattr(rows, "iloc") else rows[at]


def features(atlas, rows):
    return read_all(atlas.state_.pipeline.schema, as_table(rows)).rows


def held_out_families(data, name):
    """Training rows, their labels, test rows, and which of those are of a family that training lacks."""
    rows, y = labelled(data, name)
    if name == "NSL-KDD":
        test = read_table(data / "nsl_kdd/KDDTest+.txt", label="41").to_pandas()
        yield rows, y, test, ~test["41"].isin(set(y)).to_numpy()
        return
    is_test = np.random.default_rng(0).random(len(y)) < 0.25
    for family, size in zip(*np.unique(y[is_test], return_counts=True), strict=True):
        if size >= 20:
            train, test = np.flatnonzero(~is_test & (y != family)), np.flatnonzero(is_test)
            yield take(rows, train), y[train], take(rows, test), y[test] == family


def novelty(data):
    header("AUROC", "fedsom", "nearest row", "LocalOutlierFactor", "IsolationForest", "unseen family called known")
    for name in ("NSL-KDD", "MalDroid", "AndMal"):
        results = []
        for train, y, test, unseen in held_out_families(data, name):
            atlas = Atlas(encoder=None, shape=(6, 6)).fit(train, y)  # verdicts do not depend on the map
            placed, known, new = atlas.place(test), atlas.state_.members.rows, features(atlas, test)
            scores = (
                placed.novelty,
                NearestNeighbors(n_neighbors=1, algorithm="brute").fit(known).kneighbors(new)[0][:, 0],
                -LocalOutlierFactor(novelty=True, algorithm="brute").fit(known).score_samples(new),
                -IsolationForest(random_state=0).fit(known).score_samples(new),
            )
            results.append([*(roc_auc_score(unseen, s) for s in scores), (placed.verdict[unseen] == "known").mean()])
        row(name, *np.mean(results, axis=0))


def verdicts(data):
    header("held-out rows", "unfamiliar (2% stated)", "known", "of those right", "label right", "1-NN right")
    for name in ("NSL-KDD", "MalDroid", "AndMal", "AndMal, malicious only", "PDFMalware", "MalMem", "letter"):
        (rows, y), results = labelled(data, name), []
        for seed in range(3):
            train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [int(0.75 * len(y))])
            atlas = Atlas(encoder=None, shape=(6, 6)).fit(take(rows, train), y[train])
            placed = atlas.place(take(rows, test))
            peer = KNeighborsClassifier(1, algorithm="brute").fit(features(atlas, take(rows, train)), y[train])
            right, known = placed.label.to_numpy(str) == y[test], (placed.verdict == "known").to_numpy()
            shares = (
                (placed.verdict == "unfamiliar").mean(),
                known.mean(),
                right[known].mean() if known.any() else np.nan,
                right.mean(),
            )
            results.append([*shares, peer.score(features(atlas, take(rows, test)), y[test])])
        row(name, *np.mean(results, axis=0))


def speed(data):
    header("100,000 against 100,000 rows", "place (s)", "kneighbors (s)", "times faster")
    rng = np.random.default_rng(0)
    for width in (8, 34, 128):
        family = rng.integers(40, size=200_000)
        rows = (rng.normal(size=(40, width))[family] * 2 + rng.normal(size=(200_000, width))).astype(np.float32)
        atlas, new = Atlas(encoder=None).fit(rows[:100_000], family[:100_000]), rows[100_000:]
        peer, scaled = NearestNeighbors(n_jobs=-1).fit(atlas.state_.members.rows), features(atlas, new)
        atlas.place(new[:20_000])
        (ours, _), (theirs, _) = side_by_side(lambda: atlas.place(new), lambda: peer.kneighbors(scaled), repeats=1)  # noqa: B023
        row(f"{width} columns", ours, theirs, f"{theirs / ours:.1f}")


def paths(data):
    header("between families", "median largest hop / direct distance", "median hops")
    pixels, digits = images(data, "mnist")
    for name, atlas in (
        *((name, Atlas().fit(table(data, name))) for name in TABLES),
        ("MNIST, 10,000", Atlas().fit(pixels[:10_000], digits[:10_000])),
    ):
        labels, rng = atlas.state_.members.names.labels, np.random.default_rng(0)
        pairs = [p for p in rng.integers(len(labels), size=(300, 2)) if len(set(labels.codes[p])) == 2][:30]
        found = [atlas.path(*(f"id:{i}" for i in atlas.state_.members.names.id_values(pair))) for pair in pairs]
        ratios = [max(step.distance for step in path.steps) / path.direct_distance for path in found]
        row(name, np.median(ratios), int(np.median([len(path.steps) - 1 for path in found])))


if __name__ == "__main__":
    run_parts(__doc__, novelty, verdicts, speed, paths)
