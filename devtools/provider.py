"""A JSON-RPC proxy on loopback that counts what a paid provider would bill."""

import json
import threading
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

from devtools.node import Node
from devtools.waiting import PATIENCE_SECONDS


class Provider(Node):
    """Passes requests on to `upstream` while in a `with` block. Ask `upstream` to go uncounted."""

    def __init__(self, upstream: Node) -> None:
        self.upstream = upstream
        self.requests = 0
        self.calls: Counter[str] = Counter()  # By method.
        self.reply_bytes = 0
        self.log_filters: list[dict[str, Any]] = []  # The parameter of each eth_getLogs.
        self._lock = threading.Lock()
        provider = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with suppress(OSError):  # A client may hang up at any time.
                    super().handle()

            def do_POST(self) -> None:
                reply = provider._answer(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        super().__init__(f"http://127.0.0.1:{self._server.server_port}")

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, body: bytes) -> bytes:
        request = json.loads(body)
        with self._lock:
            self.requests += 1
            for call in request if isinstance(request, list) else [request]:
                self.calls[call["method"]] += 1
                if call["method"] == "eth_getLogs":
                    self.log_filters.append(call["params"][0])
        address = urlsplit(self.upstream.url).netloc
        with closing(HTTPConnection(address, timeout=PATIENCE_SECONDS)) as http:
            http.request("POST", "/", body, {"Content-Type": "application/json"})
            reply = http.getresponse().read()
        with self._lock:
            self.reply_bytes += len(reply)
        return reply
