"""The model's copy of the canonical chain, from `eth_getLogs` calls that no habit affects."""

from dataclasses import dataclass, field
from typing import NamedTuple

from devtools.node import TRANSFER_TOPIC, Devnet

POOL_CREATED_TOPIC = "0x783cca1c0412dd0d695e784568c96da2e9c22ff989357a2e8b1d9b2b4e6b7118"
BLOCKS_PER_CALL = 200
# Penstock calls no newer block final, and the rig's nodes call at least the older ones so.
FINALITY = 48


class Event(NamedTuple):
    """A log. The fields after `address` are those of a transfer."""

    id: str
    address: str
    sender: str = ""
    recipient: str = ""
    amount: int = 0
    block: int = 0
    direction: str = ""  # These two are set once a list of wallets has judged it.
    is_received: bool = False


@dataclass
class Block:
    logs: list[Event] = field(default_factory=list)
    transfers: list[Event] = field(default_factory=list)
    new_pools: list[str] = field(default_factory=list)


class Chain:
    """Changes the devnet's chain, and keeps `blocks`, by number, equal to it."""

    def __init__(self, node: Devnet) -> None:
        self._node = node
        self.blocks: list[Block] = []
        self.forks: list[int] = []  # The first block that each reorg replaced.
        self._read_through(node.head())

    def mine(self, count: int) -> None:
        self._read_through(self._node.mine(count))

    def reorg(self, depth: int) -> None:
        del self.blocks[-depth:]
        self.forks.append(len(self.blocks))
        self._read_through(self._node.reorg(depth))

    def due(self, emit: int | str) -> list[Block]:
        """The blocks that a sink with this `emit` must have."""
        depth = FINALITY if emit == "finalized" else int(emit)
        return self.blocks[: len(self.blocks) - depth]

    def hash_at(self, number: int) -> str:
        """A height without a block has that of the block before."""
        header = self._node.call("eth_getBlockByNumber", hex(number), False)
        return str(header["hash"]) if header else self.hash_at(number - 1)

    def has_block(self, block_hash: str) -> bool:
        number = self._node.call("eth_getBlockByHash", block_hash, False)["number"]
        return bool(self._node.call("eth_getBlockByNumber", number, False)["hash"] == block_hash)

    def _read_through(self, head: int) -> None:
        starts = range(len(self.blocks), head + 1, BLOCKS_PER_CALL)
        self.blocks += [Block() for _ in range(len(self.blocks), head + 1)]
        for first in starts:
            span = {"fromBlock": hex(first), "toBlock": hex(min(head, first + BLOCKS_PER_CALL - 1))}
            for log in self._node.call("eth_getLogs", span):
                number = int(log["blockNumber"], 16)
                block, topics = self.blocks[number], log["topics"]
                event = Event(f"log_{log['blockHash']}_{int(log['logIndex'], 16)}", log["address"])
                block.logs.append(event)
                if topics[0] == POOL_CREATED_TOPIC:
                    block.new_pools.append("0x" + log["data"][-40:])
                elif topics[0] == TRANSFER_TOPIC and len(topics) == 3:
                    sender, recipient = ("0x" + topic[-40:] for topic in topics[1:])
                    amount = int(log["data"], 16)
                    block.transfers.append(
                        Event(event.id, event.address, sender, recipient, amount, number)
                    )
