"""The sandbox on macOS. It has no loopback of its own and no overlay, so no local servers and no rehearsals."""

from pathlib import Path

from tui_agent.shell.sandbox.layout import Mounts

PROGRAM = "/usr/bin/sandbox-exec"
INSTALL = "This macOS has no sandbox-exec."
REPAIR = "It cannot start inside another sandbox."

_BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound network-outbound (subpath (param "TEMP")))
(allow file-read* file-write* file-map-executable (subpath (param "TEMP")))"""
_NETWORK = """(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))"""
_RULES = {
    "read": "(allow file-read* file-map-executable {0}) (deny file-write* {0})",
    "write": "(allow file-read* file-write* file-map-executable {0}) (deny file-write-unlink {1})",
    "hide": "(deny file-read-data file-read-xattr file-write* {0})",
}


def arguments(mounts: Mounts, temp: str, network: bool) -> list[str]:
    """sandbox-exec's arguments, up to the command. Paths go in as parameters, so they never become syntax."""
    rules = [_BASE, *[_NETWORK] * network]
    args = [f"-DTEMP={temp}"]
    for index, (path, how) in enumerate(mounts.items()):
        access = "read" if isinstance(how, Path) else how  # nothing can be shown in a file's place here
        rules.append(_RULES[access].format(f'(subpath (param "P{index}"))', f'(literal (param "P{index}"))'))
        args.append(f"-DP{index}={path}")
    return ["-p", "\n".join(rules), *args, "--"]
