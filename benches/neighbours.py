"""Two ways in which one visitor keeps the listener busy, to measure what a neighbour then waits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import visitor
from figures import MIB

from support import SOURCES


@asynccontextmanager
async def sparse_uploads(hp: Any) -> AsyncIterator[None]:
    """Writes one byte near 32 MiB by SFTP, again and again."""

    async def upload(sftp: Any) -> None:
        while True:
            async with sftp.open("/root/sparse", "wb") as file:
                await file.write(b"x", 32 * MIB - 2)

    async with visitor.connect((hp.host, hp.port)) as connection, connection.start_sftp_client() as sftp:
        uploading = asyncio.create_task(upload(sftp))
        yield
        assert uploading.cancel(), "the uploads stopped early"


@asynccontextmanager
async def printing_terminals(hp: Any) -> AsyncIterator[None]:
    """Keeps four terminals printing, each in a session of its own."""
    argv = [*hp.ssh_argv("-tt", source=SOURCES[1]), "while :; do seq 100000; done"]
    quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.DEVNULL)
    clients = [await asyncio.create_subprocess_exec(*argv, **quiet) for _ in range(4)]
    try:
        yield
        assert all(client.returncode is None for client in clients), "a terminal stopped early"
    finally:
        for client in (client for client in clients if client.returncode is None):
            client.terminate()
            await client.wait()
