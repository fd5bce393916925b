"""Adds to the mock cluster what it lacks: TLS, SASL, a controller and the creation of topics."""

import base64
import hashlib
import hmac
import secrets
import socket
import ssl
import struct
import threading
from collections.abc import Generator
from contextlib import suppress
from typing import Any, Self

from confluent_kafka import KafkaError

from devtools.kafka import Api, MockKafka

FIND_COORDINATOR = 10
# The newest version of each request that has the plain, older encoding.
VERSIONS = {
    Api.PRODUCE: 7,
    Api.FETCH: 11,
    Api.METADATA: 7,
    FIND_COORDINATOR: 2,
    Api.SASL_HANDSHAKE: 1,
    Api.API_VERSIONS: 3,
    Api.CREATE_TOPICS: 4,
    Api.INIT_PRODUCER_ID: 1,
    Api.SASL_AUTHENTICATE: 0,
}

# Is sent each of the client's messages, yields each reply, and returns the last; None to refuse.
type Exchange = Generator[bytes, bytes, bytes | None]


class Front:
    """Stands before a mock of one broker, for producers. Set its attributes before connecting."""

    def __init__(self, kafka: MockKafka) -> None:
        self._kafka = kafka
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.advertised_port = self.port
        self.tls: ssl.SSLContext | None = None
        self.mechanism: str | None = None
        self.user = self.password = ""
        self.logins_to_drop = 0
        self.creation_error = 0
        self.produced: list[bytes] = []  # The body of each request.
        self.created: list[tuple[str, int, int, dict[str, str]]] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        port = int(self._kafka.url.rpartition(":")[2])
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", port)) as broker:
            if self.tls:
                client = self.tls.wrap_socket(client, server_side=True)
            with client:
                if not self.mechanism or self._log_in(client):
                    while True:
                        self._answer(client, broker)

    def _log_in(self, client: socket.socket) -> bool:
        request = _next_request(client)
        offer = struct.pack(">i", 1) + _string(self.mechanism or "")
        if request.api != Api.SASL_HANDSHAKE:
            return False
        if request.string() != self.mechanism:
            request.reply(client, struct.pack(">h", KafkaError.UNSUPPORTED_SASL_MECHANISM) + offer)
            return False
        request.reply(client, b"\0\0" + offer)
        exchange = self._plain() if self.mechanism == "PLAIN" else self._scram()
        next(exchange)
        while True:
            request = _next_request(client)
            if self.logins_to_drop:
                self.logins_to_drop -= 1
                return False
            try:
                request.reply(client, _accepted(exchange.send(request.take(request.number("i")))))
            except StopIteration as end:
                code = struct.pack(">h", KafkaError.SASL_AUTHENTICATION_FAILED)
                refusal = code + _string("Invalid username or password") + bytes(4)
                request.reply(client, refusal if end.value is None else _accepted(end.value))
                return end.value is not None

    def _plain(self) -> Exchange:
        given = yield b""
        return b"" if given == f"\0{self.user}\0{self.password}".encode() else None

    def _scram(self) -> Exchange:
        """RFC 5802."""
        digest = "sha256" if self.mechanism == "SCRAM-SHA-256" else "sha512"
        first = (yield b"").removeprefix(b"n,,")
        user, nonce = (field[2:] for field in first.split(b","))
        salt = secrets.token_bytes(16)
        challenge = b"r=%bserver,s=%b,i=4096" % (nonce, base64.b64encode(salt))
        final, _, proof = (yield challenge).partition(b",p=")
        salted = hashlib.pbkdf2_hmac(digest, self.password.encode(), salt, 4096)
        key, transcript = (
            hmac.digest(salted, b"Client Key", digest),
            b",".join([first, challenge, final]),
        )
        signature = hmac.digest(hashlib.new(digest, key).digest(), transcript, digest)
        expected = bytes(a ^ b for a, b in zip(key, signature, strict=True))
        if (user.decode(), base64.b64decode(proof)) != (self.user, expected):
            return None
        server_key = hmac.digest(salted, b"Server Key", digest)
        return b"v=" + base64.b64encode(hmac.digest(server_key, transcript, digest))

    def _answer(self, client: socket.socket, broker: socket.socket) -> None:
        request = _next_request(client)
        if request.api == Api.CREATE_TOPICS:
            request.reply(client, self._create(request))
            return
        data = request.data
        if request.api == Api.PRODUCE:
            self.produced.append(request.take(len(data)))
        if request.api == Api.METADATA:
            data = data[:-1] + b"\0"  # Topics are not created by asking about them.
        _send(broker, data)
        reply = _Frame(broker)
        if request.api == Api.METADATA:
            reply.take(12)  # The correlation id, the throttle time and the number of brokers.
            broker_id, _ = reply.number("i"), reply.string()
            reply.overwrite(self.advertised_port)
            reply.string()  # The rack.
            reply.string()  # The cluster's id.
            reply.overwrite(broker_id)  # The controller.
        _send(client, reply.data)

    def _create(self, request: "_Request") -> bytes:
        request.number("i")
        name, partitions, replicas = request.string(), request.number("i"), request.number("h")
        request.number("i")
        settings = {request.string(): request.string() for _ in range(request.number("i"))}
        if not self.creation_error:
            self.created.append((name, partitions, replicas, settings))
            self._kafka.create_topic(max(partitions, 1), name)
        outcome = struct.pack(">h", self.creation_error) + _string("the broker's reason")
        return struct.pack(">ii", 0, 1) + _string(name) + outcome


class _Frame:
    def __init__(self, peer: socket.socket) -> None:
        self.data = _receive(peer, int.from_bytes(_receive(peer, 4)))
        self._at = 0

    def take(self, size: int) -> bytes:
        self._at += size
        return self.data[self._at - size : self._at]

    def number(self, kind: str) -> Any:
        return struct.unpack(f">{kind}", self.take(struct.calcsize(kind)))[0]

    def string(self) -> str:
        return self.take(max(self.number("h"), 0)).decode()

    def overwrite(self, number: int) -> None:
        self.data = self.data[: self._at] + number.to_bytes(4) + self.data[self._at + 4 :]
        self._at += 4


class _Request(_Frame):
    def __init__(self, peer: socket.socket) -> None:
        super().__init__(peer)
        self.api, _, self._id, _ = self.number("h"), self.take(2), self.take(4), self.string()

    def reply(self, peer: socket.socket, body: bytes) -> None:
        _send(peer, self._id + body)


def _next_request(client: socket.socket) -> _Request:
    while (request := _Request(client)).api == Api.API_VERSIONS:
        ranges = b"".join(struct.pack(">hhhx", api, 0, last) for api, last in VERSIONS.items())
        request.reply(client, struct.pack(">hB", 0, len(VERSIONS) + 1) + ranges + bytes(5))
    return request


def _accepted(token: bytes) -> bytes:
    return struct.pack(">hhi", 0, -1, len(token)) + token


def _string(text: str) -> bytes:
    return struct.pack(">h", len(text.encode())) + text.encode()


def _send(peer: socket.socket, data: bytes) -> None:
    peer.sendall(len(data).to_bytes(4) + data)


def _receive(peer: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (part := peer.recv(size - len(data))):
            raise ConnectionError
        data += part
    return data
