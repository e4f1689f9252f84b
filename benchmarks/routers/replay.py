"""The product's planner, run on replies that are fixed beforehand and shown once it asks."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from dynamictrf.gre import Outcomes
from dynamictrf.routers.outcome import OutcomeRouter
from dynamictrf.routers.planner import ProbePlanner


@dataclass(frozen=True)
class Replay:
    """`record` has one reply to each pair, or none where a form was never used."""

    planner: ProbePlanner
    record: Outcomes
    costs: np.ndarray
    prior: Outcomes | None = None
    seconds: list[float] = field(default_factory=list)  # of CPU, for each round

    def calls(self, most: float, most_cost: float = np.inf) -> np.ndarray:
        """Rows of question and TRF, in order. A smaller budget buys a start of them."""
        absent = (self.record.samples == 0).to_numpy()
        calls, number = np.empty((0, 2), int), 0
        while len(calls) < most and self.costs[tuple(calls.T)].sum() < most_cost:
            number += 1
            seen = self.seen(calls)
            chosen = seen.samples.to_numpy() + absent
            started = time.process_time()
            more = self.planner.plan(seen, chosen, self.costs, number).calls
            self.seconds.append(time.process_time() - started)
            if not more:
                break
            calls = np.vstack([calls, more])
        within = np.cumsum(self.costs[tuple(calls.T)]) <= most_cost
        return calls[within & (np.arange(len(calls)) < most)]

    def seen(self, calls: np.ndarray) -> Outcomes:
        asked = np.zeros(self.record.samples.shape, bool)
        asked[tuple(calls.T)] = True
        return replace(
            self.record,
            samples=self.record.samples.where(asked, 0),
            accuracy=self.record.accuracy.where(asked),
            tokens=self.record.tokens.where(asked),
            adaptive=True,
            prior=self.prior,
        )

    def router(self, calls: np.ndarray) -> OutcomeRouter:
        return OutcomeRouter.fit(self.seen(calls), self.planner.settings)
