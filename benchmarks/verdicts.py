"""Names, novelty and verdicts on every labelled table, beside trained classifiers; hard cases; the audit; the cost.

It needs LightGBM. To compare with an earlier release too, set FEDSOM_EARLIER to the `src` folder of its checkout.
"""

import atexit
import multiprocessing
import os
import statistics
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from common import TABLES, header, images, row, run_parts, table, whole_process
from scipy import sparse
from verdicts_cases import audit, bursts, by_time, rare_label, unlabelled, wrong_labels
from verdicts_data import NAMES, fit_and_place, labelled_rows, split

from fedsom import Atlas, read_table

EARLIER = os.environ.get("FEDSOM_EARLIER")
NOVELTY_ROWS = 5000  # that are fitted, once for each family that is left out
NOVELTY_FAMILIES = 8
SMALL_TABLE = 2000
SMALL_TABLE_SPLITS = 4
MANY_LABELS = 100  # LightGBM grows a tree for each label in each round, and its default leaves need 20 rows


@cache
def _earlier_process():
    """A process in which `fedsom` is the earlier release. A spawned process starts with its parent's `sys.path`."""
    sys.path.insert(0, EARLIER)
    pool = multiprocessing.get_context("spawn").Pool(1)
    sys.path.remove(EARLIER)
    atexit.register(pool.terminate)
    return pool


def earlier(function, *arguments):
    """`function` as the earlier release runs it, or None."""
    return _earlier_process().apply(function, arguments) if EARLIER else None


def known_share(placed, rows=slice(None)):
    return np.nan if placed is None else (placed.verdict == "known").to_numpy()[rows].mean()


def table_with_means(titles, lines):
    header(*titles)
    figures = []
    for name, line in lines:
        row(name, *line)
        figures.append(line)
    row("**mean**", *np.nanmean(figures, axis=0))


def classifier_accuracies(known, fresh):
    """Of the random forest, the extra trees and LightGBM, with their defaults."""
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

    used = np.flatnonzero(np.asarray((known.features != 0).sum(axis=0)))
    features, fresh_features = (sparse.csr_array(rows.features[:, used]).toarray() for rows in (known, fresh))
    models = [RandomForestClassifier(n_jobs=-1, random_state=0), ExtraTreesClassifier(n_jobs=-1, random_state=0)]
    if len(set(known.labels)) < MANY_LABELS:
        models.append(LGBMClassifier(verbose=-1, n_jobs=1))
    with warnings.catch_warnings(action="ignore"):
        accuracies = [model.fit(features, known.labels).score(fresh_features, fresh.labels) for model in models]
    return [*accuracies, np.nan][:3]


def names(data):
    """A quarter of each table's distinct rows is placed."""

    def measure(name):
        rows = labelled_rows(data, name)
        seeds = range(1, 1 + (SMALL_TABLE_SPLITS if len(rows.labels) < SMALL_TABLE else 1))
        return np.mean([measure_split(*split(rows, seed=seed)) for seed in seeds], axis=0)

    def measure_split(known, fresh):
        placed = fit_and_place(known, fresh.features)
        before = earlier(fit_and_place, known, fresh.features)
        is_right = placed.label.to_numpy() == fresh.labels
        is_known = (placed.verdict == "known").to_numpy()
        peers = classifier_accuracies(known, fresh)
        nearest_row = (known.labels[placed.nearest_id] == fresh.labels).mean()
        of_known = is_right[is_known].mean() if is_known.any() else np.nan
        alarms = (placed.verdict == "unfamiliar").mean()
        accuracies = is_right.mean(), nearest_row, *peers, np.nanmax(peers)
        return *accuracies, is_known.mean(), known_share(before), of_known, alarms

    titles = "right", "nearest row", "random forest", "extra trees", "LightGBM", "best of those three"
    titles += "known", "known, earlier", "right if known", "unfamiliar"
    table_with_means(("", *titles), ((name, measure(name)) for name in NAMES))


def left_out_families(known, fresh):
    """Each of the largest families in turn; where there are very many, an eighth of them at once."""
    sizes = np.bincount(known.labels)
    if len(sizes) >= MANY_LABELS:
        return [np.arange(start, len(sizes), 8) for start in range(2)]
    largest = np.argsort(-sizes, kind="stable")[:NOVELTY_FAMILIES]
    return [[family] for family in largest if (fresh.labels == family).sum() >= 5]


