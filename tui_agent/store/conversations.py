"""Conversations on disk: one JSON line an event, in a file that one process at a time appends to."""

import json
import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import get_args

import msgspec
from filelock import lock_descriptor

from tui_agent.core.attachments import AttachmentStore
from tui_agent.core.errors import AgentError, InUse
from tui_agent.core.events import FORMAT_VERSION, ConversationStart, Event, SavedEvent, Title, UserPrompt
from tui_agent.core.text import count, one_line
from tui_agent.store.files import replace_file
from tui_agent.store.folders import folder, private, workspace_key
from tui_agent.store.migrations import upgraded

_DECODER: msgspec.json.Decoder[SavedEvent] = msgspec.json.Decoder(SavedEvent)
_KNOWN_TYPES = {kind.__struct_config__.tag for kind in get_args(SavedEvent)}


class ConversationSummary(msgspec.Struct, frozen=True):
    """What a list of conversations shows of one."""

    id: str
    title: str
    workspace: str
    modified: float


class ConversationFile:
    """The sink of a log. A new conversation gets its file with its first message, so idle starts leave nothing."""

    def __init__(self, path: Path, redact: Callable[[str], str] = str) -> None:
        self.path = path
        self._redact = redact
        self._pending = bytearray()
        self._descriptor: int | None = None
        self._wanted = False
        self._title = ""
        self._release: Callable[[], object] = lambda: None
        self._closed = False

    @classmethod
    def create(cls, root: Path, redact: Callable[[str], str] = str) -> "ConversationFile":
        return cls(_home() / workspace_key(root) / f"{os.urandom(5).hex()}.jsonl", redact)

    def resume(self) -> tuple[list[Event], str]:
        """Take the file over, and read it as `read` does."""
        descriptor = self._lock()
        try:
            found = read(self.path)
        except AgentError:
            self.close()
            raise
        if os.pread(descriptor, 1, os.fstat(descriptor).st_size - 1) != b"\n":
            self._pending += b"\n"  # so that a torn last line spoils no new one
        return found

    def write(self, event: Event) -> None:
        self._pending += self._redact(encode(event)).encode() + b"\n"
        self._wanted = self._wanted or isinstance(event, UserPrompt)
        self._title = event.title if isinstance(event, Title) else self._title
        self._flush()

    def close(self) -> None:
        """Make a last try at saving, and let go of the file."""
        with suppress(OSError):
            self._flush()
        self._closed = True
        self._release()

    @property
    def saved(self) -> bool:
        """Whether there is a file, and it holds every event."""
        return self._wanted and not self._pending

    def _flush(self) -> None:
        if self._closed:
            raise OSError("the conversation was closed")
        if not self._wanted:
            return
        descriptor = self._lock() if self._descriptor is None else self._descriptor
        while self._pending:
            del self._pending[: os.write(descriptor, self._pending)]
        if self._title:  # a copy for listings, which read only the start of each log
            self.path.with_suffix(".title").write_text(json.dumps(self._redact(self._title)))
            self._title = ""

    def _lock(self) -> int:
        private(self.path.parent)
        descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        holder = self.path.with_suffix(".pid")
        if not lock_descriptor(descriptor, blocking=False):
            os.close(descriptor)
            who = "another tui-agent"
            with suppress(OSError):
                who += f" (process {int(holder.read_text() or 0)})"
            raise InUse(f"Conversation {self.path.stem} is open in {who}. Go on there, or close it.")
        with suppress(OSError):
            holder.write_text(str(os.getpid()))
        self._descriptor, self._wanted = descriptor, True
        self._release = weakref.finalize(self, _release, descriptor, holder)
        return descriptor


