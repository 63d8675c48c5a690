"""The images that the Dockerfiles give, installed from a registry with a password. Run build-images first."""

import json
import os
import secrets
import shutil
import socket
import subprocess
from dataclasses import dataclass

import pytest

from support import ROOT, VISITOR, apply, get, kubectl, lab, run, until
from support.lab import LAB_DIR

pytestmark = pytest.mark.disruptive

FIELD = LAB_DIR / "field"
PORT = 5000
HOST = f"{VISITOR}:{PORT}"
HOME = ("--namespace", "skep-system")
USER = "owner"


@dataclass
class Pushed:
    password: str
    skep: str
    sandbox: str


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex((VISITOR, PORT)) == 0


def registry_config(folder, password):
    pki, key, certificate = LAB_DIR / "run/pki", folder / "tls.key", folder / "tls.crt"
    run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", "-subj", "/CN=registry.test"),
        *("-CA", pki / "ca.crt", "-CAkey", pki / "ca.key", "-keyout", key, "-out", certificate),
        *("-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName=IP:{VISITOR}"),
    )
    run("htpasswd", "-Bci", folder / "passwords", USER, input=password)
    return {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "store")}},
        "http": {"addr": HOST, "tls": {"certificate": str(certificate), "key": str(key)}},
        "auth": {"htpasswd": {"realm": "lab", "path": str(folder / "passwords")}},
    }


def push(name, password, trusted):
    """A new tag each time, which no node can have."""
    image = f"{HOST}/team/{name}:{secrets.token_hex(4)}"
    options = ["--dest-cert-dir", trusted, "--dest-creds", f"{USER}:{password}"]
    run("skopeo", "copy", *options, f"docker-archive:{FIELD / name}.tar", f"docker://{image}", timeout=600)
    return image


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    assert (FIELD / "skep.tar").exists(), "run tests/field/build-images first, outside the lab"
    folder, trusted = tmp_path_factory.mktemp("registry"), tmp_path_factory.mktemp("trusted")
    password = secrets.token_hex(12)
    shutil.copy(LAB_DIR / "run/pki/ca.crt", trusted)
    (folder / "config.yml").write_text(json.dumps(registry_config(folder, password)))
    argv = [FIELD / "registry/usr/bin/docker-registry", "serve", folder / "config.yml"]
    with (folder / "log").open("w") as log, subprocess.Popen(argv, stdout=log, stderr=log) as server:
        try:
            until(is_listening, "the registry")
            yield Pushed(password, push("skep", password, trusted), push("skep-sandbox", password, trusted))
        finally:
            server.kill()
    shutil.rmtree(folder / "store")


def forget_pulled_images():
    for node in get("nodes"):
        env = os.environ | {"LAB_NODE": "2" if node["metadata"]["name"] == "lab-node-2" else "1"}
        images = ("node", "ctr", "--namespace", "k8s.io", "images")
        if pulled := [name for name in lab(*images, "list", "--quiet", env=env).split() if name.startswith(HOST)]:
            lab(*images, "remove", *pulled, env=env)


@pytest.fixture
def installed(pushed):
    """The chart with the registry's images, in place of the release that was there."""
    revision = json.loads(run("helm", "status", "skep", *HOME, "-o", "json").stdout)["version"]
    login = [f"--docker-server={HOST}", f"--docker-username={USER}", f"--docker-password={pushed.password}"]
    kubectl(*HOME, "create", "secret", "docker-registry", "registry", *login)
    try:
        run(ROOT / "deploy/helm-install", pushed.skep, pushed.sandbox, "--set=pullSecrets={registry}", timeout=360)
        yield pushed
    finally:
        run("helm", "rollback", "skep", revision, *HOME, "--wait", timeout=360)
        kubectl(*HOME, "delete", "secret", "registry")
        forget_pulled_images()


def test_a_pod_without_the_password_cannot_pull(pushed, honeypots):
    namespace = honeypots.namespace("baseline")
    spec = {"containers": [{"name": "skep", "image": pushed.skep, "imagePullPolicy": "Always", "args": ["--version"]}]}
    apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "stranger"}, "spec": spec}, namespace=namespace)

    def failures():
        events = get("-n", namespace, "events", "--field-selector=reason=Failed") or []
        return [event["message"] for event in events if "Failed to pull" in event["message"]]

    assert "401 Unauthorized" in until(failures, "the pull to fail")[0]


def test_the_chart_installs_from_the_registry_and_a_visit_is_recorded(installed, honeypots, marker):
    hp = honeypots({"ssh": {}})
    script = (
        f"echo {marker} >/root/note; python3 -c 'print(6 * 7)'; ls -A /mnt; ls /etc/apt/apt.conf.d | grep -c docker"
    )
    assert hp.ssh(script, check=False).stdout == "42\n0\n"

    session = hp.evidence.sealed(marker)
    [capture] = session.events("file.captured", path="/root/note")
    assert hp.evidence.file(capture["sha256"]) == f"{marker}\n".encode()
    assert any("python3" in event["executable"] for event in session.events("process.started"))
    assert marker in hp.skep("show", session.id).stdout

    sandbox = until(lambda: hp.sandboxes("warm"), "a warm pod")[0]
    for pod, images in ((hp.listener, {installed.skep}), (sandbox, {installed.skep, installed.sandbox})):
        assert {container["image"] for container in pod["spec"]["containers"]} == images
        assert pod["spec"]["imagePullSecrets"] == [{"name": "skep-pull-registry"}]
