"""What the user has typed in one workspace, for the Up key. Losing it is no harm, so failures pass in silence."""

import json
from collections import deque
from contextlib import suppress
from pathlib import Path

from tui_agent.store.folders import folder, private, private_opener, workspace_key

FORMAT_VERSION = 1
KEPT = 500
LONGEST = 20_000


def load(root: Path) -> list[str]:
    """The latest messages, oldest first, each once."""
    texts = []
    with suppress(OSError), _path(root).open("rb") as lines:
        for line in deque(lines, KEPT):
            with suppress(ValueError, KeyError, TypeError):
                texts.append(str(json.loads(line)["text"]))
    return list(dict.fromkeys(reversed(texts)))[::-1]


def add(root: Path, text: str) -> None:
    path = _path(root)
    with suppress(OSError):
        if len(text) <= LONGEST:
            private(path.parent)
            with open(path, "a", opener=private_opener) as file:
                file.write(json.dumps({"version": FORMAT_VERSION, "text": text}) + "\n")


def _path(root: Path) -> Path:
    return folder("data") / "history" / f"{workspace_key(root)}.jsonl"
