"""What the chart renders, and what its advice says. The installed release is left as it is."""

import json
import shutil

import pytest
import yaml

from support import ROOT, get, kubectl, run, until

CHART = ROOT / "charts/skep"
SELECTOR = {"app.kubernetes.io/name": "skep", "app.kubernetes.io/component": "operator"}
NUMERALS = ["123456", "007", "1e3", "0x1F", "1.10", "12345678901234567890", "yes", "null", ""]
HONEYPOTS = [
    {"name": "plain", "spec": {"ssh": {}}},
    {
        "name": "picky",
        "namespace": "default",
        "labels": {"team": "red"},
        "annotations": {"ticket": "17"},
        "spec": {"ssh": {"logins": [{"user": "0", "password": word} for word in NUMERALS]}, "mcp": {}},
    },
]
EVERYTHING = {
    "pullSecrets": ["pull"],
    "commonLabels": {"team": "blue", "blank": "", **dict.fromkeys(SELECTOR, "other")},
    "platformUserIds": True,
    "listenerPriorityClassName": "high",
    "sandboxPriorityClassName": "low",
    "operator": {
        "priorityClassName": "system-cluster-critical",
        "podLabels": {"tier": "1", **dict.fromkeys(SELECTOR, "another")},
        "podAnnotations": {"example.com/note": "true"},
    },
    "honeypots": HONEYPOTS,
}


def template(values, *options, chart=CHART, check=True):
    where = ("--namespace=skep-system", "--kube-version=1.31.0")
    return run("helm", "template", "skep", chart, *where, "-f", "-", *options, input=json.dumps(values), check=check)


def render(values, *options, chart=CHART):
    """The objects, by kind and name."""
    objects = yaml.load_all(template(values, *options, chart=chart).stdout, yaml.CSafeLoader)
    return {(it["kind"], it["metadata"]["name"]): it for it in objects if it}


def operator_pod(objects):
    return objects["Deployment", "skep-operator"]["spec"]["template"]


@pytest.fixture(scope="module")
def defaults():
    return render({})


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


@pytest.mark.parametrize("alias", [None, "decoys"])
def test_a_parent_chart_turns_it_on_and_off(alias, everything, tmp_path):
    key = alias or "skep"
    dependency = {"name": "skep", "version": "*", "condition": f"{key}.enabled", **({"alias": alias} if alias else {})}
    parent = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]}
    (tmp_path / "Chart.yaml").write_text(json.dumps(parent))
    shutil.copytree(CHART, tmp_path / "charts/skep")
    assert render({"global": {"region": "north"}, key: {"enabled": True, **EVERYTHING}}, chart=tmp_path) == everything
    assert render({key: {"enabled": False}}, chart=tmp_path) == {}


