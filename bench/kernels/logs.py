"""Random logs as a node sends them, with the values that they hold."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from random import Random

SWAP_TOPIC = "0xc42079f94a6350d7e6235f29174924f928cc2ac818eb64fed8004e115fbcca67"
TRANSFER_TOPIC = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
LOGS_PER_BLOCK = 200
LOGS_PER_REPLY = 10_000  # The most that many providers send.


def word(number: int) -> str:
    return (number % 2**256).to_bytes(32).hex()


@dataclass(frozen=True, slots=True)
class Log:
    block: int
    index: int
    block_hash: str
    transaction_hash: str
    address: str
    topic: str
    parties: tuple[str, str]
    numbers: tuple[int, ...]

    @property
    def id(self) -> str:
        return f"log_{self.block_hash}_{self.index}"

    @property
    def topics(self) -> list[str]:
        return [self.topic, *("0x" + party[2:].zfill(64) for party in self.parties)]

    @property
    def data(self) -> str:
        return "0x" + "".join(map(word, self.numbers))

    @property
    def timestamp(self) -> int:
        return 1_700_000_000 + self.block

    @property
    def transaction(self) -> int:
        return self.index // 3

    def as_sent(self) -> dict[str, object]:
        return {
            "address": self.address,
            "topics": self.topics,
            "data": self.data,
            "blockNumber": hex(self.block),
            "transactionHash": self.transaction_hash,
            "transactionIndex": hex(self.transaction),
            "blockHash": self.block_hash,
            "blockTimestamp": hex(self.timestamp),
            "logIndex": hex(self.index),
            "removed": False,
        }

    def as_raw_row(self) -> tuple[object, ...]:
        place = (self.block, self.block_hash, self.transaction_hash, self.transaction, self.index)
        event = (self.address, self.data, ",".join(self.topics))
        return (self.id, *place, *event, self.timestamp, "i")

    def as_transfer_row(self) -> tuple[object, ...]:
        hashes = (self.transaction_hash, self.block_hash)
        place = (self.block, self.timestamp, self.transaction, self.index)
        return (self.id, self.address, *self.parties, *self.numbers, *hashes, *place, "i")


def random_addresses(count: int, seed: int) -> list[str]:
    random = Random(seed)
    return ["0x" + random.randbytes(20).hex() for _ in range(count)]


def random_logs(count: int, contracts: Sequence[str], share_of_swaps: float) -> list[Log]:
    """Uniswap V3 swaps and ERC-20 transfers, in a random mix."""
    random = Random(0)
    bits = random.getrandbits
    # Few enough for viem to keep all their checksums in its cache.
    traders = random_addresses(2000, seed=1)
    logs = []
    block_hash = ""
    for number in range(count):
        block, index = divmod(number, LOGS_PER_BLOCK)
        if index == 0:
            block_hash = "0x" + word(bits(256))
        topic = SWAP_TOPIC if random.random() < share_of_swaps else TRANSFER_TOPIC
        numbers: tuple[int, ...] = (bits(70),)
        if topic == SWAP_TOPIC:
            sign = random.choice((1, -1))
            numbers = (sign * bits(70), -sign * bits(36), bits(100), bits(72), bits(19) - 2**18)
        parties = (random.choice(traders), random.choice(traders))
        place = (20_000_000 + block, index, block_hash, "0x" + word(bits(256)))
        logs.append(Log(*place, random.choice(contracts), topic, parties, numbers))
    return logs


def write_replies(file: Path, logs: Iterable[Log]) -> Path:
    """One reply to eth_getLogs on each line."""
    with file.open("w") as out:
        for some in batched(logs, LOGS_PER_REPLY):
            reply = {"jsonrpc": "2.0", "id": 1, "result": [log.as_sent() for log in some]}
            print(json.dumps(reply, separators=(",", ":")), file=out)
    return file
