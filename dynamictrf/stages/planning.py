"""An adaptive probe under way: where its replies leave each task, and what to ask next."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd

from dynamictrf.console import counted
from dynamictrf.engine.requests import Request
from dynamictrf.engine.workspace import Workspace
from dynamictrf.gre import Objective, Outcomes
from dynamictrf.routers.planner import NEGLIGIBLE, ProbePlanner, Standing, mean_gain
from dynamictrf.stages import rounds
from dynamictrf.stages.probing import graded, prior, probe_pool
from dynamictrf.stages.rounds import Call
from dynamictrf.trfs.computed import most_calls

_COLUMNS = ["question_id", "trf", "correct", "tokens", "bill"]
_STATES = {
    "buying": "Some of its calls have no reply yet.",
    "planning": "The next run goes on with another round.",
    "spent": "It has reached probe.calls. Raise that to go on from here.",
    "settled": "It has stopped, since more calls would gain next to nothing.",
    "exhausted": "It has run out of calls worth asking. Add questions, or raise k, to go on.",
}


class AdaptivePlan:
    """Plans an adaptive probe's rounds. It sees only the replies that it asked for."""

    def __init__(self, ws: Workspace) -> None:
        self._ws, self._probe = ws, ws.experiment.probe
        self.pool = probe_pool(ws)
        self._rounds = rounds.planned_rounds(ws, self.pool)
        self._planner = ProbePlanner(self.pool, ws.experiment.router, self._probe.k)
        self.stages: dict[str, list[Request]] = {}  # each round's requests, by its name
        self._rows: list[pd.DataFrame] = []
        self._graded_stages = 0
        self._prior = prior(ws, self.pool)
        self._add_stages()

    def _add_stages(self) -> None:
        for number, calls in list(enumerate(self._rounds, 1))[len(self.stages) :]:
            requests = rounds.round_requests(self._ws, self.pool, calls)
            self.stages[rounds.stage_name(number)] = requests

    @property
    def requests(self) -> list[Request]:
        return list(chain(*self.stages.values()))

    @property
    def calls_left(self) -> int:
        """The most that later rounds can ask."""
        probe, planned = self._probe, most_calls(call.trf for call in chain(*self._rounds))
        grid = len(self.pool) * most_calls(probe.trfs) * probe.k
        left = min(probe.most_calls, grid) - planned
        fits = grid <= probe.most_calls or all(most_calls([trf]) <= left for trf in probe.trfs)
        return left if fits else 0

    def later_calls(self) -> int:
        """Return `calls_left`, or 0 if the plan has stopped."""
        if self.calls_left and not self._ws.missing(self.requests):
            return self.calls_left if self._next()[1] else 0
        return self.calls_left

    def advance(self) -> dict[str, Any]:
        """Plan a round and store it, unless the plan is over. Return the progress before it."""
        standings, calls = self._next()
        found = self._progress(standings, bool(calls))
        if calls and self.calls_left:
            number = len(self._rounds) + 1
            rounds.write_round(self._ws, number, calls, found["replies"], found["gain"])
            self._rounds = rounds.planned_rounds(self._ws, self.pool)
            self._add_stages()
        return found

    def progress(self) -> dict[str, Any]:
        standings, calls = self._next()
        found = self._progress(standings, bool(calls))
        return found | {"state": "buying"} if self._ws.missing(self.requests) else found

    def gains_by_alpha(self, alphas: Sequence[float]) -> dict[float, float]:
        """Return the share of GRE that unlimited calls would add, at each of these alphas."""
        outcomes = self._outcomes()
        found = {alpha: self._planner.contests(outcomes, Objective(alpha)) for alpha in alphas}
        return {
            alpha: mean_gain([contest.standing(outcomes.trfs) for contest in contests])
            for alpha, contests in found.items()
            if contests
        }

    def _progress(self, standings: list[Standing], more: bool) -> dict[str, Any]:
        gain = mean_gain(standings) if standings else None
        if not more:
            state = "settled" if gain is not None and gain < NEGLIGIBLE else "exhausted"
        else:
            state = "planning" if self.calls_left else "spent"
        asked = {(r.task, r.trf) for r in self.requests if r.trf in self._probe.trfs}
        return {
            "state": state,
            "rounds": sum(map(bool, self._rounds)),
            "replies": sum(map(len, self._rows)),
            "most_calls": self._probe.most_calls,
            "gain": gain,
            "measure": Objective.of(self._ws.experiment.router).measure,
            "tasks": [asdict(standing) for standing in standings],
            "unasked": len(self._planner.design.rows) * len(self._probe.trfs) - len(asked),
        }

    def _next(self) -> tuple[list[Standing], list[Call]]:
        outcomes = self._outcomes()
        costs = outcomes.cost(Objective()).to_numpy()
        trfs, row_of = outcomes.trfs, {q.id: row for row, q in enumerate(self.pool)}
        chosen = np.zeros(costs.shape, int)
        for call in chain(*self._rounds):
            chosen[row_of[call.question_id], trfs.index(call.trf)] += 1
        planned = self._planner.plan(outcomes, chosen, costs, len(self._rounds) + 1)
        calls, taken = [], set(chain(*self._rounds))
        for row, trf in planned.calls:
            samples = (Call(self.pool[row].id, trfs[trf], sample) for sample in count())
            calls.append(next(call for call in samples if call not in taken))
            taken.add(calls[-1])
        return planned.standings, calls

    def _outcomes(self) -> Outcomes:
        """Return the outcomes so far. Each round is graded only once."""
        if new := list(self.stages.values())[self._graded_stages :]:
            self._rows.append(graded(self._ws, self.pool, list(chain(*new)), _COLUMNS))
            self._graded_stages = len(self.stages)
        rows, pool = pd.concat(self._rows), {question.id: question for question in self.pool}
        outcomes = Outcomes.from_samples(pool, rows, self._probe.trfs)
        return replace(outcomes, adaptive=True, prior=self._prior)


def later_probe_calls(ws: Workspace) -> int:
    """Return the most calls that the probe may add to those it has planned."""
    return AdaptivePlan(ws).later_calls() if ws.experiment.probe.adaptive else 0


def describe_progress(found: dict[str, Any], *, running: bool = False) -> str:
    text = (
        f"Adaptive plan: {counted(found['replies'], 'reply', 'replies')} in "
        f"{counted(found['rounds'], 'round')}, of at most {found['most_calls']:,}."
    )
    if found["gain"] is not None:
        text += f" Unlimited calls would add about {found['gain']:.1%} to mean {found['measure']}."
    if found["unasked"] and found["state"] == "spent":
        text += f" It never asked {counted(found['unasked'], 'pair')} of a task and a TRF."
    return text if running and found["state"] == "planning" else f"{text} {_STATES[found['state']]}"


def standings_table(found: dict[str, Any]) -> pd.DataFrame:
    rows = [
        (row["task"], row["leader"], ", ".join(row["rivals"]) or "none", f"{row['gain']:.1%}")
        for row in found["tasks"]
    ]
    return pd.DataFrame(rows, columns=["task", "leader", "rivals", "gain left"])
