"""The figures of docs/neural.md."""

from functools import partial

import numpy as np
from common import TABLES, header, images, row, run_parts, table, timed
from scipy import sparse
from sklearn.metrics import normalized_mutual_info_score

from fedsom.base.matrices import stack
from fedsom.clustering.hierarchy import build_hierarchy
from fedsom.encoders import NeuralEncoder
from fedsom.encoders.projection import fit_pca
from fedsom.som.nodemap import gather
from fedsom.som.settings import MapSettings
from fedsom.som.training import train_map
from fedsom.tables.roles import make_schema
from fedsom.tables.scan import infer_roles

SEEDS = (0, 1, 2)
PUBLISHED = {"depth": 1, "batch_norm": True, "n_reduced": None, "metric": "euclidean", "n_neighbors": 0}


def nmi(encoder, fitted, scored, labels, seed=0):
    """Of 10 clusters cut from a 30x30 map of the encoded `fitted` rows."""
    encoded = encoder.transform(fitted)
    node_map = train_map(encoded, MapSettings.from_options((30, 30)), seed=seed)
    clusters = build_hierarchy(node_map, gather(encoded, node_map.weights, node_map.metric)).cut(10)
    return normalized_mutual_info_score(labels, clusters[node_map.locate(encoder.transform(scored))[0]])


def split(data, name, n_rows=60_000):
    """Training pixels and labels, then the 10,000 test pixels and labels."""
    pixels, labels = images(data, name)
    pixels = pixels / np.float32(255)
    return pixels[:n_rows], labels[:n_rows], pixels[60_000:], labels[60_000:]


def quality(data):
    header("Data", "PCA", "Neural, mean", *(f"Seed {seed}" for seed in SEEDS))
    for name in ("mnist", "fashion_mnist"):
        train, _, test, labels = split(data, name)
        scores = [nmi(NeuralEncoder(random_state=seed).fit(train), train, test, labels, seed) for seed in SEEDS]
        row(name, nmi(fit_pca(train, 64), train, test, labels), np.mean(scores), *scores)


def speed(data):
    train, _, test, _ = split(data, "mnist")
    NeuralEncoder(n_steps=1).fit(train[:10_000])  # imports and compilation
    header("Rows", "Fit, seconds", "Encode 10,000, seconds")
    for n_rows in (200, 2000, 60_000):
        seconds, encoder = timed(partial(NeuralEncoder(random_state=0).fit, train[:n_rows]))
        row(n_rows, seconds, timed(partial(encoder.transform, test))[0])


def losses(data):
    train, _, test, labels = split(data, "mnist", 5000)
    header("Loss", "Published network, perturbation", "Default network, neighbours")
    for loss in ("cauchy", "simclr", "vicreg", "c3", "contvicreg"):
        forms = ({**PUBLISHED, "perturb_columns": 0.2}, {})
        encoders = (NeuralEncoder(loss=loss, n_steps=200, random_state=0, **form).fit(train) for form in forms)
        row(loss, *(nmi(encoder, train, test, labels) for encoder in encoders))


def sites(data):
    train, digits, test, labels = split(data, "mnist", 10_000)
    splits = {"5 at random": np.random.default_rng(0).integers(5, size=len(train)), "5 of two digits each": digits % 5}
    header("Sites", "Options", "NMI")
    for options in ({}, {"tandem": (10, 10)}):
        row("one", options, nmi(NeuralEncoder(random_state=0, **options).fit(train), train, test, labels))
    for name, keys in splits.items():
        for options in ({}, {"n_landmarks": 0}):
            encoder = NeuralEncoder(random_state=0, **options).fit(train, sites=keys)
            row(name, options, nmi(encoder, train, test, labels))


def tables(data):
    header("Table", "Rows", "Features", "PCA", "Neural")
    for name, rows, labels, categorical in labelled_tables(data):
        neural = NeuralEncoder(categorical=categorical, random_state=0).fit(rows)
        row(name, *rows.shape, *(nmi(encoder, rows, rows, labels) for encoder in (fit_pca(rows, 64), neural)))


def labelled_tables(data):
    """Each table's name, with its scaled rows, its labels and the ranges of its one-hot columns."""
    for name in TABLES:
        found, options = infer_roles(table(data, name))
        schema = make_schema(found.profile, options)
        rows = stack([schema.transform(piece.chunk) for piece in found.pieces])
        labels = found.text(schema.label).as_category().values().astype(str)
        yield name, rows, labels, tuple(schema.category_ranges.values())
    file = data / "andmal2020_static" / "andmal2020_static_csr.npz"
    rows, labels = sparse.csr_array(sparse.load_npz(file)), np.load(file)["y"]
    at = np.random.default_rng(0).choice(np.flatnonzero(labels != 14), 20_000, replace=False)  # 14 is benign
    rows = rows[at]
    rows.data = np.log1p(np.abs(np.nan_to_num(rows.data)))
    yield "AndMal, malicious sample", rows, labels[at], ()


if __name__ == "__main__":
    run_parts(__doc__, quality, speed, losses, sites, tables)
