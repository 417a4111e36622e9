"""The sandbox on macOS. It has no loopback of its own and no overlay, so no local servers and no rehearsals."""

from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory

from tui_agent.shell.sandbox.backend import Profile

_BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem ipc-posix-shm pseudo-tty)
; Other sysctls and process information would show the environment of the user's processes, with their keys.
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "sysctl.") (sysctl-name "kern.argmax") (sysctl-name "kern.boottime") (sysctl-name "kern.hostname")
  (sysctl-name "kern.maxfilesperproc") (sysctl-name "kern.ngroups") (sysctl-name "kern.secure_kernel")
  (sysctl-name "kern.usrstack64") (sysctl-name "kern.version") (sysctl-name "vm.loadavg"))
(deny process-info*)
; These two change a file through a read-only descriptor, and the default does not deny them.
(deny system-fcntl (fcntl-command 80 110))
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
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
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SecurityServer") (global-name "com.apple.ocspd") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))"""
_RULES = {
    "read": "(allow file-read* file-map-executable {0}) (deny file-write* {0})",
    "write": "(allow file-read* file-write* file-map-executable {0}) (deny file-write-unlink {1})",
    "hide": "(deny file-read-data file-read-xattr file-write* {0})",
}


class Seatbelt:
    """A `Backend` in which every path exists, and rules say what may be done with it."""

    program = "/usr/bin/sandbox-exec"
    install_advice = "This macOS has no sandbox-exec."
    repair_advice = "It cannot start inside another sandbox."
    has_layers = False
    leftover_mark = b""

    def download(self) -> None:
        return None

    def temp_folder(self) -> AbstractContextManager[str]:
        return TemporaryDirectory(prefix="tui-agent-", dir="/private/tmp", ignore_cleanup_errors=True)

    def arguments(self, profile: Profile) -> list[str]:
        """Paths go in as parameters, so they never become syntax."""
        rules = [_BASE, _NETWORK] if profile.network else [_BASE]
        args = [f"-DTEMP={profile.temp}"]
        for index, (path, how) in enumerate(profile.mounts.items()):
            access = "read" if isinstance(how, Path) else how  # nothing can be shown in a file's place here
            rules.append(_RULES[access].format(f'(subpath (param "P{index}"))', f'(literal (param "P{index}"))'))
            args.append(f"-DP{index}={path}")
        return ["-p", "\n".join(rules), *args, "--"]
