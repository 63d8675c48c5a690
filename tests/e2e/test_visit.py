"""A visit from login to seal: what runs, in what kind of pod, and what is left of it."""

import hashlib
import json
import re
import subprocess

import pytest

from support import SOURCES, get, output, until


def test_a_command_runs_in_a_fresh_pod_and_leaves_sealed_evidence(hp, marker):
    script = f"echo {marker} >/root/new; echo x >>/etc/issue; rm /etc/issue.net; echo t >/tmp/t; echo s >/dev/shm/s"
    done = hp.ssh(f"{script}; echo out; echo error >&2; exit 3", "-o", "PreferredAuthentications=password", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (3, "out\n", "error\n")

    evidence = hp.evidence
    session = evidence.sealed(marker)
    events = session.events()
    kinds = [event["event_type"] for event in events]
    assert kinds[:4] == ["connection.opened", "client.identified", "login.accepted", "session.opened"]
    assert kinds[-1] == "session.closed"
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert all(re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{6}Z", event["time"]) for event in events)
    assert {(event["src_ip"], event["dst_port"], event["protocol"]) for event in events} == {(SOURCES[0], 22, "ssh")}
    assert session.events("login.accepted", method="password", username="root", password="hunter2")
    assert session.events("command.started", cwd="/root")
    assert session.events("command.finished", exit_code=3, stdout_bytes=4, stderr_bytes=6, timed_out=False)
    assert {"out", "error"} <= set(session.transcript.splitlines())
    assert [frame["data"] for frame in session.recording if frame["type"] == "stderr"] == ["error\n"]

    changes = session.changes
    assert {path: change["change"] for path, change in changes.items()} == {
        "/root/new": "added",
        "/etc/issue": "modified",
        "/etc/issue.net": "deleted",
        "/tmp/t": "added",
        "/dev/shm/s": "added",
    }
    assert evidence.file(changes["/root/new"]["sha256"]) == f"{marker}\n".encode()

    metadata = session.metadata
    assert (metadata["end_reason"], metadata["counts"]["commands"]) == ("client_closed", 1)
    assert metadata["image_digest"].startswith("sha256:")
    seal = (session.path / "seal.json").read_bytes()
    for name, sha256 in json.loads(seal)["files"].items():
        assert hashlib.sha256((session.path / name).read_bytes()).hexdigest() == sha256
    [closed] = until(lambda: evidence.journal("session.closed", session=session.id))
    assert closed["seal"] == hashlib.sha256(seal).hexdigest()
    until(lambda: closed in [json.loads(line) for line in hp.logs().splitlines() if line.startswith("{")], "stdout")
    until(lambda: not get("-n", hp.sandbox_namespace, "pod", metadata["pod"]), "the pod to go")
    for name in ("connections", "logins", "sessions", "commands", "files_captured"):
        assert hp.metric(f"skep_{name}_total") > 0
    assert hp.metric("skep_sandbox_wait_seconds_count") > 0
    assert hp.metric("skep_contained") == 1


def test_a_new_user_gets_an_account_in_a_pod_without_a_token_and_changes_nothing(hp, marker):
    look = "id -un; pwd; df -k --output=fstype /tmp | tail -n1; ls /var/run/secrets /run/secrets 2>/dev/null; true"
    assert hp.ssh(look, user=marker).stdout.splitlines() == [marker, f"/home/{marker}", "tmpfs"]
    assert hp.evidence.sealed(marker).changes == {}


def test_a_command_runs_though_its_sender_does_not_wait(hp, marker):
    with hp.paramiko(user=marker) as client:
        output(client, "true")
        client.exec_command("echo ran >late")
    assert f"/home/{marker}/late" in hp.evidence.sealed(marker).changes


def test_a_session_holds_ten_terminals_and_no_more(hp, marker):
    with hp.paramiko(user=marker) as client:
        terminals = [client.exec_command("echo up; sleep 60", get_pty=True)[:2] for _ in range(11)]
        assert [shown.readline().split()[0] for _, shown in terminals] == ["up"] * 10 + ["sh:"]
    assert hp.evidence.sealed(marker).events("sandbox.refused", reason="limit")


@pytest.fixture(scope="module")
def brief(module_honeypots):
    limits = {"commandTimeout": "2s", "idleTimeout": "8s", "loginTimeout": "4s", "sessionTimeout": "20s"}
    return module_honeypots({"ssh": {}, "limits": limits, "sandbox": {"warm": 3}})


def test_a_timeout_kills_the_group_and_spares_what_detached(brief, marker):
    with brief.paramiko(user=marker) as client:
        assert output(client, "nohup sleep 701 >/dev/null 2>&1 & setsid sleep 702 >/dev/null 2>&1 &") == ""
        assert output(client, "echo begun; sleep 703 & trap '' TERM; sleep 704") == "begun\n"
        assert sorted(re.findall(r"sleep (70\d)", output(client, "ps -eo args"))) == ["701", "702"]
    session = brief.evidence.sealed(marker)
    assert [event["timed_out"] for event in session.events("command.finished")] == [False, True, False]
    assert session.events("process.running", argv=["sleep", "702"])


def test_input_and_a_slow_reader_do_not_count_against_the_timeout(brief):
    typing = "for i in 1 2 3 4 5 6; do sleep .7; echo $i; done"
    visits = [
        subprocess.Popen(["sh", "-c", script, "-", *brief.ssh_argv()], stdout=subprocess.PIPE, text=True)
        for script in (f'{typing} | "$@" cat | tail -n1', '"$@" seq -f %0999g 5000 </dev/null | { sleep 5; tail -c5; }')
    ]
    assert [visit.communicate(timeout=60)[0] for visit in visits] == ["6\n", "5000\n"]


def test_silence_keepalives_and_chatter_each_meet_their_deadline(brief):
    with brief.connect(source=SOURCES[1]) as silent:
        keepalives = subprocess.Popen(brief.ssh_argv("-N", "-o", "ServerAliveInterval=1", source=SOURCES[2]))
        chatter = brief.ssh("while sleep 1; do echo; done", "-tt", source=SOURCES[3], check=False)
        assert (keepalives.wait(60), chatter.returncode) == (255, 255)
        assert silent.recv(100).startswith(b"SSH-2.0-")
        assert silent.recv(100) == b""
    for source, reason in zip(SOURCES[1:4], ("login_timeout", "idle_timeout", "session_timeout"), strict=True):
        until(lambda s=source, r=reason: brief.evidence.journal("connection.closed", src_ip=s, reason=r), reason)


def test_a_session_whose_metadata_was_emptied_is_still_listed_and_shown(brief, marker):
    brief.ssh(f"echo {marker}", user="admin", source=SOURCES[4])
    session = brief.evidence.sealed(marker)
    (session.path / "metadata.json").write_text("")
    [row] = json.loads(brief.skep("sessions", "--search", marker, "-o", "json").stdout)
    assert (row["session"], row["src_ip"], row["username"]) == (session.id, SOURCES[4], "admin")
    assert f"echo {marker}" in brief.skep("show", session.id).stdout
    assert "metadata.json" in brief.skep("verify", check=False).stdout
