"""Unified diffs with line numbers, highlighted syntax and emphasised words."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import accumulate, groupby

from msgspec import Struct

from tui_agent.tui.render.code import exact, highlighted, preload
from tui_agent.tui.render.lazy_lines import LineRun, pieces
from tui_agent.tui.render.lines import LONGEST_WRAPPED, Line, Ranges, Spans, restyle

_FILE = re.compile(r"--- (.*)\n\+\+\+ (.*)(?=\n@@ -)")
_RANGES = re.compile(r"\n@@ -(\d{1,12})(?:,(\d{1,12}))? \+(\d{1,12})(?:,(\d{1,12}))? @@(?=\n[ +-])")
_NOT_BODY = re.compile(r"\n(?![ +\\-])")
_WORD = re.compile(r"\w+|[ \t]+|.", re.DOTALL)
_TABS = re.compile(r"\t+")
_KINDS = {"+": "added", "-": "removed"}
_LONGEST_WHOLE, _KEPT = 10_000, 150


class Hunk(Struct):
    """One `@@` section or a piece of one: where it starts on each side, and its lines with their signs."""

    path: str
    title: str
    old: int
    new: int
    body: str


class HunkTitle(Line):
    """The line that opens a hunk."""


def diff_runs(unified: str, dropped: Collection[int] = (), current: int | None = None) -> Iterator[LineRun]:
    """Every line of a diff, with an anchor at each hunk. Whatever is not part of a hunk shows as it is."""
    ranges, number = _RANGES.findall(unified), 0
    ends = (max(int(old) + int(olds or 1), int(new) + int(news or 1)) - 1 for old, olds, new, news in ranges)
    digits = len(str(max(ends, default=0)))
    for item in _parse(unified):
        if isinstance(item, str):
            yield LineRun.of(Line(((item, "muted"),)))
            continue
        edge: Spans = () if current is None else (("▌" if number == current else " ", "primary"),)
        title: Spans = ((item.title, "primary bold" if number == current else "bold"),)
        if len(ranges) > 1:
            title += ((f"  hunk {number + 1} of {len(ranges)}", "faint"),)
        if number in dropped:
            title += (("  dropped", "warning bold"),)
        yield LineRun.of(HunkTitle(exact(title), edge), anchor=True)
        preload(item.path)  # one at a time between keys, or a view of many languages would compile all in one frame
        for piece in _pieces(item):
            yield LineRun(piece.body.count("\n") + 1, partial(_hunk_lines, piece, digits, edge, number in dropped))
        number += 1


def _parse(unified: str) -> Iterator[Hunk | str]:
    start, path, title = 0, "", ""
    while start < len(unified):
        if match := _FILE.match(unified, start):
            (path, title), start = _name(match[1], match[2]), match.end() + 1
        if match := _RANGES.match(unified, start - 1):
            end = _body_end(unified, match.end(), int(match[2] or 1))
            yield Hunk(path, title, int(match[1]), int(match[3]), unified[match.end() + 1 : end])
        else:
            end = newline if (newline := unified.find("\n", start)) >= 0 else len(unified)
            yield unified[start:end]
        start = end + 1


def _body_end(unified: str, start: int, old_lines: int) -> int:
    end = other.start() if (other := _NOT_BODY.search(unified, start)) else len(unified)
    if unified.startswith("\n+++ ", unified.rfind("\n", start, end)):
        # Counting is the only way to tell a removed `-- comment` from the next file's header.
        for _ in range(unified.count("\n ", start, end) + unified.count("\n-", start, end) - old_lines):
            end = unified.rindex("\n-", start, end)
    return end


def _pieces(hunk: Hunk) -> Iterator[Hunk]:
    """Cut before unchanged lines where possible, so that a changed line stays with the one that it replaces."""
    old, new, previous = hunk.old, hunk.new, ""
    for _, body in pieces(hunk.body, "\n "):
        signs = [line[:1] for line in previous.split("\n")]
        old, new = old + signs.count(" ") + signs.count("-"), new + signs.count(" ") + signs.count("+")
        yield Hunk(hunk.path, hunk.title, old, new, body)
        previous = body


def _name(old: str, new: str) -> tuple[str, str]:
    """The file's path, and a title for its hunks."""
    old, new = old.removeprefix("a/"), new.removeprefix("b/")
    if old == "/dev/null":
        return new, f"{new} (new)"
    if new == "/dev/null":
        return old, f"{old} (deleted)"
    return new, new if old == new else f"{old} → {new}"


