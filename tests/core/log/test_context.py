import json
from itertools import pairwise

import pytest

from tests.support.server import Raw, chunk, error, sse
from tui_agent import call
from tui_agent.core import events as ev
from tui_agent.core import prompts
from tui_agent.core.log.context import request_at
from tui_agent.core.text import estimate_tokens

ENGLISH = "the quick brown fox jumps over the lazy dog " * 2
CHINESE = "敏捷的棕色狐狸跳过了那只懒狗，然后继续向前跑去。"


def files(root, number, line=ENGLISH, lines=45):
    for n in range(number):
        (root / f"f{n}").write_text(f"file {n}\n" + f"{line}\n" * lines)
    return [call("read_file", path=f"f{n}") for n in range(number)]


def size(body):
    return estimate_tokens(json.dumps(body, ensure_ascii=False))


def worker(server, script, window=None, summary="Read some files."):
    """Make `server` play `script`, write summaries when asked, and refuse what is over `window`."""
    lines = iter(script)

    def answer(body):
        if window and size(body) > window * 1.1:
            return error(400, f"This model's maximum context length is {window} tokens.")
        return next(lines) if "tools" in body else summary

    server.default = answer


def of(agent, kind):
    return [event for event in agent.events if isinstance(event, kind)]


def work_requests(server):
    return [request for request in server.requests if "tools" in request]


async def test_requests_share_their_whole_prefix_except_at_a_trim_and_across_a_resume(make_agent, server, root):
    reads = files(root, 60)
    worker(server, [*reads[:30], "Half.", *reads[30:], "Done."])
    first = make_agent()
    await first.run("Read half")
    await first.close()
    second = make_agent(resume="latest")
    await second.run("Read the rest")
    breaks = sum(
        old["tools"] != new["tools"] or old["messages"] != new["messages"][: len(old["messages"])]
        for old, new in pairwise(server.requests)
    )
    assert 1 <= breaks == len(of(second, ev.Trim)) <= 4
    for number in range(13, len(server.requests)):
        whole = [text for text in server.results(number) if text != prompts.STUB]
        assert whole == server.results(number)[-len(whole) :]
        assert len(whole) >= 10 and estimate_tokens("".join(whole)) >= 12_000


async def test_stubbing_can_be_turned_off(make_agent, server, root):
    worker(server, [*files(root, 40), "Done."])
    await make_agent(stub_results=False).run("go")
    assert prompts.STUB not in server.results()


async def test_a_read_that_is_no_longer_seen_permits_no_overwrite_and_may_be_repeated(make_agent, server, root):
    reads, overwrite = files(root, 40), call("write_file", path="f0", content="new")
    worker(server, [*reads, overwrite, reads[0], overwrite, "Done."])
    agent = make_agent(mode="edits")
    await agent.run("go")
    assert [event.status for event in of(agent, ev.ToolResult)[-3:]] == ["failed", "ok", "ok"]
    assert (root / "f0").read_text() == "new"


async def test_reading_in_parts_and_editing_keep_a_file_known(make_agent, server, root):
    (root / "a").write_text("1\n2\n3\n4\n")
    overwrite = call("write_file", path="a", content="new")
    server.says(call("read_file", path="a", limit=2), overwrite, call("read_file", path="a", offset=3))
    server.says([call("edit_file", path="a", old_string="4", new_string="5"), overwrite], "Done.")
    agent = make_agent(mode="edits")
    await agent.run("go")
    assert [event.status for event in of(agent, ev.ToolResult)] == ["ok", "failed", "ok", "ok", "ok"]


@pytest.mark.parametrize("line", [ENGLISH, CHINESE], ids=["English", "Chinese"])
@pytest.mark.parametrize("stubs", [True, False])
async def test_a_long_task_in_a_small_window_keeps_its_instructions(make_agent, server, root, line, stubs):
    (root / "AGENTS.md").write_text("Always use tabs.")
    reads = files(root, 120 if stubs else 40, line)
    worker(server, ["Noted.", "Noted.", call("plan", steps=["Read all", "Report"]), *reads, "Done."], window=8_000)
    agent = make_agent(context_window=8_000, stub_results=stubs)
    await agent.run("FIRST request")
    await agent.run("a MIDDLE remark")
    assert (await agent.run("CURRENT request")).text == "Done."
    assert of(agent, ev.Compaction) and not of(agent, ev.RequestFailed)
    assert len(server.requests) - len(work_requests(server)) == len(of(agent, ev.Compaction)) < len(reads) / 2
    for request in work_requests(server)[3:]:
        text = json.dumps(request)
        assert all(words in text for words in ("Always use tabs.", "FIRST request", "MIDDLE", "CURRENT", "Read all"))


async def test_five_hundred_steps(make_agent, server, root):
    worker(server, [*files(root, 500, lines=12), "Done."], window=16_000)
    agent = make_agent(context_window=16_000, max_steps=600)
    assert (await agent.run("Read them all")).text == "Done."
    assert len(of(agent, ev.ToolResult)) == 500 and not of(agent, ev.RequestFailed)


