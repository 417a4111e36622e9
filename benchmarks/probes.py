"""Measures that go through the Python API. `Trial.probe` runs one in a process of its own; it prints seconds."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median

from tui_agent import Agent
from tui_agent.core.changes import Footprint
from tui_agent.shell.sandbox.sandbox import Invocation
from tui_agent.workspace.processes import Program, run_process

ROUNDS = 15


async def task(agent: Agent, text: str) -> float:
    started = time.monotonic()
    result = await agent.run(text)
    assert result.outcome == "done", result
    return time.monotonic() - started


async def undo(agent: Agent) -> float:
    await agent.open("latest")
    started = time.monotonic()
    await agent.undo.apply(agent.undo.turn())
    return time.monotonic() - started


async def sandbox(agent: Agent) -> float:
    """What the sandbox adds to a command."""
    argv, env, output = ["/bin/sh", "-c", "echo ran"], agent.project.environment, []
    bare = await _typical(lambda: run_process(Program(argv, env), 10, output.append))
    confined = await _typical(
        lambda: agent.project.sandbox.run(Invocation(argv, env, 10, output.append), writable=True)
    )
    assert b"".join(output) == b"ran\n" * 2 * ROUNDS, output
    return confined - bare


async def checkpoint(agent: Agent, step: str, name: str) -> float:
    """A checkpoint before an "edit" or a "command" that changes one file, and the comparison after it."""
    path = Path(name).resolve()
    original = path.read_text()

    async def change() -> None:
        taken = await agent.project.checkpointer.take(
            **{"file": path} if step == "edit" else {"footprint": Footprint()}
        )
        path.write_text(f"{original}# {time.monotonic_ns()}\n")
        changes = await taken.changes()
        assert [file.path for file in changes.files] == [name] and not changes.gaps, changes

    await agent.project.checkpointer.warm()
    try:
        return await _typical(change)
    finally:
        path.write_text(original)


async def remember(agent: Agent, name: str) -> float:
    """Save each line of a file as a memory."""
    started = time.monotonic()
    for line in Path(name).read_text().splitlines():
        agent.project.memories.add(line)
    return time.monotonic() - started


async def _typical(work: Callable[[], Awaitable[object]]) -> float:
    times = []
    for _ in range(ROUNDS):
        started = time.monotonic()
        await work()
        times.append(time.monotonic() - started)
    return median(times)


async def _main(name: str, *arguments: str) -> None:
    async with Agent(approve=lambda _: True) as agent:
        print(await globals()[name](agent, *arguments))


if __name__ == "__main__":
    asyncio.run(_main(*sys.argv[1:]))
