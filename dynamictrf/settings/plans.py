"""The probe sizes that `init` offers and `estimate` prices. docs/routers.md compares them."""

from dataclasses import dataclass

from dynamictrf.question import PROBE_TASKS
from dynamictrf.trfs.names import PAPER_TRFS


@dataclass(frozen=True)
class Plan:
    per_task: int
    k: int
    evaluation_per_task: int
    evaluation_k: int
    note: str

    @property
    def calls(self) -> int:
        return self.per_task * self.k * len(PROBE_TASKS) * len(PAPER_TRFS)


SMALL = Plan(20, 3, 14, 2, "To try things out.")  # With its evaluation, it needs no cap.
PLANS = {
    "thrifty": Plan(500, 1, 50, 3, "Enough for the outcome router."),
    "paper": Plan(1000, 10, 100, 3, "The paper's exhaustive probe."),
}
