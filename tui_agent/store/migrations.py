"""Events that release 0.1.0 saved as words alone get their typed fields as they are read. The file stays as it is."""

from msgspec.structs import replace

from tui_agent.core.action import ToolKind
from tui_agent.core.events import ApprovalResult, Decider, Event, ModelNote, PlanItem, PlanStatus, PlanUpdate, ToolCall

_KINDS: dict[str, ToolKind] = {
    "read_file": "read",
    "list_dir": "read",
    "search": "read",
    "write_file": "edit",
    "edit_file": "edit",
    "shell": "execute",
    "web_fetch": "fetch",
}
_DECIDERS: dict[str, Decider] = {
    "you": "user",
    "a hook": "hook",
    "--yolo": "yolo",
    "read-only sandbox": "sandbox",
    "default": "nobody",
    "plan mode": "plan",
    "ask mode": "ask",
    "edits mode": "edits",
    "auto mode": "auto",
}
_STATUSES: dict[str, PlanStatus] = {"[x]": "completed", "[>]": "in_progress"}


def upgraded(event: Event) -> Event:
    """`event` as this version would have written it."""
    match event:
        case ToolCall(kind=None):
            name = event.call.name
            return replace(event, kind=_KINDS.get(name, "other"), keep_result=name in ("ask_user", "skill"))
        case ApprovalResult(decider=None):
            return replace(event, decider=_DECIDERS.get(event.by, "rule"))
        case ModelNote(kind="mode") if event.text.startswith("Plan mode is on"):
            return replace(event, planning=True)
        case ModelNote(kind="memory", memories=()):
            return replace(event, memories=tuple(event.text.split("\n- ")[1:]))
        case PlanUpdate(accepted=False, items=()):
            items = (PlanItem(line[4:], _STATUSES.get(line[:3], "pending")) for line in event.text.splitlines())
            return replace(event, items=tuple(items))
    return event
