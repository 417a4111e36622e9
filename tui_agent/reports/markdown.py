"""A conversation as Markdown, in which outside text can neither load anything nor break out of its block."""

import re

from markdown_it import MarkdownIt

from tui_agent.core.log.transcript import ToolStep, Transcript
from tui_agent.reports import outline
from tui_agent.reports.outline import OutlineItem, OutlinePart, OutlineRow

# The start of a tag, an image, a link's definition, or a link to anything but a web page.
_ACTIVE = re.compile(r"<[A-Za-z/!?]|!\[|\]:|\]\((?!https?://)")
# A table's bars can split a code span, so what counts as code depends on the viewer.
_VIEWERS = MarkdownIt(), MarkdownIt().enable("table")


def to_markdown(transcript: Transcript) -> str:
    """The chat with its diffs and receipts, then each turn's timeline and its tools' results."""
    blocks = [f"# {_escaped(outline.title(transcript))}", _escaped(" · ".join(outline.facts(transcript)))]
    for heading, items in outline.turns(transcript).items():
        blocks += [f"## {heading}", *filter(None, map(_said, items))]
        if rows := outline.rows(items):
            header = "| Step | What | Outcome | Approval | Time |\n|--:|---|---|---|--:|"
            blocks += ["### Timeline", "\n".join([header, *map(_row, rows)])]
        for row in rows:
            if isinstance(row.step, ToolStep):
                blocks.append(f"#### Step {row.step.number}: {_escaped(row.name)}")
                blocks += (_part(part) for part in outline.details(row.step) if part.kind != "diff")
    return "\n\n".join(blocks) + "\n"


def _said(item: OutlineItem) -> str:
    if isinstance(item, OutlineRow):
        return f"Step {item.step.number}: {_what(item)}" if isinstance(item.step, ToolStep) and not item.depth else ""
    if isinstance(item, OutlinePart):
        return _part(item)
    return "\n".join(f"- *{label or '…'}* {_escaped(text)}" for label, text, _ in item.lines)


def _row(row: OutlineRow) -> str:
    cells = row.step.number, "↳ " * row.depth + _what(row), _escaped(row.outcome), _escaped(row.approval), row.took
    return f"| {' | '.join(map(str, cells))} |"


def _what(row: OutlineRow) -> str:
    return _escaped(f"{row.glyph} {row.name} {row.target}".strip())


def _part(part: OutlinePart) -> str:
    # A quote ends whatever its text leaves open, such as a fence.
    quoted = "\n".join(f"> {line}".rstrip() for line in part.text.split("\n"))
    if part.kind == "prose" and _inert(quoted):
        body = quoted
    elif part.title == "You" and "\n" not in part.text:
        body = f"> {_escaped(part.text.strip())}"
    else:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", part.text))])
        body = f"{fence}{'diff' if part.kind == 'diff' else 'text'}\n{part.text}\n{fence}"
    return f"**{part.title}**\n\n{body}"


def _inert(markdown: str) -> bool:
    """Whether all that a viewer could act on stands inside code."""
    active = len(_ACTIVE.findall(markdown))
    return not active or all(_active_in_code(viewer, markdown) == active for viewer in _VIEWERS)


def _active_in_code(viewer: MarkdownIt, markdown: str) -> int:
    tokens = (token for block in viewer.parse(markdown) for token in block.children or [block])
    return sum(len(_ACTIVE.findall(token.content)) for token in tokens if token.tag == "code")


def _escaped(line: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=\d)[.)](?= )", r"\\\g<0>", line)
