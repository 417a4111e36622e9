"""Line diffs. `difflib` takes quadratic time on large files, so lines are matched by the patience method."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tui_agent.core.text import shown

CONTEXT = 3

_Change = tuple[int, int, int, int]
"""The start and end of some old lines, then of the new lines that take their place."""


class UnifiedDiff(NamedTuple):
    """A unified diff and its size."""

    text: str = ""
    hunks: int = 0
    added: int = 0
    removed: int = 0


def compare(before: str | None, after: str | None, label: str) -> UnifiedDiff:
    """The diff of two texts, empty if nothing changed. None is an absent file."""
    if before == after:
        return UnifiedDiff()
    old, new = split_lines(before or ""), split_lines(after or "")
    hunks = _hunks(old, new)
    lines = [f"--- {_name('a', label, before)}\n+++ {_name('b', label, after)}\n"]
    for hunk in hunks:
        lines += _render(hunk, old, new)
    return UnifiedDiff("".join(lines), len(hunks), *_counts([change for hunk in hunks for change in hunk]))


def unified(before: str | None, after: str | None, label: str) -> str:
    return compare(before, after, label).text


def line_counts(before: str, after: str) -> tuple[int, int]:
    """How many lines were added, and how many removed."""
    return _counts(list(changes(split_lines(before), split_lines(after))))


def _counts(found: list[_Change]) -> tuple[int, int]:
    return sum(end - start for _, _, start, end in found), sum(end - start for start, end, _, _ in found)


def keep_hunks(before: str, after: str, kept: Collection[int]) -> str:
    """`before` with only those hunks of the unified diff applied. The first is number 0."""
    old, new = split_lines(before), split_lines(after)
    lines, position = [], 0
    for number, hunk in enumerate(_hunks(old, new)):
        if number not in kept:
            continue
        for start, end, new_start, new_end in hunk:
            lines += old[position:start] + new[new_start:new_end]
            position = end
    return "".join(lines + old[position:])


def split_lines(text: str) -> list[str]:
    r"""Lines with their endings. Only `\n` ends a line."""
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


def _name(side: str, label: str, text: str | None) -> str:
    name = shown(label)
    return "/dev/null" if text is None else name if name.startswith("/") else f"{side}/{name}"


def _render(hunk: list[_Change], old: list[str], new: list[str]) -> list[str]:
    (start, _, new_start, _), (_, end, _, new_end) = hunk[0], hunk[-1]
    lead, trail = min(CONTEXT, start), min(CONTEXT, len(old) - end)
    lines = [f"@@ -{_range(start - lead, end + trail)} +{_range(new_start - lead, new_end + trail)} @@\n"]
    position = start - lead
    for start, end, new_start, new_end in hunk:
        lines += [" " + line for line in old[position:start]]
        lines += ["-" + line for line in old[start:end]]
        lines += ["+" + line for line in new[new_start:new_end]]
        position = end
    lines += [" " + line for line in old[position : position + trail]]
    return [line if line[-1] == "\n" else line + "\n\\ No newline at end of file\n" for line in lines]


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _hunks(old: list[str], new: list[str]) -> list[list[_Change]]:
    hunks: list[list[_Change]] = []
    for change in changes(old, new):
        if hunks and change[0] - hunks[-1][-1][1] <= 2 * CONTEXT:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    return hunks


def changes(old: list[str], new: list[str], span: _Change | None = None, depth: int = 8) -> Iterator[_Change]:
    """The changes within `span`, in order. `depth` keeps the time near linear, at worst by showing more as changed."""
    start, end, new_start, new_end = span or (0, len(old), 0, len(new))
    while start < end and new_start < new_end and old[start] == new[new_start]:
        start, new_start = start + 1, new_start + 1
    while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
        end, new_end = end - 1, new_end - 1
    anchors = _anchors(old[start:end], new[new_start:new_end]) if depth else []
    if not anchors:
        if start < end or new_start < new_end:
            yield start, end, new_start, new_end
        return
    i = j = 0
    for next_i, next_j in [*anchors, (end - start, new_end - new_start)]:
        if i < next_i or j < next_j:
            yield from changes(old, new, (start + i, start + next_i, new_start + j, new_start + next_j), depth - 1)
        i, j = next_i + 1, next_j + 1


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Positions of lines to hold still. Each line's nth copy pairs with its nth copy, if it is a fit line to pair."""
    shared = set(old).intersection(new)
    if not shared:
        return []
    before, after = Counter(old), Counter(new)
    balanced = {line for line in shared if before[line] == after[line]}
    fit = {line for line in balanced if before[line] == 1} or balanced or shared
    places = defaultdict(list)
    for j in reversed(range(len(new))):
        if new[j] in fit:
            places[new[j]].append(j)
    return _longest_rising([(i, places[line].pop()) for i, line in enumerate(old) if places.get(line)])


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs whose second numbers rise."""
    tops: list[int] = []
    ranks = []
    for _, j in pairs:
        rank = bisect_left(tops, j)
        tops[rank : rank + 1] = [j]
        ranks.append(rank)
    chosen: list[tuple[int, int]] = []
    for pair, rank in zip(reversed(pairs), reversed(ranks), strict=True):
        if rank == len(tops) - len(chosen) - 1:
            chosen.append(pair)
    return chosen[::-1]
