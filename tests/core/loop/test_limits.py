"""The limits count everything that is paid for."""

import json

import pytest

from tests.support import program
from tests.support.server import Raw, chunk, sse
from tui_agent.core.loop import requests

LEAKED = '<tool_call>{"name": "list_dir", "arguments": {}}</tool_call>'


def reply(number=None, text="", **usage):
    """A reply that calls the calculator on `number`, or else says `text`."""
    function = {"name": "calculator", "arguments": json.dumps({"expression": str(number)})}
    delta = {"content": text} if text else {"tool_calls": [{"index": 0, "id": "a", "function": function}]}
    counted = [{"choices": [], "usage": {"prompt_tokens": 2_000, "completion_tokens": 10} | usage}] if usage else []
    return Raw(sse(chunk(**delta), chunk("stop"), *counted, "[DONE]"))


@pytest.fixture
def openrouter(make_agent, server, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "key")
    settings = {"base_url": "", "providers": {"openrouter": {"base_url": server.url}}}
    return lambda **options: make_agent("openrouter/nobody/unlisted", **settings, **options)


async def test_a_reply_with_no_cost_does_not_switch_the_limit_off(openrouter, server):
    server.says(reply(0), *(reply(number, cost=0.5) for number in range(1, 12)))
    result = await openrouter(max_cost=1.0).run("go")
    assert (result.outcome, len(server.requests), result.usage.cost) == ("limit", 3, None)


async def test_a_limit_that_cannot_be_kept_stops_the_turn(openrouter, server):
    server.says(*(reply(number) for number in range(12)))
    result = await openrouter(max_cost=1.0).run("go")
    assert (result.outcome, len(server.requests)) == ("limit", 3) and "reports no cost" in result.reason


@pytest.mark.parametrize(("byok", "upstream", "cost"), [(True, 0.5, 0.75), (False, 0.5, 0.25), (True, None, None)])
async def test_the_users_own_upstream_key_adds_the_providers_bill(openrouter, server, byok, upstream, cost):
    server.says(reply(text="Hi.", cost=0.25, is_byok=byok, cost_details={"upstream_inference_cost": upstream}))
    assert (await openrouter().run("go")).usage.cost == cost


async def test_a_rejected_reply_counts(make_agent, server, root):
    server.says(reply(text=LEAKED, prompt_tokens=50_000), "Done.")
    agent = make_agent(token_budget=10_000)
    result = await agent.run("go")
    assert (result.outcome, result.usage.tokens, agent.transcript.usage.tokens) == ("limit", 50_010, 50_010)
    assert json.loads(program.run("stats", "--json", cwd=root).stdout)["tokens"] == 50_010


async def test_a_reply_that_broke_off_counts_and_is_not_retried_past_the_limit(make_agent, server, monkeypatch):
    monkeypatch.setattr(requests, "LONGEST_BACKOFF", 0)
    server.default = Raw(sse(chunk(content="word " * 4_000)), None)
    result = await make_agent(token_budget=10_000).run("go")
    assert (result.outcome, len(server.requests)) == ("limit", 2) and result.usage.output > 10_000
