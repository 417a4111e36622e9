"""The net effect of a path's changes."""

import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from tui_agent.core.changes import FileChange
from tui_agent.core.errors import AgentError
from tui_agent.undo.blobs import BlobStore
from tui_agent.undo.merge import ConflictError, revert
from tui_agent.undo.restore import load
from tui_agent.workspace.diffs import line_counts
from tui_agent.workspace.text import is_binary
from tui_agent.workspace.versions import Version


def net_versions(blobs: BlobStore, history: Sequence[FileChange]) -> tuple[Version, Version]:
    """The path without these changes and with them. Raises `ConflictError` if a saved copy is missing."""
    after = load(blobs, history[-1].after)
    try:  # so that what the user did between two steps does not show as ours
        return revert(after, history, lambda state: load(blobs, state)), after
    except ConflictError:
        return load(blobs, history[0].before), after


def counted(blobs: BlobStore, history: Sequence[FileChange], deadline: float) -> FileChange:
    """The changes as one, with its net line counts. They are 0 for a binary file, and once `deadline` has passed."""
    change = replace(history[0], after=history[-1].after, added=0, removed=0)
    if time.monotonic() > deadline:
        return change
    with suppress(ConflictError, AgentError):
        contents = [version.data if version.kind == "file" else b"" for version in net_versions(blobs, history)]
        if not any(map(is_binary, contents)):
            added, removed = line_counts(*(data.decode("latin-1") for data in contents))  # any codec keeps the lines
            return replace(change, added=added, removed=removed)
    return change
