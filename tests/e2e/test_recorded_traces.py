"""Real blocks' traces give the rows that other tools made of them."""

import csv
import json
import sys
from collections import Counter

import pytest
from contracts import Editor
from pipelines import dataset

from devtools.penstock import ROOT

DATA = ROOT.parent / "shared" / "data"
TRACES = DATA / "traces"
EXPECTED = TRACES / "expected"

pytestmark = pytest.mark.skipif(not TRACES.is_dir(), reason="needs ../shared")
csv.field_size_limit(sys.maxsize)


def word(number):
    return f"0x{number:064x}"


def made_up_block(recording):
    """From the top frames."""
    parity = recording["parity"] or []
    tops = [
        {"hash": each["transactionHash"], "transactionIndex": hex(each["transactionPosition"])}
        | each["action"]
        for each in parity
        if each["type"] != "reward" and not each["traceAddress"]
    ] or [
        {"hash": each.get("txHash", word(number + 1))} | each["result"]
        for number, each in enumerate(recording["callTracer"])
    ]
    keys = ["hash", "transactionIndex", "from", "to", "value", "gas"]
    authors = [e["action"]["author"] for e in parity if e["action"].get("rewardType") == "block"]
    return {
        "number": hex(recording["number"]),
        "hash": parity[0]["blockHash"] if parity else word(2**200),
        "parentHash": word(2**201),
        "timestamp": "0x1",
        "miner": authors[0] if authors else "0x" + "11" * 20,
        "transactions": [{key: top[key] for key in keys if key in top} for top in tops],
    }


def with_block(name):
    recording = json.loads((TRACES / f"{name}.json").read_text())
    if (whole := DATA / "chain" / f"{name}.json").exists():
        recording |= json.loads(whole.read_text())
    if not recording["block"]:
        recording["block"] = made_up_block(recording)
        recording["receipts"] = [
            {"transactionHash": each["hash"], "blockHash": recording["block"]["hash"], "logs": []}
            | {"gasUsed": "0x0"}
            for each in recording["block"]["transactions"]
        ]
    return recording


@pytest.fixture
def read(penstock, no_chain_cache, devnet, tmp_path_factory):
    def run(recording, name, shape, chain_id=999, edit=lambda call, answer: None, expect=0):
        folder, number = tmp_path_factory.mktemp("blocks"), recording["number"]
        other = "parity" if shape == "callTracer" else "callTracer"
        (folder / f"{number}.json").write_text(json.dumps(recording | {other: None}))
        node = devnet("--recorded", folder, "--chain-id", chain_id)
        penstock.endpoints["own"] = penstock.enter(Editor(node, edit)).url
        source = dataset(f"own.{name}", start_at=number, end_block=number)
        sinks = {"out": {"type": "print", "from": "chain"}}
        file = folder / "pipeline.yaml"
        file.write_text(
            json.dumps({"name": "own", "job": True, "sources": {"chain": source}, "sinks": sinks})
        )
        result = penstock("run", file)
        assert result.returncode == expect, result.stderr
        return result.stderr if expect else [json.loads(row) for row in result.stdout.splitlines()]

    return run


def text_of(value):
    return "" if value is None else str(value)


def is_precompile_call(row):
    return row["trace_address"] and 0 < int(row["to_address"] or "0", 16) < 0x200


@pytest.mark.parametrize("file", sorted(EXPECTED.glob("*/*.csv")), ids=lambda file: file.stem)
def test_rows_are_those_of_ethereum_etl(read, file):
    name, _, shape = file.stem.rpartition(".etl_")
    recording = with_block(f"{file.parent.name}/{name}")
    ours = read(recording, "raw_traces", shape)
    with file.open() as lines:
        listed = [row for row in csv.DictReader(lines) if row["reward_type"] != "withdrawal"]
    theirs = [row for row in listed if not is_precompile_call(row)]
    renumbered = {row["transaction_index"] for row in listed if is_precompile_call(row)}
    if file.parent.name == "partial":
        theirs.sort(key=lambda row: json.loads(f"[{row['trace_address']}]"))

    assert len(ours) == len(theirs)
    for our, their in zip(ours, theirs, strict=True):
        # The manual lists these differences.
        passed_over = {"error"}
        if their["transaction_index"] in renumbered:
            passed_over |= {"trace_address", "trace_id", "subtraces"}
        if not their["trace_address"]:
            passed_over |= {"gas", "gas_used"}
        if their["error"]:
            passed_over |= {"gas_used", "output"}
        if shape == "callTracer":
            their["trace_type"] = their["trace_type"].removesuffix("2")
            their["trace_id"] = their["trace_id"].replace("create2", "create")
            passed_over |= {
                key for key in ("transaction_hash", "status", "trace_id") if not their[key]
            }
            if their["call_type"] in ("delegatecall", "staticcall"):
                passed_over.add("value")
            if their["trace_type"] == "suicide":
                passed_over |= {"gas", "gas_used"}
        keys = their.keys() - passed_over
        assert {key: text_of(our[key]) for key in keys} == {key: their[key] for key in keys}
        assert bool(our["error"]) == bool(their["error"])
        assert our["id"] == "trace_" + our["trace_id"]


