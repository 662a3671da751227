"""The neighbour index and `place` beside FAISS. Run it in an environment that has faiss-cpu."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import header, images, row, run_parts, side_by_side, timed, whole_process
from scipy import sparse

from fedsom import Atlas
from fedsom.base import archive
from fedsom.neighbors.index import NeighborIndex

N_QUERIES = 10_000
N_SCORED = 2_000  # queries whose true nearest row is found, by a full search in FAISS
K = 8  # the neighbours that a verdict asks for; FAISS is asked for one
RECALL = 0.99


def gaussian_families(n_rows, seed, n_families=2_000):
    """Round families of unequal size in 64 columns, and each row's family."""
    layout, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres = layout.standard_normal((n_families, 64), np.float32)
    family = rng.choice(n_families, n_rows, p=layout.dirichlet(np.ones(n_families)))
    return rng.standard_normal((n_rows, 64), np.float32) + 2 * centres[family], family


def embedding_like(n_rows, seed):
    """Overlapping families of unit rows, whose columns spread less and less as principal components do."""
    rows, family = gaussian_families(n_rows, seed)
    rows *= np.arange(1, 65, dtype=np.float32) ** -0.7
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), family


def dense_case(data, name):
    """Rows, their labels and queries."""
    if name == "fashion":
        pixels, labels = images(data, "fashion_mnist")
        pixels = pixels / np.float32(255)
        return pixels[:60_000], labels[:60_000], pixels[60_000:]
    draw = {
        "families": gaussian_families,
        "few": partial(gaussian_families, n_families=40),
        "embeddings": embedding_like,
    }
    return *draw[name](1_000_000, seed=0), draw[name](N_QUERIES, seed=1)[0]


def recall_of(rows, queries):
    """A function that gives the share of answers that are the true nearest row."""
    import faiss

    _, truth = faiss.knn(queries[:N_SCORED], rows, 1)
    return lambda positions: float((positions[:N_SCORED, 0] == truth[:, 0]).mean())


def least_effort(index, set_effort, queries, recall):
    """Set about the lowest effort at which a FAISS index reaches the recall, and return it."""
    for effort in np.unique(np.geomspace(1, 1024, 50).round().astype(int)).tolist():
        set_effort(effort)
        if recall(index.search(queries[:N_SCORED], 1)[1]) >= RECALL:
            break
    return effort


def faiss_ivf(rows, n_lists):
    import faiss

    index = faiss.index_factory(rows.shape[1], f"IVF{n_lists},Flat")
    index.cp.max_points_per_centroid = 64  # a quarter of its default, which trains for minutes
    index.train(rows)
    index.add(rows)
    return index, partial(setattr, index, "nprobe")


def faiss_hnsw(rows):
    import faiss

    index = faiss.index_factory(rows.shape[1], "HNSW16,Flat")
    index.add(rows)
    return index, partial(setattr, index.hnsw, "efSearch")


def compare(data, name, peer):
    rows, labels, queries = dense_case(data, name)
    recall = recall_of(rows, queries)
    NeighborIndex.build(rows[:40_000]).query(queries[:9], K)
    build_seconds, ours = timed(lambda: NeighborIndex.build(rows))
    jobs = {"fedsom index": lambda: ours.query(queries, K, exact=False).positions}
    builds = {"fedsom index": build_seconds}

    sizes = (256, 512, 1024) if name == "fashion" else (1024, 2048, 4096)
    builders = {f"IVF-Flat, {n} lists": partial(faiss_ivf, rows, n) for n in sizes}
    for title, builder in (builders if peer == "ivf" else {"HNSW, M=16": partial(faiss_hnsw, rows)}).items():
        seconds, (index, set_effort) = timed(builder)
        title = f"{title}, effort {least_effort(index, set_effort, queries, recall)}"
        builds[title] = seconds
        jobs[title] = lambda index=index: index.search(queries, 1)[1]
    if peer == "ivf":
        seconds, atlas = timed(lambda: Atlas(encoder="none", random_state=0).fit(rows, labels))
        atlas.place(queries[:100])
        builds["fedsom place"] = seconds
        jobs["fedsom place"] = lambda: atlas.place(queries)

    header(name, "build or fit s", f"{N_QUERIES:,} queries s", "nearest found")
    for title, (seconds, found) in zip(jobs, side_by_side(*jobs.values()), strict=True):
        row(title, f"{builds[title]:.1f}", seconds, recall(found) if isinstance(found, np.ndarray) else "")
    row("fedsom index, one row, ms", "", one_row_milliseconds(lambda one: ours.query(one, K, exact=False), queries), "")
    if peer == "ivf":
        row("fedsom place, one row, ms", "", one_row_milliseconds(atlas.place, queries), "")


