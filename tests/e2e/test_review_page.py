"""The web page, in Chromium."""

import hashlib
import http.client
import random
import re
from datetime import UTC, datetime
from urllib.parse import urlsplit

import made_up_store
import pytest
from playwright.sync_api import expect

from support import Evidence, Terminal, visits
from support.page import card
from support.reading import FIXTURE, schema, ui

MARKUP = "\"'><img src=x onerror=alert(1)><script>alert(2)</script><a href=javascript:alert(3)>\u202e"


@pytest.fixture(scope="module")
def fixture_ui():
    with ui("--dir", FIXTURE) as url:
        yield url


def test_the_novel_session_stands_out_and_the_list_can_be_searched_by_keyboard(page, tmp_path):
    odd = made_up_store.fill(made_up_store.create(tmp_path), sessions=120, days=3)
    with ui("--dir", tmp_path) as url:
        page.goto(url)
        expect(page.locator(".figure dd")).to_have_text(["120", "240", "120", "6", re.compile(r"\d+"), "0"])
        expect(card(page, "Least seen scripts").locator("li").first).to_contain_text(re.compile("needle.*seen once"))
        for title, first in {"Credentials": "root / 123456", "Clients": "SSH-2.0-Go", "Commands": "uname -a"}.items():
            expect(card(page, title).locator("li").first).to_contain_text(first)
        page.get_by_role("link", name="24h").click()
        expect(page.locator(".figure dd").first).to_have_text("39")

        page.keyboard.press("s")
        expect(page.locator("tbody tr")).to_have_count(50)
        page.get_by_role("link", name="Next").click()
        expect(page.locator(".pager")).to_contain_text("51–100 of 120")
        page.keyboard.press("g")
        expect(page.locator("tbody tr")).to_have_count(6)
        page.keyboard.press("s")
        expect(page.locator("tbody tr")).to_have_count(50)
        page.keyboard.type("/NEEDLE\n")
        expect(page.locator("tbody tr")).to_have_count(1)
        page.reload()
        expect(page.locator("tbody tr")).to_have_count(1)
        page.keyboard.type("j\n")
        expect(page.get_by_role("heading", level=1)).to_contain_text(odd.id)


def test_a_session_has_output_diffs_downloads_and_indicators(page, fixture_ui):
    executed, upload = (Evidence(FIXTURE).sessions(word)[0] for word in ["nobody2", "setup.sh"])
    page.goto(fixture_ui)
    page.locator(".figure", has_text="Bait read").get_by_role("link").click()
    page.locator("tbody a").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(executed.id)
    expect(card(page, "Timeline")).to_contain_text(re.compile("out-42.*exit 3", re.DOTALL))
    expect(page.locator(".diff .added").first).to_contain_text("+nobody2")
    page.goto(f"{fixture_ui}#/sessions/{upload.id[:6]}")
    expect(card(page, "Indicators")).to_contain_text("http://files.lab.test/stage2")
    name = hashlib.sha256(visits.SCRIPT).hexdigest()
    with page.expect_download() as download:
        card(page, "Files").get_by_title(name).click()
    assert (download.value.suggested_filename, download.value.path().read_bytes()) == (name, visits.SCRIPT)
    with page.expect_download() as download:
        page.get_by_role("link", name="STIX").click()
    assert name in download.value.path().read_text()


def test_the_replay_seeks_plays_and_can_be_linked_to(page, fixture_ui):
    page.goto(f"{fixture_ui}#/sessions/{Evidence(FIXTURE).sessions('typed-here')[0].id}")
    screen = page.locator(".screen")
    expect(screen.get_by_text("red", exact=True)).to_have_css("color", "rgb(240, 119, 108)")
    page.get_by_label("Position").fill("0")
    expect(screen).not_to_contain_text("typed-here")
    page.keyboard.press("p")
    expect(screen).to_contain_text("red plain")
    page.get_by_role("button", name="echo typed-here").click()
    assert page.url.endswith("?command=1")
    page.reload()
    expect(screen).to_contain_text("echo typed-here")
    expect(screen).not_to_contain_text("plain")


def test_the_theme_follows_the_system_until_it_is_chosen(page, fixture_ui):
    page.emulate_media(color_scheme="dark")
    page.goto(fixture_ui)
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 19, 17)")
    page.keyboard.press("t")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 244, 237)")


