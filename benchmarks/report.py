"""The explorer: its cost on a large map, and whether its values and paths are the commands' own.

The last part draws the pictures of docs/pictures.md again.
"""

import io
import shutil
import statistics
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from common import FEDSOM, header, images, row, run_parts, table, timed, whole_process
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy import sparse

from fedsom import Atlas
from fedsom.base.display import shown

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def andmal(data):
    """CCCS-CIC-AndMal-2020: wide and sparse, with row numbers for ids."""
    file = data / "andmal2020_static" / "andmal2020_static_csr.npz"
    with np.load(file) as arrays:
        labels = arrays["classes"][arrays["y"]]
    measure(Atlas().fit(sparse.load_npz(file), y=labels))


def synthetic(data):
    """What compresses worst: 350,000 distinct rows of 250 fractions, with SHA-256 ids and 500 families."""
    rng, n_rows = np.random.default_rng(0), 350_000
    families = rng.zipf(1.2, n_rows) % 500
    rows = rng.standard_normal((n_rows, 250), np.float32) + rng.standard_normal((500, 250), np.float32)[families]
    ids = [rng.bytes(32).hex() for _ in range(n_rows)]
    measure(Atlas(encoder="pca").fit(rows, y=[f"family {number}" for number in families], ids=ids))


def agreement(data):
    """Every line of every cluster's panel against `explain`, and 40 paths against `path`."""
    header("table", "nodes", "clusters", "lines", "unlike explain", "paths", "unlike path")
    for name, shape in (("PDFMalware", "auto"), ("MalDroid", "auto"), ("MalMem", "auto"), ("NSL-KDD", (50, 50))):
        atlas = Atlas(shape=shape).fit(table(data, name))
        with tempfile.TemporaryDirectory() as folder, chromium() as browser:
            atlas.report(Path(folder, "map.html"))
            tab = browser.new_page()
            tab.goto(Path(folder, "map.html").as_uri())
            tab.locator("#panel h2").wait_for()
            lines = [agrees for cluster in range(atlas.n_clusters_) for agrees in compare_cluster(tab, atlas, cluster)]
            paths = list(compare_paths(tab, atlas))
        n_nodes = len(atlas.state_.clusters)
        row(name, n_nodes, atlas.n_clusters_, len(lines), lines.count(False), len(paths), paths.count(False))


def compare_cluster(tab, atlas, cluster):
    """For each line that the panel shows, whether it reads as explain's does."""
    lines = tab.evaluate(
        """(cluster) => {
          choose({ cluster });
          document.querySelector(".differences + button")?.click();
          return [...document.querySelectorAll(".lines .difference")].map((line) =>
            [line.querySelector(".name"), ...line.querySelectorAll(".right")].map((cell) => cell.textContent));
        }""",
        cluster,
    )
    expected = atlas.explain(f"cluster:{cluster}", n_columns=12).differences
    for (name, here, rest, auc), line in zip(lines, expected, strict=True):
        is_same_column = name.removeprefix("column ") == line.column and auc == f"{line.auc:.2f}"
        yield is_same_column and reads_as(here, line.inside) and reads_as(rest, line.outside)


def reads_as(text, value):
    if value is None:
        return text == "blank"
    if text.endswith("%"):
        return f"{value:.0%}" == {"<1%": "0%", ">99%": "100%"}.get(text, text)
    return text in (shown(value), f"{value:,.7g}")


def compare_paths(tab, atlas, count=40):
    rng = np.random.default_rng(0)
    for _ in range(count):
        ends = rng.choice(np.unique(atlas.nodes_), 2, replace=False).tolist()
        ids = tab.evaluate("(ends) => source().path(...ends).steps.map(({ row }) => idAt(data.members, row))", ends)
        yield ids == [str(step.id) for step in atlas.path(*(f"node:{end}" for end in ends)).steps]


def pictures(data):
    names = [*pd.read_csv(data / "nsl_kdd" / "Field Names.csv", header=None)[0], "attack"]
    connections = pd.read_csv(data / "nsl_kdd" / "KDDTrain+_20Percent.txt", names=names, usecols=range(len(names)))
    kdd = Atlas(shape=(22, 24), n_clusters=10).fit(connections, y="attack")
    node = np.bincount(kdd.nodes_[connections["attack"] == "satan"]).argmax()
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        kdd.report(Path(folder, "map.html"), title="NSL-KDD")
        tab = browser.new_page(viewport={"width": 1280, "height": 700}, device_scale_factor=1.5)
        tab.goto(f"{Path(folder, 'map.html').as_uri()}#node={node}")
        tab.locator("#panel h2").wait_for()
        save_small(tab.screenshot(), "explorer.png")

    pixels, labels = (part[:10_000] for part in images(data, "mnist"))
    mnist = Atlas(shape=(18, 18), n_clusters=10, image_shape=(28, 28)).fit(pixels, y=labels)
    figure, ends = Figure((14.6, 11), layout="constrained"), {"start": "label:normal", "end": "label:satan"}
    grid = figure.add_gridspec(3, 2, wspace=0.06, height_ratios=(5, 3.7, 1.2))
    for place, atlas, kind, options in (
        (grid[0, 0], kdd, "path", ends),
        (grid[0, 1], kdd, "shifts", ends | {"n_columns": 3}),
        (grid[1:, 0], mnist, "mosaic", {}),
        (grid[1, 1], kdd, "hierarchy", {}),
        (grid[2, 1], mnist, "strip", {"start": "label:4", "end": "label:7"}),
    ):
        atlas.plot(kind, ax=figure.add_subplot(place), **options).set_title(f"{kind}\n", loc="left", weight="bold")
    figure.savefig(drawn := io.BytesIO(), dpi=110)
    save_small(drawn.getvalue(), "figures.png")


def save_small(png, name):
    Image.open(io.BytesIO(png)).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(
        IMAGES / name, optimize=True
    )
    print(f"Wrote {IMAGES / name}")


def measure(atlas):
    with tempfile.TemporaryDirectory() as folder:
        atlas.save(Path(folder, "map.fsom"))
        measure_file(Path(folder, "map.fsom"))


@contextmanager
def chromium():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-background-networking"])


def measure_file(saved):
    page = saved.with_suffix(".html")
    seconds, memory = whole_process(FEDSOM, "report", saved, "-o", page)
    with chromium() as browser:
        opening, clicking, counted = zip(*(visit(browser.new_page(), page) for _ in range(3)), strict=True)
    header("rows listed on the page", "write (s)", "peak memory (MB)", "size (MB)", "open (s)", "click (s)")
    row(counted[0], seconds, round(memory), page.stat().st_size / 1e6, *map(statistics.median, (opening, clicking)))


def visit(tab, page):
    """Seconds until the map is drawn and until the largest cluster is described, and the rows that it lists."""

    def open_page():
        tab.goto(page.as_uri())
        tab.locator("#panel h2").wait_for(state="attached")
        tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    opening = timed(open_page)[0]
    counted = tab.evaluate("data.members.nodes.length")
    clicking = timed(lambda: tab.evaluate("document.querySelector('button.cluster').click()"))[0]
    tab.close()
    return opening, clicking, f"{counted:,}"


if __name__ == "__main__":
    run_parts(__doc__, andmal, synthetic, agreement, pictures)
