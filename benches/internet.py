"""Measures the simulated internet: a request beside one to loopback, and a large body beside the raw exec stream."""

import asyncio
import json
import statistics
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from shlex import quote
from typing import Any

import visitor
from figures import MIB, Process, row, spread

from support import SOURCES, Honeypots, run, until
from support.origin import Origin

MEASURES = ["request", "body", "download", "scan", "flood"]
BODY = 256 * MIB
ZEROS = f"head -c {BODY} /dev/zero"
PAUSE = 3
SPEC = {
    "ssh": {},
    "internet": {"fetch": {"allow": [SOURCES[1]], "maxSize": "512Mi", "timeout": "2m"}},
    "limits": {"commandTimeout": "5m"},
    "evidence": {"maxFileSize": "512Mi", "maxSessionSize": "1Gi"},
}
# Each on a new connection, with its lookup, in turn, and at a pace that the box's limit on CPU does not throttle.
REQUESTS = """
import json, socket, time
def timed(host, port):
    time.sleep(0.01)
    began = time.perf_counter()
    with socket.create_connection((host, port)) as server:
        server.sendall(b"GET /a.sh HTTP/1.0\\r\\n\\r\\n")
        assert b" 200 " in server.makefile("rb").read()
    return time.perf_counter() - began
print(json.dumps([[timed("files.test", 80), timed("127.0.0.1", 8080)] for _ in range(300)]))
"""
UPLOAD = f"""
import http.client, os, time
piece, server, began = os.urandom({MIB}), http.client.HTTPConnection("drop.test"), time.perf_counter()
server.request("PUT", "/large", [piece] * {BODY // MIB}, {{"Content-Length": {BODY}}})
assert server.getresponse().status == 200
print(time.perf_counter() - began)
"""
# From the answer's first byte: the file has been fetched and stored by then.
DOWNLOAD = f"""
import time, urllib.request
answer, size = urllib.request.urlopen("URL"), 0
began = time.perf_counter()
while piece := answer.read({MIB}):
    size += len(piece)
assert size == {BODY - 1}
print(time.perf_counter() - began)
"""
SCAN = """
import socket, time
began = time.perf_counter()
for port in range(1, 10001):
    socket.socket().connect_ex(("10.200.0.3", port))
print(time.perf_counter() - began)
"""
# As many connections as it is given, each with a body that never ends.
FLOOD = """
import select, socket, time
held, piece = [], bytes(65536)
while len(held) < 128 and (server := socket.socket()).connect_ex(("10.200.0.3", 80)) == 0:
    server.sendall(HEAD), server.setblocking(False), held.append(server)
print(len(held), flush=True)
input()
for _ in range(48):
    for server in select.select([], held, [], 5)[1]:
        server.send(piece)
time.sleep(3)
"""
ENDLESS = b"PUT / HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n"


async def in_box(hp: Any, script: str, setup: str = "true") -> Any:
    """What a Python script prints, as JSON, once the pool has been filled again."""
    async with visitor.connect((hp.host, hp.port)) as connection:
        await connection.run(setup, check=True)
        until(lambda: hp.metric("skep_sandboxes", state="warm") == 2, "a quiet pool")
        await asyncio.sleep(PAUSE)
        return json.loads((await connection.run("python3", input=script, check=True)).stdout)


async def request(hp: Any) -> None:
    ours, local = zip(*await in_box(hp, REQUESTS, "echo true >a.sh; busybox httpd -p 8080"), strict=True)
    more = (statistics.median(ours) - statistics.median(local)) * 1000
    row("A simulated request", spread(ours), f"to loopback {spread(local)}", f"{more:+.2f} ms", "≤ +10 ms", more <= 10)


