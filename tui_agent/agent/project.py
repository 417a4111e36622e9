"""The tools of one workspace: built in, the user's own, and those of MCP servers."""

from collections.abc import Callable, Sequence

from tui_agent.config.load import Config
from tui_agent.core.loop.runtime import Runtime
from tui_agent.core.tool import Tool
from tui_agent.extensions.custom_tools import load_tools
from tui_agent.extensions.mcp import McpServers
from tui_agent.extensions.skills import load_skills, skill_tool
from tui_agent.memory.memories import Memories
from tui_agent.shell.sandbox.sandbox import Sandbox
from tui_agent.tools.ask_user import ask_user
from tui_agent.tools.calculator import calculator
from tui_agent.tools.delegate import delegate
from tui_agent.tools.edit_file import edit_file
from tui_agent.tools.list_dir import list_dir
from tui_agent.tools.memory import memory
from tui_agent.tools.plan import plan
from tui_agent.tools.read_file import read_file
from tui_agent.tools.search import search
from tui_agent.tools.shell import Shell, shell
from tui_agent.tools.web_fetch import web_fetch
from tui_agent.tools.write_file import write_file
from tui_agent.undo.checkpoints import Checkpointer
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.processes import unattended


class Toolbox:
    """What outlives a conversation: the sandbox, checkpoints, memory, skills and MCP servers."""

    def __init__(
        self,
        config: Config,
        workspace: Workspace,
        memories: Memories,
        extra: Sequence[Tool],
        report: Callable[[str], None],
    ) -> None:
        self.workspace = workspace
        self.memories = memories
        self.environment = unattended(config.environment())
        self.sandbox = Sandbox(workspace, config.settings.sandbox)
        self.checkpointer = Checkpointer(workspace, report)
        self.mcp = McpServers(workspace, config.trusted, self.environment, report)
        self.skills = load_skills(workspace, report)
        self._own = [*load_tools(workspace, config.trusted, report), *extra]

    def tools(self, runtime: Runtime, system: str, knows: Callable[[str, str], bool]) -> Callable[[], list[Tool]]:
        """A function that gives a conversation's tools as they now stand. The user's own replace their namesakes."""
        workspace = self.workspace
        built_in: list[Tool] = [
            read_file.bind(workspace),
            list_dir.bind(workspace),
            search.bind(workspace),
            edit_file.bind(workspace),
            write_file.bind(workspace, knows),
            shell.bind(Shell(workspace, self.sandbox, self.environment, self.checkpointer.restorable)),
            calculator,
            web_fetch,
            plan.bind(runtime.log),
            ask_user,
            memory.bind(self.memories),
            *([skill_tool(self.skills)] if self.skills else []),
        ]
        named = {tool.name: tool for tool in (*built_in, *self._own)}
        named.setdefault("delegate", delegate.bind(runtime, system, [t for t in named.values() if t.read_only]))
        return lambda: [*named.values(), *self.mcp.tools]
