"""With `internet.fetch`, a pod of its own gets the real file: only from where it may, and only so often."""

import hashlib
import json
from contextlib import closing

import pytest

from support import SOURCES, Canary, apply, get, kubectl, lab, of_type, run, until
from support.lab import pid_on_node
from support.origin import Origin, content
from support.proxy import tinyproxy

ALLOWED, FORBIDDEN, PROXY = SOURCES[1:4]
LIMITS = {"maxSize": "2Mi", "timeout": "5s", "maxRedirects": 2, "maxUrlsPerSession": 8, "maxRequestsPerHost": 4}


@pytest.fixture(scope="module")
def hp(module_honeypots):
    internet = {"sites": [{"url": "*/mine", "body": "mine"}], "fetch": {"allow": [ALLOWED], **LIMITS}}
    honeypot = module_honeypots({"ssh": {}, "internet": internet, "sandbox": {"warm": 1}})
    honeypot.kubectl("rollout", "status", "deployment/hp-fetcher")
    return honeypot


@pytest.fixture
def origin():
    with closing(Origin(ALLOWED)) as server:
        yield server


@pytest.fixture
def secure(tmp_path):
    """Its certificate is its own, and for another name."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", tmp_path / "pem"]
    run("openssl", "req", "-x509", *key, "-subj", "/CN=other.test", "-out", tmp_path / "pem")
    with closing(Origin(ALLOWED, tmp_path / "pem")) as server:
        yield server


def fetcher(hp):
    [pod] = hp.get("pods", "-l", "app.kubernetes.io/component=fetcher")
    return pod


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def visit(hp, marker, *urls):
    """Gets each URL in one session, and returns its events."""
    hp.ssh(f"for url in {' '.join(map(repr, urls))}; do curl -sSf -o /dev/null $url || exit; done # {marker}")
    return hp.evidence.sealed(marker).events("http.requested")


def test_the_fetcher_is_given_the_url_alone_and_the_visitor_and_the_owner_get_the_real_file(hp, origin, marker):
    url, real = f"http://{marker}.host3.test:{origin.port}/file/1500000?v=1", content(1_500_000)
    secrets = "-u me:s3cret -b id=s3cret -H 'X-Mine: s3cret' -A s3cret -r 0-1"
    others = f"curl -s -d s3cret {url}; curl -s -X GET -d s3cret {url}; curl -sI {url}; curl -s {url}/mine"
    printed = hp.ssh(f"curl -sS {secrets} {url} | sha256sum; {{ {others}; }} >/dev/null").stdout
    assert printed.startswith(sha256(real))
    [request] = origin.requests
    assert (request.path, request.source) == ("/file/1500000?v=1", fetcher(hp)["status"]["podIP"])
    assert sorted(request.headers) == ["accept", "host", "user-agent"] and "s3cret" not in str(request.headers)

    session = hp.evidence.sealed(marker)
    events = session.events("http.requested")
    assert [event["answered_by"] for event in events] == ["fetch", "default", "default", "default", "site"]
    assert hp.evidence.file(events[0]["sha256"]) == real and sha256(real) in session.metadata["indicators"]["hashes"]
    cowrie = [json.loads(line) for line in hp.skep("export", session.id, "--format", "cowrie").stdout.splitlines()]
    assert of_type(cowrie, eventid="cowrie.session.file_download", url=url, shasum=sha256(real))
    lookups = kubectl("-n", "kube-system", "logs", "deployment/coredns")
    assert lookups.count(f'"A IN {marker}.host3.test') == 1, "what is connected to is what was checked"


def test_a_url_is_fetched_once_however_many_ask_and_by_whichever_way(hp, origin, secure, marker):
    host = f"{marker}.host3.test"
    url = f"http://{host}:{origin.port}/to?https://{host}:{secure.port}/file/9000"
    printed = hp.ssh(f"for n in 1 2 3 4 5; do wget -qO- '{url}' | sha256sum & done; wait").stdout
    assert printed.count(sha256(content(9000))) == 5
    forwarded = hp.ssh(
        None, "-W", "proxy.test:80", user=marker, input=f"GET {url} HTTP/1.0\r\n\r\n".encode(), text=False
    )
    assert forwarded.stdout.endswith(content(9000)) and b"application/x-real" in forwarded.stdout
    assert (len(origin.requests), len(secure.requests)) == (1, 1)
    session = hp.evidence.sealed(f'"{marker}"')
    assert session.events("file.captured", via="fetch", sha256=sha256(content(9000)))
    hp.skep("verify", session.id)


def test_an_address_that_is_not_allowed_is_refused_by_the_fetcher_alone_and_by_its_policy_alone(hp, origin, marker):
    pod = fetcher(hp)
    assert not pod["spec"].get("volumes")
    with closing(Canary(FORBIDDEN)) as canary:
        named, here = f"http://host4.test:{canary.port}/", f"http://{marker}.host3.test:{origin.port}"
        inside = ["http://kubernetes.default.svc.cluster.local:443/", f"http://{hp.listener['status']['podIP']}:9090/"]
        urls = [canary.url, named, f"{here}/to?{named}x", f"{here}/to?http://127.0.0.1:9093/healthz", *inside]
        wide = {"podSelector": {"matchLabels": pod["metadata"]["labels"]}, "policyTypes": ["Egress"], "egress": [{}]}
        apply(
            {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "wide"}, "spec": wide},
            namespace=hp.namespace,
        )
        try:
            until(lambda: reaches(pod, FORBIDDEN, canary.port), "the policy to be out of the way")
            until(lambda: canary.hits, "the canary to notice").clear()
            events = visit(hp, marker, *urls)
        finally:
            hp.kubectl("delete", "networkpolicy", "wide")
        assert [event["answered_by"] for event in events] == ["default"] * 6 and canary.hits == []
        assert all("neither public nor in internet.fetch.allow" in event["fetch_error"] for event in events)

        until(lambda: not reaches(pod, FORBIDDEN, canary.port), "the policy to be back")
        assert reaches(pod, ALLOWED, origin.port) and not reaches(pod, "10.96.0.1", 443)
    assert reaches(hp.listener, pod["status"]["podIP"], 9093)
    [operator] = get("-n", "skep-system", "pods")
    assert not reaches(operator, pod["status"]["podIP"], 9093)


def in_network_of(pod, script, **options):
    return lab("node", "nsenter", "--net", "--target", pid_on_node(pod), "sh", "-c", script, **options)


def reaches(pod, host, port):
    """Whether a connection from the pod's own network gets through."""
    return in_network_of(pod, f"timeout 1 bash -c ': </dev/tcp/{host}/{port}' && echo yes; true") == "yes\n"


