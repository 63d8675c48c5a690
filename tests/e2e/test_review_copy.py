"""The reading commands on copies: the format-1 fixture, which every release must read, and made-up stores."""

import csv
import hashlib
import io
import json
import os
import random
import re
import shutil
import tarfile
import time
from datetime import UTC, datetime, timedelta

import made_up_store
import pytest
import stix2
import stix2validator

from support import Evidence, of_type, run, skep, visits
from support.reading import FIXTURE, check_against_schemas, on_terminal

EVIDENCE = Evidence(FIXTURE)
NOON = datetime(2026, 1, 31, 12, tzinfo=UTC)


def fixture_id(word):
    [session] = EVIDENCE.sessions(word)
    return session.id


def read(command, *args, store=FIXTURE, **options):
    return skep(command, "--dir", store, *args, **options)


def ids(*filters, store=FIXTURE):
    return [each["session"] for each in json.loads(read("sessions", "-o", "json", *filters, store=store).stdout)]


def visit(store, time=NOON, user="root", seed=None):
    made = made_up_store.Visit(store, random.Random(seed or str(time)), time, "2001:db8::7", "SSH-2.0-Go")
    made.log_in(user, "123456")
    return made


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "copy")


@pytest.fixture
def store(tmp_path):
    return made_up_store.create(tmp_path / "store")


def test_the_fixture_opens_whole_and_verifies():
    before = sorted(FIXTURE.rglob("*"))
    check_against_schemas(FIXTURE)
    assert json.loads(read("verify", "-o", "json").stdout) == {"intact": 4, "open": 0, "in_log": 0, "damaged": []}
    assert ids() == [session.id for session in reversed(EVIDENCE.sessions())]
    for session in EVIDENCE.sessions():
        shown = json.loads(read("show", session.id, "-o", "json").stdout)
        assert sorted(item["event_type"] for item in shown["timeline"]) == sorted(
            e["event_type"] for e in session.events()
        )
        assert [change["path"] for change in shown["changes"]] == list(session.changes)
        assert read("replay", session.id).stdout
    assert sorted(FIXTURE.rglob("*")) == before


def test_each_filter_finds_its_sessions():
    executed, terminal, upload, agent = map(fixture_id, ["nobody2", "typed-here", "setup.sh", "by-agent"])
    began = EVIDENCE.sessions("setup.sh")[0].metadata["started"]
    assert ids("--since", began) == [agent, upload]
    assert ids("--until", began) == [terminal, executed]
    assert ids("--source", "10.200.0.3") == [terminal]
    assert len(ids("--source", "10.200.0.0/24")) == 4
    assert ids("--user", "deploy") == ids(upload[:5].upper()) == ids("--search", "files.lab.test") == [upload]
    assert ids("--hash", hashlib.sha256(visits.SCRIPT).hexdigest()[:9]) == [upload]
    assert ids("--protocol", "mcp") == [agent]
    assert ids("--command", "$((6*7))") == ids("--command", "PIPED-script") == [executed]
    assert ids("--command", "6*7", "--user", "admin") == []
    assert ids("--bait") == [executed]
    assert ids("--limit", "1") == [agent]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["show", "--dir", FIXTURE, "0123456789"], "no session starts with 0123456789"),
        (["show", "--dir", FIXTURE, "../private"], "hexadecimal"),
        (["show", "--dir", FIXTURE], "give a session's id"),
        (["sessions", "--dir", FIXTURE, "--source", "example.com"], "neither an address nor a CIDR"),
        (["sessions", "--dir", FIXTURE, "--since", "lately"], "expected an age"),
        (["sessions", "--dir", FIXTURE / "files"], "no FORMAT file"),
        (["sessions", "--dir", FIXTURE / "FORMAT"], "as an archive of evidence"),
        (["sessions", "--dir", FIXTURE / "absent"], "cannot open"),
        (["sessions", "demo", "--context", "absent"], "absent"),
        (["sessions", "demo", "--dir", FIXTURE], 'leave out "demo"'),
        (["sessions", "--dir", FIXTURE, "-n", "demo"], "need a name or -A"),
        (["sessions", "--archive", FIXTURE / "files"], "no evidence under stores/"),
        (["sessions", "s3://bucket"], "--archive URL"),
        (["sessions"], "name a Honeypot"),
        (["export", "--dir", FIXTURE, "--format", "asciicast"], "one session"),
    ],
)
def test_a_mistake_is_told_with_its_cause(args, cause):
    done = skep(*args, check=False)
    assert done.returncode != 0 and cause in done.stderr and done.stdout == ""


