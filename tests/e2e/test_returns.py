"""A source that comes back: its one password, and the files that it left."""

import time

import paramiko
import pytest

from support import SOURCES, output, run, until
from support.honeypot import SSH_OPTIONS


@pytest.fixture(scope="module")
def keeper(module_honeypots):
    sandbox = {"remember": "10m", "files": [{"path": "/root/secret", "content": "bait\n", "alertOnRead": True}]}
    return module_honeypots(
        {"ssh": {"onePasswordPerSource": True}, "sandbox": sandbox, "evidence": {"maxSessionSize": "8Mi"}}
    )


def test_an_uploaded_script_runs_over_a_new_connection_and_only_for_its_source(keeper, marker, tmp_path):
    script = tmp_path / marker
    script.write_text("#!/bin/sh\necho ran\n")
    script.chmod(0o755)
    run("sshpass", "-p", "hunter2", "scp", *SSH_OPTIONS, "-P", keeper.port, script, f"root@{keeper.host}:/tmp/")
    assert keeper.ssh(f"/tmp/{marker}").stdout == "ran\n"
    second = keeper.evidence.sealed(marker)
    first = keeper.evidence.sessions(marker)[0]
    assert second.events("sandbox.restored", restored_from=first.id, paths=1, left_out=0)
    assert (second.changes, second.events("file.captured")) == ({}, [])
    assert second.metadata["pod"] != first.metadata["pod"]
    assert keeper.ssh(f"/tmp/{marker}", source=SOURCES[1], check=False).returncode == 127


def test_modes_links_deletions_and_other_users_files_add_up_over_visits_and_a_restart(keeper, marker):
    def visit(command, **login):
        return keeper.ssh(command, source=SOURCES[2], **login).stdout

    visit(
        r"mkdir -p d/e; echo 1 >d/e/f; echo 2 >gone; echo 3 >$'\xff\n'; chmod 2750 d; ln -s d/e l; mkfifo p", user="bob"
    )
    visit("rm -r /etc/motd /var/www ~bob/gone /etc/issue; mkdir /etc/issue; echo more >>secret; ln -s /proc/1 /var/www")
    keeper.signal_listener("TERM")
    until(lambda: keeper.listener["status"]["containerStatuses"][0]["restartCount"], "a new listener")
    until(lambda: keeper.try_ssh("true", source=SOURCES[3]).returncode == 0, "a visit", interval=1)
    script = r"cd ~bob; stat -c '%U %a' d; cat l/f $'\xff\n' ~/secret; ls -d gone /etc/motd; readlink /var/www"
    assert visit(f"{script}; touch /etc/issue/{marker}").split() == ["bob", "2750", "1", "3", "bait", "more", "/proc/1"]
    session = keeper.evidence.sealed(marker)
    assert list(session.changes) == [f"/etc/issue/{marker}"]
    assert session.events("sandbox.restored", left_out=1)
    assert session.events("bait.read", path="/root/secret")


def test_the_files_of_a_session_that_is_still_open_are_there_too(keeper, marker):
    with keeper.paramiko(source=SOURCES[4]) as first:
        output(first, f"mkdir d; echo {marker} >d/a; mv d e; chmod 700 e/a; rm /etc/motd; touch last")
        until(lambda: keeper.evidence.sessions(marker)[0].events("file.captured", path="/root/last"))
        shown = keeper.ssh("ls . /etc/motd; cat e/a; stat -c %a e/a", source=SOURCES[4]).stdout
    assert shown.split() == [".:", "e", "last", "secret", marker, "700"]


def test_an_upload_that_the_box_refused_is_not_put_back(keeper, marker):
    with keeper.paramiko(user="eve", source=SOURCES[1]) as first:
        for path in (f"/etc/cron.d/{marker}", f"/tmp/{marker}"):
            channel = first.get_transport().open_session()
            channel.exec_command(f"scp -t {path}")
            channel.sendall(b"C0644 2 x\nx\n\0")
            until(lambda path=path: any(s.events("file.captured", path=path) for s in keeper.evidence.sessions(marker)))
        done = keeper.ssh(f"stat -c '%U %n' /etc/cron.d/{marker} /tmp/{marker}", source=SOURCES[1], check=False)
    assert done.stdout == f"eve /tmp/{marker}\n"


def test_what_is_put_back_is_bounded_and_a_wrecked_box_still_serves(keeper, marker):
    for name in "abc":
        keeper.ssh(f"head -c 3M /dev/urandom >{name}", source=SOURCES[5])
    assert keeper.ssh(
        "ls; rm /etc/shadow /var/log/wtmp; ln -s /proc/1/mem /etc/shadow", source=SOURCES[5]
    ).stdout.split() == ["a", "b", "secret"]
    assert keeper.ssh(f"echo {marker}", source=SOURCES[5]).stdout == f"{marker}\n"
    assert keeper.evidence.sealed(marker).events("sandbox.restored", left_out=1)


def test_a_source_that_is_late_finds_nothing(honeypots, marker):
    hp = honeypots({"ssh": {}, "sandbox": {"remember": "1s"}})
    hp.ssh(f"touch {marker}")
    sealed = (hp.evidence.sealed(marker).path / "seal.json").stat().st_mtime
    until(lambda: time.time() > sealed + 1.1)
    assert hp.ssh("ls").stdout == ""


def test_only_the_first_password_works_also_after_the_listener_is_killed(keeper):
    def gets_in(password, source=SOURCES[6]):
        return keeper.ssh("true", password=password, source=source, check=False).returncode == 0

    assert [gets_in("first"), gets_in("nonsense"), gets_in("nonsense", SOURCES[7])] == [True, False, True]
    restarts = keeper.listener["status"]["containerStatuses"][0]["restartCount"]
    keeper.signal_listener()
    until(lambda: keeper.listener["status"]["containerStatuses"][0]["restartCount"] > restarts, "a new listener")
    until(lambda: gets_in("nonsense", SOURCES[7]), "a visit", interval=1)
    assert [gets_in("nonsense"), gets_in("first")] == [False, True]


def test_a_wrong_password_takes_as_long_as_on_debian_and_the_methods_are_debians(keeper, marker):
    keeper.paramiko(user=marker).close()
    with paramiko.Transport(keeper.connect()) as transport:
        transport.start_client()
        with pytest.raises(paramiko.BadAuthenticationType) as refusal:
            transport.auth_none(marker)
    assert refusal.value.allowed_types == ["publickey", "password"]
    began = time.monotonic()
    with pytest.raises(paramiko.AuthenticationException):
        keeper.paramiko(user=marker, password="wrong")
    assert time.monotonic() - began > 1.5
