"""Buying a few calls on the caller's event loop, with no Prefect."""

import asyncio
import random
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from dynamictrf.engine.buyer import Buyer
from dynamictrf.engine.order import Order, ShardFailedError
from dynamictrf.engine.pricing import is_capped
from dynamictrf.engine.purchase import Purchase, require_a_cap
from dynamictrf.engine.requests import Request
from dynamictrf.engine.shard import buy_shard
from dynamictrf.engine.workspace import Workspace
from dynamictrf.reasoners.providers import check_model
from dynamictrf.storage.lock import LockedError

_PURPOSE = "a question"


async def buy_directly(
    ws: Workspace, requests: Sequence[Request], stage: str = "ask", *, alone: bool = False
) -> None:
    """Callers run side by side, unless they must take turns: under a cap, so that it holds, or
    `alone`, for calls that a run may be buying too."""
    model = ws.experiment.model
    with ExitStack() as stack:
        if (alone or is_capped(model)) and ws.missing(requests):
            await _take_turn(ws, stack)
        purchase = Purchase(ws, requests, stage)
        if not purchase.calls:
            return
        require_a_cap(model, purchase.calls)
        check_model(model)
        ws.begin_buying()
        buyer = Buyer(ws.experiment)
        try:
            while order := purchase.next_order(1):
                with suppress(ShardFailedError):
                    await _buy_or_abort(buyer, order)
                purchase.finished(order)
        finally:
            await buyer.close()
        purchase.conclude()


async def _buy_or_abort(buyer: Buyer, order: Order) -> None:
    """Ctrl-C gives the calls in flight their grace period, since they are paid for."""
    shard = asyncio.ensure_future(buy_shard(buyer, order))
    try:
        await asyncio.shield(shard)
    except asyncio.CancelledError:
        buyer.abort()
        await asyncio.gather(shard, return_exceptions=True)
        raise


async def _take_turn(ws: Workspace, stack: ExitStack) -> None:
    while True:
        try:
            stack.enter_context(ws.lock("buying", _PURPOSE))
            return
        except LockedError as error:
            if error.purpose != _PURPOSE:
                raise
        await asyncio.sleep(random.uniform(0.05, 0.2))
