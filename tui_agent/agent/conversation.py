"""A conversation: its log, its file and its attachments, and the user's own changes to it."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from tui_agent.agent.project import Project
from tui_agent.core.approval import RuleScope
from tui_agent.core.errors import AgentError
from tui_agent.core.events import ConversationStart, Event, Mode, RuleChange, ToolResult, UserNotice, UserPrompt
from tui_agent.core.log.log import Log
from tui_agent.core.loop.calls import close_open_steps
from tui_agent.core.policy.policy import MODES
from tui_agent.core.policy.rules import Rule
from tui_agent.store import conversations
from tui_agent.store.conversations import ConversationFile, SavedAttachments
from tui_agent.store.saved_rules import SavedRules


class Conversation:
    """A log, and where it is stored. With no `file`, it changes in memory only."""

    def __init__(
        self, project: Project, path: Path, file: ConversationFile | None, events: Iterable[Event] = ()
    ) -> None:
        self.path = path
        self.log = Log(events, file)
        self.attachments = SavedAttachments(path, save=file is not None)
        self._project = project
        self._file = file
        self._saved_rules = SavedRules(project.home)

    @classmethod
    def new(cls, project: Project, save: bool) -> "Conversation":
        file = ConversationFile.create(project.home, project.config.redact)
        conversation = cls(project, file.path, file if save else None)
        conversation.log.append(ConversationStart(file.path.stem, str(project.home)))
        return conversation

    @classmethod
    def resume(cls, project: Project, name: str, save: bool) -> "Conversation":
        """Go on with a saved conversation, first closing whatever a crash left open."""
        path = conversations.find(name, project.home)
        file = ConversationFile(path, project.config.redact) if save else None
        events, damage = file.resume() if file else conversations.read(path)
        conversation = cls(project, path, file, events)
        opened = conversation.log.transcript.opened
        if opened.workspace != str(project.home):  # its rules and checkpoints hold only there
            conversation.close()
            advice = f"Open it there, or add -C {shlex.quote(opened.workspace)}."
            raise AgentError(f"Conversation {opened.id} belongs to {opened.workspace}. {advice}")
        if damage and not any(isinstance(event, UserNotice) and event.text == damage for event in events):
            conversation.log.append(UserNotice(damage, "warning"))
        close_open_steps(conversation.log, crashed=True)
        return conversation

    def fork(self, save: bool) -> "Conversation":
        """A new conversation that starts as a copy of this one."""
        copy = self.new(self._project, save)
        for event in self.log.events[1:]:
            copy.log.append(event)
            if isinstance(event, UserPrompt | ToolResult):
                for attachment in event.attachments:
                    if data := self.attachments.read(attachment.digest):
                        copy.attachments.write(attachment.digest, data)
        return copy

    @property
    def saved(self) -> bool:
        """Whether all of it is on disk, so that it can be resumed."""
        return bool(self._file and self._file.saved)

    def resumed_mode(self, present: Mode, attended: bool) -> Mode:
        """The mode that it was left in. Unless someone is there to see it, that never allows more than `present`."""
        left = self.log.transcript.mode or present
        return left if attended else min(left, present, key=MODES.index)

    def granted(self) -> dict[str, RuleScope]:
        """The allow rules that the user has added. A folder's are in our data folder, out of the tools' reach."""
        rules: dict[str, RuleScope] = dict.fromkeys(self.log.transcript.rules, "conversation")
        return rules | dict.fromkeys(self._saved_rules.load(), "folder")

    def grant(self, text: str, scope: RuleScope) -> None:
        rule = str(Rule.parse(text))
        if scope == "folder":
            self._saved_rules.add(rule)
        else:
            self.log.append(RuleChange(rule))

    def revoke(self, rule: str) -> None:
        if rule in self.log.transcript.rules:
            self.log.append(RuleChange(rule, revoked=True))
        if rule in self._saved_rules.load():
            self._saved_rules.remove(rule)

    def outside_programs(self) -> list[str]:
        return self._saved_rules.outside()

    def set_outside(self, programs: Sequence[str], outside: bool) -> None:
        self._saved_rules.set_outside(programs, outside)

    def close(self) -> None:
        if self._file:
            self._file.close()
