"""The commands that read saved conversations: `sessions`, `show`, `export` and `stats`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from tui_agent.cli.options import AsJson

if TYPE_CHECKING:
    from tui_agent.core.events import Event

Id = Annotated[str, Argument(metavar="ID", help="An id, or its start.")]
LookIn = Annotated[Path, Option("-C", metavar="DIR", help="Look at this folder, not the current.", show_default=False)]
Everywhere = Annotated[bool, Option("--all", help="Those of every folder.")]

_FORMATS = {".md": "md", ".markdown": "md", ".html": "html", ".htm": "html"}

sessions = typer.Typer(rich_markup_mode=None)


@sessions.callback(invoke_without_command=True)
def _group(
    context: typer.Context, everywhere: Everywhere = False, as_json: AsJson = False, workspace: LookIn = Path()
) -> None:
    """List or delete saved conversations."""
    if context.invoked_subcommand is None:
        list_conversations(everywhere, as_json, workspace)
    elif everywhere or as_json or workspace != Path():
        context.fail(f"Put the options after `{context.invoked_subcommand}`.")


@sessions.command("list")
def list_conversations(everywhere: Everywhere = False, as_json: AsJson = False, workspace: LookIn = Path()) -> None:
    """List this folder's conversations, newest first."""
    import msgspec

    from tui_agent.cli.progress import say
    from tui_agent.reports import terminal
    from tui_agent.store.conversations import listings

    found = list(listings(None if everywhere else workspace.resolve()))
    if as_json:
        print(terminal.as_json(msgspec.to_builtins(found)))
    elif found:
        typer.echo(terminal.listing(found, everywhere))
    else:
        say("No saved conversations" + ("." if everywhere else " for this folder. --all lists every folder's."))


@sessions.command()
def delete(name: Id) -> None:
    """Delete a conversation for good. Its file changes can then no longer be undone."""
    from tui_agent.store import conversations

    if not name:
        raise typer.BadParameter("The id is empty.")
    path = conversations.find(name, Path.cwd())
    conversations.delete(path)
    print(f"Deleted {path.stem}.")


def show(
    name: Id = "latest",
    step: Annotated[int | None, Option(metavar="N", help="Print this step in full.")] = None,
    request: Annotated[int | None, Option(metavar="N", help="Print what this step sent to the model.")] = None,
    workspace: LookIn = Path(),
) -> None:
    """Print a conversation with its numbered steps."""
    from tui_agent.core.log.transcript import Transcript
    from tui_agent.reports import plain

    if step is not None and request is not None:
        raise typer.BadParameter("Give --step or --request, not both.")
    events = _events(name, workspace)
    if request is not None:
        print(plain.request(events, request))
    else:
        transcript = Transcript(events)
        typer.echo(plain.conversation(transcript) if step is None else plain.step(transcript, step))


def export(
    name: Id = "latest",
    form: Annotated[Literal["md", "html"] | None, Option("--format", help="By default, from FILE's ending.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")] = None,
    force: Annotated[bool, Option("--force", help="Replace FILE if it exists.")] = False,
    workspace: LookIn = Path(),
) -> None:
    """Write a conversation as Markdown, or as one HTML page."""
    import os

    from tui_agent.cli.progress import say
    from tui_agent.core.errors import AgentError
    from tui_agent.core.log.transcript import Transcript
    from tui_agent.reports.markdown import to_markdown
    from tui_agent.reports.page import to_html
    from tui_agent.workspace.files import write_bytes

    if not (chosen := form or (_FORMATS.get(output.suffix.lower()) if output else "md")):
        raise AgentError(f"The name {output} does not tell the format. End it in .md or .html, or add --format.")
    if output and os.path.lexists(output) and not force:
        raise AgentError(f"{output} exists. Choose another name, or add --force to replace it.")
    content = (to_html if chosen == "html" else to_markdown)(Transcript(_events(name, workspace))).encode()
    if not output:
        return typer.echo(content, nl=False)
    try:
        write_bytes(output, content)
    except OSError as error:
        raise AgentError(f"Cannot write {output}: {error.strerror}.") from None
    return say(f"Wrote {output}.")


def _events(name: str, workspace: Path) -> "list[Event]":
    from tui_agent.cli.progress import say
    from tui_agent.store import conversations

    events, damage = conversations.read(conversations.find(name, workspace.resolve()))
    if damage:
        say(damage, "warning")
    return events


def stats(
    days: Annotated[int, Option(min=1, max=36_500, metavar="N", help="How many days, today included.")] = 30,
    everywhere: Annotated[bool, Option("--all", help="Count the runs of every folder.")] = False,
    as_json: AsJson = False,
    workspace: Annotated[Path | None, Option("-C", metavar="DIR", help="Look at this folder, not the current.")] = None,
) -> None:
    """Sum up runs, failures, time, tokens and cost by day, model and tool."""
    from datetime import date, datetime, time, timedelta

    from tui_agent.cli.progress import say
    from tui_agent.core.text import count
    from tui_agent.reports import terminal
    from tui_agent.reports.stats import read_runs, render, summarise

    since = datetime.combine(date.today() - timedelta(days - 1), time()).timestamp()
    runs, damaged = read_runs(None if everywhere else (workspace or Path()).resolve(), since)
    if damaged:
        say(f"Skipped what could not be read in {count(len(damaged), 'file')} (first: {damaged[0]}).", "warning")
    scope = f"in {'any' if everywhere else 'this'} folder in the last {count(days, 'day')}"
    if as_json:
        print(terminal.as_json(summarise(runs)))
    elif runs:
        typer.echo(render(summarise(runs), scope))
    else:
        say(f"No runs {scope}. {'--days looks' if everywhere else '--all and --days look'} further.")
