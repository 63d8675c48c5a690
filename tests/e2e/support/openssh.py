"""A real OpenSSH server in a lab pod, on the sandbox's image, to compare a Honeypot with."""

from .honeypot import Honeypot
from .lab import apply, image, until
from .objects import get

START = """
useradd --create-home --shell /bin/bash alice
printf '%s:hunter2\\n' root alice | chpasswd
exec /usr/sbin/sshd -D -e -o PermitRootLogin=yes -o MaxStartups=100
"""


class OpenSSH(Honeypot):
    """Is visited as a Honeypot is. `namespace` must allow the baseline level."""

    def __init__(self, namespace):
        super().__init__(namespace, "openssh")
        container = {
            "name": "sshd",
            "image": image("sshd"),
            "command": ["sh", "-c", START],
            "readinessProbe": {"tcpSocket": {"port": 22}, "periodSeconds": 1},
        }
        spec = {"containers": [container], "terminationGracePeriodSeconds": 1, "enableServiceLinks": False}
        apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": self.name}, "spec": spec}, namespace=namespace)

        def ready():
            status = get("-n", namespace, "pod", self.name)["status"]
            return any(container["ready"] for container in status.get("containerStatuses", [])) and status["podIP"]

        self.host, self.ports = until(ready, "OpenSSH"), {"ssh": 22}
