import json
import os
import resource
import signal
import stat

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.files import log_of
from tui_agent import AgentError, call
from tui_agent.agent.conversation import Conversation
from tui_agent.agent.project import Project
from tui_agent.core import events as ev
from tui_agent.core.errors import InUse
from tui_agent.store import conversations


@pytest.fixture
async def saved(make_agent, server, root):
    """A closed conversation with reads, a write, a denial and a sub-agent in it."""
    (root / "a").write_text("line\u2028separator 说明\n")
    server.says(
        ["First.", call("read_file", path="a"), call("write_file", path="b", content="b\n"), call("list_dir")],
        [call("write_file", path=".env", content="x"), call("delegate", task="look")],
        call("list_dir"),
        "Looked.",
        "Done.",
    )
    agent = make_agent(mode="edits")
    await agent.run("Do things")
    await agent.close()
    return agent


async def test_a_resumed_view_equals_the_live_one(saved, make_agent):
    def view(transcript):
        steps = [msgspec.to_builtins(step) for step in transcript.steps.values()]
        for step in steps:
            for part in (step, *step.get("tools", ())):
                del part["revision"]
        return json.dumps(steps), transcript.usage, transcript.title, [type(entry) for entry in transcript.main.entries]

    assert view(make_agent(resume="latest").transcript) == view(saved.transcript)


async def test_a_log_cut_anywhere_resumes_into_a_history_that_the_server_accepts(saved, make_agent, server, root):
    path = log_of(saved)
    whole = path.read_bytes()
    ends = [index + 1 for index, byte in enumerate(whole) if byte == 10]
    server.default = "Going on."
    (root / "b").unlink()
    for cut in sorted({*ends, *(end - 1 for end in ends), *(end - 9 for end in ends[1:])}):
        path.write_bytes(whole[:cut])
        agent = make_agent(resume="latest", mode="edits")
        assert (await agent.run("Go on")).text == "Going on."
        await agent.close()
        assert path.read_bytes().startswith(whole[:cut])
        events, damage = conversations.read(path)
        assert bool(damage) == (cut + 9 in ends) == any(isinstance(event, ev.UserNotice) for event in events)
        results = [event.step for event in events if isinstance(event, ev.ToolResult)]
        assert sorted(results) == [step for event in events if isinstance(event, ev.ModelReply) for step in event.steps]
    assert not (root / "b").exists(), "nothing is run again"
    assert any("Outcome unknown" in json.dumps(request) for request in server.requests)


@given(damage=st.lists(st.tuples(st.integers(1, 40), st.binary(max_size=20)), max_size=5))
def test_damaged_lines_are_skipped(saved, root, damage):
    path = log_of(saved)
    lines = [conversations.encode(event).encode() for event in saved.events]
    for index, junk in damage:
        lines[1 + index % (len(lines) - 1)] = junk
    path.write_bytes(b"\n".join(lines))
    conversation = Conversation.resume(Project(root, {}), "latest", save=True)
    conversation.close()
    assert not any(step.open for step in conversation.log.transcript.steps.values())


@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("\udc80\u2028\n\x85"), max_size=20))
def test_any_text_comes_back_as_it_was(root, text):
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    conversation = Conversation.new(Project(root, {}), save=True)
    conversation.log.append(ev.UserPrompt(text, 1))
    conversation.close()
    assert conversations.read(conversation.path) == (conversation.log.events, "")


async def test_files_are_private_and_an_idle_start_leaves_none(saved, make_agent, root):
    await make_agent().start()
    (path,) = conversations.paths(root)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700


async def test_a_second_holder_is_told_who_has_it_and_can_fork(saved, make_agent):
    holder = make_agent(resume="latest")
    with pytest.raises(InUse, match=f"process {os.getpid()}"):
        make_agent(resume=holder.id)
    fork = make_agent(resume=holder.id, fork=True)
    assert fork.id != holder.id
    assert conversations.read(log_of(fork))[0][1:] == holder.events[1:]


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_full_disk_is_noticed_and_nothing_is_lost_once_there_is_room(root, goes_on):
    conversation = Conversation.new(Project(root, {}), save=True)
    log = conversation.log
    log.append(ev.UserPrompt("first", 1))
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (conversation.path.stat().st_size + 10, limits[1]))
    try:
        log.append(ev.UserPrompt("second", 2))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert log.unsaved and not conversation.saved
    log.append(ev.UserPrompt("third", 3)) if goes_on else conversation.close()
    assert conversation.saved
    assert conversations.read(conversation.path) == (log.events, "")


async def test_a_newer_format_is_refused_and_left_alone(saved, make_agent):
    path = log_of(saved)
    newer = path.read_text().replace('"version":1', '"version":2', 1)
    path.write_text(newer)
    with pytest.raises(AgentError, match="newer tui-agent"):
        make_agent(resume="latest")
    assert path.read_text() == newer


async def test_a_conversation_stays_in_its_folder(saved, tmp_path):
    with pytest.raises(AgentError, match="belongs to"):
        Conversation.resume(Project(tmp_path, {}), saved.id[:6], save=True)


async def test_a_listing_shows_the_given_name(saved, make_agent, root):
    assert [listing.title for listing in conversations.listings(root)] == ["Do things"]
    make_agent(resume="latest").rename("Better")
    assert [listing.title for listing in conversations.listings(root)] == ["Better"]
