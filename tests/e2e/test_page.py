"""The status page, kept open in Chromium while things happen to its pipeline."""

import os
import re
import shutil
import signal
from itertools import pairwise

import psycopg
import pytest
from pipelines import Pipeline, dataset, sql, table, watchlist
from sites import HOSTILE, Site

from devtools.browser import Browser
from devtools.waiting import wait_until

pytestmark = pytest.mark.all_only

VOID = {"type": "blackhole", "from": "chain"}
LIST = "customer_deposit_addresses_of_the_european_exchange"

# In the screen's pixels.
GEOMETRY = """(() => {
  const frame = (element) => {
    const { left, top, right, bottom } = element.getBoundingClientRect();
    return [left, top, right, bottom];
  };
  const along = (path) => Array.from({ length: 201 }, (_, step) => {
    const point = path.getPointAtLength((path.getTotalLength() * step) / 200);
    const { x, y } = point.matrixTransform(path.getScreenCTM());
    return [x, y];
  });
  return {
    view: frame(document.getElementById("graph")),
    boxes: [...document.querySelectorAll("[data-node]")].map((node) => ({
      name: [...node.querySelectorAll(".name")].map((line) => line.textContent).join(""),
      frame: frame(node.querySelector("rect")),
      texts: [...node.querySelectorAll("text")].filter((text) => text.textContent).map(frame),
    })),
    edges: [...document.querySelectorAll(".edge")].map(along),
  };
})()"""
LINES_OF_FIGURES = """[...document.querySelectorAll("td.figure")].map((cell) => {
  const range = document.createRange();
  range.selectNodeContents(cell);
  return range.getClientRects().length;
})"""


@pytest.fixture(scope="module")
def chromium():
    assert shutil.which("chromium"), "install chromium, or run ./dev test --all as root"
    with Browser() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    chromium.set_screen(1366)
    chromium.problems.clear()
    yield chromium
    assert not re.search("NaN|undefined|null", chromium.evaluate("document.body.innerHTML"))
    assert chromium.problems == []
    chromium.open("about:blank")


def watch(page, site, state="running"):
    page.open(site.url)
    page.wait_for_text("title", f"test: {state}")


def is_dimmed(page):
    return float(page.evaluate("getComputedStyle(document.querySelector('main')).opacity")) < 1


def marked_nodes(page):
    boxes = "[...document.querySelectorAll('.box.failing')]"
    return page.evaluate(boxes + ".map((box) => box.parentNode.dataset.node)")


def large_pipeline():
    """Five columns of long names, and a list that transforms of three columns check."""
    check = f"dynamic_table_check('{LIST}', recipient)"
    prefix = "erc20_transfers_of_customers_"
    source = "polygon_mainnet_erc20_transfers"
    queries = {
        "to_any_address": f"SELECT * FROM {source} WHERE amount > 0",
        "to_watched_addresses": f"SELECT * FROM {source} WHERE {check}",
        "above_the_dust_limit": f"SELECT * FROM {prefix}to_any_address WHERE amount > 9",
        "above_the_limit_and_ours": f"SELECT * FROM {prefix}above_the_dust_limit WHERE {check}",
        "to_others": f"SELECT * FROM {prefix}above_the_dust_limit WHERE NOT {check}",
        "in_even_blocks": f"SELECT * FROM {prefix}to_any_address WHERE block_number % 2 = 0",
    }
    transforms = {prefix + name: sql(query) for name, query in queries.items()}
    sinks = {f"{name[6:]}_sink": VOID | {"from": name} for name in transforms}
    sinks["credit_final_deposits_to_the_ledger"] = VOID | {
        "from": prefix + "above_the_limit_and_ours",
        "emit": "finalized",
    }
    return sinks, {LIST: watchlist(), **transforms}, {source: dataset(start_at="earliest")}


def overlap(one, other, margin=1):
    return all(one[i] + margin < other[i + 2] and other[i] + margin < one[i + 2] for i in (0, 1))


def contains(outer, inner):
    return all(outer[i] <= inner[i] + 1 and inner[i + 2] <= outer[i + 2] + 1 for i in (0, 1))


