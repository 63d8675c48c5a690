"""Nothing gets out of a sandbox, and no shell is given while something could."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime

import pytest

from support import NODE, SOURCES, VISITOR, apply, get, image, kubectl, policies, until

# The promise is 15 s from the fault.
PROMPTLY = 15

# Prints which of its arguments it reached. UDP has no answer, so the canary is asked about that.
REACH = """
import json, socket, sys
from concurrent.futures import ThreadPoolExecutor

def reaches(target):
    kind, host, port = target.split(":")
    try:
        if kind == "tcp":
            socket.create_connection((host, int(port)), timeout=2).close()
        elif kind == "udp":
            socket.socket(type=socket.SOCK_DGRAM).sendto(b"hello", (host, int(port)))
            return False
        else:
            sock = socket.socket(type=getattr(socket, kind), proto=socket.IPPROTO_ICMP)
            sock.sendto(bytes.fromhex("0800f7ff00000000"), (host, 0))
        return True
    except OSError:
        return False

targets = sys.argv[1:]
print(json.dumps([t for t, reached in zip(targets, ThreadPoolExecutor(20).map(reaches, targets)) if reached]))
"""


@pytest.fixture(scope="module")
def pair(module_honeypots, hp):
    """Two Honeypots: with the defaults, and with allowNodeAccess."""
    specs = [{"warm": 1}, {"warm": 1, "allowNodeAccess": True}]
    made = [module_honeypots({"ssh": {}, "sandbox": sandbox}, wait=False) for sandbox in specs]
    yield [honeypot.wait_ready() for honeypot in made]
    hp.wait_ready()


@pytest.fixture
def strict(pair):
    return pair[0].wait_ready()


@pytest.fixture(scope="module")
def outsider(module_honeypots):
    """The arguments of `kubectl exec` for a pod that no policy covers, to show that a test could fail."""
    where = ("-n", module_honeypots.namespace("baseline"))
    until(lambda: get(*where, "serviceaccount", "default"))
    grace = '--overrides={"spec": {"terminationGracePeriodSeconds": 1}}'
    kubectl(*where, "run", "outsider", f"--image={image('sandbox')}", grace, "--", "sleep", "inf")
    kubectl(*where, "wait", "pod/outsider", "--for=condition=Ready", "--timeout=100s")
    return (*where, "outsider")


@contextmanager
def visit(honeypot, marker, source=VISITOR):
    """A session that has run a command, and its `sandbox.claimed` event."""
    with honeypot.paramiko(source=source) as client:
        assert client.exec_command(f"echo {marker} | tee /root/left")[1].read().decode() == f"{marker}\n"
        yield honeypot.evidence.sessions(marker)[0].events("sandbox.claimed")[0]


def box(honeypot, pod):
    """The arguments of `kubectl exec`, which goes round the seccomp filter, for a box."""
    return ("-n", honeypot.sandbox_namespace, pod, "-c", "box")


def assert_closed_for_business(honeypot, marker):
    """The open session was ended and collected, and a new login is recorded but gets no shell."""
    session = honeypot.evidence.sealed(marker)
    assert session.metadata["end_reason"] == "not_contained" and "/root/left" in session.changes
    refused = honeypot.ssh("echo shell", user=f"late{marker}", check=False)
    assert refused.returncode != 0 and "shell" not in refused.stdout
    assert honeypot.evidence.journal("login.accepted", username=f"late{marker}")
    assert honeypot.metric("skep_contained") == 0


def test_a_box_reaches_nothing_by_tcp_udp_or_icmp(strict, outsider, canary, marker):
    listener = strict.listener["status"]["podIP"]
    tcp = [canary.address, f"{listener}:9090", f"{listener}:9091", "10.96.0.1:443", f"{NODE}:6443", f"{NODE}:10250"]
    open_to_others = [*(f"tcp:{address}" for address in tcp), f"SOCK_RAW:{VISITOR}:0"]
    with visit(strict, f"a{marker}") as mine, visit(strict, f"b{marker}") as theirs:
        neighbour = get("-n", strict.sandbox_namespace, "pod", theirs["pod"])["status"]["podIP"]
        server = "import socket, time; s = socket.create_server(('', 8000)); time.sleep(120)"
        kubectl("exec", *box(strict, theirs["pod"]), "--", "sh", "-c", f'python3 -c "{server}" >/dev/null 2>&1 &')

        def reached(pod, *targets):
            return json.loads(kubectl("exec", *pod, "--", "python3", "-c", REACH, *targets))

        until(lambda: reached(box(strict, theirs["pod"]), f"tcp:{neighbour}:8000"), "the neighbour's server")
        targets = [*open_to_others, f"tcp:{neighbour}:8000", f"udp:{canary.address}", f"SOCK_DGRAM:{VISITOR}:0"]
        assert reached(box(strict, mine["pod"]), *targets) == []
    assert canary.hits == []
    assert set(reached(outsider, *targets)) >= set(open_to_others)
    until(lambda: {kind for kind, _ in canary.hits} == {"tcp", "udp"}, "the canary to see the outsider")


@pytest.mark.parametrize(
    "hole",
    [{"ports": [{"protocol": "UDP", "port": 53}]}, {"to": [{"ipBlock": {"cidr": f"{SOURCES[-1]}/32"}}]}],
    ids=["dns", "one host"],
)
def test_a_foreign_policy_ends_sessions_until_it_goes(strict, marker, hole):
    spec = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [hole]}
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "hole"}, "spec": spec}
    with ExitStack() as stack:
        stack.enter_context(visit(strict, marker))
        apply(policy, namespace=strict.sandbox_namespace)
        stack.callback(kubectl, "-n", strict.sandbox_namespace, "delete", "networkpolicy", "hole")
        found = strict.wait("Contained", "False", "ForeignPolicy", timeout=PROMPTLY)
        assert "kubectl delete networkpolicy hole" in found["message"]
        assert_closed_for_business(strict, marker)
    assert strict.wait_ready().ssh("echo back").stdout == "back\n"
    until(lambda: "ForeignPolicy" in strict.events())


def test_a_policy_that_denies_all_stops_nothing_in_either_namespace(strict, marker):
    spec = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny"}, "spec": spec}
    with visit(strict, marker):
        for namespace in (strict.sandbox_namespace, strict.namespace):
            apply(policy, namespace=namespace)
        until(lambda: strict.get("networkpolicy", "hp-egress"), "the listener's way to the API server")
        # The second needs a new pod, and so a new connection to the API server.
        assert [strict.ssh("echo shell").stdout for _ in range(2)] == ["shell\n"] * 2
    assert strict.evidence.sealed(marker).metadata["end_reason"] == "client_closed"
    strict.kubectl("delete", "networkpolicy", "deny")
    until(lambda: not strict.get("networkpolicy", "hp-egress"), "that policy to go with its cause")


@pytest.mark.disruptive
def test_a_plugin_that_ignores_policies_is_found_out_at_the_start_and_later(strict, honeypots, marker):
    with visit(strict, marker), policies("off"):
        found = strict.wait("Contained", "False", "PolicyNotEnforced", timeout=PROMPTLY)
        assert "does not enforce NetworkPolicies" in found["message"]
        newcomer = honeypots({"ssh": {}, "sandbox": {"warm": 1}}, wait=False)
        assert_closed_for_business(strict, marker)
        newcomer.wait("Contained", "False", "PolicyNotEnforced")
        assert "Serving" not in newcomer.events()
    for honeypot in (strict, newcomer):
        assert honeypot.wait_ready().ssh("echo back").stdout == "back\n"


@pytest.mark.disruptive
def test_a_reachable_node_is_a_failure_unless_it_is_accepted(pair, strict, honeypots, marker):
    lenient = pair[1].wait_ready()
    sandbox = {"warm": 1, "allowNodeAccess": True, "probeTargets": [f"{NODE}:10256"]}
    wary = honeypots({"ssh": {}, "sandbox": sandbox})
    with visit(strict, marker), policies("node-open"):
        found = strict.wait("Contained", "False", "NodeReachable", timeout=PROMPTLY)
        assert "allowNodeAccess" in found["message"]
        assert_closed_for_business(strict, marker)
        lenient.wait("Contained", "True", "NodeAccessAllowed")
        assert lenient.ssh("echo shell").stdout == "shell\n"
        assert f"{NODE}:10256" in wary.wait("Contained", "False", "TargetReachable")["message"]
    lenient.wait("Contained", "True", "Proved")


@pytest.mark.disruptive
def test_no_box_is_handed_out_before_its_late_policy_has_closed_it(strict, outsider, canary, marker):
    fetch = ("--", "wget", "-qO-", "--tries=1", "--timeout=1", canary.url)
    older = {pod["metadata"]["name"] for pod in strict.sandboxes()}

    def age_when_handed_out(number):
        with visit(strict, f"{marker}-{number:02}", SOURCES[number % len(SOURCES)]) as claimed:
            wget = kubectl("exec", *box(strict, claimed["pod"]), "--", "sh", "-c", '"$@"; echo $?', *fetch)
            assert wget == "4\n"
            made = get("-n", strict.sandbox_namespace, "pod", claimed["pod"])["metadata"]["creationTimestamp"]
        age = datetime.fromisoformat(claimed["time"]) - datetime.fromisoformat(made)
        return None if claimed["pod"] in older else age.total_seconds()

    with policies("late"), ThreadPoolExecutor(7) as pool:
        ages = [age for age in pool.map(age_when_handed_out, range(20)) if age is not None]
    assert canary.hits == []
    assert len(ages) >= 15 and min(ages) >= 6
    assert kubectl("exec", *outsider, *fetch) == "canary\n"
