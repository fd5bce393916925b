"""A loopback TCP proxy that delays every byte. It prints its port."""

import queue
import socket
import sys
import threading
import time
from contextlib import suppress

MOST_CHUNKS = 1024


def relay(source: socket.socket, target: socket.socket, delay: float) -> None:
    chunks: queue.Queue[tuple[float, bytes]] = queue.Queue(MOST_CHUNKS)

    def deliver() -> None:
        while (chunk := chunks.get())[1]:
            time.sleep(max(chunk[0] - time.monotonic(), 0))
            with suppress(OSError):
                target.sendall(chunk[1])
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=deliver, daemon=True).start()
    with suppress(OSError):
        while data := source.recv(1 << 20):
            chunks.put((time.monotonic() + delay, data))
    chunks.put((0, b""))


def main(server_port: int, delay: float) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            ends = listener.accept()[0], socket.create_connection(("127.0.0.1", server_port))
            for source, target in (ends, ends[::-1]):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=relay, args=(source, target, delay), daemon=True).start()


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
