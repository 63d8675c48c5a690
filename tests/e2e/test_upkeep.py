"""Installing, upgrading and uninstalling Skep, and restarting its operator, while a Honeypot is in use."""

import os
import re

import pytest

from support import ROOT, apply, get, image, kubectl, lab, restart, run, until
from support.lab import LAB_DIR, signal_pod

pytestmark = pytest.mark.disruptive

HOME = ("-n", "skep-system")
RESTRICTED = "pod-security.kubernetes.io/enforce=restricted"
HELM_3 = LAB_DIR / "extras/bin/helm"


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    """The installed release's values, with which it is installed again at the end."""
    path = tmp_path_factory.mktemp("chart") / "values.json"
    path.write_text(run("helm", "get", "values", "skep", *HOME, "-o", "json").stdout)
    yield path
    again = ("-f", path, "--server-side=true", "--force-conflicts", "--wait")
    run("helm", "upgrade", "--install", "skep", ROOT / "charts/skep", *HOME, *again)


@pytest.fixture(scope="module")
def resident(values, module_honeypots):
    return module_honeypots({"ssh": {}, "sandbox": {"warm": 1}})


@pytest.fixture(scope="module")
def stray(values, module_honeypots):
    """Will have its finalizer taken off while no operator runs."""
    honeypot = module_honeypots({"ssh": {}, "sandbox": {"warm": 1}}, wait=False)
    until(lambda: honeypot.listener, "its listener")
    return honeypot


def operators():
    return get(*HOME, "pods", "-l", "app.kubernetes.io/component=operator") or []


def test_the_chart_refuses_unknown_values_and_prefers_a_digest():
    template = ("helm", "template", ROOT / "charts/skep", "--kube-version=1.31.0")
    assert "registy" in run(*template, "--set=registy=example", check=False).stderr
    digest = "sha256:" + "ab" * 32
    rendered = run(*template, f"--set=registry=example.com:5000/team/,image.digest={digest}").stdout
    assert f"--image=example.com:5000/team/skep@{digest}\n" in rendered


def test_the_quickstart_says_what_it_needs_before_it_touches_a_cluster():
    for options, cause in [
        (["--context", "production"], "give --registry"),
        (["--registry=example.com"], "needs --context"),
        (["--context"], "needs a value"),
        (["--context", "kind-dev"], "kind: to load the images"),
    ]:
        refusal = run(ROOT / "deploy/quickstart", *options, check=False, env={**os.environ, "PATH": "/usr/bin:/bin"})
        assert refusal.returncode == 1 and cause in refusal.stderr


