"""What one method gains on another in accuracy, tokens and dollars, as the verdict words it."""

from collections.abc import Callable, Mapping
from math import isnan

from dynamictrf.evaluation.advice import known
from dynamictrf.evaluation.bootstrap import Estimate
from dynamictrf.evaluation.decision import Decision
from dynamictrf.evaluation.methods import named
from dynamictrf.evaluation.table import number, significant

Gains = Mapping[str, Estimate]

# For each figure: its name in a sentence, how to write a value, and the value's unit.
_WORDS: dict[str, tuple[str, Callable[[float], str], str]] = {
    "accuracy": ("accuracy", lambda share: number(100 * share, "+.1f"), " points"),
    "input_tokens_share": ("input tokens", lambda share: number(100 * share, "+.0f") + "%", ""),
    "usd_per_1000": (
        "cost",
        lambda usd: f"{'-' if usd < 0 else '+'}${significant(abs(usd))}",
        " for 1,000 questions",
    ),
}


def gains(case: Decision, method: str, against: str) -> Gains:
    """Return `method` less `against`, in those figures that both have."""
    if not {method, against} <= set(case.grid.measures["correct"]):
        return {}
    sides = method, against, case.summary
    found = {
        "accuracy": case.read(*sides, "accuracy_gain"),
        "input_tokens_share": case.scorer.change(*sides, "input_tokens", relative=True),
        "usd_per_1000": Estimate(*(1000 * usd for usd in case.scorer.change(*sides, "cost_usd"))),
    }
    return {name: gain for name, gain in found.items() if not isnan(gain.value)}


def in_words(found: Gains) -> str:
    """List the gains, each with its interval."""
    phrases: list[str] = []
    for name, gain in found.items():
        label, write, unit = _WORDS[name]
        lead = "" if phrases else "95% interval "
        span = f" ({lead}{write(gain.low)} to {write(gain.high)})" if gain.has_interval else ""
        phrases.append(f"{label} {write(gain.value)}{unit}{span}")
    return ", ".join(phrases) or "not measured"


def describe(case: Decision, found: Gains) -> str:
    """Say what the learned selection gained on the plain neighbourhood, in the plain TRF."""
    if not found:
        return ""
    doubt = "" if found["accuracy"].has_interval else " There are too few questions for intervals."
    sides = f"against {named(case.baseline)}, both as {named(case.evidence.plain)}"
    return f"Selection {sides}: {in_words(found)}.{doubt}"


def as_json(found: Gains) -> dict[str, dict[str, float | None]]:
    return {
        name: {end: known(value) for end, value in gain._asdict().items()}
        for name, gain in found.items()
    }
