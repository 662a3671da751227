"""Verdicts on what real corpora hold: unlabelled rows, near copies, wrong and rare labels, drift and tiny families."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from fedsom import Atlas, FedsomError, load, read_table

CENTRES = np.random.default_rng(0).normal(size=(1000, 8))


def families(n_rows, seed, labels=range(6), apart=7.0):
    rng = np.random.default_rng(seed)
    family = rng.choice(list(labels), n_rows)
    return apart * CENTRES[family] + rng.normal(size=(n_rows, 8)), family


def fit(rows, labels=None):
    return Atlas(encoder=None, shape=(3, 3)).fit(read_table(rows, scale="none"), labels)


def share(placed, verdict):
    return (placed.verdict == verdict).mean()


def flip(labels, n_flipped, n_labels=6):
    """The first rows get another label."""
    steps = np.random.default_rng(0).integers(1, n_labels, n_flipped)
    return np.append((labels[:n_flipped] + steps) % n_labels, labels[n_flipped:])


def test_labels_teach_which_columns_matter():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2500, 20))
    labels = (rows[:, 0] > 0) + 2 * (rows[:, 1] > 0)
    known, new = slice(1000), slice(1000, None)
    accuracy = (fit(rows[known], labels[known]).place(rows[new]).label == labels[new]).mean()
    assert accuracy >= ExtraTreesClassifier(random_state=0).fit(rows[known], labels[known]).score(
        rows[new], labels[new]
    )
    assert accuracy > KNeighborsClassifier(1).fit(rows[known], labels[known]).score(rows[new], labels[new]) + 0.3


def test_a_family_between_others_is_more_novel_than_it_is_far():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=1500)
    rows = rng.normal(size=(1500, 30))
    rows[:, :3] = 0.2 * rows[:, :3] + 1.5 * np.eye(3)[labels]
    rows[1300:, :3] = 0.75 + 0.2 * rng.normal(size=(200, 3))
    placed = fit(rows[:1000], labels[:1000]).place(rows[1000:])
    is_new = np.arange(500) >= 300
    assert roc_auc_score(is_new, placed.novelty) > max(0.95, roc_auc_score(is_new, placed.distance) + 0.2)


def test_a_row_far_outside_is_unfamiliar_however_sure_the_trees_are():
    rows, labels = families(1000, 1, apart=0.7)
    far = 30 * np.vstack([np.eye(8), -np.eye(8), CENTRES[:6]])
    assert set(fit(rows, labels).place(far).verdict) == {"unfamiliar"}


def test_many_families_of_two_rows():
    rng = np.random.default_rng(1)
    labels = np.repeat(np.arange(1000), 2)
    atlas = fit(12 * CENTRES[labels] + rng.normal(size=(2000, 8)), labels)
    placed = atlas.place(12 * CENTRES + rng.normal(size=(1000, 8)))
    assert (placed.label == np.arange(1000)).mean() > 0.995
    assert share(placed, "known") > 0.8


@pytest.mark.parametrize("is_labelled", [True, False])
def test_bursts_of_near_copies_are_held_out_whole(is_labelled):
    rows, labels = families(1000, 1, apart=1)
    rows = np.repeat(rows, 3, axis=0) + 0.02 * np.random.default_rng(0).normal(size=(3000, 8))
    atlas = fit(rows, np.repeat(labels, 3) if is_labelled else None)
    new, truth = families(3000, 2, apart=1)
    placed = atlas.place(new)
    assert share(placed, "unfamiliar") < 0.04
    if is_labelled:
        assert atlas.trust_.accuracy == pytest.approx((placed.label == truth).mean(), abs=0.04)
        assert "Near copies" in str(atlas.trust_)


def test_a_rare_label_is_protected_and_reported():
    rng = np.random.default_rng(0)
    is_rare = np.arange(5000) < 50
    atlas = fit(rng.normal(size=(5000, 4)) + 1.25 * is_rare[:, None], np.where(is_rare, "rare", "common"))
    rare = atlas.place(rng.normal(size=(1000, 4)) + 1.25)
    assert ((rare.verdict == "known") & (rare.label == "common")).mean() < 0.1
    assert share(atlas.place(rng.normal(size=(1000, 4))), "known") > 0.4
    assert atlas.trust_.worst_labels[0].label == "rare"


def test_wrong_labels_leave_most_rows_known_and_new_families_caught():
    rows, labels = families(2000, 1)
    atlas = fit(rows, flip(labels, 200))
    new, truth = families(1000, 2)
    placed = atlas.place(new)
    assert share(placed, "known") > 0.85
    assert (placed.label == truth)[placed.verdict == "known"].all()
    assert atlas.trust_.wrong_labels == pytest.approx(0.1, abs=0.025)
    assert atlas.trust_.caught > 0.95


def test_trust_by_time_holds_for_later_rows():
    rows, labels = families(2400, 1)
    days = np.arange(2400) / 20
    frame = pd.DataFrame(rows + days[:, None] / 8).add_prefix("x").assign(family=labels)
    seen = pd.Timestamp("2024-01-01") + pd.to_timedelta(days[:2000], "D")
    by_time = Atlas(shape=(3, 3)).fit(frame[:2000].assign(seen=seen), "family", time="seen")
    assert (by_time.trust_.by_time, by_time.trust_.n_rows) == (True, 400)
    assert share(by_time.place(frame[2000:]), "unfamiliar") < 0.1
    assert share(Atlas(shape=(3, 3)).fit(frame[:2000], "family").place(frame[2000:]), "unfamiliar") > 0.25


def test_a_family_that_was_added_without_labels_stays_unlabelled():
    atlas = fit(*families(600, 1)).add(families(300, 2, range(7))[0])
    assert share(atlas.place(families(200, 3, [6])[0]), "unlabelled") > 0.9
    assert share(atlas.place(families(200, 3)[0]), "known") > 0.8


def test_blanks_beside_a_family_are_not_that_family():
    rng = np.random.default_rng(0)
    labels = rng.choice(["alder", "birch", ""], 600, p=[0.15, 0.15, 0.7])
    rows = rng.normal(size=(600, 3)) + 2.2 * (labels == "alder")[:, None] - 8 * (labels == "birch")[:, None]
    placed = fit(rows, labels).place(rng.normal(size=(500, 3)))
    assert share(placed, "known") < 0.04
    assert share(placed, "unlabelled") > 0.9


def test_thinly_scattered_labels_are_all_tried_and_still_name_rows():
    rows, labels = families(10_000, 1)
    atlas = fit(rows, [label if number % 50 == 0 else None for number, label in enumerate(labels.tolist())])
    assert atlas.trust_.n_rows == 200
    assert share(atlas.place(families(500, 2)[0]), "known") > 0.8


@pytest.mark.parametrize("labels", [["a", None, None], ["a", "a", "a"], ["a", "b", "c"], ["a", "b", None]])
def test_tiny_maps_answer(labels):
    atlas = fit(np.eye(3), labels)
    assert atlas.place([[1.0, 0, 0], [0.9, 0, 0]]).label.tolist() == ["a", "a"]
    assert atlas.place([[50.0, 0, 0]]).verdict.tolist() == ["unfamiliar"]
    assert str(atlas)
    assert not len(atlas.audit()) or len(set(labels)) > 1


def test_a_large_map_follows_changes_without_learning_again(monkeypatch, tmp_path):
    monkeypatch.setattr("fedsom.fitting.verdict_stage._ALWAYS_RELEARNT", 0)
    rows, labels = families(3000, 1, range(20))
    atlas = fit(rows, np.char.add("f", labels.astype(str)))
    forest = atlas.state_.verdicts.labels.namer.forest
    atlas.add(families(30, 2, [20])[0], ["added"] * 30).label("label:f0", "f1")
    assert atlas.state_.verdicts.labels.namer.forest is forest
    atlas.save(tmp_path / "map.fsom")
    for family, name in ((20, "added"), (0, "f1"), (5, "f5")):
        placed = load(tmp_path / "map.fsom").place(families(100, 3, [family])[0])
        assert set(placed.label) == {name}
        assert share(placed, "known") > 0.6
    assert atlas.remove("label:added").state_.verdicts.labels.namer.forest is not forest


def test_a_moved_share_is_named_and_the_same_mix_is_not():
    atlas = fit(*families(1400, 1, range(7), apart=1))
    assert not any(
        atlas.triage(families(n_rows, n_rows, range(7), apart=1)[0]).moved_labels for n_rows in (20, 300, 5000)
    )
    triage = fit(*families(1400, 1, range(7))).triage(families(300, 2, [*range(7), *[3] * 9])[0])
    move = triage.moved_labels[0]
    assert (move.label, move.before, move.after) == ("3", pytest.approx(0.14, abs=0.03), pytest.approx(0.6, abs=0.1))
    assert str(move) in str(triage)


def test_evaluate_scores_what_place_does():
    rows, labels = families(600, 1, apart=1)
    new, truth = families(700, 2, range(7), apart=1)
    atlas = fit(rows, labels)
    placed = atlas.place(new)
    old = placed[truth < 6].assign(truth=truth[truth < 6])
    scores = atlas.evaluate(np.vstack([new, rows[:9]]), np.append(truth, labels[:9])).verdicts
    assert (scores.n_rows, scores.n_duplicates) == (len(old), 9)
    assert (scores.accuracy, scores.known_share) == ((old.label == old.truth).mean(), share(old, "known"))
    assert scores.caught == share(placed[truth == 6], "unfamiliar")


def test_audit_lists_flipped_labels_first_also_among_equal_rows(fedsom_cli):
    rows, labels = families(1000, 1)
    rows[0], labels[0] = rows[-1], labels[-1]
    atlas = fit(rows, flip(labels, 20))
    suspects = atlas.audit()
    assert sorted(suspects.id) == list(range(20))
    assert suspects.suggested.tolist() == labels[suspects.id].tolist()
    assert suspects.confidence.is_monotonic_decreasing
    atlas.save("map.fsom")
    assert fedsom_cli("audit", "map.fsom", "-o", "suspects.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("suspects.csv"), suspects, check_dtype=False, atol=1e-5)
    assert len(json.loads(fedsom_cli("audit", "map.fsom", "--json")[1])["suspects"]) == 20
    assert fit(rows, labels).audit().empty
    with pytest.raises(FedsomError, match="no labels"):
        fit(rows).audit()


def test_own_rows_do_not_cost_a_partners_family():
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0, 0, 0], [9, 0, 0, 0], [0, 3.5, 0, 0], [0, 0, 0, 12]])
    labels = rng.integers(3, size=1800)
    rows = centres[labels] + rng.normal(size=(1800, 4))
    atlas = Atlas(encoder=None, keep_rows=False, noise=False).fit(rows, labels)
    partners = centres[2] + rng.normal(size=(500, 4))
    before = (atlas.place(partners).label == 2).mean()
    atlas.add(rows[labels < 2], labels[labels < 2]).add(centres[3] + rng.normal(size=(50, 4)), [3] * 50)
    assert (atlas.place(partners).label == 2).mean() >= before > 0.85
    assert (atlas.place(centres[3] + rng.normal(size=(100, 4))).label == 3).mean() > 0.95


def test_the_share_of_unseen_set_items_is_reported():
    imports = [[f"call{(number + step) % 7}" for step in range(2 + number % 3)] for number in range(60)]
    atlas = Atlas().fit(pd.DataFrame({"imports": imports, "size": np.arange(60) % 11 / 3}))
    new = pd.DataFrame({"imports": [["call1", "call2"], ["call1", "novel"]], "size": [1.0, 1.0]})
    assert atlas.place(new).unseen_items.tolist() == [0, 0.5]
    assert "never seen: 25.0%" in str(atlas.triage(new))
