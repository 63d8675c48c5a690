"""One visit, as its page, `skep show` and `skep replay` tell it."""

import asyncio
import base64
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx2
import made_up_store
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from playwright.sync_api import expect

from support import Terminal, skep, until
from support.page import card
from support.reading import FIXTURE, background, check_against_schemas, ui


@pytest.fixture
def made(tmp_path):
    visit = made_up_store.Visit(made_up_store.create(tmp_path), random.Random(1), datetime.now(UTC), "192.0.2.1", "Go")
    visit.log_in("root", "123456")
    return visit


@pytest.fixture
def opened(page, made):
    """`opened(query)` goes to the made-up visit's page."""
    with ui("--dir", made.root) as url:

        def go(query=""):
            page.goto("about:blank")
            page.goto(f"{url}#/sessions/{made.id}{query}")
            expect(page.get_by_role("heading", level=1)).to_contain_text(made.id)

        yield go


def read(made, command, *args):
    return skep(command, "--dir", made.root, made.id, *args).stdout


def copied_link(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("navigator.clipboard.writeText('')")
    page.get_by_role("button", name="Copy link").click()
    return until(lambda: page.evaluate("navigator.clipboard.readText()"), "the link to be copied")


def frame(made, channel, kind, command_id=None, **fields):
    fields = {"time": made.tick(), "channel": channel, "command_id": command_id, "type": kind, **fields}
    made.frames.append(made_up_store.line(fields))


def append(made):
    """Adds what is new to an open session's files, which a reader must never find empty."""
    for name, lines in {"events.jsonl": made.events, "recording.jsonl": made.frames}.items():
        path = made.directory / name
        with path.open("a") as file:
            file.writelines(lines[path.read_text().count("\n") :])


def write_many(made, count=500):
    for number in range(count):
        made.write(f"/tmp/kit/part-{number}", b"part %d" % number)


def test_a_copied_link_leads_to_the_moment_that_was_sought(page, made, opened):
    for word in ["first", "second", "third"]:
        made.run(f"say {word}", f"{word} said\n")
        made.time += timedelta(minutes=1)
    made.leave()
    screen, slider = page.locator(".screen"), page.get_by_label("Position")
    opened()
    # Pauses are skipped again on the linked page, which must not move the place.
    page.get_by_label("Skip pauses").uncheck()
    slider.fill("90000")
    link = copied_link(page)
    page.goto("about:blank")
    page.goto(link)
    expect(screen).to_contain_text("second said")
    expect(screen).not_to_contain_text("third")

    slider.fill("0")
    page.keyboard.press("ArrowRight")
    position = slider.input_value()
    page.reload()
    expect(slider).to_have_value(position)
    expect(screen).to_contain_text("first said")


def test_a_button_says_copied_for_its_whole_time_while_the_visit_goes_on(page, made, opened):
    made.run("uname")
    made.save()
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    opened()
    assert made.id in copied_link(page)
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    made.run("whoami")
    append(made)
    page.clock.run_for(1000)
    expect(card(page, "Timeline")).to_contain_text("whoami")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    page.clock.run_for(1000)
    expect(page.get_by_role("button", name="Copy link")).to_be_visible()


def test_commands_and_indicators_are_in_view_after_500_files(page, made, opened):
    made.run("tar xf kit.tar")
    write_many(made)
    made.event("network.attempted", kind="tcp", target="pool.test:3333", count=1)
    made.run("sh /tmp/kit/start", "started\n")
    made.indicators["urls"] = ["http://pool.test/config"]
    made.leave()
    opened()
    timeline, command = card(page, "Timeline"), page.get_by_role("button", name="sh /tmp/kit/start")
    expect(card(page, "Indicators").get_by_text("http://pool.test/config")).to_be_in_viewport()
    assert command.bounding_box()["y"] < 1000
    assert page.evaluate("document.documentElement.scrollHeight") < 2500
    expect(timeline).to_contain_text("pool.test:3333")

    timeline.get_by_role("button", name="500 files").click()
    expect(timeline.get_by_text("/tmp/kit/part-7", exact=True)).to_be_visible()
    timeline.get_by_role("button", name="Commands").click()
    expect(timeline.locator("li")).to_have_count(2)
    page.reload()
    expect(timeline.locator("li")).to_have_count(2)

    shown = read(made, "show")
    assert len(shown.splitlines()) < 60 and shown.count("and 495 more") == 3
    assert all(text in shown for text in ["sh /tmp/kit/start", "pool.test:3333", "http://pool.test/config"])
    assert read(made, "show", "--full").count("/tmp/kit/part-") == 1000
    only = read(made, "show", "--kind", "file,network")
    assert only.count("/tmp/kit/part-") == 500 and "pool.test:3333" in only and "kit/start" not in only


def test_a_link_to_an_event_unfolds_it_and_scrolls_to_it(page, made, opened):
    write_many(made)
    folded = json.loads(made.events[-20])
    for number in range(320):
        made.run(f"echo {number}")
    ended = json.loads(made.events[-1])
    hidden = made.event("process.started", pid=9, ppid=1, uid=0, executable="/bin/miner", argv=["miner"])
    made.leave()
    current = page.locator(".timeline li[aria-current]")
    for event, text in [(folded, "/tmp/kit/part-480"), (ended, "echo 319"), (hidden, "miner")]:
        opened(f"?event={event['connection']}-{event['seq']}")
        expect(current).to_contain_text(text)
        expect(current).to_be_in_viewport()
    page.locator(".timeline li", has_text="echo 318").get_by_role("link").click()
    page.reload()
    expect(current).to_contain_text("echo 318")
    opened("?event=none")
    expect(page.get_by_text("an event that this session does not have")).to_be_in_viewport()


def test_what_the_reader_opened_outlasts_updates(page, made, opened):
    def request(number):
        fields = {"method": "GET", "headers": f"x-number: {number}", "status": 200, "answered_by": "default"}
        made.event("http.requested", url=f"http://a.test/{number}", response_size=0, target="a.test:80", **fields)

    made.event("command.started", command_id=1, command="work", cwd="/root", channel=1)
    frame(made, 1, "stdout", 1, data="".join(f"line {number}\n" for number in range(200)))
    write_many(made, 20)
    request(0)
    made.save()
    opened()
    timeline, output = card(page, "Timeline"), page.locator("pre.output")
    page.get_by_role("button", name="Show all 200 lines").click()
    output.evaluate("output => output.scrollTop = 300")
    timeline.get_by_role("button", name="20 files").click()
    card(page, "Files").get_by_role("button", name="Show more").click()
    timeline.get_by_text("Headers").click()
    focused = card(page, "Files").get_by_role("link", name="Sessions with it").nth(15)
    focused.focus()

    # The requests become so many that they fold.
    frame(made, 1, "stdout", 1, data="a further line\n")
    made.write("/tmp/late", b"late")
    for number in range(1, 12):
        request(number)
    append(made)
    expect(timeline.get_by_role("button", name="12 events")).to_be_visible()
    expect(output).to_contain_text("a further line")
    assert output.evaluate("output => output.scrollTop") == 300
    expect(timeline.get_by_text("x-number: 0")).to_be_visible()
    expect(timeline.locator("li.folded", has_text="/tmp/late")).to_be_visible()
    expect(card(page, "Files").locator("li")).to_have_count(21)
    expect(focused).to_be_focused()


@pytest.mark.parametrize("terminal", [{}, {"columns": 80, "rows": 24}], ids=["pipes", "terminal"])
def test_text_around_binary_is_shown(page, made, opened, terminal):
    printed = b"text before\r\n" + b"\0\xff\x01\x1b(0\x02\x03" * 100 + b"text after\r\n"
    made.event("command.started", command_id=1, command="cat mixed", cwd="/root", channel=1)
    frame(made, 1, "open", program="exec", **terminal)
    frame(made, 1, "stdout", 1, data_base64=base64.b64encode(printed).decode())
    made.leave()
    expected = re.compile(r"text before\W+800 B of binary data\W+text after")
    opened()
    expect(page.locator("pre.output")).to_have_text(expected)
    assert expected.search(read(made, "show")) and expected.search(read(made, "replay"))


LEFT_BEHIND = {
    "charset": "\x1b(0",
    "shift": "\x1b)0\x0e",
    "margins": "\x1b[1;2r",
    "origin": "\x1b[2;3r\x1b[?6h",
    "alternate screen": "\x1b[?1049h",
    "older alternate screen": "\x1b[?1047h",
    "no wrap": "\x1b[?7l",
    "insert": "\x1b[4h",
    "tabs": "\x1b[3g",
    "cursor": "\x1b[H",
    "colours": "\x1b[30;40m",
    "open string": "\x1b]0;",
    "open sequence": "\x1b[3",
}
LATER = "xxxxx\rlater\tline\r\n" + "long " * 24 + "end\r\n"


@pytest.mark.parametrize("in_shell", [False, True], ids=["commands", "shell"])
@pytest.mark.parametrize("codes", LEFT_BEHIND.values(), ids=LEFT_BEHIND)
def test_what_a_command_sets_in_the_terminal_ends_with_it(made, codes, in_shell):
    if in_shell:
        frame(made, 1, "open", program="shell", columns=100, rows=24)
        for command_id, data in [(None, "$ one\r\n"), (1, f"earlier\r\n{codes}"), (None, "$ two\r\n"), (2, LATER)]:
            frame(made, 1, "stdout", command_id, data=data)
    else:
        made.run("one", f"earlier\n{codes}")
        made.run("two", LATER)
    made.leave()
    wanted = ["$ one", "earlier", "$ two", "later   line", ("long " * 20).strip(), "long " * 4 + "end"]
    assert read(made, "replay").splitlines() == wanted
    cast = [json.loads(line) for line in read(made, "export", "--format", "asciicast").splitlines()[1:]]
    assert "\x1b[Klater   line" in "".join(text for _, _, text in cast)


def test_channels_that_run_at_once_each_keep_their_own_state(made):
    frame(made, 1, "open", program="shell", columns=8, rows=24)
    frame(made, 2, "open", program="exec")
    frame(made, 1, "stdout", 1, data="\x1b(0qq\r\n\x1b[")
    frame(made, 2, "stdout", 2, data="plain and wider than eight\n")
    frame(made, 1, "resize", columns=80, rows=24)
    frame(made, 1, "stdout", 1, data="mqq\r\n")
    frame(made, 1, "stdout", 1, data="\x1b(B\x1b[?1049hleft on the alternate screen")
    frame(made, 2, "stdout", 2, data="last\n")
    made.leave()
    wanted = ["──", "plain and wider than eight", "──", "left on the alternate screen", "last"]
    assert read(made, "replay").splitlines() == wanted


def test_a_large_terminal_is_readable_and_a_resize_moves_no_control(page, made, opened):
    frame(made, 1, "open", program="shell", columns=80, rows=10)
    frame(made, 1, "stdout", data="small\r\n")
    frame(made, 1, "resize", columns=230, rows=60)
    frame(made, 1, "stdout", data="".join(f"{number:.<225}edge\r\n" for number in range(70)) + "prompt$ ")
    made.leave()
    opened()
    screen, slider = page.locator(".screen"), page.get_by_label("Position")
    expect(screen.get_by_text("prompt$")).to_be_in_viewport()
    assert float(screen.evaluate("screen => getComputedStyle(screen).fontSize").removesuffix("px")) >= 11
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    place = slider.bounding_box()
    slider.fill("0")
    expect(screen).not_to_contain_text("edge")
    assert slider.bounding_box() == place


def test_an_mcp_call_of_the_first_release_is_one_row():
    shown = skep("show", "--dir", FIXTURE, "35e7739842dc5df3").stdout
    assert "User agent: Python-urllib/3.11" in shown and shown.count("echo by-agent") == 1
    assert not re.search("connect|leave|joined", shown)


@pytest.fixture(scope="module")
def live(module_honeypots):
    note = {"name": "note", "description": "Takes a note.", "run": "echo noted"}
    return module_honeypots({"ssh": {}, "mcp": {"tools": [note]}, "evidence": {"maxFileSize": "1Mi"}})


def test_an_mcp_visit_has_its_user_agent_its_credentials_and_a_row_for_each_call(page, live, marker):
    async def visit():
        headers = {"User-Agent": "prober/2.5", "Authorization": "Bearer sk-stolen", "X-Api-Key": "key-guessed"}
        async with httpx2.AsyncClient(headers=headers | {"Connection": "close"}, timeout=90) as http:
            transport = streamable_http_client(f"{live.mcp_url}?token=in%20query", http_client=http)
            async with Client(transport, mode="legacy") as client:
                await client.list_tools()
                for command in [f"echo {marker}", "id", "pwd"]:
                    await client.call_tool("agterm_tool", {"command": command})
                await client.call_tool("note", {})

    # The browser's driver has this thread's event loop.
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, visit()).result()
    session = live.evidence.sealed(marker)
    facts = ["prober/2.5", "authorization: Bearer sk-stolen", "x-api-key: key-guessed", "?token=in query"]
    labels = ["client", "mcp", "mcp", *["command"] * 4, "session"]
    with ui(live.name, "-n", live.namespace) as url:
        page.goto(f"{url}#/sessions/{session.id}")
        for fact in facts:
            expect(card(page, "Visitor")).to_contain_text(fact)
        expect(page.locator(".timeline .label")).to_have_text(labels)
        last = page.locator(".timeline li.command").last
        expect(last).to_contain_text("for note")
        last.get_by_text("Headers").click()
        expect(last.get_by_text("sk-stolen")).to_be_visible()
    shown = live.skep("show", session.id).stdout
    assert all(fact in shown for fact in facts)
    rows = re.findall(r"^\d\d:\d\d:\d\d  (\S+)", shown, re.MULTILINE)
    assert [row for row in rows if row not in ("session", "sandbox")] == labels[:-1]
    assert live.skep("show", session.id, "--processes").stdout.count("  connect ") >= 4


