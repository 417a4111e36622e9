import base64
import json

import pytest

from tests.support.files import log_of
from tests.support.server import error
from tests.support.wire import items, said
from tui_agent import call, tool
from tui_agent.store import conversations

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(64))
URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"


@tool(read_only=True)
def camera(working: bool = True) -> bytes:
    """Take a picture."""
    return PNG if working else b"noise"


async def test_a_tools_image_follows_its_result_and_outlives_a_fork(make_agent, server):
    server.says(call("camera"), "A cat.", "Still a cat.")
    agent = make_agent(tools=[camera])
    await agent.run("Look.")
    result, images = server.requests[-1]["messages"][-2:]
    assert result["role"] == "tool" and images["content"][1] == {"type": "image_url", "image_url": {"url": URL}}
    assert URL[-40:] not in log_of(agent).read_text()
    await agent.close()
    fork = make_agent(resume="latest", fork=True)
    await fork.close()
    conversations.delete(log_of(agent))
    await make_agent(resume=fork.id).run("Again.")
    assert URL in json.dumps(server.requests[-1])
    assert len(list(log_of(fork).parent.glob("*.files"))) == 1


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_both_protocols_carry_images(make_agent, server, api):
    if api == "chat":
        server.says(call("camera"), "Two cats.")
    else:
        server.says(items({"type": "function_call", "name": "camera", "call_id": "c"}), items(said("Two cats.")))
    await make_agent(tools=[camera], api=api).run("Compare.", images=[PNG])
    assert json.dumps(server.requests[-1]).count(URL) == 2


@pytest.mark.parametrize("status, words", [(400, "unknown variant `image_url`"), (500, "image input is not supported")])
async def test_a_model_that_refuses_images_gets_a_note_instead(make_agent, server, status, words):
    server.says(call("camera"), error(status, words), "I cannot see.")
    assert (await make_agent(tools=[camera]).run("Look.")).text == "I cannot see."
    assert URL not in json.dumps(server.requests[-1]) and "left out" in server.results()[0]


async def test_a_dropped_result_loses_its_image_and_other_bytes_are_refused(make_agent, server):
    server.says([call("camera"), call("camera", working=False)], "A cat.", "Gone.")
    agent = make_agent(tools=[camera])
    await agent.run("Look.")
    before = agent.context_tokens
    agent.mark(2, "dropped")
    assert agent.context_tokens < before - 1_000
    await agent.run("Again.")
    assert URL not in json.dumps(server.requests[-1]) and "not a PNG" in server.results()[1]
