"""Finding and reading the Markdown that people write for the agent."""

import os
import re
from collections.abc import Callable
from glob import glob
from pathlib import Path

from msgspec import Struct

from tui_agent.core.errors import AgentError
from tui_agent.workspace.files import read_text
from tui_agent.workspace.paths import Workspace

Report = Callable[[str], None]
"""Tells the user of something that was skipped or is broken."""

FILE_LIMIT = 256_000
"""The most bytes in one file of instructions, a skill or a command."""

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


class MarkdownFile(Struct, frozen=True):
    """A Markdown file. One that came with a folder, not from the user, is `confined` to its repository."""

    path: Path
    workspace: Workspace
    confined: bool

    def text(self) -> str:
        """The content as it is now, or an `AgentError` that says why it can't be had."""
        if self.confined:
            self._check()
        try:
            text = read_text(self.path, FILE_LIMIT)
        except OSError as error:
            raise AgentError(f"it cannot be read ({error.strerror}).") from None
        if "\0" in text:
            raise AgentError("it is not a text file.")
        return text.strip()

    def skipped(self, error: Exception) -> str:
        """The words for a report."""
        return f"Skipped {self.workspace.label(self.path)}: {error}"

    def _check(self) -> None:
        real, top = Path(os.path.realpath(self.path)), project_folders(self.workspace)[0]
        if not real.is_relative_to(top):
            raise AgentError("it leads outside the repository.")
        # A repository's own config may hold a token in a remote's URL.
        in_git = ".git" in str(real.relative_to(top)).lower().split("/")
        if in_git or self.workspace.is_hidden(real) or self.workspace.is_hidden(self.path):
            raise AgentError("it leads to a secret file, or one that a rule denies.")


def project_folders(workspace: Workspace) -> list[Path]:
    """The folders from the repository's root down to the workspace. Outside a repository, the workspace alone."""
    chain, home = [workspace.root, *workspace.root.parents], Path.home().resolve()
    for depth, path in enumerate(chain):
        if home.is_relative_to(path):  # a repository of dotfiles does not make the home folder part of a project
            break
        if os.path.lexists(path / ".git"):
            return chain[depth::-1]
    return chain[:1]


def find(workspace: Workspace, own: Path, project: list[Path], pattern: str) -> list[MarkdownFile]:
    """The files that match `pattern` in the user's folder and then in the project's, so that the nearest is last."""
    folders = dict.fromkeys([own, *project])
    # Unlike `Path.glob`, this leaves out hidden files, such as editors' locks.
    return [
        MarkdownFile(base / name, workspace, base != own)
        for base in folders
        for name in sorted(glob(pattern, root_dir=base))
    ]


def split(text: str) -> tuple[str, str]:
    """A document's front matter, if any, and its body."""
    match = _FRONT_MATTER.match(text)
    return (match[1], text[match.end() :].strip()) if match else ("", text)


def field(front_matter: str, key: str) -> str:
    """One value, on one line. Other agents accept front matter that is not quite YAML, so each key stands alone."""
    entry = re.search(rf"^{key}[ \t]*:(.*(?:\n+[ \t].*)*)", front_matter, re.MULTILINE)
    if not entry:
        return ""
    import yaml

    try:
        value = yaml.load(f"value: {entry[1]}\n", yaml.BaseLoader)["value"]
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        value = None
    return " ".join((value if isinstance(value, str) else entry[1]).split())
