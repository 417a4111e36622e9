"""What the file tools share: running a read once it is allowed, and saying why a path cannot be used."""

import asyncio
import os
import unicodedata
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from tui_agent.core.action import Action, Output, PathPermission, RunContext
from tui_agent.core.errors import ToolError
from tui_agent.core.text import shown
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.walk import walk

_PLAIN = dict(zip("‘’‚‛“”„‟‐‑‒–—−\u00a0\u2007\u2009\u202f\u3000", "''''\"\"\"\"------     ", strict=True))
"""Marks that models retype as ASCII, one character for one."""

_SUGGESTION_POOL = 5000


def read_action(
    workspace: Workspace, path: str, read: Callable[[PathPermission], Awaitable[Output]], about: str = ""
) -> Action:
    """The action that runs `read` on a path. Nothing is looked at until the call is allowed."""
    permission = workspace.permission(path, "read")

    async def run(context: RunContext) -> Output:
        with explained(permission):
            require_unmoved(permission)
            try:
                return await read(permission)
            except FileNotFoundError:
                raise await asyncio.to_thread(not_found, workspace, permission) from None

    return Action(run, about + permission.subject, (permission,), about + permission.subject)


@contextmanager
def explained(permission: PathPermission) -> Iterator[None]:
    """Turn the system's refusal into a message for the model."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"Cannot {permission.access} {shown(permission.subject)}: {error.strerror or error}.") from None


def require_unmoved(permission: PathPermission) -> None:
    """Refuse a path that no longer leads to the place that was judged."""
    if os.path.realpath(permission.paths[0]) != str(permission.paths[0]):
        raise ToolError(f"{shown(permission.subject)} changed into a link after this call was made. Nothing was done.")


def denied_below(workspace: Workspace, permission: PathPermission) -> Callable[[str], bool] | None:
    """A test for paths relative to a folder that deny rules keep from being read, if there are any rules."""

    def denied(path: str) -> bool:
        return any(workspace.rules.denying_path(os.path.join(top, path), "read") for top in permission.paths)

    return denied if workspace.rules.deny else None


def not_found(workspace: Workspace, permission: PathPermission) -> ToolError:
    """The error for a missing path, with what may have been meant."""
    path = permission.paths[0]
    guesses = _look_alikes(path) or (_near_names(workspace, path) if workspace.contains(path) else [])
    labels = [shown(workspace.label(guess)) for guess in guesses if not workspace.is_hidden(guess)][:3]
    advice = f"Did you mean {' or '.join(labels)}?" if labels else "Use list_dir to see what is there."
    return ToolError(f"{shown(permission.subject)} does not exist. {advice}")


def _look_alikes(path: Path) -> list[Path]:
    """Paths that differ only in case, Unicode form or kind of space."""
    if os.path.lexists(path):
        return [path]
    found = []
    for parent in _look_alikes(path.parent) if len(path.parts) < 100 else ():
        names = os.listdir(parent) if os.path.isdir(parent) and os.access(parent, os.R_OK) else ()
        found += [parent / name for name in names if _folded(name) == _folded(path.name)]
    return [guess for guess in found if os.path.realpath(guess) == str(guess)]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", plain_marks(name)).casefold().strip()


def _near_names(workspace: Workspace, path: Path) -> list[Path]:
    """Files of the same name elsewhere in the workspace, or else of nearly that name in the same folder."""
    from difflib import get_close_matches

    nearby = [entry for _, entry in islice(walk(workspace.root), _SUGGESTION_POOL)]
    beside = [entry.name for entry in nearby if os.path.dirname(entry.path) == str(path.parent)]
    same = [Path(entry.path) for entry in nearby if entry.name == path.name]
    return same or [path.parent / name for name in get_close_matches(path.name, beside, cutoff=0.8)]


def plain_marks(text: str) -> str:
    """`text` with ASCII for its typographic quotes, dashes and spaces. `translate` would hold the screen for long."""
    for fancy, plain in _PLAIN.items():
        text = text.replace(fancy, plain)
    return text
