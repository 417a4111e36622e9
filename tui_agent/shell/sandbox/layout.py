"""What a sandboxed command sees: paths, each with its access, and an environment. Both back ends read this."""

import os
import re
import sys
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal

from tui_agent.config.settings import SandboxSettings
from tui_agent.core.credentials import redact_credentials
from tui_agent.core.errors import ToolError
from tui_agent.shell.sandbox.git_secrets import repository_folders
from tui_agent.shell.sandbox.survey import Findings, HardLink, WorkspaceSurvey, shared_places
from tui_agent.store.files import digest
from tui_agent.store.folders import folder, private, workspace_key
from tui_agent.workspace.files import write_bytes
from tui_agent.workspace.git import read_git_file
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.processes import UNATTENDED

Mounts = dict[str, Literal["read", "write", "hide"] | Path]
"""A path's access, or the file to show in its place. Each comes after those that contain it, and wins over them."""

MAX_MOUNTS = 1_000

_SYSTEM = """/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /sys /nix /snap /home/linuxbrew /run/current-system
    /System/Library /System/Cryptexes /System/Volumes/Preboot /Library/Apple /Library/Developer /Library/Frameworks
    /Library/Java /Library/Preferences/com.apple.dt.Xcode.plist /Applications/Xcode.app
    /private/var/db/timezone /private/var/select""".split()  # noqa: SIM905
_SYSTEM_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")
_TOOLCHAINS = """.pyenv .rustup .cargo/registry .cargo/git .nvm/versions .volta .asdf .rbenv .sdkman/candidates
    .m2/repository go/pkg/mod .local/pipx .local/share/pipx .local/share/uv/python .local/share/uv/tools
    .local/share/mise .local/share/fnm .config/git/ignore""".split()  # noqa: SIM905
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
_TOOLCHAIN_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "RUSTUP_HOME", "JAVA_HOME", "GOROOT")
_KEPT = re.compile(
    "PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_[A-Z]+|TZ|CI|NO_COLOR|PYTHONPATH|LD_LIBRARY_PATH|PYENV_VERSION"
    "|GOPATH|CARGO_HOME|RUSTUP_TOOLCHAIN|NVM_DIR|" + "|".join((*_TOOLCHAIN_VARIABLES, *UNATTENDED))
)
_CACHES = {
    "XDG_CACHE_HOME": "",
    "npm_config_cache": "npm",
    "GOCACHE": "go",
    "UV_CACHE_DIR": "uv",
    "PIP_CACHE_DIR": "pip",
}


def within(path: str, tops: Iterable[str]) -> bool:
    """Whether `path` is at or under any of `tops`."""
    return any(f"{path}/".startswith(top.rstrip("/") + "/") for top in tops)


