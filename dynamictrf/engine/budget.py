"""The arithmetic of caps: amounts of calls and money, a call's worst case, and allowances."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass

from dynamictrf.console import counted
from dynamictrf.errors import CapError
from dynamictrf.settings.model import Model
from dynamictrf.storage.index import Summary
from dynamictrf.storage.ledger import Spend
from dynamictrf.storage.store import Store
from dynamictrf.tokens import count_tokens
from dynamictrf.trfs.prompts import Prompt

_CHAT_FRAME_TOKENS = 32
# The dearest pictures known are gpt-4o-mini's: 8,500 tokens for one tile, and 48,169 for eight.
_DEAREST_PICTURE_MODEL, _DEAREST_PICTURE_TOKENS = "4o-mini", 48_169
# A later picture may be larger than any measured. It is allowed six times the largest count, up to
# that of four such tiles, and always half as much again.
_PICTURE_SPREAD, _FOUR_TILES, _PICTURE_MARGIN = 6, 26_000, 1.5
# A server that ignores `max_tokens` is allowed this many times its largest excess so far.
_OVERRUN_SPREAD = 4
# A gateway that adds text to prompts is allowed this many times the most that it has added.
_ADDED_SPREAD = 2
ADDED_FACT = "added_tokens"  # that most, among what the store knows of a server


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


def is_watched(model: Model) -> bool:
    """Tell whether a budget rests on a server that may bill more tokens than it was asked for."""
    return model.budget_usd is not None and not (model.official or model.local)


def remaining(model: Model, spent: Spend) -> Amount:
    """Return what the caps still allow."""
    return Amount(
        math.inf if model.max_calls is None else model.max_calls - spent.calls,
        math.inf if model.budget_usd is None else model.budget_usd - spent.usd,
    )


@dataclass(frozen=True)
class WorstCase:
    """Bounds a call's cost by the settings, and by the largest counts that replies have shown."""

    model: Model
    most_written: int = 0
    most_read_with_picture: int = 0
    most_added: int | None = None  # to a text's own tokens; None until one has been measured

    @classmethod
    def of(cls, model: Model, cached: Summary, store: Store) -> "WorstCase":
        added = store.server_facts(model).get(ADDED_FACT) if is_watched(model) else None
        return cls(model, cached.most_written, cached.most_read_with_picture, added)

    def raised(self, written: int, read_with_picture: int, added: int | None) -> "WorstCase":
        """Take a reply's token counts into account."""
        higher = WorstCase(
            self.model,
            max(self.most_written, written),
            max(self.most_read_with_picture, read_with_picture),
            self.most_added if added is None else max(self.most_added or 0, added),
        )
        return self if higher == self else higher

    def added_to(self, prompt: Prompt, read: int) -> int | None:
        """Estimate how many of the tokens that a watched server read were not the prompt's own."""
        if prompt.picture or not is_watched(self.model):
            return None
        return max(0, read - count_tokens(self._sent(prompt)) - _CHAT_FRAME_TOKENS)

    def tokens(self, prompt: Prompt) -> tuple[int, int]:
        """Return the input and output tokens to set aside under a limit of tokens a minute."""
        usual = self.model.max_image_tokens or self.model.service.most_picture_tokens
        return self._tokens(prompt, max(usual, self.most_read_with_picture))

    def usd(self, prompt: Prompt, *, batch: bool = False) -> float | None:
        """Return the most that one call can cost, or None if the model is unpriced."""
        return self.model.worst_cost(*self.most_tokens(prompt), batch=batch)

    def most_tokens(self, prompt: Prompt) -> tuple[int, int]:
        """Return the input and output tokens that one call is reserved for."""
        return self._tokens(prompt, self._picture_bound)

    def _tokens(self, prompt: Prompt, picture: int) -> tuple[int, int]:
        # No tokenizer makes more tokens than the text has bytes.
        read = len(self._sent(prompt).encode()) + _CHAT_FRAME_TOKENS
        read += (picture if prompt.picture else 0) + _ADDED_SPREAD * (self.most_added or 0)
        limit = self.model.max_tokens or self.most_written
        return read, limit + _OVERRUN_SPREAD * max(0, self.most_written - limit)

    def _sent(self, prompt: Prompt) -> str:
        """Return all of a call's text. `extra` can hold a system prompt."""
        return f"{prompt.text}{prompt.schema or ''}{self.model.extra or ''}"

    @property
    def _picture_bound(self) -> int:
        """The most tokens that a picture can cost, as docs/money.md explains."""
        model, seen = self.model, self.most_read_with_picture
        usual = model.service.most_picture_tokens
        if model.max_image_tokens:
            return max(model.max_image_tokens, seen)
        if _DEAREST_PICTURE_MODEL in model.name or not (seen or model.official):
            return max(_DEAREST_PICTURE_TOKENS, seen)
        larger = min(_PICTURE_SPREAD * (seen or usual), _FOUR_TILES)
        return max(usual, larger, int(_PICTURE_MARGIN * seen))


