import pytest

from tests.support.shell import Bench, repository, write
from tui_agent.core.action import Output, Risk, RunContext
from tui_agent.core.errors import ToolError
from tui_agent.core.text import RESULT_LIMIT


@pytest.fixture
def bench(root):
    return Bench(root, enabled=False)


async def test_output_exit_code_and_summary(bench, root):
    assert await bench.run("pwd", "none") == Output(str(root), False, "1 line", 0)
    assert await bench.run("echo no >&2; exit 2", "none") == Output("no\n[exit code 2]", True, "exit 2", 2)
    assert (await bench.run("true", "none")).text == "[exit code 0, no output]"


async def test_a_timeout_returns_what_was_printed_and_streams_it(bench):
    streamed = []
    output = await (await bench.prepare("echo early; sleep 60", timeout=0.3)).run(RunContext(stream=streamed.append))
    assert output.text.startswith("early\n[Timed out after 0.3 s") and output.failed and output.exit_code is None
    assert streamed == ["early\n"]


async def test_a_flood_is_cut_and_keeps_the_final_error(bench):
    streamed = []
    action = await bench.prepare("yes | head -c 30000000; echo the error; exit 1")
    text = (await action.run(RunContext(stream=streamed.append))).text
    assert len(text) <= RESULT_LIMIT and "bytes cut" in text and text.endswith("the error\n[exit code 1]")
    assert sum(map(len, streamed)) < 1_000_000


async def test_an_editor_or_a_prompt_fails_at_once_with_a_hint(root, monkeypatch):
    repository(root, {"a": ""})
    monkeypatch.setenv("EDITOR", "sleep 60;")
    bench = Bench(root, enabled=False)
    for command in ("git -c user.name=t -c user.email=t@example.invalid commit --allow-empty", "read x </dev/tty"):
        assert "need a terminal" in (await bench.run(command, "none")).text


async def test_an_approved_command_has_the_users_environment_but_not_our_keys_or_dotenv(root, monkeypatch):
    write(root, {".env": "FROM_DOTENV=c"})
    monkeypatch.setenv("OPENAI_API_KEY", "a")
    monkeypatch.setenv("GH_TOKEN", "b")
    assert (await Bench(root, enabled=False).run("echo $OPENAI_API_KEY$GH_TOKEN$FROM_DOTENV", "none")).text == "b"


async def test_an_edited_command_is_judged_afresh(bench):
    action = await (await bench.prepare("ls")).revise("rm x; echo edited")
    assert action.preview == "rm x; echo edited" and action.warning and action.permissions[0].risk is Risk.OUTSIDE
    assert (await action.run(RunContext())).text.endswith("edited\n[`rm x` failed with exit code 1]")


@pytest.mark.parametrize(
    ("command", "timeout", "advice"),
    [
        (" ", 1, "empty"),
        ("a\0", 1, "NUL"),
        ("\ud800", 1, "Unicode"),
        ("x" * 100_001, 1, "write_file"),
        ("ls", 0, "seconds"),
    ],
    ids=range(5),
)
async def test_bad_arguments_say_how_to_correct_them(bench, command, timeout, advice):
    with pytest.raises(ToolError, match=advice):
        await bench.prepare(command, timeout=timeout)


async def test_a_workspace_that_vanished_is_an_error_for_the_model(bench, root):
    root.rmdir()
    with pytest.raises(ToolError, match="could not be run"):
        await bench.run("ls", "none")
