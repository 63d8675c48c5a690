"""The archive, on a real MinIO where the listener may only put. The tests share two Honeypots, and run in order."""

import hashlib
import json
import shutil
import subprocess
from collections import Counter
from urllib.error import HTTPError
from urllib.request import urlopen

import duckdb
import made_up_store
import pytest

from support import SOURCES, apply, kubectl, run, skep, until
from support.bucket import URL, Minio, Way, manual
from support.evidence import lines
from support.reading import ui

MIB = 2**20
ARCHIVE = {"url": URL, "secret": "bucket"}
SPEC = {"ssh": {}, "sandbox": {"warm": 1}}


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")).running() as server:
        yield server


@pytest.fixture(scope="module")
def way(minio, tmp_path_factory):
    with Way(minio, tmp_path_factory.mktemp("way")) as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def pair(module_honeypots, minio, way):
    """Both have one name. The first has no archive yet; the second has a small volume, and goes the long way."""
    first, second = module_honeypots.namespace(), module_honeypots.namespace()
    apply(minio.secret(AWS_ENDPOINT_URL=f"{way.endpoint}\n", **{"ca.crt": way.authority}), namespace=second)
    made = [
        module_honeypots(SPEC, namespace=first, wait=False),
        module_honeypots({**SPEC, "evidence": {"archive": ARCHIVE, "size": "48Mi"}}, namespace=second, wait=False),
    ]
    return [each.wait_ready() for each in made]


def has_seal(minio, session):
    return any(name.endswith(f"/{session.id}/seal.json") for name in minio.names("stores/"))


def caught_up(minio, hp, copy):
    """Waits until a copy of the bucket has the whole journal, and returns the Honeypot's folder in it."""
    evidence = hp.evidence

    def store():
        [folder] = (minio.copy(copy) / "stores" / hp.namespace / hp.name).iterdir()
        joined = {
            path.name: b"".join(map(type(path).read_bytes, sorted(path.iterdir()))) for path in folder.glob("journal/*")
        }
        sealed = all(
            (folder / each.path.relative_to(evidence.path) / "seal.json").exists() for each in evidence.sessions()
        )
        return (
            sealed
            and all(joined.get(path.name) == path.read_bytes() for path in evidence.path.glob("journal/*"))
            and folder
        )

    until(lambda: minio.names(f"stores/{hp.namespace}/"), "the first object")
    return until(store, "the bucket to have everything", interval=1)


def assert_whole_and_once(minio, hp, copy):
    store, volume = caught_up(minio, hp, copy), hp.evidence.path
    for path in [*volume.glob("sessions/*/*/*"), *volume.glob("files/*")]:
        assert (store / path.relative_to(volume)).read_bytes() == path.read_bytes()

    def name(event):
        return event["connection"], event["seq"], event["event_type"]

    wanted = {
        name(e)
        for pattern in ("journal/*", "sessions/*/*/events.jsonl")
        for p in volume.glob(pattern)
        for e in lines(p)
    }
    found = [(path.parts[-3], e) for path in copy.glob(f"events/*/{hp.namespace}_*/*") for e in lines(path)]
    assert Counter(name(event) for _, event in found) == Counter(wanted)
    assert all(folder == f"date={event['time'][:10]}" for folder, event in found)


def test_a_url_that_is_no_bucket_is_refused(pair):
    for url in ["https://minio.test/evidence", "s3://evidence/../a", "evidence"]:
        patch = json.dumps({"spec": {"evidence": {"archive": {**ARCHIVE, "url": url}}}})
        done = run("kubectl", "-n", pair[0].namespace, "patch", "hp", "hp", "--type=merge", "-p", patch, check=False)
        assert "must be s3://BUCKET" in done.stderr


