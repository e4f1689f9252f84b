"""Choosing a probe's next calls: those most likely to change a route, for their price.

Draws from the outcome model's posterior say how much of the objective the present routes are
expected to lose, and between which TRFs, on which graphs, the doubt lies. The objective is taken as
log accuracy less its elasticity times log cost, which for GRE is exact. The loss is about linear in
the covariance of the weights, and what a call takes off the covariance is known before its reply
is. So a round takes calls greedily, by the loss that they remove over their cost (an L-optimal
design).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dynamictrf.gre import Objective, Outcomes
from dynamictrf.question import Question
from dynamictrf.routers.base import Array, floored
from dynamictrf.routers.outcome import Design, enough_questions, task_rows
from dynamictrf.routers.regression import COUNT, SHARE, SPREAD, Family, TaskPosterior, precision_of
from dynamictrf.settings.router import RouterSettings

Integers = NDArray[np.int_]

NEGLIGIBLE = 0.005  # A gain left that is under this share of the objective stops the plan.
_FIRST_COVER = (
    5  # Questions of each task and TRF in the first round. Each later round adds one, up to:
)
_FULL_COVER = 10
_GROWTH = 0.35  # A round, as a share of the replies before it.
_STEPS = 24  # The covariance is brought up to date so many times a round.
_OFFERED = 1.5  # Questions on offer for each call. More would seek out the oddest graphs.
_CALL_COST = 1.0  # `calls` is a cap too, so each call also counts as this many of mean cost.
_FIT_ROUNDS = 6  # Later rounds of the regression move the plan too little to wait for.
_DRAWS, _SAMPLE = 128, 96
_ACCURACY_OFFSET = 0.01  # Added to accuracy, or a task that no TRF can do would take every call.
# A stop is never corrected. Before so many replies a task and TRF, it is put to a harder test.
_BEFORE_A_STOP, _STOPPING_SPREAD = 20, 2.0
_RIVAL_SHARE = 0.05


@dataclass(frozen=True)
class Standing:
    """Where one task stands. `leader` gets most of its questions, and a rival may win some."""

    task: str
    leader: str
    rivals: list[str]
    gain: float  # the share of the objective that unlimited calls are expected to add


@dataclass(frozen=True)
class Round:
    """The standings before the round, and its calls, best first. With none, the plan is over."""

    standings: list[Standing]
    calls: list[tuple[int, int]]  # positions of the question and the TRF


def mean_gain(standings: Sequence[Standing]) -> float:
    """Return the gain left in the geometric mean over the tasks."""
    return float(np.expm1(np.mean(np.log1p([standing.gain for standing in standings]))))


class ProbePlanner:
    def __init__(self, pool: Sequence[Question], settings: RouterSettings, k: int) -> None:
        self.design, self.settings, self._k = Design(pool), settings, k

    def plan(self, outcomes: Outcomes, chosen: Integers, costs: Array, number: int) -> Round:
        """Plan round `number`.

        `chosen` counts each pair's calls so far, failed ones too, and `costs` has their mean bill.
        """
        rng, objective = _random(self.settings.seed, number), Objective.of(self.settings)
        chosen, samples = chosen.copy(), outcomes.samples.to_numpy()
        per_cell = samples.sum() / (len(self.design.rows) * samples.shape[1])
        least = min(_FIRST_COVER + number - 1, max(_FULL_COVER, round(np.sqrt(per_cell))))
        calls = _cover(self.design.rows, chosen, least, rng)
        if not (contests := self.contests(outcomes, objective)):
            return Round([], calls)
        standings = [contest.standing(outcomes.trfs) for contest in contests]
        if mean_gain(standings) < NEGLIGIBLE:
            if per_cell >= _BEFORE_A_STOP:
                if least > _FULL_COVER:  # A task or a TRF that was added is still to be covered.
                    before = chosen - _tally(calls, chosen.shape)
                    calls = _cover(self.design.rows, before, _FULL_COVER, rng)
                return Round(standings, calls)
            contests = self.contests(outcomes, objective, _STOPPING_SPREAD)

        size = max(round(_GROWTH * samples.sum()), 2)
        step = max(size // _STEPS, 2)
        prices = self._prices(costs, samples, chosen - _tally(calls, chosen.shape))
        offers = [c.offer(chosen, prices, self._k, step, rng) for c in contests]
        while len(calls) < size:
            at = max(range(len(offers)), key=lambda at: offers[at].worth)
            if not (taken := offers[at].calls):
                break
            calls += taken
            before, chosen = chosen, chosen + _tally(taken, chosen.shape)
            contests[at].expect(before, chosen)
            offers[at] = contests[at].offer(chosen, prices, self._k, step, rng)
        return Round(standings, calls)

    def contests(
        self, outcomes: Outcomes, objective: Objective, spread: float = SPREAD
    ) -> list["Contest"]:
        """Return a contest for each task that has a reply."""
        samples, design = outcomes.samples.to_numpy(), self.design
        if not (tasks := [task for task, rows in design.rows.items() if samples[rows].any()]):
            return []
        fits = design.posteriors(outcomes, tasks, objective, _FIT_ROUNDS)
        rng, floor = _random(self.settings.seed, 0), self.settings.min_accuracy
        beliefs = ([fit.of_task(at, spread) for fit in fits] for at in range(len(tasks)))
        return [
            Contest(task, design, its, samples, objective.elasticity, floor, rng)
            for task, its in zip(tasks, beliefs, strict=True)
        ]

    def _prices(self, costs: Array, samples: Integers, chosen: Integers) -> Array:
        """Predict each reply's cost from its task, TRF and edges. Failed calls add to it."""
        seen = samples > 0
        logs = np.log(np.maximum(np.where(seen, costs, 1), 1))
        prices = np.ones_like(logs)
        for rows in self.design.rows.values():
            size, weights = self.design.inputs[rows, 2:3], seen[rows]
            count = np.maximum(weights.sum(axis=0), 1)
            size = size - (weights * size).sum(axis=0) / count
            slope = (weights * size * logs[rows]).sum(axis=0) / ((weights * size**2).sum(0) + 0.5)
            price = np.exp(logs[rows].sum(axis=0) / count + slope * size)
            success = (samples[rows].sum(axis=0) + 1) / (chosen[rows].sum(axis=0) + 1)
            prices[rows] = (price + _CALL_COST * costs[seen].mean()) / success
        return prices