def test_common_labels_are_everywhere_but_in_selectors_and_replace_none():
    objects = render({**EVERYTHING, "podMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}})
    pod = operator_pod(objects)
    for name, it in {**objects, "pod": pod}.items():
        team = "red" if name == ("Honeypot", "picky") else "blue"
        assert it["metadata"]["labels"].items() >= {"team": team, "blank": "", "app.kubernetes.io/name": "skep"}.items()
    assert pod["metadata"]["labels"].items() >= SELECTOR.items()
    assert objects["Deployment", "skep-operator"]["spec"]["selector"] == {"matchLabels": SELECTOR}
    assert objects["NetworkPolicy", "skep-operator"]["spec"]["podSelector"] == {"matchLabels": SELECTOR}


def test_the_operator_takes_its_values_and_no_sidecar(defaults, everything):
    plain, tuned = operator_pod(defaults), operator_pod(everything)
    for pod in (plain, tuned):
        assert pod["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
        assert pod["metadata"]["labels"]["istio.io/dataplane-mode"] == "none"
        assert pod["metadata"]["annotations"]["linkerd.io/inject"] == "disabled"
    assert tuned["metadata"]["labels"]["tier"] == "1" and tuned["metadata"]["annotations"]["example.com/note"] == "true"
    assert tuned["spec"]["priorityClassName"] == "system-cluster-critical" and "priorityClassName" not in plain["spec"]
    assert plain["spec"]["securityContext"] == {
        **tuned["spec"]["securityContext"],
        "runAsUser": 65532,
        "runAsGroup": 65532,
    }
    assert tuned["spec"]["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}
    assert set(tuned["spec"]["containers"][0]["args"]) - set(plain["spec"]["containers"][0]["args"]) == {
        "--pull-secret=pull",
        "--platform-user-ids",
        "--listener-priority-class=high",
        "--sandbox-priority-class=low",
    }


def test_the_crd_and_the_network_policy_have_switches(defaults):
    policy = defaults["NetworkPolicy", "skep-operator"]["spec"]
    assert (policy["ingress"], policy["egress"]) == ([{"ports": [{"protocol": "TCP", "port": 9090}]}], [{}])
    without = render({"crds": {"enabled": False}, "operator": {"networkPolicy": {"enabled": False}}})
    assert {kind for kind, _ in defaults.keys() - without.keys()} == {"CustomResourceDefinition", "NetworkPolicy"}


def test_values_that_are_missing_after_reuse_values_take_their_defaults(defaults):
    later = ["enabled", "commonLabels", "platformUserIds", "crds", "honeypots"]
    later += ["listenerPriorityClassName", "sandboxPriorityClassName"]
    operator = dict.fromkeys(["priorityClassName", "podLabels", "podAnnotations", "networkPolicy"])
    assert render({**dict.fromkeys(later), "operator": operator}) == defaults


def test_honeypots_are_plain_objects_just_as_they_were_given(everything):
    plain, picky = (everything["Honeypot", it["name"]] for it in HONEYPOTS)
    assert [plain["spec"], picky["spec"]] == [it["spec"] for it in HONEYPOTS]
    assert (plain["metadata"]["namespace"], picky["metadata"]["namespace"]) == ("skep-system", "default")
    assert "annotations" not in plain["metadata"] and picky["metadata"]["annotations"] == {"ticket": "17"}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"sandboxPriorityClassName": "system-node-critical"}, "must not start with system-"),
        ({"honeypots": [{"name": "bare"}]}, "spec"),
        ({"honeypots": [{"name": "typo", "spec": {}, "lables": {}}]}, "lables"),
        ({"honeypots": [HONEYPOTS[0], {**HONEYPOTS[0], "namespace": "skep-system"}]}, "skep-system/plain twice"),
    ],
)
def test_values_that_cannot_work_are_refused(values, cause):
    refusal = template(values, check=False)
    assert refusal.returncode == 1 and cause in refusal.stderr


def drift(rendered, stored, path):
    """The paths of the rendered fields that are stored otherwise."""
    if isinstance(rendered, dict) and isinstance(stored, dict):
        return [it for key, value in rendered.items() for it in drift(value, stored.get(key), f"{path}.{key}")]
    if isinstance(rendered, list) and isinstance(stored, list) and len(rendered) == len(stored):
        return [it for i, value in enumerate(rendered) for it in drift(value, stored[i], f"{path}[{i}]")]
    return [] if rendered == stored else [path]


def test_the_api_server_stores_every_field_as_it_is_rendered(defaults, everything):
    for objects in (defaults, everything):
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects.values())})
        dry_run = ("apply", "--server-side", "--field-manager=helm", "--force-conflicts", "--dry-run=server")
        stored = json.loads(kubectl(*dry_run, "-o", "json", "-f", "-", input=listing))["items"]
        pairs = zip(objects.items(), stored, strict=True)
        assert [path for (name, rendered), it in pairs for path in drift(rendered, it, "/".join(name))] == []


