"""Tools, and the one way to make them from typed functions."""

import inspect
import json
import re
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, Protocol, get_type_hints, overload

import msgspec

from tui_agent.core.action import Action, Output, Permission, Risk, RunContext, ToolKind
from tui_agent.core.attachments import Media
from tui_agent.core.changes import Footprint
from tui_agent.core.errors import AgentError, ToolError
from tui_agent.core.model import ToolSpec
from tui_agent.core.shield import in_daemon_thread


class Tool(Protocol):
    """Something that the model can call. The core knows a tool only by what it declares here."""

    @property
    def name(self) -> str: ...

    @property
    def spec(self) -> ToolSpec: ...

    @property
    def traits(self) -> "Traits": ...

    async def prepare(self, arguments: dict[str, Any]) -> Action:
        """Work out what the call will do, or raise `ToolError`."""


class Traits(msgspec.Struct, frozen=True, kw_only=True):
    """What a tool declares about all its calls. What one call needs permission for is in its `Action`."""

    kind: ToolKind = "other"
    read_only: bool = False
    """Its calls may run side by side, and sub-agents may have it."""
    keep_result: bool = False
    """Its results are never replaced by stubs, because calling it again would not bring them back."""


class FunctionTool:
    """A tool whose schema is a function's signature and whose description is its docstring.

    The function is the work itself, and runs once the call is allowed. With `prepares`, it runs before that, and
    returns the `Action` to be judged.
    """

    def __init__(
        self, function: Callable[..., Any], traits: Traits, prepares: bool = False, bound: tuple[Any, ...] = ()
    ) -> None:
        self.name: str = function.__name__
        self.traits = traits
        self._function = function
        self._prepares = prepares
        self._bound = bound

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*self._bound, *args, **kwargs)

    def bind(self, *leading: Any) -> "FunctionTool":
        """The same tool with its first parameters filled in and hidden from the model."""
        return FunctionTool(self._function, self.traits, self._prepares, self._bound + leading)

    @cached_property
    def spec(self) -> ToolSpec:
        (_,), definitions = msgspec.json.schema_components([self._arguments], ref_template="#/$defs/{name}")
        schema = definitions.pop(self._arguments.__name__)
        schema.pop("additionalProperties")
        if definitions:
            schema["$defs"] = definitions
        description = re.sub(r"(?<=\S)\n(?=[\w`])", " ", inspect.getdoc(self._function) or "")
        return ToolSpec(self.name, description, _lean(schema))

    async def prepare(self, arguments: dict[str, Any]) -> Action:
        work = partial(self._invoke, self._checked(arguments))
        if self._prepares:
            action: Action = await work()
            return action

        async def run(context: RunContext) -> Output:
            return _output(await work())

        target, preview = describe_arguments(arguments)
        if self.traits.read_only:
            return Action(run, target, preview=preview)
        permission = Permission(Risk.OUTSIDE, reason="runs a custom tool", pattern="")
        return Action(run, target, permissions=(permission,), preview=preview, footprint=Footprint())

    async def _invoke(self, arguments: dict[str, Any]) -> Any:
        if inspect.iscoroutinefunction(self._function):
            return await self(**arguments)
        result = await in_daemon_thread(partial(self, **arguments))
        # A plain decorator around an async function hides that it is one.
        return await result if inspect.isawaitable(result) else result

    def _checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        fields = msgspec.structs.fields(self._arguments)
        optional = {field.name for field in fields if not field.required}
        given = {name: value for name, value in arguments.items() if value is not None or name not in optional}
        try:
            return msgspec.structs.asdict(msgspec.convert(given, self._arguments, strict=False))
        except msgspec.ValidationError as error:
            usage = ", ".join(field.name + ("" if field.required else "?") for field in fields)
            raise ToolError(f"Bad arguments: {error}. Call it again as {self.name}({usage}).") from None

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self._function, include_extras=True)

    @cached_property
    def _arguments(self) -> type[msgspec.Struct]:
        parameters = list(inspect.signature(self._function).parameters.values())[len(self._bound) :]
        fields = [
            (p.name, self._hints.get(p.name, Any), msgspec.NODEFAULT if p.default is p.empty else p.default)
            for p in parameters
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


Decorator = Callable[[Callable[..., Any]], FunctionTool]


class _ToolDecorator:
    """`@tool` and `@tool.prepare`."""

    @overload
    def __call__(self, function: Callable[..., Any], *, read_only: bool = False) -> FunctionTool: ...
    @overload
    def __call__(self, *, read_only: bool = False) -> Decorator: ...
    def __call__(self, function: Callable[..., Any] | None = None, *, read_only: bool = False) -> Any:
        """Make a tool of a typed function, sync or async. Its calls ask for approval unless it is `read_only`."""
        decorator = partial(FunctionTool, traits=Traits(read_only=read_only))
        return decorator(function) if function else decorator

    def prepare(self, *, kind: ToolKind = "other", read_only: bool = False, keep_result: bool = False) -> Decorator:
        """Make a tool of a function that returns an `Action`. It runs before approval, so it must change nothing."""
        traits = Traits(kind=kind, read_only=read_only, keep_result=keep_result)
        return partial(FunctionTool, traits=traits, prepares=True)


tool = _ToolDecorator()


def checked_tools(tools: Iterable[Tool]) -> list[Tool]:
    """Tools that a program handed in."""
    checked = list(tools)
    for given in checked:
        if not (hasattr(given, "prepare") and hasattr(given, "traits")):
            raise AgentError(f"{getattr(given, '__name__', given)!r} is not a tool. Put @tool above the function.")
    return checked


def describe_arguments(arguments: dict[str, Any]) -> tuple[str, str]:
    """A target and a preview for a call that has nothing better to show than its arguments."""
    return " ".join(map(str, arguments.values())), json.dumps(arguments, indent=2, ensure_ascii=False)


def _output(value: Any) -> Output:
    if isinstance(value, Output):
        return value
    if isinstance(value, Action):
        raise ToolError("This tool returned an Action, so it must be declared with @tool.prepare.")
    if isinstance(value, bytes):
        return Output("The result is an image.", media=(Media.of(value),))
    if value is None or isinstance(value, str):
        return Output(value or "")
    return Output(json.dumps(msgspec.to_builtins(value, enc_hook=str), ensure_ascii=False))


def _lean(schema: dict[str, Any]) -> dict[str, Any]:
    """Drop what costs tokens and tells the model nothing: titles, empty defaults and nullability."""
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        schema = {key: value for key, value in schema.items() if key != "anyOf"} | options[0]
    lean = {key: value for key, value in schema.items() if key != "title"}
    if "enum" in lean and all(isinstance(value, str) for value in lean["enum"]):
        lean["type"] = "string"  # some servers refuse a property with no type
    for key in ("default", "required"):
        if not lean.get(key):
            lean.pop(key, None)
    for key in ("properties", "$defs"):
        if key in lean:
            lean[key] = {name: _lean(part) for name, part in lean[key].items()}
    return lean
