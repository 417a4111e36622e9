"""What any front end can do through `Agent` alone."""

import asyncio
import functools
import json
import shutil

import pytest

from tests.support.files import log_of
from tests.support.server import Raw, Server
from tui_agent import Agent, AgentError, Decision, call, tool
from tui_agent.agent.project import Project
from tui_agent.core import events as ev


class Person:
    """Stands for the app's approver. Nothing asks it."""


def everything(approval):
    return True


async def test_a_listener_that_raises_does_not_end_the_turn(make_agent, server, caplog):
    server.says(call("calculator", expression="6*7"), "42")
    agent, heard = make_agent(), []
    agent.listeners += [lambda event: 1 / 0, heard.append]
    result = await agent.run("go")
    assert (result.outcome, result.text, heard[-1]) == ("done", "42", result)
    assert "ZeroDivisionError" in caplog.text


async def test_messages_wait_for_a_command_then_start_and_steer_a_turn_in_order(make_agent, server):
    server.default = "ok"
    agent = make_agent()
    sent = await asyncio.gather(
        agent.shell("sleep 0.1"), agent.send("first"), agent.send("second"), agent.shell("true")
    )
    assert [result and result.outcome for result in sent] == ["done", "done", None, "done"]
    prompts = [(event.text, event.steers) for event in agent.events if isinstance(event, ev.UserPrompt)]
    assert prompts == [("!sleep 0.1", False), ("first", False), ("second", True), ("!true", False)]


async def test_undo_and_rewind_wait_for_the_turn_to_end(make_agent, server, root):
    server.says(call("write_file", path="a", content="x"), Raw(60))
    agent = make_agent(mode="edits")
    async for event in agent.stream("go"):
        if isinstance(event, ev.ModelRequest) and (root / "a").exists():
            for attempt in (agent.undo.apply(agent.undo.turn()), agent.rewind(1)):
                with pytest.raises(AgentError, match="A turn is running"):
                    await attempt
            with pytest.raises(AgentError, match="still running"):
                agent.mark(event.step, "dropped")
            agent.interrupt()
    assert (root / "a").exists()
    await agent.rewind(1, files=agent.undo.since(1))
    assert not (root / "a").exists()
    assert not any(isinstance(entry, ev.UserPrompt) for entry in agent.transcript.main.entries)


@pytest.mark.parametrize(
    "left_in, options, resumed_in",
    [
        ("plan", {}, "plan"),
        ("plan", {"mode": "edits"}, "edits"),
        ("auto", {"approve": Person()}, "auto"),
        ("auto", {"approve": everything}, "ask"),
        ("auto", {}, "ask"),
    ],
)
async def test_a_resumed_conversation_keeps_its_mode(make_agent, server, left_in, options, resumed_in):
    server.says("Hello.")
    agent = make_agent()
    await agent.run("Hi.")
    agent.set_mode(left_in)
    await agent.close()
    assert make_agent(resume="latest", **options).mode == resumed_in


async def test_a_resumed_conversation_keeps_the_model_that_it_switched_to(make_agent, server, root):
    server.default = "From the first."
    with Server() as other:
        other.default = "From the second."
        agent = make_agent()
        await agent.run("Hi.")
        await agent.use_model(f"second@{other.url}")
        await agent.close()
        async with Agent(workspace=root, resume="latest") as resumed:
            assert (await resumed.run("Again.")).text == "From the second."
        assert (await make_agent(resume="latest").run("Again.")).text == "From the first."


async def test_a_decision_can_grant_a_rule_or_a_mode(make_agent, server, root):
    asked = []

    def always(approval):
        asked.append(approval.action.target)
        assert approval.would_allow(approval.offered_rules) and not approval.would_allow(["web_fetch"])
        if approval.offered_mode:
            return Decision(True, mode=approval.offered_mode)
        return Decision(True, rules=approval.offered_rules, scope="folder")

    touch = call("shell", command="touch t")
    server.says(touch, call("write_file", path="a", content=""), touch, call("write_file", path="b", content=""), "ok")
    agent = make_agent(approve=always)
    await agent.run("go")
    assert asked == ["touch t", "a"] and (root / "b").exists()
    assert (agent.mode, list(agent.granted().values())) == ("edits", ["folder"])


