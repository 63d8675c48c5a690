"""Accounts, and `sudo`, `su`, `passwd` and `crontab`, with the clients and tools that visitors use."""

import json
import os
import re

import pytest

from support import Terminal, output, run
from support.ansible import ansible
from support.mcp import Mcp


def requests(session):
    fields = ("program", "user", "target", "password", "granted")
    return [tuple(event.get(field) for field in fields) for event in session.events("privilege.requested")]


def test_described_users_and_their_bait_are_there_before_the_visitor(server, marker):
    script = (
        f"id deploy; getent passwd deploy guest | cut -d: -f6-; stat -c %U:%G /opt/app/.env ~deploy/.bashrc # {marker}"
    )
    identity, *rest = server.ssh(script, user="guest").stdout.splitlines()
    assert identity.startswith("uid=1500(deploy)")
    assert "(docker)" in identity
    assert rest == ["/srv/deploy:/bin/bash", "/home/guest:/bin/sh", "deploy:docker", "deploy:deploy"]
    assert server.evidence.sealed(marker).changes == {}


@pytest.mark.parametrize("client", ["go-ssh", "lib-ssh"])
def test_a_bots_client_becomes_root_with_its_password_and_all_is_recorded(server, marker, client):
    script = f"id -un; echo pw | sudo -S sh -c 'id -u; nproc; echo $SUDO_USER $HOME >/root/{marker}; exit 7'"
    done = run(client, server.host, server.port, "ubuntu", "pw", script, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, "ubuntu\n0\n12\n", "[sudo] password for ubuntu: ")
    session = server.evidence.sealed(marker)
    assert requests(session) == [("sudo", "ubuntu", "root", "pw", True)]
    assert session.events("process.started", argv=["id", "-u"], uid=0)
    assert server.evidence.file(session.changes[f"/root/{marker}"]["sha256"]) == b"ubuntu /root\n"
    assert list(session.changes) == [f"/root/{marker}"]
    assert 'sudo by ubuntu for root with password "pw": granted' in server.skep("show", session.id).stdout


@pytest.mark.parametrize(
    ("user", "command", "status", "said"),
    [
        ("ubuntu", "sudo id", 1, "a terminal is required to read the password"),
        ("ubuntu", "sudo -n id", 1, "sudo: a password is required\n"),
        (
            "ubuntu",
            "echo no | sudo -S id",
            1,
            "Sorry, try again.\n[sudo] password for ubuntu: \nsudo: no password was provided\nsudo: 1 incorrect",
        ),
        ("ubuntu", "echo no | su -c id", 1, "Password: su: Authentication failure\n"),
        ("ubuntu", "printf 'no\\na\\na\\n' | passwd", 10, "passwd: password unchanged\n"),
        ("ubuntu", "passwd root", 1, "You may not view or modify password information for root."),
        ("ubuntu", "crontab -u root -l", 1, "must be privileged to use -u\n"),
        ("ubuntu", "systemctl stop cron", 1, "Interactive authentication required."),
        ("guest", "echo pw | sudo -S id", 1, "guest is not in the sudoers file.\n"),
        ("guest", "echo pw | su -c id", 1, "su: Authentication failure\n"),
    ],
)
def test_a_refusal_is_worded_as_debians_and_is_an_event(server, marker, user, command, status, said):
    done = server.ssh(f"{command} # {marker}", user=user, password="pw", check=False)
    assert (done.returncode, "uid=" in done.stdout) == (status, False)
    assert said in done.stderr
    assert [granted for *_, granted in requests(server.evidence.sealed(marker))] == [False]


