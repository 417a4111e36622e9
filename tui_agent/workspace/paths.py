"""The workspace, and what it takes to read or write a path."""

import os
import re
import shutil
from pathlib import Path

from tui_agent.core.action import Access, PathPermission, Risk
from tui_agent.core.errors import ToolError
from tui_agent.core.globs import literal_path
from tui_agent.core.policy.rules import Rules
from tui_agent.store.folders import folder

READERS = ("read_file", "list_dir", "search")
WRITERS = ("write_file", "edit_file")
PATH_RULES: dict[str, Access] = {**dict.fromkeys(READERS, "read"), **dict.fromkeys(WRITERS, "write")}
"""The rules whose pattern is a path, and what each denies."""

PROTECTED = (".git", ".tui-agent", ".mcp.json")
"""Names whose content decides what runs later, so that writing them always asks."""

_SECRET = re.compile(
    r"""(?:^|/)(?:
        (?: \.env(?:[._-][^/]*)? | [^/]+\.env | \.envrc )(?<!example)(?<!sample)(?<!template)(?<!\.dist)(?<!\.py)
      | id_(?:rsa|dsa|ecdsa|ed25519)[^/.]* | [^/]+\.(?:pem|key|p12|pfx|jks|keystore|kdbx|ppk|tfstate)
        (?<!certifi/cacert\.pem)  # public, and HTTP clients fail to start without it
      | [._]netrc | \.npmrc | \.pypirc | \.pgpass | \.git-credentials | \.htpasswd
      | \.?credentials(?:\.(?:json|toml|ya?ml))? | secrets?\.(?:json|toml|ya?ml) | \.docker/config\.json
      | (?: \.ssh | \.gnupg | \.aws | \.kube )(?:/.*)?
    )$""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


class Workspace:
    """The folder that the agent works in, under the user's deny rules."""

    def __init__(self, root: Path, deny: tuple[str, ...] = ()) -> None:
        self.root = root.resolve()
        self.rules = Rules(self.root, deny, PATH_RULES)
        self.own_folders = tuple(folder(kind).resolve() for kind in ("config", "data", "cache"))
        """Where we keep keys, rules and conversations: secret, even when the workspace contains them."""
        self._own = tuple(f"{path}/" for path in self.own_folders if not self.root.is_relative_to(path))

    def resolve(self, path: str) -> Path:
        """The real, absolute place that `path` names."""
        try:
            return Path(os.path.realpath(self.root / os.path.expanduser(path)))
        except ValueError:
            raise ToolError(f"{path!r} is not a valid path.") from None

    def contains(self, path: Path) -> bool:
        return path.is_relative_to(self.root)

    def program(self, name: str) -> str | None:
        """Find a program that we start unasked. One in the workspace, as in `.venv/bin`, could be the model's work."""
        found = (shutil.which(name, path=folder) for folder in self.program_folders())
        return next((path for path in found if path and not self.contains(self.resolve(path))), None)

    def program_folders(self) -> list[str]:
        """The folders on `PATH` that lie outside the workspace."""
        return [path for path in os.get_exec_path() if os.path.isabs(path) and not self.contains(self.resolve(path))]

    @property
    def bash(self) -> str:
        return self.program("bash") or shutil.which("bash", path=os.defpath) or "/bin/sh"

    def label(self, path: Path) -> str:
        """An absolute path as people and models name it: relative inside the workspace."""
        return str(path.relative_to(self.root) if self.contains(path) else path)

    def is_secret(self, path: Path | str) -> bool:
        """Whether an absolute path is, by its name, likely to hold keys."""
        text = str(path)
        return f"{text}/".startswith(self._own) or _SECRET.search(text.removeprefix(f"{self.root}/")) is not None

    def is_secret_folder(self, path: Path | str) -> bool:
        """Whether all that a folder holds is secret, as in `.ssh`. A virtual environment called `.env` is not."""
        return self.is_secret(os.path.join(path, "any"))

    def is_hidden(self, path: Path | str) -> bool:
        """Whether a file's content must stay out of anything that nobody approved."""
        return self.is_secret(path) or self.rules.denying_path(path, "read") is not None

    def is_hidden_folder(self, path: str) -> bool:
        """Whether that holds for a file of any name in a folder."""
        return self.is_hidden(os.path.join(path, "any"))

    def is_ordinary(self, path: str) -> bool:
        """Whether an absolute path in the workspace may be written with no more than the mode's permission."""
        protected = any(name in PROTECTED for name in path.removeprefix(f"{self.root}/").lower().split("/"))
        return not (protected or self.is_secret(path) or self.rules.denying_path(path, "write"))

    def permission(self, path: str, access: Access) -> PathPermission:
        """What it takes to read or write `path`, judged after resolving links."""
        real = self.resolve(path)
        spelled = Path(os.path.abspath(self.root / os.path.expanduser(path)))
        paths, label = tuple(dict.fromkeys((real, spelled))), self.label(real)
        guard, named = self._guard(paths, access)
        if access == "read":
            risk, reason = (Risk.PRIVATE_READ, f"reads {guard}") if guard else (Risk.NONE, "")
        else:
            risk, reason = (Risk.GUARDED_EDIT, f"writes {guard}") if guard else (Risk.EDIT, "changes a file")
        return PathPermission(
            risk=risk,
            subject=label,
            reason=reason,
            pattern=literal_path(label),
            required_prefix=literal_path(named),
            access=access,
            paths=paths,
        )

    def _guard(self, paths: tuple[Path, ...], access: Access) -> tuple[str, str]:
        """Why the path is out of the ordinary, and how much of it an allow rule must name."""
        label = self.label(paths[0])
        if any(self.is_secret(path) and not path.is_dir() for path in paths) or self.is_secret_folder(paths[0]):
            return "a secret file", label
        if not self.contains(paths[0]):
            return "outside the workspace", "/"
        if access == "read":
            return "", ""
        for path in paths:
            names = self.label(path).split("/")
            for depth, name in enumerate(names, 1):
                if name.lower() in PROTECTED:
                    return f"to {name}, which decides what runs later", "/".join(label.split("/")[:depth])
        return "", ""
