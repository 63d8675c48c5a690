"""The operator makes a Honeypot's children, keeps them, says what is wrong, and takes them away."""

import json

import pytest

from support import NODE, apply, get, kubectl, until

LONG_NAME = "a" * 62 + "z"
ON_THE_NODE = {"kubernetes.io/hostname": "lab-node"}
TOLERATION = {"key": "dedicated", "operator": "Exists"}
SMALL = {"ssh": {}, "sandbox": {"warm": 1}}


def claim(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


@pytest.fixture(scope="module")
def abandoned(module_honeypots):
    """Its listener died in mid-session, and no other can start. The grace runs while other tests do."""
    honeypot = module_honeypots(SMALL)
    with honeypot.paramiko() as client:
        assert client.exec_command("echo here")[1].read() == b"here\n"
        until(lambda: honeypot.sandboxes("claimed"), "the pod's label")
        dying = honeypot.listener
        honeypot.signal_listener("STOP")
        honeypot.patch({"listener": {"nodeSelector": {"no": "where"}}}, wait=False)
        until(lambda: honeypot.get("deployment", "hp-trial"), "the trial")
        honeypot.kubectl("delete", "deployment", "hp-listener")
        until(
            lambda: "deletionTimestamp" in honeypot.get("pod", dying["metadata"]["name"])["metadata"],
            "the listener to be told to stop",
        )
        honeypot.signal_listener("KILL", dying)
    assert honeypot.sandboxes("claimed")
    return honeypot


@pytest.fixture(scope="module")
def broken(module_honeypots, abandoned):
    """Honeypots that cannot work, by the reason that each should give."""
    home = module_honeypots.namespace()
    theirs = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "taken"}}
    port = {"port": 80, "nodePort": 30080}
    apply({**theirs, "spec": {"type": "NodePort", "ports": [port]}}, claim("mine-evidence"), namespace=home)
    specs = {
        "taken": SMALL,
        "mine": SMALL,
        "port": {"ssh": {"nodePort": port["nodePort"]}},
        "class": {**SMALL, "evidence": {"storageClassName": "none-such"}},
        "secret": {"ssh": {"hostKeySecret": "none-such"}},
        "image": {"ssh": {}, "sandbox": {"warm": 1, "image": "lab.local/none-such:1"}},
        "malformed": {"ssh": {}, "sandbox": {"probeTargets": ["[1.2]:80"]}},
    }
    return {name: module_honeypots(spec, name, home, wait=False) for name, spec in specs.items()}


@pytest.fixture(scope="module")
def tuned(module_honeypots, broken):
    """Has the longest name, and a value of its own in each field that the operator passes on."""
    home = module_honeypots.namespace()
    apply(claim("kept"), namespace=home)
    apply({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "runc"}, "handler": "runc"})
    placed = {"nodeSelector": ON_THE_NODE, "tolerations": [TOLERATION]}
    spec = {
        "ssh": {"port": 2200, "nodePort": 30022},
        "mcp": {"port": 80, "nodePort": 30050},
        "service": {
            "type": "LoadBalancer",
            "labels": {"team": "blue"},
            "annotations": {"example.com/note": "hello"},
            "loadBalancerClass": "example.com/lb",
            "loadBalancerSourceRanges": ["10.200.0.0/24"],
        },
        "listener": {**placed, "resources": {"limits": {"memory": "300Mi"}}},
        "sandbox": {
            **placed,
            "warm": 1,
            "max": 3,
            "runtimeClassName": "runc",
            "hostUsers": True,
            "resources": {"limits": {"memory": "200Mi"}, "requests": {"cpu": "20m"}},
        },
        "evidence": {"existingClaim": "kept"},
    }
    return module_honeypots(spec, LONG_NAME, home)


