"""Serves a provider over WebSocket on loopback, with `newHeads` that can misbehave."""

import json
import logging
import random
import ssl
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Self

from websockets import ConnectionClosed, Request, Response
from websockets.sync.server import ServerConnection, serve

from devtools.provider import Provider

type Header = dict[str, Any]

FRAGMENT_BYTES = 50_000
QUIET = logging.Logger("quiet", logging.CRITICAL)  # A client may hang up at any time.


def erratic(chance: random.Random) -> Callable[[Header], list[Header]]:
    """For `tell`: it mostly announces the head, but also nothing, or any of the last few."""
    heads: deque[Header] = deque(maxlen=4)

    def tell(head: Header) -> list[Header]:
        heads.append(head)
        return [head] if chance.random() < 0.7 else chance.choices(heads, k=chance.randrange(4))

    return tell


class SocketFront:
    """Works while in a `with` block. A reply that is not 200, or is cut, closes its socket."""

    def __init__(self, provider: Provider, tls: ssl.SSLContext | None = None, **options: Any):
        self.provider = provider
        self.tell: Callable[[Header], Iterable[object]] = lambda head: [head]
        self.replies_to: Callable[[bytes], list[bytes]] = lambda reply: [reply]
        self.refusal: HTTPStatus | None = None  # Of the handshake.
        self.handshakes: list[Request] = []
        self.subscriptions = 0
        self._sockets: dict[ServerConnection, bool] = {}  # Whether each has subscribed.
        self._is_over = threading.Event()
        options |= {"ssl": tls, "process_request": self._greet, "logger": QUIET, "max_size": None}
        self._server = serve(self._converse, "127.0.0.1", 0, **options)
        self.url = f"{'wss' if tls else 'ws'}://127.0.0.1:{self._server.socket.getsockname()[1]}"
        self._announcer = threading.Thread(target=self._announce, daemon=True)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self._announcer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._announcer.join()
        self.cut_all()
        self._server.shutdown()

    def cut_all(self) -> None:
        for socket in list(self._sockets):
            socket.close_socket()

    def _greet(self, socket: ServerConnection, request: Request) -> Response | None:
        self.handshakes.append(request)
        return socket.respond(self.refusal, "no") if self.refusal else None

    def _converse(self, socket: ServerConnection) -> None:
        self._sockets[socket] = False
        with suppress(ConnectionClosed, OSError):
            while True:
                body = socket.recv(decode=False)
                if b"eth_subscribe" in body:
                    socket.send(json.dumps({"id": json.loads(body)["id"], "result": "0x1"}))
                    self._sockets[socket] = True
                    self.subscriptions += 1
                    continue
                reply = self.provider.serve(body)
                if reply.status != HTTPStatus.OK or reply.is_cut:
                    break
                for message in self.replies_to(reply.body):
                    starts = range(0, len(message), FRAGMENT_BYTES)
                    socket.send([message[at : at + FRAGMENT_BYTES] for at in starts], text=True)
        del self._sockets[socket]

    def _announce(self) -> None:
        last = None
        while not self._is_over.wait(0.01):
            with suppress(OSError):  # The node may go first.
                head = self.provider.upstream.call("eth_getBlockByNumber", "latest", False)
                del head["transactions"]
                for news in self.tell(head) if last not in (None, head["hash"]) else []:
                    self._broadcast({"subscription": "0x1", "result": news})
                last = head["hash"]

    def _broadcast(self, params: object) -> None:
        for socket, has_subscribed in list(self._sockets.items()):
            if has_subscribed:
                with suppress(ConnectionClosed):
                    socket.send(json.dumps({"method": "eth_subscription", "params": params}))
