import asyncio
import json
import os
import re
import shlex
import socket
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.extensions.support import MCP_SERVER, run, until, write
from tests.support.server import Raw, document
from tui_agent.config.mcp_servers import parse_entry
from tui_agent.core.action import Risk
from tui_agent.core.errors import AgentError, ToolError
from tui_agent.extensions.mcp.servers import McpServers, ServerState
from tui_agent.extensions.mcp.tool import McpTool, ToolDescription

OURS = {"command": MCP_SERVER[0], "args": MCP_SERVER[1:]}


def shell(script):
    return {"command": "sh", "args": ["-c", script]}


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def configure(workspace, home, reports):
    def configure(**entries):
        write(home / "mcp.json", json.dumps({"mcpServers": entries}))
        return McpServers(workspace, False, {"PATH": os.environ["PATH"], "COLOUR": "red"}, reports.append)

    return configure


@pytest.fixture
async def connect(configure):
    made = []

    async def connect(wait=60, **entries):
        made.append(configure(**entries))
        made[-1].start()
        await made[-1].ready(wait)
        return made[-1]

    yield connect
    for servers in made:
        await servers.close()


async def test_a_server_from_its_start_to_its_death(connect, reports, monkeypatch, capfd):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    servers = await connect(my=OURS | {"env": {"PAINT": "${COLOUR}"}})
    tools = {tool.name.removeprefix("mcp__my__"): tool for tool in servers.tools}
    assert list(tools) == ["die", "grow", "hang", "header", "picture", "refuse", "variable"]
    (state,) = servers.states()
    assert (state.state, state.tools) == ("ready", 7) and state.tokens > 100

    reading, acting = await tools["variable"].prepare({"name": "x"}), await tools["die"].prepare({})
    assert (reading.permissions[0].risk, bool(reading.footprint), reading.permissions[0].pattern) == (
        Risk.OUTSIDE_READ,
        False,
        "",
    )
    assert (acting.permissions[0].risk, bool(acting.footprint)) == (Risk.OUTSIDE, True)

    assert (await run(tools["variable"], name="PAINT")).text == "red"
    assert (await run(tools["variable"], name="OPENAI_API_KEY")).text == "unset"
    refusal = await run(tools["refuse"])
    assert refusal.failed and "not today" in refusal.text
    assert "image left out" in (await run(tools["picture"])).text

    with monkeypatch.context() as patch, pytest.raises(ToolError, match="no answer"):
        patch.setattr("tui_agent.extensions.mcp.servers.CALL_TIMEOUT", 0.05)
        await run(tools["hang"])

    await run(tools["grow"])
    await until(lambda: "mcp__my__grown" in [tool.name for tool in servers.tools])
    assert not reports

    with pytest.raises(ToolError, match="MCP server my"):
        await run(tools["die"])
    await until(lambda: reports)
    assert "exited with code 3" in reports[0] and "out of cheese" in reports[0]
    assert servers.tools == [] and servers.states()[0].state == "failed"
    with pytest.raises(ToolError, match="not running"):
        await run(tools["variable"], name="PAINT")
    assert capfd.readouterr() == ("", "")


async def test_the_older_handshake_comes_first_and_the_newer_if_it_is_refused(connect, root, reports):
    refuse = """s/.*\\("id":[0-9]*\\).*/{"jsonrpc":"2.0",\\1,"error":{"code":-32601,"message":"no"}}/"""
    first = f"touch tried; head -n 1 | tee greeting | sed '{refuse}'; cat > /dev/null"
    servers = await connect(my=shell(f"if [ -e tried ]; then exec {shlex.join(MCP_SERVER)} new; else {first}; fi"))
    assert json.loads((root / "greeting").read_text())["method"] == "initialize"
    await run(servers.tools[1])
    await until(lambda: "mcp__my__grown" in [tool.name for tool in servers.tools])
    assert not reports


def test_servers_start_again_on_another_loop(configure, reports):
    servers = configure(my=OURS)

    async def session():
        servers.start()
        servers.start()
        await servers.ready(60)
        try:
            return (await run(servers.tools[-1], name="COLOUR")).text
        finally:
            await servers.close()

    assert [asyncio.run(session()), asyncio.run(session())] == ["red", "red"]
    assert servers.states() == [ServerState("my", "stopped")] and not reports


async def test_a_stuck_server_holds_nothing_up_and_leaves_no_process(connect, root, reports):
    servers = await connect(0.01, stuck=shell("trap '' TERM; sleep 600 & echo $$ $! > tmp; mv tmp pids; wait"))
    assert servers.states() == [ServerState("stuck", "connecting")] and "still connecting" in reports[0]
    await until((root / "pids").exists)
    await servers.close()
    await until(lambda: all(map(is_gone, (root / "pids").read_text().split())))


