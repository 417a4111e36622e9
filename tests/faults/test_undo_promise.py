"""Random steps and random undos, through the real program: no content is lost, and nothing outside changes.

Every content is a marked line, so that it can be found wherever it has been moved, appended or compressed.
"""

import gzip
import os
import re
from contextlib import suppress

import pytest

from tests.support.shell import write
from tests.support.steps import sh, tree
from tui_agent import call

CAPTURED = ["a.txt", "src/b.txt", "notes.local", "data/raw/c.csv", "linked.txt"]
UNCAPTURED = ["big.bin", "build/d.txt"]
OUTSIDE = ["../downloads/e.txt", "../downloads/f.txt"]
NEW = ["x.txt", "src/y.txt", "z.local", "data/w.csv"]
COMMANDS = [
    "mv {old} {new}",
    "mv {old} {other}",
    "cp {old} {new}",
    "cat {old} >> {new}",
    "gzip {old}",
    "gzip -c {old} > {new}; rm {old}",
    "echo 'mv {old} {new}' | sh",
    "echo ours >> {other}",
    "echo ours > {other}",
    "rm {other}",
    "mv data moved; mkdir data",
    "mv {outside} {new}",
    "echo 'mv {outside} {new}' | sh",
]


def contents(root):
    found = set()
    for _, data in tree(root).values():
        if isinstance(data, bytes):
            with suppress(OSError, EOFError):
                data += gzip.decompress(data)
            found.update(re.findall(rb"<(?:old|mine) [^>]+>", data))
    return {content.decode() for content in found}


def lay_out(root):
    write(root, {name: f"<old {name}>\nlast line\n" for name in CAPTURED + UNCAPTURED + OUTSIDE})
    write(root, {".gitignore": "*.local\n/data/\n/build/\n", "../cache/.keep": ""})
    os.truncate(root / "big.bin", 10_000_001)
    os.link(root / "linked.txt", root / "../cache/linked.txt")
    sh(root, "find . ../downloads -type f -exec touch -d 2020-01-01 {} +")


class Story:
    """The model's steps, and the user's own edits between them."""

    def __init__(self, root, dice):
        self.root, self.dice, self.told = root, dice, []
        self.steps_left = dice.randint(2, 6)

    def reply(self, body):
        if self.dice.random() < 0.4:
            self.edit()
        self.steps_left -= 1
        return self.step() if self.steps_left >= 0 else "Done."

    def present(self):
        return [name for name in CAPTURED + UNCAPTURED + NEW if (self.root / name).is_file()]

    def edit(self):
        """The user saves a file, as editors do: under a new inode."""
        path = self.root / self.dice.choice([name for name in self.present() if name != "big.bin"] + ["own.txt"])
        old = path.read_bytes() if path.exists() else b""
        if not old.startswith(b"\x1f\x8b"):
            self.told.append(f"the user edits {path.name}")
            path.unlink(missing_ok=True)
            path.write_bytes(b"<mine %d>\n" % len(self.told) + old)

    def step(self):
        choose = self.dice.choice
        names = {"old": choose(self.present()), "other": choose(self.present()), "new": choose(NEW)}
        if self.dice.random() < 0.2:
            step = call("edit_file", path=names["other"], old_string="last line", new_string="last line, edited")
        else:
            step = call("shell", command=choose(COMMANDS).format(**names, outside=choose(OUTSIDE)))
        self.told.append(step.arguments)
        return step


@pytest.mark.parametrize("seed", range(int(os.environ.get("UNDO_SEEDS", "30"))))
def test_no_content_is_lost_and_nothing_outside_changes(trial, server, root, dice, seed):
    lay_out(root)
    story, cache = Story(root, dice), tree(root / "../cache")
    server.default = story.reply
    steps = list(range(2, 2 * story.steps_left + 1, 2))
    trial.run("--mode", "auto", "--allow", "shell", "Work.")
    approved_outside = "by rule" in trial.output
    assert approved_outside or tree(root / "../cache") == cache, story.told
    outside, said = {name: tree(root / name) for name in ("../cache", "../downloads")}, ""
    for step in [*dice.sample(steps, dice.randrange(len(steps))), None]:
        if dice.random() < 0.3:
            story.edit()
        before = contents(root)
        trial.start("undo", "--yes", *(["--step", str(step)] if step else []))
        trial.finish()
        said += trial.output
        story.told.append(trial.output)
        assert contents(root) >= before, "\n".join(story.told)
    assert {name: tree(root / name) for name in outside} == outside
    for name in CAPTURED:  # what a step destroyed is back, unless undo said that it left a file alone
        assert f"<old {name}>" in contents(root) or re.search(r"conflict  |keep  |Not captured", said), story.told


def test_an_edit_by_way_of_a_scratch_file_is_undone(trial, server, root):
    write(root, {"a.txt": "old\n"})
    server.says(call("shell", command="sed s/old/new/ a.txt > ../t"), call("shell", command="mv ../t a.txt"), "Done.")
    trial.run("--yolo", "Work.")
    assert (root / "a.txt").read_text() == "new\n"
    trial.start("undo", "--yes")
    trial.finish()
    assert (root / "a.txt").read_text() == "old\n", trial.output
