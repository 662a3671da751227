"""The page in a real browser, against what the atlas itself answers."""

import csv
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from fedsom import Atlas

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
    with page.expect_download() as started:
        page.get_by_role("button", name="Download CSV").first.click()
    with started.value.path().open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_click_shows_a_nodes_labels_and_members(visit, report, atlas, frame):
    page, node = visit(report), np.bincount(atlas.nodes_).argmax()
    click_node(page, node)
    rows = frame[atlas.nodes_ == node]
    assert title(page) == f"Node {node}"
    assert f"{len(rows)} rows" in page.inner_text("#panel p")
    assert set(page.locator("#panel button.level .clip").all_text_contents()) == set(rows["family"])
    assert sorted(line["id"] for line in download(page)) == sorted(rows["sha"])


def test_a_cluster_is_set_apart_by_the_right_columns(visit, report, atlas, frame):
    page = visit(report)
    page.locator("#map .tag", has_text="1").first.click()
    assert title(page) == "Cluster 1"
    inside, shown = atlas.clusters_ == 1, page.locator("#panel .line.difference:not(.head)").all()
    values = {name: frame[name] for name in ("size", "<b>depth</b>", "imports")}
    values |= {f"packer = {level}": frame["packer"] == level for level in ("upx", "none")}
    aucs = {name: roc_auc_score(inside, column) for name, column in values.items()}
    assert len(shown) >= 3
    for line in shown:
        name, here, rest, auc = (
            line.locator(part).first.text_content() for part in (".link", "b", "b + *", "> :last-child")
        )
        assert float(auc) == pytest.approx(aucs[name], abs=0.0051)
        medians = [values[name][side].astype(float).quantile(0.5, "lower") for side in (inside, ~inside)]
        if "=" not in name and medians[0] != medians[1]:
            assert [float(here), float(rest)] == medians
    best = shown[0].locator(".link").text_content()
    assert abs(aucs[best] - 0.5) == pytest.approx(max(abs(auc - 0.5) for auc in aucs.values()))


def test_the_slider_gives_the_atlas_own_cuts_and_keeps_the_choice(visit, report, atlas):
    page = visit(report, "cluster=0")
    page.locator("#cut").fill("8")
    finer, nodes = atlas.state_.hierarchy.cut(9), atlas.nodes_
    assert title(page) == f"Cluster {finer[atlas.state_.clusters == 0].min()}"
    page.keyboard.press("Escape")
    assert title(page) == "9 clusters"
    counts = page.locator("#panel button.cluster > .right").all_text_contents()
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
        assert line.locator(".shift .link").all_text_contents() == [shift.column for shift in step.shifts[:3]]


def test_search_finds_ids_labels_and_columns(visit, report, atlas, frame):
    page = visit(report)

    def find(text):
        page.keyboard.press("/")
        page.keyboard.type(text)
        page.keyboard.press("Enter")

    find(frame["sha"][17][:9].upper())
    assert title(page) == f"Node {atlas.nodes_[17]}"
    assert page.text_content("#panel .marked .id") == frame["sha"][17]
    find("label:motet")
    assert title(page) == "emotet"
    assert len(download(page)) == (frame["family"] == "emotet").sum()
    find("impor")
    assert page.inner_text("#legend h3") == "Mean of imports"
    find("no such thing")
    assert "Nothing found" in page.inner_text("#found")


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


def test_a_fragment_that_does_not_fit_is_ignored(visit, report):
    page = visit(report, "node=9999&to=3&k=x&cluster=-1&color=__proto__&only=%00&row=1e9&group=77&images=true")
    assert title(page) == "4 clusters"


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
        page.evaluate("(hash) => { location.hash = hash; change(viewFromUrl()); }", fragment)
        assert page.evaluate("[document.documentElement, $('panel')].map((e) => e.scrollWidth)") == [360, 360]


def test_thumbnails_are_the_rows_own_pixels(visit, tmp_path):
    images = load_digits().data[:200]
    atlas = Atlas(encoder=None, shape=(4, 4), image_shape=(8, 8)).fit(images)
    atlas.report(tmp_path / "map.html", new=16 - images[:30])
    for fragment, source in (("cluster=0", images), ("new=true", 16 - images)):
        figure = visit(tmp_path / "map.html", fragment).locator("#panel figure").nth(3)
        pixels = figure.locator("canvas").evaluate("(c) => [...c.getContext('2d').getImageData(0, 0, 8, 8).data]")
        assert np.abs(np.array(pixels[::4]) - source[int(figure.get_attribute("title"))] * 255 / 16).max() <= 0.51


ODD_MAPS = {
    "hexagonal": lambda frame: Atlas(shape=(4, 5), map_options={"topology": "hexagonal", "wrap": True}).fit(frame),
    "line": lambda frame: Atlas(shape=(1, 30)).fit(frame, y="family", sites=np.arange(len(frame)) % 3),
    "four axes": lambda frame: Atlas(shape=(2, 2, 3, 2)).fit(frame.assign(size=frame["size"].mask(frame["size"] < 4))),
    "one node": lambda frame: Atlas(shape=(1, 1)).fit(frame, y="family"),
    "equal rows": lambda frame: Atlas(shape=(2, 2)).fit(np.ones((9, 3))),
    "many labels": lambda frame: Atlas(shape=(4, 4)).fit(frame, y=[f"f{n % 450}" for n in range(len(frame))]),
    "no rows": lambda frame: Atlas(shape=(4, 4), keep_rows=False).fit(frame, y="family"),
    "added to": lambda frame: Atlas(shape=(4, 4), keep_rows=False).fit(frame).add(frame[:9], y="family"),
    "mean images": lambda _: Atlas(None, (3, 3), image_shape=(8, 8), keep_rows=False).fit(load_digits().data[:200]),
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
