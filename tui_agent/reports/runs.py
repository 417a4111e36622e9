"""The figures of each saved turn, read without building its transcript."""

import json
from collections import defaultdict
from pathlib import Path

import msgspec
from msgspec import Raw, Struct, field

from tui_agent.core.events import FORMAT_VERSION
from tui_agent.core.model import Usage
from tui_agent.core.text import one_line
from tui_agent.store import conversations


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


class Run(Struct):
    """One turn, with its steps by model and by tool."""

    conversation: str
    turn: int
    started: float
    task: str
    outcome: str = "unfinished"
    seconds: float = 0
    models: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    tools: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))


class _Call(Struct):
    name: str


class _Reply(Struct):
    usage: Usage
    calls: list[_Call]


class _Line(Struct):
    """The few fields of any event that count. The rest, nearly all of a log, is skipped over and never built."""

    type: str
    at: float
    version: int = 0
    step: int = 0
    steps: list[int] | int = 0
    turn: int = 0
    model: str = ""
    status: str = ""
    outcome: str = ""
    reply: _Reply | None = None
    usage: Usage = Usage()
    text: Raw = Raw(b'""')


_DECODER = msgspec.json.Decoder(_Line)


def read_runs(root: Path | None, since: float) -> tuple[list[Run], list[Path]]:
    """The runs since a time in one workspace, or in all, oldest first; and the files that are damaged."""
    copies: defaultdict[tuple[float, int], list[tuple[bool, float, float, Run]]] = defaultdict(list)
    damaged = []
    for path in conversations.paths(root):
        try:
            if path.stat().st_mtime < since:
                break
            lines, whole = _read(path)
        except OSError:
            lines, whole = [], False
        if not whole:
            damaged.append(path)
        for run in _fold(path.stem, lines):
            copies[run.started, run.turn].append((run.outcome != "unfinished", run.seconds, -lines[0].at, run))
    # A fork repeats its original's turns, times and all. The copy that got furthest counts, and then the oldest.
    runs = (max(found, key=lambda copy: copy[:3])[3] for _, found in sorted(copies.items()))
    return [run for run in runs if run.started >= since and (run.models or not run.task.startswith("!"))], damaged


def _read(path: Path) -> tuple[list[_Line], bool]:
    """A log's lines, and whether that is all of them."""
    data = path.read_bytes()
    try:
        lines, whole = _DECODER.decode_lines(data), True
    except (ValueError, RecursionError):
        found = [_decode(line) for line in data.split(b"\n") if line.strip()]
        lines, whole = [line for line in found if line], all(found)
    if not lines or lines[0].type != "conversation" or lines[0].version > FORMAT_VERSION:
        return [], False
    return lines, whole


def _decode(line: bytes) -> _Line | None:
    try:
        try:
            return _DECODER.decode(line)
        except msgspec.DecodeError:  # it may only hold a lone surrogate, which json takes
            return _DECODER.decode(json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def _fold(conversation: str, lines: list[_Line]) -> list[Run]:
    runs: list[Run] = []
    tallies: dict[int, Tally] = {}
    began: dict[int, float] = {}
    for line in lines:
        if line.type == "user" and line.turn:
            runs.append(Run(conversation, line.turn, line.at, one_line(str(msgspec.json.decode(line.text)), 60)))
        elif not runs:
            continue
        run = runs[-1]
        match line.type:
            case "request":
                tallies[line.step], began[line.step] = run.models[line.model], line.at
            case "tool_call" | "approval":  # the later one counts, so that waiting for the user does not
                began[line.step] = line.at
            case "reply" | "request_failed" | "tool_result" if tally := tallies.pop(line.step, None):
                # A step that a crash left open is closed on resuming, perhaps days later.
                if line.status not in ("cancelled", "unknown"):
                    tally.seconds += line.at - began.get(line.step, line.at)
                    if run.outcome == "unfinished":
                        run.seconds = line.at - run.started
                _count(tally, line)
                if line.reply and isinstance(line.steps, list):
                    tallies.update(zip(line.steps, (run.tools[call.name] for call in line.reply.calls), strict=False))
            case "retry" if tally := tallies.get(line.step):
                _spend(tally, line.usage)
            case "result":
                run.outcome, run.seconds = line.outcome, line.at - run.started
    return runs


def _count(tally: Tally, line: _Line) -> None:
    tally.steps += 1
    tally.failed += line.status == "failed"
    tally.denied += line.status == "denied"
    _spend(tally, line.reply.usage if line.reply else line.usage)


def _spend(tally: Tally, usage: Usage) -> None:
    tally.tokens += usage.tokens
    tally.cached += usage.cached
    tally.known_cost += usage.cost or 0
    if usage.tokens and usage.cost is None:
        tally.unpriced += 1