def warnings(spec):
    honeypot = {"apiVersion": "skep.dev/v1alpha1", "kind": "Honeypot", "metadata": {"name": "advised"}, "spec": spec}
    done = run("kubectl", "create", "--dry-run=server", "-n", "default", "-f", "-", input=json.dumps(honeypot))
    return done.stderr.splitlines()


def logins(*rules):
    return {"ssh": {"logins": [dict(zip(("user", "password"), rule.split("/"), strict=True)) for rule in rules]}}


def test_sound_specs_get_no_warning():
    assert until(lambda: get("validatingadmissionpolicy", "skep-advice").get("status"))["typeChecking"] == {}
    assert warnings({"mcp": {}}) == []
    assert warnings({"ssh": {}, "alerts": {"webhookSecret": "chat", "cooldown": "1m", "events": ["mail.sent"]}}) == []
    assert warnings(logins("root/a", "root/b", "roo/ta", "app/a", "root/*", "/x", "x/", "*/a", "*/*")) == []
    assert run("kubectl", "apply", "--dry-run=server", "-f", ROOT / "deploy/examples").stderr == ""


@pytest.mark.parametrize("alerts", [{"events": ["mail.sent"]}, {"exceptSources": ["10.0.0.0/8"]}, {"cooldown": 0}])
def test_alerts_with_nowhere_to_go_get_a_warning(alerts):
    [warning], [field] = warnings({"ssh": {}, "alerts": alerts}), alerts
    assert f"or alerts.destinations, so setting alerts.{field} has no effect: name a Secret" in warning


@pytest.mark.parametrize("earlier", ["*/*", "root/hunter2", "root/*", "*/hunter2"])
def test_a_login_rule_that_can_never_match_gets_a_warning(earlier):
    [warning] = warnings(logins("app/first", earlier, "root/hunter2"))
    assert "ssh.logins[2] can never match, since ssh.logins[1] covers it" in warning
    assert "move it up" in warning and "hunter2" not in warning


def test_a_part_that_is_applied_with_no_value_gets_a_warning(honeypots):
    apply = ("kubectl", "-n", honeypots.namespace(), "apply", "-f", "-")

    def applied(**parts):
        honeypot = {"apiVersion": "skep.dev/v1alpha1", "kind": "Honeypot", "spec": {"ssh": {}, **parts}}
        honeypot["metadata"] = {"name": "advised", "labels": {"skep.dev/shard": "nobody"}}
        return run(*apply, input=json.dumps(honeypot)).stderr

    assert "write `mcp: {}` to turn it on" in applied(mcp=None)
    assert applied() == ""
    assert "write `internet: {}` to turn it on" in applied(internet=None)
    assert "write `fetch: {}` to turn it on" in applied(internet={"fetch": None})
    assert applied(sandbox={"files": [{"path": "/a.json", "content": '{"internet":null}'}]}) == ""


def test_the_longest_list_of_rules_is_searched_to_its_end():
    rules = [f"administrator{i}/a-long-password-{i}" for i in range(1022)]
    [warning] = warnings(logins(*rules, *rules[-2:]))
    assert "ssh.logins[1022] can never match, since ssh.logins[1020]" in warning and "2 rules" in warning


def test_only_a_change_of_the_spec_is_warned_of_again(honeypots):
    honeypot = {"apiVersion": "skep.dev/v1alpha1", "kind": "Honeypot", "spec": logins("*/*", "root/x")}
    honeypot["metadata"] = {"name": "advised", "labels": {"skep.dev/shard": "nobody"}}
    here = ("kubectl", "-n", honeypots.namespace())
    patch = (*here, "patch", "honeypot", "advised", "--type=merge")
    assert "never match" in run(*here, "create", "-f", "-", input=json.dumps(honeypot)).stderr
    assert run(*here, "label", "honeypot", "advised", "team=blue").stderr == ""
    assert run(*patch, "--subresource=status", "-p", '{"status": {"observedGeneration": 1}}').stderr == ""
    assert "never match" in run(*patch, "-p", '{"spec": {"mcp": {}}}').stderr
