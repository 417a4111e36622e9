"""The end of start-up."""

import gc


def finish_imports() -> None:
    """Turn the garbage collector back on, and have it skip all that is loaded so far.

    Call it before any of the user's code loads: a frozen object is never finalised, so a file would not be flushed.
    """
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
