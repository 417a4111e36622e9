"""Finding the changes that an undo must leave, because they hold the last copy of something older than their step."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from tui_agent.core.changes import Changes, FileChange
from tui_agent.core.text import one_line
from tui_agent.store.files import digest
from tui_agent.undo.provenance import has_new_content, is_gone
from tui_agent.undo.snapshot import content
from tui_agent.workspace.files import FileError

StepPath = tuple[int, str]
"""A step, and one path that it changed."""

_NO_CONTENT = ("", digest(b""))


class LastCopy(Struct, frozen=True):
    """A step's change to `path`, whose content came from `origin` if that is known."""

    step: int
    path: str
    origin: str
    reason: str


class LastCopies:
    """Judges an undo of `steps` in which the `stranded` changes are not taken back.

    A deletion that no command explains and that the user has `left_out` is their own, so nothing came of it.
    """

    def __init__(
        self, root: Path, steps: Mapping[int, Changes], stranded: Collection[StepPath], left_out: Collection[str]
    ) -> None:
        self._root, self._steps, self._stranded, self._left_out = root, steps, stranded, left_out
        self._changed_in: defaultdict[str, list[int]] = defaultdict(list)
        for number, changes in steps.items():
            for file in changes.files:
                self._changed_in[file.path].append(number)

    def __iter__(self) -> Iterator[LastCopy]:
        for number, changes in self._steps.items():
            replaced = {file.before.digest: file.path for file in changes.files if file.before}
            lost = self._lost_input(number, changes)
            for file in changes.files:
                written = file.after.digest if file.after and has_new_content(file) else ""
                if written in _NO_CONTENT or (number, file.path) in self._stranded:
                    continue
                if origin := replaced.get(written) or file.copy_of:
                    if not self._returns(origin, number) and _digest_at(self._root / origin) != written:
                        reason = f"it is the last copy of what was in {one_line(origin)}"
                        yield LastCopy(number, file.path, origin, reason)
                elif lost:
                    yield LastCopy(number, file.path, lost, f"it may be the last copy of what was in {one_line(lost)}")
                elif file.moved_in:
                    yield LastCopy(number, file.path, "", "it is older than the step, and may be the last copy")

    def _lost_input(self, number: int, changes: Changes) -> str:
        """Something that is gone for good, and that the step may have turned into another form, as gzip does."""
        renamed = {file.after.digest for file in changes.files if file.after}
        for file in changes.files:
            stays_deleted = _is_deletion(file, renamed) and (number, file.path) in self._stranded
            if stays_deleted and not (file.unexplained and file.path in self._left_out):
                return file.path
        for source in changes.sources:
            if not self._returns(source.path, number) and is_gone(self._root, source):
                return source.path
        return ""

    def _returns(self, path: str, number: int) -> bool:
        """Whether the undo takes `path` back to what it was just before step `number`, or further."""
        steps = self._changed_in.get(path, [])
        needed = [step for step in steps if step >= number] or steps[-1:]
        return bool(needed) and not any((step, path) in self._stranded for step in needed)


def _is_deletion(file: FileChange, renamed: Collection[str]) -> bool:
    """Whether a captured content went, and did not just get another name."""
    old = file.before.digest if file.before and not file.after else ""
    return old not in _NO_CONTENT and old not in renamed


def _digest_at(path: Path) -> str:
    try:
        return digest(content(str(path), os.lstat(path).st_mode))
    except (OSError, FileError):
        return ""