async def test_one_result_larger_than_the_window_is_cut(make_agent, server, root):
    worker(server, [files(root, 3, CHINESE, 600), "Done."], window=8_000)
    assert (await make_agent(context_window=8_000).run("go")).text == "Done."
    assert all("ask for a smaller part" in result for result in server.results())


async def test_an_overflow_error_shrinks_and_retries(make_agent, server, root):
    worker(server, [*files(root, 12), "Done."], window=6_000)
    agent = make_agent()
    assert (await agent.run("go")).text == "Done."
    assert len(of(agent, ev.RequestFailed)) == 1


async def test_an_overflow_that_shrinking_cannot_cure_ends_the_turn(make_agent, server):
    server.default = error(400, "prompt is too long")
    result = await make_agent().run("go")
    assert result.outcome == "error" and len(server.requests) == 1


async def test_a_message_that_cannot_fit_is_named_and_never_sent(make_agent, server):
    agent = make_agent(context_window=8_000)
    result = await agent.run("Summarise: " + ENGLISH * 1_000)
    assert 'the message "Summarise' in result.reason and not server.requests
    server.says("Fine.")
    assert (await agent.run("A short one")).text == "Fine."


@pytest.mark.parametrize(
    "summary",
    ["", error(400, "no"), Raw(sse(chunk(content="Half a sum"), chunk("length"), "[DONE]")), "word " * 20_000],
    ids=["empty", "refused", "cut off", "too long"],
)
async def test_a_bad_summary_changes_nothing_and_is_not_asked_for_without_end(make_agent, server, root, summary):
    worker(server, [*files(root, 30), "Done."], summary=summary)
    agent = make_agent(context_window=12_000, stub_results=False)
    assert (await agent.run("go")).text == "Done."
    assert not of(agent, ev.Compaction)
    assert len(server.requests) - len(work_requests(server)) == 2


async def test_pins_and_drops_reach_the_model_and_outlast_a_summary(make_agent, server, root):
    worker(server, [*files(root, 3), "Read.", "Again.", "After."])
    agent = make_agent()
    await agent.run("go")
    agent.mark(2, "pinned")
    agent.mark(4, "dropped")
    await agent.run("again")
    assert server.results()[1] == prompts.DROPPED
    assert await agent.compact()
    await agent.run("after")
    text = json.dumps(server.requests[-1])
    assert "file 0" in text and "file 2" not in text and "Read some files." in text
    assert "file 1" not in json.dumps(server.requests[-2]), "what was dropped is not summarised either"
    assert [agent.transcript.steps[n].view for n in (2, 4, 6)] == ["whole", "dropped", "summary"]


async def test_the_exact_request_of_any_step_can_be_had_again(make_agent, server, root):
    worker(server, [*files(root, 20), "Done."])
    agent = make_agent(context_window=8_000, stub_results=False)
    await agent.run("go")
    assert of(agent, ev.Compaction)
    bodies = [agent.model.body(request_at(agent.events, e.step)) for e in of(agent, ev.ModelRequest)]
    assert list(map(json.loads, bodies)) == server.requests


async def test_a_rewind_takes_a_summary_back_too(make_agent, server, root):
    worker(server, [*files(root, 3), "One.", "Two.", "Three."])
    agent = make_agent()
    await agent.run("first")
    await agent.run("second")
    await agent.compact()
    await agent.rewind(2)
    await agent.run("instead")
    assert "second" not in json.dumps(server.requests[-1]["messages"])
    assert len(server.results()) == 3


async def test_a_rewind_returns_trimmed_results_forgets_the_plan_and_keeps_word_of_undos(make_agent, server, root):
    reads = files(root, 40)
    worker(server, [[reads[0], call("write_file", path="a", content="x")], "One.", *reads[1:], "Two.", "Three."])
    agent = make_agent(mode="edits")
    await agent.run("first")
    await agent.carry_out("1. Read the rest", "edits")
    await agent.undo.apply(agent.undo.turn())
    await agent.rewind(2)
    await agent.run("instead")
    assert "file 0" in server.results()[0] and "undid" in server.requests[-1]["messages"][-1]["content"]
    assert not agent.transcript.main.accepted_plan


async def test_the_users_own_command_is_not_the_first_request(make_agent, server, root):
    task = "FIRST " + ENGLISH * 100
    worker(server, [*files(root, 2, lines=20), "One.", "Two.", "Three."])
    agent = make_agent(context_window=8_000)
    await agent.shell("true")
    await agent.run(task)
    await agent.run("second")
    assert await agent.compact()
    await agent.run("third")
    assert task in server.requests[-1]["messages"][1]["content"]


async def test_a_replys_mark_holds_for_its_calls(make_agent, server, root):
    worker(server, [files(root, 2), "One.", "Two.", "Three."])
    agent = make_agent()
    await agent.run("go")
    agent.mark(1, "dropped")
    await agent.run("again")
    assert not server.results() and agent.transcript.steps[2].view == "dropped"
    agent.mark(2, "pinned")
    await agent.run("again")
    assert "file 0" in server.results()[0] and server.results()[1] == prompts.DROPPED
