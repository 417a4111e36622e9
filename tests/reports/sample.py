"""Logs written event by event, so that their times and figures are known."""

import json
import time

from tui_agent.agent.conversation import Conversation
from tui_agent.agent.project import Project
from tui_agent.core import events as ev
from tui_agent.core.changes import Changes, FileChange, FileState
from tui_agent.core.log.receipt import receipt
from tui_agent.core.model import Call, Reply, ToolSpec, Usage
from tui_agent.workspace.diffs import unified

USAGE = Usage(1000, 100, 400, 0.01)


class Story:
    """A saved conversation on a clock of its own."""

    def __init__(self, root, days_ago=0):
        self.conversation = Conversation.new(Project(root, {}), save=True)
        self.log, self.path = self.conversation.log, self.conversation.path
        self.transcript, self.id = self.log.transcript, self.path.stem
        self.now = time.time() - days_ago * 86_400
        self.add(ev.SystemPrompt, "Be brief.", (ToolSpec("read_file", "Read.", {}),))

    def add(self, event, *values, after=0, **named):
        self.now += after
        self.log.append(event(*values, at=self.now, **named))

    def ask(self, text):
        self._first = self.log.next_step
        self.add(ev.UserPrompt, text, self.transcript.turn + 1)
        return self

    def reply(self, text="", calls=(), model="big", usage=USAGE, parent=0):
        step = self.log.next_step
        self.add(ev.ModelRequest, step, model, parent=parent)
        steps = tuple(range(step + 1, step + 1 + len(calls)))
        self.add(ev.ModelReply, step, Reply(text, calls=calls, usage=usage), steps, after=2, parent=parent)
        return self

    def begin(self, tool, target, text="", diff="", parent=0):
        call = Call(tool, json.dumps({"path": target}))
        step = self.reply(text, (call,), parent=parent).transcript.last_step
        self.add(ev.ToolCall, step, call, target, diff, kind="execute" if call.name == "shell" else None, parent=parent)
        return step

    def use(self, tool, target, result="fine", status="ok", by="", text="", diff="", parent=0, **named):
        step = self.begin(tool, target, text, diff, parent)
        if by:
            self.add(ev.ApprovalResult, step, status != "denied", by, after=5 * (by == "you"), parent=parent)
        self.add(ev.ToolResult, step, status, result, after=0.5, parent=parent, **named)
        return self

    def end(self, outcome="done", reason=""):
        steps = self.transcript.tool_steps(range(self._first, self.log.next_step))
        count = self.log.next_step - self._first
        files = [file for step in steps for file in step.changes.files]
        self.add(ev.Result, outcome, "", reason, self.transcript.usage, receipt(steps, files), count, 30)
        return self


def bug_fix(root):
    """Two turns with an approved edit, a sub-agent, a denial, an undo and a limit."""
    story = Story(root).ask("The discount test fails. Fix it.")
    story.use("read_file", "cart.py", "1 def total(items, rate):", summary="16 lines")
    helper = story.begin("delegate", "Find the callers of total()")
    story.use("search", "total", "shop.py:3", summary="2 matches", parent=helper).reply("Only shop.py.", parent=helper)
    story.add(ev.ToolResult, helper, "ok", "Only shop.py.")
    diff = unified("def total():\n    return net * rate * rate\n", "def total():\n    return net * rate\n", "cart.py")
    changes = Changes((FileChange("cart.py", FileState("file", "a"), FileState("file", "b"), 1, 1),))
    said = "The rate is applied **twice** in `total()`."
    story.use("edit_file", "cart.py", by="you", text=said, diff=diff, summary="+1 −1", changes=changes)
    story.use("shell", "pytest -q", "3 passed", by="rule shell(pytest *)", summary="1 line", exit_code=0)
    story.reply("Fixed:\n\n- the rate applies once\n- all tests pass\n\n```python\nassert 1 <total\n```").end()
    story.ask("Now push it.").use("shell", "git push", "The user denied this call.", "denied", by="you")
    story.end("limit", "Stopped after 1 model request (--max-steps).")
    story.add(ev.UndoResult, (9,), changes)
    return story
