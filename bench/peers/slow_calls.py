"""A front for the node that holds each request with an eth_call, however many there are."""

import asyncio
import re
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

# The node has a thread for each connection, so the clients share a few.
NODE_CONNECTIONS = 16
BACKLOG = 4096
LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)

type Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@contextmanager
def slow_calls(node_url: str, seconds: float) -> Iterator[str]:
    """Gives the front's address. A batch is held once, as its calls would be side by side."""
    port: Future[int] = Future()
    stop: Future[None] = Future()
    thread = threading.Thread(target=asyncio.run, args=[_serve(node_url, seconds, port, stop)])
    thread.start()
    try:
        yield f"http://127.0.0.1:{port.result(timeout=10)}"
    finally:
        stop.set_result(None)
        thread.join()


async def _serve(node_url: str, seconds: float, port: Future[int], stop: Future[None]) -> None:
    node, loop = urlsplit(node_url), asyncio.get_running_loop()
    turns = asyncio.Semaphore(NODE_CONNECTIONS)
    idle: list[Streams] = []

    async def ask(body: bytes) -> bytes:
        async with turns:
            while idle and idle[-1][0].at_eof():  # The node closes those that it finds idle.
                idle.pop()[1].close()
            reader, writer = (
                idle.pop() if idle else await asyncio.open_connection(node.hostname, node.port)
            )
            writer.write(_message(b"POST / HTTP/1.1", body))
            reply = await _read_body(reader)
            idle.append((reader, writer))
            return reply

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        endings = asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError
        with closing(writer), suppress(*endings):
            while True:
                body = await _read_body(reader)
                due = loop.time() + (seconds if b'"eth_call"' in body else 0)
                reply = await ask(body)
                await asyncio.sleep(due - loop.time())
                writer.write(_message(b"HTTP/1.1 200 OK", reply))

    with closing(await asyncio.start_server(answer, "127.0.0.1", 0, backlog=BACKLOG)) as server:
        port.set_result(server.sockets[0].getsockname()[1])
        await asyncio.wrap_future(stop)
    for _, writer in idle:
        writer.close()


async def _read_body(reader: asyncio.StreamReader) -> bytes:
    length = LENGTH.search(await reader.readuntil(b"\r\n\r\n"))
    if not length:
        raise RuntimeError("the front takes only messages with a Content-Length")
    return await reader.readexactly(int(length[1]))


def _message(first_line: bytes, body: bytes) -> bytes:
    headers = b"Content-Type: application/json\r\nContent-Length: %d" % len(body)
    return b"%s\r\n%s\r\n\r\n%s" % (first_line, headers, body)
