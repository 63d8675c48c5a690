"""A visitor cannot write, change or delete a file unseen."""

import hashlib
import os

import pytest

from support import run, until

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def patient(module_honeypots):
    """For commands that take long."""
    limits = {"commandTimeout": "10m", "idleTimeout": "10m"}
    return module_honeypots({"ssh": {}, "limits": limits, "evidence": {"maxSessionSize": "1Gi", "logFormat": "None"}})


def visit(hp, marker, script, timeout=300, **options):
    hp.ssh(f"# {marker}\nset -e\n{script}", timeout=timeout, **options)
    return hp.evidence.sealed(marker, timeout)


def versions(hp, session, path):
    evidence = hp.evidence
    return [evidence.file(event["sha256"]) for event in session.events("file.captured", path=path)]


def final(hp, session, path):
    return hp.evidence.file(session.changes[path]["sha256"])


def test_a_script_that_is_piped_in_run_and_deleted_is_kept(hp, marker):
    script = f"#!/bin/sh\necho {marker}\n"
    done = hp.ssh(f"cat >/tmp/h; chmod +x /tmp/h; /tmp/h; rm /tmp/h # {marker}", input=script)
    session = hp.evidence.sealed(marker)
    assert done.stdout == f"{marker}\n"
    assert versions(hp, session, "/tmp/h") == [script.encode()]
    assert session.events("file.deleted", path="/tmp/h")
    assert session.changes == {}


@pytest.mark.parametrize("path", ["/tmp/same", "/root/new$i/name$i"])
def test_all_of_a_thousand_files_that_are_written_run_and_deleted_are_kept(patient, marker, path):
    script = f"""
        for i in $(seq 1000); do
            f={path}; [ -d ${{f%/*}} ] || mkdir ${{f%/*}}
            echo ": {marker} $i" >$f; sh $f $i; rm $f
        done"""
    session = visit(patient, marker, script)
    evidence = patient.evidence
    kept = [evidence.file(event["sha256"]).decode() for event in session.events("file.captured")]
    assert kept == [f": {marker} {i}\n" for i in range(1, 1001)]
    shell, *others = session.events("process.started")
    runs = [(event["ppid"], event["argv"][2]) for event in others if event["argv"][0] == "sh"]
    assert runs == [(shell["pid"], str(i)) for i in range(1, 1001)]
    assert not session.events("evidence.gap")


@pytest.mark.parametrize(("user", "folder"), [("root", "/tmp/many"), ("bob", "many")])
def test_a_run_of_new_files_and_then_of_deletions_loses_no_version(patient, marker, user, folder):
    script = f"""
        mkdir {folder}; cd {folder}; exec 3>open; echo early >&3
        for ((i = 0; i < 1200; i++)); do echo {marker} $i >$i; done
        mkdir new; exec 4>new/open; rm new/open; echo late >&4; exec 4>&-
        python3 -c 'import os
for i in range(100): os.unlink(str(i))
os.write(3, b"more"); os.unlink("open")
os.close(os.open("again", os.O_CREAT)); os.unlink("100")
with open("101", "w") as file: file.write("second")
for i in range(101, 200): os.unlink(str(i))'
        rm -r $PWD"""
    session = visit(patient, marker, script, user=user)
    kept = {patient.evidence.file(event["sha256"]).decode() for event in session.events("file.captured")}
    assert kept - {""} == {*(f"{marker} {i}\n" for i in range(1200)), "early\nmore", "late\n", "second"}
    assert len(session.events("file.deleted")) == 1205
    assert (session.changes, session.events("evidence.gap")) == ({}, [])


def test_an_image_file_that_was_only_listed_is_compared_as_it_was(hp, marker):
    # The hard link makes the final comparison walk everything.
    script = """
        chmod 600 /etc/issue /etc/motd; rm /etc/motd /etc/issue.net /usr/bin/sh; ln /etc/profile /root/link; rm /root/link
        cat /etc/debian_version >/tmp/same; cat /tmp/same >/etc/debian_version; rm /tmp/same"""
    session = visit(hp, marker, script)
    assert {event["path"] for event in session.events("file.altered", mode="0600")} == {"/etc/issue", "/etc/motd"}
    assert len(session.events("file.altered")) == 2
    assert {path: (it["change"], it["kind"], it["mode"]) for path, it in session.changes.items()} == {
        "/etc/issue": ("modified", "file", "0600"),
        "/etc/motd": ("deleted", "file", "0644"),
        "/etc/profile": ("modified", "file", "0644"),
        "/etc/issue.net": ("deleted", "file", "0644"),
        "/usr/bin/sh": ("deleted", "symlink", "0777"),
    }


