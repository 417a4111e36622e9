import pytest
from hypothesis import given
from hypothesis import strategies as st

from tui_agent import AgentError
from tui_agent.core.action import Action, Permission, Risk
from tui_agent.core.policy.policy import MODES, Policy
from tui_agent.core.policy.rules import Rule, literal, matches
from tui_agent.workspace.paths import Workspace


def judge(root, tool, path, mode="ask", allow=(), deny=(), yolo=False):
    workspace = Workspace(root, tuple(deny))
    action = Action(None, path, (workspace.permission(path, "read" if tool in ("read_file", "search") else "write"),))
    return Policy(workspace.rules, mode, allow, yolo).judge(tool, action)


@pytest.mark.parametrize(
    ("tool", "path", "answers"),
    [
        ("read_file", "src/a.py", "run run run run"),
        ("read_file", ".git/HEAD", "run run run run"),
        ("read_file", ".env.example", "run run run run"),
        ("read_file", "../other", "ask ask ask ask"),
        ("read_file", "~/notes", "ask ask ask ask"),
        ("read_file", "sub/.env.local", "ask ask ask ask"),
        ("read_file", "certs/server.KEY", "ask ask ask ask"),
        ("read_file", "link-to-secret", "ask ask ask ask"),
        ("read_file", "link-out/a", "ask ask ask ask"),
        ("edit_file", "src/a.py", "refuse ask run run"),
        ("edit_file", ".gitignore", "refuse ask run run"),
        ("write_file", "link-out/a", "refuse ask ask ask"),
        ("write_file", ".env", "refuse ask ask ask"),
        ("write_file", "src/../.git/config", "refuse ask ask ask"),
        ("write_file", "sub/.GIT/hooks/pre-commit", "refuse ask ask ask"),
        ("write_file", ".tui-agent/config.toml", "refuse ask ask ask"),
        ("write_file", ".mcp.json", "refuse ask ask ask"),
    ],
)
def test_the_table(root, tool, path, answers):
    (root / "link-to-secret").symlink_to(".env")
    (root / "link-out").symlink_to(root.parent)
    assert [judge(root, tool, path, mode).answer for mode in MODES] == answers.split()


@pytest.mark.parametrize(
    ("rule", "path", "answer"),
    [
        ("edit_file(src/**)", "src/deep/a.py", "run"),
        ("edit_file(src)", "src/a.py", "run"),
        ("edit_file(./src/*.py)", "src/a.py", "run"),
        ("edit_file(src/*.py)", "src/deep/a.py", "ask"),
        ("edit_file(src/**)", "src/../a.py", "ask"),
        ("edit_file(src/**)", "src2/a.py", "ask"),
        ("edit_file(a.py)", "src/a.py", "ask"),
        ("write_file", "a.py", "ask"),
        ("edit_file", "a.py", "run"),
        ("edit_file", ".env", "ask"),
        ("edit_file(**)", ".git/config", "ask"),
        ("edit_file(**)", "../a.py", "ask"),
        ("edit_file(.git/**)", ".git/config", "run"),
        ("edit_file(.env)", ".env", "run"),
        ("edit_file(~/notes/**)", "~/notes/a", "run"),
        ("edit_file(../notes/**)", "../notes/a", "run"),
        ("edit_file(~/**)", "~/.ssh/id_rsa", "ask"),
    ],
)
def test_an_allow_rule_reaches_only_what_it_names(root, rule, path, answer):
    assert judge(root, "edit_file", path, allow=[rule]).answer == answer


@pytest.mark.parametrize(
    ("rule", "tool", "path", "answer"),
    [
        ("read_file(private/**)", "search", "private/a", "refuse"),
        ("read_file(private/)", "edit_file", "private/a", "refuse"),
        ("read_file(private/caf\u00e9)", "read_file", "PRIVATE/cafe\u0301", "refuse"),
        ("read_file(*.csv)", "read_file", "deep/data.csv", "refuse"),
        ("read_file(private/**)", "read_file", "alias/a", "refuse"),
        ("read_file(alias/**)", "read_file", "private/a", "refuse"),
        ("edit_file(private/**)", "write_file", "private/a", "refuse"),
        ("edit_file(private/**)", "read_file", "private/a", "run"),
        ("write_file", "write_file", "a", "refuse"),
    ],
)
def test_a_deny_rule_binds_every_tool_and_wins_over_yolo(root, rule, tool, path, answer):
    (root / "private").mkdir()
    (root / "alias").symlink_to("private")
    assert judge(root, tool, path, allow=[tool], deny=[rule], yolo=True).answer == answer


@given(name=st.text("ab *?[]\\()!-é'\"", min_size=1, max_size=8), folder=st.sampled_from(["", "../", ".git/", ".ssh/"]))
def test_the_rule_that_is_offered_allows_the_call(root, name, folder):
    workspace = Workspace(root)
    action = Action(None, permissions=(workspace.permission(folder + name, "write"),))
    offers = Policy(workspace.rules).offers("edit_file", action)
    assert offers
    assert Policy(workspace.rules, allow=offers).judge("edit_file", action).answer == "run"


@given(st.text("ab *\\", max_size=10))
def test_a_literal_pattern_matches_its_own_text(text):
    assert matches(literal(text), text)
    assert not matches(literal(text), text + "x")


def test_a_server_can_be_allowed_whole(workspace):
    action = Action(None, permissions=(Permission(Risk.OUTSIDE, pattern=""),))
    policy = Policy(workspace.rules, allow=["mcp__docs"])
    assert [policy.judge(name, action).answer for name in ("mcp__docs__find", "mcp__docs2__find")] == ["run", "ask"]


@pytest.mark.parametrize("text", ["", "shell(", "shell()", "shell(a) b", "two words"])
def test_a_malformed_rule_is_refused(text):
    with pytest.raises(AgentError, match="is not a rule"):
        Rule.parse(text)
