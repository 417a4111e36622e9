"""Reading one source of settings: a config.toml with its hooks.json, or a .env."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

from tui_agent.config.hook_matching import BUILT_IN, Condition, HookMatcher, names_of
from tui_agent.config.providers import is_url, split_url
from tui_agent.config.settings import Settings
from tui_agent.core.errors import AgentError
from tui_agent.core.policy.rules import Rule
from tui_agent.core.text import one_line
from tui_agent.store import folders
from tui_agent.workspace.text import decode

SettingsSource = dict[str, Any]
"""The settings that one source gives, as plain data."""

FILE_LIMIT = 1_000_000

_HOOK_FIELDS = ("type", "command", "args", "if", "timeout", "onFailure")
_LABELS = re.compile(r"description|statusMessage|name|id|\$schema|[$_]?comment|//")
_WITHOUT_EFFECT = ("once", "commandWindows", "command_windows", "additionalContextLimit")
"""Claude Code honours `once` only in skills. The others are Codex's, for Windows and for its own cut of long output."""


def read_bytes(path: Path) -> bytes:
    """A small file's content. What is missing or no regular file, such as a virtualenv named `.env`, is empty."""
    try:
        if not path.is_file():
            return b""
        if path.stat().st_size > FILE_LIMIT:
            raise AgentError(f"{path} is over the limit of {FILE_LIMIT:,} bytes.")
        return path.read_bytes()
    except OSError as error:
        raise AgentError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    """A small file's text, with plain newlines."""
    if not (data := read_bytes(path)):
        return ""
    return io.StringIO(decode(data), newline=None).read()


def read_folder(folder: Path, warnings: list[str]) -> SettingsSource:
    """The checked settings of `config.toml` and `hooks.json` in `folder`."""
    layer: SettingsSource = {}
    for name, read in ("config.toml", _toml), ("hooks.json", _hooks):
        path, notes = folder / name, list[str]()
        if not (text := read_text(path)).strip():
            continue
        try:
            content = read(text, notes)
        except (ValueError, RecursionError) as error:
            raise AgentError(f"{path}: {error}") from None
        layer = merge(layer, checked(content, str(path)))
        notes += _idle_hooks(content, folder)
        warnings += (f"{path}: {one_line(note, 400)}" for note in dict.fromkeys(notes))
    return layer


def read_dotenv(path: Path) -> dict[str, str]:
    """A .env's variables. `${NAME}` sees only the file, so that a folder cannot help itself to the user's secrets."""
    values: dict[str, str] = {}
    if text := read_text(path):
        from dotenv.parser import parse_stream
        from dotenv.variables import parse_variables

        for line in parse_stream(io.StringIO(text)):
            if line.key and line.value:
                values[line.key] = "".join(part.resolve(values) for part in parse_variables(line.value))[:10_000]
    return values


def merge(weak: SettingsSource, strong: SettingsSource) -> SettingsSource:
    """Tables merge, lists add up, and for any other value the stronger one wins."""
    merged = weak | strong
    for key in weak.keys() & strong.keys():
        if isinstance(weak[key], dict):
            merged[key] = merge(weak[key], strong[key])
        elif isinstance(weak[key], list | tuple):
            merged[key] = [*weak[key], *(item for item in strong[key] if item not in weak[key])]
    return merged


def checked(layer: SettingsSource, source: str) -> SettingsSource:
    """`layer`, with any `MODEL@URL` split in two. A mistake names `source` and the key."""
    if fault := next(_faults(layer, Settings, ""), "") or next(_senseless(layer), ""):
        raise AgentError(f"{source}: {one_line(fault, 400)}")
    model, url = split_url(layer.get("model", ""))
    return layer | {"model": model, "base_url": url} if url else layer


