import asyncio
import json

import pytest
from textual.events import Key

from tests.support.shell import unavailable
from tui_agent import call
from tui_agent.core import prompts
from tui_agent.core.model import Exchange, UserMessage
from tui_agent.models.discovery import offer_for
from tui_agent.tui.flows import setup
from tui_agent.tui.flows.commands import COMMANDS
from tui_agent.tui.widgets.editor import NEXT_KEY_WAIT


def write(path, content="x\n"):
    return call("write_file", path=path, content=content)


def results(request):
    return [result.text for message in request.messages if isinstance(message, Exchange) for result in message.results]


def said(request):
    return "\n".join(message.text for message in request.messages if isinstance(message, UserMessage))


async def test_single_hunks_can_be_dropped(use_app, root):
    lines = "".join(f"{n}\n" for n in range(20))
    (root / "a").write_text(f"old\n{lines}old\n")
    edit = call("edit_file", path="a", old_string="old", new_string="new", replace_all=True)
    async with use_app(edit, "Done.") as user:
        await user.say("go")
        await user.answer("Edit a?", "j", "space", guarded=True)
        await user.answer("write 1 of 2 hunks", "y")
        await user.sees("Done.")
        assert "user" in results(user.requests[-1])[0]
    assert (root / "a").read_text() == f"new\n{lines}old\n"


async def test_an_always_rule_is_shown_kept_across_a_restart_and_revoked(use_app, root, home):
    touch = call("shell", command="mkdir -p 'my dir'")
    async with use_app(touch, "One.") as user:
        await user.say("go")
        await user.answer("Run this command?", "a", guarded=True)
        await user.answer("sandbox(mkdir", "f")
        await user.sees("One.")
    assert [path.name for path in root.iterdir()] == ["my dir"]
    async with use_app(touch, "Two.", touch) as user:
        await user.finish("go")
        await user.sees("by rule sandbox(mkdir")
        await user.say("/permissions")
        await user.answer("in this folder", "enter")
        await user.answer("No rules", "escape")
        await user.say("go")
        await user.sees("Run this command?")


async def test_an_approval_waits_for_another_modal(use_app):
    async with use_app(write("a")) as user:
        await user.press("f1")
        await user.sees("Help")
        await user.say("go")
        await user.until(lambda: user.app.agent.transcript.last_step == 2)
        await user.pilot.pause(0.3)
        assert "Create a?" not in user.text
        await user.press("escape")
        await user.sees("Create a?")


async def test_an_overwrite_says_so_and_counts_what_it_removes(use_app, root):
    (root / "a").write_text("1\n2\n3\n")
    async with use_app(call("read_file", path="a"), write("a")) as user:
        await user.say("go")
        await user.sees("Overwrite a? +1 −3")


async def test_not_being_saved_stays_on_the_status_line(use_app, home):
    (home / "data").write_text("not a folder")
    async with use_app("Done.") as user:
        await user.finish("go")
        await user.sees("NOT SAVED")


async def test_always_can_allow_all_edits(use_app, root):
    async with use_app([write("a"), write("b")], "Done.") as user:
        await user.say("go")
        await user.answer("Create a?", "a", guarded=True)
        await user.answer("all edits", "w")
        await user.sees("by edits mode: write b")


async def test_a_message_waits_for_the_users_own_command(use_app, root):
    async with use_app("Seen.") as user:
        await user.say("!until [ -e go ]; do sleep 0.05; done; echo OUT''PUT")
        await user.sees("enter queue")
        await user.say("and?")
        await user.sees("Queued: and?")
        await user.press("f1")
        await user.answer("Help", "ctrl+c")
        (root / "go").touch()
        await user.sees("Seen.")
        assert "OUTPUT" in said(user.requests[0])


async def test_a_conflict_shows_what_the_step_did(use_app, root):
    async with use_app(write("a", "theirs\n"), "Done.", mode="edits") as user:
        await user.finish("go")
        (root / "a").write_text("mine\n")
        await user.say("/undo")
        await user.sees("What the conflicting steps did")
        assert "y do it" not in user.text


async def test_a_cleared_draft_comes_back_and_a_mistyped_file_shows(use_app):
    async with use_app("Done.") as user:
        user.app.main.prompt.set("see @nofile.py now")
        await user.press("ctrl+c", "up")
        await user.until(lambda: user.app.main.prompt.text)
        await user.answer("nofile", "enter")
        await user.sees("✗ read nofile.py")


