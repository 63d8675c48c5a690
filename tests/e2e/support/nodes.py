"""The lab's second node, and visits that are on one node or the other."""

import os
from contextlib import ExitStack, contextmanager

from .lab import SOURCES, lab, until
from .objects import get
from .terminal import output

FIRST, SECOND = "lab-node", "lab-node-2"
SECOND_ADDRESS = "10.200.0.10"


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def second(*args):
    """Runs the lab's script for the second node."""
    return lab(*args, env={**os.environ, "LAB_NODE": "2"})


def start_second():
    lab("up", env={**os.environ, "LAB_NODES": "2"}, timeout=300)
    until(lambda: not get("node", SECOND)["spec"].get("taints"), "the second node to take pods")


@contextmanager
def two_nodes():
    was_there = get("node", SECOND)
    start_second()
    try:
        yield
    finally:
        if not was_there:
            second("remove")


def node_of(hp, marker):
    """Where the session that mentions this has its pod."""
    pod = hp.evidence.sessions(marker)[-1].events("sandbox.claimed")[0]["pod"]
    return get("-n", hp.sandbox_namespace, "pod", pod)["spec"]["nodeName"]


@contextmanager
def a_visit_on_each(hp, marker):
    """Gives {node: (client, session)}. Each visitor has left the file /root/kept."""
    with ExitStack() as stack:
        visits = {}
        for source in SOURCES:
            client = stack.enter_context(hp.paramiko(source=source))
            output(client, f"echo {marker}-{source} >/root/kept")
            node = node_of(hp, f"{marker}-{source}")
            visits.setdefault(node, (client, hp.evidence.sessions(f"{marker}-{source}")[0]))
            if len(visits) == 2:
                break
        assert visits.keys() == {FIRST, SECOND}, "the sandboxes are not spread"
        yield visits
