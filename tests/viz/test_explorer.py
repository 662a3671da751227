"""The page in a real browser, against what the atlas itself answers."""

import csv
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from fedsom import Atlas, read_table
from fedsom.base.display import shown
from fedsom.neighbors import routes
from fedsom.viz import explanations, row_lists

MARKUP = "</script><img src=x onerror=alert(1)>"
FAMILIES = np.array(["emotet", MARKUP, "$x^$", "=cmd|calc"])


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    family = rng.choice(4, n_rows, p=[0.4, 0.3, 0.2, 0.1])
    return pd.DataFrame(
        {
            "sha": [rng.bytes(16).hex() for _ in family],
            "size": rng.poisson(4 + 6 * family),
            "<b>depth</b>": rng.poisson(3 + 9 * (family % 2)),
            "imports": rng.binomial(30, 0.2 + 0.15 * (family > 1)),
            "packer": np.where(rng.random(n_rows) < 0.2 + 0.2 * family, "upx", "none"),
            "family": FAMILIES[family],
        }
    )


@pytest.fixture(scope="module")
def frame():
    return table(600, 0).drop_duplicates(["size", "<b>depth</b>", "imports", "packer"], ignore_index=True)


@pytest.fixture(scope="module")
def atlas(frame):
    return Atlas(shape=(7, 9), n_clusters=4).fit(frame, y="family", ids="sha")


@pytest.fixture(scope="module")
def new():
    rows = table(60, 1)
    rows.loc[:11, "imports"] += 400
    return rows


@pytest.fixture(autouse=True)
def few_other_cuts(monkeypatch):
    """Most pages here are written only to be opened once."""
    monkeypatch.setattr(explanations, "WORK_FOR_OTHER_CUTS", 10**7)


@pytest.fixture(scope="module")
def report(atlas, new, tmp_path_factory):
    path = tmp_path_factory.mktemp("explorer") / "map.html"
    atlas.report(path, new=new, title=MARKUP)
    return path


def click_node(page, node, shift=False):
    x, y = page.evaluate(
        "(node) => { const p = new DOMPoint(...centreOf(node)).matrixTransform($('map').getScreenCTM());"
        " return [p.x, p.y]; }",
        int(node),
    )
    page.locator("body").click(position={"x": x, "y": y}, modifiers=["Shift"] * shift)


def title(page):
    return page.inner_text("#panel h2")


def download(page):
    return named_download(page)[1]


def named_download(page):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download CSV").first.click()
    with started.value.path().open(newline="") as file:
        return started.value.suggested_filename, list(csv.DictReader(file))


def settle(page):
    page.locator("#panel:not([aria-busy=true])").wait_for()


def show(page, **choice):
    page.evaluate("(choice) => choose(choice)", choice)
    settle(page)


def type_search(page, text):
    page.fill("#search", text)
    settle(page)


def find(page, text):
    type_search(page, text)
    page.keyboard.press("Enter")
    page.wait_for_function("() => $('search').value === ''")
    settle(page)


def difference_lines(page):
    """Each line's name, its two values and its AUC."""
    return page.evaluate(
        """() => [...document.querySelectorAll("#panel .line.difference:not(.head)")].map((line) =>
          [line.querySelector(".name"), ...line.querySelectorAll(".right")].map((cell) => cell.textContent))"""
    )


def assert_as_explained(page, explanation):
    lines = difference_lines(page)
    assert len(lines) == min(6, len(explanation.differences)) > 0
    for (name, *values, auc), difference in zip(lines, explanation.differences, strict=False):
        assert (name, auc) == (difference.column, f"{difference.auc:.2f}")
        for text, value in zip(values, (difference.inside, difference.outside), strict=True):
            if text.endswith("%"):
                assert float(text.strip("<>%")) == pytest.approx(100 * value, abs=1 if text[0] in "<>" else 0.5)
            else:
                assert text == shown(value)


