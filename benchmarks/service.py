"""`fedsom serve` against a new `fedsom place` for each sample, and under eight clients for a minute."""

import csv
import http.client
import io
import itertools
import json
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import header, row, run_parts, timed

from fedsom import Atlas, load
from fedsom.fitting.add import add_rows
from fedsom.model.batches import Batch
from fedsom.tables.categorical import Categorical

COMMAND = (sys.executable, "-m", "fedsom")
N_CLIENTS = 8
LOAD_SECONDS = 60


def families(n_rows, seed, width=64):
    """Rows of 200 Gaussian families of unequal size, with SHA-256 ids."""
    fixed = np.random.default_rng(0)
    centres = 2 * fixed.standard_normal((200, width), np.float32)
    shares = fixed.dirichlet(np.ones(200))
    rng = np.random.default_rng(seed)
    family = rng.choice(200, n_rows, p=shares)
    frame = pd.DataFrame(centres[family] + rng.standard_normal((n_rows, width), np.float32)).add_prefix("x")
    digests = rng.bytes(32 * n_rows).hex()
    return frame.assign(
        sha256=re.findall(".{64}", digests), family=pd.Categorical(family).rename_categories("f{}".format)
    )


def table(_):
    """1,000,000 rows of 64 columns."""
    with tempfile.TemporaryDirectory() as folder:
        Atlas().fit(families(1_000_000, seed=1), y="family", ids="sha256").save(Path(folder, "map.fsom"))
        measure_rows(Path(folder, "map.fsom"))


def measure_rows(map_file, seconds=LOAD_SECONDS):
    new = families(400, seed=2).drop(columns="family")
    new.iloc[::10, :64] *= 1.5  # some are unfamiliar
    bodies = [json.dumps([record]).encode() for record in new.to_dict("records")]
    new.to_csv(map_file.with_name("all.csv"), index=False)
    new[:1].to_csv(map_file.with_name("one.csv"), index=False)
    expected = place_by_command(map_file, [map_file.with_name("all.csv")])
    measure(map_file, bodies, "application/json", expected, map_file.with_name("one.csv"), seconds)


def files(data):
    """The map of pe_modules grown to 1,000,000 rows, and its modules of 400 to 600 KB, from pe_modules/files."""
    with tempfile.TemporaryDirectory() as folder:
        modules = data / "pe_modules"
        fit = ("fit", modules / "records.jsonl.xz", "--labels", modules / "labels.csv", "--label", "family")
        subprocess.run([*COMMAND, *fit, "-o", Path(folder, "map.fsom")], check=True, capture_output=True)
        with_variants(load(Path(folder, "map.fsom")), 1_000_000).save(Path(folder, "large.fsom"))
        measure_files(Path(folder, "large.fsom"), modules / "files")


def with_variants(atlas, n_rows, batch_rows=50_000):
    """Real rows are few, so each added row is one of them with a tenth of its items lost and its numbers moved."""
    state = atlas.state_
    rng = np.random.default_rng(0)
    batches = []
    for start in range(state.n_rows, n_rows, batch_rows):
        members = rng.integers(state.n_rows, size=min(batch_rows, n_rows - start))
        rows = state.reference.features(members)
        draws = rng.random(rows.nnz, np.float32)
        rows.data *= np.where(rows.indices >= state.pipeline.schema.sets_start, draws > 0.1, 0.9 + 0.2 * draws)
        rows.eliminate_zeros()
        ids = Categorical.of(re.findall(".{64}", rng.bytes(32 * len(members)).hex()))
        batches.append(Batch(rows, replace(state.reference.metadata.take(members), ids=ids)))
    return Atlas.of(add_rows(state, batches).state)


def measure_files(map_file, folder, seconds=LOAD_SECONDS):
    samples = sorted(path for path in folder.rglob("*.pyd") if 400_000 <= path.stat().st_size <= 600_000)
    bodies = [path.read_bytes() + b"new" for path in samples]  # so that none is a duplicate
    copies = [map_file.with_name(f"sample{number}.pyd") for number in range(len(bodies))]
    for copy, body in zip(copies, bodies, strict=True):
        copy.write_bytes(body)
    measure(map_file, bodies, "application/octet-stream", place_by_command(map_file, copies), copies[0], seconds)


def place_by_command(map_file, inputs):
    done = subprocess.run([*COMMAND, "place", map_file, *inputs], check=True, capture_output=True, text=True)
    return [(line["verdict"], line["label"], line["nearest_id"]) for line in csv.DictReader(io.StringIO(done.stdout))]


@contextmanager
def service(map_file):
    """Gives the process, and a function that opens a connection to it."""
    with subprocess.Popen([*COMMAND, "serve", map_file], stdout=subprocess.PIPE, text=True) as process:
        port, token = re.search(r":(\d+)/\?token=(.*)", process.stdout.readline()).groups()

        def connect(media_type):
            connection = http.client.HTTPConnection("127.0.0.1", int(port))

            def place(body):
                connection.request(
                    "POST", "/api/place", body, {"Authorization": f"Bearer {token}", "Content-Type": media_type}
                )
                response = connection.getresponse()
                answer = json.loads(response.read())
                if response.status != 200:
                    return answer
                return answer[0]["verdict"], answer[0]["label"] or "", answer[0]["nearest_id"]

            return place

        try:
            yield process, connect
        finally:
            process.send_signal(signal.SIGINT)


def own_megabytes(process):
    """Its memory, without the pages of the map's file, which the system takes back when it needs them."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024


def measure(map_file, bodies, media_type, expected, one_input, seconds):
    by_command = statistics.median(timed(lambda: place_by_command(map_file, [one_input]))[0] for _ in range(3))
    with service(map_file) as (process, connect):
        place = connect(media_type)
        times = 1000 * np.array([timed(lambda body=body: place(body))[0] for body in bodies])
        header("a new process (ms)", "service: first (ms)", "median (ms)", "99th percentile (ms)", "ratio")
        median = np.median(times)
        row(
            round(1000 * by_command),
            *(f"{ms:.1f}" for ms in (times[0], median, np.quantile(times, 0.99))),
            f"{1000 * by_command / median:.0f}",
        )
        deadline = time.monotonic() + seconds

        def client(first):
            place = connect(media_type)
            turns = itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(first))
            return [place(bodies[turn % len(bodies)]) == expected[turn % len(bodies)] for turn in turns]

        with ThreadPoolExecutor(N_CLIENTS) as threads:
            clients = [threads.submit(client, 7 * number) for number in range(N_CLIENTS)]
            memory = []
            for _ in range(6):
                time.sleep(seconds / 6)
                memory.append(own_megabytes(process))
        agree = [is_same for each in clients for is_same in each.result()]
    print()
    header(f"requests of {N_CLIENTS} clients in {seconds} s", "errors, or unlike the command", "MB, six times along")
    row(f"{len(agree):,}", agree.count(False), ", ".join(map(str, memory)))


if __name__ == "__main__":
    run_parts(__doc__, table, files)
