"""Measures Skep beside Cowrie and OpenSSH in one run, with recording on."""

import asyncio
import hashlib
import random
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack, closing
from itertools import product
from pathlib import Path
from typing import Any

import neighbours
import visitor
from bare_pods import unwitnessed
from figures import MIB, Process, at_most, processes_of, row, spread

from support import Honeypots, OpenSSH, run, until
from support.cowrie import running_cowrie
from support.mcp import Mcp

MEASURES = ["memory", "latency", "programs", "mcp", "seal", "upload", "cost", "neighbour", "churn"]
VISITS, PAUSE = 15, 3
SAMPLES = 300
# Each with the number of its starts in one round.
PROGRAMS = {"/bin/true": 200, "ls /": 100, "python3 -c pass": 20}
# No two files have the same content, so each is stored.
CHURN = {
    "Writing": "{ mkdir $folder; for ((i = 0; i < 2000; i++)); do echo $round $i >$folder/$i; done; }",
    "Deleting": "rm -r $folder",
}
UPLOAD = 256 * MIB
SPEC = {
    "ssh": {},
    "mcp": {},
    "limits": {"maxConnectionsPerSource": 5000, "maxSessionsPerSource": 5000},
    "evidence": {"maxFileSize": "512Mi", "maxSessionSize": "1Gi"},
}


