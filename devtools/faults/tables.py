"""The pipeline under test, and beside each of its sinks what the table must hold."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from devtools.faults.chain import POOL_CREATED_TOPIC, Block, Event

type Row = tuple[object, ...]
type Model = Callable[[Sequence[Block]], Iterable[Row]]

PIPELINE = "faults"
WATCHLIST = "streamling.watched"
WATCHLIST_KEYS = [f"0x{digit:040x}" for digit in range(16)]
# A key of the watchlist that shows, in the table `witness`, how far the cache has come.
FLAG = "flag"
WALLETS = "streamling.wallets"  # It has `backfill: true`.


def watch_key(transfer: Event) -> str:
    return WATCHLIST_KEYS[int(transfer.recipient[-1], 16)]


def _transfers(blocks: Sequence[Block]) -> list[Event]:
    return [transfer for block in blocks for transfer in block.transfers]


def _every_transfer(blocks: Sequence[Block]) -> list[Row]:
    return [(each.id, each.amount) for each in _transfers(blocks)]


def _every_log(blocks: Sequence[Block]) -> list[Row]:
    return [(log.id,) for block in blocks for log in block.logs]


def _both_streams(blocks: Sequence[Block]) -> list[Row]:
    return _every_log(blocks) + [(each.id,) for each in _transfers(blocks)]


def _by_slot(*, replaces: Callable[[Event, Event], bool], deletes: bool = False) -> Model:
    """Row by row into a table of 256 keys, which most blocks overwrite."""

    def model(blocks: Sequence[Block]) -> list[Row]:
        stored: dict[str, Event] = {}
        for each in _transfers(blocks):
            slot = each.recipient[-2:]
            if deletes and each.sender[-1] < "5":
                stored.pop(slot, None)
            elif slot not in stored or replaces(each, stored[slot]):
                stored[slot] = each
        return [(slot, each.id, each.amount) for slot, each in stored.items()]

    return model


def _pool_logs(blocks: Sequence[Block]) -> Iterable[Row]:
    pools: set[str] = set()
    for block in blocks:
        pools.update(block.new_pools)
        yield from ((log.id,) for log in block.logs if log.address in pools)


def _to_earlier_senders(blocks: Sequence[Block]) -> Iterable[Row]:
    """As with the factory, but its keys differ between forks."""
    senders: set[str] = set()
    for block in blocks:
        senders.update(each.sender[-3:] for each in block.transfers)
        yield from ((each.id,) for each in block.transfers if each.recipient[-3:] in senders)


def _first_sightings(blocks: Sequence[Block]) -> list[Row]:
    first: dict[str, Row] = {}
    for each in _transfers(blocks):
        first.setdefault(each.recipient, (each.id,))
    return list(first.values())


def _directions(blocks: Sequence[Block]) -> list[Row]:
    return [(each.id, each.direction) for each in _transfers(blocks)]


def _last_of_token(blocks: Sequence[Block]) -> list[Row]:
    last = {each.address[-2:]: each for each in _transfers(blocks)}
    return [(slot, each.id, each.direction) for slot, each in last.items()]


def _grouped(
    transfers: Iterable[Event], group: Callable[[Event], object]
) -> Iterable[tuple[object, list[Event]]]:
    groups: dict[object, list[Event]] = {}
    for each in transfers:
        groups.setdefault(group(each), []).append(each)
    return groups.items()


def _totals(transfers: Iterable[Event], group: Callable[[Event], object]) -> list[Row]:
    amounts = {key: [each.amount for each in rows] for key, rows in _grouped(transfers, group)}
    return [(key, len(all), sum(all), min(all), max(all)) for key, all in amounts.items()]


def _slot_or_none(transfer: Event) -> str | None:
    return transfer.recipient[-2:] if transfer.recipient[-2:] > "0f" else None


def _ends(transfers: Iterable[Event], group: Callable[[Event], object]) -> list[Row]:
    return [(key, rows[0].id, rows[-1].id, len(rows)) for key, rows in _grouped(transfers, group)]


def _totals_of_latest(blocks: Sequence[Block]) -> list[Row]:
    """Of the rows that a table with deletes, keyed by slot, would hold."""
    kept = {id for _, id, _ in _by_slot(replaces=lambda *_: True, deletes=True)(blocks)}
    return _totals((each for each in _transfers(blocks) if each.id in kept), lambda t: t.sender[-1])


def _counts_of_both_streams(blocks: Sequence[Block]) -> list[Row]:
    return list(Counter(str(id)[-1] for (id,) in _both_streams(blocks)).items())


def _with_first_amounts(blocks: Sequence[Block]) -> Iterable[Row]:
    """A sender's key has the amount of its first transfer, which differs between forks."""
    first: dict[str, int] = {}
    for block in blocks:
        for each in block.transfers:
            first.setdefault(each.sender[-3:], each.amount)
        yield from ((each.id, first.get(each.recipient[-3:])) for each in block.transfers)