def test_a_later_format_and_an_ambiguous_id_are_refused(store):
    for last in "01":
        made = made_up_store.Visit(store, random.Random(last), NOON, "192.0.2.1", "Go")
        made.id = "a" * 15 + last
        made.log_in("root", "")
        made.leave()
    assert "more than one session" in read("show", "aaa", store=store, check=False).stderr
    (store / "FORMAT").write_text("2\n")
    assert 'format "2"' in read("sessions", store=store, check=False).stderr


def test_an_open_session_with_torn_lines_is_read(store):
    made = visit(store)
    made.run("id", "uid=0\n")
    made.save()
    for path in [made.directory / "events.jsonl", made.directory / "recording.jsonl", *store.glob("journal/*")]:
        path.write_text(path.read_text() + '{"time":"2026-01-31T12:00')
    assert re.search(rf"{made.id} .* open ", read("sessions", store=store).stdout)
    assert "│ uid=0" in read("show", made.id, store=store).stdout
    assert len(read("export", "--format", "jsonl", store=store).stdout.splitlines()) == len(made.events)
    assert "1 not sealed yet" in read("verify", store=store).stdout


def test_a_visitors_escape_codes_never_reach_the_terminal(store):
    hostile = "seen\x1b]52;c;aGk=\x07\x1b[6n\x9b2J\u202e\x1bP$q\x1b\\\x1b[?1049h\x1b[?1049l"
    made = visit(store, user=hostile)
    made.run(hostile, hostile, hostile)
    made.write(hostile, b"a")
    made.changes[0]["diff"] = hostile
    made.indicators["urls"] = [hostile]
    made.leave()
    commands = [["sessions"], ["sessions", "-o", "json"], ["files"], ["files", "-o", "json"], ["replay", made.id]]
    commands += [["show", made.id], ["show", made.id, "-o", "json"]]
    commands += [["export", made.id, "--format", each] for each in ["jsonl", "csv", "cowrie", "stix", "asciicast"]]
    for command in commands:
        written = re.sub(r"\x1b\[[0-9;]*[ABCKm]|[\r\n]", "", on_terminal(*command, "--dir", store))
        assert "seen" in written and not re.search("[\0-\x1f\x7f-\x9f\u202e]", written), command


def test_colour_is_for_terminals_that_want_it_and_pipes_are_quiet():
    show = ["show", "--dir", FIXTURE, fixture_id("nobody2")]
    assert "\x1b[31m" in on_terminal(*show)
    assert not re.search(r"\x1b\[[0-9;]*m", on_terminal(*show, NO_COLOR="1"))
    assert "\x1b" not in skep(*show).stdout
    closed = run("bash", "-o", "pipefail", "-c", f"skep export --dir {FIXTURE} --format jsonl | true")
    assert closed.stderr == ""


def test_replay_keeps_colours_and_skips_idle_time(store):
    played = on_terminal("replay", "--dir", FIXTURE, fixture_id("typed-here"), "--speed", "20")
    assert "\x1b[38;5;1mred\x1b[m plain" in played and "\x1b]" not in played
    made = visit(store)
    made.run("echo before")
    made.time += timedelta(hours=1)
    made.run("echo after")
    made.leave()
    began = time.monotonic()
    assert "echo after" in on_terminal("replay", "--dir", store, made.id, "--idle", "100ms", "--speed", "0.1")
    assert time.monotonic() - began >= 1


def test_fetched_files_are_named_by_hash_and_not_executable(copy, tmp_path):
    name = hashlib.sha256(visits.SCRIPT).hexdigest()
    read("files", fixture_id("setup.sh"), "--hash", name[:8], "--fetch", tmp_path / "out")
    [fetched] = (tmp_path / "out").iterdir()
    assert (fetched.name, fetched.read_bytes(), fetched.stat().st_mode & 0o111) == (name, visits.SCRIPT, 0)
    (copy / "files" / name).write_text("other")
    damaged = read("files", "--fetch", tmp_path / "rest", store=copy, check=False)
    assert damaged.returncode == 1 and "does not have that hash" in damaged.stderr
    assert name not in os.listdir(tmp_path / "rest") and os.listdir(tmp_path / "rest")