def test_earlier_evidence_is_copied_too_and_nothing_private(pair, minio, tmp_path):
    hp, _ = pair
    assert not hp.condition("Archived")
    hp.ssh("echo root:planted-by-visitor | chpasswd; echo \udcff > /tmp/earlier")
    hp.ssh("uname -a")
    hp.evidence.sealed("uname")
    apply(minio.secret(), namespace=hp.namespace)
    hp.patch({"evidence": {"archive": ARCHIVE}})
    hp.wait("Archived", reason="UpToDate")
    hp.ssh("echo later > /tmp/later")
    hp.evidence.sealed("later")
    assert_whole_and_once(minio, hp, tmp_path)

    private = [
        path for path in (hp.evidence.path / "private").rglob("*") if path.is_file() and path.stat().st_size > 40
    ]
    assert any(b"PRIVATE KEY" in path.read_bytes() for path in private)
    assert hp.evidence.path / "private/credentials.json" in private
    copied = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"PRIVATE KEY" in content or path.read_bytes() in content for content in copied for path in private)
    assert not [name for name in minio.names() if "private" in name]
    assert hp.metric("skep_archive_sessions_total") == 3 and hp.metric("skep_archive_failures_total") == 0
    until(lambda: hp.metric("skep_archive_lag_seconds") == hp.metric("skep_archive_pending_sessions") == 0)
    for attempt in [["ls", "m/evidence/skep/"], ["cat", f"m/evidence/skep/{minio.names()[0]}"]]:
        assert minio.mc(*attempt, user="listener", check=False).returncode != 0


def test_a_bucket_that_is_down_refusing_or_late_and_a_kill_half_way_cost_nothing(pair, minio, way, tmp_path):
    _, hp = pair
    hp.wait("Archived", reason="UpToDate")
    way.is_down = True
    assert hp.ssh("uname -a").stdout.startswith("Linux")
    assert "cannot be reached" in hp.wait("Archived", "False", "BucketUnreachable")["message"]
    minio.mc("admin", "policy", "detach", "m", "listener", "--user", "listener")
    way.is_down = False
    try:
        assert "AccessDenied" in hp.wait("Archived", "False", "BucketRefuses")["message"]
        assert hp.condition("Ready")["status"] == "True" and not has_seal(minio, hp.evidence.sealed("uname"))
        assert hp.metric("skep_archive_pending_sessions") == 1
        assert all(hp.metric(f"skep_archive_{name}") > 0 for name in ("lag_seconds", "failures_total"))
    finally:
        minio.mc("admin", "policy", "attach", "m", "listener", "--user", "listener")

    with way.hold_after(6 * MIB) as holding:
        hp.ssh("head -c 7500000 /dev/urandom > /tmp/large")
        large = hp.evidence.sealed("/tmp/large")
        assert holding.wait(90)
        assert hp.ssh("echo meanwhile").stdout == "meanwhile\n"
        hp.evidence.sealed("meanwhile")
        assert not has_seal(minio, large)
        hp.signal_listener()
        until(lambda: hp.listener["status"]["containerStatuses"][0]["restartCount"] == 1, "the next listener")
    hp.wait_ready()
    assert_whole_and_once(minio, hp, tmp_path)
    hp.wait("Archived", reason="UpToDate")
    assert "s3cret" not in hp.logs() + hp.logs("--previous")


def test_retention_takes_what_is_archived_first_and_records_the_rest(pair, minio, way, tmp_path):
    _, hp = pair
    evidence = hp.evidence
    archived = {str(each.path.relative_to(evidence.path)) for each in evidence.sessions()}
    way.is_down = True
    try:
        for number, source in enumerate(SOURCES[1:8]):
            hp.ssh(f"head -c 6000000 /dev/urandom > /tmp/f # flood{number}", source=source)
            evidence.sealed(f"flood{number}")
        lost = until(lambda: evidence.journal("evidence.unarchived"), "a loss")
    finally:
        way.is_down = False
    order = [event["path"] for event in evidence.journal("evidence.removed") if event["path"].startswith("sessions/")]
    assert set(order[: len(archived)]) == archived and not archived & {event["path"] for event in lost}
    assert lost[0]["path"] == order[len(archived)] and hp.metric("skep_evidence_unarchived_total") >= 1
    caught_up(minio, hp, tmp_path)
    report = json.loads(minio.skep("verify", "--honeypot", f"{hp.namespace}/hp", "-o", "json").stdout)
    assert report["intact"] == len(archived) + len(evidence.sessions())