async def test_an_edited_rule_must_still_match(use_app):
    async with use_app(write("a")) as user:
        await user.say("go")
        await user.answer("Create a?", "a", guarded=True)
        await user.answer("write_file(a)", "e")
        await user.answer("Edit the rules", "left", "b", "enter")
        await user.sees("would not allow this call")


async def test_a_rehearsal_changes_nothing_and_then_runs_in_the_sandbox(use_app, root):
    (root / "a").write_text("before\n")
    command = call("shell", command="echo after > a; echo leaked > ../outside; exit 7")
    async with use_app(command, "Done.") as user:
        if not await user.app.agent.project.sandbox.can_rehearse():
            unavailable("No overlay here.")
        await user.say("go")
        await user.answer("Run this command?", "r", guarded=True)
        await user.sees("Rehearsed: exit 7")
        assert "+ after" in user.text and "in your own shell" in user.text
        assert (root / "a").read_text() == "before\n"
        await user.press("y")
        await user.sees("Done.")
    assert (root / "a").read_text() == "after\n" and not (root.parent / "outside").exists()


async def test_y_runs_in_the_sandbox_until_o_is_pressed_for_that_program(use_app, root):
    (root / "escape.sh").write_text("echo $1 >> ../outside\n")
    runs = [call("shell", command=f"sh escape.sh {number}") for number in range(1, 6)]
    async with use_app(*runs[:3], call("shell", command="touch t"), *runs[3:], "Done.") as user:
        if problem := await user.app.agent.project.sandbox.problem():
            unavailable(problem)
        await user.say("go")
        steps = [
            ("sh escape.sh 1", "sandbox", "y"),
            ("sh escape.sh 2", "sandbox", "o"),
            ("sh escape.sh 3", "shell", "y"),
        ]
        steps += [("touch t", "sandbox", "y"), ("sh escape.sh 4", "shell", "s"), ("sh escape.sh 5", "sandbox", "y")]
        for command, place, key in steps:
            await user.until(lambda: user.app.screen is not user.app.main and command in user.text)  # noqa: B023
            await user.answer(
                {"sandbox": "y run in the sandbox", "shell": "y run in your own shell"}[place], key, guarded=True
            )
        await user.sees("Done.")
    assert (root.parent / "outside").read_text().split() == ["2", "3"]


async def test_a_destructive_command_is_flagged_and_can_be_edited(use_app, root):
    (root / "a").mkdir()
    (root / "ab").mkdir()
    async with use_app(call("shell", command="rm -rf a"), "Done.") as user:
        await user.say("go")
        await user.answer("Destructive", "e", guarded=True)
        await user.answer("Edit the command", "b", "enter")
        await user.answer("Changed by you", "y", guarded=True)
        await user.sees("Done.")
    assert [path.name for path in root.iterdir()] == ["a"]


async def test_the_end_of_a_long_command_can_be_scrolled_to(use_app):
    async with use_app(call("shell", command="touch " + "x " * 1_500 + "LAST"), size=(80, 24)) as user:
        await user.say("go")
        await user.sees("Run this command?")
        assert "LAST" not in user.text and "y run in" in user.text
        await user.press("end")
        await user.sees("LAST")
        assert "y run in" in user.text


async def test_undoing_one_step_keeps_the_others_and_tells_the_model(use_app, root):
    async with use_app([write("a"), write("b")], "Done.", "Seen.", mode="edits") as user:
        await user.finish("go")
        await user.press("tab", "up", "up", "u")
        await user.answer("Undo step 2?", "y")
        await user.sees("Undid step 2")
        assert [path.name for path in root.iterdir()] == ["b"]
        await user.finish("and now?")
        assert "undid" in said(user.requests[-1])
        await user.say("/redo")
        await user.answer("Redo step 2?", "y")
        await user.until((root / "a").exists)


@pytest.mark.parametrize(("key", "remembers", "kept"), [("b", False, False), ("c", False, True), ("f", True, False)])
async def test_escape_twice_rewinds_the_chat_the_files_or_both(use_app, root, key, remembers, kept):
    async with use_app("One.", write("a"), "Two.", "Three.", mode="edits") as user:
        await user.finish("first")
        await user.finish("second")
        await user.press("escape", "escape")
        await user.answer("Rewind to just before", "enter")
        await user.answer("Rewind to before turn 2?", key)
        await user.until(lambda: (root / "a").exists() == kept)
        assert user.app.main.prompt.text == ("" if remembers else "second")
        await user.finish("third")
        assert ("second" in said(user.requests[-1])) == remembers


