"""What runs unasked, what asks and what is refused."""

import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from tui_agent.core.action import Action, Confinement, Permission, Risk
from tui_agent.core.events import Decider, Mode
from tui_agent.core.policy.rules import SANDBOX, Rule, Rules, literal, matches

RulingKind = Literal["run", "ask", "refuse"]
MODES: tuple[Mode, ...] = get_args(Mode)

TABLE: dict[Risk, tuple[RulingKind, RulingKind, RulingKind, RulingKind]] = {
    # plan, ask, edits, auto
    Risk.NONE: ("run", "run", "run", "run"),
    Risk.PRIVATE_READ: ("ask", "ask", "ask", "ask"),
    Risk.EDIT: ("refuse", "ask", "run", "run"),
    Risk.GUARDED_EDIT: ("refuse", "ask", "ask", "ask"),
    Risk.HARMLESS_COMMAND: ("run", "run", "run", "run"),
    Risk.READING_COMMAND: ("run", "run", "run", "run"),
    Risk.COMMAND: ("refuse", "ask", "ask", "run"),
    Risk.OUTSIDE_READ: ("ask", "ask", "ask", "ask"),
    Risk.OUTSIDE: ("refuse", "ask", "ask", "ask"),
}
_HARMLESS = (Risk.NONE, Risk.HARMLESS_COMMAND)


class Ruling(Struct, frozen=True):
    """The policy's answer. A call with no risk has no `decider`; `asking` is what made it ask."""

    answer: RulingKind
    decider: Decider | None = None
    rules: tuple[Rule, ...] = ()
    confinement: Confinement = "none"
    asking: tuple[Permission, ...] = ()
    remedy: str = ""

    @property
    def reason(self) -> str:
        return (
            "; ".join(dict.fromkeys(permission.reason for permission in self.asking if permission.reason))
            or "needs approval"
        )


