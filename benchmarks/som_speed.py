"""Map training beside fastersom and MiniSom. Run it in an environment that has both."""

import itertools
import sys
import tempfile
import tracemalloc

import numpy as np
import pandas as pd
from common import TABLES, header, images, row, run_parts, side_by_side, timed, whole_process
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.preprocessing import scale

from fedsom import SOM
from fedsom.neighbors.search import nearest


def families(n_rows, width, seed=0):
    """Twenty overlapping families of unequal size, each stretched along its own few directions."""
    rng = np.random.default_rng(seed)
    sizes = rng.multinomial(n_rows, rng.dirichlet(np.ones(20)))
    parts = []
    for size in sizes:
        stretch = rng.normal(size=(width, width)) * (0.7 ** np.arange(width))[:, None]
        noise = 0.3 * rng.standard_normal((size, width), np.float32)
        parts.append(rng.standard_normal((size, width)) @ stretch + noise + 1.5 * rng.normal(size=width))
    return rng.permutation(np.concatenate(parts).astype(np.float32))


def cases(data):
    yield "Fashion-MNIST 60,000 x 784", images(data, "fashion_mnist")[0][:60_000].astype(np.float32) / 255, 20
    for n_rows, width, side in [(480_000, 34, 30), (1_000_000, 8, 20), (200_000, 34, 100), (5_000, 30, 10)]:
        yield f"{n_rows:,} x {width}", families(n_rows, width), side


def quality(X, weights, side):
    """Mean and 99th percentile of the quantization error; topographic error without and with diagonal neighbours."""
    nodes, squared = nearest(X, np.asarray(weights, np.float64), 2)
    steps = np.abs(np.diff(np.unravel_index(nodes, (side, side)), axis=2))[..., 0]
    errors = np.sqrt(squared[:, 0])
    return np.array([errors.mean(), np.quantile(errors, 0.99), (steps.sum(0) > 1).mean(), (steps.max(0) > 1).mean()])


def peer(side, seed=0):
    from fastersom import SOM as Peer

    return Peer(n_rows=side, n_cols=side, random_state=seed)


def warm_up():
    for width, side in [(30, 10), (200, 14), (8, 100)]:
        SOM((side, side)).fit(families(4_000, width))
    peer(10).fit(families(20_000, 30))


def default_fit(data):
    warm_up()
    header(
        *("rows x columns", "map", "fedsom s", "fastersom s", "times faster", "QE ratio", "QE ratio, 99th pct"),
        *("TE, ours / its", "TE with diagonals", "10 full passes: times", "predict: times"),
    )
    for name, X, side in cases(data):
        ours, full = SOM((side, side), random_state=0), SOM((side, side), n_epochs=10, full_passes=True)
        theirs = peer(side)
        repeats = 15 if X.size < 1e6 else 1 if side == 100 else 3
        fits = side_by_side(*(lambda som=som, X=X: som.fit(X) for som in (ours, theirs, full)), repeats=repeats)
        predicts = side_by_side(*(lambda som=som, X=X: som.predict(X) for som in (ours, theirs)), repeats=repeats)
        (a, _), (b, _), (c, _) = fits
        mine, its = quality(X, ours.weights_, side), quality(X, theirs.weights_, side)
        row(
            *(name, f"{side}x{side}", a, b, f"{b / a:.1f}", *(mine / its)[:2]),
            *(f"{mine[at]:.3f} / {its[at]:.3f}" for at in (2, 3)),
            *(f"{b / c:.1f}", f"{predicts[1][0] / predicts[0][0]:.1f}"),
        )


def online(data):
    from minisom import MiniSom

    header("rows x columns, one pass, 20x20", "fedsom s", "MiniSom s", "times faster", "QE ratio", "TE, ours / its")
    for X in (families(20_000, 16), images(data, "fashion_mnist")[0][:3_000] / np.float32(255)):

        def ours(X=X):
            return SOM((20, 20), rule="online", n_epochs=1, init="sample", random_state=0).fit(X).weights_

        def theirs(X=X):
            som = MiniSom(20, 20, X.shape[1], random_seed=0)
            som.random_weights_init(X)
            som.train(X, len(X), random_order=True)
            return som.get_weights().reshape(400, -1)

        ours()
        (a, mine), (b, its) = side_by_side(ours, theirs)
        mine, its = quality(X, mine, 20), quality(X, its, 20)
        row(f"{len(X):,} x {X.shape[1]}", a, b, f"{b / a:.1f}", mine[0] / its[0], f"{mine[2]:.3f} / {its[2]:.3f}")


