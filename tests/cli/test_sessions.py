import json
import os

import msgspec
import pytest

from tests.reports.commands import data, run
from tests.reports.sample import Story, bug_fix
from tui_agent import Agent, AgentError, ScriptedModel, call


@pytest.fixture
def story(root, monkeypatch):
    monkeypatch.chdir(root)
    return bug_fix(root)


def test_the_list_is_this_folders_newest_first(story, root, tmp_path):
    os.utime(story.path, (1, 1))
    newer, elsewhere = Story(root).ask("[bold]说明\x1b[2J\nmore"), Story(tmp_path.resolve()).ask("Elsewhere")
    assert [row["id"] for row in data("sessions")] == [newer.id, story.id]
    assert [row["id"] for row in data(f"sessions list -C {tmp_path}")] == [elsewhere.id]
    assert run("sessions").stdout == run("sessions list").stdout
    assert "[bold]说明␛[2J more" in run("sessions").stdout
    assert f"{tmp_path.resolve()}  " in run("sessions --all").stdout


def test_with_nothing_saved_each_command_says_so(root):
    assert "--all" in run(f"sessions -C {root}").stderr
    assert data(f"sessions -C {root}") == []
    with pytest.raises(AgentError, match="no saved conversation"):
        run(f"show -C {root}")


def test_delete_spares_a_conversation_that_is_open(story):
    with pytest.raises(AgentError, match="is open in"):
        run(f"sessions delete {story.id}")
    story.conversation.close()
    assert run("sessions delete ''").exit_code == 2
    assert story.id in run(f"sessions delete {story.id[:4]}").stdout
    assert not list(story.path.parent.iterdir())


def test_show_numbers_the_steps_and_opens_one(story):
    shown = run("show").stdout
    assert "  11 ✓ shell  pytest -q  1 line  500ms  allowed by rule shell(pytest *)" in shown
    assert "   6 │ ✓ search" in shown
    assert "3 passed" not in shown
    assert "Result\n  3 passed" in run(f"show {story.id[:5]} --step 11").stdout


def test_a_long_diff_is_whole_only_in_its_step(story):
    story.ask("Write").use("write_file", "a", diff="+line\n" * 99 + "+last\n")
    assert "70 more lines" in run("show").stdout
    assert "+last" in run("show --step 16").stdout


def test_request_is_what_the_model_was_sent(root):
    (root / "a.txt").write_text("说明 \u202e\n")
    model = ScriptedModel([call("read_file", path="a.txt"), "Done."])
    Agent(model, workspace=root).run_sync("Read it\x9b")
    printed = run(f"show -C {root} --request 3").stdout
    assert json.loads(printed) == json.loads(msgspec.json.encode(model.requests[1]))
    assert "说明" in printed
    assert "\x9b" not in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("show --step 0", "no step 0"),
        ("show --request 99", "has 14 steps"),
        ("show --request 2", "tool call"),
        ("show zzz", "no conversation 'zzz'"),
        ("export -o a.pdf", "--format"),
        ("export -o missing/a.md", "Cannot write missing/a.md"),
        ("export -o . --format md --force", "a folder"),
    ],
)
def test_bad_input_names_the_cause(story, line, message):
    with pytest.raises(AgentError, match=message):
        run(line)


def test_a_torn_line_is_reported_and_the_rest_is_shown(story):
    with story.path.open("a") as file:
        file.write('{"type":"us')
    result = run("show")
    assert "1 torn" in result.stderr
    assert "Now push it." in result.stdout


def test_export_takes_its_format_from_the_name_and_overwrites_only_when_told(story, root):
    assert run("export").stdout.startswith("# The discount")
    run("export -o chat.HTML")
    assert (root / "chat.HTML").read_text() == run("export --format html").stdout
    with pytest.raises(AgentError, match="--force"):
        run("export -o chat.HTML --format md")
    assert (root / "chat.HTML").read_text().startswith("<!doctype")
    run("export -o chat.HTML --format md --force")
    assert (root / "chat.HTML").read_text().startswith("# ")
