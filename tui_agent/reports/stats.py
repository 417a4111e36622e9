"""Runs summed up by day, model and tool, and those that stand out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from statistics import quantiles
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from tui_agent.core.errors import AgentError
from tui_agent.core.log.transcript import ModelStep, ToolStep, Transcript
from tui_agent.core.text import count, duration, money, one_line, short_number
from tui_agent.reports.terminal import bar, bold, table
from tui_agent.store import conversations

Figures = dict[str, Any]

FEWEST_TO_COMPARE = 5
FLOORS = {"steps": 20, "tokens": 50_000, "failed": 4}
"""A run below these is never unusual, however small the others are."""
MOST_UNUSUAL = 10


class Tally(Struct):
    """Some steps, added up. `unpriced` counts the replies whose cost is missing from `known_cost`."""

    steps: int = 0
    failed: int = 0
    denied: int = 0
    seconds: float = 0
    tokens: int = 0
    cached: int = 0
    known_cost: float = 0
    unpriced: int = 0

    def add(self, step: ModelStep | ToolStep) -> None:
        self.steps += 1
        if step.status == "failed":
            self.failed += 1
        elif step.status == "denied":
            self.denied += 1
        if _is_timed(step):
            self.seconds += step.seconds
        if isinstance(step, ModelStep):
            self.tokens += sum(usage.tokens for usage in step.usages)
            self.cached += sum(usage.cached for usage in step.usages)
            self.known_cost += sum(usage.cost or 0 for usage in step.usages)
            self.unpriced += sum(1 for usage in step.usages if usage.tokens and usage.cost is None)


class Run(Struct, kw_only=True):
    """One turn, with its steps by model and by tool."""

    conversation: str
    turn: int
    started: float
    task: str
    outcome: str
    seconds: float
    models: dict[str, Tally]
    tools: dict[str, Tally]


def read_runs(root: Path | None, since: float) -> tuple[list[Run], list[Path]]:
    """The runs since a time in one workspace, or in all, oldest first; and the files that are damaged."""
    copies: defaultdict[tuple[float, int], list[tuple[bool, float, float, Run]]] = defaultdict(list)
    damaged = []
    for path in conversations.paths(root):
        try:
            if path.stat().st_mtime < since:
                break
            events, damage = conversations.read(path)
        except (AgentError, OSError):
            damaged.append(path)
            continue
        if damage:
            damaged.append(path)
        for run in _runs(path.stem, Transcript(events)):
            copies[run.started, run.turn].append((run.outcome != "unfinished", run.seconds, -events[0].at, run))
    # A fork repeats its original's turns, times and all. The copy that got furthest counts, and then the oldest.
    runs = (max(found, key=lambda copy: copy[:3])[3] for _, found in sorted(copies.items()))
    return [run for run in runs if run.started >= since], damaged


def _runs(conversation: str, transcript: Transcript) -> list[Run]:
    runs = {
        number: Run(
            conversation=conversation,
            turn=number,
            started=turn.prompt.at,
            task=one_line(turn.prompt.text, 60),
            outcome=turn.result.outcome if turn.result else "unfinished",
            seconds=turn.result.at - turn.prompt.at if turn.result else 0,
            models=defaultdict(Tally),
            tools=defaultdict(Tally),
        )
        for number, turn in transcript.turns.items()
        if not turn.prompt.shell
    }
    for step in transcript.steps.values():
        if step.ended is None or not (run := runs.get(step.turn)):
            continue
        if isinstance(step, ModelStep):
            run.models[step.request.model].add(step)
        elif not step.by_user:
            run.tools[step.call.name].add(step)
        if run.outcome == "unfinished" and _is_timed(step):
            run.seconds = max(run.seconds, step.ended - run.started)
    return list(runs.values())


def _is_timed(step: ModelStep | ToolStep) -> bool:
    """A step that a crash left open is closed on resuming, perhaps days later."""
    return step.status not in ("cancelled", "unknown")


def summarise(runs: Sequence[Run]) -> Figures:
    """All the figures, as plain data. A `cost` is None unless every part of it is known."""
    totals = [_add([*run.models.values(), *run.tools.values()]) for run in runs]
    for run, total in zip(runs, totals, strict=True):
        total.seconds = run.seconds  # steps overlap, so their times do not add up to the run's
    days = _grouped((date.fromtimestamp(run.started).isoformat(), t) for run, t in zip(runs, totals, strict=True))
    return {
        **_figures(totals),
        "outcomes": dict(Counter(run.outcome for run in runs).most_common()),
        "days": days,
        "models": _busiest_first(_grouped(pair for run in runs for pair in run.models.items())),
        "tools": _busiest_first(_grouped(pair for run in runs for pair in run.tools.items())),
        "unusual": _unusual(runs, totals),
    }


def render(summary: Figures, scope: str) -> str:
    """A summary as tables with bars."""
    runs = summary["runs"]
    used = f"{short_number(summary['tokens'])} tokens ({short_number(summary['cached'])} cached)"
    blocks = [
        f"{bold(count(runs, 'run'))} {scope}\n"
        f"{count(summary['steps'], 'step')}, {_time(summary)}, {used}, cost {_cost(summary)}",
        table(
            ["Outcome", ">Runs", ">", ""],
            ([k, n, f"{n / runs:.0%}", bar(n, runs)] for k, n in summary["outcomes"].items()),
        ),
        _chart("Day", summary["days"], ["Runs", "Steps", "Failed", "Time", "Cost", "Tokens"], "tokens"),
        _chart("Model", summary["models"], ["Requests", "Failed", "Time", "Cost", "Tokens"], "tokens"),
        _chart("Tool", summary["tools"], ["Failed", "Denied", "Time", "Calls"], "steps"),
        _flagged(summary["unusual"]),
    ]
    return "\n\n".join(filter(None, blocks))


def _add(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(*map(astuple, tallies), strict=True)))


def _figures(tallies: Sequence[Tally]) -> Figures:
    total = _add(tallies)
    figures = {name: round(getattr(total, name), 6) for name in Tally.__struct_fields__}
    return {"runs": len(tallies), **figures, "cost": None if total.unpriced else figures["known_cost"]}


def _grouped(pairs: Iterable[tuple[str, Tally]]) -> dict[str, Figures]:
    groups = defaultdict(list)
    for name, tally in pairs:
        groups[name].append(tally)
    return {name: _figures(tallies) for name, tallies in groups.items()}


def _busiest_first(groups: dict[str, Figures]) -> dict[str, Figures]:
    return dict(sorted(groups.items(), key=lambda group: -group[1]["steps"]))


def _unusual(runs: Sequence[Run], totals: Sequence[Tally]) -> list[Figures]:
    """Runs past Tukey's outer fence and three times the median, the furthest out first."""
    if len(runs) < FEWEST_TO_COMPARE:
        return []
    usual, fences = {}, {}
    for name, floor in FLOORS.items():
        low, usual[name], high = quantiles([getattr(total, name) for total in totals], method="inclusive")
        fences[name] = max(high + 3 * (high - low), 3 * usual[name], floor)
    found = []
    for run, total in zip(runs, totals, strict=True):
        if over := {name: value for name, fence in fences.items() if (value := getattr(total, name)) > fence}:
            which = {"conversation": run.conversation, "turn": run.turn, "task": run.task}
            found.append(which | {"over": over, "usual": {name: usual[name] for name in over}})
    return sorted(found, key=lambda run: -max(value / fences[name] for name, value in run["over"].items()))


