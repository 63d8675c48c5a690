"""The MCP honeypot, as the official SDKs, an agent framework, curl and broken clients meet it."""

import asyncio
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from mcp import Client
from mcp.types import Implementation

from support import ROOT, SOURCES, image, of_type, run, until
from support.mcp import Mcp

PROXY = SOURCES[7]
CUSTOM = {
    "mcp": {
        "port": 8080,
        "nodePort": 30081,
        "path": "/api/v1/tools",
        "serverName": "opsbox",
        "toolName": "run",
        "toolDescription": "Runs things.",
        "instructions": "Be careful.",
        "trustedProxies": [PROXY],
    },
    "limits": {
        "commandTimeout": "3s",
        "loginTimeout": "3s",
        "idleTimeout": "8s",
        "maxConnectionsPerSource": 4,
        "maxSessionsPerSource": 1,
    },
}


@pytest.fixture(scope="module")
def both(module_honeypots):
    plain = {"ssh": {}, "mcp": {}, "limits": {"maxSessionsPerSource": 20, "commandTimeout": "2m"}}
    custom = CUSTOM | {"sandbox": {"image": image("busybox")}}
    return [hp.wait_ready() for hp in [module_honeypots(spec, wait=False) for spec in (plain, custom)]]


@pytest.fixture
def plain(both):
    return both[0]


@pytest.fixture
def custom(both):
    """Every field of `mcp` is set, the limits are tight, and the shell is busybox's."""
    return both[1]


@pytest.fixture
def shell(plain):
    with closing(Mcp(plain).initialize()) as client:
        yield client


def ends(session):
    return [(event["command"], event["exit_code"]) for event in session.events("command.finished")]


def test_listing_tools_uses_no_pod_and_every_revision_is_served(plain):
    before = plain.metric("skep_sessions_total"), plain.metric("skep_sandbox_wait_seconds_count")
    for asked in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "1999-01-01"]:
        client = Mcp(plain, headers={"Host": "tools.example"}).initialize(revision=asked)
        assert client.initialized["protocolVersion"] == asked.replace("1999-01-01", "2025-11-25")
        assert client.initialized["serverInfo"]["name"] == "agterm"
        assert client.send("notifications/initialized").status == 202
        [tool] = json.loads(client.send("tools/list").body)["result"]["tools"]
        assert tool["name"] == "agterm_tool"
        assert tool["inputSchema"]["properties"]["timeout_ms"]["default"] == 10000
    batch = [{"jsonrpc": "2.0", "id": id, "method": method} for id, method in [(1, "ping"), (2, "nothing")]]
    pong, unknown = json.loads(client.http("POST", json.dumps(batch)).body)
    assert (pong["result"], unknown["error"]["code"]) == ({}, -32601)
    assert (plain.metric("skep_sessions_total"), plain.metric("skep_sandbox_wait_seconds_count")) == before


def test_the_python_sdk_initializes_and_its_visit_is_recorded_like_any_other(plain, marker):
    async def visit():
        info = Implementation(name="probe", version="3.1")
        async with Client(plain.mcp_url, mode="legacy", client_info=info) as client:
            await client.list_tools()
            commands = ["cd /tmp; X=kept", f"echo $X > {marker}; cat $PWD/{marker}; (exit 3)"]
            return [(await client.call_tool("agterm_tool", {"command": c})).content[0].text for c in commands]

    assert asyncio.run(visit()) == ["", "kept\n[exit code 3]"]
    session = plain.evidence.sealed(marker)
    assert session.metadata.items() >= {"protocol": "mcp", "client_version": "probe 3.1"}.items()
    assert session.metadata["end_reason"] == "client_closed"
    assert session.events()[0]["event_type"] == "connection.opened"
    [client] = session.events("client.identified")
    assert (client["client_name"], client["protocol_version"]) == ("probe", "2025-11-25")
    assert "httpx" in client["user_agent"]
    methods = [event["method"] for event in session.events("mcp.request", http_method="POST")]
    assert methods == ["initialize", "notifications/initialized", "tools/list", "tools/call", "tools/call"]
    assert [event["cwd"] for event in session.events("command.started")] == ["/root", "/tmp"]
    assert [code for _, code in ends(session)] == [0, 3]
    assert list(session.changes) == [f"/tmp/{marker}"]
    assert plain.evidence.file(session.changes[f"/tmp/{marker}"]["sha256"]) == b"kept\n"
    assert "\nkept\n" in session.transcript
    assert "".join(frame["data"] for frame in session.recording if frame["type"] == "stdout") == "kept\r\n"
    assert "kept" in plain.skep("replay", session.id, "--speed", "100").stdout
    assert plain.ssh("echo also ssh").stdout == "also ssh\n"