def test_content_is_captured_by_whatever_means_it_is_written_and_lost(hp, marker):
    script = """
        cd /tmp
        for i in 1 2 3; do echo $i >overwritten; done
        echo old >replaced; echo new >other; mv other replaced
        exec 3>open; echo early >&3; rm open; echo late >&3; exec 3>&-
        for i in $(seq 500); do echo $i >>appended; done; rm appended
        for mount in /dev/shm /dev /var/tmp; do mkdir -p $mount/a/b/c; echo $mount >$mount/a/b/c/f; rm -r $mount/a; done
        python3 - <<'END'
import mmap, os
with open("mapped", "w+b") as file:
    file.truncate(6)
    mmap.mmap(file.fileno(), 6).write(b"mapped")
os.truncate("mapped", 0)
memory = os.memfd_create("stage", 0)
os.write(memory, b"#!/bin/sh\\n: from memory\\n")
os.execv(f"/proc/self/fd/{memory}", ["stage"])
END"""
    session = visit(hp, marker, script)
    assert versions(hp, session, "/tmp/overwritten") == [b"1\n", b"2\n", b"3\n"]
    assert versions(hp, session, "/tmp/replaced") == [b"old\n", b"new\n"]
    assert versions(hp, session, "/tmp/open") == [b"early\n", b"early\nlate\n"]
    appended = versions(hp, session, "/tmp/appended")
    assert appended[-1].split() == [b"%d" % i for i in range(1, 501)]
    assert len(appended) < 50
    for mount in ["/dev/shm", "/dev", "/var/tmp"]:
        assert versions(hp, session, f"{mount}/a/b/c/f") == [f"{mount}\n".encode()]
    assert versions(hp, session, "/tmp/mapped") == [b"mapped", b""]
    assert versions(hp, session, "/memfd:stage") == [b"#!/bin/sh\n: from memory\n"]


def test_renames_modes_owners_links_and_edits_are_recorded(hp, marker):
    script = """
        echo x >a; mv a b; chown 12:34 b; chmod 4711 b; ln b hard; ln -s /etc/shadow soft
        sed -i s/Debian/Edited/ /etc/issue; echo '192.0.2.1 added' >>/etc/hosts
        cp /bin/true binary; rm /etc/issue.net; mv /usr/share/misc /usr/share/moved; touch /etc/profile"""
    session = visit(hp, marker, script)
    assert session.events("file.renamed", path="/root/a", target="/root/b")
    assert session.events("file.altered", path="/root/b", mode="4711", uid=12, gid=34)
    assert session.events("file.created", path="/root/hard", target="/root/b")
    assert session.events("file.created", path="/root/soft", target="/etc/shadow")
    assert "exec" in session.events("file.captured", path="/root/binary")[0]["file_type"]
    changes = session.changes
    assert "-Debian GNU/Linux" in changes["/etc/issue"]["diff"]
    assert "+Edited GNU/Linux" in changes["/etc/issue"]["diff"]
    assert "+192.0.2.1 added" in changes["/etc/hosts"]["diff"]
    assert {path: change["change"] for path, change in changes.items() if not path.startswith("/usr/share/m")} == {
        **dict.fromkeys(["/root/b", "/root/hard", "/root/soft", "/root/binary"], "added"),
        **dict.fromkeys(["/etc/issue", "/etc/hosts"], "modified"),
        "/etc/issue.net": "deleted",
    }
    assert (changes["/usr/share/misc"]["change"], changes["/usr/share/moved"]["change"]) == ("deleted", "added")


def test_no_trick_hides_a_change_or_stalls_the_witness(patient, marker):
    script = r"""
        cp -p /etc/issue /tmp/times; tr a-z A-Z </tmp/times >/etc/issue; touch -r /tmp/times /etc/issue
        ln /etc/issue.net /root/link; echo through >/root/link; rm /root/link
        echo odd >$'/root/\xff\n\e[2J'
        ln -s / /root/top; ln -s loop /root/loop; ln -s /dev/zero /root/zero; ln -s /skep-guest /root/theirs
        mkfifo /root/fifo; truncate -s 1T /root/sparse
        python3 -c 'import os
for i in range(2000): os.link("/root/sparse", f"/var/tmp/{i}")
for _ in range(3000): os.mkdir("dd"); os.chdir("dd")
open("bottom", "w").write("deep")'
        sleep 600 & kill -9 -1; kill -9 1; kill -STOP 1
        rm -rf /usr/bin /usr/sbin; echo after >/root/last"""
    session = visit(patient, marker, script)
    changes = session.changes
    assert session.metadata["end_reason"] == "client_closed"
    assert final(patient, session, "/etc/issue").startswith(b"DEBIAN")
    assert final(patient, session, "/etc/issue.net") == b"through\n"
    assert [change["path_base64"] for change in changes.values() if "path_base64" in change] == ["L3Jvb3Qv/wobWzJK"]
    for name in ["top", "loop", "zero", "theirs", "fifo"]:
        assert changes[f"/root/{name}"]["sha256"] is None
    (sparse,) = session.events("file.captured", path="/root/sparse")
    assert (sparse["size"], sparse["original_size"], sparse["truncated"]) == (32 * MIB, MIB * MIB, True)
    assert sum(path.startswith("/var/tmp/") for path in changes) == 2000
    assert final(patient, session, "/root" + "/dd" * 3000 + "/bottom") == b"deep"
    assert changes["/usr/bin/find"]["change"] == "deleted"
    assert final(patient, session, "/root/last") == b"after\n"


