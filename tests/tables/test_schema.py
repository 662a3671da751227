from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from fedsom import FedsomError, read_table
from fedsom.base.matrices import dense, stack
from fedsom.tables.chunk import Chunk
from fedsom.tables.profile import LOG1P, PLAIN, Profile
from fedsom.tables.readers import delimited
from fedsom.tables.roles import make_schema
from fedsom.tables.scan import infer_roles

RNG = np.random.default_rng(0)


def fitted(source, **options):
    found, options = infer_roles(read_table(source, **options))
    schema = make_schema(found.profile, options)
    return schema, stack([schema.transform(piece.chunk) for piece in found.pieces]), found.notes


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_profiles_add_up_to_numpys_moments(form):
    values = RNG.poisson(0.7, (500, 3)) * [1, -2.5, 1] + [0, 0, 1e9]
    values[::50, 0], values[7, 1] = np.nan, np.inf
    profile = reduce(add, (Profile.of(Chunk(("a", "b", "c"), form(part))) for part in np.array_split(values, 7)))
    values[7, 1] = np.nan
    for of, expected in ((PLAIN, values), (LOG1P, np.sign(values) * np.log1p(np.abs(values)))):
        mean, deviation = profile.numbers.moments(of, profile.n_numbers)
        np.testing.assert_allclose([mean, deviation], [np.nanmean(expected, 0), np.nanstd(expected, 0)], 1e-5, 1e-5)
    assert (profile.numbers.blank.tolist(), profile.numbers.words.tolist()) == ([10, 0, 0], [0, 1, 0])
    assert profile.numbers.whole.tolist() == [True, False, True]


def test_scaling_by_hand():
    counts = np.exp(RNG.normal(3, 2, 400)).astype(int)
    frame = pd.DataFrame({"bell": RNG.normal(1e6, 3, 400), "counts": counts, "rare": np.arange(400) == 5, "same": 7.5})
    _, rows, _ = fitted(frame)
    expected = [stats.zscore(frame.bell), stats.zscore(np.log1p(counts)), (frame.rare - 1 / 400) / 0.5, np.zeros(400)]
    np.testing.assert_allclose(rows, np.transpose(expected), atol=1e-4)


def test_a_continuous_columns_unit_changes_nothing():
    frame = pd.DataFrame({"tail": np.exp(RNG.normal(0, 2, 500)), "bell": RNG.normal(size=500)})
    schema, rows, _ = fitted(frame)
    assert schema.scaler.unit[0] > 0
    assert rows[:, 0].std() == pytest.approx(1, abs=0.1)
    for factor in (1e-6, 1e6):
        np.testing.assert_allclose(fitted(frame * factor)[1], rows, atol=1e-4)


def test_pixels_keep_their_relative_scale_unless_a_column_stands_out():
    pixels = RNG.integers(0, 256, (200, 30)) * (RNG.random((200, 30)) < np.linspace(0.05, 1, 30))
    schema, rows, _ = fitted(pixels)
    np.testing.assert_allclose(rows * schema.scaler.spread[0], pixels, rtol=1e-5)
    assert not fitted(pixels * np.append(1000, np.ones(29)))[0].scaler.common


def test_sparse_rows_stay_sparse_at_the_same_distances():
    counts = RNG.poisson(0.05, (200, 20)) * RNG.integers(1, 50, (200, 20))
    kept, centred = fitted(sparse.csr_array(counts))[1], fitted(counts)[1]
    assert kept.nnz == np.count_nonzero(counts)
    np.testing.assert_allclose(dense(kept) - dense(kept)[0], centred - centred[0], atol=1e-5)


def test_original_units_come_back(samples):
    samples.loc[3, "size"] = np.nan
    schema, rows, _ = fitted(samples, label="family")
    np.testing.assert_allclose(schema.original(rows, np.arange(5)), samples.iloc[:, 1:6], rtol=1e-5, atol=1e-5)


def test_dirty_and_blank_cells_are_flagged():
    schema, rows, _ = fitted(
        pd.DataFrame({"js": ["0", "1", "2", "1(1)", "", "1"], "k": ["a", "?", "a", "b", "b", "a"]})
    )
    names = [feature.name for feature in schema.features]
    assert names == ["js", "js is blank", "js is not a number", "k = a", "k = b", "k = (blank)", "k = (other)"]
    assert rows[3].tolist() == [0, 0, 1, 0, 1, 0, 0]
    assert rows[4].tolist() == [0, 1, 0, 0, 1, 0, 0]


def test_ids_hashes_row_numbers_and_dates_are_never_features(samples):
    n = len(samples)
    samples = samples.assign(
        counter=RNG.permutation(n) + 1,
        record_id=RNG.choice(10**6, n, replace=False),
        seen=pd.date_range("2024-01-01", periods=n),
        day=pd.date_range("2024-01-01", periods=6).strftime("%d/%m/%Y").repeat(n // 6),
        comment=[f"file number {at}" for at in range(n)],
        getDeviceId=RNG.poisson(2, n),
    )
    schema = fitted(samples, label="family")[0]
    assert schema.id == "sha256"
    assert list(schema.left_out) == ["counter", "record_id", "seen", "day", "comment"]
    assert "getDeviceId" in schema.numbers
    assert "counter" in fitted(samples, numeric="counter")[0].numbers


def test_types_come_from_the_whole_column(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 100)
    monkeypatch.setattr(delimited, "_BLOCK_PER_COLUMN", 1)
    pd.DataFrame({"code": ["1", "2"] * 30 + ["x", "y"] * 40, "n": [1] * 139 + [2.5]}).to_csv(
        tmp_path / "t.csv", index=False
    )
    schema, rows, _ = fitted(tmp_path / "t.csv")
    assert schema.categories == {"code": ("x", "y", "1", "2")}
    assert rows[:, 1:].sum(axis=0).tolist() == [40, 40, 30, 30, 0]
    assert not schema.scaler.whole[0]


def test_label_siblings_are_annotations_and_leaks_are_named(samples):
    samples["group"] = np.where(samples.family < "c", "early", "late")
    samples["variant"] = samples.family + RNG.choice([".a", ".b"], len(samples))
    samples["family_code"] = samples.family.factorize()[0]
    schema, _, notes = fitted(
        samples.drop(columns="packer").assign(os=RNG.choice(["xp", "7"], 600, p=[0.7, 0.3])), label="family"
    )
    assert (schema.annotations, list(schema.categories)) == (("group", "variant"), ["os"])
    assert len(notes) == 1
    assert "predict the label alone: 'family_code'." in notes[0]


def test_the_papers_column_rules():
    frame = pd.DataFrame({"n": [1, 2, 2, 5], "x": [0, 1.5, 0, 3.5], "rare": [0, 0, 0, 0.5]})
    schema, rows, _ = fitted(frame, integers_as_categories=True, scale="nonzero", max_sparsity=0.6)
    assert (schema.numbers, schema.categories, list(schema.left_out)) == (("x",), {"n": ("2", "1", "5")}, ["rare"])
    assert rows[:, 0].tolist() == [0, -1, 0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "famly"}, "Did you mean 'family'"),
        ({"drop": ["x0,x1, x2", "x3", "size", "packer", "family"]}, "No column .* can be a feature"),
        ({"scale": "log"}, "scale must be one of"),
    ],
)
def test_wrong_options(samples, options, message):
    with pytest.raises(FedsomError, match=message):
        fitted(samples, **options)
