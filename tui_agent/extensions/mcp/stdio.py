"""A server as a child process.

The package's own transport takes seconds to stop a stuck server, leaves the children of one that exits, and does not
say when it has died.
"""

import asyncio
import os
import signal
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from tui_agent.core.errors import AgentError
from tui_agent.core.shield import uncancellable
from tui_agent.extensions.mcp.config import ServerConfig

MESSAGE_LIMIT = 32_000_000
GRACE = 0.2
"""Seconds that a server has to leave once its input closes, and again once it is signalled."""


@asynccontextmanager
async def stdio(config: ServerConfig, root: Path, environment: dict[str, str]) -> AsyncIterator[Any]:
    """Streams to and from a new server. If it dies, the block is cancelled and fails with its last words."""
    starting = asyncio.create_subprocess_exec(
        os.path.expanduser(config.command),
        *config.args,
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        cwd=root / os.path.expanduser(config.cwd),
        env=environment | config.env,
        limit=MESSAGE_LIMIT,
        start_new_session=True,
    )
    received, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
    last_words, started = bytearray(), list[Process]()
    try:
        with received, incoming, outgoing, to_send:
            process = await uncancellable(starting, started.append)  # a cancelled start would leave its children
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_keep_tail, process, last_words)
                tasks.start_soon(_send, process, to_send)
                tasks.start_soon(_receive, process, received, last_words)
                tasks.start_soon(_watch, process, last_words)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()
    finally:
        for process in started:
            await _stop(process)


async def _keep_tail(process: Process, tail: bytearray) -> None:
    assert process.stderr
    while chunk := await process.stderr.read(65536):
        tail[:] = (tail + chunk)[-400:]


async def _send(process: Process, messages: ObjectReceiveStream[SessionMessage]) -> None:
    assert process.stdin
    async for each in messages:
        with suppress(ConnectionError):  # `_receive` tells of the death, and knows more
            process.stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            await process.stdin.drain()


async def _receive(process: Process, messages: ObjectSendStream[SessionMessage], last_words: bytearray) -> None:
    assert process.stdout
    try:
        async for line in process.stdout:
            with suppress(ValueError, anyio.BrokenResourceError):  # many servers also print banners and logs
                message = jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False)
                await messages.send(SessionMessage(message))
    except ValueError:
        raise AgentError(f"it sent a message of more than {MESSAGE_LIMIT:,} bytes") from None
    await _wait(process)
    raise _death(process, last_words)


async def _watch(process: Process, last_words: bytearray) -> None:
    """Notice a death that a surviving child hides by holding the pipes open, which `process.wait` would wait for."""
    while process.returncode is None:
        await asyncio.sleep(0.5)
    raise _death(process, last_words)


def _death(process: Process, last_words: bytearray) -> AgentError:
    ending = "closed its output" if process.returncode is None else f"exited with code {process.returncode}"
    return AgentError(f"it {ending}. {last_words.decode(errors='replace')}")


async def _stop(process: Process) -> None:
    assert process.stdin
    try:
        process.stdin.close()
        await _wait(process)
        _signal(process, signal.SIGTERM)
        await _wait(process)
    finally:
        _signal(process, signal.SIGKILL)
    await _wait(process)


async def _wait(process: Process) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), GRACE)


def _signal(process: Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
