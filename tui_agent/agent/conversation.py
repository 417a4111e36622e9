"""A conversation: starting, resuming and forking it, and the allow rules that the user grants in it."""

import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from tui_agent.core.errors import AgentError
from tui_agent.core.events import ConversationStart, Event, RuleChange, UserNotice
from tui_agent.core.log.log import Log
from tui_agent.core.loop.calls import close_open_steps
from tui_agent.core.policy.rules import Rule
from tui_agent.store import conversations
from tui_agent.store.conversations import ConversationFile
from tui_agent.store.saved_rules import SavedRules


class Conversation:
    """A log and the file that it is saved in."""

    def __init__(self, file: ConversationFile | None, events: Iterable[Event] = ()) -> None:
        self.file = file
        self.log = Log(events, file)

    @classmethod
    def new(cls, root: Path, redact: Callable[[str], str] = str, save: bool = True) -> "Conversation":
        file = ConversationFile.create(root, redact)
        conversation = cls(file if save else None)
        conversation.log.append(ConversationStart(file.path.stem, str(root)))
        return conversation

    @classmethod
    def resume(cls, name: str, root: Path, redact: Callable[[str], str] = str) -> "Conversation":
        """Go on with a saved conversation, first closing whatever a crash left open."""
        file = ConversationFile(conversations.find(name, root), redact)
        events, damage = file.resume()
        try:
            conversation = cls(file, _at_home(events, root))
        except AgentError:
            file.close()
            raise
        if damage and not any(isinstance(event, UserNotice) and event.text == damage for event in events):
            conversation.log.append(UserNotice(damage, "warning"))
        close_open_steps(conversation.log, crashed=True)
        return conversation

    @classmethod
    def fork(
        cls, events: list[Event], root: Path, redact: Callable[[str], str] = str, save: bool = True
    ) -> "Conversation":
        """A new conversation that starts as a copy of `events`."""
        conversation = cls.new(root, redact, save)
        for event in _at_home(events, root)[1:]:
            conversation.log.append(event)
        close_open_steps(conversation.log, crashed=True)
        return conversation

    @property
    def id(self) -> str:
        return self.log.transcript.opened.id

    @property
    def saved(self) -> bool:
        """Whether all of it is on disk, so that it can be resumed."""
        return bool(self.file and self.file.saved)

    def close(self) -> None:
        if self.file:
            self.file.close()


def _at_home(events: list[Event], root: Path) -> list[Event]:
    """A conversation's rules and checkpoints hold only for the folder that it began in."""
    opened = events[0]
    if isinstance(opened, ConversationStart) and opened.workspace != str(root):
        home = opened.workspace
        raise AgentError(f"Conversation {opened.id} belongs to {home}. Open it there, or add -C {shlex.quote(home)}.")
    return events


RuleScope = Literal["conversation", "folder"]


class GrantedRules:
    """A conversation's rules are in its log; a folder's are in our data folder, where no tool can write unasked."""

    def __init__(self, log: Log, saved: SavedRules) -> None:
        self._log = log
        self._saved = saved

    def granted(self) -> dict[str, RuleScope]:
        rules: dict[str, RuleScope] = dict.fromkeys(self._log.transcript.rules, "conversation")
        return rules | dict.fromkeys(self._saved.load(), "folder")

    def grant(self, text: str, scope: RuleScope) -> None:
        rule = str(Rule.parse(text))
        if scope == "folder":
            self._saved.add(rule)
        else:
            self._log.append(RuleChange(rule))

    def revoke(self, rule: str) -> None:
        if rule in self._log.transcript.rules:
            self._log.append(RuleChange(rule, revoked=True))
        if rule in self._saved.load():
            self._saved.remove(rule)
