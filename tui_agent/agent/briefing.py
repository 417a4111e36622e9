"""What the model is told besides the user's words: the system prompt, memories and mentioned files."""

import json
import os
import re
import time

from tui_agent.core import prompts
from tui_agent.core.events import ModelNote, UserNotice
from tui_agent.core.log.context import Context
from tui_agent.core.log.log import Log
from tui_agent.core.model import Call
from tui_agent.memory.memories import Memories
from tui_agent.workspace.paths import Workspace

MOST_MENTIONS = 20

_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S+))')
_PATH = re.compile(r"[\w./ -]+\.[a-z]{1,4}")


def system_prompt(workspace: Workspace, began: float, *instructions: str) -> str:
    """It holds nothing that changes during a conversation, so that providers' prompt caches keep hitting."""
    platform = os.uname().sysname.replace("Darwin", "macOS")
    date = time.strftime("%Y-%m-%d", time.localtime(began))
    base = prompts.SYSTEM.format(workspace=workspace.root, platform=platform, date=date)
    return "\n\n".join(filter(None, (base, *instructions)))


def mentioned(workspace: Workspace, message: str) -> list[Call]:
    """A call that reads each file, or lists each folder, that `message` names with `@`.

    In one typed line, a path that is not there is read too, so that the mistake shows. Pasted code has decorators.
    """
    calls = []
    for quoted, bare in _MENTION.findall(message):
        for name in (quoted or bare, bare.rstrip(".,;:!?)，。")):
            if name and os.path.exists(path := workspace.root / os.path.expanduser(name.replace("\0", ""))):
                calls.append(Call("list_dir" if path.is_dir() else "read_file", json.dumps({"path": name})))
                break
        else:
            if "\n" not in message and _PATH.fullmatch(name := quoted or name):
                calls.append(Call("read_file", json.dumps({"path": name})))
    return list(dict.fromkeys(calls))[:MOST_MENTIONS]


async def recall(memories: Memories, message: str, log: Log, context: Context) -> None:
    """Tell the model the memories that bear on `message`, less those that it can already see."""
    found = await memories.recall(message)
    if memories.problem:
        log.append(UserNotice(memories.problem, "warning"))
    if found:
        seen = "".join(
            p.entry.text for p in context.parts if isinstance(p.entry, ModelNote) and p.entry.kind == "memory"
        )
        if lines := [f"- {memory.text}" for memory in found if memory.text not in seen]:
            log.append(ModelNote("memory", "\n".join(["From long-term memory:", *lines])))
