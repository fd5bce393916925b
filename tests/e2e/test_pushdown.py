"""Asking the node for less never changes a sink's rows."""

import json
import os
from collections import Counter
from random import Random

import pytest
from pipelines import Pipeline, dataset, sql, table, watchlist
from random_filters import DECODE, Filters
from watchlists import BACKENDS, FACTORY, factory, pool_logs, pools_and_their_logs, watched

from devtools.provider import Provider

SEED = int(os.environ.get("PENSTOCK_TEST_SEED", 1))
POOLS = f"SELECT concat('0x', right(data, 40)) FROM chain WHERE address = '{FACTORY}'"


@pytest.fixture
def billed(penstock, database, devnet):
    """billed(*flags) gives a pipeline whose node counts what it is asked."""

    def make(*flags):
        node = devnet(*flags)
        provider = penstock.enter(Provider(node))
        pipeline = Pipeline(penstock, database, node)
        penstock.endpoints["matic"] = provider.url
        return pipeline, provider

    return make


def random_transforms(filters, tables, **filled_keys):
    """Two outputs, and up to two tables that the pipeline fills, one after the other."""
    random, transforms, tables = filters.random, {}, list(tables)
    for name in ["found", "found_next"][: random.randrange(3)]:
        key = random.choice(filters.address_columns)
        query = f"SELECT {key} FROM chain WHERE {filters.condition(tables, depth=1)}"
        if filters.is_raw and name == "found":
            query = POOLS
        transforms[name] = watchlist(sql=query, **filled_keys)
        tables.append(name)
    return transforms | {tag: filters.transform(tag, tables) for tag in ["a", "b"]}


def is_narrow(asked):
    return "address" in asked or len(asked.get("topics", [])) > 1


@pytest.mark.parametrize("name", ["raw_logs", "erc20_transfers"])
@pytest.mark.usefixtures("no_chain_cache")
def test_random_jobs_give_the_same_rows_with_pushdown_on_and_off(billed, name):
    pipeline, provider = billed("--blocks=120", "--transfers-per-block=4", "--finality-depth=40")
    filters = Filters(Random(SEED), pipeline.node, name == "raw_logs")
    narrowed_with_rows = 0
    for attempt in range(80):
        if attempt >= 20 and narrowed_with_rows >= 2:
            break
        transforms = random_transforms(filters, [], backend_type="InMemory")
        sinks = {f"show_{tag}": {"type": "print", "from": tag} for tag in "ab"}
        keys = {"batch_size": filters.random.choice([20, 100_000])}
        if filters.random.random() < 0.3:
            keys["filter"] = f"{filters.condition(depth=2)} OR address = '{filters.address()}'"
        rows = {}
        for pushdown in [False, True]:
            provider.reads.clear()
            sources = {"chain": dataset(f"matic.{name}", pushdown=pushdown, **keys)}
            result = pipeline.run_job(sinks, transforms, sources, flags=["--clear-state"])
            rows[pushdown] = sorted(result.stdout.splitlines())
            assert pushdown or not any(map(is_narrow, provider.reads))
        assert rows[True] == rows[False], pipeline.file.read_text()
        narrowed_with_rows += bool(rows[True]) and all(map(is_narrow, provider.reads))
    assert narrowed_with_rows >= 2


@pytest.mark.parametrize("case", range(4))
def test_edits_and_reorgs_give_the_same_rows_with_pushdown_on_and_off(pipeline, case):
    random, node, database = Random(f"{SEED}-{case}"), pipeline.node, pipeline.database
    filters = Filters(random, node, is_raw=case % 2 == 0)
    cache = {"cache": True, "cache_refresh_debounce_ms": 0} if case < 2 else {}
    transforms = random_transforms(filters, ["list"], **cache)
    receivers = f"SELECT recipient FROM chain WHERE address = '{filters.logs[0]['address']}'"
    transforms["found_surely"] = watchlist(sql=POOLS if filters.is_raw else receivers, **cache)
    checks = [
        f"dynamic_table_check('{name}', {column})"
        for name in ["list", "found_surely"]
        for column in filters.address_columns
    ]
    transforms["b"] = sql(f"SELECT id, 'b' AS tag FROM chain WHERE {' OR '.join(checks)}")
    runs = {}
    for mode in ["true", "static", "false"]:
        own = {
            name: node | {"backend_entity_name": f"{name}_{mode}"} if "found" in name else node
            for name, node in transforms.items()
        }
        name = "matic.raw_logs" if filters.is_raw else "matic.erc20_transfers"
        file = pipeline.penstock.home / f"{mode}.yaml"
        document = {
            "name": f"push-{mode}",
            "sources": {"chain": dataset(name, pushdown=mode, poll_interval="20ms")},
            "transforms": own | {"list": watchlist(**cache)},
            "sinks": {f"to_{tag}": table(f"{tag}_{mode}", tag) for tag in "ab"},
        }
        file.write_text(json.dumps(document))
        runs[mode] = pipeline.penstock.start_pipeline(file)

    def rows(mode):
        database.wait_for_block(node.head(), runs[mode], f"push-{mode}", "chain")
        return database.rows(
            f"SELECT * FROM a_{mode} UNION ALL SELECT * FROM b_{mode} ORDER BY 1, 2"
        )

    for _ in range(8):
        assert rows("true") == rows("static") == rows("false"), file.read_text()
        database.execute(
            "DELETE FROM streamling.watched WHERE value < %s", f"0x{random.randrange(6)}"
        )
        database.execute(
            "INSERT INTO streamling.watched SELECT unnest(%s::text[]) ON CONFLICT DO NOTHING",
            [filters.address() for _ in range(6)],
        )
        if random.random() < 0.4:
            node.reorg(random.randint(1, 12))
        node.mine(random.randint(1, 12))
    assert rows("true") == rows("static") == rows("false") != [], file.read_text()


