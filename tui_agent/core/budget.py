"""The limits on one turn."""

from tui_agent.core.errors import AgentError, Stop
from tui_agent.core.model import Model, Usage
from tui_agent.core.text import count, money

WARN_AT = 0.8
MOST_UNPRICED = 3
"""Replies with no cost after which a cost limit stops the turn, if none has had one to estimate from."""


class Budget:
    """Counts a turn's requests, tokens and dollars, those of sub-agents, summaries and rejected replies included."""

    def __init__(self, max_steps: int = 250, tokens: int | None = None, cost: float | None = None) -> None:
        self.max_steps, self.tokens, self.cost = max_steps, tokens, cost
        self.spans_turns = False
        """Whether the count goes on from turn to turn, as it does through the two phases of `run --plan`."""
        self._reset()

    def begin_turn(self) -> None:
        if not self.spans_turns:
            self._reset()

    def require_price(self, model: Model) -> None:
        if self.cost and not model.priced:
            raise AgentError(f"--max-cost needs a price, and that of {model.name} is unknown. {_price_advice(model)}")

    def admit(self, model: Model) -> None:
        """Count one more request, or stop the turn."""
        self.require_price(model)
        if self.requests >= self.max_steps:
            raise Stop("limit", f"Stopped after {count(self.requests, 'model request')} (--max-steps).")
        self.require_funds(model)
        self.requests += 1

    def require_funds(self, model: Model) -> None:
        """Stop the turn if its tokens or dollars are used up."""
        for share, limit in self._shares():
            if share >= 1:
                raise Stop("limit", f"Stopped: this turn has used {limit}.")
        if self.cost and not self._priced.tokens and self._unpriced_replies >= MOST_UNPRICED:
            problem = f"Stopped: {model.name} reports no cost, so --max-cost cannot be kept."
            raise Stop("limit", f"{problem} {_price_advice(model)}")

    def spend(self, usage: Usage) -> list[str]:
        """Count a reply, and return a warning for each limit that it brought near."""
        before = self._shares()
        self.usage += usage
        if usage.cost is not None:
            self._priced += usage
        elif usage.tokens:
            self._unpriced_replies += 1
        return [
            f"This turn has used {share:.0%} of {limit}."
            for (earlier, _), (share, limit) in zip(before, self._shares(), strict=True)
            if earlier < WARN_AT <= share
        ]

    def _reset(self) -> None:
        self.requests = self._unpriced_replies = 0
        self.usage = self._priced = Usage()

    def _dollars(self) -> float:
        """Tokens that came with no cost are charged at the average rate of the others."""
        if not self._priced.cost:
            return 0
        return self._priced.cost * self.usage.tokens / self._priced.tokens

    def _shares(self) -> list[tuple[float, str]]:
        shares = []
        if self.tokens:
            shares.append((self.usage.tokens / self.tokens, f"its {self.tokens:,} tokens (--token-budget)"))
        if self.cost:
            shares.append((self._dollars() / self.cost, f"its {money(self.cost)} (--max-cost)"))
        return shares


def _price_advice(model: Model) -> str:
    return (
        f'Set [prices."{model.name}"] with input and output (dollars for a million tokens) in config.toml, '
        "or use --token-budget."
    )
