"""What a box shows its visitor, what is recorded of processes and the network, and how a box ends."""

import platform
import re

import pytest

from support import Terminal, get, kubectl, lab, until
from support.box import CALL_32, polled_image
from support.lab import commands_in, pid_on_node, signal_pod, states_in
from support.mcp import Mcp


def pod_of(hp, marker):
    def named():
        sessions = hp.evidence.sessions(marker)
        return sessions and sessions[0].metadata["pod"]

    return until(named, "the session's pod")


def attempts(session):
    counts = {}
    for event in session.events("network.attempted"):
        key = (event["kind"], event["target"])
        counts[key] = counts.get(key, 0) + event["count"]
    return counts


def test_the_box_names_nothing_of_ours_and_looking_changes_nothing(hp, marker):
    script = """
        env; ps auxww; hostname; ls -a / /run /run/* /dev; cat /etc/hosts /etc/hostname /etc/resolv.conf
        cat /proc/mounts /proc/self/mountinfo /proc/net/unix /proc/1/cmdline /proc/1/status; ls -l /proc/$$/fd/"""
    shown = hp.ssh(f"bash # {marker}", input=script).stdout
    assert "/sbin/init" in shown
    assert "KUBERNETES_" not in shown
    for word in ["skep", "honeypot", "witness", "russh", "serviceaccount", hp.namespace, hp.sandbox_namespace]:
        assert word not in shown.lower()
    assert hp.evidence.sealed(marker).changes == {}


def test_root_in_the_box_has_no_way_to_more(hp):
    script = """
        python3 -c "from ctypes import *; p = CDLL(None).prctl; print(sum(p(23, n) << n for n in range(40)), p(39, 0, 0, 0, 0))"
        stat -fc %T /tmp; stat -c %a /tmp
        for kind in SOCK_RAW SOCK_DGRAM; do python3 -c "from socket import *; socket(AF_INET, $kind, 1)"; done
        cat /proc/1/maps /proc/1/mem; ls /proc/1/fd/0; true"""
    done = hp.ssh(script)
    # The bounding set and no_new_privs, from the kernel: /proc/self/status is made up.
    assert done.stdout.split() == [str(0x200404FB), "1", "tmpfs", "1777"]
    assert len(re.findall("Permission denied|not permitted", done.stderr)) == 5


@pytest.mark.parametrize(
    ("user", "name", "home"),
    [("admin", "admin", "/home/admin"), ("nobody", "nobody", "/home/nobody"), ("../x:0:0\ny", "_._x_0_0_y", None)],
)
def test_any_user_gets_a_working_account_that_is_no_change(hp, marker, user, name, home):
    script = f"id -un; pwd; echo $SHELL; test -w . -a -O .profile && awk -F: 'NF != 7' /etc/passwd # {marker}"
    with hp.paramiko(user=user) as client:
        _, output, _ = client.exec_command(script)
        assert output.read().decode().split() == [name, home or f"/home/{name}", "/bin/bash"]
        assert output.channel.recv_exit_status() == 0
    assert hp.evidence.sealed(marker).changes == {}


def test_execs_and_what_still_runs_at_the_end_are_recorded(hp, marker):
    script = f"""
        su -s /bin/sh daemon -c '/bin/echo "a b" {marker}; true'; env nothing-by-this-name
        /bin/true $(seq 5000); setsid sleep 4321 >/dev/null 2>&1 & until pgrep -x sleep; do :; done"""
    hp.ssh(script)
    session = hp.evidence.sealed(marker)
    assert session.events("process.started", argv=["/bin/echo", "a b", marker], uid=1)
    assert not session.events("process.started", argv=["nothing-by-this-name"])
    assert len(session.events("process.started", truncated=True)[0]["argv"]) == 1024
    assert [event["argv"] for event in session.events("process.running")] == [["sleep", "4321"]]


def left_running(hp, marker):
    return [(event["executable"], *event["argv"]) for event in hp.evidence.sealed(marker).events("process.running")]


def hang_up_on_slow_shells(hp, marker):
    """A hang-up races with the session's end, and the trap has it lose. Returns what SSH and MCP left running."""
    command = f"trap 'while :; do :; done' HUP EXIT; echo {marker}"
    with hp.paramiko() as client:
        terminal = Terminal(client)
        terminal.expect()
        terminal.type(f"{command}-ssh\r")
    agent = Mcp(hp).initialize()
    agent.call(f"{command}-mcp")
    agent.close()
    return [left_running(hp, f"{marker}-{protocol}") for protocol in ("ssh", "mcp")]


def test_a_shell_that_was_only_just_hung_up_was_not_left_running(hp, marker):
    assert hang_up_on_slow_shells(hp, marker) == [[], []]


