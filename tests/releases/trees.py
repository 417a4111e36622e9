"""A folder as JSON, which keeps what git would not: modes, empty folders and line endings."""

import os
import stat


def read_tree(root):
    """Everything under `root`, by path. A file's bytes are given as Latin-1."""
    tree = {}
    for path in sorted(root.rglob("*")):
        if path.is_symlink():
            entry = {"link": os.readlink(path)}
        else:
            entry = {"mode": f"{stat.S_IMODE(path.stat().st_mode):o}"}
            if path.is_file():
                entry["bytes"] = path.read_bytes().decode("latin-1")
        tree[str(path.relative_to(root))] = entry
    return tree


def write_tree(root, tree):
    """Make what `read_tree` gave."""
    for name, entry in tree.items():
        path = root / name
        if "link" in entry:
            path.symlink_to(entry["link"])
            continue
        if "bytes" in entry:
            path.write_bytes(entry["bytes"].encode("latin-1"))
        else:
            path.mkdir()
        path.chmod(int(entry["mode"], 8))
