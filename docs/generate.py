"""Rewrite the manual's reference tables from the code: `python docs/generate.py`."""

import json
import re
from pathlib import Path

import msgspec
import typer

from tui_agent.cli.main import cli
from tui_agent.config import settings as config
from tui_agent.core import events
from tui_agent.tui.flows.commands import COMMANDS
from tui_agent.tui.keymap import KEYS

DOCS = Path(__file__).parent


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def settings(struct, prefix=""):
    for field in msgspec.structs.fields(struct):
        if notes := [meta.description for meta in getattr(field.type, "__metadata__", ()) if meta.description]:
            unset = field.default in (msgspec.NODEFAULT, None, "", ())
            yield f"`{prefix}{field.name}`", "" if unset else f"`{json.dumps(field.default)}`", notes[-1]


def tables():
    run = typer.main.get_command(cli).commands["run"]
    parts = {
        "": config.Settings,
        "sandbox.": config.SandboxSettings,
        "providers.NAME.": config.ProviderSettings,
        "prices.MODEL.": config.Price,
    }
    return {
        "keys": table(
            ["Key", "Where", "Action", "Id"],
            [(f"`{key.keys}`", key.place, key.description, f"`{name}`") for name, key in KEYS.items()],
        ),
        "commands": table(["Command", "Action"], [(f"`/{name}`", c.description) for name, c in COMMANDS.items()]),
        "options": table(
            ["Option", "Meaning"],
            [
                (f"`{', '.join(p.opts)} {p.metavar or ''}".strip() + "`", p.help)
                for p in run.params
                if p.opts[0][0] == "-"
            ],
        ),
        "settings": table(
            ["Key", "Default", "Meaning"], [row for prefix, struct in parts.items() for row in settings(struct, prefix)]
        ),
        "events": table(
            ["`type`", "Fields", "Meaning"],
            [
                (
                    f"`{kind.__struct_config__.tag}`",
                    " ".join(f"`{name}`" for name in kind.__annotations__),
                    kind.__doc__,
                )
                for kind in events.SavedEvent.__args__
            ],
        ),
    }


def pages():
    """Each page with its tables as they should be."""
    made = tables()
    for path in DOCS.glob("*.md"):
        marked = r"<!-- (\w+) -->\n.*?<!-- end -->"
        yield (
            path,
            re.sub(
                marked, lambda m: f"<!-- {m[1]} -->\n{made[m[1]]}\n<!-- end -->", path.read_text("utf-8"), flags=re.S
            ),
        )


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text, "utf-8")
