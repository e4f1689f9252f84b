"""The journal events of a purchase. A call and a batch write the same ones."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from dynamictrf.engine.requests import Request
from dynamictrf.reasoners.base import Reply
from dynamictrf.settings.model import Model
from dynamictrf.storage.journal import Event
from dynamictrf.storage.ledger import Failure


def reservation(entry: int | str, calls: int, usd: float | None) -> Event:
    return {"event": "reserve", "id": entry, "calls": calls, "usd": usd}


def release(entry: int | str) -> Event:
    """The provider refused the call, so it cost nothing."""
    return {"event": "settle", "id": entry, "calls": 0, "usd": 0.0}


def failure(request: Request, sample: int, shard: str, reason: str) -> Event:
    record = Failure(
        request.key, sample, shard, request.question_id, request.trf, reason, time.time()
    )
    return {"event": "failure", "failure": asdict(record)}


@dataclass(frozen=True)
class Till:
    """Turns replies into settlements. `discount` multiplies the list price."""

    experiment: str
    model: Model
    endpoint: str
    discount: float = 1.0

    def settlement(
        self,
        entry: int | str,
        request: Request,
        replies: Sequence[tuple[int, Reply]],
        png_digest: str | None,
        seconds: float | None = None,
    ) -> Event:
        """`replies` pairs each with its sample number."""
        rows, usd, overruns = [], 0.0, 0
        picture = request.prompt.picture
        for sample, reply in replies:
            written = reply.output_tokens + reply.reasoning_tokens
            overruns += written > (self.model.max_tokens or written)
            listed = self.model.cost(reply.input_tokens, written)
            cost = None if listed is None else listed * self.discount
            usd += cost or 0.0
            rows.append(
                {
                    "request": request.key,
                    "sample": sample,
                    "question_id": request.question_id,
                    "task": request.task,
                    "trf": request.trf,
                    # Half of a surrogate pair, from a reply cut off, is not valid UTF-8.
                    "text": reply.text.encode(errors="replace").decode(),
                    "input_tokens": reply.input_tokens,
                    "output_tokens": reply.output_tokens,
                    "reasoning_tokens": reply.reasoning_tokens,
                    "finish": reply.finish,
                    "served_model": reply.served_model,
                    "endpoint": self.endpoint,
                    "picture": picture.identity if picture else None,
                    "png_digest": png_digest,
                    "cost_usd": cost,
                    "seconds": seconds,
                    "experiment": self.experiment,
                    "created_at": time.time_ns() // 1000,
                }
            )
        return {
            "event": "settle",
            "id": entry,
            "calls": len(rows),
            "usd": usd if self.model.priced else None,
            "overruns": overruns,
            "replies": rows,
        }
