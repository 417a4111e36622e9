"""Standing instructions: `AGENTS.md`, or else `CLAUDE.md`."""

import os

from tui_agent.core.errors import AgentError
from tui_agent.extensions.documents import MarkdownFile, Report, project_folders
from tui_agent.store.folders import folder
from tui_agent.workspace.paths import Workspace

NAMES = ("AGENTS.md", "CLAUDE.md")
LIMIT = 32_000
"""The most characters of instructions in all, since every request carries them."""


def load_instructions(workspace: Workspace, report: Report) -> str:
    """The user's instructions, then the project's from the repository's root down, each under a heading."""
    own = folder("config")
    sections: list[str] = []
    room = LIMIT
    # The nearest file is the most specific, so it has the first claim on the room.
    for base in reversed(dict.fromkeys([own, *project_folders(workspace)])):
        path = next((base / name for name in NAMES if os.path.lexists(base / name)), None)
        if path and (text := _read(MarkdownFile(path, workspace, base != own), room, report)):
            source = "the user" if base == own else os.path.relpath(path, workspace.root)
            sections.insert(0, f"# Instructions from {source}\n\n{text}")
            room = max(room - len(text), 0)
    return "\n\n".join(sections)


def _read(document: MarkdownFile, room: int, report: Report) -> str:
    try:
        text = document.text()
    except AgentError as error:
        report(document.skipped(error))
        return ""
    if len(text) <= room:
        return text
    label = document.workspace.label(document.path)
    report(f"Only {room:,} characters of {label} are used: instructions may total {LIMIT:,}. Shorten them.")
    return f"{text[:room]}\n[The rest of this file was cut.]" if room else ""