def test_a_hundred_thousand_files_hide_nothing(patient, marker):
    script = f"""
        mkdir /tmp/many; cd /tmp/many
        for i in $(seq 100000); do : >$i; [ $i != 50000 ] || {{ echo {marker} >needle; rm needle; }}; done"""
    session = visit(patient, marker, script, timeout=900)
    assert versions(patient, session, "/tmp/many/needle") == [f"{marker}\n".encode()]
    assert len(session.changes) == 100_001


def test_an_overflow_of_file_events_is_recorded_and_loses_no_change(patient, marker):
    # Nothing holds fchmod, and the witness is busy hashing meanwhile.
    script = """
        touch /tmp/a /tmp/b; python3 -c 'import os
a, b = os.open("/tmp/a", os.O_RDONLY), os.open("/tmp/b", os.O_RDONLY)
files = [open(f"big{i}", "w") for i in range(40)]
for file in files: file.truncate(1 << 30)
for file in files: file.close()
for _ in range(20000): os.fchmod(a, 0o600); os.fchmod(b, 0o600)
os.symlink("target", "/root/unseen")'"""
    session = visit(patient, marker, script)
    assert session.events("evidence.gap", reason="watch_overflow")
    assert session.changes["/root/unseen"]["target"] == "target"


def test_storage_is_bounded_on_every_path_and_says_what_it_cut(honeypots, marker, tmp_path):
    hp = honeypots({"ssh": {}, "evidence": {"maxFileSize": "1Mi", "maxSessionSize": "4Mi"}})
    evidence, blob = hp.evidence, os.urandom(8 * MIB)
    (tmp_path / "blob").write_bytes(blob)
    options = ["-F/dev/null", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-P", hp.port]
    for name, protocol in [("scp", ["-O"]), ("sftp", [])]:
        target = f"root@{hp.host}:/root/{name}{marker}"
        run("sshpass", "-p", "x", "scp", *protocol, *options, tmp_path / "blob", target)
    hp.ssh(f"cat >/root/cat{marker}", input=blob, text=False)
    for name in ["scp", "sftp", "cat"]:
        session = evidence.sealed(name + marker)
        for record in [*session.events("file.captured"), session.changes[f"/root/{name}{marker}"]]:
            assert (record["size"], record["original_size"], record["truncated"]) == (MIB, 8 * MIB, True)
            assert record["sha256"] == hashlib.sha256(blob[:MIB]).hexdigest()

    hp.ssh(f"for i in $(seq 2000); do printf %08000d $i >/tmp/$i; done; sleep 20 # many{marker}", check=False)
    session = evidence.sealed(f"many{marker}")
    assert session.metadata["end_reason"] == "max_session_size"
    small = [file for file in (evidence.path / "files").iterdir() if file.stat().st_size < MIB]
    assert small
    assert sum(file.stat().st_size for file in [*small, *session.path.iterdir()]) <= 4 * MIB


def test_bait_looks_old_and_only_a_visitors_read_is_reported(honeypots, marker):
    files = [
        {"path": "/root/.aws/credentials", "content": "key\n", "mode": "0600", "alertOnRead": True},
        {"path": "/home/deploy/.pgpass", "content": "password\n", "mode": "0600", "alertOnRead": True},
        {"path": "/srv/notes", "content": "notes\n"},
    ]
    hp = honeypots({"ssh": {}, "sandbox": {"files": files}})
    script = """
        [ "$(find .aws -mtime +19 -perm 600)" = .aws/credentials ]; cat /srv/notes
        echo more >>.aws/credentials; mv .aws/credentials moved"""
    session = visit(hp, marker, script)
    assert versions(hp, session, "/root/moved") == [b"key\nmore\n"]
    assert set(session.changes) == {"/root/.aws/credentials", "/root/moved"}
    assert not session.events("bait.read")

    with hp.paramiko(user="deploy") as client:
        assert client.exec_command(f"ln .pgpass other; cat other # again{marker}")[1].read() == b"password\n"
        (session,) = hp.evidence.sessions(f"again{marker}")
        assert until(lambda: session.events("bait.read"))[0]["path"] == "/home/deploy/.pgpass"
