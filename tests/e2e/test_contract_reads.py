"""eth_call, the token functions, the dataset balances and the deposits template."""

import json
from decimal import Decimal

import pytest
from contracts import Editor, deploy, encode, refuse, transact
from pipelines import Pipeline, dataset, sql, table, watchlist

from devtools.provider import Provider

MULTICALL = "0xca11bde05977b3631167028862be2a173976ca11"
BALANCE_OF = "'balanceOf(address) returns (uint256)'"
BUSY_WALLET = "0x6652f19148eae637153ffbc8a42b0b591b0347b2"
NOBODY = "0x" + "ab" * 20


class Chain(Pipeline):
    """Anvil with Multicall3 and a token, behind a proxy."""

    def __init__(self, penstock, database, anvil, compiled):
        super().__init__(penstock, database, anvil)
        self.compiled = compiled
        self.issuer, self.alice, self.bob = anvil.call("eth_accounts")[:3]
        code = anvil.call("eth_getCode", self.deploy("Aggregator"), "latest")
        anvil.call("anvil_setCode", MULTICALL, code)
        self.token = self.deploy("Taxed")
        self.proxy = penstock.enter(Editor(anvil))
        penstock.endpoints["matic"] = self.proxy.url

    def deploy(self, name):
        return deploy(self.node, self.compiled, name)

    def send(self, contract, signature, *words, **more):
        data = encode(self.node, signature, *words)
        return transact(self.node, **{"from": self.issuer, "to": contract, "data": data} | more)

    def pay(self, recipient, amount, token=None):
        return self.send(token or self.token, "transfer(address,uint256)", recipient, amount)

    def balance(self, owner, block="latest"):
        call = {"to": self.token, "data": encode(self.node, "balanceOf(address)", owner)}
        return int(self.node.call("eth_call", call, block), 16)


@pytest.fixture
def chain(penstock, database, anvil, compiled):
    return Chain(penstock, database, anvil, compiled)


def printed(pipeline, query, source=None, expect=0):
    sinks, sources = {"out": {"type": "print", "from": "rows"}}, {"chain": source or dataset()}
    result = pipeline.run_job(sinks, {"rows": sql(query)}, sources, expect=expect)
    return result.stderr if expect else [json.loads(line) for line in result.stdout.splitlines()]


def counted(pipeline):
    proxy = pipeline.penstock.enter(Provider(pipeline.node))
    pipeline.penstock.endpoints["matic"] = proxy.url
    return proxy


def test_values_are_typed_and_of_the_rows_block(chain):
    blocks = [int(chain.pay(chain.alice, amount)["blockNumber"], 16) for amount in (100, 2**200)]
    echo = """'echo(uint256[], (int16,string), bytes, bool)
              returns (uint256 height, uint256[], (int16 x, string label) same, bytes, bool)'"""
    rows = printed(
        chain,
        f"""SELECT id, eth_call(address, {BALANCE_OF}, recipient) + 1 AS more,
              eth_call(address, {echo}, [amount, 7], named_struct('x', -3, 'y', 'a,"b'), '0xC0DE',
                       true) AS echoed,
              eth_call(upper(address), 'decimals()(uint8)') AS decimals,
              eth_call('{chain.token}', 'square(uint256)(uint256)', 100) AS reverted,
              eth_call(address, 'spin()(uint256)') AS endless,
              eth_call(recipient, 'decimals()(uint8)') AS codeless,
              eth_call(address, {BALANCE_OF}, NULL) AS unasked,
              _gs_eth_call('{chain.node.url}', 'balanceOf(address)(uint256)', address,
                           ARRAY[recipient], block_number - 1, true, 500)[1] AS before
            FROM chain""",
    )
    for row, block, amount in zip(rows, blocks, (100, 2**200), strict=True):
        assert row.pop("echoed") == {
            "height": str(block),
            "param2": [str(amount), "7"],
            "same": {"x": -3, "label": 'a,"b'},
            "param4": "0xc0de",
            "param5": True,
        }
        assert int(row["more"]) == chain.balance(chain.alice, hex(block)) + 1
        assert int(row["before"]) == chain.balance(chain.alice, hex(block - 1))
        assert row["decimals"] == 6
        assert [row[key] for key in ("reverted", "endless", "codeless", "unasked")] == [None] * 4


