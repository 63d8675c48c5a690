"""`logFormat: Cowrie` against real Cowrie, given the same visit."""

import io
import json
import re
import socket

import paramiko
import pytest

from support import VISITOR, Terminal, until
from support.cowrie import running_cowrie
from support.evidence import lines

# They differ between any two servers, so only their form is compared.
FORMS = {
    "timestamp": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z",
    "session": r"[0-9a-f]{12}",
    "uuid": r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "sensor": r".+",
    "src_ip": r"[0-9.]+",
    "dst_ip": r"[0-9.]+",
    "src_port": r"\d+",
    "dst_port": r"\d+",
    "duration_ms": r"\d+",
    "outfile": r"(.*/)?[0-9a-f]{64}",
}
COMPARED = "session.connect client.version client.kex client.fingerprint login.failed login.success client.size"
COMPARED += " command.input session.file_upload session.file_download direct-tcpip.request session.closed"


@pytest.fixture
def cowrie():
    with running_cowrie() as running:
        yield running.port, running.log


def visit(connect, key):
    """Three logins, the last of them with an upload, a forward and a terminal."""
    for refused in [lambda t: t.auth_publickey("root", key), lambda t: t.auth_password("root", "123456")]:
        with paramiko.Transport(connect()) as transport, pytest.raises(paramiko.AuthenticationException):
            transport.start_client()
            refused(transport)
    with paramiko.SSHClient() as client:
        client.set_missing_host_key_policy(paramiko.AutoAddPolicy())
        client.connect(
            "server", username="root", password="pä\\ss", sock=connect(), allow_agent=False, look_for_keys=False
        )
        with client.open_sftp() as sftp:
            sftp.putfo(io.BytesIO(b"uploaded\n"), "/tmp/upload.txt")
        client.get_transport().open_channel("direct-tcpip", ("127.0.0.1", 25), ("127.0.0.1", 4321)).close()
        terminal = Terminal(client, 91, 33)
        terminal.expect()
        terminal.type("echo written > /tmp/written.txt\r")
        terminal.leave()


def comparable(line):
    """The line with each field that must differ replaced by its name, once its form and type are checked."""
    line = dict(line)
    own = {"dst_ip", "dst_port"} if line["eventid"] == "cowrie.direct-tcpip.request" else set()
    for name, form in FORMS.items():
        if name in line and name not in own:
            value = line[name]
            assert re.fullmatch(form, str(value)), (name, line)
            if name == "outfile" or line["eventid"] in ("cowrie.session.connect", "cowrie.session.closed"):
                line["message"] = re.sub(
                    rf"(?<![\w.]){re.escape(str(value))}(?![\w.])", f"<{name[-4:]}>", line["message"]
                )
            line[name] = type(value)
    return line


def test_each_line_has_the_fields_and_values_of_cowries_own(cowrie, honeypots):
    logins = [{"user": "root", "password": "123456", "action": "Refuse"}, {"user": "*", "password": "*"}]
    hp = honeypots({"ssh": {"logins": logins}, "sandbox": {"warm": 1}, "evidence": {"logFormat": "Cowrie"}})
    port, log = cowrie
    key = paramiko.ECDSAKey.generate()
    visit(lambda: socket.create_connection(("127.0.0.1", port), source_address=("127.0.0.2", 0)), key)
    visit(hp.connect, key)
    hp.evidence.sealed("written.txt")

    def ended(read):
        return until(lambda: sum(line["eventid"] == "cowrie.session.closed" for line in read()) == 3 and read())

    theirs = ended(lambda: lines(log))
    ours = ended(lambda: [json.loads(line) for line in hp.logs().splitlines() if line.startswith("{")])
    assert ours[0]["eventid"] == "cowrie.session.connect" and ours[0]["src_ip"] == VISITOR
    exported = hp.skep("export", "--format", "cowrie").stdout.splitlines()
    assert sorted(map(json.loads, exported), key=json.dumps) == sorted(ours, key=json.dumps)

    for line in ours:
        if line["eventid"] == "cowrie.session.closed":
            # Cowrie has dropped this field, which parsers still read.
            assert line.pop("duration") == line["duration_ms"] / 1000
    for line in theirs:
        # Whether Cowrie had the content already: Skep's events do not say.
        line.pop("duplicate", None)
    for name in COMPARED.split():
        expected, actual = ([comparable(x) for x in all if x["eventid"] == f"cowrie.{name}"] for all in (theirs, ours))
        if name == "session.file_download":
            # A real shell also writes its history.
            actual = [line for line in actual if line["destfile"] == "/tmp/written.txt"]
        assert expected and actual == expected, name
