"""The approval modal: what a call will really do, and every way to answer."""

from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from textual.content import Content
from textual.screen import Screen

from tui_agent.core.action import Action, CommandPermission, Confinement, Rehearsal
from tui_agent.core.approval import Approval, Decision
from tui_agent.core.errors import AgentError
from tui_agent.core.text import one_line, some
from tui_agent.tui.screens.dialog import GUARD, Choice, Dialog, Form
from tui_agent.tui.widgets.document import Code, Diff, Heading, Part, Plain

T = TypeVar("T")


class ApprovalHost(Protocol):
    """What the modal needs of the app."""

    async def dialog(self, screen: Screen[T | None]) -> T | None: ...
    async def edit(self, text: str, name: str) -> str: ...
    async def guarded(self, flow: Awaitable[object]) -> None: ...


class ApprovalScreen(Choice[Decision]):
    """Dismisses with a decision about the action as it is then shown, the user's changes included."""

    def __init__(self, host: ApprovalHost, approval: Approval) -> None:
        super().__init__("", (), {}, "warning", GUARD)
        self._host, self._approval = host, approval
        self._dropped: frozenset[int] = frozenset()
        self._hunk = 0
        self._rehearsal: Rehearsal | None = None
        self._working = ""
        self._show()

    def pressed(self, key: str) -> None:
        handlers: dict[str, Callable[[], Awaitable[None]]] = {
            "y": lambda: self._approve(self._confinement),
            "o": lambda: self._approve("none", remember=True),
            "s": lambda: self._approve("workspace", remember=True),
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
    def _action(self) -> Action:
        return self._approval.action

    @property
    def _confinement(self) -> Confinement:
        """Where `y` runs a command."""
        return "workspace" if self._rehearsal else self._approval.suggested_confinement

    @property
    def _hunks(self) -> int:
        return self._action.edit.hunks if self._action.edit else 0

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
            return f"{edit.verb.capitalize()} {self._action.target}?  +{edit.added} −{edit.removed}"
        if self._action.command:
            return "Run this command?"
        return f"Allow {self._approval.tool}?"

    def _undo_label(self) -> str:
        footprint = self._action.footprint
        if not self._action.edit and (not footprint or (footprint.complete and not footprint.writes)):
            return self._action.undo_hint or "changes no files"
        if self._approval.coverage.obstacle:
            return "cannot be undone"
        return "undo may not cover it all" if self._uncovered() else "can be undone"

    def _uncovered(self) -> str:
        """What a command might change and undo would not bring back, in words."""
        footprint = self._action.footprint
        if not footprint or footprint.complete:
            return ""
        inside = f"{some(self._approval.coverage.exceptions)}, " if self._approval.coverage.exceptions else ""
        return f"Undo covers the workspace's files, but not {inside}commits or anything done elsewhere."

    def _parts(self) -> list[Part]:
        action, approval = self._action, self._approval
        revised = action.revision is not None
        parts: list[Part] = [Plain("Changed by you." if revised else f"Asks because it {approval.reason}.", "muted")]
        if action.warning:
            if action.warning in approval.reason or approval.reason in action.warning:
                parts = []
            parts.append(Plain(f"Destructive: {action.warning}", "error bold"))
        if obstacle := self._approval.coverage.obstacle:
            if obstacle not in approval.reason:
                parts.append(Plain(f"Cannot be undone: {obstacle}.", "warning"))
        elif uncovered := self._uncovered():
            parts.append(Plain(uncovered, "muted"))
        if action.edit:
            return [*parts, Diff(action.edit.diff, self._dropped, self._hunk if self._hunks > 1 else None)]
        marks = [part.span for part in approval.asking if isinstance(part, CommandPermission) and not revised]
        whole = marks == [(0, len(action.preview))]
        parts.append(Code(action.preview or action.target, "bash" if action.command else "", () if whole else marks))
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
        keys = {"y": "approve"}
        if action.command and self._confinement == "none":
            keys = {"y": "run in your own shell"}
            if action.fits_sandbox:
                keys["s"] = "run in the sandbox"
        elif action.command:
            keys = {"y": "run in the sandbox"}
            if self._approval.confinement == "none":
                keys["o"] = "in your own shell"
        if self._dropped:
            keys = {"y": f"write {self._hunks - len(self._dropped)} of {self._hunks} hunks"}
        elif self._approval.offered_rules and not self._rehearsal:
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

    async def _chosen(self) -> Approval:
        """The approval, less the hunks that were dropped."""
        approval, edit = self._approval, self._action.edit
        if not (self._dropped and edit and approval.revise):
            return approval
        return await approval.revise(edit.with_hunks(set(range(edit.hunks)) - self._dropped))

    async def _approve(self, confinement: Confinement, remember: bool = False) -> None:
        if self._dropped and len(self._dropped) == self._hunks:
            self.finish(Decision(False))
        else:
            action = (await self._chosen()).action
            self.finish(Decision(True, action=action, confinement=confinement, remember_confinement=remember))

    async def _deny_with_note(self) -> None:
        if (note := await self._host.dialog(Form("What should the model know, or do instead?"))) is not None:
            self.finish(Decision(False, note))

    async def _edit(self) -> None:
        approval = await self._chosen()
        assert approval.revise
        if edit := approval.action.edit:
            old, new = edit.after, await self._host.edit(edit.after, edit.path.name)
        else:
            old = approval.action.command
            new = await self._host.dialog(Form("Edit the command", text=old)) or old
        if new != old:
            self._approval = await approval.revise(new)
            self._dropped, self._hunk, self._rehearsal = frozenset(), 0, None
            self._show()

    async def _rehearse(self) -> None:
        assert self._approval.rehearse
        self._working = "Rehearsing over a throwaway copy…"
        self._show()
        try:
            self._rehearsal = await self._approval.rehearse()
        finally:
            self._working = ""
            self._show()

    async def _always(self) -> None:
        rules, mode = self._approval.offered_rules, self._approval.offered_mode
        keys = {"c": "in this conversation", "f": "in this folder", "e": "edit", "escape": "back"}
        if mode:
            keys = {"w": f"all edits ({mode} mode)"} | keys
        while True:
            intro = Plain("From now on, what matches will run without asking:", "muted")
            key = await self._host.dialog(Dialog("Always allow?", [intro, Code("\n".join(rules))], keys))
            if key != "e":
                break
            form = Form("Edit the rules, one to a line", text="\n".join(rules), check=self._check_rules)
            if text := await self._host.dialog(form):
                rules = _lines(text)
        if key == "w":
            self.finish(Decision(True, action=self._action, mode=mode))
        elif key:
            self.finish(
                Decision(True, action=self._action, rules=rules, scope="folder" if key == "f" else "conversation")
            )

    def _check_rules(self, text: str) -> str:
        try:
            return "" if self._approval.would_allow(_lines(text)) else "That would not allow this call."
        except AgentError as error:
            return str(error)


def _lines(text: str) -> tuple[str, ...]:
    return tuple(line for line in text.split("\n") if line.strip())
