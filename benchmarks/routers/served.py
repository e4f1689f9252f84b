"""A SIMULATION of what is served under default settings, over seeded random worlds.

No model is called. Each world invents every TRF's accuracy, reply length and input size, and the
prices. Its replies go through the product's own training and recommendation, and the route that
comes out is scored on the true accuracy of new questions.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from dynamictrf.gre import Outcomes, bill
from dynamictrf.question import Question, SmallGraph
from dynamictrf.routers.base import choose
from dynamictrf.routers.recommending import (
    SERIOUS_LOSS,
    candidate_kinds,
    recommend,
    sample_routes,
)
from dynamictrf.routers.training import train_routers
from dynamictrf.settings.model import Model
from dynamictrf.settings.router import RouterSettings
from dynamictrf.trfs.names import PAPER_TRFS, has_picture

PROBE_SIZES = (20, 50, 150, 500)  # questions in all, shared out among the world's tasks
_EVALUATIONS = ((9, 3), (29, 1), (50, 1), (100, 1))  # questions a task and k: default, then plans
_GAPS = (0.0, 0.15, 0.4, 0.8, 1.5)  # the spread of the TRFs' accuracies, in logits
_SIZE_EFFECTS = (0.0, 0.0, 0.3, 0.8)  # the spread of their slopes in the graph's size
_NEW, _POOL = 150, 750  # questions a task: to score on, and in all


@cache
def _questions(task: str) -> list[Question]:
    rng, made = np.random.default_rng(list(task.encode())), {}
    while len(made) < _POOL:
        nodes = int(rng.integers(5, 31))
        edges = np.argwhere(np.triu(rng.random((nodes, nodes)) < rng.uniform(0.1, 0.5), 1))
        question = Question(task, SmallGraph(nodes, tuple(map(tuple, edges.tolist()))))
        made[question.graph_id] = question
    return list(made.values())


@dataclass(frozen=True)
class RandomWorld:
    """Each task's questions, and frames of their true figures with a column per TRF."""

    questions: dict[str, list[Question]]
    accuracy: pd.DataFrame
    tokens: pd.DataFrame
    bill: pd.DataFrame

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "RandomWorld":
        others = rng.permutation([trf for trf in PAPER_TRFS if trf != "set"])
        trfs = ["set", *map(str, others[: rng.integers(1, 8)])]
        gap, size_effect = rng.choice(_GAPS), rng.choice(_SIZE_EFFECTS)
        shared = rng.uniform()  # how much of a TRF's quality holds across tasks
        quality, picture_tokens = rng.normal(size=len(trfs)), rng.choice([85, 765, 2500])
        price_out = float(np.exp(rng.uniform(-1, 4)))
        prices = {"price_in": price_out * rng.uniform(0.1, 1), "price_out": price_out}
        model = Model(provider="openai", name="simulated", **prices if rng.integers(3) else {})
        questions, frames = {}, []
        for task in (f"task {number}" for number in range(rng.integers(1, 8))):
            own = questions[task] = [_questions(task)[at] for at in rng.permutation(_POOL)]
            nodes, edges = np.array([(q.nodes, len(q.edges)) for q in own], float).T[..., None]
            size = (nodes - nodes.mean()) / nodes.std()
            level = np.sqrt(shared) * quality + np.sqrt(1 - shared) * rng.normal(size=len(trfs))
            slope = size_effect * rng.normal(size=len(trfs)) - rng.uniform(0, 0.8)
            hardness = rng.normal(size=(_POOL, 1))  # which no router can see
            accuracy = expit(rng.uniform(-1, 3) + gap * level + slope * size - hardness)
            tokens = np.exp(rng.uniform(2, 6.5, len(trfs)) + rng.uniform(0, 0.4) * size)
            text = np.hstack([nodes**2 if trf == "matrix" else 5 * edges for trf in trfs])
            read = 100 + np.where(list(map(has_picture, trfs)), picture_tokens, text)
            ids = [question.id for question in own]
            figures = accuracy, tokens, bill(read, tokens, model)
            frames.append([pd.DataFrame(values, ids, trfs) for values in figures])
        return cls(questions, *map(pd.concat, zip(*frames, strict=True)))

    def part(self, start: int, count: int) -> list[Question]:
        return [q for own in self.questions.values() for q in own[start : start + count]]

    def replies(self, questions: list[Question], k: int, rng: np.random.Generator) -> Outcomes:
        by_id = {question.id: question for question in questions}
        accuracy, tokens, cost = (
            f.loc[list(by_id)] for f in (self.accuracy, self.tokens, self.bill)
        )
        noise = rng.gamma(8 * k, 1 / (8 * k), tokens.shape)
        samples, right = 0 * accuracy + k, 0 * accuracy + rng.binomial(k, accuracy) / k
        return Outcomes(by_id, samples.astype(int), right, tokens * noise, bill=cost * noise)


