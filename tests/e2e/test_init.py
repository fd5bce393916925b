import json
import random
import re
import shlex
from collections import Counter

import pytest
from test_decoding import swaps_of
from watchlists import FACTORY, pools_and_their_logs

from devtools.node import TRANSFER_TOPIC
from devtools.penstock import ROOT

ERC20_ABI = ROOT / "examples" / "erc20.abi.json"
ADDRESS = "0x" + "ab" * 20
WIDE = "numeric(78,0)"
LOG_COLUMNS = [
    ("id", "text"),
    ("block_number", "bigint"),
    ("block_time", "timestamp without time zone"),
    ("transaction_hash", "text"),
    ("log_index", "bigint"),
    ("address", "text"),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def init(penstock):
    def write(*arguments):
        result = penstock("init", *arguments)
        assert result.returncode == 0, result.stderr
        for command in re.findall(
            r"penstock test .*", result.stdout if "-" not in arguments else ""
        ):
            tested = penstock(*shlex.split(command, comments=True)[1:])
            assert tested.returncode == 0, tested.stdout + tested.stderr
        return result

    return write


@pytest.fixture
def run(penstock, database, folder):
    """Runs a pipeline up to the node's head."""
    penstock.secrets["DATABASE"] = database.url

    def as_job(file, node):
        penstock.endpoints.update(ethereum=node.url, base=node.url)
        (folder / file).write_text((folder / file).read_text() + "job: true\n")
        result = penstock("run", file)
        assert result.returncode == 0, result.stderr
        warnings = [line for line in result.stderr.splitlines() if "warning" in line]
        assert [line for line in warnings if "'watchlist' is empty" not in line] == []

    return as_job


def columns(database, table):
    return database.rows(
        """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
           WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum""",
        table,
    )


def requests(penstock, file):
    result = penstock("validate", "--offline", "--explain", file)
    assert result.returncode == 0
    assert all("`pushdown: static`" in line for line in result.stderr.splitlines())
    return re.findall(r"eth_getLogs: (.*)", result.stdout)


def test_wallet_watches_the_flags_and_the_watchlist(init, run, pipeline, penstock, database):
    transfers = pipeline.all_transfers()
    given, listed = (wallet for wallet, _ in Counter(t.sender for t in transfers).most_common(2))
    steps = init("wallet", "--start-at=earliest", "--address", "0x" + given[2:].upper()).stdout
    [add] = re.findall(r"penstock (table add .*) 0x\.\.\.", steps)
    assert penstock(*shlex.split(add), listed).returncode == 0
    run("wallet.yaml", pipeline.node)

    expected = [t for t in transfers if {t.sender, t.recipient} & {given, listed}]
    assert database.transfers("wallet_transfers") == expected
    assert dict(database.rows("SELECT id, direction FROM wallet_transfers")) == {
        t.id: "out" if t.sender in (given, listed) else "in" for t in expected
    }
    asked = requests(penstock, "wallet.yaml")
    assert asked and all(given[2:] in each or "'watchlist'" in each for each in asked)


def test_wallet_fetches_the_past_of_a_listed_wallet(init, run, pipeline, penstock, database):
    transfers = pipeline.all_transfers()
    given, listed = (wallet for wallet, _ in Counter(t.sender for t in transfers).most_common(2))
    steps = init("wallet", "--start-at=25", "--address", given).stdout
    [add] = re.findall(r"penstock (table add .*?) +#", steps)
    assert penstock(*shlex.split(add), listed).returncode == 0
    run("wallet.yaml", pipeline.node)

    expected = [t for t in transfers if {t.sender, t.recipient} & {given, listed}]
    assert expected[0].block_number < 25
    assert database.transfers("wallet_transfers") == expected


def test_token(init, run, pipeline, database):
    tokens = [a for a, _ in Counter(t.address for t in pipeline.all_transfers()).most_common(2)]
    init("token", "My Tokens.yaml", "--start-at=11", "--chain=Base", "--address", ",".join(tokens))
    run("My Tokens.yaml", pipeline.node)
    expected = [t for t in pipeline.node.transfers(11, 30) if t.address in tokens]
    assert database.transfers("my_tokens_transfers") == expected != []
    assert ("amount", WIDE) in columns(database, "my_tokens_transfers")


def tokens_of_pools(node):
    logs = node.call("eth_getLogs", {"fromBlock": "0x0", "toBlock": "latest", "address": FACTORY})
    return {
        "0x" + log["data"][-40:]: ["0x" + topic[-40:] for topic in log["topics"][1:3]]
        for log in logs
    }


@pytest.mark.parametrize("of_factory", [True, False])
def test_candles(init, run, pipeline, database, of_factory):
    node = pipeline.node
    node.mine(60)
    tokens = tokens_of_pools(node)
    pools = list(tokens) if of_factory else list(tokens)[:2]
    init("candles", *([] if of_factory else ["--start-at=earliest", "--address", ",".join(pools)]))
    run("candles.yaml", node)

    minutes = {}
    for id, pool, _, _, amount0, _, root, *_ in swaps_of(node):
        block = node.call("eth_getBlockByHash", id.split("_")[1], False)
        swaps = minutes.setdefault((pool, int(block["timestamp"], 16) // 60 * 60), [])
        swaps.append(((root / 2**96) ** 2, abs(amount0)))
    stored = database.rows(
        """SELECT pool, extract(epoch FROM minute), open, high, low, close, volume0, swaps
           FROM candles_by_minute"""
    )
    assert {row[:2] for row in stored} == {key for key in minutes if key[0] in pools} != set()
    for pool, minute, *candle, volume, count in stored:
        prices, volumes = zip(*minutes[pool, minute], strict=True)
        assert candle == pytest.approx([prices[0], max(prices), min(prices), prices[-1]], 1e-12, 0)
        assert (volume, count) == (sum(volumes), len(prices))
    if of_factory:
        for pool, *pair in database.rows("SELECT pool, token0, token1 FROM candles_by_minute"):
            assert pair == tokens[pool]


def test_factory_is_uniswaps_by_default(init, run, pipeline, penstock, database):
    init("factory")
    run("factory.yaml", pipeline.node)
    pools, _ = pools_and_their_logs(pipeline.node)
    stored = database.rows(
        """SELECT id, address, sender, recipient, amount0, amount1, sqrt_price_x96, liquidity, tick
           FROM factory_swap"""
    )
    assert sorted(stored) == sorted(s for s in swaps_of(pipeline.node) if s[1] in pools) != []
    tokens = tokens_of_pools(pipeline.node)
    for pool, *pair in database.rows("SELECT address, token0, token1 FROM factory_swap"):
        assert pair == tokens[pool]
    of_factory, of_children = sorted(requests(penstock, "factory.yaml"))
    assert FACTORY in of_factory
    assert "'children'" in of_children


def test_a_factory_of_ones_own(init, run, pipeline, database):
    created = "PoolCreated(address indexed, address indexed, uint24 indexed, int24, address to)"
    init("factory", "--name=1st", "--address", FACTORY, "--created", created, "--child=to")
    run("1st.yaml", pipeline.node)
    stored = sorted(id for (id,) in database.rows("SELECT id FROM _1st_logs"))
    assert stored == pools_and_their_logs(pipeline.node)[1] != []


def test_events_of_one_contract(init, run, pipeline, penstock, database):
    [(token, _)] = Counter(t.address for t in pipeline.all_transfers()).most_common(1)
    init("events", "--abi", ERC20_ABI, "--address", token, "--start-at=earliest")
    run("events.yaml", pipeline.node)

    stored = database.rows(
        """SELECT id, from_, to_, value, extract(epoch FROM block_time) FROM events_transfer
           ORDER BY block_number, log_index"""
    )
    assert stored == [
        (t.id, t.sender, t.recipient, t.amount, t.block_timestamp)
        for t in pipeline.all_transfers()
        if t.address == token
    ]
    assert columns(database, "events_approval") == [
        *LOG_COLUMNS,
        ("owner", "text"),
        ("spender", "text"),
        ("value", WIDE),
    ]
    asked = requests(penstock, "events.yaml")
    assert all(token in each and "topic" in each for each in asked)
    assert TRANSFER_TOPIC in " ".join(asked)


def event(name, *inputs, **more):
    return {"type": "event", "name": name, "inputs": list(inputs), **more}


def parameter(type, name="", **more):
    return {"type": type, "name": name, **more}


def words(*values):
    return "".join(f"{value % 2**256:064x}" for value in values)


def serving(logs, penstock, pipeline, devnet, folder):
    """A node whose only logs are these, each (signature, further topics, data)."""
    block = pipeline.node.call("eth_getBlockByNumber", "0x1", True)
    receipts = pipeline.node.call("eth_getBlockReceipts", "0x1")
    model = receipts[0]["logs"][0]
    for receipt in receipts:
        receipt["logs"] = []
    for index, (signature, topics, data) in enumerate(logs):
        first = penstock("sql", f"SELECT evm_topic('{signature}')", "--format=csv").stdout.split()
        receipts[0]["logs"].append(
            model
            | {"topics": [first[-1], *("0x" + words(topic) for topic in topics)]}
            | {"data": "0x" + data, "logIndex": hex(index)}
        )
    (folder / "1.json").write_text(json.dumps({"block": block, "receipts": receipts}))
    return devnet("--recorded", folder)


def test_awkward_events(init, run, pipeline, penstock, devnet, database, folder):
    long = "a" * 70
    names = ["id", "ID", "select", "", "xmin", "_gs_op", "indexed", "1st", f"{long}x", f"{long}y"]
    names += ["it's\n\"quoted\"', topics, data) --", "żółć", "💥"]
    members = [parameter("int8", "payable"), parameter("bool", "is'Open")]
    ends = [parameter("address", name, indexed=True) for name in ("from", "to")]
    abi = [
        event("Names", *(parameter("uint8", name) for name in names)),
        event(
            "Shapes",
            parameter("string", "label", indexed=True),
            parameter("tuple[2]", "pairs", components=members),
            parameter("bytes2", "tag"),
            parameter("uint256[]", "amounts"),
        ),
        event("Transfer", *ends, parameter("uint256", "value")),
        event("Transfer", *ends, parameter("uint256", "tokenId", indexed=True)),
        event("Transfer", *ends, parameter("uint256", "again")),
        event("transfer", parameter("int256", "delta")),
        event(f"L{long}x"),
        event(f"L{long}y"),
        event("Hidden", anonymous=True),
    ]
    (folder / "artifact.json").write_text(json.dumps({"abi": abi, "bytecode": "0x'\n"}))
    notes = init("events", "e.yaml", "--abi=artifact.json", "--start-at=0").stderr
    assert "Hidden is left out" in notes

    logs = [
        (f"Names({','.join(['uint8'] * len(names))})", [], words(*range(len(names)))),
        (
            "Shapes(string,(int8,bool)[2],bytes2,uint256[])",
            [7],
            words(-1, 1, 2, 0, 0xBEEF << 240, 6 * 32, 1, 2**255),
        ),
        ("Transfer(address,address,uint256)", [1, 2], words(20)),
        ("Transfer(address,address,uint256)", [1, 2, 721], ""),
        ("transfer(int256)", [], words(-(2**255))),
        (f"L{long}y()", [], ""),
    ]
    run("e.yaml", serving(logs, penstock, pipeline, devnet, folder))

    def parameters(table):
        assert columns(database, table)[:6] == LOG_COLUMNS
        [row] = database.rows(f"SELECT * FROM {table}")
        return dict(zip(columns(database, table)[6:], row[6:], strict=True))

    expected = ["id_", "id_2", "select_", "param4", "xmin_", "gs_op", "indexed_", "_1st"]
    expected += ["a" * 63, "a" * 62 + "_", "it_s_quoted_topics_data", "param12", "param13"]
    assert parameters("e_names") == {(name, "bigint"): i for i, name in enumerate(expected)}
    assert parameters("e_shapes") == {
        ("label", "text"): "0x" + words(7),
        ("pairs", "jsonb"): [{"payable_": -1, "is_open": True}, {"payable_": 2, "is_open": False}],
        ("tag", "text"): "0xbeef",
        ("amounts", "jsonb"): [str(2**255)],
    }
    assert parameters("e_transfer")["value", WIDE] == 20
    assert parameters("e_transfer_2")["token_id", WIDE] == 721
    assert parameters("e_transfer_3") == {("delta", WIDE): -(2**255)}
    assert database.rows(f"SELECT * FROM e_l{'a' * 60}") == []
    assert parameters(f"e_l{'a' * 59}_") == {}


def test_any_names_give_a_valid_pipeline(init, penstock, folder):
    rng = random.Random(7)
    pieces = ["", "_", "$", "id", "Id", "from", "end", "case", "event", "params", "2", "x" * 62]
    pieces += ["anonymous", "tuple", "null", "logs", "table", "rows", "data", "interval", "date"]
    types = ["uint", "int64", "address", "bool", "bytes", "string[]", "function", "ufixed128x18"]

    def name(*more):
        return "".join(rng.choices([*pieces, *more], k=rng.randint(1, 2)))

    def inputs(depth):
        return [
            parameter("tuple[][2]", name(), components=inputs(depth - 1))
            if depth and rng.random() < 0.2
            else parameter(rng.choice(types), name("'", '"', "\n", "\\", "#", ": ", "\0", "é"))
            for _ in range(rng.randint(1, 8))
        ]

    for _ in range(5):
        abi = [event(name() or "E", *inputs(2)) for _ in range(40)]
        (folder / "abi.json").write_text(json.dumps(abi))
        (folder / "events.test.yaml").unlink(missing_ok=True)
        init("events", "--abi=abi.json", "--force")
        assert all("topic" in each for each in requests(penstock, "events.yaml"))


def test_a_file_is_replaced_only_by_force(init, penstock, folder):
    (folder / "wallet.yaml").write_text("mine")
    refused = penstock("init", "wallet")
    assert (refused.returncode, (folder / "wallet.yaml").read_text()) == (2, "mine")
    assert "--force" in refused.stderr
    init("wallet", "--force")
    assert (folder / "wallet.yaml").read_text() == init("wallet", "-").stdout
    assert sorted(path.name for path in folder.iterdir()) == ["wallet.test.yaml", "wallet.yaml"]

    tests = folder / "wallet.test.yaml"
    mine = tests.read_text() + "  - {name: mine, rows: {}, expect: {transfers: []}}\n"
    tests.write_text(mine)
    assert "wallet.test.yaml is kept" in init("wallet", "--force").stderr
    (folder / "wallet.yaml").unlink()
    assert "wallet.test.yaml is kept" in init("wallet").stderr
    assert tests.read_text() == mine

    failed = penstock("init", "wallet", "missing/wallet.yaml")
    assert failed.returncode == 1
    assert "No such file" in failed.stderr


def test_names_stay_text(init, penstock):
    steps = init("token", "it's $x.yaml", "--name=null", "--secret=true").stdout
    [run] = re.findall(r"penstock run .*", steps)
    assert shlex.split(run, comments=True)[2:] == ["it's $x.yaml"]
    assert "pipeline 'null' is valid" in penstock("validate", "--offline", "it's $x.yaml").stdout


@pytest.mark.parametrize(
    ("command", "abi", "complaint"),
    [
        ("wallet --address 0x12", "", "40 hex digits"),
        ("wallet --name 'a: b'", "", "cannot name the pipeline"),
        (f"wallet --name {'n' * 41}", "", "up to 40"),
        ("wallet --start-at soon", "", "a block number"),
        ("wallet --chain solana", "", "EVM chains only"),
        ("wallet --chain https://node.example/hunter2", "", "cannot name a chain"),
        ("wallet --secret postgres://me:hunter2@db.example/x", "", "not the name of a secret"),
        ("factory --chain matic", "", "give --address"),
        (f"factory --address {ADDRESS} --created 'New(address a, address b)'", "", "--child: a, b"),
        (f"factory --address {ADDRESS} --created 'New(uint a)'", "", "no parameter of type"),
        ("factory --child pol", "", "did you mean 'pool'"),
        ("events", "", "--abi is required"),
        ("events --abi nowhere.json", "", "nowhere.json"),
        ("events --abi abi", "[{", "not valid JSON"),
        ("events --abi abi", "function f()", "no event"),
        ("events --abi abi", "event A() anonymous", "anonymous"),
        ("events --abi abi", json.dumps([event("A'\n")]), "not an event's name"),
        ("events --abi abi --event Swop", "Swap()", "did you mean 'Swap'"),
        ("events --abi abi", "A(int indexed, int); A(int, int indexed)", "cannot be told apart"),
        ("events --abi abi", f"A({','.join(['int indexed'] * 4)})", "more than 3 indexed"),
        pytest.param(
            "events --abi abi", ";".join(f"E{i}()" for i in range(65)), "up to 64", id="too many"
        ),
    ],
)
def test_refusals_write_nothing(penstock, folder, command, abi, complaint):
    (folder / "abi").write_text(abi)
    result = penstock("init", *shlex.split(command))
    assert result.returncode == 2
    assert complaint in result.stderr
    assert "hunter2" not in result.stderr
    assert list(folder.glob("*.yaml")) == []
