"""The same visits to a Honeypot and to a real OpenSSH server on the same image must give the same results."""

import asyncio
import hashlib
import socket
import subprocess
import threading

import asyncssh
import paramiko
import pytest

from support import OpenSSH, Terminal, output, run, until


@pytest.fixture(scope="module")
def servers(hp, module_honeypots):
    return hp, OpenSSH(module_honeypots.namespace("baseline"))


def same(servers, visit):
    """What `visit` gives on both servers."""
    ours, theirs = map(visit, servers)
    assert ours == theirs
    return ours


@pytest.fixture(scope="module")
def shared(servers, tmp_path_factory):
    """For each server, runs `ssh` as a further channel of one connection."""
    folder = tmp_path_factory.mktemp("control")

    def over(server):
        control = ["-o", f"ControlPath={folder}/{server.name}"]
        master = server.ssh_argv(*control, "-o", "ControlMaster=yes", "-o", "ControlPersist=300")
        subprocess.run([*master, "true"], stdin=subprocess.DEVNULL, timeout=60, check=True)
        return lambda command, *options, **more: server.ssh(command, *control, *options, **{"check": False, **more})

    runners = [over(server) for server in servers]
    yield runners
    for ssh in runners:
        ssh(None, "-O", "exit")


@pytest.mark.parametrize(
    ("command", "options", "given", "expected"),
    [
        ("sleep 2; echo late", [], None, (0, "late\n", "")),
        ("cat; echo after", [], b"half\n", (0, "half\nafter\n", "")),
        ("exec >&-; sleep .3; exit 5", [], None, (5, "", "")),
        ("(sleep .5; echo job) & echo first", [], None, (0, "first\njob\n", "")),
        ("kill -TERM $$", [], None, (255, "", "")),
        ("nosuch", [], None, (127, "", "bash: line 1: nosuch: command not found\n")),
        ("yes | head -n1; echo ${PIPESTATUS[0]}", [], None, (0, "y\n141\n", "")),
        ("tty; echo $0 $USER $HOME $SHELL $PATH $SHLVL; umask; id; ls /proc/self/fd", [], None, None),
        ("grep -E '^Sig(Blk|Ign)' /proc/self/status; [ $$ = $(ps -o sid= $$) ]", [], None, None),
        ("echo e >&2; tty | tr -d 0-9; test -n $SSH_TTY", ["-tt"], None, (0, "e\n/dev/pts/\n", "")),
        ("nosuch", ["-s"], None, None),
    ],
)
def test_a_command(shared, command, options, given, expected):
    def visit(ssh):
        done = ssh(command, *options, input=given, text=False)
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    assert expected in (same(shared, visit), None)


def test_large_input_and_output_at_once(shared, blob):
    def visit(ssh):
        return hashlib.sha256(ssh("cat", input=blob.read_bytes(), text=False).stdout).hexdigest()

    assert same(shared, visit) == hashlib.sha256(blob.read_bytes()).hexdigest()


def test_the_login_environment(shared):
    def visit(ssh):
        names = {line.split("=")[0] for line in ssh("env").stdout.splitlines()}
        return names - {"MOTD_SHOWN"}  # set by PAM, which the reference server's image lacks

    assert {"SSH_CLIENT", "SSH_CONNECTION", "LOGNAME"} <= same(shared, visit)


def test_only_the_locales_variables_are_taken(servers):
    def visit(server):
        return server.ssh("echo $LC_A/$OTHER", "-o", "SetEnv=LC_A=1 OTHER=2").stdout

    assert same(servers, visit) == "1/\n"


def test_fifty_commands_keep_their_streams_and_status(servers):
    def visit(server):
        with server.paramiko() as client:
            streams = (client.exec_command("echo o; echo e >&2; exit 7")[1:] for _ in range(50))
            return [(out.read(), error.read(), out.channel.recv_exit_status()) for out, error in streams]

    assert same(servers, visit) == [(b"o\n", b"e\n", 7)] * 50


def test_a_channel_that_is_stuck_either_way_holds_up_no_other(servers, blob):
    def visit(server):
        with server.paramiko() as client:
            unread = client.exec_command("echo shared >/tmp/pod; seq 2000000")[1]
            until(lambda: len(unread.channel.in_buffer) > 1_900_000, "the window to fill")
            stdin, deaf, _ = client.exec_command("until [ -e /tmp/go ]; do sleep .1; done; sha256sum")
            feeder = threading.Thread(target=lambda: (stdin.write(blob.read_bytes()), stdin.close()))
            feeder.start()
            answers = [output(client, "sleep .5; cat /tmp/pod; touch /tmp/go"), deaf.read().split()[0].decode()]
            feeder.join()
            return [*answers, unread.read().splitlines()[-1]]

    assert same(servers, visit) == ["shared\n", hashlib.sha256(blob.read_bytes()).hexdigest(), b"2000000"]


