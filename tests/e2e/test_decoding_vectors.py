"""Other libraries' answers, for generated events and for logs recorded on real chains."""

import json

RECORDED_EVENTS = {
    "erc20_transfer": "Transfer(address indexed, address indexed, uint256)",
    "erc721_transfer": "Transfer(address indexed, address indexed, uint256 indexed)",
    "erc1155_single": "TransferSingle(address indexed, address indexed, address indexed, "
    "uint256, uint256)",
    "erc1155_batch": "TransferBatch(address indexed, address indexed, address indexed, "
    "uint256[], uint256[])",
    "v3_swap": "Swap(address indexed, address indexed, int256, int256, uint160, uint128, int24)",
    "v3_mint": "Mint(address, address indexed, int24 indexed, int24 indexed, uint128, uint256, "
    "uint256)",
    "v3_pool_created": "PoolCreated(address indexed, address indexed, uint24 indexed, int24, "
    "address)",
    "chainlink_oracle_request": "OracleRequest(bytes32 indexed, address, bytes32, uint256, "
    "address, bytes4, uint256, uint256, bytes)",
}


def read_lines(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def run_query(penstock, query, *flags):
    result = penstock("sql", query, "--format=jsonl", *flags)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.split("\n") if line]


def text_form(value, parameter):
    """A vector's expected value, as `event_params` shows it."""
    kind = parameter["type"]
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        is_plain = kind == "address" or "int" in kind or kind == "string"
        is_hashed = parameter.get("indexed") and (kind == "string" or kind.endswith("]"))
        return value if is_plain and not is_hashed else value.removeprefix("0x")
    if kind.endswith("]"):
        element = parameter | {"type": kind[: kind.rindex("[")]}
        return "[" + ",".join(text_form(each, element) for each in value) + "]"
    return "(" + ",".join(map(text_form, value, parameter["components"])) + ")"


def untyped(value):
    """A field of `params`, as the vectors write it."""
    if isinstance(value, dict | list):
        return [untyped(each) for each in (value.values() if isinstance(value, dict) else value)]
    return value if isinstance(value, bool) else str(value)


def test_every_generated_event(penstock, shared):
    vectors = read_lines(shared / "data" / "abi" / "events.jsonl")
    vectors = [each for each in vectors if not each["abi"][0]["anonymous"]]
    assert len(vectors) > 1000

    def call(vector):
        abi, topics = json.dumps(vector["abi"]), ",".join(vector["topics"])
        return f"evm_log_decode('{abi}', '{topics}', '{vector['data']}')"

    # A command line's argument holds 128 KiB.
    for first in range(0, len(vectors), 8):
        group = vectors[first : first + 8]
        columns = ", ".join(f"{call(each)} AS v{i}" for i, each in enumerate(group))
        [row] = run_query(penstock, f"SELECT *, v0.params IS NULL AS x FROM (SELECT {columns})")
        for vector, decoded in zip(group, row.values(), strict=False):
            [event] = vector["abi"]
            assert decoded["event_signature"] == event["name"], vector["name"]
            texts = list(map(text_form, vector["expected"], event["inputs"]))
            assert decoded["event_params"] == texts, vector["name"]
            assert untyped(decoded["params"]) == vector["expected"], vector["name"]


def test_every_recorded_event(penstock, shared):
    folder = shared / "data" / "chain"

    logs = {}
    for path in folder.glob("*/*.json"):
        if path.parent.name == "expected":
            continue
        chain = path.name.split("-")[0] if path.parent.name == "partial" else path.parent.name
        content = json.loads(path.read_text())
        if isinstance(content, dict):
            content = [log for receipt in content["receipts"] for log in receipt["logs"]]
        for log in content:
            logs[chain, int(log["blockNumber"], 16), int(log["logIndex"], 16)] = log

    expected = read_lines(folder / "expected" / "decoded_events.jsonl")
    file = penstock.home / "logs.jsonl"
    with file.open("w") as out:
        for each in expected:
            log = logs[each["chain"], each["block"], each["log_index"]]
            print(json.dumps({"topics": ",".join(log["topics"]), "data": log["data"]}), file=out)

    abi = "; ".join(RECORDED_EVENTS.values())
    query = f"SELECT evm_log_decode('{abi}', topics, data) AS e FROM logs"
    rows = run_query(penstock, query, "--from", f"logs={file}")
    for row, each in zip(rows, expected, strict=True):
        name, parameters = RECORDED_EVENTS[each["event"]].removesuffix(")").split("(")
        types = [{"type": parameter.split()[0]} for parameter in parameters.split(",")]
        texts = list(map(text_form, each["args"], types))
        assert row["e"] == {"event_signature": name, "event_params": texts}, each