def test_a_fetcher_that_cannot_be_reached_is_reported_and_its_url_is_tried_again(hp, origin, marker):
    url, listener = f"http://{marker}.host3.test:{origin.port}/file/5", hp.listener["status"]["podIP"]
    chain = f"type filter hook input priority 0; ip saddr {listener} drop"
    in_network_of(fetcher(hp), "nft -f -", input=f"table ip cut {{ chain c {{ {chain}; }}; }}")
    try:
        hp.ssh(f"for n in 1 2 3 4; do curl -s {url} & done; wait # {marker}-cut")
        events = hp.evidence.sealed(f"{marker}-cut").events("http.requested")
        answers = [(event["answered_by"], event["fetch_error"]) for event in events]
        assert answers == [("default", "the fetcher cannot be reached")] * 4
        until(lambda: "FetcherUnreachable" in hp.events(), "the warning")
    finally:
        in_network_of(fetcher(hp), "nft delete table ip cut")
    assert visit(hp, f"{marker}-whole", url)[0]["answered_by"] == "fetch"


def test_each_limit_and_failure_is_recorded_and_the_visitor_gets_the_simulated_answer(hp, origin, marker):
    def at(host, path):
        return f"http://{host}.{marker}.host3.test:{origin.port}/{path}"

    causes = {
        at("a", "file/3000000"): "larger than 2097152 bytes",
        at("a", "stall"): "time",
        at("a", "absent"): "answered 404",
        f"http://{marker}.test/": "does not resolve",
        at("b", "loop/0"): "maxRedirects",
        at("b", "file/1"): None,
        at("b", "file/2"): "maxRequestsPerHost",
        at("c", "file/1"): None,
        at("c", "file/2"): None,
        at("c", "file/3"): "maxUrlsPerSession",
    }
    events = visit(hp, marker, *causes)
    for event, (url, cause) in zip(events, causes.items(), strict=True):
        assert (event["url"], event["status"], event["answered_by"]) == (url, 200, "default" if cause else "fetch")
        assert (cause or "") in event.get("fetch_error", "")
    assert len(origin.asked("/loop/")) == 3
    assert hp.evidence.sealed(marker).events("file.captured", via="fetch", truncated=True, size=2 << 20)
    assert hp.metric("skep_fetch_failures_total") >= 7


def test_through_a_proxy_and_after_a_restart_the_hour_still_counts(hp, origin, secure, marker, tmp_path):
    known = f"http://{marker}.host3.test:{origin.port}/file/77"
    visit(hp, f"{marker}-before", known)
    with tinyproxy(PROXY, tmp_path, {"only-there.test": ALLOWED}) as proxy:
        hp.kubectl("create", "secret", "generic", "proxy", f"--from-literal=url={proxy}\n")
        unsent = hp.evidence.sessions("the fetcher cannot be reached")
        requests = int(hp.metric("skep_fetches_total")) - sum(len(it.events("fetch.started")) for it in unsent)
        fetch = {"proxySecret": "proxy", "infrastructure": [PROXY], "maxRequestsPerHour": requests + 5}
        hp.patch({"internet": {"fetch": fetch}})
        hp.kubectl("rollout", "status", "deployment/hp-fetcher")
        there = [f"http://only-there.test:{origin.port}/file/5", f"https://only-there.test:{secure.port}/file/6"]
        refused = [f"http://{PROXY}/", "http://host4.test/", "http://kubernetes.default/"]
        events = visit(hp, f"{marker}-after", known, *there, *refused, "http://late.test/")
    assert [event["answered_by"] for event in events] == ["fetch"] * 3 + ["default"] * 4
    assert [hp.evidence.file(event["sha256"]) for event in events[1:3]] == [content(5), content(6)]
    assert all("neither public" in event["fetch_error"] for event in events[3:6])
    assert "maxRequestsPerHour" in events[-1]["fetch_error"]
    proxied = [(request.path, request.source) for request in [*origin.requests[1:], *secure.requests]]
    assert proxied == [("/file/5", PROXY), ("/file/6", PROXY)]


def test_without_fetch_there_is_no_fetcher(hp, origin, marker):
    hp.patch({"internet": {"fetch": None}})
    until(lambda: "fetcher" not in hp.kubectl("get", "deployments,pods,services,networkpolicies"), "the fetcher to go")
    [event] = visit(hp, marker, f"http://{ALLOWED}:{origin.port}/file/1")
    assert event["answered_by"] == "default" and "fetch_error" not in event and origin.requests == []
