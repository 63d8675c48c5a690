"""Volumes with a real size, in memory."""

from contextlib import contextmanager
from pathlib import Path

from .evidence import Evidence
from .lab import LAB_DIR, apply, kubectl, lab, run
from .objects import get


@contextmanager
def real_volume(namespace, options, name="tiny"):
    """Makes a claim on a tmpfs. Gives its path on the node, and its evidence."""
    request = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}}
    apply(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": request},
        namespace=namespace,
    )
    kubectl("-n", namespace, "wait", f"pvc/{name}", "--for=jsonpath={.status.phase}=Bound", "--timeout=90s")
    uid = get("-n", namespace, "pvc", name)["metadata"]["uid"]
    path = LAB_DIR / "run/volumes" / f"{namespace}_{name}_{uid}"
    lab("node", "mount", "-t", "tmpfs", "-o", f"{options},mode=777", name, path)
    try:
        node = run("pgrep", "-P", (LAB_DIR / "run/node.pid").read_text().strip()).stdout.strip()
        yield path, Evidence(Path(f"/proc/{node}/root{path}"))
    finally:
        lab("node", "umount", "--lazy", path)
