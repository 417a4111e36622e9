import asyncio
import json

import pytest

from tests.support.files import log_of
from tests.support.server import Raw, Server, chunk, error, sse
from tui_agent import AgentError, Decision, call, tool
from tui_agent.core import events as ev
from tui_agent.core.model import Call


def of(agent, kind):
    return [event for event in agent.events if isinstance(event, kind)]


async def until(agent, kind):
    while not of(agent, kind):
        await asyncio.sleep(0.005)


def cut_off(**delta):
    return Raw(sse(chunk(**delta), chunk("length"), "[DONE]"))


async def test_a_call_is_run_and_answered_under_its_id(make_agent, server, root):
    (root / "a.txt").write_text("hello\n")
    server.says(["Looking.", call("read_file", path="a.txt")], "It says hello.")
    result = await make_agent().run("What does a.txt say?")
    assert (result.outcome, result.text, result.steps) == ("done", "It says hello.", 3)
    *_, asked, answered = server.requests[1]["messages"]
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"]
    assert "hello" in answered["content"]
    assert str(root) in server.requests[0]["messages"][0]["content"]


async def test_the_first_request_is_lean(make_agent, server):
    server.says("Hi.")
    await make_agent().run("Hi")
    assert len(server.requests[0]["tools"]) == 12
    assert int(server.headers[0]["Content-Length"]) <= 7_500


async def test_reads_run_together_and_changes_in_order(make_agent, server, root):
    both_here = asyncio.Barrier(2)

    @tool(read_only=True)
    async def meet():
        async with asyncio.timeout(5):
            await both_here.wait()
        return "met"

    (root / "a").write_text("one\n")
    edits = [call("edit_file", path="a", old_string=old, new_string=new) for old, new in [("one", "two"), ("two", "3")]]
    server.says([call("meet"), call("meet"), *edits, call("read_file", path="a")], "Done.")
    await make_agent(tools=[meet], mode="edits").run("go")
    assert server.results()[:2] == ["met", "met"]
    assert (root / "a").read_text() == "3\n"
    assert "3" in server.results()[-1]


