"""A loopback proxy that can stop a Postgres connection at a chosen message. It declines TLS."""

import re
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from devtools.server import with_port
from devtools.waiting import PATIENCE_SECONDS

ENCRYPTION_REQUEST_BYTES = 8
WRITE = re.compile(rb"INSERT INTO|DELETE FROM|UPDATE .* SET |FROM STDIN", re.DOTALL)


@dataclass(frozen=True)
class Message:
    """What a client sent, and whether its transaction has written anything so far."""

    data: bytes
    after_write: bool

    def is_commit(self) -> bool:
        return self.after_write and self.data[5:] == b"COMMIT\0"

    def is_copy_data(self) -> bool:
        return self.data.startswith(b"d")

    def is_statement(self) -> bool:
        return self.data.startswith((b"Q", b"P")) or self.prepared_name() != b""

    def prepared_name(self) -> bytes:
        """Of the statement that a Bind message runs, which follows the portal's name."""
        return self.data[5:].split(b"\0", 2)[1] if self.data.startswith(b"B") else b""


class Link:
    """One client's connection. While it holds a message, it swallows all else but stays open."""

    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self._client, self._server = client, server
        self._held: bytes | None = None
        self._answered = threading.Event()
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def deliver(self) -> None:
        """Lets the server have a held COMMIT, and waits for the reply that the client won't get."""
        assert self._held
        with suppress(OSError):
            self._server.sendall(self._held)
            assert self._answered.wait(PATIENCE_SECONDS), "the server did not answer"

    def cut_client(self) -> None:
        _shut(self._client)

    def cut(self) -> None:
        _shut(self._client)
        _shut(self._server)

    def relay(self, should_hold: Callable[[Message], "Trap | None"]) -> None:
        replies = threading.Thread(target=self._relay_replies, daemon=True)
        replies.start()
        with suppress(OSError):
            for message in self._messages():
                if self._held:
                    continue
                if trap := should_hold(message):
                    self._held = message.data
                    trap.link = self
                else:
                    self._server.sendall(message.data)
        if not self._held:
            self.cut()
        replies.join()
        self._client.close()
        self._server.close()

    def _messages(self) -> Iterator[Message]:
        with self._client.makefile("rb") as stream:
            header_size, wrote = 4, False  # Only the opening messages have no type byte.
            parsed: dict[bytes, bytes] = {}  # By the statement's name.
            while len(header := stream.read(header_size)) == header_size:
                data = header + stream.read(int.from_bytes(header[-4:]) - 4)
                if header_size == 4 and len(data) == ENCRYPTION_REQUEST_BYTES:
                    self._client.sendall(b"N")
                    continue
                header_size = 5
                message = Message(data, wrote)
                yield message
                if data.startswith(b"P"):
                    parsed[data[5:].partition(b"\0")[0]] = data
                if message.is_statement():
                    text = parsed.get(name, b"") if (name := message.prepared_name()) else data
                    wrote = not text.startswith(b"BEGIN", 5) and (wrote or bool(WRITE.search(text)))

    def _relay_replies(self) -> None:
        with suppress(OSError):
            while data := self._server.recv(65536):
                if self._held:
                    self._answered.set()
                else:
                    self._client.sendall(data)
        self._answered.set()
        self.cut()


@dataclass
class Trap:
    matches: Callable[[Message], bool]
    skip: int
    link: Link | None = None  # Set once it holds a message.


class Proxy:
    """New connections go to `server_port`, which may be changed, as DNS is after a failover."""

    def __init__(self, server_port: int) -> None:
        self.server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._lock = threading.Lock()
        self._links: set[Link] = set()
        self._trap: Trap | None = None

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        _shut(self._listener)
        self._listener.close()
        self.cut_all()

    def url_for(self, database_url: str) -> str:
        return with_port(database_url, self.port)

    def trap(self, matches: Callable[[Message], bool], skip: int = 0) -> Trap:
        """Holds one matching message, of any connection, after letting `skip` of them pass."""
        trap = Trap(matches, skip)
        with self._lock:
            self._trap = trap
        return trap

    def cut_all(self) -> None:
        with self._lock:
            for link in self._links:
                link.cut()

    def _spring(self, message: Message) -> Trap | None:
        with self._lock:
            trap = self._trap
            if trap is None or not trap.matches(message):
                return None
            trap.skip -= 1
            if trap.skip >= 0:
                return None
            self._trap = None
            return trap

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        try:
            link = Link(client, socket.create_connection(("127.0.0.1", self.server_port)))
        except OSError:
            client.close()
            return
        with self._lock:
            self._links.add(link)
        link.relay(self._spring)
        with self._lock:
            self._links.remove(link)


def _shut(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
