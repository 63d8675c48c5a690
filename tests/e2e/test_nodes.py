"""Two nodes: sandboxes spread, each node is proved by itself, and one that goes wrong costs only its own sessions.

Faults that take minutes, and a listener that moves, are in tests/field.
"""

import pytest

from support import get, kubectl, output, until
from support.nodes import FIRST, SECOND, a_visit_on_each, node_of, on, second, two_nodes

pytestmark = pytest.mark.disruptive


@pytest.fixture(scope="module")
def hp(module_honeypots):
    with two_nodes():
        honeypot = module_honeypots({"ssh": {}, "listener": on(FIRST)})
        yield honeypot
        honeypot.kubectl("delete", "honeypot", honeypot.name, "--wait=false")


def test_an_open_node_is_reported_loses_its_sessions_and_gets_no_visitor(hp, marker):
    with a_visit_on_each(hp, marker) as visits:
        second("policies", "off")
        try:
            message = hp.wait("Contained", "False", "PolicyNotEnforced")["message"]
            assert f"on {SECOND} " in message and "pods on other nodes" in message
            until(lambda: visits[SECOND][1].is_sealed, "the seal")
            assert visits[SECOND][1].metadata["end_reason"] == "not_contained"
            for number in range(3):
                with hp.paramiko() as client:
                    assert output(client, f"echo {marker}x{number}") == f"{marker}x{number}\n"
                    assert node_of(hp, f"{marker}x{number}") == FIRST
        finally:
            second("policies", "on")
        hp.wait_ready()
        assert marker in output(visits[FIRST][0], "cat /root/kept")


def test_a_drained_node_costs_only_its_own_sessions(hp, marker):
    with a_visit_on_each(hp, marker) as visits:
        try:
            kubectl(
                "drain",
                SECOND,
                "--delete-emptydir-data",
                "--ignore-daemonsets",
                f"--pod-selector=skep.dev/honeypot={hp.name}",
            )
            session = visits[SECOND][1]
            until(lambda: session.is_sealed, "the seal")
            assert session.metadata["end_reason"] == "evicted"
            assert not get("-n", hp.sandbox_namespace, "pod", session.metadata["pod"])
            assert marker in output(visits[FIRST][0], "cat /root/kept")
            assert hp.ssh("echo served").stdout == "served\n"
        finally:
            kubectl("uncordon", SECOND)


def test_a_selector_keeps_sandboxes_off_the_listeners_node(hp, marker):
    with hp.patch({"sandbox": on(SECOND)}).paramiko() as client:
        output(client, f"echo {marker}")
        assert (node_of(hp, marker), hp.listener["spec"]["nodeName"]) == (SECOND, FIRST)
    until(lambda: {pod["spec"].get("nodeName") for pod in hp.sandboxes()} == {SECOND}, "the earlier pods to go")
