"""An action: a call that has been prepared, so that it can be judged and shown before it runs."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from tui_agent.core.attachments import Media
from tui_agent.core.changes import Footprint


class Risk(Enum):
    """The rows of the permission table in `policy`."""

    NONE = auto()
    PRIVATE_READ = auto()  # outside the workspace, or a secret file
    EDIT = auto()
    GUARDED_EDIT = auto()  # outside the workspace, a secret file or a protected path
    HARMLESS_COMMAND = auto()  # read-only, and reveals nothing private even outside the sandbox: `tail -5`
    READING_COMMAND = auto()  # read-only, but relies on the sandbox to hide secrets: `grep -r x .`
    COMMAND = auto()  # may write, and the sandbox can contain it
    OUTSIDE_READ = auto()  # beyond the sandbox, and only reads
    OUTSIDE = auto()  # beyond the sandbox, or beyond undo


Access = Literal["read", "write"]
Confinement = Literal["none", "read-only", "workspace"]
ToolKind = Literal["read", "edit", "execute", "fetch", "other"]


class Permission(Struct, frozen=True):
    """One permission that an action requires. Rules match its `subject` as text."""

    risk: Risk
    subject: str = ""
    reason: str = ""
    """Why this may ask, as a phrase: "reads a secret file"."""
    pattern: str | None = None
    """The narrowest useful rule pattern to offer. Empty offers the bare tool; None offers nothing."""
    required_prefix: str = ""
    """An allow rule covers this only if its pattern starts so. That keeps `**` from reaching a secret."""
    aliases: tuple[str, ...] = ()
    """Other spellings that deny rules also match: `rm x` for `env A=1 /bin/rm x`."""


class PathPermission(Permission, frozen=True, kw_only=True):
    """Permission to read or write a path. Rules match it as a glob."""

    access: Access
    paths: tuple[Path, ...]
    """The real path first, then the absolute path as it was spelled, if that differs."""


class CommandPermission(Permission, frozen=True, kw_only=True):
    """Permission to run one part of a command line."""

    span: tuple[int, int]
    """Where the part is in the line, in characters."""
    opaque: bool = False
    """No wildcard may cover it: a substitution, a redirect, something unparsed."""
    exact: bool = False
    """Only the user's answer covers it, or a rule that spells out the whole command. Not even `shell(*)` does."""
    unparsed: bool = False
    """It could not be read, so it may be anything."""
    file: PathPermission | None = None
    """The path that it reads or writes, if that is what needs permission."""


def files_of(permissions: Iterable[Permission]) -> Iterator[PathPermission]:
    """The permissions for paths, those of commands included."""
    for permission in permissions:
        if isinstance(permission, PathPermission):
            yield permission
        elif isinstance(permission, CommandPermission) and permission.file:
            yield permission.file


class FileView(Struct, frozen=True):
    """What a result lets the model know of a file: lines `first` to `last` of `total`, of the content `digest`.

    With `base`, the model knows this content only if it knew the content `base`, as after an edit.
    """

    path: str
    digest: str
    first: int = 1
    last: int = 0
    total: int = 0
    base: str = ""


class FailedStage(Struct, frozen=True):
    """A part of a command line that failed without that showing in the line's exit code."""

    command: str
    exit_code: int
    cut_off: bool = False
    """It is a check whose reader stopped early, as `head` does, so its result is unknown."""


class Check(Struct, frozen=True):
    """A test, lint or build in a command line. It is `outdated` if the same line goes on to change files."""

    name: str
    outdated: bool = False
    hidden: bool = False
    """An inner shell keeps its exit code to itself, as in `bash -c "pytest | tail"`."""
    folder: str = "."
    paths: tuple[str, ...] = ()
    """What it checks, from `folder`. A test within a file is one more name on the file's path."""
    filters: tuple[str, ...] = ()
    """Options that leave some tests out: `-k slow`."""
    options: tuple[str, ...] = ()
    """Other options that may change its result."""


class Output(Struct, frozen=True):
    """What a run gave: `text` for the model, the rest for the screen and the log."""

    text: str
    failed: bool = False
    summary: str = ""
    """A few words for the step's row: "42 lines"."""
    exit_code: int | None = None
    view: FileView | None = None
    failed_stages: tuple[FailedStage, ...] = ()
    checks: tuple[Check, ...] = ()
    media: tuple[Media, ...] = ()
    stop: str = ""
    """Why the turn must end here, in words for the user."""


async def _ask_nobody(question: str, choices: Sequence[str]) -> str | None:
    return None


class RunContext(Struct, frozen=True):
    """How an allowed action is to run."""

    step: int = 0
    confinement: Confinement = "none"
    stream: Callable[[str], None] = lambda text: None
    """Takes output as it comes. If the run is cancelled, the tail of this becomes the result."""
    ask: Callable[[str, Sequence[str]], Awaitable[str | None]] = _ask_nobody
    """Puts a question with some choices to the user. None means that nobody is there."""
    warn: Callable[[str], None] = lambda text: None
    """Tells the user something, even if the run is cancelled."""


class Edit(Struct, frozen=True, kw_only=True):
    """A file's text before and after, with its own line endings. `before` is None for a new file."""

    path: Path
    verb: Literal["create", "overwrite", "edit"]
    before: str | None
    after: str
    diff: str
    added: int
    removed: int
    hunks: int
    with_hunks: Callable[[Collection[int]], str]
    """The text with only these hunks of the diff applied. The first is number 0."""


class Revision(Struct, frozen=True):
    """The user's change to a call: the arguments that differ from the model's, and what to tell the model."""

    arguments: dict[str, Any]
    note: str = ""


class Rehearsal(Struct, frozen=True):
    """What a command did to a throwaway copy of the workspace."""

    output: Output
    diff: str


class Action(Struct, frozen=True):
    """What a call will really do. Preparing one changes nothing and reveals nothing to the model."""

    run: Callable[[RunContext], Awaitable[Output]]
    target: str = ""
    """A short label: the path, the command."""
    permissions: tuple[Permission, ...] = ()
    preview: str = ""
    """The whole command or arguments, for the approver."""
    edit: Edit | None = None
    command: str = ""
    """The shell command line that it runs, if any."""
    fits_sandbox: bool = False
    """A sandbox works here, and the command does not plainly need more than that gives."""
    programs: tuple[str, ...] = ()
    """The programs in the command that may write."""
    warning: str = ""
    """Why this is destructive, if it is."""
    footprint: Footprint | None = None
    """Set if it may change any file of the workspace. An `edit` changes only its own."""
    undo_hint: str = ""
    """How to take back an action that changes no files."""
    revision: Revision | None = None
    """Set on an action that came from `revise`."""
    revise: Callable[[str], Awaitable["Action"]] | None = None
    """The same action with the user's own text for `edit.after`, or for `command`."""
    rehearse: Callable[[RunContext], Awaitable[Rehearsal]] | None = None
