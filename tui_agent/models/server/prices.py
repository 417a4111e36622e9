"""What a model costs and how large it is, from the settings or from genai-prices."""

import contextlib
import hashlib
import time
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tui_agent.config.settings import Settings
from tui_agent.core.model import Usage
from tui_agent.models.wire.dialects import Dialect, Endpoint
from tui_agent.models.wire.errors import shown_url
from tui_agent.store.folders import folder, private, private_opener

_DAY, _HALF_HOUR = 86_400, 1_800


class Rates(Struct, frozen=True):
    """Dollars for a million tokens, in a request with more than `above` input tokens."""

    above: int
    input: float
    output: float
    cached: float
    written: float


class Listing(Struct, frozen=True):
    """A model's rates, smallest requests first, and its advertised window. They hold `until` then."""

    tiers: tuple[Rates, ...] = ()
    window: int | None = None
    until: float = float("inf")
    version: Literal[1] = 1

    def cost(self, usage: Usage, written: int = 0) -> float | None:
        """The price of `usage`, of whose input `written` tokens went into the provider's cache."""
        if not self.tiers:
            return None
        rates = next(rates for rates in reversed(self.tiers) if usage.input > rates.above)
        fresh = max(usage.input - usage.cached - written, 0)
        cache = usage.cached * rates.cached + written * rates.written
        return (fresh * rates.input + cache + usage.output * rates.output) / 1e6


def listing_of(endpoint: Endpoint, settings: Settings, dialect: Dialect) -> Listing:
    """The listing of a model. The user's own price wins. It may block on a slow import, so call it in a thread."""
    hosted = dialect.price_list or endpoint.base_url.startswith("https:")
    listing = _cached(shown_url(endpoint), dialect.price_list, endpoint.model) if hosted else Listing()
    if price := settings.prices.get(endpoint.name) or settings.prices.get(endpoint.model):
        cached = price.input if price.cached is None else price.cached
        return Listing((Rates(-1, price.input, price.output, cached, price.input),), listing.window)
    return listing


def _cached(*key: str) -> Listing:
    """Importing genai-prices would slow every start, so its answer is kept for as long as it holds."""
    path = folder("cache") / "prices" / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:16]}.json"
    with contextlib.suppress(OSError, ValueError):
        listing = msgspec.json.decode(path.read_bytes(), type=Listing)
        if 0 < listing.until - time.time() <= _DAY:
            return listing
    listing = _look_up(*key)
    with contextlib.suppress(OSError):
        private(path.parent)
        with open(path, "wb", opener=private_opener) as file:
            file.write(msgspec.json.encode(listing))
    return listing


def _look_up(url: str, price_list: str, model: str) -> Listing:
    from genai_prices.data_snapshot import get_snapshot
    from genai_prices.types import TimeOfDateConstraint

    for provider in (None, price_list) if price_list else (None,):
        with contextlib.suppress(LookupError):
            _, info = get_snapshot().find_provider_model(model, None, provider, url)
            conditions = [price.constraint for price in info.prices] if isinstance(info.prices, list) else []
            period = _HALF_HOUR if any(isinstance(c, TimeOfDateConstraint) for c in conditions) else _DAY
            return Listing(_tiers(info.get_prices(datetime.now(UTC))), info.context_window, _end_of(period))
    return Listing(until=_end_of(_DAY))


def _tiers(price: Any) -> tuple[Rates, ...]:
    names = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
    rates = [price.input_mtok if (rate := getattr(price, name, None)) is None else rate for name in names]
    if price.input_mtok is None:
        return ()
    starts = sorted({-1, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))})
    return tuple(Rates(start, *(_rate_above(rate, start) for rate in rates)) for start in starts)


def _rate_above(rate: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))


def _end_of(period: int) -> float:
    return (time.time() // period + 1) * period
