import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from contracts import swaps_of
from pipelines import dataset, sql, table

from devtools.node import TRANSFER_TOPIC
from devtools.penstock import ROOT

ERC20_ABI = (ROOT / "examples" / "erc20.abi.json").read_text()
LOGS = {"chain": dataset("matic.raw_logs")}


def decoding(abi):
    return {
        "decoded": sql(f"SELECT id, evm_log_decode({abi}, topics, data) AS event FROM chain"),
        "sent": sql(
            """SELECT id, event.params.to, event.params.value FROM decoded
               WHERE event.event_signature = 'Transfer'"""
        ),
    }


@pytest.fixture
def explorer():
    """Serves `replies` by path, and lists the paths asked for in `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            body = server.replies.get(self.path.split("?")[0])
            self.send_response(404 if body is None else 200)
            self.end_headers()
            self.wfile.write((body or "").encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.replies = [], {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_typed_parameters_reach_postgres_exactly(pipeline, database):
    (pipeline.file.parent / "token.json").write_text(ERC20_ABI)
    result = pipeline.run_job(
        {"out": table(source="sent")}, decoding("fetch_abi('token.json')"), LOGS
    )

    expected = [(each.id, each.recipient, each.amount) for each in pipeline.all_transfers()]
    assert sorted(database.rows('SELECT id, "to", value FROM transfers')) == sorted(expected)
    # ERC-721 transfers have the same topic: they are counted, but do not suggest a wrong ABI.
    logs = pipeline.node.call(
        "eth_getLogs", {"fromBlock": "0x0", "toBlock": "latest", "topics": [TRANSFER_TOPIC]}
    )
    assert f"{len(logs) - len(expected)} of {len(logs)} logs with the topic" in result.stderr
    assert "warning" not in result.stderr


def test_without_named_parameters_the_struct_is_turbos(pipeline, database):
    abi = "Approval(address indexed, address indexed, uint)"
    query = f"""SELECT id, e, e.name AS name
                FROM (SELECT id, evm_log_decode('{abi}', topics, data) AS e FROM chain)"""
    pipeline.run_job({"out": table("events", "decoded")}, {"decoded": sql(query)}, LOGS)

    keys = database.rows("SELECT DISTINCT jsonb_object_keys(e) FROM events ORDER BY 1")
    assert keys == [("event_params",), ("event_signature",)]
    assert database.rows("SELECT DISTINCT name FROM events ORDER BY 1") == [("Approval",), (None,)]


def event_in(penstock, abi):
    """What the ABI makes of a transfer."""
    topics = f"'{TRANSFER_TOPIC}' || repeat(',0x' || repeat('0', 64), 2)"
    call = f"evm_log_decode({abi}, {topics}, repeat('0', 64))"
    return penstock("sql", f"SELECT {call}.name AS name", "--format", "jsonl")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_reply_needs_no_format(penstock, encoding):
    file = penstock.home / "a.json"
    file.write_text(json.dumps({"status": "1", "result": ERC20_ABI}), encoding)
    assert event_in(penstock, f"fetch_abi('{file}')").stdout == '{"name":"Transfer"}\n'


def test_one_of_several_abis_is_chosen_as_the_refusal_says(penstock):
    contracts = {"Token": {"abi": json.loads(ERC20_ABI)}, "Pool": {"abi": ["event Sync()"]}}
    file = penstock.home / "solc.json"
    file.write_text(json.dumps({"contracts": {"a.sol": contracts}}))

    refused = event_in(penstock, f"fetch_abi('{file}')")
    assert refused.returncode == 2 and "$.contracts['a.sol'].Token.abi" in refused.stderr
    chosen = f"json_query(fetch_abi('{file}'), '$.contracts[''a.sol''].Token.abi')"
    assert event_in(penstock, chosen).stdout == '{"name":"Transfer"}\n'


def test_a_wrong_abi_draws_a_warning_and_stops_nothing(pipeline, database):
    unindexed = "'event Transfer(address from, address to, uint256 value)'"
    result = pipeline.run_job({"out": table(source="sent")}, decoding(unindexed), LOGS)

    assert "the ABI is probably wrong" in result.stderr
    assert "has 3 topics and 32 bytes of data" in result.stderr
    assert database.rows("SELECT FROM transfers") == []


def test_an_abi_is_fetched_once_and_never_offline(pipeline, penstock, database, explorer):
    explorer.replies["/api"] = json.dumps({"status": "1", "result": ERC20_ABI})
    abi = f"_gs_fetch_abi('{explorer.url}/api?apikey=hunter2', 'etherscan')"
    transforms = decoding(abi) | {"again": decoding(abi)["decoded"]}
    sinks = {"out": table(source="sent"), "none": {"type": "blackhole", "from": "again"}}

    assert (
        penstock("validate", "--offline", pipeline.write(sinks, transforms, LOGS)).returncode == 0
    )
    assert explorer.asked == []
    pipeline.run_job(sinks, transforms, LOGS)
    assert len(explorer.asked) == 1
    assert database.value("SELECT count(*) FROM transfers") == len(pipeline.all_transfers())


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (None, "status 404"),
        ('{"status": "0", "result": "Invalid API Key hunter2"}', "Invalid API Key"),
        (" " * (5 << 20), "limit of 4 MiB"),
    ],
    ids=["missing", "refused", "huge"],
)
@pytest.mark.parametrize("more", ["", ", 'etherscan'"])
def test_a_failed_fetch_names_the_cause_but_not_the_key(penstock, explorer, reply, cause, more):
    explorer.replies["/api"] = reply
    result = penstock("sql", f"SELECT fetch_abi('{explorer.url}/api?apikey=hunter2'{more})")

    assert result.returncode == 2
    assert cause in result.stderr
    assert "hunter2" not in result.stderr


def test_a_failing_row_does_not_show_the_key_either(pipeline, explorer):
    explorer.replies["/a"] = ERC20_ABI
    query = f"SELECT id, CAST(fetch_abi('{explorer.url}/a?k=hunter2') || id AS INT) AS n FROM chain"
    failed = pipeline.run_job({"out": table(source="bad")}, {"bad": sql(query)}, expect=1)

    assert "transform 'bad'" in failed.stderr
    assert "k=hunt" not in failed.stderr


def test_the_swap_example_decodes_every_swap(pipeline, penstock, database):
    penstock.secrets["DATABASE"] = database.url
    penstock.endpoints["base"] = pipeline.node.url
    run = penstock.start_pipeline(ROOT / "examples" / "uniswap-swaps.yaml")
    before = set(swaps_of(pipeline.node))
    database.wait_for_block(pipeline.node.head(), run, "uniswap-swaps", "logs")
    last = pipeline.node.mine(30)
    expected = set(swaps_of(pipeline.node)) - before
    database.wait_for_block(last, run, "uniswap-swaps", "logs")

    stored = database.rows(
        """SELECT id, pool, sender, recipient, amount0, amount1, sqrt_price_x96, liquidity, tick
           FROM swaps WHERE block_number > %s""",
        last - 30,
    )
    assert set(stored) == expected != set()