def test_the_children_follow_the_spec(tuned):
    assert tuned.ssh("echo hello").stdout == "hello\n"
    assert f" {NODE}:30022 " in tuned.kubectl("get", "hp")
    service = tuned.get("service", LONG_NAME)
    ports = [(port["name"], port["port"], port["nodePort"]) for port in service["spec"]["ports"]]
    assert ports == [("ssh", 2200, 30022), ("mcp", 80, 30050)]
    assert service["metadata"]["labels"].items() >= {"team": "blue", "skep.dev/honeypot": LONG_NAME}.items()
    assert service["metadata"]["annotations"] == {"example.com/note": "hello"}
    passed_on = {"loadBalancerClass": "example.com/lb", "loadBalancerSourceRanges": ["10.200.0.0/24"]}
    assert service["spec"].items() >= {**passed_on, "externalTrafficPolicy": "Local"}.items()
    assert [pvc["metadata"]["name"] for pvc in tuned.get("pvc")] == ["kept"]

    listener, sandbox = tuned.listener["spec"], until(tuned.sandboxes)[0]["spec"]
    for pod in (listener, sandbox):
        assert pod["nodeSelector"] == ON_THE_NODE and TOLERATION in pod["tolerations"]
    assert listener["containers"][0]["resources"]["limits"] == {"memory": "300Mi"}
    assert listener["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    assert (sandbox["runtimeClassName"], sandbox["hostUsers"]) == ("runc", True)
    box = sandbox["containers"][1]["resources"]
    assert (box["limits"]["memory"], box["limits"]["cpu"], box["requests"]["cpu"]) == ("200Mi", "500m", "20m")
    labels = get("namespace", tuned.sandbox_namespace)["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "baseline"


def test_the_status_has_the_balancers_address_and_the_counts(tuned):
    address = json.dumps({"status": {"loadBalancer": {"ingress": [{"hostname": "lb.example"}]}}})
    tuned.kubectl("patch", "service", LONG_NAME, "--subresource=status", "--type=merge", "-p", address)
    until(lambda: tuned.status["endpoints"][0] == {"protocol": "ssh", "address": "lb.example:2200", "nodePort": 30022})
    with tuned.paramiko():
        until(lambda: tuned.status["counts"].items() >= {"sessions": 1, "connections": 1}.items(), "the counts")
    assert tuned.kubectl("get", "hp", "--no-headers").split()[1:5] == ["True", "True", "Serving", "lb.example:2200"]
    assert [c["type"] for c in tuned.status["conditions"]] == ["Ready", "Contained", "Recording"]
    until(lambda: "Serving" in tuned.events())


def test_drift_is_repaired(tuned):
    inside, listener = ("-n", tuned.sandbox_namespace), f"{LONG_NAME}-listener"
    kubectl(*inside, "patch", "networkpolicy", "deny-all", "--type=merge", "-p", '{"spec": {"egress": [{}]}}')
    kubectl(*inside, "delete", "resourcequota", "sandboxes")
    kubectl("label", "namespace", tuned.sandbox_namespace, "pod-security.kubernetes.io/enforce-")
    tuned.kubectl("label", "configmap", listener, "app.kubernetes.io/managed-by-")
    tuned.kubectl("delete", "service", LONG_NAME)
    tuned.kubectl("patch", "deployment", listener, "-p", '{"spec": {"revisionHistoryLimit": 7}}')

    until(lambda: "egress" not in get(*inside, "networkpolicy", "deny-all")["spec"], "the policy")
    until(lambda: get(*inside, "resourcequota", "sandboxes"), "the quota")
    until(lambda: "baseline" in get("namespace", tuned.sandbox_namespace)["metadata"]["labels"].values(), "the label")
    until(lambda: "skep" in tuned.get("configmap", listener)["metadata"]["labels"].values(), "the ConfigMap's label")
    until(lambda: tuned.get("service", LONG_NAME), "the Service")
    until(lambda: tuned.get("deployment", listener)["spec"]["revisionHistoryLimit"] == 1, "the Deployment")


def test_deleting_leaves_only_the_evidence_which_a_successor_takes_up(honeypots, hp, marker):
    twin = honeypots(SMALL, name=hp.name)
    assert twin.sandbox_namespace != hp.sandbox_namespace
    evidence, sandboxes = twin.evidence, twin.sandbox_namespace
    with twin.paramiko() as client:
        hostname = client.exec_command(f"echo {marker} >/root/left; hostname")[1].read().decode()
        twin.kubectl("delete", "honeypot", twin.name, "--cascade=foreground")
    assert not get("namespace", sandboxes)
    kinds = "all,configmaps,serviceaccounts,networkpolicies,persistentvolumeclaims"
    children = ["get", kinds, "-l", "skep.dev/honeypot", "-o", "jsonpath={.items[*].kind}"]
    until(lambda: twin.kubectl(*children) == "PersistentVolumeClaim", "the children to go")
    session = evidence.sealed(marker)
    assert session.metadata["end_reason"] == "shutdown" and "/root/left" in session.changes

    successor = honeypots({**SMALL, "evidence": {"size": "6Gi"}}, name=twin.name, namespace=twin.namespace)
    assert successor.evidence.path == evidence.path and session.is_sealed
    assert successor.ssh("hostname").stdout == hostname
    assert "resize" in until(lambda: successor.events().get("ClaimNotGrown"), "the Event")
    assert not hp.evidence.sessions(marker)


@pytest.mark.parametrize(
    ("name", "reason", "cause"),
    [
        ("taken", "NameTaken", "Service taken exists, and Skep did not make it"),
        ("mine", "NameTaken", "evidence.existingClaim"),
        ("port", "PortTaken", "already allocated"),
        ("class", "ClaimUnbound", '"none-such" not found'),
        ("secret", "FailedMount", 'secret "none-such" not found'),
        ("image", "ImagePullFailed", "lab.local/none-such:1"),
        ("malformed", "InvalidSpec", '"[1.2]:80" must be host:port'),
    ],
)
def test_what_stalls_a_honeypot_is_named(broken, name, reason, cause):
    honeypot = broken[name]
    assert cause in honeypot.wait("Stalled", reason=reason)["message"]
    assert honeypot.condition("Ready")["status"] == "False"
    until(lambda: reason in honeypot.events(), "the Event")


def test_what_the_operator_did_not_make_is_left_alone_and_a_mended_cause_clears(broken):
    taken = broken["taken"]
    taken.wait("Stalled", reason="NameTaken")
    taken.kubectl("delete", "honeypot", "taken", "mine", "malformed", "image")
    for theirs in (taken.get("service", "taken"), taken.get("pvc", "mine-evidence")):
        assert not {"labels", "ownerReferences"} & theirs["metadata"].keys()

    taken.kubectl("delete", "service", "taken")
    assert not broken["port"].wait_ready().condition("Stalled")


def test_pods_go_when_no_listener_comes_back(abandoned):
    assert "No node can take" in abandoned.wait("Stalled", reason="Unschedulable")["message"]
    assert abandoned.condition("Contained")["status"] == "Unknown"
    until(lambda: not abandoned.sandboxes(), "the sandbox pods to go", timeout=180)
    until(lambda: "SandboxesReaped" in abandoned.events())
