"""Runs a command while the lab is policed as many clusters are: `python policed.py pytest ...`.

A mutating webhook gives each pod a sidecar unless it opts out, and a label, a toleration and proxy variables in any
case. A generator keeps an empty default-deny policy in each namespace but kube-system.
"""

import base64
import json
import ssl
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support import VISITOR, apply, get, kubectl, run

NAME = "policed"
SIDECAR = {
    "name": "mesh-proxy",
    "image": "lab.local/pause:1",
    "securityContext": {
        "runAsUser": 1337,
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    },
}
PROXY = [{"name": "HTTPS_PROXY", "value": "http://proxy.test:3128"}, {"name": "NO_PROXY", "value": "10.96.0.1"}]
mutated = []


def mutate(pod):
    metadata, spec = pod["metadata"], pod["spec"]
    metadata["labels"] = {**metadata.get("labels", {}), "cost.test/team": "blue"}
    metadata["annotations"] = {**metadata.get("annotations", {}), "mesh.test/seen": "true"}
    spec["tolerations"] = [*spec.get("tolerations", []), {"key": "spot.test/node", "operator": "Exists"}]
    for container in spec["containers"]:
        container["env"] = [*container.get("env", []), *PROXY]
    if metadata["labels"].get("sidecar.istio.io/inject") != "false":
        spec["containers"].append(SIDECAR)
    mutated.append(metadata.get("name") or metadata["generateName"])
    paths = {"/metadata/labels": metadata["labels"], "/metadata/annotations": metadata["annotations"], "/spec": spec}
    return [{"op": "add", "path": path, "value": value} for path, value in paths.items()]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        patch = base64.b64encode(json.dumps(mutate(request["object"])).encode()).decode()
        review["response"] = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())

    def log_message(self, *_):
        pass


@contextmanager
def webhook(folder):
    key, certificate = folder / "key", folder / "certificate"
    subject = ("-subj", "/CN=webhook.test", "-addext", f"subjectAltName=IP:{VISITOR}")
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with ThreadingHTTPServer((VISITOR, 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        trust = base64.b64encode(certificate.read_bytes()).decode()
        hook = {
            "name": "mesh.policed.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": f"https://{VISITOR}:{server.server_port}/", "caBundle": trust},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        apply({**kind, "metadata": {"name": NAME}, "webhooks": [hook]})
        try:
            yield
        finally:
            kubectl("delete", "mutatingwebhookconfiguration", NAME)
            server.shutdown()


@contextmanager
def generator():
    done = threading.Event()
    policy = {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "default-deny", "labels": {NAME: "true"}},
        "spec": {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]},
    }

    def generate():
        while not done.wait(0.3):
            covered = {it["metadata"]["namespace"] for it in get("networkpolicies", "-A", "-l", NAME) or []}
            active = {it["metadata"]["name"] for it in get("namespaces") if it["status"]["phase"] == "Active"}
            for namespace in active - covered - {"kube-system"}:
                kubectl("create", "-n", namespace, "-f", "-", input=json.dumps(policy), check=False)

    (thread := threading.Thread(target=generate)).start()
    try:
        yield
        assert thread.is_alive(), "the generator has failed"
    finally:
        done.set()
        thread.join()
        kubectl("delete", "networkpolicies", "-A", "-l", NAME)


def restart_operator():
    for verb in ("restart", "status"):
        kubectl("-n", "skep-system", "rollout", verb, "deployment/skep-operator")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, generator(), webhook(Path(scratch)):
        restart_operator()
        status = subprocess.call(sys.argv[1:])
    assert any(name.startswith("sandbox-") for name in mutated), "the webhook saw no sandbox"
    print(f"{len(mutated)} pods were mutated")
    sys.exit(status)
