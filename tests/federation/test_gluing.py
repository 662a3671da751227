import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import fedsom
from fedsom import Atlas, FedsomError, glue


@pytest.fixture(scope="module")
def pair(tables):
    first = Atlas("pca", shape=(6, 6)).fit(tables["A"], "family")
    return first, Atlas(shape=(4, 7), like=first).fit(tables["B"], "family")


def test_a_region_that_both_have_seen_lands_on_the_same_nodes(pair, tables):
    glued = glue(*pair, names=["A", "B"], shape=(6, 6), n_clusters=4)
    family = np.concatenate([table.family for table in tables.values()])
    assert adjusted_rand_score(family, glued.clusters_) > 0.99
    from_a, from_b = np.split(glued.nodes_, [400])
    assert np.isin(from_a[tables["A"].family == "qakbot"], from_b).mean() > 0.95
    assert not np.isin(from_a[tables["A"].family == "emotet"], from_b).any()
    state = glued.state_
    np.testing.assert_allclose(state.stats.counts, np.bincount(glued.nodes_, minlength=36))
    np.testing.assert_array_equal(state.site_counts.counts.toarray().T[0], np.bincount(from_a, minlength=36))


def test_a_path_crosses_from_one_maps_rows_to_the_others(pair, tables):
    steps = glue(pair).path("label:emotet", "label:zeus").steps
    assert steps[0].id in set(tables["A"].sha256)
    assert steps[-1].id in set(tables["B"].sha256)


def test_row_numbers_go_on_from_one_map_to_the_next():
    rows = np.random.default_rng(0).normal(size=(90, 3))
    first = Atlas(shape=(3, 3)).fit(rows[:50])
    assert glue(first, Atlas(like=first).fit(rows[50:])).assignments().id.tolist() == list(range(90))


@pytest.mark.parametrize("keep_rows", [False, True])
def test_a_map_without_rows_can_be_glued_and_saved(federated, samples, tmp_path, keep_rows):
    federated[0].save(tmp_path / "both.fsom")
    Atlas(like=federated[0], keep_rows=keep_rows, noise=keep_rows).fit(samples(300, 5, [0]), "family").save(
        tmp_path / "late.fsom"
    )
    glue(tmp_path / "both.fsom", tmp_path / "late.fsom").save(tmp_path / "glued.fsom")
    glued, new = fedsom.load(tmp_path / "glued.fsom"), samples(300, 6)
    sites = glued.state_.site_counts
    assert dict(zip(sites.levels, sites.counts.sum(axis=0).round(), strict=True)) == {"A": 400, "B": 600, "late": 300}
    assert (glued.state_.reference is not None) == keep_rows
    assert (glued.place(new).label == new.family).mean() > 0.95


def test_maps_of_other_spaces_are_refused_with_the_reason(pair, tables):
    table = tables["A"]
    others = {
        "only one has the features 'size'": Atlas("pca").fit(table.drop(columns="size"), "family"),
        "scaled differently": Atlas("pca").fit(table.assign(size=table["size"] * 2), "family"),
        "one uses none, the other pca": Atlas(None).fit(table, "family"),
        "each has its own pca": Atlas("pca", encoder_options={"n_components": 2}).fit(table, "family"),
        "measure distance differently": Atlas(like=pair[0], map_options={"metric": "cosine"}).fit(table),
    }
    for reason, other in others.items():
        with pytest.raises(FedsomError, match=f"{reason}.*--like"):
            glue(pair[0], other)
    with pytest.raises(FedsomError, match="two or more"):
        glue(pair[0])
    with pytest.raises(FedsomError, match="are the same map"):
        glue(pair[0], pair[0])
