"""Every command as a whole process, and every public method, at three sizes of a made-up mixed table."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from common import FEDSOM, TABLES, header, row, run_parts, timed, whole_process

SIZES = (1_000, 100_000, 1_000_000)
logging.getLogger("fedsom").setLevel(logging.ERROR)


def samples(n_rows, seed):
    """20 families in 30 numeric columns of mixed scale, a third of them heavy-tailed counts; a category; a hash."""
    shape, rng = np.random.default_rng(0), np.random.default_rng(seed)
    family = rng.choice(20, n_rows, p=shape.dirichlet(np.ones(20) * 3))
    hidden = 3 * shape.normal(size=(20, 8))[family] + rng.normal(size=(n_rows, 8))
    values = hidden @ shape.normal(size=(8, 30)) / 8 + 0.1 * rng.normal(size=(n_rows, 30))
    frame = pd.DataFrame((values[:, :20] * np.logspace(0, 3, 20)).round(3)).add_prefix("x")
    frame[[f"count{at}" for at in range(10)]] = np.exp(2 + 1.5 * values[:, 20:]).astype(int)
    kind = np.array(["exe", "dll", "sys"])[(family + (rng.random(n_rows) < 0.2)) % 3]
    return frame.assign(
        kind=kind, md5=[rng.bytes(16).hex() for _ in family], family=np.char.add("f", family.astype(str))
    )


def commands(_):
    """New data has a tenth of the rows."""
    lines = (
        "inspect known.csv --label family",
        "fit known.csv --label family -o m.fsom",
        "place m.fsom new.csv -o placed.csv",
        "path m.fsom label:f0 label:f1",
        "neighbors m.fsom label:f0",
        "explain m.fsom cluster:1",
        "evaluate m.fsom new.csv",
        "info m.fsom",
        "cut m.fsom 12",
        "add m.fsom new.csv -o added.fsom",
        "report m.fsom -o m.html",
        "plot m.fsom map -o m.png",
        "fit known.csv --label family --n-sites 4 -o sites.fsom",
        "fit new.csv --like m.fsom -o like.fsom",
        "glue m.fsom like.fsom -o glued.fsom",
        "site describe known.csv --label family -o a.profile",
        "federate plan a.profile -o a.plan",
        "site train a.plan known.csv --label family -o a.summary",
        "federate merge a.plan a.summary -o merged.fsom",
        "tune known.csv --label family --trials 6 -o tuned.toml",
    )
    seconds = {line: [] for line in lines}
    for n_rows in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            for name, frame in (("known.csv", samples(n_rows, 1)), ("new.csv", samples(n_rows // 10, 2))):
                pyarrow.csv.write_csv(pa.table(frame), Path(folder, name))
            for line in lines:
                words = (Path(folder, word) if "." in word else word for word in line.split())
                seconds[line].append("{:.1f} s, {:,.0f} MB".format(*whole_process(FEDSOM, *words)))
    header("fedsom", *(f"{size:,} rows" for size in SIZES))
    for line, cells in seconds.items():
        row(f"`{line.partition(' -o')[0]}`", *cells)


def method_seconds(n_rows, folder):
    from fedsom import SOM, SPML, Atlas, FedSOM, load
    from fedsom.encoders import UMAPEncoder

    known, new, atlas, som, spml, umap = (
        samples(n_rows, 1),
        samples(n_rows // 10, 2),
        Atlas(),
        SOM(),
        SPML(),
        UMAPEncoder(),
    )
    yield "Atlas.fit", timed(lambda: atlas.fit(known, "family"))[0]
    rows = atlas.state_.members.rows
    jobs = {
        "Atlas.predict": lambda: atlas.predict(new),
        "Atlas.place": lambda: atlas.place(new),
        "Atlas.triage": lambda: atlas.triage(new),
        "Atlas.path": lambda: atlas.path("label:f0", "label:f1"),
        "Atlas.neighbors": lambda: atlas.neighbors("label:f0"),
        "Atlas.explain": lambda: atlas.explain("cluster:1"),
        "Atlas.evaluate": lambda: atlas.evaluate(new),
        "Atlas.assignments": atlas.assignments,
        "Atlas.graph": atlas.graph,
        "Atlas.cut": lambda: atlas.cut(12).clusters_,
        "Atlas.plot": atlas.plot,
        "Atlas.report": lambda: atlas.report(folder / "m.html"),
        "Atlas.save": lambda: atlas.save(folder / "m.fsom"),
        "load": lambda: load(folder / "m.fsom"),
        "Atlas.add": lambda: atlas.add(new),
        "SOM.fit": lambda: som.fit(rows),
        "SOM.predict": lambda: som.predict(rows),
        "SOM.quantization_error": lambda: som.quantization_error(rows),
        "SOM.topographic_error": lambda: som.topographic_error(rows),
        "SOM.transform (new)": lambda: som.transform(rows[: len(new)]),
        "SOM.partial_fit (new)": lambda: som.partial_fit(rows[: len(new)]),
        "FedSOM.fit": lambda: FedSOM().fit(rows),
        "SPML.fit": lambda: spml.fit(rows, known.family),
        "SPML.transform": lambda: spml.transform(rows),
        "UMAPEncoder.fit": lambda: umap.fit(rows),
        "UMAPEncoder.transform (new)": lambda: umap.transform(rows[: len(new)] + 0.01),
    }
    yield from ((name, timed(job)[0]) for name, job in jobs.items())


def methods(_):
    with tempfile.TemporaryDirectory() as folder:
        results = [dict(method_seconds(n_rows, Path(folder))) for n_rows in (10_000, *SIZES)][1:]  # the first warms up
    header("seconds", *(f"{size:,} rows" for size in SIZES))
    for name in results[0]:
        row(f"`{name}`", *(result[name] for result in results))


def start_up(data):
    file, label, _ = TABLES["PDFMalware"]
    header("whole process", "seconds (median of 3)")
    with tempfile.TemporaryDirectory() as folder:
        pdf, large, table = Path(folder, "pdf.fsom"), Path(folder, "large.fsom"), Path(folder, "large.parquet")
        samples(300_000, 1).to_parquet(table)
        whole_process(FEDSOM, "fit", table, "--label", "family", "-o", large)
        for name, words in {
            "`--help`": ["--help"],
            "`fit`, PDFMalware": ["fit", data / file, "--label", label, "-o", pdf],
            "`path`, PDFMalware": ["path", pdf, "label:Benign", "label:Malicious"],
            "`path`, 300,000 rows": ["path", large, "label:f0", "label:f1"],
            "`explain`, 300,000 rows": ["explain", large, "label:f0"],
            "`neighbors`, 300,000 rows": ["neighbors", large, "label:f0"],
        }.items():
            row(name, f"{np.median([whole_process(FEDSOM, *words)[0] for _ in range(3)]):.2f}")


if __name__ == "__main__":
    run_parts(__doc__, start_up, commands, methods)
