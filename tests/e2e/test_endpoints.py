import base64
import itertools
import json
import os

import pytest
from pipelines import Pipeline, dataset, sql, table, watchlist

from devtools.faulty_provider import MISHAPS, FaultyProvider, Limits
from devtools.provider import Provider, Reply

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


def test_a_stalled_head_and_a_distant_start_are_told_apart(pipeline):
    head = pipeline.node.head()
    keys = {"poll_interval": "20ms", "health_check_interval": "50ms"}
    run = pipeline.start(
        OUT | {"far_out": table("far", "far")},
        sources={"chain": dataset(**keys), "far": dataset(start_at=5000, **keys)},
    )
    run.wait_for_log(f"may lag: its head has stayed at block {head}")
    run.wait_for_log("start_at is block 5000, and the chain at")
    assert "lags" not in run.stderr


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


class Tampering(Provider):
    """`tamper(calls, answers)` may change the answers, or give a whole reply in their place."""

    def __init__(self, pipeline, tamper):
        super().__init__(pipeline.node)
        self.tamper = tamper
        pipeline.penstock.endpoints["matic"] = self.url

    def answer(self, body):
        request = json.loads(body)
        calls = request if isinstance(request, list) else [request]
        answers = json.loads(super().answer(json.dumps(calls).encode()).body)
        whole = answers if calls is request else answers[0]
        return self.tamper(calls, answers) or Reply(json.dumps(whole).encode())


def refuse(answer, message):
    del answer["result"]
    answer["error"] = {"code": -32000, "message": message}


def test_a_range_split_over_requests_is_vouched_for_in_each(penstock, database, devnet):
    node = devnet("--blocks=120", "--transfers-per-block=4", "--finality-depth=2")
    pipeline, lagged = Pipeline(penstock, database, node), []
    expected = pipeline.all_transfers()
    wallets = {each.recipient for each in expected} | {f"0x{n << 148:040x}" for n in range(2500)}
    query = sql("SELECT * FROM chain WHERE dynamic_table_check('list', [sender, recipient])")
    nodes = {"out": table(source="kept")}, {"list": watchlist(), "kept": query}
    penstock("table", "add", pipeline.write(*nodes), "list", *wallets)

    def lag_once_for_recipients(calls, answers):
        ranges = [call["params"][0] for call in calls if "fromBlock" in str(call["params"])]
        ends_late = ranges and int(ranges[0]["toBlock"], 16) > 80
        if lagged or not ends_late or len(ranges[0]["topics"]) < 3:
            return
        lagged.append(ranges)
        for answer in answers:
            answer["result"] = [] if isinstance(answer["result"], list) else None

    with Tampering(pipeline, lag_once_for_recipients):
        pipeline.run_job(*nodes, {"chain": dataset(fetch_batch_size=3, poll_interval="20ms")})

    assert lagged and database.transfers("transfers") == expected


def test_one_error_of_the_finalized_tag_makes_no_block_final(penstock, database, devnet):
    node = devnet("--blocks=310", "--transfers-per-block=1", "--finality-depth=300")
    pipeline, refused = Pipeline(penstock, database, node), []

    def refuse_finality_once(calls, answers):
        if not refused and calls[0]["params"][:1] == ["finalized"]:
            refused.append(refuse(answers[0], "internal error"))

    with Tampering(pipeline, refuse_finality_once):
        run = pipeline.start(OUT, sources={"chain": dataset()})
        pipeline.catch_up(run)
        pipeline.fork(280)  # Deeper than what is final without the tag.
        pipeline.catch_up(run)

    assert refused and database.transfers("transfers") == pipeline.all_transfers()


@pytest.mark.parametrize(("times", "status"), [(2, 0), (1000, 1)])
@pytest.mark.parametrize("message", ["Receipt not available", None])
def test_only_a_lasting_refusal_stops_the_pipeline(pipeline, message, times, status):
    refused = []

    def refuse_logs(calls, answers):
        if calls[-1]["method"] == "eth_getLogs" and len(refused) < times:
            refused.append(calls)
            return refuse(answers[0], message) if message else Reply(b"<html>No</html>", 403)

    with Tampering(pipeline, refuse_logs):
        pipeline.run_job(OUT, expect=status)

    # A refused batch may be repeated at once as single calls, which is still the same attempt.
    unbatched = sum(len(first) > len(second) for first, second in itertools.pairwise(refused))
    assert len(refused) - unbatched == min(times, 6)
    assert status or pipeline.database.transfers("transfers") == pipeline.all_transfers()
