"""The agent, wired together. The app, `run` and Python programs all drive this one object."""

import asyncio
import inspect
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

from tui_agent.agent import briefing
from tui_agent.agent.conversation import Conversation, GrantedRules
from tui_agent.agent.project import Toolbox
from tui_agent.config.load import load
from tui_agent.core import prompts
from tui_agent.core.approval import Approval, Approver, Decision
from tui_agent.core.errors import AgentError
from tui_agent.core.events import Event, Mode, PlanUpdate, Result, UserNotice, UserPrompt
from tui_agent.core.log.log import Listener, Log
from tui_agent.core.loop.limits import Budget
from tui_agent.core.loop.loop import Loop
from tui_agent.core.loop.runtime import Role, Runtime
from tui_agent.core.loop.turn import run_turn
from tui_agent.core.model import Call, Model
from tui_agent.core.policy.policy import Policy
from tui_agent.core.shield import uncancellable
from tui_agent.core.text import clip
from tui_agent.core.tool import Tool
from tui_agent.extensions.hooks import CommandHooks
from tui_agent.extensions.instructions import load_instructions
from tui_agent.memory.memories import Memories
from tui_agent.models.connect import connect
from tui_agent.models.server.late import LateModel
from tui_agent.models.server.model import ServerModel
from tui_agent.store import conversations
from tui_agent.store.saved_rules import SavedRules
from tui_agent.undo.undo import Undo
from tui_agent.workspace.paths import Workspace

MCP_WAIT = 15
LONGEST_MESSAGE = 2_000_000

Approve = Callable[[Approval], bool | Decision | Awaitable[bool | Decision]]
T = TypeVar("T")


