"""Mixed sessions with random kills, and then a count of what was lost or leaked. `tests/soak` starts it."""

import http.client
import io
import logging
import random
import re
import socket
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import paramiko

from support import SOURCES, Honeypots, Terminal, kubectl, lab, output, until
from support.mcp import Mcp

WORKERS = 6
LISTENER_KILLS = 3
BROKEN = (OSError, EOFError, paramiko.SSHException, http.client.HTTPException, AssertionError, KeyError, ValueError)


class Soak:
    def __init__(self, hp):
        self.hp, self.evidence, self.sandboxes = hp, hp.evidence, hp.sandbox_namespace
        self.sent, self.answered, self.uploaded, self.broken = set(), set(), set(), []
        self.kills = 0
        self.serving = threading.Event()
        self.serving.set()

    def say(self, run, tag):
        """A command that was answered has run, and so must be on record."""
        self.sent.add(tag)
        if f"{tag}!" in run(f"echo {tag}'!' | tee /tmp/{tag}"):
            self.answered.add(tag)

    def login(self, client, tag):
        pass

    def commands(self, client, tag):
        for number in range(3):
            self.say(lambda command: output(client, command), f"{tag}c{number}")

    def terminal(self, client, tag):
        terminal = Terminal(client)
        terminal.expect()
        self.say(lambda command: terminal.type(f"{command}\r"), f"{tag}t")
        terminal.leave()

    def upload(self, client, tag):
        client.open_sftp().putfo(io.BytesIO(tag.encode() * 5000), f"/tmp/{tag}u")
        self.uploaded.add(f"/tmp/{tag}u")

    def client_killed(self, client, tag):
        self.say(lambda command: client.exec_command(f"{command}; sleep 20")[1].readline(), f"{tag}k")
        client.get_transport().sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def pod_killed(self, client, tag):
        self.say(lambda command: output(client, command), f"{tag}p")
        for session in self.evidence.sessions(f"{tag}p"):
            kubectl("delete", "pod", "-n", self.sandboxes, session.metadata["pod"], "--wait=false")
        until(lambda: not client.get_transport().is_active(), "the session to end with its pod", 20)

    def visit(self, number):
        chance, tag = random.Random(number), f"soak{number:04}"
        kinds = {self.login: 35, self.commands: 25, self.terminal: 10, self.upload: 8, None: 10}
        kinds |= {self.client_killed: 9, self.pod_killed: 3}
        [kind], source = chance.choices(list(kinds), kinds.values()), chance.choice(SOURCES)
        self.serving.wait()
        try:
            if kind is None:
                agent = Mcp(self.hp, source).initialize()
                self.say(agent.call, f"{tag}m")
                agent.close()
            else:
                with self.hp.paramiko(source=source) as client:
                    kind(client, tag)
        except BROKEN as error:
            self.broken.append(f"{tag}: {error!r}"[:200])

    def kill_listener(self):
        self.serving.clear()
        self.kills += 1
        self.hp.signal_listener("KILL")
        until(lambda: self.hp.listener["status"]["containerStatuses"][0]["restartCount"] == self.kills, timeout=300)
        self.hp.wait_ready()
        self.serving.set()

    def settle(self):
        """Returns the listener's memory in MiB, once it is idle."""
        until(lambda: self.hp.metric("skep_sessions_open") == 0, "every session to be sealed", 400)
        until(lambda: self.hp.metric("skep_sandboxes", state="warm") == 2 == len(self.hp.sandboxes()), "the pool", 120)
        return int(re.search(r"VmRSS:\s+(\d+)", self.hp.read_listener("status"))[1]) / 1024

    def descriptors(self):
        return len(lab("node", "ls", f"{self.hp.listener_process}/fd").split())


def main(count=1000):
    logging.getLogger("paramiko").setLevel(logging.CRITICAL)
    spec = {"ssh": {}, "mcp": {}, "limits": {"idleTimeout": "40s", "maxSessionsPerSource": 20}}
    with closing(Honeypots()) as honeypots, ThreadPoolExecutor(WORKERS) as pool:
        soak, half = Soak(honeypots(spec)), count // 2
        soak.settle()
        fresh = soak.descriptors()
        # The listener is killed in the first half only, so that one process lives through the second.
        kills = random.Random(1).sample(range(half // 10, half - half // 5), LISTENER_KILLS)
        for number, _ in enumerate(pool.map(soak.visit, range(half))):
            if number in kills:
                soak.kill_listener()
        before, cut_short = soak.settle(), len(soak.broken)
        list(pool.map(soak.visit, range(half, count)))
        after = soak.settle()
        # Idle connections to the API server are kept for 90 to 180 s.
        with suppress(AssertionError):
            until(lambda: soak.descriptors() <= fresh, timeout=200, interval=2)
        left = soak.descriptors()

        sessions = soak.evidence.sessions()
        events = [event for session in sessions for event in session.events()]
        recorded = {
            word
            for event in events
            if event["event_type"] == "command.started"
            for word in re.findall(r"soak\w+", event["command"])
        }
        captured = {event["path"] for event in events if event["event_type"] == "file.captured"}
        files = soak.uploaded | {f"/tmp/{tag}" for tag in soak.answered}
        faults = {
            "commands lost": sorted(soak.answered - recorded),
            "files lost": sorted(files - captured),
            "sessions unsealed": [session.id for session in sessions if not session.is_sealed],
            "pods leaked": [pod["metadata"]["name"] for pod in soak.hp.sandboxes("claimed")],
            "visits broken while the listener lived": soak.broken[cut_short:],
        }
        print(
            f"{count} visits, {len(sessions)} sessions, {cut_short} cut short by {LISTENER_KILLS} kills of the listener"
        )
        print(
            f"commands: {len(soak.sent)} sent, {len(soak.answered)} answered, {len(recorded)} recorded; files: {len(files)}"
        )
        print(f"memory over the second half: {before:.1f} to {after:.1f} MiB; descriptors: {fresh} fresh, {left} now")
        for name, found in faults.items():
            print(f"{name}: {len(found)}", *found[:10])
        print(soak.hp.skep("verify", timeout=600).stdout.strip())
        # A probe or a scrape may hold a descriptor at the moment of counting.
        return any(faults.values()) or left > fresh + 4


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
