"""Pictures for the calls: from the store, or drawn once and stored."""

import asyncio

from dynamictrf.storage.pictures import Pictures
from dynamictrf.trfs.drawing import Drawer
from dynamictrf.trfs.pictures import Picture


class Gallery:
    def __init__(self, pictures: Pictures, timeout_s: float) -> None:
        self._pictures = pictures
        self._drawer = Drawer(timeout_s=timeout_s)
        self._coming: dict[str, asyncio.Task[bytes]] = {}

    async def png(self, picture: Picture) -> bytes:
        """Raises `DrawError`. Requests that share a picture wait for one drawing."""
        identity = picture.identity
        if identity not in self._coming:
            self._coming[identity] = asyncio.create_task(self._fetch(picture))
            self._coming[identity].add_done_callback(lambda task: self._arrived(identity, task))
        return await asyncio.shield(self._coming[identity])

    async def close(self) -> None:
        coming = list(self._coming.values())
        for task in coming:
            task.cancel()
        await asyncio.gather(*coming, return_exceptions=True)
        await self._drawer.close()

    async def _fetch(self, picture: Picture) -> bytes:
        if stored := await asyncio.to_thread(self._pictures.get, picture.identity):
            return stored
        png = await self._drawer.draw(picture)
        return await asyncio.to_thread(self._pictures.put, picture.identity, png)

    def _arrived(self, identity: str, task: asyncio.Task[bytes]) -> None:
        del self._coming[identity]
        if not task.cancelled():
            task.exception()  # Marks an error as seen, in case its waiter has gone.
