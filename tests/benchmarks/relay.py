"""Stands between the browser and a local server, and counts the bytes that the server sends."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


def _pass_on(source, target, sizes):
    with suppress(OSError):
        while chunk := source.recv(65536):
            sizes.append(len(chunk))
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)


@contextmanager
def relaying(url):
    """Yields the address to visit instead, and the list that the sizes are added to."""
    sizes = []

    class Handler(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as server:
                upward = (self.request, server, [])
                threading.Thread(target=_pass_on, args=upward, daemon=True).start()
                _pass_on(server, self.request, sizes)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{relay.server_address[1]}/", sizes
        finally:
            relay.shutdown()
