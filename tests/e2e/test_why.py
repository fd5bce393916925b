"""`penstock why` follows a transaction through a pipeline, and writes nothing."""

import pytest
from pipelines import Pipeline, dataset, sql, table, watchlist
from watchlists import FACTORY, deduplicated, factory, first_transfers, pools_and_their_logs

from devtools.receiver import Answer

FAST = {"poll_interval": "20ms"}
RECEIVED = "SELECT * FROM chain WHERE dynamic_table_check('list', recipient)"


def ask(pipeline, transaction, *flags, expect=0):
    result = pipeline.penstock("why", pipeline.file, "--tx", transaction, *flags)
    assert result.returncode == expect, result.stdout + result.stderr
    return result


def why(pipeline, transfer, *flags):
    """The paragraph about one log."""
    text = ask(pipeline, transfer.transaction_hash, *flags).stdout
    [found] = [part for part in text.split("\n\n") if part.startswith(f"log {transfer.log_index} ")]
    return found


def add_key(pipeline, *words):
    result = pipeline.penstock("table", "add", pipeline.file, "list", *words)
    assert result.returncode == 0, result.stderr


def passes_offline(pipeline):
    result = pipeline.penstock(
        "test", pipeline.file, env={"PENSTOCK_SECRET_DB": "", "PENSTOCK_RPC_MATIC": ""}
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def files_of(pipeline):
    paths = pipeline.penstock.home.rglob("*")
    return {path: path.is_file() and path.read_bytes() for path in paths}


def test_names_the_condition_or_key_that_drops_a_log_and_the_sink_that_has_it(pipeline):
    transfers = pipeline.node.transfers(20, 30)
    kept = max(transfers, key=lambda each: each.amount)
    other = next(each for each in transfers if each.recipient != kept.recipient)
    transforms = {
        "list": watchlist(),
        "received": sql(RECEIVED),
        "large": sql(f"SELECT * FROM received WHERE sender <> '' AND amount > {kept.amount}"),
    }
    sinks = {"all": table("a", "received", primary_key="id"), "big": table("b", "large")}
    pipeline.write(sinks, transforms)
    add_key(pipeline, kept.recipient)
    pipeline.run_job(sinks, transforms)

    assert why(pipeline, kept).splitlines()[2:] == [
        "  transform 'received' gives 1 row",
        "  transform 'large' drops it",
        f"    not met: amount > {kept.amount}",
        f'      amount is "{kept.amount}"',
        "  sink 'all' has it: 1 row in its table",
        "  sink 'big' gets no row",
    ]
    assert why(pipeline, other).splitlines()[2:5] == [
        "  transform 'received' drops it",
        "    not met: dynamic_table_check('list', recipient)",
        f"      recipient is \"{other.recipient}\", which is not in dynamic table 'list'",
    ]

    add_key(pipeline, other.recipient)
    late = why(pipeline, other)
    assert f"sink 'all' has passed block {other.block_number}, but its table lacks it" in late
    assert "counted only if it was in dynamic table 'list' when the block was read" in late


@pytest.mark.parametrize("is_blocklist", [False, True])
def test_a_row_that_only_todays_keys_drop_is_not_said_to_be_missing(pipeline, hooks, is_blocklist):
    transfer = pipeline.node.transfers(30, 30)[0]
    query = RECEIVED.replace("WHERE", "WHERE NOT") if is_blocklist else RECEIVED
    transforms = {"list": watchlist(), "kept": sql(query)}
    sinks = {"out": table(source="kept"), "hook": hooks.sink("hook") | {"from": "kept"}}
    pipeline.write(sinks, transforms)
    add_key(pipeline, FACTORY if is_blocklist else transfer.recipient)
    pipeline.run_job(sinks, transforms)
    verb = "add" if is_blocklist else "remove"
    assert (
        pipeline.penstock("table", verb, pipeline.file, "list", transfer.recipient).returncode == 0
    )

    was = "was not" if is_blocklist else "was"
    then = f"\"{transfer.recipient}\" {was} in dynamic table 'list' when the block was read"
    text = why(pipeline, transfer)
    assert "sink 'out' has it, though it is dropped now: 1 row in its table" in text
    assert f"sink 'hook' gets no row now\n    it got 1 row if {then}" in text
    pipeline.database.execute("DELETE FROM transfers")
    assert "  sink 'out' gets no row" in why(pipeline, transfer).splitlines()


def test_has_it_is_said_only_of_a_row_that_was_found(pipeline, hooks):
    hooks.answer = lambda _: Answer(400)
    sinks = {
        "latest": table("latest", primary_key="address"),
        "logs": table("logs", primary_key="transaction_hash,log_index"),
        "hook": hooks.sink("hook", skip_on_error=True),
    }
    pipeline.run_job(sinks, sources={"chain": dataset(start_at=29)})
    transfer = pipeline.node.transfers(29, 29)[0]
    text = why(pipeline, transfer)
    assert f"sink 'latest' has a row with its key, {{address: \"{transfer.address}\"}}" in text
    assert "sink 'logs' has it: 1 row in its table" in text
    assert "sink 'hook' should have it" in text
    assert "whether a row was skipped" in text


def test_a_saved_case_leaves_out_what_a_variable_holds(pipeline):
    transfer = pipeline.node.transfers(30, 30)[0]
    query = "SELECT id, address, 'Bearer ${KEY}' AS auth FROM chain WHERE address = '${TOKEN}'"
    file = pipeline.write({"out": table(source="kept")}, {"kept": sql(query)})
    env = {"KEY": "s3cr3t-of-ours", "TOKEN": transfer.address}
    result = pipeline.penstock("why", file, "--tx", transfer.transaction_hash, "--save", env=env)
    assert result.returncode == 0, result.stderr
    saved = file.with_suffix(".test.yaml").read_text()
    assert "s3cr3t" not in saved
    assert transfer.address in saved.split("expect:")[1]


@pytest.mark.parametrize("state", [{}, {"state_secret_name": "DB"}], ids=["local", "postgres"])
def test_a_run_with_tables_and_an_outbox_is_not_fenced(pipeline, hooks, state):
    pipeline.top_keys = state
    found = {"sql": "SELECT recipient FROM chain"}
    transforms = {
        "list": {"type": "dynamic_table", "backend_type": "InMemory", "backend_entity_name": "a"}
        | found,
        "seen": watchlist(**found),
        "kept": sql(RECEIVED + " AND dynamic_table_check('seen', recipient)"),
    }
    sinks = {"out": table(source="kept"), "hook": hooks.sink("hook") | {"from": "kept"}}
    run = pipeline.start(sinks, transforms, {"chain": dataset(**FAST)})
    for _ in range(2):
        pipeline.node.mine()
        newest = pipeline.all_transfers()[-1]
        run.wait_until(lambda row=newest: row.id in hooks.ids("hook"), "the newest row")
        pipeline.catch_up(run)
        assert "sink 'out' has it" in why(pipeline, newest)
    assert run.returncode is None


def test_before_the_start_not_reached_and_after_the_end(pipeline):
    def first_of(block):
        return why(pipeline, pipeline.node.transfers(block, block)[0])

    sinks = {"out": table()}
    pipeline.run_job(sinks, sources={"chain": dataset(start_at=10, end_block=20)})
    assert "gets no row: block 9 lies before its start, which was block 10" in first_of(9)
    assert "has it: 1 row in its table" in first_of(10)
    assert "has it: 1 row in its table" in first_of(20)
    assert "block 21 lies after the end of source 'chain', which is block 20" in first_of(21)

    pipeline.write(sinks, sources={"chain": dataset(start_at=10)})
    assert "has not reached block 21 yet: it stands at block 20" in first_of(21)
    assert "as things stand, it will get 1 row" in first_of(21)

    pipeline.fork(15)
    assert "it is on a fork that a reorg has replaced" in first_of(18)

    pipeline.write(sinks, sources={"chain": dataset(filter="block_number >= 25")})
    assert "the filter of source 'chain' drops it\n    not met: block_number >= 25" in first_of(22)

    pipeline.write(sinks, sources={"chain": dataset(confirmations=5)})
    newest = pipeline.node.transfers(30, 30)[0].transaction_hash
    assert "it waits for `confirmations`" in ask(pipeline, newest).stdout


def test_sinks_that_wait_for_emit_beside_a_run_that_goes_on(sparse, hooks):
    sinks = {
        "now": table("now", parallelism=2, primary_key="id"),
        "deep": table("deep", emit=12),
        "credit": hooks.sink("credit", emit="finalized"),
    }
    run = sparse.start(sinks, sources={"chain": dataset(**FAST)})
    old, new = sparse.node.transfers(5, 30)[0], sparse.node.transfers(95, 100)[0]
    run.wait_until(lambda: why(sparse, old).count(" it: ") == 3, "the old row everywhere")
    run.wait_until(lambda: "sink 'now' has it" in why(sparse, new), "the new row")
    text = why(sparse, new)
    assert f"it waits for {new.block_number + 12 - 100} more blocks (emit: 12)" in text
    assert "it waits for that block to be final (emit: finalized)" in text

    sparse.node.mine(80)
    run.wait_until(lambda: new.id in hooks.ids("credit"), "the run to go on")
    assert run.returncode is None


def test_a_row_that_a_webhook_has_not_taken_is_not_said_to_be_there(pipeline, hooks):
    hooks.answer = lambda _: Answer(503)
    run = pipeline.start({"out": hooks.sink("out")}, sources={"chain": dataset(start_at=30)})
    run.wait_until(lambda: hooks.requests, "a request")
    text = why(pipeline, pipeline.node.transfers(30, 30)[0])
    assert "holds 1 row that its destination has not confirmed yet" in text


def test_a_rejected_row_is_told_with_its_reason(pipeline):
    bad = pipeline.node.transfers(30, 30)[0]
    pipeline.database.execute(f"CREATE TABLE t (id text CONSTRAINT picky CHECK (id <> '{bad.id}'))")
    sinks = {"out": table("t", "ids", on_error="dead_letter")}
    pipeline.run_job(sinks, {"ids": sql("SELECT id FROM chain")})
    text = why(pipeline, bad)
    assert "sink 'out' rejected it" in text
    assert "picky" in text


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("state", [{}, {"state_secret_name": "DB"}], ids=["local", "postgres"])
def test_writes_nothing(pipeline, hooks, has_run, state):
    pipeline.top_keys = state
    transforms = {
        "list": watchlist(cache=True, backfill=True),
        "seen": watchlist(backend_entity_name="seen", sql="SELECT sender FROM chain"),
        "local": {
            "type": "dynamic_table",
            "backend_type": "InMemory",
            "backend_entity_name": "local",
            "sql": "SELECT address FROM chain",
        },
        "listed": sql(RECEIVED),
        "named": sql(
            """SELECT id, erc20_symbol(address) AS symbol FROM chain
               WHERE dynamic_table_check('seen', sender)
                 AND dynamic_table_check('local', address)"""
        ),
    }
    sinks = {"a": table("a", "listed"), "b": hooks.sink("b") | {"from": "named"}}
    transfer = pipeline.node.transfers(25, 25)[0]
    pipeline.write(sinks, transforms)
    if has_run:
        add_key(pipeline, transfer.recipient)
        pipeline.run_job(sinks, transforms)
    before = pipeline.database.everything(), files_of(pipeline), len(hooks.requests)
    text = why(pipeline, transfer)
    assert (pipeline.database.everything(), files_of(pipeline), len(hooks.requests)) == before
    assert "transform 'named' gives 1 row" in text
    assert text.count(" it: " if has_run else "it has not run") == 2


def test_a_keys_history_counts_only_once_the_sink_has_had_it(pipeline):
    transfer = pipeline.node.transfers(8, 8)[0]
    transforms = {"list": watchlist(backfill=True, backfill_from=5), "kept": sql(RECEIVED)}
    nodes = ({"out": table(source="kept")}, transforms, {"chain": dataset(start_at=20)})
    pipeline.run_job(*nodes)
    assert "lies before its start" in why(pipeline, transfer)

    early = pipeline.node.transfers(2, 2)[0]
    add_key(pipeline, transfer.recipient, early.recipient)
    assert f'will get 1 row with the history of "{transfer.recipient}"' in why(pipeline, transfer)
    pipeline.run_job(*nodes)
    assert "has it: 1 row in its table" in why(pipeline, transfer)
    assert "counts in dynamic table 'list' only from block 5 on" in why(pipeline, early)

    removed = pipeline.penstock("table", "remove", pipeline.file, "list", transfer.recipient)
    assert removed.returncode == 0
    assert "has it: 1 row in its table" in why(pipeline, transfer)


@pytest.mark.parametrize("backend", ["Postgres", "InMemory"])
def test_agrees_with_what_a_deduplicating_pipeline_wrote(sparse, backend):
    sinks, transforms = deduplicated(backend_type=backend)
    transforms["list"]["sql"] = "SELECT address FROM chain"
    transforms["kept"] = sql("SELECT * FROM chain WHERE NOT dynamic_table_check('list', address)")
    sparse.run_job(sinks, transforms)
    transfers = [each._replace(recipient=each.address) for each in sparse.all_transfers()]
    firsts = first_transfers(transfers)
    repeat = next(each for each in transfers if each not in firsts)
    assert "sink 'out' has it" in why(sparse, firsts[-1], "--save")
    assert "which is in dynamic table 'list'" in why(sparse, repeat, "--save")
    assert "2 passed" in passes_offline(sparse)


def test_a_factorys_child_and_a_log_that_is_no_row(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=60"))
    pipeline.run_job(*factory())
    pools, _ = pools_and_their_logs(pipeline.node)
    logs = pipeline.node.call("eth_getLogs", {"fromBlock": "0x0", "toBlock": "latest"})
    swap = next(log for log in reversed(logs) if log["address"] in pools)
    creation = next(log for log in logs if log["address"] == FACTORY)
    assert "sink 'out' has it" in ask(pipeline, swap["transactionHash"], "--save").stdout
    assert "dynamic table 'list' gives 1 row" in ask(pipeline, creation["transactionHash"]).stdout
    assert swap["address"] in pipeline.file.with_suffix(".test.yaml").read_text()
    passes_offline(pipeline)

    pipeline.write({"out": table()})
    text = ask(pipeline, swap["transactionHash"]).stdout
    assert f"log {int(swap['logIndex'], 16)} is no row of source 'chain'" in text


@pytest.mark.parametrize(
    "name", ["raw_blocks", "raw_transactions", "raw_traces", "native_transfers", "balances"]
)
def test_every_kind_of_dataset_is_followed_and_recorded(pipeline, name):
    source = dataset(f"matic.{name}", start_at=30)
    pipeline.run_job({"out": table(primary_key="id")}, sources={"chain": source})
    text = ask(pipeline, pipeline.node.transfers(30, 30)[0].transaction_hash, "--save").stdout
    # Each balance of one owner and token has the same id.
    found = "has a row with its key" if name == "balances" else "has it"
    assert 1 <= text.count(f"sink 'out' {found}") == text.count("sink 'out'") < 10
    passes_offline(pipeline)


def test_a_saved_case_has_keys_reads_and_totals_and_notices_a_change(pipeline):
    transfer = pipeline.node.transfers(30, 30)[0]
    secret_url = f"{pipeline.node.url}/?key=s3cr3t"
    query = f"""SELECT t.id, w.customer, t.amount, erc20_decimals(t.address) AS decimals,
                  now() AS at,
                  eth_call(t.address, 'balanceOf(address) returns (uint256)', t.recipient) AS held,
                  _gs_eth_call('{secret_url}', 'balanceOf(address)(uint256)', t.address,
                               ARRAY[t.recipient], block_number) AS again
                FROM chain t JOIN list w ON w.value = t.recipient"""
    totals = {
        "type": "postgres_aggregate",
        "from": "kept",
        "schema": "public",
        "agg_table": "totals",
        "secret_name": "DB",
        "group_by": {"customer": {}},
        "aggregate": {"amount": {"fn": "sum"}},
    }
    sinks = {"rows": table(source="kept"), "totals": totals}
    transforms = {"list": watchlist(columns={"customer": "text"}), "kept": sql(query)}
    pipeline.write(sinks, transforms)
    add_key(pipeline, transfer.recipient, 'customer=Ann "null": #1')
    tests = pipeline.file.with_suffix(".test.yaml")
    mine = b"cases:\r\n- {rows: {chain: []}, expect: {rows: []}}  # Mine"
    tests.write_bytes(mine)

    why(pipeline, transfer, "--save")
    saved = tests.read_bytes()
    assert saved.startswith(mine)
    assert saved.count(b"\n") == saved.count(b"\r\n")
    assert b"s3cr3t" not in saved
    assert b"function: balanceOf" in saved
    assert "2 passed" in passes_offline(pipeline)

    again = ask(pipeline, transfer.transaction_hash, "--save", expect=1)
    assert "it has a case for this transaction" in again.stderr
    assert tests.read_bytes() == saved

    transforms["kept"] = sql(query.replace("t.amount,", "t.amount + 1 AS amount,"))
    pipeline.write(sinks, transforms)
    failed = pipeline.penstock("test", pipeline.file)
    assert failed.returncode == 1
    difference = f'amount: expected {transfer.amount}, got "{transfer.amount + 1}"'
    assert difference in failed.stdout


def test_what_cannot_be_found_out_is_said(pipeline):
    transfer = pipeline.node.transfers(30, 30)[0]
    failing = sql("SELECT id, CAST(sender AS BIGINT) AS n FROM chain")
    pipeline.write({"out": table(source="bad")}, {"bad": failing})
    text = why(pipeline, transfer)
    assert "transform 'bad' fails: evaluating CAST(sender AS BIGINT)" in text
    assert "it cannot pass that block while transform 'bad' fails" in text

    assert "is not a transaction's hash" in ask(pipeline, "0x12", expect=2).stderr
    assert "no source's chain has" in ask(pipeline, "0x" + "12" * 32, expect=1).stderr
    link = f"https://explorer.example/tx/0x{transfer.transaction_hash[2:].upper()}#eventlog"
    assert ask(pipeline, link).stdout.startswith(f"transaction {transfer.transaction_hash}")

    pipeline.write({"out": table()})
    pipeline.penstock.secrets["DB"] = pipeline.database.url + "_missing"
    assert "sink 'out' cannot be asked" in ask(pipeline, transfer.transaction_hash, expect=1).stdout
