"""This version opens all that each release stored. `story.py` tells what that is, and `make.py` adds a release.

Only the command line and the documented Python names are used, so that no change of the code needs one here.
"""

import json
import re

import pytest

from tests.releases.trees import read_tree
from tests.support.program import UP, Terminal, run
from tui_agent import Agent, ScriptedModel, call

UNSEEN = {
    "worked": ["Forget I asked this", "A reply to be rewound.", "echo open", "280 bolts", "Out to lunch."],
    "summarised": ["Five cents a nut.", "Sales rise daily.", "paid in full"],
    "killed": [],
}
"""What is in each log but not for the model: rewound, dropped, a sub-agent's own, failed, summarised or trimmed."""


def output(*arguments, cwd):
    ended = run(*arguments, cwd=cwd)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def turn(*arguments, cwd):
    """The events of a headless turn, which must have nothing to warn of."""
    ended = run("run", "--json", *arguments, cwd=cwd)
    events = [json.loads(line) for line in ended.stdout.splitlines()]
    assert events and events[-1]["outcome"] in ("done", "denied"), ended.stdout + ended.stderr
    assert not of_type(events, "notice")
    return events


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def text_of(messages):
    return "\n".join(message["content"] for message in messages)


def without_content(messages):
    return [{key: value for key, value in message.items() if key != "content"} for message in messages]


def stored_lines(messages, events):
    """The lines of `messages` that come from the log. The words that the program puts around them may change."""
    stored = json.dumps(events)
    lines = re.sub(r"</?\w+>", "\n", text_of(messages)).splitlines()
    return [line for line in lines if line and json.dumps(line)[1:-1] in stored]


def assert_in_order(pieces, text):
    assert pieces
    for piece in pieces:
        assert piece in text
        text = text.partition(piece)[2]


@pytest.mark.parametrize("name", UNSEEN)
def test_resuming_sends_the_model_what_the_release_would_have(release, root, server, name):
    server.says("Yes.")
    turn("-r", release.conversations[name], "Shall we go on?", cwd=root)
    sent, expected = server.requests[0]["messages"][1:], release.sent[name]
    assert without_content(sent) == without_content(expected)
    assert_in_order(stored_lines(expected, release.events(name)), text_of(sent))
    assert not [words for words in UNSEEN[name] if words in text_of(sent)]


@pytest.mark.parametrize(("name", "changes"), [("summarised", 1), ("worked", 0)])
def test_the_model_is_told_that_plan_mode_is_over_only_if_it_was_left_on(release, root, server, name, changes):
    server.says("Yes.")
    events = turn("-r", release.conversations[name], "Shall we go on?", cwd=root)
    assert [note["kind"] for note in of_type(events, "note")].count("mode") == changes


def test_the_latest_conversation_goes_on_and_opens_again(release, root, server):
    server.says("First answer.", "Second answer.")
    assert turn("-c", "One more", cwd=root)[-1]["conversation"] == release.conversations["worked"]
    turn("-c", "And another", cwd=root)
    said = ["Plan dearer bolts", "Nuts now cost 6.", "One more", "First answer.", "And another"]
    assert_in_order(said, text_of(server.requests[-1]["messages"]))


async def test_a_program_goes_on_in_a_copy(release, root):
    original = release.conversations["worked"]
    async with Agent(ScriptedModel(["Yes."]), workspace=root, resume=original, fork=True) as agent:
        result = await agent.run("Shall we go on?")
    assert result.outcome == "done" and result.conversation != original
    said = ["Plan dearer bolts", "Nuts now cost 6.", "Shall we go on?"]
    assert_in_order(said, output("show", result.conversation, cwd=root))


def test_conversations_are_listed_newest_first_with_their_titles(release, root):
    listed = json.loads(output("sessions", "--json", cwd=root))
    assert [(row["id"], row["title"], row["workspace"]) for row in listed] == [
        (release.conversations["worked"], "Dearer bolts 螺栓", str(root)),
        (release.conversations["summarised"], "What does a nut cost?", str(root)),
        (release.conversations["killed"], "Take stock", str(root)),
    ]


@pytest.mark.parametrize("command", ["show", "export --format md", "export --format html"])
def test_conversations_are_shown_and_exported(release, root, command):
    said = {
        "worked": ["Plan dearer bolts", "Bolts now cost 12.", "rm sales.txt", "Find the best day", "Nuts now cost 6."],
        "summarised": ["What does a nut cost?", "Sales rise daily.", "ledger.txt", "Halve every price."],
        "killed": ["Take stock", "Counting the shelves.", "sleep 60"],
    }
    for name, conversation in release.conversations.items():
        ended = run(*command.split(), conversation, cwd=root)
        assert (ended.returncode, ended.stderr) == (0, "")
        assert_in_order(said[name], ended.stdout)


