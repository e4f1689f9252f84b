"""Buying what is missing from inside a flow, with its progress shown in the UI."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from dynamictrf.console import counted, notice, progress
from dynamictrf.engine.batch import buy_in_batches, collect_batches
from dynamictrf.engine.purchase import Purchase, require_a_cap
from dynamictrf.engine.requests import Request, count_calls, unwritable
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError
from dynamictrf.flows.runners import fan_out, open_shard_runner
from dynamictrf.stages.status import describe_spend, failure_table
from dynamictrf.storage.lock import Lock
from dynamictrf.tasks.artifacts import LiveProgress, show_markdown, show_picture, show_table
from dynamictrf.tasks.shards import block_key

_BAR_EVERY_S, _UI_EVERY_S = 1.0, 5.0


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
                with open_shard_runner(ws, lock) as shard_runner:
                    fan_out(purchase, shard_runner, tick)
            ws.ledger.seal_all()
            purchase.conclude()
    except OSError as error:
        raise unwritable(ws.store.root, error) from None


def _tick(lock: Lock, monitor: "Monitor") -> None:
    if lock.lost:
        raise StoppedError("Another run has taken this experiment over, so this one stops.")
    monitor.tick()


class Monitor:
    def __init__(
        self, ws: Workspace, purchase: Purchase, stage: str, advance: Callable[[int], None]
    ) -> None:
        self._ws, self._purchase, self._stage, self._advance = ws, purchase, stage, advance
        self._live = LiveProgress(ws.experiment.name, f"{stage}-progress")
        self._sample = next((r for r in purchase.missing if r.prompt.picture), None)
        self._began, self._held = time.time(), ws.spent().replies
        self._done = 0
        self._bar_at = self._ui_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # Whatever ended the purchase is the error to report.
            self._conclude()

    def tick(self) -> None:
        now = time.monotonic()
        if now - self._bar_at >= (_BAR_EVERY_S if self._ws.store.root.local else _UI_EVERY_S):
            self._bar_at = now
            self._update_bar()
        if now - self._ui_at >= _UI_EVERY_S:
            self._ui_at = now
            self._update_ui()

    def _update_bar(self) -> None:
        done = min(self._purchase.calls, self._ws.spent().replies - self._held)
        self._advance(done - self._done)
        self._done = done

    def _update_ui(self) -> str:
        calls, spend = self._purchase.calls, describe_spend(self._ws)
        text = f"{self._stage}: {self._done:,} of {calls:,} calls. {spend}"
        self._live.update(self._done / calls, text)
        picture = self._sample and self._sample.prompt.picture
        if self._sample and picture and (png := self._ws.store.pictures.get(picture.identity)):
            caption = f"A {self._sample.task} question as `{self._sample.trf}`."
            self._sample = None
            with suppress(Exception):
                show_picture(self._ws.experiment.name, f"{self._stage}-picture", png, caption)
        return text

    def _conclude(self) -> None:
        name = self._ws.experiment.name
        self._update_bar()
        show_markdown(name, f"{self._stage}-spend", self._update_ui())
        accounts = self._ws.ledger.accounts().values()
        if failures := [f for a in accounts for f in a.failures if f.at >= self._began]:
            table = failure_table(failures)
            show_table(name, f"{self._stage}-failures", table, "Calls that were given up.")
