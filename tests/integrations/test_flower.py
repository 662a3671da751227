"""A real SuperLink behind the example's proxy, and two SuperNodes, all on 127.0.0.1 with TLS and node keys."""

import datetime
import ipaddress
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import fedsom
from fedsom.atlas.sites import coordinate
from fedsom.federation.record import FOLDER_VARIABLE

pytest.importorskip("flwr")
psutil = pytest.importorskip("psutil")

from cryptography import x509  # noqa: E402
from cryptography.hazmat.primitives import hashes, serialization  # noqa: E402
from cryptography.hazmat.primitives.asymmetric import ec  # noqa: E402

from fedsom.integrations.flower import read_site  # noqa: E402

APP = Path(__file__).parents[2] / "examples" / "flower"
PROGRAMS = Path(sys.executable).parent
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
PEM, PLAIN = serialization.Encoding.PEM, serialization.NoEncryption()


def write_sites(folder):
    X, y = make_blobs(800, 3, centers=4, random_state=0)
    table = pd.DataFrame(X + 1e6 * np.eye(3)[0], columns=list("abc")).assign(family=[f"f{label}" for label in y])
    for name, rows in (("north", table[y < 2]), ("south", table[y >= 2].iloc[:, ::-1])):
        rows.to_csv(folder / f"{name}.csv", index=False)
        (folder / f"{name}.toml").write_text(
            f'name = "{name}"\ndata = "{name}.csv"\nshare_labels = true\nallow = ["exact"]\n'
            '[read]\nlabel = "family"\nscale = "none"\n'
        )
    return table


