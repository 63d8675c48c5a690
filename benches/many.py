"""Twenty Honeypots with made-up pasts: reading them in the cluster, and copying them to one bucket."""

import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import review
from figures import MIB, Process

from support import Honeypots, apply, get, run, until
from support.bucket import URL, Minio
from support.volumes import real_volume

COUNT, VISITS = 20, 30
# After this long the listener tells readers that a day has stopped growing.
QUIET_SECONDS = 140


@contextmanager
def sensors(sessions: int) -> Iterator[tuple[list[Any], list[Any], tuple[str, str]]]:
    """Ready Honeypots, their evidence, which is in memory, and what `review.fill` returns."""
    until(lambda: not get("honeypots", "-A"), "the other Honeypots to go", 600)
    with closing(Honeypots()) as honeypots, ExitStack() as stack:
        namespace, names = honeypots.namespace(), [review.name(number) for number in range(COUNT)]
        volumes = [stack.enter_context(real_volume(namespace, "size=2g", name))[1] for name in names]
        odd = review.fill([volume.path for volume in volumes], sessions)
        run("chown", "-R", "65532:65532", *(f"{volume.path}/" for volume in volumes), timeout=300)
        specs = {name: {"ssh": {}, "sandbox": {"warm": 0}, "evidence": {"existingClaim": name}} for name in names}
        made = [honeypots(spec, name, namespace, wait=False) for name, spec in specs.items()]
        yield [hp.wait_ready() for hp in made], volumes, odd


def most_memory(made: list[Any]) -> str:
    return f"{max(Process(hp.listener_process).memory('VmHWM') for hp in made) / MIB:.0f} MiB"


def view() -> None:
    print(f"\nskep -A, on {COUNT} Honeypots with 200,000 sessions", flush=True)
    with sensors(200_000) as (made, _, odd):
        review.measure("skep", ["-A"], odd)
        print(f"The most memory of any listener: {most_memory(made)}")


def archive() -> None:
    sessions = 6000
    print(f"\nOne bucket for {COUNT} Honeypots with {sessions:,} sessions", flush=True)
    with (
        tempfile.TemporaryDirectory(dir=review.MEMORY) as folder,
        Minio(Path(folder)).running() as minio,
        sensors(sessions) as (made, volumes, odd),
    ):
        apply(minio.secret(), namespace=made[0].namespace)
        began = time.perf_counter()
        for hp in made:
            hp.patch({"evidence": {"archive": {"url": URL, "secret": "bucket"}}}, wait=False)
        for hp in made:
            hp.wait("Archived", reason="UpToDate", timeout=900)
            until(lambda hp=hp: hp.metric("skep_archive_sessions_total") == sessions // COUNT, "all to be copied", 900)
        print(f"Copying what they held, with their restarts: {time.perf_counter() - began:.0f} s")
        print(f"The most memory of any listener: {most_memory(made)}", flush=True)
        delays = seal_to_bucket(minio, made[0].wait_ready(), volumes[0])
        print(f"From a seal to its copy: {statistics.median(delays):.1f} s, and {max(delays):.1f} s at most")
        time.sleep(QUIET_SECONDS)
        review.measure("skep", ["--archive", URL], odd, minio.environment)


def seal_to_bucket(minio: Any, hp: Any, evidence: Any) -> list[float]:
    earlier = {each.id for each in evidence.sessions()}
    for number in range(VISITS):
        hp.ssh(f"echo {number} > /tmp/number")
    until(lambda: hp.metric("skep_archive_sessions_total") == len(earlier) + VISITS, "the visits to be copied")
    listing = minio.mc("ls", "--recursive", "--json", f"m/evidence/skep/stores/{hp.namespace}/{hp.name}/").stdout
    objects = (json.loads(line) for line in listing.splitlines())
    put = {it["key"].split("/")[-2]: it["lastModified"] for it in objects if it["key"].endswith("/seal.json")}
    return [
        datetime.fromisoformat(put[each.id]).timestamp() - (each.path / "seal.json").stat().st_mtime
        for each in evidence.sessions()
        if each.id not in earlier
    ]


MEASURES = {"view": view, "archive": archive}


def main(names: list[str]) -> None:
    for name in names:
        MEASURES[name]()
