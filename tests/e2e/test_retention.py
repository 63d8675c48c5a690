"""Retention by age, size, free bytes and inodes, and a volume that takes no writes."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import paramiko
import pytest

from support import SOURCES, get, lab, until
from support.lab import pid_on_node
from support.mcp import Mcp
from support.volumes import real_volume

MIB = 2**20
OTHER, FLOOD, NOISY = SOURCES[1:4]


def spec(**evidence):
    return {"ssh": {}, "mcp": {}, "sandbox": {"warm": 1}, "evidence": evidence}


@pytest.fixture(scope="module")
def small(module_honeypots):
    return module_honeypots(spec(size="8Mi"))


def used(evidence):
    total = 0
    for file in evidence.path.rglob("*"):
        with suppress(FileNotFoundError):
            total += file.stat().st_size if file.is_file() else 0
    return total


def test_old_evidence_goes_and_a_file_stays_while_a_session_refers_to_it(honeypots, marker):
    hp = honeypots(spec(retention="8s"))
    evidence = hp.evidence
    with closing(Mcp(hp).initialize()) as stays:
        stays.call("echo shared > /tmp/a")
        hp.ssh(f"echo shared > /tmp/b; echo own > /tmp/{marker}")
        old = evidence.sealed(marker)
        shared, own = (old.changes[path]["sha256"] for path in ("/tmp/b", f"/tmp/{marker}"))
        until(lambda: evidence.journal("evidence.removed", path=f"files/{own}", reason="expired"), "the removal")
        assert evidence.journal("evidence.removed", path=str(old.path.relative_to(evidence.path)))
        assert not old.path.exists()
        assert not (evidence.path / "files" / own).exists()
        assert evidence.file(shared) == b"shared\n"
        assert stays.call("echo still open") == "still open\n"
        hp.skep("verify")
    until(lambda: not any(evidence.path.glob("files/*")), "the last session's file to go")
    until(lambda: '"path":"journal/' in hp.logs(), "today's journal to go")
    until(lambda: hp.metric("skep_evidence_removed_total", reason="expired") >= 5)


def test_a_flood_loses_its_own_evidence_within_the_size(small, marker):
    small.ssh(f"head -c 300000 /dev/urandom > /tmp/{marker}", source=OTHER)
    other = small.evidence.sealed(marker)
    for number in range(5):
        small.ssh(f"head -c 1700000 /dev/urandom > /tmp/f # flood{number}", source=FLOOD)
        small.evidence.sealed(f"flood{number}")
    until(lambda: not small.evidence.sessions("flood0") and used(small.evidence) < 0.8 * 8 * MIB, "the clearing")
    assert small.evidence.sessions("flood4")
    assert len(small.evidence.file(other.changes[f"/tmp/{marker}"]["sha256"])) == 300000
    until(lambda: small.metric("skep_evidence_removed_total", reason="space") >= 2)
    assert small.metric("skep_evidence_capacity_bytes") == 8 * MIB
    until(lambda: 0 <= small.metric("skep_evidence_bytes") - used(small.evidence) < MIB / 4, "the gauge")
    small.skep("verify")


def test_a_source_may_add_only_its_allowance_to_the_journal(small):
    client = Mcp(small, NOISY)
    with closing(client.connect()) as connection:
        statuses = (client.send("ping", {"pad": "x" * 7000}, connection=connection).status for _ in range(60))
        served, refusal = next((number, status) for number, status in enumerate(statuses) if status != 200)
    assert 30 < served < 40
    assert refusal == 429
    with small.connect(source=NOISY) as refused:
        assert refused.recv(100) == b""
    assert len(small.evidence.journal("mcp.request", src_ip=NOISY)) == served
    assert len(small.evidence.journal("evidence.gap", src_ip=NOISY, reason="limit")) == 1
    until(lambda: small.metric("skep_connections_ignored_total", kind="over_allowance") == 2)
    assert Mcp(small, OTHER).send("ping").status == 200


def test_connections_that_are_open_already_are_held_to_the_allowance_too(honeypots, marker):
    hp = honeypots(spec(size="64Mi"))
    hp.ssh(f"echo kept >{marker}", source=OTHER)
    other = hp.evidence.sealed(marker)
    sockets = [hp.connect(source=FLOOD) for _ in range(5)]
    for sock in sockets:
        with sock, suppress(paramiko.SSHException, EOFError, OSError), hp.paramiko(sock=sock) as client:
            for _ in range(1000):
                client.get_transport().request_port_forward("x" * 4000, 80)
    until(lambda: len(hp.evidence.journal("connection.closed", src_ip=FLOOD, reason="limit")) == 5, "their ends", 30)
    journalled = sum(len(json.dumps(event)) for event in hp.evidence.journal(src_ip=FLOOD))
    assert 0.9 < journalled / (64 * MIB / 128) < 1.1
    assert other.path.exists() and not hp.evidence.journal("evidence.removed")


def test_twenty_programs_that_read_nothing_cost_no_evidence(honeypots):
    def flood(number):
        with suppress(OSError, EOFError), hp.paramiko(f"unread{number}", source=SOURCES[number % 8]) as client:
            stdin, stdout, _ = client.exec_command("echo up; sleep 200", timeout=90)
            assert stdout.readline() == "up\n"
            started.wait(120)
            stdin.channel.sendall(os.urandom(16 * MIB))

    namespace, started = honeypots.namespace(), threading.Barrier(20)
    with real_volume(namespace, "size=64m") as (_, evidence):
        hp = honeypots(spec(existingClaim="tiny") | {"limits": {"commandTimeout": "5m"}}, namespace=namespace)
        for number in range(40):
            hp.paramiko(f"older{number}", source=SOURCES[number % 8]).close()
        # Stands for what they uploaded.
        (evidence.path / "private/filler").write_bytes(bytes(30 * MIB))
        with ThreadPoolExecutor(20) as pool:
            list(pool.map(flood, range(20)))
        until(lambda: len(evidence.journal("session.closed")) == 60, "every seal")
        assert (len(evidence.sessions("older")), evidence.journal("evidence.removed")) == (40, [])
        ends = [
            (session.metadata["end_reason"], [gap["reason"] for gap in session.events("evidence.gap")])
            for session in evidence.sessions("unread")
        ]
        assert ends == [("space", ["space"])] * 20


@pytest.fixture(scope="module")
def tiny(module_honeypots):
    """A volume of 6 MiB and 120 inodes, under the default `size`, that is read-only when the listener starts."""
    namespace = module_honeypots.namespace()
    with real_volume(namespace, "size=6m,nr_inodes=120") as (path, evidence):
        lab("node", "mount", "-o", "remount,ro", path)
        hp = module_honeypots(spec(existingClaim="tiny"), namespace=namespace, wait=False)
        assert "Read-only" in hp.wait("Ready", "False", "VolumeUnwritable")["message"]
        lab("node", "mount", "-o", "remount,rw", path)
        yield hp.wait_ready(), evidence


@contextmanager
def full(evidence):
    with suppress(OSError), open("/dev/zero", "rb") as zeros, open(evidence.path / "filler", "wb", 0) as filler:
        shutil.copyfileobj(zeros, filler)
    yield
    (evidence.path / "filler").unlink()


@contextmanager
def unwritable(evidence):
    """Linux will not remount a volume read-only under open files, so the listener loses its right to it instead."""
    folders = {folder: folder.stat().st_mode for folder in (evidence.path / "private", evidence.path / "private/open")}
    for folder in folders:
        folder.chmod(0o500)
    yield
    for folder, mode in folders.items():
        folder.chmod(mode)


@pytest.mark.parametrize("fault", [full, unwritable])
def test_no_command_runs_while_the_volume_takes_no_writes_and_it_recovers(tiny, fault, marker):
    hp, evidence = tiny
    client = Mcp(hp).initialize()
    assert client.call(f"echo {marker}") == f"{marker}\n"
    with fault(evidence):
        hp.wait("Ready", "False", "VolumeUnwritable")
        # Both follow the status at the listener's next tick, which comes each second.
        until(lambda: hp.metric("skep_recording") == 0, "the gauge", timeout=5)
        until(lambda: client.send("ping").status == 404, "the session's end", timeout=5)
        assert Mcp(hp).initialize().call("echo ran") == "[fork: Resource temporarily unavailable]"
        assert "ran" not in hp.ssh("echo ran", user=f"u{marker}", check=False).stdout
        assert f'"username":"u{marker}"' in hp.logs()
    hp.wait("Ready")
    assert evidence.sealed(marker).metadata["end_reason"] == "not_recording"
    assert hp.ssh("echo again").stdout == "again\n"
    until(lambda: hp.metric("skep_recording") == 1)


def test_what_the_witness_saw_while_the_volume_was_full_is_collected_once_it_is_not(tiny, marker):
    hp, evidence = tiny
    with hp.paramiko() as client:
        client.exec_command(
            f"setsid sh -c 'until [ -e /tmp/go ]; do :; done; seq 9999 >/tmp/{marker}' >/dev/null 2>&1 &"
        )[1].read()
        pod = evidence.sessions(marker)[0].metadata["pod"]
        tmp = f"/proc/{pid_on_node(get('-n', hp.sandbox_namespace, 'pod', pod))}/root/tmp"
        # Frozen, the listener sees neither the file nor the full volume before the other. The box runs on for a while.
        hp.signal_listener("STOP")
        lab("node", "sh", "-c", f"touch {tmp}/go; until grep -qsx 9999 {tmp}/{marker}; do sleep .1; done")
        with full(evidence):
            hp.signal_listener("CONT")
            hp.wait("Ready", "False", "VolumeUnwritable")
    session = evidence.sealed(marker)
    assert evidence.file(session.changes[f"/tmp/{marker}"]["sha256"]).endswith(b"\n9999\n")
    assert session.events("file.captured", path=f"/tmp/{marker}")
    until(lambda: pod not in [pod["metadata"]["name"] for pod in hp.sandboxes()], "the pod to go")
    hp.wait_ready()


def test_a_real_volume_is_cleared_before_its_bytes_or_inodes_run_out(tiny):
    hp, evidence = tiny
    assert 5 * MIB < hp.metric("skep_evidence_capacity_bytes") < 7 * MIB

    def has_room():
        volume = os.statvfs(evidence.path)
        return volume.f_bavail > 0.15 * volume.f_blocks and volume.f_favail >= 0.15 * volume.f_files

    for number in range(25):
        hp.paramiko(f"bare{number}-", source=FLOOD).close()
        evidence.sealed(f"bare{number}-")
        until(has_room, "free inodes")
    assert not evidence.sessions("bare0-")
    for number in range(7):
        hp.ssh(f"head -c 850000 /dev/urandom > /tmp/f # large{number}", source=FLOOD)
        evidence.sealed(f"large{number}")
        until(has_room, "free bytes")
    assert not evidence.sessions("large0")
    until(lambda: hp.metric("skep_sessions_closed_total", reason="client_closed") >= 32)
