"""Keeping short the pauses that the interpreter itself puts between a key and its echo."""

import gc
import sys
import time
from collections.abc import Callable

_SWITCH = 0.001
"""Seconds that the screen waits for a busy thread, after each of its system calls."""
_LONGEST_COLLECTION = 0.015


def shorten_pauses(lasting: Callable[[], bool]) -> None:
    """A full garbage collection takes longer as a conversation grows, so what survives a slow one is spared the next.

    A cycle that is spared is never freed, so this happens only when most of what is alive is `lasting`.
    """
    began = 0.0

    def watch(phase: str, info: dict[str, int]) -> None:
        nonlocal began
        if info["generation"] < 2:
            return
        if phase == "start":
            began = time.thread_time()
        elif time.thread_time() - began > _LONGEST_COLLECTION and lasting():
            gc.freeze()

    sys.setswitchinterval(_SWITCH)
    gc.callbacks.append(watch)