def write_keys(folder):
    """A certificate for 127.0.0.1 that is its own authority, and a key pair for each node."""
    key, now = ec.generate_private_key(ec.SECP384R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")]), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
        .sign(key, hashes.SHA256())
    )
    (folder / "link.pem").write_bytes(certificate.public_bytes(PEM))
    (folder / "link.key").write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, PLAIN))
    for site in ("north", "south"):
        key, ssh = ec.generate_private_key(ec.SECP384R1()), serialization.Encoding.OpenSSH
        (folder / f"{site}.key").write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.OpenSSH, PLAIN))
        (folder / f"{site}.pub").write_bytes(key.public_key().public_bytes(ssh, serialization.PublicFormat.OpenSSH))


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def environment(home):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
    return inherited | {
        "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        "FLWR_HOME": str(home),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    }


@contextmanager
def running(folder, name, *command):
    """A server, which is stopped afterwards with every process that it has started."""
    command = list(map(str, command))
    with (folder / f"{name}.log").open("wb") as log:
        server = psutil.Popen(command, env=environment(folder / name), cwd=folder, stdout=log, stderr=log)
    try:
        yield server
    finally:
        family = [server]
        with suppress(psutil.NoSuchProcess):
            family += server.children(recursive=True)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


def flower_server(folder, name, program, port, *arguments):
    return running(folder, name, PROGRAMS / program, "--host", "127.0.0.1", "--port", port, *arguments)


def proxy(folder, port, link_port):
    """The example's own settings, on other ports and in one process."""
    settings = (APP / "nginx.conf").read_text()
    settings = settings.replace("listen 8443", f"listen 127.0.0.1:{port}").replace(":8000/", f":{link_port}/")
    (folder / "nginx.conf").write_text(settings)
    in_one_process = "daemon off; master_process off;"
    return running(
        folder, "proxy", NGINX, "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf", "-g", in_one_process
    )


def wait_for(port, server):
    for _ in range(1200):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        assert server.poll() is None, "the server has stopped"
        time.sleep(0.1)
    pytest.fail("the server did not start")


def flwr(folder, *arguments, succeeds=True):
    command = [PROGRAMS / "flwr", *map(str, arguments)]
    done = subprocess.run(command, env=environment(folder / "user"), capture_output=True, text=True, timeout=1200)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.skipif(NGINX is None, reason="needs nginx")
def test_a_real_deployment_makes_the_map_of_the_same_sites_in_one_process(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "records"))
    table, (port, public_port, *node_ports), certificate = write_sites(tmp_path), free_ports(4), tmp_path / "link.pem"
    write_keys(tmp_path)
    (tmp_path / "user").mkdir()
    (tmp_path / "user" / "config.toml").write_text(
        f'[superlink]\ndefault = "here"\n[superlink.here]\naddress = "127.0.0.1:{port}"\n'
        f"root-certificates = '{certificate}'\n"
        f'[superlink.public]\naddress = "127.0.0.1:{public_port}"\n'
        f"root-certificates = '{certificate}'\n"
    )
    (tmp_path / "map.toml").write_text('shape = "2x2"\nsite_options.strategy = "exact"\nmap_options.n_epochs = 1\n')
    tls = "--ssl-certfile", certificate, "--ssl-ca-certfile", certificate, "--ssl-keyfile", tmp_path / "link.key"
    with ExitStack() as stack:
        link = stack.enter_context(
            flower_server(tmp_path, "link", "flower-superlink", port, *tls, "--enable-supernode-auth")
        )
        wait_for(port, link)
        wait_for(public_port, stack.enter_context(proxy(tmp_path, public_port, port)))
        for site, own_port in zip(("north", "south"), node_ports, strict=True):
            flwr(tmp_path, "supernode", "register", tmp_path / f"{site}.pub", "here")
            options = "--superlink", f"127.0.0.1:{public_port}", "--root-certificates", certificate
            options += "--auth-supernode-private-key", tmp_path / f"{site}.key"
            options += "--node-config", f"site='{tmp_path / site}.toml'"
            stack.enter_context(flower_server(tmp_path, site, "flower-supernode", own_port, *options))
        settings = f"output='{tmp_path / 'map.fsom'}' config='{tmp_path / 'map.toml'}'"
        refused = flwr(tmp_path, "run", APP, "public", "--run-config", settings, succeeds=False)
        assert "403" in refused
        said = flwr(tmp_path, "run", APP, "here", "--run-config", settings, "--stream")
        deadline = time.monotonic() + 300  # on a busy machine the stream of logs can end before the run does
        while "Traceback" not in said and not (tmp_path / "map.fsom").exists() and time.monotonic() < deadline:
            time.sleep(1)

    assert (tmp_path / "map.fsom").exists(), said
    # The sites' record gives the same noisy messages again.
    atlas, sites = (
        fedsom.load(tmp_path / "map.fsom"),
        {n: read_site(f"{tmp_path / n}.toml") for n in ("north", "south")},
    )
    options = fedsom.Atlas(shape="2x2", site_options={"strategy": "exact"}, map_options={"n_epochs": 1})
    expected = coordinate(lambda request, names: {n: sites[n].answer(request) for n in names}, list(sites), options)
    np.testing.assert_allclose(atlas.state_.node_map.weights, expected.state_.node_map.weights)
    np.testing.assert_allclose(atlas.state_.node_map.weights[:, 0], 1e6, rtol=1e-4)  # large sums arrive unclipped
    assert atlas.state_.site_counts.levels == ("north", "south")
    assert atlas.state_.n_rows == pytest.approx(len(table), rel=0.15)
    assert atlas.state_.prototypes.provenance.unprotected == ("the nodes",)
    assert "Site 'north' shares this summary of about" in (tmp_path / "north.log").read_text()


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('name = "a"', "data must name"),
        ('name = "a"\ndata = "north.csv"\nshare_labels = "no"', "true or false"),
        ('name = "a"\ndata = "north.csv"\nallow = ["everything"]', "exact, neural"),
        ('name = "a"\ndata = "north.csv"\nnoise = "no"', "true or false"),
        ('name = "a"\ndata = "north.csv"\nepsilon = 0', "epsilon is a number"),
        ('name = "a"\ndata = "north.csv"\nmincount = 20', "mincount"),
        ("name = ", "Invalid value"),
    ],
)
def test_a_mistake_in_a_sites_settings_is_named(tmp_path, text, problem):
    write_sites(tmp_path)
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(fedsom.FedsomError, match=rf"site\.toml.*{problem}"):
        read_site(str(tmp_path / "site.toml"))
