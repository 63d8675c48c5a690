"""What a cluster's add-ons would do for the lab: enforce NetworkPolicies, provision volumes.

Usage: addons.py NODE MODE_FILE. Each node enforces for its own pods, and the first one provisions.
Policies become nftables rules (IPv4; selectors, ipBlocks, named ports and port ranges).
As with real network plugins, a new pod is open until its rules land, and the node
itself can always reach a pod.
"""

import http.client
import json
import math
import os
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Object = dict[str, Any]

API = "http://127.0.0.1:8001"
RUN = Path(os.environ["LAB_DIR"]) / "run"
NODE, MODE_FILE = sys.argv[1], Path(sys.argv[2])
FIRST_NODE = "lab-node"
# storage class: the nodes that can mount its volumes
CLASSES = {"local": [FIRST_NODE], "shared": [FIRST_NODE, "lab-node-2"]}
WATCHED = {
    "pods": "/api/v1/pods",
    "namespaces": "/api/v1/namespaces",
    "claims": "/api/v1/persistentvolumeclaims",
    "policies": "/apis/networking.k8s.io/v1/networkpolicies",
}
# direction: (the policy's list of peers, the pod's side of a packet, the peer's side)
DIRECTIONS = {"egress": ("to", "saddr", "daddr"), "ingress": ("from", "daddr", "saddr")}
# In the mode `late`, a pod's egress stays open for this long after it got its address.
LATE_SECONDS = 6

cluster: dict[str, dict[str, Object]] = {}
changed = threading.Event()
addressed_at: dict[str, float] = {}


def create(path: str, body: Object) -> None:
    request = urllib.request.Request(API + path, json.dumps(body).encode(), {"Content-Type": "application/json"})
    try:
        urllib.request.urlopen(request).close()
    except urllib.error.HTTPError as error:
        if error.code != 409:
            raise


def watch(kind: str) -> None:
    while True:
        try:
            listing = json.load(urllib.request.urlopen(API + WATCHED[kind]))
            cluster[kind] = {item["metadata"]["uid"]: item for item in listing["items"]}
            changed.set()
            version = listing["metadata"]["resourceVersion"]
            for line in urllib.request.urlopen(f"{API}{WATCHED[kind]}?watch=1&resourceVersion={version}"):
                event = json.loads(line)
                item = event["object"]
                if event["type"] == "DELETED":
                    cluster[kind].pop(item["metadata"]["uid"], None)
                else:
                    cluster[kind][item["metadata"]["uid"]] = item
                changed.set()
        except (OSError, ValueError, KeyError, http.client.HTTPException) as error:  # a test may kill the API server
            print(f"watching {kind}: {error!r}", flush=True)
            time.sleep(0.5)


def objects(kind: str) -> list[Object]:
    return list(cluster[kind].values())


def selects(selector: Object, item: Object) -> bool:
    labels = item["metadata"].get("labels", {})

    def holds(term: Object) -> bool:
        found = labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in labels
        return found == (term["operator"] in ("In", "Exists"))

    wanted = selector.get("matchLabels", {}).items()
    return wanted <= labels.items() and all(map(holds, selector.get("matchExpressions", [])))


def pods_in(namespaces: set[str], selector: Object) -> list[Object]:
    return [
        pod
        for pod in objects("pods")
        if pod["metadata"]["namespace"] in namespaces
        and pod["status"].get("podIP")
        and pod["status"]["phase"] in ("Pending", "Running")
        and not pod["spec"].get("hostNetwork")
        and selects(selector, pod)
    ]


def peer_matches(peers: list[Object], home: str, side: str) -> Iterator[str]:
    if not peers:
        yield ""
    for peer in peers:
        if block := peer.get("ipBlock"):
            if ":" not in block["cidr"]:
                yield f"ip {side} {block['cidr']}" + "".join(f" ip {side} != {x}" for x in block.get("except", []))
            continue
        namespaces = {home}
        if "namespaceSelector" in peer:
            namespaces = {n["metadata"]["name"] for n in objects("namespaces") if selects(peer["namespaceSelector"], n)}
        for pod in pods_in(namespaces, peer.get("podSelector", {})):
            yield f"ip {side} {pod['status']['podIP']}"


