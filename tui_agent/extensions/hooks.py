"""Hooks as commands, in the shape that Claude Code and Codex share."""

import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from tui_agent.config.hook_matching import ALIASES, Condition, HookMatcher
from tui_agent.config.settings import Hook, HookCommand
from tui_agent.core.approval import HookResult, Hooks, ToolUse
from tui_agent.core.errors import AgentError
from tui_agent.core.text import clip, one_line
from tui_agent.extensions.documents import Report
from tui_agent.extensions.hook_input import tool_arguments, tool_input
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.processes import Program, Tail, run_process

HookEvent = Literal["PreToolUse", "PostToolUse", "Stop"]

OUTPUT_LIMIT = 1_000_000
"""The most bytes kept of each of a hook's streams."""
FEEDBACK_LIMIT = 10_000
"""The most characters from one hook that reach the model."""

_ROOT_VARIABLES = ("CLAUDE_PROJECT_DIR", "TUI_AGENT_PROJECT_DIR")
_PLACEHOLDER = re.compile("|".join(re.escape("${" + name + "}") for name in _ROOT_VARIABLES))


class _Specific(msgspec.Struct, rename="camel"):
    permission_decision: Literal["allow", "deny", "ask", "defer", ""] | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    additional_context: str | None = None


class _HookOutput(msgspec.Struct, rename="camel"):
    decision: Literal["approve", "allow", "block", "deny", ""] | None = None
    reason: str | None = None
    go_on: bool = msgspec.field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    hook_specific_output: _Specific | None = None


class CommandHooks(Hooks):
    """Runs the configured commands, one after another. They can block, and never grant."""

    def __init__(
        self,
        hooks: Mapping[HookEvent, Sequence[Hook]],
        workspace: Workspace,
        environment: dict[str, str],
        conversation: Callable[[], str],
        report: Report,
    ) -> None:
        self._groups = {event: [(_matcher(g.matcher, report), g.hooks) for g in hooks[event]] for event in hooks}
        self._workspace = workspace
        self._environment = environment | dict.fromkeys(_ROOT_VARIABLES, str(workspace.root))
        self._conversation = conversation
        self._report = report

    async def before_tool(self, use: ToolUse) -> HookResult:
        context = []
        for command in self._commands_for("PreToolUse", use):
            call = self._call(use)
            output = await self._ask("PreToolUse", command, call)
            context.append(_specific(output).additional_context or "")
            if reason := _objection(output) or _rewrite(output, use.tool, call["tool_input"]):
                return HookResult(objection=_words([reason]), context=_words(context))
        return HookResult(context=_words(context))

    async def after_tool(self, use: ToolUse, result: str) -> str:
        words = []
        for command in self._commands_for("PostToolUse", use):
            call = self._call(use)
            response = {"stdout": result, "stderr": "", "filePath": call["tool_input"].get("file_path")}
            output = await self._ask("PostToolUse", command, call | {"tool_response": response})
            words += [_objection(output), _specific(output).additional_context or ""]
        return _words(words)

    async def before_stop(self, answer: str, again: bool) -> str:
        fields = {"last_assistant_message": answer, "stop_hook_active": again}
        commands = dict.fromkeys(command for _, group in self._groups.get("Stop", ()) for command in group)
        outputs = [await self._ask("Stop", command, fields) for command in commands]
        return _words([_objection(each) for each in outputs]) if all(each.go_on for each in outputs) else ""

    def watches(self, name: str) -> bool:
        return bool(self._matching("PostToolUse", name))

    def _matching(self, event: HookEvent, tool: str) -> list[HookCommand]:
        return [command for matcher, group in self._groups.get(event, ()) if matcher.matches(tool) for command in group]

    def _commands_for(self, event: HookEvent, use: ToolUse) -> list[HookCommand]:
        """The hooks for this call. One that is listed again, even under another `if`, runs once."""
        commands = [
            replace(command, condition="")
            for command in self._matching(event, use.tool)
            if not command.condition or Condition(command.condition).holds(use, self._workspace.root)
        ]
        return list(dict.fromkeys(commands))

    def _call(self, use: ToolUse) -> dict[str, Any]:
        return {
            "tool_name": ALIASES.get(use.tool, (use.tool,))[0],
            "tool_input": tool_input(use, self._workspace),
            "tool_use_id": use.id,
        }

    async def _ask(self, event: HookEvent, command: HookCommand, fields: dict[str, Any]) -> _HookOutput:
        if command.unsupported:
            return _HookOutput("block", f"A hook for this call cannot run. Not supported: {command.unsupported}.")
        common = {"session_id": self._conversation(), "transcript_path": None, "cwd": str(self._workspace.root)}
        try:
            output = await self._run(command, common | {"hook_event_name": event} | fields)
        except (AgentError, OSError, ValueError, RecursionError) as error:
            line = command.command if command.args is None else shlex.join([command.command, *command.args])
            failure = f"The {event} hook `{one_line(line, 80)}` failed: {one_line(str(error), 400)}"
            self._report(failure)
            return _HookOutput("block", failure) if _failure_blocks(event, command) else _HookOutput()
        if output.system_message:
            self._report(output.system_message)
        return output

    async def _run(self, command: HookCommand, payload: dict[str, Any]) -> _HookOutput:
        out, err = bytearray(), Tail(OUTPUT_LIMIT)
        program = Program(
            argv=self._argv(command),
            env=self._environment,
            cwd=self._workspace.root,
            stdin=json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace"),
        )
        ending = await run_process(
            program,
            timeout=command.timeout,
            on_output=lambda chunk: out.extend(chunk[: OUTPUT_LIMIT - len(out)]),
            on_error=err.add,
        )
        if ending.timed_out:
            raise AgentError(f"it took more than {command.timeout:g} seconds. Raise its timeout.")
        return _parse_output(ending.code, out.decode(errors="replace").strip(), str(err).strip())

    def _argv(self, command: HookCommand) -> list[str]:
        if command.args is None:
            return [self._workspace.bash, "-c", command.command]
        root = str(self._workspace.root)
        return [_PLACEHOLDER.sub(lambda _: root, word) for word in (command.command, *command.args)]


