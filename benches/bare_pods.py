"""A sandbox's pod with no listener, and its box with no witness: the floors under Skep's figures."""

import json
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from support import apply, kubectl, run, until
from support.objects import server


class BarePods:
    """Copies of `pod` in `namespace`, made and watched through the API server directly."""

    def __init__(self, pod: dict[str, Any], namespace: str) -> None:
        self.spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
        address, self.tls, headers = server()
        self.url = f"https://{address}/api/v1/namespaces/{namespace}/pods"
        self.headers = {**headers, "Content-Type": "application/json"}

    def call(self, method: str, query: str = "", body: object = None) -> Any:
        request = urllib.request.Request(self.url + query, json.dumps(body).encode(), self.headers, method=method)
        request.data = request.data if body else None
        return urllib.request.urlopen(request, timeout=120, context=self.tls)

    def create(self) -> None:
        self.call("POST", body={"metadata": {"generateName": "bare-"}, "spec": self.spec}).close()

    def start(self, count: int, turns: int | None = None) -> float:
        """Seconds until `count` pods have run. Returns when they are gone again.

        With `turns`, only that many are made at once, and each that runs is deleted to make way for the next.
        """
        running: set[str] = set()
        with self.call("GET", "?watch=1&resourceVersion=0") as changes:
            began = time.perf_counter()
            for _ in range(turns or count):
                self.create()
            while len(running) < count:
                pod = json.loads(changes.readline())["object"]
                assert pod["kind"] == "Pod", pod
                name, statuses = pod["metadata"]["name"], pod["status"].get("containerStatuses", [])
                if name not in running and sum("running" in status["state"] for status in statuses) == 2:
                    running.add(name)
                    if turns:
                        self.call("DELETE", f"/{name}").close()
                    if turns and len(running) + turns <= count:
                        self.create()
            took = time.perf_counter() - began
        self.call("DELETE").close()
        until(lambda: not json.load(self.call("GET"))["items"], "the bare pods to go")
        return took


@contextmanager
def unwitnessed(sandbox: dict[str, Any], namespace: str) -> Iterator[Callable[[str], str]]:
    """A sandbox's box alone, with its limits and mounts. Yields what runs a script there and returns its errors."""
    box = {**sandbox["spec"]["containers"][1], "command": ["sleep", "infinity"]}
    spec = {**sandbox["spec"], "containers": [box]}
    apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plain"}, "spec": spec}, namespace=namespace)
    kubectl("wait", "-n", namespace, "--for=condition=Ready", "pod/plain")
    yield lambda script: str(run("kubectl", "exec", "-n", namespace, "plain", "--", "bash", "-c", script).stderr)
    kubectl("delete", "-n", namespace, "pod/plain")
