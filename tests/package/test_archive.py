"""The archive works away from the checkout and the tools that built it."""

import contextlib
import json
import os
import re
import ssl
import subprocess
from pathlib import Path

import duckdb
import pytest
from installed import ENVIRONMENT, track_a_wallet

from devtools.node import Devnet
from devtools.package import elf
from devtools.package.conda import Environment
from devtools.penstock import ROOT
from devtools.postgres import LocalPostgres
from devtools.provider import Provider

PIPELINE = """
name: over-tls
job: true
sources:
  transfers: {type: dataset, dataset_name: ethereum.erc20_transfers, start_at: earliest}
sinks:
  out: {type: blackhole, from: transfers}
"""


@pytest.fixture(scope="module")
def binaries(unpacked):
    return [path for path in unpacked.rglob("*") if path.is_file() and os.access(path, os.X_OK)]


def test_runs_the_wallet_tracker_on_its_own_database(penstock):
    track_a_wallet(penstock)


def test_runs_typescript_into_a_bucket(penstock, bucket, tmp_path):
    penstock.endpoints["ethereum"] = Devnet(penstock, "--blocks=70").url
    example = (ROOT / "examples" / "classify-transfers.yaml").read_text()
    sink = {"type": "s3_sink", "from": "classified", "secret_name": "S3", "bucket": bucket.name}
    sinks = json.dumps({"out": sink | {"endpoint": bucket.server.url}})
    file = penstock.home / "pipeline.yaml"
    file.write_text(
        example.replace("latest", "earliest").split("sinks:")[0] + f"job: true\nsinks: {sinks}"
    )
    result = penstock("run", file)
    assert result.returncode == 0, result.stderr
    [parquet] = bucket.copy_to(tmp_path)
    rows = duckdb.sql(f"SELECT amount, fee FROM '{parquet}'").fetchall()
    assert [int(fee) for _, fee in rows] == [int(amount) * 3 // 1000 for amount, _ in rows] != []


def test_holds_exactly_the_libraries_that_are_loaded(unpacked, binaries):
    libraries = {path for path in binaries if path.name.startswith("lib")}
    libraries.remove(unpacked / "libexec/penstock/lib/libpqwalreceiver.so")  # A server module.
    listing = subprocess.check_output(["ldd", *set(binaries) - libraries], text=True)
    loaded = {Path(path).resolve() for path in re.findall(r"=> (.+) \(0x", listing)}
    assert "not found" not in listing
    assert {path for path in loaded if not elf.GLIBC.fullmatch(path.name)} == libraries


def test_no_binary_names_the_builders_tools(binaries):
    assert [path for path in binaries if bytes(ENVIRONMENT) in path.read_bytes()] == []


def test_the_manual_states_the_glibc_that_is_needed(binaries):
    needed = elf.oldest_glibc(binaries, Environment(ENVIRONMENT))
    [stated] = re.findall(r"glibc (2\.\d+) or later", (ROOT / "docs/production.md").read_text())
    assert int(needed.split(".")[1]) <= int(stated.split(".")[1])


def test_psql_knows_the_hosts_terminals(unpacked, postgres):
    if not any(Path(root, "terminfo/x/xterm").exists() for root in ("/lib", "/usr/share")):
        pytest.skip("needs the host's terminfo")
    screen, terminal = os.openpty()
    os.write(screen, b"\\q\n")
    command = [unpacked / "libexec/penstock/bin/psql", "-Xq", postgres.url]
    subprocess.run(command, stdin=terminal, stdout=terminal, env={"TERM": "xterm"}, timeout=30)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
        while chunk := reader.read(4096):
            shown += chunk
    # Readline turns bracketed paste on only for a terminal that it has looked up.
    assert b"\x1b[?2004h" in shown


def test_carries_the_licences(unpacked):
    folder = unpacked / "share/doc/penstock/licenses"
    listed = set(re.findall(r"^\| ([a-z]\S*) \|", (folder / "README.md").read_text(), re.M))
    assert {"cli11", "dagre", "gmp", "libarrow", "libstdcxx", "postgresql", "readline"} <= listed
    assert {"quickjs", "sucrase"} <= listed
    # SQLite is in the public domain.
    assert {name for name in listed if not any((folder / name).glob("*"))} <= {"libsqlite"}


@pytest.fixture
def certificates(tmp_path):
    """A folder like /etc/ssl/certs that trusts only 127.0.0.1, whose key is beside it."""
    folder = tmp_path / "certs"
    folder.mkdir()
    for command in (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=server -keyout key"
        " -addext subjectAltName=IP:127.0.0.1 -out certs/ca-certificates.crt",
        "rehash certs",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    return folder


@pytest.fixture
def run_over_https(penstock, devnet, certificates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "ca-certificates.crt", certificates.parent / "key")
    file = penstock.home / "pipeline.yaml"
    file.write_text(PIPELINE)
    with Provider(devnet("--blocks=3"), tls=context) as provider:
        penstock.endpoints["ethereum"] = provider.url
        yield lambda **variables: penstock("run", file, env=variables)


def test_https_trusts_what_ssl_cert_file_names(run_over_https, certificates):
    assert "certificate is not trusted" in run_over_https().stderr
    run = run_over_https(SSL_CERT_FILE=str(certificates / "ca-certificates.crt"))
    assert run.returncode == 0, run.stderr


def test_https_trusts_the_hosts_bundle(own_mounts, penstock, run_over_https, certificates):
    for link in certificates.glob("*.0"):
        link.unlink()
    penstock.mounts.append(["--bind", str(certificates), "/etc/ssl/certs"])
    run = run_over_https()
    assert run.returncode == 0, run.stderr


def test_sslrootcert_system_means_the_hosts_certificates(own_mounts, penstock, certificates):
    with LocalPostgres(fsync=False) as server:
        server.stop()
        write = server.folder.write
        server.settings |= {
            "ssl": "on",
            "ssl_cert_file": write("crt", (certificates / "ca-certificates.crt").read_text()),
            "ssl_key_file": write("key", (certificates.parent / "key").read_text()),
        }
        server.start()

        def connect():
            url = f"{server.url}?sslrootcert=system"
            psql = penstock.start(url, "-XAtc", "SELECT 7", program="libexec/penstock/bin/psql")
            psql.wait()
            return psql

        assert "certificate verify failed" in connect().stderr
        penstock.mounts.append(["--bind", str(certificates), "/etc/ssl/certs"])
        assert connect().stdout == "7\n"
