"""The service's answers against the command's, and what it refuses."""

import gzip
import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("fastapi")
import httpx
from fastapi.testclient import TestClient

from fedsom import Atlas, FedsomError, load
from fedsom.base.display import plain
from fedsom.server import limits
from fedsom.server.app import create_app, serve

TOKEN = "a-token-for-the-tests"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


def connect(map_file, host="127.0.0.1"):
    return TestClient(create_app(map_file, TOKEN, host), "http://127.0.0.1:8000", headers=AUTHORIZED)


@pytest.fixture(scope="module")
def map_file(sample_atlas, tmp_path_factory):
    path = tmp_path_factory.mktemp("service") / "map.fsom"
    Atlas.of(sample_atlas.state_).save(path)
    return path


@pytest.fixture(scope="module")
def client(map_file):
    with connect(map_file) as client:
        yield client


@pytest.fixture(scope="module")
def new(new_samples):
    return new_samples(40, seed=1, families=["adware", "miner", "wiper"]).drop(columns="family")


@pytest.fixture(scope="module")
def rows(new):
    return new.to_dict("records")


def refusal(response, status=400):
    assert response.status_code == status, response.text
    return response.json()["detail"]


def test_rows_and_tables_get_the_commands_answer(client, map_file, new, rows, fedsom_cli):
    new.to_csv("new.csv", index=False)
    expected = json.loads(fedsom_cli("place", map_file, "new.csv", "--json")[1])["rows"]
    assert {row["verdict"] for row in expected} >= {"known", "unfamiliar"}
    assert client.post("/api/place", json=rows).json() == expected
    for content in (new.to_csv(index=False).encode(), new.to_parquet(), gzip.compress(json.dumps(rows).encode())):
        assert client.post("/api/place", content=content).json() == expected
    assert client.post("/api/place", json=rows[0]).json()[0]["verdict"] == expected[0]["verdict"]
    assert client.post("/api/place", json=rows * 20).json()[39]["nearest_id"] == expected[39]["nearest_id"]


def test_the_other_questions_get_the_atlas_own_answers(client, sample_atlas, new, rows):
    assert client.get("/api/info").json() == plain(sample_atlas.overview())
    explained = client.get("/api/explain", params={"what": "label:banker", "vs": "label:miner", "n_columns": 2})
    assert explained.json() == plain(sample_atlas.explain("label:banker", "label:miner", 2))
    assert client.post("/api/explain", json=rows).json()["differences"] == plain(sample_atlas.explain(new).differences)
    path = client.get("/api/path", params={"start": "label:banker", "end": "cluster:0"})
    assert path.json() == plain(sample_atlas.path("label:banker", "cluster:0"))
    path = client.post("/api/path", params={"end": "label:miner"}, json=rows[:1])
    assert path.json() == plain(sample_atlas.path(new[:1], "label:miner"))
    near = client.get("/api/neighbors", params={"what": "cluster:1", "k": 3, "other_label": True})
    assert near.json() == sample_atlas.neighbors("cluster:1", 3, other_label=True).to_dict("records")
    assert client.post("/api/neighbors?k=2", json=rows).json() == sample_atlas.neighbors(new, 2).to_dict("records")


def test_notes_go_to_the_client_and_not_to_the_terminal(client, rows, caplog):
    response = client.post("/api/place", json=[rows[0] | {"packer": "\N{SNOWMAN}"}])
    assert "'packer' has a value that the map does not know" in json.loads(response.headers["Fedsom-Notes"])[0]
    assert not caplog.text


def test_the_description_lists_every_question(client):
    description = client.get("/openapi.json").json()
    questions = ("place", "neighbors", "explain", "path", "info", "health")
    assert set(description["paths"]) == {f"/api/{name}" for name in questions}
    assert "application/octet-stream" in description["paths"]["/api/place"]["post"]["requestBody"]["content"]


@pytest.mark.parametrize("path", ["/", "/api/info", "/openapi.json", "/page/find?text=a", f"/api/info?token={TOKEN}"])
def test_nothing_but_health_is_told_without_the_token(client, path):
    for given in ("", "Bearer", f"Bearer {TOKEN}x", TOKEN, "Bearer \N{SNOWMAN}".encode()):
        assert "Authorization: Bearer" in refusal(client.get(path, headers={"Authorization": given}), 401)
    assert client.get("/api/health", headers={"Authorization": ""}).json() == {"status": "ok"}


