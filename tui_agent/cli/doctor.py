"""`tui-agent doctor`: check a set-up from the config to a real tool call, and say how to fix what fails."""

import asyncio
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tui_agent.config.keys import saved_servers
from tui_agent.config.load import Config, config_path, load
from tui_agent.core.errors import AgentError, ModelError, describe
from tui_agent.core.model import Channel, Reply, Request, ToolSpec, UserMessage
from tui_agent.core.text import count, one_line, size_text, visible
from tui_agent.memory.memories import Memories
from tui_agent.models.connect import connect
from tui_agent.models.server.model import ServerModel
from tui_agent.models.wire.errors import shown_url
from tui_agent.shell.sandbox.sandbox import Sandbox
from tui_agent.store import conversations
from tui_agent.store.folders import folder, private
from tui_agent.store.saved_rules import SavedRules
from tui_agent.undo.blobs import BlobStore
from tui_agent.workspace.paths import Workspace

CheckStatus = Literal["ok", "warn", "fail"]

CHECKS = ("config", "key", "reach", "tool calling", "context size", "sandbox", "stores")
TRIAL_TOKENS = 1_024
SMALLEST_WINDOW, ROOMY_WINDOW = 4_096, 16_000

_MARKS = {"ok": ("✓", "green"), "warn": ("!", "yellow"), "fail": ("✗", "red")}
_PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
_TRIAL = Request(
    "You work through tools.",
    [UserMessage("Read the file hello.txt")],
    [ToolSpec("read_file", "Read a text file.", _PATH)],
)


def doctor(root: Path, options: dict[str, Any], trust: bool, yes: bool) -> int:
    """Print the checks, and give 1 if any failed. `yes` allows the downloads that they need."""
    report = _Checks(yes)
    try:
        report.config = config = load(root, options, trust)
    except AgentError as error:
        report.add("config", "fail", str(error))
        return 1
    _check_config(report, config)
    asyncio.run(_check_model(report, config))
    asyncio.run(_check_sandbox(report, config))
    _check_stores(report, config)
    return int(report.failed)


class _Checks:
    """Prints each check as it ends."""

    def __init__(self, yes: bool) -> None:
        self.config: Config | None = None
        self.failed = False
        self.yes = yes
        self._console = Console(highlight=False)
        self.status = self._console.status("")

    def add(self, check: str, status: CheckStatus, text: str) -> None:
        self.failed |= status == "fail"
        row = Table.grid(padding=(0, 1))
        for width in 1, max(map(len, CHECKS)), None:
            row.add_column(width=width, overflow="fold")
        shown = visible(self.config.redact(text) if self.config else text)
        row.add_row(Text(*_MARKS[status]), Text(check, "bold"), Text(shown))
        self._console.print(row)

    def stream(self, channel: Channel, text: str) -> None:
        if channel == "status":
            self.status.update(Text(one_line(text)))
        elif channel == "warning":
            self.add("", "warn", text)

    async def confirm(self, question: str) -> bool:
        self.add("", "warn", f"{question} Yes, by --yes.")
        return True


def _check_config(report: _Checks, config: Config) -> None:
    path = config_path()
    report.add("config", "ok", str(path) if path.exists() else f"defaults; there is no {path}")
    for warning in config.warnings:
        report.add("", "warn", warning)
    if config.untrusted:
        lines = "".join(f"\n- {line}" for line in config.untrusted)
        report.add("", "warn", f"This folder is not trusted, so these are ignored. Pass --trust to load them.{lines}")


async def _check_model(report: _Checks, config: Config) -> None:
    try:
        # The trial must show what the model does when it is free to choose, and must end even if the model would not.
        cap = config.settings.max_output_tokens or TRIAL_TOKENS
        config = replace(config, settings=replace(config.settings, tool_choice=None, max_output_tokens=cap))
        model = connect(config, confirm=report.confirm if report.yes else None)
        for name in filter(None, (config.settings.small_model, config.settings.fallback_model)):
            connect(config, name)
    except AgentError as error:
        return report.add("key", "fail", str(error))
    endpoint = model.endpoint
    report.add("key", "ok", f"from {endpoint.key_source}" if endpoint.key else "none is sent")
    try:
        with report.status:
            report.stream("status", f"asking {model.name}")
            await model.start(report.stream)
            reply = await model.reply(_TRIAL, report.stream)
    except AgentError as error:
        malformed = isinstance(error, ModelError) and error.fault == "malformed_call"
        return report.add("tool calling" if malformed else "reach", "fail", str(error))
    else:
        report.add("reach", "ok", f"{model.name} answers at {shown_url(model.endpoint)}")
        report.add("tool calling", *_judge_call(reply))
        report.add("context size", *_judge_window(model))
    finally:
        await model.close()


