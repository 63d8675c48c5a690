"""How time and memory grow with ten times the files in an image, and ten times the Honeypots."""

import asyncio
import io
import statistics
import tarfile
import tempfile
import time
from contextlib import closing

from compare import seal_and_walk
from figures import MIB, processes_of

from support import Honeypots, get, image, lab, until
from support.lab import LAB_DIR


def grew(measure: str, small: float, large: float, unit: str) -> None:
    print(f"| {measure} | {small:.1f} {unit} | {large:.1f} {unit} | {large / small:.1f} |", flush=True)


def larger_image() -> str:
    """The sandbox, with nine more entries for each that it has."""
    name = "lab.local/larger:1"
    [stored] = LAB_DIR.glob(f"images/sandbox*{image('sandbox').split(':')[1]}*")
    with tarfile.open(stored) as archive, tempfile.NamedTemporaryFile(suffix=".tar") as rootfs:
        rootfs.write((archive.extractfile("layer.tar") or io.BytesIO()).read())
        rootfs.flush()
        with tarfile.open(rootfs.name, "a") as layer:
            for number in range(len(layer.getmembers()) * 9):
                layer.addfile(tarfile.TarInfo(f"./srv/{number // 1000}/{number // 10}/{number}"))
        lab("load", name, rootfs.name, timeout=600)
    return name


def with_image(name: str) -> tuple[float, float, float]:
    """Seconds to a warm pod, the guest's memory, and milliseconds to the seal."""
    with closing(Honeypots()) as honeypots:
        hp = honeypots({"ssh": {}, "sandbox": {"image": name, "warm": 1}})
        statuses = hp.sandboxes()[0]["status"]["containerStatuses"]
        memory = sum(process.share() for status in statuses for process in processes_of(status["containerID"]))
        seals, _, _ = asyncio.run(seal_and_walk(hp))
        start = hp.metric("skep_sandbox_start_seconds_sum") / hp.metric("skep_sandbox_start_seconds_count")
        return start, memory / MIB, statistics.median(seals) * 1000


def with_honeypots(count: int) -> tuple[float, float]:
    """Seconds until all are Ready, and the operator's memory then."""
    until(lambda: not get("honeypots", "-A"), "the other Honeypots to go", 600)
    with closing(Honeypots()) as honeypots:
        namespace, began = honeypots.namespace(), time.perf_counter()
        for number in range(count):
            honeypots({"ssh": {}, "sandbox": {"warm": 0}}, f"hp{number}", namespace, wait=False)

        def ready() -> int:
            statuses = (honeypot.get("status", {}) for honeypot in get("honeypots", "-n", namespace))
            conditions = (condition for status in statuses for condition in status.get("conditions", []))
            return sum((condition["type"], condition["status"]) == ("Ready", "True") for condition in conditions)

        until(lambda: ready() == count, "all to be Ready", 900, interval=1)
        took = time.perf_counter() - began
        [operator] = processes_of(get("pods", "-n", "skep-system")[0]["status"]["containerStatuses"][0]["containerID"])
        return took, operator.memory() / MIB


def files() -> None:
    small, large = with_image(image("sandbox")), with_image(larger_image())
    grew("Files in the image: a pod's start", small[0], large[0], "s")
    grew("Files in the image: init and witness", small[1], large[1], "MiB")
    grew("Files in the image: end to seal", small[2], large[2], "ms")


def many_honeypots() -> None:
    few, many = with_honeypots(5), with_honeypots(50)
    grew("5 and 50 Honeypots: until all are Ready", few[0], many[0], "s")
    grew("5 and 50 Honeypots: the operator", few[1], many[1], "MiB")


MEASURES = {"files": files, "honeypots": many_honeypots}


def main(names: list[str]) -> None:
    print("\n| Measure | Once | Ten times | Growth |\n|---|---|---|---|")
    for name in names:
        MEASURES[name]()
