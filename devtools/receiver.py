"""A webhook receiver on loopback that records what it is sent, and answers as it is told."""

import json
import ssl
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from devtools.loopback import LoopbackServer


@dataclass
class Answer:
    status: int = 200
    body: bytes | Iterable[bytes] = b""  # Pieces are sent as they come, with no stated length.
    headers: dict[str, str] = field(default_factory=dict)
    is_lost: bool = False  # The connection closes instead, after the request has been recorded.

    @classmethod
    def of_json(cls, value: object) -> Self:
        return cls(body=json.dumps(value).encode())


@dataclass
class Request:
    method: str
    path: str
    headers: Message  # Names ignore case.
    body: bytes
    time: float = field(default_factory=time.time)
    answer: Answer | None = None  # Until it has been chosen.

    @property
    def rows(self) -> list[dict[str, Any]]:
        """Also for a body that is one bare row."""
        parsed = json.loads(self.body)
        return parsed if isinstance(parsed, list) else [parsed]


class Receiver:
    """Listens while in a `with` block. Gives the answers in `script`, then those of `answer`."""

    def __init__(self, port: int = 0, tls: ssl.SSLContext | None = None) -> None:
        self.requests: list[Request] = []
        self.script: deque[Answer] = deque()
        self.answer: Callable[[Request], Answer] = lambda _: Answer()
        self._is_closed = False
        self._server = LoopbackServer(self._serve, port, tls)
        self.port = self._server.server_port
        self.url = self._server.url

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._server.stop()

    @property
    def rows(self) -> list[dict[str, Any]]:
        """Those of the requests that were taken (a 2xx, even a lost one), in order of arrival."""
        taken = [each for each in self.requests if each.answer and each.answer.status // 100 == 2]
        return [row for request in taken for row in request.rows]

    def _serve(self, http: BaseHTTPRequestHandler) -> None:
        length = int(http.headers.get("Content-Length", 0))
        request = Request(http.command, http.path, http.headers, http.rfile.read(length))
        if self._is_closed or len(request.body) < length:
            http.close_connection = True
            return
        self.requests.append(request)
        try:
            answer = self.script.popleft()
        except IndexError:
            answer = self.answer(request)
        request.answer = answer
        if answer.is_lost:
            http.close_connection = True
            return
        http.send_response(answer.status)
        for name, value in answer.headers.items():
            http.send_header(name, value)
        if isinstance(answer.body, bytes):
            http.send_header("Content-Length", str(len(answer.body)))
        else:
            http.send_header("Connection", "close")
        http.end_headers()
        for piece in [answer.body] if isinstance(answer.body, bytes) else answer.body:
            http.wfile.write(piece)