class Bench:
    def __init__(self, honeypots: Any, cowrie: Any) -> None:
        self.honeypots, self.hp = honeypots, honeypots(SPEC)
        openssh = OpenSSH(honeypots.namespace("baseline"))
        self.skep, self.openssh = (self.hp.host, self.hp.port), (openssh.host, openssh.port)
        self.cowrie = ("127.0.0.1", cowrie.port)
        self.listener, self.cowrie_process = Process(self.hp.listener_process), Process(f"/proc/{cowrie.pid}", False)

    def settled(self) -> list[Any]:
        """The warm pods, once there are no others."""
        until(lambda: len(self.hp.sandboxes()) == 2 == self.hp.metric("skep_sandboxes", state="warm"), "a quiet pool")
        return list(self.hp.sandboxes())

    async def memory(self) -> None:
        ours, theirs = self.listener.memory() / MIB, self.cowrie_process.memory() / MIB
        row(
            "Listener memory, idle",
            f"{ours:.1f} MiB",
            f"Cowrie {theirs:.1f} MiB",
            f"{ours / theirs:.2f}",
            "≤ 0.33",
            ours <= theirs * 0.33,
        )
        statuses = self.settled()[0]["status"]["containerStatuses"]
        helpers = [process for status in statuses for process in processes_of(status["containerID"])]
        guest, resident = (sum(map(measure, helpers)) / MIB for measure in (Process.share, Process.memory))
        beside = f"{len(helpers)} processes, whose VmRSS adds up to {resident:.1f} MiB"
        row("init, the witness and the decoys, warm", f"{guest:.1f} MiB", beside, target="≤ 16 MiB", holds=guest <= 16)

    async def latency(self) -> None:
        servers = (self.skep, self.cowrie, self.openssh)
        first: dict[visitor.Address, list[float]] = {server: [] for server in servers}
        for server in servers * VISITS:
            await asyncio.sleep(PAUSE)
            first[server].append(await visitor.first_command(server))
        at_most("Connect, log in, `uname -a`, with a warm pod", first[self.skep], "Cowrie", first[self.cowrie], 0.7)
        row("", "", f"OpenSSH {spread(first[self.openssh])}")
        strangers = []
        for number in range(VISITS):
            await asyncio.sleep(PAUSE)
            strangers.append(await visitor.first_command(self.skep, user=f"user{number}", password=f"word{number}"))
        row("The same, as a user and with a password that the listener has not seen", spread(strangers))
        self.settled()
        ours, cowrie, openssh = [await visitor.further_commands(server, SAMPLES) for server in servers]
        at_most("A further command", ours, "OpenSSH", openssh, 1.2)
        row("", "", f"Cowrie {spread(cowrie)}")
        ours, openssh = [await visitor.echoes(server, SAMPLES) for server in (self.skep, self.openssh)]
        more = (statistics.median(ours) - statistics.median(openssh)) * 1000
        row("Keystroke echo", spread(ours), f"OpenSSH {spread(openssh)}", f"{more:+.2f} ms", "≤ +1.5 ms", more <= 1.5)

    async def programs(self) -> None:
        with closing(Honeypots()) as honeypots:
            plain = honeypots({"ssh": {}, "sandbox": {"machine": {"enabled": False}, "warm": 1}})
            async with visitor.connect(self.skep) as ours, visitor.connect((plain.host, plain.port)) as theirs:
                for connection in (ours, theirs):
                    await visitor.uname(connection)
                await asyncio.sleep(2 * PAUSE)
                for command, count in PROGRAMS.items():
                    rounds = [[await visitor.starts(it, command, count) for it in (ours, theirs)] for _ in range(15)]
                    disguised, undisguised = zip(*rounds, strict=True)
                    at_most(f"Starting `{command}`", disguised, "without `machine`", undisguised, 1.3)

    async def churn(self) -> None:
        namespace = self.honeypots.namespace("baseline")
        with unwitnessed(self.settled()[0], namespace) as plain:
            async with visitor.connect(self.skep) as connection:

                async def in_box(script: str) -> str:
                    return str((await connection.run(script, check=True)).stderr)

                for folder in ("/root/many", "/tmp/many"):
                    samples: dict[tuple[str, bool], list[float]] = defaultdict(list)
                    for number, is_ours, (verb, command) in product(range(7), (True, False), CHURN.items()):
                        await asyncio.sleep(PAUSE if is_ours else 1)
                        script = f"TIMEFORMAT=%R; folder={folder}; round={folder}{number}; time {command}"
                        samples[verb, is_ours].append(float(await in_box(script) if is_ours else plain(script)))
                    for verb in CHURN:
                        measure = f"{verb} 2,000 small files in `{folder}`"
                        at_most(measure, samples[verb, True], "a pod with no witness", samples[verb, False], 2.0)

    async def neighbour(self) -> None:
        self.settled()
        calm = await visitor.further_commands(self.skep, SAMPLES)
        loads = {
            "uploads of one byte near 32 MiB": neighbours.sparse_uploads,
            "four terminals that print": neighbours.printing_terminals,
        }
        for name, load in loads.items():
            self.settled()
            async with load(self.hp):
                await asyncio.sleep(PAUSE)
                busy = await visitor.further_commands(self.skep, SAMPLES)
            ratio = statistics.median(busy) / statistics.median(calm)
            row(f"A further command, beside {name}", spread(busy), f"alone {spread(calm)}", f"{ratio:.2f}")

    async def mcp(self) -> None:
        client, samples = Mcp(self.hp).initialize(), []
        client.call("true")
        await asyncio.sleep(PAUSE)
        for _ in range(SAMPLES):
            began = time.perf_counter()
            assert client.call("uname -a").startswith("Linux")
            samples.append(time.perf_counter() - began)
        client.close()
        row("A further MCP call", spread(samples))

    async def cost(self) -> None:
        self.settled()
        used = []
        for process, server in ((self.listener, self.skep), (self.cowrie_process, self.cowrie)):
            before = process.cpu_seconds()
            await visitor.logins(server, 1000)
            used.append(process.cpu_seconds() - before)
        ours, theirs = used
        row(
            "Listener CPU per login",
            f"{ours:.2f} ms",
            f"Cowrie {theirs:.2f} ms",
            f"{ours / theirs:.2f}",
            "≤ 0.33",
            ours <= theirs * 0.33,
        )
        before = self.listener.memory()
        async with AsyncExitStack() as idle:
            for _ in range(900):
                await idle.enter_async_context(visitor.connect(self.skep))
            each = (self.listener.memory() - before) / 900 / 1024
        row("Listener memory per idle connection, logged in", f"{each:.1f} KiB", target="≤ 50 KiB", holds=each <= 50)

    async def upload(self) -> None:
        pod, evidence = self.settled()[0]["metadata"], self.hp.evidence
        with tempfile.NamedTemporaryFile() as file:
            for _ in range(UPLOAD // MIB):
                file.write(random.randbytes(MIB))
            file.flush()
            digest = hashlib.sha256(Path(file.name).read_bytes()).hexdigest()
            echo = ["kubectl", "exec", "-i", "-n", pod["namespace"], pod["name"], "-c", "box", "--", "cat"]
            began = time.perf_counter()
            run("sh", "-c", f'"$@" <{file.name} >/dev/null', "-", *echo)
            raw = UPLOAD / MIB / (time.perf_counter() - began)
            before = self.listener.memory()
            self.listener.forget_peak()
            async with visitor.connect(self.skep) as connection, connection.start_sftp_client() as sftp:
                began = time.perf_counter()
                await sftp.put(file.name, "/root/upload")
                ours = UPLOAD / MIB / (time.perf_counter() - began)
        assert evidence.sealed("/root/upload").changes["/root/upload"]["sha256"] == digest
        assert hashlib.sha256(evidence.file(digest)).hexdigest() == digest
        growth = (self.listener.memory("VmHWM") - before) / MIB
        summary = f"{ours:.0f} MiB/s, memory {growth:+.1f} MiB"
        row(
            "A 256 MiB upload to disk",
            summary,
            f"the raw stream {raw:.0f} MiB/s",
            f"{ours / raw:.2f}",
            "≥ 0.7",
            ours >= raw * 0.7,
        )

    async def seal(self) -> None:
        at_most("End of session to sealed evidence", *await seal_and_walk(self.hp), 2.0)


async def seal_and_walk(hp: Any) -> tuple[list[float], str, list[float]]:
    """Seconds from a client's leaving to the seal, and for `find` to stat every entry of the same box."""
    seals, walks, evidence = [], [], hp.evidence
    for number in range(7):
        until(lambda: hp.metric("skep_sandboxes", state="warm") > 0, "a warm pod")
        async with visitor.connect((hp.host, hp.port)) as connection:
            await connection.run(f"echo seal-{number}- >/root/changed", check=True)
            session = evidence.sessions(f"seal-{number}-")[0]
            await asyncio.sleep(PAUSE)
            timed = await connection.run("TIMEFORMAT=%R; time find / -xdev -printf '%C@' >/dev/null", check=True)
            walks.append(float(timed.stderr))
            await asyncio.sleep(0.3)
            began = time.perf_counter()
        until(lambda sealing=session: sealing.is_sealed, interval=0.002)
        seals.append(time.perf_counter() - began)
    return seals, "one walk", walks


def main(names: list[str]) -> None:
    print("| Measure | Skep | Beside it | Ratio | Target | |\n|---|---|---|---|---|---|")
    with closing(Honeypots()) as honeypots, running_cowrie() as cowrie:
        bench = Bench(honeypots, cowrie)
        for name in names:
            asyncio.run(getattr(bench, name)())
