"""A conversation as one HTML page, with no script and nothing to load."""

import tomllib
from html import escape
from pathlib import Path

from markdown_it import MarkdownIt

from tui_agent.core.log.transcript import ToolStep, Transcript
from tui_agent.core.text import visible
from tui_agent.reports import outline
from tui_agent.reports.labels import TONES
from tui_agent.reports.outline import OutlineItem, OutlinePart, OutlineRow
from tui_agent.reports.tables import keep_cells

_HERE = Path(__file__).parent
_COLOURS = ("background", "text", "primary", "accent", "success", "warning", "error")
_DIFF_LINES = {"+": "added", "-": "removed", "@": "hunk"}
# Without these rules, a link or an image stays the text that the model wrote.
_MARKDOWN = MarkdownIt("js-default").disable(["image", "link", "autolink", "reference"]).use(keep_cells)

_PAGE = """<!doctype html>
<html>
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
:root {{ {light} }}
@media screen and (prefers-color-scheme: dark) {{ :root {{ {dark} }} }}
{style}</style>
</head>
<body>
<header><p class="label">tui-agent</p><h1>{title}</h1><ul>{facts}</ul></header>
{turns}
</body>
</html>
"""


def to_html(transcript: Transcript) -> str:
    """Each turn's chat, diffs and receipt beside its timeline, whose rows open to show the whole step."""
    return _PAGE.format(
        title=escape(outline.title(transcript)),
        light=_palette("light"),
        dark=_palette("dark"),
        style=(_HERE / "page.css").read_text("utf-8"),
        facts="".join(_tag("li", fact) for fact in outline.facts(transcript)),
        turns="\n".join(_turn(heading, items) for heading, items in outline.turns(transcript).items()),
    )


def _palette(theme: str) -> str:
    # The themes are inside the package once it is installed, and beside it in a checkout.
    path = next(path for folder in _HERE.parents if (path := folder / "themes" / f"{theme}.toml").is_file())
    colours = tomllib.loads(path.read_text("utf-8"))
    return f"color-scheme: {theme}; " + " ".join(f"--{name}: {colours[name]};" for name in _COLOURS)


def _turn(heading: str, items: list[OutlineItem]) -> str:
    rows = outline.rows(items)
    start = min((row.step.started for row in rows), default=0)
    end = max((row.step.ended or row.step.started for row in rows), default=0)
    chat = "\n".join(filter(None, map(_said, items)))
    timeline = "\n".join(_row(row, start, max(end - start, 1e-3)) for row in rows)
    return (
        f'<section class="turn">{_tag("h2", heading, "label")}\n'
        f'<div class="chat">{chat}</div>\n<div class="timeline">{timeline}</div></section>'
    )


def _said(item: OutlineItem) -> str:
    if isinstance(item, OutlinePart):
        return _part(item)
    if not isinstance(item, OutlineRow):
        lines = (_tag("dt", label) + _tag("dd", text, level) for label, text, level in item.lines)
        return f'<dl class="receipt">{"".join(lines)}</dl>'
    if isinstance(item.step, ToolStep) and not item.depth:
        return f'<a class="call" href="#step-{item.step.number}">{_what(item)}</a>'
    return ""


def _row(row: OutlineRow, start: float, span: float) -> str:
    step = row.step
    left, width = (step.started - start) / span, 0 if step.open else step.seconds / span
    tone = TONES[step.status] if isinstance(step, ToolStep) else "primary"
    bar = f'<span class="track"><i class="{tone}" style="left: {left:.1%}; width: {width:.1%}"></i></span>'
    return (
        f'<details id="step-{step.number}" class="depth-{row.depth:d}"><summary>'
        f'{_tag("span", str(step.number), "number")}<span class="what">{_what(row)}'
        f"{_tag('small', row.approval) if row.approval else ''}</span>{bar}{_tag('span', row.took, 'number')}"
        f"</summary>{''.join(map(_part, outline.details(step)))}</details>"
    )


def _what(row: OutlineRow) -> str:
    glyph = _tag("span", row.glyph, TONES[row.step.status])
    return " ".join([glyph, _tag("b", row.name), escape(row.target), _tag("span", row.outcome, "muted")])


def _part(part: OutlinePart) -> str:
    if part.kind == "prose":
        return f'<div class="prose">{visible(_MARKDOWN.render(part.text))}</div>'  # an entity can spell any code
    if part.title == "You":
        return _tag("p", part.text, "you")
    body = _diff(part.text) if part.kind == "diff" else escape(part.text)
    return f"<figure>{_tag('figcaption', part.title, 'label')}<pre>{body}</pre></figure>"


def _diff(text: str) -> str:
    lines = enumerate(text.split("\n"))
    return "".join(_tag("div", line, "muted" if n < 2 else _DIFF_LINES.get(line[:1], "")) for n, line in lines)


def _tag(name: str, text: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{escape(text)}</{name}>"
