"""The two backfills, and their expected rows, decoded here without any indexer's code."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from devtools.node import TRANSFER_TOPIC, Node

FACTORY = "0x33128a8fc17869897dce68ed026d694621f6fdfd"
POOL_CREATED_TOPIC = "0x783cca1c0412dd0d695e784568c96da2e9c22ff989357a2e8b1d9b2b4e6b7118"
SWAP_TOPIC = "0xc42079f94a6350d7e6235f29174924f928cc2ac818eb64fed8004e115fbcca67"
BLOCKS_PER_CALL = 50
WORD = "numeric(78,0)"

type Row = tuple[str | int, ...]


@dataclass(frozen=True)
class Workload:
    name: str  # Also that of each indexer's project.
    contract: str
    last_block: int
    table: str  # Keyed by `id`, the first column.
    columns: dict[str, str]  # With their types.
    rows: list[Row]  # In chain order.


def token(node: Node, last_block: int) -> Workload:
    """The transfers of the busiest token."""
    sample = Counter(transfer.address for transfer in node.transfers(1, 5))
    [(contract, _)] = sample.most_common(1)
    columns = {"id": "text", "block_number": "bigint", "block_timestamp": "bigint"}
    columns |= {"transaction_hash": "text", "sender": "text", "recipient": "text", "amount": WORD}
    rows: list[Row] = [
        (
            *_place(log),
            int(log["blockTimestamp"], 16),
            log["transactionHash"],
            *_parties(log),
            *_words(log, signed=False),
        )
        for log in _logs(node, last_block, address=contract, topics=[TRANSFER_TOPIC])
    ]
    return Workload("token", contract, last_block, "transfers", columns, rows)


def factory(node: Node, last_block: int) -> Workload:
    """The swaps in the factory's pools."""
    columns = {"id": "text", "block_number": "bigint"}
    columns |= dict.fromkeys(["pool", "sender", "recipient"], "text")
    columns |= dict.fromkeys(["amount0", "amount1", "price", "liquidity"], WORD)
    columns |= {"tick": "bigint"}
    pools: set[str] = set()
    rows: list[Row] = []
    for log in _logs(node, last_block, topics=[[POOL_CREATED_TOPIC, SWAP_TOPIC]]):
        if log["address"] == FACTORY:
            pools.add("0x" + log["data"][-40:])
        elif log["address"] in pools:
            rows.append((*_place(log), log["address"], *_parties(log), *_words(log, signed=True)))
    return Workload("factory", FACTORY, last_block, "swaps", columns, rows)


def _logs(node: Node, last_block: int, **conditions: object) -> Iterator[Any]:
    for first in range(0, last_block + 1, BLOCKS_PER_CALL):
        last = min(first + BLOCKS_PER_CALL - 1, last_block)
        bounds = {"fromBlock": hex(first), "toBlock": hex(last)}
        yield from node.call("eth_getLogs", bounds | conditions)


def _place(log: Any) -> tuple[str, int]:
    return f"log_{log['blockHash']}_{int(log['logIndex'], 16)}", int(log["blockNumber"], 16)


def _parties(log: Any) -> list[str]:
    return ["0x" + topic[-40:] for topic in log["topics"][1:]]


def _words(log: Any, *, signed: bool) -> list[int]:
    data = bytes.fromhex(log["data"][2:])
    return [int.from_bytes(data[at : at + 32], signed=signed) for at in range(0, len(data), 32)]