def _changes(blocks: Sequence[Block]) -> Iterable[Event]:
    """A row for each listed side of a transfer, whose wallet is its `recipient`."""
    for each in _transfers(blocks):
        if each.is_received:
            yield each
        if each.direction == "out":
            yield each._replace(recipient=each.sender, amount=-each.amount)


@dataclass(frozen=True)
class Table:
    """What `query` reads is compared with `model`, or without one is judged by the watchlist."""

    source: str
    query: str
    model: Model | None
    keys: Mapping[str, object] = field(default_factory=dict)

    @property
    def gets_history(self) -> bool:
        return self.source in ("tracked", "changes", "tracked_slowly")

    @property
    def is_made_by_code(self) -> bool:
        """Penstock cannot know that such rows would get the same keys again."""
        return self.source in ("scripted", "handled")

    @property
    def adds_up(self) -> bool:
        return "aggregate" in self.keys


IDS = "SELECT id FROM {name}"
AMOUNTS = "SELECT id, amount FROM {name}"
SLOTS = "SELECT slot, id, amount FROM {name}"
WITH_DEAD_LETTERS = """SELECT id, true FROM {name} UNION ALL
    SELECT data ->> 'id', false FROM _penstock_dead_letters WHERE target = '{name}'"""
BY_SLOT = {"primary_key": "slot"}
TOTALS = "SELECT part, n, total, least, most FROM {name}"
ENDS = "SELECT part, opening, closing, n FROM {name}"
COUNT = {"n": {"fn": "count"}}


def _totals_by(column: str) -> dict[str, object]:
    functions = {"total": "sum", "least": "min", "most": "max"}
    measures = {name: {"fn": function, "from": "amount"} for name, function in functions.items()}
    return {"group_by": {"part": {"from": column}}, "aggregate": COUNT | measures}


def _ends_by(column: str) -> dict[str, object]:
    ends = {"opening": {"fn": "first", "from": "id"}, "closing": {"fn": "last", "from": "id"}}
    return {"group_by": {"part": {"from": column}}, "aggregate": COUNT | ends}


MODELLED = {
    "keyless": Table("transfers", AMOUNTS, _every_transfer),
    "keyed": Table("transfers", AMOUNTS, _every_transfer, {"primary_key": "id"}),
    "last_of_slot": Table("slots", SLOTS, _by_slot(replaces=lambda *_: True), BY_SLOT),
    "with_deletes": Table(
        "deleting", SLOTS, _by_slot(replaces=lambda *_: True, deletes=True), BY_SLOT
    ),
    "first_of_slot": Table(
        "deleting",
        SLOTS,
        _by_slot(replaces=lambda *_: False, deletes=True),
        BY_SLOT | {"on_conflict": "nothing"},
    ),
    "largest_of_slot": Table(
        "slots",
        SLOTS,
        _by_slot(replaces=lambda new, old: new.amount > old.amount),
        BY_SLOT | {"update_where": {"amount": ">"}},
    ),
    "rejecting": Table(
        "partly_null",
        WITH_DEAD_LETTERS,
        lambda blocks: [(each.id, each.sender[-2:] > "08") for each in _transfers(blocks)],
        {"primary_key": "maybe", "on_error": "dead_letter"},
    ),
    "union_keyless": Table("merged", IDS, _both_streams),
    "union_keyed": Table("merged", IDS, _every_log, {"primary_key": "id"}),
    "pool_logs": Table("of_pools", IDS, _pool_logs),
    "to_senders": Table("of_senders", IDS, _to_earlier_senders),
    "first_sightings": Table("unseen", IDS, _first_sightings),
    "joined": Table("with_senders", AMOUNTS, _with_first_amounts),
}
AGGREGATED = {
    "totals": Table(
        "some_slots",
        TOTALS,
        lambda blocks: _totals(_transfers(blocks), _slot_or_none),
        _totals_by("slot"),
    ),
    "ends": Table(
        "some_slots",
        ENDS,
        lambda blocks: _ends(_transfers(blocks), _slot_or_none),
        _ends_by("slot"),
    ),
    "totals_of_latest": Table(
        "deleting_by_digit", TOTALS, _totals_of_latest, BY_SLOT | _totals_by("digit")
    ),
    "union_counts": Table(
        "digits",
        "SELECT digit, n FROM {name}",
        _counts_of_both_streams,
        {"group_by": {"digit": {}}, "aggregate": COUNT},
    ),
}
# Both answer differently each time, in `ticket`. The script gives no, one or two rows for each.
SCRIPT = """({id, amount, recipient}) => Array.from({length: Number(BigInt(amount) % 3n)}, () =>
    ({id, amount, slot: recipient.slice(-2), ticket: `${Math.random()}${Math.random()}`}))"""