def test_the_volume_and_the_archive_together_count_each_session_once_and_tail_follows_a_bucket(pair, minio, tmp_path):
    hp, _ = pair
    both = json.loads(
        minio.skep("sessions", "--honeypot", f"{hp.namespace}/hp", "--dir", hp.evidence.path, "-o", "json").stdout
    )
    assert both == json.loads(hp.skep("sessions", "-o", "json").stdout)

    with (tmp_path / "out").open("w") as out:
        argv = ["skep", "tail", "--archive", URL]
        with subprocess.Popen(argv, env=minio.environment, stdout=out, stderr=out) as tail:
            try:
                until(lambda: "Following" in (tmp_path / "out").read_text(), "tail")
                hp.ssh("echo by-the-bucket")
                until(lambda: "echo by-the-bucket" in (tmp_path / "out").read_text(), "the command")
            finally:
                tail.terminate()
    [line] = [line for line in (tmp_path / "out").read_text().splitlines() if "echo by-the-bucket" in line]
    assert f"{hp.namespace}/hp" in line


def test_marks_reach_the_bucket_which_takes_none_itself(pair, minio):
    hp, _ = pair
    session, only = hp.evidence.sealed("by-the-bucket"), ["--honeypot", f"{hp.namespace}/hp"]
    hp.skep("mark", session.id, "--note", "seen in the bucket")

    def notes():
        return [row["note"] for row in json.loads(minio.skep("sessions", *only, session.id, "-o", "json").stdout)]

    until(lambda: notes() == ["seen in the bucket"], "the note to be copied", interval=1)
    refused = skep("mark", "--archive", URL, session.id, "--keep", env=minio.environment, check=False)
    assert refused.returncode == 1 and "is read-only" in refused.stderr


def test_the_evidence_outlives_its_namespace(pair, minio, tmp_path, monkeypatch):
    hp, other = pair
    with hp.paramiko() as stays:
        assert stays.exec_command("echo last words > /tmp/last; cat /tmp/last")[1].read() == b"last words\n"
        ids = {each.id for each in hp.evidence.sessions()}
        kubectl("delete", "namespace", hp.namespace, timeout=240)
    only = ["--honeypot", f"{hp.namespace}/hp"]
    assert json.loads(minio.skep("verify", *only, "-o", "json").stdout) == {
        "intact": len(ids),
        "open": 0,
        "in_log": 0,
        "damaged": [],
    }
    rows = json.loads(minio.skep("sessions", "-o", "json").stdout)
    assert {row["session"] for row in rows if row["namespace"] == hp.namespace} == ids
    assert {(row["namespace"], row["honeypot"]) for row in rows} == {(hp.namespace, "hp"), (other.namespace, "hp")}
    [last] = json.loads(minio.skep("sessions", "--command", "last words", "-o", "json").stdout)
    assert "│ last words" in minio.skep("show", last["session"][:8]).stdout
    assert "last words" in minio.skep("replay", last["session"]).stdout
    minio.skep("files", last["session"], "--fetch", tmp_path / "files")
    assert (tmp_path / "files" / hashlib.sha256(b"last words\n").hexdigest()).read_text() == "last words\n"
    minio.skep("export", *only, "--format", "archive", "--file", tmp_path / "all.tar.gz")
    assert f"{len(ids)} intact, 0 damaged" in skep("verify", "--dir", tmp_path / "all.tar.gz").stdout

    monkeypatch.chdir(tmp_path)
    # It is first read while a sync has brought only a part of a day that the listener calls complete.
    [store] = tmp_path.glob(f"{minio.copy('copy')}/stores/{hp.namespace}/hp/*")
    (store / "progress.json").write_text('{"stamps": {}, "waiting": []}')
    shutil.rmtree(next(store.glob(f"sessions/*/{last['session']}")))
    assert len(json.loads(skep("sessions", "--archive", "copy", "-o", "json").stdout)) == len(rows) - 1
    minio.copy(tmp_path / "whole")
    shutil.copytree(
        tmp_path / "whole" / store.relative_to(tmp_path / "copy") / "sessions", store / "sessions", dirs_exist_ok=True
    )
    assert json.loads(skep("sessions", "--archive", "copy", "-o", "json").stdout) == rows
    top = duckdb.connect(config={"autoinstall_known_extensions": False}).execute(manual("sql")).fetchall()
    assert top[0] == ("uname -a", 2, 2) and ("echo later > /tmp/later", 1, 1) in top


