"""The five workloads of the open indexer benchmark, with its densities of events."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bench.peers import model
from devtools.node import Node

type Columns = dict[str, str]  # Each is a text, an integer or a word of 256 bits.

TIME: Columns = {"block_timestamp": "integer"}
TRANSFERS: Columns = {"sender": "text", "recipient": "text", "amount": "word"} | TIME
PARTIES: Columns = {"owner": "text", "spender": "text"}
TOKEN: Columns = {"token": "text"}


@dataclass(frozen=True)
class Workload:
    title: str
    model: Callable[[Node, int, model.Tables], int]
    traffic: list[str]  # The devnet's flags.
    tables: dict[str, Columns]  # Each also begins with its key, the text `id`.
    blocks: dict[str, int]  # By indexer, so that each works for several seconds.
    unit: str = "events"
    call_seconds: float = 0  # How long the node holds an eth_call.

    @property
    def name(self) -> str:
        """Also that of each indexer's project."""
        return self.model.__name__


def _columns_of(event: model.Event) -> Columns:
    columns: Columns = {"safe": "text"}
    for name, kind in event.types.items():
        columns[name] = "word" if kind == "uint256" else "text"
    return columns | TIME


def _blocks(penstock: int, envio: int, subsquid: int, ponder: int) -> dict[str, int]:
    return {"Penstock": penstock, "Envio": envio, "Subsquid": subsquid, "Ponder": ponder}


WORKLOADS = [
    Workload(
        "Transfers",
        model.transfers,
        ["--extra-transfers=8"],
        {"transfers": TRANSFERS},
        _blocks(400_000, 25_000, 9_000, 2_500),
    ),
    Workload(
        "Balances",
        model.balances,
        # An eighth of the approvals are of the token.
        ["--extra-transfers=0.05", "--extra-approvals=0.2"],
        {
            "transfers": TRANSFERS,
            "approvals": PARTIES | {"amount": "word"} | TIME,
            "accounts": {"balance": "word"},
            "allowances": PARTIES | {"amount": "word"},
        },
        _blocks(11_000_000, 700_000, 17_000, 40_000),
    ),
    Workload(
        "Allowance calls",
        model.allowances,
        ["--extra-approvals=16", "--habit=no-multicall"],
        {
            "approvals": TOKEN | PARTIES | {"amount": "word", "allowance": "word"} | TIME,
            "allowances": TOKEN | PARTIES | {"allowance": "word"},
        },
        _blocks(12_000, 5_500, 450, 230),
        call_seconds=0.2,
    ),
    Workload(
        "Safe factory",
        model.factory,
        ["--extra-safes=2.75"],
        {"proxies": {"singleton": "text"} | TIME}
        | {table: _columns_of(event) for table, event in model.SAFE_EVENTS.items()},
        _blocks(110_000, 35_000, 12_000, 2_500),
    ),
    Workload(
        "Hourly snapshots",
        model.snapshots,
        ["--extra-swaps=0.065"],
        {
            "swaps": {"amount0": "word", "amount1": "word"} | TIME,
            "snapshots": {"block_number": "integer", "price": "word", "tick": "integer"},
        },
        _blocks(600_000, 180_000, 17_000, 4_000),
        unit="blocks",
    ),
]

# Here Penstock too must fetch the block of each event. It has no target.
WITHOUT_TIMESTAMPS = [
    replace(
        each,
        title=f"{each.title}, from a node whose logs have no timestamps",
        traffic=[*each.traffic, "--no-log-timestamps"],
        blocks={"Penstock": blocks, "Envio": each.blocks["Envio"]},
    )
    for each, blocks in zip(WORKLOADS[:2], (190_000, 4_500_000), strict=True)
]
