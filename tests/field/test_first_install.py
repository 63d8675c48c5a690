"""A first install that brings both the CRD and Honeypots, and what later upgrades and an uninstall do to them."""

import json

import pytest

from support import ROOT, Honeypot, get, kubectl, run, until
from support.lab import LAB_DIR

pytestmark = pytest.mark.disruptive

CHART = ROOT / "charts/skep"
HOME = ("-n", "skep-system")
HELM_3 = LAB_DIR / "extras/bin/helm"
UNADOPTED = ("configmap", "skep-unadopted-honeypots")
FIRST = {"ssh": {"logins": [{"user": "root", "password": "007"}]}, "mcp": {}, "sandbox": {"warm": 0}}
SECOND = {"ssh": {}, "sandbox": {"warm": 0, "hostname": "second"}}


def operators():
    return get(*HOME, "pods", "-l", "app.kubernetes.io/component=operator")


def remove_skep():
    """Needs a running operator, to see the Honeypots off."""
    if get("crd", "honeypots.skep.dev"):
        kubectl("delete", "honeypots", "--all", "--all-namespaces", timeout=300)
    run("helm", "uninstall", "skep", *HOME, "--ignore-not-found")
    kept = "crd,clusterrole,validatingadmissionpolicy,validatingadmissionpolicybinding"
    kubectl("delete", kept, "-l", "app.kubernetes.io/name=skep")
    until(lambda: not operators(), "the operator to go")
    until(lambda: "skep.dev/" not in kubectl("api-versions"), "the CRD to go")


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    """The installed release's values, with which it is installed again at the end."""
    path = tmp_path_factory.mktemp("chart") / "values.json"
    path.write_text(run("helm", "get", "values", "skep", *HOME, "-o", "json").stdout)
    yield path
    kubectl(*HOME, "delete", *UNADOPTED, "--ignore-not-found")
    again = ("-f", path, "--server-side=true", "--force-conflicts", "--wait")
    run("helm", "upgrade", "--install", "skep", CHART, *HOME, *again)


class Release:
    """The chart under one Helm, with its Honeypots in one namespace."""

    def __init__(self, helm, values, namespace):
        self.helm, self.values, self.namespace = helm, values, namespace

    def deploy(self, check=True, **specs):
        listed = [{"name": name, "namespace": self.namespace, "spec": spec} for name, spec in specs.items()]
        words = ("upgrade", "--install", "skep", CHART, *HOME, "--wait", "-f", self.values, "-f", "-")
        return run(self.helm, *words, input=json.dumps({"honeypots": listed}), check=check, timeout=360)

    def __getitem__(self, name):
        return Honeypot(self.namespace, name)

    def uids(self):
        """Of the Honeypots that are not being deleted, by name."""
        found = (it["metadata"] for it in get("-n", self.namespace, "honeypots") or [])
        return {it["name"]: it["uid"] for it in found if "deletionTimestamp" not in it}

    def wait_for_operator(self):
        until(lambda: all(self[name].get()["metadata"].get("finalizers") for name in self.uids()), "the finalizers")


@pytest.fixture(params=[HELM_3, "helm"], ids=["helm-3", "helm-4"])
def release(request, values, honeypots):
    remove_skep()
    return Release(request.param, values, honeypots.namespace())


def test_the_next_upgrade_keeps_changes_and_removes_what_the_first_install_made(release):
    assert "hooks made them" in release.deploy(kept=FIRST, changed=FIRST, removed=FIRST).stdout
    release["kept"].wait("Ready")
    release.wait_for_operator()
    assert release["kept"].get()["spec"]["ssh"]["logins"][0]["password"] == "007"
    first = release.uids()
    assert first.keys() == {"kept", "changed", "removed"}

    release.deploy(kept=FIRST, changed=SECOND, added=FIRST)
    until(lambda: not release["removed"].get(), "the removed one to go")
    second, spec = release.uids(), release["changed"].get()["spec"]
    assert second.keys() == {"kept", "changed", "added"} and second["kept"] == first["kept"]
    assert (second["changed"] == first["changed"]) == (release.helm != HELM_3)
    assert spec["sandbox"]["hostname"] == "second" and "mcp" not in spec
    assert not get(*HOME, *UNADOPTED)

    release.deploy(kept=SECOND, added=FIRST)
    until(lambda: not release["changed"].get(), "the adopted one to go")
    assert release.uids() == {name: second[name] for name in ("kept", "added")}
    assert "mcp" not in release["kept"].get()["spec"]


def test_a_refused_spec_costs_no_honeypot_and_a_rollback_leaves_it_there(release):
    release.deploy(only=FIRST)
    release.wait_for_operator()
    first = release.uids()
    assert "at least one of ssh and mcp" in release.deploy(only={"sandbox": {"warm": 0}}, check=False).stderr
    assert release.uids() == first

    release.deploy(only=SECOND)
    release.wait_for_operator()
    assert release["only"].get()["spec"]["sandbox"]["hostname"] == "second"
    run(release.helm, "rollback", "skep", "1", *HOME, "--wait", timeout=360)
    assert release.uids().keys() == {"only"} and "mcp" in release["only"].get()["spec"]


def test_helm_4_has_to_adopt_what_helm_3_made_before_it_changes_it(values, honeypots):
    remove_skep()
    namespace = honeypots.namespace()
    Release(HELM_3, values, namespace).deploy(only=FIRST)
    release = Release("helm", values, namespace)
    first = release.uids()
    assert "upgrade once with the same honeypots" in release.deploy(only=SECOND, check=False).stderr
    release.deploy(only=FIRST)
    release.deploy(only=SECOND)
    assert release.uids() == first and "mcp" not in release["only"].get()["spec"]


def test_an_uninstall_leaves_honeypots_to_the_next_operator(release):
    for _ in ("install", "adopt"):
        release.deploy(only=FIRST)
    release["only"].wait("Ready")
    run(release.helm, "uninstall", "skep", *HOME)
    until(lambda: not operators(), "the operator to go")
    left = release["only"].get()
    release.deploy()
    assert left["metadata"]["deletionTimestamp"]
    until(lambda: not release["only"].get(), "the new operator to finish the deletion")