def test_the_page_takes_its_token_from_its_address_and_passes_it_to_no_one(client):
    page = client.get(f"/?token={TOKEN}", headers={"Authorization": ""})
    assert page.headers["content-type"].startswith("text/html")
    assert (page.headers["referrer-policy"], page.headers["cache-control"]) == ("no-referrer", "no-store")
    assert TOKEN not in page.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "http://127.0.0.1:8000"}, 200),
        ({"Host": "elsewhere.invalid:8000"}, 403),
        ({"Host": "127.0.0.1.elsewhere.invalid"}, 403),
        ({"Host": "elsewhere.invalid@127.0.0.1"}, 403),
        ({"Host": "192.0.2.1"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://elsewhere.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
    ],
    ids=str,
)
def test_host_and_origin_must_be_the_services_own(client, headers, status):
    assert client.get("/api/info", headers=headers).status_code == status


def test_on_all_addresses_any_address_is_its_own_but_no_foreign_name(map_file):
    client = connect(map_file, host="0.0.0.0")  # the test client opens no socket
    assert client.get("/api/info", headers={"Host": "192.0.2.1:8000"}).status_code == 200
    assert client.get("/api/info", headers={"Host": "elsewhere.invalid"}).status_code == 403


def test_a_request_never_names_a_path(client, new, rows, tmp_path):
    file = str(tmp_path / "new.csv")
    new.to_csv(file, index=False)
    for body in (file, [file], [file, rows[0]]):
        for route in ("place", "neighbors", "explain"):
            assert "holds no rows" in refusal(client.post(f"/api/{route}", json=body))
    for name in (file, f"{file}#{rows[0]['sha256']}", f"{file}.absent"):
        for route, parameters in (
            ("neighbors", {"what": name}),
            ("explain", {"what": name}),
            ("explain", {"what": "cluster:0", "vs": name}),
            ("path", {"start": name, "end": "cluster:0"}),
            ("path", {"start": "cluster:0", "end": name}),
            ("path", {"start": "cluster:0", "end": "cluster:1", "within": name}),
        ):
            assert "go in the body" in refusal(client.get(f"/api/{route}", params=parameters))
    assert "columns" in refusal(client.post("/api/neighbors", json=[[file]]))
    assert "no rows" in refusal(client.post("/api/neighbors", content=file))


BAD_JSON = [
    b"",
    b"{",
    b"\xff\xfe\xfd",
    b"[" * 100_000,
    b"[]",
    b"3",
    b"[1, 2]",
    b"[[]]",
    b"[{}]",
    b'[{"x0": 1}, [1]]',
    b"[[1, 2], [3]]",
    b"[[[1], [2]]]",
    b'[{"\\ud800": "\\ud800"}]',
    b'[{"x0": ' + b"[" * 500 + b"]" * 500 + b"}]",
    b'[{"x0": ' + b"9" * 5000 + b"}]",
]


@pytest.mark.parametrize("body", BAD_JSON, ids=lambda body: str(body[:16]))
def test_a_bad_body_gets_one_message(client, body):
    assert isinstance(
        refusal(client.post("/api/place", content=body, headers={"Content-Type": "application/json"})), str
    )


@pytest.mark.parametrize(
    "odd", [None, "text", "\ud800", True, [1, "a"], {"a": {"b": 1}}, 10**30, 1e308, float("nan")], ids=ascii
)
@pytest.mark.parametrize("column", ["sha256", "x0", "packer"])
def test_an_odd_cell_is_placed_or_refused_and_never_breaks_the_service(client, rows, column, odd):
    for body in ([rows[0] | {column: odd}], [rows[0], rows[1] | {column: odd}]):
        response = client.post("/api/place", content=json.dumps(body), headers={"Content-Type": "application/json"})
        assert response.status_code == 400 or len(response.json()) == len(body)


def test_bad_options_and_files_are_named(client, rows):
    assert "false_alarm:" in refusal(client.post("/api/place?false_alarm=0.1", json=rows))
    assert "between 0 and 1" in refusal(client.post("/api/place?false_alarms=2", json=rows))
    assert "k:" in refusal(client.get("/api/neighbors?what=cluster:0&k=1000000"))
    assert "no cluster '9'" in refusal(client.get("/api/explain?what=cluster:9"))
    assert "not files" in refusal(client.post("/api/place", content=b"\x7fELF\2\1\1" + bytes(200)))
    assert "Cannot read" in refusal(client.post("/api/place", content=b"PAR1" + bytes(range(200))))


def test_an_oversized_request_is_refused_and_the_service_goes_on(client, new, rows, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BODY_BYTES", 2**20)
    monkeypatch.setattr(limits, "MAX_JSON_BYTES", 1000)
    assert "1 MB" in refusal(client.post("/api/place", content=bytes(2**20 + 1)), 413)
    assert "1 MB" in refusal(client.post("/api/place", content=iter([bytes(2**19)] * 3)), 413)
    assert "JSON" in refusal(client.post("/api/place", json=rows), 413)
    header, line, *_ = new.to_csv(index=False).splitlines(keepends=True)
    swelling = gzip.compress((header + line * (limits.MAX_ROWS + 1)).encode())
    assert "100,000 rows" in refusal(client.post("/api/place", content=swelling), 413)
    assert client.post("/api/place", json=rows[:1]).status_code == 200


def test_a_table_that_takes_too_long_costs_only_itself(client, new, monkeypatch):
    header, line, *_ = new.to_csv(index=False).splitlines(keepends=True)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "SECONDS_TO_READ", 1e-5)
        assert "could not be read within" in refusal(client.post("/api/place", content=header + line * 50_000), 413)
    assert len(client.post("/api/place", content=header + line).json()) == 1


