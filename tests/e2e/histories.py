"""A wallet tracker whose watchlist has `backfill: true`, and a model of what it must write."""

from collections import Counter

from pipelines import Pipeline, dataset, sql, table, watchlist

TRACKED = """
    SELECT *, CASE WHEN dynamic_table_check('list', sender) THEN 'out' ELSE 'in' END AS direction
    FROM chain
    WHERE dynamic_table_check('list', sender) OR dynamic_table_check('list', recipient)"""


def tracked(transfers, wallets):
    """`wallets` is a set, or says for each wallet which blocks count."""

    def counts(wallet, block):
        return wallet in wallets and (isinstance(wallets, set) or block in wallets[wallet])

    return [
        (each, "out" if counts(each.sender, each.block_number) else "in")
        for each in transfers
        if counts(each.sender, each.block_number) or counts(each.recipient, each.block_number)
    ]


class Tracker(Pipeline):
    """The sink `out` writes the table `transfers`, which has no key unless it is given one."""

    def __init__(self, penstock, database, node):
        super().__init__(penstock, database, node)
        database.execute(
            "CREATE SCHEMA streamling;"
            "CREATE TABLE streamling.watched (value text PRIMARY KEY, from_block bigint)"
        )
        self.source = {"start_at": "latest", "poll_interval": "20ms"}
        self.list = {"backfill": True, "backfill_from": "earliest"}
        self.query = TRACKED
        self.sinks = {"out": table(source="kept")}
        self.transforms = {}

    def nodes(self):
        transforms = {"list": watchlist(**self.list), "kept": sql(self.query)} | self.transforms
        return self.sinks, transforms, {"chain": dataset(**self.source)}

    def follow(self, *flags):
        self.run = self.start(*self.nodes(), flags=flags)
        return self.run

    def add(self, *wallets, from_block=None):
        self.database.execute(
            "INSERT INTO streamling.watched SELECT unnest(%s::text[]), %s",
            list(wallets),
            from_block,
        )

    def remove(self, wallet):
        self.database.execute("DELETE FROM streamling.watched WHERE value = %s", wallet)
        self.run.wait_until(lambda: wallet not in self.states(), "the removal")

    def states(self):
        return dict(self.database.rows("SELECT key, state FROM streamling._penstock_backfills"))

    def wait_for(self, *wallets, state="done"):
        def have_it():
            states = self.states()
            return all(states.get(wallet) == state for wallet in wallets)

        self.run.wait_until(have_it, f"{len(wallets)} keys to be {state}")

    def partners(self, first=0, last=None):
        """A sender and a recipient with a transfer between them in those blocks."""
        transfers = self.node.transfers(first, last or self.node.head())
        busy = Counter(wallet for each in transfers for wallet in (each.sender, each.recipient))
        pairs = [
            (each.sender, each.recipient) for each in transfers if each.sender != each.recipient
        ]
        return max(pairs, key=lambda pair: min(busy[pair[0]], busy[pair[1]]))

    def busiest(self, count):
        return [
            each
            for each, _ in Counter(t.recipient for t in self.all_transfers()).most_common(count)
        ]

    def check(self, wallets, name="transfers"):
        expected = [(each.id, way) for each, way in tracked(self.all_transfers(), wallets)]
        assert expected
        assert sorted(self.database.rows(f"SELECT id, direction FROM {name}")) == sorted(expected)