@pytest.mark.parametrize(
    ("condition", "is_pushed"),
    [
        ("e IS NOT NULL", True),
        ("e.event_signature = 'Approval'", True),
        ("e.name IN ('Approval', 'Hidden')", True),
        ("e IS NULL", False),
        ("e IS NOT NULL OR log_index = 0", False),
    ],
)
@pytest.mark.usefixtures("no_chain_cache")
def test_decoding_gives_the_same_rows_from_fewer_logs(billed, condition, is_pushed):
    pipeline, provider = billed("--blocks=300", "--transfers-per-block=10")
    transforms = {
        "decoded": sql(f"SELECT id, log_index, {DECODE} AS e FROM chain"),
        "kept": sql(f"SELECT id, e FROM decoded WHERE {condition}"),
    }
    sinks = {"show": {"type": "print", "from": "kept"}}
    rows, downloaded = {}, {}
    for pushdown in [False, True]:
        provider.reply_bytes = 0
        provider.log_filters.clear()
        sources = {"chain": dataset("matic.raw_logs", pushdown=pushdown)}
        result = pipeline.run_job(sinks, transforms, sources, flags=["--clear-state"])
        rows[pushdown], downloaded[pushdown] = result.stdout, provider.reply_bytes

    assert rows[True] == rows[False] != ""
    assert any(asked.get("topics") for asked in provider.log_filters) == is_pushed
    if "Approval" in condition:
        assert downloaded[True] < downloaded[False] / 2


@pytest.mark.parametrize("place", ["filter", "where", "earlier transform"])
def test_a_checksummed_constant_matches_and_is_asked_for_in_lower_case(billed, place):
    pipeline, provider = billed("--blocks=100")
    everything = pipeline.all_transfers()
    token = everything[0].address
    written = f"'0x{token[2:].upper()} '"
    keys = {"filter": f"address IN ({written})"} if place == "filter" else {}
    condition = {"filter": "true", "where": f"address = {written}"}.get(place, "address = wanted")
    transforms = {
        "first": sql(f"SELECT *, {written} AS wanted FROM chain"),
        "kept": sql(f"SELECT * EXCEPT (wanted) FROM first WHERE {condition}"),
    }
    result = pipeline.run_job({"out": table(source="kept")}, transforms, {"chain": dataset(**keys)})

    assert "warning" not in result.stderr
    assert pipeline.database.transfers("transfers") == [t for t in everything if t.address == token]
    assert token in json.dumps([asked.get("address") for asked in provider.log_filters])


def watch(pipeline, keys):
    pipeline.database.execute("CREATE SCHEMA IF NOT EXISTS streamling")
    pipeline.database.execute(
        "CREATE TABLE IF NOT EXISTS streamling.watched (value text PRIMARY KEY)"
    )
    pipeline.database.execute("INSERT INTO streamling.watched SELECT unnest(%s::text[])", keys)


@pytest.mark.usefixtures("no_chain_cache")
def test_one_token_of_200_takes_a_fraction_of_the_bytes(billed):
    pipeline, provider = billed("--blocks=300", "--transfers-per-block=100")
    everything = pipeline.all_transfers()
    tokens = Counter(each.address for each in everything).most_common()
    assert len(tokens) == 200
    token, _ = tokens[4]  # The busiest one's own logs are over a tenth of all.
    watch(pipeline, [token])

    downloaded = {}
    for mode in ["true", "static"]:
        pipeline.database.execute("DROP TABLE IF EXISTS transfers")
        provider.reply_bytes = 0
        provider.log_filters.clear()
        pipeline.run_job(*watched(), {"chain": dataset(pushdown=mode)}, flags=["--clear-state"])
        downloaded[mode] = provider.reply_bytes
        assert pipeline.database.transfers("transfers") == [
            each for each in everything if each.address == token
        ]
        assert (token in json.dumps(provider.log_filters)) == (mode == "true")
    assert downloaded["true"] < downloaded["static"] / 10 + 5e6  # The checks may take 5 MB.


