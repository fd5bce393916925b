"""Lag in seconds, `max_lag`, and the calls that each endpoint is sent."""

import json
import re
import threading
from collections import Counter

import psycopg
import pytest
from pipelines import Pipeline, dataset, table
from sites import Site
from test_lifecycle import op  # noqa: F401

from devtools.provider import Provider, Reply

VOID = {"type": "blackhole", "from": "chain"}


def of_node(site, metric, node):
    return site.metrics().get(f'penstock_{metric}{{pipeline="test",node="{node}"}}')


@pytest.fixture
def moving(penstock, database, devnet):
    node = devnet("--blocks=100", "--block-time=200ms", "--transfers-per-block=1")
    return Pipeline(penstock, database, node)


def test_a_sink_that_is_further_behind_than_max_lag_is_not_ready(moving):
    moving.top_keys = {"max_lag": "3s"}
    site = Site(moving, {"out": table()})
    site.run.wait_until(lambda: site.get("/readyz")[0] == 200 and site.nodes()["out"]["commits"])
    with psycopg.connect(moving.database.url) as blocker:
        blocker.execute("LOCK transfers")
        late = r"lagging: sink 'out' is \d+s behind, and max_lag is 3s"
        site.run.wait_until(lambda: re.match(late, site.get("/readyz")[1]))
        assert (site.get("/readyz")[0], site.get("/healthz")[0]) == (503, 200)
        assert of_node(site, "sink_lag_seconds", "out") > 3
        assert of_node(site, "source_lag_seconds", "chain") > 3
    site.run.wait_until(lambda: site.get("/readyz") == (200, "running\n"))


