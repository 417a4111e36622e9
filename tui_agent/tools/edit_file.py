"""The edit_file tool."""

import asyncio
import re
from collections import Counter

from tui_agent.core.action import Action
from tui_agent.core.errors import ToolError
from tui_agent.core.text import clip, count
from tui_agent.core.tool import tool
from tui_agent.tools._reading import not_found, plain_marks
from tui_agent.tools._writing import Original, write_action
from tui_agent.tools.read_file import numbered
from tui_agent.workspace.files import EDIT_LIMIT
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.text import splice

MAX_REPLACEMENTS = 100_000

_NEAREST_LIMIT = 3000


@tool.prepare(kind="edit")
async def edit_file(
    workspace: Workspace, path: str, old_string: str, new_string: str, replace_all: bool = False
) -> Action:
    """Replace text in a file. Copy old_string exactly, with its whitespace and without line numbers. It must occur
    just once unless replace_all is set."""
    old, new = old_string.replace("\r\n", "\n"), new_string.replace("\r\n", "\n")
    if old == new:
        raise ToolError("old_string and new_string are the same, so there is nothing to change.")

    async def rewrite(original: Original) -> str:
        return await asyncio.to_thread(_rewrite, workspace, old, new, replace_all, original)

    return await write_action(workspace, path, rewrite, whole=False)


def _rewrite(workspace: Workspace, old: str, new: str, replace_all: bool, original: Original) -> str:
    view = original.file.view
    if not old and (view or original.data is None):
        raise ToolError("old_string is empty. To insert, quote the text beside the place; to create, use write_file.")
    if original.data is None:
        raise not_found(workspace, original.permission)
    starts = _find(view, old, overlapping=not replace_all)
    if not starts:
        starts = _find(plain_marks(view), plain_marks(old), overlapping=True)
        if len(starts) != 1:
            raise ToolError(f"old_string is not in {original.label}. {_advice(view, old, new)}")
    if len(starts) > 1 and not replace_all:
        lines = ", ".join(dict.fromkeys(str(view.count("\n", 0, start) + 1) for start in starts[:10]))
        raise ToolError(
            f"old_string occurs {max(view.count(old), 2)} times (lines {lines}{', …' if len(starts) > 10 else ''}). "
            "Add text from around the one that you mean, or set replace_all."
        )
    if len(starts) > MAX_REPLACEMENTS or len(starts) * len(new) > EDIT_LIMIT:
        raise ToolError(f"One edit may make {MAX_REPLACEMENTS:,} replacements, of {EDIT_LIMIT:,} characters in all.")
    return splice(original.file, starts, old, new)


def _find(view: str, old: str, overlapping: bool) -> list[int]:
    """Where `old` starts. Overlapping copies are sought only to show that it is ambiguous, so a few will do."""
    step, most = (1, 10) if overlapping else (max(len(old), 1), MAX_REPLACEMENTS)
    starts: list[int] = []
    start = view.find(old)
    while start >= 0 and len(starts) <= most:
        starts.append(start)
        start = view.find(old, start + step)
    return starts


def _advice(view: str, old: str, new: str) -> str:
    """How to mend an `old` that is not there."""
    if "[redacted" in old:
        return "A credential there is hidden from you. Replace only the text before or after it."
    bare = re.sub(r"(?m)^\d+\|", "", old)
    if bare.strip() and bare in view:
        return "Leave out the line numbers and `|`."
    lines, wanted = view.split("\n"), old.strip("\n").split("\n")
    first = _nearest(lines, wanted)
    if first is None:
        return "Nothing like it is there. Read the file again."
    block = lines[first : first + len(wanted)]
    done = "new_string is there, so the edit may be done already. " if len(new) > 20 and new in view else ""
    nearest = clip("\n".join(numbered(block, first + 1)), _NEAREST_LIMIT, "read the file")
    return f"{done}{_whitespace_difference(block, wanted, first + 1)}The nearest text is:\n{nearest}"


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """Where the block most like `wanted` starts: by its lines less their whitespace, or failing that by its words."""
    places = {key: index for index, line in enumerate(wanted) if (key := "".join(line.split()))}
    votes: Counter[int] = Counter()
    for index, line in enumerate(lines):
        if (key := "".join(line.split())) in places:
            votes[index - places[key]] += len(key)
    if not votes:
        longest = max(wanted, key=len)
        words, place = set(re.findall(r"\w+", longest)), wanted.index(longest)
        for index, line in enumerate(lines):
            if shared := words.intersection(re.findall(r"\w+", line)):
                votes[index - place] = sum(map(len, shared))
    return max(votes.most_common(1)[0][0], 0) if votes else None


def _whitespace_difference(block: list[str], wanted: list[str], first: int) -> str:
    for number, (line, sent) in enumerate(zip(block, wanted, strict=False), first):
        if sent != line and line.split() == sent.split():
            gaps = zip(re.split(r"\S+", line), re.split(r"\S+", sent), strict=True)
            has, given = next((ours, theirs) for ours, theirs in gaps if ours != theirs)
            return f"Whitespace differs: line {number} has {_spell(has)} where you sent {_spell(given)}. "
    return ""


def _spell(gap: str) -> str:
    names = {" ": "space", "\t": "tab"}
    return " and ".join(count(n, names.get(mark, f"U+{ord(mark):04X}")) for mark, n in Counter(gap).items()) or "none"
