"""Webhook sinks of every transfer, and what their receiver must make of the requests."""

import random
import secrets
from collections.abc import Mapping, Sequence

from devtools.faults.chain import Block
from devtools.faults.verdict import differences
from devtools.receiver import Answer, Receiver, Request

type Emit = int | str


class Hooks(Receiver):
    """`emits` has the key `emit` of each sink. Its name is also its address.

    It is the handler's service too, which gives each row a ticket.
    """

    def __init__(self, emits: Mapping[str, Emit]) -> None:
        super().__init__()
        self.emits = emits
        self.handler_url = f"{self.url}/handler"
        self.answer = self._answer

    def _answer(self, request: Request) -> Answer:
        if request.path != "/handler":
            return Answer()
        return Answer.of_json([row | {"ticket": secrets.token_hex()} for row in request.rows])

    def sinks(self, source: str) -> dict[str, dict[str, object]]:
        shared = {"type": "webhook", "from": source, "primary_key": "id", "backfill": True}
        return {
            name: shared | {"url": f"{self.url}/{name}", "emit": emit}
            for name, emit in self.emits.items()
        }

    def misbehave(self, chance: random.Random) -> None:
        """The next few requests fail, or are taken without a reply."""
        answers = [Answer(503), Answer(is_lost=True)]
        self.script.extend(chance.choices(answers, k=chance.randint(1, 3)))

    def problem(self, name: str, due: Sequence[Block]) -> str:
        """Rows may come twice. In their order, they must leave just the transfers of `due`."""
        kept: set[str] = set()
        for request in list(self.requests):
            if request.path != f"/{name}" or not request.answer or request.answer.status != 200:
                continue
            for row in request.rows:
                if row["_gs_op"] != "d":
                    kept.add(row["id"])
                elif self.emits[name] == "finalized":
                    return f"it was sent a retraction of {row['id']}"
                else:
                    kept.discard(row["id"])
        wanted = [(each.id,) for block in due for each in block.transfers]
        return differences(((id,) for id in kept), wanted)
