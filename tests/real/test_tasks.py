"""`run` and the app each do a small task on granite-4.0-350m, with the real system prompt and every tool on offer.

The tasks name the tool and quote the path. Asked more loosely, a model this small copies the workspace's path
from the system prompt and gets it wrong. After rewording one, try it with several folders and dates.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.program import COMMAND, Terminal, eventually

PATIENCE = 300
"""Seconds. A task takes a tenth of this on an idle machine."""

pytestmark = pytest.mark.timeout(3 * PATIENCE)


@pytest.fixture
def root():
    """A workspace with a shorter path than pytest gives."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "notes.txt").write_text("The door code is 4711.\n")
        (root / "settings.py").write_text("HOST = 'localhost'\nPORT = 8000\n")
        yield root


@pytest.fixture
def options(granite_server):
    return ["--base-url", granite_server, "-m", "granite", "--max-steps", "6"]


def saved_result(home):
    """How the saved conversation's turn ended, or None while it runs."""
    for log in home.glob("data/conversations/*/*.jsonl"):
        *whole_lines, _ = log.read_text().split("\n")
        for event in map(json.loads, whole_lines):
            if event["type"] == "result":
                return event
    return None


def test_run_answers_from_a_file(options, root):
    task = 'Call read_file with path "notes.txt", then tell me the door code.'
    command = [*COMMAND, "run", *options, "--mode", "auto", task]
    ended = subprocess.run(
        command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE
    )
    assert ended.returncode == 0 and "4711" in ended.stdout, ended.stdout + ended.stderr


def test_the_app_makes_an_approved_edit(options, root, home):
    with Terminal(*options, cwd=root) as terminal:

        def ended():
            terminal.read(0.2)  # or the app would stall on a full pty
            return saved_result(home)

        terminal.expect("granite")
        terminal.say('Call edit_file with path "settings.py" to replace "PORT = 8000" with "PORT = 9000".')
        terminal.expect("Edit settings.py?", seconds=PATIENCE)
        assert "9000" not in (root / "settings.py").read_text()
        terminal.answer("Edit settings.py?", "y")
        assert eventually(ended, PATIENCE)["outcome"] == "done", terminal.text
    assert (root / "settings.py").read_text() == "HOST = 'localhost'\nPORT = 9000\n"
