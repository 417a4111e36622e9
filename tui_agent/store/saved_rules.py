"""Allow rules and other answers that the user chose to keep for one folder."""

from collections.abc import Sequence
from pathlib import Path

from tui_agent.core.policy.rules import Rule
from tui_agent.store import records
from tui_agent.store.folders import folder, workspace_key


class _RulesFile(records.Record):
    allow: list[str] = []  # noqa: RUF012 (msgspec copies it)
    outside: list[str] = []  # noqa: RUF012
    """The programs that the user chose to run in their own shell. They still ask."""


class SavedRules:
    """They live in our data folder, so that neither a repository nor the agent can grant itself one."""

    def __init__(self, root: Path) -> None:
        self.path = folder("data") / "rules" / f"{workspace_key(root.resolve())}.json"

    def load(self) -> list[str]:
        return records.read(self.path, _RulesFile).allow

    def add(self, rule: str) -> None:
        Rule.parse(rule)
        with records.editing(self.path, _RulesFile) as saved:
            saved.allow = list(dict.fromkeys([*saved.allow, rule]))

    def remove(self, rule: str) -> None:
        with records.editing(self.path, _RulesFile) as saved:
            saved.allow = [kept for kept in saved.allow if kept != rule]

    def outside(self) -> list[str]:
        return records.read(self.path, _RulesFile).outside

    def set_outside(self, programs: Sequence[str], outside: bool) -> None:
        with records.editing(self.path, _RulesFile) as saved:
            saved.outside = [kept for kept in saved.outside if kept not in programs]
            if outside:
                saved.outside += programs