def refuse_overrides(call, answer):
    if call["method"] == "eth_call" and len(call["params"]) > 2:
        refuse(answer, "too many arguments, want at most 2", -32602)


@pytest.mark.parametrize("has_overrides", [True, False])
@pytest.mark.usefixtures("no_chain_cache")
def test_ten_thousand_calls_at_one_block_take_few_requests(chain, has_overrides):
    chain.pay(chain.alice, 1)
    requests = []

    def note(call, answer):
        if call["method"] == "eth_call":
            requests.append(chain.proxy.requests)
        if not has_overrides:
            refuse_overrides(call, answer)

    chain.proxy.edit = note
    numbers = "(SELECT id, address, unnest(generate_series(1, 10000)) AS n FROM chain)"
    printed(chain, f"SELECT id FROM {numbers}")
    without_calls = chain.proxy.requests
    # With overrides, even calls of as many contracts do.
    contract = "CASE WHEN n <= 5000 THEN address ELSE '0x' || lpad(CAST(n AS TEXT), 40, '1') END"
    target = contract if has_overrides else "address"
    rows = printed(
        chain,
        f"SELECT id, n, eth_call({target}, 'square(uint256)(uint256)', n) AS v FROM {numbers}",
    )
    last = 5000 if has_overrides else 10000
    assert [row["v"] for row in rows] == [
        str(n * n) if n % 100 and n <= last else None for n in range(1, 10001)
    ]
    assert chain.proxy.requests - 2 * without_calls <= 25
    assert len(requests) <= 40 + last // 100


@pytest.mark.parametrize("has_overrides", [True, False])
def test_one_contract_cannot_change_what_another_answers(chain, has_overrides):
    lender = chain.deploy("Lender")
    chain.pay(lender, 10**9)
    block = chain.send(lender, "follow(address,address)", chain.token, chain.alice)["blockNumber"]
    if not has_overrides:
        chain.proxy.edit = refuse_overrides
    source = dataset("matic.balances", start_at=int(block, 16))
    rows = printed(chain, f"SELECT * FROM chain WHERE owner_address = '{chain.alice}'", source)
    balances = [(row["contract_address"], row["balance"]) for row in rows]
    assert balances == [(lender, "5"), (chain.token, "9")]


@pytest.mark.parametrize(
    "message", ["internal error", "rate limit exceeded", "header not found", "execution aborted"]
)
def test_a_failure_of_the_node_is_never_null(chain, message):
    chain.pay(chain.alice, 100)

    def fail_at_first(call, answer):
        if call["method"] == "eth_call" and chain.proxy.calls["eth_call"] <= 4:
            refuse(answer, message)

    chain.proxy.edit = fail_at_first
    query = f"""SELECT id, erc20_symbol(address) AS symbol,
                       eth_call(address, {BALANCE_OF}, recipient) AS balance FROM chain"""
    assert [(row["symbol"], row["balance"]) for row in printed(chain, query)] == [("TAX", "90")]


def test_a_passing_failure_does_not_end_the_bundling(chain):
    chain.pay(chain.alice, 1)

    def fail_at_first(call, answer):
        if call["method"] == "eth_call" and chain.proxy.calls["eth_call"] <= 2 + 50:
            refuse(answer, "internal error")

    chain.proxy.edit = fail_at_first
    query = """SELECT id, eth_call(address, 'square(uint256)(uint256)', n) AS v
               FROM (SELECT id, address, unnest(generate_series(1, 50)) AS n FROM chain)"""
    assert [row["v"] for row in printed(chain, query)] == [str(n * n) for n in range(1, 51)]
    assert chain.proxy.calls["eth_call"] < 2 + 50 + 50 + 50


