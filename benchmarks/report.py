"""The explorer of a large map: the time to write it, its size, and the time to open it and to answer a click."""

import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
from common import FEDSOM, header, row, run_parts, timed, whole_process
from playwright.sync_api import sync_playwright
from scipy import sparse

from fedsom import Atlas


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


def measure(atlas):
    with tempfile.TemporaryDirectory() as folder:
        atlas.save(Path(folder, "map.fsom"))
        measure_file(Path(folder, "map.fsom"))


def measure_file(saved):
    page = saved.with_suffix(".html")
    seconds, memory = whole_process(FEDSOM, "report", saved, "-o", page)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        opening, clicking, counted = zip(*(visit(browser.new_page(), page) for _ in range(3)), strict=True)
    header("rows counted on the page", "write (s)", "peak memory (MB)", "size (MB)", "open (s)", "click (s)")
    row(counted[0], seconds, round(memory), page.stat().st_size / 1e6, *map(statistics.median, (opening, clicking)))


def visit(tab, page):
    """Seconds until the map is drawn and until the largest cluster is described, and the rows in the legend."""

    def open_page():
        tab.goto(page.as_uri())
        tab.locator("#panel h2").wait_for(state="attached")
        tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    opening = timed(open_page)[0]
    counted = tab.evaluate("sum(mixOn(data.labels, allNodes()).map(({ count }) => count))")
    clicking = timed(lambda: tab.evaluate("document.querySelector('button.cluster').click()"))[0]
    tab.close()
    return opening, clicking, f"{counted:,}"


if __name__ == "__main__":
    run_parts(__doc__, andmal, synthetic)
