"""The options that the app and `run` share."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

Options = dict[str, Any]
"""Keyword arguments for `Agent`."""


class ModeChoice(StrEnum):
    plan = "plan"
    ask = "ask"
    edits = "edits"
    auto = "auto"


Folder = Annotated[
    Path | None, Option("-C", metavar="DIR", exists=True, file_okay=False, help="Work in this folder, not the current.")
]
ModelOption = Annotated[str | None, Option("--model", "-m", metavar="NAME", help="provider/model, or local.")]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible server; it gets the name as typed.")]
TrustOption = Annotated[bool, Option("--trust", help="Load this folder's own config, tools, hooks and MCP servers.")]
Yes = Annotated[bool, Option("--yes", help="Agree to downloads, such as the local model.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def _rules(texts: list[str] | None) -> list[str] | None:
    from tui_agent.core.errors import AgentError
    from tui_agent.core.policy.rules import Rule

    try:
        return [str(Rule.parse(text)) for text in texts] if texts else None
    except AgentError as error:
        raise typer.BadParameter(str(error)) from None


def _shared(
    model: ModelOption = None,
    base_url: BaseUrl = None,
    mode: Annotated[ModeChoice | None, Option(help="What runs unasked; ask by default.")] = None,
    yolo: Annotated[bool, Option("--yolo", help="Approve all that is not denied, outside the sandbox.")] = False,
    allow: Annotated[list[str] | None, Option(metavar="RULE", help="Run unasked: 'sandbox(pytest *)'.")] = None,
    deny: Annotated[list[str] | None, Option(metavar="RULE", help="Never run: 'read_file(private/**)'.")] = None,
    workspace: Folder = None,
    latest: Annotated[bool, Option("--continue", "-c", help="Go on with this folder's latest conversation.")] = False,
    resume: Annotated[str | None, Option("--resume", "-r", metavar="ID", help="Go on with this conversation.")] = None,
    fork: Annotated[bool, Option("--fork", help="With -c or -r, go on in a copy.")] = False,
    instructions: Annotated[str | None, Option(metavar="TEXT", help="Add to the system prompt.")] = None,
    trust: TrustOption = False,
    max_steps: Annotated[int | None, Option(min=1, metavar="N", help="Model requests in a turn; 250.")] = None,
    token_budget: Annotated[int | None, Option(min=1, metavar="N", help="Tokens in a turn.")] = None,
    max_cost: Annotated[float | None, Option(min=0, metavar="USD", help="Dollars in a turn.")] = None,
    context_window: Annotated[int | None, Option(min=1, metavar="N", help="The model's window in tokens.")] = None,
) -> Options:
    given = dict(locals(), mode=mode and mode.value, allow=_rules(allow), deny=_rules(deny))
    if given.pop("latest"):
        given["resume"] = resume or "latest"
    return {name: value for name, value in given.items() if value is not None and value is not False}


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` the shared options, as its `options` parameter. They may also stand before its name."""
    shared = inspect.signature(_shared).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]

    @wraps(command)
    def wrapper(context: typer.Context, **values: Any) -> None:
        options = _shared(**{name: values.pop(name) for name in shared})
        earlier = context.obj or {}
        rules = {key: earlier[key] + options[key] for key in ("allow", "deny") if key in earlier and key in options}
        context.obj = earlier | options | rules
        command(context, options=context.obj, **values)

    parameters = [*own, *shared.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
