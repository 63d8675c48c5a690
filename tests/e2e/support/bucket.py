"""A real MinIO on the visitor host, under the policy that the manual gives, and a way to it that can be made to fail."""

import json
import os
import re
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from select import select

from .lab import LAB_DIR, ROOT, VISITOR, run, secret, skep, until
from .services import certified

BIN = LAB_DIR / "minio/bin"
URL = "s3://evidence/skep"
READING = {
    "Version": "2012-10-17",
    "Statement": [
        {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::evidence/skep/*"},
        {"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "arn:aws:s3:::evidence"},
    ],
}


def manual(language):
    """The one block of docs/archive.md in that language."""
    [block] = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/archive.md").read_text(), re.DOTALL)
    return block


def keys(user):
    return {"AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": f"{user}-s3cret"}


class Minio:
    """Has the users `listener`, who may only put, and `reader`."""

    def __init__(self, folder):
        with socket.create_server((VISITOR, 0)) as free:
            self.folder, self.port = folder, free.getsockname()[1]
        self.endpoint = f"http://{VISITOR}:{self.port}"
        self.environment = {**os.environ, **keys("reader"), "AWS_ENDPOINT_URL": self.endpoint}

    @contextmanager
    def running(self):
        settings = {"MINIO_ROOT_USER": "owner", "MINIO_ROOT_PASSWORD": "owner-s3cret", "HOME": str(self.folder)}
        settings |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "MINIO_CI_CD": "on"}
        argv = [BIN / "minio", "server", "--quiet", "--address", f"{VISITOR}:{self.port}", self.folder / "data"]
        with subprocess.Popen(argv, env={**os.environ, **settings}, stdout=subprocess.DEVNULL) as self.process:
            try:
                until(lambda: self.mc("mb", "--ignore-existing", "m/evidence", check=False).returncode == 0, "MinIO")
                for user, policy in [("listener", manual("json")), ("reader", json.dumps(READING))]:
                    (self.folder / "policy.json").write_text(policy)
                    self.mc("admin", "user", "add", "m", *keys(user).values())
                    self.mc("admin", "policy", "create", "m", user, self.folder / "policy.json")
                    self.mc("admin", "policy", "attach", "m", user, "--user", user)
                yield self
            finally:
                self.process.kill()

    def mc(self, *args, user="owner", **options):
        """MinIO's client, to which the server is `m`."""
        server = {"MC_HOST_m": f"http://{user}:{user}-s3cret@{VISITOR}:{self.port}"}
        return run(BIN / "mc", "--config-dir", self.folder / "mc", *args, env={**os.environ, **server}, **options)

    def names(self, prefix=""):
        """The objects under `URL/prefix`."""
        listing = self.mc("ls", "--recursive", "--json", f"m/evidence/skep/{prefix}").stdout
        return [prefix + json.loads(line)["key"] for line in listing.splitlines()]

    def copy(self, to):
        """All that is under `URL`."""
        self.mc("mirror", "--overwrite", "--quiet", "m/evidence/skep", to)
        return to

    def secret(self, **more):
        """The Secret `bucket`."""
        return secret("bucket", **{**keys("listener"), "AWS_ENDPOINT_URL": self.endpoint, **more})

    def skep(self, command, *args, url=URL, **options):
        return skep(command, "--archive", url, *args, env=self.environment, **options)


class Way(socketserver.ThreadingTCPServer):
    """Takes TLS, and passes it on to MinIO. While `is_down`, it hangs up. `hold_after` makes it stall."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, minio, folder):
        super().__init__((VISITOR, 0), Passage)
        self.authority, self.context = certified(VISITOR, [], folder)
        self.minio, self.endpoint = minio, f"https://{VISITOR}:{self.server_address[1]}"
        self.is_down, self.allowance, self.holding, self.flowing = False, None, threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @contextmanager
    def hold_after(self, size):
        """What is sent beyond `size` bytes reaches MinIO only afterwards, and so late. Gives an Event for that."""
        self.holding, self.flowing, self.allowance = threading.Event(), threading.Event(), size
        try:
            yield self.holding
        finally:
            self.allowance = None
            self.flowing.set()


class Passage(socketserver.BaseRequestHandler):
    def handle(self):
        way = self.server
        with (
            suppress(OSError),
            way.context.wrap_socket(self.request, server_side=True) as client,
            socket.create_connection((VISITOR, way.minio.port)) as server,
        ):
            # One thread, since a TLS socket takes no two.
            while ready := [client] if client.pending() else select([client, server], [], [], 120)[0]:
                data = ready[0].recv(65536)
                if not data or way.is_down:
                    return
                if ready[0] is client and (allowance := way.allowance) is not None:
                    way.allowance = None if way.flowing.is_set() else allowance - len(data)
                    if allowance < len(data):
                        way.holding.set()
                        way.flowing.wait()
                (server if ready[0] is client else client).sendall(data)
