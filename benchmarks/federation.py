"""Federated maps without noise beside the map of the pooled rows, all of 20 x 20 nodes in one feature space."""

import logging
import os
import tempfile

import numpy as np
from common import header, images, row, run_parts, table
from sklearn.metrics import normalized_mutual_info_score

import fedsom
from fedsom.base.archive import to_bytes
from fedsom.clustering.hierarchy import build_hierarchy
from fedsom.federation.record import FOLDER_VARIABLE
from fedsom.model.batches import read_all
from fedsom.som.nodemap import gather
from fedsom.tables.table import as_table

SHAPE = (20, 20)
SPLITS = [(how, n_sites) for how in ("random", "label") for n_sites in (2, 8, 32)]


def data_sets(data):
    """For each: its name, how to get some of its rows as a table, its labels, and the seeds to run."""
    for name in ("PDFMalware", "NSL-KDD"):
        source = table(data, name)
        frame = source.to_pandas().dropna(subset=source.options.label).drop(columns=list(source.options.drop))
        labels = frame.pop(source.options.label).to_numpy(str)
        yield name, frame.iloc.__getitem__, labels, range(3)
    pixels, labels = images(data, "fashion_mnist")
    yield "Fashion-MNIST", pixels[:60_000].__getitem__, labels[:60_000], range(1)


def split(labels, how, n_sites, seed):
    """Each row's site. By label, rows are sorted by it and cut into runs, the longest 50 times the shortest."""
    rng = np.random.default_rng(seed)
    if how == "random":
        return rng.permutation(len(labels)) % n_sites
    sizes, sites = np.geomspace(50, 1, n_sites), np.empty(len(labels), int)
    ends = np.cumsum(sizes[:-1]) / sizes.sum() * len(labels)
    sites[np.lexsort((rng.random(len(labels)), labels))] = np.searchsorted(ends, np.arange(len(labels)), "right")
    return sites


def by_files(plan, rows_at, sites):
    """The merged atlas, and the bytes of all summaries."""
    with tempfile.TemporaryDirectory() as records:
        os.environ[FOLDER_VARIABLE] = records
        names = {site: f"site {site}" for site in np.unique(sites)}
        summaries = [fedsom.train_site(plan, rows_at(sites == site), name, noise=False) for site, name in names.items()]
    return fedsom.merge_sites(plan, summaries), sum(len(to_bytes(summary)) for summary in summaries)


def scores(node_map, features, labels, hierarchy=None):
    """Quantization error, topographic error, and NMI of the nodes and of ten clusters."""
    nodes = node_map.locate(features)[0]
    clusters = (hierarchy or build_hierarchy(node_map, gather(features, node_map.weights, "euclidean"))).cut(10)
    errors = (values.mean() for values in node_map.errors(features))
    return np.array([*errors, *(normalized_mutual_info_score(labels, found) for found in (nodes, clusters[nodes]))])


def quality(data):
    """The three columns of each kind are: sites by files, `FedSOM`'s default, and Algorithm 1."""
    header(
        "Data",
        "Split",
        "Sites",
        "Quantization error",
        "NMI of nodes",
        "NMI of 10 clusters",
        "Topographic error",
        "MB sent",
    )
    for name, rows_at, labels, seeds in data_sets(data):
        pipeline = fedsom.Atlas(None, (2, 2)).fit(rows_at(np.arange(len(labels))[:: 1 + len(labels) // 30_000]))
        features = read_all(pipeline.state_.pipeline.schema, as_table(rows_at(slice(None)))).rows
        pooled = np.mean(
            [scores(fedsom.SOM(SHAPE, random_state=s).fit(features).map_, features, labels) for s in range(3)], 0
        )
        row(name, "pooled", 1, *pooled[[0, 2, 3]], f"{pooled[1]:.2f}", f"{features.nbytes / 1e6:.1f} of rows")
        for how, n_sites in SPLITS:
            runs = []
            for seed in seeds:
                sites = split(labels, how, n_sites, seed)
                plan = fedsom.make_plan(like=pipeline, public_rows=True, shape=SHAPE, random_state=seed)
                atlas, n_bytes = by_files(plan, rows_at, sites)
                found = [[*scores(atlas.state_.node_map, features, labels, atlas.state_.hierarchy), n_bytes]]
                for strategy in ("weighted", "published"):
                    model = fedsom.FedSOM(SHAPE, strategy=strategy, random_state=seed).fit(features, sites=sites)
                    found.append([*scores(model.map_, features, labels), model.bytes_sent_])
                runs.append(found)
            error, torn, nodes, clusters, sent = np.mean(runs, axis=0).T
            columns = {"+.1%": error / pooled[0] - 1, "+.3f": nodes - pooled[2], "+.2f": clusters - pooled[3]}
            columns |= {".2f": torn, ".1f": sent / 1e6}
            row("", how, n_sites, *(" / ".join(format(v, spec) for v in values) for spec, values in columns.items()))


def exact(data):
    header("Data", "Largest difference from pooled weights", "MB sent by 8 sites")
    for name, rows_at, labels, _ in data_sets(data):
        at = slice(None, None, 1 + len(labels) // 30_000)
        schema = fedsom.Atlas(None, (2, 2)).fit(rows_at(at)).state_.pipeline.schema
        features = read_all(schema, as_table(rows_at(at))).rows
        pooled = fedsom.SOM(SHAPE, full_passes=True, random_state=0).fit(features)
        model = fedsom.FedSOM(SHAPE, strategy="exact", random_state=0).fit(
            features, sites=split(labels[at], "label", 8, 0)
        )
        row(name, f"{np.abs(model.weights_ - pooled.weights_).max():.0e}", f"{model.bytes_sent_ / 1e6:.0f}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_parts(__doc__, quality, exact)