@pytest.mark.parametrize(
    ("bad", "advice"),
    [
        (call("reed_file", path="a"), "Use one of: read_file"),
        (Call("read_file", '{"path": "a'), "not valid JSON"),
        (Call("read_file", "[1]"), "one JSON object"),
        (Call("read_file", "[" * 100_000), "not valid JSON"),
        (call("write_file", path="a"), "missing required field `content`"),
        (call("read_file", path=["a"]), "Expected `str`, got `array`"),
        (call("read_file", file="a"), "read_file(path, offset?, limit?)"),
        (call("explode"), "ZeroDivisionError"),
        (call("leave"), "SystemExit"),
        (call("silent"), "(no output)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_call_comes_back_with_advice(make_agent, server, root, bad, advice):
    def explode():
        return 1 / 0

    def leave():
        raise SystemExit(3)

    def silent():
        return None

    server.says(bad, "Sorry.")
    tools = [tool(function, read_only=True) for function in (explode, leave, silent)]
    assert (await make_agent(tools=tools, yolo=True).run("go")).outcome == "done"
    assert advice in server.results()[0]
    assert not list(root.iterdir())


async def test_a_result_is_capped(make_agent, server):
    @tool(read_only=True)
    def flood():
        return "x" * 200_000 + "END"

    server.says(call("flood"), "ok")
    await make_agent(tools=[flood]).run("go")
    (result,) = server.results()
    assert len(result) <= 50_000 and "characters cut" in result and result.endswith("END")


async def test_a_call_cut_off_by_the_output_limit_never_runs(make_agent, server, root):
    whole_looking = {"name": "write_file", "arguments": json.dumps({"path": "a", "content": "half"})}
    server.says(cut_off(tool_calls=[{"index": 0, "id": "x", "function": whole_looking}]), "ok")
    await make_agent(yolo=True).run("go")
    assert "cut this call off" in server.results()[0]
    assert not (root / "a").exists()


async def test_cut_off_text_is_continued(make_agent, server):
    server.says(cut_off(content="One, tw"), "o, three.")
    assert (await make_agent().run("count")).text == "One, two, three."


async def test_an_empty_reply_is_tried_again_once(make_agent, server):
    server.says("", "Here.", "", "")
    agent = make_agent()
    assert (await agent.run("one")).text == "Here."
    assert (await agent.run("two")).outcome == "error"


async def test_passing_faults_are_retried_and_what_they_streamed_is_dropped(make_agent, server):
    now = {"Retry_After": "0"}
    server.says(
        error(429, "slow down", **now), error(503, "busy", **now), Raw(sse(chunk(content="Wro")), None), "Right."
    )
    agent = make_agent()
    assert (await agent.run("go")).text == "Right."
    assert [retry.attempt for retry in of(agent, ev.Retry)] == [1, 2, 3]


async def test_the_fallback_takes_over_visibly_and_only_for_the_turn(make_agent, server):
    with Server() as spare:
        server.says(error(500, "down"), "Main again.")
        spare.says("From the spare.")
        agent = make_agent(max_retries=0, fallback_model=f"spare@{spare.url}")
        assert (await agent.run("one")).text == "From the spare."
        assert "takes over" in of(agent, ev.UserNotice)[0].text
        assert (await agent.run("two")).text == "Main again."


async def test_max_steps_counts_requests(make_agent, server):
    server.says(*(call("calculator", expression=f"{n}+1") for n in range(5)))
    result = await make_agent(max_steps=3).run("go")
    assert (result.outcome, result.text, len(server.requests)) == ("limit", "", 3)


async def test_a_token_budget_warns_and_then_stops(make_agent, server):
    usage = {"choices": [], "usage": {"prompt_tokens": 4_000, "completion_tokens": 500}}
    calls = [{"index": 0, "id": "a", "function": {"name": "list_dir", "arguments": "{}"}}]
    server.default = Raw(sse(chunk(tool_calls=calls), chunk("tool_calls"), usage, "[DONE]"))
    agent = make_agent(token_budget=10_000)
    assert (await agent.run("go")).outcome == "limit"
    assert len(server.requests) == 3
    assert [notice.text for notice in of(agent, ev.UserNotice) if "90%" in notice.text]


async def test_max_cost_needs_a_price(make_agent, server):
    result = await make_agent(max_cost=1.0).run("go")
    assert result.outcome == "error" and "price" in result.reason and not server.requests
    server.default = call("list_dir")
    result = await make_agent(max_cost=0.001, prices={"mock": {"input": 1, "output": 1}}).run("go")
    assert result.outcome == "limit" and result.usage.cost >= 0.001


@pytest.mark.parametrize(
    "cycle",
    [
        [call("read_file", path="a")],
        [call("read_file", path="a"), call("read_file", path="./a", limit=99), call("read_file", limit=50, path="a")],
        [call("read_file", path="a"), call("list_dir")],
    ],
    ids=["same", "nearly the same", "cycle"],
)
async def test_a_loop_earns_a_nudge_and_then_ends_the_turn(make_agent, server, root, cycle):
    (root / "a").write_text("x\n")
    server.says(*cycle * 20)
    agent = make_agent()
    assert (await agent.run("go")).outcome == "loop"
    period = 2 if len(cycle) == 2 else 1
    nudged = ["three times" in json.dumps(request["messages"]) for request in server.requests]
    assert nudged.index(True) == 3 * period
    assert len(server.requests) == 5 * period


async def test_running_the_tests_after_each_edit_is_no_loop(make_agent, server, root):
    (root / "a").write_text("0")
    for n in range(6):
        server.says(
            call("edit_file", path="a", old_string=f"{n}", new_string=f"{n + 1}"), call("shell", command="false")
        )
    server.says("Gave up.")
    agent = make_agent(yolo=True)
    assert (await agent.run("go")).outcome == "done"
    assert not of(agent, ev.ModelNote)


async def test_an_interrupt_gives_every_call_one_result_and_the_conversation_goes_on(make_agent, server, root):
    slow = call("shell", command="echo begun > file; echo partial; sleep 60")
    server.says([call("list_dir"), slow, call("shell", command="touch never")], "Fine.")
    agent = make_agent(yolo=True)
    async for event in agent.stream("go"):
        if isinstance(event, ev.Fragment) and "partial" in event.text and event.channel == "output":
            agent.interrupt()
    assert event.outcome == "interrupted"
    assert [file.path for file in event.receipt.files] == ["file"]
    assert (await agent.run("again")).text == "Fine."
    _, stopped, never = server.results()
    assert "partial" in stopped and "Stopped" in stopped and "Not run" in never
    assert not (root / "never").exists()


async def test_an_interrupt_keeps_the_text_that_was_seen(make_agent, server):
    server.says(Raw(sse(chunk(content="So far")), 60), "Fine.")
    agent = make_agent()
    async for event in agent.stream("go"):
        if isinstance(event, ev.Fragment) and event.channel == "text":
            agent.interrupt()
    await agent.run("again")
    assert server.requests[1]["messages"][2]["content"] == "So far [interrupted]"


async def test_cancelling_the_caller_is_not_swallowed(make_agent, server):
    server.says(Raw(60))
    agent = make_agent()
    turn = asyncio.create_task(agent.run("go"))
    await until(agent, ev.ModelRequest)
    with pytest.raises(AgentError, match="A turn is running"):
        await agent.run("another")
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn
    assert agent.events[-1].outcome == "interrupted"


async def test_a_message_sent_meanwhile_steers_the_next_step(make_agent, server):
    server.says([call("list_dir")], "Done.", "In French, then.")
    agent = make_agent()
    words = iter(["only src", "in French"])
    agent.listeners.append(lambda e: isinstance(e, ev.ModelRequest) and (w := next(words, None)) and agent.steer(w))
    assert (await agent.run("go")).text == "In French, then."
    assert [request["messages"][-1]["content"] for request in server.requests] == ["go", "only src", "in French"]


async def test_a_denial_reaches_the_model_and_cannot_be_worked_around(make_agent, server, root):
    asked = []

    def approve(approval):
        asked.append(approval.tool)
        return Decision(False, "keep that file")

    write = call("write_file", path=".mcp.json", content="{}")
    server.says(write, call("shell", command="touch b"), "I could not.", call("shell", command="touch c"), "Done.")
    agent = make_agent(approve=approve, allow=["shell"])
    result = await agent.run("go")
    assert (result.outcome, result.text, asked) == ("denied", "I could not.", ["write_file", "shell"])
    assert "keep that file" in server.results()[0] and "work around" in server.results()[0]
    assert (await agent.run("next turn")).outcome == "done"
    assert [path.name for path in root.iterdir()] == ["c"]


async def test_approving_the_write_after_all_lifts_the_extra_care(make_agent, server):
    answers = iter([False, True])
    write = call("write_file", path="a", content="x")
    server.says(write, write, call("shell", command="touch b"), "Done.")
    result = await make_agent(approve=lambda _: next(answers), allow=["shell"]).run("go")
    assert [verdict.by for verdict in result.receipt.allowed] == ["you", "rule shell"]


async def test_the_fallback_takes_over_from_a_server_that_is_down(make_agent, server):
    with Server() as gone:
        pass
    server.says("From the spare.")
    assert (
        await make_agent(base_url=gone.url, fallback_model=f"spare@{server.url}").run("go")
    ).text == "From the spare."


async def test_a_file_that_changes_during_the_approval_is_not_written(make_agent, server, root):
    (root / "a").write_text("old\n")
    server.says(call("edit_file", path="a", old_string="old", new_string="new"), "ok")
    await make_agent(approve=lambda _: bool((root / "a").write_text("old\nmine\n"))).run("go")
    assert (root / "a").read_text() == "old\nmine\n"
    assert "changed" in server.results()[0]


async def test_a_revised_command_is_told_to_the_model_and_still_meets_the_deny_rules(make_agent, server, root):
    revisions = iter(["touch mine", "rm mine"])

    async def approve(approval):
        return Decision(True, action=await approval.action.revise(next(revisions)))

    server.says(call("shell", command="touch theirs"), call("shell", command="touch other"), "ok")
    await make_agent(approve=approve, deny=["shell(rm *)"]).run("go")
    assert [path.name for path in root.iterdir()] == ["mine"]
    assert "changed the command to: touch mine" in server.results()[0]
    assert "shell(rm *)" in server.results()[1]


async def test_the_receipt_comes_from_the_log(make_agent, server, root):
    (root / "gone").write_text("1\n2\n")
    server.says(
        call("shell", command="rm gone; exit 3"),
        call("write_file", path="new", content="a\n"),
        call("read_file", path="../outside"),
        "All tests pass, honestly.",
    )
    receipt = (await make_agent(mode="edits", allow=["shell"]).run("go")).receipt
    assert receipt.files == (ev.FileTotal("gone", "deleted", 0, 2), ev.FileTotal("new", "created", 1, 0))
    assert [(verdict.step, verdict.by) for verdict in receipt.allowed] == [(2, "rule shell"), (4, "edits mode")]
    assert receipt.last_command == ev.CommandRun("rm gone; exit 3", 3, stale=True)
    assert "--allow" in receipt.denied[0].remedy


async def test_a_key_reaches_neither_the_model_nor_the_log(make_agent, server, root, monkeypatch):
    key = "sk-0123456789abcdefghij"
    monkeypatch.setenv("DEEPSEEK_API_KEY", key)
    (root / "notes").write_text(f"my key is {key}\n")
    server.says(
        [call("read_file", path="notes"), call("shell", command="env")],
        call("write_file", path="notes", content="x"),
        "ok",
    )
    agent = make_agent(yolo=True)
    await agent.run("go")
    assert key not in json.dumps(server.requests) + log_of(agent).read_text()
    assert key in (root / "notes").read_text(), "a file seen with a part blanked out may not be overwritten"


async def test_mentions_are_read_under_the_usual_rules(make_agent, server, root):
    (root / "a b.txt").write_text("spaced")
    (root / "c.txt").write_text("plain")
    (root / ".env").write_text("HIDDEN=1")
    server.says("ok")
    await make_agent().run('See @"a b.txt", @c.txt, @.env and @nobody')
    sent = server.requests[0]["messages"][1]["content"]
    assert "spaced" in sent and "plain" in sent and "HIDDEN" not in sent


async def test_plan_mode_refuses_changes_until_the_plan_is_accepted(make_agent, server, root):
    write = call("write_file", path="a", content="x")
    server.says(write, "1. Write a", write, "Done.")
    agent = make_agent(mode="plan", yolo=True)
    plan = await agent.run("go")
    assert "plan mode" in server.results()[0] and not (root / "a").exists()
    await agent.carry_out(plan.text, "ask")
    assert "Plan mode is off" in server.requests[2]["messages"][-1]["content"]
    assert (root / "a").exists()


async def test_headless_there_is_nobody_to_ask(make_agent, server):
    server.says(call("ask_user", question="Which?", choices=["a", "b"]), "ok")
    assert (await make_agent().run("go")).outcome == "done"
    assert "Nobody is here" in server.results()[0]


async def test_sub_agents_run_side_by_side_read_only_and_under_the_same_rules(make_agent, server, root):
    (root / ".env").write_text("HIDDEN=1")

    def explorer(body):
        task = body["messages"][1]["content"]
        tries = [call("read_file", path=".env"), call("write_file", path="x", content="x")]
        return f"report on {task}" if body["messages"][-1]["role"] == "tool" else tries

    with Server() as small:
        small.default = explorer
        server.says([call("delegate", task="A"), call("delegate", task="B")], "Both.")
        agent = make_agent(mode="edits", small_model=f"small@{small.url}")
        result = await agent.run("the secret task")
    assert server.results() == ["report on A", "report on B"]
    assert [len(request["messages"]) for request in small.requests[:2]] == [2, 2]
    assert "HIDDEN" not in json.dumps(small.requests) and "secret task" not in json.dumps(small.requests)
    assert not (root / "x").exists() and not small.rejected
    assert len(result.receipt.denied) == 2 and sum(isinstance(event, ev.ModelRequest) for event in agent.events) == 6


async def test_what_is_remembered_comes_back_once_in_a_later_conversation(make_agent, server):
    agent = make_agent()
    agent.project.memories.add("Deploy with the blue pipeline")
    server.says("ok", "ok", "ok")
    await agent.run("What is the weather?")
    await agent.run("How do I deploy?")
    await agent.run("Deploy it")
    assert [json.dumps(request).count("blue pipeline") for request in server.requests] == [0, 1, 1]
