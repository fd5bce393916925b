"""The rows that each workload must give, decoded here without any indexer's code."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from http.client import HTTPConnection
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from devtools.node import Node, RpcError

# The contracts of the devnet's extra traffic.
TOKENS = ["0x" + digit * 40 for digit in "12345678"]
POOL = "0x" + "9" * 40
FACTORIES = ["0x" + digit * 40 for digit in "abcd"]

CALLS_PER_BATCH = 1000

type Row = tuple[str | int, ...]


class Event:
    def __init__(self, declaration: str) -> None:
        name, _, rest = declaration.removesuffix(")").partition("(")
        parts = [parameter.split() for parameter in rest.split(", ")]
        self.types = {part[-1]: part[0] for part in parts}
        signature = f"{name}({','.join(self.types.values())})"
        self.topic = "0x" + hashlib.new("keccak-256", signature.encode()).hexdigest()

    def decode(self, log: Any) -> list[Any]:
        """In every layout here, the indexed parameters come first."""
        data = log["data"][2:]
        words = [topic[2:] for topic in log["topics"][1:]] + _words(data)
        return [_value(*pair, data) for pair in zip(self.types.values(), words, strict=False)]


TRANSFER = Event("Transfer(address from, address to, uint256 value)")
APPROVAL = Event("Approval(address owner, address spender, uint256 value)")
PROXY_CREATION = Event("ProxyCreation(address proxy, address singleton)")
SWAP = Event(
    "Swap(address sender, address recipient, int256 amount0, int256 amount1, uint160 price,"
    " uint128 liquidity, int24 tick)"
)
SAFE_EVENTS = {
    table: Event(layouts[0])
    for table, layouts in json.loads(
        Path(__file__).with_name("safe-events.json").read_text()
    ).items()
}


class Digest(NamedTuple):
    rows: int
    total: int  # Of the first 60 bits of each row's MD5, so the order of rows does not matter.


class Tables:
    """Keeps only a number for each row. A row replaces the one that has its id, the first value."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str | int, int]] = defaultdict(dict)
        # An indexer that commits in order has finished when this row, in this table, is visible.
        self.last: tuple[str, Row] = ("", ())

    def put(self, table: str, *row: str | int) -> None:
        text = "|".join(map(str, row))
        self._numbers[table][row[0]] = int(hashlib.md5(text.encode()).hexdigest()[:15], 16)
        self.last = table, row

    def digest(self, table: str) -> Digest:
        return Digest(len(self._numbers[table]), sum(self._numbers[table].values()))


def transfers(node: Node, last_block: int, tables: Tables) -> int:
    """Each model fills the tables, and returns the amount of work: events, or else blocks."""
    for log in _logs(node, last_block, TOKENS[:1], [TRANSFER]):
        tables.put("transfers", _id(log), *TRANSFER.decode(log), _time(log))
    return tables.digest("transfers").rows


def balances(node: Node, last_block: int, tables: Tables) -> int:
    totals: Counter[str] = Counter()
    for log in _logs(node, last_block, TOKENS[:1], [TRANSFER, APPROVAL]):
        if log["topics"][0] == TRANSFER.topic:
            sender, recipient, amount = TRANSFER.decode(log)
            for account, change in (sender, -amount), (recipient, amount):
                totals[account] += change
                tables.put("accounts", account, totals[account])
            tables.put("transfers", _id(log), sender, recipient, amount, _time(log))
        else:
            owner, spender, amount = APPROVAL.decode(log)
            tables.put("allowances", f"{owner}-{spender}", owner, spender, amount)
            tables.put("approvals", _id(log), owner, spender, amount, _time(log))
    return tables.digest("transfers").rows + tables.digest("approvals").rows


def allowances(node: Node, last_block: int, tables: Tables) -> int:
    def read_of(log: Any) -> list[object]:
        data = "0xdd62ed3e" + "".join(topic[2:] for topic in log["topics"][1:])
        return [{"to": log["address"], "data": data}, log["blockNumber"]]

    logs = list(_logs(node, last_block, TOKENS, [APPROVAL]))
    for log, result in zip(logs, _batch(node, "eth_call", list(map(read_of, logs))), strict=True):
        owner, spender, amount = APPROVAL.decode(log)
        key = log["address"], owner, spender
        allowance = int(result, 16) if amount else 0
        tables.put("allowances", "-".join(key), *key, allowance)
        tables.put("approvals", _id(log), *key, amount, allowance, _time(log))
    return len(logs)


