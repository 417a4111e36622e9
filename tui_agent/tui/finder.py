"""Finding a path from a few typed letters."""

import re
from collections.abc import Iterator, Sequence

MOST_MATCHES = 50


def best_matches(paths: Sequence[str], typed: str) -> list[str]:
    """Paths that start with `typed`, then names that do, then paths that hold it, whole or as scattered letters."""
    typed = typed.lower()
    holding = [path for path in paths if typed in path.lower()]

    def ranked() -> Iterator[str]:
        yield from (path for path in holding if path.lower().startswith(typed) and (typed or path[0] != "."))
        yield from (path for path in holding if path.lower().rstrip("/").rpartition("/")[2].startswith(typed or "/"))
        yield from holding
        scattered = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, typed)))
        yield from (path for path in paths if scattered.match(path.lower()))

    found: dict[str, None] = {}
    for path in ranked():
        found[path] = None
        if len(found) == MOST_MATCHES:
            break
    return list(found)
