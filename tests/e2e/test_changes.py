"""Changing a Honeypot while somebody is in it."""

import json
import socket
import threading
from contextlib import contextmanager

import paramiko
import pytest

from support import SOURCES, VISITOR, get, image, kubectl, output, until
from support.mcp import Mcp
from support.webhook import TOKEN


@pytest.fixture(scope="module")
def hp(module_honeypots, webhook):
    namespace, url = module_honeypots.namespace(), f"http://{VISITOR}:{webhook.server_port}/{TOKEN}"
    for name in ("hook", "second"):
        kubectl("-n", namespace, "create", "secret", "generic", name, f"--from-literal=url={url}")
    alerts = {"webhookSecret": "hook", "events": ["bait.read"], "cooldown": "0s"}
    spec = {"ssh": {"logins": [{"user": "root"}]}, "mcp": {}, "sandbox": {"warm": 1}, "alerts": alerts}
    return module_honeypots(spec, namespace=namespace)


@contextmanager
def undisturbed(hp):
    """A visit that must keep its pod, under a listener that must stay, on a port that must stay open."""
    listener, done, refusals = hp.listener["metadata"]["uid"], threading.Event(), []

    def knock():
        while not done.wait(0.25):
            try:
                socket.create_connection((hp.host, hp.port), 20, (SOURCES[7], 0)).close()
            except OSError as error:
                refusals.append(error)

    with hp.paramiko() as client:
        output(client, "echo mine >/root/kept")
        (knocker := threading.Thread(target=knock)).start()
        try:
            yield client
        finally:
            done.set()
            knocker.join()
        assert output(client, "cat /root/kept") == "mine\n"
    assert refusals == [] and hp.listener["metadata"]["uid"] == listener


def test_a_login_rule_is_taken_in_place_and_leaves_the_warm_pod_alone(hp):
    with undisturbed(hp):
        with pytest.raises(paramiko.AuthenticationException):
            hp.paramiko("admin")
        warm = until(lambda: hp.status["counts"]["warm"] and hp.sandboxes("warm"))[0]["metadata"]["name"]
        ready = hp.condition("Ready")["lastTransitionTime"]
        hp.patch({"ssh": {"logins": [{"user": "root"}, {"user": "admin"}]}})
        hp.paramiko("admin").close()
        assert hp.condition("Ready")["lastTransitionTime"] == ready
        assert [pod["metadata"]["name"] for pod in hp.sandboxes("warm")] == [warm]


def test_limits_alerts_bait_sites_tools_and_the_machine_are_taken_in_place(hp, webhook):
    change = {
        "ssh": {"serverVersion": "SSH-2.0-OpenSSH_8.4p1"},
        "mcp": {"toolName": "renamed"},
        "limits": {"commandTimeout": "2s"},
        "alerts": {"events": ["session.opened"]},
        "internet": {"sites": [{"url": "files.test/a", "body": "first\n"}]},
        "sandbox": {"files": [{"path": "/bait", "content": "new\n"}], "machine": {"cpus": 7}, "hostname": "renamed"},
    }
    change["sandbox"]["annotations"] = {"dev.gvisor.spec.mount.run.share": "pod"}
    agent = Mcp(hp).initialize()
    with undisturbed(hp) as earlier:
        hp.patch(change)
        assert output(earlier, "cat /bait; sleep 3; echo its own limit") == "its own limit\n"
        assert json.loads(agent.send("tools/list").body)["result"]["tools"][0]["name"] == "renamed"
        with hp.paramiko(source=SOURCES[1]) as later:
            assert later.get_transport().remote_version == "SSH-2.0-OpenSSH_8.4p1"
            assert output(later, "cat /bait; nproc; hostname") == "new\n7\nrenamed\n"
            assert output(later, "curl -s files.test/a") == "first\n"
            assert output(later, "sleep 20; echo too late") == ""
            hp.patch({"internet": {"sites": [{"url": "files.test/a", "body": "second\n"}]}})
            assert output(later, "curl -s files.test/a") == "second\n"
        until(lambda: webhook.types(SOURCES[1]) == ["session.opened"], "the alert")
    pod = until(lambda: hp.sandboxes("warm"))[0]["metadata"]
    assert pod["annotations"].items() >= change["sandbox"]["annotations"].items()
    for metadata in (pod, hp.listener["metadata"]):
        assert metadata["labels"]["sidecar.istio.io/inject"] == "false"
        assert metadata["labels"]["kuma.io/sidecar-injection"] == "disabled"
        assert metadata["annotations"]["linkerd.io/inject"] == "disabled"


def test_a_listener_is_not_stopped_for_a_spec_that_cannot_work_and_is_for_one_that_can(hp):
    hp.kubectl("create", "secret", "generic", "no-key", "--from-literal=key=nonsense")
    with undisturbed(hp):
        hp.patch({"alerts": {"webhookSecret": "hok"}}, wait=False)
        assert 'secret "hok" not found' in hp.wait("Stalled", reason="FailedMount")["message"]
        assert hp.ssh("echo served").stdout == "served\n"
        hp.patch({"alerts": {"webhookSecret": "hook"}, "ssh": {"hostKeySecret": "no-key"}}, wait=False)
        assert "is no private key" in hp.wait("Stalled", reason="ListenerFailing")["message"]
        hp.patch({"ssh": {"hostKeySecret": None}})
        until(lambda: not hp.get("deployment", "hp-trial"), "the trial to go")

    # Nor is a listener that is away for a moment.
    hp.patch({"alerts": {"webhookSecret": "hok"}}, wait=False).wait("Ready", "False", "ListenerOnTrial")
    hp.kubectl("delete", "pod", hp.listener["metadata"]["name"])
    until(lambda: hp.try_ssh("echo back").stdout == "back\n", "the listener of the last spec")

    before = hp.listener["metadata"]["uid"]
    hp.patch({"alerts": {"webhookSecret": "second"}})
    assert hp.listener["metadata"]["uid"] != before
    assert "accepted" in hp.skep("alert-test").stdout
    until(lambda: len(hp.get("pods")) == 1, "the trial to go")


def test_a_port_that_is_taken_holds_back_the_whole_change(hp):
    hp.kubectl("create", "service", "nodeport", "theirs", "--tcp=80", "--node-port=30081")
    hp.patch({"ssh": {"nodePort": 30081}, "sandbox": {"image": image("busybox")}}, wait=False)
    hp.wait("Stalled", reason="PortTaken")
    assert get("namespace", hp.sandbox_namespace)["metadata"]["annotations"]["skep.dev/sandbox-image"] != image(
        "busybox"
    )
    hp.patch({"ssh": {"nodePort": None}, "sandbox": {"image": None}})


def test_the_fence_is_mended_while_a_spec_is_held_back(hp):
    fence = ("-n", hp.sandbox_namespace, "networkpolicy", "deny-all")
    hp.patch({"sandbox": {"annotations": {"k8s.v1.cni.cncf.io/networks": "second"}}}, wait=False)
    assert "further network" in hp.wait("Stalled", reason="InvalidSpec")["message"]
    kubectl("delete", *fence)
    until(lambda: get(*fence), "the policy")
    hp.patch({"sandbox": {"annotations": None}})


def test_what_can_hardly_be_meant_gets_a_warning(hp):
    hp.patch({"ssh": {"logins": [{}, {"user": "root", "action": "Refuse"}]}})
    assert "ssh.logins[1] never applies" in until(lambda: hp.events().get("LoginRuleUnreachable"), "the Event")
