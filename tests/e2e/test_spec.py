"""What the API server makes of a Honeypot as people type it."""

import json

import pytest
import yaml

from support import ROOT, kubectl, run

EXAMPLES = sorted((ROOT / "deploy/examples").glob("*.yaml"))
DRY_RUN = ["kubectl", "create", "--dry-run=server", "-n", "default", "-o", "json", "-f", "-"]


def document(spec, name="typed"):
    return f"apiVersion: skep.dev/v1alpha1\nkind: Honeypot\nmetadata: {{name: {name}}}\nspec: {spec}\n"


def stored(text):
    return json.loads(run(*DRY_RUN, input=text).stdout)["spec"]


def test_the_smallest_spec_gets_the_documented_defaults():
    spec = stored(document("{ssh: {}}"))
    assert "mcp" not in spec
    assert spec["ssh"]["logins"] == [{"user": "*", "password": "*", "action": "Accept"}]
    assert spec["service"]["type"] == "ClusterIP"
    assert spec["sandbox"]["resources"]["limits"] == {"memory": "256Mi", "cpu": "500m", "ephemeral-storage": "1Gi"}
    assert (spec["sandbox"]["warm"], spec["sandbox"]["max"], spec["limits"]["commandTimeout"]) == (2, 20, "30s")
    assert (spec["evidence"]["size"], spec["evidence"]["retention"]) == ("5Gi", "30d")


REFUSED = [
    ("{}", "at least one of ssh and mcp"),
    ("{ssh: }", "`ssh: {}` takes every default"),
    ("{ssh: {prot: 22}}", 'unknown field "spec.ssh.prot"'),
    ("{ssh: {port: 70000}}", "less than or equal to 65535"),
    ("{ssh: {}, service: {type: LoadBalancer}}", "ssh.port must be given"),
    ("{ssh: {port: 5000}, mcp: {}}", "must differ"),
    ("{ssh: {nodePort: 30022}}", "nodePort needs"),
    ("{ssh: {}, service: {loadBalancerClass: a/b}}", "need type: LoadBalancer"),
    ("{ssh: {logins: [{password: 000123}]}}", "must be in quotes"),
    ("{ssh: {logins: [{password: yes}]}}", "logins[0].password"),
    ("{ssh: {serverVersion: OpenSSH_9}}", "must start with SSH-2.0-"),
    ("{ssh: {}, limits: {idleTimeout: 30}}", "duration with a unit"),
    ("{ssh: {}, limits: {commandTimeout: 0s}}", "above zero"),
    ("{ssh: {}, evidence: {size: 5GB}}", "such as 32Mi or 1G"),
    ("{ssh: {}, evidence: {size: 5}}", "with a unit"),
    ("{ssh: {}, evidence: {maxFileSize: 32m}}", "such as 32Mi or 1G"),
    ("{ssh: {}, sandbox: {files: [{path: /a, mode: 644}]}}", "octal mode in quotes"),
    ("{ssh: {}, sandbox: {files: [{path: /a, mode: 400}]}}", "octal mode in quotes"),
    ("{ssh: {}, sandbox: {files: [{path: /a/../b}]}}", "absolute path"),
    ("{ssh: {}, sandbox: {max: 1}}", "must not exceed max"),
    ("{ssh: {}, sandbox: {probeTargets: [10.0.0.1]}}", "must be host:port"),
    ("{ssh: {}, ignoreSources: [10.0.0.0/33]}", "an address or a CIDR"),
    ("{ssh: {}, alerts: {events: [login]}}", '"login.accepted"'),
    ("{ssh: {}, internet: {sites: [{url: 'ftp://files.test/a'}]}}", "must be an http or https URL"),
    ("{ssh: {}, internet: {sites: [{url: /a.sh}]}}", "must be an http or https URL"),
    ("{ssh: {}, internet: {sites: [{url: files.test, status: 20}]}}", "greater than or equal to 200"),
    ("{ssh: {}, internet: {fetch: true}}", "must be of type object"),
    ("{ssh: {}, internet: {fetch: {allow: [files.test]}}}", "an address or a CIDR"),
    ("{ssh: {}, internet: {fetch: {maxSize: 5}}}", "from 1Ki to 1Gi"),
    ("{ssh: {}, sandbox: {linger: 30}}", "duration with a unit"),
    ("{ssh: {}, alerts: {webhookSecret: 'https://hooks.test/T0'}}", "a URL or a key goes into a Secret"),
    ("{ssh: {}, internet: {fetch: {proxySecret: 'http://proxy.test'}}}", "a URL or a key goes into a Secret"),
    ("{ssh: {hostKeySecret: /etc/ssh/key}}", "must be the name of an object"),
    ("{mcp: {path: mcp}}", "must start with /"),
    ("{ssh: {}, sandbox: {files: [{path: /a, content: !!binary iVBORw==}]}}", "secretKeyRef: {name: NAME, key: KEY}"),
    ("{ssh: {}, internet: {sites: [{url: a.test, body: !!binary iVBORw==}]}}", "take only text"),
    ("{mcp: {tools: [{name: a, reply: !!binary iVBORw==}]}}", "take only text"),
    ("{ssh: {}, sandbox: {files: [{path: /a, content: a, secretKeyRef: {name: a, key: a}}]}}", "only one of content"),
    ("{ssh: {}, sandbox: {files: [{path: /a, secretKeyRef: {name: a}}]}}", "secretKeyRef.key: Required"),
    ("{ssh: {}, sandbox: {files: [{path: /a, watch: [a]}]}}", "at least 4"),
    ("{ssh: {loginsSecret: a, logins: [{user: root}]}}", "takes the place of logins"),
    ("{mcp: {tools: [{name: a}]}}", "either run or reply"),
    ("{mcp: {tools: [{name: agterm_tool, reply: a}]}}", "the name of the terminal tool"),
    ("{mcp: {tools: [{name: a, run: a, arguments: [{name: file-path}]}]}}", "also a variable's name"),
    ("{mcp: {tools: [{name: a, run: a, arguments: [{name: PATH}]}]}}", "the shell obeys"),
    ("{mcp: {tools: [{name: a, run: a, arguments: [{name: a, type: int}]}]}}", '"integer"'),
    ("{mcp: {allowOrigins: [app.test]}}", "allowOrigins[0]"),
    ("{mcp: {allowOrigins: [app.test]}}", "with a scheme and no path"),
    ("{mcp: {allowOrigins: ['https://app.test/chat']}}", "with a scheme and no path"),
    ("{mcp: {tools: [{name: read file, reply: a}]}}", "only letters, digits and"),
    ("{ssh: {}, sandbox: {machine: {memory: 48GB}}}", "Mi, Gi, Ti), such as 48Gi"),
    ("{ssh: {}, sandbox: {users: [{name: a, shell: bash}]}}", "absolute path, such as /bin/bash"),
    ("{ssh: {}, sandbox: {users: [{name: a, home: ~/a}]}}", "must be an absolute path"),
    ("{ssh: {}, sandbox: {users: [{name: a, sudo: nopassword}]}}", '"NoPassword"'),
    ("{ssh: {}, evidence: {archive: {url: 'https://s3.test/a', secret: a}}}", "as AWS_ENDPOINT_URL"),
    ("{ssh: {}, alerts: {destinations: [{secret: a, format: slack}]}}", '"Slack"'),
    ("{ssh: {}, alerts: {destinations: [{secret: a, events: [bait]}]}}", '"bait.used"'),
    ("{ssh: {}, alerts: {destinations: [{secret: 'https://hooks.test/T0'}]}}", "a URL or a key goes into a Secret"),
]


