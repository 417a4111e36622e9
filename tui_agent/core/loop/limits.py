"""What ends a turn that does not end by itself: its budget, and going round in circles."""

import json
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from tui_agent.core.errors import AgentError, Stop
from tui_agent.core.log.transcript import ToolStep
from tui_agent.core.model import Model, Usage
from tui_agent.core.text import count, money

WARN_AT = 0.8
MOST_UNPRICED = 3
"""Replies with no cost after which a cost limit stops the turn, if none has had one to estimate from."""


class Budget:
    """Counts a turn's requests, tokens and dollars, those of sub-agents, summaries and rejected replies included."""

    def __init__(self, max_steps: int = 250, tokens: int | None = None, cost: float | None = None) -> None:
        self.max_steps, self.tokens, self.cost = max_steps, tokens, cost
        self._carrying_over = False
        self._reset()

    def begin_turn(self) -> None:
        if not self._carrying_over:
            self._reset()

    @contextmanager
    def carried_over(self) -> Iterator[None]:
        """Turns in this block go on from the last one's count."""
        self._carrying_over = True
        try:
            yield
        finally:
            self._carrying_over = False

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


LONGEST_CYCLE = 4

_BOUNDS = ("timeout", "limit", "offset", "depth")
_SPELLING = re.compile(r"""[\s"']+|(?<![\w.])\./|/$""")
_TIMINGS = re.compile(r"\b\d+(?:\.\d+)? ?(?:ms|s|secs?|seconds)\b|\b\d\d:\d\d:\d\d(?:\.\d+)?")


class Repeats:
    """Counts how often the latest replies have repeated, as one call or a short cycle, with the same results."""

    def __init__(self) -> None:
        self._history: list[tuple[int, Sequence[ToolStep]]] = []

    def add(self, steps: Sequence[ToolStep]) -> int:
        """Note one reply's calls, and return how many times in a row the cycle that they end has now run."""
        signature = hash(frozenset(map(_signature, steps)))
        earlier = [old for known, old in self._history[-LONGEST_CYCLE:] if known == signature]
        if earlier and any(step.view not in ("whole", "cut") for step in earlier[-1]):
            self._history.clear()  # fetching again what the model can no longer see is no loop
        self._history = [*self._history[-8 * LONGEST_CYCLE :], (signature, steps)]
        return max(self._rounds(period) for period in range(1, LONGEST_CYCLE + 1))

    def _rounds(self, period: int) -> int:
        signatures = [signature for signature, _ in self._history]
        cycle, rounds = signatures[-period:], 1
        while signatures[-period * (rounds + 1) : -period * rounds] == cycle:
            rounds += 1
        return rounds


def _signature(step: ToolStep) -> Hashable:
    """What a call did, less the spelling and the timings that differ between near repeats."""
    try:
        arguments = json.loads(step.call.arguments)
        words = [(name, str(value)) for name, value in sorted(arguments.items()) if name not in _BOUNDS]
    except (ValueError, AttributeError, RecursionError):
        words = [("", step.call.arguments)]
    assert step.result
    text = _TIMINGS.sub("", step.result.text) if step.kind == "execute" else step.result.text
    written = tuple((file.path, file.after) for file in step.result.changes.files) if step.result.changes else ()
    return step.call.name, tuple((name, _SPELLING.sub("", value).lower()) for name, value in words), text, written