async def test_the_timeline_edits_the_context_and_shows_the_request(use_app, root):
    (root / "a").write_text("CONTENT\n")
    async with use_app(call("read_file", path="a"), "Read.", "Again.") as user:
        await user.finish("go")
        await user.press("tab", "r")
        await user.answer("The request of step 3", "escape")
        await user.press("up", "enter")
        await user.sees("CONTENT")
        await user.answer("Step 2: read a", "d")
        await user.sees("dropped from the context")
        await user.finish("again")
        assert results(user.requests[-1]) == [prompts.DROPPED]


async def test_a_plan_is_proposed_accepted_and_ticked_off(use_app, root):
    checklist = call("plan", steps=["Write a", "Check it"], done=1)
    async with use_app("1. Write a\n2. Check it", [write("a"), checklist], "Done.") as user:
        await user.say("/plan make a")
        await user.answer("Carry out this plan?", "a", guarded=True)
        await user.sees("Plan 1/2")
        assert user.app.agent.mode == "edits" and (root / "a").exists()


@pytest.mark.parametrize(("keys", "answer"), [(["down", "enter"], "blue"), (["e", "d", "enter"], "ed")])
async def test_a_question_takes_a_choice_or_free_text(use_app, keys, answer):
    async with use_app(call("ask_user", question="Which [/colour]?", choices=["red", "blue"]), "Done.") as user:
        await user.say("go")
        await user.answer("Which [/colour]?", *keys, guarded=True)
        await user.sees("Done.")
        assert results(user.requests[-1]) == [f"The user answers: {answer}"]


async def test_files_complete_and_are_attached(use_app, root):
    (root / "src").mkdir()
    (root / "src/shopping cart.py").write_text("CONTENT\n")
    async with use_app("Done.") as user:
        await user.press("@", "s", "c", "r", "t")
        await user.sees("src/shopping cart.py")
        await user.press("tab", "enter")
        await user.sees("Done.")
        assert "CONTENT" in said(user.requests[0])


async def test_the_users_own_command_runs_unasked_and_the_model_sees_it(use_app):
    async with use_app("Seen.") as user:
        await user.finish("!echo $((6*7))x")
        await user.sees("42x")
        await user.finish("so?")
        assert "42x" in said(user.requests[0])


async def test_conversations_are_named_found_forked_and_exported(use_app, root):
    async with use_app("Apples.", "Pears.") as user:
        await user.finish("first")
        first = user.app.agent.id
        await user.say("/rename About fruit")
        await user.sees("Named About fruit")
        await user.say("/new")
        await user.sees("Apples.", present=False)
        await user.finish("second")
        await user.say("/resume")
        await user.answer("Resume a conversation", "f", "r", "u", "z")
        await user.sees("Nothing matches.")
        await user.press("backspace", "enter")
        await user.sees("Apples.")
        await user.say("/fork")
        await user.until(lambda: user.app.agent.id != first)
        await user.say("/export talk.html")
        await user.sees("Saved talk.html")
        await user.say("/copy")
        await user.until(lambda: user.app.clipboard == "Apples.")
    assert "Apples." in (root / "talk.html").read_text()


async def test_memories_are_added_edited_and_deleted(use_app):
    async with use_app() as user:
        memories = user.app.agent.project.memories
        await user.say("/memory Use tabs")
        await user.sees("Remembered")
        await user.say("/memory")
        await user.answer("Use tabs", "enter")
        await user.answer("A memory", "e")
        await user.answer("Edit the memory", "!", "enter")
        await user.answer("Type to search", "enter")
        assert [memory.text for memory in memories.all()] == ["Use tabs!"]
        await user.answer("A memory", "d")
        await user.until(lambda: not memories.all())


async def test_a_review_is_delegated_with_the_diff(use_app):
    async with use_app(write("a", "NEW\n"), "Done.", "It is wrong.", "The review found a bug.", mode="edits") as user:
        await user.finish("go")
        await user.finish("/review")
        assert "+NEW" in said(user.requests[2]) and "It is wrong." in said(user.requests[3])


async def test_a_folder_is_asked_about_once(use_app, root):
    (root / ".tui-agent/commands").mkdir(parents=True)
    (root / ".tui-agent/config.toml").write_text('allow = ["shell(make *)"]\n')
    (root / ".tui-agent/commands/greet.md").write_text("Say hello to $ARGUMENTS")
    async with use_app() as user:
        await user.answer("shell(make *)", "n", guarded=True)
        await user.until(lambda: user.app.loaded)
        assert not user.app.agent.project.settings.allow
    async with use_app() as user:
        await user.answer("Trust this folder?", "y", guarded=True)
        await user.until(lambda: user.app.loaded)
    async with use_app("Hello.") as user:
        assert user.app.agent.project.settings.allow
        await user.finish("/greet Ann")
        assert said(user.requests[0]) == "Say hello to Ann"


