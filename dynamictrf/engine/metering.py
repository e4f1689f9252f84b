"""Keeping a stream within the budget when its server ignores `max_tokens`."""

import math
from collections.abc import Awaitable, Callable, Sequence

from dynamictrf.engine.budget import Allowance, Amount, WorstCase
from dynamictrf.providers.base import CallError, Fault, Reply
from dynamictrf.providers.tokens import count_pieces
from dynamictrf.trfs.prompts import Prompt


def _most_tokens(text: str) -> float:
    """Estimate a part of a stream high, with no margin that would add up over many small parts."""
    return max(count_pieces(text), len(text) / 3 + (len(text.encode()) - len(text)) / 2)


class Reservation:
    """What one call holds of its shard's allowance. `record` writes a larger sum to the journal."""

    def __init__(
        self,
        amount: Amount,
        allowance: Allowance,
        worst_case: WorstCase,
        prompt: Prompt,
        record: Callable[[float], Awaitable[object]],
    ) -> None:
        self.amount = amount
        self._allowance, self._record = allowance, record
        self._worst_case, self._prompt = worst_case, prompt
        self._fewest = self._covered = 0  # output tokens
        self._most = 0.0
        self.broken_off = False

    async def meter(self, texts: Sequence[str]) -> None:
        """Take in the texts of a stream's new events, and reserve for them once it overruns.

        Only a stream that is surely past `max_tokens` is touched: each event or word is at least a
        token. Its reservation is then kept ahead of a high estimate. Raises `CallError` to hang up
        when the budget cannot cover that.
        """
        model = self._worst_case.model
        self._most += max(len(texts), _most_tokens("".join(texts)))
        self._fewest += sum(len(text.split()) or 1 for text in texts)
        if not model.max_tokens or self._fewest <= model.max_tokens:
            return
        read, reserved = self._worst_case.most_tokens(self._prompt)
        self._covered = max(self._covered, reserved)
        most = math.ceil(self._most)
        if most + model.max_tokens // 2 <= self._covered:
            return
        wanted = most + model.max_tokens
        more = Amount(0, (model.worst_cost(read, wanted) or 0.0) - self.amount.usd)
        if not await self._allowance.extend(more):
            self.broken_off = True
            charged = Reply("", read, max(most, self._covered), 0, "length", "")
            raise CallError(Fault.TRANSIENT, "It overran.", maybe_billed=True, reply=charged)
        self.amount, self._covered = self.amount + more, wanted
        await self._record(self.amount.usd)
