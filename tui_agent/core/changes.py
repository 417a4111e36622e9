"""What a step did to files, and the checkpoints that let it be taken back."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct


class FileState(Struct, frozen=True):
    """A path's content at one moment. An empty `digest` on a file or link means that it was not captured."""

    kind: Literal["file", "link", "folder"]
    digest: str = ""
    mode: int = 0


class FileChange(Struct, frozen=True):
    """One path before and after; None is absent. `path` is relative inside the workspace, else absolute."""

    path: str
    before: FileState | None
    after: FileState | None
    added: int = 0
    removed: int = 0
    ignored: bool = False
    """Whether git ignores it."""
    unexplained: bool = False
    """It changed while a command ran that does not name it, so the change may be the user's."""
    copy_of: str = ""
    """Another file that held the new content before the step."""
    moved_in: bool = False
    """The new content is older than the step, and comes from a place that no checkpoint covers."""
    moved_with: str = ""
    """Something uncaptured in the renamed folder that this change is part of."""


def by_path(changes: Iterable[FileChange]) -> dict[str, list[FileChange]]:
    """Each path's changes, in their order."""
    histories: dict[str, list[FileChange]] = {}
    for change in changes:
        histories.setdefault(change.path, []).append(change)
    return histories


Use = Literal["copied", "named", "guessed"]
"""How sure it is that a step took content from a path: it copied or packed it, was given it, or merely may have."""


class Source(Struct, frozen=True):
    """A file or folder that a step may have taken content from."""

    path: str
    size: int = 0
    """A file's bytes, or the number of paths below a folder."""
    use: Use = "named"
    modified: float = 0.0
    """When its newest file was modified."""
    fingerprint: str = ""
    """A digest of its files' names, sizes and times. Empty if they were not all listed."""


class Changes(Struct, frozen=True):
    """A step's file changes, with a sentence in `gaps` for each thing that could not be captured."""

    files: tuple[FileChange, ...] = ()
    gaps: tuple[str, ...] = ()
    head: str = ""
    """The git commit checked out at the time, if any."""
    sources: tuple[Source, ...] = ()
    """Once one of these is gone, what the step wrote may be its last copy."""
    overlapped: bool = False
    """Another agent's step ran in the workspace meanwhile."""
    made: tuple[Source, ...] = ()
    """What it created where no checkpoint looks, such as a scratch file for a later step."""


class Footprint(Struct, frozen=True):
    """The absolute paths that a command is seen to use. By default nothing is known of it."""

    writes: tuple[Path, ...] = ()
    """It changes these, and what is below them."""
    names: tuple[Path, ...] = ()
    """It reads these, or hands them to a program that may do anything with them."""
    complete: bool = False
    """It changes nothing but `writes`."""
    names_sources: bool = False
    """Whatever it moves, packs or unpacks comes from `names`."""
    copies: tuple[Path, ...] = ()
    """Those of `names` that it copies, moves, packs or unpacks."""
    fills: tuple[Path, ...] = ()
    """Those of `writes` that it writes into, as a redirect does."""
    output: float = 0
    """The most bytes that it is likely to add to one of `fills`."""


class Coverage(Struct, frozen=True):
    """How far a step could be undone."""

    obstacle: str = ""
    """Why something that it will change could not be put back, as a phrase."""
    exceptions: tuple[str, ...] = ()
    """What it might change, and undo would not cover."""


class Checkpoint(Protocol):
    """The state of files just before a step."""

    @property
    def store_problem(self) -> str:
        """Why the store did not take all that it should have, as a phrase, or ""."""

    async def changes(self) -> Changes:
        """What has changed since. It reports failure in `gaps` and never raises."""

    def abandon(self) -> None:
        """Give it up, because the step does not run now."""


class Checkpoints(Protocol):
    """Where checkpoints come from. A step writes one `file`, or has a `footprint` and may write any, or both."""

    async def take(self, file: Path | None = None, footprint: Footprint | None = None) -> Checkpoint:
        """Save the present state. It never raises: failure shows in the checkpoint's `gaps`."""

    async def coverage(self, file: Path | None = None, footprint: Footprint | None = None) -> Coverage:
        """How far such a step could be undone, if it ran now."""

    async def net(self, changes: Sequence[FileChange]) -> list[FileChange]:
        """One change for each path, from its first state to its last, with the lines that differ in the end."""
