"""A JSON-RPC proxy on loopback that counts what a paid provider would bill."""

import json
import ssl
import threading
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import urlsplit

from devtools.loopback import LoopbackServer
from devtools.node import Node
from devtools.waiting import PATIENCE_SECONDS


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0  # In seconds.
    is_cut: bool = False  # The connection closes halfway through the body.


class Provider(Node):
    """Passes requests on to `upstream` while in a `with` block. Ask `upstream` to go uncounted."""

    def __init__(self, upstream: Node, tls: ssl.SSLContext | None = None) -> None:
        self.upstream = upstream
        self.requests = 0
        self.calls: Counter[str] = Counter()  # By method.
        self.head_polls = 0  # Those of the calls that only ask where the head is.
        self.reply_bytes = 0
        self.log_filters: list[dict[str, Any]] = []  # The parameter of each eth_getLogs.
        # Those that share a request with a header: they read a range, where others check one.
        self.reads: list[dict[str, Any]] = []
        self.request_headers: dict[str, str] = {}  # Of the last request.
        self.most_in_flight = 0
        self.delay = 0.0  # Seconds added to every reply.
        self._in_flight = 0
        self._lock = threading.Lock()
        self._server = LoopbackServer(self._handle, tls=tls)
        super().__init__(self._server.url)

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def answer(self, body: bytes) -> Reply:
        """The upstream's reply. Subclasses may answer otherwise."""
        address = urlsplit(self.upstream.url).netloc
        with closing(HTTPConnection(address, timeout=PATIENCE_SECONDS)) as http:
            http.request("POST", "/", body, {"Content-Type": "application/json"})
            response = http.getresponse()
            return Reply(response.read(), response.status)

    def _handle(self, http: BaseHTTPRequestHandler) -> None:
        self.request_headers = dict(http.headers)
        reply = self.serve(http.rfile.read(int(http.headers["Content-Length"])))
        http.send_response(reply.status)
        for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
            http.send_header(name, str(value))
        http.end_headers()
        http.wfile.write(reply.body[: len(reply.body) // 2] if reply.is_cut else reply.body)
        http.close_connection |= reply.is_cut

    def serve(self, body: bytes) -> Reply:
        """Counts a request, and answers it."""
        request = json.loads(body)
        with self._lock:
            self.requests += 1
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
            calls = request if isinstance(request, list) else [request]
            if any(call["method"] == "eth_getBlockByNumber" for call in calls):
                self.reads += [one["params"][0] for one in calls if one["method"] == "eth_getLogs"]
            for call in calls:
                self.calls[call["method"]] += 1
                if call["method"] == "eth_getLogs":
                    self.log_filters.append(call["params"][0])
                if call["method"] == "eth_blockNumber" or call.get("params") == ["latest", False]:
                    self.head_polls += 1
        reply = self.answer(body)
        time.sleep(self.delay + reply.delay)
        with self._lock:
            self._in_flight -= 1
            self.reply_bytes += len(reply.body)
        return reply