def novelty_figures(placed, before, is_new, is_old):
    from sklearn.metrics import roc_auc_score

    scored = is_new | is_old
    areas = [roc_auc_score(is_new[scored], score[scored]) for score in (placed.novelty, placed.distance)]
    return *areas, known_share(placed, is_new), known_share(before, is_new)


def novelty(data):
    """Tables of three labels or more."""

    def measure(known, fresh):
        figures = []
        for families in left_out_families(known, fresh):
            others = known.take(np.flatnonzero(~np.isin(known.labels, families)))
            placed = fit_and_place(others, fresh.features)
            before = earlier(fit_and_place, others, fresh.features)
            is_old = np.isin(fresh.labels, others.labels)
            figures.append(novelty_figures(placed, before, np.isin(fresh.labels, families), is_old))
        return np.mean(figures, axis=0)

    splits = ((name, split(labelled_rows(data, name), NOVELTY_ROWS)) for name in NAMES)
    lines = ((name, measure(*both)) for name, both in splits if len(set(both[0].labels)) > 2)
    table_with_means(("", "AUROC", "of distance alone", "unseen called known", "the same, earlier"), lines)

    known, week = (
        pd.read_csv(data / "nsl_kdd" / file, header=None) for file in ("KDDTrain+_20Percent.txt", "KDDTest+.txt")
    )
    is_new = ~week[41].isin(known[41]).to_numpy()
    placed = place_nsl_kdd_test(data)
    row("NSL-KDD's own test file", *novelty_figures(placed, earlier(place_nsl_kdd_test, data), is_new, ~is_new))


def place_nsl_kdd_test(data):
    atlas = Atlas(encoder=None, shape=(3, 3)).fit(table(data, "NSL-KDD"))
    return atlas.place(read_table(data / "nsl_kdd/KDDTest+.txt"))


def fit_cost(data):
    """Whole processes: the median of alternating runs, after one to warm up."""
    from everything import samples

    releases = {"today": Path(sys.modules["fedsom"].__file__).parents[1], "earlier": EARLIER}
    releases = {name: source for name, source in releases.items() if source}
    header("fit", *releases)
    with tempfile.TemporaryDirectory() as folder:
        samples(1_000_000, 1).to_parquet(Path(folder, "million.parquet"))
        fits = {
            "PDFMalware": (data / TABLES["PDFMalware"][0], "Class", 3),
            "1,000,000 made-up rows of 20 families": (Path(folder, "million.parquet"), "family", 1),
        }
        for name, (file, label, repeats) in fits.items():
            command = sys.executable, "-m", "fedsom", "fit", file, "--label", label, "-o", Path(folder, "map.fsom")
            rounds = [
                [whole_process("env", f"PYTHONPATH={source}", *command) for source in releases.values()]
                for _ in range(1 + repeats)
            ]
            medians = [map(statistics.median, zip(*runs, strict=True)) for runs in zip(*rounds[1:], strict=True)]
            row(name, *("{:.1f} s, {:,.0f} MB".format(*median) for median in medians))


def paths(data):
    header("between families", "median largest hop / direct distance", "median hops")
    pixels, digits = images(data, "mnist")
    atlases = {name: Atlas().fit(table(data, name)) for name in TABLES}
    atlases["MNIST, 10,000"] = Atlas().fit(pixels[:10_000], digits[:10_000])
    for name, atlas in atlases.items():
        metadata = atlas.state_.reference.metadata
        pairs = np.random.default_rng(0).integers(len(metadata), size=(300, 2))
        pairs = [pair for pair in pairs if len(set(metadata.labels.codes[pair])) == 2][:30]
        found = [atlas.path(*(f"id:{row_id}" for row_id in metadata.id_values(pair))) for pair in pairs]
        ratios = [max(step.distance for step in path.steps) / path.direct_distance for path in found]
        row(name, np.median(ratios), int(np.median([len(path.steps) - 1 for path in found])))


if __name__ == "__main__":
    run_parts(__doc__, names, novelty, bursts, rare_label, wrong_labels, unlabelled, by_time, audit, fit_cost, paths)
