"""One view of several Honeypots: copies, a cluster, and the page."""

import csv
import io
import json
import os
import random
import shutil
import stat
from collections import Counter
from datetime import UTC, datetime
from urllib.request import urlopen

import made_up_store
import pytest
import stix2
from playwright.sync_api import expect

from support import SOURCES, Evidence, skep, until
from support.reading import background, on_terminal, ui

NAMES = ["paris", "tokyo", "lima"]
FILE = b"the same file\n"


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Each has 40 sessions of bots. One visitor came to the first two."""
    stores = []
    for name in NAMES:
        stores.append(made_up_store.create(tmp_path_factory.mktemp(name)))
        made_up_store.fill(stores[-1], sessions=40, days=2, honeypot=name)
        if name != "lima":
            made = made_up_store.Visit(stores[-1], random.Random(name * 2), datetime.now(UTC), "192.0.2.77", "Go", name)
            made.log_in("root", "Tr4veller ")
            made.run("./travel --to everywhere")
            made.write("/tmp/travel", FILE)
            made.leave()
    return stores


def dirs(*stores):
    return [word for store in stores for word in ("--dir", store)]


def rows(*args):
    return json.loads(skep(*args, "-o", "json").stdout)


def test_a_source_password_file_or_script_is_followed_across_honeypots(stores):
    everything = rows("sessions", *dirs(*stores))
    assert Counter(row["honeypot"] for row in everything) == {"paris": 41, "tokyo": 41, "lima": 40}
    assert [row["started"] for row in everything] == sorted((row["started"] for row in everything), reverse=True)
    both = rows("sessions", *dirs(*stores), "--source", "192.0.2.77")
    assert [(row["namespace"], row["honeypot"], row["script_sessions"]) for row in both] == [
        ("default", "tokyo", 2),
        ("default", "paris", 2),
    ]
    for following in [
        ["--password", "Tr4veller "],
        ["--hash", made_up_store.sha256(FILE)],
        ["--script", both[0]["script"]],
    ]:
        assert rows("sessions", *dirs(*stores), *following) == both
        assert {event["honeypot"] for event in rows("files", *dirs(*stores), *following)} == {"paris", "tokyo"}
    assert rows("sessions", *dirs(*stores), "--password", "Tr4veller") == []

    for command in (["sessions"], ["sessions", "--group"], ["files"]):
        header, first, *_ = skep(*command, *dirs(*stores), "--source", "192.0.2.77").stdout.splitlines()
        assert header.split()[1] == "HONEYPOT" and first.split()[1] in ("default/paris", "default/tokyo")
    assert "HONEYPOT" not in skep("sessions", *dirs(stores[0])).stdout
    assert "to default/tokyo" in skep("show", *dirs(*stores), both[0]["session"][:9]).stdout


def test_exports_hold_all_of_them_once(stores, tmp_path):
    def export(kind, *more):
        return skep("export", "--format", kind, *more).stdout

    twice = shutil.copytree(stores[0], tmp_path / "twice")
    events = export("jsonl", *dirs(*stores, twice)).splitlines()
    assert sorted(events) == sorted(line for store in stores for line in export("jsonl", *dirs(store)).splitlines())
    times = [json.loads(line)["time"] for line in events]
    assert times == sorted(times)
    table = csv.DictReader(io.StringIO(export("csv", *dirs(*stores), "--password", "Tr4veller ")))
    assert {(row["honeypot"], row["src_ip"]) for row in table} == {("paris", "192.0.2.77"), ("tokyo", "192.0.2.77")}
    bundle = stix2.parse(export("stix", *dirs(*stores), "--source", "192.0.2.77"))
    assert len([each for each in bundle.objects if each.type == "identity"]) >= 2

    export("archive", *dirs(*stores, twice), "--file", tmp_path / "all.tar.gz")
    assert rows("sessions", "--archive", tmp_path / "all.tar.gz") == rows("sessions", *dirs(*stores))
    assert rows("verify", *dirs(tmp_path / "all.tar.gz"))["intact"] == 122
    with ui(*dirs(tmp_path / "all.tar.gz")) as url, urlopen(f"{url}api/overview") as overview:
        assert json.load(overview)["connections"] == 122


def test_one_that_cannot_be_read_is_named_and_the_rest_are_shown(stores, tmp_path):
    sources = dirs(stores[0], tmp_path / "absent", stores[2])
    done = skep("sessions", *sources, "-o", "json")
    assert len(json.loads(done.stdout)) == 81 and f"{tmp_path}/absent is left out" in done.stderr
    for command in (["verify"], ["export", "--format", "jsonl"]):
        done = skep(*command, *sources, check=False)
        assert done.returncode == 1 and "absent is left out" in done.stderr and "paris" in done.stdout
    (tmp_path / "all.csv").write_text("the last whole export")
    done = skep("export", "--format", "csv", "--file", tmp_path / "all.csv", *sources, check=False)
    assert done.returncode == 1 and "all.csv.partial" in done.stderr
    assert "paris" in (tmp_path / "all.csv.partial").read_text()
    assert (tmp_path / "all.csv").read_text() == "the last whole export"
    done = skep("sessions", *dirs(tmp_path / "a", tmp_path / "b"), check=False)
    assert done.returncode == 1 and done.stderr.count("is left out") == 2


def test_verify_names_the_honeypot_and_the_copy_of_what_is_damaged(stores, tmp_path):
    copy = shutil.copytree(stores[1], tmp_path / "copy")
    session = Evidence(copy).sessions()[0]
    (session.path / "transcript.txt").write_text("altered")
    report = json.loads(skep("verify", *dirs(*stores, copy), "-o", "json", check=False).stdout)
    assert report["intact"] == 162
    assert [(it["honeypot"], it["session"], it["store"]) for it in report["damaged"]] == [
        ("tokyo", session.id, str(copy))
    ]
    assert "1 intact, 1 damaged" in skep("verify", *dirs(*stores, copy), session.id, check=False).stdout


def test_the_first_indexing_shows_progress_and_the_index_is_the_owners_alone(tmp_path):
    store = made_up_store.create(tmp_path / "store")
    made_up_store.fill(store, sessions=5000, days=5)
    home = {name: value for name, value in os.environ.items() if name not in ("SKEP_INDEX_DIR", "XDG_CACHE_HOME")}
    first, second = (skep("sessions", *dirs(store), env=home | {"HOME": str(tmp_path)}) for _ in range(2))
    assert "Indexing" in first.stderr and "Indexing" not in second.stderr and first.stdout == second.stdout
    [index] = tmp_path.glob(".cache/skep/*.sqlite")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (index.parent, index)] == [0o700, 0o600]
    assert "sessions read" in on_terminal("sessions", *dirs(store), SKEP_INDEX_DIR=str(tmp_path / "other"))


def test_the_page_filters_by_honeypot_and_ranks_exactly(stores, page, tmp_path):
    with ui(*dirs(*stores, tmp_path / "absent")) as url:
        overview = page.request.get(f"{url}api/overview").json()
        opened = [event["src_ip"] for store in stores for event in Evidence(store).journal("connection.opened")]
        assert (overview["connections"], overview["sessions"]) == (122, 122)
        assert [each["count"] for each in overview["sources"]] == [count for _, count in Counter(opened).most_common(8)]

        page.goto(url)
        expect(page.locator("#missing")).to_contain_text("absent is left out")
        page.get_by_label("Honeypot").select_option("default/lima")
        expect(page.locator(".figure", has_text="Connections")).to_contain_text("40")
        page.locator("#to-sessions").click()
        expect(page.locator(".total")).to_have_text("40")
        page.get_by_label("Honeypot").select_option("default/tokyo")
        expect(page.locator(".total")).to_have_text("41")
        expect(page.locator("tbody tr").first).to_contain_text("default/tokyo")
        page.locator("tbody tr a.cover").first.click()
        for link in ["Tr4veller", "Sessions with it"]:
            page.get_by_role("link", name=link).click()
            expect(page.locator("tbody tr")).to_have_count(2)
            expect(page.locator("tbody tr").last).to_contain_text("default/paris")
            page.go_back()


def test_a_clusters_honeypots_are_read_together(hp, honeypots, marker):
    # Its name could be the start of a session's id.
    db = honeypots({"ssh": {}, "sandbox": {"warm": 1}}, name="db")
    ours, theirs, here = f"{hp.namespace}/{hp.name}", f"{db.namespace}/db", ["-n", db.namespace]
    with background("tail", ours, theirs, ready="Following") as output:
        for each in (hp, db):
            each.ssh(f"echo {marker}", password=marker, source=SOURCES[5])
        until(lambda: output().count(f"echo {marker}") == 2, "both commands")
        assert {line.split()[1] for line in output().splitlines() if f"echo {marker}" in line} == {ours, theirs}
    wanted = {(each.namespace, each.name, each.evidence.sealed(marker).id) for each in (hp, db)}

    def found(*source):
        done = skep("sessions", *source, "--password", marker, "-o", "json")
        return {(row["namespace"], row["honeypot"], row["session"]) for row in json.loads(done.stdout)}, done.stderr

    assert found("-A")[0] == found(ours, "db", *here)[0] == wanted
    session = db.evidence.sealed(marker).id
    assert found(ours, "db", session[:6], *here)[0] == {(db.namespace, "db", session)}
    assert marker in skep("show", ours, theirs, session).stdout
    assert f"{theirs}: 1 intact" in skep("verify", ours, theirs, session).stdout

    db.signal_listener("STOP")
    try:
        rest, told = found(ours, theirs, "misspelt", *here, "--image", "lab.local/absent:1")
    finally:
        db.signal_listener("CONT")
    assert rest == {each for each in wanted if each[1] != "db"}
    assert f"{theirs} is left out" in told and "misspelt is left out" in told
    until(lambda: not db.get("pods", "-l", "skep.dev/reads"), "the temporary pod to go")
