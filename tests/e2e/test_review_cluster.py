"""The reading commands against a live Honeypot, and against the volume that it leaves behind."""

import io
import json
import os
import tarfile
import urllib.request
from collections import Counter

import pytest

from support import NODE, ROOT, VISITOR, get, kubectl, of_type, run, skep, until, visits
from support.proxy import tinyproxy
from support.reading import background, check_against_schemas


@pytest.fixture(scope="module")
def visited(module_honeypots):
    hp = module_honeypots(visits.SPEC)
    return hp, visits.varied(hp)


def readers(hp):
    return hp.get("pods", "-l", "app.kubernetes.io/component=reader") or []


def kubeconfig_of(hp, account, roles, folder):
    """A kubeconfig whose context is in the Honeypot's namespace, with only these roles there."""
    hp.kubectl("create", "serviceaccount", account)
    for role in roles:
        binding = [f"{account}-{role}", f"--clusterrole={role}", f"--serviceaccount={hp.namespace}:{account}"]
        hp.kubectl("create", "rolebinding", *binding)
    config = json.loads(kubectl("config", "view", "--raw", "--minify", "--flatten", "-o", "json"))
    config["users"][0]["user"] = {"token": hp.kubectl("create", "token", account).strip()}
    config["contexts"][0]["context"]["namespace"] = hp.namespace
    path = folder / account
    path.write_text(json.dumps(config))
    return path


def test_real_evidence_meets_the_published_schemas(visited):
    hp, _ = visited
    met = check_against_schemas(hp.evidence.path)
    assert met >= {"login.refused", "mcp.request", "file.captured", "bait.read", "network.attempted", "session.closed"}


def test_sessions_and_show_tell_what_happened(visited):
    hp, sessions = visited
    listed = json.loads(hp.skep("sessions", "-o", "json").stdout)
    assert [each["session"] for each in listed][-4:] == [each.id for each in reversed(sessions.values())]
    shown = hp.skep("show", sessions["exec"].id[:8]).stdout
    for expected in ["│ out-42", "│ err", "exit 3", "< echo piped-script", "+nobody2:x:9:9", visits.BAIT["path"]]:
        assert expected in shown
    assert "│ by-agent" in hp.skep("show", sessions["mcp"].id).stdout
    assert "\ntyped-here\n" in hp.skep("replay", sessions["terminal"].id).stdout
    assert readers(hp) == []


def test_the_cluster_is_reached_wherever_kubectl_reaches_it(visited, tmp_path):
    hp, dead = visited[0], f"{VISITOR}:1"
    config = json.loads(kubectl("config", "view", "--raw", "--minify", "--flatten", "-o", "json"))
    with tinyproxy(VISITOR, tmp_path, {"kubernetes.default.svc": NODE}) as proxy:
        # Only the proxy knows this name.
        hidden = {"server": "https://kubernetes.default.svc:6443"}
        for cluster, variables, works in [
            ({}, {"HTTPS_PROXY": f"http://{dead}", "NO_PROXY": f"other.test,{NODE}"}, True),
            ({}, {"https_proxy": dead, "no_proxy": "10.200.0.0/24,"}, True),
            ({}, {"HTTPS_PROXY": f"http://{dead}", "NO_PROXY": "other.test"}, False),
            (hidden, {"HTTPS_PROXY": proxy}, True),
            ({**hidden, "proxy-url": proxy}, {"HTTPS_PROXY": dead, "NO_PROXY": "*"}, True),
        ]:
            entry = {**config["clusters"][0], "cluster": config["clusters"][0]["cluster"] | cluster}
            (tmp_path / "config").write_text(json.dumps({**config, "clusters": [entry]}))
            env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "config")}
            env |= variables
            outcomes = [run("kubectl", "version", env=env, check=False), hp.skep("sessions", env=env, check=False)]
            assert [done.returncode == 0 for done in outcomes] == [works] * 2, (variables, outcomes)


def test_every_changed_file_is_listed_and_can_be_fetched(visited, tmp_path):
    hp, sessions = visited
    hp.skep("files", "--fetch", tmp_path)
    fetched = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    changed = {change["sha256"] for each in sessions.values() for change in each.changes.values()} - {None}
    assert changed and changed <= fetched.keys()
    assert visits.SCRIPT in fetched.values()


def test_an_archive_holds_no_host_key_and_verifies_against_the_log(visited, tmp_path):
    hp, _ = visited
    archive = hp.skep("export", "--format", "archive", text=False).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert {name.split("/")[0] for name in tar.getnames()} == {"FORMAT", "journal", "sessions", "files"}
        assert not any(b"PRIVATE KEY" in tar.extractfile(member).read() for member in tar)
    assert any(b"PRIVATE KEY" in path.read_bytes() for path in hp.evidence.path.glob("private/**/*") if path.is_file())
    (tmp_path / "all.tar.gz").write_bytes(archive)
    (tmp_path / "log").write_text(hp.logs("--timestamps"))
    report = json.loads(
        skep("verify", "--dir", tmp_path / "all.tar.gz", "--log", tmp_path / "log", "-o", "json").stdout
    )
    assert report["damaged"] == [] and report["in_log"] >= 4


