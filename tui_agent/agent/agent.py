"""`Agent`: the verbs that the app, `run` and Python programs all call."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Self

from tui_agent.agent import briefing
from tui_agent.agent.conversation import Conversation
from tui_agent.agent.models import Models
from tui_agent.agent.project import Project
from tui_agent.agent.slot import TaskSlot
from tui_agent.agent.undo import AgentUndo, Restore
from tui_agent.core import events as ev
from tui_agent.core import prompts
from tui_agent.core.approval import Approve, Approver, CallbackApprover, RuleScope
from tui_agent.core.attachments import Media
from tui_agent.core.errors import AgentError
from tui_agent.core.events import Event, Mode, Result
from tui_agent.core.log.context import ContextUsage, request_at
from tui_agent.core.log.log import Listener
from tui_agent.core.log.transcript import ModelStep, Transcript
from tui_agent.core.loop.limits import Budget
from tui_agent.core.loop.loop import Loop
from tui_agent.core.loop.runtime import Runtime
from tui_agent.core.loop.turn import run_turn
from tui_agent.core.model import Call, Model
from tui_agent.core.policy.policy import Policy
from tui_agent.core.shield import uncancellable
from tui_agent.core.text import clip
from tui_agent.core.tool import Tool, checked_tools
from tui_agent.extensions.hooks import CommandHooks
from tui_agent.models.connect import Confirm, full_name

MCP_WAIT = 15


class Agent:
    """A conversation with a model about one project.

    `approve` answers for risky calls; with none, they are denied. `confirm` answers before a model is downloaded.
    `resume` is a conversation's id, or "latest". Other keywords are those of `config.toml`, and `api_key`.
    `workspace` is a folder, or a `Project`, which has its own settings and trust.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        workspace: str | PathLike[str] | Project = ".",
        tools: Iterable[Tool] = (),
        approve: Approve | Approver | None = None,
        confirm: Confirm | None = None,
        yolo: bool = False,
        trust: bool = False,
        resume: str | None = None,
        fork: bool = False,
        save: bool = True,
        **settings: Any,
    ) -> None:
        name, given_model = (model, None) if isinstance(model, str | None) else (None, model)
        self._tools = checked_tools(tools)
        if not isinstance(workspace, Project):
            workspace = Project(Path(workspace), settings | {"model": name}, trust=trust)
        elif settings or name or trust:
            raise AgentError("A Project has its own settings, model name and trust. Give them to it, not to Agent.")
        self.project = workspace
        self.listeners: list[Listener] = []
        """Each is told every event, of this conversation and of later ones."""
        self.yolo = yolo
        self.working = False
        """Whether the model is at work on a turn, so that `steer` reaches it."""
        self._models = Models(self.project.config, given_model, confirm)
        self._approver = CallbackApprover(approve) if callable(approve) else approve
        self._attended = approve is not None and not callable(approve)
        self._save = save
        self._started = False
        self._slot = TaskSlot()
        conversation, options = self._load(resume, fork and bool(resume)), self.project.options
        mode = self.project.settings.mode
        self._wire(conversation, mode if options.get("mode") else conversation.resumed_mode(mode, self._attended))
        if self.transcript.model and not given_model:
            overruled = options.get("model") or options.get("base_url")
            self._models.main_name = full_name(self.project.config) if overruled else self.transcript.model

    @property
    def transcript(self) -> Transcript:
        return self._conversation.log.transcript

    @property
    def events(self) -> Sequence[Event]:
        return self._conversation.log.events

    @property
    def id(self) -> str:
        """The conversation's id."""
        return self.transcript.opened.id

    @property
    def saved(self) -> bool:
        """Whether the whole conversation is on disk."""
        return self._conversation.saved

    @property
    def save_problem(self) -> str:
        """Why the newest events are not on disk, while that is so."""
        return self._conversation.log.unsaved

    @property
    def busy(self) -> bool:
        return self._slot.busy

    @property
    def mode(self) -> Mode:
        return self._runtime.policy.mode

    @property
    def model(self) -> Model | None:
        """The main model, once there is one."""
        return self._models.by_role.get("main")

    # Turns

    async def run(self, task: str, images: Iterable[bytes] = ()) -> Result:
        """Work on `task` until there is an answer. A turn that fails, or is stopped, says so in its result."""
        calls, media = self._mentions(task), [Media.of(image) for image in images]
        return await self._slot.run(lambda: self._turn(task, calls, media=media))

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

    async def send(self, message: str) -> Result | None:
        """Steer the running turn, and return None. If there is none, queue `message` and run it as a turn."""
        await self._slot.wait(lambda: self.working)
        if not self.working:
            return await self.run(message)
        self.steer(message)
        return None

    def steer(self, message: str) -> None:
        """Add a message to the running turn. The model gets it with its next step."""
        if not self.working:
            raise AgentError("No turn is running.")
        self._loop.own_calls += self._mentions(message)
        self._conversation.log.append(ev.UserPrompt(message, steers=True))

    def interrupt(self) -> None:
        """Stop what is running."""
        self._slot.interrupt()

    async def shell(self, command: str) -> Result:
        """Run the user's own command as a turn, once the agent is free. The model sees its output later."""

        async def work() -> str:
            await self._loop.runner.run_own(Call("shell", json.dumps({"command": command})), approved=True)
            return ""

        await self._slot.wait()
        return await self._slot.run(lambda: run_turn(self._runtime, f"!{command}", work, shell=True))

    async def carry_out(self, plan: str, mode: Mode, edited: bool = False) -> Result:
        """Accept a plan, leave plan mode for `mode`, and do the work."""
        return await self._slot.run(lambda: self._carry_out(plan, mode, edited))

    async def plan_then_run(self, task: str, on_plan: Callable[[str], None] = lambda plan: None) -> Result:
        """Have the model plan `task`, then carry its plan out. One budget covers both turns."""
        calls = self._mentions(task)

        async def work() -> Result:
            mode: Mode = "ask" if self.mode == "plan" else self.mode
            self.set_mode("plan")
            proposal = await self._turn(task, calls)
            if not proposal.text or self._slot.interrupted:
                return proposal
            on_plan(proposal.text)
            with self._runtime.budget.carried_over():
                return await self._carry_out(proposal.text, mode)

        return await self._slot.run(work)

    async def run_command(self, name: str, arguments: str = "") -> Result:
        """Run one of the project's skills or custom commands."""
        if name not in self.project.commands:
            raise AgentError(f"There is no command /{name}.")
        return await self.run(self.project.commands[name].expand(arguments).strip())

    async def review(self, focus: str = "") -> Result:
        """Have a sub-agent review the changes so far."""
        if not (diff := await asyncio.to_thread(self.undo.diff)):
            raise AgentError("There are no changes to review yet.")
        message = f"Review the changes so far, and tell me what the review found. {focus}".strip()
        task = f"{prompts.REVIEW} {focus}\n\n{clip(diff, advice='read the files for the rest')}"
        return await self._slot.run(lambda: self._turn(message, [Call("delegate", json.dumps({"task": task}))]))

    # The conversation

    async def open(self, resume: str | None = None, fork: bool = False) -> None:
        """Switch to a new conversation, to a saved one, or with `fork` to a copy of that or of this one."""

        async def switch() -> None:
            loading = asyncio.get_running_loop().run_in_executor(None, self._load, resume, fork)
            with suppress(asyncio.CancelledError):  # half a copy would pass for the latest conversation
                await uncancellable(loading)
            conversation = loading.result()
            self._conversation.close()
            self._wire(conversation, conversation.resumed_mode(self.mode, self._attended))
            if self.transcript.model not in ("", self._models.main_name) and not self._models.supplied:
                try:
                    await self._models.switch(self.transcript.model)
                except AgentError as error:
                    self.project.report(f"This conversation used {self.transcript.model}. {error}")

        await self._slot.run(switch)

    def rename(self, title: str) -> None:
        self._conversation.log.append(ev.Title(title))

    def mark(self, number: int, mark: ev.MarkKind) -> None:
        """Pin a step in the model's context, drop it from there, or clear that."""
        step = self.transcript.step(number)
        steps = (step, *step.tools) if isinstance(step, ModelStep) else (step,)
        if mark == "dropped" and any(each.open for each in steps):
            raise AgentError("That step is still running.")
        self._conversation.log.append(ev.Mark(number, mark))

    async def rewind(self, turn: int, files: Restore | None = None) -> None:
        """Take the chat back to just before `turn`. With `files`, from `undo.since(turn)`, the files go back too."""
        self._slot.require_free()
        if turn not in self.transcript.turns:
            raise AgentError(f"There is no turn {turn}.")
        self._conversation.log.append(ev.Rewind(turn))
        if files:
            await self.undo.apply(files)
        elif any(step.turn >= turn and step.changes.files and not step.undone for step in self.transcript.calls()):
            self._conversation.log.append(ev.ModelNote("undo", prompts.KEPT_FILES))

    async def compact(self, focus: str = "") -> bool:
        """Summarise the conversation now. Return False if it is too short to gain from that."""

        async def work() -> bool:
            await self.start()
            self._runtime.begin_turn()
            return await self._loop.compactor.summarise(self._runtime.model("main").window, focus=focus)

        return await self._slot.run(work)

    @property
    def context_tokens(self) -> float:
        """The estimated size of the next request."""
        return self._loop.context.tokens * self._loop.compactor.scale

    async def context_usage(self) -> ContextUsage:
        """What fills the model's window."""
        await self.start()
        self._loop.brief()
        return ContextUsage.of(self._loop.context, self._loop.compactor.scale, self._runtime.model("main").window)

    async def request_body(self, step: ModelStep) -> tuple[str, Model]:
        """The JSON that a step sent, and the model whose form it has: the main one, if the step's own is gone."""
        await self.start()
        by_name = {model.name: model for model in self._models.by_role.values()}
        model = by_name.get(step.request.model, self._runtime.model("main"))
        request = await asyncio.to_thread(request_at, list(self.events), step.number)
        return model.body(self._conversation.attachments.filled(request, model.accepts)).decode(), model

    # Modes, rules and models

    def set_mode(self, mode: str) -> None:
        self._runtime.set_mode(mode)

    def granted(self) -> dict[str, RuleScope]:
        """The allow rules that the user has added."""
        return self._conversation.granted()

    def grant(self, rule: str, scope: RuleScope = "conversation") -> None:
        self._conversation.grant(rule, scope)

    def revoke(self, rule: str) -> None:
        self._conversation.revoke(rule)

    async def use_model(self, name: str) -> None:
        """Go on with another model. If that cannot be loaded, this raises and the present one stays."""

        async def try_it() -> None:
            await self.start()
            await self._loop.requester.ready()

        await self._slot.run(lambda: self._models.switch(full_name(self.project.config, name), try_it))
        self._log_model()

    # Starting and stopping

    async def start(self) -> None:
        """Connect to the models, and to MCP servers in the background. `run` does this itself."""
        self._models.connect()
        for role, model in self._models.by_role.items():
            if role != "main":  # the main one may have no name until its first request
                self._runtime.budget.require_price(model)
        if self.project.settings.sandbox.required and (problem := await self.project.sandbox.problem()):
            raise AgentError(f"The sandbox is required (sandbox.required) and does not work. {problem}")
        if not self._started:
            self._started = True
            self.project.start(lambda problem: self._conversation.log.append(ev.UserNotice(problem, "warning")))

    async def warm(self) -> None:
        """Do early what the first turn would wait for: load the model, and scan the workspace."""
        try:
            if self.model:
                await self._loop.requester.ready()
        finally:
            await self.project.checkpointer.warm()

    async def close(self) -> None:
        """Stop everything that this agent started, and let go of the conversation."""
        await self._slot.close()
        await self._disconnect()
        self._conversation.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _disconnect(self) -> None:
        self._started = False
        await self.project.stop()
        await self._models.close()

    def _load(self, resume: str | None, fork: bool) -> Conversation:
        if not resume:
            return self._conversation.fork(self._save) if fork else Conversation.new(self.project, self._save)
        conversation = Conversation.resume(self.project, resume, save=self._save and not fork)
        return conversation.fork(self._save) if fork else conversation

    def _wire(self, conversation: Conversation, mode: Mode) -> None:
        """Build what lasts as long as one conversation."""
        project, settings, log = self.project, self.project.settings, conversation.log
        log.listeners = self.listeners
        self._conversation = conversation
        self.undo = AgentUndo(log, project, self._slot)
        self._runtime = Runtime(
            log=log,
            policy=Policy(project.workspace.rules, mode, settings.allow, yolo=self.yolo, granted=conversation.granted),
            checkpoints=project.checkpointer,
            grants=conversation,
            attachments=conversation.attachments,
            models=self._models.by_role,
            budget=Budget(settings.max_steps, settings.token_budget, settings.max_cost),
            hooks=CommandHooks(settings.hooks, project.workspace, project.environment, lambda: self.id, project.report),
            approver=self._approver,
            redact=project.config.redact_output,
            stub_results=settings.stub_results,
            max_retries=settings.max_retries,
        )
        system = briefing.system_prompt(project, began=log.transcript.opened.at)
        self._loop = Loop(self._runtime, system, project.tools(self._runtime, system, self._tools))

    def _log_model(self) -> None:
        name = self.project.config.redact_output(self._models.main_name)
        if name and name != self.transcript.model:
            self._conversation.log.append(ev.ModelChange(name))

    def _mentions(self, message: str) -> list[Call]:
        briefing.require_sendable(message)
        return briefing.mentioned(self.project.workspace, message)

    async def _carry_out(self, plan: str, mode: Mode, edited: bool = False) -> Result:
        self.set_mode(mode)
        message = f"{prompts.CARRY_OUT} I changed it to:\n\n{plan}" if edited else prompts.CARRY_OUT
        return await self._turn(message, accepted=plan)

    async def _turn(
        self, message: str, calls: Sequence[Call] = (), accepted: str = "", media: Sequence[Media] = ()
    ) -> Result:
        waits = not self._started  # the app starts early and never waits: a server that is late joins a later step
        log = self._conversation.log

        async def work() -> str:
            self.working, self._loop.own_calls = True, list(calls)
            self._slot.notify()
            try:
                if accepted:
                    log.append(ev.PlanUpdate(accepted, accepted=True))
                if waits:
                    await self.project.mcp.ready(MCP_WAIT)
                await briefing.recall(self.project.memories, message, log, self._loop.context)
                return await self._loop.work()
            finally:
                self.working = False

        await self.start()
        self._log_model()
        return await run_turn(self._runtime, message, work, media=media)
