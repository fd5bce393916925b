"""A JSON-RPC proxy on loopback that counts what a paid provider would bill."""

import json
import ssl
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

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
        provider = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with suppress(OSError):  # A client may hang up at any time.
                    super().handle()

            def do_POST(self) -> None:
                provider.request_headers = dict(self.headers)
                reply = provider._serve(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(reply.status)
                for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(reply.body[: len(reply.body) // 2] if reply.is_cut else reply.body)
                self.close_connection |= reply.is_cut

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._server.request_queue_size = 256
        self._server.server_bind()
        self._server.server_activate()
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        super().__init__(f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}")

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, body: bytes) -> Reply:
        """The upstream's reply. Subclasses may answer otherwise."""
        address = urlsplit(self.upstream.url).netloc
        with closing(HTTPConnection(address, timeout=PATIENCE_SECONDS)) as http:
            http.request("POST", "/", body, {"Content-Type": "application/json"})
            response = http.getresponse()
            return Reply(response.read(), response.status)

    def _serve(self, body: bytes) -> Reply:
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
