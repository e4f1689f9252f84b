"""The client: the one way from a request to a reply, for runs, pilots and asks alike.

    reply = await client_for(ws).ask(request)           # one call, cached and capped
    await Client(ws).buy(Purchase(ws, requests, stage)) # all of these that are not cached

A `Purchase` plans the calls in shards and claims them, the `Dispatcher` starts the shards, and
each shard sends its calls through the client's `Connection` and writes them to its journal.
"""

import asyncio
import atexit
import gc
import os
import threading
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import ClassVar

from dynamictrf.engine.asks import Ask, AskGroup, Bought
from dynamictrf.engine.batch import buy_in_batches, collect_batches
from dynamictrf.engine.connection import SENDING_SHARDS, Connection
from dynamictrf.engine.dispatch import Dispatcher, Workers
from dynamictrf.engine.endpoints import require_same_weights
from dynamictrf.engine.loop import block_on, engine_loop, on_engine_loop
from dynamictrf.engine.purchase import Purchase, require_a_cap
from dynamictrf.engine.requests import AGAIN, Request, Shard, unwritable
from dynamictrf.engine.shard import buy_shard
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import ExpectedError, StoppedError
from dynamictrf.storage.lock import Signal

_IDLE_S = 60.0  # Then a shared client disconnects, and a local model's memory is given back.
_GATHER_S = 0.002  # Asks that arrive within this time are bought together.
_SPARE = 8  # groups or shards of asks beyond `concurrency`, for those that draw, seal or wait
_LOOK_UPS = 4  # at once, so that they leave threads for the journals
_KEPT_CLIENTS = 16
_FROZEN_BY_PYTHON = 1000  # objects, at most; Python 3.12 starts with some


