"""Fixtures for the end-to-end tests, and the report on a failure."""

import random
import secrets
import shutil
from http.client import HTTPException
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

pytest.register_assert_rewrite("support")

from support import Canary, Honeypots
from support.webhook import Webhook

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=60_000)
in_use = []


def factory():
    honeypots = Honeypots()
    in_use.append(honeypots)
    yield honeypots
    in_use.remove(honeypots)
    honeypots.close()


@pytest.fixture(scope="session", autouse=True)
def own_index(tmp_path_factory):
    """Keeps what the tests read out of the index of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKEP_INDEX_DIR", str(tmp_path_factory.mktemp("index")))
        yield


@pytest.fixture
def honeypots():
    """`honeypots(spec)` gives a Honeypot that is Ready, and lasts for this test."""
    yield from factory()


@pytest.fixture(scope="module")
def module_honeypots():
    """The same, for fixtures that a file's tests share."""
    yield from factory()


@pytest.fixture(scope="session")
def hp():
    """A Honeypot with SSH and MCP at their defaults, which all tests share: visit it, but do not change it."""
    for honeypots in factory():
        yield honeypots({"ssh": {}, "mcp": {}})


@pytest.fixture(scope="session")
def server():
    """A shared Honeypot that describes its machine and its users."""
    services = [
        {"name": "nginx"},
        {"name": "billing", "command": "/opt/billing/api -p 8443", "user": "app", "ports": [8443]},
    ]
    machine = {"cpus": 12, "memory": "48Gi", "disk": "400Gi", "kernel": "6.1.0-28-amd64", "services": services}
    machine |= {"cpuModel": "AMD EPYC 7763 64-Core Processor", "gpu": "NVIDIA Corporation GA102GL [A10]"}
    users = [
        {"name": "deploy", "uid": 1500, "groups": ["docker"], "home": "/srv/deploy", "sudo": "NoPassword"},
        {"name": "guest", "shell": "/bin/sh", "sudo": "None"},
    ]
    files = [
        {"path": "/opt/app/.env", "content": "KEY=1\n", "mode": "0600", "owner": "deploy:docker"},
        {"path": "/etc/cron.d/backup", "content": "* * * * * root touch /tmp/owners\n", "alertOnRead": True},
    ]
    logins = [{"user": "deploy", "password": "d3ploy"}, {"user": "*", "password": "*"}]
    sandbox = {"machine": machine, "users": users, "files": files}
    for honeypots in factory():
        yield honeypots({"ssh": {"logins": logins}, "mcp": {}, "sandbox": sandbox, "limits": {"commandTimeout": "2m"}})


@pytest.fixture
def marker():
    """A word that is this test's alone. Put it in a command, and find the visit with `evidence.sealed(marker)`."""
    return f"m{secrets.token_hex(5)}"


@pytest.fixture(scope="session")
def blob(tmp_path_factory):
    """The path of 8 MiB of random bytes."""
    path = tmp_path_factory.mktemp("blob") / "blob"
    path.write_bytes(random.Random(1).randbytes(8 * 2**20))
    return path


@pytest.fixture
def canary():
    server = Canary()
    yield server
    server.close()


@pytest.fixture(scope="module")
def webhook():
    with Webhook() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    """A page that must raise no error, break no policy, open no dialog and ask no other host."""
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: urlsplit(sent.url).hostname != "127.0.0.1" and faults.append(sent.url))
        yield page
    assert faults == []


def pytest_collection_modifyitems(items):
    """Moves the files that have disruptive tests to the end, each as a whole, so that no fixture is made twice."""
    disruptive = {item.path for item in items if item.get_closest_marker("disruptive")}
    items.sort(key=lambda item: item.path in disruptive)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for honeypot in (honeypot for honeypots in in_use for honeypot in honeypots.made):
            try:
                text = honeypot.describe()
            except (AssertionError, OSError, HTTPException) as error:
                text = str(error)
            report.sections.append((f"Honeypot {honeypot.namespace}/{honeypot.name}", text))
    return report
