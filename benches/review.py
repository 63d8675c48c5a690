#!/usr/bin/env python3
"""Times lists and searches over a large store of made-up sessions, which it writes first and deletes after."""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import made_up_store

TARGET_SECONDS = 1.0


def measure(argv: list[str]) -> tuple[float, int]:
    """Seconds, and the lines printed."""
    began = time.perf_counter()
    done = subprocess.run(argv, check=True, capture_output=True)
    return time.perf_counter() - began, len(done.stdout.splitlines())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skep", default="skep", help="an optimised build")
    parser.add_argument("--sessions", type=int, default=100_000)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        print(f"Writing {options.sessions:,} sessions over {options.days} days...", flush=True)
        store = made_up_store.create(Path(folder))
        odd = made_up_store.fill(store, options.sessions, options.days)
        sessions = [options.skep, "sessions", "--dir", folder]
        print(f"The first list, which builds the index: {measure(sessions)[0]:.2f} s")
        print(f"The index: {sum(path.stat().st_size for path in store.glob('index/*')) / 2**20:.0f} MiB\n")

        print(f"{'skep sessions':34} {'rows':>5} {'median':>8} {'slowest':>8}")
        slowest_median = 0.0
        for query in [
            [],
            ["--group"],
            ["--since", "1d"],
            [odd.id[:6]],
            ["--source", "203.0.113.0/24"],
            ["--command", "needle"],
            ["--hash", odd.indicators["hashes"][0][:12]],
            ["--search", "haystack"],
        ]:
            runs = [measure(sessions + query) for _ in range(options.runs)]
            seconds, rows = [each for each, _ in runs], runs[0][1] - 1
            if rows < 1:
                sys.exit(f"{query} found nothing")
            slowest_median = max(slowest_median, statistics.median(seconds))
            print(f"{' '.join(query):34} {rows:5} {statistics.median(seconds):7.2f}s {max(seconds):7.2f}s", flush=True)
    print(f"\nThe most memory of any run: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MiB")
    met = slowest_median <= TARGET_SECONDS
    print(f"\nThe target of {TARGET_SECONDS:.0f} s is {'met' if met else 'missed'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