def _hunk_lines(hunk: Hunk, digits: int, edge: Spans, dropped: bool) -> list[Line]:
    whole = hunk.body.split("\n")
    body, notes = _abridged(whole)
    before, after = (
        enumerate(highlighted([line[1:] for line in body if line[0] in signs], hunk.path), start)
        for signs, start in ((" -", hunk.old), (" +", hunk.new))
    )
    partners, lines = _partners(body), []
    margin = (*edge, (" " * (digits + 2), ""))
    hang = (*margin, ("↪ ", "faint"))
    for index, line in enumerate(body):
        sign, text = line[0], line[1:]
        if sign == "\\":
            lines.append(Line(((line, "warning"),), margin))
            continue
        if sign != "+":
            number, spans = next(before)
        if sign != "-":
            number, spans = next(after)
        kind = "" if dropped else _KINDS.get(sign, "")
        gutter = (*edge, (f" {number:>{digits}} ", kind or "faint"), (f"{sign} ", kind or "faint"))
        if dropped:
            lines.append(Line(exact(((text, "faint"),)), gutter, hang, source=whole[index][1:]))
        else:
            styled = partial(_changed, spans, text, partners.get(index), kind, notes.get(index, ()))
            lines.append(Line(styled, gutter, hang, kind and f"{kind}_line", whole[index][1:]))
    return lines


def _abridged(whole: list[str]) -> tuple[list[str], dict[int, Ranges]]:
    """Very long lines with a note for the middle of each unchanged end, or the change could not be found."""
    long = {index: line for index, line in enumerate(whole) if len(line) > _LONGEST_WHOLE}
    body, notes, partners = whole.copy(), dict[int, Ranges](), _partners(whole) if long else {}
    for index, line in long.items():
        text, notes[index] = _abridge(line[1:], line[1:] if line[0] == " " else partners.get(index, ""))
        body[index] = line[0] + text
    return body, notes


def _abridge(text: str, other: str) -> tuple[str, Ranges]:
    head = _shared(text, other)
    tail = len(text) - _shared(text[head:][::-1], other[head:][::-1])
    short, position, notes = "", 0, []
    for start, end in (_KEPT, head - _KEPT), (tail + _KEPT, len(text) - _KEPT):
        if end - start > _KEPT:
            note = f" ⟨{end - start:,} unchanged characters⟩ "
            short, position = short + text[position:start] + note, end
            notes.append((len(short) - len(note), len(short)))
    return short + text[position:], notes


def _partners(body: list[str]) -> dict[int, str]:
    """For each changed line, the text that it replaces or that replaces it."""
    partners: dict[int, str] = {}
    removed: list[int] = []
    for sign, run in groupby((n for n, line in enumerate(body) if line[:1] != "\\"), lambda n: body[n][:1]):
        if sign == "+":
            for old, new in zip(removed, run, strict=False):
                partners[old], partners[new] = body[new][1:], body[old][1:]
        removed = list(run) if sign == "-" else []
    return partners


def _changed(highlight: Callable[[], Spans], text: str, partner: str | None, kind: str, notes: Ranges) -> Spans:
    spans = restyle(highlight(), notes, "accent bold")
    if not kind or len(text) > LONGEST_WRAPPED:
        return exact(spans)
    words = [] if partner is None else _differences(text, partner)
    blanks = [(len(text.rstrip(" \t\r")), len(text)), *(match.span() for match in _TABS.finditer(text))]
    blanks += [(start, end) for start, end in words if text[start:end].isspace()]
    return exact(restyle(restyle(spans, blanks, "muted blank"), words, f"text {kind}_word"))


def _differences(text: str, other: str) -> list[tuple[int, int]]:
    """The ranges of `text` that differ from `other`, or none if the two have little in common."""
    ours, theirs = _WORD.findall(text), _WORD.findall(other)
    offsets = [0, *accumulate(map(len, ours))]
    head = _shared(ours, theirs)
    tail = _shared(ours[head:][::-1], theirs[head:][::-1])
    ours, theirs = ours[head : len(ours) - tail], theirs[head : len(theirs) - tail]
    changes = [(0, len(ours))]
    if len(ours) * len(theirs) < 10_000:
        opcodes = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
        changes = [(start, end) for tag, start, end, _, _ in opcodes if tag != "equal"]
    ranges = [(offsets[head + start], offsets[head + end]) for start, end in changes if start < end]
    changed = sum(len(text[start:end].strip()) for start, end in ranges)
    return ranges if changed <= 0.7 * len(text.strip()) else []


def _shared(ours: Sequence[str], theirs: Sequence[str]) -> int:
    """The length of their common start."""
    low, high = 0, min(len(ours), len(theirs))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if ours[low:middle] == theirs[low:middle] else (low, middle - 1)
    return low
