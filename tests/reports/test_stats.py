import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reports.commands import data, run
from tests.reports.sample import Story, bug_fix
from tui_agent import Agent, ScriptedModel, call
from tui_agent.agent.conversation import Conversation
from tui_agent.agent.project import Project
from tui_agent.core import events as ev
from tui_agent.core.model import Usage
from tui_agent.reports.stats import read_runs


@pytest.fixture(autouse=True)
def _in_root(root, monkeypatch):
    monkeypatch.chdir(root)


def test_figures_by_day_model_and_tool(root):
    bug_fix(root)
    Story(root, days_ago=3).ask("Old").use("shell", "make", status="failed").reply("No.", model="small").end()
    stats = data("stats")
    assert (stats["runs"], stats["steps"], stats["tokens"], stats["cost"]) == (3, 17, 11_000, 0.1)
    assert stats["outcomes"] == {"done": 2, "limit": 1}
    assert next(iter(stats["days"].values()))["seconds"] == 4.5
    assert {name: model["steps"] for name, model in stats["models"].items()} == {"big": 9, "small": 1}
    assert re.search(r"shell +33.3% +1 +1.5s +3  █{12}\n", run("stats").stdout)  # without the wait for approval


def test_it_agrees_with_a_real_turn(root):
    script = [[call("list_dir"), call("read_file", path="missing"), call("nonsense")], "Done."]
    result = Agent(ScriptedModel(script), workspace=root).run_sync("Look")
    stats = data("stats")
    assert (stats["steps"], stats["tokens"], stats["failed"]) == (result.steps, result.usage.tokens, 2)


def test_days_and_folders_narrow_it(root, tmp_path):
    Story(root, days_ago=40).ask("Old").reply().end()
    Story(tmp_path.resolve()).ask("Elsewhere").reply().end()
    assert "No runs in this folder" in run("stats").stderr
    lines = "", "--days 50", "--all", f"-C {tmp_path}", "--all --days 50"
    assert [data(f"stats {line}")["runs"] for line in lines] == [0, 1, 1, 1, 2]


def test_an_unknown_cost_is_never_zero(root):
    story = Story(root).ask("One").reply(model="mine", usage=Usage(5, 5)).end()
    assert "cost unknown" in run("stats").stdout
    assert "$" not in run("stats").stdout
    story.ask("Two").reply().end()
    assert "cost over $0.0100" in run("stats").stdout
    assert (data("stats")["cost"], data("stats")["known_cost"]) == (None, 0.01)


def test_a_forked_turn_counts_once_even_without_its_original(root):
    story = Story(root).ask("One").use("shell", "ls")
    story.conversation.fork(save=True)
    story.reply("Done.").end()
    story.conversation.fork(save=True)
    assert [run.conversation for run in read_runs(root, 0)[0]] == [story.id]
    before = data("stats")
    story.path.unlink()
    assert data("stats") == before
    assert (before["outcomes"], before["tokens"]) == ({"done": 1}, 2200)


def test_a_crashed_turn_counts_without_the_days_until_it_was_resumed(root):
    story = Story(root, days_ago=2).ask("Build")
    story.begin("shell", "make")
    story.conversation.close()
    Conversation.resume(Project(root, {}), story.id, save=True)
    stats = data("stats")
    assert (stats["outcomes"], stats["seconds"], stats["tokens"]) == ({"unfinished": 1}, 2, 1100)


def test_steering_and_the_users_own_commands_are_no_runs(root):
    story = Story(root)
    story.add(ev.UserPrompt, "!ls", 1, shell=True)
    story.ask("Work")
    story.add(ev.UserPrompt, "Faster", steers=True)
    assert data("stats")["runs"] == 1


def test_damaged_files_are_skipped_with_a_word(root):
    story = Story(root).ask("Odd \udce9 name").use("read_file", "caf\udce9", "\udce9").end()
    assert not run("stats").stderr
    good = story.path.read_bytes()
    story.path.write_bytes(good + b'{"type":"rep')
    story.path.with_name("newer.jsonl").write_bytes(good.replace(b'"version":1', b'"version":99'))
    story.path.with_name("noise.jsonl").write_bytes(b"\xff\x00[[")
    story.path.with_name("folder.jsonl").mkdir()
    assert "in 4 files" in run("stats").stderr
    assert data("stats")["steps"] == 2


@given(st.integers(0, 6000), st.integers(0, 400), st.binary(max_size=3))
def test_damage_anywhere_never_adds_to_the_figures(root, start, length, noise):
    story = bug_fix(root)
    good = story.path.read_bytes()
    story.path.write_bytes(good[:start] + noise + b"\n" + good[start + length :])
    runs, _ = read_runs(root, 0)
    os.unlink(story.path)
    assert sum(tally.tokens for run in runs for tally in run.models.values()) <= 8800


def test_runs_far_above_the_usual_are_flagged(root):
    for _ in range(6):
        Story(root).ask("Usual").use("shell", "ls").end()
    assert data("stats")["unusual"] == []
    story = Story(root).ask("Flail")
    for _ in range(12):
        story.use("shell", "make", status="failed")
    assert [run["over"] for run in data("stats")["unusual"]] == [{"steps": 24, "failed": 12}]
    assert f"{story.id} turn 1  Flail\n  24 steps (usual: 2), 12 failed (usual: 0)" in run("stats").stdout
