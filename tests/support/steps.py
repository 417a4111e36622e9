"""Steps that really change files, logged as the runner logs them."""

import os
import stat
import subprocess

from tui_agent.core.events import ApprovalResult, ModelReply, ModelRequest, ToolCall, ToolResult, UserPrompt
from tui_agent.core.log.log import Log
from tui_agent.core.model import Call, Reply
from tui_agent.shell.analysis.judge import LineAnalysis
from tui_agent.undo.checkpoints import Checkpointer
from tui_agent.undo.undo import Undo
from tui_agent.workspace.paths import Workspace


def sh(root, command, check=True):
    identity = {f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    subprocess.run(command, shell=True, cwd=root, check=check, capture_output=True, env=os.environ | identity)


def tree(root):
    """Every path below `root`, with its mode and its bytes or target."""
    found = {}
    for folder, folders, files in os.walk(root):
        for name in folders + files:
            path = root / folder / name
            mode = path.lstat().st_mode
            data = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(root))] = oct(mode), data
    return found


class Steps:
    def __init__(self, root, events=()):
        self.root, self.log = root, Log(events)
        self.checkpointer = Checkpointer(Workspace(root))
        self.undo = Undo(self.log, self.checkpointer)
        self.new_turn()

    def new_turn(self):
        self.log.append(UserPrompt("go", self.log.transcript.turn + 1))

    def begin(self, tool, by_user=False):
        number = self.log.next_step + 1
        if not by_user:
            self.log.append(ModelRequest(number - 1, "model"))
            self.log.append(ModelReply(number - 1, Reply(calls=(Call(tool),)), (number,)))
        self.log.append(ToolCall(number, Call(tool), kind="execute" if tool == "shell" else "edit"))
        self.log.append(ApprovalResult(number, True, "you"))
        return number

    def footprint(self, command):
        return LineAnalysis(command, self.checkpointer.workspace, {"read": [], "write": []}).tracker.footprint

    async def shell(self, command, check=True, by_user=False):
        number, checkpoint = (
            self.begin("shell", by_user),
            await self.checkpointer.take(footprint=self.footprint(command)),
        )
        sh(self.root, command, check)
        return await self.end(number, checkpoint)

    async def write(self, name, data):
        path = self.root / name
        number, checkpoint = self.begin("write_file"), await self.checkpointer.take(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return await self.end(number, checkpoint)

    async def undo_turn(self):
        return await self.undo.apply(self.undo.turn())

    async def redo(self):
        return await self.undo.apply(self.undo.redo())

    async def end(self, number, checkpoint):
        self.changes = await checkpoint.changes()
        self.log.append(ToolResult(number, "ok", "", changes=self.changes))
        return number
