"""The words that every front end uses for steps and receipts. All of them are safe to print."""

from collections import defaultdict

from tui_agent.core.events import CommandRun, Level, Result, StepApproval
from tui_agent.core.log.transcript import ModelStep, ToolStep
from tui_agent.core.model import Usage
from tui_agent.core.text import count, duration, money, one_line, short_number

GLYPHS = {
    "queued": "·",
    "asking": "?",
    "running": "◐",
    "ok": "✓",
    "failed": "✗",
    "denied": "⊘",
    "cancelled": "■",
    "unknown": "?",
}
TONES = {
    "queued": "faint",
    "asking": "warning",
    "running": "accent",
    "ok": "success",
    "failed": "error",
    "denied": "warning",
    "cancelled": "muted",
    "unknown": "warning",
}
UNEXPLAINED = "not named by the command: it may be your own change"
OVERLAPPED = "Another tui-agent was at work in this folder, so some of these changes may be its own."

_VERBS = {
    "read_file": "read",
    "list_dir": "list",
    "write_file": "write",
    "edit_file": "edit",
    "calculator": "calc",
    "ask_user": "ask",
    "web_fetch": "fetch",
}
_MOST_FILES = 12
_MOST_CHECKS = 4


def verb(tool: str) -> str:
    """A tool's short name."""
    return _VERBS.get(tool) or one_line(tool.removeprefix("mcp__").replace("__", ":"), 40)


def model_label(name: str) -> str:
    """A model's name without its provider or its server."""
    return one_line((name.partition("@http")[0] or name).rpartition("/")[2], 32)


def outcome(step: ModelStep | ToolStep) -> str:
    """A few words on how a step went: "+1 −2", "1.2k → 86", "denied"."""
    if isinstance(step, ModelStep):
        if step.reply:
            return f"{short_number(step.reply.usage.input)} → {short_number(step.reply.usage.output)}"
        return one_line(step.error)
    if step.undone:
        return "undone"
    changes = step.result and step.result.changes
    if changes and changes.files and not step.diff and step.status == "ok":
        return f"changed {count(len(changes.files), 'path')}"
    if step.result and step.result.summary:
        return one_line(step.result.summary)
    return {"asking": "waiting for you", "denied": "denied", "cancelled": "stopped"}.get(step.status, "")


def spending(usage: Usage) -> str:
    """`8.1k tokens (6.0k cached), $0.0040`."""
    cached = f" ({short_number(usage.cached)} cached)" if usage.cached else ""
    return f"{short_number(usage.tokens)} tokens{cached}, {money(usage.cost)}"


def receipt_lines(result: Result) -> list[tuple[str, str, Level]]:
    """The receipt as (label, text, level) rows. There are none for a turn that changed and risked nothing."""
    receipt = result.receipt
    rows: list[tuple[str, str, Level]] = [
        (file.change, f"{one_line(file.path)}  +{file.added} −{file.removed}", "info")
        for file in receipt.files[:_MOST_FILES]
    ]
    if len(receipt.files) > _MOST_FILES:
        rows.append(("", f"and {count(len(receipt.files) - _MOST_FILES, 'more file')}", "info"))
    rows += [("allowed", line, "info") for line in _by_whom(receipt.allowed)]
    rows += [("denied", line, "warning") for line in _by_whom(receipt.denied)]
    rows += [("no undo", one_line(gap), "warning") for gap in receipt.gaps]
    if not rows:
        return []
    latest = receipt.checks[-_MOST_CHECKS:]
    rows += [_command_row("check", check) for check in receipt.checks if check in latest or not check.passed]
    last = receipt.last_command
    if last and last not in receipt.checks and not (last.passed and receipt.checks):
        rows.append(_command_row("last run", last))
    used = f"{count(result.steps, 'step')}, {duration(result.seconds)}, {spending(result.usage)}"
    return [*rows, ("used", used, "info")] if result.usage.tokens else rows


def _command_row(label: str, run: CommandRun) -> tuple[str, str, Level]:
    endings = []
    for stage in run.failed_stages:
        name = "its first part" if run.command.startswith(stage.command) else one_line(stage.command, 30)
        ending = "was cut off, result unknown" if stage.cut_off else f"failed with exit {stage.exit_code}"
        endings.append(f"{name} {ending}")
    if run.hidden:
        endings.append("result unknown, as an inner shell hid it")
    if run.exit_code is None:
        endings.append("did not finish")
    elif run.exit_code or not endings:
        endings.append(f"exit {run.exit_code}")
    if run.stale:
        endings.append("and files changed after it")
    level: Level = "info" if run.passed and not run.stale else "warning"
    return label, f"{one_line(run.command, 60)} → {', '.join(endings)}", level


def _by_whom(approvals: tuple[StepApproval, ...]) -> list[str]:
    groups: defaultdict[str, list[StepApproval]] = defaultdict(list)
    for approval in approvals:
        groups[approval.by].append(approval)
    lines = []
    for by, group in groups.items():
        if len(group) <= 3:
            steps = ", ".join(f"{verb(v.tool)} {one_line(v.target, 40)} (step {v.step})" for v in group)
        else:
            steps = "steps " + ", ".join(str(approval.step) for approval in group)
        lines.append(f"by {one_line(by)}: {steps}")
    return lines
