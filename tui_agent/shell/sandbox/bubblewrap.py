"""The sandbox on Linux."""

import os
from pathlib import Path

from tui_agent.shell.sandbox.layout import Mounts, within

PROGRAM = "bwrap"
INSTALL = "bubblewrap is not installed. Install your distribution's `bubblewrap` package."
REPAIR = (
    "It needs unprivileged user namespaces: on Ubuntu 24.04 load the `bwrap-userns-restrict` AppArmor profile, "
    "and in a container use a seccomp profile that allows them."
)
LEFTOVERS = b"\0"
"""Written to stderr when the command leaves processes running."""

# This is process 1. The kernel ends all the others before it is seen to exit, so none can write after that.
_FIRST_PROCESS = r'("$@") 2>&1; code=$?; set -- /proc/[0-9]*; [ $# -gt 1 ] && printf "\000" >&2; exit $code'


def arguments(mounts: Mounts, root: str, cache: str, network: bool, layer: Path | None) -> list[str]:
    """bwrap's arguments, up to the command. With a `layer`, what is written to the workspace goes there instead."""
    args = ["--unshare-all", *["--share-net"] * network, "--cap-drop", "ALL", "--die-with-parent", "--as-pid-1"]
    args += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    empty = [home for home in [os.path.expanduser("~")] if os.path.isabs(home) and not within("/tmp", [home])]
    for path in sorted({*empty, *mounts}):
        how = mounts.get(path, "hide")
        if isinstance(how, Path):
            args += ["--ro-bind", str(how), path]
        elif how == "hide" and (path in empty or os.path.isdir(path)):
            args += ["--tmpfs", path]
            empty.append(path)
        elif how == "hide":
            args += ["--ro-bind", "/dev/null", path]  # mounted without devices, so opening it is denied
        elif os.path.dirname(path) == "/" and os.path.islink(path):
            args += ["--symlink", os.path.realpath(path), path]
        elif how == "read" or not layer:
            args += ["--ro-bind-try" if how == "read" else "--bind-try", path, path]
        elif path == root:
            args += ["--overlay-src", path, "--overlay", str(layer / "upper"), str(layer / "work"), path]
        elif path == cache:
            args += ["--overlay-src", path, "--tmp-overlay", path]
    # Otherwise a write outside the workspace would seem to work, and then vanish.
    for path in dict.fromkeys((*empty, "/", "/proc")):
        args += ["--remount-ro", path]
    return [*args, "--chdir", root, "--", "/bin/sh", "-c", _FIRST_PROCESS, "sh"]
