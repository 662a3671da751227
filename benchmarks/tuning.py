"""The figures of docs/tuning.md: does a search without labels find clusters that agree better with the labels?"""

from common import TABLES, header, images, row, run_parts, table

from fedsom import Atlas, read_table, tune

TRIALS, SAMPLE, N_CLUSTERS = 12, 3000, 10


def compare(sources):
    header("Data", "Default", "Score", "NMI", "Tuned", "Score", "NMI")
    for name, source in sources:
        tuning = tune(source, trials=TRIALS, sample=SAMPLE)
        atlases = (Atlas(**options, n_clusters=N_CLUSTERS) for options in ({}, tuning.options))
        before, after = (atlas.fit(source).evaluate(source).nmi for atlas in atlases)
        row(name, tuning.trials[0], tuning.default_score, before, tuning.options["encoder"], tuning.score, after)


def tables(data):
    compare((name, table(data, name)) for name in TABLES)


def pixels(data):
    """As plain tables."""
    sets = ((name, *images(data, name)) for name in ("kmnist", "chars74k", "quickdraw"))
    compare((name, read_table(rows).with_roles(label=labels)) for name, rows, labels in sets)


if __name__ == "__main__":
    run_parts(__doc__, tables, pixels)