def one_row_milliseconds(job, queries):
    return 1000 * float(np.median([timed(partial(job, queries[at : at + 1]))[0] for at in range(50)]))


def comparison(name, peer):
    def part(data):
        compare(data, name, peer)

    part.__name__ = f"{name}_{peer}"
    return part


def ember_sized(n_rows, seed, n_families=3_000, n_amounts=700, n_items=60_000):
    """Records of 700 amounts and about 160 weighted items. Families and items both follow Zipf's law."""
    layout, rng = np.random.default_rng(0), np.random.default_rng([1, seed])

    def zipf(size):
        shares = 1 / np.arange(1, size + 1)
        return shares / shares.sum()

    family = rng.choice(n_families, n_rows, p=zipf(n_families))
    factors = layout.standard_normal((n_families, 24), np.float32)[family]
    factors += 0.5 * rng.standard_normal(factors.shape, np.float32)
    amounts = factors @ (layout.standard_normal((24, n_amounts), np.float32) / 5)
    amounts += 0.5 * layout.standard_normal((n_families, n_amounts), np.float32)[family]
    amounts += 0.3 * rng.standard_normal(amounts.shape, np.float32)

    items = layout.choice(n_items, (n_families, 220), p=zipf(n_items))[family]
    is_replaced = rng.random(items.shape, np.float32) < 0.2
    items[is_replaced] = rng.choice(n_items, is_replaced.sum(), p=zipf(n_items))
    sets = even_rows(np.ones(items.shape, np.float32), items, n_items)
    sets.sum_duplicates()
    rarity = 0.05 - np.log1p(-np.exp(-220 * zipf(n_items)))
    sets.data = rarity[sets.indices].astype(np.float32)
    sets.data *= np.repeat(30 / np.sqrt(np.add.reduceat(sets.data**2, sets.indptr[:-1])), np.diff(sets.indptr))
    columns = np.broadcast_to(np.arange(n_amounts), amounts.shape)
    return sparse.hstack([even_rows(amounts, columns, n_amounts), sets], format="csr")


def even_rows(values, columns, width):
    starts = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.astype(np.int32).ravel(), starts), (len(values), width))


def stored(title, draw, n_parts, queries, folder):
    """Build part by part, save, and search the file."""
    NeighborIndex.build(draw(0)[:40_000]).query(queries[:9], K, exact=False)
    parts, build_seconds = [], 0.0
    for number in range(n_parts):
        seconds, part = timed(partial(NeighborIndex.build, draw(number)))
        parts.append(part)
        build_seconds += seconds
    file = Path(folder, "index")
    archive.save(NeighborIndex.joined(parts), file)
    del parts, part

    index = archive.load(NeighborIndex, file)
    ((seconds, found),) = side_by_side(lambda: index.query(queries, K, exact=False))
    nearest = index.query(queries[:300]).squared_distances
    script = (
        "from fedsom.base.archive import load; from fedsom.neighbors.index import NeighborIndex;"
        f"index = load(NeighborIndex, {str(file)!r}); index.query(index[[12_345]], 10)"
    )
    fresh_seconds, _ = sorted(whole_process(sys.executable, "-c", script) for _ in range(3))[1]
    header("rows", "build s", "file MB", "queries a second", "nearest found", "one row ms", "exact, new process s")
    row(
        *(title, f"{build_seconds:.1f}", file.stat().st_size // 10**6, round(queries.shape[0] / seconds)),
        float((found.squared_distances[:300, :1] == nearest).mean()),
        *(one_row_milliseconds(lambda one: index.query(one, K, exact=False), queries), fresh_seconds),
    )


def twenty_million(_):
    with tempfile.TemporaryDirectory() as folder:
        queries, _ = gaussian_families(N_QUERIES, seed=99)
        stored("20,000,000 x 64", lambda seed: gaussian_families(1_000_000, seed)[0], 20, queries, folder)


def records(_):
    with tempfile.TemporaryDirectory() as folder:
        stored("800,000 EMBER-sized records", partial(ember_sized, 32_000), 25, ember_sized(4_000, seed=99), folder)


if __name__ == "__main__":
    names = ("families", "few", "embeddings", "fashion")
    run_parts(__doc__, *(comparison(name, peer) for name in names for peer in ("ivf", "hnsw")), twenty_million, records)
