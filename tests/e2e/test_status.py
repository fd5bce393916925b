"""What a running pipeline shows: on a terminal, in its log, and over HTTP."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
from contextlib import suppress

import psycopg
import pytest
from pipelines import Pipeline, dataset, sql, table, watchlist
from sites import HOSTILE, Site

from devtools.database import Database
from devtools.penstock import PROGRAM
from devtools.postgres import LocalPostgres


def with_two_lists(sink="out"):
    query = """SELECT * FROM chain
               WHERE dynamic_table_check('tokens', address)
               AND NOT dynamic_table_check('list', id)"""
    tokens = watchlist(backend_entity_name="tokens", cache=True, sql="SELECT address FROM chain")
    return {sink: table(source="kept")}, {"list": watchlist(), "tokens": tokens, "kept": sql(query)}


def test_status_and_metrics_give_the_true_figures(pipeline):
    pipeline.penstock("table", "add", pipeline.write(*with_two_lists()), "list", "a", "b")
    site = Site(pipeline, *with_two_lists(HOSTILE))
    site.wait_for_block(30)
    site.run.wait_until(lambda: site.nodes()["tokens"]["keys"] == tokens_in(pipeline))

    nodes = site.nodes()
    assert [nodes[name]["rows"] for name in ["chain", "kept", HOSTILE]] == [300, 300, 300]
    assert (nodes["kept"]["inputs"], nodes["kept"]["checks"]) == (["chain"], ["list", "tokens"])
    assert (nodes["list"]["keys"], nodes["list"]["age_ms"]) == (2, None)
    assert nodes["tokens"]["age_ms"] < 60_000
    assert nodes["chain"]["progress"].items() >= {"newest": 30, "lag": 0, "percent": 100}.items()
    assert (site.get("/readyz"), site.get("/healthz")[0]) == ((200, "running\n"), 200)

    metrics = site.get("/metrics")[1].splitlines()
    escaped = HOSTILE.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    assert f'penstock_rows_total{{pipeline="test",node="{escaped}",role="sink"}} 300' in metrics
    assert 'penstock_source_committed{pipeline="test",node="chain"} 30' in metrics
    assert 'penstock_dynamic_table_keys{pipeline="test",node="list"} 2' in metrics
    assert 'penstock_state{pipeline="test",state="running"} 1' in metrics
    assert "# TYPE penstock_rows_total counter" in metrics


def tokens_in(pipeline):
    return len({each.address for each in pipeline.all_transfers()})


def test_lag_grows_and_readiness_ends_while_writes_fail(penstock, devnet):
    with LocalPostgres(fsync=False) as server:
        database = Database(server.create_database())
        pipeline = Pipeline(penstock, database, devnet("--blocks=30", "--transfers-per-block=5"))
        site = Site(pipeline, {"out": table()})
        site.wait_for_block(30)

        server.stop()
        pipeline.node.mine(10)
        site.run.wait_until(lambda: site.get("/readyz")[0] == 503)
        status = site.status()
        assert status["state"] == "degraded" and status["cause"].startswith("sink 'out': ")
        assert status["nodes"][0]["progress"].items() >= {"lag": 10, "percent": 75.6}.items()
        assert site.get("/healthz")[0] == 200

        server.start()
        site.wait_for_block(40)
        status = site.status()
        assert (status["state"], status["cause"]) == ("running", None)
        assert "sink 'out'" in status["last_error"]["message"]


@pytest.mark.all_only
def test_a_commit_that_hangs_is_not_running(pipeline):
    site = Site(pipeline, {"out": table()})
    site.wait_for_block(30)
    with psycopg.connect(pipeline.database.url) as blocker:
        blocker.execute("LOCK transfers")
        pipeline.node.mine()
        site.run.wait_until(lambda: site.get("/readyz")[0] == 503)
    site.wait_for_block(31)
    assert site.get("/readyz")[0] == 200


def test_a_pipeline_that_cannot_start_says_why_and_hides_the_key(pipeline):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        origin = f"http://127.0.0.1:{closed.getsockname()[1]}"
        pipeline.penstock.endpoints["matic"] = f"{origin}/v2/topsecretkey"
        site = Site(pipeline, {"out": table()})
        site.run.wait_until(lambda: origin in site.get("/readyz")[1])
        assert (site.get("/readyz")[0], site.status()["state"]) == (503, "starting")
        assert "topsecretkey" not in site.get("/status")[1] + site.get("/metrics")[1]


def test_the_server_only_reads_and_only_for_its_own_name(pipeline):
    site = Site(pipeline, {"out": table()})
    assert site.get("/rows?node=chain")[0] == 404
    assert site.get("/status", method="POST", data=b"")[0] == 405
    assert site.get("/status", headers={"Host": "rebound.test:80"})[0] == 403
    assert site.get("/status", headers={"Host": "localhost:1234"})[0] == 200
    assert not re.search(r"""(src|href)="(?!data:|page\.|dagre\.js|status)""", site.get("/")[1])

    taken = pipeline.penstock("run", pipeline.file, "--listen", site.url.removeprefix("http://"))
    assert taken.returncode == 1 and "cannot listen on 127.0.0.1" in taken.stderr
    assert site.run.returncode is None
    for address in ["localhost", "1:2:3", "70000"]:
        refused = pipeline.penstock("run", pipeline.file, "--listen", address)
        assert refused.returncode == 2 and "is not an address to listen on" in refused.stderr