def test_a_click_shows_a_nodes_labels_and_members(visit, report, atlas, frame):
    page, node = visit(report), np.bincount(atlas.nodes_).argmax()
    click_node(page, node)
    rows = frame[atlas.nodes_ == node]
    assert title(page) == f"Node {node}"
    assert f"{len(rows)} rows" in page.inner_text("#panel p")
    assert set(page.locator("#panel button.level .clip").all_text_contents()) == set(rows["family"])
    assert sorted(line["id"] for line in download(page)) == sorted(rows["sha"])


def test_every_cluster_of_several_cuts_has_the_values_of_explain(visit, report, atlas):
    page = visit(report)
    page.locator("#map .tag", has_text="1").first.click()
    assert title(page) == "Cluster 1"
    for count in (2, 4, 9):
        recut = Atlas.of(atlas.state_).cut(count)
        for cluster in range(count):
            show(page, k=count, cluster=cluster)
            assert_as_explained(page, recut.explain(f"cluster:{cluster}"))
        stability = recut.state_.hierarchy.stability(recut.state_.clusters)[cluster]
        assert f"Stability {stability:.2f}" in page.inner_text("#panel")


def test_estimates_agree_with_the_table_and_say_that_they_are_estimates(visit, report, atlas, frame):
    page = visit(report)
    page.evaluate("data.explanations = {}")
    show(page, cluster=1)
    inside = atlas.clusters_ == 1
    values = {name: frame[name] for name in ("size", "<b>depth</b>", "imports")}
    values |= {f"packer = {level}": frame["packer"] == level for level in ("upx", "none")}
    aucs = {name: roc_auc_score(inside, column) for name, column in values.items()}
    lines = difference_lines(page)
    assert len(lines) >= 3
    assert "estimated" in page.inner_text("#panel")
    for name, here, rest, auc in lines:
        assert float(auc) == pytest.approx(aucs[name], abs=0.0051)
        medians = [values[name][side].astype(float).quantile(0.5, "lower") for side in (inside, ~inside)]
        if "=" not in name and medians[0] != medians[1]:
            assert [float(here), float(rest)] == medians
    assert abs(aucs[lines[0][0]] - 0.5) == pytest.approx(max(abs(auc - 0.5) for auc in aucs.values()))


def test_large_close_numbers_get_enough_digits_to_differ(visit, tmp_path):
    rng = np.random.default_rng(0)
    offsets = np.repeat([0, 9000], 200) + rng.integers(1000, size=400)
    frame = pd.DataFrame({"address": 4_700_000_000 + offsets, "ratio": 5 + offsets / 1e8})
    Atlas(shape=(3, 3), n_clusters=2).fit(read_table(frame, numeric=["address"])).report(tmp_path / "map.html")
    page = visit(tmp_path / "map.html")
    for name in ("address", "ratio"):
        sides = page.evaluate("(name) => typicalTexts(columnNamed(name), clusterMembers(), data.columns.sizes)", name)
        assert sides[0] != sides[1]
        assert "~" not in "".join(sides)
    show(page, cluster=0)
    assert all(here != rest for _, here, rest, _ in difference_lines(page))


def test_the_slider_gives_the_atlas_own_cuts_and_keeps_the_choice(visit, report, atlas):
    page = visit(report, "cluster=0")
    page.locator("#cut").fill("8")
    finer, nodes = atlas.state_.hierarchy.cut(9), atlas.nodes_
    assert title(page) == f"Cluster {finer[atlas.state_.clusters == 0].min()}"
    page.keyboard.press("Escape")
    assert title(page) == "9 clusters"
    counts = page.locator("#panel button.cluster > .right:not(.soft)").all_text_contents()
    assert [*map(int, counts)] == np.bincount(finer[nodes]).tolist()