def test_a_user_who_has_not_asked_stays_a_user(server):
    script = """
        cat /etc/shadow /opt/app/.env /proc/1/environ; echo 1 >/proc/sys/vm/nr_hugepages; touch a; chattr +i a
        hostname new; /sbin/iptables -F; dmesg; cp /usr/bin/su su; echo pw | ./su -c id; kill $(pgrep -x cron); id -un; uname -n"""
    done = server.ssh(script, user="ubuntu", password="pw")
    assert done.stdout.split()[0] == "ubuntu"
    assert done.stdout.split()[1] != "new"
    assert len(re.findall("Permission denied|not permitted|: you must be root|su: ", done.stderr)) == 10, done.stderr


def test_sudos_options_environment_and_rules(server):
    script = """
        sudo -l | tail -n1; cd /tmp; X=1 sudo sh -c 'echo $PWD/$X/$USER'; X=1 sudo -E Y=2 sh -c 'echo $X$Y'; sudo -i pwd
        sudo -u guest id -un; echo piped | sudo tee /root/f; sudo nosuch 2>&1; timeout 1 sudo sleep 4321; pgrep -xc sleep
        echo 'guest ALL=(ALL) NOPASSWD: /usr/bin/printenv' | sudo tee /etc/sudoers.d/g >/dev/null
        sudo su guest -c 'sudo X=1 printenv X USER; sudo -n whoami 2>&1'; sudo sh -c 'kill -9 $$'; echo $?"""
    assert server.ssh(script, user="deploy", password="d3ploy").stdout.splitlines() == [
        *("    (ALL) NOPASSWD: ALL", "/tmp//root", "12", "/root", "guest", "piped", "sudo: nosuch: command not found"),
        *("0", "root", "sudo: a password is required", "137"),
    ]


def test_sudo_and_su_in_a_terminal(server, marker):
    with server.paramiko(user=marker, password="s3cret") as client:
        terminal = Terminal(client)
        terminal.expect()
        terminal.type("sudo -i\r", "password for .*: $")
        terminal.type("wrong\r", r"Sorry, try again.\r\n.*: $")
        assert "s3cret" not in terminal.type("s3cret\r", r"root@.*:~# $")
        terminal.type("echo up; sleep 4321\r", "up\r\n(?!.*sleep)")
        terminal.type("\x03")
        assert "24 80\r\n0 /root" in terminal.type("stty size; echo $UID $PWD\r")
        terminal.type("exit 3\r", r"\$ $")
        assert "3\r\nroot\r\n" in terminal.type("echo $?; sudo whoami\r")
        terminal.type("su - deploy\r", "Password: $")
        terminal.type("d3ploy\r", r"deploy@.*\$ $")
        terminal.type("exit\r")
        terminal.type("su\r", "Password: $")
        terminal.type("s3cret\r", "# $")
    session = server.evidence.sealed(marker)
    assert [(password, granted) for *_, password, granted in requests(session)] == [
        *[("wrong", False), ("s3cret", True), (None, True), ("d3ploy", True), ("s3cret", True)]
    ]
    assert session.events("command.started", command="stty size; echo $UID $PWD")
    assert session.events("process.started", argv=["stty", "size"], uid=0)


def test_an_agents_sudo_is_waited_for_and_can_be_typed_to(server):
    client = Mcp(server).initialize()
    assert "late" in client.call("sudo sleep 1; echo late")
    client.call("sudo sh -c 'read word; echo got $word'")
    assert "got this" in client.call("this")
    client.close()


def test_a_new_password_holds_in_the_box_and_logs_in(honeypots, marker):
    hp = honeypots({"ssh": {"logins": [{"user": "ubuntu", "password": "pw"}]}})
    script = f"""
        printf 'pw\\n{marker}\\n{marker}\\n' | passwd; echo '* * * * * true' | crontab -; crontab -l
        echo '61 * * * * true' | crontab -; echo {marker} | su ubuntu -c whoami; crontab -r; crontab -l; true"""
    done = hp.ssh(script, user="ubuntu", password="pw")
    assert done.stdout.splitlines() == ["Changing password for ubuntu.", "* * * * * true", "ubuntu"]
    for said in ["Retype new password: passwd: password updated successfully", "bad minute", "no crontab for ubuntu"]:
        assert said in done.stderr
    session = hp.evidence.sealed(marker)
    assert requests(session)[:2] == [("passwd", "ubuntu", "ubuntu", word, True) for word in ("pw", marker)]
    assert session.changes["/etc/shadow"]["diff"].count("\n+ubuntu:") == 1
    assert session.events("file.captured", path="/var/spool/cron/crontabs/ubuntu")
    assert hp.ssh(f"echo {marker} | sudo -S id -u", user="ubuntu", password=marker).stdout == "0\n"
    assert hp.evidence.journal("login.accepted", password=marker)[0]["planted_by"] == session.id


