"""Sites that are online, with a plain function in place of the network."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fedsom
from fedsom import SOM, Atlas, FedsomError
from fedsom.atlas.sites import coordinate
from fedsom.base.archive import from_bytes, to_bytes
from fedsom.encoders import NeuralEncoder
from fedsom.encoders.neural.training import train_across
from fedsom.encoders.neural.weights import initial_weights
from fedsom.federation.tasks import AddUp, Reply, Request, Site
from fedsom.som.stats import NodeStats
from fedsom.tables import scan

EXACT = {"site_options": {"strategy": "exact"}, "map_options": {"n_epochs": 4}}


def sites_of(tables, **settings):
    return {
        f"at {n}": Site(n, fedsom.read_table(table, label="family"), **{"noise": False} | settings)
        for n, table in tables.items()
    }


def run(sites, quorum=None, meddle=lambda replies: replies, **options):
    def exchange(request, addresses):
        return meddle({address: sites[address].answer(request) for address in addresses})

    return coordinate(exchange, list(sites), Atlas(**{"shape": (5, 5), "n_clusters": 4} | options), quorum)


def test_online_sites_make_the_atlas_that_files_make(tables, federated):
    assert to_bytes(run(sites_of(tables, share_labels=True)).state_) == to_bytes(federated[0].state_)


@pytest.mark.parametrize("streamed", [False, True])
def test_the_exact_strategy_is_pooled_training_from_the_same_start(tables, tmp_path, monkeypatch, streamed):
    files = {name: [tmp_path / f"{name}{half}.csv" for half in range(2)] for name in tables}
    for name, paths in files.items():
        for half, path in enumerate(paths):
            tables[name][half::2].to_csv(path, index=False)
    if streamed:
        monkeypatch.setattr(scan, "MAX_ROWS", 350)
    sites = sites_of(files, allow=("exact",))
    state = run(sites, **EXACT).state_
    start = run(sites, **EXACT | {"map_options": {"n_epochs": 0}}).state_.node_map.weights
    rows = state.pipeline.schema.transform(next(fedsom.read_table(pd.concat(tables.values())).chunks()))
    pooled = SOM((5, 5), init=start, n_epochs=4, full_passes=True).fit(rows)
    np.testing.assert_allclose(state.node_map.weights, pooled.weights_, atol=1e-5)


@pytest.mark.parametrize(("options", "opt_in"), [(EXACT, "exact"), ({"encoder": "neural"}, "neural")])
def test_a_site_that_has_not_opted_in_shares_nothing_at_all(tables, options, opt_in):
    sites, heard = sites_of(tables, allow=(opt_in,)), []
    sites["at B"] = replace(sites["at B"], allow=())
    with pytest.raises(FedsomError, match=f"Site 'B' is left out: it has not opted in to '{opt_in}'"):
        run(sites, meddle=lambda replies: heard.append(replies["at B"]) or replies, **options)
    assert [type(from_bytes(Reply, reply, "").content) for reply in heard] == [str]


def test_an_exact_round_is_refused_even_if_it_was_not_announced(tables, federated):
    state = federated[0].state_
    reply = sites_of(tables)["at A"].answer(
        to_bytes(Request(AddUp(state.pipeline, state.node_map.weights, "euclidean")))
    )
    assert "not opted in" in from_bytes(Reply, reply, "").content


def test_sites_train_the_network_that_they_would_in_one_process(tables):
    pytest.importorskip("torch")
    options = {"n_rounds": 2, "n_steps": 10, "width": 16, "n_components": 4, "tandem": (3, 3), "attraction": 2}
    state = run(sites_of(tables, allow=("neural",)), encoder="neural", encoder_options=options).state_
    schema, means = state.pipeline.schema, state.prototypes.rows
    settings = NeuralEncoder(**options, random_state=0).settings()
    start = initial_weights(settings, schema.width, list(schema.category_ranges.values()), landmarks=means)
    parts = [schema.transform(next(fedsom.read_table(table).chunks())) for table in tables.values()]
    expected = train_across(start, parts, landmarks=means).model.transform(parts[0])
    np.testing.assert_allclose(state.pipeline.encode(parts[0]), expected, atol=1e-4)
    assert not np.allclose(start.model.transform(parts[0]), expected, atol=1e-2)


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        (lambda reply: None, "did not answer in time"),
        (lambda reply: "unavailable", "unavailable"),
        (lambda reply: reply[:-40], "damaged"),
        (lambda reply: to_bytes(Reply("B", NodeStats(np.ones(2), np.ones((2, 2)), np.ones(2)))), "another request"),
        (lambda reply: to_bytes(replace(from_bytes(Reply, reply, ""), site="Z")), "another name"),
    ],
)
def test_a_site_that_fails_midway_is_named_and_a_quorum_goes_on(tables, fault, problem):
    def meddle(replies):
        if type(from_bytes(Reply, replies["at B"], "").content).__name__ == "Summary":
            replies["at B"] = fault(replies["at B"])
        return {address: reply for address, reply in replies.items() if reply is not None}

    with pytest.raises(FedsomError, match=f"Site 'B' is left out: .*{problem}"):
        run(sites_of(tables), meddle=meddle)
    assert run(sites_of(tables), quorum=1, meddle=meddle).state_.site_counts.levels == ("A",)


def test_the_text_of_an_error_stays_at_the_site(tables, caplog):
    sites = sites_of(tables | {"B": tables["B"].rename(columns={"family": "private-name"})})
    with pytest.raises(FedsomError, match="Site 'B' is left out: it met an error") as caught:
        run(sites)
    assert "private-name" in caplog.text
    assert "private-name" not in str(caught.value)


def test_two_sites_of_one_name_are_refused(tables):
    sites = {address: replace(site, name="lab") for address, site in sites_of(tables).items()}
    with pytest.raises(FedsomError, match="Site 'lab' reports more than once: 'at A', 'at B'"):
        run(sites)