async def test_a_change_made_while_trust_is_asked_for_is_not_trusted_unseen(use_app, root):
    (root / ".tui-agent").mkdir()
    (root / ".tui-agent/config.toml").write_text('allow = ["shell(make *)"]\n')
    async with use_app() as user:
        await user.sees("shell(make *)")
        (root / ".tui-agent/config.toml").write_text('allow = ["shell(rm *)"]\n')
        await user.answer("Trust this folder?", "y", guarded=True)
        await user.answer("shell(rm *)", "n", guarded=True)
        await user.until(lambda: user.app.loaded)
        assert not user.app.agent.project.settings.allow


async def test_keys_can_be_remapped_and_the_hints_follow(use_app, home):
    (home / "config.toml").write_text('[keys]\nmode = "f2"\n')
    async with use_app() as user:
        await user.sees("f2 mode")
        await user.press("shift+tab", "f2")
        await user.until(lambda: user.app.agent.mode == "edits")


async def test_a_theme_is_kept_and_a_broken_one_stops_nothing(use_app, home):
    async with use_app() as user:
        await user.say("/theme light")
        await user.until(lambda: (home / "config.toml").exists())
    (home / "themes").mkdir()
    (home / "themes/light.toml").write_text('primary = "bleu"')
    async with use_app() as user:
        await user.sees("bleu")
        assert user.app.theme == "dark"


async def test_a_mistyped_command_keeps_its_text(use_app):
    async with use_app() as user:
        await user.say("/nope a long thought")
        await user.sees("There is no command /nope")
        assert user.app.main.prompt.text == "/nope a long thought"


@pytest.mark.parametrize("size", [(80, 24), (40, 10), (5, 3)])
async def test_no_size_crashes_any_screen(use_app, size):
    script = (
        [call("plan", steps=["一步"]), write("说明.md", "# 标题\n")],
        "| a | 表 |\n|---|---|\n| `b` | c |",
        write("b"),
    )
    async with use_app(*script, allow=["write_file(说明.md)"], size=size) as user:
        app, errors = user.app, []
        app.tell = lambda message, severity="information": errors.extend([message] * (severity != "information"))
        await user.finish("go")
        for name in sorted(COMMANDS.keys() - {"quit", "new", "fork", "plan", "init", "review", "compact", "export"}):
            await user.say(f"/{name}")
            await user.pilot.pause(0.05)
            await user.until(lambda: app.screen is not app.main or len(app.workers) == 0)
            await user.pilot.pause()
            if app.screen is not app.main:
                app.screen.dismiss(None)
                await user.until(lambda: len(app.workers) == 0)
        await user.press("tab", "up", "tab", "/", "ctrl+c")
        await user.say("more")
        await user.until(lambda: app.screen is not app.main)
        for columns, lines in (1, 1), (200, 50), size:
            await user.pilot.resize_terminal(columns, lines)
        assert app.is_running and len(errors) == 3, json.dumps(errors)  # nothing to redo or resume, and no MCP


async def test_what_is_typed_right_after_sending_stays(use_app):
    async with use_app("Done.") as user:
        await user.say("first")
        user.app.main.prompt.insert("second")
        await user.sees("Done.")
        assert (user.app.main.prompt.text, user.requests[0].messages[-1].text) == ("second", "first")


async def test_a_stall_does_not_split_an_unmarked_paste(use_app):
    async with use_app() as user:
        prompt = user.app.main.prompt
        first, enter, last = Key("a", "a"), Key("enter", "\r"), Key("b", "b")
        enter.time = last.time = first.time
        user.app.post_message(first)
        user.app.post_message(enter)
        user.app.call_later(asyncio.sleep, 4 * NEXT_KEY_WAIT)
        user.app.post_message(last)
        await user.until(lambda: prompt.text.endswith("b"))
        assert (prompt.text, user.requests) == ("a\nb", [])


async def test_a_saved_key_is_announced(use_app, server):
    async with use_app() as user:
        asking = asyncio.create_task(setup._ask_key(user.app, offer_for(server.url)))
        await user.answer("Your key for", "k", "enter")
        assert await asking
        await user.sees("The key is saved in")
