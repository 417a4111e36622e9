"""Waiting for work that must not be left half done."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


async def uncancellable(work: Awaitable[T], record: Callable[[T], None] = lambda result: None) -> T:
    """Wait for `work` and `record` its result. A cancellation takes effect only after that."""
    future = asyncio.ensure_future(work)
    cancelled = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    try:
        record(future.result())
    finally:
        if cancelled:
            raise cancelled
    return future.result()
