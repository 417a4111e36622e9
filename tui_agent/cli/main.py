"""The commands. Each imports what it needs only when it runs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Context, Exit, Option
from typer.core import TyperGroup

from tui_agent import __version__
from tui_agent.cli.eval import evaluate
from tui_agent.cli.options import BaseUrl, Folder, ModelOption, Options, TrustOption, Yes, with_options
from tui_agent.cli.process import finish_imports
from tui_agent.cli.sessions import export, sessions, show, stats


class _Commands(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """A sentence in a command's place is a first message for the app."""
        return super().resolve_command(ctx, ["open", *args] if " " in args[0] else args)


cli = typer.Typer(
    cls=_Commands,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tui-agent {__version__}")
        raise Exit


VersionOption = Annotated[bool, Option("--version", is_eager=True, callback=_show_version, help="Show the version.")]


@cli.callback(invoke_without_command=True)
@with_options
def app(context: Context, options: Options, version: VersionOption = False) -> None:
    """The coding agent you can watch, check and take back. With no command, it opens the app."""
    if context.invoked_subcommand is None:
        from tui_agent.cli.launch import launch

        raise Exit(launch(options))
    if context.invoked_subcommand not in ("run", "open"):
        if options:
            context.fail(f"Put the options after `{context.invoked_subcommand}`.")
        finish_imports()


@cli.command()
@with_options
def run(
    context: Context,
    options: Options,
    task: Annotated[list[str], Argument(help="What to do. A - stands for standard input.")],
    as_json: Annotated[bool, Option("--json", help="Print each event as a line of JSON.")] = False,
    plan: Annotated[bool, Option("--plan", help="Plan first, then carry the plan out.")] = False,
    yes: Yes = False,
) -> None:
    """Do one task without the app. The answer goes to stdout, progress to stderr."""
    from tui_agent.cli.headless import read_task, run_headless

    if not (text := read_task(task)).strip():
        context.fail("The task is empty.")
    raise Exit(run_headless(text, options, as_json, plan, yes))


@cli.command("open", hidden=True)
@with_options
def open_with(context: Context, options: Options, task: str) -> None:
    """Open the app, and send a first message."""
    from tui_agent.cli.launch import launch

    raise Exit(launch(options, task=task))


@cli.command()
def demo() -> None:
    """Take a tour in a temporary folder, with a scripted model."""
    from tui_agent.cli.launch import launch_demo

    raise Exit(launch_demo())


@cli.command()
def undo(
    step: Annotated[int | None, Option(metavar="N", help="Take back only this step.")] = None,
    redo: Annotated[bool, Option("--redo", help="Return what was last taken back.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    resume: Annotated[str | None, Option("--resume", "-r", metavar="ID", help="In this conversation.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="PATH", help="Leave this file or folder as it is.")] = None,
    keep_marked: Annotated[bool, Option("--keep-marked", help="Leave the files that no command named.")] = False,
    include: Annotated[
        list[str] | None, Option(metavar="PATH", help="Take this back even if it is a last copy.")
    ] = None,
    workspace: Folder = None,
) -> None:
    """Take back the last turn's file changes in this folder."""
    from tui_agent.cli.undo import FileChoice, take_back

    choice = FileChoice(keep=keep or (), keep_marked=keep_marked, include=include or ())
    raise Exit(take_back((workspace or Path()).resolve(), resume, step, redo, yes, choice))


cli.add_typer(sessions, name="sessions")
cli.command()(show)
cli.command()(export)
cli.command()(stats)
cli.command("eval")(evaluate)


@cli.command()
def doctor(
    model: ModelOption = None,
    base_url: BaseUrl = None,
    workspace: Folder = None,
    trust: TrustOption = False,
    yes: Yes = False,
) -> None:
    """Check the set-up, and say how to fix what fails."""
    from tui_agent.cli.doctor import doctor

    raise Exit(doctor((workspace or Path()).resolve(), {"model": model, "base_url": base_url}, trust, yes))
