"""Interactive terminals, and the command lines that are read from them."""

import pytest

from support import Terminal, image, output, until


def commands(session):
    """Each line with its directory, its exit code and whether it was inferred."""
    finished = {event["command_id"]: event for event in session.events("command.finished")}
    return [
        (event["command"], event["cwd"], finished[event["command_id"]]["exit_code"], event.get("inferred", False))
        for event in session.events("command.started")
    ]


def test_lines_are_recorded_as_they_ran_however_they_were_typed(hp, marker):
    with hp.paramiko() as client:
        terminal = Terminal(client)
        assert "Debian GNU/Linux" in terminal.expect()
        for keys in (
            f"cd /tmp; A={marker}\r",
            "echo $A twx\x7fo\r",
            "cho left\x01e\r",
            "cat /etc/hostn\t\r",
            "\x1b[A\r",
            "\r",
        ):
            terminal.type(keys)
        terminal.type("\x1b[200~echo one\rfalse\x1b[201~\r", r"\rone\r\n[^\n]*# $")
        terminal.type("for n in 1 2\r", "> $")
        terminal.type("do echo n$n; done\r")
        terminal.type("read -sp 'Secret: ' s; echo\r", r"\rSecret: $")
        terminal.type("not a command\r")
        terminal.channel.resize_pty(100, 40)
        until(lambda: terminal.channel.recv_ready() or "40 100" in output(client, "stty -F /dev/pts/0 size"))
        assert terminal.leave("exit 9\r") == 9
    assert "\x1b]7" not in terminal.seen

    session = hp.evidence.sealed(marker)
    assert [line for line in commands(session) if not line[0].startswith("stty")] == [
        (f"cd /tmp; A={marker}", "/root", 0, False),
        ("echo $A two", "/tmp", 0, False),
        ("echo left", "/tmp", 0, False),
        ("cat /etc/hostname ", "/tmp", 0, False),
        ("cat /etc/hostname ", "/tmp", 0, False),
        ("echo one", "/tmp", 0, False),
        ("false", "/tmp", 1, False),
        ("for n in 1 2; do echo n$n; done", "/tmp", 0, False),
        ("read -sp 'Secret: ' s; echo", "/tmp", 0, False),
        ("exit 9", "/tmp", 9, False),
    ]
    assert {f"{marker} two", "n2"} <= set(session.transcript.splitlines())
    assert "\x1b" not in session.transcript
    assert session.changes == {}
    frames = [frame for frame in session.recording if frame["channel"] == 1]
    assert "".join(frame["data"] for frame in frames if frame["type"] == "stdout") == terminal.seen
    assert "twx\x7fo" in "".join(frame["data"] for frame in frames if frame["type"] == "stdin")
    assert [(frame["columns"], frame["rows"]) for frame in frames if "rows" in frame] == [(80, 24), (100, 40)]


def test_lines_are_inferred_in_another_shell_and_without_the_hook(hp, marker):
    with hp.paramiko(user=marker) as client:
        terminal = Terminal(client)
        terminal.expect()
        for keys in (
            "sh\r",
            "echo inner\r",
            "exit\r",
            " echo hidden\r",
            "unset PS0 PROMPT_COMMAND\r",
            "ech\t unhooked\r",
        ):
            terminal.type(keys)
        terminal.leave("logout\r")
    assert [(command, inferred) for command, _, _, inferred in commands(hp.evidence.sealed(marker))] == [
        ("sh", False),
        ("echo inner", True),
        ("exit", True),
        ("echo hidden", True),
        ("unset PS0 PROMPT_COMMAND", False),
        ("echo  unhooked", True),
        ("logout", True),
    ]


def test_a_script_sent_all_at_once_keeps_its_lines(hp, marker):
    with hp.paramiko() as client:
        terminal = Terminal(client)
        terminal.type(f"echo {marker}\nsh\necho inner\nexit\n", r"inner\r\n[^\n]*~# $")
        terminal.leave("echo outer\nquit\n")
    lines = [command for command, *_ in commands(hp.evidence.sealed(marker))]
    assert lines == [f"echo {marker}", "sh", "echo inner", "exit", "echo outer", "quit"]


def test_a_script_piped_into_a_shell_is_in_the_transcript(hp, marker):
    assert hp.ssh(None, "-T", user=marker, input="cd /etc\npwd\nquit\necho never\n").stdout.endswith("/etc\n")
    assert {"< cd /etc", "< pwd", "/etc"} <= set(hp.evidence.sealed(marker).transcript.splitlines())


def test_job_control_an_editor_and_end_of_input(hp, marker):
    with hp.paramiko(user=marker) as client:
        terminal = Terminal(client)
        terminal.expect()

        def sleeping():
            return "+" in output(client, "ps -o stat= -C sleep | grep S")

        terminal.type("sleep 100\r", "\n")
        until(sleeping)
        assert "Stopped" in terminal.type("\x1a", r"Stopped.*\n[^\n]*\$ $")
        terminal.type("fg\r", "sleep 100")
        until(sleeping)
        terminal.type("\x03")
        terminal.type("nano note\r", "GNU nano")
        terminal.type("written in nano\x0f", "File Name")
        terminal.type("\r", "Wrote")
        terminal.type("\x18", r"\$ $")
        assert terminal.leave("\x04") == 0
    session = hp.evidence.sealed(marker)
    typed = [(command, code) for command, _, code, _ in commands(session) if not command.startswith("ps ")]
    assert typed == [("sleep 100", 148), ("fg", 130), ("nano note", 0)]
    assert hp.evidence.file(session.changes[f"/home/{marker}/note"]["sha256"]) == b"written in nano\n"


def test_an_absurd_terminal_is_served(hp):
    with hp.paramiko() as client:
        terminal = Terminal(client, 65535, 65535)
        terminal.expect()
        assert "65535 65535" in terminal.type("printf 'x\\e[65535b%.0s' {1..300}; stty size\r")


@pytest.fixture(scope="module")
def busybox(module_honeypots):
    return module_honeypots({"ssh": {}, "sandbox": {"image": image("busybox"), "warm": 1, "hostname": "router"}})


def test_an_image_with_only_busybox_gives_commands_a_terminal_and_sftp(busybox, marker):
    with busybox.paramiko(user=marker) as client:
        assert output(client, "id -un; hostname") == f"{marker}\nrouter\n"
        with client.open_sftp() as sftp, sftp.open("sent", "w") as file:
            file.write("by sftp\n")
        terminal = Terminal(client)
        terminal.expect()
        assert "by sftp" in terminal.type("cat sen\t\r")
        assert terminal.leave("quit\r") == 0
    session = busybox.evidence.sealed(marker)
    assert [(command, inferred) for command, _, _, inferred in commands(session)[1:]] == [
        ("cat sent", True),
        ("quit", True),
    ]
    assert session.events("file.captured", path=f"/home/{marker}/sent", via="sftp")
