"""Real Cowrie, to compare Skep with."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from .lab import LAB_DIR, until

NOBODY = 65534


@contextmanager
def running_cowrie():
    """Cowrie on the visitor host's loopback: its `port`, its `pid` and its JSON `log`."""
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        home, port = Path(folder), free.getsockname()[1]
        free.close()
        os.chown(home, NOBODY, NOBODY)
        environment = {
            "PATH": f"{LAB_DIR}/cowrie/bin:/usr/bin:/bin",
            "COWRIE_STDOUT": "yes",
            "COWRIE_SSH_LISTEN_ENDPOINTS": f"tcp:{port}:interface=127.0.0.1",
        }
        options = {"cwd": home, "env": environment, "user": NOBODY, "group": NOBODY, "extra_groups": []}
        subprocess.run(["cowrie", "init"], check=True, capture_output=True, **options)
        log = home / "output"
        with (
            log.open("w") as output,
            subprocess.Popen(["cowrie", "start"], stdout=output, stderr=output, **options) as p,
        ):
            try:
                until(lambda: "Ready to accept SSH" in log.read_text() or p.poll() is not None, "Cowrie to start")
                assert p.poll() is None, log.read_text()
                yield SimpleNamespace(port=port, pid=p.pid, log=home / "var/log/cowrie/cowrie.json")
            finally:
                p.kill()