def factory(node: Node, last_block: int, tables: Tables) -> int:
    table_of = {event.topic: table for table, event in SAFE_EVENTS.items()}
    logs = [
        (log, None if log["topics"][0] in table_of else PROXY_CREATION.decode(log))
        for log in _logs(node, last_block, [], [PROXY_CREATION, *SAFE_EVENTS.values()])
    ]
    # A Safe logs SafeSetup before its factory announces it.
    safes = {created[0] for log, created in logs if created and log["address"] in FACTORIES}
    for log, created in logs:
        if created and log["address"] in FACTORIES:
            tables.put("proxies", *created, _time(log))
        elif not created and log["address"] in safes:
            table = table_of[log["topics"][0]]
            tables.put(table, _id(log), log["address"], *SAFE_EVENTS[table].decode(log), _time(log))
    return sum(tables.digest(table).rows for table in ["proxies", *SAFE_EVENTS])


def snapshots(node: Node, last_block: int, tables: Tables) -> int:
    swaps = defaultdict(list)
    for log in _logs(node, last_block, [POOL], [SWAP]):
        swaps[log["blockNumber"]].append(log)
    numbers = [[hex(number), False] for number in range(last_block + 1)]
    state: Row = ()
    for block in _batch(node, "eth_getBlockByNumber", numbers):
        time = int(block["timestamp"], 16)
        for log in swaps[block["number"]]:
            _, _, amount0, amount1, price, _, tick = SWAP.decode(log)
            tables.put("swaps", _id(log), amount0, amount1, time)
            state = price, tick
        if state:
            tables.put("snapshots", str(time - time % 3600), int(block["number"], 16), *state)
    return last_block + 1


def _logs(node: Node, last_block: int, addresses: list[str], events: list[Event]) -> Iterator[Any]:
    conditions = {"address": addresses, "topics": [[event.topic for event in events]]}
    first, width = 0, last_block + 1
    while first <= last_block:
        bounds = {"fromBlock": hex(first), "toBlock": hex(min(first + width - 1, last_block))}
        try:
            yield from _with_times(node, node.call("eth_getLogs", bounds | conditions))
            first += width
        except RpcError:
            if width == 1:
                raise
            width //= 2


def _with_times(node: Node, logs: list[Any]) -> list[Any]:
    numbers = list({log["blockNumber"] for log in logs if "blockTimestamp" not in log})
    headers = _batch(node, "eth_getBlockByNumber", [[number, False] for number in numbers])
    times = {header["number"]: header["timestamp"] for header in headers}
    return [{"blockTimestamp": times.get(log["blockNumber"])} | log for log in logs]


def _batch(node: Node, method: str, parameters: Sequence[object]) -> Iterator[Any]:
    with closing(HTTPConnection(urlsplit(node.url).netloc)) as http:
        for some in batched(parameters, CALLS_PER_BATCH):
            calls = [{"id": 1, "method": method, "params": each} for each in some]
            http.request("POST", "/", json.dumps(calls), {"Content-Type": "application/json"})
            yield from (reply["result"] for reply in json.load(http.getresponse()))


def _id(log: Any) -> str:
    return f"log_{log['blockHash']}_{int(log['logIndex'], 16)}"


def _time(log: Any) -> int:
    return int(log["blockTimestamp"], 16)


def _words(digits: str) -> list[str]:
    return [digits[at : at + 64] for at in range(0, len(digits), 64)]


def _value(kind: str, word: str, data: str) -> str | int:
    if kind == "address":
        return "0x" + word[24:]
    if kind == "bytes32":
        return "0x" + word
    if kind == "address[]":
        length, *elements = _words(data[2 * int(word, 16) :])
        return ",".join("0x" + element[24:] for element in elements[: int(length, 16)])
    return int.from_bytes(bytes.fromhex(word), signed=kind.startswith("int"))
