"""A command's permissions as things stand: with this sandbox or none, this git history and these checkpoints."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.core.action import Check, CommandPermission, Risk
from tui_agent.core.changes import Footprint
from tui_agent.core.errors import ToolError
from tui_agent.shell.analysis.judge import LineAnalysis, Search
from tui_agent.shell.sandbox.layout import within
from tui_agent.shell.sandbox.sandbox import Sandbox
from tui_agent.workspace.walk import walk

Restorable = Callable[[Sequence[Path]], Awaitable[list[bool]]]

_UNCONFINED = {
    Risk.HARMLESS_COMMAND: Risk.OUTSIDE_READ,
    Risk.READING_COMMAND: Risk.OUTSIDE_READ,
    Risk.COMMAND: Risk.OUTSIDE,
}
_READING = (Risk.NONE, Risk.HARMLESS_COMMAND, Risk.READING_COMMAND)


class Assessment(Struct, frozen=True):
    """What a command needs, why it is destructive if it is, and what it touches and checks."""

    permissions: tuple[CommandPermission, ...]
    warning: str
    footprint: Footprint
    checks: tuple[Check, ...]
    fits_sandbox: bool
    programs: tuple[str, ...]


async def assess(command: str, sandbox: Sandbox, restorable: Restorable, outside: bool) -> Assessment:
    """Judge `command`, to be run `outside` the sandbox or not."""
    workspace = sandbox.workspace
    problem = await sandbox.problem()  # not in a `gather`, which when cancelled leaves before the probe is cleaned up
    analysis = await asyncio.to_thread(_judge, command, sandbox)
    permissions, warnings = analysis.permissions, analysis.warnings
    if analysis.git_reads:
        await _guard_history(permissions, analysis.git_reads, sandbox)
    needs_more = any(part.risk not in (*_READING, Risk.COMMAND) and not part.unparsed for part in permissions)
    needs_more |= analysis.reaches_out and not sandbox.settings.network
    lost = set()
    saved = await restorable([path for _, path in analysis.losses]) if analysis.losses else []
    for (index, path), is_saved in zip(analysis.losses, saved, strict=True):
        if index not in lost and not is_saved:
            lost.add(index)
            reason = f"destroys {workspace.label(path)}, which undo cannot bring back"
            permissions[index] = replace(permissions[index], risk=Risk.OUTSIDE, reason=reason)
            warnings.append(reason)
    if outside and not problem and all(permission.risk in _READING for permission in permissions):
        permissions = [replace(permission, exact=True) for permission in permissions]
    if problem:
        permissions = _unconfined(permissions, "has no sandbox to run in", spare_filters=False)
    elif outside:
        permissions = _unconfined(permissions, "runs outside the sandbox", spare_filters=True)
    if analysis.searches:
        await _guard_searches(permissions, analysis.searches, sandbox)
    return Assessment(
        permissions=tuple(permissions),
        warning="; ".join(dict.fromkeys(warnings)),
        footprint=analysis.tracker.footprint,
        checks=tuple(analysis.checks.found),
        fits_sandbox=not (problem or outside or needs_more),
        programs=tuple(dict.fromkeys(analysis.programs)),
    )


def _judge(command: str, sandbox: Sandbox) -> LineAnalysis:
    settings, resolve = sandbox.settings, sandbox.workspace.resolve
    write = [*map(resolve, settings.write)]
    return LineAnalysis(command, sandbox.workspace, {"read": [*map(resolve, settings.read), *write], "write": write})


async def _guard_searches(permissions: list[CommandPermission], searches: list[Search], sandbox: Sandbox) -> None:
    """Keep wildcard rules from covering a search that, outside the sandbox, could print a hidden file."""
    try:
        hidden = await sandbox.hidden_paths()
        searches = await asyncio.to_thread(_exposing, searches, hidden, sandbox.workspace.root)
    except ToolError:
        pass  # with too many files to tell, any search might
    for search in searches:
        reason = "could print a secret or denied file outside the sandbox"
        permissions[search.index] = replace(permissions[search.index], exact=True, reason=reason)


def _exposing(searches: list[Search], hidden: list[str], root: Path) -> list[Search]:
    """The searches that reach a hidden path, or a folder beyond the workspace."""
    unignored: set[str] = set()
    if hidden and not all(search.with_ignored for search in searches):
        unignored = set(hidden).intersection(entry.path for _, entry in walk(root))
    exposing = []
    for search in searches:
        paths = hidden if search.with_ignored else unignored
        beyond = not within(search.top, [str(root)]) and os.path.isdir(search.top)
        if beyond or within(search.top, paths) or any(within(path, [search.top]) for path in paths):
            exposing.append(search)
    return exposing


async def _guard_history(
    permissions: list[CommandPermission], git_reads: list[tuple[int, bool]], sandbox: Sandbox
) -> None:
    """Make git ask where it could print a secret, or where the sandbox will keep the repository from it."""
    above = sandbox.repository_is_above()
    may_write = any(permission.risk is Risk.COMMAND for permission in permissions)
    exposed = [(index, prints) for index, prints in git_reads if above or prints or may_write]
    try:
        private = bool(exposed) and await sandbox.history_is_private()
    except ToolError:  # too many files to tell
        private = True
    if not (above or private):
        return
    for index, prints in exposed:
        permission = permissions[index]
        risk = Risk.OUTSIDE if permission.risk in (Risk.COMMAND, Risk.OUTSIDE) else Risk.OUTSIDE_READ
        reason = "reads a history that may hold a secret file" if private else "reads a repository beyond the workspace"
        permissions[index] = replace(
            permission, risk=risk, reason=reason, exact=permission.exact or (private and prints)
        )


def _unconfined(permissions: list[CommandPermission], why: str, spare_filters: bool) -> list[CommandPermission]:
    """The same permissions with no sandbox behind them. Beside a part that asks anyway, `| tail` may stay harmless."""
    asks_anyway = any(permission.risk not in (Risk.NONE, Risk.HARMLESS_COMMAND) for permission in permissions)
    kept = (Risk.HARMLESS_COMMAND,) if spare_filters and asks_anyway else ()
    return [
        replace(permission, risk=_UNCONFINED[permission.risk], reason=why)
        if permission.risk in _UNCONFINED.keys() - kept
        else permission
        for permission in permissions
    ]
