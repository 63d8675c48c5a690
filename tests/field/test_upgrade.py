"""The first release, running and with evidence, is upgraded by the command in the manual."""

import json
import os
import re
from pathlib import Path

import pytest
from test_first_install import remove_skep, values  # noqa: F401

from support import ROOT, get, image, lab, run, until
from support.mcp import Mcp

pytestmark = pytest.mark.disruptive

SPEC = {"ssh": {}, "mcp": {}, "sandbox": {"files": [{"path": "/root/bait", "content": "x", "alertOnRead": True}]}}


@pytest.fixture
def first_release(values):  # noqa: F811
    """Installs it in place of this tree, which `values` puts back, and gives the name of its image."""
    folder = Path(os.environ["SKEP_FIRST_RELEASE"])
    names = (folder / "images").read_text().split()
    for name in names:
        lab("import", name, folder / "lab/images" / f"{name.split('/')[1].replace(':', '-')}.tar", timeout=300)
    remove_skep()
    run(folder / "deploy/helm-install", *names, timeout=360)
    return names[0]


def upgrade():
    """In place of building and pushing both images under one new tag, gives the lab's that tag."""
    tag, sandbox = image("skep").split(":")[1], image("sandbox")
    lab("node", "ctr", "--namespace", "k8s.io", "images", "tag", "--force", sandbox, f"{sandbox.split(':')[0]}:{tag}")
    section = (ROOT / "docs/install.md").read_text().split("\n## Upgrading")[1]
    commands = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    run("bash", "-ec", commands, cwd=ROOT, env=os.environ | {"tag": tag}, timeout=360)


def runs(hp, name):
    listener = hp.listener
    return listener and listener["spec"]["containers"][0]["image"] == name


def host_keys(hp):
    found = run("ssh-keyscan", "-T", "30", "-p", hp.port, hp.host).stdout
    return sorted(line.split()[1:] for line in found.splitlines())


def addresses(hp):
    service = hp.get("service", hp.name)["spec"]
    return service["clusterIP"], [(port["port"], port["nodePort"]) for port in service["ports"]]


def pods(hp):
    return {pod["metadata"]["uid"] for pod in hp.get("pods") + hp.sandboxes()}


def visit(hp, word):
    """Over both protocols. Returns the two sessions, sealed."""
    hp.ssh(f"cat /root/bait; cat >/tmp/{word}-ssh; echo {word}-$((6 * 7))", input=f"{word} file")
    client = Mcp(hp).initialize()
    assert f"{word}-42" in client.call(f"echo {word}-$((6 * 7)) # {word}-mcp")
    client.close()
    return [hp.evidence.sealed(f"{word}-{protocol}") for protocol in ("ssh", "mcp")]


def test_an_upgrade_keeps_the_evidence_and_the_host_keys_and_leaves_no_pod(first_release, honeypots):
    hp = honeypots(SPEC)
    assert runs(hp, first_release)
    evidence, keys, address = hp.evidence, host_keys(hp), addresses(hp)
    old = visit(hp, "before")
    assert old[0].id in hp.skep("sessions").stdout
    assert "before-42" in hp.skep("show", old[0].id).stdout
    assert "is read-only" in hp.skep("mark", old[0].id, "--keep", check=False).stderr
    sealed = {file: file.read_bytes() for session in old for file in session.path.iterdir()}

    with hp.paramiko() as client:
        shell = client.invoke_shell()
        shell.send(b"echo unfinished file >/tmp/unfinished; echo unfinished-$((6 * 7))\n")
        assert any("unfinished-42" in line for line in shell.makefile())
        old_pods = pods(hp)
        upgrade()
        until(lambda: runs(hp, image("skep")), "the new listener", timeout=180)
        until(lambda: not client.get_transport().is_active(), "the open connection to end")
    until(lambda: hp.try_ssh("true").returncode == 0, "a first visit")
    hp.wait_ready()
    assert keys and host_keys(hp) == keys and addresses(hp) == address

    unfinished = evidence.sealed("unfinished")
    assert unfinished.metadata["end_reason"] == "shutdown"
    assert {file: file.read_bytes() for file in sealed} == sealed
    new = visit(hp, "after")

    listed = {row["session"] for row in json.loads(hp.skep("sessions", "-o", "json").stdout)}
    for word, sessions in {"before": old, "unfinished": [unfinished], "after": new}.items():
        for session in sessions:
            assert session.id in listed
            assert f"{word}-42" in hp.skep("show", session.id).stdout
            assert f"{word}-42" in hp.skep("replay", session.id).stdout
        [written] = [change for path, change in sessions[0].changes.items() if path.startswith(f"/tmp/{word}")]
        assert evidence.file(written["sha256"]).strip() == f"{word} file".encode()
    assert old[0].events("bait.read") and new[0].events("bait.read")
    assert not any(session.events("evidence.gap") for session in [*old, unfinished, *new])
    hp.skep("mark", old[0].id, "--keep")
    assert old[0].id in hp.skep("sessions", "--kept", "--tag", "read-bait").stdout
    hp.skep("verify")

    until(lambda: not old_pods & pods(hp) and not hp.sandboxes("claimed"), "the old and the used pods to go")
    assert [it["metadata"]["name"] for it in hp.get("deployments")] == ["hp-listener"]
    namespace = hp.sandbox_namespace
    hp.kubectl("delete", "honeypot", hp.name, timeout=300)
    until(lambda: not hp.get("pods") and not get("namespace", namespace), "all of its pods to go")
