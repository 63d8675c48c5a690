"""A real proxy on one of the visitor host's addresses, with a password, and names that only it knows."""

import socket
import subprocess
from contextlib import contextmanager

from .lab import until


@contextmanager
def tinyproxy(host, folder, names):
    """Gives its URL. `names` maps each to an address, and it resolves no other."""
    with socket.create_server((host, 0)) as free:
        port = free.getsockname()[1]
    (folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in names.items()))
    (folder / "nsswitch.conf").write_text("hosts: files\n")
    (folder / "proxy.conf").write_text(f"Listen {host}\nPort {port}\nBind {host}\nBasicAuth me pw\nTimeout 30\n")
    start = "for f in hosts nsswitch.conf; do mount --bind $f /etc/$f || exit; done; exec tinyproxy -d -c proxy.conf"
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", start], cwd=folder) as proxy:

        def listens():
            with socket.socket() as client:
                return client.connect_ex((host, port)) == 0

        try:
            until(listens, "the proxy to listen")
            yield f"http://me:pw@{host}:{port}"
        finally:
            proxy.kill()
