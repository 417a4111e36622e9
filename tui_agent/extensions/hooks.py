"""Hooks as shell commands, in the shape that Claude Code and Codex share."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import msgspec

from tui_agent.config import Hook, HookCommand
from tui_agent.core.errors import AgentError
from tui_agent.core.hooks import HookResult, Hooks, ToolUse
from tui_agent.core.text import clip, one_line
from tui_agent.extensions.documents import Report
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.processes import run_process

Event = Literal["PreToolUse", "PostToolUse", "Stop"]

ALIASES = {
    "shell": ("Bash",),
    "read_file": ("Read",),
    "write_file": ("Write", "apply_patch"),
    "edit_file": ("Edit", "MultiEdit", "apply_patch"),
    "search": ("Grep",),
    "list_dir": ("LS", "Glob"),
    "web_fetch": ("WebFetch",),
    "delegate": ("Agent", "Task"),
    "skill": ("Skill",),
}
"""Our tools as existing hooks know them. The first name is the one that a hook is told."""

OUTPUT_LIMIT = 1_000_000
"""The most bytes kept of each of a hook's streams."""
FEEDBACK_LIMIT = 10_000
"""The most characters from one hook that reach the model."""


class _Specific(msgspec.Struct, rename="camel"):
    permission_decision: str | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    additional_context: str | None = None


class _Verdict(msgspec.Struct, rename="camel"):
    decision: str | None = None
    reason: str | None = None
    go_on: bool = msgspec.field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    hook_specific_output: _Specific | None = None


class CommandHooks(Hooks):
    """Runs the configured commands, one after another. They can block, and never grant."""

    def __init__(
        self,
        hooks: Mapping[Event, Sequence[Hook]],
        workspace: Workspace,
        environment: dict[str, str],
        conversation: Callable[[], str],
        report: Report,
    ) -> None:
        self._groups = {event: [(_matcher(g.matcher, report), g.hooks) for g in hooks[event]] for event in hooks}
        self._workspace = workspace
        root = str(workspace.root)
        self._environment = environment | {"CLAUDE_PROJECT_DIR": root, "TUI_AGENT_PROJECT_DIR": root}
        self._conversation = conversation
        self._report = report

    async def before_tool(self, use: ToolUse) -> HookResult:
        for command in self._commands("PreToolUse", use.tool):
            call = self._call(use.tool, use.arguments)
            verdict = await self._ask("PreToolUse", command, call)
            if reason := _objection(verdict) or _rewrite(verdict, call["tool_input"]):
                return HookResult(_words([reason]))
        return HookResult()

    async def after_tool(self, use: ToolUse, result: str) -> str:
        words = []
        for command in self._commands("PostToolUse", use.tool):
            call = self._call(use.tool, use.arguments)
            response = {"stdout": result, "stderr": "", "filePath": call["tool_input"].get("file_path")}
            verdict = await self._ask("PostToolUse", command, call | {"tool_response": response})
            words += [_objection(verdict), _specific(verdict).additional_context or ""]
        return _words(words)

    async def before_stop(self, answer: str, again: bool) -> str:
        fields = {"last_assistant_message": answer, "stop_hook_active": again}
        verdicts = [await self._ask("Stop", command, fields) for command in self._commands("Stop")]
        return _words([_objection(each) for each in verdicts]) if all(each.go_on for each in verdicts) else ""

    def watches(self, name: str) -> bool:
        return bool(self._commands("PostToolUse", name))

    def _commands(self, event: Event, tool: str = "") -> list[HookCommand]:
        names = (tool, *ALIASES.get(tool, ()))
        groups = [group for match, group in self._groups.get(event, ()) if not tool or any(map(match.search, names))]
        return list(dict.fromkeys(command for group in groups for command in group))

    def _call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        given = dict(arguments)
        if name in ALIASES and isinstance(given.get("path"), str):
            with suppress(AgentError):
                given["file_path"] = str(self._workspace.resolve(given["path"]))
        return {"tool_name": ALIASES.get(name, (name,))[0], "tool_input": given}

    async def _ask(self, event: Event, command: HookCommand, fields: dict[str, Any]) -> _Verdict:
        common = {"session_id": self._conversation(), "transcript_path": None, "cwd": str(self._workspace.root)}
        try:
            verdict = await self._run(command, common | {"hook_event_name": event} | fields)
        except (AgentError, OSError, ValueError, RecursionError) as error:
            failure = f"The {event} hook `{one_line(command.command, 80)}` failed: {one_line(str(error), 400)}"
            self._report(failure)
            # A guard that is broken must not let everything through.
            return _Verdict("block", failure) if event == "PreToolUse" else _Verdict()
        if verdict.system_message:
            self._report(verdict.system_message)
        return verdict

    async def _run(self, command: HookCommand, payload: dict[str, Any]) -> _Verdict:
        out, err = bytearray(), bytearray()

        def keep_tail(chunk: bytes) -> None:
            err.extend(chunk)
            del err[:-OUTPUT_LIMIT]

        ending = await run_process(
            [self._workspace.bash, "-c", command.command],
            cwd=self._workspace.root,
            env=self._environment,
            timeout=command.timeout,
            stdin=json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace"),
            on_output=lambda chunk: out.extend(chunk[: OUTPUT_LIMIT - len(out)]),
            on_error=keep_tail,
        )
        if ending.timed_out:
            raise AgentError(f"it took more than {command.timeout:g} seconds. Raise its timeout.")
        return _verdict(ending.code, out.decode(errors="replace").strip(), err.decode(errors="replace").strip())


def _matcher(text: str, report: Report) -> re.Pattern[str]:
    if re.fullmatch(r"[\w|, -]+", text):
        return re.compile(f"^(?:{re.sub('[, ]', '|', text)})$")
    try:
        return re.compile("" if text == "*" else text)
    except re.error as error:
        report(f"The hook matcher {text!r} is not a regular expression ({error}), so its hooks run for every tool.")
        return re.compile("")


def _verdict(code: int | None, out: str, err: str) -> _Verdict:
    if code == 2:
        return _Verdict("block", err or out)
    if code:
        raise AgentError(f"exit code {code}. {err[-300:]}")
    try:
        return msgspec.json.decode(out, type=_Verdict) if out.startswith("{") else _Verdict()
    except msgspec.DecodeError as error:
        raise AgentError(f"its JSON output is wrong: {error}") from None


def _specific(verdict: _Verdict) -> _Specific:
    return verdict.hook_specific_output or _Specific()


def _objection(verdict: _Verdict) -> str:
    specific = _specific(verdict)
    reason = specific.permission_decision_reason or verdict.reason or "A hook objected and gave no reason."
    if not verdict.go_on:
        return f"A hook says to stop now. {verdict.stop_reason or ''}".strip()
    if specific.permission_decision == "ask":
        return f"A hook leaves this call to the user, so tell them of it. {reason}"
    return reason if {verdict.decision, specific.permission_decision} & {"block", "deny"} else ""


def _rewrite(verdict: _Verdict, sent: dict[str, Any]) -> str:
    """What runs must be what was judged and shown, so a hook's changes go back through the model."""
    updated = _specific(verdict).updated_input or {}
    changes = {key: value for key, value in updated.items() if value != sent.get(key)}
    return f"A hook wants the call repeated with {json.dumps(changes, ensure_ascii=False)}" if changes else ""


def _words(parts: list[str]) -> str:
    return "\n".join(clip(part, FEEDBACK_LIMIT, "a hook said more") for part in parts if part)