def check_graph(page, names, edges):
    """Every name is whole and in view, and nothing runs into a box."""
    shown = page.evaluate(GEOMETRY)
    boxes = shown["boxes"]
    assert sorted(box["name"] for box in boxes) == sorted(names)
    assert len(shown["edges"]) == edges
    for box in boxes:
        assert contains(shown["view"], box["frame"])
        assert all(contains(box["frame"], text) for text in box["texts"])
        assert sum(overlap(box["frame"], other["frame"]) for other in boxes) == 1
        assert not [p for edge in shown["edges"] for p in edge if overlap(box["frame"], p * 2)]


def test_a_deep_pipeline_runs_downwards_at_full_size(page, pipeline, tmp_path):
    names = ["chain", *(f"step_{n}" for n in range(9))]
    query = "SELECT * FROM {} WHERE NOT dynamic_table_check('list', id)"
    transforms = {name: sql(query.format(before)) for before, name in pairwise(names)}
    sinks = {"W" * 60: VOID | {"from": names[-1]}, "early": VOID}
    site = Site(pipeline, sinks, transforms | {"list": watchlist()})
    watch(page, site)
    site.run.kill()
    page.wait_for_text("title", "unreachable")
    page.save_picture(tmp_path / "deep.png")
    check_graph(page, [*names, *sinks, "list"], edges=20)
    assert box_width(page) == pytest.approx(200, abs=1)


def test_a_large_pipeline_is_readable_on_a_laptop_and_a_phone(page, pipeline, tmp_path):
    sinks, transforms, sources = large_pipeline()
    site = Site(pipeline, sinks, transforms, sources)
    watch(page, site)
    pipeline.database.execute(
        "INSERT INTO streamling.watched (value) SELECT n::text FROM generate_series(1, 12345) n"
    )
    page.wait_for_text("#tables", "12,345")
    page.wait_for_text("#progress", "block 30; sinks that wait are at 0\ncaught up")

    for width in (1366, 390):
        page.set_screen(width)
        wait_until(lambda: page.evaluate("graph.scrollWidth == graph.clientWidth"), "it to fit")
        page.save_picture(tmp_path / f"{width}.png")
        check_graph(page, [*sinks, *transforms, *sources], edges=16)
        assert set(page.evaluate(LINES_OF_FIGURES)) == {1}
        assert page.evaluate("document.documentElement.scrollWidth") == width
        label = "document.querySelector('#lag-chart text').getBoundingClientRect().height"
        assert page.evaluate(label) >= 11
        if width > 1000:
            assert box_width(page) >= 180

    for _ in range(4):
        page.evaluate("document.getElementById('zoom-in').click()")
    assert box_width(page) >= 200
    page.evaluate("document.getElementById('zoom-fit').click()")
    assert page.evaluate("graph.scrollWidth == graph.clientWidth")


def box_width(page):
    return page.evaluate("document.querySelector('.box').getBoundingClientRect().width")


def test_names_stay_text_and_figures_are_true(page, pipeline):
    transforms = {
        "constructor": watchlist(),
        "kept": sql("SELECT * FROM chain WHERE NOT dynamic_table_check('constructor', id)"),
    }
    sinks = {HOSTILE: table(source="kept")}
    pipeline.penstock("table", "add", pipeline.write(sinks, transforms), "constructor", "a")
    pipeline.penstock.endpoints["matic"] += "/v2/topsecretkey"
    site = Site(pipeline, sinks, transforms)
    watch(page, site)
    page.wait_for_text("#progress", "block 30 of 30\ncaught up")
    page.wait_for_text("#graph", "1 key")

    assert "1 keys" not in page.text("#graph") and "300 rows" in page.text("#graph")
    assert page.evaluate("document.images.length") == 0 and "<img" in page.text("#graph")
    assert page.text("#lag-now") == "0 s, 0 blocks"
    assert f"matic: {pipeline.node.url}" in page.text("#calls")
    assert re.search(r"eth_chainId\s+1\s+0\s+\d+ B", page.text("#calls"))
    assert "topsecretkey" not in page.text()
    assert "Permission is hereby granted" in site.get("/dagre.js")[1]

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.set_screen(1366, dark=True)
    assert (light, page.evaluate(background)) == ("rgb(245, 246, 248)", "rgb(16, 20, 24)")