def test_a_real_shell_is_readable_after_a_command_has_garbled_it(live, marker):
    with live.paramiko() as client:
        terminal = Terminal(client)
        terminal.expect()
        terminal.type("printf '\\e[?1049h\\e[1;2r\\e(0'\r")
        terminal.type(f"echo {marker} | tr m q\r")
        terminal.leave()
    played = live.skep("replay", live.evidence.sealed(marker).id).stdout
    assert re.search(rf"printf .*\n.*# echo {marker} \| tr m q\nq{marker[1:]}\n", played), played


def test_old_modes_cut_files_and_names_that_are_not_utf8_are_told(page, live):
    script = r"""
        chmod 777 /etc/passwd; chmod 600 /etc/issue; chmod 640 /etc/issue; chown 12:34 /etc/issue.net
        echo a >/tmp/own; chmod 755 /tmp/own; head -c 3M /dev/zero >/tmp/large
        echo 1 >$'/tmp/n\xfe'; echo 2 >$'/tmp/n\xff'"""
    names = ["/tmp/n\\xfe", "/tmp/n\\xff"]
    with background("tail", live.name, "-n", live.namespace, ready="Following") as followed:
        live.ssh("bash", input=script + "\n")
        session = until(lambda: live.evidence.sessions("/tmp/large"), "the session")[0]
        until(lambda: session.is_sealed and all(f"{name}  " in followed() for name in names), "both names")
    assert "file.previous" in check_against_schemas(live.evidence.path)
    both = ["/etc/passwd.*0644 → 0777", "/etc/issue.net.*0:0 → 12:34", "/tmp/large.*cut short from 3.0+ MiB"]
    both += [re.escape(name) for name in names]
    in_timeline = [*both, "/etc/issue .*0644 → 0600", "/etc/issue .*0600 → 0640", "/tmp/own.*0644 → 0755"]
    in_changes = [*both, "/etc/issue.*0644 → 0640"]

    events, changes = live.skep("show", session.id).stdout.split("Changes at the end")
    events = "\n".join(re.findall(r"^\d\d:.*", events, re.MULTILINE))
    for text, patterns in [(events, in_timeline), (changes, in_changes)]:
        assert [pattern for pattern in patterns if not re.search(pattern, text)] == [], text
    with ui(live.name, "-n", live.namespace) as url:
        page.goto(f"{url}#/sessions/{session.id}")
        for title, patterns in {"Timeline": in_timeline, "Changes at the end": in_changes, "Files": both[2:]}.items():
            for pattern in patterns:
                expect(card(page, title).locator("li:not(.command)", has_text=re.compile(pattern))).to_have_count(1)