def test_a_result_that_is_too_large_is_null(chain):
    chain.pay(chain.alice, 1)

    def enlarge(call, answer):
        if call["method"] == "eth_call":
            is_name = call["params"][0]["data"] == "0x06fdde03"
            answer["result"] += "00" * (20_000_000 if is_name else 2_000_000)

    chain.proxy.edit = enlarge
    query = "SELECT id, erc20_name(address) AS n, erc20_decimals(address) AS d FROM chain"
    assert [(row["n"], row["d"]) for row in printed(chain, query)] == [(None, None)]


@pytest.mark.usefixtures("no_chain_cache")
def test_pruned_state_stops_calls_but_not_token_functions(pipeline):
    pipeline.node.set_habits("pruned-state=1")
    query = f"SELECT id, eth_call(address, {BALANCE_OF}, sender) AS balance FROM chain"
    assert "use an archive node" in printed(pipeline, query, expect=1)
    rows = printed(pipeline, "SELECT id, erc20_name(address) AS name FROM chain")
    assert len(rows) == 300
    assert all(row["name"].startswith("Token ") for row in rows)


def test_rows_of_an_orphan_whose_state_is_gone_are_read_again(pipeline):
    node = pipeline.node
    node.set_habits("drop-orphans")

    def orphan_the_first_time(call, answer):
        if call["method"] == "eth_call" and proxy.calls["eth_call"] <= 100 and not forked:
            forked.append(node.reorg(10))
            refuse(answer, "header for hash not found")

    forked, proxy = [], pipeline.penstock.enter(Editor(node, orphan_the_first_time))
    pipeline.penstock.endpoints["matic"] = proxy.url
    query = f"""SELECT id, eth_call(address, {BALANCE_OF}, sender) AS balance
                FROM chain WHERE block_number = 25 AND log_index < 3"""
    pipeline.run_job({"out": table("rows", "rows")}, {"rows": sql(query)})
    expected = [each.id for each in node.transfers(25, 25) if each.log_index < 3]
    stored = "SELECT id FROM rows WHERE balance IS NOT NULL ORDER BY 1"
    assert forked
    assert pipeline.database.rows(stored) == [(each,) for each in expected]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, {call} AS b FROM chain WHERE {test}",
        "SELECT id FROM chain WHERE {call} > 0 AND {test}",
        "SELECT id, b FROM (SELECT *, {call} AS b FROM chain) WHERE b > 0 AND {test}",
        "SELECT id, b FROM (SELECT *, {call} AS b FROM chain) JOIN wallets ON value = sender",
    ],
)
def test_only_rows_that_pass_are_called_for(pipeline, query):
    pipeline.node.set_habits("no-multicall")
    proxy = counted(pipeline)
    passing = [each for each in pipeline.all_transfers() if each.sender == BUSY_WALLET]
    call, test = (
        f"eth_call(address, {BALANCE_OF}, sender)",
        "dynamic_table_check('wallets', sender)",
    )
    transforms = {"wallets": watchlist(), "rows": sql(query.format(call=call, test=test))}
    arguments = {"out": table("rows", "rows")}, transforms, {"chain": dataset(pushdown=False)}
    pipeline.penstock("table", "add", pipeline.write(*arguments), "wallets", BUSY_WALLET)
    pipeline.run_job(*arguments)
    assert pipeline.database.value("SELECT count(*) FROM rows") == len(passing) > 5
    assert proxy.calls["eth_call"] <= len(passing) + 8


