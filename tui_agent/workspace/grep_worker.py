"""What `grep` runs where rg is missing or will not do. It takes `REGEX -- FILE...` and prints as rg does."""

import io
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from tui_agent.workspace.files import FileError, open_regular, read_sample
from tui_agent.workspace.text import BOM, TextFile

_PIECE = 2_000_000  # characters; a longer line of a large file is matched piece by piece
_LIFETIME = 120  # seconds, in case the parent is killed before it can kill us


def main(regex: str, names: list[str]) -> None:
    """Print the matching lines of each file."""
    signal.alarm(_LIFETIME)
    find = re.compile(regex).search
    for name in names:
        with suppress(OSError, FileError):
            for number, match in _matches(name, find):
                column = len(match.string[: match.start()].encode()) + 1
                sys.stdout.buffer.write(b"%s\0%d:%d:%s\n" % (os.fsencode(name), number, column, match.string.encode()))
                sys.stdout.buffer.flush()


def _matches(name: str, find: Callable[[str], re.Match[str] | None]) -> Iterator[tuple[int, re.Match[str]]]:
    """The first match in each line that has one, with the line's number."""
    data, whole = read_sample(name)
    file = TextFile.of(data)
    if file.binary or not file.text:
        return
    if whole and len(file.text) <= _PIECE:
        lines = file.view.removesuffix("\n").split("\n")
        yield from ((number, match) for number, match in enumerate(map(find, lines), 1) if match)
        return
    with io.TextIOWrapper(open_regular(name), file.encoding, "replace", newline="\n") as stream:
        number = 1
        for piece in iter(partial(stream.readline, _PIECE), ""):
            if match := find(piece.removeprefix(BOM).removesuffix("\n").removesuffix("\r")):
                yield number, match
            number += piece[-1] == "\n"


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[3:])