@pytest.mark.parametrize(("size", "is_pushed"), [(2500, True), (5000, True), (5001, False)])
@pytest.mark.parametrize("backend", ["uncached", "poll"])
def test_a_long_list_goes_in_chunks_up_to_the_limit(billed, backend, size, is_pushed):
    pipeline, provider = billed("--blocks=30", "--transfers-per-block=10", "--finality-depth=0")
    tokens = sorted({each.address for each in pipeline.all_transfers()})[::3]
    watch(pipeline, tokens + [f"0x{n * 2**147:040x}" for n in range(size - len(tokens))])

    pipeline.run_job(*watched(**BACKENDS[backend]))

    assert pipeline.database.transfers("transfers") == [
        each for each in pipeline.all_transfers() if each.address in tokens
    ]
    assert max(len(each.get("address", [])) for each in provider.reads) == 1000 * is_pushed
    by_hash = [each for each in provider.log_filters if "blockHash" in each]
    assert len(by_hash) >= 16 and not any("address" in each for each in by_hash)


def test_a_list_that_shrinks_below_the_limit_is_pushed_again(billed):
    pipeline, provider = billed("--blocks=5", "--transfers-per-block=2")
    watch(pipeline, [f"0x{n:040x}" for n in range(5001)])
    run = pipeline.start(*watched())
    run.wait_for_log("dynamic table 'list' has over 5000 keys")

    pipeline.database.execute("DELETE FROM streamling.watched WHERE value > %s", f"0x{2:040x}")
    run.wait_until(lambda: pipeline.node.mine() and any(map(is_narrow, provider.log_filters[-1:])))


def test_a_removed_key_is_no_longer_sent_and_an_empty_list_asks_for_no_logs(billed):
    pipeline, provider = billed("--blocks=30", "--transfers-per-block=10")
    watch(pipeline, [pipeline.all_transfers()[0].address])
    run = pipeline.start(*watched())
    pipeline.catch_up(run)
    assert provider.log_filters

    pipeline.database.execute("TRUNCATE streamling.watched")
    for _ in range(3):
        provider.log_filters.clear()
        pipeline.node.mine()
        pipeline.catch_up(run)
    assert provider.log_filters == []


@pytest.mark.parametrize("backend", ["uncached", "triggers", "memory"])
def test_a_factory_backfill_asks_for_each_block_about_twice(billed, backend):
    pipeline, provider = billed("--blocks=600", "--transfers-per-block=6", "--finality-depth=16")

    pipeline.run_job(*factory(**BACKENDS[backend]))

    assert pool_logs(pipeline.database) == pools_and_their_logs(pipeline.node)[1]
    assert all("address" in each for each in provider.reads)
    ranges = provider.reads
    assert sum(int(one["toBlock"], 16) - int(one["fromBlock"], 16) + 1 for one in ranges) <= 1250


def test_a_backfill_ends_while_keys_keep_coming(billed):
    pipeline, _ = billed("--blocks=300", "--transfers-per-block=4")
    everything = pipeline.all_transfers()
    watch(pipeline, [everything[0].address])
    pipeline.database.execute("CREATE SEQUENCE listings")
    # Whoever lists this view finds a key that was not there before.
    pipeline.database.execute(
        """CREATE VIEW streamling.growing AS TABLE streamling.watched
           UNION ALL SELECT '0x' || lpad(n::text, 40, '0')
           FROM generate_series(0, (SELECT nextval('listings'))) n"""
    )

    pipeline.run_job(*watched(backend_entity_name="growing"))

    assert pipeline.database.transfers("transfers") == [
        each for each in everything if each.address == everything[0].address
    ]


def test_verified_rows_come_from_every_blocks_receipts(billed):
    pipeline, provider = billed("--blocks=40", "--transfers-per-block=6", "--finality-depth=8")

    sinks, transforms, _ = factory()
    pipeline.run_job(sinks, transforms, {"chain": dataset("matic.raw_logs", verify="receipts")})

    assert pool_logs(pipeline.database) == pools_and_their_logs(pipeline.node)[1] != []
    assert provider.calls["eth_getBlockReceipts"] >= 40
