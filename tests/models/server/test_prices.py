import genai_prices
import pytest

from tests.support.server import chunk
from tests.support.wire import stream
from tui_agent.config.settings import Price


def using(tokens, cached=0, written=0, **more):
    details = {"cached_tokens": cached, "cache_write_tokens": written}
    usage = {"prompt_tokens": tokens, "completion_tokens": 500, "prompt_tokens_details": details, **more}
    return stream(chunk(content="hi"), {"usage": usage})


@pytest.mark.parametrize("tokens", [10_000, 300_000])
@pytest.mark.parametrize(
    "provider, listed, model",
    [
        ("openai", "openai", "gpt-5.4"),
        ("anthropic", "anthropic", "claude-sonnet-4-5"),
        ("gemini", "google", "gemini-2.5-pro"),
    ],
)
async def test_cost_agrees_with_the_library(wire, provider, listed, model, tokens):
    assert wire.connect(provider, model=model).priced
    usage = genai_prices.Usage(input_tokens=tokens, output_tokens=500, cache_read_tokens=4000, cache_write_tokens=1000)
    expected = genai_prices.calc_price(usage, model, provider_id=listed).total_price
    assert (await wire.ask(using(tokens, 4000, 1000))).usage.cost == pytest.approx(float(expected))


async def test_an_unknown_price_is_none_even_for_a_famous_name(wire):
    assert not wire.connect(model="gpt-5").priced
    assert (await wire.ask(using(1000))).usage.cost is None


async def test_openrouter_states_the_cost_but_the_users_price_wins(wire):
    wire.connect("openrouter")
    assert (await wire.ask(using(1000, cost=0.25))).usage.cost == 0.25
    wire.connect("openrouter", prices={"mock": Price(input=2, output=10, cached=0)})
    assert (await wire.ask(using(1000, 400, cost=0.25))).usage.cost == pytest.approx(0.0062)
