"""Crowds: the pool keeps ahead of them, replay spares it, and whoever cannot be served is turned away on record."""

import itertools

import pytest

from support import SOURCES, of_type, output, until

CONSTANT = "uname -a; id -un; echo oops >&2; exit 3"


@pytest.fixture(scope="module")
def hp(module_honeypots):
    bait = {"path": "/root/keys", "content": "bait\n", "alertOnRead": True}
    sandbox = {"replay": True, "remember": "1h", "max": 100, "files": [bait]}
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


def while_trusted(hp, command, marker, visiting):
    """What `visiting` returns, at a time when the command is replayed both before and after it."""
    for _ in range(10):
        replayed(hp, command, marker)
        outcome = visiting()
        if visit(hp, command, marker)[1].events("command.replayed"):
            return outcome
    pytest.fail(f"{command} was never trusted for long")


def test_only_the_same_command_of_a_visitor_who_has_nothing_and_sends_nothing_is_replayed(hp, marker):
    command = "cat - /tmp/mine 2>/dev/null; echo end"

    def after_a_write():
        with hp.paramiko(source=SOURCES[2]) as client:
            output(client, "echo mine >/tmp/mine")
            stdin, stdout, _ = client.exec_command(f"{command} # {marker}")
            stdin.channel.shutdown_write()
            return stdout.read().decode()

    def is_real(*options, **login):
        return not visit(hp, command, marker, SOURCES[1], *options, **login)[1].events("command.replayed")

    others = [
        (lambda: visit(hp, command, marker, SOURCES[1], input="piped\n")[0].stdout, "piped\nend\n"),
        (after_a_write, "mine\nend\n"),
        (lambda: visit(hp, command, marker, SOURCES[2])[0].stdout, "mine\nend\n"),
        (lambda: is_real(user="bob"), True),
        (lambda: is_real("-oSetEnv=LANG=C"), True),
    ]
    assert [while_trusted(hp, command, marker, visiting) for visiting, _ in others] == [right for _, right in others]


def test_nothing_that_differs_or_does_something_is_replayed_where_a_constant_command_is(hp, marker):
    commands = [
        "date +%s",
        "who | grep -o '(10'",
        "grep ^root /etc/shadow",
        "cut -c1 /proc/uptime",
        "echo a >/tmp/a; rm /tmp/a",
        "cat /root/keys",
        "curl -s http://a.test/",
        "sleep 5 >/dev/null 2>&1 &",
        "hostname other",
    ]

    # The first round gives each a long past, so that what is learnt in the second is trusted for some seconds.
    for sources in (SOURCES[:1], [SOURCES[1], SOURCES[0], SOURCES[1]]):
        for command, source in itertools.product([*commands, "echo constant"], sources):
            assert visit(hp, command, marker, source)[0].returncode == 0, command
    replayed(hp, "echo constant", marker)
    sessions = [session for session in hp.evidence.sessions(marker) if session.events("command.replayed")]
    assert {session.events("command.started")[0]["command"] for session in sessions} == {f"echo constant # {marker}"}
    until(lambda: hp.metric("skep_sandboxes", state="warm") > 3, "the pool to grow ahead of such a stream")


def test_a_crowd_is_served_or_turned_away_on_record(hp, marker):
    def result(client):
        channel = client.get_transport().open_session()
        channel.exec_command(f"date +%N # {marker}")
        channel.shutdown_write()
        return channel

    clients = [hp.paramiko(source=source) for source in SOURCES[3:] * 16]
    statuses = [channel.recv_exit_status() for channel in list(map(result, clients))]
    for client in clients:
        client.close()
    served, refused = statuses.count(0), statuses.count(254)
    assert (served >= 12, refused > 0, served + refused) == (True, True, 80)
    until(lambda: hp.metric("skep_sessions_open") == 0, "every seal")
    events = [event for session in hp.evidence.sessions(marker) for event in session.events()]
    assert len(of_type(events, "command.started")) == served
    assert len(hp.evidence.journal("sandbox.refused", reason="crowded", command=f"date +%N # {marker}")) == refused
    assert hp.metric("skep_sandbox_refusals_total", reason="crowded") == refused
    used = {event["pod"] for event in of_type(events, "sandbox.claimed")}
    until(lambda: not used & {pod["metadata"]["name"] for pod in hp.sandboxes()}, "their pods to go")