def _judge_call(reply: Reply) -> tuple[CheckStatus, str]:
    if any(call.name == "read_file" and "hello.txt" in call.arguments for call in reply.calls):
        return "ok", "it called the tool that it was asked to"
    if reply.cut_off:
        return (
            "fail",
            "Its reply was cut off before a call. Raise max_output_tokens, or choose a model trained for tools.",
        )
    said = " ".join([reply.text, *(call.name + call.arguments for call in reply.calls)])
    return "fail", (
        f"Asked to read a file, it gave “{one_line(said, 80)}”. Choose a model that is trained for tools. "
        "llama-server needs --jinja, and vLLM needs --enable-auto-tool-choice with a --tool-call-parser."
    )


def _judge_window(model: ServerModel) -> tuple[CheckStatus, str]:
    found = f"{model.window:,} tokens ({model.window_source})"
    if model.window >= ROOMY_WINDOW:
        return "ok", found
    return "fail" if model.window < SMALLEST_WINDOW else "warn", (
        f"{found} is little for an agent. Give the server 32,000 or more: OLLAMA_CONTEXT_LENGTH for Ollama, "
        "-c for llama-server, --max-model-len for vLLM, the model's load settings in LM Studio."
    )


async def _check_sandbox(report: _Checks, config: Config) -> None:
    settings = config.settings
    sandbox = Sandbox(Workspace(config.root, settings.deny), settings.sandbox)
    if download := await sandbox.upgrade():
        try:
            if report.yes:
                await report.confirm(f"Download {download.title} ({size_text(await download.measure())})?")
                with report.status:
                    await sandbox.install(download, lambda text: report.stream("status", text))
            else:
                report.add(
                    "", "warn", f"This machine's bubblewrap is missing or old. Add --yes to fetch {download.title}."
                )
        except AgentError as error:
            report.add("", "warn", str(error))
    if problem := await sandbox.problem():
        report.add("sandbox", "fail" if settings.sandbox.required else "warn", problem)
    else:
        rehearsals = (
            "work" if await sandbox.can_rehearse() else "need bubblewrap 0.11, and no sandbox.network or .write"
        )
        report.add("sandbox", "ok", f"commands that nobody approved are confined; rehearsals {rehearsals}")


def _check_stores(report: _Checks, config: Config) -> None:
    root = config.root
    checks: list[Callable[[], str]] = [
        lambda: _checkpoints(root),
        lambda: _conversations(root),
        lambda: count(Memories(root).check(), "saved note"),
        lambda: count(len(SavedRules(root).load()), "rule"),
        lambda: count(len(saved_servers()), "key"),
    ]
    sound = []
    for check in checks:
        try:
            sound.append(check())
        except (AgentError, OSError) as error:
            report.add("stores", "fail", describe(error))
    if len(sound) == len(checks):
        report.add("stores", "ok", f"{', '.join(sound)}, in {folder('data')}")


def _checkpoints(root: Path) -> str:
    blobs = BlobStore(root)
    try:
        return f"{blobs.check() / 1e6:,.0f} MB of checkpoints"
    except AgentError as error:
        sequel = "The next step sets it aside" if blobs.damaged else "Until that is mended, steps that write ask first"
        raise AgentError(f"Undo cannot work: {error}. {sequel}.") from None


def _conversations(root: Path) -> str:
    with tempfile.TemporaryFile(dir=private(folder("data") / "conversations")) as probe:
        probe.write(b"room")
    paths = conversations.paths(root)
    for path in paths[:1]:
        conversations.read(path)
    return count(len(paths), "conversation")
