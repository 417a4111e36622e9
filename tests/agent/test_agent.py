import asyncio
import json

import pytest

from tests.extensions.support import MCP_SERVER
from tests.support.files import log_of
from tests.support.server import Raw, Server
from tui_agent import Agent, AgentError, call
from tui_agent.core import events as ev
from tui_agent.store import conversations


async def test_stopping_twice_still_records_what_a_command_changed(make_agent, server, root):
    server.says(call("shell", command="touch made"))
    agent = make_agent(yolo=True)
    checkpointer, take = agent.project.checkpointer, agent.project.checkpointer.take

    class Interrupted:
        store_problem = ""

        async def changes(self):
            for _ in range(2):
                turn.cancel()
                await asyncio.sleep(0.02)
            return await self.real.changes()

    async def slow_take(**scope):
        checkpoint = Interrupted()
        checkpoint.real = await take(**scope)
        return checkpoint

    checkpointer.take = slow_take
    turn = asyncio.create_task(agent.run("go"))
    await asyncio.wait([turn])
    assert [file.path for file in agent.events[-1].receipt.files] == ["made"]


async def test_a_stop_hook_knows_that_it_has_spoken_and_leaves_plans_alone(make_agent, server):
    hook = {"command": "grep -q 'stop_hook_active\":true' || { echo check first >&2; exit 2; }"}
    server.says("Done.", call("list_dir"), "Checked.", "A plan.")
    agent = make_agent(hooks={"Stop": [{"hooks": [hook]}]})
    assert (await agent.run("go")).text == "Checked."
    agent.set_mode("plan")
    assert (await agent.run("plan")).text == "A plan."


async def test_hooks_block_calls_and_what_they_write_is_undone_too(make_agent, server, root):
    hooks = {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"command": "echo no shells >&2; exit 2"}]}],
        "PostToolUse": [{"matcher": "Write", "hooks": [{"command": "echo tidy >> a; touch a.log"}]}],
    }
    server.says([call("shell", command="touch b"), call("write_file", path="a", content="x\n")], "Done.")
    agent = make_agent(hooks=hooks, yolo=True)
    await agent.run("go")
    assert "no shells" in server.results()[0] and (root / "a").read_text() == "x\ntidy\n"
    await agent.undo.apply(agent.undo.turn())
    assert not list(root.iterdir())


async def test_nothing_disturbs_a_running_turn_and_a_closed_agent_refuses(make_agent, server):
    server.says(Raw(60))
    agent = make_agent()
    async for event in agent.stream("go"):
        if isinstance(event, ev.ModelRequest):
            for attempt in (agent.compact(), agent.carry_out("plan", "auto"), agent.open()):
                with pytest.raises(AgentError, match="A turn is running"):
                    await attempt
            agent.interrupt()
    assert (agent.mode, len(agent.transcript.steps)) == ("ask", 1)
    await agent.close()
    with pytest.raises(AgentError, match="closed"):
        await agent.run("again")


async def test_a_steering_message_attaches_its_files(make_agent, server, root):
    (root / "a").write_text("CONTENT")
    server.says("One.", "Two.")
    agent = make_agent()
    agent.listeners.append(
        lambda event: isinstance(event, ev.ModelRequest) and event.step == 1 and agent.steer("see @a")
    )
    await agent.run("go")
    assert "CONTENT" in json.dumps(server.requests[1])


async def test_a_dead_small_model_does_not_unseat_the_main_one(make_agent, server):
    with Server() as gone:
        pass
    with Server() as spare:
        server.says(call("delegate", task="look"), "From the main model.")
        spare.says("Looked.")
        result = await make_agent(small_model=f"s@{gone.url}", fallback_model=f"f@{spare.url}").run("go")
    assert (result.text, server.results()) == ("From the main model.", ["Looked."])


async def test_max_cost_needs_every_models_price_at_the_start(make_agent, server):
    agent = make_agent(max_cost=1, small_model="tiny", prices={"mock": {"input": 1, "output": 1}})
    with pytest.raises(AgentError, match="tiny"):
        await agent.run("go")
    assert not server.requests


async def test_a_fork_stays_in_its_folder_and_unsaved_if_asked(make_agent, server, root, tmp_path):
    server.says("Done.")
    agent = make_agent()
    agent.rename("Named first")
    await agent.run("go")
    with pytest.raises(AgentError, match="belongs to"):
        Agent(workspace=tmp_path, resume=agent.id, fork=True)
    make_agent(resume="latest", fork=True, save=False)
    assert [listing.title for listing in conversations.listings(root)] == ["Named first"]


def test_run_sync_can_be_called_again(root, server):
    server.says("One.", "Two.")
    agent = Agent("mock", base_url=server.url, workspace=root)
    assert [agent.run_sync(task).text for task in ("first", "second")] == ["One.", "Two."]
    assert len(server.requests[1]["messages"]) == 4


async def test_mcp_tools_and_skills_go_through_the_same_door(make_agent, server, root, home):
    entry = {"command": MCP_SERVER[0], "args": MCP_SERVER[1:], "env": {"COLOUR": "teal"}}
    (home / "mcp.json").write_text(json.dumps({"mcpServers": {"my": entry}}))
    (root / ".agents/skills/paint").mkdir(parents=True)
    (root / ".agents/skills/paint/SKILL.md").write_text("---\nname: paint\ndescription: Painting\n---\nTwo coats.")
    server.says([call("mcp__my__variable", name="COLOUR"), call("mcp__my__die"), call("skill", name="paint")], "Done.")
    result = await make_agent(allow=["mcp__my__variable"]).run("go")
    colour, denied, skill = server.results()
    assert "teal" in colour and "--allow mcp__my__die" in denied and "Two coats." in skill
    assert "Two coats." not in json.dumps(server.requests[0]) and result.outcome == "denied"


async def test_a_fork_that_is_stopped_half_way_is_still_whole(make_agent, server):
    server.says("Hello.")
    agent = make_agent()
    await agent.run("Hi.")
    for number in range(5_000):
        agent.project.report(str(number))
    original, saved = agent.events, log_of(agent).parent
    forking = asyncio.create_task(agent.open(fork=True))
    while len(list(saved.glob("*.jsonl"))) < 2:
        await asyncio.sleep(0)
    await agent.close()
    await forking
    assert make_agent(resume="latest").events[1:] == original[1:]
