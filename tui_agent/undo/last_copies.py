"""Finding the changes that an undo must leave, because they hold the last copy of something older than their step."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from tui_agent.core.changes import Changes, FileChange, Source
from tui_agent.core.text import one_line
from tui_agent.store.files import digest
from tui_agent.undo.provenance import has_new_content
from tui_agent.undo.snapshot import is_below
from tui_agent.undo.sources import digest_at, is_gone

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
        scratch: set[tuple[str, str]] = set()  # what these steps made, out of nothing that is lost
        for number, changes in self._steps.items():
            own = {source.path for source in changes.sources if (source.path, source.fingerprint) in scratch}
            lost = self._lost_inputs(number, changes, own)
            yield from self._copies(number, changes, lost, own)
            if not lost:
                scratch |= {(made.path, made.fingerprint) for made in changes.made if made.fingerprint}

    def _copies(self, number: int, changes: Changes, lost: list[Source], own: set[str]) -> Iterator[LastCopy]:
        replaced = {file.before.digest: file.path for file in changes.files if file.before}
        surely_read = [source for source in lost if source.use != "guessed"]
        for file in changes.files:
            if (number, file.path) in self._stranded:
                continue
            if file.moved_with:
                reason = f"its folder was renamed with {one_line(file.moved_with)}, which cannot be moved back"
                yield LastCopy(number, file.path, "", reason)
                continue
            written = file.after.digest if file.after and has_new_content(file) else ""
            if written in _NO_CONTENT:
                continue
            origin = replaced.get(written) or file.copy_of
            if origin and not is_below(origin, own):
                if not self._returns(origin, number) and digest_at(self._root / origin) != written:
                    yield LastCopy(number, file.path, origin, f"it is the last copy of what was in {one_line(origin)}")
            elif inputs := (surely_read if _is_text_edit(file) else lost):
                origin = inputs[0].path
                yield LastCopy(number, file.path, origin, f"it may be the last copy of what was in {one_line(origin)}")
            elif file.moved_in:
                yield LastCopy(number, file.path, "", "it is older than the step, and may be the last copy")

    def _lost_inputs(self, number: int, changes: Changes, own: set[str]) -> list[Source]:
        """What is gone for good, and what the step may have turned into another form, as gzip does."""
        renamed = {file.after.digest for file in changes.files if file.after}
        lost = []
        for file in changes.files:
            stays_deleted = _is_deletion(file, renamed) and (number, file.path) in self._stranded
            if stays_deleted and not (file.unexplained and file.path in self._left_out):
                lost.append(Source(file.path))
        for source in changes.sources:
            if source.path not in own and not self._returns(source.path, number) and is_gone(self._root, source):
                lost.append(source)
        return lost

    def _returns(self, path: str, number: int) -> bool:
        """Whether the undo takes `path` back to what it was just before step `number`, or further."""
        steps = self._changed_in.get(path, [])
        needed = [step for step in steps if step >= number] or steps[-1:]
        return bool(needed) and not any((step, path) in self._stranded for step in needed)


def _is_deletion(file: FileChange, renamed: Collection[str]) -> bool:
    """Whether a captured content went, and did not just get another name."""
    old = file.before.digest if file.before and not file.after else ""
    return old not in _NO_CONTENT and old not in renamed


def _is_text_edit(file: FileChange) -> bool:
    """Only text has line counts."""
    return file.before is not None and file.added + file.removed > 0
