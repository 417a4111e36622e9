"""An agent does one thing at a time."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from tui_agent.core.errors import AgentError

T = TypeVar("T")


class TaskSlot:
    """Holds the one task that `interrupt` stops: a turn, a summary, an undo or a switch of conversation."""

    def __init__(self) -> None:
        self._task: asyncio.Task[Any] | None = None
        self._waiters: list[asyncio.Future[None]] = []
        self._closed = False

    @property
    def busy(self) -> bool:
        return self._task is not None

    @property
    def interrupted(self) -> bool:
        return bool(self._task and self._task.cancelling())

    async def run(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `work` in the slot. Only the caller's own cancellation reaches the caller."""
        self.require_free()
        task: asyncio.Task[T] = asyncio.create_task(work())
        self._task = task
        try:
            with suppress(asyncio.CancelledError):
                await task
        finally:
            self._task = None
            self.notify()
        if (caller := asyncio.current_task()) and caller.cancelling():
            raise asyncio.CancelledError
        if task.cancelled():
            raise AgentError("Stopped.")
        return task.result()

    def require_free(self) -> None:
        if self._task:
            raise AgentError("A turn is running. Wait for it, or stop it first.")
        if self._closed:
            raise AgentError("The agent is closed.")

    async def wait(self, ready: Callable[[], bool] = lambda: False) -> None:
        """Wait until the slot is free, or `ready` holds. Those who wait look in the order that they came."""
        while self.busy and not ready():
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            await waiter

    def notify(self) -> None:
        """Have those who wait look again."""
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    def interrupt(self) -> None:
        if self._task and not self.interrupted:
            self._task.cancel()

    async def close(self) -> None:
        """Stop the task, and take no more."""
        self._closed = True
        if task := self._task:
            self.interrupt()
            await asyncio.wait([task])
