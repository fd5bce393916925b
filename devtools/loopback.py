"""An HTTP server on loopback, which the stand-ins for providers and webhooks are built on."""

import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LoopbackServer(ThreadingHTTPServer):
    """Takes its port at once. From `start` to `stop`, `serve` answers each GET and POST."""

    request_queue_size = 256

    def __init__(
        self,
        serve: Callable[[BaseHTTPRequestHandler], None],
        port: int = 0,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with suppress(OSError):  # A client may hang up at any time.
                    super().handle()

            def do_POST(self) -> None:
                serve(self)

            def do_GET(self) -> None:
                serve(self)

            def log_message(self, *_: object) -> None:
                pass

        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