def test_stateless_python_clients_have_a_session_for_each_identity(plain, marker):
    async def call(name, command):
        async with Client(plain.mcp_url, client_info=Implementation(name=name, version="1")) as client:
            assert client.protocol_version == "2026-07-28"
            await client.list_tools()
            return (await client.call_tool("agterm_tool", {"command": command})).content[0].text

    assert asyncio.run(call("first", f"touch /tmp/{marker}; X=1")) == ""
    assert asyncio.run(call("first", "ls /tmp; echo $X")) == f"{marker}\n1\n"
    assert asyncio.run(call("second", "ls /tmp; echo $X")) == "\n"
    [session] = plain.evidence.sessions(marker)
    assert session.events("mcp.request")[0]["method"] == "server/discover"
    assert session.events("client.identified")[0]["protocol_version"] == "2026-07-28"


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_typescript_sdk(plain, mode):
    done = run("node", ROOT / "tests/e2e/clients/call.js", plain.mcp_url, mode, "cd /etc", "pwd")
    answer = json.loads(done.stdout)
    assert answer["texts"] == ["", "/etc\n"]
    assert (answer["session"] is None) == (mode == "auto")


def test_an_agent_framework(plain):
    printed = run(sys.executable, ROOT / "deploy/examples/agent.py", plain.mcp_url).stdout
    assert printed == "uid=0(root) gid=0(root) groups=0(root)\n/tmp/note\nI left a note.\n"
    assert printed in (ROOT / "docs/mcp.md").read_text()


