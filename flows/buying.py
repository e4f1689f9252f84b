"""Buying what is missing from inside a flow, as shards."""

from collections.abc import Collection, Sequence
from functools import partial

from dynamictrf.console import counted, notice, progress
from dynamictrf.engine.batch import buy_in_batches, collect_batches
from dynamictrf.engine.order import unwritable
from dynamictrf.engine.purchase import Purchase, require_a_cap
from dynamictrf.engine.requests import Request, count_calls
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError
from dynamictrf.flows.crew import crew_for
from dynamictrf.flows.fan_out import fan_out
from dynamictrf.flows.monitor import Monitor
from dynamictrf.storage.lock import Lock
from dynamictrf.tasks.keys import block_key


def buy(ws: Workspace, requests: Sequence[Request], stage: str, only: Collection[str] = ()) -> None:
    """Raises `StoppedError` if work is left. `only` limits the work to the shards named."""
    if not requests:
        return
    try:
        with ws.lock("buying", f"a run's {stage} stage") as lock:
            ws.ledger.seal_all()
            model = ws.experiment.model
            if not (model.batch and ws.missing(requests)):
                collect_batches(ws, requests, block_key(model))
            purchase = Purchase(ws, requests, stage, only)
            wanted = counted(count_calls(purchase.wanted), "call")
            if not purchase.calls:
                notice(f"{stage}: nothing to buy, with {wanted} cached.")
                return
            require_a_cap(model, purchase.calls)
            notice(f"{stage}: {purchase.calls:,} of {wanted} to ask of {model.name}.")
            ws.begin_buying()
            with (
                progress(stage, purchase.calls) as advance,
                Monitor(ws, purchase, stage, advance) as monitor,
            ):
                tick = partial(_tick, lock, monitor)
                if model.batch:
                    buy_in_batches(ws, purchase.wanted, block_key(model), purchase.places, tick)
                    return
                with crew_for(ws, lock) as crew:
                    fan_out(purchase, crew, tick)
            ws.ledger.seal_all()
            purchase.conclude()
    except OSError as error:
        raise unwritable(ws.store.root, error) from None


def _tick(lock: Lock, monitor: Monitor) -> None:
    if lock.lost:
        raise StoppedError("Another run has taken this experiment over, so this one stops.")
    monitor.tick()