def test_operators_that_restart_or_overlap_disturb_nothing(resident):
    violations = run("kubectl", "label", "--dry-run=server", "--overwrite", "namespace", "skep-system", RESTRICTED)
    assert violations.stderr == ""
    assert operators()[0]["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]

    listener, since = resident.listener["metadata"]["uid"], resident.condition("Ready")["lastTransitionTime"]
    with resident.paramiko() as client:
        client.exec_command("touch /root/kept")[1].read()
        kubectl(*HOME, "delete", "pod", operators()[0]["metadata"]["name"], "--wait=false")
        kubectl(*HOME, "scale", "deployment/skep-operator", "--replicas=2")
        kubectl(*HOME, "rollout", "status", "deployment/skep-operator")
        quota = ("-n", resident.sandbox_namespace, "resourcequota", "sandboxes")
        kubectl("delete", *quota)
        until(lambda: get(*quota), "a repair")
        until(lambda: resident.status["counts"]["claimed"] == 1, "a status")
        assert client.exec_command("ls /root")[1].read() == b"kept\n"
    kubectl(*HOME, "scale", "deployment/skep-operator", "--replicas=1")
    assert resident.listener["metadata"]["uid"] == listener
    assert resident.condition("Ready")["lastTransitionTime"] == since


def test_a_child_that_went_while_the_operator_was_cut_off_is_made_again(resident):
    until(lambda: len(operators()) == 1, "a single operator")
    [operator], quota = operators(), ("-n", resident.sandbox_namespace, "resourcequota", "sandboxes")
    signal_pod(operator, "STOP")
    try:
        # The first restart breaks the watch, and the second loses the history that it would resume from.
        restart("kube-apiserver")
        kubectl("delete", *quota)
        restart("kube-apiserver")
    finally:
        signal_pod(operator, "CONT")
    until(lambda: get(*quota), "a repair")
    # Ready may still be from before the restarts.
    until(lambda: resident.try_ssh("echo back").stdout == "back\n", "a shell")
    resident.wait_ready()


def test_an_upgrade_from_the_packaged_chart_rolls_listeners_and_copies_only_the_named_secret(
    resident, values, marker, tmp_path
):
    for name in ("pull", "other"):
        secret = {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": '{"auths": {}}'}}
        apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, **secret}, namespace="skep-system")
    lab("node", "ctr", "-n", "k8s.io", "images", "tag", "--force", image("skep"), "lab.local/skep:next")
    run("helm", "package", ROOT / "charts/skep", "-d", tmp_path)
    upgrade = ["-f", values, "--set=image.tag=next,pullSecrets={pull}", "--force-conflicts"]

    with resident.paramiko() as client:
        client.exec_command(f"touch /root/{marker}")[1].read()
        run("helm", "upgrade", "skep", *tmp_path.glob("*.tgz"), *HOME, *upgrade, cwd=tmp_path)
        session = resident.evidence.sealed(marker)
    assert session.metadata["end_reason"] == "shutdown" and f"/root/{marker}" in session.changes

    assert resident.wait_ready().ssh("echo again").stdout == "again\n"
    assert marker in resident.skep("show", session.id).stdout
    for pod in (resident.listener, until(lambda: resident.sandboxes("warm"))[0]):
        assert pod["spec"]["containers"][0]["image"] == "lab.local/skep:next"
        assert pod["spec"]["imagePullSecrets"] == [{"name": "skep-pull-pull"}]
        assert [s["metadata"]["name"] for s in get("-n", pod["metadata"]["namespace"], "secrets")] == ["skep-pull-pull"]


def test_honeypots_outlive_an_uninstall_and_say_how_to_be_freed(resident, stray, marker):
    run("helm", "uninstall", "skep", *HOME)
    until(lambda: not operators(), "the operator to go")
    assert get("validatingadmissionpolicybinding", "skep-listener") and get(
        "validatingadmissionpolicy", "skep-listener"
    )
    assert resident.ssh(f"echo {marker}").stdout == f"{marker}\n"

    evidence, sandboxes = resident.evidence, resident.sandbox_namespace
    resident.kubectl("delete", "honeypot", resident.name, "--wait=false")
    advice = resident.get()["metadata"]["annotations"]["skep.dev/if-deletion-hangs"]
    run("sh", "-ec", advice.split("or run: ")[1], timeout=240)
    assert not resident.get() and not get("namespace", sandboxes)
    assert evidence.sealed(marker)


def test_the_manifest_and_helm_3_each_install_it(values, stray, honeypots):
    run("helm", "uninstall", "skep", *HOME, "--ignore-not-found")
    until(lambda: not operators(), "the operator to go")
    abandoned = stray.sandbox_namespace
    stray.kubectl("patch", "honeypot", stray.name, "--type=merge", "-p", '{"metadata": {"finalizers": null}}')
    stray.kubectl("delete", "honeypot", stray.name)

    manifest = (ROOT / "deploy/skep.yaml").read_text()
    manifest = re.sub(r"registry\.example/(?:skep-)?(\w+):\S+", lambda match: image(match[1]), manifest)
    kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", input=manifest)
    honeypot = honeypots({"ssh": {}, "sandbox": {"warm": 1}})
    assert honeypot.ssh("echo plain").stdout == "plain\n"
    until(lambda: not get("namespace", abandoned), "the abandoned sandbox namespace to go")

    kubectl(*HOME, "delete", "deployment,serviceaccount,clusterrolebinding,clusterrole", "skep-operator")
    kubectl("delete", "clusterrole", "skep-analyst", "skep-analyst-offline")
    until(lambda: not operators(), "the operator to go")
    run(HELM_3, "install", "skep", ROOT / "charts/skep", *HOME, "-f", values, "--take-ownership")
    honeypot.patch({"sandbox": {"hostname": "three"}})
    assert honeypot.ssh("hostname").stdout == "three\n"
