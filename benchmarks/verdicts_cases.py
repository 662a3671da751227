"""The hard cases of `verdicts.py`. A pair of figures is what fresh rows gave, and then what `fit` printed."""

import numpy as np
import pandas as pd
from common import header, row
from verdicts_data import Rows, fit, kronodroid, labelled_rows, split

from fedsom import Atlas

TRUST_TITLES = ("unfamiliar (2% stated)", "right", "known", "right if known")


def trust_cells(atlas, placed, labels):
    is_right = placed.label.to_numpy() == labels
    is_known = (placed.verdict == "known").to_numpy()
    trust = atlas.trust_
    found = is_right.mean(), is_known.mean(), is_right[is_known].mean()
    printed = trust.accuracy, trust.known_share, trust.known_accuracy
    pairs = [f"{fresh:.3f}, {stated:.3f}" for fresh, stated in zip(found, printed, strict=True)]
    return (placed.verdict == "unfamiliar").mean(), *pairs


def near_copies(rows, sizes, jitter, rng):
    copies = rows.take(np.repeat(np.arange(len(rows.labels)), sizes))
    return Rows(copies.features + jitter * rng.standard_normal(copies.features.shape, np.float32), copies.labels)


def with_wrong_labels(rows, share, rng):
    """This share of the rows gets another label, drawn evenly."""
    levels, codes = np.unique(rows.labels, return_inverse=True)
    flipped = rng.choice(len(codes), round(share * len(codes)), replace=False)
    codes[flipped] += rng.integers(1, len(levels), len(flipped))
    return Rows(rows.features, levels[codes % len(levels)])


def bursts(data):
    """Each of 1,500 real rows becomes a burst. Fresh rows come from other real rows."""
    header("table, burst size, jitter", *TRUST_TITLES)
    rng = np.random.default_rng(0)
    for name, jitter in (("letter", 0.02), ("letter", 0.1), ("NSL-KDD", 0.002), ("MalMem", 0.002)):
        known, fresh = split(labelled_rows(data, name), 1500)
        fresh = near_copies(fresh, 1, jitter, rng)
        for title, sizes in (("8", 8), ("1 to about 40", rng.geometric(1 / 6, len(known.labels)))):
            atlas = fit(near_copies(known, sizes, jitter, rng))
            row(f"{name}, {title}, {jitter}", *trust_cells(atlas, atlas.place(fresh.features), fresh.labels))


def rare_label(data):
    """1% of the rows have the second label. The made-up labels are round clouds, 2.5 deviations apart."""
    header("rows", "rare rows known as the other", *TRUST_TITLES)
    rng = np.random.default_rng(0)

    def clouds(n_rows, width, share):
        labels = (rng.random(n_rows) < share).astype(int)
        return Rows((rng.normal(size=(n_rows, width)) + labels[:, None] * 2.5 / width**0.5).astype(np.float32), labels)

    def report(title, known, fresh, rare):
        atlas = fit(known)
        of_rare = atlas.place(rare.features)
        fooled = ((of_rare.verdict == "known") & (of_rare.label != rare.labels)).mean()
        row(title, fooled, *trust_cells(atlas, atlas.place(fresh.features), fresh.labels))

    for n_rows, width in ((2000, 4), (10_000, 2), (10_000, 16), (30_000, 8)):
        fresh = clouds(10_000, width, 0.01)
        report(f"{n_rows:,} x {width}", clouds(n_rows, width, 0.01), fresh, clouds(2000, width, 1))
    for name in ("adult", "PDFMalware"):
        known, fresh = split(labelled_rows(data, name))
        rare = np.bincount(known.labels).argmin()
        report(name, thinned(known, rare), thinned(fresh, rare), fresh.take(np.flatnonzero(fresh.labels == rare)))


