"""Measures Skep under crowds, beside Cowrie and bare pods, with `machine` and `internet` on."""

import asyncio
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import visitor
from bare_pods import BarePods
from crowd_visits import NEW_KEY, SURVEY, Crowd, Visit
from figures import at_most, p99, row, spread

from support import Honeypots, lab, of_type, until
from support.cowrie import running_cowrie

MEASURES = ["mix", "steady", "pods"]
# The share of the mix's connections that run commands.
COMMANDS = 24 / 99
LEARNING, SECONDS = 25, 90
PODS, AT_ONCE = 150, 12
RAISED = {"maxConnectionsPerSource": 5000, "maxSessionsPerSource": 5000}


@contextmanager
def honeypot(limits: dict[str, int], **sandbox: object) -> Iterator[Any]:
    """One with the default pool. Its pods are gone before the next measure begins."""
    logins = [{"user": "root", "password": "root", "action": "Refuse"}, {"user": "*", "password": "*"}]
    with closing(Honeypots()) as honeypots:
        hp = honeypots({"ssh": {"logins": logins}, "internet": {}, "sandbox": sandbox, "limits": limits})
        until(lambda: hp.metric("skep_sandboxes", state="warm") == sandbox.get("warm", 2), "a full pool")
        yield hp
        hp.kubectl("delete", "honeypot", hp.name)


def await_sweep() -> None:
    """The kubelet clears away what deleted pods have left once a minute, which must not fall to the next measure."""

    def count(kind: str) -> int:
        return len(lab("node", "ctr", "--namespace", "k8s.io", kind, "list", "--quiet").split())

    until(lambda: count("containers") == count("tasks"), "the kubelet's sweep", timeout=180, interval=2)


def served(visits: list[Visit]) -> list[Visit]:
    return [visit for visit in visits if visit.outcome == "served"]


def firsts(visits: list[Visit]) -> list[float]:
    return [visit.first for visit in served(visits)]


def further(visits: list[Visit]) -> list[float]:
    return [seconds for visit in visits for seconds in visit.further]


def share_served(measure: str, ours: list[Visit], theirs: list[Visit], least: float | None) -> None:
    counts = [f"{len(served(visits))} of {len(visits)}" for visits in (ours, theirs)]
    share = len(served(ours)) / len(ours)
    target, holds = (f"≥ {least:.0%}", share >= least) if least else ("", None)
    row(f"{measure}: served", counts[0], f"Cowrie {counts[1]}", f"{share:.1%}", target, holds)


async def mix_at(server: visitor.Address, rate: float) -> list[Visit]:
    crowd = Crowd(server)
    return await crowd.arrive(crowd.mixed, rate, SECONDS, after=LEARNING)


