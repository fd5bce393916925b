import base64
import os
import ssl
import subprocess

import pytest
from pipelines import Pipeline, dataset, table

from devtools.faulty_provider import MISHAPS, FaultyProvider, Limits
from devtools.provider import Provider

OUT = {"out": table(primary_key="id")}


def test_a_backfill_through_every_fault_ends_with_exactly_the_right_rows(
    penstock, database, devnet
):
    node = devnet("--blocks=400", "--transfers-per-block=4", "--finality-depth=30")
    limits = Limits(blocks=20, results=60, addresses=2, batch=8, oversized_block=150)
    seed = int(os.environ.get("PENSTOCK_TEST_SEED", "1"))
    expected = node.transfers(0, node.head())
    tokens = sorted({transfer.address for transfer in expected})[:5]
    sources = {
        "chain": dataset(request_timeout="1s", poll_interval="20ms"),
        "logs": dataset("matic.raw_logs", poll_interval="20ms"),
        "few": dataset(filter=f"address IN {tuple(tokens)}", poll_interval="20ms"),
    }
    sinks = OUT | {name + "_out": table(name, name) for name in ("logs", "few")}
    with FaultyProvider(node, seed, limits) as provider:
        Pipeline(penstock, database, provider).run_job(sinks, sources=sources)

    assert database.transfers("transfers") == expected
    assert database.transfers("few") == [one for one in expected if one.address in tokens]
    logs = node.call("eth_getLogs", {"fromBlock": "0x0", "toBlock": "latest"})
    assert database.rows("SELECT id, data FROM logs ORDER BY block_number, log_index") == [
        (f"log_{log['blockHash']}_{int(log['logIndex'], 16)}", log["data"]) for log in logs
    ]
    refusals = {"range limit", "result limit", "address limit", "batch limit", "oversized block"}
    assert set(provider.injected) == set(MISHAPS) | refusals


def test_requests_in_flight_are_capped_for_all_sources_together(penstock, database, devnet):
    node = devnet("--blocks=60", "--transfers-per-block=1")
    sources = {name: dataset(fetch_batch_size=5) for name in ("a", "b", "c")}
    sources["c"]["max_requests_in_flight"] = 2
    with Provider(node) as provider:
        provider.delay = 0.01
        sinks = {name + "_out": table(name, name) for name in sources}
        Pipeline(penstock, database, provider).run_job(sinks, sources=sources)

    assert provider.most_in_flight == 2
    assert database.transfers("a") == node.transfers(0, node.head())


def test_a_stalled_head_and_a_distant_start_are_reported_as_lag(pipeline):
    head = pipeline.node.head()
    keys = {"poll_interval": "20ms", "health_check_interval": "50ms"}
    run = pipeline.start(
        OUT | {"far_out": table("far", "far")},
        sources={"chain": dataset(**keys), "far": dataset(start_at=5000, **keys)},
    )
    run.wait_for_log(f"may lag: its head has stayed at block {head}")
    run.wait_for_log(f"lags: it is at block {head}, and block 5000 is wanted next")


@pytest.fixture
def authority(tmp_path):
    """A folder with ca.pem, and the context of a server at 127.0.0.1 that it vouches for."""
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2"
    (tmp_path / "trusted").mkdir()
    for command in (
        f"{new} -subj /CN=authority -keyout ca.key -out trusted/ca.pem",
        f"{new} -subj /CN=node -keyout node.key -out node.pem -CA trusted/ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        "rehash trusted",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "node.pem", tmp_path / "node.key")
    return tmp_path / "trusted", context


def test_https_needs_a_trusted_certificate_for_the_right_host(pipeline, penstock, authority):
    folder, context = authority
    file = pipeline.write(OUT, job=True)

    def run(url, cert_file="", cert_dir=""):
        penstock.endpoints["matic"] = url + "/s3cretkey"
        trust = {"SSL_CERT_FILE": str(cert_file), "SSL_CERT_DIR": str(cert_dir)}
        result = penstock("run", file, env=trust)
        assert "s3cretkey" not in result.stderr
        return result

    with Provider(pipeline.node, tls=context) as provider:
        other_host = provider.url.replace("127.0.0.1", "localhost")
        for refused, cause in (
            (run(provider.url), "certificate is not trusted"),
            (run(other_host, folder / "ca.pem"), "certificate is not trusted"),
            (run(provider.url, folder / "none.pem"), "none.pem"),
        ):
            assert refused.returncode == 1
            assert cause in refused.stderr
            assert "SSL_CERT_FILE" in refused.stderr
        assert provider.requests == 0
        assert run(provider.url, cert_file=folder / "ca.pem").returncode == 0
        assert run(provider.url, cert_dir=folder).returncode == 0
    assert pipeline.database.transfers("transfers") == pipeline.all_transfers()


def test_a_login_in_the_address_and_an_httpauth_secret_are_sent(pipeline, penstock):
    penstock.secrets["RPC"] = '{"type":"httpauth","secretKey":"X-Key","secretValue":"s3cret"}'
    with Provider(pipeline.node) as provider:
        penstock.endpoints["matic"] = provider.url.replace("//", "//joe:p%40ss@")
        pipeline.run_job(OUT, sources={"chain": dataset(secret_name="RPC")})

    assert provider.request_headers["X-Key"] == "s3cret"
    login = base64.b64encode(b"joe:p@ss").decode()
    assert provider.request_headers["Authorization"] == f"Basic {login}"