def dollars(usd: float) -> str:
    """Format a sum to the cent, or to two significant digits if it is under ten cents."""
    decimals = 2 if usd == 0 or abs(usd) >= 0.1 else 1 - math.floor(math.log10(abs(usd)))
    return f"${usd:,.{min(decimals, 8)}f}"


def at_the_cap(model: Model, spent: Spend, left: int, short: str, *, of_calls: bool) -> CapError:
    """Make the error for a stop at a cap. `short` names what the unspent rest does not cover."""
    if of_calls:
        cap, used = "max_calls", f"{spent.calls:,} of {counted(model.max_calls or 0, 'call')} made"
    else:
        cap, used = "budget_usd", f"{dollars(spent.usd)} of {dollars(model.budget_usd or 0)} spent"
    used += f", and the rest does not cover {short}" if short else ""
    if not (of_calls or spent.calls or model.max_image_tokens):
        used += " (for a picture of unknown cost, model.max_image_tokens can lower that)"
    return CapError(
        f"Stopped at {cap}: {used}. {counted(left, 'call')} still to buy. Everything is saved.\n"
        f"To go on, raise {cap} and run the same command again."
    )


def broken_off(model: Model) -> CapError:
    """Make the error for a stop at a reply that outgrew what the budget had free."""
    return CapError(
        f"Stopped at budget_usd: the server ignores max_tokens = {model.max_tokens}, and a longer "
        "reply was broken off, since the budget did not cover it beside the other calls.\n"
        "Everything else is saved. To go on, try the other model.max_tokens_field, or raise "
        "max_tokens or budget_usd, and run the same command again."
    )


class Allowance:
    """The part of the caps that one shard may spend. `top_up` tries to add to it."""

    def __init__(self, allowance: Amount, top_up: Callable[[Amount], bool] | None) -> None:
        self._left, self._top_up = allowance, top_up
        self._open = 0
        self._settled = asyncio.Event()

    async def reserve(self, worst_case: Callable[[], Amount], *, top_up: bool) -> Amount | None:
        """Reserve a call's worst case, waiting for open calls to settle. None if it cannot.

        The worst case is taken again after each wait, since a reply may have changed it.
        """
        while not self._left.covers(worst := worst_case()):
            self._settled.clear()
            if not (top_up and await self._add(worst)) and not self._left.covers(worst):
                if not self._open:
                    return None
                await self._settled.wait()
        self._left -= worst
        self._open += 1
        return worst

    async def extend(self, more: Amount) -> bool:
        """Add to an open call's reservation without waiting for others, and say if it could."""
        while not self._left.covers(more):
            if not await self._add(Amount(0, more.usd - self._left.usd)):
                return False
        self._left -= more
        return True

    async def _add(self, more: Amount) -> bool:
        """Claim more of the caps for this shard, and say whether they covered it."""
        if added := self._top_up is not None and await asyncio.to_thread(self._top_up, more):
            self._left += more
        return added

    def settle(self, worst: Amount, actual: Amount) -> None:
        """Replace a reservation by what the call really cost."""
        self._left += worst - actual
        self._open -= 1
        self._settled.set()