def test_rekeying_and_compression(servers, blob):
    def visit(server):
        done = server.ssh(
            "tee /dev/stderr | sha256sum", "-C", "-o", "RekeyLimit=1M", input=blob.read_bytes(), text=False
        )
        return done.stdout.split()[0].decode(), len(done.stderr)

    assert same(servers, visit) == (hashlib.sha256(blob.read_bytes()).hexdigest(), 8 * 2**20)


def test_signals_and_many_channels_with_asyncssh(servers):
    async def visit(server):
        async with asyncssh.connect(
            server.host, server.port, username="alice", password="hunter2", known_hosts=None, client_keys=None
        ) as connection:
            many = await asyncio.gather(*(connection.run(f"sleep .2; echo {n}") for n in range(9)))
            crashed = await connection.run("kill -SEGV $$")
            process = await connection.create_process("echo up; exec sleep 20")
            await process.stdout.readline()
            process.send_signal("TERM")
            return [done.stdout for done in many], crashed.exit_signal[0], (await process.wait()).exit_signal[0]

    assert same(servers, lambda server: asyncio.run(visit(server))) == ([f"{n}\n" for n in range(9)], "SEGV", "TERM")


def test_unknown_requests_are_refused_and_the_connection_lives(servers):
    def visit(server):
        with server.paramiko() as client:
            transport = client.get_transport()
            with pytest.raises(paramiko.ChannelException):
                transport.open_channel("unknown@example.com")
            return transport.global_request("unknown@example.com"), output(client, "echo alive")

    assert same(servers, visit) == (None, "alive\n")


def test_a_terminal_shows_the_same_bytes(servers):
    def visit(server):
        with server.paramiko() as client:
            terminal = Terminal(client)
            terminal.expect()
            terminal.type("PS1='$ '\r")
            shown = [
                terminal.type(keys) for keys in ("stty size\r", "false\r", "echo $? $0 $_; echo -n x\r", "ech\t b\r")
            ]
            terminal.channel.resize_pty(100, 40)
            until(lambda: "40 100" in terminal.type("stty size\r"), "the new size")
            return shown, terminal.leave("exit 4\r")

    shown, status = same(servers, visit)
    assert "24 80" in shown[0]
    assert status == 4


def test_the_banner_and_the_order_of_algorithms(servers):
    def offer(server):
        with socket.create_connection((server.host, server.port), timeout=30) as raw:
            raw.sendall(b"SSH-2.0-test\r\n")
            stream = raw.makefile("rb")
            banner = stream.readline()
            packet = paramiko.Message(stream.read(int.from_bytes(stream.read(4)))[18:])
            return banner, [packet.get_list() for _ in range(8)]

    (our_banner, ours), (their_banner, theirs) = map(offer, servers)
    assert our_banner.split(b"+")[0] == their_banner.split(b"+")[0]  # less Debian's patch level
    for our_list, their_list in zip(ours, theirs, strict=True):
        assert [name for name in our_list if name in their_list] == [name for name in their_list if "umac" not in name]


@pytest.mark.parametrize(
    "client",
    [
        "env DROPBEAR_PASSWORD=hunter2 dbclient -yy -p {port} root@{host}",
        "plink -t -batch -no-antispoof -hostkey {key} -pw hunter2 -P {port} root@{host}",
    ],
)
def test_dropbear_and_putty(servers, client, tmp_path):
    def visit(server):
        scanned = run("ssh-keyscan", "-t", "ed25519", "-p", server.port, server.host).stdout
        key = run("ssh-keygen", "-lf", "-", input=scanned).stdout.split()[1]
        argv = client.format(host=server.host, port=server.port, key=key).split()
        done = run("env", f"HOME={tmp_path}", *argv, "echo hello; exit 6", check=False)
        return done.returncode, done.stdout.strip()

    assert same(servers, visit) == (6, "hello")


def test_libssh2_uploads_and_downloads(servers):
    def visit(server):
        curl = ["curl", "-sSk", "-u", "root:hunter2"]
        url = f"{server.host}:{server.port}/tmp/by-curl"
        return run(*curl, "-T", "-", f"sftp://{url}", "--next", *curl[1:], f"sftp://{url}", input="carried\n").stdout

    assert same(servers, visit) == "carried\n"