def test_jsonl_has_every_event_once_in_order_of_time():
    exported = [json.loads(line) for line in read("export", "--format", "jsonl").stdout.splitlines()]
    stored = EVIDENCE.journal() + [event for session in EVIDENCE.sessions() for event in session.events()]
    names = [[(e["connection"], e["seq"], e["event_type"]) for e in events] for events in (exported, stored)]
    assert sorted(names[0]) == sorted(set(names[1]))
    own = [event["time"] for event in exported if event["event_type"].startswith("command")]
    assert own == sorted(own) and exported[0]["event_type"] == "connection.opened"
    assert all("seal" in event for event in of_type(exported, "session.closed"))


def test_no_csv_cell_is_a_formula(store):
    made = visit(store, user="=1+1")
    for command in ["+1", "-1", "@A1", "\t=1", "\r=1", " =1", 'a";=1', "a\n=1"]:
        made.run(command)
    made.leave()
    rows = list(csv.DictReader(io.StringIO(read("export", "--format", "csv", store=store).stdout)))
    assert len(rows) == len(made.events) and "'=1+1" in [row["username"] for row in rows]
    assert not [cell for row in rows for cell in row.values() if re.match(r"\s*[=+@-]", cell)]


def test_stix_is_valid_for_the_oasis_libraries(store):
    empty = read("export", "--format", "stix", store=store).stdout
    made = visit(store)
    made.indicators["urls"] = ["http://example.com/it's\\a b/${arch}/ä%#a#b", "tftp://[2001:db8::1]/x"]
    made.indicators["urls"].append("http://a.test/?u=http://[::1]/")
    made.leave()
    odd, real = read("export", "--format", "stix", store=store).stdout, read("export", "--format", "stix").stdout
    assert "tftp://[2001:db8::1]/x" in odd and "http://a.test/?u=http://%5B::1%5D/" in odd
    for text in [empty, odd, real]:
        stix2.parse(text, allow_custom=False, version="2.1")
        result = stix2validator.validate_string(text, stix2validator.ValidationOptions(version="2.1"))
        assert result.is_valid, [str(error) for error in result.errors]
    objects = stix2.parse(real).objects
    assert {each.pattern for each in objects if each.type == "indicator"} >= {
        "[ipv4-addr:value = '10.200.0.3']",
        "[url:value = 'http://files.lab.test/stage2']",
        "[domain-name:value = 'files.lab.test']",
        f"[file:hashes.'SHA-256' = '{hashlib.sha256(visits.SCRIPT).hexdigest()}']",
    }
    assert stix2.IPv4Address(value="10.200.0.3").id in [each.id for each in objects]


def test_an_asciicast_has_the_screen_and_rising_times():
    header, *events = map(
        json.loads, read("export", fixture_id("typed-here"), "--format", "asciicast").stdout.splitlines()
    )
    assert (header["version"], header["width"], header["height"]) == (2, 100, 24)
    assert [event[0] for event in events] == sorted(event[0] for event in events)
    played = "".join(data for _, kind, data in events if kind == "o")
    assert "typed-here" in played and "\x1b]" not in played


def test_an_archive_of_one_session_opens_again_and_holds_no_other(tmp_path):
    wanted, archive = fixture_id("nobody2"), tmp_path / "one.tar.gz"
    read("export", wanted[:6], "--format", "archive", "--file", archive)
    assert ids(store=archive) == [wanted]
    assert read("show", wanted, store=archive).stdout == read("show", wanted).stdout
    assert "1 intact, 0 damaged" in read("verify", store=archive).stdout
    assert "deploy" not in read("export", "--format", "jsonl", store=archive).stdout
    archive.write_bytes(archive.read_bytes()[:-20])
    assert "as an archive of evidence" in read("sessions", store=archive, check=False).stderr


def test_an_archive_cannot_write_outside_its_own_folder(tmp_path):
    with tarfile.open(tmp_path / "bad.tar", "w") as tar:
        tar.add(FIXTURE / "FORMAT", "FORMAT")
        for name in ["../escaped", str(tmp_path / "escaped"), "files/../../escaped"]:
            tar.addfile(tarfile.TarInfo(name))
    assert read("sessions", "-o", "json", store=tmp_path / "bad.tar", env={**os.environ, "TMPDIR": str(tmp_path)})
    assert os.listdir(tmp_path) == ["bad.tar"]


