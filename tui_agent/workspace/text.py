"""Bytes as text and back, so that whatever a change does not touch keeps its bytes."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate

from msgspec import Struct

from tui_agent.workspace.diffs import changes, split_lines

BOM = "\ufeff"


# Plain source code can look like the 7-bit escape encodings. The last reads a backslash as ¥; cp932 stands in for it.
_EXCLUDED = frozenset(
    {"hz", "utf-7", "iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext", "iso2022_kr", "shift_jis_2004"}
)


class TextFile(Struct, frozen=True):
    """A file's text, with its own line endings, and what it takes to store text in the same way."""

    text: str
    encoding: str = "utf-8"
    bom: str = ""

    @classmethod
    def of(cls, data: bytes) -> "TextFile":
        """Decode `data`. Bytes that make no sense become U+FFFD, and then `encode` does not give `data` back."""
        encoding = encoding_of(data)
        text = data.decode(encoding, "replace")
        return cls(text.removeprefix(BOM), encoding, BOM if text.startswith(BOM) else "")

    def encode(self, text: str) -> bytes:
        """The bytes of this file if it held `text`. Raises `UnicodeEncodeError`."""
        return (self.bom + text).encode(self.encoding)

    @property
    def binary(self) -> bool:
        """Whether this is no text at all, by git's test."""
        return "\0" in self.text[:8000]

    @property
    def view(self) -> str:
        """The text as the model sees it, with LF endings. A lone CR ends a line only in a file that has no LF."""
        return self.text.replace("\r\n" if "\n" in self.text else "\r", "\n")

    @property
    def line_count(self) -> int:
        view = self.view
        return view.count("\n") + (view[-1:] not in ("", "\n"))


def encoding_of(data: bytes) -> str:
    """The codec for `data`, in the form that keeps a BOM as a character and so keeps the byte order."""
    import chardet

    found = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,  # rarer encodings win too often on a few accented letters
        exclude_encodings=_EXCLUDED,
        max_bytes=len(data) + 1,
        compat_names=False,
    )
    name, order = found["encoding"] or "utf-8", "le" if data.startswith(b"\xff") else "be"
    forms = {"ascii": "utf-8", "utf-8-sig": "utf-8", "utf-16": f"utf-16-{order}", "utf-32": f"utf-32-{order}"}
    return forms.get(name, name)


def decode(data: bytes) -> str:
    """The text of any text file, less its BOM."""
    return TextFile.of(data).text


def is_binary(data: bytes) -> bool:
    """Whether `data` is no text at all. UTF-16 has NUL bytes too, so those alone do not tell."""
    return b"\0" in data and TextFile.of(data).binary


def splice(file: TextFile, starts: Iterable[int], old: str, new: str) -> str:
    """The file's text with `old`, found at each of `starts` in its view, turned into `new`.

    Only the characters in which the two differ are replaced. New lines end as the line that they go into.
    """
    text, view, differences = file.text, file.view, list(_differences(old, new))
    crlfs = [match.start() - index for index, match in enumerate(re.finditer("\r\n", text))]
    last_break = view.rfind("\n")

    def place(index: int) -> int:
        return index + bisect_left(crlfs, index)

    def ending(index: int) -> str:
        end = view.find("\n", index) if index < last_break else last_break
        return "\n" if end < 0 else text[place(end) : place(end + 1)]

    parts, position = [], 0
    for start in starts:
        for begin, end, piece in differences:
            parts.append(text[position : place(start + begin)])
            parts.append(piece.replace("\n", ending(start + begin)) if "\n" in piece else piece)
            position = place(start + end)
    return "".join(parts) + text[position:]


def _differences(old: str, new: str) -> Iterator[tuple[int, int, str]]:
    """Spans of `old`, and what takes the place of each."""
    old_lines, new_lines = split_lines(old), split_lines(new)
    offsets = [0, *accumulate(map(len, old_lines))]
    for start, end, new_start, new_end in changes(old_lines, new_lines):
        gone, come = old_lines[start:end], new_lines[new_start:new_end]
        pairs = zip(gone, come, strict=True) if len(gone) == len(come) else [("".join(gone), "".join(come))]
        for offset, (before, after) in zip(offsets[start : end + 1], pairs, strict=False):
            head = _shared_start(before, after)
            tail = _shared_start(before[head:][::-1], after[head:][::-1])
            yield offset + head, offset + len(before) - tail, after[head : len(after) - tail]


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 - characters are what we compare
