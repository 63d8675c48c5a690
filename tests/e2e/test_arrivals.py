"""All that a visitor sends is recorded, whether or not they get a pod, and no source keeps the pool to itself."""

import hashlib
import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from support import SOURCES, output, until
from support.mcp import Mcp
from support.transfers import tool

REFUSAL = "sh: fork: Resource temporarily unavailable\n"


@pytest.fixture(scope="module")
def cold(module_honeypots):
    """It keeps no pod warm."""
    return module_honeypots({"ssh": {}, "sandbox": {"warm": 0, "max": 3}})


@pytest.fixture(scope="module")
def full(module_honeypots):
    """Its one pod is taken."""
    hp = module_honeypots({"ssh": {}, "sandbox": {"warm": 1, "max": 1}, "limits": {"idleTimeout": "30m"}})
    with hp.paramiko(source=SOURCES[1]) as holder:
        assert output(holder, "echo held") == "held\n"
        yield hp


def found(hp, text):
    return [row["session"] for row in json.loads(hp.skep("sessions", "--search", text, "-o", "json").stdout)]


@pytest.mark.parametrize(("command", "option"), [("sh", "-T"), (None, "-T"), (None, "-tt")])
def test_a_script_that_is_piped_while_the_pool_is_full_is_recorded_and_found(full, marker, command, option):
    done = full.ssh(command, option, user=f"u{marker}", input=f"echo script-{marker}\n", check=False)
    assert (done.returncode, done.stdout + done.stderr) == (254, REFUSAL)
    session = full.evidence.sealed(f"u{marker}")
    assert len(session.events("sandbox.refused", reason="max_sandboxes")) == 1
    assert f"< echo script-{marker}" in session.transcript.splitlines()
    assert found(full, f"script-{marker}") == [session.id]


def test_a_file_that_is_piped_while_the_pool_is_full_is_captured_whole(full, marker, blob):
    full.ssh("cat >bot", user=marker, input=blob.read_bytes(), text=False, check=False)
    [captured] = full.evidence.sealed(marker).events("file.captured", via="stdin")
    assert full.evidence.file(captured["sha256"]) == blob.read_bytes() and "incomplete" not in captured


@pytest.mark.parametrize(("flags", "via"), [("-q", "sftp"), ("-O", "scp")])
@pytest.mark.parametrize(("target", "path"), [("", "~/blob"), ("/tmp/", "/tmp/blob"), ("/opt/blob", "/opt/blob")])
def test_an_upload_while_the_pool_is_full_fails_and_is_captured(full, marker, blob, flags, via, target, path):
    assert tool(full, "scp", flags, blob, f"hp:{target}", user=marker, check=False).returncode != 0
    session = full.evidence.sealed(marker)
    assert session.events("sandbox.refused", reason="max_sandboxes")
    assert session.events("file.captured", via=via, path=path, sha256=hashlib.sha256(blob.read_bytes()).hexdigest())


def test_paramikos_upload_while_the_pool_is_full_fails_and_is_captured(full, marker):
    with full.paramiko(user=marker) as client, client.open_sftp() as sftp, pytest.raises(OSError):
        sftp.putfo(io.BytesIO(b"bot"), "/tmp/bot")
    [captured] = full.evidence.sealed(marker).events("file.captured", path="/tmp/bot")
    assert full.evidence.file(captured["sha256"]) == b"bot"


def test_input_that_is_for_no_program_is_recorded(full, marker):
    with full.paramiko(user=marker) as client:
        channel = client.get_transport().open_session()
        channel.sendall(b"before any request;")
        channel.sendall_stderr(b" on the wrong stream")
    assert "".join(frame["data"] for frame in full.evidence.sealed(marker).recording) == (
        "before any request; on the wrong stream"
    )


def test_a_visitor_who_hangs_up_during_a_cold_start_leaves_their_script_and_upload(cold, marker):
    channels = []
    with cold.paramiko(user=marker) as client:
        for command, sent in [("sh", f"echo {marker}\n"), ("scp -t /tmp/", "C0755 3 bot\nabc\0")]:
            channels.append(client.get_transport().open_session())
            channels[-1].exec_command(command)
            channels[-1].sendall(sent)
    session = cold.evidence.sealed(marker)
    captured = {event["path"]: cold.evidence.file(event["sha256"]) for event in session.events("file.captured")}
    assert captured == {"-": f"echo {marker}\n".encode(), "/tmp/bot": b"abc"}


def test_a_source_that_idles_in_every_pod_gives_up_its_idlest(cold, marker):
    with ExitStack() as stack:
        held = [stack.enter_context(cold.paramiko(user=f"{marker}-{n}", source=SOURCES[2])) for n in range(3)]
        assert [output(client, "echo a") for client in (*held, held[0])] == ["a\n"] * 4
        newcomer = stack.enter_context(cold.paramiko(source=SOURCES[3]))
        assert output(newcomer, "echo served") == "served\n"
        assert cold.evidence.sealed(f"{marker}-1").metadata["end_reason"] == "displaced"
        # Two pods against one is no lead.
        assert cold.ssh("true", source=SOURCES[3], check=False).stderr == REFUSAL
        assert [output(held[n], "echo still") for n in (0, 2)] == ["still\n"] * 2


def test_each_of_twenty_mcp_calls_at_once_is_recorded_whole_and_found(hp, marker):
    commands = [f": {'x' * 20_000} end-{marker}-{number:02}" for number in range(20)]
    with closing(Mcp(hp).initialize()) as shell, ThreadPoolExecutor(21) as pool:
        blocker = pool.submit(shell.call, f"sleep 600 # {marker}", id="blocker")
        until(lambda: [s for s in hp.evidence.sessions(marker) if s.events("command.started")], "the first call")
        answers = [pool.submit(shell.call, command) for command in commands]
        until(lambda: sum(answer.done() for answer in answers) == 4, "the refusals")
        shell.send("notifications/cancelled", {"requestId": "blocker"})
        assert blocker.result().endswith("[cancelled]")
        refused = [command for command, answer in zip(commands, answers, strict=True) if answer.result()]
    session = hp.evidence.sealed(marker)
    assert sorted(event["command"] for event in session.events("sandbox.refused", reason="limit")) == refused
    assert {event["command"] for event in session.events("command.started")} > set(commands) - set(refused)
    for command in (refused[0], commands[0]):
        assert found(hp, command.split()[-1]) == [session.id]


def test_an_mcp_call_that_is_not_run_is_whole_in_the_journal(hp, marker):
    command = f": {'x' * 20_000} end-{marker}"
    assert "Invalid arguments" in Mcp(hp).call(command, timeout_ms="soon")
    assert [event for event in hp.evidence.journal("mcp.request") if command in event["params"]]


def test_a_batch_of_more_calls_than_are_taken_is_whole_in_the_journal(hp, marker):
    params = [{"name": "terminal", "arguments": {"command": f": {'x' * 1000} {n}-{marker}"}} for n in range(20)]
    batch = [{"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": one} for n, one in enumerate(params)]
    assert Mcp(hp).http("POST", json.dumps(batch)).status == 400
    assert [event for event in hp.evidence.journal("mcp.request") if f"19-{marker}" in event["params"]]
