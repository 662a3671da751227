"""Clusters of labelled tables under default settings, over five seeds. No fit sees the labels.

`peers` needs EVoC. `found` uses only the public interface, so it also runs against another release.
"""

import logging
import warnings
from itertools import combinations

import numpy as np
import pandas as pd
from common import TABLES, header, row, run_parts, table, timed
from scipy import sparse
from sklearn.cluster import HDBSCAN, Birch, KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import normalized_mutual_info_score as nmi

from fedsom import Atlas

SEEDS = range(5)
ANDMAL_ROWS = 30_000
SLOW_PEER_ROWS = 6_000  # BIRCH and HDBSCAN take minutes on more
logging.getLogger("fedsom").setLevel(logging.ERROR)
warnings.simplefilter("ignore")


def labelled_tables(data):
    """Each table's name, rows and labels, of which -1 stands for none."""
    for name, (file, label, _) in TABLES.items():
        header_line = None if label.isdecimal() else 0
        labels = pd.read_csv(data / file, header=header_line, dtype=str).rename(columns=str)[label]
        yield name, table(data, name), pd.factorize(labels)[0]
    apps = pd.concat([pd.read_csv(data / f"kronodroid/{year}.csv.gz") for year in (2019, 2020)], ignore_index=True)
    leaks = ["MalFamily", "Malware", "Categories", "Scanners", "Detection_Ratio"]
    yield "KronoDroid", apps.drop(columns=leaks), pd.factorize(apps["MalFamily"].fillna("benign"))[0]
    with np.load(data / "drebin_families/drebin_new_0.npz") as parts:
        yield "Drebin", np.vstack([parts["X_train"], parts["X_test"]]), np.append(parts["y_train"], parts["y_test"])
    file = data / "andmal2020_static/andmal2020_static_csr.npz"
    with np.load(file) as arrays:
        chosen = np.random.default_rng(0).choice(len(arrays["y"]), ANDMAL_ROWS, replace=False)
        yield "AndMal", sparse.csr_array(sparse.load_npz(file))[chosen], arrays["y"][chosen]
    calls = pd.read_csv(data / "malbehavd/MalBehavD-V1-dataset.csv.gz", dtype=str)
    made = calls.drop(columns=["sha256", "labels"]).stack().dropna()
    has_call = pd.crosstab(made.index.get_level_values(0), made.to_numpy()).to_numpy() > 0
    yield "MalBehavD", sparse.csr_array(has_call.astype(float)), calls["labels"].to_numpy()


def found(data):
    """The automatic clusters and their agreement between seeds; and NMI when the tree is cut at the true count."""
    header("table", "labels", "automatic counts", "ARI between seeds", "NMI, automatic", "NMI, true count")
    scores = []
    for name, rows, labels in labelled_tables(data):
        atlases = [Atlas(random_state=seed).fit(rows) for seed in SEEDS]
        counts = ", ".join(str(atlas.n_clusters_) for atlas in atlases)
        automatic = [atlas.clusters_ for atlas in atlases]
        n_labels = len(set(labels) - {-1})
        agreement = np.mean([ari(first, second) for first, second in combinations(automatic, 2)])
        at_automatic = np.mean([nmi(labels, clusters) for clusters in automatic])
        at_true = np.mean([nmi(labels, atlas.cut(n_labels).clusters_) for atlas in atlases])
        scores.append([agreement, at_automatic, at_true])
        row(name, n_labels, counts, *scores[-1])
    row("mean", "", "", *np.mean(scores, axis=0))


def peers(data):
    """NMI on the atlas's own encoded rows. A row that a peer leaves unassigned counts as a cluster of its own."""
    from evoc import EVoC

    header("table", "PCA + k-means", "BIRCH", "HDBSCAN", "EVoC")
    scores = []
    for name, rows, labels in labelled_tables(data):
        features = Atlas(shape=(1, 1)).fit(rows).transform(rows)
        features = np.array(features.toarray() if sparse.issparse(features) else features, np.float32)
        count = len(set(labels) - {-1})
        reduced = PCA(min(50, features.shape[1]), random_state=0).fit_transform(features)
        k_means = np.mean([nmi(labels, KMeans(count, random_state=seed).fit_predict(reduced)) for seed in SEEDS])
        some = np.random.default_rng(0).permutation(len(labels))[:SLOW_PEER_ROWS]
        birch = nmi(labels[some], Birch(n_clusters=count).fit_predict(features[some]))
        hdbscan = nmi(labels[some], alone_if_unassigned(HDBSCAN(min_cluster_size=15).fit_predict(features[some])))
        evoc = nmi(labels, alone_if_unassigned(EVoC(approx_n_clusters=count, random_state=0).fit_predict(features)))
        scores.append([k_means, birch, hdbscan, evoc])
        row(name, *scores[-1])
    row("mean", *np.mean(scores, axis=0))


def alone_if_unassigned(clusters):
    return np.where(clusters < 0, -1 - np.arange(len(clusters)), clusters)


def families(n_families, n_rows, width):
    """Separate Gaussian families, whose sizes fall as 1 / rank."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, n_families + 1)
    family = rng.choice(n_families, n_rows, p=shares / shares.sum())
    return 4 * rng.normal(size=(n_families, width))[family] + rng.normal(size=(n_rows, width)), family


def made_up(_):
    header("families", "rows x columns", "encoder", "automatic counts", "worst NMI")
    for n_families, n_rows, width in [
        (1, 5000, 10),
        (7, 3000, 10),
        (150, 60_000, 16),
        (150, 60_000, 32),
        (600, 60_000, 20),
    ]:
        rows, family = families(n_families, n_rows, width)
        atlases = [Atlas(random_state=seed).fit(rows) for seed in SEEDS]
        counts = ", ".join(str(atlas.n_clusters_) for atlas in atlases)
        worst = min(nmi(family, atlas.clusters_) for atlas in atlases)
        row(n_families, f"{n_rows:,} x {width}", atlases[0].state_.pipeline.name, counts, worst)


def seconds(_):
    """Medians of three fits without labels. Run it against each release in turn."""
    header("rows x columns, 20 families", "Atlas.fit (s)")
    Atlas().fit(families(20, 20_000, 8)[0])
    for n_rows, width in [(1000, 20), (10_000, 20), (100_000, 8), (100_000, 20), (500_000, 20)]:
        rows, _ = families(20, n_rows, width)
        row(f"{n_rows:,} x {width}", np.median([timed(lambda rows=rows: Atlas().fit(rows))[0] for _ in range(3)]))


def nodes_as_clusters(data):
    file = data / "andmal2020_static/andmal2020_static_csr.npz"
    with np.load(file) as arrays:
        malicious = np.flatnonzero(arrays["classes"][arrays["y"]] != "Benign")
        andmal = sparse.csr_array(sparse.load_npz(file))[malicious], arrays["y"][malicious]
    header("8 x 8 nodes", "NMI")
    maldroid = next((rows, labels) for name, rows, labels in labelled_tables(data) if name == "MalDroid")
    for name, (rows, labels) in {"MalDroid": maldroid, "AndMal, malicious only": andmal}.items():
        row(name, np.mean([nmi(labels, Atlas(shape=(8, 8), random_state=s).fit(rows).nodes_) for s in SEEDS]))


if __name__ == "__main__":
    run_parts(__doc__, found, peers, made_up, seconds, nodes_as_clusters)
