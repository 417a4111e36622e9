"""Telling what tools can make again from what people would miss. A checkpoint leaves out the first kind."""

import os
import re

is_cache = re.compile(
    r"__pycache__|\.(?:(?:pytest|mypy|ruff)_cache|hypothesis|coverage|eslintcache|DS_Store)"
).fullmatch
"""Whether a name is that of a tool's cache, which is not even mentioned when it changes."""

_FOLDERS = re.compile(
    r"node_modules|bower_components|vendor|Pods|deps|site-packages|\.?venv|__pypackages__|.*\.egg-info|\.eggs"
    r"|_?build|dist|target|out|obj|cmake-build-.*|DerivedData|dist-newstyle|zig-out|_site|htmlcov|coverage"
    r"|\.(?:tox|nox|next|nuxt|output|svelte-kit|turbo|angular|parcel-cache|cache|gradle|terraform|yarn|pnpm-store"
    r"|dart_tool|stack-work|zig-cache|build|pixi|direnv)"
)
_FILES = re.compile(r".*\.(?:o|obj|a|so|dylib|dll|pyc|pyo|class|rlib|gcda|gcno|tsbuildinfo)")
_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt", "conda-meta")


def is_generated(entry: os.DirEntry[str]) -> bool:
    """Whether something that git ignores is dependencies or build output."""
    if not entry.is_dir(follow_symlinks=False):
        return _FILES.fullmatch(entry.name) is not None
    return bool(_FOLDERS.fullmatch(entry.name)) or any(os.path.lexists(f"{entry.path}/{name}") for name in _MARKERS)
