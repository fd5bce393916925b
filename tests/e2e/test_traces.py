"""raw_traces and native_transfers, on anvil and on the devnet."""

from collections import Counter

import pytest
from contracts import Editor, deploy, encode, refuse, transact, without
from pipelines import Pipeline, dataset, sql, table, watchlist

from devtools.provider import Provider

# They compare the rows of one run with those of another.
pytestmark = pytest.mark.usefixtures("no_chain_cache")

MOVES = ["forward", "revertHalfway", "payAndRevert", "overdraw", "delegate", "create", "burn"]
TRACE_METHODS = ["debug_traceBlockByHash", "trace_block", "trace_filter"]
BUSY_WALLET = "0x6652f19148eae637153ffbc8a42b0b591b0347b2"


def traces(**keys):
    return {"chain": dataset("matic.raw_traces", **keys)}


def coins(**keys):
    return {"chain": dataset("matic.native_transfers", **keys)}


def rows_of(database, name):
    return database.rows(f"SELECT * FROM {name} ORDER BY id")


def through(pipeline, edit=None):
    """Puts a proxy before the pipeline's node."""
    node = pipeline.node
    proxy = pipeline.penstock.enter(Editor(node, edit) if edit else Provider(node))
    pipeline.penstock.endpoints["matic"] = proxy.url
    return proxy


def load(pipeline, name, sources, where="true"):
    """By a pipeline of its own."""
    pipeline.top_keys["name"] = name.replace("_", "-")
    transforms = {"kept": sql(f"SELECT * FROM chain WHERE {where}")}
    pipeline.run_job({"out": table(name, "kept", primary_key="id")}, transforms, sources)
    return rows_of(pipeline.database, name)


class Play:
    """Transactions that move ether in every way."""

    def __init__(self, node, compiled):
        self.node, self.compiled = node, compiled
        self.payer, self.payee = node.call("eth_accounts")[:2]
        node.call("anvil_setCoinbase", "0x" + "c0" * 20)
        self.mover = deploy(node, compiled, "Mover")

    def move(self, method, to=None, contract=None):
        data = encode(self.node, f"{method}(address)", to or self.payee)
        return {"from": self.payer, "to": contract or self.mover, "data": data, "value": hex(10**6)}

    def all(self):
        transact(self.node, **{"from": self.payer, "to": self.payee, "value": hex(2**70)})
        for method in MOVES:
            transact(self.node, **self.move(method))
        # These were made in an earlier transaction, so since Cancun they only pay out.
        ends = [
            ("destroy", None),
            *((each, self.payee) for each in ("destroy", "payTwice", "payOnce")),
        ]
        for method, heir in ends:
            doomed = deploy(self.node, self.compiled, "Doomed", value=hex(2000))
            transact(self.node, **self.move(method, heir or doomed, doomed))
        doomed = deploy(self.node, self.compiled, "Doomed", value=hex(2000))
        transact(self.node, **self.move("destroy", doomed, doomed) | {"value": "0x0"})


def assert_conserved(node, database):
    changes = dict(
        database.rows("""
            SELECT account, sum(change) FROM coins,
              LATERAL (VALUES (sender, -amount), (recipient, amount)) AS side (account, change)
            WHERE account IS NOT NULL GROUP BY 1""")
    )
    traced = database.rows("SELECT to_address FROM frames WHERE to_address IS NOT NULL")
    for account in {*changes, *node.call("eth_accounts"), *(each for (each,) in traced)}:
        first, last = (
            int(node.call("eth_getBalance", account, at), 16) for at in ("0x0", "latest")
        )
        assert changes.get(account, 0) == last - first, account