def suggestion(name: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, with a space before it, or ""."""
    from difflib import get_close_matches

    near = get_close_matches(name, list(names), 2, 0.75)
    return f" Did you mean {' or '.join(near)}?" if near else ""


def _toml(text: str, notes: list[str]) -> SettingsSource:
    import tomllib

    return tomllib.loads(text)


def _hooks(text: str, notes: list[str]) -> SettingsSource:
    """Other agents write this file too, so what only they support is noted rather than fatal."""

    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        seen = set()
        for key, _ in pairs:
            if key in seen and not _LABELS.fullmatch(key):
                notes.append(f"{key} appears twice in one object, and only the last counts.")
            seen.add(key)
        return {key: value for key, value in pairs if value is not None}

    class Group(msgspec.Struct):
        hooks: list[dict[str, Any]]
        matcher: str = ""

    class File(msgspec.Struct, rename="camel"):
        hooks: dict[str, list[Group]]
        disable_all_hooks: bool = False

    try:
        content = json.loads(text, object_pairs_hook=table)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"{place}: {error.msg}. It must be plain JSON, with no comments or trailing commas.") from None
    if msgspec.convert(content, File).disable_all_hooks:
        notes.append("disableAllHooks is set, so this file's hooks will not run.")
        return {}
    notes += (f"{key} is not read from this file." for key in _other_keys(content, "hooks", "disableAllHooks"))
    supported = get_args(get_args(Settings.__annotations__["hooks"])[0])
    hooks = {}
    for event, groups in content["hooks"].items():
        if event in supported:
            hooks[event] = [
                {"matcher": group.get("matcher", ""), "hooks": list(_commands(event, group, notes))} for group in groups
            ]
        else:
            notes.append(f"{event} hooks are not supported and will not run.{suggestion(event, supported)}")
    return {"hooks": hooks}


def _commands(event: str, group: dict[str, Any], notes: list[str]) -> Iterator[dict[str, Any]]:
    """The group's hooks that can run as written. A guard that cannot is kept without its command, to block calls."""
    for written in group["hooks"]:
        hook = {key: value for key, value in written.items() if not _changes_nothing(event, key, written)}
        unsupported = ", ".join(_unsupported(event, group, hook))
        if not unsupported:
            yield {key: value for key, value in hook.items() if key in _HOOK_FIELDS}
            continue
        name = f"the {event} hook `{one_line(str(hook['command']), 60)}`" if "command" in hook else f"a {event} hook"
        note = f"{name} will not run. Not supported: {unsupported}."
        in_background = hook.get("async") or hook.get("asyncRewake")  # such a hook could not have blocked a call
        if event == "PreToolUse" and not in_background:
            notes.append(f"{note} Calls that it matches are blocked until you change or remove it.")
            yield {"command": "", "if": hook.get("if", ""), "unsupported": unsupported}
        else:
            notes.append(note)


def _changes_nothing(event: str, key: str, hook: dict[str, Any]) -> bool:
    """Whether a hook means the same without this field. Leaving it out keeps it out of the trust fingerprint."""
    value = hook[key]
    match key:
        case "async" | "asyncRewake":
            return value is False
        case "if":
            return bool(value == "")
        case "shell":
            return value == "bash" or "args" in hook
        case "onFailure":
            return event == "Stop" or value == ("block" if event == "PreToolUse" else "continue")
        case _:
            return key in _WITHOUT_EFFECT


def _unsupported(event: str, group: dict[str, Any], hook: dict[str, Any]) -> Iterator[str]:
    if hook.get("type", "command") != "command":
        yield f"the type {hook['type']}"
        return
    yield from (f"the field {key}" for key in _other_keys(hook, *_HOOK_FIELDS))
    yield from (f"the field {key} on its group" for key in _other_keys(group, "matcher", "hooks"))
    if event == "Stop" and "if" in hook:
        yield "the field if, where there is no call to match"


def _other_keys(table: dict[str, Any], *known: str) -> list[str]:
    return [key for key in table if key not in known and not _LABELS.fullmatch(key)]


def _idle_hooks(layer: SettingsSource, folder: Path) -> Iterator[str]:
    """Notes on each `matcher` and `if` that no call can meet."""
    groups = [group for event in ("PreToolUse", "PostToolUse") for group in layer.get("hooks", {}).get(event, ())]
    if not groups:
        return
    tools = [*BUILT_IN, *_custom_tools(folder), *_custom_tools(folders.folder("config"))]
    for group in groups:
        matcher = HookMatcher(group.get("matcher", ""))
        for part in matcher.unmatched(tools):
            yield f"the hook matcher {part!r} matches no tool that is known here.{_matcher_hint(part, tools)}"
        for text in filter(None, (hook.get("if") for hook in group["hooks"])):
            condition = Condition(text)
            named = [tool for tool in tools if condition.names(tool)]
            if not named and not condition.rule.tool.lower().startswith("mcp__"):
                hint = _matcher_hint(condition.rule.tool, tools)
                yield f"a hook's if, {text!r}, names no tool that is known here.{hint}"
            elif named and "*" not in condition.rule.tool and not any(map(matcher.matches, named)):
                yield f"a hook's if, {text!r}, names a tool that its matcher {matcher.text!r} leaves out."


def _custom_tools(folder: Path) -> Iterator[str]:
    """The names that a folder's custom tools may have. Its files are only read, since it may not be trusted."""
    for path in (folder / "tools").glob("*.py"):
        with suppress(AgentError):  # loading the tools reports it
            yield from re.findall(r"\bdef\s+(\w+)", read_bytes(path).decode(errors="replace"))


def _matcher_hint(text: str, tools: list[str]) -> str:
    if re.fullmatch(r"\w+\(.*\)", text):
        return " A matcher sees only the tool's name; a rule goes in the hook's `if`."
    return suggestion(text, (name for tool in tools for name in names_of(tool)))


def _faults(value: Any, kind: Any, path: str) -> Iterator[str]:
    """What keeps `value` from being a `kind`, deepest first. msgspec's own paths leave out the keys of tables."""
    try:
        msgspec.convert(value, kind)
        return
    except msgspec.ValidationError as error:
        reason = str(error)
    kind = get_args(kind)[0] if get_origin(kind) is Annotated else kind
    parts, prefix = get_args(kind), f"{path}." if path else ""
    if isinstance(value, dict) and hasattr(kind, "__struct_fields__"):
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        for key, part in value.items():
            yield from _faults(part, fields[key], prefix + key) if key in fields else [_unknown(prefix, key, fields)]
    elif isinstance(value, dict) and get_origin(kind) is dict:
        for key, part in value.items():
            yield from _faults(key, parts[0], prefix + key)
            yield from _faults(part, parts[1], prefix + key)
    elif isinstance(value, list) and get_origin(kind) is tuple:
        for index, part in enumerate(value):
            yield from _faults(part, parts[0], f"{path}[{index}]")
    choices = [str(word) for part in (kind, *parts) if get_origin(part) is Literal for word in get_args(part)]
    yield f"{path} must be {' or '.join(choices)}, not {value!r}." if choices else f"{path}: {reason}."


def _unknown(prefix: str, key: str, fields: Iterable[str]) -> str:
    if key == "api_key":
        hint = " Keys stay out of this file: use an environment variable, or paste the key in the app."
    elif prefix and key in Settings.__struct_fields__:
        hint = " Move it above the first [table]."
    else:
        hint = suggestion(key, fields)
    return f"{prefix}{key} is not a setting.{hint}"


def _senseless(layer: SettingsSource) -> Iterator[str]:
    """Values of the right type that cannot work."""
    for key in "allow", "deny":
        for rule in layer.get(key, ()):
            try:
                Rule.parse(rule)
            except AgentError as error:
                yield f"{key}: {error}"
    for event, groups in layer.get("hooks", {}).items():
        for text in filter(None, (hook.get("if") for group in groups for hook in group["hooks"])):
            if event == "Stop":
                yield "hooks.Stop: a Stop hook cannot have an if, because there is no call to match."
            try:
                Condition(text)
            except AgentError as error:
                yield f"hooks.{event}: if: {error}"
    for prefix, table in {"": layer, **{f"providers.{n}.": t for n, t in layer.get("providers", {}).items()}}.items():
        if table.get("base_url") and not is_url(table["base_url"]):
            yield f"{prefix}base_url must be a whole URL, such as http://localhost:8000/v1."
        if not (table.get("api_key_env") or "_").isidentifier():
            yield f"{prefix}api_key_env must be the name of an environment variable, not the key itself."
