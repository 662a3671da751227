"""Map training beside fastersom and MiniSom. Run it in an environment that has both."""

import tracemalloc

import numpy as np
from common import header, images, row, run_parts, side_by_side, timed

from fedsom import SOM
from fedsom.nearest.search import nearest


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


def peer(side, **options):
    from fastersom import SOM as Peer

    return Peer(n_rows=side, n_cols=side, random_state=0, **options)


def warm_up():
    for width in (8, 30):
        X = families(20_000, width)
        SOM((10, 10)).fit(X)
        peer(10).fit(X)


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

    header("rows x columns, one pass, 20x20", "fedsom s", "MiniSom s", "times faster", "QE ratio")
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
        row(f"{len(X):,} x {X.shape[1]}", a, b, f"{b / a:.1f}", quality(X, mine, 20)[0] / quality(X, its, 20)[0])


def size(data):
    header("rows x columns", "map", "fit s", "input MB", "extra MB in fit", "extra MB in predict")
    SOM((3, 3)).fit(families(2_000, 16))
    for X, shape in [(families(1_000_000, 16), (8, 8, 8, 8)), *((X, (side, side)) for _, X, side in cases(data))]:
        som = SOM(shape, random_state=0)
        seconds, peaks = timed(lambda som=som, X=X: som.fit(X))[0], []
        for job in (som.fit, som.predict):
            tracemalloc.start()
            job(X)
            peaks.append(tracemalloc.get_traced_memory()[1] >> 20)
            tracemalloc.stop()
        row(f"{len(X):,} x {X.shape[1]}", "x".join(map(str, shape)), seconds, X.nbytes >> 20, *peaks)


if __name__ == "__main__":
    run_parts(__doc__, default_fit, online, size)
