"""`estimate` foresees a run within a factor of two. Its time is left to `./dev bench cache`."""

import json
from collections import Counter

import pytest
from pipelines import Pipeline, dataset, sql, table, watchlist
from sites import Site
from watchlists import factory

from devtools.provider import Provider

BALANCES = """SELECT id, eth_call(address, 'balanceOf(address)(uint256)', recipient) AS balance
              FROM chain"""
WATCHED = """SELECT * FROM chain
             WHERE dynamic_table_check('list', sender) OR dynamic_table_check('list', recipient)"""


def counted(penstock, database, node):
    return Pipeline(penstock, database, penstock.enter(Provider(node)))


def reading(name, query="SELECT id FROM chain", **keys):
    def nodes(_):
        source = dataset(f"matic.{name}", **keys)
        return {"out": table(source="kept")}, {"kept": sql(query)}, {"chain": source}

    return nodes


def one_token(pipeline):
    token, _ = Counter(t.address for t in pipeline.node.upstream.transfers(1, 50)).most_common()[2]
    return reading("erc20_transfers", f"SELECT id FROM chain WHERE address = '{token}'")(pipeline)


def wallets(pipeline):
    some = list({each.recipient for each in pipeline.node.upstream.transfers(1, 10)})[:20]
    pipeline.database.execute("CREATE SCHEMA streamling")
    pipeline.database.execute("CREATE TABLE streamling.watched (value text PRIMARY KEY)")
    pipeline.database.execute("INSERT INTO streamling.watched SELECT unnest(%s::text[])", some)
    return {"out": table(source="kept")}, {"list": watchlist(), "kept": sql(WATCHED)}, None