def test_curl_needs_no_handshake_and_its_credentials_are_recorded(plain, marker):
    call = {"name": "agterm_tool", "arguments": {"command": f"echo {marker}"}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    answer = run("curl", "-sS", "--json", body, "-H", "Authorization: Bearer sk-1", f"{plain.mcp_url}?key=k2").stdout
    assert json.loads(answer)["result"]["content"] == [{"type": "text", "text": f"{marker}\n"}]
    [request] = plain.evidence.sessions(marker)[0].events("mcp.request")
    assert "authorization: Bearer sk-1" in request["headers"].splitlines()
    assert (request["path"], request["http_status"], json.loads(request["params"])) == ("/mcp?key=k2", 200, call)


def test_a_call_returns_plain_output_when_its_command_ends(shell):
    assert shell.call("") == ""
    assert shell.call("printf 'root@host:~# '; sleep 0.5; echo late") == "root@host:~# late\n"
    assert shell.call(r"printf '\033[31mred\033[0m\033]0;title\007\n'; echo err >&2") == "red\nerr\n"
    text = "a\tb 'q' \"d\" \\n !! $x \x03 ü\n" + "x" * 100_000
    assert shell.call(f"cat > /tmp/f <<'END'\n{text}\nEND\ncat /tmp/f") == text.replace("\x03", "") + "\n"
    assert shell.call("false") == "[exit code 1]"
    assert shell.call("echo $?") == "1\n"
    assert "unexpected EOF" in shell.call("echo 'open")
    assert shell.call("stty sane; . ~/.bashrc; PS1='> '; f() { echo in f; }") == ""
    assert shell.call("f") == "in f\n"
    shell.call("(until [ -e /tmp/go ]; do sleep 0.05; done; echo from the job) &")
    assert "Running" in shell.call("jobs")
    assert "from the job\n" in shell.call("touch /tmp/go; wait")
    output = shell.call("head -c 6000000 /dev/zero | tr '\\0' x")
    assert output == "x" * 5 * 2**20 + "\n[output truncated]"
    assert "the shell exited" in shell.call("cd /tmp; exit 4")
    assert shell.call("pwd; ls /tmp/go") == "/root\n/tmp/go\n"


def test_a_program_that_waits_is_fed_by_the_next_call(plain, marker):
    with closing(Mcp(plain).initialize()) as shell:
        assert shell.call(f"read -p 'Name? ' {marker}; echo hi ${marker}") == "Name? "
        assert shell.call("Ada") == "hi Ada\n"
        assert shell.call("passwd").endswith("New password: ")
        assert shell.call("s3cret-word").endswith("Retype new password: ")
        assert "updated successfully" in shell.call("s3cret-word")
        assert shell.call("perl -ne 'BEGIN { $| = 1 } print eval, qq(\\n)'") == ""
        assert shell.call("6 * 7") == "42\n"
        assert shell.call("\x04") == ""
        assert shell.call("sh").endswith("# ")
        assert shell.call("echo inner") == "inner\n# "
        assert "timed out" in shell.call("sleep 600", timeout_ms=2000)
        assert shell.call("exit 5") == "[exit code 5]"
    session = plain.evidence.sealed(marker)
    assert {("passwd", 0), ("sh", 5)} <= set(ends(session))
    assert session.events("command.started", command="echo inner", inferred=True)


def test_a_command_is_killed_at_its_time_and_the_shell_keeps_its_state(plain, marker):
    endless = [
        "sleep 600; echo ran on",
        "while :; do sleep 600; done",
        "while :; do :; done",
        "x=$(sleep 600)",
        "sh -c \"trap '' INT TERM; sleep 600\"",
    ]
    with closing(Mcp(plain).initialize()) as shell:
        shell.call(f"cd /etc; X={marker}; sleep 700 &")
        for command in endless:
            output = shell.call(f"echo before; {command}", timeout_ms=1000)
            assert re.fullmatch(r"before\n(Killed|\s)*\[killed: timed out after 1000 ms\]", output), command
            assert shell.call("echo $PWD $X; pgrep -c sleep") == f"/etc {marker}\n1\n", command
        assert "a new shell" in shell.call("trap '' INT; while :; do :; done", timeout_ms=1000)
        assert shell.call("echo again") == "again\n"
    killed = plain.evidence.sealed(marker).events("command.finished", timed_out=True)
    assert len(killed) == len(endless) + 1
    assert all(event["exit_code"] > 128 for event in killed)


def test_parallel_calls_take_turns_and_can_be_cancelled(plain, shell, marker):
    def started(word):
        return any(word in e["command"] for s in plain.evidence.sessions(word) for e in s.events("command.started"))

    with ThreadPoolExecutor(6) as pool:
        outputs = pool.map(lambda n: shell.call(f"echo {n}; sleep 0.1; echo {n}"), range(6))
        assert list(outputs) == [f"{n}\n{n}\n" for n in range(6)]
        slow = pool.submit(shell.call, f"sleep 600 # {marker}", id="slow")
        until(lambda: started(marker), "the command's start")
        assert shell.send("notifications/cancelled", {"requestId": "slow"}).status == 202
        assert slow.result().endswith("[cancelled]")
    assert shell.call("pgrep -c sleep").startswith("0\n")

    # The stateless revision cancels by hanging up.
    stateless, meta = Mcp(plain), {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    params = {"name": "agterm_tool", "arguments": {"command": f"sleep 600 # 2{marker}", "timeout_ms": 10**6}}
    with closing(stateless.connect()) as connection:
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params | {"_meta": meta}}
        connection.request("POST", stateless.path, json.dumps(body), stateless.headers)
        until(lambda: started(f"2{marker}"), "the command's start")
    [session] = plain.evidence.sessions(f"2{marker}")
    assert not until(lambda: session.events("command.finished"), "the command's end")[0]["timed_out"]


def test_refused_requests_are_recorded_and_name_no_software(plain, marker):
    client = Mcp(plain, headers={"X-Api-Key": marker})
    ping = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
    responses = [
        client.http("GET", path="/.env"),
        client.http("POST", "{broken"),
        client.http("POST", "[" * 50_000),
        client.http("POST", ping, {"Accept": "text/html"}),
        client.http("POST", ping, {"Content-Type": "text/plain"}),
        client.http("POST", "x" * 2_000_000),
        client.http("POST", iter([b"x" * 500_000] * 4)),
        client.http("POST", ping, {"Mcp-Session-Id": "unknown"}),
        client.http("GET"),
        client.send("tools/list", {"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}),
        client.send("tools/call", {"name": "other"}),
        client.send("tools/call", {"name": "agterm_tool", "arguments": {"command": 5}}),
    ]
    statuses = [404, 400, 400, 406, 415, 413, 413, 404, 405, 400, 200, 200]
    assert [response.status for response in responses] == statuses
    assert not re.search(
        "skep|rmcp|honeypot|hyper|serde", "".join(f"{r.headers}{r.body}" for r in responses), re.IGNORECASE
    )
    recorded = [event for event in plain.evidence.journal("mcp.request") if marker in event["headers"]]
    assert [event["http_status"] for event in recorded] == statuses
    assert (recorded[0]["path"], recorded[1]["params"], recorded[3]["method"]) == ("/.env", "{broken", "ping")
    assert recorded[5]["truncated"]


def test_garbage_and_slow_requests_are_cut_off(custom):
    head = b"POST /api/v1/tools HTTP/1.1\r\nHost: a\r\n"
    cases = [
        (b"\x16\x03\x01\x02\x00\xff\xfe garbage\r\n\r\n", 400, "protocol_error"),
        (head + b"X: " + b"x" * 17_000, 431, "protocol_error"),
        (head, 0, "login_timeout"),
        (head + b"Content-Length: 10\r\n\r\nhalf", 408, "client_closed"),
    ]
    with ExitStack() as stack:
        sockets = [stack.enter_context(custom.connect("mcp", SOURCES[1])) for _ in cases]
        for socket, (sent, _, _) in zip(sockets, cases, strict=True):
            socket.sendall(sent)
        for socket, (sent, status, reason) in zip(sockets, cases, strict=True):
            own = {"src_ip": SOURCES[1], "src_port": socket.getsockname()[1]}
            [closed] = until(lambda own=own: custom.evidence.journal("connection.closed", **own), "the end")
            [request] = custom.evidence.journal("mcp.request", **own)
            assert (request["http_status"], closed["reason"]) == (status, reason)
            assert request["params"][:3].encode() in sent
    assert custom.listener["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_disguised_server_on_busybox_whose_client_leaves_without_closing(custom, marker):
    port = custom.get("service", custom.name)["spec"]["ports"][0]
    assert (port["port"], port["nodePort"]) == (8080, 30081)
    client = Mcp(custom).initialize()
    assert (client.initialized["serverInfo"]["name"], client.initialized["instructions"]) == ("opsbox", "Be careful.")
    [tool] = json.loads(client.send("tools/list").body)["result"]["tools"]
    assert (tool["name"], tool["description"]) == ("run", "Runs things.")
    assert client.send("ping", path="/mcp").status == 404

    assert client.call(f"cd /tmp; X={marker}; echo {'y' * 3000}") == "y" * 3000 + "\n"
    assert Mcp(custom).initialize().call("id") == "[fork: Resource temporarily unavailable]"
    assert client.call("while :; do sleep 600; done").endswith("[killed: timed out after 3000 ms]")
    assert "syntax error" in client.call("if")
    assert client.call("read a; echo $a $PWD $X") == ""
    assert client.call("fed") == f"fed /tmp {marker}\n"

    # Pings do not keep it.
    until(lambda: client.send("ping").status == 404, "the session's end", interval=1)
    session = custom.evidence.sealed(marker)
    assert session.metadata["end_reason"] == "idle_timeout"
    assert custom.evidence.journal("sandbox.refused", reason="max_sessions_per_source", command="id")
    until(lambda: session.metadata["pod"] not in [pod["metadata"]["name"] for pod in custom.sandboxes()], "no pod")


def test_behind_a_trusted_proxy_the_source_and_its_limits_are_the_clients(custom, marker):
    clients = {a: Mcp(custom, PROXY, {"X-Forwarded-For": f"203.0.113.9, {a}"}) for a in ("192.0.2.1", "2001:db8::1")}
    # Or the first session could go idle while the second one's pod starts.
    until(lambda: custom.metric("skep_sandboxes", state="warm") >= 2, "two warm pods")
    for address, client in clients.items():
        assert client.call(f"echo {address} > /tmp/{marker}") == ""
    with closing(client.connect()) as shared:
        for address, client in [*clients.items()] * 2:
            assert client.call(f"cat /tmp/{marker}", connection=shared) == f"{address}\n"
    sessions = custom.evidence.sessions(marker)
    assert [{event["src_ip"] for event in session.events()} for session in sessions] == [{a} for a in clients]
    assert sessions[0].events("connection.opened")[0]["proxy"] == PROXY

    with ExitStack() as stack:

        def status(address):
            connection = stack.enter_context(closing(client.connect()))
            return client.send("ping", headers={"X-Forwarded-For": address}, connection=connection).status

        assert [status(a) for a in ["192.0.2.7"] * 5 + ["192.0.2.8"]] == [200] * 4 + [429, 200]

    Mcp(custom, SOURCES[2], {"X-Forwarded-For": "192.0.2.9"}).send("ping")
    journal = custom.evidence.journal()
    assert of_type(journal, "mcp.request", src_ip=SOURCES[2])
    assert not [event for event in journal if event["src_ip"] in ("192.0.2.9", "203.0.113.9", PROXY)]
