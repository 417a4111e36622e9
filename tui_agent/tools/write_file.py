"""The write_file tool."""

import asyncio
from collections.abc import Callable

from tui_agent.core.action import Action
from tui_agent.core.credentials import credentials_in
from tui_agent.core.errors import ToolError
from tui_agent.core.tool import tool
from tui_agent.store.files import digest
from tui_agent.tools._writing import Original, write_action
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.text import splice


@tool.prepare(kind="edit")
async def write_file(workspace: Workspace, knows: Callable[[str, str], bool], path: str, content: str) -> Action:
    """Create a file and its folders, or overwrite one that you have read in full. To change a part, use edit_file."""
    if path.endswith("/"):
        raise ToolError("path must name a file. Its folders are made for you.")

    async def rewrite(original: Original) -> str:
        if original.data and not knows(str(original.path), digest(original.data)):
            if await asyncio.to_thread(credentials_in, original.file.text):
                raise ToolError(
                    f"{original.label} holds a credential that is hidden from you, so overwriting would lose it. "
                    "Use edit_file on the text around it."
                )
            raise ToolError(
                f"{original.label} exists, and you have not read all of it since it last changed. "
                "Read it first, or use edit_file. If a key in it is hidden from you, only edit_file will work."
            )
        file, text = original.file, content.removeprefix(original.file.bom)
        # The model sees only LF, so the file's own endings stay unless it spells out others.
        keep_endings = "\r" in file.text and "\r" not in text
        return await asyncio.to_thread(splice, file, [0], file.view, text) if keep_endings else text

    return await write_action(workspace, path, rewrite, whole=True)