def test_two_clicks_give_the_path_of_the_command(visit, report, atlas):
    page, (a, b) = visit(report), np.unique(atlas.nodes_)[[0, -1]]
    click_node(page, a)
    click_node(page, b, shift=True)
    steps = atlas.path(f"node:{a}", f"node:{b}").steps
    assert len(steps) > 3
    assert page.locator("#panel .step .id").all_text_contents() == [step.id for step in steps]
    for line, step in list(zip(page.locator("#panel .step").all(), steps, strict=True))[1:]:
        assert f"hop {step.distance:.2f}" in line.text_content()
        assert line.locator(".shift .link").all_text_contents()[0] == step.shifts[0].column
    name, lines = named_download(page)
    assert name == f"path-node-{a}-to-node-{b}.csv"
    assert [line["id"] for line in lines] == [step.id for step in steps]


@pytest.mark.parametrize("all_pairs", [1100, 20])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_paths_equal_the_command_even_among_ties_and_on_large_maps(visit, tmp_path, monkeypatch, layout, all_pairs):
    monkeypatch.setattr(routes, "ALL_PAIRS", all_pairs)
    monkeypatch.setattr(routes, "_N_CANDIDATES", 4)
    rng = np.random.default_rng(0)
    rows = (rng.random((900, 10)) < 0.3).astype(np.float32)
    atlas = Atlas(encoder=None, shape=(8, 9)).fit(layout(rows), y=rng.integers(3, size=900))
    atlas.report(tmp_path / "map.html")
    pairs = [rng.choice(np.unique(atlas.nodes_), 2, replace=False).tolist() for _ in range(60)]
    found = visit(tmp_path / "map.html").evaluate(
        "(pairs) => pairs.map((ends) => source().path(...ends).steps.map(({ row }) => idAt(data.members, row)))", pairs
    )
    assert found == [[str(step.id) for step in atlas.path(f"node:{a}", f"node:{b}").steps] for a, b in pairs]
    assert max(map(len, found)) > 3


def test_a_path_to_an_empty_node_is_refused_for_that_reason(visit, tmp_path):
    atlas = Atlas(shape=(1, 9)).fit(np.repeat([[0.0, 0], [9, 9]], 5, axis=0))
    atlas.report(tmp_path / "map.html")
    empty = np.setdiff1d(range(9), atlas.nodes_)[0]
    page = visit(tmp_path / "map.html", f"node={atlas.nodes_[0]}&to={empty}")
    assert f"node {empty} is empty" in page.inner_text("#panel")


def test_search_finds_ids_labels_and_columns(visit, report, atlas, frame):
    page = visit(report)
    page.keyboard.press("/")
    page.keyboard.type(frame["sha"][17][:9].upper() + "\n")
    assert page.text_content("#panel .card .id") == frame["sha"][17]
    assert title(page) == f"Node {atlas.nodes_[17]}"
    find(page, "label:motet")
    assert title(page) == "emotet"
    assert len(download(page)) == (frame["family"] == "emotet").sum()
    find(page, "impor")
    assert page.inner_text("#legend h3") == "Mean of imports"
    find(page, "cluster 3")
    assert title(page) == "Cluster 3"
    type_search(page, "no such thing")
    assert page.inner_text("#found") == "Nothing found."


