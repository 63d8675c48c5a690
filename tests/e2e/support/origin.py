"""A real web server on one of the visitor host's addresses, to be fetched from."""

import random
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit


def content(size):
    return (random.Random(size).randbytes(min(size, 2**20)) * (size // 2**20 + 1))[:size]


class Handler(BaseHTTPRequestHandler):
    """`/file/SIZE/...`, `/to?URL`, `/loop/N`, `/stall`; anything else is not found."""

    def do_GET(self):
        self.server.requests.append(
            SimpleNamespace(path=self.path, headers=self.headers, source=self.client_address[0])
        )
        url = urlsplit(self.path)
        match url.path.split("/")[1:]:
            case ["file", size, *_]:
                self.answer(200, content(int(size)), **{"Content-Type": "application/x-real"})
            case ["to"]:
                self.answer(302, Location=url.query)
            case ["loop", number]:
                self.answer(302, Location=str(int(number) + 1))
            case ["stall"]:
                self.server.closing.wait(60)
            case _:
                self.answer(404)

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Origin(ThreadingHTTPServer):
    """`requests` has each GET. With `certificate`, a PEM file that also holds the key, it speaks TLS."""

    def __init__(self, host, certificate=None):
        super().__init__((host, 0), Handler)
        self.port, self.requests, self.closing = self.server_address[1], [], threading.Event()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def asked(self, word):
        return [request for request in self.requests if word in request.path]

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()
