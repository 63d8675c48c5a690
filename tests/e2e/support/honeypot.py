"""Making Honeypots in the lab, visiting them, and looking at them."""

import json
import os
import re
import secrets
import socket
import threading
import urllib.request

import paramiko

from .evidence import Evidence
from .lab import (
    LAB_DIR,
    NAMED_NODE_PORTS,
    VISITOR,
    apply,
    kubectl,
    lab,
    pid_on_node,
    run,
    signal_pod,
    skep,
    until,
)
from .objects import get

# As key=value,...: put on every Honeypot, for an operator that was started with --selector.
LABELS = dict(pair.split("=") for pair in os.environ.get("SKEP_TEST_LABELS", "").split(",") if pair)
SSH_OPTIONS = [
    *("-F", "/dev/null"),
    *("-o", "StrictHostKeyChecking=no"),
    *("-o", "UserKnownHostsFile=/dev/null"),
    *("-o", "LogLevel=ERROR"),
]


class Honeypot:
    """One Honeypot. Every read is fresh."""

    def __init__(self, namespace, name):
        self.namespace = namespace
        self.name = name

    # The resource.

    def manifest(self, spec):
        metadata = {"namespace": self.namespace, "name": self.name, "labels": LABELS}
        return {"apiVersion": "skep.dev/v1alpha1", "kind": "Honeypot", "metadata": metadata, "spec": spec}

    def kubectl(self, *args, **options):
        """Runs kubectl in the Honeypot's namespace."""
        return kubectl("-n", self.namespace, *args, **options)

    def get(self, *args):
        """`get` in the Honeypot's namespace; with no arguments, the Honeypot itself."""
        return get("-n", self.namespace, *(args or ("honeypot", self.name)))

    @property
    def status(self):
        return self.get().get("status", {})

    def condition(self, kind):
        """The condition of this type for the current spec, or {}."""
        honeypot = self.get()
        conditions = honeypot.get("status", {}).get("conditions", [])
        current = (c for c in conditions if c["observedGeneration"] == honeypot["metadata"]["generation"])
        return next((c for c in current if c["type"] == kind), {})

    def wait(self, kind, status="True", reason=None, timeout=150):
        """Waits for a condition, and returns it."""

        def holds():
            found = self.condition(kind)
            return found.get("status") == status and reason in (None, found["reason"]) and found

        return until(holds, f"{self.name} to have {kind}={status} {reason or ''}", timeout)

    def wait_ready(self):
        """Waits for Ready, and until the Service leads to the listener. Makes no connection."""
        self.wait("Ready")

        def routed():
            listener = self.listener
            return listener and f"destination {listener['status'].get('podIP')}:" in lab("node", "iptables-save")

        until(routed, "the Service's route")
        endpoints = {e["protocol"]: e["address"].split(":") for e in self.status["endpoints"]}
        self.host = next(iter(endpoints.values()))[0]
        self.ports = {protocol: int(port) for protocol, (_, port) in endpoints.items()}
        return self

    def patch(self, spec, wait=True):
        """Merges `spec` in, and waits until it is in force."""
        self.kubectl("patch", "honeypot", self.name, "--type=merge", "-p", json.dumps({"spec": spec}))
        return self.wait_ready() if wait else self

    def events(self):
        """The Kubernetes Events about it, as {reason: message}."""
        found = self.get("events", f"--field-selector=involvedObject.kind=Honeypot,involvedObject.name={self.name}")
        return {event["reason"]: event["message"] for event in found or []}

    # Its pods.

    @property
    def sandbox_namespace(self):
        return until(lambda: self.status.get("sandboxNamespace"), "the sandbox namespace")

    @property
    def listener(self):
        """The listener's pod, or None."""
        pods = self.get("pods", "-l", f"skep.dev/honeypot={self.name},app.kubernetes.io/component=listener") or []
        return next((pod for pod in pods if "deletionTimestamp" not in pod["metadata"]), None)

    def sandboxes(self, state=None):
        """The sandbox pods, or those that are `warm` or `claimed`."""
        selector = ["-l", f"skep.dev/state={state}"] if state else []
        return get("-n", self.sandbox_namespace, "pods", *selector) or []

    def signal_listener(self, signal="KILL", pod=None):
        signal_pod(pod or self.listener, signal)

    @property
    def listener_process(self):
        """The listener's folder under the node's /proc."""
        return f"/proc/{pid_on_node(self.listener)}"

    def read_listener(self, name):
        """A file of the listener's process, as in `read_listener("status")`."""
        return lab("node", "cat", f"{self.listener_process}/{name}")

    def logs(self, *options):
        """The listener's standard output and error."""
        return self.kubectl("logs", f"deployment/{self.name}-listener", *options)

    def metric(self, name, **labels):
        """The sum of the listener's series that have this name and these labels."""
        with urllib.request.urlopen(f"http://{self.listener['status']['podIP']}:9090/metrics", timeout=30) as answer:
            series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", answer.read().decode(), re.MULTILINE)
        values = [float(value) for has, value in series if all(f'{k}="{v}"' in has for k, v in labels.items())]
        assert values, f"no series {name} {labels}"
        return sum(values)

    # Visiting it; `host` and `ports` are there once it has been Ready.

    @property
    def port(self):
        return self.ports["ssh"]

    @property
    def mcp_url(self):
        return f"http://{self.host}:{self.ports['mcp']}{self.get()['spec']['mcp']['path']}"

    def ssh_argv(self, *options, user="root", password="hunter2", source=VISITOR):
        """The words of an OpenSSH login, to which a command can be added."""
        login = ["-b", source, "-p", str(self.port), "-l", user, *options, *SSH_OPTIONS, self.host]
        return ["sshpass", "-p", password, "ssh", *login]

    def ssh(self, command=None, *options, user="root", password="hunter2", source=VISITOR, **run_options):
        """Runs a command with OpenSSH, and returns the finished process. Takes `input`, `check`, `text`, `timeout`."""
        argv = self.ssh_argv(*options, user=user, password=password, source=source)
        return run(*argv, *([command] if command else []), **run_options)

    def try_ssh(self, command, **options):
        """For `until`. A connection that the Service has led to a pod that is gone would wait for two minutes."""
        return self.ssh(command, "-o", "ConnectTimeout=5", check=False, **options)

    def connect(self, protocol="ssh", source=VISITOR):
        """A bare TCP connection."""
        # paramiko closes a socket while its thread may be about to write, and the next socket gets the same number.
        for thread in threading.enumerate():
            if isinstance(thread, paramiko.Transport) and not thread.is_active():
                thread.join(1)
        return socket.create_connection((self.host, self.ports[protocol]), timeout=60, source_address=(source, 0))

    def paramiko(self, user="root", password="hunter2", source=VISITOR, **options):
        """A paramiko client that is logged in; use it in `with`."""
        client = paramiko.SSHClient()
        client.set_missing_host_key_policy(paramiko.AutoAddPolicy())
        defaults = {"allow_agent": False, "look_for_keys": False, "banner_timeout": 60, "auth_timeout": 60}
        sock = options.pop("sock", None) or self.connect(source=source)
        client.connect(self.host, self.port, user, password, sock=sock, **defaults | options)
        return client

    # What it recorded.

    @property
    def evidence(self):
        """Stays readable after the Honeypot is deleted."""
        claim = self.get()["spec"]["evidence"].get("existingClaim", f"{self.name}-evidence")
        uid = self.get("pvc", claim)["metadata"]["uid"]
        return Evidence(LAB_DIR / "run/volumes" / f"{self.namespace}_{claim}_{uid}")

    def skep(self, subcommand, *args, **options):
        """Runs `skep SUBCOMMAND NAME ARGS -n NAMESPACE`."""
        return skep(subcommand, self.name, *args, "-n", self.namespace, **options)

    def describe(self):
        """What to look at when a test has failed."""
        status = (self.get() or {}).get("status", {})
        parts = [f"{c['type']}={c['status']} {c['reason']}: {c['message']}" for c in status.get("conditions", [])]
        for namespace in filter(None, [self.namespace, status.get("sandboxNamespace")]):
            parts.append(kubectl("-n", namespace, "get", "pods", "-o", "wide", check=False))
            parts.append(kubectl("-n", namespace, "get", "events", "--field-selector=type=Warning", check=False))
        for which in ([], ["--previous"]):
            log = self.kubectl(
                "logs", f"deployment/{self.name}-listener", "--tail=200", *which, check=False
            ).splitlines()
            parts += [line[:400] for line in log if not line.startswith("{")][-25:]
            parts += [line[:400] for line in log if line.startswith("{")][-8:]
        return "\n".join(filter(None, parts))


