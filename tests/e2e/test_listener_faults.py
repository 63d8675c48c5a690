"""Nothing is lost and no pod is left when the listener, the cluster, the stream or the client fails."""

import json
import random
import subprocess
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from support import Terminal, apply, get, lab, output, until
from support.lab import states_in, stopped


@pytest.fixture(scope="module")
def hp(module_honeypots):
    return module_honeypots({"ssh": {}, "sandbox": {"warm": 1}, "limits": {"commandTimeout": "5m"}})


@contextmanager
def busy(hp, marker):
    """A session with a changed file and a command under way."""
    with hp.paramiko(user=marker) as client:
        stdin, stdout, _ = client.exec_command(f"echo {marker} >kept; head -n1; sleep 250", timeout=90)
        stdin.write("piped\n")
        assert stdout.readline() == "piped\n"
        yield hp.evidence.sessions(marker)[0]


def assert_whole(hp, marker, reason):
    evidence = hp.evidence
    session = evidence.sealed(marker, timeout=180)
    assert session.metadata["end_reason"] == reason
    assert evidence.file(session.changes[f"/home/{marker}/kept"]["sha256"]) == f"{marker}\n".encode()
    assert [len(session.events(kind)) for kind in ("command.started", "command.finished", "connection.closed")] == [
        1
    ] * 3
    assert len(session.events("file.captured", via="stdin")) == 1
    assert [event["seq"] for event in session.events()] == list(range(1, len(session.events()) + 1))
    assert len(until(lambda: evidence.journal("session.closed", session=session.id))) == 1
    until(lambda: not get("-n", hp.sandbox_namespace, "pod", session.metadata["pod"]), "the pod to go")
    hp.wait_ready()
    hp.skep("verify")
    return session


def test_the_next_listener_mends_collects_and_seals_what_a_killed_one_left(hp, marker):
    with busy(hp, marker) as session:
        hp.signal_listener("STOP")
        for path in (
            session.path / "events.jsonl",
            session.path / "recording.jsonl",
            *hp.evidence.path.glob("journal/*"),
        ):
            with path.open("a") as file:
                file.write('{"time":"torn')
        hp.signal_listener("KILL")
        hp.evidence.sealed(marker)
    assert assert_whole(hp, marker, "interrupted").events("process.running", argv=["sleep", "250"])
    until(lambda: len(hp.sandboxes()) == 1, "the old warm pod to go")


def test_a_listener_that_is_replaced_seals_its_sessions_first(hp, marker):
    with busy(hp, marker) as session:
        hp.patch({"evidence": {"logFormat": "None"}})
        assert session.is_sealed
    assert_whole(hp, marker, "shutdown")
    hp.ssh("true")
    assert not [line for line in hp.logs().splitlines() if line.startswith("{")]


def test_a_second_listener_touches_nothing_while_the_first_runs(hp, marker):
    spec = hp.listener["spec"]
    with busy(hp, marker) as session:
        apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "twin"}, "spec": spec}, namespace=hp.namespace)

        def recording():
            address = hp.get("pod", "twin")["status"].get("podIP")
            try:
                return (
                    address
                    and json.load(urllib.request.urlopen(f"http://{address}:9090/status", timeout=5))["recording"]
                )
            except OSError:
                return None

        assert until(recording, "the twin's status")["reason"] == "VolumeLocked"
        hp.kubectl("delete", "pod", "twin")
        assert not session.is_sealed
    assert_whole(hp, marker, "client_closed")


def test_garbage_from_a_pod_ends_its_session_and_is_collected_over_a_new_stream(hp, marker):
    with busy(hp, marker) as session:
        pod = get("-n", hp.sandbox_namespace, "pod", session.metadata["pod"])
        [witness] = (
            c["containerID"].split("//")[1] for c in pod["status"]["containerStatuses"] if c["name"] == "witness"
        )
        stream = (
            f'for p in $(pgrep -f "^/skep-guest attach"); do grep -q {witness} /proc/$p/cgroup && echo $p; done; true'
        )
        lab("node", "sh", "-c", f"echo garbage >/proc/{lab('node', 'sh', '-c', stream).strip()}/fd/1")
        hp.evidence.sealed(marker)
    assert_whole(hp, marker, "stream_lost")


def test_a_client_that_is_killed_leaves_no_pod(hp, marker):
    argv = hp.ssh_argv(user=marker)
    with subprocess.Popen([*argv, "echo up; sleep 250"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == b"up\n"
        with hp.paramiko(user=f"{marker}x") as hasty:
            hasty.exec_command("echo before any pod is ready")
        client.kill()
    for user in (f'"{marker}"', f"{marker}x"):
        assert hp.evidence.sealed(user).metadata["end_reason"] in ("client_closed", "connection_lost")
    assert hp.evidence.sealed(f"{marker}x").events(command="echo before any pod is ready")
    used = {session.metadata.get("pod") for session in hp.evidence.sessions(marker)}
    until(lambda: not used & {pod["metadata"]["name"] for pod in hp.sandboxes()}, "their pods to go")
    until(lambda: len(hp.sandboxes()) == hp.metric("skep_sandboxes", state="warm"), "only warm pods to be left")


@pytest.mark.disruptive
@pytest.mark.parametrize("component", ["kube-apiserver", "kubelet"])
def test_a_visit_outlives_a_restart_in_the_cluster_and_its_box_is_held_still_meanwhile(hp, marker, component):
    sent, outage = random.Random(1).randbytes(2**22), threading.Event()
    with hp.paramiko(user=marker) as client, ThreadPoolExecutor() as pool:
        terminal = Terminal(client)
        terminal.expect()
        terminal.type("sleep 300\r", until="sleep 300")
        until(lambda: output(client, "pgrep -fx 'sleep 300'"), "the first job")
        terminal.type("\x1a", until="Stopped")
        terminal.type("head -n1; echo ended with $?\r", until=r"\$\?")
        until(lambda: output(client, "pgrep -x head"), "the second job")
        pod = get("-n", hp.sandbox_namespace, "pod", hp.evidence.sessions(marker)[0].metadata["pod"])
        stdin, stdout, _ = client.exec_command("cat", timeout=120)

        def feed():
            """Keeps bytes on their way, in both directions, until the stream breaks."""
            for start in range(0, len(sent), 2048):
                stdin.write(sent[start : start + 2048])
                outage.wait(0.005)
            stdin.channel.shutdown_write()

        fed, first = pool.submit(feed), stdout.read(2**16)
        rest = pool.submit(stdout.read)
        with stopped(component):
            outage.set()
            until(lambda: states_in(pod).get("head -n1") == "T", "the box to be held")
        assert first + rest.result() == sent and fed.result() is None
        assert "Stopped" not in terminal.type("a line\r", until="ended with 0")
        assert states_in(pod)["sleep 300"] == "T"
    session = hp.evidence.sealed(marker)
    assert session.metadata["end_reason"] == "client_closed" and not session.events("evidence.gap")
    assert hp.evidence.file(session.events("file.captured", via="stdin")[0]["sha256"]) == sent
    with hp.paramiko() as client:
        until(lambda: output(client, "echo again") == "again\n", "a shell")
    hp.kubectl("delete", "networkpolicy", "hp-listener")
    until(lambda: hp.get("networkpolicy", "hp-listener"), "the operator to be at work again")