@pytest.mark.parametrize("number", [1000000, 1000690, 1000895, 1011973])
def test_both_shapes_give_the_same_rows(read, number):
    recording = with_block(f"ethereum/{number}")
    nested, flat = (read(recording, "traces", shape, 1) for shape in ("callTracer", "parity"))
    differences = {
        (one["call_type"] or one["trace_type"], key)
        for one, other in zip(nested, flat, strict=True)
        for key in one
        if one[key] != other[key]
    }
    # Here the nodes themselves, both long outdated, disagree.
    assert differences == {
        1000000: {("callcode", "to_address"), ("callcode", "output")},
        1011973: {("suicide", "from_address"), ("suicide", "to_address"), ("suicide", "value")},
    }.get(number, set())
    assert nested[-1]["trace_id"] == f"reward_{number}_0"


def test_a_frame_without_its_amount_stops_native_transfers(read):
    message = read(with_block("ethereum/1011973"), "native_transfers", "callTracer", expect=1)
    assert "do not say where the coins of the frame at [0] went" in message


@pytest.mark.parametrize("number", [508110, 4417196])
def test_rewards_that_the_node_leaves_out_are_computed(read, number):
    recording = with_block(f"ethereum/{number}")
    expected = read(recording, "traces", "parity")
    block, uncle = (each["action"] for each in recording["parity"][-2:])
    base = int(block["value"], 16) * 32 // 33
    header = {
        "miner": uncle["author"],
        "number": hex(number - 8 + int(uncle["value"], 16) * 8 // base),
    }
    recording["block"]["uncles"] = [word(1)]
    del recording["parity"][-2:]

    def serve_uncle(call, answer):
        if call["method"] == "eth_getUncleByBlockHashAndIndex":
            answer.pop("error")
            answer["result"] = header

    assert read(recording, "traces", "parity", 1, serve_uncle) == expected


def changes_in(rows):
    changes = Counter()
    for row in rows:
        changes[row["sender"]] -= int(row["amount"])
        changes[row["recipient"]] += int(row["amount"])
    return {account: change for account, change in changes.items() if account and change}


@pytest.mark.parametrize("file", sorted(EXPECTED.glob("*/*.mesh_*")), ids=lambda file: file.stem)
def test_balances_change_as_mesh_has_it(read, file):
    recording = with_block(f"{file.parent.name}/{file.name.partition('.')[0]}")
    rows = read(recording, "native_transfers", "callTracer", 31337)
    theirs = Counter()
    for line in file.read_text().splitlines():
        operation = json.loads(line)
        if operation["status"] == "SUCCESS" and not operation["type"].endswith("_REWARD"):
            theirs[operation["address"].lower()] += int(operation["amount"] or 0)
    assert changes_in(rows) == {account: change for account, change in theirs.items() if change}


def test_a_deposit_mints_and_fees_go_to_the_vaults(read):
    deposit = with_block("base/77976")
    mints = [
        row for row in read(deposit, "native_transfers", "callTracer", 8453) if not row["sender"]
    ]
    minted = [each for each in deposit["block"]["transactions"] if int(each.get("mint") or "0", 16)]
    assert [(row["kind"], row["recipient"], int(row["amount"])) for row in mints] == [
        ("mint", each["from"], int(each["mint"], 16)) for each in minted
    ]
    assert mints

    busy = with_block("base_goerli/1041847")
    fees = [
        row for row in read(busy, "native_transfers", "callTracer", 8453) if row["kind"] == "fee"
    ]
    paid = [each for each in busy["receipts"] if each["type"] != "0x7e"]
    gas = sum(int(each["gasUsed"], 16) for each in paid)
    base_fee = gas * int(busy["block"]["baseFeePerGas"], 16)
    total = sum(int(each["gasUsed"], 16) * int(each["effectiveGasPrice"], 16) for each in paid)
    vault = "0x42" + "0" * 36
    assert {account: change for account, change in changes_in(fees).items() if change > 0} == {
        vault + "11": total - base_fee,
        vault + "19": base_fee,
        vault + "1a": sum(int(each["l1Fee"], 16) for each in paid),
    }
