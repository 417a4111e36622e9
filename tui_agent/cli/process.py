"""How the command line's process starts and ends."""

import gc
import os
import sys
import threading
from contextlib import suppress

EXIT_SECONDS = 1.5


def finish_imports() -> None:
    """Turn the garbage collector back on, and have it skip all that is loaded so far.

    Call it before any of the user's code loads: a frozen object is never finalised, so a file would not be flushed.
    """
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


def exit_soon(code: int) -> None:
    """Python waits for every thread before it exits. Force the exit if one, such as a stopped tool's, runs on."""

    def force() -> None:
        if any(not thread.daemon and thread is not threading.main_thread() for thread in threading.enumerate()):
            with suppress(OSError, ValueError):
                sys.stdout.flush()
                sys.stderr.flush()
            os._exit(code)

    timer = threading.Timer(EXIT_SECONDS, force)
    timer.daemon = True
    timer.start()
