import subprocess
import sys

import pytest

from tui_agent.core.errors import AgentError
from tui_agent.store.saved_rules import SavedRules


def test_rules_are_kept_for_one_folder_outside_it(root, tmp_path):
    rules = SavedRules(root)
    for rule in "shell(ls *)", "edit_file", "shell(ls *)":
        rules.add(rule)
    assert SavedRules(root).load() == ["shell(ls *)", "edit_file"]
    rules.remove("edit_file")
    assert (rules.load(), SavedRules(tmp_path).load(), list(root.iterdir())) == (["shell(ls *)"], [], [])
    assert rules.path.stat().st_mode & 0o777 == 0o600


def test_several_processes_lose_no_rule(root):
    code = (
        "import sys, pathlib; from tui_agent.store.saved_rules import SavedRules\n"
        "for n in range(10): SavedRules(pathlib.Path()).add(f'{sys.argv[1]}({n})')"
    )
    for process in [subprocess.Popen([sys.executable, "-c", code, name], cwd=root) for name in "abc"]:
        assert process.wait() == 0
    assert len(SavedRules(root).load()) == 30


@pytest.mark.parametrize("text", ["{", '{"version": 2}'])
def test_a_damaged_or_newer_file_is_named_and_left_alone(root, text):
    rules = SavedRules(root)
    rules.add("a")
    rules.path.write_text(text)
    with pytest.raises(AgentError, match=rules.path.name):
        rules.add("b")
    assert rules.path.read_text() == text
