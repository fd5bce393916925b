"""A provider with the limits and the mishaps of real ones."""

import gzip
import json
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from devtools.node import Node
from devtools.provider import Provider, Reply

type Json = dict[str, Any]

# HTTP status, code and message.
RANGE_REFUSALS = [
    (400, -32600, "you may ask for up to a {limit} block range; try [{first:#x}, {fits:#x}]"),
    (413, -32614, "eth_getLogs is limited to a {limit:,} range"),
    (200, -32701, "exceed maximum block range: {limit}"),
    (200, -32000, "block range is too wide"),
]
RESULT_REFUSALS = [
    # This one's hint repeats the range that it refuses.
    (200, -32005, "query returned more than {limit} results. Try [{first:#x}, {last:#x}]"),
    (200, -32000, "logs matched by query exceeds limit of {limit}"),
    (200, -32008, "Response is too big"),
]


@dataclass(frozen=True)
class Limits:
    """What is always refused."""

    blocks: int = 10_000
    results: int = 10_000
    addresses: int = 1_000
    batch: int = 1_000
    oversized_block: int | None = None  # Its logs can be had only from its receipts.


@dataclass
class Exchange:
    """A request and its true answers, in the same order, for a mishap to spoil."""

    calls: list[Json]
    answers: list[Json]
    reply: Reply
    head: int

    def served(self, method: str) -> list[tuple[Any, Json]]:
        """The first parameter and the answer of each call of `method` that has a result."""
        return [
            (call["params"][0], answer)
            for call, answer in zip(self.calls, self.answers, strict=True)
            if call["method"] == method and answer.get("result")
        ]


def refuse(answer: Json, code: int, message: str) -> None:
    answer.pop("result", None)
    answer["error"] = {"code": code, "message": message}


def error_without_id(code: int, message: str) -> bytes:
    return json.dumps({"id": None, "error": {"code": code, "message": message}}).encode()


# Spoils the exchange, or returns False if it does not lend itself to that.
type Mishap = Callable[[Exchange], bool]


def replying(**fields: Any) -> Mishap:
    def mishap(exchange: Exchange) -> bool:
        vars(exchange.reply).update(fields)
        return True

    return mishap


def in_a_batch(spoil: Callable[[list[Json]], object]) -> Mishap:
    def mishap(exchange: Exchange) -> bool:
        if len(exchange.answers) < 2:
            return False
        spoil(exchange.answers)
        return True

    return mishap


def in_a_call(
    method: str, spoil: Callable[[Json], object], suits: Callable[[Any], bool] = bool
) -> Mishap:
    def mishap(exchange: Exchange) -> bool:
        answers = [answer for asked, answer in exchange.served(method) if suits(asked)]
        if answers:
            spoil(answers[-1])
        return bool(answers)

    return mishap


def lagging_node(exchange: Exchange) -> bool:
    """Answers as a node that is 40 blocks behind, and gives the logs that it has in silence."""
    newest = exchange.head - 40
    before = json.dumps(exchange.answers)
    for asked, answer in exchange.served("eth_getBlockByNumber"):
        if asked.startswith("0x") and int(asked, 16) > newest:
            answer["result"] = None
    for asked, answer in exchange.served("eth_getLogs"):
        answer["result"] = [
            log for log in answer["result"] if int(log["blockNumber"], 16) <= newest
        ]
        if "blockHash" in asked and not answer["result"]:
            refuse(answer, -32000, "unknown block")
    return json.dumps(exchange.answers) != before


