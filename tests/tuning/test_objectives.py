import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import cohen_kappa_score, normalized_mutual_info_score

from fedsom import Atlas, read_table
from fedsom.base.matrices import unit_rows
from fedsom.fitting.options import FitOptions
from fedsom.tuning.holdout import Encoded, hold_out
from fedsom.tuning.objectives import Objective, neighbor_agreement

RING = (np.arange(400)[:, None] + [-1, 1]) % 400


def holdout_of(X, y, sample=1000, **options):
    return hold_out(read_table(X).with_roles(label=y), FitOptions(**options), sample, with_labels=True)


def test_agreement_of_even_clusters_is_cohens_kappa():
    clusters = np.arange(400) // 10 % 4
    expected = cohen_kappa_score(np.repeat(clusters, 2), clusters[RING].ravel())
    assert neighbor_agreement(clusters, RING, 4) == pytest.approx(expected)
    assert expected == pytest.approx((0.9 - 0.25) / 0.75)


def test_collapse_chance_and_peeling_off_islands_earn_nothing():
    assert neighbor_agreement(np.zeros(400, int), RING, 4) == 0
    assert abs(neighbor_agreement(np.random.default_rng(0).integers(4, size=400), RING, 4)) < 0.08
    partners = (np.arange(400) ^ 1)[:, None]
    peeled = np.append([1, 1, 2, 2, 3, 3], np.zeros(394, int))
    assert cohen_kappa_score(peeled, peeled[partners[:, 0]]) == 1
    assert neighbor_agreement(peeled, partners, 4) < 0.07


def test_neither_a_huge_map_nor_a_collapsed_encoding_wins():
    holdout = holdout_of(*make_blobs(900, 10, centers=16, cluster_std=2, random_state=0))
    objective, encoded = Objective("neighbors", holdout, "auto"), holdout.encode(FitOptions("none"))
    usual = objective.of_map(holdout.map(encoded, FitOptions()))
    assert objective.of_map(holdout.map(encoded, FitOptions(shape="40x40"))) < usual + 0.05
    assert objective.of_map(holdout.map(encoded, FitOptions(shape="2x2"))) < usual - 0.2
    for collapse in (np.zeros_like, lambda rows: np.sign(rows[:, :1]), lambda rows: rows[:, :1].copy()):
        collapsed = Encoded(collapse(encoded.fitted), collapse(encoded.scored))
        assert objective.of_map(holdout.map(collapsed, FitOptions())) < usual - 0.2


def test_wide_rows_are_judged_by_their_pattern_and_not_their_brightness():
    rng = np.random.default_rng(0)
    patterns = 1 + rng.normal(0, 0.01, (8, 100))
    rows = (patterns[rng.integers(8, size=300)] + rng.normal(0, 0.002, (300, 100))) * rng.uniform(1, 9, (300, 1))
    holdout = hold_out(read_table(rows, scale="none"), FitOptions(), 300, with_labels=False)
    objective, encoded = Objective("neighbors", holdout, 8), holdout.encode(FitOptions("none"))
    by_length, by_direction = (
        objective.of_map(holdout.map(Encoded(view(encoded.fitted), view(encoded.scored)), FitOptions()))
        for view in (np.asarray, unit_rows)
    )
    assert by_length < 0.5 < 0.8 < by_direction


def test_no_row_is_on_both_sides_and_every_copy_counts():
    X, y = make_blobs(150, 4, random_state=0)
    holdout = holdout_of(np.tile(X, (3, 1)), np.tile(y, 3))
    fitted, scored = ({row.tobytes() for row in part.rows} for part in (holdout.fitted, holdout.scored))
    assert (len(fitted), len(scored), fitted & scored) == (100, 50, set())
    assert set(np.bincount(holdout.fitted.row_of)) == {3}


def test_a_sample_covers_a_sorted_table_and_the_map_has_the_size_for_all_of_it():
    holdout = holdout_of(*make_blobs(3000, 4, shuffle=False, random_state=0), sample=90)
    assert (len(holdout.fitted.rows), len(holdout.scored.rows)) == (60, 30)
    assert set(holdout.scored.metadata.labels.codes) == {0, 1, 2}
    assert holdout.map(holdout.encode(FitOptions("none")), FitOptions()).hierarchy.leaves.size == 17 * 17


@pytest.mark.parametrize("encoder", ["none", "umap"])
def test_a_trial_gives_the_clusters_that_fit_would(encoder):
    holdout, options = holdout_of(*make_blobs(300, 5, cluster_std=4, random_state=0)), FitOptions(encoder, "6x6")
    atlas = Atlas(encoder, "6x6", 7).fit(read_table(holdout.fitted.rows, scale="none"))
    clusters = holdout.map(holdout.encode(options), options).clusters(7)
    np.testing.assert_array_equal(clusters, atlas.predict(holdout.scored.rows))


def test_nmi_is_scikit_learns_over_the_labelled_rows_at_the_number_of_labels():
    X, y = make_blobs(300, 2, centers=5, cluster_std=3, random_state=0)
    holdout = holdout_of(X, [f"c{label}" if at % 4 else None for at, label in enumerate(y)])
    mapped, codes = holdout.map(holdout.encode(FitOptions("none")), FitOptions()), holdout.scored.metadata.labels.codes
    expected = normalized_mutual_info_score(codes[codes >= 0], mapped.clusters(5)[holdout.scored.row_of][codes >= 0])
    assert 0.1 < expected < 0.9
    assert Objective("nmi", holdout, "auto").of_map(mapped) == pytest.approx(expected)


def test_hdbscan_finds_plain_groups_and_nothing_in_noise():
    holdout = holdout_of(*make_blobs(300, 3, centers=3, cluster_std=0.2, random_state=0))
    objective, noise = Objective("hdbscan", holdout, "auto"), np.random.default_rng(0).random((100, 3))
    assert objective.of_encoding(holdout.encode(FitOptions("none"))) > 0.9
    assert objective.of_encoding(Encoded(noise, noise)) < 0.15
