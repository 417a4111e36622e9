"""The user's own clipboard and editor."""

import asyncio
import os
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from textual.app import App

from tui_agent.core.errors import AgentError

_CLIPBOARDS = (["pbcopy"], ["wl-copy"], ["xclip", "-selection", "clipboard"], ["xsel", "--clipboard", "--input"])


def copy(text: str, environment: dict[str, str]) -> bool:
    """Hand `text` to a clipboard program, and return whether one took it."""
    for command in _CLIPBOARDS:
        if shutil.which(command[0]):
            try:
                data, quiet = text.encode(errors="replace"), subprocess.DEVNULL
                subprocess.run(command, input=data, stdout=quiet, stderr=quiet, env=environment, timeout=2, check=True)
            except (OSError, subprocess.SubprocessError):
                continue
            return True
    return False


async def edit(app: App[Any], text: str, name: str, environment: dict[str, str]) -> str:
    """Let the user change `text` in their editor, as a file called `name`."""
    from tui_agent.workspace.text import decode

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with TemporaryDirectory(prefix="tui-agent-") as folder:
        path, given = Path(folder, name), text.encode(errors="replace")
        path.write_bytes(given)
        command = f"{editor} {shlex.quote(str(path))}"
        # The batch keeps frames off the editor's screen. `suspend` takes the terminal back only on a clean exit.
        with app.batch_update(), app.suspend():
            editing = asyncio.ensure_future(asyncio.to_thread(subprocess.call, command, shell=True, env=environment))
            with suppress(asyncio.CancelledError):
                await asyncio.wait([editing])
        if not editing.done():
            raise asyncio.CancelledError
        code = editing.result()
        if code:
            raise AgentError(f"The editor ({editor}) ended with code {code}, so nothing changed. Check $EDITOR.")
        saved = path.read_bytes()
    return text if saved == given else decode(saved)
