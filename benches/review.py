#!/usr/bin/env python3
"""Times lists, searches and the overview across large stores of made-up sessions, which it writes in memory."""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import made_up_store

TARGET_SECONDS, TARGET_MIB = 1.0, 256
DAYS, RUNS = 29, 7
MEMORY = "/dev/shm"


def name(number: int) -> str:
    return f"hp{number}"


def fill_one(sessions: int, root: Path, honeypot: str) -> tuple[str, str]:
    odd = made_up_store.fill(made_up_store.create(root), sessions, DAYS, honeypot)
    return odd.id, odd.indicators["hashes"][0]


def fill(roots: list[Path], sessions: int) -> tuple[str, str]:
    """Shares the sessions out. Returns the id of one that is like few others, and the hash of its file."""
    with ProcessPoolExecutor() as pool:
        odd, *_ = pool.map(partial(fill_one, sessions // len(roots)), roots, map(name, range(len(roots))))
    return odd


class Reader:
    """Runs `skep` on one source, with an index of its own."""

    def __init__(self, skep: str, source: list[str], index: str, environment: dict[str, str]) -> None:
        self.skep, self.source, self.environment = skep, source, {**environment, "SKEP_INDEX_DIR": index}
        self.most_memory = 0.0

    @contextmanager
    def running(self, *args: str) -> Iterator[subprocess.Popen[str]]:
        argv = [self.skep, *args, *self.source]
        with (
            tempfile.TemporaryFile("w+") as told,
            subprocess.Popen(argv, env=self.environment, stdout=subprocess.PIPE, stderr=told, text=True) as process,
        ):
            yield process
            _, status, usage = os.wait4(process.pid, 0)
            self.most_memory = max(self.most_memory, usage.ru_maxrss / 1024)
            told.seek(0)
            if "left out" in (words := told.read()) or status:
                sys.exit(f"{' '.join(args)} failed: {words}")

    def timed(self, *query: str) -> float:
        began = time.perf_counter()
        with self.running(*query) as process:
            if len([*(process.stdout or [])]) < 2:
                sys.exit(f"{query} found nothing")
        return time.perf_counter() - began

    def overviews(self) -> list[float]:
        with self.running("ui", "--port", "0") as process:
            url, times = next(iter(process.stdout or [])).strip(), []
            for _ in range(RUNS):
                began = time.perf_counter()
                with urlopen(f"{url}api/overview") as answer:
                    answer.read()
                times.append(time.perf_counter() - began)
            os.kill(process.pid, signal.SIGINT)
        return times


def measure(skep: str, source: list[str], odd: tuple[str, str], environment: dict[str, str] | None = None) -> bool:
    """Prints a table, and returns whether the targets hold."""
    queries = [
        [],
        ["--group"],
        ["--since", "1d"],
        [odd[0][:8]],
        ["--source", "203.0.113.0/24"],
        ["--password", "letmein"],
        ["--command", "needle"],
        ["--hash", odd[1][:12]],
        ["--search", "haystack"],
        ["--sort", "interest"],
        ["--tag", "planted-key"],
    ]
    queries = [["sessions", *query] for query in queries] + [["sources"], ["logins"], ["files", "--group"], ["new"]]
    with tempfile.TemporaryDirectory() as index:
        reader = Reader(skep, source, index, environment or dict(os.environ))
        print(f"The first list, which builds the index: {reader.timed('sessions'):.1f} s, {reader.most_memory:.0f} MiB")
        print(f"The index: {sum(path.stat().st_size for path in Path(index).iterdir()) / 2**20:.0f} MiB")
        times = {" ".join(query): [reader.timed(*query) for _ in range(RUNS)] for query in queries}
        times["the overview of all time"] = reader.overviews()
    print(f"{'':34} {'median':>8} {'slowest':>8}")
    for label, seconds in times.items():
        print(f"{label:34} {statistics.median(seconds):7.2f}s {max(seconds):7.2f}s")
    holds = max(map(statistics.median, times.values())) <= TARGET_SECONDS and reader.most_memory <= TARGET_MIB
    print(f"The most memory of any run: {reader.most_memory:.0f} MiB")
    print(
        f"The targets of {TARGET_SECONDS:.0f} s and {TARGET_MIB} MiB {'hold' if holds else 'are MISSED'}.", flush=True
    )
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skep", default="skep", help="an optimised build")
    parser.add_argument("--sessions", type=int, default=200_000, help="in all")
    parser.add_argument("--honeypots", type=int, default=20)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=MEMORY) as folder:
        print(f"Writing {options.sessions:,} sessions of {options.honeypots} Honeypots...", flush=True)
        roots = [Path(folder, name(number)) for number in range(options.honeypots)]
        odd = fill(roots, options.sessions)
        return 0 if measure(options.skep, [f"--dir={root}" for root in roots], odd) else 1


if __name__ == "__main__":
    sys.exit(main())