@pytest.mark.parametrize(("lacking", "fork"), [("trace_", "prague"), ("debug_", "shanghai")])
def test_every_account_adds_up_through_a_reorg(
    start_anvil, compiled, penstock, database, lacking, fork
):
    anvil = start_anvil("--hardfork", fork)
    pipeline, play = Pipeline(penstock, database, anvil), Play(anvil, compiled)
    through(pipeline, without(lacking))
    sources = coins() | {"calls": dataset("matic.traces")}
    sinks = {"coins": table("coins"), "frames": table("frames", "calls", primary_key="id")}
    run = pipeline.start(sinks, sources=sources)

    def check():
        anvil.call("anvil_mine", 1)
        level = "SELECT count(*) FROM _penstock_positions, jsonb_each(checkpoint) c"
        level += " WHERE (c.value ->> 'unit')::bigint = %s"
        run.wait_until(lambda: database.value(level, anvil.head()) == 2)
        assert_conserved(anvil, database)

    play.all()
    check()
    kinds = {kind for (kind,) in database.rows("SELECT kind FROM coins")}
    assert kinds == {"transaction", "internal", "create", "selfdestruct", "fee"}
    burned = "SELECT amount FROM coins WHERE kind = 'selfdestruct' AND recipient IS NULL ORDER BY 1"
    assert database.rows(burned) == [(99,), (866,)] + [(2000,), (501000,), (1002000,)] * (
        fork == "shanghai"
    )
    undone = "SELECT value, error FROM frames WHERE status = 0 AND value IN (20, 30) ORDER BY 1, 2"
    assert database.rows(undone) == [(20, "Reverted"), (20, None), (30, "Out of gas"), (30, None)]

    snapshot = anvil.call("evm_snapshot")
    play.all()
    check()
    anvil.call("evm_revert", snapshot)
    for method in reversed(MOVES * 2):
        transact(anvil, **play.move(method))
    check()


def test_real_and_repeated_self_destructs_in_one_block_are_told_apart(
    anvil, compiled, penstock, database
):
    play, pipeline = Play(anvil, compiled), Pipeline(penstock, database, anvil)
    doomed = deploy(anvil, compiled, "Doomed", value=hex(2000))
    anvil.call("evm_setAutomine", False)
    for method, value in [("payTwice", 0), ("payOnce", 1000), ("payOnce", 0), ("payTwice", 30)]:
        move = play.move(method, contract=doomed) | {"value": hex(value), "gas": hex(10**6)}
        anvil.call("eth_sendTransaction", move)
    anvil.call("anvil_mine", 1)
    load(pipeline, "frames", traces())
    load(pipeline, "coins", coins())
    assert_conserved(anvil, database)
    paid_out = "SELECT amount FROM coins WHERE kind = 'selfdestruct' ORDER BY id"
    assert database.rows(paid_out) == [(1000,), (140,)]


def test_a_repeated_self_destruct_does_not_vouch_for_the_next(anvil, compiled, penstock, database):
    play, pipeline = Play(anvil, compiled), Pipeline(penstock, database, anvil)
    second, first = sorted(deploy(anvil, compiled, "Doomed") for _ in range(2))
    anvil.call("evm_setAutomine", False)
    for contract, to, value in [(first, second, 1000), (second, play.payee, 0)]:
        move = play.move("payAll", to, contract) | {"value": hex(value), "gas": hex(10**6)}
        anvil.call("eth_sendTransaction", move)
    anvil.call("anvil_mine", 1)
    load(pipeline, "frames", traces())
    assert len(load(pipeline, "coins", coins())) > 3
    assert_conserved(anvil, database)


def test_both_shapes_give_the_same_rows_on_anvil(anvil, compiled, penstock, database):
    Play(anvil, compiled).all()
    pipeline = Pipeline(penstock, database, anvil)
    found = {}
    for lacking in ("trace_", "debug_"):
        through(pipeline, without(lacking))
        found[lacking] = [
            load(pipeline, f"{lacking}{name}", sources)
            for name, sources in [("frames", traces()), ("coins", coins())]
        ]
    assert found["trace_"] == found["debug_"]
    assert len(found["trace_"][0]) > 30


