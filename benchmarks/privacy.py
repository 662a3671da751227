"""What the guarantee costs: maps from sites with noise, beside those without and the map of the pooled rows."""

import logging
import os
import tempfile

import numpy as np
import pandas as pd
from common import header, images, row, run_parts, table
from scipy import sparse

import fedsom
from fedsom.federation.record import FOLDER_VARIABLE

SHAPE = (20, 20)
N_HELD_OUT = 3000
ANDMAL_ROWS = 30_000
RUNS = {"PDFMalware": 3, "NSL-KDD": 3, "AndMal": 3, "Fashion-MNIST": 2}  # noise has no seed, so each run differs


class Data:
    """Shuffled rows, of which the first are held out."""

    def __init__(self, folder, name):
        self.rows, self.labels = self._load(folder, name)
        order = np.random.default_rng(0).permutation(len(self.labels))
        if name == "AndMal":
            order = order[: N_HELD_OUT + ANDMAL_ROWS]
        self.held_out, self.fitted = np.split(order, [N_HELD_OUT])

    @staticmethod
    def _load(folder, name):
        if name == "Fashion-MNIST":
            pixels, labels = images(folder, "fashion_mnist")
            return pixels[: 60_000 + N_HELD_OUT], labels[: 60_000 + N_HELD_OUT].astype(str)
        if name == "AndMal":
            file = folder / "andmal2020_static" / "andmal2020_static_csr.npz"
            return sparse.csr_array(sparse.load_npz(file)), np.load(file)["y"].astype(str)
        source = table(folder, name)
        frame = source.to_pandas().dropna(subset=source.options.label).drop(columns=list(source.options.drop))
        return frame, frame.pop(source.options.label).to_numpy(str)

    def take(self, positions):
        rows = self.rows.iloc[positions] if isinstance(self.rows, pd.DataFrame) else self.rows[positions]
        return fedsom.read_table(rows).with_roles(label=self.labels[positions])


def federate(data, n_sites, **terms):
    """The four steps, by sites that have released nothing before."""
    with tempfile.TemporaryDirectory() as records:
        os.environ[FOLDER_VARIABLE] = records
        tables = {f"site {site}": data.take(own) for site, own in enumerate(np.array_split(data.fitted, n_sites))}
        plan = fedsom.make_plan([fedsom.describe_site(own, name, **terms) for name, own in tables.items()], shape=SHAPE)
        summaries = [fedsom.train_site(plan, own, name, share_labels=True) for name, own in tables.items()]
    return fedsom.merge_sites(plan, summaries)


def scores(data, atlas):
    """Of held-out rows: quantization error over a pooled map's in the same space, naming, and false alarms."""
    held_out = data.take(data.held_out)
    encoded = atlas.transform(held_out)
    pooled = fedsom.SOM(SHAPE, random_state=0).fit(atlas.transform(data.take(data.fitted)))
    distances, _ = atlas.state_.node_map.errors(encoded)
    placed = atlas.place(held_out)
    return (
        distances.mean() / pooled.quantization_error(encoded) - 1,
        np.mean(placed.label.astype(str) == data.labels[data.held_out]),
        atlas.state_.prototypes.provenance.naming,
        np.mean(placed.verdict == "unfamiliar"),
        len(atlas.state_.prototypes.nodes),
        atlas.state_.pipeline.schema.width,
    )


def compare(folder, cases, by_label=False):
    header(
        "Data", "Sites", "Epsilon", "Quantization error", "Named rightly", "Stated", "False alarms", "Means", "Features"
    )
    for name, n_runs in RUNS.items():
        data = Data(folder, name)
        if by_label:
            data.fitted = data.fitted[np.argsort(data.labels[data.fitted], kind="stable")]
        for n_sites, epsilon in cases:
            terms = {"noise": False} if epsilon is None else {"epsilon": epsilon}
            try:
                runs = [
                    scores(data, federate(data, n_sites, **terms))
                    for _ in range(n_runs if epsilon and n_sites < 10 else 1)
                ]
            except fedsom.FedsomError as error:
                row(name, n_sites, epsilon, f"refused: {error}")
                continue
            error, named, stated, alarms, n_means, width = np.mean(runs, axis=0)
            figures = (f"{error:+.1%}", named, stated, f"{alarms:.1%}", round(n_means), round(width))
            row(name, n_sites, epsilon or "no noise", *figures)


def defaults(folder):
    compare(folder, [(4, None), (4, 8)])


def budgets(folder):
    compare(folder, [(4, 2), (4, 1)])


def unlike_sites(folder):
    """Rows are sorted by label and cut into runs, so that most labels are at one site or two."""
    compare(folder, [(4, 8), (32, 8)], by_label=True)


def small_sites(folder):
    compare(folder, [(32, None), (32, 8)])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_parts(__doc__, defaults, budgets, small_sites, unlike_sites)
