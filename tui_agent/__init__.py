"""The coding agent you can watch, check and take back."""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tui_agent.agent.agent import Agent
    from tui_agent.core.approval import Approval, Decision
    from tui_agent.core.errors import AgentError, ToolError
    from tui_agent.core.events import Result
    from tui_agent.core.tool import tool
    from tui_agent.models.scripted import ScriptedModel, call

__version__ = "0.1.0"
__all__ = ["Agent", "AgentError", "Approval", "Decision", "Result", "ScriptedModel", "ToolError", "call", "tool"]

# Every command imports this package first, so its names load only when they are asked for.
_HOMES = {
    "Agent": "agent.agent",
    "AgentError": "core.errors",
    "Approval": "core.approval",
    "Decision": "core.approval",
    "Result": "core.events",
    "ScriptedModel": "models.scripted",
    "ToolError": "core.errors",
    "call": "models.scripted",
    "tool": "core.tool",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
