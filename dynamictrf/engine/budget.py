"""What a call can cost at worst, amounts of money and calls, and a shard's allowance."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass

from dynamictrf.console import counted
from dynamictrf.errors import CapError
from dynamictrf.settings.model import Model
from dynamictrf.storage.index import Index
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


@dataclass(frozen=True)
class WorstCase:
    """The most that a call can cost: by the settings, or by the cache where that shows more."""

    model: Model
    most_written: int = 0
    most_read_with_picture: int = 0

    @classmethod
    def of(cls, model: Model, cached: Index) -> "WorstCase":
        return cls(model, cached.most_written, cached.most_read_with_picture)

    def raised(self, written: int, read_with_picture: int) -> "WorstCase":
        most_read = max(self.most_read_with_picture, read_with_picture)
        return WorstCase(self.model, max(self.most_written, written), most_read)

    def tokens(self, prompt: Prompt) -> tuple[int, int]:
        """Input and output. Without `max_tokens` there is no budget, and no true bound."""
        # No tokenizer makes more tokens than the text has bytes.
        read = len(prompt.text.encode()) + _CHAT_FRAME_TOKENS
        if prompt.picture:
            read += max(self.model.max_image_tokens, self.most_read_with_picture)
        return read, max(self.model.max_tokens or 0, self.most_written)

    def usd(self, prompt: Prompt) -> float | None:
        """For one call at list price."""
        return self.model.worst_cost(*self.tokens(prompt))


def dollars(usd: float) -> str:
    """Cents, or two digits of a smaller sum."""
    decimals = 2 if usd == 0 or abs(usd) >= 0.1 else 1 - math.floor(math.log10(abs(usd)))
    return f"${usd:,.{min(decimals, 8)}f}"


def at_the_cap(model: Model, spent: Spend, left: int, short: str, *, of_calls: bool) -> CapError:
    """`short` is what the rest of the cap does not cover, if there is a rest."""
    if of_calls:
        cap, used = "max_calls", f"{spent.calls:,} of {counted(model.max_calls or 0, 'call')} made"
    else:
        cap, used = "budget_usd", f"{dollars(spent.usd)} of {dollars(model.budget_usd or 0)} spent"
    used += f", and the rest does not cover {short}" if short else ""
    return CapError(
        f"Stopped at {cap}: {used}. {counted(left, 'call')} still to buy. Everything is saved.\n"
        f"To go on, raise {cap} and run the same command again."
    )


class Allowance:
    def __init__(self, allowance: Amount, top_up: Callable[[Amount], bool] | None) -> None:
        self._left, self._top_up = allowance, top_up
        self._open = 0
        self._settled = asyncio.Event()

    async def reserve(self, worst: Amount) -> bool:
        """Wait for open calls to return their change. False if the money still falls short."""
        while not self._left.covers(worst):
            self._settled.clear()
            topped_up = self._top_up is not None and await asyncio.to_thread(self._top_up, worst)
            if topped_up:
                self._left += worst
            elif not self._left.covers(worst):
                if not self._open:
                    return False
                await self._settled.wait()
        self._left -= worst
        self._open += 1
        return True

    def settle(self, worst: Amount, actual: Amount) -> None:
        self._left += worst - actual
        self._open -= 1
        self._settled.set()
