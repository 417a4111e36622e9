"""The sandbox in which commands run when nobody approved them."""

from tui_agent.workspace.sandbox.runner import Command, Confined, Sandbox

__all__ = ["Command", "Confined", "Sandbox"]