async def test_hooks_are_told_the_call_as_the_user_revised_it(make_agent, server, root):
    async def revise(approval):
        return Decision(True, action=(await approval.revise("echo EDITED")).action)

    (root / "a").write_text("one")
    server.says(call("shell", command="touch x"), call("edit_file", path="a", old_string="one", new_string="2"), "ok")
    hooks = {"PostToolUse": [{"hooks": [{"command": "{ cat; echo; } >> ../told"}]}]}
    await make_agent(approve=revise, hooks=hooks).run("go")
    ran, edited = (json.loads(line)["tool_input"] for line in (root.parent / "told").read_text().splitlines())
    assert ran["command"] == edited["new_string"] == (root / "a").read_text() == "echo EDITED"


async def test_plan_then_run_shares_one_budget(make_agent, server):
    server.says("1. Look\n2. Fix", call("list_dir"), "Done.")
    agent, plans = make_agent(max_steps=2, mode="edits"), []
    result = await agent.plan_then_run("go", plans.append)
    assert (plans, result.outcome, agent.mode) == (["1. Look\n2. Fix"], "limit", "edits")
    assert agent.transcript.turns[1].result.proposes_plan


async def test_resuming_without_save_writes_nothing(make_agent, server):
    server.default = "Hello."
    agent = make_agent()
    await agent.run("Hi.")
    saved = log_of(agent).read_bytes()
    assert (await make_agent(resume="latest", save=False).run("Off the record.")).outcome == "done"
    assert "Hi." in json.dumps(server.requests[-1]) and log_of(agent).read_bytes() == saved


async def test_a_project_keeps_its_identity_in_another_working_folder(make_agent, server, root, tmp_path):
    server.says("Hello.", call("write_file", path="a", content="x"), "Done.")
    agent = make_agent()
    await agent.run("Hi.")
    agent.grant("write_file(a)", "folder")
    copy = shutil.copytree(root, tmp_path / "copy")
    project = Project(root, {"model": "mock", "base_url": server.url}, working_folder=copy)
    async with Agent(workspace=project, resume="latest", fork=True) as fork:
        assert (await fork.run("Write.")).outcome == "done"
    assert (copy / "a").exists() and not (root / "a").exists() and len(agent.project.conversations()) == 2


async def test_an_event_of_a_later_version_is_skipped_in_silence(make_agent, server):
    server.says("Hello.")
    agent = make_agent()
    await agent.run("Hi.")
    await agent.close()
    with log_of(agent).open("a") as log:
        log.write('{"type":"job_started","at":1,"job":1}\n')
    assert make_agent(resume="latest").events == agent.events


async def test_an_async_tool_behind_a_plain_decorator_runs(make_agent, server):
    def logged(function):
        return functools.wraps(function)(lambda **arguments: function(**arguments))

    @tool(read_only=True)
    @logged
    async def double(number: int) -> int:
        """Twice a number."""
        return 2 * number

    server.says(call("double", number=21), "ok")
    await make_agent(tools=[double]).run("go")
    assert server.results() == ["42"]


async def test_a_tool_with_a_built_in_name_is_allowed_by_that_name(make_agent, server):
    @tool
    def search(query: str) -> str:
        """Search the wiki."""
        return "found"

    server.says(call("search", query="x"), "ok")
    await make_agent(tools=[search], allow=["search"]).run("go")
    assert server.results() == ["found"]


def test_a_plain_function_is_no_tool(root):
    with pytest.raises(AgentError, match="'everything' is not a tool"):
        Agent(workspace=root, tools=[everything])


async def test_a_conversation_that_asked_does_not_resume_in_a_looser_mode(make_agent, server):
    server.says("Hello.")
    asking = make_agent()
    await asking.run("Hi.")
    await asking.close()
    agent = make_agent(mode="auto", approve=Person())
    await agent.open(asking.id)
    assert agent.mode == "ask"


async def test_a_model_that_fails_to_load_leaves_the_working_one(make_agent, server):
    server.says("Still here.")
    agent = make_agent()
    await agent.start()
    with Server() as empty:
        empty.pages["/v1/models"] = {"data": []}
        with pytest.raises(AgentError, match="lists no chat model"):
            await agent.use_model(f"@{empty.url}")
    assert (await agent.run("Hi.")).text == "Still here." and not agent.transcript.model


async def test_mistaken_arguments_are_refused(make_agent, root):
    with pytest.raises(AgentError, match="its own settings"):
        Agent(workspace=Project(root, {}), deny=["read_file(a)"])
    with pytest.raises(AgentError, match="no mode called edit"):
        make_agent().set_mode("edit")
    with pytest.raises(AgentError, match="no turn 1"):
        await make_agent().rewind(1)
