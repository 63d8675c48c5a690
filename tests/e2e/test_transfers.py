"""Files that go in and out by SFTP, scp, rsync and a pipe."""

import hashlib
import shlex

import pytest

from support import SOURCES, run, until
from support.transfers import tool


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def tree(tmp_path, blob):
    files = {"kit/blob": blob.read_bytes(), "kit/in side/run.sh": b"#!/bin/sh\necho hi\n", "kit/empty": b""}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o755)
    return files


@pytest.mark.parametrize(("flags", "via"), [("-r", "sftp"), ("-rO", "scp")])
def test_scp_uploads_a_tree(hp, marker, tmp_path, tree, flags, via):
    tool(hp, "scp", flags, tmp_path / "kit", "hp:", user=marker)
    session = hp.evidence.sealed(marker)
    expected = {(f"/home/{marker}/{name}", len(content), sha256(content), "0755") for name, content in tree.items()}
    captured = session.events("file.captured", via=via)
    assert {(event["path"], event["size"], event["sha256"], event["mode"]) for event in captured} == expected
    assert {(path, change["sha256"]) for path, change in session.changes.items() if change["kind"] == "file"} == {
        (path, digest) for path, _, digest, _ in expected
    }
    assert sha256(tree["kit/blob"]) in [frame.get("sha256") for frame in session.recording]
    assert (session.path / "recording.jsonl").stat().st_size < 100_000


@pytest.mark.parametrize(("flags", "via"), [("-q", "sftp"), ("-O", "scp")])
def test_a_download_is_recorded(hp, marker, tmp_path, flags, via):
    tool(hp, "scp", flags, "hp:/bin/bash", tmp_path, user=marker)
    size = (tmp_path / "bash").stat().st_size
    assert size > 10**6
    assert hp.evidence.sealed(marker).events("file.downloaded", path="/bin/bash", size=size, via=via)


def test_sftp_acts_as_the_user_and_a_deleted_upload_is_kept(hp, marker, blob):
    batch = f"put {blob} /tmp/x\nrm /tmp/x\n-put {blob} /etc/denied\n"
    done = tool(hp, "sftp", "-b", "-", "hp:", user=marker, input=batch)
    assert "Permission denied" in done.stderr
    session = hp.evidence.sealed(marker)
    [captured] = session.events("file.captured", via="sftp")
    assert (captured["path"], hp.evidence.file(captured["sha256"])) == ("/tmp/x", blob.read_bytes())
    assert session.events("file.deleted", path="/tmp/x")
    assert session.changes == {}


def test_what_came_of_a_broken_upload_is_kept_and_marked(hp, marker):
    with hp.paramiko(user=marker) as client:
        unfinished = client.open_sftp().open("/tmp/by-sftp", "w", bufsize=0)
        unfinished.write(b"half")
        channel = client.get_transport().open_session()
        channel.exec_command("scp -t /tmp/by-scp")
        channel.sendall(b"C0644 1000 other-name\nfirst half")
        until(lambda: len(channel.in_buffer) == 2, "scp to take the header")
    events = hp.evidence.sealed(marker).events("file.captured", incomplete=True, truncated=True)
    assert {event["path"]: (hp.evidence.file(event["sha256"]), event["original_size"]) for event in events} == {
        "/tmp/by-sftp": (b"half", 4),
        "/tmp/by-scp": (b"first half", 1000),
    }


def test_piped_input_is_captured_whole_and_recorded_by_reference(hp, marker, blob):
    digest = sha256(blob.read_bytes())
    assert hp.ssh("sha256sum", user=marker, input=blob.read_bytes(), text=False).stdout.startswith(digest.encode())
    session = hp.evidence.sealed(marker)
    assert session.events("file.captured", via="stdin", sha256=digest)
    assert (session.path / "recording.jsonl").stat().st_size < 100_000


def test_rsync_ends_and_its_file_is_captured(hp, marker, blob):
    run("rsync", "-e", shlex.join(hp.ssh_argv(user=marker)[:-1]), blob, f"{hp.host}:/tmp/synced")
    assert hp.evidence.sealed(marker).changes["/tmp/synced"]["sha256"] == sha256(blob.read_bytes())


def test_a_returning_visitor_finds_their_file_and_another_source_does_not(honeypots, marker, blob):
    hp = honeypots({"ssh": {}, "limits": {"rejoinWindow": "6s"}})
    tool(hp, "scp", blob, "hp:/tmp/left", user=marker)
    assert hp.ssh("ls /tmp", user=marker).stdout == "left\n"
    assert hp.ssh("ls /tmp", user=marker, source=SOURCES[1]).stdout == ""
    until(lambda: len(hp.evidence.journal("session.closed")) == 2, "the window to pass")
    assert [session.metadata["counts"]["connections"] for session in hp.evidence.sessions()] == [2, 1]
    assert hp.ssh("ls /tmp", user=marker).stdout == ""


def test_a_good_upload_mends_a_capture_that_was_cut_short(hp, marker):
    content = marker.encode() * 1000
    stored = hp.evidence.path / "files" / sha256(content)
    for user in (f"first{marker}", f"second{marker}"):
        hp.ssh("cat >bot", user=user, input=content, text=False)
        session = hp.evidence.sealed(user)
        assert stored.read_bytes() == content
        hp.skep("verify", session.id)
        if user.startswith("first"):
            stored.write_bytes(content[:100])
