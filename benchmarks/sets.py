"""Set columns on real data: a pooled sequence of calls, and lists against the same facts as indicator columns."""

import logging

import numpy as np
import pandas as pd
from common import run_parts
from sklearn.metrics import normalized_mutual_info_score
from sklearn.model_selection import StratifiedKFold

from fedsom import Atlas, read_table

N_FOLDS = 5


def scores(frame, labels, **options):
    """Mean accuracy of `place` over stratified folds, and mean NMI of the clusters at the true count."""
    accuracies = []
    agreements = []
    for fold, (train, test) in enumerate(StratifiedKFold(N_FOLDS, shuffle=True, random_state=0).split(frame, labels)):
        atlas = Atlas(n_clusters=len(set(labels)), random_state=fold)
        atlas.fit(read_table(frame.iloc[train], **options), labels[train])
        placed = atlas.place(frame.iloc[test]).label.to_numpy()
        accuracies.append(np.mean(placed == labels[test]))
        agreements.append(normalized_mutual_info_score(labels[train], atlas.clusters_))
    return f"{np.mean(accuracies):.3f} | {np.mean(agreements):.3f}"


def as_lists(indicators):
    names = indicators.columns.to_numpy()
    return pd.DataFrame({"facts": [names[row].tolist() for row in indicators.to_numpy(bool)]})


def print_table(results):
    print("| Read as | Right | NMI |\n|---|---|---|")
    for name, result in results.items():
        print(f"| {name} | {result} |")


def malbehavd(data):
    frame = pd.read_csv(data / "malbehavd/MalBehavD-V1-dataset.csv.gz", dtype=str)
    labels = frame.pop("labels").to_numpy(str)
    calls = frame.drop(columns="sha256")
    indicators = pd.get_dummies(calls.stack().dropna()).groupby(level=0).max().astype(int)
    print_table(
        {
            "A category for each position": scores(frame, labels),
            "One set, by `--sets '*'`": scores(frame, labels, sets="*"),
            "Indicator columns": scores(indicators, labels),
        }
    )


def drebin(data):
    with np.load(data / "drebin_families/drebin_new_0.npz") as arrays:
        rows = np.vstack([arrays["X_train"], arrays["X_test"]])
        labels = np.append(arrays["y_train"], arrays["y_test"])
    indicators = pd.DataFrame(rows).add_prefix("fact")
    print_table({"Lists": scores(as_lists(indicators), labels), "Indicator columns": scores(indicators, labels)})


if __name__ == "__main__":
    logging.getLogger("fedsom").setLevel(logging.ERROR)
    run_parts(__doc__, malbehavd, drebin)
