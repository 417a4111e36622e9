"""What a command line is seen to touch and to check. Undo and the receipt go by this; permissions never do."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tui_agent.core.action import Risk
from tui_agent.core.changes import Footprint
from tui_agent.shell.analysis import programs
from tui_agent.shell.analysis.places import Places
from tui_agent.shell.analysis.programs import Effect

_READING = (Risk.NONE, Risk.HARMLESS_COMMAND, Risk.READING_COMMAND, Risk.OUTSIDE_READ)
_COPIERS = re.compile(r"cp|mv|dd|rsync|(bsd)?tar|(un)?zip|7z|g(un)?zip|b(un)?zip2|(un)?xz|(un)?zstd")
_FETCHERS = ("git", "curl", "wget")
_UNPACKING = re.compile(r"unzip .*|7z [ex] .*|(bsd)?tar (\w*x\w*|(.* )?(-\w*x\w*|--extract)) .*")
_READ_NO_CONTENT = ("ls", "du", "tree", "stat", "test", "wc", "file", "realpath", "readlink")
_LARGE_OUTPUT = re.compile(r"(seq|truncate|head|printf) .*\d(\d{5}|[kKMGT]).*|dd .*")
_QUOTED = re.compile(r"""["']([\w./-]+)["']""")


class Tracker:
    """Collects a line's footprint, part by part."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._writes: list[Path] = []
        self._names: list[Path] = []
        self._copies: list[Path] = []
        self._fills: list[Path] = []
        self._output = 0.0
        self._complete = self._names_sources = True

    @property
    def footprint(self) -> Footprint:
        return Footprint(
            writes=tuple(dict.fromkeys(self._writes)),
            names=tuple(dict.fromkeys(self._names)),
            complete=self._complete,
            names_sources=self._names_sources,
            copies=tuple(dict.fromkeys(self._copies)),
            fills=tuple(dict.fromkeys(self._fills)),
            output=self._output,
        )

    def add_unknown(self) -> None:
        """Note a part that may touch anything."""
        self._complete = self._names_sources = False

    def add_redirect(self, effect: Effect) -> None:
        targets = _real(self._places.spread([*effect.writes, *effect.destroys]))
        self._writes += targets
        self._fills += targets
        self._names += _real(self._places.existing(effect.reads))
        self._output += self._size(effect.reads)

    def add_program(self, argv: Sequence[str], effect: Effect, fixed: bool) -> None:
        """Note a simple command. It is `fixed` if all its words are known before it runs."""
        name = os.path.basename(argv[0])
        line = " ".join([name, *argv[1:]])
        targets = _real(self._places.spread([*effect.writes, *effect.destroys]))
        inputs = _real(self._places.existing(_inputs(argv, effect)))
        self._writes += targets
        self._names += inputs
        if name in ("tee", "dd", "truncate", "cp", "chmod"):
            self._fills += targets
        if _LARGE_OUTPUT.fullmatch(line):
            self._output = math.inf
        elif effect.risk in _READING and name not in (*_READ_NO_CONTENT, "head"):
            self._output += len(line) + self._size(effect.reads)
        if _UNPACKING.fullmatch(line):  # a folder is where it unpacks to
            self._copies += filter(os.path.isfile, inputs)
        elif _COPIERS.fullmatch(name):
            self._copies += inputs
        if effect.risk in _READING:
            return
        if name == "git":
            self._writes += _real(self._places.existing([".git"]))
        if not (fixed and programs.writes_only_operands(name, effect)):
            self._complete = False
            self._names_sources &= fixed and (name in _FETCHERS or _COPIERS.fullmatch(name) is not None)

    def _size(self, paths: Sequence[str]) -> int:
        places = (os.path.join(folder, path) for path in paths for folder in self._places.folders)
        return sum(map(os.path.getsize, filter(os.path.isfile, places)))


def _inputs(argv: Sequence[str], effect: Effect) -> list[str]:
    """The words that may name a program's data. The program and its script are not data."""
    name, code = os.path.basename(argv[0]), argv[:1]
    if name in _READ_NO_CONTENT:
        return []
    words = [*effect.reads, *effect.may_read, *effect.names]
    if programs.INTERPRETERS.fullmatch(name):
        code = argv[:2]
        words += _QUOTED.findall(" ".join(argv))
    return [word for word in words if word not in code]


def _real(paths: Iterable[str]) -> list[Path]:
    """Where each path leads and, if it is a link, where the link itself is."""
    places = []
    for path in paths:
        places.append(Path(os.path.realpath(path)))
        if os.path.islink(path):
            places.append(Path(os.path.realpath(os.path.dirname(path)), os.path.basename(path)))
    return places
