"""Summing up samples, reading a process's use of the machine, and printing the table."""

import math
import re
import statistics
from collections.abc import Sequence

from support import lab

MIB = 2**20


def p99(samples: Sequence[float]) -> float:
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]


def spread(samples: Sequence[float]) -> str:
    """The median and the 99th percentile of times in seconds."""
    return f"{statistics.median(samples) * 1000:.2f} ms (p99 {p99(samples) * 1000:.2f})"


def row(
    measure: str, ours: str, theirs: str = "", ratio: str = "", target: str = "", holds: bool | None = None
) -> None:
    verdict = {True: "holds", False: "MISSED", None: ""}[holds]
    print(f"| {measure} | {ours} | {theirs} | {ratio} | {target} | {verdict} |", flush=True)


def at_most(measure: str, ours: Sequence[float], name: str, theirs: Sequence[float], factor: float | None) -> None:
    ratio = statistics.median(ours) / statistics.median(theirs)
    target, holds = (f"≤ {factor}", ratio <= factor) if factor else ("", None)
    row(measure, spread(ours), f"{name} {spread(theirs)}", f"{ratio:.2f}", target, holds)


class Process:
    """A process of the lab's node, or of this host, by its folder under /proc."""

    def __init__(self, folder: str, on_node: bool = True) -> None:
        self.folder = folder
        self.where = "node" if on_node else "run"

    def read(self, pattern: str) -> str:
        return str(lab(self.where, "sh", "-c", f"cat {self.folder}/{pattern}"))

    def memory(self, field: str = "VmRSS") -> int:
        return int(re.findall(rf"{field}:\s+(\d+)", self.read("status"))[0]) * 1024

    def share(self) -> int:
        """Its memory, with each page that it shares divided among those that do."""
        return int(re.findall(r"^Pss:\s+(\d+)", self.read("smaps_rollup"), re.MULTILINE)[0]) * 1024

    def forget_peak(self) -> None:
        lab(self.where, "sh", "-c", f"echo 5 >{self.folder}/clear_refs")

    def cpu_seconds(self) -> float:
        """Of all threads, those that have ended included."""
        user, system = self.read("stat").rsplit(")", 1)[1].split()[11:13]
        return (int(user) + int(system)) / 100


def processes_of(container_id: str) -> list[Process]:
    script = f"grep -l {container_id.split('//')[1]} /proc/[0-9]*/cgroup 2>/dev/null; true"
    return [Process(path.removesuffix("/cgroup")) for path in lab("node", "sh", "-c", script).split()]
