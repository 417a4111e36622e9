"""Custom tools: the `@tool` functions in the user's `tools/*.py`."""

import ast
import re
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

import msgspec

from tui_agent.core.errors import AgentError
from tui_agent.core.text import one_line
from tui_agent.core.tool import FunctionTool, Tool
from tui_agent.extensions.documents import Report, find
from tui_agent.store.folders import folder, workspace_key
from tui_agent.workspace.paths import Workspace


def load_tools(workspace: Workspace, trusted: bool, report: Report) -> list[Tool]:
    """Run the user's tool files, and a trusted folder's. Of two tools with one name, the later wins."""
    tools: dict[str, Tool] = {}
    for document in find(workspace, folder("config"), [workspace.root / ".tui-agent"], "tools/*.py"):
        if document.confined and not trusted:
            continue
        try:
            tools |= {tool.name: tool for tool in _load(document.path)}
        except AgentError as error:
            report(document.skipped(error))
    return list(tools.values())


def _load(path: Path) -> list[FunctionTool]:
    if not path.is_file():
        raise AgentError("it is not a regular file.")
    try:
        tree = ast.parse(path.read_bytes(), path)
        module = _execute(tree, path)
    except (Exception, SystemExit) as error:
        raise AgentError(_locate(error, path)) from None
    tools = [value for value in vars(module).values() if isinstance(value, FunctionTool)]
    if not tools:
        raise AgentError("it defines no tool. Put @tool above a function.")
    lines = {
        node.name: node.lineno for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    for tool in tools:
        _check(tool, lines.get(tool.name, 1))
    return tools


def _execute(tree: ast.Module, path: Path) -> ModuleType:
    """Run a file as a module. Importing it would leave a `__pycache__` in the user's folder."""
    module = ModuleType(f"tui_agent_tools_{workspace_key(path)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # where dataclasses and annotations look names up
    with redirect_stdout(sys.stderr):  # stdout is for the answer alone
        exec(compile(tree, path, "exec"), vars(module))
    return module


def _locate(error: BaseException, path: Path) -> str:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == str(path)]
    if isinstance(error, SyntaxError) and not lines:
        return f"line {error.lineno or 1}: SyntaxError: {error.msg}"
    return f"line {lines[-1] if lines else 1}: {type(error).__name__}: {one_line(str(error))}"


def _check(tool: FunctionTool, line: int) -> None:
    """Find now what would otherwise fail every request."""
    if not re.fullmatch(r"[\w-]{1,64}", tool.name, re.ASCII):
        raise AgentError(f"line {line}: a tool's name must be at most 64 ASCII letters, digits and underscores.")
    try:
        msgspec.json.encode(tool.spec)
    except Exception as error:
        cause = one_line(str(error).partition(" - ")[0])
        advice = "Use types that JSON can carry, such as str, int, list or a dataclass."
        raise AgentError(f"line {line}: the annotations of {tool.name} are unusable ({cause}). {advice}") from None
