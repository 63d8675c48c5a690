"""Slack, Discord, Teams and Splunk as their documentation describes them, behind one server with a private CA."""

import json
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .lab import run

TOKEN = "c0ffee00-0000-4000-8000-000000000000"
PATHS = {
    "slack": "/services/T0/B0/XXXXXXXXXXXXXXXXXXXXXXXX",
    "discord": "/api/webhooks/1/YYYYYYYYYYYYYYYYYYYYYYYY",
    "teams": "/workflows/1/triggers/manual/paths/invoke?sig=ZZZZZZZZZZZZZZZZ",
    "splunk": "/services/collector/event",
    "json": "/own",
}


class Refusal(Exception):
    """With the status and the words."""


def require(holds, status, words):
    if not holds:
        raise Refusal(status, words)


def slack(body, _):
    require(
        set(body) <= {"text", "blocks", "attachments", "mrkdwn", "unfurl_links", "unfurl_media"}, 400, "invalid_payload"
    )
    require(isinstance(body.get("text"), str) and body["text"], 400, "no_text")
    require(len(body["text"]) <= 40_000, 400, "msg_too_long")
    require(not re.search("[<>]|&(?!amp;|lt;|gt;)", body["text"]), 400, "the three control characters must be escaped")
    return 200, body["text"].replace("&amp;", "&")


def discord(body, _):
    require(set(body) <= {"content", "embeds", "allowed_mentions", "flags"}, 400, '{"code": 50035}')
    require(body.get("content"), 400, '{"message": "Cannot send an empty message", "code": 50006}')
    require(len(body["content"]) <= 2000 and body.get("flags", 0) & ~(4 | 4096) == 0, 400, '{"code": 50035}')
    require(body.get("allowed_mentions") == {"parse": []}, 400, "this message may mention everyone")
    return 204, body["content"]


def teams(body, _):
    """It answers 202 to anything, and shows only a card that it can read."""
    try:
        [attachment] = body["attachments"]
        card = attachment["content"]
        assert (body["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
        assert card["type"] == "AdaptiveCard" and "1.2" <= card["version"] <= "1.5" and len(json.dumps(body)) < 28_000
        assert all(block["type"] == "RichTextBlock" for block in card["body"])
        runs = [block["inlines"] for block in card["body"]]
        for each in (each for line in runs for each in line):
            assert each["type"] == "TextRun" and each["text"] and each["fontType"] in ("Default", "Monospace")
            assert "{{" not in each["text"]
    except (AssertionError, KeyError, ValueError):
        return 202, None
    return 202, "\n".join("".join(each["text"] for each in line) for line in runs)


def splunk(body, authorization):
    require(authorization, 401, '{"text":"Token is required","code":2}')
    require(authorization.startswith("Splunk "), 401, '{"text":"Invalid authorization","code":3}')
    require(authorization == f"Splunk {TOKEN}", 403, '{"text":"Invalid token","code":4}')
    require(body.get("event"), 400, '{"text":"Event field is required","code":12}')
    is_known = set(body) <= {"time", "host", "source", "sourcetype", "index", "fields", "event"}
    require(is_known and 1e9 < body.get("time", 2e9) < 1e10, 400, '{"text":"Invalid data format","code":6}')
    return 200, body["event"]["text"]


def own(body, authorization):
    require(authorization == f"Bearer {TOKEN}", 401, "who are you")
    return 200, body["text"]


CHECKS = {"slack": slack, "discord": discord, "teams": teams, "splunk": splunk, "json": own}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw, server = self.rfile.read(int(self.headers["Content-Length"])), self.server
        name = next((name for name, path in PATHS.items() if path == self.path), None)
        try:
            require(name, 404, f"Cannot POST {self.path}")
            require(self.headers["Content-Type"] == "application/json", 415, "not JSON")
            require(name not in server.refusals, *server.refusals.get(name, (0, "")))
            server.gates[name].wait()
            (status, shown), words = CHECKS[name](json.loads(raw), self.headers["Authorization"]), ""
            server.posts[name].append((shown, json.loads(raw), self.client_address[0]))
        except Refusal as refusal:
            status, words = refusal.args
        self.send_response(status)
        self.end_headers()
        self.wfile.write(words.encode())

    def log_message(self, *_):
        pass


def certified(host, names, folder):
    """A new authority's PEM, and a server's TLS context with a certificate from it."""
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    run(*new, "-subj", "/CN=Corp CA", "-keyout", "ca.key", "-out", "ca.crt", cwd=folder)
    alternatives = ",".join([f"IP:{host}", *(f"DNS:{name}" for name in names)])
    leaf = ["-addext", f"subjectAltName={alternatives}", "-addext", "basicConstraints=CA:FALSE", "-subj", "/CN=server"]
    run(*new, *leaf, "-CA", "ca.crt", "-CAkey", "ca.key", "-keyout", "key", "-out", "crt", cwd=folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "crt", folder / "key")
    return (folder / "ca.crt").read_text(), context


class Services(ThreadingHTTPServer):
    """`posts[service]` has what each post shows, its body, and where it came from. `authority` is the CA's PEM."""

    def __init__(self, host, names, folder):
        super().__init__((host, 0), Handler)
        self.posts, self.refusals = {name: [] for name in PATHS}, {}
        self.gates = {name: threading.Event() for name in PATHS}
        for gate in self.gates.values():
            gate.set()
        self.authority, context = certified(host, names, folder)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def shown(self, service, word):
        return [shown for shown, _, _ in self.posts[service] if word in (shown or "")]
