"""Attempts summed up for each model."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import msgspec

from tui_agent.core.model import Usage
from tui_agent.core.text import count, duration, money, one_line, short_number
from tui_agent.evals.evaluation import Attempt
from tui_agent.reports.terminal import bold, table

Score = dict[str, Any]


def score(attempts: Sequence[Attempt]) -> list[Score]:
    """Each model's figures as plain data, overall and for each scenario, with its attempts."""
    return [
        {
            "model": model,
            **_figures(own),
            "scenarios": {name: _figures(tries) for name, tries in sorted(_by("scenario", own).items())},
            "attempts": msgspec.to_builtins(own),
        }
        for model, own in _by("model", attempts).items()
    ]


def render(scores: Sequence[Score]) -> str:
    """A column for each model, then what the errors were."""
    # A server's URL would make its column very wide, so it is left out where the names still differ.
    names = [own["model"].partition("@http")[0] or own["model"] for own in scores]
    if len(set(names)) < len(names):
        names = [own["model"] for own in scores]
    scenarios = dict.fromkeys(name for own in scores for name in own["scenarios"])
    rows = [[name, *(_passes(own["scenarios"].get(name)) for own in scores)] for name in scenarios]
    totals = [_totals(own) for own in scores]
    rows.append([""] * (len(scores) + 1))
    rows += [[label, *(own[label] for own in totals)] for label in totals[0]]
    errors = Counter(
        (name, attempt["reason"])
        for name, own in zip(names, scores, strict=True)
        for attempt in own["attempts"]
        if attempt["verdict"] == "error"
    )
    notes = [one_line(f"{name}, {count(n, 'attempt')}: {reason}", 500) for (name, reason), n in errors.items()]
    heading = ["", bold("Errors, which count as neither passed nor failed")] if notes else []
    return "\n".join([table(["Scenario", *(f">{name}" for name in names)], rows), *heading, *notes])


def _by(field: str, attempts: Sequence[Attempt]) -> dict[str, list[Attempt]]:
    groups: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        groups.setdefault(getattr(attempt, field), []).append(attempt)
    return groups


def _figures(attempts: Sequence[Attempt]) -> Score:
    verdicts = Counter(attempt.verdict for attempt in attempts)
    scored = [attempt for attempt in attempts if attempt.verdict != "error"]
    samples: dict[str, list[float]] = {
        "success": [attempt.verdict == "passed" for attempt in scored],
        "mean_steps": [attempt.steps for attempt in scored],
        "mean_tokens": [attempt.usage.tokens for attempt in scored],
        "mean_seconds": [attempt.seconds for attempt in scored],
    }
    return {
        "passed": verdicts["passed"],
        "failed": verdicts["failed"],
        "errors": verdicts["error"],
        **{name: fmean(values) if scored else None for name, values in samples.items()},
        "total_cost": sum((attempt.usage for attempt in attempts), Usage()).cost,
    }


def _passes(figures: Score | None) -> str:
    if not figures:
        return "–"
    parts = []
    if scored := figures["passed"] + figures["failed"]:
        parts.append(f"{figures['passed']}/{scored}")
    if figures["errors"]:
        parts.append(count(figures["errors"], "error"))
    return ", ".join(parts)


def _totals(figures: Score) -> dict[str, str]:
    scored = figures["success"] is not None
    return {
        "Passed": _passes(figures),
        "Success": f"{figures['success']:.0%}" if scored else "–",
        "Steps, mean": f"{figures['mean_steps']:.1f}" if scored else "–",
        "Tokens, mean": short_number(figures["mean_tokens"]) if scored else "–",
        "Time, mean": duration(figures["mean_seconds"]) if scored else "–",
        "Cost, total": "unknown" if figures["total_cost"] is None else money(figures["total_cost"]),
    }
