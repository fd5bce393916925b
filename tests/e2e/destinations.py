"""Each kind of sink that stores or sends rows, behind one interface for the conformance suite.

`sink` gives a node, and `contents` the (id, amount) of the rows that a reader would end up with.
`write` matches the request whose reply confirms rows.
"""

from devtools.gate import Gate
from devtools.receiver import Receiver


class Postgres:
    write = rb"COMMIT"

    def __init__(self, request, penstock):
        self._database = request.getfixturevalue("database")
        self.gate = penstock.enter(Gate(self._database.url))
        penstock.secrets["OUT"] = self.gate.url

    def sink(self, name):
        return {"type": "postgres", "schema": "public", "table": name, "secret_name": "OUT"}

    def contents(self, name, key):
        return sorted(self._database.rows(f"SELECT id, amount FROM {name}"))


class ClickHouse:
    write = rb"INSERT"

    def __init__(self, request, penstock):
        self._database = request.getfixturevalue("clickhouse")
        self.gate = penstock.enter(Gate(self._database.url))
        penstock.secrets["OUT"] = self.gate.url

    def sink(self, name):
        return {"type": "clickhouse", "table": name, "secret_name": "OUT"}

    def contents(self, name, key):
        if not self._database.has_table(name):
            return []
        return sorted(self._database.rows(f"SELECT id, amount FROM {name} FINAL"))


class Webhook:
    """Its reader drops a request whose idempotency key it has seen, and is then strict."""

    write = rb"POST "

    def __init__(self, request, penstock):
        self._receiver = penstock.enter(Receiver())
        self.gate = penstock.enter(Gate(self._receiver.url))

    def sink(self, name):
        return {"type": "webhook", "url": f"{self.gate.url}/{name}"}

    def contents(self, name, key):
        bodies, table, live = {}, {}, {}
        for request in list(self._receiver.requests):
            label = request.headers["Idempotency-Key"]
            if request.path != f"/{name}" or label in bodies:
                assert bodies.get(label, request.body) == request.body
                continue
            bodies[label] = request.body
            for row in request.rows:
                if row.pop("_gs_op") == "d":
                    assert live.pop(row["id"]) == row, "a delete repeats the whole row"
                    table.pop(row[key], None)
                    continue
                is_restored = row[key] not in table and key != "id"
                assert row["id"] not in live or is_restored, "doubled"
                live[row["id"]] = table[row[key]] = row
        return sorted((row["id"], int(row["amount"])) for row in table.values())