def test_verify_names_what_was_altered_or_is_missing(copy):
    executed, terminal, upload, agent = (
        Evidence(copy).sessions(w)[0] for w in ["nobody2", "typed-", "setup.sh", "by-ag"]
    )
    script = copy / "files" / hashlib.sha256(visits.SCRIPT).hexdigest()
    (executed.path / "transcript.txt").write_text("nothing happened")
    (executed.path / "notes").touch()
    script.unlink()
    (terminal.path / "seal.json").unlink()
    shutil.rmtree(agent.path)
    done = read("verify", "-o", "json", store=copy, check=False)
    found = {(p["problem"], copy / p["path"]) for each in json.loads(done.stdout)["damaged"] for p in each["problems"]}
    assert done.returncode == 1 and found == {
        ("altered", executed.path / "transcript.txt"),
        ("unexpected", executed.path / "notes"),
        ("missing", script),
        ("missing", terminal.path / "seal.json"),
        ("missing", agent.path),
    }
    assert re.match(
        f"{upload.id}  missing +files/{script.name}\n", read("verify", upload.id, store=copy, check=False).stdout
    )


def test_only_the_log_shows_a_forgery_that_also_mends_the_journal(store, tmp_path):
    for command in ["whoami", "harmless"]:
        shutil.rmtree(store)
        made = visit(made_up_store.create(store))
        made.run(command)
        made.leave()
        shutil.copy(next(store.glob("journal/*")), tmp_path / command)
    read("verify", store=store)
    assert re.search(
        r"altered .*seal.json", read("verify", "--log", tmp_path / "whoami", store=store, check=False).stdout
    )


def test_what_retention_removed_is_not_missing(store):
    made = visit(store)
    made.leave()
    shutil.rmtree(made.directory)
    made.journal(made.event("evidence.removed", reason="expired", path=str(made.directory.relative_to(store)), size=1))
    assert "0 damaged" in read("verify", store=store).stdout


def test_the_index_never_changes_an_answer(store, tmp_path, monkeypatch):
    index = tmp_path / "index"
    monkeypatch.setenv("SKEP_INDEX_DIR", str(index))
    odd = made_up_store.fill(store, sessions=1100, days=2)
    long = visit(store, datetime.now(UTC))
    long.run("x" * 70_000 + " deep-inside")
    long.leave()
    everything = ids(store=store)
    assert len(everything) == 1101 and any(b"needle" in path.read_bytes() for path in index.iterdir())
    assert ids("--command", "deep-inside", store=store) == [long.id]
    groups = json.loads(read("sessions", "--group", "-o", "json", store=store).stdout)
    assert [each["session"] for each in groups[:2]] == [long.id, odd.id] and len(groups) == 2 + len(
        made_up_store.SCRIPTS
    )
    assert len(ids("--script", groups[-1]["script"], store=store)) == groups[-1]["script_sessions"]

    shutil.rmtree(odd.directory)
    everything.remove(odd.id)
    assert ids(store=store) == everything
    assert not any(b"needle" in path.read_bytes() for path in index.iterdir())
    [file] = index.glob("*.sqlite")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert ids(store=store) == ids(store=store) == everything
    shutil.rmtree(index)
    assert ids(store=store) == everything
    shutil.rmtree(index)
    index.touch()
    assert "SKEP_INDEX_DIR" in read("sessions", store=store).stderr
    assert ids(store=store) == everything


def test_the_index_answers_a_search_for_a_refused_password_by_itself_unless_there_were_many(store):
    few, many = visit(store, datetime.now(UTC)), visit(store, datetime.now(UTC) - timedelta(seconds=1))
    few.refuse("root", "only-guess")
    for number in range(400):
        many.refuse("root", f"{'p' * 200}-guess-{number}")
    for each in (few, many):
        each.leave()
    [listed] = json.loads(read("sessions", few.id, "-o", "json", store=store).stdout)
    assert not listed["clipped"]
    (few.directory / "events.jsonl").unlink()
    assert ids("--search", "only-guess", store=store) == [few.id]
    assert ids("--search", "guess-399", store=store) == [many.id]


def test_completions_complete(tmp_path):
    script = (
        'source <(skep completions bash); COMP_WORDS=(skep ex); COMP_CWORD=1; _skep skep ex skep; echo "$COMPREPLY"'
    )
    assert run("bash", "-c", script).stdout == "export\n"
    (tmp_path / "kubectl_complete-skep").symlink_to(shutil.which("skep"))
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert run("kubectl", "__complete", "skep", "export", "--format", "st", env=environment).stdout.startswith("stix\n")
