"""The sandbox on Linux."""

import os
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from tui_agent.shell.sandbox.backend import Profile
from tui_agent.shell.sandbox.layout import within
from tui_agent.store.downloads import CondaProgram

APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")

# This is process 1. The kernel ends all the others before it is seen to exit, so none can write after that.
_FIRST_PROCESS = r'("$@") 2>&1; code=$?; set -- /proc/[0-9]*; [ $# -gt 1 ] && printf "\000" >&2; exit $code'


class Bubblewrap:
    """A `Backend` with namespaces of its own, in which only what is mounted exists."""

    program = "bwrap"
    install_advice = "bubblewrap is not installed. Install your distribution's `bubblewrap` package."
    repair_advice = (
        "It needs unprivileged user namespaces. In a container, use a seccomp profile that allows them. "
        "On Ubuntu 24.04, load its AppArmor profile:\n"
        "sudo apt install apparmor-profiles\n"
        "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/\n"
        "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
    )
    has_layers = True
    leftover_mark = b"\0"

    def download(self) -> CondaProgram | None:
        """Where AppArmor restricts namespaces, its profile lets only the system's own bubblewrap make them."""
        with suppress(OSError):
            if APPARMOR_SWITCH.read_text().strip() == "1":
                return None
        return CondaProgram("bubblewrap", self.program)

    def temp_folder(self) -> AbstractContextManager[str]:
        return nullcontext("/tmp")

    def arguments(self, profile: Profile) -> list[str]:
        args = ["--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--as-pid-1"]
        if profile.network:
            args.append("--share-net")
        args += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        home = os.path.expanduser("~")
        empty = [home] if os.path.isabs(home) and not within("/tmp", [home]) else []
        for path in sorted({*empty, *profile.mounts}):
            if profile.mounts.get(path, "hide") == "hide" and (path in empty or os.path.isdir(path)):
                args += ["--tmpfs", path]
                empty.append(path)
            else:
                args += _mount(path, profile)
        # Otherwise a write outside the workspace would seem to work, and then vanish.
        for path in dict.fromkeys((*empty, "/", "/proc")):
            args += ["--remount-ro", path]
        return [*args, "--chdir", profile.root, "--", "/bin/sh", "-c", _FIRST_PROCESS, "sh"]


def _mount(path: str, profile: Profile) -> list[str]:
    how, layer = profile.mounts[path], profile.layer
    if isinstance(how, Path):
        return ["--ro-bind", str(how), path]
    if how == "hide":
        return ["--ro-bind", "/dev/null", path]  # mounted without devices, so opening it is denied
    if os.path.dirname(path) == "/" and os.path.islink(path):
        return ["--symlink", os.path.realpath(path), path]
    if how == "read" or not layer:
        return ["--ro-bind-try" if how == "read" else "--bind-try", path, path]
    if path == profile.root:
        return ["--overlay-src", path, "--overlay", str(layer / "upper"), str(layer / "work"), path]
    return ["--overlay-src", path, "--tmp-overlay", path] if path == profile.cache else []
