"""What a model costs and how large it is, from the settings or from genai-prices."""

import asyncio
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from tui_agent.config.settings import Settings
from tui_agent.core.model import Usage
from tui_agent.models.wire.dialects import Endpoint
from tui_agent.models.wire.errors import shown_url
from tui_agent.models.wire.reply import Billed

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


class Prices:
    """One model's prices. The user's own come first, then the cost that the server states, then the price list."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self._endpoint, self._dialect = endpoint, endpoint.dialect
        self._hosted = bool(self._dialect.price_list) or endpoint.base_url.startswith("https:")
        self._own = settings.prices.get(endpoint.name) or settings.prices.get(endpoint.model)

    @property
    def known(self) -> bool:
        return bool(self._own or self._dialect.states_cost or self._listed)

    async def window(self) -> int | None:
        """The advertised context size. Loading the price list takes a while, so that happens in a thread."""
        listing = await asyncio.to_thread(lambda: self._listing) if self._hosted else None
        return listing.model.context_window if listing else None

    def cost(self, usage: Usage, billed: Billed) -> float | None:
        if own := self._own:
            cached = own.input if own.cached is None else own.cached
            return ((usage.input - usage.cached) * own.input + usage.cached * cached + usage.output * own.output) / 1e6
        if self._dialect.states_cost and billed.cost is not None:
            return billed.cost
        cache_write = min(billed.cache_write, usage.input - usage.cached)
        calculation = self._calculate(usage, cache_write) if self._listed else None
        return float(calculation.total_price) if calculation else None

    @cached_property
    def _listing(self) -> "PriceCalculation | None":
        return self._calculate(Usage(), cache_write=0) if self._hosted else None

    @property
    def _listed(self) -> bool:
        return self._listing is not None and self._listing.model_price.input_mtok is not None

    def _calculate(self, usage: Usage, cache_write: int) -> "PriceCalculation | None":
        import genai_prices

        tokens = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cached,
            cache_write_tokens=cache_write,
        )
        with suppress(LookupError):
            return genai_prices.calc_price(tokens, self._endpoint.model, provider_api_url=shown_url(self._endpoint))
        if price_list := self._dialect.price_list:
            with suppress(LookupError):
                return genai_prices.calc_price(tokens, self._endpoint.model, provider_id=price_list)
        return None
