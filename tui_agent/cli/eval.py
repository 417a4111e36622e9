"""`tui-agent eval`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tui_agent.cli.options import AsJson, Yes


def evaluate(
    suite: Annotated[Path | None, Argument(metavar="SUITE", help="A TOML file or a folder; ours by default.")] = None,
    models: Annotated[list[str] | None, Option("--model", "-m", metavar="NAME", help="Repeat it to compare.")] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="A server that gets the names as typed.")] = None,
    repeat: Annotated[int, Option(min=1, max=1000, metavar="N", help="Attempts at each scenario.")] = 1,
    jobs: Annotated[int, Option(min=1, max=64, metavar="N", help="Attempts at once.")] = 4,
    only: Annotated[list[str] | None, Option(metavar="NAME", help="Only these scenarios; * is a wildcard.")] = None,
    max_steps: Annotated[int, Option(min=1, metavar="N", help="Model requests in an attempt.")] = 30,
    min_success: Annotated[float, Option(metavar="SHARE", help="Exit with 3 below this share, such as 0.8.")] = 0,
    as_json: AsJson = False,
    yes: Yes = False,
) -> None:
    """Score one or more models on a suite of tasks."""
    from tui_agent.evals import scores
    from tui_agent.evals.evaluation import Evaluation
    from tui_agent.evals.suite import SHIPPED, load, select
    from tui_agent.evals.terminal import run_suite
    from tui_agent.reports import terminal

    if not 0 <= min_success <= 1:
        raise typer.BadParameter("Give a share from 0 to 1, such as 0.8.", param_hint="--min-success")
    evaluation = Evaluation(select(load(suite or SHIPPED), only or []), repeat, jobs, max_steps)
    signal = run_suite(evaluation, models or [""], base_url, yes)
    results = scores.score(evaluation.attempts)
    if as_json:
        print(terminal.as_json({"models": results}))
    elif results:
        typer.echo(scores.render(results))
    if signal:
        raise typer.Exit(128 + signal)
    if any(result["errors"] for result in results):
        raise typer.Exit(1)
    if any(result["success"] < min_success for result in results):
        raise typer.Exit(3)