def test_an_analyst_reads_as_a_kubectl_plugin_without_exec(visited, tmp_path):
    hp, sessions = visited
    analyst = kubeconfig_of(hp, "analyst", ["skep-analyst"], tmp_path)
    as_analyst = {"env": {**os.environ, "KUBECONFIG": str(analyst)}}
    until(lambda: kubectl("auth", "can-i", "list", "pods", check=False, **as_analyst) == "yes\n", "the binding")
    assert kubectl("auth", "can-i", "create", "pods", "--subresource=exec", check=False, **as_analyst) == "no\n"
    assert sessions["exec"].id in kubectl("skep", "sessions", hp.name, **as_analyst)
    context = kubectl("config", "current-context").strip()
    assert "intact" in kubectl("skep", "--context", context, "-n", hp.namespace, "verify", hp.name)

    stranger = skep("sessions", hp.name, "--kubeconfig", kubeconfig_of(hp, "stranger", [], tmp_path), check=False)
    assert stranger.returncode == 1 and "forbidden" in stranger.stderr
    unknown = skep("sessions", "other", "-n", hp.namespace, check=False)
    assert unknown.returncode == 1 and "no claim other-evidence" in unknown.stderr


def test_the_review_port_is_open_only_on_the_pods_loopback(visited):
    hp, _ = visited
    from_node = ["curl", "--silent", "--max-time", "20", "--output", "/dev/null"]
    address = hp.listener["status"]["podIP"]
    node = [ROOT / "deploy/lab/lab", "node"]
    assert run(*node, *from_node, f"http://{address}:9090/metrics").returncode == 0
    assert run(*node, *from_node, f"http://{address}:9092/v1/ping", check=False).returncode == 7


def test_tail_gives_each_event_once_also_across_a_restart(visited, marker):
    hp, _ = visited
    with background("tail", hp.name, "-n", hp.namespace, "-o", "json", ready="Following") as output:

        def followed():
            return [json.loads(line) for line in output().split("\n")[:-1]]

        with hp.paramiko() as client:
            visits.execute(client, f"echo {marker}-1")
            until(lambda: of_type(followed(), "command.finished"), "a command of a session that is still open")
        first = hp.evidence.sealed(f"{marker}-1")
        hp.patch({"evidence": {"retention": "29d"}})
        hp.ssh(f"echo {marker}-2")
        second = hp.evidence.sealed(f"{marker}-2")
        until(lambda: of_type(followed(), "session.closed", session=second.id), "the second session's end")
        everything = followed()

    def counted(events):
        return Counter((event["connection"], event["seq"], event["event_type"]) for event in events)

    assert counted(everything) == counted(first.events() + second.events())


def test_a_deleted_honeypots_volume_is_read_through_a_pod_that_then_goes(visited, tmp_path):
    hp, sessions = visited
    hp.kubectl("delete", "honeypot", hp.name, timeout=200)
    until(lambda: not hp.get("deployments") and not hp.get("pods"), "the listener to go")
    refused = skep("sessions", hp.name, "--kubeconfig", kubeconfig_of(hp, "a", ["skep-analyst"], tmp_path), check=False)
    assert refused.returncode == 1 and "cannot start a pod to read the volume" in refused.stderr

    offline = kubeconfig_of(hp, "b", ["skep-analyst", "skep-analyst-offline"], tmp_path)
    with background("ui", hp.name, "--kubeconfig", offline, "--port", 0, ready="Open that") as output:
        with urllib.request.urlopen(f"{output().strip()}api/sessions?user=deploy", timeout=60) as answer:
            assert [each["session"] for each in json.load(answer)["sessions"]] == [sessions["upload"].id]
        with urllib.request.urlopen(
            f"{output().strip()}api/sessions/{sessions['upload'].id}/mark", timeout=60
        ) as answer:
            assert "is read-only: it has no running listener" in json.load(answer)["read_only"]
        [pod] = readers(hp)
        assert [mount["readOnly"] for mount in pod["spec"]["containers"][0]["volumeMounts"]] == [True]
    until(lambda: not readers(hp), "the temporary pod to go")
    assert hp.get("pvc", f"{hp.name}-evidence")


def test_beside_a_listener_that_cannot_start_the_volume_is_read_and_a_later_format_refused(honeypots):
    hp = honeypots({"ssh": {"hostKeySecret": "absent"}, "sandbox": {"warm": 0}}, wait=False)
    until(lambda: (get("-n", hp.namespace, "pvc", "hp-evidence") or {}).get("status", {}).get("phase") == "Bound")
    (hp.evidence.path / "FORMAT").write_text("2\n")
    assert 'the evidence has format "2"' in hp.skep("sessions", check=False).stderr
    until(lambda: not readers(hp), "the temporary pod to go")
