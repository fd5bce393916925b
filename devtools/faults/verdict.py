"""Compares a table with what it must hold and what it may hold."""

from collections import Counter
from collections.abc import Iterable, Sequence

from devtools.faults.chain import Block
from devtools.faults.tables import Row, watch_key


def differences(found: Iterable[Row], required: Iterable[Row], optional: Iterable[Row] = ()) -> str:
    """Empty if `found` has each required row, and besides those only optional ones."""
    rows, wanted = Counter(found), Counter(required)
    wrong = {"missing": wanted - rows, "doubled or stray": rows - wanted - Counter(optional)}
    return "; ".join(
        f"{each.total()} {kind}, such as {next(iter(each))}" for kind, each in wrong.items() if each
    )


class WatchedRows:
    """What a watchlist's sink may hold, when the list is edited while rows are in flight.

    A row is required if every state of the list since the last settling has its key, and optional
    if some has. Once found in the settled table, or not, it must stay so for its block's life.
    """

    def __init__(self, keys: set[str]) -> None:
        self._always, self._ever = set(keys), set(keys)
        self._judged: dict[str, bool] = {}

    def list_became(self, keys: set[str]) -> None:
        self._always &= keys
        self._ever |= keys

    def table_was_emptied(self) -> None:
        self._judged.clear()

    def settle(self, found: Sequence[Row], blocks: Sequence[Block], keys: set[str]) -> str:
        """Returns the differences. The pipeline must by now know the list as `keys`."""
        required: list[Row] = []
        optional: list[Row] = []
        present = set(found)
        for transfer in (each for block in blocks for each in block.transfers):
            row = (transfer.id,)
            if self._judged.get(transfer.id, watch_key(transfer) in self._always):
                required.append(row)
            elif transfer.id not in self._judged and watch_key(transfer) in self._ever:
                optional.append(row)
            self._judged[transfer.id] = row in present
        self._always, self._ever = set(keys), set(keys)
        return differences(found, required, optional)
