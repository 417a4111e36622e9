"""Tools, and the one way to make them from typed functions."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Protocol, get_type_hints, overload

import msgspec

from tui_agent.core.action import Action, Output, Permission, Risk, RunContext
from tui_agent.core.changes import Footprint
from tui_agent.core.errors import ToolError
from tui_agent.core.model import ToolSpec


class Tool(Protocol):
    """Something the model can call."""

    @property
    def name(self) -> str: ...

    @property
    def spec(self) -> ToolSpec: ...

    @property
    def read_only(self) -> bool:
        """Whether its calls may run side by side, and sub-agents may have it."""

    async def prepare(self, arguments: dict[str, Any]) -> Action:
        """Work out what the call will do, or raise `ToolError`."""


class FunctionTool:
    """A tool whose schema is a function's signature and whose description is its docstring.

    A function that returns `Action` is the tool's preparing half. Any other function is the work itself, and runs
    only once the call is allowed.
    """

    def __init__(self, function: Callable[..., Any], read_only: bool = False, bound: tuple[Any, ...] = ()) -> None:
        self.name: str = function.__name__
        self.read_only = read_only
        self._function = function
        self._bound = bound

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*self._bound, *args, **kwargs)

    def bind(self, *leading: Any) -> "FunctionTool":
        """The same tool with its first parameters filled in and hidden from the model."""
        return FunctionTool(self._function, self.read_only, self._bound + leading)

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
        if self._hints.get("return") is Action:
            action: Action = await work()
            return action

        async def run(context: RunContext) -> Output:
            return _output(await work())

        permissions = () if self.read_only else (Permission(Risk.OUTSIDE, reason="runs a custom tool", pattern=""),)
        target, preview = describe_arguments(arguments)
        return Action(run, target, permissions, preview, footprint=None if self.read_only else Footprint())

    async def _invoke(self, arguments: dict[str, Any]) -> Any:
        if inspect.iscoroutinefunction(self._function):
            return await self(**arguments)
        return await asyncio.to_thread(self, **arguments)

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


@overload
def tool(function: Callable[..., Any], *, read_only: bool = False) -> FunctionTool: ...
@overload
def tool(*, read_only: bool = False) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(function: Callable[..., Any] | None = None, *, read_only: bool = False) -> Any:
    """Make a tool of a typed function, sync or async. Its calls ask for approval unless it is `read_only`."""
    return FunctionTool(function, read_only) if function else partial(FunctionTool, read_only=read_only)


def describe_arguments(arguments: dict[str, Any]) -> tuple[str, str]:
    """A target and a preview for a call that has nothing better to show than its arguments."""
    return " ".join(map(str, arguments.values())), json.dumps(arguments, indent=2, ensure_ascii=False)


def _output(value: Any) -> Output:
    if isinstance(value, Output):
        return value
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