def test_empty_and_error_states_say_what_is_the_matter(page, tmp_path):
    with ui("--dir", made_up_store.create(tmp_path)) as url:
        for place, said in {
            "": "No visitors yet",
            "sessions": "No sessions yet",
            "sessions?user=x": "No sessions match",
            "sessions?source=x": "neither an address nor a CIDR",
            "sessions/abc": "no session starts with abc",
            "elsewhere": "leads nowhere",
        }.items():
            page.goto(f"{url}#/{place}")
            expect(page.locator("main")).to_contain_text(said)
    page.keyboard.press("s")
    expect(page.get_by_role("alert")).to_contain_text("skep ui does not answer")


def test_other_hosts_and_sites_are_refused(fixture_ui):
    def ask(path, **headers):
        connection = http.client.HTTPConnection(urlsplit(fixture_ui).netloc, timeout=60)
        connection.request("GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse()

    policy = ask("/").getheader("Content-Security-Policy")
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert ask("/api/sessions", Host="localhost:1").status == 200
    assert ask("/api/sessions", Host="localhost.example.com").status == ask("/", Host="example.com").status == 403
    assert ask("/api/sessions", Sec_Fetch_Site="cross-site").status == 403
    assert ask("/api/files/..%2FFORMAT").status == 400


def full_of_markup(shape, definitions):
    """A value of this schema with markup in every string."""
    if "$ref" in shape:
        return full_of_markup(definitions[shape["$ref"].split("/")[-1]], definitions)
    if choices := shape.get("oneOf") or shape.get("anyOf"):
        return full_of_markup(choices[0], definitions)
    if "const" in shape or "enum" in shape:
        return shape.get("const") or shape["enum"][0]
    if "properties" in shape:
        return {name: full_of_markup(field, definitions) for name, field in shape["properties"].items()}
    if "items" in shape:
        return [full_of_markup(shape["items"], definitions)]
    return MARKUP if "string" in shape["type"] else 1 if "integer" in shape["type"] else True


def test_markup_in_every_field_stays_text(page, tmp_path):
    made = made_up_store.Visit(made_up_store.create(tmp_path), random.Random(1), datetime.now(UTC), "192.0.2.1", MARKUP)
    made.log_in(MARKUP, MARKUP)
    made.run(MARKUP, MARKUP, MARKUP)
    made.write(MARKUP, MARKUP.encode())
    events, changes, metadata = map(schema, ["event", "changes", "metadata"])
    for kind in events["oneOf"]:
        fields = full_of_markup(kind, events["$defs"]) | {"event_type": kind["properties"]["event_type"]["const"]}
        made.event(**fields)
    made.changes += full_of_markup(changes, changes["$defs"])["changes"]
    made.indicators = full_of_markup(metadata["$defs"]["Indicators"], {}) | {"hashes": made.indicators["hashes"]}
    made.metadata["hassh"] = MARKUP
    made.leave()

    with ui("--dir", tmp_path) as url:
        for place in ["", "sessions", "scripts", f"sessions?search={MARKUP}&user={MARKUP}", f"sessions/{made.id}"]:
            page.goto("about:blank")
            page.goto(f"{url}#/{place}")
            expect(page.locator("main")).to_contain_text(MARKUP[:-1] + "\\u{202e}")
            if made.id in place:
                page.get_by_label("Processes and details").check()
                expect(page.locator(".timeline li")).to_have_count(len(made.events) - 2)
            assert page.locator("main :is(script, img[src=x], [onerror], [href^=javascript])").count() == 0
            assert "\u202e" not in page.locator("main").inner_text()


def test_an_open_session_updates_live(page, hp, marker):
    with ui(hp.name, "-n", hp.namespace) as url, hp.paramiko(password=MARKUP) as client:
        terminal = Terminal(client)
        terminal.expect()
        terminal.type(f"echo {marker}\r")
        page.goto(f"{url}#/sessions?command={marker}")
        page.locator("tbody a").click()
        expect(page.locator(".heading .tag")).to_have_text("open")
        terminal.type("echo '<b>'later-$((1+1)) | tee /tmp/later\r")
        expect(page.locator(".timeline pre").last).to_have_text("<b>later-2")
        expect(page.locator(".screen")).to_contain_text("<b>later-2")
        terminal.leave()
        client.close()
        expect(page.locator(".heading .tag")).to_have_text("sealed")
        expect(card(page, "Changes at the end")).to_contain_text("/tmp/later")
        expect(card(page, "Visitor")).to_contain_text(MARKUP[:-1])
