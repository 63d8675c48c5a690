"""Crowds: the pool keeps ahead of them, replay spares it, and whoever cannot be served is turned away on record."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import SOURCES, of_type, output, until

CONSTANT = "uname -a; id -un; echo oops >&2; exit 3"


@pytest.fixture(scope="module")
def hp(module_honeypots):
    bait = {"path": "/root/keys", "content": "bait\n", "alertOnRead": True}
    sandbox = {"replay": True, "remember": "1h", "max": 60, "files": [bait]}
    limits = {"maxSessionsPerSource": 50, "maxConnectionsPerSource": 50}
    return module_honeypots({"ssh": {}, "internet": {}, "sandbox": sandbox, "limits": limits})


def visit(hp, command, marker, source=SOURCES[0], *options, **login):
    """Returns the finished process and its sealed session."""
    command = f"{command} # {marker}"
    earlier = len(hp.evidence.sessions(marker))
    done = hp.ssh(command, *options, source=source, check=False, **login)
    until(lambda: len(hp.evidence.sessions(marker)) > earlier, "the session")
    return done, hp.evidence.sealed(marker)


def replayed(hp, command, marker):
    """Visits from two sources in turn, until the command is replayed. Returns every visit."""
    visits = []
    for source in itertools.islice(itertools.cycle(SOURCES[:2]), 20):
        visits.append(visit(hp, command, marker, source))
        if visits[-1][1].events("command.replayed"):
            return visits
    pytest.fail(f"{command} was never replayed")


def test_a_constant_command_is_learnt_from_three_pods_and_its_replay_is_on_record(hp, marker):
    *real, (done, session) = replayed(hp, CONSTANT, marker)
    assert len({earlier.metadata["pod"] for _, earlier in real}) == len(real) >= 3
    assert (done.stdout, done.stderr, done.returncode) == (real[0][0].stdout, "oops\n", 3)
    assert not session.metadata.get("pod")
    [event] = session.events("command.replayed")
    [origin] = [earlier for _, earlier in real if earlier.id == event["replayed_from"]]
    assert origin.events("process.started", executable="/usr/bin/uname")
    assert session.events("command.finished", exit_code=3, stdout_bytes=len(done.stdout), stderr_bytes=5)
    assert f"as it ran in session {origin.id}" in hp.skep("show", session.id).stdout
    assert hp.metric("skep_commands_replayed_total") >= 1

    others = {
        "another user": visit(hp, CONSTANT, marker, user="bob"),
        "a terminal": visit(hp, CONSTANT, marker, SOURCES[0], "-tt"),
        "a locale": visit(hp, CONSTANT, marker, SOURCES[0], "-oSetEnv=LANG=C"),
    }
    assert [name for name, (_, other) in others.items() if other.events("command.replayed")] == []


def test_input_an_earlier_command_and_remembered_files_each_get_the_real_answer(hp, marker):
    command = "cat - /tmp/mine 2>/dev/null; echo end"
    replayed(hp, command, marker)
    assert visit(hp, command, marker, input="piped\n")[0].stdout == "piped\nend\n"
    with hp.paramiko(source=SOURCES[2]) as client:
        output(client, "echo mine >/tmp/mine")
        stdin, stdout, _ = client.exec_command(f"{command} # {marker}")
        stdin.channel.shutdown_write()
        assert stdout.read() == b"mine\nend\n"
    assert visit(hp, command, marker, SOURCES[2])[0].stdout == "mine\nend\n"
    assert replayed(hp, command, marker)[-1][0].stdout == "end\n"


def test_nothing_that_differs_or_does_something_is_replayed(hp, marker):
    commands = [
        "date +%s",
        "who | grep -o '(.*)'",
        "cut -d. -f1 /proc/uptime | cut -c1",
        "echo a >/tmp/a; rm /tmp/a",
        "cat /root/keys",
        "curl -s http://a.test/",
        "sleep 0.7 >/dev/null 2>&1 &",
        "hostname other",
    ]

    def visits(numbered):
        number, command = numbered
        return [visit(hp, command, f"{marker}-{number}", SOURCES[turn % 2])[1] for turn in range(5)]

    with ThreadPoolExecutor(3) as visitors:
        for command, sessions in zip(commands, visitors.map(visits, enumerate(commands)), strict=True):
            assert all(session.metadata.get("pod") for session in sessions), command
    until(lambda: hp.metric("skep_sandboxes", state="warm") > 3, "the pool to grow ahead of such a stream")


def test_a_crowd_is_served_or_turned_away_on_record(hp, marker):
    def result(client):
        channel = client.get_transport().open_session()
        channel.exec_command(f"date +%N # {marker}")
        channel.shutdown_write()
        return channel

    clients = [hp.paramiko(source=source) for source in SOURCES[3:] * 10]
    statuses = [channel.recv_exit_status() for channel in list(map(result, clients))]
    for client in clients:
        client.close()
    served, refused = statuses.count(0), statuses.count(254)
    assert (served >= 12, refused > 0, served + refused) == (True, True, 50)
    until(lambda: hp.metric("skep_sessions_open") == 0, "every seal")
    events = [event for session in hp.evidence.sessions(marker) for event in session.events()]
    assert len(of_type(events, "command.started")) == served
    assert len(hp.evidence.journal("sandbox.refused", reason="crowded", command=f"date +%N # {marker}")) == refused
    assert hp.metric("skep_sandbox_refusals_total", reason="crowded") == refused
    used = {event["pod"] for event in of_type(events, "sandbox.claimed")}
    until(lambda: not used & {pod["metadata"]["name"] for pod in hp.sandboxes()}, "their pods to go")
