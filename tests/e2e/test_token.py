"""What the tokens of a listener and of an analyst are good for."""

import copy
import json

import pytest

from support import NODE, apply, get, kubectl, run, until


def kubeconfig(path, namespace, account):
    """Writes a kubeconfig that holds only a service account's token."""
    config = json.loads(kubectl("config", "view", "--raw", "-o", "json"))
    config["users"][0]["user"] = {"token": kubectl("-n", namespace, "create", "token", account).strip()}
    path.write_text(json.dumps(config))
    return path


@pytest.fixture(scope="module")
def victim(module_honeypots):
    return module_honeypots({"ssh": {}, "sandbox": {"warm": 1, "nodeSelector": {"kubernetes.io/os": "linux"}}})


@pytest.fixture(scope="module")
def thief(victim, tmp_path_factory):
    """Runs kubectl with the listener's token."""
    stolen = kubeconfig(tmp_path_factory.mktemp("thief") / "config", victim.namespace, "hp-listener")
    return lambda *args, **options: run("kubectl", "--kubeconfig", stolen, *args, check=False, **options)


@pytest.fixture(scope="module")
def sandbox(victim):
    """A pod as the listener makes them."""
    pod = until(victim.sandboxes)[0]
    del pod["spec"]["nodeName"], pod["status"]
    kept = {key: pod["metadata"][key] for key in ("namespace", "labels", "ownerReferences")}
    return {**pod, "metadata": {**kept, "name": "copy"}}


def create(thief, pod):
    return thief("create", "--dry-run=server", "--validate=false", "-f", "-", input=json.dumps(pod))


def test_a_stolen_token_reads_no_secret_and_touches_no_other_namespace(victim, thief, sandbox, hp):
    own = victim.sandbox_namespace
    assert thief("-n", own, "get", "pods").returncode == 0
    attempts = [
        *(("-n", namespace, "get", "secrets") for namespace in (own, victim.namespace, "skep-system")),
        *(("-n", namespace, "get", "pods") for namespace in (victim.namespace, hp.sandbox_namespace)),
        ("-n", victim.namespace, "get", "honeypots"),
        ("-n", own, "delete", "networkpolicy", "deny-all", "--dry-run=server"),
        ("-n", own, "create", "token", "default"),
        ("label", "namespace", own, "skep.dev/sandbox-", "--dry-run=server"),
    ]
    for attempt in attempts:
        assert "forbidden" in thief(*attempt).stderr, attempt
    elsewhere = {**sandbox, "metadata": {"name": "copy", "namespace": hp.sandbox_namespace}}
    assert "cannot create" in create(thief, elsewhere).stderr


def test_a_stolen_token_makes_only_sandboxes(thief, sandbox):
    assert create(thief, sandbox).returncode == 0
    volumes, box = sandbox["spec"]["volumes"], "spec/containers/1"
    token = {"name": "x", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    for path, value, cause in [
        ("spec/automountServiceAccountToken", True, "has no token"),
        ("spec/volumes", [*volumes, token], "only empty volumes"),
        ("spec/volumes", [*volumes, {"name": "x", "secret": {"secretName": "x"}}], "only empty volumes"),
        (f"{box}/envFrom", [{"secretRef": {"name": "x"}}], "no variables from elsewhere"),
        ("spec/volumes", [*volumes, {"name": "x", "hostPath": {"path": "/"}}], "hostPath"),
        ("spec/hostPID", True, "host namespaces"),
        (f"{box}/readinessProbe", {"tcpSocket": {"port": 80}}, "no probes"),
        (f"{box}/securityContext/capabilities/add", ["MKNOD"], "no privileges"),
        (f"{box}/securityContext/capabilities/drop", [], "no privileges"),
        (f"{box}/securityContext/allowPrivilegeEscalation", True, "no privileges"),
        (f"{box}/image", "lab.local/other:1", "runs Skep's image"),
        (f"{box}/resources", {}, "has limits"),
        ("spec/initContainers", [{"name": "x", "image": "x"}], "and no others"),
        ("spec/securityContext/sysctls", [], "no ping sockets"),
        ("spec/nodeName", "lab-node", "where and how"),
        ("spec/nodeSelector", {}, "where and how"),
        ("metadata/ownerReferences", [], "an owner"),
        ("metadata/annotations", {"k8s.v1.cni.cncf.io/networks": NODE}, "network plugin"),
    ]:
        pod = parent = copy.deepcopy(sandbox)
        *parents, last = path.split("/")
        for key in parents:
            parent = parent[int(key) if key.isdigit() else key]
        parent[last] = value
        assert cause in create(thief, pod).stderr, path


def test_a_stolen_token_cannot_turn_a_sandbox_into_something_else(victim, thief):
    pod = ("-n", victim.sandbox_namespace, "pod", until(victim.sandboxes)[0]["metadata"]["name"], "--dry-run=server")
    assert thief("label", *pod, "note=fine").returncode == 0
    other_image = {"spec": {"containers": [{"name": "box", "image": "lab.local/other:1"}]}}
    assert "runs Skep's image" in thief("patch", *pod, "-p", json.dumps(other_image)).stderr
    assert "an owner" in thief("patch", *pod, "-p", '{"metadata": {"finalizers": ["example.com/stay"]}}').stderr


def test_the_operator_reads_no_secret_and_cannot_widen_its_rights_directly():
    operator = "--as=system:serviceaccount:skep-system:skep-operator"
    assert kubectl("auth", "can-i", operator, "bind", "clusterroles/skep-listener") == "yes\n"
    for right in ("get secrets", "bind clusterroles/admin", "escalate clusterroles", "delete pvc"):
        assert kubectl("auth", "can-i", operator, "-A", *right.split(), check=False) == "no\n", right
    assert get("validatingadmissionpolicy", "skep-listener")["status"]["typeChecking"] == {}


def test_an_analyst_reviews_evidence_and_nothing_more(victim, marker, tmp_path):
    victim.ssh(f"echo {marker}")
    session = victim.evidence.sealed(marker)
    apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "ana"}}, namespace=victim.namespace)
    config = ("--kubeconfig", kubeconfig(tmp_path / "config", victim.namespace, "ana"))
    assert "forbidden" in victim.skep("show", session.id, *config, check=False).stderr

    subject = f"--serviceaccount={victim.namespace}:ana"
    victim.kubectl("create", "rolebinding", "ana", "--clusterrole=skep-analyst", subject)
    until(lambda: marker in victim.skep("show", session.id, *config, check=False).stdout, "the analyst's view")
    for right in ("get secrets", "create pods", "create pods --subresource=exec", "patch honeypots"):
        assert victim.kubectl("auth", "can-i", *config, *right.split(), check=False) == "no\n", right
