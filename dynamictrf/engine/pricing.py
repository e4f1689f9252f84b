"""What a call can cost at worst, and amounts of money and calls."""

import math
from dataclasses import dataclass

from dynamictrf.settings.model import Model
from dynamictrf.storage.ledger import Spend
from dynamictrf.trfs.prompts import Prompt

_CHAT_FRAME_TOKENS = 32


@dataclass(frozen=True)
class Amount:
    """Calls and dollars. Either is infinite where it has no cap."""

    calls: float = 0.0
    usd: float = 0.0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.calls + other.calls, self.usd + other.usd)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.calls - other.calls, self.usd - other.usd)

    def covers(self, other: "Amount") -> bool:
        return other.calls <= self.calls and other.usd <= self.usd + 1e-12


def is_capped(model: Model) -> bool:
    return model.budget_usd is not None or model.max_calls is not None


def remaining(model: Model, spent: Spend) -> Amount:
    return Amount(
        math.inf if model.max_calls is None else model.max_calls - spent.calls,
        math.inf if model.budget_usd is None else model.budget_usd - spent.usd,
    )


def worst_input_tokens(model: Model, prompt: Prompt) -> int:
    """No tokenizer makes more tokens than the text has bytes."""
    picture = model.max_image_tokens if prompt.picture else 0
    return len(prompt.text.encode()) + _CHAT_FRAME_TOKENS + picture


def worst_usd(model: Model, prompt: Prompt) -> float | None:
    """For one call at list price. Without `max_tokens` there is no budget, and no bound."""
    usd: float | None = model.cost(worst_input_tokens(model, prompt), model.max_tokens or 0)
    return usd


def dollars(usd: float) -> str:
    """Cents, or two digits of a smaller sum."""
    decimals = 2 if usd == 0 or abs(usd) >= 0.1 else 1 - math.floor(math.log10(abs(usd)))
    return f"${usd:,.{min(decimals, 8)}f}"
