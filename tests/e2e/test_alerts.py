"""deploy/prometheus/alerts.yml, evaluated by promtool on what the program really serves."""

import functools
import json
import re
import shutil
import socket
import subprocess

import pytest
from pipelines import Pipeline, sql, table, watchlist
from sites import Site

from devtools import apt
from devtools.penstock import ROOT

RULES = ROOT / "deploy/prometheus/alerts.yml"
MINUTES = 70


@functools.cache
def promtool():
    # Newer releases of Debian give it a package of its own.
    return (
        shutil.which("promtool") or apt.unpacked("prometheus", ("promtool",)) / "usr/bin/promtool"
    )


def check(*arguments, text=None):
    done = subprocess.run([promtool(), *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def assert_firing(folder, alerts, first, second=None):
    """After MINUTES of scrapes. Between `first` and `second` lies the first minute's change."""
    series = []
    for name, value in first.items():
        step = (second or first).get(name, value) - value
        series.append({"series": name, "values": f"{value:f}{step:+f}x{MINUTES}"})
    expected = [{"labels": f'{{alertname="Penstock{name}"}}', "value": 1} for name in alerts]
    query = {"expr": 'group by (alertname) (ALERTS{alertstate="firing"})'}
    query |= {"eval_time": f"{MINUTES}m", "exp_samples": expected}
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [query]}
    file = folder / "case.yml"
    file.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    check("test", "rules", file)


def changed(metrics, name, value):
    """For a fault that takes long to bring about. The series must be one that is served."""
    series = [each for each in metrics if re.match(f"penstock_{name}", each)]
    assert series, name
    return metrics | dict.fromkeys(series, value)


@pytest.fixture
def site(pipeline):
    pipeline.top_keys = {"max_lag": "10m"}
    kept = sql("SELECT * FROM chain WHERE NOT dynamic_table_check('list', id)")
    mine = sql("SELECT * FROM chain WHERE dynamic_table_check('wallets', sender)")
    wallets = watchlist(backend_entity_name="wallets", backfill=True, backfill_from="earliest")
    transforms = {"list": watchlist(), "kept": kept, "wallets": wallets, "mine": mine}
    own = table("own", "mine", primary_key="id", on_error="dead_letter")
    sinks = {"out": table(source="kept"), "own": own}
    pipeline.node.mine(100)
    site = Site(pipeline, sinks, transforms)
    site.wait_for_block(130)
    site.run.wait_until(lambda: site.nodes()["chain"]["progress"]["finalized"] == 130 - 64)
    site.run.wait_until(lambda: site.nodes()["own"]["dead_letters"] == 0)
    return site


def test_the_rules_use_only_metrics_that_are_served_and_the_manual_lists_them(site):
    used = set(re.findall(r"(?<!_)penstock_\w+", RULES.read_text()))
    assert len(used) > 10 and used <= {name.split("{")[0] for name in site.metrics()}
    manual = (ROOT / "docs/monitoring.md").read_text()
    alerts = re.findall(r"alert: (\w+)", RULES.read_text())
    assert sorted(re.findall(r"`(Penstock\w+)`", manual)) == sorted(alerts)


@pytest.mark.all_only
def test_a_healthy_pipeline_is_quiet_and_each_fault_has_its_alert(site, pipeline, tmp_path):
    check("check", "rules", RULES)
    before = site.metrics()
    final = site.nodes()["chain"]["progress"]["finalized"]
    site.wait_for_block(pipeline.node.mine(5))
    site.run.wait_until(lambda: site.nodes()["chain"]["progress"]["finalized"] == final + 5)
    healthy = site.metrics()

    check("check", "metrics", text=site.get("/metrics")[1])

    moving = healthy | {
        name: 2 * healthy[name] - before[name]
        for name in before
        if re.match(r"penstock_(source_(newest|finalized|committed)|\w+_total)\{", name)
    }
    assert_firing(tmp_path, [], healthy, moving)
    stalled = changed(moving, "source_finalized", final + 5)
    assert_firing(tmp_path, ["FinalityStalled"], healthy, stalled)
    assert_firing(tmp_path, ["Down"], {'up{job="penstock"}': 0})
    for alert, name, value in [
        ("Failed", r'state\{.*"error"', 1),
        ("Lagging", "sink_lag_seconds", 601),
        ("FallingBehind", "source_lag_seconds", 301),
        ("HeadStuck", "source_head_age_seconds", 301),
        ("DeadLetters", "sink_dead_letters", 1),
        ("HistoryFailed", "backfill_keys_failed", 1),
        ("OverMemoryBudget", "memory_bytes", 2**31),
    ]:
        assert_firing(tmp_path, [alert], changed(healthy, name, value))

    pipeline.database.execute("ALTER TABLE transfers ADD CHECK (block_number <= 135)")
    pipeline.node.mine()
    site.run.wait_until(lambda: site.nodes()["out"]["trouble"])
    assert_firing(tmp_path, ["NotRunning", "SinkFailing"], site.metrics())


@pytest.mark.all_only
def test_a_node_that_cannot_be_reached_has_its_alerts(penstock, database, devnet, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        pipeline = Pipeline(penstock, database, devnet("--blocks=1"))
        penstock.endpoints["matic"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        site = Site(pipeline, {"out": table()})
        site.run.wait_until(lambda: site.nodes()["chain"]["trouble"])
        later = site.metrics()
    first = changed(later, "rpc_", 0)
    assert_firing(tmp_path, ["NotRunning", "SourceFailing", "EndpointErrors"], first, later)
