"""The one client that visits every server, with the same algorithms."""

import asyncio
import time
from typing import Any

import asyncssh

ALGORITHMS = {
    "kex_algs": ["curve25519-sha256"],
    "server_host_key_algs": ["ssh-ed25519"],
    "encryption_algs": ["aes128-ctr"],
    "mac_algs": ["hmac-sha2-256"],
    "compression_algs": ["none"],
}
Address = tuple[str, int]


def connect(address: Address, user: str = "root", password: str = "hunter2", **options: Any) -> Any:
    login = {"username": user, "password": password, "preferred_auth": "password"}
    return asyncssh.connect(
        *address, known_hosts=None, client_keys=None, agent_path=None, config=None, **login, **ALGORITHMS, **options
    )


async def uname(connection: Any) -> None:
    done = await connection.run("uname -a")
    assert done.exit_status == 0 and done.stdout.startswith("Linux"), done


async def first_command(address: Address, **login: str) -> float:
    """Seconds to connect, log in, run `uname -a` and get its exit status."""
    began = time.perf_counter()
    async with connect(address, **login) as connection:
        await uname(connection)
        return time.perf_counter() - began


async def further_commands(address: Address, count: int) -> list[float]:
    samples = []
    async with connect(address) as connection:
        await uname(connection)
        await asyncio.sleep(4)
        for _ in range(count):
            began = time.perf_counter()
            await uname(connection)
            samples.append(time.perf_counter() - began)
    return samples


async def starts(connection: Any, command: str, count: int) -> float:
    """Seconds for one of so many runs of a command in a row, as timed in the box."""
    script = f"TIMEFORMAT=%R; time for ((i = 0; i < {count}; i++)); do {command} >/dev/null; done"
    return float((await connection.run(script, check=True)).stderr) / count


async def echoes(address: Address, count: int) -> list[float]:
    samples = []
    async with connect(address) as connection:
        shell = await connection.create_process(term_type="xterm", term_size=(count + 100, 24))
        await shell.stdout.readuntil("~# ")
        await asyncio.sleep(4)
        for _ in range(count):
            began = time.perf_counter()
            shell.stdin.write("x")
            await shell.stdout.readuntil("x")
            samples.append(time.perf_counter() - began)
            await asyncio.sleep(0.01)
    return samples


async def logins(address: Address, count: int) -> None:
    for _ in range(count):
        async with connect(address):
            pass