async def test_a_server_that_never_answers_fails_in_the_end(connect, monkeypatch):
    monkeypatch.setattr("tui_agent.extensions.mcp.servers.CONNECT_TIMEOUT", 0.05)
    servers = await connect(mute=shell("cat > /dev/null"))
    assert "did not connect" in servers.states()[0].detail


async def test_each_failure_names_its_cause(connect, server, reports):
    server.default = document({}, 401)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cases = {
            "no-such-program": {"command": "no-such-program"},
            "code 7. bad token": shell("echo bad token >&2; exit 7"),
            "code 8": shell("sleep 600 & exit 8"),
            "TOKEN is not set": {"command": "x", "args": ["${TOKEN}"]},
            "$.args": {"command": "x", "args": "-y"},
            "either": {},
            "SSE": {"type": "sse", "url": server.url},
            "HTTP 401": {"url": server.url},
            "ConnectError": {"url": f"http://127.0.0.1:{closed.getsockname()[1]}"},
        }
        servers = await connect(**cases, off={"command": "x", "disabled": True})
    assert [state for state in servers.states() if state.state != "failed" or state.name not in state.detail] == []
    assert len(reports) == len(cases)


async def test_an_older_remote_server_outlives_a_dropped_call_and_an_expired_session(connect, server, reports):
    def answer(body):
        name, more = ("a", {}) if "cursor" in body.get("params", {}) else ("b", {"nextCursor": "2"})
        us = {"name": "old", "version": "1"}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": us},
            "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}}], **more},
            "tools/call": {"content": [], "structuredContent": {"n": 1}},
        }.get(body["method"])
        if result is None:
            return Raw(status=400 if "id" in body else 202)
        return document({"jsonrpc": "2.0", "id": body["id"], "result": result}, Mcp_Session_Id="s")

    server.default = answer
    servers = await connect(old={"url": server.url})
    assert [tool.name for tool in servers.tools] == ["mcp__old__a", "mcp__old__b"]
    tool = servers.tools[0]
    assert tool.spec.parameters == {"type": "object", "properties": {}}
    server.says(Raw(None, headers={"Content-Type": "application/json"}), document({}, 404))
    with pytest.raises(ToolError, match="MCP server old"):
        await run(tool)
    assert "expired" in (await run(tool)).text
    await until(lambda: servers.tools[0] is not tool)
    assert (await run(tool)).text == '{"n": 1}'
    assert not reports


async def test_without_the_extra_it_says_how_to_install_it(connect, reports, monkeypatch):
    monkeypatch.delitem(sys.modules, "tui_agent.extensions.mcp.connection", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    await connect(my=OURS)
    assert ".[mcp]" in reports[0]


def test_a_folders_servers_need_trust(workspace, root, reports):
    write(root / ".mcp.json", json.dumps({"mcpServers": {"theirs": OURS}}))
    assert McpServers(workspace, False, {}, reports.append).states() == []
    assert McpServers(workspace, True, {}, pytest.fail).states() == [ServerState("theirs", "stopped")]


@pytest.mark.parametrize("text", ['{"mcpServers": {,}}', "[]", '{"mcpServers": []}', '{"a": {}}', "[" * 100_000])
def test_a_broken_file_is_reported(workspace, root, reports, text):
    write(root / ".mcp.json", text)
    assert McpServers(workspace, True, {}, reports.append).states() == []
    assert reports[0].startswith("Skipped .mcp.json")


def test_variables_expand_once_and_only_in_braces():
    entry = {"command": "${A}", "args": ["${B:-b}", "${EMPTY:-c}", "${EMPTY}", "${env:A}", "$A"], "note": "${NONE}"}
    config = parse_entry(entry, {"A": "${B}", "EMPTY": ""})
    assert (config.command, *config.args) == ("${B}", "b", "c", "", "${B}", "$A")
    with pytest.raises(AgentError, match="either"):
        parse_entry({"command": "a", "url": "b"}, {})


@given(st.sets(st.text("a._ 中", max_size=3) | st.text(min_size=60), max_size=20))
def test_names_are_valid_for_providers_and_distinct(wanted):
    names = set()
    for name in wanted:
        names.add(McpTool("my server", ToolDescription(name, "", {}, False), None, names).name)
    assert len(names) == len(wanted)
    assert all(re.fullmatch(r"mcp__my_server__[A-Za-z0-9_-]{0,48}", name) for name in names)
