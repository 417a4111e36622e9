"""A call's arguments under the names and in the units that hooks written for Claude Code expect, and back."""

from contextlib import suppress
from typing import Any

import msgspec

from tui_agent.config.hook_matching import ALIASES
from tui_agent.core.approval import ToolUse
from tui_agent.core.errors import AgentError
from tui_agent.workspace.paths import PATH_RULES, Workspace

_THEIR_NAMES = {
    **{tool: {"path": "file_path"} for tool in PATH_RULES},
    "shell": {"outside_sandbox": "dangerouslyDisableSandbox"},
    "delegate": {"task": "prompt"},
    "skill": {"name": "skill"},
}
_TYPES = {"timeout": float, "offset": int, "limit": int, "depth": int, "replace_all": bool, "outside_sandbox": bool}
"""A model may send these as strings. The tool converts them, so a guard has to see them converted too."""


def tool_input(use: ToolUse, workspace: Workspace) -> dict[str, Any]:
    """What a hook is told of the call's arguments. Our own names stay beside Claude Code's."""
    if use.tool not in ALIASES:
        return use.arguments
    fields = {name: _typed(name, value) for name, value in use.arguments.items() if value is not None}
    fields |= {theirs: fields[ours] for ours, theirs in _THEIR_NAMES.get(use.tool, {}).items() if ours in fields}
    if isinstance(fields.get("file_path"), str):
        with suppress(AgentError):
            fields["file_path"] = str(workspace.resolve(fields["file_path"]))
    if use.tool == "shell" and isinstance(fields.get("timeout"), float):
        fields["timeout"] = round(fields["timeout"] * 1000)
    return fields


def tool_arguments(tool: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Fields of a `tool_input` as the model has to send them."""
    our_names = {theirs: ours for ours, theirs in _THEIR_NAMES.get(tool, {}).items()}
    arguments = {our_names.get(name, name): value for name, value in fields.items()}
    if tool == "shell" and isinstance(arguments.get("timeout"), int | float):
        arguments["timeout"] /= 1000
    return arguments


def _typed(name: str, value: Any) -> Any:
    try:
        return msgspec.convert(value, _TYPES[name], strict=False) if name in _TYPES else value
    except msgspec.ValidationError:  # a custom tool has taken the built-in's name
        return value
