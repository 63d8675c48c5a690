"""An MCP client of plain HTTP, for what an SDK would not send."""

import http.client
import itertools
import json

from .lab import VISITOR

HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


class Mcp:
    """Each request is a connection of its own, unless it is given one."""

    def __init__(self, hp, source=VISITOR, headers=None):
        spec = hp.get()["spec"]["mcp"]
        self.address, self.path, self.tool = (hp.host, hp.ports["mcp"]), spec["path"], spec["toolName"]
        self.source = source
        self.headers = HEADERS | (headers or {})
        self.ids = itertools.count(1)

    def connect(self):
        return http.client.HTTPConnection(*self.address, timeout=120, source_address=(self.source, 0))

    def http(self, method, body=None, headers=None, path=None, connection=None):
        """Returns the response, with its content in `body`."""
        used = connection or self.connect()
        try:
            used.request(method, path or self.path, body, self.headers | (headers or {}))
            response = used.getresponse()
            response.body = response.read()
            return response
        finally:
            if not connection:
                used.close()

    def send(self, method, params=None, id=None, **options):
        message = {"jsonrpc": "2.0", "method": method, "params": params or {}}
        if not method.startswith("notifications/"):
            message["id"] = id or next(self.ids)
        return self.http("POST", json.dumps(message), **options)

    def initialize(self, name="test", revision="2025-11-25", **options):
        params = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": name, "version": "1"}}
        response = self.send("initialize", params, **options)
        self.initialized = json.loads(response.body)["result"]
        self.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
        return self

    def call(self, command, timeout_ms=60_000, **options):
        """Returns the tool's text."""
        params = {"name": self.tool, "arguments": {"command": command, "timeout_ms": timeout_ms}}
        return json.loads(self.send("tools/call", params, **options).body)["result"]["content"][0]["text"]

    def close(self):
        assert self.http("DELETE").status == 200
