"""A webhook on the visitor host."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .lab import VISITOR

TOKEN = "T0KEN-in-the-path"


class Webhook(ThreadingHTTPServer):
    """Gives the `answers` in turn and then 200, each once `gate` is open. `posts` has (time, status, body)."""

    def __init__(self):
        super().__init__((VISITOR, 0), Handler)
        self.answers, self.posts, self.gate = [], [], threading.Event()
        self.gate.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def accepted(self, source):
        return [b for _, status, b in self.posts if status == 200 and b.get("event", {}).get("src_ip") == source]

    def types(self, source):
        return [body["event_type"] for body in self.accepted(source)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert (self.path, self.headers["Content-Type"]) == (f"/{TOKEN}", "application/json")
        self.server.gate.wait()
        status, headers = self.server.answers.pop(0) if self.server.answers else (200, {})
        self.server.posts.append((time.monotonic(), status, body))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass
