"""JSON-RPC nodes, and a model of `erc20_transfers` that shares no code with Penstock."""

import functools
import json
from contextlib import closing
from http.client import HTTPConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from devtools.penstock import Penstock
from devtools.waiting import PATIENCE_SECONDS

TRANSFER_TOPIC = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"


class Transfer(NamedTuple):
    id: str
    block_number: int
    block_timestamp: int
    block_hash: str
    transaction_hash: str
    transaction_index: int
    log_index: int
    address: str
    sender: str
    recipient: str
    amount: int


class RpcError(RuntimeError):
    """The node answered with an error."""


class Node:
    _path = "/"  # Where `call` asks.

    def __init__(self, url: str) -> None:
        self.url = url

    def call(self, method: str, *params: object) -> Any:
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        with closing(HTTPConnection(urlsplit(self.url).netloc, timeout=PATIENCE_SECONDS)) as http:
            http.request("POST", self._path, request, {"Content-Type": "application/json"})
            reply = json.load(http.getresponse())
        if "error" in reply:
            raise RpcError(f"{method}: {reply['error']['message']}")
        return reply["result"]

    def head(self) -> int:
        return int(self.call("eth_blockNumber"), 16)

    def transfers(self, first: int, last: int) -> list[Transfer]:
        """The ERC-20 transfers of blocks `first` to `last` inclusive, in chain order."""

        @functools.cache
        def timestamp_of(block_hash: str) -> int:
            return int(self.call("eth_getBlockByHash", block_hash, False)["timestamp"], 16)

        return [
            Transfer(
                id=f"log_{log['blockHash']}_{int(log['logIndex'], 16)}",
                block_number=int(log["blockNumber"], 16),
                block_timestamp=timestamp_of(log["blockHash"]),
                block_hash=log["blockHash"],
                transaction_hash=log["transactionHash"],
                transaction_index=int(log["transactionIndex"], 16),
                log_index=int(log["logIndex"], 16),
                address=log["address"],
                sender="0x" + log["topics"][1][-40:],
                recipient="0x" + log["topics"][2][-40:],
                amount=int(log["data"][:66], 16),
            )
            for log in self._transfer_logs(first, last)
            if len(log["topics"]) == 3 and len(log["data"]) >= 66
            if all(int(topic, 16) < 2**160 for topic in log["topics"][1:])
        ]

    def _transfer_logs(self, first: int, last: int) -> list[Any]:
        query = {"fromBlock": hex(first), "toBlock": hex(last), "topics": [TRANSFER_TOPIC]}
        try:
            return list(self.call("eth_getLogs", query))
        except RpcError:
            if first >= last:
                raise
        middle = (first + last) // 2
        return self._transfer_logs(first, middle) + self._transfer_logs(middle + 1, last)


class Devnet(Node):
    """`penstock devnet` on a free port. Without --block-time, only mine() makes blocks.

    A client of `url` meets the node's habits. This object's own calls see the true chain.
    """

    _path = "/truth"

    def __init__(self, penstock: Penstock, *flags: object) -> None:
        timed = any(str(flag).startswith("--block-time") for flag in flags)
        self.process = penstock.start(
            "devnet", "--port=0", *flags, *([] if timed else ["--block-time=0"])
        )
        self.process.wait_until(lambda: "\n" in self.process.stdout, "its address")
        super().__init__(self.process.stdout.splitlines()[0])

    def mine(self, blocks: int = 1) -> int:
        """Returns the new head."""
        return int(self.call("devnet_mine", blocks), 16)

    def reorg(self, depth: int) -> int:
        """Replaces the last `depth` blocks and returns the head, whose number stays."""
        return int(self.call("devnet_reorg", depth), 16)

    def revert(self, blocks: int) -> int:
        """Removes the last blocks and returns the new head."""
        return int(self.call("devnet_revert", blocks), 16)

    def set_habits(self, *habits: str) -> None:
        """Replaces all habits but those that shape the chain."""
        self.call("devnet_habits", *habits)
