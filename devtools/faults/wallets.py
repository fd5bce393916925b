"""The list with `backfill: true`: how a round sets it up, its edits, and the rows that it keeps."""

import random
from collections.abc import Sequence

from devtools.faults.chain import Block, Event
from devtools.faults.tables import WALLETS, Backfilling


def draw_backfilling(chance: random.Random, head: int, deepest_reorg: int) -> Backfilling:
    cached = chance.random() < 0.4
    reading = chance.choice(["pushed", "pushed", "pushed", "static", "shared"])
    if reading == "shared":
        return Backfilling(cached, source=None)
    source: dict[str, object] = {"pushdown": "static"} if reading == "static" else {}
    if chance.random() < 0.5:
        return Backfilling(cached, source)
    # The live stream counts a key even before `backfill_from`, so no reorg may reach below that.
    first = chance.choice([0, chance.randint(1, head - deepest_reorg)])
    start = chance.choice(["latest", chance.randint(max(first + 1, head - 60), head)])
    return Backfilling(cached, source | {"start_at": start}, first)


class Wallets:
    """Each edit returns its SQL. A key's value is its `from_block`, which may be NULL.

    What a removed key keeps depends on timing. So `restore` puts every key back, with the lowest
    first block that it has had, and the tables must then be exact.
    """

    CREATION = f"""CREATE TABLE {WALLETS} (value text PRIMARY KEY, from_block bigint,
                                           owner text GENERATED ALWAYS AS (right(value, 1)) STORED,
                                           updated_at timestamptz NOT NULL DEFAULT now())"""

    def __init__(self, chance: random.Random, blocks: Sequence[Block], backfill_from: int) -> None:
        self._chance, self._blocks, self._backfill_from = chance, blocks, backfill_from
        self._listed: dict[str, int | None] = {}
        self._lowest: dict[str, int | None] = {}

    def first_blocks(self) -> dict[str, int]:
        return {key: self._first(asked) for key, asked in self._listed.items()}

    def tracked_blocks(self) -> list[Block]:
        """The chain with only the transfers of listed wallets, and the direction of each."""
        firsts = self.first_blocks()

        def counts(wallet: str, transfer: Event) -> bool:
            return wallet in firsts and firsts[wallet] <= transfer.block

        return [
            Block(
                transfers=[
                    each._replace(
                        direction="out" if counts(each.sender, each) else "in",
                        is_received=counts(each.recipient, each),
                    )
                    for each in block.transfers
                    if counts(each.sender, each) or counts(each.recipient, each)
                ]
            )
            for block in self._blocks
        ]

    def edit(self) -> tuple[str, str]:
        """Returns the kind of edit too."""
        edits = [(3, "wallets added", self.add)]
        if self._listed:
            edits.append((3, "wallets removed", self._remove))
        if self._removed():
            edits.append((4, "wallets added again", self._add_again))
        if self._lowerable():
            edits.append((2, "from_block lowered", self._lower))
        [(_, kind, edit)] = self._chance.choices(edits, [weight for weight, *_ in edits])
        return kind, edit()

    def add(self) -> str:
        """Favours the senders of rows that are stored, which their history has to correct."""
        recent = self._chance.choice([5, 40, len(self._blocks)])
        transfers = [each for block in self._blocks[-recent:] for each in block.transfers]
        senders = [each.sender for each in transfers if each.recipient in self._lowest]
        parties = [wallet for each in transfers for wallet in (each.sender, each.recipient)]
        keys = self._some([key for key in senders if key not in self._lowest])
        keys += self._some([key for key in parties if key not in self._lowest])
        # If the chain has no wallet left, one without a past.
        keys = keys or [f"0x{self._chance.getrandbits(160):040x}"]
        return self._set({key: self._any_from_block() for key in keys})

    def restore(self) -> str:
        listed = self._listed.items()
        return self._set(dict(each for each in self._lowest.items() if each not in listed))

    def _remove(self) -> str:
        # The first keys are the busiest, and the last may be waiting for their history.
        listed = list(self._listed)
        keys = self._some(self._chance.choice([listed[:8], listed[-8:], listed]))
        for key in keys:
            del self._listed[key]
        return f"DELETE FROM {WALLETS} WHERE value = ANY (ARRAY{keys})"

    def _add_again(self) -> str:
        return self._set(
            {
                key: self._chance.choice([self._lowest[key], self._any_from_block()])
                for key in self._some(self._removed())
            }
        )

    def _lower(self) -> str:
        firsts = self.first_blocks()
        return self._set(
            {key: self._chance.randrange(firsts[key]) for key in self._some(self._lowerable())}
        )

    def _set(self, keys: dict[str, int | None]) -> str:
        if not keys:
            return ""
        self._listed |= keys
        for key, asked in keys.items():
            self._lowest[key] = min(self._lowest.get(key, asked), asked, key=self._first)
        values = ", ".join(
            f"('{key}', {'NULL' if asked is None else asked})" for key, asked in keys.items()
        )
        return f"""INSERT INTO {WALLETS} (value, from_block) VALUES {values}
                   ON CONFLICT (value) DO UPDATE SET from_block = excluded.from_block"""

    def _removed(self) -> list[str]:
        return [key for key in self._lowest if key not in self._listed]

    def _lowerable(self) -> list[str]:
        return [key for key, first in self.first_blocks().items() if first > 0]

    def _any_from_block(self) -> int | None:
        head = len(self._blocks) - 1
        near_head = head + self._chance.randint(-20, 5)
        return self._chance.choice([None, None, None, self._chance.randint(0, head), near_head])

    def _first(self, asked: int | None) -> int:
        return self._backfill_from if asked is None else asked

    def _some(self, keys: Sequence[str]) -> list[str]:
        count = min(len(keys), self._chance.choice([1, 3, 8]))
        return list(dict.fromkeys(self._chance.sample(keys, count)))