class Bench:
    def __init__(self, cowrie: visitor.Address) -> None:
        self.cowrie = cowrie

    async def cold_starts(self) -> tuple[list[float], list[float]]:
        """Seconds for a first command with no warm pod, and for a bare pod to run."""
        cold, bare = [], []
        with honeypot(RAISED, warm=0) as hp, closing(Honeypots()) as honeypots:
            async with visitor.connect((hp.host, hp.port)) as connection:
                await visitor.uname(connection)
                pods = BarePods(hp.sandboxes()[0], honeypots.namespace("baseline"))
            for _ in range(9):
                until(lambda: not hp.sandboxes(), "the pods to go")
                bare.append(pods.start(1))
                cold.append(await visitor.first_command((hp.host, hp.port)))
        return cold, bare

    async def mix(self) -> None:
        cold, bare = await self.cold_starts()
        at_most("The first command with no warm pod", cold, "a bare pod", bare, 1.5)
        with honeypot(RAISED, replay=True) as hp:
            await_sweep()
            ours = await mix_at((hp.host, hp.port), 10)
            replayed, pods = hp.metric("skep_commands_replayed_total"), hp.metric("skep_sandbox_wait_seconds_count")
        theirs, measure = await mix_at(self.cowrie, 10), "The mix at 10 a second, with `replay`"
        share_served(measure, ours, theirs, 0.99)
        at_most(f"{measure}: first result", firsts(ours), "Cowrie", firsts(theirs), 1.0)
        slowest, start = p99(firsts(ours)), statistics.median(cold)
        figures = f"{slowest * 1000:.0f} ms", f"a cold start {start * 1000:.0f} ms", f"{slowest / start:.2f}"
        row(f"{measure}: its p99", *figures, "≤ 2.0", slowest <= 2 * start)
        row("", f"{replayed:.0f} commands replayed and {pods:.0f} pods taken, with the learning")

    async def steady(self) -> None:
        """The second load has no target of its own."""
        loads = {"One command visit a second": (1 / COMMANDS, True), "The mix at 5 a second": (5, False)}
        for measure, (rate, has_target) in loads.items():
            with honeypot({}) as hp:
                calm = Crowd((hp.host, hp.port))
                for _ in range(5):
                    await asyncio.sleep(3)
                    await calm.run([NEW_KEY, *SURVEY], "done")
                ours = await mix_at((hp.host, hp.port), rate)
            theirs = await mix_at(self.cowrie, rate)
            share, first, later = (1.0, 2.0, 5.0) if has_target else (None, None, None)
            share_served(measure, ours, theirs, share)
            at_most(f"{measure}: first result", firsts(ours), "Cowrie", firsts(theirs), first)
            at_most(f"{measure}: further commands", further(ours), "at rest", further(calm.visits), later)

    async def pods(self) -> None:
        with honeypot(RAISED) as hp, closing(Honeypots()) as honeypots:
            await_sweep()
            churn = PODS / BarePods(hp.sandboxes()[0], honeypots.namespace("baseline")).start(PODS, AT_ONCE)
            await_sweep()
            peak = await sustained((hp.host, hp.port))
            figures = f"{peak:.2f}", f"bare pods started and deleted {churn:.2f}", f"{peak / churn:.2f}"
            row("Sessions a second, a pod each", *figures, "≥ 0.95", peak >= 0.95 * churn)
            await overload(hp, peak)


async def sustained(server: visitor.Address) -> float:
    turns = asyncio.Semaphore(AT_ONCE)

    async def visit() -> None:
        async with turns:
            await visitor.first_command(server)

    began = time.perf_counter()
    await asyncio.gather(*(visit() for _ in range(PODS)))
    return PODS / (time.perf_counter() - began)


async def overload(hp: Any, peak: float) -> None:
    crowd, settling, measure = Crowd((hp.host, hp.port)), 15, "Three times that rate"
    began = time.perf_counter() + settling
    late = await crowd.arrive(crowd.run_one, 3 * peak, SECONDS, after=settling)
    rate = sum(began <= visit.arrived + visit.first < began + SECONDS for visit in served(crowd.visits)) / SECONDS
    row(f"{measure}: served a second", f"{rate:.2f}", f"{peak:.2f}", f"{rate / peak:.2f}", "≥ 0.9", rate >= 0.9 * peak)
    row(f"{measure}: first result", spread(firsts(late)))

    rest = [visit for visit in crowd.visits if visit.outcome != "served"]
    until(lambda: hp.metric("skep_sessions_open") == 0, "every session to be sealed")
    recorded = sum(len(of_type(session.events(), "sandbox.refused")) for session in hp.evidence.sessions())
    slowest, refused = (
        max((visit.first for visit in rest), default=0),
        sum(visit.outcome == "refused" for visit in rest),
    )
    summary = f"{refused} of {len(rest)} refused, the slowest in {slowest:.2f} s; {recorded} recorded"
    row(f"{measure}: the rest", summary, target="≤ 5 s", holds=slowest <= 5 and refused == len(rest) == recorded)


def main(names: list[str]) -> None:
    print("| Measure | Skep | Beside it | Ratio | Target | |\n|---|---|---|---|---|---|")
    with running_cowrie() as cowrie:
        bench = Bench(("127.0.0.1", cowrie.port))
        for name in names:
            asyncio.run(getattr(bench, name)())