def test_what_was_changed_in_the_bucket_is_named_and_a_strangers_objects_stay_text(pair, minio, tmp_path):
    hp, _ = pair
    seals = [name for name in minio.names(f"stores/{hp.namespace}/") if name.endswith("/seal.json")]
    altered, removed = (f"m/evidence/skep/{name.removesuffix('seal.json')}" for name in seals[:2])
    minio.mc("pipe", f"{altered}transcript.txt", input="nothing happened")
    minio.mc("rm", "--recursive", "--force", removed)
    done = minio.skep("verify", "-o", "json", check=False)
    found = {
        (each["namespace"], each["session"], each["problems"][0]["problem"])
        for each in json.loads(done.stdout)["damaged"]
    }
    assert done.returncode == 1
    assert found == {(hp.namespace, altered[-17:-1], "altered"), (hp.namespace, removed[-17:-1], "missing")}

    # A store that claims to be another Honeypot's, and one of a later format, under names that would reach a terminal.
    forged = made_up_store.create(tmp_path / "stores/n\u202e/\u009b2J/1")
    odd = made_up_store.fill(forged, sessions=3, days=1)
    shutil.rmtree(forged / "journal")
    (forged / "files" / odd.indicators["hashes"][0]).write_text("not what its name says")
    (made_up_store.create(tmp_path / "stores/later/hp/1") / "FORMAT").write_text("2\x1b[2J")
    minio.mc("mirror", "--quiet", tmp_path / "stores", "m/evidence/skep/forged/stores")
    done = minio.skep("sessions", "--limit", "0")
    assert odd.id in done.stdout and f"{hp.namespace}/hp" in done.stdout and "default/demo" not in done.stdout
    assert "later/hp (1)" in done.stderr and "use a newer skep" in done.stderr
    assert not set(done.stdout + done.stderr) & set("\x1b\u009b\u202e")
    done = minio.skep(
        "files", odd.id, "--hash", odd.indicators["hashes"][0], "--fetch", tmp_path / "files", check=False
    )
    assert "does not have that hash" in done.stderr and not list((tmp_path / "files").iterdir())
    with ui("--archive", tmp_path) as url, pytest.raises(HTTPError) as refused:
        urlopen(f"{url}api/files/{odd.indicators['hashes'][0]}")
    assert b"does not have that hash" in refused.value.read()


@pytest.mark.parametrize(
    ("url", "variables", "cause"),
    [
        (URL, {"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        (URL, {"AWS_ACCESS_KEY_ID": ""}, "AWS_ACCESS_KEY_ID"),
        (URL, {"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}, "cannot be reached"),
        ("s3://evidence/skpe", {}, "no evidence under stores/"),
        ("https://minio.test/evidence", {}, "AWS_ENDPOINT_URL"),
    ],
)
def test_a_readers_mistake_is_told_with_its_cause(minio, url, variables, cause):
    done = skep("sessions", "--archive", url, env=minio.environment | variables, check=False)
    assert done.returncode == 1 and cause in done.stderr and url in done.stderr


def test_a_secret_that_is_absent_stops_no_visit_and_a_name_that_comes_again_does_not_clash(honeypots, minio):
    spec = {**SPEC, "evidence": {"archive": ARCHIVE}}
    hp = honeypots(spec)
    assert "absent" in hp.wait("Archived", "False", "SecretUnusable")["message"]
    assert hp.ssh("echo served").stdout == "served\n"
    first = hp.evidence.sealed("served")
    apply(minio.secret(), namespace=hp.namespace)
    kubectl("-n", hp.namespace, "delete", "pod", hp.listener["metadata"]["name"])
    until(lambda: has_seal(minio, first), "the session to be copied", 120)

    kubectl("-n", hp.namespace, "delete", "hp,pvc", "--all", timeout=120)
    again = honeypots(spec, namespace=hp.namespace)
    again.ssh("echo again")
    second = again.evidence.sealed("again")
    until(lambda: has_seal(minio, second), "the second session to be copied")
    only = ["--honeypot", f"{hp.namespace}/hp", "-o", "json"]
    assert [row["session"] for row in json.loads(minio.skep("sessions", *only).stdout)] == [second.id, first.id]
    assert json.loads(minio.skep("verify", *only).stdout)["intact"] == 2
    assert len([name for name in minio.names(f"stores/{hp.namespace}/") if name.endswith("FORMAT")]) == 2