def test_an_old_step_and_an_old_request_are_shown(release, root):
    events, conversation = release.events("worked"), release.conversations["worked"]
    edit = next(event for event in of_type(events, "tool_call") if event["diff"])
    assert "+BOLT = 12" in output("show", conversation, "--step", str(edit["step"]), cwd=root)
    last = of_type(events, "request")[-1]
    request = output("show", conversation, "--request", str(last["step"]), cwd=root)
    assert_in_order(["Answer like a shopkeeper.", "Plan dearer bolts", "Raise the nuts too"], request)


def test_stats_come_to_the_same_figures(release, root):
    stats = json.loads(output("stats", "--json", "--days", "36500", cwd=root))
    for figure in ("runs", "steps", "failed", "denied", "tokens", "cost", "outcomes"):
        assert stats[figure] == pytest.approx(release.stats[figure]), figure
    for table in ("models", "tools"):
        steps = {name: row["steps"] for name, row in stats[table].items()}
        assert steps == {name: row["steps"] for name, row in release.stats[table].items()}


def test_every_turn_is_undone_and_redone_byte_for_byte(release, root):
    output("undo", "--redo", "--yes", cwd=root)
    assert read_tree(root) == release.trees[-1]
    for tree in reversed(release.trees[:-1]):
        output("undo", "--yes", cwd=root)
        assert read_tree(root) == tree
    for tree in release.trees[1:]:
        output("undo", "--redo", "--yes", cwd=root)
        assert read_tree(root) == tree


def test_memories_are_recalled_in_their_own_scope(release, root, server, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    server.says("Here.", "Elsewhere.")
    for folder in (root, tmp_path / "elsewhere"):
        turn("Who sells us a washer, and when is the 发票 due?", cwd=folder)
    here, elsewhere = (text_of(request["messages"]) for request in server.requests)
    assert "The supplier of washers is Hartley." in here and "发票 are sent on Fridays." in here
    assert "Hartley" not in elsewhere and "发票 are sent on Fridays." in elsewhere


@pytest.mark.parametrize(
    ("options", "allowed"), [([], ["drafts", "build", "reports"]), (["-c"], ["drafts", "build", "reports", "docs"])]
)
def test_rules_are_obeyed(release, root, server, options, allowed):
    folders = ["drafts", "build", "reports", "docs", "revoked"]
    writes = [call("write_file", path=f"{folder}/new.txt", content="new") for folder in folders]
    server.says([*writes, call("read_file", path="private/wages.txt")], "Done.")
    events = turn(*options, "Write them all", cwd=root)
    assert [folder for folder in folders if (root / folder / "new.txt").exists()] == allowed
    assert of_type(events, "tool_result")[-1]["status"] == "denied"


@pytest.mark.parametrize(("model", "key"), [("work", "dummy-key-in-a-file"), ("vault", "dummy-key-in-the-keyring")])
def test_each_saved_key_is_sent_to_its_server(release, root, server, model, key):
    server.says("Hello.")
    turn("-m", f"{model}/mock", "Hello", cwd=root)
    assert [headers["Authorization"] for headers in server.headers] == [f"Bearer {key}"]


def test_the_folder_is_still_trusted(release, root, server):
    server.says([call("hours"), call("mcp__stock__count", item="bolt"), call("calculator", expression="6*7")], "Done.")
    turn("Try everything", cwd=root)
    own_tool, mcp_tool, hooked = server.results()
    assert (own_tool, mcp_tool) == ("Nine to five.", "120 of bolt") and "The till adds up." in hooked
    assert server.requests[0]["top_p"] == 0.5


def test_the_trust_does_not_cover_a_changed_folder(release, root, server):
    (root / ".tui-agent/hooks.json").write_text("{}")
    server.says("Hello.")
    output("run", "Hello", cwd=root)
    assert "top_p" not in server.requests[0]


def test_the_config_applies(release, root, server):
    server.says("Hello.")
    usage = turn("Hello", cwd=root)[-1]["usage"]
    [request] = server.requests
    assert (request["model"], request["temperature"]) == ("mock", 0.25)
    system = request["messages"][0]["content"]
    assert "Answer like a shopkeeper." in system and "Prices are whole cents." in system
    assert usage["cost"] == pytest.approx((usage["input"] * 2 + usage["output"] * 8) / 1e6)


def test_the_stores_open_under_tui_agent_home_too(packed, home, root, server):
    packed.install(home, home / "data", root, server)
    server.says("Yes.")
    assert turn("-c", "Shall we go on?", cwd=root)[-1]["conversation"] == packed.conversations["worked"]


def test_the_app_has_the_chat_the_theme_the_history_the_commands_and_the_keys(release, root, server):
    server.says("Twelve cents.", "Still twelve.")
    with Terminal("-c", cwd=root) as terminal:
        terminal.expect("Nuts now cost 6.")
        assert terminal.screen.buffer[0][0].bg == "123456"
        terminal.say(UP)
        terminal.expect("Twelve cents.")
        terminal.send("\x1bOQ")  # F2
        terminal.expect("edits")
        terminal.say("/price bolts")
        terminal.expect("Still twelve.")
    recalled, command = (request["messages"][-1]["content"] for request in server.requests)
    assert "Raise the nuts too" in recalled and "Look up the price of bolts." in command
