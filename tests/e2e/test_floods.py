"""A visitor who takes all they can is stopped at a stated limit, and the others are served."""

import re
import resource
import subprocess
from contextlib import ExitStack, suppress

import pytest

from support import SOURCES, lab, output, until

MIB = 2**20


def peak_memory(hp):
    return int(re.search(r"VmHWM:\s+(\d+)", hp.read_listener("status"))[1]) * 1024


def descriptors(hp):
    return len(lab("node", "ls", f"{hp.listener_process}/fd").split())


def assert_never_restarted(hp):
    assert hp.listener["status"]["containerStatuses"][0]["restartCount"] == 0
    assert "panicked" not in hp.logs()


@pytest.fixture(scope="module")
def hp(module_honeypots):
    spec = {
        "ssh": {},
        "sandbox": {"warm": 1, "max": 2},
        # paramiko hangs up only 100 ms after `close`, so logins in a row overlap.
        "limits": {"maxConnectionsPerSource": 5000, "maxSessionsPerSource": 20},
        "evidence": {"maxSessionSize": "48Mi"},
    }
    return module_honeypots(spec)


def test_connections_and_logins_that_run_nothing_use_no_pod_and_leave_no_descriptor(hp):
    before, pods = descriptors(hp), {pod["metadata"]["name"] for pod in hp.sandboxes()}
    for _ in range(50):
        hp.connect().close()
    for _ in range(20):
        hp.paramiko().close()
    until(lambda: len(hp.evidence.journal("connection.closed")) == 70, "every connection")
    until(lambda: len(hp.evidence.journal("session.closed")) == 20, "every session")
    assert {pod["metadata"]["name"] for pod in hp.sandboxes()} == pods
    until(lambda: descriptors(hp) <= before + 2, "the descriptors to return")  # the journal, and a status request


def test_a_slow_reader_gets_the_last_line_and_costs_no_memory(hp):
    before = peak_memory(hp)
    reader = '"$@" seq 2000000 </dev/null | { sleep 3; tail -n1; }'
    assert subprocess.check_output(["sh", "-c", reader, "-", *hp.ssh_argv()], timeout=120) == b"2000000\n"
    assert peak_memory(hp) - before < 10 * MIB  # the output is 14 MiB


def test_a_standard_output_that_nobody_reads_stalls_no_visit(hp):
    shim = re.search(r"PPid:\s+(\d+)", hp.read_listener("status"))[1]
    lab("node", "kill", "-STOP", shim)
    try:
        with hp.paramiko(source=SOURCES[1]) as client:
            channel = client.get_transport().open_session(timeout=30)
            for _ in range(500):
                channel.set_environment_variable("FILLER", "x" * 1000)
            channel.settimeout(30)
            assert hp.ssh("echo served", timeout=30).stdout == "served\n"
    finally:
        lab("node", "kill", "-CONT", shim)
    until(lambda: hp.logs().count('"name":"FILLER"') == 500, "the lines that waited")


def test_endless_output_ends_its_session_and_a_full_pool_refuses_plausibly(hp, marker):
    with hp.paramiko() as neighbour, hp.paramiko(user=marker) as greedy:
        assert output(neighbour, "echo a") + output(greedy, "echo b") == "a\nb\n"
        refused = hp.ssh(f"echo {marker}x", check=False)
        assert (refused.returncode, refused.stderr) == (254, "sh: fork: Resource temporarily unavailable\n")
        assert len(hp.sandboxes()) == 2
        output(greedy, "echo kept >kept; yes $(printf %0500d 0)")
        assert output(neighbour, "echo alive") == "alive\n"
    assert hp.evidence.journal("sandbox.refused", reason="max_sandboxes", command=f"echo {marker}x")
    assert hp.metric("skep_sandbox_refusals_total", reason="max_sandboxes") == 1
    session = hp.evidence.sealed(f'"{marker}"')
    assert session.metadata["end_reason"] == "max_session_size"
    assert sum(path.stat().st_size for path in session.path.iterdir()) <= 48 * MIB
    assert session.changes[f"/home/{marker}/kept"]["sha256"]


@pytest.mark.parametrize(
    "garbage",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\x16\x03\x01" + bytes(300),
        b"SSH-" + b"x" * 300,
        b"SSH-2.0-x\r\n\x00\x03\xff\xff" + bytes(12),
    ],
    ids=["http", "tls", "endless version", "huge packet"],
)
def test_garbage_is_refused_at_once(hp, garbage):
    with hp.connect(source=SOURCES[3]) as raw, suppress(ConnectionResetError):
        port = raw.getsockname()[1]
        raw.sendall(garbage)
        while raw.recv(4096):  # its timeout is shorter than loginTimeout
            pass
    until(lambda: hp.evidence.journal("connection.closed", src_port=port, reason="protocol_error"))


def test_five_thousand_idle_and_slow_connections_leave_room_for_another_source(hp):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    openings = [b"", b"SSH-2.0-idle\r\n", b"SSH-2.0-slow\r\n\x00\x00\x3f\xf0" + bytes(16000)]
    with ExitStack() as flood:
        for number in range(5000):
            flood.enter_context(hp.connect(source=SOURCES[4])).sendall(openings[number % 3])
        until(lambda: hp.metric("skep_connections_open") == 5000, "the flood to be let in")
        assert hp.ssh("echo served", source=SOURCES[5]).stdout == "served\n"
    until(lambda: hp.metric("skep_connections_open") == 0, "the flood to end")
    until(lambda: len(hp.evidence.journal("connection.closed", src_ip=SOURCES[4], reason="max_connections")) == 1)
    assert_never_restarted(hp)


def test_ten_times_max_connections_are_each_recorded(hp):
    limits = {"maxConnections": 100, "maxConnectionsPerSource": 60}
    hp.patch({"limits": limits, "listener": {"resources": {"limits": {"memory": "96Mi"}}}})
    with ExitStack() as flood:
        for source in SOURCES[6:8]:
            for _ in range(500):
                flood.enter_context(hp.connect(source=source))
        assert hp.ssh("echo served", source=SOURCES[5]).stdout == "served\n"
        assert hp.metric("skep_connections_open") <= 100
    closed = until(
        lambda: (
            len(found := [e for s in SOURCES[6:8] for e in hp.evidence.journal("connection.closed", src_ip=s)]) == 1000
            and found
        )
    )
    assert {"max_connections", "max_connections_per_source"} <= {event["reason"] for event in closed}
    assert_never_restarted(hp)


def test_an_image_that_cannot_be_pulled_gives_a_refusal_and_no_storm_of_pods(hp, marker):
    hp.patch({"sandbox": {"image": "127.0.0.1:1/absent:1"}}, wait=False)
    assert "127.0.0.1:1/absent:1" in hp.wait("Ready", "False", "ImagePullFailed")["message"]
    until(lambda: hp.try_ssh("true").returncode == 254, "the Service's route")
    pods = until(lambda: len(found := {pod["metadata"]["name"] for pod in hp.sandboxes()}) == 1 and found)
    for _ in range(5):
        assert hp.ssh("id", user=marker, check=False).returncode == 254
    assert hp.evidence.sealed(marker).events("sandbox.refused", reason="sandbox_unavailable", command="id")
    assert hp.metric("skep_sandbox_refusals_total", reason="sandbox_unavailable") >= 5
    assert {pod["metadata"]["name"] for pod in hp.sandboxes()} == pods
