import msgspec
import pytest

from tui_agent.core.action import Risk, RunContext
from tui_agent.core.errors import ToolError
from tui_agent.memory.memories import Memories
from tui_agent.tools.memory import memory


@pytest.fixture
def tool(root):
    return memory.bind(Memories(root))


async def run(tool, **arguments):
    return (await (await tool.prepare(arguments)).run(RunContext())).text


async def test_save_search_forget(tool):
    assert await run(tool, action="save", text="Indent with tabs.", scope="user") == "Saved as id 1."
    assert await run(tool, action="search", text="tab") == "id 1 (user): Indent with tabs."
    assert await run(tool, action="forget", id=1) == "Forgotten."
    assert await run(tool, action="search", text="tab") == "No memory matches."


async def test_writes_ask_with_the_whole_text_and_searching_does_not(tool, root):
    text = "A long fact.\n" * 40 + "The end."
    saving = await tool.prepare({"action": "save", "text": text})
    assert Memories(root).all() == []
    await saving.run(RunContext())
    for action in (saving, await tool.prepare({"action": "forget", "id": 1})):
        assert (action.preview, [permission.risk for permission in action.permissions]) == (text, [Risk.OUTSIDE])
    assert (await tool.prepare({"action": "search", "text": "fact"})).permissions == ()


@pytest.mark.parametrize(
    ("action", "message"), [("save", "needs some text"), ("search", "`text`"), ("forget", "Search first")]
)
async def test_a_mistake_says_how_to_correct_it(tool, action, message):
    with pytest.raises(ToolError, match=message):
        await tool.prepare({"action": action, "id": 10**30})


def test_the_spec_is_small(tool):
    assert len(msgspec.json.encode(tool.spec)) < 450