SCRIPT_SCHEMA = {"id": "string", "amount": "uint256", "slot": "string", "ticket": "string"}
BY_TICKET = {"primary_key": "ticket"}


def _scripted(blocks: Sequence[Block]) -> list[Event]:
    return [each for each in _transfers(blocks) for _ in range(each.amount % 3)]


def _last_scripted(blocks: Sequence[Block]) -> list[Row]:
    last = {each.recipient[-2:]: each for each in _scripted(blocks)}
    return [(slot, each.id, each.amount) for slot, each in last.items()]


# A round has one of each.
SCRIPTED = {
    "scripted_tickets": Table(
        "scripted",
        AMOUNTS,
        lambda blocks: [(each.id, each.amount) for each in _scripted(blocks)],
        BY_TICKET,
    ),
    "scripted_slots": Table("scripted", SLOTS, _last_scripted, BY_SLOT),
}
HANDLED = {
    "handled_keyless": Table("handled", AMOUNTS, _every_transfer),
    "handled_tickets": Table("handled", AMOUNTS, _every_transfer, BY_TICKET),
}
WATCHED = {
    "watched_uncached": Table("uncached_rows", IDS, None),
    "watched_cached": Table("cached_rows", IDS, None),
}
DIRECTIONS = "SELECT id, direction FROM {name}"
TOKENS = "SELECT slot, id, direction FROM {name}"
# These get history. Their models are given only the listed wallets' transfers.
TRACKED = {
    "tracked_keyless": Table("tracked", DIRECTIONS, _directions),
    "tracked_keyed": Table("tracked", DIRECTIONS, _directions, {"primary_key": "id"}),
    "tracked_throttled": Table("tracked_slowly", DIRECTIONS, _directions),
    "tracked_ends": Table(
        "tracked",
        ENDS,
        lambda blocks: _ends(_transfers(blocks), lambda each: each.direction),
        _ends_by("direction"),
    ),
}
# For rounds in which the wallets have a column, `owner`.
JOINED = {
    "balances": Table(
        "changes",
        TOTALS,
        lambda blocks: _totals(_changes(blocks), lambda each: each.recipient[-1]),
        _totals_by("owner"),
    ),
    "owned": Table(
        "changes",
        "SELECT id, owner, amount FROM {name}",
        lambda blocks: [(each.id, each.recipient[-1], each.amount) for each in _changes(blocks)],
    ),
}
# A round has one of these, because the first has history fetch every wallet's rows for all sinks.
OVERWRITTEN = {
    f"tracked_by_{column}": Table(
        "tracked", TOKENS, _last_of_token, BY_SLOT | {"update_where": {column: ">="}}
    )
    for column in ("block_number", "place")
}
# What the tables that the pipeline fills must hold.
FILLED: dict[str, Model] = {
    "streamling.pools": lambda blocks: {(pool,) for block in blocks for pool in block.new_pools},
    "streamling.senders": lambda blocks: {(each.sender[-3:],) for each in _transfers(blocks)},
    "streamling.seen": lambda blocks: {(each.recipient,) for each in _transfers(blocks)},
}

