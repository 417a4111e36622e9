"""What the model is told besides the user's words: the system prompt, memories and mentioned files."""

import json
import os
import re
import time

from tui_agent.agent.project import Project
from tui_agent.core import prompts
from tui_agent.core.errors import AgentError
from tui_agent.core.events import ModelNote, UserNotice
from tui_agent.core.log.context import Context
from tui_agent.core.log.log import Log
from tui_agent.core.model import Call
from tui_agent.extensions.instructions import load_instructions
from tui_agent.memory.memories import Memories
from tui_agent.workspace.paths import Workspace

LONGEST_MESSAGE = 2_000_000
MOST_MENTIONS = 20

_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S+))')
_PATH = re.compile(r"[\w./ -]+\.[a-z]{1,4}")


def system_prompt(project: Project, began: float) -> str:
    """It holds nothing that changes during a conversation, so that providers' prompt caches keep hitting."""
    platform = os.uname().sysname.replace("Darwin", "macOS")
    date = time.strftime("%Y-%m-%d", time.localtime(began))
    base = prompts.SYSTEM.format(workspace=project.workspace.root, platform=platform, date=date)
    from_files = load_instructions(project.workspace, project.report)
    return "\n\n".join(filter(None, (base, from_files, project.settings.instructions)))


def require_sendable(message: str) -> None:
    if not message.strip():
        raise AgentError("The task is empty.")
    if len(message) > LONGEST_MESSAGE:
        raise AgentError(f"The message is over {LONGEST_MESSAGE:,} characters. Save it as a file and name that.")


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
    seen = {text for part in context.parts if isinstance(part.entry, ModelNote) for text in part.entry.memories}
    if new := tuple(memory.text for memory in found if memory.text not in seen):
        log.append(ModelNote("memory", "\n- ".join(["From long-term memory:", *new]), memories=new))