def test_a_flood_of_tools_and_garbage_blinds_nothing(server, marker):
    script = f"""
import socket, subprocess, time
held = [socket.socket(socket.AF_UNIX) for _ in range(300)]
for number, client in enumerate(held):
    client.connect("\\0/org/freedesktop/systemd1/notify")
    try: socket.send_fds(client, [b"\\0\\0\\1" if number % 2 else b"\\xff" * 99], [0] * (number % 9))
    except OSError: pass
subprocess.run(["touch", "{marker}"])
for client in held: client.close()
subprocess.run("echo pw | sudo -S id -u", shell=True)
held = [socket.socket(socket.AF_UNIX) for _ in range(48)]
for client in held: client.connect("\\0/org/freedesktop/systemd1/notify")
waiting = subprocess.Popen("echo pw | sudo -S id -u", shell=True)
time.sleep(0.3)
for client in held: client.close()
waiting.wait()
"""
    assert server.ssh("python3", input=script, user="ubuntu", password="pw").stdout == "0\n0\n"
    assert server.evidence.sealed(marker).events("process.started", argv=["touch", marker])


def test_ansible_becomes_root_and_edits_a_file(server, marker, tmp_path):
    tasks = [
        {"lineinfile": {"path": "/etc/hosts", "line": f"10.200.0.3 {marker}.test"}},
        {"debug": {"var": "ansible_processor_vcpus"}},
    ]
    (tmp_path / "play.json").write_text(json.dumps([{"hosts": "all", "become": True, "tasks": tasks}]))
    done = ansible("ansible-playbook", server, tmp_path, tmp_path / "play.json")
    assert '"ansible_processor_vcpus": 12' in done.stdout
    session = server.evidence.sealed("BECOME-SUCCESS")
    assert f"+10.200.0.3 {marker}.test" in session.changes["/etc/hosts"]["diff"]
    assert ("sudo", "ubuntu", "root", "pw", True) in requests(session)


def test_git_and_rclone_carry_files_both_ways(honeypots, marker, tmp_path):
    hp = honeypots({"ssh": {}, "limits": {"rejoinWindow": "1m"}})
    with hp.paramiko() as client:
        commit = f"echo {marker} >f; git add f; git -c user.name=a -c user.email=a@a.test commit -qm one"
        output(client, f"git init -q /srv/repo; cd /srv/repo; {commit}")
        settings = {
            **os.environ,
            "HOME": str(tmp_path),
            "GIT_SSH_VARIANT": "ssh",
            "GIT_SSH_COMMAND": " ".join(hp.ssh_argv()[:-1]),
        }
        run("git", "clone", f"{hp.host}:/srv/repo", tmp_path / "clone", env=settings)
        assert (tmp_path / "clone/f").read_text() == f"{marker}\n"
        remote = f":sftp,host={hp.host},port={hp.port},user=root,pass={run('rclone', 'obscure', 'pw').stdout.strip()}:"
        run("rclone", "copy", tmp_path / "clone/f", f"{remote}/tmp/in", env=settings)
        assert run("rclone", "cat", f"{remote}/tmp/in/f", env=settings).stdout == f"{marker}\n"
        assert json.loads(run("rclone", "about", "--json", f"{remote}/", env=settings).stdout)["total"] > 70 * 2**30