# Only the factory reads `narrow`, so the node is asked for its pools' logs alone.
# Likewise with `of_wallets`.
SOURCES = {
    "transfers": "base.erc20_transfers",
    "logs": "base.logs",
    "narrow": "base.logs",
    "of_wallets": "base.erc20_transfers",
}
WATCH_KEY = "concat('0x', lpad(right(recipient, 1), 40, '0'))"
QUERIES = {
    "slots": "SELECT right(recipient, 2) AS slot, id, amount FROM transfers",
    "deleting": """SELECT right(recipient, 2) AS slot, id, amount,
                          CASE WHEN right(sender, 1) < '5' THEN 'd' ELSE 'i' END AS _gs_op
                   FROM transfers""",
    "some_slots": """SELECT id, amount, CASE WHEN right(recipient, 2) > '0f'
                                             THEN right(recipient, 2) END AS slot FROM transfers""",
    "deleting_by_digit": """SELECT right(recipient, 2) AS slot, id, amount,
                                   right(sender, 1) AS digit,
                                   CASE WHEN right(sender, 1) < '5' THEN 'd' ELSE 'u' END AS _gs_op
                            FROM transfers""",
    "digits": """SELECT id, right(id, 1) AS digit FROM transfers
                 UNION ALL SELECT id, right(id, 1) FROM logs""",
    "with_senders": """SELECT id, s.amount FROM transfers
                       LEFT JOIN senders s ON s.value = right(recipient, 3)""",
    "changes": """SELECT id, owner, amount FROM of_wallets JOIN wallets ON value = recipient
                  UNION ALL
                  SELECT id, owner, -amount FROM of_wallets JOIN wallets ON value = sender""",
    "partly_null": """SELECT id, CASE WHEN right(sender, 2) > '08' THEN id END AS maybe
                      FROM transfers""",
    "merged": "SELECT id FROM transfers UNION ALL SELECT id FROM logs",
    "uncached_rows": f"SELECT id FROM transfers WHERE dynamic_table_check('uncached', {WATCH_KEY})",
    "cached_rows": f"SELECT id FROM transfers WHERE dynamic_table_check('cached', {WATCH_KEY})",
    "flagged": f"""SELECT 'all' AS id,
                          dynamic_table_check('cached', concat('{FLAG}', left(sender, 0))) AS flag
                   FROM transfers""",
    "of_pools": "SELECT id FROM narrow WHERE dynamic_table_check('pools', address)",
    "of_senders": """SELECT id FROM transfers
                     WHERE dynamic_table_check('senders', right(recipient, 3))""",
    "unseen": "SELECT id FROM transfers WHERE NOT dynamic_table_check('seen', recipient)",
    "tracked": """SELECT id, right(address, 2) AS slot, block_number,
                         block_number * 100000 + log_index AS place,
                         CASE WHEN dynamic_table_check('wallets', sender) THEN 'out' ELSE 'in' END
                             AS direction
                  FROM of_wallets WHERE dynamic_table_check('wallets', sender)
                                     OR dynamic_table_check('wallets', recipient)""",
}
QUERIES["tracked_slowly"] = QUERIES["tracked"].replace("FROM of_wallets", "FROM throttled")
POPULATIONS: dict[str, dict[str, Any]] = {
    "pools": {
        "sql": f"""SELECT concat('0x', right(data, 40)) FROM narrow
                   WHERE topics LIKE '{POOL_CREATED_TOPIC}%'"""
    },
    "senders": {
        "sql": "SELECT right(sender, 3), amount FROM transfers",
        "columns": {"amount": "numeric(78,0)"},
    },
    "seen": {"sql": "SELECT recipient FROM transfers", "visible_from": "next_row"},
}