class SavedAttachments(AttachmentStore):
    """A conversation's attachments, in a folder beside its log. Without `save`, new ones stay in memory."""

    def __init__(self, log: Path, save: bool) -> None:
        super().__init__()
        self._folder, self._save = log.with_suffix(".files"), save

    def write(self, digest: str, data: bytes) -> None:
        super().write(digest, data)
        if self._save:
            with suppress(OSError):  # a full disk shows as an unsaved log, and this run still has the bytes
                replace_file(private(self._folder) / digest, data, 0o600)

    def read(self, digest: str) -> bytes | None:
        with suppress(OSError):
            return super().read(digest) or (self._folder / Path(digest).name).read_bytes()
        return None


def encode(event: Event) -> str:
    """An event as one line of ASCII JSON, which no line separator or lone surrogate in it can break."""
    return json.dumps(msgspec.to_builtins(event), separators=(",", ":"))


def read(path: Path) -> tuple[list[Event], str]:
    """A conversation's events, and a message if some lines were damaged. Unknown types of event are skipped."""
    events: list[Event] = []
    damaged = []
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if event := _decode(line):
                events.append(upgraded(event))
            elif line.strip() and not _is_from_the_future(line):
                damaged.append(number)
    if not events or not isinstance(events[0], ConversationStart):
        raise AgentError(f"{path} is not a saved conversation, or its first line is damaged.")
    if events[0].version > FORMAT_VERSION:
        raise AgentError(f"Conversation {path.stem} was saved by a newer tui-agent. Upgrade to open it.")
    if not damaged:
        return events, ""
    return events, f"Skipped {count(len(damaged), 'torn or damaged line')} of {path} (first: line {damaged[0]})."


def paths(root: Path | None = None) -> list[Path]:
    """The files of one workspace's conversations, or of all, newest first."""
    found = _home().glob(f"{workspace_key(root) if root else '*'}/*.jsonl")
    return sorted(found, key=_modified, reverse=True)


def listings(root: Path | None = None) -> Iterator[ConversationSummary]:
    """The conversations of one workspace, or of all, newest first."""
    for path in paths(root):
        with suppress(OSError), path.open("rb") as lines:
            events = map(_decode, lines)
            if isinstance(opened := next(events, None), ConversationStart):
                title = _given_title(path) or next((e.text for e in events if isinstance(e, UserPrompt)), "")
                yield ConversationSummary(path.stem, one_line(title), opened.workspace, _modified(path))


def find(name: str, root: Path) -> Path:
    """The conversation whose id starts with `name`, or with "latest" the newest one of the workspace `root`."""
    if name == "latest":
        if found := [path for path in paths(root) if path.stat().st_size]:
            return found[0]
        raise AgentError(f"There is no saved conversation for {root} yet.")
    found = [path for path in _home().glob("*/*.jsonl") if path.stem.startswith(name)]
    if len(found) != 1:
        problem = "More than one conversation starts with" if found else "There is no conversation"
        raise AgentError(f"{problem} {name!r}. `tui-agent sessions` lists them.")
    return found[0]


def delete(path: Path) -> None:
    """Remove a conversation that no process has open."""
    file = ConversationFile(path)
    file._lock()
    path.with_suffix(".title").unlink(missing_ok=True)
    path.unlink()
    shutil.rmtree(path.with_suffix(".files"), ignore_errors=True)
    file.close()


def _home() -> Path:
    return folder("data") / "conversations"


def _decode(line: bytes) -> Event | None:
    try:
        try:
            return _DECODER.decode(line)
        except msgspec.DecodeError:  # msgspec refuses the lone surrogates of undecodable file names; json takes them
            event: Event = msgspec.convert(json.loads(line), SavedEvent)
            return event
    except (ValueError, RecursionError):
        return None


def _is_from_the_future(line: bytes) -> bool:
    """Whether this is a whole event of a type that only a later version knows."""
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return False
    return isinstance(event, dict) and isinstance(event.get("type"), str) and event["type"] not in _KNOWN_TYPES


def _given_title(path: Path) -> str:
    with suppress(OSError, ValueError):
        return str(json.loads(path.with_suffix(".title").read_bytes()))
    return ""


def _modified(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0


def _release(descriptor: int, holder: Path) -> None:
    with suppress(OSError):
        holder.unlink()
    os.close(descriptor)
