"""Puts a release's stores where a user who upgrades would have them.

The stores name a workspace, a server and a time. Those three are changed to the test's own, and nothing else is. That
takes knowledge of the released formats, and none of the present code.
"""

import hashlib
import json
import os
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.releases.trees import write_tree

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.glob("*/record.json"))
AGE = 2 * 86_400
"""How old the stores are made to be: enough for checkpoints to be due a pruning, and too little for it to take any."""


class Release:
    """A folder that `make.py` wrote."""

    def __init__(self, folder):
        self.folder = folder
        record = json.loads((folder / "record.json").read_text("utf-8"))
        self.conversations = record["conversations"]
        self.trees = record["trees"]
        self.sent = record["sent"]
        self.stats = record["stats"]
        self._record = record

    def install(self, config, data, root, server):
        """Restore the workspace, whose last turn was undone, and the stores."""
        write_tree(root, self.trees[-2])
        places = {"config": config, "data": data, "keyring": Path.home() / "keyring"}
        old_key, new_key = _key(self._record["workspace"]), _key(root)
        delay = time.time() - AGE - self._record["made"]
        for name, file in self._record["files"].items():
            content = (self.folder / name).read_bytes()
            assert hashlib.sha256(content).hexdigest() == file["sha256"], f"{name} is not as the release wrote it"
            place, _, rest = name.partition("/")
            path = places[place] / rest.replace(old_key, new_key)
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".sqlite3":
                path.write_bytes(content)
                _move_database(path, old_key, new_key, delay)
            else:
                content = content.replace(self._record["workspace"].encode(), json.dumps(str(root))[1:-1].encode())
                path.write_bytes(
                    content.replace(self._record["address"].encode(), b"127.0.0.1:%d" % server.server_port)
                )
            path.chmod(int(file["mode"], 8))
            os.utime(path, (file["modified"] + delay,) * 2)

    def events(self, conversation):
        """The lines of a conversation's log."""
        [path] = self.folder.glob(f"data/conversations/*/{self.conversations[conversation]}.jsonl")
        return [json.loads(line) for line in path.read_bytes().splitlines()]


def _key(workspace):
    return hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]


def _move_database(path, old_key, new_key, delay):
    with closing(sqlite3.connect(path)) as database, database:
        if path.name == "memory.sqlite3":
            database.execute("UPDATE memories SET owner = ? WHERE owner = ?", (new_key, old_key))
        else:
            database.execute("UPDATE kept SET at = at + ?", (delay,))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def packed(request, monkeypatch):
    """Each release, not yet installed, with the environment that its story had."""
    monkeypatch.setenv("STOCK_PYTHON", sys.executable)
    monkeypatch.setenv("STOCK_SERVER", str(HERE / "stock_server.py"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "file_keyring.Keyring")
    monkeypatch.setenv("PYTHONPATH", str(HERE), prepend=os.pathsep)
    return Release(request.param)


@pytest.fixture
def release(packed, root, server, monkeypatch):
    """Each release, installed in this platform's usual folders."""
    monkeypatch.delenv("TUI_AGENT_HOME")
    if sys.platform == "darwin":
        config = data = Path.home() / "Library/Application Support/tui-agent"
    else:
        config, data = Path.home() / ".config/tui-agent", Path.home() / ".local/share/tui-agent"
    packed.install(config, data, root, server)
    return packed