def thinned(rows, rare):
    """With only so many rows of this label that they make up 1%."""
    is_rare = rows.labels == rare
    return rows.take(np.flatnonzero(~is_rare | (is_rare.cumsum() <= (~is_rare).sum() // 99)))


def wrong_labels(data):
    """Fresh rows' labels are as often wrong as the map's, except in the last column."""
    header("table, wrong labels", "their estimated share", *TRUST_TITLES, "right if known, by true labels")
    rng = np.random.default_rng(0)
    for name in ("NSL-KDD", "letter"):
        known, fresh = split(labelled_rows(data, name))
        atlas = fit(with_wrong_labels(known, 0.1, rng))
        placed = atlas.place(fresh.features)
        cells = trust_cells(atlas, placed, with_wrong_labels(fresh, 0.1, rng).labels)
        truly_right = (placed.label == fresh.labels)[placed.verdict == "known"].mean()
        row(f"{name}, 10%", atlas.trust_.wrong_labels, *cells, truly_right)

    print()
    header("2% of labels wrong, a family left out", "caught", "called known")
    for name in ("NSL-KDD", "letter"):
        known, fresh = split(labelled_rows(data, name), 4000)
        noisy = with_wrong_labels(known, 0.02, rng)
        trust = fit(noisy).trust_
        verdicts = [
            fit(noisy.take((known.labels != family) & (noisy.labels != family)))
            .place(fresh.features[fresh.labels == family])
            .verdict
            for family in np.argsort(-np.bincount(known.labels), kind="stable")[: trust.n_families]
            if (fresh.labels == family).any()
        ]
        caught, fooled = (np.mean([(of == name).mean() for of in verdicts]) for name in ("unfamiliar", "known"))
        row(name, f"{caught:.3f}, {trust.caught:.3f}", f"{fooled:.3f}, {trust.called_known:.3f}")


def unlabelled(data):
    """The share of each verdict."""
    verdicts = ("known", "ambiguous", "unlabelled", "unfamiliar", "duplicate")
    header("placed rows", *verdicts)

    def report(title, placed):
        row(f"{title} ({len(placed):,})", *((placed.verdict == verdict).mean() for verdict in verdicts))

    known, _ = kronodroid(data, 2019)
    fresh, is_malware = kronodroid(data, 2020)
    placed = Atlas().fit(known, "MalFamily").place(fresh)
    report("KronoDroid 2020 by 2019: benign apps, which have no label", placed[~is_malware])
    report("the same: malware", placed[is_malware])

    rows, fresh = split(labelled_rows(data, "letter"))
    is_in_week = (np.arange(len(rows.labels)) % 4 == 0) | (rows.labels == 0)
    atlas = fit(rows.take(~is_in_week)).add(rows.features[is_in_week])
    placed = atlas.place(fresh.features)
    report("letter, after adding an unlabelled week: its new family", placed[fresh.labels == 0])
    report("the same: the old families", placed[fresh.labels != 0])

    rows, fresh = split(labelled_rows(data, "NSL-KDD"))
    few_labels = [label if number % 50 == 0 else None for number, label in enumerate(rows.labels.tolist())]
    report("NSL-KDD with 2% of its rows labelled", fit(Rows(rows.features, few_labels)).place(fresh.features))


def by_time(_):
    """Ten made-up families drift for 60 days. The next twelve days' rows are placed."""
    header("trust measured on", *TRUST_TITLES)
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(0, 72, 12_000))
    families = rng.integers(10, size=len(days))
    drifts = rng.normal(size=(10, 8)) / 8
    features = 1.5 * rng.normal(size=(10, 8))[families] + drifts[families] * days[:, None]
    frame = pd.DataFrame(features + rng.normal(size=features.shape)).add_prefix("x").assign(family=families)
    is_known = days < 60
    seen = pd.Timestamp("2024-01-01") + pd.to_timedelta(days[is_known], "D")
    for title, atlas in (
        ("rows at random", Atlas().fit(frame[is_known], "family")),
        ("the latest rows", Atlas().fit(frame[is_known].assign(seen=seen), "family", time="seen")),
    ):
        row(title, *trust_cells(atlas, atlas.place(frame[~is_known]), families[~is_known]))


def audit(data):
    """2% of the labels are flipped."""
    header("table", "flipped", "suspects", "flipped among as many top suspects", "of those, truly the suggested label")
    for name in ("NSL-KDD", "PDFMalware", "letter", "Drebin"):
        rows = labelled_rows(data, name)
        noisy = with_wrong_labels(rows, 0.02, np.random.default_rng(0))
        is_flipped = noisy.labels != rows.labels
        suspects = fit(noisy).audit()
        top = suspects[: is_flipped.sum()]
        found = top[is_flipped[top.id]]
        is_mended = found.suggested == rows.labels[found.id]
        row(name, int(is_flipped.sum()), len(suspects), len(found) / is_flipped.sum(), is_mended.mean())