@pytest.mark.parametrize(("size", "budget"), [(None, 1), ("xs", 0.5), ("XXL", 16)])
def test_resource_size_sets_the_memory_budget(pipeline, size, budget):
    pipeline.top_keys = {"resource_size": size} if size else {}
    assert Site(pipeline, {"out": table()}).status()["memory_budget_bytes"] == budget * 2**30


def test_every_line_of_a_json_log_is_json(pipeline):
    failing = sql("SELECT id, 1 / (block_number - 20) AS n FROM chain") | {"from": "chain"}
    result = pipeline.run_job(
        {"out": table(source="bad")}, {"bad": failing}, flags=["--log-format=json"], expect=1
    )
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert {line["level"] for line in lines} == {"info", "warning", "error"}
    assert "transform 'bad'" in lines[-1]["message"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", lines[-1]["time"])


@pytest.mark.parametrize("variables", [{}, {"NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_a_terminal_shows_progress(penstock, database, devnet, variables):
    chain = devnet("--blocks=200", "--transfers-per-block=5", "--max-logs=50")
    pipeline = Pipeline(penstock, database, chain)
    slowly = {"chain": dataset(requests_per_second=50)}
    file = pipeline.write({"out": table(batch_size=50)}, sources=slowly, job=True)
    ours, theirs = pty.openpty()
    env = penstock.variables() | {"TERM": "xterm", "NO_COLOR": ""} | variables
    shown = b""
    with subprocess.Popen([PROGRAM, "run", file], stderr=theirs, env=env) as run:
        os.close(theirs)
        with suppress(OSError):  # A terminal ends with an error.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)

    assert run.returncode == 0 and b"is complete" in shown
    line = rb"running  block \d+  \d+\.\d%  [1-9][\d,]* rows/s  lag \d+  \d+s left"
    assert bool(re.search(line, shown)) == ("TERM" not in variables), shown
    assert bool(re.search(rb"\x1b\[\d*m", shown)) == (not variables)


@pytest.mark.all_only
def test_a_node_that_hangs_is_not_running(pipeline):
    site = Site(pipeline, {"out": table()})
    site.wait_for_block(30)
    os.kill(pipeline.node.process.pid, signal.SIGSTOP)
    site.run.wait_until(lambda: "does not answer" in site.get("/readyz")[1])
    os.kill(pipeline.node.process.pid, signal.SIGCONT)
    site.run.wait_until(lambda: site.get("/readyz")[0] == 200)