class Client:
    """One experiment's client. Any thread or event loop may use it.

    It connects when a call is to be sent. `share` is the number of clients that divide the model's
    limits between them. One that `stays_open` keeps its connection for a while between uses.
    """

    _may_freeze = True  # until it is seen that the program freezes objects itself
    _freezing: ClassVar[set["Client"]] = set()  # The last of them to disconnect unfreezes.

    def __init__(
        self, ws: Workspace, api_key: str | None = None, share: int = 1, *, stays_open: bool = False
    ) -> None:
        self.ws = ws
        self._api_key, self._share, self._stays_open = api_key, share, stays_open
        self._weights_checked = False
        # All that follows belongs to the engine's loop.
        self._connection: Connection | None = None
        self._environment: dict[str, str] = {}  # as it was when the connection was made
        self._users = 0
        self._unused = asyncio.Event()
        self._closer: asyncio.TimerHandle | None = None
        self._groups: dict[AskGroup, asyncio.Task[None]] = {}
        self._gathering: AskGroup | None = None
        self._group_slots = asyncio.Semaphore(ws.experiment.model.concurrency + _SPARE)
        self._look_ups = asyncio.Semaphore(_LOOK_UPS)

    @property
    def busy(self) -> bool:
        """Whether any ask is being bought."""
        return bool(self._groups)

    @property
    def connected(self) -> bool:
        return self._connection is not None

    async def ask(self, request: Request) -> Bought:
        """Return the reply to a request of one sample, from the cache or from the model.

        Raises an `ExpectedError` if the call fails, or a cap or an open batch stands in its way.
        """
        return await on_engine_loop(self._ask(request))

    def submit(self, requests: Sequence[Request]) -> list[Future[Bought]]:
        """Start many asks, and return a future for each. This reads the store, and so blocks.

        A future fails alone. Cancel it, and its call is not sent unless another waits for it too.
        Before the process ends early, cancel them all and call `leave`.
        """
        asks = self._look_up(requests)
        if missing := [ask for ask in asks if not ask.future.done()]:
            engine_loop().call_soon_threadsafe(self._gather, missing)
        return [ask.future for ask in asks]

    def leave(self) -> None:
        """If no ask is awaited any more, give the calls in flight a grace period and save them."""
        block_on(self._leave())

    @contextmanager
    def locked_purchase(
        self, requests: Sequence[Request], stage: str, only: Collection[str] = ()
    ) -> Iterator[Purchase]:
        """Plan a run's purchase, of the shards named or of all, under the experiment's lock.

        It first takes in what earlier runs left: killed shards' journals, and ended batches.
        """
        ws = self.ws
        block_on(self._check_weights())
        with self._writing():
            ws.store.claims.live()  # A dead run's claims then fall silent along with its lock.
            with ws.lock("buying", f"a run's {stage} stage") as lock:
                ws.ledger.seal_all(ws.store.claims)
                if not (ws.experiment.model.batch and ws.missing(requests)):
                    block_on(collect_batches(ws, requests, self._api_key))
                yield Purchase(ws, requests, stage, only, lock)

    async def buy(self, purchase: Purchase, workers: Workers | None = None) -> None:
        """Buy a purchase's missing calls, and raise `StoppedError` if any are left.

        Without `workers`, it goes shard after shard. Only a locked purchase goes in batches.
        """
        if purchase.calls:
            await on_engine_loop(self._buy(purchase, workers or self.workers(1)))

    async def send(self, shard: Shard) -> None:
        """Send one shard's calls, within its allowance, and seal its journal."""
        await on_engine_loop(self._send(shard))

    def workers(self, size: int) -> Workers:
        """Return workers that run this many shards at once on the client itself."""
        return Workers(size, self.send, self.signal)

    def signal(self, signal: Signal) -> None:
        """Stop or abort the shards that are being sent."""
        engine_loop().call_soon_threadsafe(self._signal, signal)

    async def disconnect(self) -> None:
        """Close the connection, unless it is in use. Call it on the engine's loop."""
        if self._connection and not self._users:
            connection, self._connection = self._connection, None
            self._unfreeze()
            await connection.close()

    async def _check_weights(self) -> None:
        await require_same_weights(self.ws.store, self.ws.experiment.model, self._api_key)
        self._weights_checked = True

    async def _buy(self, purchase: Purchase, workers: Workers) -> None:
        await self._check_weights()
        with self._writing():
            await asyncio.to_thread(self.ws.begin_buying)
            if self.ws.experiment.model.batch and purchase.lock:
                await buy_in_batches(
                    *(self.ws, purchase.wanted, self._api_key, purchase.places),
                    waits_for_server=purchase.waits_for_server,
                )
            else:
                async with AsyncExitStack() as stack:
                    if not workers.remote:
                        while self._cause():  # The users of a stopped connection are about to go.
                            await self._unused.wait()
                        await stack.enter_async_context(self._connected())
                    await Dispatcher(purchase, workers, self._cause).run()
            await asyncio.to_thread(purchase.conclude)

    async def _send(self, shard: Shard) -> None:
        async with self._connected() as connection:
            await buy_shard(connection, shard)

    async def _ask(self, request: Request) -> Bought:
        async with self._look_ups:
            (ask,) = await asyncio.to_thread(self._look_up, [request])
        if not ask.future.done():
            self._gather([ask])
        try:
            return await asyncio.wrap_future(ask.future)
        except asyncio.CancelledError:
            ask.future.cancel()
            await self._leave()
            raise

    def _look_up(self, requests: Sequence[Request]) -> list[Ask]:
        """Make an ask of each request, and answer those that are cached."""
        if not self._weights_checked:
            block_on(self._check_weights())
        asks = list(map(Ask, requests))
        for ask, row in zip(asks, self.ws.cache.find([ask.call for ask in asks]), strict=True):
            if row:
                ask.future.set_result(Bought(row, paid=False))
        require_a_cap(self.ws.experiment.model, len({a.call for a in asks if not a.future.done()}))
        return asks

    def _gather(self, asks: Sequence[Ask]) -> None:
        """Add asks to the group that is bought next. Claims keep two groups from one call."""
        if not (group := self._gathering):
            group = self._gathering = AskGroup(self.ws.cache)
            self._groups[group] = asyncio.create_task(self._buy_group(group))
            self._groups[group].add_done_callback(lambda _: self._groups.pop(group))
        for ask in asks:
            group.add(ask)

    async def _buy_group(self, group: AskGroup) -> None:
        error: BaseException = StoppedError(f"The reply is gone from the store. {AGAIN}")
        try:
            async with self._group_slots:
                await asyncio.sleep(_GATHER_S)
                self._gathering, requests = None, group.requests()
                with self._writing():
                    plan = asyncio.to_thread(Purchase, self.ws, requests, "ask", listener=group)
                    purchase = await plan
                size = self.ws.experiment.model.concurrency + _SPARE
                await self.buy(purchase, self.workers(size))
        except Exception as raised:
            error = raised
        try:
            await group.look()
        except Exception as raised:
            error = raised
        group.finish(error)

    async def _leave(self) -> None:
        if self._groups and not any(group.is_awaited() for group in self._groups):
            self._gathering, tasks = None, list(self._groups.values())
            self._signal("abort")
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(tasks)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Connection]:
        """Use the connection, and make it if there is none."""
        # The key, the proxy and the certificates come from the environment.
        if not self._users and self._environment != dict(os.environ):
            await self.disconnect()
        if not (connection := self._connection):
            shards = 10**6 if self._stays_open else SENDING_SHARDS  # An ask waits for no turn.
            connection = Connection(self.ws.experiment, self._api_key, self._share, shards)
            self._connection, self._environment = connection, dict(os.environ)
            if not self._stays_open:
                self._freeze()
        self._users += 1
        self._unused.clear()
        try:
            yield connection
        finally:
            self._users -= 1
            if not self._users:
                self._unused.set()
                await self._rest(connection)

    def _freeze(self) -> None:
        """Keep garbage collections from walking every module and prompt while calls go out.

        Unfreezing takes in all objects, so a program that has frozen its own is left alone.
        """
        if Client._may_freeze and not Client._freezing:
            Client._may_freeze = gc.get_freeze_count() < _FROZEN_BY_PYTHON
        if Client._may_freeze:
            Client._freezing.add(self)
            gc.freeze()

    def _unfreeze(self) -> None:
        if Client._freezing == {self}:
            gc.unfreeze()
        Client._freezing.discard(self)

    async def _rest(self, connection: Connection) -> None:
        """Close a connection that nobody uses, now or once it has been idle for a while."""
        if self._closer:
            self._closer.cancel()
        if connection.cause or not self._stays_open:
            await self.disconnect()
        else:
            connection.forget_outages()
            loop = asyncio.get_running_loop()
            self._closer = loop.call_later(_IDLE_S, lambda: loop.create_task(self.disconnect()))

    def _cause(self) -> ExpectedError | None:
        return self._connection.cause if self._connection else None

    def _signal(self, signal: Signal) -> None:
        if self._connection and self._users:
            self._connection.abort() if signal == "abort" else self._connection.stop()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Report a store that cannot be written as a stop that the user can put right."""
        try:
            yield
        except OSError as error:
            raise unwritable(self.ws.store.root, error) from None


async def buy_directly(ws: Workspace, requests: Sequence[Request], stage: str = "ask") -> None:
    """Buy live calls with no flow and no lock, as a pilot does."""
    await Client(ws).buy(await asyncio.to_thread(Purchase, ws, requests, stage))


class _SharedClients:
    """The clients that a process's asks share, one for each experiment and its settings."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._clients: dict[object, Client] = {}  # the one used last is last
        self._mutex = threading.Lock()

    def get(self, ws: Workspace) -> Client:
        settings = ws.experiment.model_dump_json(include={"name", "model", "plugins"})
        key = str(ws.store.root), ws.cache.name, ws.addresses, settings
        with self._mutex:
            client = self._clients.pop(key, None) or Client(ws, stays_open=True)
            self._clients[key] = client
            for old in list(self._clients)[:-_KEPT_CLIENTS]:
                if not self._clients[old].busy:
                    del self._clients[old]
        return client

    def disconnect(self) -> None:
        for client in list(self._clients.values()):
            with suppress(RuntimeError):  # No thread can start at exit, but sockets close first.
                if client.connected:
                    block_on(client.disconnect())


def client_for(ws: Workspace) -> Client:
    """Return the client that this process's asks share, and so their limits and their index."""
    return _shared.get(ws)


_shared = _SharedClients()
atexit.register(_shared.disconnect)
os.register_at_fork(after_in_child=_shared.clear)