MISHAPS: dict[str, Mishap] = {
    "502 page": replying(status=502, body=b"<html>Bad Gateway</html>"),
    "429": replying(status=429, body=error_without_id(429, "out of compute units per second")),
    "Retry-After": replying(status=429, body=b"slow down", headers={"Retry-After": "1"}),
    "stated delay": replying(body=error_without_id(-32090, "rate limit exhausted, retry in 50ms")),
    "unknown code": replying(body=error_without_id(-32503, "the hamster is resting")),
    "no backend": replying(body=error_without_id(-32011, "no backend is currently healthy")),
    "cut reply": replying(is_cut=True),
    "cut JSON": replying(body=b'[{"id":1,"result":[{"address":"0x'),
    "hang": replying(delay=5),
    "gzip": replying(headers={"Content-Encoding": "gzip"}),
    "shuffled batch": in_a_batch(list.reverse),
    "partial batch": in_a_batch(list.pop),
    "limit in a batch": in_a_batch(lambda all: refuse(all[0], -32005, "request rate exceeded")),
    "null block": in_a_call("eth_getBlockByNumber", lambda one: one.update(result=None)),
    "null receipts": in_a_call("eth_getBlockReceipts", lambda one: one.update(result=None)),
    "no finality": in_a_call(
        "eth_getBlockByNumber",
        lambda one: refuse(one, -32000, "finalized block not found"),
        lambda tag: tag == "finalized",
    ),
    "beyond the head": in_a_call(
        "eth_getLogs", lambda one: refuse(one, -32602, "range extends beyond current head block")
    ),
    "log of another fork": in_a_call(
        "eth_getLogs",
        lambda one: one["result"][-1].update(blockHash="0x" + "bad0" * 16),
        lambda query: "blockHash" in query,
    ),
    "empty unfiltered answer": in_a_call(
        "eth_getLogs",
        lambda one: one.update(result=[]),
        lambda query: not query.get("address") and not query.get("topics"),
    ),
    "lagging node": lagging_node,
}


class FaultyProvider(Provider):
    """Keeps `limits`, and has each of `mishaps` once, in an order that `seed` fixes.

    `injected` counts the mishaps and the refusals by name.
    """

    def __init__(
        self,
        upstream: Node,
        seed: int = 1,
        limits: Limits | None = None,
        mishaps: Iterable[str] = MISHAPS,
    ) -> None:
        super().__init__(upstream)
        self.limits = limits or Limits()
        self.injected: Counter[str] = Counter()
        self._random = random.Random(seed)
        self._due = list(mishaps)
        self._random.shuffle(self._due)
        self._choosing = threading.Lock()

    def answer(self, body: bytes) -> Reply:
        request = json.loads(body)
        calls = request if isinstance(request, list) else [request]
        if len(calls) > self.limits.batch:
            self.injected["batch limit"] += 1
            return Reply(error_without_id(-32000, f"batch limit {self.limits.batch} exceeded"))

        answers = json.loads(super().answer(json.dumps(calls).encode()).body)
        exchange = Exchange(calls, answers, Reply(), self.upstream.head())
        reply = exchange.reply
        with self._choosing:
            for call, answer in zip(calls, answers, strict=True):
                if call["method"] == "eth_getLogs":
                    self._keep_limits(call["params"][0], answer, reply)
            if reply.status == 200:
                self._have_a_mishap(exchange)
        reply.body = reply.body or json.dumps(answers if calls is request else answers[0]).encode()
        if "Content-Encoding" in reply.headers:
            reply.body = gzip.compress(reply.body)
        return reply

    def _have_a_mishap(self, exchange: Exchange) -> None:
        # Mishaps that suit any request are spread out; the others take their first chance.
        for name in self._due:
            probe = Exchange([], [], Reply(), exchange.head)
            if MISHAPS[name](probe) and self._random.random() > 1 / (3 * len(self._due)):
                continue
            if MISHAPS[name](exchange):
                self._due.remove(name)
                self.injected[name] += 1
                return

    def _keep_limits(self, query: Json, answer: Json, reply: Reply) -> None:
        limits = self.limits
        logs = answer.get("result") or []
        first, last = (int(query.get(end, "0x0"), 16) for end in ("fromBlock", "toBlock"))
        addresses = query.get("address")
        if isinstance(addresses, list) and len(addresses) > limits.addresses:
            name, limit = "address limit", limits.addresses
            wordings = [(200, -32000, "exceed max addresses or topics per search position")]
        elif last - first >= limits.blocks:
            name, limit, wordings = "range limit", limits.blocks, RANGE_REFUSALS
        elif len(logs) > limits.results:
            name, limit, wordings = "result limit", limits.results, RESULT_REFUSALS
        elif any(int(log["blockNumber"], 16) == limits.oversized_block for log in logs):
            name, limit, wordings = "oversized block", limits.results, RESULT_REFUSALS
        else:
            return
        self.injected[name] += 1
        reply.status, code, text = self._random.choice(wordings)
        fits = first + limit - 1
        refuse(answer, code, text.format(limit=limit, first=first, last=last, fits=fits))
