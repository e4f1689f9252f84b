"""A shard's allowance."""

import asyncio

from dynamictrf.engine.pricing import Amount


class Wallet:
    def __init__(self, allowance: Amount) -> None:
        self._left = allowance
        self._open = 0
        self._settled = asyncio.Event()

    async def reserve(self, worst: Amount) -> bool:
        """Wait for open calls to return their change. False if the money still falls short."""
        while not self._left.covers(worst):
            if not self._open:
                return False
            self._settled.clear()
            await self._settled.wait()
        self._left -= worst
        self._open += 1
        return True

    def settle(self, worst: Amount, actual: Amount) -> None:
        self._left += worst - actual
        self._open -= 1
        self._settled.set()
