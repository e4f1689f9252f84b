"""Handing a purchase's shards to a crew, and stopping them when the run must stop."""

import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from prefect.futures import PrefectFuture

from dynamictrf.console import notice
from dynamictrf.engine.buyer import GRACE_S
from dynamictrf.engine.order import Order, ShardFailedError
from dynamictrf.engine.purchase import Purchase
from dynamictrf.flows.crew import Crew
from dynamictrf.tasks.shards import Job, run_shard


def fan_out(purchase: Purchase, crew: Crew, tick: Callable[[], None]) -> None:
    """A failed shard leaves the others running. Any other error lets no new shard start."""
    running: dict[str, tuple[Order, PrefectFuture[Any]]] = {}
    ended: SimpleQueue[str] = SimpleQueue()
    fatal: BaseException | None = None

    def start(order: Order) -> None:
        future = crew.runner.submit(run_shard, {"job": Job(order, crew.buy)})
        running[order.journal.id] = order, future
        future.add_done_callback(lambda _: ended.put(order.journal.id))

    try:
        while True:
            while not fatal and (free := crew.size - len(running)):
                if not (order := purchase.next_order(free)):
                    break
                start(order)
            if not running:
                break
            with suppress(Empty):
                order, future = running.pop(ended.get(timeout=0.5))
                error = _error_of(future, order)
                purchase.finished(order)
                if isinstance(error, BaseException) and not isinstance(error, ShardFailedError):
                    fatal = fatal or error
                    crew.stop()
            crew.check()
            tick()
    except BaseException:
        # Ctrl-C and Prefect's cancellation arrive here. Left alone, the shards would spend on.
        crew.abort()
        deadline = time.monotonic() + GRACE_S + 1
        for _, future in running.values():
            future.wait(timeout=max(0.01, deadline - time.monotonic()))
        raise
    if fatal:
        raise fatal


def _error_of(future: PrefectFuture[Any], order: Order) -> object:
    try:
        return future.result(raise_on_failure=False)
    except Exception as error:  # The cluster lost the task. The next wave has its calls again.
        notice(f"The shard {order.shard} was lost with its worker ({type(error).__name__}).")
        return None
