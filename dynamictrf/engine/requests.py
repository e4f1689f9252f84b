"""What there is to buy."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from dynamictrf.trfs.prompts import Prompt


@dataclass(frozen=True, slots=True)
class Request:
    """Some samples of one prompt. A reply is cached under `key` and its sample number."""

    key: str
    question_id: str
    task: str
    trf: str
    prompt: Prompt
    samples: tuple[int, ...]

    def only(self, samples: Iterable[int]) -> "Request":
        return Request(self.key, self.question_id, self.task, self.trf, self.prompt, tuple(samples))


def count_calls(requests: Iterable[Request]) -> int:
    return sum(len(request.samples) for request in requests)


def without(requests: Iterable[Request], calls: Collection[tuple[str, int]]) -> list[Request]:
    """Leave out some calls, each named by its key and sample number."""
    if not calls:
        return list(requests)
    rest = (r.only(s for s in r.samples if (r.key, s) not in calls) for r in requests)
    return [request for request in rest if request.samples]