def test_waiting_for_finality_or_confirmations_is_no_lag(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=200", "--transfers-per-block=1"))
    pipeline.top_keys = {"max_lag": "1m"}
    sinks = {"final": VOID | {"emit": "finalized"}, "deep": VOID | {"emit": 40}, "now": VOID}
    site = Site(pipeline, sinks, {}, {"chain": dataset(start_at="earliest")})
    site.wait_for_block(136)
    site.run.wait_until(lambda: site.nodes()["chain"]["progress"]["lag"] == 0)

    nodes = site.nodes()
    shown = [(nodes[name]["emit"], nodes[name]["lag_seconds"]) for name in sinks]
    assert shown == [("finalized", 0), ("40", 0), ("latest", 0)]
    expected = {"newest": 200, "finalized": 136, "percent": 100, "waiting_for": None}
    assert nodes["chain"]["progress"].items() >= expected.items()
    assert site.get("/readyz") == (200, "running\n")


def test_blocks_from_before_the_start_are_as_late_as_they_are_old(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=30", "--transfers-per-block=1"))
    pipeline.run_job({"out": table()})
    pipeline.node.mine(900)  # Of two seconds each.
    pipeline.top_keys = {"max_lag": "10m"}
    site = Site(pipeline, {"out": table()}, {}, {"chain": dataset(requests_per_second=2)})
    site.run.wait_until(lambda: site.status()["state"] != "starting")
    status = site.run.wait_until(lambda: (now := site.status())["nodes"][1]["lag"] and now)
    progress = status["nodes"][0]["progress"]
    assert (status["state"], progress["lag"]) == ("lagging", 900)
    assert 1798 <= progress["lag_seconds"] < 1860


def test_apply_does_not_wait_for_a_backfill_and_get_shows_its_lag(op, pipeline):  # noqa: F811
    pipeline.node.mine(9000)
    pipeline.top_keys = {"max_lag": "1m"}
    pipeline.penstock.endpoints["matic"] += "/v2/topsecretkey"
    slowly = {"chain": dataset(start_at="earliest", requests_per_second=2)}
    assert "is running" in op("apply", pipeline.write({"out": VOID}, {}, slowly))
    details = op("get", "test")
    assert re.search(r"cause: +sink 'out' is .+ behind, and max_lag is 1m 00s", details)
    assert re.search(r"\d+ behind, lag \d+[hm] ", details)
    assert re.search(r"commits: \d+, lag: \d+[hm] ", details)
    assert re.search(rf"matic +{pipeline.node.url} +eth_chainId +1 +0 +\d+\n", details)
    assert "topsecretkey" not in details + op("get", "test", "--json")


def test_a_head_that_stands_still_is_not_ready(pipeline):
    pipeline.top_keys = {"max_lag": "2s"}
    site = Site(pipeline, {"out": table()})
    site.wait_for_block(30)
    site.run.wait_until(lambda: "its node's newest block is" in site.get("/readyz")[1])
    assert site.get("/readyz")[0] == 503
    assert of_node(site, "source_failing", "chain") == 1
    assert of_node(site, "source_head_age_seconds", "chain") > 2
    assert of_node(site, "sink_lag_seconds", "out") is None
    site.run.wait_until(lambda: pipeline.node.mine() and site.get("/readyz")[0] == 200)


def test_a_real_chain_is_judged_by_its_clock_unless_the_source_has_ended(
    penstock, database, devnet
):
    """The devnet's blocks are dated 2023, like those of a node that is still syncing."""
    pipeline = Pipeline(penstock, database, devnet("--blocks=30", "--chain-id=137"))
    pipeline.top_keys = {"max_lag": "1h"}
    site = Site(pipeline, {"out": VOID})
    site.run.wait_until(lambda: "newest block is" in site.get("/readyz")[1])
    site.run.terminate()

    site = Site(pipeline, {"out": VOID}, {}, {"chain": dataset(start_at="earliest", end_block=20)})
    site.wait_for_block(20)
    assert site.get("/readyz") == (200, "running\n")


@pytest.mark.parametrize(("value", "says"), [("0s", "at least 1s"), ("soon", "max_lag")])
def test_a_max_lag_that_cannot_be_met_is_refused(pipeline, value, says):
    pipeline.top_keys = {"max_lag": value}
    refused = pipeline.penstock("validate", pipeline.write({"out": VOID}))
    assert refused.returncode == 2 and says in refused.stderr


class Meter(Provider):
    """Fails the first request, and measures each method's answers."""

    def __init__(self, upstream):
        super().__init__(upstream)
        self.sizes, self.refused = Counter(), Counter()
        self._counting = threading.Lock()  # Each connection has its own thread.

    def answer(self, body):
        calls = json.loads(body)
        methods = {c["id"]: c["method"] for c in (calls if isinstance(calls, list) else [calls])}
        with self._counting:
            if not self.refused:
                self.refused.update(methods.values())
                return Reply(status=503)
        reply = super().answer(body)
        answers = json.loads(reply.body)
        with self._counting:
            for each in answers if isinstance(answers, list) else [answers]:
                self.sizes[methods[each["id"]]] += len(json.dumps(each, separators=(",", ":")))
        return reply


def test_calls_errors_and_bytes_are_those_that_the_provider_counts(pipeline):
    meter = pipeline.penstock.enter(Meter(pipeline.node))
    keys = ["first-key-5f3a9c", "second-key-77b1d0"]
    pipeline.penstock.endpoints["matic"] = f"{meter.url}/v2/{keys[0]},{meter.url}?key={keys[1]}"
    once = {"start_at": "earliest", "poll_interval": "1h", "health_check_interval": "1h"}
    sources = {"chain": dataset(**once), "logs": dataset("matic.raw_logs", **once)}
    site = Site(pipeline, {"out": VOID, "raw": VOID | {"from": "logs"}}, {}, sources)
    site.wait_for_block(30)
    site.run.wait_until(lambda: site.nodes()["logs"]["progress"]["committed"] == 30)

    def totals(figure):
        pattern = rf'penstock_rpc_{figure}_total\{{pipeline="test",chain="matic",.*method="(\w+)"'
        by_method = Counter()
        for name, value in site.metrics().items():
            if found := re.match(pattern, name):
                by_method[found[1]] += value
        return +by_method

    site.run.wait_until(lambda: totals("calls") == meter.calls, "equal counts")
    site.run.wait_until(lambda: totals("received_bytes").total() == meter.reply_bytes)
    assert totals("errors") == meter.refused
    for method, size in totals("received_bytes").items():
        # Commas and brackets make the difference.
        assert 0 <= size - meter.sizes[method] <= 3 * meter.calls[method], method
    assert {each["endpoint"] for each in site.status()["rpc"]} == {meter.url, f"{meter.url} #2"}
    assert not [key for key in keys if key in site.get("/status")[1] + site.get("/metrics")[1]]


def test_the_value_of_a_variable_is_not_served(pipeline, monkeypatch):
    monkeypatch.setenv("TABLE", "private_name_of_a_table")
    site = Site(pipeline, {"out": table("${TABLE}"), "void": VOID})
    site.run.wait_until(lambda: site.nodes()["out"]["rows"] == 300)
    pipeline.database.execute("ALTER TABLE private_name_of_a_table ADD CHECK (block_number <= 30)")
    pipeline.node.mine()
    site.run.wait_until(lambda: "${TABLE}" in site.get("/readyz")[1])
    assert "private_name" not in site.get("/status")[1]


def test_the_time_left_allows_for_the_recent_blocks(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=500", "--transfers-per-block=1"))
    slowly = {"chain": dataset(start_at="earliest", requests_per_second=10)}
    site = Site(pipeline, {"out": VOID}, {}, slowly)
    site.wait_for_block(436)
    # The last 64 blocks take three calls each.
    assert 10 <= site.nodes()["chain"]["progress"]["seconds_left"] <= 25


@pytest.mark.parametrize(
    ("last", "emit", "reached", "awaited"),
    [(999, "latest", 99, "new blocks"), (89, "finalized", 35, "finality")],
)
def test_a_job_says_what_it_waits_for(penstock, database, devnet, last, emit, reached, awaited):
    pipeline = Pipeline(penstock, database, devnet("--blocks=99", "--transfers-per-block=1"))
    sources = {"chain": dataset(start_at="earliest", end_block=last)}
    site = Site(pipeline, {"out": VOID | {"emit": emit}}, {}, sources, True)
    site.wait_for_block(reached)
    expected = {"lag": 0, "waiting_for": awaited, "percent": 100 * (reached + 1) / (last + 1)}
    assert site.nodes()["chain"]["progress"].items() >= expected.items()
