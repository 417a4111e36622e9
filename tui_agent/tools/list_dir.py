"""The list_dir tool."""

import asyncio
import os
from itertools import islice

from tui_agent.core.action import Action, Output, PathPermission
from tui_agent.core.errors import ToolError
from tui_agent.core.text import clip, shown
from tui_agent.core.tool import tool
from tui_agent.tools._reading import denied_below, read_action
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.walk import walk

MAX_ENTRIES = 1000


@tool.prepare(kind="read", read_only=True)
async def list_dir(workspace: Workspace, path: str = ".", depth: int = 1) -> Action:
    """List a folder as a tree, `depth` levels deep, less what .gitignore names."""
    if depth < 1:
        raise ToolError("depth is a count of levels, at least 1.")
    return read_action(workspace, path, lambda permission: asyncio.to_thread(_list, workspace, depth, permission))


def _list(workspace: Workspace, depth: int, permission: PathPermission) -> Output:
    top = permission.paths[0]
    if top.is_file():
        raise ToolError(f"{shown(permission.subject)} is a file. Use read_file.")
    os.scandir(top).close()  # the walk would pass over a missing or unreadable folder in silence
    denied, approved = denied_below(workspace, permission), workspace.is_secret_folder(top)
    ignored: list[str] = []

    def skip(path: str) -> bool:
        # To list a secret folder asks, so its names must not come with its parent's.
        secret = not approved and workspace.is_secret_folder(top / os.path.dirname(path))
        return secret or bool(denied and denied(path))

    found = list(islice(walk(top, depth, lambda path, _: ignored.append(path), workspace.root, skip), MAX_ENTRIES + 1))
    entries = sorted(found[:MAX_ENTRIES], key=lambda pair: pair[0].split("/"))
    lines = ["  " * path.count("/") + shown(_describe(entry)) for path, entry in entries]
    if len(found) > MAX_ENTRIES:
        lines.append(f"[Cut before {shown(found[-1][0])}. List a subfolder, or find files with search's glob]")
    elif ignored:
        lines.append(f"[{len(ignored)} ignored]")
    summary = "1 entry" if len(entries) == 1 else f"{len(entries):,} entries"
    return Output(clip("\n".join(lines), advice="list a subfolder") or "[empty folder]", summary=summary)


def _describe(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return f"{entry.name} -> {os.readlink(entry)}"
    return entry.name + ("/" if entry.is_dir() else "" if entry.is_file() else " (pipe, socket or device)")
