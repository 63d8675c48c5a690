"""What the end-to-end tests share. They run on the lab's visitor host: `deploy/lab/lab run pytest tests/e2e`."""

from .canary import Canary
from .evidence import Evidence, Session, of_type
from .honeypot import Honeypot, Honeypots
from .lab import NODE, ROOT, SOURCES, VISITOR, apply, image, kubectl, lab, policies, restart, run, skep, until
from .objects import get
from .openssh import OpenSSH
from .terminal import Terminal, output, python

__all__ = [
    "NODE",
    "ROOT",
    "SOURCES",
    "VISITOR",
    "Canary",
    "Evidence",
    "Honeypot",
    "Honeypots",
    "OpenSSH",
    "Session",
    "Terminal",
    "apply",
    "get",
    "image",
    "kubectl",
    "lab",
    "of_type",
    "output",
    "policies",
    "python",
    "restart",
    "run",
    "skep",
    "until",
]