def numeric_table(data, name):
    """The numeric columns of a table, on a signed log scale and standardised."""
    file, label, left_out = TABLES[name]
    frame = pd.read_csv(data / file, header=None if label.isdigit() else 0, low_memory=False).rename(columns=str)
    frame = frame.drop(columns=[label, *left_out]).apply(pd.to_numeric, errors="coerce")
    frame = frame.loc[:, (frame.notna().mean() > 0.5) & (frame.std() > 0)]
    X = frame.fillna(frame.median()).to_numpy(float)
    return scale(np.sign(X) * np.log1p(np.abs(X))).astype(np.float32)


def varied(data):
    """Quality alone, as the mean of three seeds, on data of many kinds."""
    rng = np.random.default_rng(7)
    sets = {name: numeric_table(data, name) for name in TABLES}
    sets |= {name: images(data, name)[0][:3000] / np.float32(255) for name in ("kmnist", "quickdraw")}
    sets["25 blobs"] = make_blobs(30_000, 34, centers=25, random_state=7)[0].astype(np.float32)
    sets["Gaussian"] = rng.standard_normal((30_000, 16), np.float32)
    sets["uniform"] = rng.random((30_000, 4), np.float32)
    header("data", "map", "QE ratio", "QE ratio, 99th pct", "TE, ours - its", "TE with diagonals, ours - its")
    for (name, X), side in itertools.product(sets.items(), (10, 20)):
        pairs = [(SOM((side, side), random_state=seed), peer(side, seed)) for seed in range(3)]
        mine, its = np.mean([[quality(X, som.fit(X).weights_, side) for som in pair] for pair in pairs], axis=0)
        row(f"{name} {len(X):,} x {X.shape[1]}", f"{side}x{side}", *(mine / its)[:2], *(mine - its)[2:])


def extra_megabytes(som, X):
    """The most that `fit` or `predict` allocates."""
    tracemalloc.start()
    som.fit(X).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak >> 20


def memory_mapped(X, folder):
    np.save(f"{folder}/rows.npy", X)
    return np.load(f"{folder}/rows.npy", mmap_mode="r")


def memory(data):
    forms = {
        "float32": lambda X: X,
        "float64": lambda X: X.astype(np.float64),
        "column order": np.asfortranarray,
        "int16": lambda X: (100 * X).astype(np.int16),
        "DataFrame": pd.DataFrame,
        "memory-mapped": lambda X: memory_mapped(X, folder),
    }
    header("rows x columns", "map", "MB as float32", *(f"extra MB, {name}" for name in forms))
    with tempfile.TemporaryDirectory() as folder:
        for name, X, side in cases(data):
            som, extras = SOM((side, side), random_state=0), []
            for form in forms.values():
                rows = form(X)
                som.fit(rows[:4000])  # compiling allocates too
                extras.append(extra_megabytes(som, rows))
            row(name, f"{side}x{side}", X.nbytes >> 20, *extras)


def large(data):
    andmal = sparse.csr_array(sparse.load_npz(data / "andmal2020_static" / "andmal2020_static_csr.npz"))
    andmal.data = np.log1p(np.abs(np.nan_to_num(andmal.data)))
    header("rows", "map", "fit s", "extra MB")
    with tempfile.TemporaryDirectory() as folder:
        for name, X, shape in [
            ("1,000,000 x 16", families(1_000_000, 16), (8, 8, 8, 8)),
            ("AndMal 357,703 x 9,503, sparse", andmal, (20, 20)),
            ("5,000,000 x 64, memory-mapped", memory_mapped(np.tile(families(500_000, 64), (10, 1)), folder), (20, 20)),
        ]:
            som = SOM(shape, random_state=0).fit(X[:4000])
            row(name, "x".join(map(str, shape)), timed(lambda som=som, X=X: som.fit(X))[0], extra_megabytes(som, X))


def first_run(_):
    """A new process that imports fedsom and fits a small map, before and after Numba has cached its loops."""
    script = "import numpy as np, fedsom; fedsom.SOM().fit(np.eye(30, dtype='float32'))"
    header("first run s", "later runs s")
    with tempfile.TemporaryDirectory() as cache:
        row(*(whole_process("env", f"NUMBA_CACHE_DIR={cache}", sys.executable, "-c", script)[0] for _ in range(2)))


if __name__ == "__main__":
    run_parts(__doc__, default_fit, varied, online, large, memory, first_run)