def first_round(pool: Sequence[Question], trfs: int, seed: int) -> list[tuple[int, int]]:
    return _cover(task_rows(pool), np.zeros((len(pool), trfs), int), _FIRST_COVER, _random(seed, 1))


def _random(seed: int, number: int) -> np.random.Generator:
    return np.random.default_rng([seed % 2**32, number])


def _cover(
    tasks: Mapping[str, Integers], chosen: Integers, least: int, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """Bring each task and TRF up to `least` questions, so that an unlucky one can come back.

    The calls are added to `chosen`. Any start of them is spread over the tasks and TRFs.
    """
    turns = []
    for rows in tasks.values():
        rows = rng.permutation(rows)
        rows = rows[np.argsort(~chosen[rows].any(axis=1), kind="stable")]
        for trf, column in enumerate(chosen[rows].T):
            new = rows[column == 0][: max(least - np.count_nonzero(column), 0)]
            chosen[new, trf] = 1
            turns += [(turn, int(row), trf) for turn, row in enumerate(new)]
    return [(row, trf) for _, row, trf in sorted(turns)]


def _tally(calls: Sequence[tuple[int, int]], shape: tuple[int, ...]) -> Integers:
    counts = np.zeros(shape, int)
    np.add.at(counts, tuple(np.array(calls, int).reshape(-1, 2).T), 1)
    return counts


@dataclass(frozen=True)
class _Offer:
    calls: list[tuple[int, int]]
    worth: float  # loss removed, over cost


class Contest:
    """The TRFs of one task: which may be the best where, and which calls would tell."""

    def __init__(
        self,
        task: str,
        design: Design,
        beliefs: list[TaskPosterior],
        samples: Integers,
        elasticity: float,
        min_accuracy: float | None,
        rng: np.random.Generator,
    ) -> None:
        self._task, self._rows, self._inputs = task, design.rows[task], design.inputs
        self._beliefs, self._elasticity, self._floor = beliefs, elasticity, min_accuracy
        self._tried = enough_questions((samples[self._rows] > 0).sum(axis=0))
        inputs = design.inputs[rng.permutation(self._rows)[:_SAMPLE]]
        draws = {belief.family: belief.draws(inputs, _DRAWS, rng) for belief in beliefs}
        self._accuracy = draws[SHARE]
        self._tokens = np.maximum(draws.get(COUNT, 0 * draws[SHARE]), 1)
        self._routes = self._best_routes()
        self._best = self._routes[1:, :, None] == np.arange(samples.shape[1])
        self._loss_gradients = self._curvatures(inputs, draws)

    def standing(self, trfs: Sequence[str]) -> Standing:
        ours = self._routes[:1]
        losses = np.maximum(self._log_score(self._routes) - self._log_score(ours), 0)
        # A route under the floor can have the higher GRE. Its shortfall counts as a loss too.
        reached = np.minimum(self._floor or 0, self._accuracy[..., self._tried].max(axis=-1))
        short = np.maximum(reached - _picked(self._accuracy, ours), 0).mean(axis=1)
        losses += short / self._means(ours)[0]
        leader, shares = int(np.bincount(ours[0]).argmax()), self._best.mean(axis=(0, 1))
        rivals = [
            trfs[at] for at in np.argsort(-shares) if at != leader and shares[at] >= _RIVAL_SHARE
        ]
        return Standing(self._task, trfs[leader], rivals, float(np.expm1(losses[1:].mean())))

    def offer(
        self, chosen: Integers, prices: Array, k: int, size: int, rng: np.random.Generator
    ) -> _Offer:
        """Propose about `size` calls. A new question goes to at least two TRFs, to compare them."""
        open_ = self._rows[((chosen[self._rows] < k) & self._tried).any(axis=1)]
        rows = rng.permutation(open_)[: round(_OFFERED * size) + 8]
        held, prices = chosen[rows], prices[rows]
        allowed, trfs = (held < k) & self._tried, np.arange(chosen.shape[1])
        worth = self._worth(rows, held)
        alone = np.where(allowed, worth(np.eye(len(trfs), dtype=bool)[None]) / prices, -np.inf)
        ranks = np.argsort(np.argsort(-alone, axis=1, kind="stable"), axis=1)
        sets = (ranks[:, None, :] <= trfs[:, None]) & allowed[:, None, :]  # the best 1, 2, ...
        values, costs = worth(sets), (sets * prices[:, None, :]).sum(axis=2)
        ratios = values / costs
        if self._tried.sum() > 1:
            ratios[~held.any(axis=1), 0] = -np.inf
        widths = ratios.argmax(axis=1)
        calls: list[tuple[int, int]] = []
        value = cost = 0.0
        for at in np.argsort(-ratios.max(axis=1), kind="stable"):
            if len(calls) < size:
                calls += [(int(rows[at]), int(trf)) for trf in trfs[sets[at, widths[at]]]]
                value, cost = value + values[at, widths[at]], cost + costs[at, widths[at]]
        return _Offer(calls, value / cost if calls else -np.inf)

    def expect(self, before: Integers, after: Integers) -> None:
        """Shrink the covariances as the replies to the new calls will."""
        rows = np.flatnonzero((before != after).any(axis=1))
        inputs = self._inputs[rows]
        for belief in self._beliefs:
            gain, noise = belief.gain(inputs), belief.noise
            old, new = (
                precision_of(inputs, gain, noise.trust(counts[rows]), noise.shared)
                for counts in (before, after)
            )
            system = np.eye(len(new)) + belief.covariance @ (new - old)
            belief.covariance = np.linalg.solve(system, belief.covariance).astype(float)

    def _worth(self, rows: Integers, held: Integers) -> Callable[[NDArray[np.bool_]], Array]:
        """Return a function from sets of TRFs (question, set, TRF) to the loss each removes."""
        inputs, terms = self._inputs[rows], []
        for belief, gradient in zip(self._beliefs, self._loss_gradients, strict=True):
            gain, covariance = belief.gain(inputs), belief.covariance
            removed = _by_question(covariance @ gradient @ covariance, inputs)
            removed *= gain[:, :, None] * gain[:, None, :]
            variance = np.einsum("qff->qf", _by_question(covariance, inputs)) * gain**2
            # Where the model knows little, one reply cannot remove all that its precision suggests.
            now, more = (belief.noise.trust(counts) for counts in (held, held + 1))
            more = now + (more - now) / (1 + (more - now) * variance)
            terms.append((removed, now[:, None], more[:, None], belief.noise.shared))

        def total(removed: Array, trust: Array, shared: float) -> Array:
            own = (trust * np.einsum("qff->qf", removed)[:, None]).sum(axis=2)
            common = ((trust @ removed) * trust).sum(axis=2)
            return np.asarray(own - common * shared / (1 + shared * trust.sum(axis=2)))

        def worth(sets: NDArray[np.bool_]) -> Array:
            gains = [
                total(removed, np.where(sets, more, now), shared) - total(removed, now, shared)
                for removed, now, more, shared in terms
            ]
            return np.asarray(np.sum(gains, axis=0))

        return worth

    def _best_routes(self) -> Integers:
        """Find each draw's best TRF for each question.

        GRE can peak both at a short guess and at a long answer, so the search starts twice.
        """
        known = np.where(self._tried, self._accuracy, -np.inf)
        allowed = floored(known, known, self._floor)
        fixed = np.log(self._accuracy.mean(axis=1) + _ACCURACY_OFFSET)
        fixed -= self._elasticity * np.log(self._tokens.mean(axis=1))
        found = []
        start = np.where(np.isfinite(allowed).any(axis=1), fixed, -np.inf).argmax(axis=1)[:, None]
        for _ in range(2):
            routes = start
            for _ in range(2):
                accuracy, tokens = self._means(routes)
                prices = self._elasticity * accuracy / tokens
                routes = (allowed - prices[:, None, None] * self._tokens).argmax(axis=2)
            found.append(routes)
            start = routes[:1]
        first, second = found
        better = self._log_score(first) >= self._log_score(second)
        return np.asarray(np.where(better[:, None], first, second))

    def _means(self, routes: Integers) -> tuple[Array, Array]:
        accuracy, tokens = _picked(self._accuracy, routes), _picked(self._tokens, routes)
        return accuracy.mean(axis=1) + _ACCURACY_OFFSET, tokens.mean(axis=1)

    def _log_score(self, routes: Integers) -> Array:
        accuracy, tokens = self._means(routes)
        return np.log(accuracy) - self._elasticity * np.log(tokens)

    def _curvatures(self, inputs: Array, draws: Mapping[Family, Array]) -> list[Array]:
        """Return the expected loss's derivative by each belief's covariance.

        Two TRFs add to it as often as they tie for the best. That density is taken as the product
        of their chances of being the best, over the spread of their difference.
        """
        wins = self._best.mean(axis=1) + 1e-9
        accuracy, tokens = (m[1:] @ wins / wins.sum(axis=0) for m in self._means(self._routes))
        scales = {
            SHARE: 1 / accuracy,
            COUNT: -self._elasticity / tokens,
        }  # of log GRE, where each wins
        utility = np.sum([(d - d.mean(axis=0)) * scales[f] for f, d in draws.items()], axis=0)
        products = utility.transpose(1, 2, 0) @ utility.transpose(1, 0, 2) / len(utility)
        squares = np.einsum("qff->qf", products)
        spread = np.sqrt(np.maximum(squares[:, :, None] + squares[:, None] - 2 * products, 1e-12))
        chances, same = self._best.mean(axis=0), np.eye(len(accuracy))
        ties = (1 - same) * chances[:, :, None] * chances[:, None, :] / spread
        laplacian = same * ties.sum(axis=2, keepdims=True) - ties
        pairs = (inputs[:, :, None] * inputs[:, None, :]).reshape(len(inputs), -1) / len(inputs)
        trfs, width, found = len(same), inputs.shape[1], []
        for family, values in draws.items():
            slopes = family.slope(values).mean(axis=0) * scales[family]
            weights = (laplacian * slopes[:, :, None] * slopes[:, None, :]).reshape(len(inputs), -1)
            blocks = (weights.T @ pairs).reshape(trfs, trfs, width, width)
            found.append(blocks.transpose(0, 2, 1, 3).reshape(trfs * width, -1))
        return found


def _picked(values: Array, routes: Integers) -> Array:
    return np.take_along_axis(values, routes[:, :, None], axis=2)[:, :, 0]


def _by_question(matrix: Array, inputs: Array) -> Array:
    """Turn a quadratic form over the weights into one over each question's TRFs."""
    width = inputs.shape[1]
    trfs = len(matrix) // width
    half = (inputs @ matrix.reshape(-1, width).T).reshape(len(inputs), trfs, width, trfs)
    return np.asarray(np.einsum("qfdg,qd->qfg", half, inputs))