def estimate_of(pipeline, nodes, job=True):
    result = pipeline.penstock("estimate", pipeline.write(*nodes, job=job), "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.all_only)


@pytest.mark.parametrize(
    ("workload", "blocks", "transfers", "is_sampled"),
    [
        (reading("erc20_transfers"), 1000, 20, False),
        (one_token, 3000, 20, False),
        (wallets, 20_000, 2, False),
        (lambda _: factory(), 2000, 10, False),
        (reading("raw_blocks"), 8000, 1, True),
        (reading("erc20_transfers", BALANCES, fetch_batch_size=10), 300, 2, False),
        long(reading("erc20_transfers"), 20_000, 50, True),
        long(reading("raw_logs"), 3000, 200, True),
        long(lambda _: factory(), 30_000, 20, None),
        long(reading("raw_transactions"), 10_000, 10, True),
        long(reading("native_transfers"), 6000, 5, True),
        long(reading("balances"), 10_000, 10, None),
    ],
)
def test_it_is_within_a_factor_of_two(
    penstock, database, devnet, workload, blocks, transfers, is_sampled
):
    node = devnet(f"--blocks={blocks}", f"--transfers-per-block={transfers}")
    pipeline = counted(penstock, database, node)
    proxy, nodes = pipeline.node, workload(pipeline)
    estimate = estimate_of(pipeline, nodes)
    [span] = estimate["ranges"]
    assert (span["first_block"], span["last_block"]) == (0, blocks)
    assert is_sampled in (None, span["sampled_blocks"] <= blocks)

    proxy.calls.clear()
    proxy.reply_bytes = 0
    pipeline.run_job(*nodes)
    rows = database.value(f"SELECT count(*) FROM {nodes[0]['out']['table']}")
    pairs = {
        "rows": (estimate["rows"]["out"], rows),
        "bytes": (estimate["bytes"], proxy.reply_bytes),
        "calls": (sum(estimate["calls"].values()), proxy.calls.total()),
    }
    for method, count in proxy.calls.items():
        if count >= proxy.calls.total() / 5:  # The checks for missing logs vary from run to run.
            pairs[method] = (estimate["calls"].get(method, 0), count)
    assert all(0 < real / 2 <= guess <= 2 * real for guess, real in pairs.values()), pairs


@pytest.mark.parametrize("blocks", [300, 700])
@pytest.mark.parametrize("emit", ["finalized", 12])
def test_so_it_is_for_a_deposit_job_that_follows_the_head(penstock, database, devnet, blocks, emit):
    pipeline = counted(penstock, database, devnet(f"--blocks={blocks}", "--transfers-per-block=20"))
    sinks, transforms, _ = wallets(pipeline)
    sinks["late"] = table("late", "kept", emit=emit)
    estimate = estimate_of(pipeline, (sinks, transforms), job=False)
    pipeline.node.calls.clear()
    site = Site(pipeline, sinks, transforms)
    site.wait_for_block(blocks - (64 if emit == "finalized" else emit))
    site.run.wait_until(lambda: site.nodes()["out"]["rows"] == estimate["rows"]["out"])
    calls = pipeline.node.calls.total()
    assert calls / 2 <= sum(estimate["calls"].values()) <= 2 * calls, pipeline.node.calls
    assert estimate["rows"]["late"] == site.nodes()["late"]["rows"]


def test_it_writes_nothing(pipeline, penstock, database):
    sinks, transforms, sources = factory(backend_type="InMemory")
    transforms["more"] = watchlist(sql="SELECT address FROM chain")
    sinks["hook"] = {"type": "webhook", "from": "kept", "url": pipeline.node.url}
    before = database.everything()
    estimate = estimate_of(pipeline, (sinks, transforms, sources))
    assert estimate["rows"]["hook"] == estimate["rows"]["out"] > 0
    assert estimate["rows"]["more"] > estimate["rows"]["list"] > 0
    assert database.everything() == before
    assert list(penstock.home.iterdir()) == [pipeline.file]


def test_blocks_that_the_cache_has_cost_no_logs(penstock, database, devnet):
    pipeline = counted(penstock, database, devnet("--blocks=300", "--transfers-per-block=2"))
    nodes = reading("erc20_transfers", end_block=200)(pipeline)
    cold = estimate_of(pipeline, nodes)
    pipeline.run_job(*nodes)
    warm = estimate_of(pipeline, nodes)
    assert warm["rows"] == cold["rows"] == {"chain": 400, "out": 400}
    assert "eth_getLogs" in cold["calls"].keys() - warm["calls"].keys()


def test_it_prints_its_figures_and_what_it_leaves_out(pipeline, penstock):
    (penstock.home / "rows.csv").write_text("id\n1\n")
    file = {"type": "file", "path": str(penstock.home / "rows.csv"), "format": "csv"}
    sinks = {"out": table(), "rest": table("rest", "file")}
    result = penstock(
        "estimate",
        pipeline.write(sinks, sources={"chain": dataset(start_at="latest"), "file": file}),
    )
    assert result.returncode == 0, result.stderr
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert "source 'chain': blocks 0 to 30, of which all were sampled" in lines
    assert "sink 'out' 300" in lines
    assert {"calls", "eth_getLogs", "bytes", "time"} <= {line.split()[0] for line in lines}
    assert "source 'chain' starts at latest" in result.stdout
    assert "source 'file' reads no chain" in result.stdout

    result = penstock("estimate", pipeline.write({"rest": sinks["rest"]}, sources={"file": file}))
    assert result.returncode == 2
    assert "no source of type dataset" in result.stderr


@pytest.mark.parametrize("first", [5, 20])
def test_it_counts_the_history_of_the_listed_keys(penstock, database, devnet, first):
    pipeline = counted(penstock, database, devnet("--blocks=100", "--transfers-per-block=10"))
    sinks, transforms, _ = wallets(pipeline)
    transforms["list"] = watchlist(backfill=True, backfill_from=first)
    nodes = (sinks, transforms, {"chain": dataset(start_at=20)})
    estimate = estimate_of(pipeline, nodes)
    assert any("include the history" in note for note in estimate["notes"]) == (first < 20)
    pipeline.run_job(*nodes)
    assert estimate["rows"]["out"] == database.value("SELECT count(*) FROM transfers")


def test_a_start_after_the_head_has_no_blocks(pipeline):
    estimate = estimate_of(pipeline, reading("erc20_transfers", start_at=1000)(pipeline))
    assert estimate["rows"] == {"chain": 0, "out": 0}
    assert "only at block 30" in estimate["notes"][0]


def test_a_node_that_cannot_serve_the_range_is_reported(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=500", "--habit=pruned=300"))
    result = penstock("estimate", pipeline.write({"out": table()}))
    assert result.returncode == 1
    assert "archive node" in result.stderr