class Policy:
    """Judges actions by the mode and the rules. `granted` gives the allow rules that the user adds as they go."""

    def __init__(
        self,
        rules: Rules,
        mode: Mode = "ask",
        allow: Iterable[str] = (),
        yolo: bool = False,
        granted: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self.rules = rules
        self.mode = mode
        self.allow = [Rule.parse(text) for text in allow]
        self.yolo = yolo
        self.granted = granted
        self.refused: set[Path] = set()
        """Files that the user would not let this turn write. Whatever could still reach them asks."""

    def judge(self, tool: str, action: Action) -> Ruling:
        if rule := self.forbidding(tool, action):
            return Ruling("refuse", "rule", rules=(rule,))
        permissions = [permission for permission in action.permissions if permission.risk is not Risk.NONE]
        answers = {self._answer(permission) for permission in permissions}
        if not permissions:
            return Ruling("run")
        if "refuse" in answers:
            return Ruling("refuse", "plan", remedy="--mode edits" if action.edit else "--mode auto")
        if self.yolo:
            return Ruling("run", "yolo")
        if self._works_around(action):
            return Ruling("ask", asking=(Permission(Risk.OUTSIDE, reason="could change a file whose edit you denied"),))
        if answers == {"run"}:  # before the rules, which would take a command out of the sandbox
            return self._unasked(permissions)
        allowing = self._allowing()
        if ruling := self._by_rules(allowing, tool, action):
            return ruling
        _, uncovered = self._cover(allowing, tool, action, confined=action.fits_sandbox)
        uncovered = uncovered or self._cover(allowing, tool, action, confined=False)[1]
        asking = [permission for permission in uncovered if self._answer(permission) == "ask"]
        offers = " ".join(f"--allow {shlex.quote(rule)}" for rule in self.offers(tool, action, action.fits_sandbox))
        return Ruling("ask", asking=tuple(asking or uncovered), remedy=offers or "--yolo")

    def forbidding(self, tool: str, action: Action) -> Rule | None:
        """The deny rule that wins over everything else, if any."""
        return self.rules.denying(tool, (*action.permissions, Permission(Risk.NONE, action.target)))

    def offers(self, tool: str, action: Action, confined: bool = False) -> tuple[str, ...]:
        """The narrowest rules that would let this very call run unasked, in the sandbox or not."""
        present, name = self._allowing(), SANDBOX if confined else tool
        if self._by_rules(present, tool, action):
            return ()
        _, uncovered = self._cover(present, tool, action, confined)
        narrow = [Rule(name, permission.pattern) for permission in uncovered if permission.pattern is not None]
        whole_command = [Rule(name, literal(action.command.strip()))] if action.command else []
        for rules in (list(dict.fromkeys(narrow)), whole_command):
            if rules and self._by_rules(present + rules, tool, action):
                return tuple(map(str, rules))
        return ()

    def would_allow(self, rules: Iterable[str], tool: str, action: Action) -> bool:
        """Whether adding `rules` would let this very call run unasked."""
        return self._by_rules([*self._allowing(), *map(Rule.parse, rules)], tool, action) is not None

    def confinement_by_rules(self, tool: str, action: Action) -> Confinement:
        """Where the allow rules would run this call."""
        ruling = self._by_rules(self._allowing(), tool, action)
        return ruling.confinement if ruling else "none"

    def _by_rules(self, rules: list[Rule], tool: str, action: Action) -> Ruling | None:
        """If `rules` cover the call, where it runs. A command that a sandbox rule has a part in stays in there."""
        if action.fits_sandbox:
            used, uncovered = self._cover(rules, tool, action, confined=True)
            if not uncovered and any(rule.confines for rule in used):
                return Ruling("run", "rule", rules=tuple(used), confinement="workspace")
        used, uncovered = self._cover(rules, tool, action, confined=False)
        return Ruling("run", "rule", rules=tuple(used)) if used and not uncovered else None

    def _allowing(self) -> list[Rule]:
        return [*self.allow, *map(Rule.parse, self.granted())]

    def _answer(self, permission: Permission) -> RulingKind:
        return TABLE[permission.risk][MODES.index(self.mode)]

    def _unasked(self, permissions: list[Permission]) -> Ruling:
        risks = {permission.risk for permission in permissions}
        if risks <= {Risk.HARMLESS_COMMAND, Risk.READING_COMMAND}:
            return Ruling("run", "sandbox", confinement="read-only")
        return Ruling("run", self.mode, confinement="none" if risks == {Risk.EDIT} else "workspace")

    def _cover(
        self, rules: list[Rule], tool: str, action: Action, confined: bool
    ) -> tuple[list[Rule], list[Permission]]:
        """The rules that apply, and the permissions that lack one. Reading needs none if the command is `confined`."""
        own = [rule for rule in rules if rule.names(tool)]
        if confined:
            own = [rule for rule in rules if rule.confines] + own
        whole = [rule for rule in own if _is_whole_command(rule, action)]
        used: dict[Rule, None] = {}
        uncovered = []
        for permission in action.permissions:
            if confined and permission.risk in (*_HARMLESS, Risk.READING_COMMAND):
                continue
            covering = [rule for rule in own if rule in whole or self.rules.covers(rule, tool, permission)]
            if covering:
                used[covering[0]] = None
            elif permission.risk not in _HARMLESS:
                uncovered.append(permission)
        return list(used), uncovered

    def _works_around(self, action: Action) -> bool:
        if action.edit:
            return action.edit.path in self.refused
        return bool(self.refused) and any(
            permission.risk in (Risk.COMMAND, Risk.OUTSIDE) for permission in action.permissions
        )


def _is_whole_command(rule: Rule, action: Action) -> bool:
    """A rule with no wildcard covers the command that it spells out, redirects and substitutions included."""
    has_wildcard = "*" in rule.pattern.replace(r"\*", "")
    return bool(action.command) and not has_wildcard and matches(rule.pattern, action.command.strip())