def test_a_page_past_its_limit_says_so_in_each_search_and_download(visit, atlas, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(row_lists, "MAX_ID_BYTES", 32 * 150)
    atlas.report(tmp_path / "map.html")
    page = visit(tmp_path / "map.html", "cluster=0")
    name, lines = named_download(page)
    assert name == f"cluster-0-partial-{len(lines)}-of-{(atlas.clusters_ == 0).sum()}.csv"
    unlisted = set(frame["sha"][atlas.clusters_ == 0]) - {line["id"] for line in lines}
    for wanted in (min(unlisted), lines[0]["id"][:2]):
        type_search(page, wanted)
        assert f"of {len(frame)} rows" in page.inner_text("#found")
        assert "Nothing found" not in page.inner_text("#found")


def test_an_isolated_label_is_named_by_the_panel_and_by_the_file(visit, report, atlas, frame):
    is_emotet = frame["family"] == "emotet"
    cluster = np.bincount(atlas.clusters_[is_emotet]).argmax()
    page = visit(report, f"only=emotet&cluster={cluster}")
    name, lines = named_download(page)
    assert name == f"cluster-{cluster}-only-emotet.csv"
    assert len(lines) == (is_emotet & (atlas.clusters_ == cluster)).sum()
    node = np.setdiff1d(atlas.nodes_, atlas.nodes_[is_emotet])[0]
    click_node(page, node)
    assert "No row here is emotet" in page.inner_text("#panel")
    page.get_by_role("button", name="Show all").click()
    assert len(download(page)) == (atlas.nodes_ == node).sum()


def test_blanks_can_be_isolated_and_kept_columns_do_not_take_the_maps_names(visit, frame, tmp_path):
    half = frame.assign(family=frame["family"].where(frame.index % 2 == 0), cluster=np.where(frame.index % 3, "p", "q"))
    table = read_table(
        half.drop(columns="cluster"), id="sha", drop="imports", labels=half[["sha", "cluster"]], label="family"
    )
    Atlas(shape=(4, 4)).fit(table).report(tmp_path / "map.html")
    page = visit(tmp_path / "map.html")
    page.locator("#legend").get_by_role("button", name="(blank)").click()
    assert title(page) == "(blank)"
    lines = download(page)
    assert {line["id"]: line["cluster_"] for line in lines} == dict(half[1::2][["sha", "cluster"]].to_numpy())
    assert all(line["cluster"].isdecimal() for line in lines)
    find(page, "imports")
    assert "imports is left out of the features" in page.inner_text("#notice")


def test_a_zoomed_map_scrolls_to_the_chosen_node(visit, report):
    page = visit(report)
    for _ in range(3):
        page.keyboard.press("+")
    find(page, "node 62")
    for key in ("Shift", *["ArrowUp"] * 5):
        page.keyboard.press(key)
        frame, chosen = (page.locator(name).bounding_box() for name in ("#frame", "#map .chosen"))
        for start, size in (("x", "width"), ("y", "height")):
            assert frame[start] < chosen[start] + chosen[size] / 2 < frame[start] + frame[size]


def test_the_keyboard_alone_makes_a_path_and_the_url_keeps_it(visit, report, atlas):
    start = next(n for n in range(50) if n % 9 < 8 and {n, n + 10} <= set(atlas.nodes_))
    page = visit(report, f"node={start}&theme=dark")
    page.locator("#map").focus()
    for key in ("]", "p", "ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    again = visit(report, page.url.partition("#")[2])
    assert title(page) == title(again) == f"Node {start} \N{RIGHTWARDS ARROW} node {start + 10}"
    assert again.inner_text("#count") == "5"
    assert again.get_attribute("html", "data-theme") == "dark"


def test_a_fragment_that_does_not_fit_gets_a_notice(visit, report):
    page = visit(report, "node=9999&to=3&k=x&cluster=-1&color=__proto__&only=%00&row=1e9&group=77&images=true")
    assert title(page) == "4 clusters"
    assert "node=9999" in page.inner_text("#notice")
    page = visit(report, "k=100&cluster=3")
    assert title(page) == "4 clusters"
    assert "cannot show k=100, cluster=3" in page.inner_text("#notice")


def test_strings_from_the_table_stay_text(visit, report):
    page = visit(report)
    assert page.inner_text("h1") == MARKUP
    assert page.locator("#legend .level .clip").all_text_contents() == list(FAMILIES)
    page.get_by_role("button", name=MARKUP).first.click()
    assert title(page) == MARKUP
    page.locator("#legend").get_by_role("button", name="=cmd").click()
    assert {line["label"] for line in download(page)} == {"'=cmd|calc"}
    page.select_option("#color", label="<b>depth</b>")
    assert page.inner_text("#legend h3") == "Mean of <b>depth</b>"
    assert page.locator("img").count() == 0
    assert page.evaluate("printable('a\\u202eb')") == "a\\u202eb"


def test_new_rows_come_with_the_unfamiliar_group_first(visit, report, atlas, new):
    page, placed = visit(report), atlas.place(new)
    page.get_by_role("button", name="60 new rows").click()
    assert page.locator("#map .marker").count() == placed["node"][placed["verdict"] == "unfamiliar"].nunique()
    page.locator("#panel .group").first.click()
    lines, group = download(page), placed[placed["group"] == 0].set_index("id")
    assert len(group) >= 3
    assert {line["id"]: line["nearest_id"] for line in lines} == group["nearest_id"].to_dict()
    page.locator("#panel .member button.id").nth(1).click()
    assert page.text_content("#panel .card .id") == lines[0]["nearest_id"]


@pytest.mark.parametrize("fragment", ["only=emotet", "node=0&to=62"])
def test_ticking_new_rows_shows_them_whatever_is_open(visit, report, fragment):
    page = visit(report, fragment)
    page.check("#new")
    assert title(page) == "60 new rows"
    assert page.locator("#map .marker").count() > 0


def test_every_unfamiliar_group_opens_and_lone_rows_have_a_list(visit, tmp_path):
    rng = np.random.default_rng(0)
    atlas = Atlas(shape=(4, 4)).fit(rng.normal(size=(300, 30)))
    far_places = 6 * rng.normal(size=(55, 30))
    new = np.vstack([np.repeat(far_places[:45], 3, axis=0), far_places[45:]]) + 0.01 * rng.normal(size=(145, 30))
    placed = atlas.place(new)
    atlas.report(tmp_path / "map.html", new=new)
    page = visit(tmp_path / "map.html", "new=true")
    lone = placed[(placed["verdict"] == "unfamiliar") & placed["group"].isna()]
    last = placed["group"].max()
    assert (last, len(lone)) == (44, 10)
    page.get_by_role("button", name="lone row").click()
    assert sorted(int(line["id"]) for line in download(page)) == sorted(lone["id"])
    show(page, group=str(last))
    assert sorted(int(line["id"]) for line in download(page)) == sorted(placed["id"][placed["group"] == last])


def test_it_works_in_a_notebooks_frame(visit, atlas, tmp_path):
    (tmp_path / "notebook.html").write_text(atlas.report()._repr_html_())
    frame = visit(tmp_path / "notebook.html", ready="iframe").frame_locator("iframe")
    frame.get_by_role("button", name="Cluster 2").click()
    assert frame.locator("#panel h2").inner_text() == "Cluster 2"


def test_a_narrow_window_does_not_scroll_sideways(visit, report, atlas):
    a, b = np.unique(atlas.nodes_)[[0, -1]]
    page = visit(report)
    page.set_viewport_size({"width": 360, "height": 700})
    for fragment in ("new=true", "cluster=1", f"node={a}&to={b}"):
        page.evaluate("(hash) => { location.hash = hash; followUrl(); }", fragment)
        assert page.evaluate("[document.documentElement, $('panel')].map((e) => e.scrollWidth)") == [360, 360]


def test_thumbnails_are_the_rows_own_pixels(visit, tmp_path):
    images = load_digits().data[:200]
    atlas = Atlas(encoder=None, shape=(4, 4), image_shape=(8, 8)).fit(images)
    atlas.report(tmp_path / "map.html", new=16 - images[:30])
    for fragment, source in (("cluster=0", images), ("new=true", 16 - images)):
        figure = visit(tmp_path / "map.html", fragment).locator("#panel figure").nth(3)
        pixels = figure.locator("canvas").evaluate("(c) => [...c.getContext('2d').getImageData(0, 0, 8, 8).data]")
        assert np.abs(np.array(pixels[::4]) - source[int(figure.get_attribute("title"))] * 255 / 16).max() <= 0.51


def test_a_row_that_was_searched_for_shows_its_own_image_or_a_word(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(row_lists, "PICTURE_BYTES", 64 * 60)
    atlas = Atlas(encoder=None, shape=(4, 4), image_shape=(8, 8)).fit(load_digits().data[:200])
    atlas.report(tmp_path / "map.html")
    page = visit(tmp_path / "map.html")
    shown_ids = []
    for row in range(12):
        find(page, f"id:{row}")
        figures = [figure.get_attribute("title") for figure in page.locator("#panel .card figure").all()]
        assert figures == ([] if "no room for this row's image" in page.inner_text("#panel .card") else [str(row)])
        shown_ids += figures
    assert 0 < len(shown_ids) < 12


@pytest.fixture(scope="module")
def served_file(atlas, tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "map.fsom"
    Atlas.of(atlas.state_).save(path)
    return path


@pytest.fixture(scope="module")
def service(serve, served_file):
    return serve(served_file)


def test_the_served_page_holds_no_id_and_answers_from_the_whole_atlas(visit, service, atlas, frame):
    page = visit(service)
    assert page.evaluate("data.members") is None
    node = int(np.bincount(atlas.nodes_).argmax())
    show(page, node=node)
    assert_as_explained(page, atlas.explain(f"node:{node}"))
    show(page, k=30, cluster=7)
    recut = Atlas.of(atlas.state_).cut(30)
    assert_as_explained(page, recut.explain("cluster:7"))
    lines = download(page)
    assert sorted(line["id"] for line in lines) == sorted(frame["sha"][recut.clusters_ == 7])
    assert {line["cluster"] for line in lines} == {"7"}
    find(page, "=cmd")
    assert [line["label"] for line in download(page)] == ["'=cmd|calc"] * (frame["family"] == "=cmd|calc").sum()

    a, b = np.unique(atlas.nodes_)[[0, -1]].tolist()
    show(page, node=a, to=b, only=None)
    shifts = [shift.column for step in atlas.path(f"node:{a}", f"node:{b}").steps for shift in step.shifts[:3]]
    assert page.locator("#panel .step .shift .name").all_text_contents() == shifts


def drop(page, text):
    files = page.evaluate_handle(
        "(text) => { const files = new DataTransfer(); files.items.add(new File([text], 'a.csv')); return files; }",
        text,
    )
    page.dispatch_event("#map", "drop", {"dataTransfer": files})
    settle(page)


def test_a_dropped_table_becomes_the_layer_and_a_bad_one_a_notice(visit, service, report, atlas, new):
    page = visit(service)
    drop(page, "colour,shape\nred,round\n")
    assert "lacks columns" in page.inner_text("#notice") or "2 columns" in page.inner_text("#notice")
    drop(page, new.to_csv(index=False))
    assert title(page) == "60 new rows"
    placed = atlas.place(new)
    assert sorted(line["id"] for line in download(page)) == sorted(placed["id"][placed["verdict"] == "unfamiliar"])
    alone = visit(report)
    drop(alone, new.to_csv(index=False))
    assert "fedsom serve" in alone.inner_text("#notice")


def test_a_served_page_says_when_its_map_has_changed(visit, service, served_file, atlas):
    page = visit(service)
    Atlas.of(atlas.state_).cut(3).save(served_file)
    show(page, cluster=1)
    assert "The map has changed" in page.inner_text("#notice")
    assert title(visit(service)) == "3 clusters"
    Atlas.of(atlas.state_).save(served_file)


def test_a_page_without_rows_shows_its_budget_and_the_error_of_its_counts(visit, new_samples, tmp_path):
    rows = new_samples(1500)
    rows.loc[::10, "family"] = [f"rare {number}" for number in range(150)]
    shared = Atlas(shape=(3, 3), n_clusters=2, keep_rows=False, epsilon=6).fit(rows, y="family", ids="sha256")
    shared.report(tmp_path / "map.html")
    page = visit(tmp_path / "map.html")
    assert page.inner_text("#badge").endswith("epsilon 6")
    assert "differentially private for each 'sha256'" in page.inner_text("#panel")
    assert "(withheld or blank)" in page.inner_text("#legend")
    assert "(blank)" not in page.inner_text("main")
    show(page, cluster=0)
    prototypes = shared.state_.prototypes
    n_means = np.count_nonzero(shared.state_.clusters[prototypes.nodes] == 0)
    assert f"off by about {np.ceil(prototypes.provenance.count_error * n_means**0.5):.0f}." in page.inner_text("#panel")
    type_search(page, rows["sha256"][0])
    assert "holds no ids" in page.inner_text("#found")


def test_on_a_map_from_sites_a_paths_shifts_are_of_the_added_rows_alone(visit, frame, tmp_path):
    own = table(80, 3)
    shared = Atlas(shape=(4, 4), keep_rows=False, noise=False).fit(frame, y="family", ids="sha").add(own)
    shared.report(tmp_path / "map.html")
    nodes = shared.place(own)["node"]
    medians = visit(tmp_path / "map.html").evaluate("[...columnNamed('size', pathColumns()).medians]")
    distinct = own.assign(node=nodes).drop_duplicates(["size", "<b>depth</b>", "imports", "packer"])
    expected = distinct.groupby("node")["size"].quantile(0.5, interpolation="lower")
    np.testing.assert_allclose(np.array(medians)[expected.index], expected, atol=1e-3)


def with_imports(frame):
    return frame.assign(imports=[[f"dll{n}" for n in range(count)] for count in frame["imports"]])


def emptied(frame):
    return Atlas(shape=(4, 4), n_clusters=3).fit(frame, y="family").remove("cluster:0")


ODD_MAPS = {
    "hexagonal": lambda frame: Atlas(shape=(4, 5), map_options={"topology": "hexagonal", "wrap": True}).fit(frame),
    "line": lambda frame: Atlas(shape=(1, 30)).fit(frame, y="family", sites=np.arange(len(frame)) % 3),
    "four axes": lambda frame: Atlas(shape=(2, 2, 3, 2)).fit(frame.assign(size=frame["size"].mask(frame["size"] < 4))),
    "one node": lambda frame: Atlas(shape=(1, 1)).fit(frame, y="family"),
    "equal rows": lambda frame: Atlas(shape=(2, 2)).fit(np.ones((9, 3))),
    "many labels": lambda frame: Atlas(shape=(4, 4)).fit(frame, y=[f"f{n % 450}" for n in range(len(frame))]),
    "sets": lambda frame: Atlas(shape=(4, 4)).fit(with_imports(frame)),
    "an empty cluster": emptied,
    "no rows": lambda frame: Atlas(shape=(4, 4), keep_rows=False).fit(frame, y="family"),
    "added to": lambda frame: Atlas(shape=(4, 4), keep_rows=False, noise=False).fit(frame).add(frame[:9], y="family"),
    "mean images": lambda _: Atlas(None, (3, 3), image_shape=(8, 8), keep_rows=False, noise=False).fit(
        load_digits().data[:200]
    ),
}


@pytest.mark.parametrize("name", ODD_MAPS)
def test_every_view_of_an_odd_map_draws(visit, frame, tmp_path, name):
    ODD_MAPS[name](frame).report(tmp_path / "map.html")
    drawn = visit(tmp_path / "map.html").evaluate(
        """() => Object.values(colorChoices()).flat().slice(0, 12).flatMap(([color]) => {
          const last = allNodes().length - 1;
          const only = allMixes().find((mix) => mixKey(mix) === color)?.levels.at(-1);
          const ends = { node: data.routes?.nodes[0] ?? 0, to: data.routes?.nodes.at(-1) ?? last };
          return [{}, { only }, { node: last }, { cluster: 0 }, ends].map((choice) => {
            choose({ color, only: null, ...choice });
            return document.querySelector("main").innerHTML.replace(/data:[^"]*/, "");
          });
        }).join()"""
    )
    assert not re.findall(r".{0,60}(?:NaN|undefined|Infinity|\[object).{0,20}", drawn)