def test_a_shell_that_outlasts_its_hangup_was_left_running(honeypots, marker):
    hp = honeypots({"ssh": {}, "mcp": {}, "sandbox": {"linger": "7s", "warm": 2}})
    assert hang_up_on_slow_shells(hp, marker) == [[("/usr/bin/bash", "-bash")]] * 2


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("trap '' HUP; echo $((6*7)); while :; do :; done", ("/usr/bin/bash", "-bash")),
        ("(trap : HUP; echo $((6*7)); while :; do :; done)", ("/usr/bin/bash", "-bash")),
        ("exec -a -bash perl <<<'$SIG{HUP} = sub {}; print 6*7, $/; sleep while 1'", ("/usr/bin/perl", "-bash")),
        ("exec bash <<<'trap : HUP; echo $((6*7)); while :; do :; done'", ("/usr/bin/bash", "bash")),
    ],
    ids=["the shell", "a subshell", "a program under its name", "a script in its place"],
)
def test_what_a_terminal_leaves_running_is_listed(hp, marker, command, left):
    with hp.paramiko() as client:
        terminal = Terminal(client)
        terminal.expect()
        terminal.type(f": {marker}; {command}\r", until=r"42\r\n")
    assert left_running(hp, marker) == [left]


def test_attempts_are_refused_at_once_recorded_and_folded(hp, marker, canary):
    script = f"""
from socket import *
def tried(action, *args):
    try: action(*args)
    except OSError as error: return type(error).__name__
target = ("{canary.host}", {canary.port})
print(*{{tried(socket().connect, target) for _ in range(100)}})
print(tried(socket(type=SOCK_DGRAM).sendto, b"x", target), tried(socket(type=SOCK_DGRAM).sendmsg, [b"x"], [], 0, target))
print(tried(gethostbyname, "{marker}.invalid"))
with create_server(("127.0.0.1", 0)) as server: print(tried(socket().connect, server.getsockname()))
for port in range(1, 2001): tried(socket().connect, ("{canary.host}", port))
"""
    done = hp.ssh(f"python3 # {marker}", input=script)
    assert done.stdout.split() == ["ConnectionRefusedError", "OSError", "OSError", "gaierror", "None"]
    session = hp.evidence.sealed(marker)
    counts = attempts(session)
    assert (counts["tcp", canary.address], counts["udp", canary.address]) == (100, 2)
    assert counts["dns", f"{marker}.invalid"] == 1
    assert len(counts) == 1024 + 2
    assert len(session.events("network.attempted", kind="tcp", target=canary.address)) <= 3
    assert any(gap["detail"].startswith("977 ") for gap in session.events("evidence.gap", reason="limit"))
    assert canary.hits == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the test's machine code is x86's")
def test_32_bit_calls_are_seen_too(hp, marker, canary):
    script = f"""{CALL_32}
import socket
tcp = socket.socket()
address = struct.pack("<H", 2) + struct.pack(">H", {canary.port}) + socket.inet_aton("{canary.host}") + bytes(8)
print(call(address + struct.pack("<3I", tcp.fileno(), at, 16), 102, 3, at + 16), flush=True)
call(b"/bin/echo\\0{marker}\\0".ljust(32) + struct.pack("<3I", at, at + 10, 0), 11, at, at + 32, 0)
"""
    assert hp.ssh(f"python3 # {marker}", input=script).stdout.split() == ["-111", marker]
    session = hp.evidence.sealed(marker)
    assert attempts(session) == {("tcp", canary.address): 1}
    assert session.events("process.started", argv=["/bin/echo", marker])


@pytest.fixture(scope="module")
def small(module_honeypots):
    limits = {"memory": "96Mi", "ephemeral-storage": "200Mi"}
    sandbox = {"maxProcesses": 40, "resources": {"limits": limits}}
    return module_honeypots({"ssh": {}, "sandbox": sandbox, "limits": {"commandTimeout": "5m"}})


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("for i in $(seq 200); do sleep 600 & done", "max_processes"),
        ("for i in $(seq 30); do head -c 10M /dev/zero; sleep 0.05; done >big", "disk_limit"),
        ("for i in $(seq 30); do head -c 10M /dev/zero >big$i; done", "disk_limit"),
        ("head -c 200M /dev/zero | tail", "out_of_memory"),
        ("cat /dev/zero >/tmp/full; head -c 200M /dev/zero | tail; exit", "out_of_memory"),
        ("prlimit --pid 1 --nofile=12", "sandbox_died"),
    ],
)
def test_a_box_past_its_limits_is_ended_and_collected_while_its_neighbour_works(small, marker, command, reason):
    with small.paramiko() as neighbour:
        assert neighbour.exec_command("echo before")[1].read() == b"before\n"
        small.ssh(f"echo {marker} >kept; {command}; sleep 200", check=False)
        session = small.evidence.sealed(marker)
        assert neighbour.exec_command("echo after")[1].read() == b"after\n"
    assert session.metadata["end_reason"] == reason
    assert small.evidence.file(session.changes["/root/kept"]["sha256"]) == f"{marker}\n".encode()


