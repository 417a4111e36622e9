"""Every example in docs/extending.md, written where its title says and then used."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest

from tests.extensions.support import MCP_SERVER, run, write
from tests.support.server import Raw
from tests.support.shell import Bench
from tui_agent.config.hook_matching import ALIASES
from tui_agent.config.settings import Settings
from tui_agent.core.approval import HookResult, ToolUse
from tui_agent.extensions.custom_tools import load_tools
from tui_agent.extensions.hooks import CommandHooks
from tui_agent.extensions.instructions import load_instructions
from tui_agent.extensions.mcp.servers import McpServers
from tui_agent.extensions.prompt_templates import load_commands
from tui_agent.extensions.skills import load_skills, skill_tool
from tui_agent.tools.write_file import write_file

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text()
EXAMPLES = dict(re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', PAGE, re.MULTILINE | re.DOTALL))


@pytest.fixture(autouse=True)
def examples(root):
    for name, text in EXAMPLES.items():
        write(root / name, text)


def test_no_example_goes_untested():
    assert PAGE.count("```") == 2 * len(EXAMPLES)
    assert all(f'"{name}"' in Path(__file__).read_text() for name in EXAMPLES)


def test_instructions(workspace):
    assert EXAMPLES["AGENTS.md"].strip() in load_instructions(workspace, pytest.fail)


async def test_skill(workspace):
    tool = skill_tool(load_skills(workspace, pytest.fail))
    assert "release: Cut a release." in tool.spec.description
    assert (await run(tool, name="release")).text == EXAMPLES[".agents/skills/release/SKILL.md"].splitlines()[-1]


def test_command(workspace):
    (command,) = load_commands(workspace, pytest.fail)
    assert command.description in EXAMPLES[".tui-agent/commands/explain.md"]
    assert (command.name, command.expand("the cart")[:20]) == ("explain", "Explain the cart to ")


async def test_weather_tool(workspace, root, server):
    name = ".tui-agent/tools/weather.py"
    write(root / name, re.sub(r"https://[\w.]+", server.url, EXAMPLES[name]))
    server.pages["/v1/S%C3%A3o%20Paulo"] = Raw("São Paulo: +24°C".encode())
    (tool,) = load_tools(workspace, True, pytest.fail)
    assert (await tool.prepare({"city": "Oslo"})).permissions
    assert (await run(tool, city="São Paulo")).text == "São Paulo: +24°C"


@pytest.fixture
def remote():
    """An MCP server over HTTP on loopback."""
    with subprocess.Popen([*MCP_SERVER, "http"], stdout=subprocess.PIPE, text=True) as process:
        yield f"http://127.0.0.1:{process.stdout.readline().strip()}/mcp"
        process.kill()


async def test_mcp_servers(workspace, tmp_path, remote, reports):
    assert "https:" not in EXAMPLES[".mcp.json"]
    write(tmp_path / "bin/npx", f"#!/bin/sh\nexec {shlex.join(MCP_SERVER)}\n").chmod(0o755)
    environment = {"PATH": str(tmp_path / "bin"), "BRAVE_API_KEY": "b", "TRACKER_URL": remote, "TRACKER_TOKEN": "t"}
    servers = McpServers(workspace, True, environment, reports.append)
    servers.start()
    try:
        await servers.ready(60)
        tools = {tool.name: tool for tool in servers.tools}
        assert (await run(tools["mcp__web__variable"], name="BRAVE_API_KEY")).text == "b"
        assert (await run(tools["mcp__tracker__header"], name="authorization")).text == "Bearer t"
    finally:
        await servers.close()
    assert not reports


async def test_hooks(workspace, root):
    settings = msgspec.convert(tomllib.loads(EXAMPLES[".tui-agent/config.toml"]), Settings)
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    hooks = CommandHooks(settings.hooks, workspace, environment, lambda: "c1", pytest.fail)
    for command, objection in ("make && git push origin --force", "Never force a push."), ("git push", ""):
        use = ToolUse("step_1", "shell", {"command": command}, await Bench(root, enabled=False).prepare(command))
        assert await hooks.before_tool(use) == HookResult(objection)

    arguments = {"path": "test_it.py", "content": "def test_it( ): assert 1==2\n"}
    action = await write_file.bind(workspace, lambda path, digest: True).prepare(arguments)
    test = write(root / "test_it.py", arguments["content"])
    assert await hooks.after_tool(ToolUse("step_2", "write_file", arguments, action), "") == ""
    assert test.read_text() == "def test_it():\n    assert 1 == 2\n"

    assert "1 failed" in await hooks.before_stop("Done.", False)
    write(test, "def test_it(): pass\n")
    assert await hooks.before_stop("Done.", True) == ""


def test_the_table_of_hook_names_is_current():
    for name, (told, *others) in ALIASES.items():
        assert f"| `{name}` | `{told}` | {', '.join(f'`{other}`' for other in others)}" in PAGE
