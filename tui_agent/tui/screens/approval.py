"""The approval modal: what a call will really do, and every way to answer."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from textual.content import Content

from tui_agent.core.action import Action, Confinement, Rehearsal, Risk, RunContext
from tui_agent.core.approval import Approval, Decision
from tui_agent.core.errors import AgentError
from tui_agent.core.text import one_line, some
from tui_agent.tui.screens.dialog import GUARD, Choice, Dialog, Form
from tui_agent.tui.widgets.document import Code, Diff, Heading, Part, Plain
from tui_agent.workspace.diffs import keep_hunks

if TYPE_CHECKING:
    from tui_agent.tui.app import AgentApp


class ApprovalScreen(Choice[Decision]):
    """Dismisses with a decision about the action as it is then shown, the user's changes included."""

    def __init__(self, host: "AgentApp", approval: Approval) -> None:
        super().__init__("", (), {}, "warning", GUARD)
        self._host, self._approval = host, approval
        self._action, self._coverage = approval.action, approval.coverage
        self._dropped: frozenset[int] = frozenset()
        self._hunk = 0
        self._rehearsal: Rehearsal | None = None
        self._working = ""
        self._show()

    def pressed(self, key: str) -> None:
        handlers: dict[str, Callable[[], Awaitable[None]]] = {
            "y": lambda: self._approve("workspace" if self._rehearsal else "none"),
            "o": lambda: self._approve("none"),
            "a": self._always,
            "e": self._edit,
            "r": self._rehearse,
            "m": self._deny_with_note,
        }
        if key in ("n", "escape"):
            self.finish(Decision(False))
        elif key in handlers:
            self.run_worker(self._host.guarded(handlers[key]()), exclusive=True)
        else:
            self._pick_hunk(key)

    @property
    def _hunks(self) -> int:
        return self._action.edit.diff.count("\n@@ ") if self._action.edit else 0

    def _show(self) -> None:
        action = self._action
        self.box.border_title = Content(one_line(self._title()))
        self.box.border_subtitle = Content(self._undo_label())
        self.set_class(bool(action.warning), "danger")
        self.keys = self._keys()
        self.document.show(*self._parts())
        if self.is_attached:
            self.show_keys()

    def _title(self) -> str:
        if edit := self._action.edit:
            doing = "Create" if edit.before is None else "Overwrite" if self._approval.tool == "write_file" else "Edit"
            return f"{doing} {self._host.agent.workspace.label(edit.path)}?  +{edit.added} −{edit.removed}"
        if self._approval.tool == "shell":
            return "Run this command?"
        return f"Allow {self._approval.tool}?"

    def _undo_label(self) -> str:
        footprint = self._action.footprint
        if not self._action.edit and (not footprint or (footprint.complete and not footprint.writes)):
            return "/memory can change it later" if self._approval.tool == "memory" else "changes no files"
        if self._coverage.obstacle:
            return "cannot be undone"
        return "undo may not cover it all" if self._uncovered() else "can be undone"

    def _uncovered(self) -> str:
        """What a command might change and undo would not bring back, in words."""
        footprint = self._action.footprint
        if not footprint or footprint.complete:
            return ""
        inside = f"{some(self._coverage.exceptions)}, " if self._coverage.exceptions else ""
        return f"Undo covers the workspace's files, but not {inside}commits or anything done elsewhere."

    def _parts(self) -> list[Part]:
        action, approval = self._action, self._approval
        revised = action is not approval.action
        parts: list[Part] = [Plain("Changed by you." if revised else f"Asks because it {approval.reason}.", "muted")]
        if action.warning:
            if action.warning in approval.reason or approval.reason in action.warning:
                parts = []
            parts.append(Plain(f"Destructive: {action.warning}", "error bold"))
        if obstacle := self._coverage.obstacle:
            if obstacle not in approval.reason:
                parts.append(Plain(f"Cannot be undone: {obstacle}.", "warning"))
        elif uncovered := self._uncovered():
            parts.append(Plain(uncovered, "muted"))
        if action.edit:
            return [*parts, Diff(action.edit.diff, self._dropped, self._hunk if self._hunks > 1 else None)]
        marks = [permission.span for permission in approval.asking if permission.span and not revised]
        whole = marks == [(0, len(action.preview))]
        parts.append(Code(action.preview or action.target, "bash" * (approval.tool == "shell"), () if whole else marks))
        if self._working:
            parts.append(Plain(self._working, "accent"))
        elif rehearsal := self._rehearsal:
            ending = rehearsal.output.summary if rehearsal.output.failed else "exit 0"
            parts += [
                Heading(f"Rehearsed: {ending}. Nothing real has changed."),
                Plain(rehearsal.output.text),
            ]
            parts += [
                Heading("It would change"),
                Diff(rehearsal.diff) if rehearsal.diff else Plain("No files.", "muted"),
            ]
        return parts

    def _keys(self) -> dict[str, str]:
        action = self._action
        keys = {"y": "approve" if self._approval.confinement == "none" else "run in the sandbox"}
        if self._rehearsal:
            keys = {"y": "run in the sandbox", "o": "run outside it"}
        elif self._dropped:
            keys = {"y": f"write {self._hunks - len(self._dropped)} of {self._hunks} hunks"}
        elif self._host.agent.policy.offers(self._approval.tool, action):
            keys["a"] = "always…"
        if action.rehearse and not self._rehearsal and self._approval.confinement == "none":
            keys["r"] = "rehearse"
        if action.revise:
            keys["e"] = "edit"
        keys = ({} if self._working else keys) | {"n": "deny", "m": "deny with a note"}
        if self._hunks > 1 and action.revise:
            keys |= {"space": "toggle hunk", "j": "next", "k": "previous"}
        return keys

    def _pick_hunk(self, key: str) -> None:
        if key == "space":
            self._dropped ^= {self._hunk}
        else:
            self._hunk = (self._hunk + (1 if key == "j" else -1)) % self._hunks
        self._show()
        self.document.reveal_hunk(self._hunk)

    async def _chosen(self) -> Action:
        """The action, less the hunks that were dropped."""
        action = self._action
        if not (self._dropped and action.edit and action.revise):
            return action
        kept = set(range(self._hunks)) - self._dropped
        return await action.revise(keep_hunks(action.edit.before or "", action.edit.after, kept))

    async def _approve(self, confinement: Confinement) -> None:
        if self._dropped and len(self._dropped) == self._hunks:
            self.finish(Decision(False))
        else:
            self.finish(Decision(True, action=await self._chosen(), confinement=confinement))

    async def _deny_with_note(self) -> None:
        if (note := await self._host.dialog(Form("What should the model know, or do instead?"))) is not None:
            self.finish(Decision(False, note))

    async def _edit(self) -> None:
        action = await self._chosen()
        assert action.revise
        if action.edit:
            old, new = action.edit.after, await self._host.edit(action.edit.after, action.edit.path.name)
        else:
            old = action.preview
            new = await self._host.dialog(Form("Edit the command", text=old)) or old
        if new != old:
            self._action, self._dropped, self._hunk, self._rehearsal = await action.revise(new), frozenset(), 0, None
            if self._action.footprint:
                self._coverage = await self._host.agent.toolbox.checkpointer.coverage(footprint=self._action.footprint)
            self._show()

    async def _rehearse(self) -> None:
        assert self._action.rehearse
        tool, policy = self._approval.tool, self._host.agent.policy
        if rule := policy.forbidding(tool, self._action):
            raise AgentError(f"Your rule {rule} denies this command.")
        self._working = "Rehearsing over a throwaway copy…"
        self._show()
        try:
            self._rehearsal = await self._action.rehearse(RunContext(self._approval.step, "workspace"))
        finally:
            self._working = ""
            self._show()

    async def _always(self) -> None:
        agent, tool = self._host.agent, self._approval.tool
        rules = agent.policy.offers(tool, self._action)

        def check(text: str) -> str:
            try:
                return (
                    ""
                    if agent.policy.would_allow(_lines(text), tool, self._action)
                    else "That would not allow this call."
                )
            except AgentError as error:
                return str(error)

        keys = {"c": "in this conversation", "f": "in this folder", "e": "edit", "escape": "back"}
        if agent.policy.mode == "ask" and all(permission.risk is Risk.EDIT for permission in self._approval.asking):
            keys = {"w": "all edits (edits mode)"} | keys
        while True:
            parts: list[Part] = [
                Plain("From now on, what matches will run without asking:", "muted"),
                Code("\n".join(rules)),
            ]
            key = await self._host.dialog(Dialog("Always allow?", parts, keys))
            if key != "e":
                break
            if text := await self._host.dialog(
                Form("Edit the rules, one to a line", text="\n".join(rules), check=check)
            ):
                rules = _lines(text)
        if key == "w":
            agent.policy.mode = "edits"
        for rule in rules if key in ("c", "f") else ():
            agent.permissions.grant(rule, "folder" if key == "f" else "conversation")
        if key:
            await self._approve("none")


def _lines(text: str) -> tuple[str, ...]:
    return tuple(line for line in text.split("\n") if line.strip())