def port_matches(ports: list[Object]) -> Iterator[str]:
    if not ports:
        yield ""
    for entry in ports:
        protocol, port = entry["protocol"].lower(), entry.get("port")
        if port is None:
            yield f"meta l4proto {protocol}"
        elif isinstance(port, int):
            yield f"{protocol} dport {port}" + (f"-{entry['endPort']}" if entry.get("endPort", port) > port else "")
        else:
            for pod in objects("pods"):
                for declared in (p for c in pod["spec"]["containers"] for p in c.get("ports", [])):
                    if declared.get("name") == port and pod["status"].get("podIP"):
                        yield f"ip daddr {pod['status']['podIP']} {protocol} dport {declared['containerPort']}"


def new_addresses(is_late: bool) -> set[str]:
    """A pod that was closed at once is not opened again by a change of mode."""
    now = time.monotonic()
    since = now if is_late else -math.inf
    addresses = {pod["metadata"]["uid"]: pod["status"]["podIP"] for pod in objects("pods") if "podIP" in pod["status"]}
    for uid in addressed_at.keys() - addresses.keys():
        del addressed_at[uid]
    return {address for uid, address in addresses.items() if now - addressed_at.setdefault(uid, since) < LATE_SECONDS}


def chain(direction: str, policies: list[Object], left_open: set[str]) -> str:
    peers_key, pod_side, peer_side = DIRECTIONS[direction]
    allowed: list[str] = []
    dropped: list[str] = []
    for policy in policies:
        spec, home = policy["spec"], policy["metadata"]["namespace"]
        chosen = pods_in({home}, spec.get("podSelector", {}))
        addresses = sorted({pod["status"]["podIP"] for pod in chosen if pod["spec"]["nodeName"] == NODE} - left_open)
        if direction.capitalize() not in spec["policyTypes"] or not addresses:
            continue
        pods = f"ip {pod_side} {{ {', '.join(addresses)} }}"
        dropped.append(f"{pods} drop")
        for rule in spec.get(direction, []):
            for peer in peer_matches(rule.get(peers_key, []), home, peer_side):
                allowed += [f"{pods} {peer} {port} return" for port in port_matches(rule.get("ports", []))]
    return f"chain {direction}_policy {{\n" + "\n".join(allowed + dropped) + "\n}"


def ruleset() -> str:
    mode = MODE_FILE.read_text().strip()
    policies = [] if mode == "off" else objects("policies")
    new = new_addresses(mode == "late")
    return f"""table ip lab
delete table ip lab
table ip lab {{
{chain("egress", policies, new if mode == "late" else set())}
{chain("ingress", policies, set())}
chain forward {{
type filter hook forward priority -10
ct state established,related accept
jump egress_policy
jump ingress_policy
}}
chain input {{
type filter hook input priority -10
ct state established,related accept
{"" if mode == "node-open" else "jump egress_policy"}
}}
}}
"""


def provision(claim: Object) -> None:
    meta, spec = claim["metadata"], claim["spec"]
    folder = RUN / "volumes" / f"{meta['namespace']}_{meta['name']}_{meta['uid']}"
    folder.mkdir(exist_ok=True)
    on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": CLASSES[spec["storageClassName"]]}
    volume = {
        "storageClassName": spec["storageClassName"],
        "accessModes": spec["accessModes"],
        "capacity": spec["resources"]["requests"],
        "claimRef": {key: meta[key] for key in ("namespace", "name", "uid")},
        "local": {"path": str(folder)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
    }
    create("/api/v1/persistentvolumes", {"metadata": {"name": f"pvc-{meta['uid']}"}, "spec": volume})


def create_classes() -> None:
    for name in CLASSES:
        default = {"storageclass.kubernetes.io/is-default-class": "true"} if name == "local" else {}
        storage_class = {"metadata": {"name": name, "annotations": default}, "provisioner": "lab.local/folder"}
        create("/apis/storage.k8s.io/v1/storageclasses", storage_class)


def main() -> None:
    provisions = NODE == FIRST_NODE
    if provisions:
        create_classes()
    for kind in WATCHED:
        threading.Thread(target=watch, args=(kind,), daemon=True).start()
    while cluster.keys() != WATCHED.keys():  # rules from half a picture would open pods
        time.sleep(0.05)
    applied = ""
    while True:
        changed.wait(timeout=0.5)
        changed.clear()
        if (rules := ruleset()) != applied:
            subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)
            applied = rules
        for claim in objects("claims") if provisions else []:
            if not claim["spec"].get("volumeName") and claim["spec"].get("storageClassName") in CLASSES:
                provision(claim)
        time.sleep(0.05)


if __name__ == "__main__":
    main()
