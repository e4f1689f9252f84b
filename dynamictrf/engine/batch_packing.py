"""Choosing a batch's calls, and writing its input file."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dynamictrf.digest import digest_bytes
from dynamictrf.engine.gallery import Gallery
from dynamictrf.engine.pricing import Amount, Ceiling
from dynamictrf.engine.requests import Request
from dynamictrf.engine.sharding import Place, in_turn
from dynamictrf.reasoners.base import Message
from dynamictrf.reasoners.batch import DISCOUNT, BatchService
from dynamictrf.storage.batches import Item
from dynamictrf.trfs.drawing import DrawError

_DRAWN_TOGETHER = 64
_DEAREST_PICTURE = 26_000  # tokens: four tiles on gpt-4o-mini


@dataclass
class Packed:
    items: list[Item] = field(default_factory=list)
    undrawn: list[tuple[Item, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Packer:
    ceiling: Ceiling
    service: BatchService
    gallery: Gallery
    places: Mapping[str, Place]

    def next_batch(
        self, requests: Sequence[Request], left: Amount, *, alone: bool
    ) -> list[Request]:
        """Until a reply has shown what a picture costs, a batch under a budget goes `alone`, with
        room for the dearest picture known, or else with a single question."""
        chosen = self.affordable(requests, left)
        if self.ceiling.most_read_with_picture or not any(r.prompt.picture for r in chosen):
            return chosen
        if not alone and self.ceiling.model.budget_usd is not None:
            return []
        wary = replace(self, ceiling=replace(self.ceiling, most_read_with_picture=_DEAREST_PICTURE))
        first = [r for r in chosen if r.question_id == chosen[0].question_id]
        return wary.affordable(requests, left) or first

    def affordable(self, requests: Sequence[Request], left: Amount) -> list[Request]:
        """Whole questions, spread across the tasks. A sent batch cannot be stopped half way, so
        every call counts at its worst case."""
        chosen: list[Request] = []
        for question in in_turn(requests, self.places):
            for request in question:
                calls = len(request.samples)
                left -= Amount(calls, calls * (self._worst_usd(request) or 0.0))
            if not left.covers(Amount()):
                break
            chosen += question
        return chosen

    async def pack(self, requests: Sequence[Request], path: Path) -> Packed:
        """Write as many of the requests, in order, as one file may hold."""
        packed, calls = Packed(), 0
        with path.open("wb") as file:
            for start in range(0, len(requests), _DRAWN_TOGETHER):
                group = requests[start : start + _DRAWN_TOGETHER]
                pngs = await asyncio.gather(*map(self._png, group))
                for request, png in zip(group, pngs, strict=True):
                    if isinstance(png, DrawError):
                        packed.undrawn.append((self._item(request, None), str(png)))
                        continue
                    item = self._item(request, png)
                    ids = [item.call_id(sample) for sample in item.samples]
                    lines = b"".join(self.service.lines(ids, Message(request.prompt.text, png)))
                    calls += len(ids)
                    too_large = file.tell() + len(lines) > self.service.max_bytes
                    if packed.items and (too_large or calls > self.service.max_calls):
                        return packed
                    file.write(lines)
                    packed.items.append(item)
        return packed

    async def _png(self, request: Request) -> bytes | DrawError | None:
        picture = request.prompt.picture
        try:
            return await self.gallery.png(picture) if picture else None
        except DrawError as error:
            return error

    def _item(self, request: Request, png: bytes | None) -> Item:
        picture = request.prompt.picture
        return Item(
            request.key,
            request.question_id,
            request.task,
            request.trf,
            request.samples,
            self.places[request.question_id].shard,
            picture.identity if picture else None,
            digest_bytes(png) if png else None,
            self._worst_usd(request),
        )

    def _worst_usd(self, request: Request) -> float | None:
        listed = self.ceiling.usd(request.prompt)
        return None if listed is None else listed * DISCOUNT
