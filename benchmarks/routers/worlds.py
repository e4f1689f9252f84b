"""A SIMULATED reasoner, in five seeded worlds. No model is called, and none behaves like this.

Each task and TRF has the mean accuracy and tokens of GPT-4o in Table 5 of the DynamicTRF paper.
How they vary around those means is invented. The worlds were fixed before the outcome router was
first run on them; changing one voids the comparison.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from dynamictrf.gre import Outcomes
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.question import Question

# A column per task, in the order of PROBE_TASKS.
ACCURACY = {
    "dot": (78.5, 80.0, 12.3, 14.5, 7.5, 91.2, 13.3),
    "neato": (95.1, 87.1, 3.0, 20.0, 10.8, 87.2, 11.1),
    "circo": (89.7, 70.7, 3.0, 18.2, 8.1, 88.2, 14.4),
    "fdp": (96.0, 60.5, 3.0, 17.3, 8.1, 82.9, 4.4),
    "sfdp": (94.8, 85.1, 7.0, 25.5, 8.1, 84.0, 12.2),
    "set": (92.5, 52.7, 36.6, 54.6, 25.3, 69.5, 50.0),
    "list": (89.0, 53.2, 34.2, 55.5, 24.2, 65.8, 50.0),
    "matrix": (79.9, 52.7, 6.8, 34.5, 17.2, 60.4, 31.1),
}
TOKENS = {
    "dot": (8.4, 8.0, 346.0, 146.3, 410.2, 244.3, 40.0),
    "neato": (7.7, 8.0, 30.0, 130.1, 387.4, 280.0, 40.0),
    "circo": (8.2, 8.0, 30.0, 153.5, 421.3, 271.6, 40.0),
    "fdp": (8.1, 8.0, 30.0, 150.5, 389.2, 295.3, 74.0),
    "sfdp": (8.1, 7.0, 120.0, 168.7, 386.1, 302.9, 40.0),
    "set": (273.3, 480.6, 224.2, 566.0, 362.9, 370.1, 124.9),
    "list": (218.2, 359.7, 206.3, 518.9, 400.7, 410.8, 107.0),
    "matrix": (233.7, 417.1, 378.1, 591.8, 402.9, 407.3, 160.9),
}
TRFS = list(ACCURACY)
LONG_REPLY = 20  # A bare yes or no hardly varies in length, and does not grow with the graph.


@dataclass(frozen=True)
class World:
    """All strengths are in logits of accuracy."""

    name: str
    seed: int
    shape: str  # how a TRF's accuracy depends on size and density
    decline: float  # how much harder a large or dense graph is, for every TRF
    contrast: float  # how much the TRFs differ in that
    question_noise: float = 1.0  # shared by a question's TRFs
    pair_noise: float = 0.7  # a question's own liking for a TRF, which no router can foresee


WORLDS = (
    World("task only", 101, "lines", decline=0.0, contrast=0.0),
    World("gentle", 102, "lines", decline=0.5, contrast=0.3),
    World("steep", 103, "lines", decline=0.8, contrast=0.7),
    World("cliffs", 104, "cliffs", decline=0.5, contrast=1.0),
    World("niches", 105, "niches", decline=0.5, contrast=1.0, pair_noise=1.0),
)


@dataclass(frozen=True)
class Truth:
    """Each question's true accuracy and mean tokens: a row per question id, a column per TRF."""

    questions: dict[str, Question]
    accuracy: pd.DataFrame
    tokens: pd.DataFrame

    def probe(self, ids: Sequence[str], k: int, seed: int) -> Outcomes:
        """Simulate `k` replies to each of these questions in each TRF."""
        rng = np.random.default_rng([seed, k, len(ids)])
        accuracy, tokens = self.accuracy.loc[ids], self.tokens.loc[ids]
        shape = k / np.where(tokens > LONG_REPLY, 0.35, 0.05) ** 2
        return Outcomes(
            {id_: self.questions[id_] for id_ in ids},
            pd.DataFrame(k, accuracy.index, accuracy.columns),
            pd.DataFrame(rng.binomial(k, accuracy) / k, accuracy.index, accuracy.columns),
            tokens * rng.gamma(shape, 1 / shape),
        )


def simulate(world: World, questions: Sequence[Question]) -> Truth:
    by_id = {question.id: question for question in questions}
    accuracy, tokens = [], []
    for column, task in enumerate(PROBE_TASKS):
        own = {id_: question for id_, question in by_id.items() if question.task == task}
        shares, counts = _task(world, column, list(own.values()))
        accuracy.append(pd.DataFrame(shares, list(own), TRFS))
        tokens.append(pd.DataFrame(counts, list(own), TRFS))
    return Truth(by_id, pd.concat(accuracy), pd.concat(tokens))


def _task(world: World, column: int, questions: list[Question]) -> tuple[np.ndarray, np.ndarray]:
    laws, noise = (np.random.default_rng([world.seed, column, part]) for part in range(2))
    size = _standard([q.nodes for q in questions])
    density = _standard([len(q.edges) / (q.nodes * (q.nodes - 1)) for q in questions])
    hardness = world.question_noise * noise.normal(size=len(questions))
    accuracy, tokens = [], []
    for trf in TRFS:
        logit = -world.decline * (size + density / 2) - hardness
        logit += world.contrast * _liking(world.shape, size, density, laws)
        logit += world.pair_noise * noise.normal(size=len(questions))
        accuracy.append(_with_mean(logit, ACCURACY[trf][column] / 100))

        growth = world.decline * laws.uniform(0.2, 0.8) * (size + density / 2)
        wander = 0.1 * hardness + 0.2 * noise.normal(size=len(questions))
        length = np.exp((growth + wander) * (TOKENS[trf][column] > LONG_REPLY))
        tokens.append(length * TOKENS[trf][column] / length.mean())
    return np.transpose(accuracy), np.transpose(tokens)


def _liking(shape: str, size: np.ndarray, density: np.ndarray, rng: np.random.Generator):
    """One TRF's own response to size and density."""
    a, b = rng.normal(size=2)
    at_size, at_density = rng.uniform(-1.2, 1.2, size=2)
    if shape == "lines":
        return a * size + b * density
    if shape == "cliffs":
        return -2 * abs(a) * (size > at_size) - 2 * abs(b) * (density > at_density)
    niche = np.exp(-((size - at_size) ** 2 + (density - at_density) ** 2))
    return 2.5 * niche + 0.4 * a * size * density


def _with_mean(logit: np.ndarray, mean: float) -> np.ndarray:
    return expit(logit + brentq(lambda shift: expit(logit + shift).mean() - mean, -30, 30))


def _standard(values: list[float]) -> np.ndarray:
    return (np.array(values) - np.mean(values)) / np.std(values)