async def beside_raw_stream(hp: Any, measure: str, one_way: str, timed: Callable[[], Any]) -> None:
    """The raw stream is that of the SFTP upload, which echoes. `one_way` moves as much in this measure's direction."""
    listener, rounds = Process(hp.listener_process), []
    before = listener.memory()
    listener.forget_peak()
    for _ in range(3):
        until(lambda: len(hp.sandboxes()) == 2 == hp.metric("skep_sandboxes", state="warm"), "a quiet pool")
        await asyncio.sleep(PAUSE)
        pod = hp.sandboxes()[0]["metadata"]
        rounds.append([*(raw_seconds(pod, shell) for shell in (f"{ZEROS} | box cat", one_way)), await timed()])
    raw, single, ours = (BODY / MIB / statistics.median(seconds) for seconds in zip(*rounds, strict=True))
    summary = f"{ours:.0f} MiB/s, memory {(listener.memory('VmHWM') - before) / MIB:+.1f} MiB"
    row(measure, summary, f"the raw stream {raw:.0f} MiB/s", f"{ours / raw:.2f}", "≥ 0.7", ours >= raw * 0.7)
    row("", "", f"in one direction alone {single:.0f} MiB/s", f"{ours / single:.2f}")


def raw_seconds(pod: Any, shell: str) -> float:
    box = f'box() {{ kubectl exec -i -n {pod["namespace"]} {pod["name"]} -c box -- "$@"; }}'
    began = time.perf_counter()
    run("sh", "-c", f"{box}; {shell} >/dev/null")
    return time.perf_counter() - began


async def body(hp: Any) -> None:
    await beside_raw_stream(hp, "A 256 MiB request body", f"box {ZEROS}", lambda: in_box(hp, UPLOAD))
    [capture] = hp.evidence.sealed("drop.test/large").events("file.captured", via="network")
    assert capture["size"] == BODY


async def download(hp: Any) -> None:
    with closing(Origin(SOURCES[1])) as origin:
        script = DOWNLOAD.replace("URL", f"http://{SOURCES[1]}:{origin.port}/file/{BODY - 1}")
        one_way = f"{ZEROS} | box sh -c 'cat >/dev/null'"
        await beside_raw_stream(hp, "A fetched file of 256 MiB, into the box", one_way, lambda: in_box(hp, script))


async def scan(hp: Any) -> None:
    listener = Process(hp.listener_process)
    before = listener.cpu_seconds()
    seconds, session = await in_box(hp, SCAN), hp.evidence.sealed("10.200.0.3:1024")
    cost = f"{listener.cpu_seconds() - before:.2f} s of the listener's CPU, {len(session.events())} events"
    row("A scan of 10,000 ports", f"{seconds:.1f} s", cost)


async def flood(hp: Any) -> None:
    listener, boxes, forwards, dialled = Process(hp.listener_process), [], [], 0
    listener.forget_peak()
    async with AsyncExitStack() as stack:
        for source in SOURCES[:5]:
            connection = await stack.enter_async_context(visitor.connect((hp.host, hp.port), local_addr=(source, 0)))
            boxes.append(await connection.create_process(f"python3 -c {quote(FLOOD.replace('HEAD', repr(ENDLESS)))}"))
            dialled += int(await boxes[-1].stdout.readline())
            forwards += [(await connection.open_connection("drop.test", 80))[1] for _ in range(32)]
        for forward in forwards:
            forward.write(ENDLESS + bytes(MIB))
        await asyncio.gather(*(box.communicate("\n") for box in boxes), *(forward.drain() for forward in forwards))
    held = f"{dialled} of five boxes and {len(forwards)} forwards"
    row("Every connection sends a body at once", f"{listener.memory('VmHWM') / MIB:.0f} MiB of memory at most", held)


def main(names: list[str]) -> None:
    print("\n| Measure | Skep | Beside it | Ratio | Target | |\n|---|---|---|---|---|---|")
    with closing(Honeypots()) as honeypots:
        hp = honeypots(SPEC)
        for name in names:
            asyncio.run(
                {"request": request, "body": body, "download": download, "scan": scan, "flood": flood}[name](hp)
            )
