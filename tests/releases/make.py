"""Usage: python -m tests.releases.make CHECKOUT

Has the tui-agent in CHECKOUT, which needs its own .venv, act out `story.py`, and keeps what it stored in a folder here
that is named after its version. It needs bubblewrap. A released version's folder is never made again or edited.
"""

import hashlib
import json
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent.resolve()
HOME = "/home/user"
STORES = {"config": ".config/tui-agent", "data": ".local/share/tui-agent", "keyring": "keyring"}


def act_out(checkout, home):
    """Run the story with no network, and with `home` at a path that says nothing about who ran it."""
    python = checkout / ".venv/bin/python"
    command = ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    command += ["--tmpfs", "/tmp", "--tmpfs", "/home", "--bind", home, HOME, "--chdir", HOME]
    for needed in (checkout, HERE, python.resolve().parents[1]):
        command += ["--ro-bind", needed, needed]
    environment = {"HOME": HOME, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "PYTHONPATH": f"{checkout}:{HERE}"}
    subprocess.run([*command, python, HERE / "story.py"], env=environment, umask=0o022, check=True)


def keep(home, target):
    """Copy the stores, and return what git would lose of each file, with a digest to show that it lost no more."""
    files = {}
    for name, place in STORES.items():
        shutil.copytree(home / place, target / name, copy_function=shutil.copyfile)
        for path in sorted((home / place).rglob("*")):
            if path.is_file():
                files[f"{name}/{path.relative_to(home / place)}"] = {
                    "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
                    "mode": f"{stat.S_IMODE(path.stat().st_mode):o}",
                    "modified": path.stat().st_mtime,
                }
    return files


def main(checkout):
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=checkout, text=True).strip()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        act_out(checkout, home)
        record = json.loads((home / "record.json").read_text())
        target = HERE / record["version"]
        target.mkdir()
        record = {"commit": commit, "made": time.time(), "files": keep(home, target), **record}
    (target / "record.json").write_text(json.dumps(record, indent=1) + "\n")
    print(f"Wrote {target}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