class Honeypots:
    """Makes Honeypots, each in a fresh namespace under the restricted Pod Security level, and cleans up."""

    def __init__(self):
        self.made = []
        self.namespaces = []

    def namespace(self, level="restricted"):
        """A fresh namespace, for what has to be there before a Honeypot."""
        name = f"e2e-{secrets.token_hex(4)}"
        labels = {**LABELS, "pod-security.kubernetes.io/enforce": level}
        apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        self.namespaces.append(name)
        return name

    def __call__(self, spec, name="hp", namespace=None, wait=True):
        """To start several side by side, pass `wait=False` and call `wait_ready` on each.

        The Service is a NodePort unless the spec says otherwise: a cluster IP hides a source outside the cluster.
        """
        for protocol in ("ssh", "mcp"):
            assert spec.get(protocol, {}).get("nodePort") in (None, *NAMED_NODE_PORTS)
        spec = {**spec, "service": {"type": "NodePort", **spec.get("service", {})}}
        honeypot = Honeypot(namespace or self.namespace(), name)
        apply(honeypot.manifest(spec))
        self.made.append(honeypot)
        return honeypot.wait_ready() if wait else honeypot

    def close(self):
        """Deletes everything, without waiting for it to go."""
        if self.namespaces:
            kubectl("delete", "namespace", *self.namespaces, "--wait=false", "--ignore-not-found")
