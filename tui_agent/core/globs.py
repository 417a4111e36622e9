"""Path globs, for rules, ignore files and search alike."""

import re
from collections.abc import Callable, Iterable

Matcher = Callable[[str], object]
"""Tells whether a path matches. A folder's may end with `/`, and a glob that ends so matches only such a path."""

MOST_ALTERNATIVES = 100


def matcher(globs: Iterable[str]) -> Matcher:
    """Matches what any of `globs` does. It is one regex, since a call for each is many times slower."""
    from wcmatch import glob

    regexes, _ = glob.translate(list(globs), flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX, limit=0)
    return re.compile("|".join(regexes) or "(?!)").match


def alternatives(pattern: str) -> list[str]:
    """The globs that a pattern with `{a,b}` stands for. Raises `ValueError` if they are too many."""
    import bracex

    try:
        return bracex.expand(pattern, keep_escapes=True, limit=MOST_ALTERNATIVES)
    except bracex.ExpansionLimitException:
        raise ValueError(f"it has more than {MOST_ALTERNATIVES} alternatives") from None


def literal_path(path: str) -> str:
    """The glob that matches only `path`."""
    escaped = re.sub(r"[*?\[\]\\]", r"\\\g<0>", path)
    return re.sub(r"\A\s|\s\Z", r"[\g<0>]", escaped)  # a rule's pattern is stripped
