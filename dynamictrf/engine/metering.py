"""Keeping a stream within the budget when its server ignores `max_tokens`."""

import math
from collections.abc import Awaitable, Callable, Sequence
from string import ascii_letters

from dynamictrf.engine.budget import Allowance, Amount, WorstCase
from dynamictrf.providers.base import CallError, Fault, Reply
from dynamictrf.providers.tokens import count_pieces, fewest_tokens
from dynamictrf.trfs.prompts import Prompt

# At most, on average over a reply.
_PIECES_IN_A_TOKEN, _LETTERS_IN_A_TOKEN, _BYTES_IN_A_TOKEN = 2, 6, 24


def _least_tokens(text: str) -> float:
    """Estimate an event's tokens low, also where it has no spaces, as in JSON or Chinese.

    A gateway may cut the reply into events anywhere, even into single letters.
    """
    if len(text) == 1 and text in f"{ascii_letters} ":
        return 1 / _LETTERS_IN_A_TOKEN
    words = len(text.split()) - (not text[:1].isspace())  # The first may end an earlier one.
    pieces, size = fewest_tokens(text), len(text.encode())
    return max(1, words, pieces // _PIECES_IN_A_TOKEN, size // _BYTES_IN_A_TOKEN)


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
        self._covered = 0  # output tokens
        self._fewest = self._most = 0.0
        self._uncounted: list[str] = []  # Most streams end before the low estimate is needed.
        self.broken_off = False

    async def meter(self, texts: Sequence[str]) -> None:
        """Take in the texts of a stream's new events, and reserve for them once it overruns.

        Only a stream that is past `max_tokens` by a low estimate is touched. Its reservation is
        then kept ahead of a high one. Raises `CallError` to hang up when the budget cannot cover
        that.
        """
        model = self._worst_case.model
        self._most += max(len(texts), _most_tokens("".join(texts)))
        self._uncounted += texts
        if not model.max_tokens or self._most <= model.max_tokens:
            return
        self._fewest += sum(map(_least_tokens, self._uncounted))
        self._uncounted.clear()
        if self._fewest <= model.max_tokens:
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