class Layout:
    """Works out the mounts for each command. Its methods block, so call them in a thread."""

    def __init__(self, workspace: Workspace, settings: SandboxSettings) -> None:
        self._workspace, self._settings = workspace, settings
        self._survey = WorkspaceSurvey(workspace)
        self._linked: list[HardLink] = []
        self._shared: list[str] = []
        self.root = str(workspace.root)
        self.store = folder("cache").resolve() / "sandbox"
        self.cache = str(self.store / workspace_key(workspace.root))
        self.readable = [str(workspace.resolve(path)) for path in settings.read]
        self.writable = [str(workspace.resolve(path)) for path in settings.write]
        self.granted = [self.root, *self.writable]
        """Where a command that may write can do so."""

    def survey(self) -> Findings:
        """What has to be hidden or guarded now."""
        denied = (re.split(r"[^/]*[*?\[]", rule.pattern)[0] for rule, _ in self._workspace.rules.on_paths)
        stems = [str(self._workspace.resolve(stem)) for stem in denied]
        stems = [stem for stem in stems if within(stem, self._system) and not within(stem, [self.root])]
        whole = [stem for stem in stems if self._workspace.rules.denying_path(stem, "read")]
        found = self._survey.take({self.root, *self.readable, *self.writable, *stems} - {*whole})
        found.hidden += whole
        return found

    def mounts(self, found: Findings, writable: bool, conceal: Iterable[str] = ()) -> Mounts:
        """Everything that a command may reach, less what the survey `found` and the paths to `conceal`."""
        rules = self._workspace.rules
        granted = self.granted
        mounts: Mounts = dict.fromkeys(
            [*self._system, *self.readable, *repository_folders(f"{self.root}/.git")], "read"
        )
        for path in granted:
            mounts[path] = "write" if writable and not rules.denying_path(path, "write") else "read"
        mounts = {path: how for path, how in mounts.items() if not rules.denying_path(path, "read")}
        shown = list(mounts)
        hidden = [*self._still_hidden(found.hidden), *_SYSTEM_SECRETS, *conceal]
        hidden += [str(path) for path in self._workspace.own_folders if str(path) != self.root]
        if writable:
            guarded = {path for path in map(os.path.realpath, found.guarded) if within(path, granted)}
            # Writing into such a file would change its other names too, in a package cache or another project.
            guarded.update(self.shared(found))
            # A mount point cannot be renamed, so mounting their folders keeps these paths under their rules.
            fixed = guarded | {path for path in hidden if within(path, granted) and not self._moves_safely(path)}
            for path in {parent for inner in fixed for parent in _parents(inner, granted)}:
                mounts.setdefault(path, "read" if rules.denying_path(path, "write") else "write")
            for path in (*guarded, *mounts):
                if path in guarded or not guarded.isdisjoint(_parents(path, ())):
                    mounts[path] = "read"
            mounts[self.cache] = "write"
        mounts |= {path: copy for path, copy in self._git_settings(found).items() if within(path, shown)}
        mounts |= dict.fromkeys((path for path in map(os.path.realpath, hidden) if within(path, shown)), "hide")
        if len(mounts) > MAX_MOUNTS:
            raise ToolError(f"The folder has over {MAX_MOUNTS:,} secret or protected paths, too many to cover.")
        wanted = (path for path in sorted(mounts) if os.path.exists(path) and not self._buried(path, mounts))
        return {path: mounts[path] for path in wanted if not _is_shown_link(path, mounts)}

    def shared(self, found: Findings) -> list[str]:
        """The files, or whole folders of them, that are read-only because they have hard links elsewhere."""
        granted = self.granted
        if found.linked != self._linked:
            self._linked = found.linked
            self._shared = shared_places((link for link in found.linked if within(link.path, granted)), granted)
        return self._shared

    def _git_settings(self, found: Findings) -> dict[str, Path]:
        """For each repository's config file that holds a credential, a copy without it."""
        copies = {}
        for dot_git in (path for path in found.guarded if path.endswith("/.git")):
            for shared in repository_folders(dot_git)[1:]:
                text = read_git_file(Path(shared, "config"))
                if (redacted := redact_credentials(text)) != text:
                    data = os.fsencode(redacted)
                    copy = private(self.store / "git") / digest(data)
                    if not copy.exists():
                        write_bytes(copy, data, 0o600)
                    copies[os.path.realpath(f"{shared}/config")] = copy
        return copies

    def environment(self, launch: Mapping[str, str], temp: str, writable: bool) -> dict[str, str]:
        """The allowed part of `launch`, with temporary files and caches moved to where they can be written."""
        kept = {name: value for name, value in launch.items() if _KEPT.fullmatch(name) or name in self._settings.env}
        caches = {name: os.path.join(self.cache if writable else temp, leaf) for name, leaf in _CACHES.items()}
        # The user's git settings are out of sight, and with them the folders that they marked as safe.
        git = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
        git["GIT_CONFIG_GLOBAL"] = os.devnull  # macOS denies the file rather than hiding it, and git then gives up
        return kept | caches | git | {"TMPDIR": temp, "GIT_OPTIONAL_LOCKS": "0"}

    def _buried(self, path: str, mounts: Mounts) -> bool:
        """Whether a hidden folder holds `path`. The workspace and the cache may be in one of our own."""
        return any(mounts.get(parent) == "hide" for parent in _parents(path, (self.root, self.cache)))

    def _still_hidden(self, paths: Iterable[str]) -> list[str]:
        """A secret that the settings name is shown, unless a rule denies it."""
        workspace = self._workspace
        named = [
            top
            for top in self.readable + self.writable
            if (workspace.is_secret_folder(top) if os.path.isdir(top) else workspace.is_secret(top))
        ]
        denying = self._workspace.rules.denying_path
        return [path for path in paths if not within(path, named) or denying(path, "read") is not None]

    def _moves_safely(self, path: str) -> bool:
        """Whether its own name would keep a path hidden anywhere."""
        return self._workspace.is_secret(os.path.basename(path)) or not (os.path.isfile(path) or os.path.isdir(path))

    @cached_property
    def _system(self) -> list[str]:
        """The system and the user's toolchains, by their real paths and by the names that they go by."""
        home = os.path.expanduser("~")
        places = [*_SYSTEM, *_toolchains(home)]
        if self._settings.network:
            places.append(os.path.realpath("/etc/resolv.conf"))
        found: list[str] = []
        for place in sorted({os.path.abspath(place) for place in places if os.path.exists(place)}):
            real = os.path.realpath(place)
            too_wide = within(os.path.realpath(home), [real]) or within(self.root, [real]) or real == "/tmp"
            if place in _SYSTEM or not (too_wide or within(real, [self.root]) or self._workspace.is_hidden(real)):
                found += [path for path in dict.fromkeys((real, place)) if not within(path, [*found, self.root])]
        return found


def _toolchains(home: str) -> Iterator[str]:
    yield from (os.path.join(home, name) for name in _TOOLCHAINS)
    yield from filter(os.path.isabs, (sys.base_prefix, *(os.environ.get(name, "") for name in _TOOLCHAIN_VARIABLES)))
    for entry in filter(os.path.isabs, os.get_exec_path()):
        prefix, name = os.path.split(entry.rstrip("/"))
        yield prefix if name == "shims" else entry
        if name == "bin" and prefix != home:
            yield from (os.path.join(prefix, sibling) for sibling in _BESIDE_BIN)


def _is_shown_link(path: str, mounts: Mounts) -> bool:
    """Whether `path` leads through a link that another mount already shows. Nothing can be mounted on that."""
    top = next((parent for parent in _parents(path, ()) if parent in mounts), "")
    return bool(top) and os.path.realpath(path) != os.path.realpath(top) + path.removeprefix(top)


def _parents(path: str, tops: Container[str]) -> Iterator[str]:
    """The folders that hold `path`, up to the first of `tops`."""
    while path != "/" and path not in tops:
        yield (path := os.path.dirname(path))