def test_a_failover_to_the_other_shape_changes_no_row(pipeline):
    expected = load(pipeline, "expected", traces())

    def die_halfway(call, answer):
        if call["method"] == "trace_block" or first.calls["debug_traceBlockByHash"] > 10:
            refuse(answer, "internal error")

    first = through(pipeline, die_halfway)
    second = through(pipeline, without("debug_"))
    pipeline.penstock.endpoints["matic"] = f"{first.url},{second.url}"
    assert load(pipeline, "switched", traces()) == expected
    assert second.calls["trace_block"] > 10


def spoil_last(change):
    return lambda entries, other: change(entries[-1])


SPOILED = {
    "empty": lambda entries, other: entries.clear(),
    "without the last": lambda entries, other: entries.pop(),
    "without one within": lambda entries, other: entries.pop(len(entries) // 2),
    "of another block": lambda entries, other: entries.__setitem__(slice(None), other),
    "doubled": lambda entries, other: entries.extend(entries[-1:]),
    "timed out": spoil_last(lambda entry: entry.clear() or entry.update(error="execution timeout")),
}


@pytest.mark.parametrize("method", TRACE_METHODS[:2])
def test_a_spoiled_answer_is_never_taken(pipeline, method):
    expected = load(pipeline, "expected", traces())
    other = pipeline.node.call("trace_block", "0x1")
    if method != "trace_block":
        other = pipeline.node.call("debug_traceBlockByNumber", "0x1", {"tracer": "callTracer"})
    asked, left = Counter(), list(SPOILED.values())

    def spoil(call, answer):
        if call["method"] in TRACE_METHODS and call["method"] != method:
            refuse(answer, "Method not found", -32601)
        elif call["method"] == method:
            asked[method] += 1
            if left and asked[method] % 3 == 0 and answer["result"] != other:
                left.pop()(answer["result"], other)

    through(pipeline, spoil)
    assert load(pipeline, "spoiled", traces(poll_interval="10ms")) == expected
    assert not left


def test_it_waits_while_traces_stay_cut(pipeline):
    pipeline.node.set_habits("cut-traces")
    run = pipeline.start({"out": table("coins")}, sources=coins(poll_interval="10ms"))
    run.wait_for_log("they lack the transaction")
    assert pipeline.database.rows("TABLE coins") == []
    pipeline.node.set_habits()
    pipeline.catch_up(run)


def test_a_node_without_traces_is_refused_if_they_are_needed(pipeline):
    pipeline.node.set_habits("no-debug-traces", "no-parity-traces")
    for sources in (traces(), coins()):
        result = pipeline.penstock("validate", pipeline.write({"out": table()}, sources=sources))
        assert result.returncode == 1
        assert "neither debug_traceBlockByHash nor trace_block" in result.stderr
    assert load(pipeline, "plain", coins(), "kind IN ('transaction', 'fee')")


@pytest.mark.parametrize(
    ("where", "needs_traces", "needs_receipts"),
    [
        ("kind = 'withdrawal'", False, False),
        ("kind = 'transaction'", False, True),
        ("kind NOT IN ('internal', 'create', 'selfdestruct')", False, True),
        ("kind <> 'fee'", True, False),
    ],
)
def test_only_what_the_kinds_need_is_fetched(pipeline, where, needs_traces, needs_receipts):
    load(pipeline, "everything", coins())
    proxy = through(pipeline)
    some = load(pipeline, "chosen", coins(), where)
    assert some == pipeline.database.rows(f"SELECT * FROM everything WHERE {where} ORDER BY id")
    assert some
    assert any(proxy.calls[method] for method in TRACE_METHODS) == needs_traces
    assert bool(proxy.calls["eth_getBlockReceipts"]) == needs_receipts


@pytest.mark.parametrize("habit", ["", "cut-logs=10", "silent-range=100", "no-parity-traces"])
def test_trace_filter_finds_the_blocks(penstock, database, devnet, habit):
    node = devnet("--blocks=3000", "--transfers-per-block=2")
    pipeline = Pipeline(penstock, database, node)
    load(pipeline, "everything", coins())
    rare = """SELECT recipient FROM everything WHERE kind = 'withdrawal'
              GROUP BY 1 ORDER BY count(*), 1 LIMIT 1"""
    node.set_habits(*[habit] * bool(habit))
    for number, where in enumerate(
        [
            f"recipient IN ('{BUSY_WALLET}', '{database.value(rare)}')",
            f"sender = '{BUSY_WALLET}' OR (recipient = '{BUSY_WALLET}' AND kind = 'internal')",
        ]
    ):
        proxy = through(pipeline)
        found = load(pipeline, f"found_{number}", coins(), where)
        assert found == database.rows(f"SELECT * FROM everything WHERE {where} ORDER BY id")
        assert len(found) > 20
        assert (proxy.calls["debug_traceBlockByHash"] < 900) == (habit != "no-parity-traces")
    assert (proxy.calls["eth_getBlockByNumber"] < 1100) == (habit != "no-parity-traces")


def test_history_joins_and_totals_work_on_native_transfers(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=400", "--transfers-per-block=5"))
    side = "SELECT id, w.customer, {}amount AS change FROM chain JOIN wallets w ON w.value = {}"
    transforms = {
        "wallets": watchlist(backfill=True, backfill_from="earliest", columns={"customer": "int"}),
        "changes": sql(f"{side.format('', 'recipient')} UNION ALL {side.format('-', 'sender')}"),
    }
    totals = {
        "type": "postgres_aggregate",
        "from": "changes",
        "schema": "public",
        "agg_table": "totals",
        "secret_name": "DB",
        "group_by": {"customer": {}},
        "aggregate": {"change": {"fn": "sum"}},
    }
    sinks = {"totals": totals, "rows": table("changes", "changes")}
    run = pipeline.start(sinks, transforms, coins(start_at="latest"))
    wallets = [BUSY_WALLET, "0x3f017291336e064b4cf0fed8c114be6fd431209f"]
    for customer, wallet in enumerate(wallets):
        pipeline.node.mine(20)
        pipeline.catch_up(run)
        added = penstock(
            "table", "add", pipeline.file, "wallets", wallet, f"customer={customer}", "--wait"
        )
        assert added.returncode == 0, added.stderr
    pipeline.fork(30)
    pipeline.catch_up(run)
    run.terminate()

    load(pipeline, "everything", coins())
    own = """SELECT sum(amount) FILTER (WHERE recipient = %s)
                  - sum(amount) FILTER (WHERE sender = %s) FROM everything"""
    expected = [(number, database.value(own, each, each)) for number, each in enumerate(wallets)]
    assert database.rows("SELECT customer, change FROM totals ORDER BY 1") == expected
    assert (
        database.rows("SELECT customer, sum(change) FROM changes GROUP BY 1 ORDER BY 1") == expected
    )


def test_an_unknown_chain_says_what_will_not_add_up(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=5", "--chain-id=137"))
    result = pipeline.run_job({"out": table("coins")}, sources=coins())
    assert "does not know how chain 137 collects fees" in result.stderr
    fees = "SELECT count(*) > 0, count(recipient) FROM coins WHERE kind = 'fee'"
    assert database.rows(fees) == [(True, 0)]


def test_logs_that_mirror_native_transfers_are_no_token_transfers(pipeline):
    transfers = pipeline.all_transfers()
    token = transfers[0].address

    def mirror(call, answer):
        if call["method"] in ("eth_getLogs", "eth_getBlockReceipts"):
            for entry in answer["result"]:
                for log in entry.get("logs", [entry]):
                    if log["address"] == token:
                        log["address"] = "0x" + "f" * 39 + "e"
        elif call["method"] == "eth_getBlockByNumber" and answer["result"]:
            answer["result"].pop("logsBloom")

    through(pipeline, mirror)
    pipeline.run_job({"out": table()})
    others = [each for each in transfers if each.address != token]
    assert pipeline.database.transfers("transfers") == others


def test_validate_goes_on_to_an_endpoint_that_has_traces(pipeline):
    plain = through(pipeline, without(("debug_", "trace_")))
    pipeline.penstock.endpoints["matic"] = f"{plain.url},{pipeline.node.url}"
    result = pipeline.penstock("validate", pipeline.write({"out": table()}, sources=traces()))
    assert result.returncode == 0, result.stderr


def test_a_passing_fault_of_trace_block_loses_no_reward(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=30", "--chain-id=137"))

    def reward(call, answer):
        if call["method"] != "trace_block":
            return
        if proxy.calls["trace_block"] % 5 == 1:
            return refuse(answer, "internal error")
        action = {"author": BUSY_WALLET, "rewardType": "external", "value": "0x5"}
        answer["result"] += [answer["result"][0] | {"type": "reward", "action": action}]

    proxy = through(pipeline, reward)
    assert len(load(pipeline, "rewards", coins(), "kind = 'reward'")) == 30


def test_call_tracer_stands_in_for_a_trace_block_that_never_works(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=30", "--chain-id=137"))
    expected = load(pipeline, "expected", traces())
    through(
        pipeline, lambda call, answer: call["method"] == "trace_block" and answer.update(result=[])
    )
    assert load(pipeline, "found", traces(poll_interval="10ms")) == expected


def test_blob_and_operator_fees_are_paid_too(pipeline):
    extras = [
        {"blobGasUsed": "0x20000", "blobGasPrice": "0x3"},
        {"operatorFeeScalar": hex(2 * 10**6), "operatorFeeConstant": "0x7"},
        {"operatorFeeScalar": "0x2", "operatorFeeConstant": "0x7", "daFootprintGasScalar": "0x1"},
    ]

    def add_fees(call, answer):
        if call["method"] == "eth_getBlockByNumber" and call["params"][1]:
            answer["result"]["transactions"][0]["type"] = "0x3"
        elif call["method"] == "eth_getBlockReceipts":
            for receipt, extra in zip(answer["result"], extras, strict=False):
                receipt |= extra | {"gasUsed": "0x10"}

    through(pipeline, add_fees)
    load(pipeline, "fees", coins(start_at=5, end_block=5), "kind = 'fee' AND id NOT LIKE '%base'")
    vault = "0x42" + "0" * 36 + "1b"
    assert pipeline.database.rows("SELECT recipient, amount FROM fees ORDER BY id") == [
        (None, 3 * 2**17),
        (vault, 16 * 2 + 7),
        (vault, 16 * 200 + 7),
    ]


def test_a_block_whose_traces_exceed_a_shared_reply_is_read_alone(pipeline):
    large = pipeline.node.call("eth_getBlockByNumber", "0xa", False)["hash"]

    def enlarge(call, answer):
        if call["method"] == "debug_traceBlockByHash" and call["params"][0] == large:
            answer["result"][0]["result"]["input"] = "0x" + "ab" * 35_000_000

    through(pipeline, enlarge)
    sizes = {"sizes": sql("SELECT id, block_number, length(input) AS size FROM chain")}
    pipeline.run_job({"out": table("sizes", "sizes")}, sizes, traces())
    query = "SELECT max(size), count(DISTINCT block_number) FROM sizes"
    assert pipeline.database.rows(query) == [(70_000_002, 30)]


def test_a_block_whose_plain_transfers_were_pruned_is_not_taken_for_empty(pipeline):
    def prune(call, answer):
        if call["method"] == "eth_getBlockByNumber" and call["params"][0] == "0x3":
            answer["result"] |= {"transactions": [], "logsBloom": "0x" + "00" * 256}

    through(pipeline, prune)
    run = pipeline.start({"out": table("coins")}, sources=coins(poll_interval="10ms"))
    run.wait_for_log("has the header of block 3 but not its transactions")
