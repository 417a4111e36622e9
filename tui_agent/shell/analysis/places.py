"""The paths in a command line: where they lead as it changes folder, and what it takes to use them."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from tui_agent.core.action import Access, CommandPermission, Risk
from tui_agent.core.policy.rules import literal
from tui_agent.shell.analysis.parse import Word
from tui_agent.shell.analysis.programs import Effect
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.walk import list_folder

Granted = Mapping[Access, Sequence[Path]]
"""The places outside the workspace that the user's settings open to the sandbox."""

UNKNOWN = Word("$_", "$_", dynamic=True)
"""Stands for words that cannot be listed before the command runs."""

DEVICES = re.compile(r"/dev/(null|zero|u?random|stdin|stdout|stderr|fd/[012])")

_TEMP = Path("/tmp")
_MATCHES = 1_000
_ENTRIES = 20_000  # looked at for links
_FOLDERS = 8
_LONGEST = 8_192  # a folder and a path from it, each as long as the system allows


class Places:
    """Resolves a line's paths against every folder that it may be in by then."""

    def __init__(self, workspace: Workspace, granted: Granted) -> None:
        self._workspace, self._granted = workspace, granted
        self.folders = [str(workspace.root)]

    def enter(self, target: str, surely: bool) -> bool:
        """Follow a `cd`, and say whether the folders are still few enough to follow."""
        places = [resolve(path) for path in self.spread([target]) for resolve in (os.path.normpath, os.path.realpath)]
        places = [place for place in places if os.path.isdir(place) and os.access(place, os.X_OK)]
        folders = list(dict.fromkeys(places if surely and places else places + self.folders))
        self.folders = folders[:_FOLDERS]
        return len(folders) <= _FOLDERS

    def expand(self, word: Word) -> list[Word]:
        """The words that bash will make of a glob."""
        found = (path for cwd in self.folders if word.pattern for path in glob.iglob(word.pattern, root_dir=cwd))
        matches = [Word(path, path) for path in sorted(islice(found, _MATCHES))]
        if len(matches) == _MATCHES:
            matches.append(UNKNOWN)
        return matches or [word]

    def permissions(self, part: CommandPermission, effect: Effect) -> Iterator[CommandPermission]:
        """A permission for each of the part's paths that asks, or that a deny rule forbids."""
        for place in self.spread(effect.reads) + self.existing(effect.may_read):
            yield from self._for_path(part, place, "read", effect.prints)
        for place in self.existing(effect.names):
            yield from self._for_path(part, place, "read", effect.prints, merely_named=True)
        for place in self.spread([*effect.writes, *effect.destroys]):
            yield from self._for_path(part, place, "write")

    def searched(self, effect: Effect) -> list[str]:
        """The real places from which a part may print any file. It is "/" if they cannot be listed."""
        tops = [os.path.realpath(path) for path in self.existing(effect.searches)]
        pending, seen = tops.copy() if effect.follows_links else [], 0
        while pending:
            entries = list_folder(pending.pop())
            seen += len(entries)
            for entry in entries:
                if entry.is_symlink() and (target := os.path.realpath(entry)) not in tops:
                    tops.append(target)
                    pending.append(target)
                    if not self._workspace.contains(Path(target)):
                        return ["/"]
                elif entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
            if seen > _ENTRIES:
                return ["/"]
        return tops

    def existing(self, paths: Sequence[str]) -> list[str]:
        """The absolute places that `paths` may mean, and where something is."""
        return list(filter(os.path.lexists, self.spread(paths)))

    def spread(self, paths: Sequence[str]) -> list[str]:
        """The absolute places that `paths` may mean."""
        places = dict.fromkeys(os.path.join(cwd, path) for path in paths for cwd in self.folders)
        return [place for place in places if len(place) < _LONGEST and not DEVICES.fullmatch(place)]

    def _for_path(
        self, part: CommandPermission, place: str, access: Access, prints: bool = False, merely_named: bool = False
    ) -> Iterator[CommandPermission]:
        workspace = self._workspace
        permission = workspace.permission(place, access)
        real = permission.paths[0]
        is_secret = any(map(workspace.is_secret, permission.paths))
        only_outside = not workspace.contains(real) and not is_secret
        excused = only_outside and (merely_named or any(map(real.is_relative_to, self._granted[access])))
        if permission.risk in (Risk.PRIVATE_READ, Risk.GUARDED_EDIT) and not excused:
            risk = Risk.OUTSIDE if access == "write" else Risk.PRIVATE_READ
            if only_outside and real.parent == _TEMP and not os.path.lexists(real):
                risk = Risk.COMMAND  # a scratch file, which the sandbox's own /tmp can hold
            spelling = literal(part.subject)
            yield replace(
                part,
                risk=risk,
                reason=f"{permission.reason} ({permission.subject})",
                pattern=None if part.opaque else spelling,
                required_prefix=spelling,
                exact=prints and is_secret,
                file=permission,
            )
        elif any(workspace.rules.denying_path(path, access) for path in permission.paths):
            yield CommandPermission(Risk.NONE, part.subject, file=permission, span=part.span)