class Agent:
    """A conversation with a model in one folder.

    `approve` answers for risky calls; with none, they are denied. `confirm` answers before a model is downloaded.
    `resume` is a conversation's id, or "latest". Other keywords are those of `config.toml`, and `api_key`.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        workspace: str | PathLike[str] = ".",
        tools: Iterable[Tool] = (),
        approve: Approve | Approver | None = None,
        confirm: Callable[[str], Awaitable[bool]] | None = None,
        yolo: bool = False,
        trust: bool = False,
        resume: str | None = None,
        fork: bool = False,
        save: bool = True,
        **settings: Any,
    ) -> None:
        root = Path(workspace).expanduser().resolve()
        if not root.is_dir():
            raise AgentError(f"The workspace {root} is not a folder.")
        named = isinstance(model, str | None)
        self.config = load(root, settings | {"model": model if named else None}, trust)
        self.settings = self.config.settings
        self.workspace = Workspace(root, self.settings.deny)
        self.listeners: list[Listener] = []
        """Each is told every event, of this conversation and of later ones."""
        self.models: dict[Role, Model] = {} if isinstance(model, str | None) else {"main": model}
        self._approver = _Callback(approve) if callable(approve) else approve
        self._confirm = confirm
        self._save = save
        self._reports = list(self.config.warnings)
        self.working = False
        """Whether the model is at work on a turn, so that `steer` reaches it."""
        self._started = self._closed = False
        self._task: asyncio.Task[Any] | None = None
        self._embedder: ServerModel | LateModel | None = None
        memories = Memories(root, self._embed if self.settings.embedding_model else None, self.settings.embedding_model)
        self.toolbox = Toolbox(self.config, self.workspace, memories, list(tools), self._report)
        self.policy = Policy(self.workspace.rules, self.settings.mode, self.settings.allow, yolo, self._granted)
        self._wire(self._conversation(resume, fork and bool(resume)))

    @property
    def log(self) -> Log:
        return self.conversation.log

    @property
    def busy(self) -> bool:
        return self._task is not None

    async def run(self, task: str) -> Result:
        """Work on `task` until there is an answer. A turn that fails, or is stopped, says so in its result."""
        return await self._turn(task, briefing.mentioned(self.workspace, _checked(task)))

    def run_sync(self, task: str) -> Result:
        """`run`, for a program with no event loop."""

        async def once() -> Result:
            try:
                return await self.run(task)
            finally:
                await self._disconnect()

        return asyncio.run(once())

    async def stream(self, task: str) -> AsyncIterator[Event]:
        """`run`, giving each event as it happens. The last is the `Result`; leaving early stops the turn."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        self.listeners.append(events.put_nowait)
        turn = asyncio.create_task(self.run(task))
        turn.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            await turn
        finally:
            self.listeners.remove(events.put_nowait)
            turn.cancel()
            await asyncio.wait([turn])

    def steer(self, message: str) -> None:
        """Add a message to the running turn. The model gets it with its next step."""
        if not self.working:
            raise AgentError("No turn is running.")
        self.log.append(UserPrompt(_checked(message), steers=True))
        self.loop.own_calls += briefing.mentioned(self.workspace, message)

    def interrupt(self) -> None:
        """Stop what is running."""
        if self._task and not self._task.cancelling():
            self._task.cancel()

    async def carry_out(self, plan: str, mode: Mode, edited: bool = False) -> Result:
        """Accept a plan, leave plan mode for `mode`, and start the work."""
        self._require_idle()
        self.policy.mode = mode
        message = f"{prompts.CARRY_OUT} I changed it to:\n\n{plan}" if edited else prompts.CARRY_OUT
        return await self._turn(message, accepted=plan)

    async def shell(self, command: str) -> Result:
        """Run the user's own command as a turn. It can be undone, and the model sees its output later."""

        async def work() -> str:
            await self.loop.runner.run_own(Call("shell", json.dumps({"command": command})), approved=True)
            return ""

        return await self._exclusively(lambda: run_turn(self.runtime, f"!{command}", work, shell=True))

    async def review(self, focus: str = "") -> Result:
        """Have a sub-agent review the changes so far."""
        if not (diff := await asyncio.to_thread(self.undo.diff)):
            raise AgentError("There are no changes to review yet.")
        message = f"Review the changes so far, and tell me what the review found. {focus}".strip()
        task = f"{prompts.REVIEW} {focus}\n\n{clip(diff, advice='read the files for the rest')}"
        return await self._turn(message, [Call("delegate", json.dumps({"task": task}))])

    async def compact(self, focus: str = "") -> bool:
        """Summarise the conversation now. Return False if it is too short to gain from that."""
        await self.start()
        self._require_idle()
        self.runtime.begin_turn()
        return await self._exclusively(lambda: self.loop.compactor.summarise(self.models["main"].window, focus=focus))

    async def open(self, resume: str | None = None, fork: bool = False) -> None:
        """Switch to a new conversation, to a saved one, or with `fork` to a copy of that or of this one."""

        async def switch() -> None:
            opening = asyncio.get_running_loop().run_in_executor(None, self._conversation, resume, fork)
            with suppress(asyncio.CancelledError):  # half a copy would pass for the latest conversation
                await uncancellable(opening)
            conversation = opening.result()
            self.conversation.close()
            self._wire(conversation)

        await self._exclusively(switch)

    async def use_model(self, name: str) -> None:
        """Go on with another model."""
        previous, self.models["main"] = self.models.get("main"), connect(self.config, name, self._confirm)
        if previous:
            await previous.close()

    async def start(self) -> None:
        """Connect to the models, and to MCP servers in the background. `run` does this itself."""
        self._connect()
        for role in self.models.keys() - {"main"}:  # the main one may have no name until its first request
            self.runtime.budget.require_price(self.models[role])
        if self.settings.sandbox.required and (problem := await self.toolbox.sandbox.problem()):
            raise AgentError(f"The sandbox is required (sandbox.required) and does not work. {problem}")
        if not self._started:
            self._started = True
            while self._reports:
                self._report(self._reports.pop(0))
            self.toolbox.mcp.start()

    async def warm(self) -> None:
        """Do early what the first turn would wait for: load the model, and scan the workspace."""
        try:
            if "main" in self.models:
                await self.loop.requester.ready()
        finally:
            await self.toolbox.checkpointer.warm()

    async def close(self) -> None:
        """Stop everything that this agent started, and let go of the conversation."""
        if task := self._task:
            self.interrupt()
            await asyncio.wait([task])
        self._closed = True
        await self._disconnect()
        self.conversation.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _conversation(self, resume: str | None, fork: bool) -> Conversation:
        root, redact = self.workspace.root, self.config.redact
        if fork:
            events = conversations.read(conversations.find(resume, root))[0] if resume else self.log.events
            return Conversation.fork(events, root, redact, self._save)
        return Conversation.resume(resume, root, redact) if resume else Conversation.new(root, redact, self._save)

    def _wire(self, conversation: Conversation) -> None:
        settings, toolbox, log = self.settings, self.toolbox, conversation.log
        self.conversation, log.listeners = conversation, self.listeners
        self.permissions = GrantedRules(log, SavedRules(self.workspace.root))
        self.undo = Undo(log, toolbox.checkpointer)
        self.runtime = Runtime(
            log=log,
            policy=self.policy,
            checkpoints=toolbox.checkpointer,
            models=self.models,
            budget=Budget(settings.max_steps, settings.token_budget, settings.max_cost),
            hooks=CommandHooks(
                settings.hooks, self.workspace, toolbox.environment, lambda: conversation.id, self._report
            ),
            approver=self._approver,
            redact=self.config.redact_output,
            stub_results=settings.stub_results,
            max_retries=settings.max_retries,
        )
        instructions = load_instructions(self.workspace, self._report), settings.instructions
        system = briefing.system_prompt(self.workspace, log.transcript.opened.at, *instructions)
        tools = toolbox.tools(self.runtime, system, lambda path, digest: self.loop.context.knows(path, digest))
        self.loop: Loop = Loop(self.runtime, system, tools)

    def _connect(self) -> None:
        settings = self.settings
        names: dict[Role, str] = {"main": "", "small": settings.small_model, "fallback": settings.fallback_model}
        for role, name in names.items():
            if role not in self.models and (name or role == "main"):
                self.models[role] = connect(self.config, name, self._confirm)

    async def _disconnect(self) -> None:
        self._started = False
        await self.toolbox.mcp.close()
        for model in filter(None, (*self.models.values(), self._embedder)):
            await model.close()

    async def _turn(self, message: str, calls: Sequence[Call] = (), accepted: str = "") -> Result:
        waits = not self._started  # the app starts early and never waits: a server that is late joins a later step

        async def work() -> str:
            self.working, self.loop.own_calls = True, list(calls)
            try:
                if accepted:
                    self.log.append(PlanUpdate(accepted, accepted=True))
                if waits:
                    await self.toolbox.mcp.ready(MCP_WAIT)
                await briefing.recall(self.toolbox.memories, message, self.log, self.loop.context)
                return await self.loop.work()
            finally:
                self.working = False

        async def start_then_work() -> Result:
            await self.start()
            return await run_turn(self.runtime, message, work)

        return await self._exclusively(start_then_work)

    async def _exclusively(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `work` as the one thing that `interrupt` stops. Only the caller's own cancellation reaches the caller."""
        self._require_idle()
        task: asyncio.Task[T] = asyncio.create_task(work())
        self._task = task
        try:
            with suppress(asyncio.CancelledError):
                await task
        finally:
            self._task = None
        if (caller := asyncio.current_task()) and caller.cancelling():
            raise asyncio.CancelledError
        if task.cancelled():
            raise AgentError("Stopped.")
        return task.result()

    def _require_idle(self) -> None:
        if self._task or self._closed:
            raise AgentError(
                "A turn is running. Wait for it, or stop it first." if self._task else "The agent is closed."
            )

    async def _embed(self, texts: list[str]) -> list[list[float]]:
        self._embedder = self._embedder or connect(self.config, self.settings.embedding_model)
        return await self._embedder.embed(texts)

    def _granted(self) -> Iterable[str]:
        return self.permissions.granted()

    def _report(self, problem: str) -> None:
        if self._started:
            self.log.append(UserNotice(problem, "warning"))
        else:
            self._reports.append(problem)


class _Callback:
    """An approver made of one function."""

    def __init__(self, approve: Approve) -> None:
        self._approve = approve

    async def approve(self, approval: Approval) -> Decision:
        answer = self._approve(approval)
        answer = await answer if inspect.isawaitable(answer) else answer
        return answer if isinstance(answer, Decision) else Decision(answer is True)

    async def ask(self, question: str, choices: Sequence[str]) -> None:
        return None


def _checked(message: str) -> str:
    if not message.strip():
        raise AgentError("The task is empty.")
    if len(message) > LONGEST_MESSAGE:
        raise AgentError(f"The message is over {LONGEST_MESSAGE:,} characters. Save it as a file and name that.")
    return message
