"""A project: all that outlives one conversation."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from tui_agent.agent.models import Embedder
from tui_agent.config.load import load
from tui_agent.config.settings import Settings
from tui_agent.core.errors import AgentError
from tui_agent.core.log.context import Context
from tui_agent.core.loop.runtime import Runtime
from tui_agent.core.tool import Tool
from tui_agent.extensions.custom_tools import load_tools
from tui_agent.extensions.mcp.servers import McpServers
from tui_agent.extensions.prompt_templates import CustomCommand, load_commands
from tui_agent.extensions.skills import load_skills, skill_tool
from tui_agent.memory.memories import Memories
from tui_agent.shell.sandbox.sandbox import Sandbox
from tui_agent.store import conversations, input_history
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
from tui_agent.workspace.walk import walk

MOST_PATHS = 200_000


class Project:
    """Settings, the workspace, the sandbox, checkpoints, memory and extensions.

    `home` is its identity: settings, trust, rules, memories and conversations belong to that folder. The tools work
    in `working_folder`, which is `home` unless it is given. Without `run_tool_files`, no custom tool's code runs.
    """

    def __init__(
        self,
        home: Path,
        options: dict[str, Any],
        *,
        trust: bool = False,
        working_folder: Path | None = None,
        run_tool_files: bool = True,
    ) -> None:
        self.home = home.expanduser().resolve()
        if not self.home.is_dir():
            raise AgentError(f"The workspace {self.home} is not a folder.")
        self.options = options
        self.config = load(self.home, options, trust)
        self._problems = list(self.config.warnings)
        self._reporter: Callable[[str], None] = self._problems.append
        self.workspace = Workspace(working_folder or self.home, self.settings.deny)
        self.environment = unattended(self.config.environment())
        self.sandbox = Sandbox(self.workspace, self.settings.sandbox)
        self.checkpointer = Checkpointer(self.workspace, self.report)
        self._embedder = Embedder(self.config)
        embedding_model = self.settings.embedding_model
        self.memories = Memories(self.home, self._embedder.embed if embedding_model else None, embedding_model)
        self.mcp = McpServers(self.workspace, self.config.trusted, self.environment, self.report)
        self._skills = load_skills(self.workspace, self.report)
        self._custom_tools = load_tools(self.workspace, self.config.trusted, self.report) if run_tool_files else []

    @property
    def settings(self) -> Settings:
        return self.config.settings

    def start(self, reporter: Callable[[str], None]) -> None:
        """Start the MCP servers in the background. `reporter` gets the problems so far, and those to come."""
        self._reporter = reporter
        while self._problems:
            reporter(self._problems.pop(0))
        self.mcp.start()

    async def stop(self) -> None:
        """End its connections and processes. `start` makes it usable again."""
        self._reporter = self._problems.append
        await self.mcp.close()
        await self._embedder.close()

    def report(self, problem: str) -> None:
        self._reporter(problem)

    def tools(self, runtime: Runtime, system: str, extra: Sequence[Tool]) -> Callable[[], list[Tool]]:
        """A function that gives a conversation's tools as they now stand. The user's own replace their namesakes."""
        workspace = self.workspace
        built_in: list[Tool] = [
            read_file.bind(workspace),
            list_dir.bind(workspace),
            search.bind(workspace),
            edit_file.bind(workspace),
            write_file.bind(workspace, Context(runtime.log.transcript.main).knows),
            shell.bind(Shell(workspace, self.sandbox, self.environment, self.checkpointer.restorable)),
            calculator,
            web_fetch,
            plan.bind(runtime.log),
            ask_user,
            memory.bind(self.memories),
        ]
        if self._skills:
            built_in.append(skill_tool(self._skills))
        named = {tool.name: tool for tool in (*built_in, *self._custom_tools, *extra)}
        read_only = [tool for tool in named.values() if tool.traits.read_only]
        named.setdefault("delegate", delegate.bind(runtime, system, read_only))
        return lambda: [*named.values(), *self.mcp.tools]

    @cached_property
    def commands(self) -> dict[str, CustomCommand]:
        """The user's skills and custom commands, each as a prompt that `/NAME` sends."""
        skills = [
            CustomCommand(skill.name, skill.description, f"Use the {skill.name} skill. $ARGUMENTS")
            for skill in self._skills
        ]
        return {command.name: command for command in (*skills, *load_commands(self.workspace, self.report))}

    def conversations(self) -> list[conversations.ConversationSummary]:
        """Its saved conversations, newest first."""
        return list(conversations.listings(self.home))

    def input_history(self) -> list[str]:
        return input_history.load(self.home)

    def add_to_history(self, text: str) -> None:
        input_history.add(self.home, self.config.redact(text))

    def paths(self) -> list[str]:
        """The workspace's paths that are not ignored, shallowest first. Folders end with a slash."""
        entries = islice(walk(self.workspace.root), MOST_PATHS)
        return [
            f"{path}/" if entry.is_dir(follow_symlinks=False) else path for path, entry in entries if path.isprintable()
        ]
