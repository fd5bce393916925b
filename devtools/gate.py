"""A loopback proxy for any protocol of requests and replies, which can lose a reply or go away."""

import re
import socket
import threading
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit


class Gate:
    """Stands before the server of `url`. Its own `url` is the same but for the port."""

    def __init__(self, url: str) -> None:
        address = urlsplit(url)
        self._server = (address.hostname, address.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        port = self._listener.getsockname()[1]
        self.url = url.replace(f"{address.hostname}:{address.port}", f"127.0.0.1:{port}", 1)
        self.is_open = True
        self.has_withheld = threading.Event()
        self._request: re.Pattern[bytes] | None = None
        self._matches_to_pass = 0
        self._lock = threading.Lock()
        self._sockets: list[socket.socket] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def withhold_reply_to(self, request: bytes, after: int = 0) -> None:
        """The next match of this pattern, past `after` others, is served and not answered."""
        self.has_withheld.clear()
        self._matches_to_pass = after
        self._request = re.compile(request, re.DOTALL)

    def cut(self) -> None:
        """Ends every connection."""
        with self._lock:
            ends, self._sockets = self._sockets, []
        _end(*ends)

    def close(self) -> None:
        """Ends every connection, and new ones until `is_open` is set again."""
        self.is_open = False
        self.cut()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if not self.is_open:
                    client.close()
                    continue
                server = socket.create_connection(self._server)
                with self._lock:
                    self._sockets += [client, server]
                is_mute = threading.Event()
                for relay in (self._relay_requests, self._relay_replies):
                    threading.Thread(
                        target=relay, args=(client, server, is_mute), daemon=True
                    ).start()

    def _relay_requests(
        self, client: socket.socket, server: socket.socket, is_mute: threading.Event
    ) -> None:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := client.recv(1 << 16):
                with self._lock:
                    if self._request and self._request.search(data):
                        self._matches_to_pass -= 1
                        if self._matches_to_pass < 0:
                            self._request = None
                            is_mute.set()
                server.sendall(data)
        _end(client, server)

    def _relay_replies(
        self, client: socket.socket, server: socket.socket, is_mute: threading.Event
    ) -> None:
        with suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := server.recv(1 << 16):
                if is_mute.is_set():
                    self.has_withheld.set()
                else:
                    client.sendall(data)
        _end(client, server)


def _end(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()