def simulate(seed: int, probe_size: int) -> list[dict[str, object]]:
    """Return what one world is served after training, and after its evaluation."""
    rng, settings = np.random.default_rng([seed, probe_size]), RouterSettings(kind="outcome")
    world = RandomWorld.draw(rng)
    (per_task, k), tasks = _EVALUATIONS[rng.integers(len(_EVALUATIONS))], len(world.questions)
    new, tested = world.part(0, _NEW), world.part(_NEW, per_task)
    asked = world.part(_NEW + per_task, max(probe_size // tasks, 1))
    probe, held_out = (
        world.replies(asked, rng.choice([1, 1, 3]), rng),
        world.replies(tested, k, rng),
    )
    trained = train_routers(probe, settings)
    routers = {kind: trained.routers[kind] for kind in candidate_kinds(trained.chosen, settings)}

    def routed(questions: list[Question]) -> dict[str, dict[str, str]]:
        ids = [question.id for question in questions]
        return {k: dict(zip(ids, choose(r, questions), strict=True)) for k, r in routers.items()}

    sampled, on_new = sample_routes(routers, probe), routed(new)
    routes = {kind: sampled[kind] | choices for kind, choices in routed(tested).items()}
    accuracy, cost = (frame.loc[[q.id for q in new]] for frame in (world.accuracy, world.bill))
    task_of = pd.Series([question.task for question in new], accuracy.index)
    plain, rows = accuracy["set"], []
    for stage, replies in (("trained", None), ("evaluated", held_out)):
        recommendation = recommend(probe, replies, routes, settings, {})
        columns = accuracy.columns.get_indexer(list(recommendation.choices(new, on_new).values()))
        served, paid = (
            frame.to_numpy()[np.arange(len(new)), columns] for frame in (accuracy, cost)
        )
        by_task = pd.Series(served, accuracy.index).groupby(task_of).mean()
        expected = pd.Series({t: a.accuracy for t, a in recommendation.tasks.items()}, dtype=float)
        rows.append(
            {
                "probe": probe_size,
                "stage": stage,
                "gain": (served - plain).mean(),
                "task_losses": (by_task - plain.groupby(task_of).mean() < -SERIOUS_LOSS).mean(),
                "best_trf": accuracy.groupby(task_of).mean().max(axis=1).mean() - plain.mean(),
                "best_route": (accuracy.max(axis=1) - plain).mean(),
                "bill": paid.mean() / cost["set"].mean(),
                "overstated": (expected - by_task).mean(),
            }
        )
    return rows


def summary(seeds: Iterable[int], sizes: Iterable[int] = PROBE_SIZES) -> pd.DataFrame:
    """Return a row for each stage and probe size. All figures but `worlds` are in percent."""
    rows = pd.DataFrame([row for size in sizes for seed in seeds for row in simulate(seed, size)])
    groups = rows.assign(lost=rows["gain"] < -SERIOUS_LOSS).groupby(["stage", "probe"], sort=False)
    means = groups.mean()
    figures = {
        "worlds that lose 3 points": means["lost"],
        "tasks that do": means["task_losses"],
        "points gained": means["gain"],
        "share of the best TRFs' gain": means["gain"] / means["best_trf"],
        "share of perfect routing's": means["gain"] / means["best_route"],
        "median bill": groups["bill"].median(),
        "expected less true": means["overstated"],
    }
    return (100 * pd.DataFrame(figures)).assign(worlds=groups.size()).sort_index()