def test_work_in_flight_is_limited(client, rows, monkeypatch):
    began = threading.Event()
    may_end = threading.Event()
    monkeypatch.setattr(limits, "MAX_IN_FLIGHT", 1)
    monkeypatch.setattr(Atlas, "overview", lambda _: (began.set(), may_end.wait()))
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(client.get, "/api/info")
        began.wait()
        refused = client.post("/api/place", json=rows)
        health = client.get("/api/health")
        may_end.set()
    assert "at once" in refusal(refused, 429)
    assert health.status_code == slow.result().status_code == client.post("/api/place", json=rows).status_code == 200


def test_a_changed_map_is_picked_up_and_the_service_never_writes(sample_atlas, new, rows, tmp_path):
    file = tmp_path / "map.fsom"
    Atlas.of(sample_atlas.state_).save(file)
    written = file.read_bytes()
    with connect(file) as client:
        assert client.post("/api/place", json=rows[:1]).json()[0]["verdict"] != "duplicate"
        assert client.get("/").status_code == 200
        assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], written)
        load(file).add(new, y=["fresh"] * 40).save(file)
        (placed,) = client.post("/api/place", json=rows[:1]).json()
        assert (placed["verdict"], placed["label"]) == ("duplicate", "fresh")
        file.unlink()
        assert "gone or damaged" in refusal(client.get("/api/health"), 503)
        file.write_bytes(written[:1000])
        assert str(tmp_path) not in refusal(client.post("/api/place", json=rows), 503)
        file.write_bytes(written)
        assert client.get("/api/info").json()["n_rows"] == 600


def test_a_files_bytes_are_placed_on_a_map_of_files(tmp_path):
    samples = [
        b"#!/bin/sh\n" + f"echo {word}{number}\n".encode() * (number + 5)
        for word in ("a", "rm")
        for number in range(10)
    ]
    atlas = Atlas(shape=(2, 2)).fit(samples, y=["a"] * 10 + ["rm"] * 10)
    atlas.save(tmp_path / "map.fsom")
    with connect(tmp_path / "map.fsom") as client:
        for sample in (samples[12], b"a,b\n1,2\n", b"{\\rtf1 text}"):
            (placed,) = client.post("/api/place", content=sample).json()
            columns = ["id", "verdict", "nearest_id"]
            assert [placed[name] for name in columns] == atlas.place(sample)[columns].iloc[0].tolist()
        assert "ordinary table" in refusal(client.post("/api/place", json=[{"size": 1}]))


def test_the_command_prints_its_address_serves_many_clients_and_stops_cleanly(map_file, sample_atlas, new, rows):
    command = [sys.executable, "-m", "fedsom", "serve", str(map_file)]
    environment = {name: value for name, value in os.environ.items() if name != "FEDSOM_TOKEN"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    ) as service:
        try:
            address = re.fullmatch(r"(http://127\.0\.0\.1:(\d+))/\?token=([\w-]{40,})\n", service.stdout.readline())
            headers = {"Authorization": f"Bearer {address[3]}"}
            with httpx.Client(base_url=address[1], headers=headers, timeout=None, trust_env=False) as client:
                assert "128 MB" in refusal(client.post("/api/place", content=bytes(limits.MAX_BODY_BYTES + 1)), 413)
                with ThreadPoolExecutor(8) as threads:
                    answers = list(threads.map(lambda row: client.post("/api/place", json=[row]).json()[0], rows))
            with pytest.raises(FedsomError, match=r"Cannot listen on 127\.0\.0\.1"):
                serve(map_file, "127.0.0.1", int(address[2]), print)
        finally:
            service.send_signal(signal.SIGTERM)
        rest, notes = service.communicate()
    assert [answer["verdict"] for answer in answers] == sample_atlas.place(new)["verdict"].tolist()
    assert (service.returncode, rest) == (0, "")
    assert address[3] not in notes


def test_a_guessable_token_is_refused(map_file, monkeypatch, fedsom_cli):
    monkeypatch.setenv("FEDSOM_TOKEN", "secret")
    code, _, message = fedsom_cli("serve", map_file)
    assert (code, "16 or more" in message) == (2, True)
