"""What each part of a command line needs permission for, given a working sandbox.

This decides only what asks. What a command that nobody approved can reach is up to the sandbox.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.core.action import CommandPermission, Risk
from tui_agent.core.policy.rules import literal
from tui_agent.shell.analysis import programs, wrappers
from tui_agent.shell.analysis.checks import Checks, hides_status
from tui_agent.shell.analysis.footprint import Tracker
from tui_agent.shell.analysis.git_commands import git_effect
from tui_agent.shell.analysis.parse import LinePart, Word, parse
from tui_agent.shell.analysis.places import DEVICES, UNKNOWN, Granted, Places
from tui_agent.shell.analysis.programs import Effect
from tui_agent.shell.analysis.spelling import aliases, loose_aliases, narrowest_pattern
from tui_agent.workspace.paths import Workspace

_DEPTH = 4  # scripts within scripts
_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin")
_WRITING = (Risk.COMMAND, Risk.OUTSIDE)
_NOTHING = Word("true", "true")


class Search(Struct, frozen=True):
    """A place from which the part with the permission at `index` may print any file."""

    index: int
    top: str
    with_ignored: bool = True


class LineAnalysis:
    """The permissions of one command line. `losses` and `git_reads` point at those that further facts may raise."""

    def __init__(self, line: str, workspace: Workspace, granted: Granted) -> None:
        self.permissions: list[CommandPermission] = []
        self.warnings: list[str] = []
        self.losses: list[tuple[int, Path]] = []
        """The index of a need, and an existing path whose content that part destroys."""
        self.git_reads: list[tuple[int, bool]] = []
        """The index of a need, and whether that part may print the content of files."""
        self.searches: list[Search] = []
        self.programs: list[str] = []
        """What may write, with its subcommand or script where the program alone says too little."""
        self.reaches_out = False
        self._staged: dict[tuple[str, bool], None] = {}
        """The places that the line has put into git so far, and whether with their ignored files."""
        self._root = str(workspace.root)
        self._places = Places(workspace, granted)
        self.tracker = Tracker(self._places)
        self.checks = Checks(workspace.root)
        self._starts_with_cd = bool(re.match(r"cd [^;&|\n]+(&&|;|\n)", line)) and not re.search(
            r"[^&>|]&(?![&>])", line
        )
        for part in parse(line):
            self._part(part, 0)
        # Even a comment is not run unconfined for free.
        if all(permission.risk is Risk.NONE for permission in self.permissions):
            self.permissions.append(
                CommandPermission(Risk.READING_COMMAND, line, "runs a command", opaque=True, span=(0, len(line)))
            )

    def _part(self, part: LinePart, depth: int, hidden: bool = False) -> None:
        """`hidden` says that an inner shell keeps this part's exit code to itself."""
        self.checks.start(part)
        permission = CommandPermission(Risk.COMMAND, part.text, opaque=True, span=part.span)
        match part.kind:
            case "command":
                self._command(part, depth, hidden)
            case "substitution":
                self.permissions.append(replace(permission, reason="runs a substitution"))
            case "script":
                self.permissions.append(replace(permission, reason="uses shell scripting"))
                self.tracker.add_unknown()
            case "unparsed":
                self._unparsed(part)
            case _:
                self._redirect(part, permission)

    def _unparsed(self, part: LinePart) -> None:
        reason, spellings = "could not be parsed", loose_aliases(part.text)
        permission = CommandPermission(
            Risk.OUTSIDE, part.text, reason, opaque=True, unparsed=True, aliases=spellings, span=part.span
        )
        self.permissions.append(permission)
        self.tracker.add_unknown()
        self.checks.add_write()

    def _redirect(self, part: LinePart, permission: CommandPermission) -> None:
        (word,) = part.words
        paths = [match.value for match in self._places.expand(word)]
        if all(map(DEVICES.fullmatch, paths)):
            return
        if word.dynamic:
            self.tracker.add_unknown()
        if part.kind != "read":
            self.checks.add_write(keeps_output=True)
            effect = Effect(writes=paths) if part.kind == "append" else Effect(destroys=paths)
            self._add(replace(permission, reason="writes a file through a redirect"), effect)
        else:
            risk = Risk.COMMAND if word.dynamic else Risk.NONE
            effect = Effect(reads=paths, prints=True)
            self._add(replace(permission, risk=risk, reason="reads through a redirect"), effect)
        self.tracker.add_redirect(effect)

    def _command(self, part: LinePart, depth: int, hidden: bool) -> None:
        wrapping = wrappers.unwrap([word.value for word in part.words])
        program, *args = part.words[wrapping.start :] or [_NOTHING]
        if program.dynamic or program.pattern or wrapping.obscure or depth > _DEPTH:
            self._unparsed(part)
            return
        name = os.path.basename(program.value)
        argv = [program, *(match for word in args for match in self._places.expand(word))]
        if "xargs" in wrapping.names:
            argv.append(UNKNOWN)
        effect = self._effect(argv, wrapping, part)
        fixed = not any(word.dynamic for word in argv) and os.path.dirname(program.value) in _SYSTEM_FOLDERS
        self.tracker.add_program([word.value for word in argv], effect, fixed)
        if effect.risk in _WRITING:
            self.checks.add_program([word.value for word in argv], self._places.folders[0], hidden)
        inner = wrappers.inner_parts(name, args, part)
        permission = CommandPermission(
            effect.risk,
            part.text,
            effect.reason,
            required_prefix=_must_name(part.words, wrapping, effect.flag),
            opaque=bool(inner) or wrapping.hijacks or any(word.dynamic for word in part.words),
            aliases=aliases([word.value for word in part.words], wrapping.start),
            span=part.span,
        )
        if name == "git":
            self._git(effect)
        pattern = narrowest_pattern(permission, part.words, wrapping.start, effect, self._places.folders[0])
        self._add(replace(permission, pattern=pattern), effect)
        if effect.risk in _WRITING:
            runs_anything = programs.FAMILIES.fullmatch(name) or programs.INTERPRETERS.fullmatch(name)
            self.programs.append((pattern or part.text) if runs_anything else name)
            self.reaches_out |= programs.reaches_out(name, [word.value for word in args])
        for index, nested in enumerate(inner):
            is_lost = hidden or hides_status([word.value for word in args], inner[index + 1 :])
            self._part(replace(nested, span=part.span), depth + 1, is_lost)
        surely = self._starts_with_cd and part.span[0] == 0
        if name in ("cd", "pushd") and not self._places.enter(effect.reads[0], surely):
            self._unparsed(part)

    def _git(self, effect: Effect) -> None:
        index = len(self.permissions)
        if effect.prints or effect.risk is not Risk.OUTSIDE:
            self.git_reads.append((index, effect.prints))
        if effect.prints:
            self.searches += [Search(index, top, with_ignored) for top, with_ignored in self._staged]
        for path in self._places.existing(effect.stages):
            self._staged[self._root if path == "/" else os.path.realpath(path), effect.stages_ignored] = None

    def _effect(self, argv: Sequence[Word], wrapping: wrappers.Wrapping, part: LinePart) -> Effect:
        """What a program does, allowing for what wraps it and for words that cannot be seen."""
        program, *args = (word.value for word in argv)
        folder, name = os.path.split(program)
        effect = git_effect(args) if name == "git" else programs.effect(name, args, self._places.folders[0])
        if folder not in _SYSTEM_FOLDERS:
            effect = replace(effect, names=[*effect.names, program]).at_least(Effect())
        unknown = {word.value for word in argv if word.dynamic}
        if unknown and name == "git" and effect.risk is not Risk.OUTSIDE:
            effect = replace(effect, prints=True)
        if any(word.dynamic for word in part.words):
            effect = effect.at_least(Effect(reason="has words that are only known when it runs"))
        if unknown:
            effect = effect.at_least(Effect(Risk.READING_COMMAND, "reads files"))
        if effect.prints and unknown.intersection([*effect.reads, *effect.names]):
            effect = replace(effect, searches=["/"], follows_links=False)
        if unknown.intersection(effect.destroys) and (effect.warning or effect.flag):
            effect = effect.at_least(Effect(Risk.OUTSIDE, "destroys files that cannot be listed first"))
        return effect.at_least(wrapping.effect)

    def _add(self, permission: CommandPermission, effect: Effect) -> None:
        self.losses += [
            (len(self.permissions), Path(os.path.realpath(path))) for path in self._places.existing(effect.destroys)
        ]
        self.searches += [Search(len(self.permissions), top) for top in self._places.searched(effect)]
        self.warnings += filter(None, [effect.warning])
        self.permissions += [permission, *self._places.permissions(permission, effect)]


def _must_name(words: Sequence[Word], wrapping: wrappers.Wrapping, flag: str) -> str:
    """The start of a command that an allow rule has to spell out: its assignments, and the flag that makes it worse."""
    length = wrapping.start if wrapping.assigns else 0
    if flag:
        length = next((index + 1 for index, word in enumerate(words) if word.value == flag), len(words))
    return literal(" ".join(word.text for word in words[:length]))
