"""A node that is cut off or lost, a listener that moves, and an API server that stays away."""

import pytest

from support import get, kubectl, output, until
from support.lab import commands_in, stopped
from support.nodes import FIRST, SECOND, SECOND_ADDRESS, a_visit_on_each, on, second, start_second, two_nodes

pytestmark = pytest.mark.disruptive

LIMITS = {"commandTimeout": "10m", "idleTimeout": "20m"}


@pytest.fixture
def hp(honeypots):
    with two_nodes():
        yield honeypots({"ssh": {}, "listener": on(FIRST), "limits": LIMITS})


def pod_of(hp, session):
    return get("-n", hp.sandbox_namespace, "pod", session.metadata["pod"])


def state_on_second(command):
    lines = second("node", "ps", "-eo", "state=,args=").splitlines()
    return next((line[0] for line in lines if line[2:] == command), None)


def assert_the_first_node_serves(hp, visits, marker):
    assert marker in output(visits[FIRST][0], "cat /root/kept")
    assert [hp.ssh("echo served").stdout for _ in range(3)] == ["served\n"] * 3


def test_a_short_cut_costs_nothing_and_a_long_one_only_that_nodes_sessions(hp, marker):
    with a_visit_on_each(hp, marker) as visits:
        client, session = visits[SECOND]
        stdin, stdout, _ = client.exec_command("cat -u", timeout=120)
        until(lambda: state_on_second("cat -u") == "S", "the command")
        second("cable", "off")
        stdin.write("typed meanwhile\n")
        until(lambda: state_on_second("cat -u") == "T", "the box to be held", timeout=15)
        until(lambda: SECOND in hp.events().get("NodeSilent", ""), "the Event")
        second("cable", "on")
        assert stdout.readline() == "typed meanwhile\n"

        second("cable", "off")
        until(lambda: state_on_second("cat -u") == "T", "the hold")
        assert_the_first_node_serves(hp, visits, marker)
        until(lambda: not client.get_transport().is_active(), "the visit to be ended", timeout=120)
        until(lambda: not state_on_second("cat -u"), "the witness to end the visitor's processes")
        start_second()
        until(lambda: session.is_sealed, "the seal", timeout=180)
        assert session.metadata["end_reason"] in ("stream_lost", "node_lost") and "/root/kept" in session.changes
        until(lambda: not pod_of(hp, session), "the pod to go", timeout=180)
        assert_the_first_node_serves(hp, visits, marker)


def test_a_lost_node_costs_only_its_own_sessions_and_leaks_no_pod(hp, marker):
    with a_visit_on_each(hp, marker) as visits:
        session = visits[SECOND][1]
        until(lambda: session.events("file.captured"), "the file")
        second("stop")
        assert_the_first_node_serves(hp, visits, marker)
        until(lambda: session.is_sealed, "the seal", timeout=300)
        assert session.metadata["end_reason"] == "node_lost" and session.events("evidence.gap", reason="not_collected")
        assert pod_of(hp, session)["metadata"]["deletionTimestamp"]
        # As a cloud does with a machine that is gone.
        kubectl("delete", "node", SECOND)
        until(lambda: {pod["spec"].get("nodeName") for pod in hp.sandboxes()} == {FIRST}, "its pods to go", 180)
        assert_the_first_node_serves(hp.wait_ready(), visits, marker)


@pytest.mark.parametrize("cause", ["drained", "lost"])
def test_the_listener_moves_with_its_evidence(honeypots, marker, cause):
    impatient = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
    spec = {"ssh": {}, "evidence": {"storageClassName": "shared"}, "sandbox": on(FIRST), "limits": LIMITS}
    with two_nodes():
        kubectl("cordon", FIRST)
        try:
            hp = honeypots({**spec, "listener": {"tolerations": [{**impatient, "tolerationSeconds": 0}]}}, wait=False)
            until(lambda: hp.listener and hp.listener["spec"].get("nodeName"), "the listener's place")
        finally:
            kubectl("uncordon", FIRST)
        assert hp.wait_ready().host == SECOND_ADDRESS
        with hp.paramiko() as client:
            output(client, f"echo {marker} >/root/kept")
            key = client.get_transport().get_remote_server_key()
            if cause == "drained":
                kubectl("drain", SECOND, f"--pod-selector=skep.dev/honeypot={hp.name}", "--delete-emptydir-data")
            else:
                second("stop")
            session = hp.evidence.sealed(marker, timeout=300)
        assert (
            session.metadata["end_reason"] in {"drained": ["shutdown"], "lost": ["interrupted", "stream_lost"]}[cause]
        )
        assert "/root/kept" in session.changes
        until(lambda: hp.listener and hp.listener["spec"].get("nodeName") == FIRST, "the move")
        until(lambda: hp.wait_ready().host != SECOND_ADDRESS, "the new address")
        with hp.paramiko() as client:
            assert output(client, "echo moved") == "moved\n" and client.get_transport().get_remote_server_key() == key
        until(lambda: not pod_of(hp, session), "the pod to go")


def test_a_session_ends_if_the_api_server_stays_away_and_is_collected_afterwards(honeypots, marker):
    hp = honeypots({"ssh": {}, "sandbox": {"warm": 1}, "limits": LIMITS})
    with hp.paramiko() as client:
        output(client, f"echo {marker} >/root/kept; sleep 500 >/dev/null 2>&1 &")
        session, evidence = hp.evidence.sessions(marker)[0], hp.evidence
        pod = pod_of(hp, session)
        assert "sleep 500" in commands_in(pod)
        with stopped("kube-apiserver"):
            until(lambda: not client.get_transport().is_active(), "the visit to be ended", timeout=120)
            until(lambda: "sleep 500" not in commands_in(pod), "the witness to end the visitor's processes")
    assert evidence.sealed(marker, timeout=180).metadata["end_reason"] == "stream_lost"
    assert "/root/kept" in session.changes
    # The kubelet backs off for long after such an outage.
    until(lambda: not pod_of(hp, session), "the pod to go", timeout=240)
    assert hp.wait_ready().ssh("echo back").stdout == "back\n"
