"""The same visits in Chromium and in Firefox, to the page as a file and as the service shows it."""

import numpy as np
import pytest

PHONE = (360, 640)


@pytest.fixture(scope="module")
def folder(sample_atlas, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browsers")
    sample_atlas.save(folder / "map.fsom")
    sample_atlas.report(folder / "map.html")
    return folder


@pytest.fixture(scope="module")
def service(serve, folder):
    return serve(folder / "map.fsom")


@pytest.fixture(params=["file", "service"])
def address(request, folder):
    return (folder / "map.html").as_uri() if request.param == "file" else request.getfixturevalue("service")


def test_back_retraces_a_family_a_node_and_a_cluster(tab, address, sample_atlas, samples):
    node = np.bincount(sample_atlas.nodes_[samples["family"] == "banker"]).argmax()
    cluster = sample_atlas.state_.clusters[node]
    tab.open(address)
    tab.press("#legend button", "banker")
    tab.wait_for_title("banker")
    tab.press_node(node)
    tab.wait_for_title(f"Node {node}")
    tab.press("#panel .actions button", "Cluster")
    tab.wait_for_title(f"Cluster {cluster}")
    for title in (f"Node {node}", "banker", "4 clusters"):
        tab.go_back()
        tab.wait_for_title(title)


def test_a_search_finds_a_row_and_a_second_node_gives_its_path(tab, address, sample_atlas, samples):
    start = sample_atlas.nodes_[599]
    end = sample_atlas.nodes_[samples["family"] != samples["family"][599]][0]
    tab.open(address)
    tab.press("#search")
    tab.type(samples["sha256"][599][:10] + "\n")
    tab.wait_for_title(f"Node {start}")
    assert tab.text("#panel .card .id") == samples["sha256"][599]
    tab.press("#panel button", "Path from here")
    tab.press_node(end)
    tab.wait_for_title(f"Node {start} \N{RIGHTWARDS ARROW} node {end}")
    ids = tab.evaluate("[...document.querySelectorAll('#panel .step .id')].map((id) => id.textContent)")
    assert ids == [step.id for step in sample_atlas.path(f"node:{start}", f"node:{end}").steps]


def test_on_a_phone_a_tap_shows_the_title_and_the_value(tab, address, sample_atlas, samples):
    node = np.bincount(sample_atlas.nodes_).argmax()
    tab.open(address, "color=column:x1", PHONE)
    tab.press_node(node, touch=True)
    tab.wait_for_title(f"Node {node}")
    assert tab.is_on_screen("#panel h2")
    assert tab.is_on_screen("#panel .value")
    mean = samples["x1"][sample_atlas.nodes_ == node].mean()
    assert float(tab.text("#panel .value b")) == pytest.approx(mean, rel=1e-3)

    tab.press("#panel .top button", touch=True)
    tab.press("#panel button[aria-label='Cluster 3']", touch=True)
    tab.wait_for_title("Cluster 3")
    assert tab.is_on_screen("#panel h2")
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE[0]


def test_a_table_that_is_given_to_the_served_page_lands_with_its_reasons(
    tab, service, sample_atlas, new_samples, folder
):
    stranger = new_samples(1, seed=5, families=["wiper"])
    stranger.to_csv(folder / "stranger.csv", index=False)
    placed = sample_atlas.place(stranger).iloc[0]
    tab.open(service)
    tab.choose_file(folder / "stranger.csv")
    tab.wait_for_title(f"Node {placed['node']}")
    card = tab.text("#panel .card")
    assert "unfamiliar" in card
    assert all(known in card for known in sample_atlas.neighbors(stranger, 3)["id"])
    assert tab.text("#panel .card .shift .name") in ("x0", "x1", "x2", "x3")
    tab.press("#panel .card dd button")
    tab.wait_for(f"document.querySelector('#panel .card .id')?.textContent === '{placed['nearest_id']}'")
