"""Several sinks write one table. Each undoes only its own rows, so they must not share keys."""

import re

import pytest
from pipelines import dataset, sql, table


def newest_by(column):
    return sql(f"SELECT {column} AS wallet, id FROM chain", primary_key="wallet")


def as_pipeline(pipeline, name, key, query, source=None):
    pipeline.top_keys = {"name": name}
    pipeline.file = pipeline.file.with_name(f"{name}.yaml")
    sinks = {"out": table(source="some", primary_key=key)}
    return sinks, {"some": sql(query)}, {"chain": source or dataset()}


def test_two_sinks_that_overwrite_each_other_are_refused(pipeline):
    sinks = {name: table("wallets", name[:-1], primary_key="wallet") for name in ("ins", "outs")}
    message = pipeline.refusal(sinks, {"in": newest_by("recipient"), "out": newest_by("sender")})

    assert '"wallets"' in message
    assert "UNION ALL" in message


def test_so_are_two_pipelines_whose_keys_recur_in_another_fork(pipeline):
    key = "block_number,log_index"
    pipeline.run_job(*as_pipeline(pipeline, "a", key, "SELECT * FROM chain WHERE amount > 1000"))
    second = as_pipeline(pipeline, "b", key, "SELECT * FROM chain WHERE amount <= 1000")

    assert "sink 'out' of pipeline 'a'" in pipeline.refusal(*second)


@pytest.mark.parametrize("second", ["amount <= 1000", "true"])
def test_sharing_by_id_is_undone_exactly(pipeline, database, second):
    def run_both():
        for name, condition in (("a", "amount > 1000"), ("b", second)):
            query = f"SELECT * FROM chain WHERE {condition}"
            pipeline.run_job(*as_pipeline(pipeline, name, "id", query))

    run_both()
    pipeline.fork(5)
    run_both()
    assert database.transfers("transfers") == pipeline.all_transfers()


@pytest.mark.parametrize("key", ["id", "transaction_hash,log_index"])
def test_two_chains_share_a_table(pipeline, penstock, database, devnet, key):
    other = devnet("--blocks=20", "--chain-id=8453", "--seed=2")
    penstock.endpoints["base"] = other.url

    def run_both():
        for name in ("matic", "base"):
            source = dataset(f"{name}.erc20_transfers")
            pipeline.run_job(*as_pipeline(pipeline, name, key, "SELECT * FROM chain", source))

    run_both()
    pipeline.fork(3)
    run_both()
    expected = pipeline.all_transfers() + other.transfers(0, 20)
    assert sorted(database.transfers("transfers")) == sorted(expected)


def test_a_constant_in_the_key_tells_sinks_apart(pipeline, database):
    sides = ("sender", "recipient")
    transforms = {
        side: sql(f"SELECT '{side}' AS side, {side} AS wallet, id FROM chain") for side in sides
    }
    sinks = {f"by_{side}": table("wallets", side, primary_key="side,wallet") for side in sides}
    pipeline.run_job(sinks, transforms)
    pipeline.fork(5)
    pipeline.run_job(sinks, transforms)

    rows = pipeline.all_transfers()
    newest = {(side, getattr(each, side)): each.id for side in sides for each in rows}
    assert {row[:2]: row[2] for row in database.rows("TABLE wallets")} == newest


def test_final_rows_may_share_keys(pipeline, database):
    sinks = {name: table("wallets", name[:-1], primary_key="wallet") for name in ("ins", "outs")}
    transforms = {"in": newest_by("recipient"), "out": newest_by("sender")}
    pipeline.run_job(sinks, transforms, {"chain": dataset(confirmations=5, finality_depth=5)})

    rows = pipeline.node.transfers(0, 25)
    wallets = {each.sender for each in rows} | {each.recipient for each in rows}
    assert database.value("SELECT count(*) FROM wallets") == len(wallets)


@pytest.mark.parametrize(("second", "status"), [("3, 4", 0), ("2, 3", 1)])
def test_so_may_sinks_whose_lists_of_values_differ(pipeline, second, status):
    transforms = {
        name: sql(f"SELECT log_index, id FROM chain WHERE log_index IN ({values})")
        for name, values in (("a", "1, 2"), ("b", second))
    }
    sinks = {f"to_{name}": table("slots", name, primary_key="log_index") for name in transforms}
    pipeline.run_job(sinks, transforms, expect=status)


@pytest.mark.parametrize("keys", [{}, {"primary_key": "id", "parallelism": 2}])
@pytest.mark.parametrize("is_running", [True, False])
def test_the_orphans_of_a_sink_that_has_gone_are_undone(pipeline, database, keys, is_running):
    halves = {f"h{n}": sql(f"SELECT * FROM chain WHERE log_index % 2 = {n}") for n in (0, 1)}
    pipeline.run_job({f"to_{name}": table(source=name, **keys) for name in halves}, halves)
    nodes = {"to_h0": table(source="h0", **keys)}, {"h0": sql("SELECT * FROM chain")}
    run = pipeline.start(*nodes) if is_running else None
    pipeline.fork(3)
    run = run or pipeline.start(*nodes)
    run.wait_until(lambda: database.transfers("transfers") == pipeline.all_transfers(), "the undo")


def test_a_pipeline_whose_orphans_were_undone_for_it_goes_on(pipeline, database):
    def run(name, parity):
        query = f"SELECT * FROM chain WHERE log_index % 2 = {parity}"
        return pipeline.run_job(*as_pipeline(pipeline, name, "id", query)).stderr

    run("a", 0), run("b", 1)
    pipeline.fork(5)
    assert "undid the orphans after block 25" in run("a", 0)
    assert set(database.transfers("transfers")) < set(pipeline.all_transfers())
    run("b", 1)
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_another_chain_of_the_same_id_is_left_alone(pipeline, penstock, database, devnet):
    pipeline.run_job(*as_pipeline(pipeline, "a", "id", "SELECT * FROM chain"))
    other = devnet("--blocks=40", "--seed=2")
    penstock.endpoints["base"] = other.url
    base = dataset("base.erc20_transfers")
    pipeline.run_job(*as_pipeline(pipeline, "b", "id", "SELECT * FROM chain", base))

    expected = pipeline.all_transfers() + other.transfers(0, 40)
    assert sorted(database.transfers("transfers")) == sorted(expected)


def test_merging_two_sinks_does_not_double_a_keyless_table(pipeline, database):
    sources = {f"s{n}": dataset(filter=f"log_index % 2 = {n}") for n in (0, 1)}
    pipeline.run_job({f"to_{name}": table(source=name) for name in sources}, None, sources)
    both = {"both": sql("SELECT * FROM s0 UNION ALL SELECT * FROM s1")}
    nodes = {"to_s0": table(source="both")}, both, sources

    database.execute(re.search(r"TRUNCATE .*?;", pipeline.refusal(*nodes))[0])
    pipeline.run_job(*nodes)
    assert database.transfers("transfers") == pipeline.all_transfers()


def test_a_neighbours_undo_takes_no_row_whose_key_recurs(pipeline, database):
    key = "block_number,log_index"
    pipeline.run_job(*as_pipeline(pipeline, "a", key, "SELECT * FROM chain"))
    database.execute("UPDATE _penstock_positions SET definitions = '{}'")
    second = as_pipeline(pipeline, "b", key, "SELECT * FROM chain WHERE log_index >= 0")
    pipeline.run_job(*second)
    pipeline.fork(5)

    assert "undid the orphans" not in pipeline.run_job(*second).stderr
    assert set(pipeline.all_transfers()) <= set(database.transfers("transfers"))