def test_a_sink_shows_its_dead_letters(page, pipeline):
    pipeline.database.execute("CREATE TABLE transfers (log_index int8 CHECK (log_index <> 2))")
    sinks = {"out": table(source="kept", on_error="dead_letter")}
    watch(page, Site(pipeline, sinks, {"kept": sql("SELECT log_index FROM chain", "log_index")}))
    bad = sum(each.log_index == 2 for each in pipeline.all_transfers())
    page.wait_for_text("#graph", f"{bad} dead letters")


@pytest.mark.parametrize(("end", "state"), [("kill", "unreachable"), ("terminate", "stopped")])
def test_the_figures_of_a_process_that_is_gone_are_dimmed_and_dated(page, pipeline, end, state):
    site = Site(pipeline, {"out": table()})
    watch(page, site)
    assert not is_dimmed(page)
    getattr(site.run, end)()
    page.wait_for_text("title", f"test: {state}")
    wait_until(lambda: re.fullmatch(r"as of .*\d:\d\d.*, [2-9] s ago", page.text("#about")))
    assert page.text("#state") == state and is_dimmed(page)


def test_a_job_waits_for_its_last_block_and_then_is_completed(page, pipeline):
    sources = {"chain": dataset(start_at="earliest", end_block=99)}
    site = Site(pipeline, {"out": table()}, {}, sources, True)
    watch(page, site)
    page.wait_for_text("#progress", "31%\nblock 30 of 99\nwaiting for new blocks")
    pipeline.node.mine(100)
    assert site.run.wait() == 0
    wait_until(lambda: re.search(r"[2-9] s ago", page.text("#about")))
    assert (page.text("title"), page.text("#state")) == ("test: completed", "completed")
    assert "100%\nblock 99 of 99\ndone" in page.text("#progress")
    assert page.evaluate("cause.hidden") and not is_dimmed(page)


def test_the_first_moment_of_a_backfill_adds_up(page, penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=250000", "--transfers-per-block=1"))
    pipeline.top_keys = {"max_lag": "1h"}
    sources = {"chain": dataset(start_at="earliest")}
    site = Site(pipeline, {"out": table(batch_size=10**7, batch_flush_interval="1h")}, {}, sources)
    watch(page, site, "lagging")
    assert "0%\n0 of 250,001 blocks\n250,001 behind" in page.text("#progress")
    assert page.text("#lag-now") == "5 days, 250,001 blocks (max_lag 1 h)"


def test_an_error_is_marked_as_passed_and_gives_way_to_the_one_that_ends_the_run(page, pipeline):
    site = Site(pipeline, {"out": table()})
    site.wait_for_block(30)
    watch(page, site)
    assert page.text("#last-error") == "None"
    # Only a connection that is in use gives an error when it is cut.
    cut = """SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
             WHERE datname = current_database() AND wait_event_type = 'Lock'"""
    with psycopg.connect(pipeline.database.url) as blocker:
        blocker.execute("LOCK TABLE _penstock_positions")
        pipeline.node.mine()
        site.run.wait_until(lambda: pipeline.database.value(cut) > 0)
    site.wait_for_block(31)
    wait_until(lambda: re.fullmatch(r"Passed, \d+ s ago", page.text("#error-time")))

    pipeline.database.execute("ALTER TABLE transfers ADD CONSTRAINT shut CHECK (block_number < 32)")
    pipeline.node.mine()
    assert site.run.wait() == 1
    wait_until(lambda: re.fullmatch(r"It ended the run, [3-9] s ago", page.text("#error-time")))
    assert page.text("title") == "test: error"
    assert "shut" in page.text("#last-error") and "shut" in page.text("#cause")


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL])
def test_head_and_lag_are_unknown_without_the_node(page, pipeline, fault):
    site = Site(pipeline, {"out": table()})
    watch(page, site)
    page.wait_for_text("#progress", "caught up")
    os.kill(pipeline.node.process.pid, fault)
    page.wait_for_text("#progress", "head and lag unknown")

    assert (page.text("#state"), page.text("#lag-now")) == ("degraded", "unknown")
    assert "100%" not in page.text("#progress") and marked_nodes(page) == ["chain"]
    assert pipeline.node.url in page.text("#last-error")
    assert page.text("#error-time").startswith("Still failing")
    if fault == signal.SIGSTOP:
        os.kill(pipeline.node.process.pid, signal.SIGCONT)
        page.wait_for_text("#error-time", "Passed")
        assert "caught up" in page.text("#progress") and marked_nodes(page) == []