def test_files_that_are_deleted_again_do_not_count_against_the_disk(small):
    assert small.ssh("for i in 1 2 3 4 5; do fallocate -l 60M big; sleep 0.1; rm big; done; echo on").stdout == "on\n"


def test_a_killed_box_is_collected_on_every_mount_even_what_was_still_open(hp, marker):
    paths = ["/root/open", "/tmp/open", "/dev/shm/open"]
    with hp.paramiko() as client:
        _, output, _ = client.exec_command(f"(echo {marker}; sleep 25) | tee {' '.join(paths)} >/dev/null & sleep 25")
        pod = pod_of(hp, marker)
        box = ["-n", hp.sandbox_namespace, "exec", pod, "-c", "box", "--"]
        until(lambda: kubectl(*box, "cat", *paths, check=False).count(marker) == 3)
        signal_pod(get("-n", hp.sandbox_namespace, "pod", pod), "KILL")
        output.read()
        session = hp.evidence.sealed(marker)
    assert session.metadata["end_reason"] == "sandbox_died"
    assert [hp.evidence.file(session.changes[path]["sha256"]).decode() for path in paths] == [f"{marker}\n"] * 3


def test_a_visitor_is_held_while_there_is_no_listener_and_the_evidence_waits(honeypots, marker):
    hp = honeypots({"ssh": {}, "sandbox": {"warm": 1}})
    with hp.paramiko() as client:
        job = f"until [ -e /tmp/go ]; do sleep 0.2; done; echo {marker} >alone; rm alone; exec sleep 4321"
        client.exec_command(f"setsid sh -c '{job}' >/dev/null 2>&1 &")[1].read()
        pod = get("-n", hp.sandbox_namespace, "pod", pod_of(hp, marker))
        go = f"/proc/{pid_on_node(pod)}/root/tmp/go"
        hp.signal_listener("STOP")
        lab("node", "touch", go)
        until(lambda: states_in(pod).get("sleep 4321") == "T", "the visitor's job to be held")
        hp.signal_listener("KILL")
    session = hp.evidence.sealed(marker, timeout=150)
    assert hp.evidence.file(session.events("file.captured", path="/root/alone")[0]["sha256"]) == f"{marker}\n".encode()
    assert session.events("process.running", argv=["sleep", "4321"])


def test_a_visitor_is_held_while_the_listener_is_frozen_and_still_connected(honeypots, marker):
    hp = honeypots({"ssh": {}, "sandbox": {"warm": 1}})
    with hp.paramiko() as client:
        client.exec_command(f"setsid sleep 4321 >/dev/null 2>&1 & # {marker}")[1].read()
        pod = get("-n", hp.sandbox_namespace, "pod", pod_of(hp, marker))
        until(lambda: "sleep 4321" in commands_in(pod), "the visitor's job")
        hp.signal_listener("STOP")
        until(lambda: states_in(pod)["sleep 4321"] == "T", "the job to be held")
        # Had the kubelet given up on the listener first, its stream would have ended.
        assert hp.listener["status"]["containerStatuses"][0]["restartCount"] == 0
        hp.signal_listener("CONT")
        assert client.exec_command("echo on")[1].read() == b"on\n" and states_in(pod)["sleep 4321"] == "S"
    assert hp.evidence.sealed(marker).events("process.running", argv=["sleep", "4321"])


def test_without_seccomp_a_bare_image_that_is_not_roots_is_polled_and_says_so(honeypots, marker, canary):
    # The runtime finds no `sh` in it, so its pods need the hook.
    bare = polled_image("busybox", "--user", "1234", "--env", "PATH=/nowhere")
    hp = honeypots({"ssh": {}, "sandbox": {"image": bare, "warm": 1}})
    assert any("lifecycle" in pod["spec"]["containers"][0] for pod in hp.sandboxes())
    script = f"id -u; env; echo {marker} >kept; /bin/nc -w 3 {canary.host} {canary.port}; true"
    shown = hp.ssh(script).stdout
    assert shown.startswith("0\n")
    assert "SKEP" not in shown
    session = hp.evidence.sealed(marker)
    assert session.events("evidence.gap", reason="no_seccomp")
    assert session.events("process.started", argv=["/bin/nc", "-w", "3", canary.host, str(canary.port)])
    assert attempts(session) == {("tcp", canary.address): 1}
    assert list(session.changes) == ["/root/kept"]
    assert canary.hits == []
    # The user's home is known by now, so this command follows its claim at once.
    hp.ssh(f"echo >at-once # again-{marker}")
    assert list(hp.evidence.sealed(f"again-{marker}").changes) == ["/root/at-once"]