def _time(figures: Figures) -> str:
    seconds = figures["seconds"]
    return duration(seconds) if seconds < 3600 else f"{seconds / 3600:.1f}h"


def _cost(figures: Figures) -> str:
    if figures["cost"] is not None:
        return money(figures["cost"])
    return f"over {money(figures['known_cost'])}" if figures["known_cost"] else "unknown"


def _chart(subject: str, groups: dict[str, Figures], columns: list[str], measure: str) -> str:
    """A table that ends in a bar for `measure`."""
    most = max((figures[measure] for figures in groups.values()), default=0)
    rows = []
    for name, figures in groups.items():
        cells = {
            **dict.fromkeys(("Steps", "Requests", "Calls"), f"{figures['steps']:,}"),
            "Runs": f"{figures['runs']:,}",
            "Failed": f"{figures['failed'] / max(figures['steps'], 1):.1%}",
            "Denied": f"{figures['denied']:,}",
            "Time": _time(figures),
            "Cost": _cost(figures),
            "Tokens": short_number(figures["tokens"]),
        }
        rows.append([one_line(name, 40), *(cells[column] for column in columns), bar(figures[measure], most, 12)])
    return table([subject, *(f">{column}" for column in columns), ""], rows) if rows else ""


def _flagged(unusual: list[Figures]) -> str:
    lines = [bold("Far above the usual")]
    for run in unusual[:MOST_UNUSUAL]:
        over = (
            f"{short_number(n)} {name} (usual: {short_number(run['usual'][name])})" for name, n in run["over"].items()
        )
        lines += [f"{one_line(run['conversation'])} turn {run['turn']}  {run['task']}", f"  {', '.join(over)}"]
    if len(unusual) > MOST_UNUSUAL:
        lines.append(f"and {len(unusual) - MOST_UNUSUAL:,} more; --json lists them all")
    return "\n".join(lines) if unusual else ""
