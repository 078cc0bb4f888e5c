"""Carries one connection from the host to a server in the sandbox, for `open_port`.

Usage: relay.py PORT SOCKET. It connects to the host's SOCKET only if something listens on PORT.
"""

import socket
import sys
import threading
from contextlib import suppress

CHUNK_BYTES = 65536
# A server may go on sending after the client has said all it had to, but not stay silent for ever.
LINGER_SECONDS = 60


def main() -> None:
    port, path = sys.argv[1:]
    try:
        server = socket.create_connection(("127.0.0.1", int(port)))
    except OSError:
        server = socket.create_connection(("::1", int(port)))
    host = socket.socket(socket.AF_UNIX)
    host.connect(path)
    answering = threading.Thread(target=copy, args=(server, host), daemon=True)
    answering.start()
    copy(host, server)
    answering.join(LINGER_SECONDS)


def copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(CHUNK_BYTES):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    main()
