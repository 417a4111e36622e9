"""An MCP server as a child process.

The package's own transport takes seconds to stop a stuck server, leaves the children of one that exits, and does not
say when it has died.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from tui_agent.config.mcp_servers import ServerConfig
from tui_agent.core.errors import AgentError
from tui_agent.workspace.processes import Process, Program, Tail, pump

MESSAGE_LIMIT = 32_000_000
GRACE = 0.2
"""Seconds that a server has to leave once its input closes, and again once it is signalled."""


@asynccontextmanager
async def stdio(config: ServerConfig, root: Path, environment: dict[str, str]) -> AsyncIterator[Any]:
    """Streams to and from a new server. If it dies, the block is cancelled and fails with its last words."""
    program = Program(
        argv=[os.path.expanduser(config.command), *config.args],
        env=environment | config.env,
        cwd=root / os.path.expanduser(config.cwd),
        stdin=None,
        separate_errors=True,
    )
    process, last_words = await Process.start(program, MESSAGE_LIMIT), Tail(400)
    received, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def watch(timeout: float | None) -> None:
        code = await process.wait(timeout)
        await anyio.sleep(0.01)  # its last words may still be on their way
        raise AgentError(f"it {'closed its output' if code is None else f'exited with code {code}'}. {last_words}")

    async def receive() -> None:
        await _receive(process, received)
        await watch(GRACE)

    try:
        with received, incoming, outgoing, to_send:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(pump, process.stderr, last_words.add)
                tasks.start_soon(_send, process, to_send)
                tasks.start_soon(receive)
                tasks.start_soon(watch, None)  # a child that survives it would hold the pipes open
                yield incoming, outgoing
                tasks.cancel_scope.cancel()
    finally:
        try:
            process.close_input()
            await process.wait(GRACE)
        finally:
            await process.stop(GRACE)


async def _send(process: Process, messages: ObjectReceiveStream[SessionMessage]) -> None:
    async for each in messages:
        process.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")


async def _receive(process: Process, messages: ObjectSendStream[SessionMessage]) -> None:
    try:
        async for line in process.stdout:
            with suppress(ValueError, anyio.BrokenResourceError):  # many servers also print banners and logs
                message = jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False)
                await messages.send(SessionMessage(message))
    except ValueError:
        raise AgentError(f"it sent a message of more than {MESSAGE_LIMIT:,} bytes") from None