def _matcher(text: str, report: Report) -> HookMatcher:
    matcher = HookMatcher(text)
    if fault := matcher.fault:
        report(f"The hook matcher {text!r} is not a regular expression ({fault}), so its hooks run for every tool.")
    return matcher


def _failure_blocks(event: HookEvent, command: HookCommand) -> bool:
    if event == "PreToolUse":  # a guard that is broken must not let everything through
        return command.on_failure != "continue"
    return event == "PostToolUse" and command.on_failure == "block"


def _parse_output(code: int | None, out: str, err: str) -> _HookOutput:
    if code == 2:
        return _HookOutput("block", err or out)
    if code:
        raise AgentError(f"exit code {code}. {err[-300:]}")
    try:
        return msgspec.json.decode(out, type=_HookOutput) if out.startswith("{") else _HookOutput()
    except msgspec.DecodeError as error:
        raise AgentError(f"its JSON output is wrong: {error}") from None


def _specific(output: _HookOutput) -> _Specific:
    return output.hook_specific_output or _Specific()


def _objection(output: _HookOutput) -> str:
    specific = _specific(output)
    reason = specific.permission_decision_reason or output.reason or "A hook objected and gave no reason."
    if not output.go_on:
        return f"A hook says to stop now. {output.stop_reason or ''}".strip()
    if specific.permission_decision in ("ask", "defer"):
        return f"A hook leaves this call to the user, so tell them of it. {reason}"
    return reason if {output.decision, specific.permission_decision} & {"block", "deny"} else ""


def _rewrite(output: _HookOutput, tool: str, sent: dict[str, Any]) -> str:
    """What runs must be what was judged and shown, so a hook's changes go back through the model."""
    updated = _specific(output).updated_input or {}
    changes = tool_arguments(tool, {key: value for key, value in updated.items() if value != sent.get(key)})
    return f"A hook wants the call repeated with {json.dumps(changes, ensure_ascii=False)}" if changes else ""


def _words(parts: list[str]) -> str:
    return "\n".join(clip(part, FEEDBACK_LIMIT, "a hook said more") for part in parts if part)