@dataclass(frozen=True)
class Backfilling:
    """How the wallets are read. `source` has the keys of `of_wallets`; None reads `transfers`."""

    cached: bool
    source: Mapping[str, object] | None
    first_block: int = 0
    has_owners: bool = False

    @property
    def starts_late(self) -> bool:
        return "start_at" in (self.source or {})

    @property
    def starts_at_latest(self) -> bool:
        return (self.source or {}).get("start_at") == "latest"

    def for_a_job(self) -> Self:
        """A job cannot start at `latest`. Keep the result: a rename needs the last run's start."""
        if not self.source or not self.starts_at_latest:
            return self
        return replace(self, source={**self.source, "start_at": self.first_block + 1})

    def table_keys(self) -> dict[str, object]:
        keys: dict[str, object] = {"backfill": True, "backfill_from_column": "from_block"}
        if self.has_owners:
            keys["columns"] = {"owner": "text"}
        return keys | (
            {"backfill_from": self.first_block or "earliest"} if self.starts_late else {}
        )


class Names(dict[str, str]):
    """What the pipeline, each source and each table's sink are called, by their first names."""

    def __missing__(self, first: str) -> str:
        return first


def pipeline_file(
    sinks: Mapping[str, tuple[Table, Mapping[str, object]]],
    names: Names,
    blocks: Mapping[str, int],
    backfilling: Backfilling,
    caches_filled: bool,
    cache_sync: str,
    handler_url: str,
) -> dict[str, Any]:
    """`sinks` holds each table with the keys that may change between runs, and `blocks` a range."""

    def renamed(query: str) -> str:
        if backfilling.source is None:
            query = query.replace("FROM of_wallets", "FROM transfers")
        return re.sub(r"(?<=FROM )\w+", lambda source: names[source[0]], query)

    def dynamic_table(entity: str, cached: bool, **keys: object) -> dict[str, object]:
        cache = {"cache": True, "cache_refresh_debounce_ms": 100, "cache_sync": cache_sync}
        keys |= {"type": "dynamic_table", "backend_type": "Postgres", "secret_name": "DB"}
        return keys | {"backend_entity_name": entity} | (cache if cached else {})

    def sink(name: str, source: str, **keys: object) -> dict[str, object]:
        keys |= {"secret_name": "DB", "schema": "public", "from": names[source]}
        if "aggregate" in keys:
            return keys | {"type": "postgres_aggregate", "agg_table": name}
        return keys | {"type": "postgres", "table": name}

    read = {"flagged", "of_pools", *(table.source for table, _ in sinks.values())}
    sources: dict[str, Mapping[str, object]] = {"transfers": blocks, "narrow": blocks}
    if read & {"merged", "digits"}:
        sources["logs"] = blocks
    if backfilling.source is not None:
        # A late source keeps its range: from an earlier block, keys would count before their first.
        sources["of_wallets"] = {
            **backfilling.source,
            **({} if backfilling.starts_late else blocks),
        }
    after_transfers = {"from": names["transfers"], "primary_key": "id", "parallelism": 2}
    return {
        "name": names[PIPELINE],
        "job": "end_block" in blocks,
        "sources": {
            names[name]: {"type": "dataset", "dataset_name": SOURCES[name], "poll_interval": "30ms"}
            | dict(keys)
            for name, keys in sources.items()
        },
        "transforms": {
            "uncached": dynamic_table("watched", False),
            "cached": dynamic_table("watched", True),
            "wallets": dynamic_table("wallets", backfilling.cached, **backfilling.table_keys()),
            **{
                name: dynamic_table(name, caches_filled, **keys | {"sql": renamed(keys["sql"])})
                for name, keys in POPULATIONS.items()
            },
            **{
                name: {"type": "sql", "primary_key": "id", "sql": renamed(query)}
                for name, query in QUERIES.items()
                if name in read
            },
            "scripted": {
                "type": "script",
                "language": "javascript",
                "script": SCRIPT,
                "schema": SCRIPT_SCHEMA,
            }
            | after_transfers,
            "handled": {
                "type": "handler",
                "url": handler_url,
                "schema_override": {"ticket": "Utf8"},
                "batch_size": 100,
            }
            | after_transfers,
            "throttled": {
                "type": "throttle",
                "from": names["of_wallets" if "of_wallets" in sources else "transfers"],
                "max_batch_size": 40,
                "min_batch_interval": "2ms",
            },
        },
        "sinks": {
            "witness": sink("witness", "flagged", primary_key="id"),
            # Only a sink's position shows that `pools` has caught up.
            "pool_witness": sink("pool_witness", "of_pools"),
            **{
                names[name]: sink(name, table.source, **table.keys, **tuning)
                for name, (table, tuning) in sinks.items()
            },
        },
    }
