"""Random traces in both shapes, as large as mainnet's, with the rows that they hold."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

TRANSACTIONS_PER_BLOCK = 200
BLOCK_HASH = f"0x{1:064x}"


@dataclass
class Traces:
    nested: list[list[Any]] = field(default_factory=list)  # For each block.
    flat: list[list[Any]] = field(default_factory=list)
    rows: list[list[object]] = field(default_factory=list)

    def add_block(self, random: Random) -> None:
        self.nested.append([])
        self.flat.append([])
        for position in range(TRANSACTIONS_PER_BLOCK):
            hash_ = "0x" + random.randbytes(32).hex()
            top = self._add_frame(random, hash_, position, [])
            self.nested[-1].append({"txHash": hash_, "result": top})

    def _add_frame(self, random: Random, hash_: str, position: int, path: list[int]) -> Any:
        sender, recipient = ("0x" + random.randbytes(20).hex() for _ in range(2))
        data = "0x" + random.randbytes(4 + 32 * random.choice([0, 1, 1, 2, 2, 3, 5, 22])).hex()
        output = "0x" + random.randbytes(32 * random.choice([0, 1, 1, 3])).hex()
        value = random.getrandbits(60) if random.random() < 0.1 else 0
        gas, used = random.randrange(10**6), random.randrange(10**5)
        children = random.choice([0, 0, 1, 2, 3]) if len(path) < 5 else 0
        action = {
            "from": sender,
            "to": recipient,
            "gas": hex(gas),
            "input": data,
            "value": hex(value),
        }
        result = {"gasUsed": hex(used), "output": output}
        self.flat[-1].append(
            {"action": action | {"callType": "call"}, "blockHash": BLOCK_HASH, "blockNumber": 1}
            | {"result": result, "subtraces": children, "traceAddress": path}
            | {"transactionHash": hash_, "transactionPosition": position, "type": "call"}
        )
        name = f"call_{hash_}_{'_'.join(map(str, path))}"
        place = [f"trace_{name}", 1, BLOCK_HASH, hash_, position]
        call = [sender, recipient, value, data, output, "call", "call", "null", gas, used]
        self.rows.append(
            [*place, *call, children, ",".join(map(str, path)), "null", 1, name, 0, "i"]
        )
        calls = [self._add_frame(random, hash_, position, [*path, n]) for n in range(children)]
        return action | result | ({"calls": calls} if calls else {}) | {"type": "CALL"}


def random_traces(frames: int) -> Traces:
    traces, random = Traces(), Random(1)
    while len(traces.rows) < frames:
        traces.add_block(random)
    return traces


def count_scalars(value: object) -> int:
    if isinstance(value, dict | list):
        return sum(map(count_scalars, value.values() if isinstance(value, dict) else value))
    return 1


def write_traces(file: Path, blocks: list[list[Any]]) -> int:
    """A reply on each line. Returns how many scalars they hold."""
    replies = [{"jsonrpc": "2.0", "id": 1, "result": block} for block in blocks]
    file.write_text("".join(json.dumps(each, separators=(",", ":")) + "\n" for each in replies))
    return count_scalars(replies)