@pytest.mark.parametrize(("spec", "cause"), REFUSED)
def test_a_bad_spec_is_refused_with_its_cause(spec, cause):
    refusal = run(*DRY_RUN, input=document(spec), check=False)
    assert refusal.returncode != 0 and cause in refusal.stderr


@pytest.mark.parametrize(("field", "example"), [("limits.idleTimeout", "1h30m"), ("evidence.size", "32Mi")])
def test_explain_gives_a_values_form_and_an_example(field, example):
    text = kubectl("explain", f"honeypot.spec.{field}")
    assert example in text and "<string>" in text


@pytest.mark.parametrize("name", ["a" * 64, "1st", "a.b"])
def test_a_name_that_no_service_could_have_is_refused(name):
    assert "also a Service's" in run(*DRY_RUN, input=document("{ssh: {}}", name), check=False).stderr


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_is_accepted_also_as_windows_saves_it(path):
    honeypots = [text for text in path.read_text().split("\n---\n") if yaml.safe_load(text)["kind"] == "Honeypot"]
    assert honeypots
    for text in honeypots:
        text = text.replace("  name: ", "  name: dry-", 1)
        assert stored("\ufeff" + text.replace("\n", "\r\n")) == stored(text)


def test_values_reach_the_listener_as_their_writer_meant_them(honeypots):
    honeypot = honeypots({"ssh": {}}, wait=False)
    typed = """
      ssh: {logins: [{password: "000123"}]}
      ignoreSources: [192.0.2.7, 10.1.2.3/8]
      limits: {commandTimeout: 90s, sessionTimeout: 1h30m, rejoinWindow: 0}
      evidence: {maxSessionSize: 1G, maxFileSize: 1.5Mi}
      sandbox:
        warm: 0
        resources: {limits: {cpu: "0.25"}}
        files: [{path: /a, mode: 0644}, {path: /b, mode: "0400"}, {path: /c, mode: "755"}]
    """
    kubectl("-n", honeypot.namespace, "patch", "honeypot", "hp", "--type=merge", "-p", f"spec:{typed}")
    honeypot.wait("Ready")
    spec = json.loads(honeypot.get("configmap", "hp-listener")["data"]["listener.json"])["spec"]
    assert spec["ssh"]["logins"] == [{"user": "*", "password": "000123", "action": "Accept"}]
    assert spec["ignoreSources"] == ["192.0.2.7/32", "10.0.0.0/8"]
    assert [spec["limits"][key] for key in ("commandTimeout", "sessionTimeout", "rejoinWindow")] == ["90s", "90m", "0s"]
    assert (spec["evidence"]["maxSessionSize"], spec["evidence"]["maxFileSize"]) == ("1G", "1536Ki")
    assert spec["sandbox"]["resources"]["limits"] == {"cpu": "250m", "memory": "256Mi", "ephemeral-storage": "1Gi"}
    assert [file["mode"] for file in spec["sandbox"]["files"]] == ["0644", "0400", "0755"]
