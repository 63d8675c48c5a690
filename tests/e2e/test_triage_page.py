"""The page's lists, counts and marks: on a copy, on a live listener, and once in Firefox."""

import http.client
import json
import os
import random
import re
import signal
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, urlsplit

import made_up_store
import pytest
from playwright.sync_api import expect

from support import Evidence, run, skep, until
from support.firefox import firefox
from support.page import card
from support.reading import FIXTURE, ui

MULTILINE = "echo one\necho\ttwo \n"


class Visitors:
    """Adds made-up visits to a store."""

    def __init__(self, root):
        self.root, self.chance = root, random.Random(2)

    def come(self, *commands, user="root", password="123456", source="192.0.2.1", ago=timedelta(), refused=False):
        visit = made_up_store.Visit(self.root, self.chance, datetime.now(UTC) - ago, source, "SSH-2.0-Go-1")
        (visit.refuse if refused else visit.log_in)(user, password)
        for command in commands:
            visit.run(command)
        visit.leave()
        return visit


def word(number):
    """Scripts that differ only in a number are one."""
    return "".join("abcdefghij"[int(digit)] for digit in str(number))


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Its names are parts of one another, so that a search in place of an exact match finds too much."""
    root = made_up_store.create(tmp_path_factory.mktemp("busy"))
    made_up_store.fill(root, sessions=150, days=3)
    visitors = Visitors(root)
    for number in range(30):
        ago = timedelta(minutes=10, seconds=10 * number)
        visitors.come("uname", password="root", ago=ago)
        visitors.come(user="nobody", password="never", source="192.0.2.10", ago=ago, refused=True)
    visitors.come(MULTILINE, ago=timedelta(minutes=5))
    visitors.come("echo oneecho\ttwo", ago=timedelta(minutes=5))
    with ui("--dir", root) as url:
        yield url


def go(page, url):
    page.goto("about:blank")
    page.goto(url)
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def total(page):
    return page.locator(".heading .total")


def counts(page, selector="main a.count"):
    """Each number that is a link, and where it leads."""
    links = page.locator(selector).evaluate_all("all => all.map((a) => [a.title || a.textContent, a.href])")
    return [(re.findall(r"[\d,]+", text.split("UTC")[-1])[0], href) for text, href in links]


@pytest.mark.parametrize(
    "place",
    ["", "?since=24h", "new", "sources?source=192.0.2.0/24", "logins?user=root&since=2d", "clients", "files?since=5h"],
)
def test_every_count_opens_exactly_what_it_counted(page, busy, place):
    go(page, f"{busy}#/{place}")
    links = counts(page)
    if place in ("", "?since=24h"):
        expect(card(page, "Worth a look")).to_be_visible()
        expect(page.locator(".fresh")).to_be_visible()
        bars = counts(page, ".bars a")
        links = counts(page) + bars[:2] + bars[-2:]
    assert links
    for shown, href in links:
        page.evaluate("href => { document.querySelector('.total')?.remove(); location.href = href; }", href)
        expect(total(page), href).to_have_text(shown)
        page.go_back()
        expect(page.locator("main a.count").first).to_be_visible()


def test_a_credential_opens_its_sessions_or_else_its_attempts(page, busy):
    go(page, f"{busy}#/?since=1h")
    card(page, "Credentials").get_by_role("link", name="root / root").click()
    expect(total(page)).to_have_text("30")
    expect(page.locator("td.login")).to_have_text(["root / root"] * 30)
    page.go_back()
    card(page, "Credentials").get_by_role("link", name="nobody / never").click()
    expect(page.locator("tbody .tag")).to_have_text(["refused"] * 30)
    go(page, f"{busy}#/sources?password=never")
    page.get_by_role("link", name="192.0.2.10").click()
    expect(page.locator("tbody .tag")).to_have_text(["refused"] * 30)


@pytest.mark.parametrize("name", ["sessions", "scripts", "attempts"])
def test_paging_while_visits_arrive_gives_each_row_once_and_says_what_came(page, tmp_path, name):
    visitors = Visitors(made_up_store.create(tmp_path))
    for number in range(120):
        visitors.come(f"echo {word(number)}", ago=timedelta(minutes=number + 1))
    with ui("--dir", tmp_path) as url:
        go(page, f"{url}#/{name}")
        met = []
        for number, shown in enumerate(["1–50", "51–100", "101–120"]):
            expect(page.locator(".pager")).to_contain_text(f"{shown} of 120")
            met += page.locator("tbody tr").evaluate_all("rows => rows.map((row) => row.dataset.key)")
            # One script is new, and one that was shown is no longer among the rarest.
            visitors.come(f"echo {word(number)}")
            visitors.come(f"echo new{word(number)}")
            if number < 2:
                page.get_by_role("link", name="Next").click()
        assert len(met) == len(set(met)) == 120
        page.get_by_role("button", name=f"Show {3 if name == 'scripts' else 6} new").click()
        expect(page.locator(".pager")).to_contain_text(f"1–50 of {123 if name == 'scripts' else 126}")


def test_a_filter_holds_through_a_click_and_a_change_of_period(page, busy):
    go(page, f"{busy}#/scripts?source=198.51.100.1&order=commonest")
    shown = page.locator("tbody a").first.inner_text().rstrip("×")
    page.locator("tbody a").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sessions")
    expect(page.get_by_label("Address or CIDR")).to_have_value("198.51.100.1")
    expect(total(page)).to_have_text(shown)

    go(page, f"{busy}#/sessions?command={quote(MULTILINE)}")
    page.get_by_label("Period").select_option("24h")
    expect(page.get_by_label("From")).to_have_value("24h")
    assert page.evaluate("new URLSearchParams(location.hash.split('?')[1]).get('command')") == MULTILINE
    expect(page.locator("td.fill .ran")).to_have_text([re.compile("one ↵ echo")])


def test_dates_ages_and_ranges_mean_what_they_do_on_the_command_line(page, tmp_path):
    made_up_store.fill(made_up_store.create(tmp_path), sessions=40, days=5)
    days = [(datetime.now(UTC) - timedelta(days=ago)).strftime("%Y-%m-%d") for ago in (3, 1)]

    def listed(*filters):
        rows = json.loads(skep("sessions", "--dir", tmp_path, "-o", "json", *filters).stdout)
        assert 0 < len(rows) < 40
        return str(len(rows))

    with ui("--dir", tmp_path) as url:
        go(page, f"{url}#/sessions")
        page.get_by_label("From").fill(f"{days[0]} 06:00")
        page.get_by_label("Until").fill(days[1])
        page.keyboard.press("Enter")
        expect(total(page)).to_have_text(listed("--since", f"{days[0]} 06:00", "--until", days[1]))
        go(page, f"{url}#/sessions?since=2d")
        expect(total(page)).to_have_text(listed("--since", "2d"))
        go(page, url)
        page.keyboard.type("/203.0.113.0/24\n")
        expect(total(page)).to_have_text(listed("--source", "203.0.113.0/24"))
        assert listed("--search", "203.0.113.0/24") == listed("--source", "203.0.113.0/24")
        go(page, f"{url}#/sessions?since=lately")
        expect(page.get_by_role("alert")).to_contain_text("since: expected an age")
    today = datetime.now(UTC).strftime("%Y-%m-%d")
    found = json.loads(skep("sessions", "--dir", tmp_path, "-o", "json", "--since", "00:00:00").stdout)
    assert all(row["started"] >= today for row in found)


def test_back_returns_to_the_same_row(page, busy):
    go(page, f"{busy}#/sessions")
    row = page.locator("tbody a").nth(40)
    row.scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    row.click()
    expect(card(page, "Timeline")).to_be_visible()
    page.go_back()
    expect(row).to_be_focused()
    assert page.evaluate("scrollY") == top > 0


def test_the_overview_updates_under_the_keys_and_a_paused_server_is_told_of(page, tmp_path):
    visitors = Visitors(made_up_store.create(tmp_path))
    visitors.come("uname", ago=timedelta(minutes=1))
    with ui("--dir", tmp_path) as url:
        go(page, url)
        expect(card(page, "Worth a look")).to_be_visible()
        page.keyboard.press("j")
        focused = page.evaluate("document.activeElement.href")
        visitors.come("nproc; echo 'ssh-rsa A' >> authorized_keys")
        expect(card(page, "Worth a look").locator("li")).to_have_count(2)
        assert page.evaluate("document.activeElement.href") == focused

        page.keyboard.press("s")
        expect(page.locator("tbody tr")).to_have_count(2)
        server = int(run("pgrep", "-P", os.getpid(), "-f", f"skep ui --dir {tmp_path}").stdout)
        os.kill(server, signal.SIGSTOP)
        try:
            expect(page.locator("#notice")).to_contain_text("Not up to date since")
        finally:
            os.kill(server, signal.SIGCONT)
        expect(page.locator("#notice")).to_be_hidden()


def test_a_capture_is_read_as_text_or_as_hex_and_strings_and_a_copy_says_that_it_is_read_only(page, tmp_path):
    visit = made_up_store.Visit(made_up_store.create(tmp_path), random.Random(1), datetime.now(UTC), "192.0.2.1", "c")
    visit.log_in("root", "x")
    visit.write("/tmp/page.html", b"<script>alert(1)</script>\x1b[2J\n" + b"filler\n" * 10_000 + b"the last line\n")
    binary = visit.write("/tmp/blob", bytes(5000) + b"<img src=x onerror=alert(2)>\0")
    visit.leave()
    with ui("--dir", tmp_path) as url:
        go(page, f"{url}#/sessions/{visit.id}")
        expect(card(page, "Triage")).to_contain_text("is read-only")
        expect(page.get_by_label("Reviewed")).to_be_disabled()
        card(page, "Files").get_by_role("link", name="Read").first.click()
        expect(page.get_by_label("Content")).to_contain_text("<script>alert(1)</script>\\x1b[2J")
        page.get_by_role("button", name="Show more").click()
        expect(page.get_by_label("Content")).to_contain_text("the last line")
        page.keyboard.press("f")
        page.get_by_role("link", name=binary[:12]).click()
        expect(page.get_by_label("Content")).to_contain_text("00000ff0: 0000 0000")
        page.get_by_role("link", name="Strings").click()
        expect(page.get_by_label("Content")).to_have_text("<img src=x onerror=alert(2)>")


def test_a_live_listener_is_followed_across_a_restart_and_takes_marks_only_from_the_page(page, honeypots):
    hp = honeypots({"ssh": {}, "sandbox": {"warm": 1}})
    with ui(hp.name, "-n", hp.namespace) as url:
        go(page, f"{url}#/sessions?unreviewed=true")
        hp.ssh("nproc; echo before-it")
        session = hp.evidence.sealed("before-it")
        page.locator("tbody a").click()
        card(page, "Triage").get_by_role("link", name="nproc").click()
        expect(card(page, "Triage")).to_contain_text("ATT&CK T1082")
        expect(page.locator(".timeline li[aria-current]")).to_contain_text("nproc")
        page.get_by_label("Note").fill("")
        page.keyboard.type("ours, <b>says</b> Sam")
        for control in (page.get_by_role("button", name="Save note"), page.get_by_label("Reviewed")):
            with page.expect_response(lambda answer: answer.request.method == "POST"):
                control.click()
        expect(card(page, "Triage").get_by_role("status")).to_have_text("Saved")
        assert page.url.startswith(f"{url}#/sessions/{session.id}")

        def post(**headers):
            connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
            headers = {"Content-Type": "application/json"} | {n.replace("_", "-"): v for n, v in headers.items()}
            connection.request("POST", f"/api/sessions/{session.id}/mark", '{"note": "forged"}', headers)
            return connection.getresponse().status

        foreign = [post(Origin="http://other.test"), post(Origin="http://127.0.0.1:1"), post(Origin="null")]
        assert foreign + [post(Sec_Fetch_Site="same-site"), post(Host="other.test")] == [403] * 5
        assert post(Content_Type="text/plain") == 415

        go(page, f"{url}#/sessions")
        hp.kubectl("delete", "pod", hp.listener["metadata"]["name"])
        hp.wait_ready()
        until(lambda: hp.try_ssh("echo after-it").returncode == 0, "the new listener")
        expect(page.locator("tbody tr").first).to_contain_text("after-it")
        expect(page.locator("#notice")).to_be_hidden()
        page.locator("tbody tr", has_text="reviewed").get_by_role("link").click()
        expect(page.get_by_label("Note")).to_have_value("ours, <b>says</b> Sam")


def test_firefox_shows_each_view_and_saves_a_mark(hp, marker, tmp_path):
    hp.ssh(f"echo {marker} | tee /tmp/note")
    session = hp.evidence.sealed(marker)
    with ui(hp.name, "-n", hp.namespace) as url, firefox(tmp_path) as driver:

        def shows(selector, text):
            script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.innerText).join()"
            until(lambda: text in driver.execute_script(script, [selector]), f"{text!r} in {selector}")

        file = session.changes["/tmp/note"]["sha256"]
        for place, selector, text in [
            ("", ".pair h2", "Worth a look"),
            ("new", ".news h2", "New credentials"),
            ("logins?password=hunter2", "tbody", "hunter2"),
            (f"files/{file}", "pre", marker),
            (f"sessions?search={marker}", "tbody", "tee /tmp/note"),
        ]:
            driver.navigate(f"{url}#/{place}")
            shows(selector, text)
        driver.find_element("css selector", "tbody a").click()
        shows(".screen", marker)
        driver.find_element("css selector", ".mark:enabled input").click()
        shows(".mark", "Saved")
    assert json.loads(hp.skep("sessions", session.id, "-o", "json").stdout)[0]["reviewed"]


def test_evidence_of_the_first_release_is_tagged_and_ranked(page):
    with ui("--dir", FIXTURE) as url:
        go(page, url)
        card(page, "Worth a look").locator("li a").first.click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(Evidence(FIXTURE).sessions("nobody2")[0].id)
        expect(card(page, "Triage")).to_contain_text(re.compile(r"read-bait.*T1552\.001.*/root/\.aws/credentials"))


def test_without_an_index_the_page_still_counts_lists_and_shows(page, monkeypatch):
    monkeypatch.setenv("SKEP_INDEX_DIR", str(FIXTURE / "FORMAT/index"))
    with ui("--dir", FIXTURE) as url:
        go(page, url)
        expect(card(page, "Credentials")).to_contain_text("hunter2")
        page.locator(".figure", has_text="Sessions").get_by_role("link").click()
        page.locator("tbody tr", has_text="read-bait").get_by_role("link").click()
        expect(card(page, "Timeline")).to_contain_text("out-42")
        page.keyboard.press("l")
        expect(page.get_by_role("alert")).to_contain_text("set SKEP_INDEX_DIR")
