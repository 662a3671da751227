"""Features that work singly can fail in pairs, so each trial draws one of everything."""

import numpy as np
import pandas as pd
import pytest

from fedsom import Atlas, load, read_table
from fedsom.fitting import streaming
from fedsom.tables import scan

N_TRIALS = 30
LABEL_TYPES = {
    "text": lambda codes: pd.Series([f"family {code}" for code in codes]),
    "int": lambda codes: pd.Series(codes + 10),
    "float": lambda codes: pd.Series(codes + 0.5),
    "bool": lambda codes: pd.Series(codes == 0),
    "int with blanks": lambda codes: pd.Series(codes, dtype="Int64").mask(np.arange(len(codes)) % 10 == 9),
}


def make_rows(n_rows, seed, label_type):
    rng = np.random.default_rng(seed)
    family = rng.integers(3, size=n_rows)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 5)) + 9 * np.eye(5)[family]).add_prefix("x")
    frame["packer"] = rng.choice(["upx", "none"], n_rows)
    frame["sha256"] = [rng.bytes(16).hex() for _ in family]
    return frame, LABEL_TYPES[label_type](family)


@pytest.mark.parametrize("trial", range(N_TRIALS))
def test_a_drawn_combination_names_new_rows_and_survives_its_file(trial, tmp_path, monkeypatch):
    rng = np.random.default_rng(trial)
    keep_rows, is_streamed, has_sites, adds, saves_first = (rng.random(5) < [0.7, 0.5, 0.3, 0.6, 0.5]).tolist()
    encoder = str(rng.choice(["none", "pca", "umap", "spml", "neural"] if keep_rows else ["none", "pca"]))
    label_type = str(rng.choice(list(LABEL_TYPES)))
    frame, labels = make_rows(900, trial, label_type)
    table = frame
    if is_streamed:
        monkeypatch.setattr(scan, "MAX_ROWS", 600)
        monkeypatch.setattr(streaming, "PART_ROWS", 400)
        files = [tmp_path / f"{part}.parquet" for part in range(3)]
        for part, file in enumerate(files):
            frame[300 * part : 300 * (part + 1)].to_parquet(file)
        table = read_table(files)
    options = {"n_sites": 2 if has_sites else None, "encoder_options": {"n_steps": 60} if encoder == "neural" else None}
    options |= {} if keep_rows else {"keep_rows": False, "noise": False}
    atlas = Atlas(encoder, shape=(6, 6), n_clusters=3, **options).fit(table, labels)
    assert atlas.assignments().id.tolist() == frame.sha256.tolist()

    if saves_first:
        atlas.save(tmp_path / "m.fsom")
        atlas = load(tmp_path / "m.fsom")
    if adds:
        week, week_labels = make_rows(60, trial + 1000, label_type)
        atlas.add(week, week_labels)
        assert set(atlas.place(week).verdict) == {"duplicate"}
    new, truth = make_rows(60, trial + 2000, label_type)
    placed = atlas.place(new)
    labelled = truth.notna()
    assert (placed.label == truth)[labelled].fillna(False).mean() > 0.9
    assert type(placed.label.dropna().tolist()[0]) is type(truth.dropna().tolist()[0])

    atlas.save(tmp_path / "m.fsom")
    loaded = load(tmp_path / "m.fsom")
    pd.testing.assert_frame_equal(loaded.place(new), placed)
    assert loaded.overview().n_kept_rows == 900 * keep_rows + 60 * adds
    assert loaded.get_params() == atlas.get_params()
