"""Tables that do not fit in memory, here by a limit of 4,000 rows."""

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from fedsom import Atlas, FedsomError, read_table
from fedsom.base import container
from fedsom.fitting import streaming
from fedsom.integrations.cluster import read_on
from fedsom.model import index_parts
from fedsom.tables import scan as survey

FULL = {"shape": (6, 6), "map_options": {"full_passes": True, "n_epochs": 4, "init": np.eye(36, 9)}}


@pytest.fixture
def files(tmp_path, new_samples):
    frame = new_samples(12_000).sort_values("family")
    frame.iloc[7777, -1] = "one of a kind"
    for part in range(3):
        frame[4000 * part : 4000 * (part + 1)].to_parquet(tmp_path / f"{part}.parquet")
    return sorted(tmp_path.iterdir()), frame


def test_every_row_is_kept(files, monkeypatch):
    paths, frame = files
    whole = Atlas().fit(paths, "family")
    monkeypatch.setattr(survey, "MAX_ROWS", 4000)
    atlas = Atlas(shape=whole.overview().shape).fit(paths, "family")
    reference, assigned = atlas.state_.reference, atlas.assignments()
    assert len(reference) == 12_000
    assert assigned.id.tolist() == frame.sha256.tolist()
    assert (np.bincount(assigned.node, minlength=len(atlas.state_.clusters)) == atlas.state_.stats.counts).all()
    assert set(reference.nodes) == set(assigned.node)
    assert (reference.metadata.id_values() == frame.sha256.to_numpy()[reference.metadata.positions]).all()
    assert atlas.path("label:one of a kind", "cluster:0").steps[0].id == frame.sha256.iloc[7777]
    assert atlas.state_.label_counts.counts.sum() == 12_000
    assert atlas.evaluate(paths).quantization_error < 1.05 * whole.evaluate(paths).quantization_error


@pytest.mark.parametrize("most_rows", [2000, 20_000])
def test_a_filter_leaves_row_numbers_as_they_are_in_the_files(files, monkeypatch, most_rows):
    monkeypatch.setattr(survey, "MAX_ROWS", most_rows)
    table = read_table(files[0], drop="sha256", where={"family": ["dropper", "miner"], "packer": "none"})
    atlas, frame = Atlas().fit(table), files[1]
    expected = np.flatnonzero(frame.family.isin(["dropper", "miner"]) & (frame.packer == "none"))
    assert atlas.assignments().id.tolist() == atlas.place(table).id.tolist() == expected.tolist()
    assert set(atlas.state_.reference.metadata.positions) <= set(expected)


def test_full_passes_over_files_equal_those_in_memory(files, monkeypatch):
    expected = Atlas(**FULL).fit(files[1], "family").state_.node_map.weights
    monkeypatch.setattr(survey, "MAX_ROWS", 4000)
    np.testing.assert_allclose(Atlas(**FULL).fit(files[0], "family").state_.node_map.weights, expected, atol=1e-4)


def test_a_cluster_gives_the_same_atlas_although_a_worker_dies(files, monkeypatch):
    monkeypatch.setattr(survey, "MAX_ROWS", 4000)
    table = read_table(files[0], label="family")
    expected = Atlas(**FULL).fit(table)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, worker_dashboard_address="127.0.0.1:0") as cluster, Client(cluster) as client:
        submit, submitted = client.submit, []

        def submit_and_kill(*arguments, **keywords):
            submitted.append(submit(*arguments, **keywords))
            if len(submitted) == 6:
                cluster.workers[0].process.process._process.kill()
            return submitted[-1]

        monkeypatch.setattr(client, "submit", submit_and_kill)
        with read_on(client, table) as remote:
            atlas = Atlas(**FULL).fit(remote)
    assert len(submitted) > 12
    np.testing.assert_allclose(atlas.state_.node_map.weights, expected.state_.node_map.weights, atol=1e-5)
    pd.testing.assert_frame_equal(atlas.assignments(), expected.assignments())


def test_a_cluster_needs_files(samples):
    with pytest.raises(FedsomError, match="reads files"), read_on("unused", read_table(samples)):
        pass


def test_answers_cover_every_row_although_copies_lie_in_different_parts(files, monkeypatch, tmp_path):
    paths, frame = files
    copies = frame[::40].assign(sha256=lambda rows: rows.sha256.str[::-1])
    copies.to_parquet(tmp_path / "copies.parquet")
    paths = [*paths, tmp_path / "copies.parquet"]
    whole = Atlas(**FULL).fit(paths, "family")
    monkeypatch.setattr(survey, "MAX_ROWS", 4000)
    monkeypatch.setattr(streaming, "PART_ROWS", 3000)
    monkeypatch.setattr(index_parts, "_MERGED_ROWS", 100)
    monkeypatch.setattr(container, "MAPPED_FILE_BYTES", 1000)
    atlas = Atlas(**FULL).fit(paths, "family")
    assert len(atlas.state_.reference.rows.parts) > 2
    assert len(atlas.state_.reference.rows) == 12_000
    asked = frame[::1000].drop(columns="family")
    columns = ["query", "id", "label", "copies"]
    pd.testing.assert_frame_equal(atlas.neighbors(asked)[columns], whole.neighbors(asked)[columns])
    assert set(atlas.place(asked).verdict) == {"duplicate"}
    assert atlas.explain("label:miner").n_rows == whole.explain("label:miner").n_rows
    assert len(atlas.add(paths).nodes_) == 12_300