def test_bundles_that_the_node_refuses_leave_its_batches_large(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=300", "--transfers-per-block=10"))
    pipeline.node.set_habits("no-multicall")
    proxy = counted(pipeline)
    query = f"SELECT id, eth_call(address, {BALANCE_OF}, sender) AS balance FROM chain"
    pipeline.run_job({"out": table("rows", "rows")}, {"rows": sql(query)})
    assert database.value("SELECT count(balance) FROM rows") == 3000
    assert proxy.calls["eth_call"] > 2000
    assert proxy.requests < 150


def test_a_token_is_asked_once_also_across_restarts(penstock, database, devnet):
    pipeline = Pipeline(penstock, database, devnet("--blocks=200", "--transfers-per-block=500"))
    pipeline.node.set_habits("no-multicall")
    proxy = counted(pipeline)
    query = """SELECT id, address, erc20_name(address) AS name, erc20_symbol(address) AS symbol,
                      erc20_decimals(address) AS decimals FROM chain"""
    sinks = {"out": table("tokens", "rows", primary_key="address")}
    pipeline.run_job(sinks, {"rows": sql(query)})
    assert sorted(database.rows("SELECT name, symbol, decimals FROM tokens")) == sorted(
        (f"Token {n}", f"TK{n}", 6 if n % 3 == 1 else 18) for n in range(200)
    )
    assert proxy.calls["eth_call"] == 600
    pipeline.node.mine(100)
    pipeline.run_job(sinks, {"rows": sql(query)})
    assert proxy.calls["eth_call"] == 600


def test_what_a_token_said_on_a_lost_fork_is_forgotten(chain):
    query = "SELECT id, erc20_symbol(address) AS s, erc20_name(address) AS n FROM chain"
    run = chain.start({"out": table("rows", "rows")}, {"rows": sql(query)})
    snapshot = chain.node.call("evm_snapshot")
    first = chain.deploy("Old")
    chain.pay(chain.alice, 1, first)
    chain.catch_up(run)
    assert chain.database.rows("SELECT s, n FROM rows") == [("MKR", None)]
    chain.node.call("evm_revert", snapshot)
    assert chain.deploy("Taxed") == first
    chain.pay(chain.alice, 1, first)
    chain.node.call("anvil_mine", 1)
    chain.catch_up(run)
    assert chain.database.rows("SELECT s, n FROM rows") == [("TAX", "Taxé")]


def test_an_address_that_gets_its_code_later_is_asked_again(chain):
    query = f"SELECT id, block_number, erc20_symbol('{NOBODY}') AS s FROM chain"
    run = chain.start({"out": table("rows", "rows")}, {"rows": sql(query)})
    chain.pay(chain.alice, 1)
    chain.catch_up(run)
    chain.node.call("anvil_setCode", NOBODY, chain.node.call("eth_getCode", chain.token, "latest"))
    chain.pay(chain.alice, 1)
    chain.catch_up(run)
    assert chain.database.rows("SELECT s FROM rows ORDER BY block_number") == [(None,), ("TAX",)]


def test_rows_from_no_chain_are_refused_and_keys_stay_hidden(pipeline):
    file = pipeline.penstock.home / "tokens.csv"
    file.write_text(f"id,token\n1,{pipeline.all_transfers()[0].address}\n2,nonsense\n")
    source = {"type": "file", "path": str(file), "format": "csv", "mode": {"type": "bounded"}}
    message = printed(pipeline, "SELECT id, erc20_name(token) AS n FROM chain", source, expect=2)
    assert "erc20_name() reads the chain of its row, and source 'chain' has none" in message
    call = f"_gs_eth_call('{pipeline.node.url}/v2/SECRETKEY', 'decimals()(uint8)', token, [], 3)"
    rows = printed(pipeline, f"SELECT id, {call} AS d FROM chain WHERE id = 1", source)
    assert rows[0]["d"] in (["6"], ["18"])
    message = printed(pipeline, f"SELECT id, {call} AS d FROM chain", source, expect=1)
    assert "'nonsense' is not an address" in message
    assert "SECRETKEY" not in message


def test_balances_are_the_contracts_own_through_reorgs_and_history(chain):
    chain.pay(chain.bob, 1000)
    chain.send(chain.token, "deposit()", value=hex(5), **{"from": chain.bob})
    transforms = {
        "wallets": watchlist(backfill=True, backfill_from="earliest"),
        "rows": sql("SELECT * FROM chain WHERE dynamic_table_check('wallets', owner_address)"),
    }
    newest = table("newest", "rows", primary_key="id", update_where={"block_number": ">="})
    run = chain.start({"out": newest}, transforms, {"chain": dataset("matic.balances")})
    assert "reads the rows of all keys" not in run.stderr

    def check(*owners):
        added = chain.penstock("table", "add", chain.file, "wallets", *owners, "--wait")
        assert added.returncode == 0, added.stderr
        chain.node.call("anvil_mine", 3)
        chain.catch_up(run)
        stored = chain.database.rows("SELECT owner_address, balance FROM newest")
        assert dict(stored) == {each: chain.balance(each) for each in owners}

    chain.pay(chain.alice, 2**200)
    check(chain.alice)
    snapshot = chain.node.call("evm_snapshot")
    chain.pay(chain.alice, 50)
    chain.pay(chain.bob, 70)
    check(chain.alice, chain.bob)
    chain.node.call("evm_revert", snapshot)
    chain.node.call("anvil_mine", 5)
    check(chain.alice, chain.bob)
    assert chain.balance(chain.bob) == 905


@pytest.mark.usefixtures("no_chain_cache")
def test_balances_of_every_standard_do_not_depend_on_pushdown(penstock, database, devnet):
    node = devnet("--blocks=150", "--transfers-per-block=20", "--erc1155")
    pipeline = Pipeline(penstock, database, node)
    everything = printed(pipeline, "SELECT * FROM chain", dataset("matic.balances"))
    token = everything[0]["contract_address"]
    for column, value in [("owner_address", BUSY_WALLET), ("contract_address", token)]:
        proxy = counted(pipeline)
        query = f"SELECT * FROM chain WHERE {column} = '{value}'"
        rows = printed(pipeline, query, dataset("matic.balances"))
        assert rows == [row for row in everything if row[column] == value]
        assert 0 < proxy.calls["eth_call"] <= len(rows) + 100
    query = "SELECT * FROM chain WHERE lower(token_type) = 'erc_721'"
    rows = printed(pipeline, query, dataset("matic.balances"))
    assert rows == [row for row in everything if row["token_type"] == "ERC_721"]
    assert {row["token_type"] for row in everything} == {"ERC_20", "ERC_721", "ERC_1155"}
    for row in everything[::97]:
        owner, token_id = (
            f"{int(row['owner_address'], 16):064x}",
            f"{int(row['token_id'] or 0):064x}",
        )
        data = {
            "ERC_20": f"0x70a08231{owner}",
            "ERC_721": f"0x6352211e{token_id}",
            "ERC_1155": f"0x00fdd58e{owner}{token_id}",
        }[row["token_type"]]
        call = {"to": row["contract_address"], "data": data}
        answer = node.call("eth_call", call, hex(row["block_number"]))
        is_owner = int(answer[2:] == owner)
        assert int(row["balance"]) == (
            is_owner if row["token_type"] == "ERC_721" else int(answer, 16)
        )


def test_the_deposits_template_records_ether_and_tokens(chain):
    penstock, file = chain.penstock, chain.penstock.home / "deposits.yaml"
    penstock.secrets["DATABASE"], penstock.endpoints["ethereum"] = (
        chain.database.url,
        chain.node.url,
    )
    assert penstock("init", "deposits", file).returncode == 0
    mover, old = chain.deploy("Mover"), chain.deploy("Old")
    penstock.start_pipeline(file)
    transact(chain.node, **{"from": chain.issuer, "to": chain.alice, "value": hex(10**18 + 1)})
    chain.send(mover, "forward(address)", chain.alice, value=hex(10**18))
    chain.send(mover, "payAndRevert(address)", chain.alice, value=hex(10**18))
    transact(chain.node, **{"from": chain.alice, "to": chain.alice, "value": hex(5)})
    chain.pay(chain.alice, 1_500_000)
    chain.pay(chain.alice, 3, old)
    chain.pay(chain.bob, 4)
    added = penstock("table", "add", file, "watchlist", chain.alice, "customer_id=7", "--wait")
    assert added.returncode == 0, added.stderr
    query = """SELECT customer_id, kind, token, symbol, amount
               FROM deposits_received ORDER BY block_number"""
    assert chain.database.rows(query) == [
        (7, "transaction", None, "ETH", Decimal("1.000000000000000001")),
        (7, "internal", None, "ETH", Decimal("0.5")),
        (7, "token", chain.token, "TAX", Decimal("1.5")),
        (7, "token", old, "MKR", None),
    ]
