"""How every method did on every question, routing with hindsight included."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynamictrf.evaluation.bootstrap import MIN_GRAPHS
from dynamictrf.evaluation.methods import (
    CHANCE,
    HONEST_IDEAL,
    IDEAL,
    NO_GRAPH,
    Kind,
    Method,
    Route,
    label_of,
)
from dynamictrf.grading import answer_kind, chance, reference_rules
from dynamictrf.gre import gre
from dynamictrf.problems import problem_of
from dynamictrf.question import Question
from dynamictrf.settings import Experiment

MEASURES = (
    "correct",
    "tokens",
    "input_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cost_usd",
    "seconds",
)
GUESS_TOKENS = 8.0  # A tagged yes or no.
COMMONEST = Method("commonest answer", "rule")
# What a method must beat: in each task, the better of chance and the commonest answer.
# It is a column of the measures, and no row of any table.
BEST_GUESS = "best guess"

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Evidence:
    """`answers` has a row per question, label and sample: the graded replies, with a chain of
    calls folded into its last. A label, in the column `trf`, is a TRF or a baseline's own prompt.
    """

    experiment: Experiment
    sets: Mapping[str, Sequence[Question]]
    answers: pd.DataFrame
    asked: Mapping[str, int]  # How many answers each label should have.
    routes: Sequence[Route]
    chosen: str  # The kind of router that training chose.
    probed_tasks: Collection[str]
    preferences: Mapping[str, pd.DataFrame]  # By experiment, this one first.
    curve: pd.DataFrame = field(default_factory=pd.DataFrame)
    facts: Mapping[str, str] = field(default_factory=dict)
    faults: Sequence[str] = ()  # Warnings that undermine the verdict.
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    plan: str = ""  # Where an adaptive probe stands.

    @property
    def queued(self) -> bool:
        """Whether a reply's seconds include its wait for the device."""
        return self.experiment.model.local and self.experiment.model.concurrency > 1

    @property
    def counted(self) -> str:
        """What the measure `tokens` holds."""
        return "milliseconds" if self.experiment.router.tokens == "seconds" else "tokens"

    @property
    def guess_length(self) -> float:
        """How long a model would take over a guess is not known."""
        return GUESS_TOKENS if self.counted == "tokens" else np.nan


@dataclass(frozen=True)
class ResultGrid:
    """`questions` has a row per question of each set. Each measure has the same rows and a column
    per method, and holds means over samples: NaN where the method has no reply.
    """

    questions: pd.DataFrame
    kinds: Mapping[str, Kind]
    measures: Mapping[str, pd.DataFrame]

    def named(self, *kinds: Kind) -> list[str]:
        return [name for kind in kinds for name, its in self.kinds.items() if its == kind]


def build_result_grid(evidence: Evidence) -> ResultGrid:
    questions = [question for group in evidence.sets.values() for question in group]
    ids = [question.id for question in questions]
    described = _describe(evidence)
    rows = {
        **_asked(evidence, ids),
        **_ideals(evidence, ids),
        **_without_a_model(questions, evidence.guess_length),
        COMMONEST: _commonest(described),
    }
    columns = {method.name: row for method, row in rows.items()}
    columns[BEST_GUESS] = _best_guess(described, rows[CHANCE], rows[COMMONEST])
    measures = {
        measure: pd.DataFrame({name: row.get(measure, np.nan) for name, row in columns.items()})
        for measure in MEASURES
    }
    return ResultGrid(described, {method.name: method.kind for method in rows}, measures)


def _describe(evidence: Evidence) -> pd.DataFrame:
    probed = evidence.probed_tasks
    return pd.DataFrame(
        [
            (
                name,
                q.task,
                "in" if q.task in probed else "out",
                q.id,
                q.graph_id,
                q.nodes,
                right_answer(q),
                q.family,
                _kind_of_answers(q),
            )
            for name, group in evidence.sets.items()
            for q in group
        ],
        columns=[
            "set",
            "task",
            "domain",
            "question_id",
            "graph",
            "nodes",
            "answer",
            "family",
            "answers",
        ],
    )


def right_answer(question: Question) -> str | None:
    return question.answer if question.text is None else problem_of(question).solve(question)


def _kind_of_answers(question: Question) -> str:
    if question.text is None:
        return problem_of(question).answers
    return "few" if answer_kind(question) == "yes_no" else "one"


def _asked(evidence: Evidence, ids: list[str]) -> dict[Method, pd.DataFrame]:
    """Single TRFs, baselines and routers: each reads one label's replies to each question."""
    settings = evidence.experiment.evaluation
    # Where only the chosen TRFs were asked, a TRF's own mean would cover just its best questions.
    singles = evidence.experiment.probe.trfs if settings.mode == "all" else []
    labels = {
        **{Method(trf, "trf"): [trf] * len(ids) for trf in singles},
        **{Method(name, "baseline"): [label_of(name)] * len(ids) for name in settings.baselines},
        **({NO_GRAPH: [NO_GRAPH.name] * len(ids)} if NO_GRAPH.name in evidence.asked else {}),
        **{route.method: [route.choices[id_] for id_ in ids] for route in evidence.routes},
    }
    answers = evidence.answers.astype(dict.fromkeys(MEASURES, float))
    means = answers.groupby(["question_id", "trf"])[list(MEASURES)].mean()
    return {
        method: means.reindex(pd.MultiIndex.from_arrays([ids, read])).reset_index(drop=True)
        for method, read in labels.items()
    }


def _ideals(evidence: Evidence, ids: list[str]) -> dict[Method, pd.DataFrame]:
    experiment = evidence.experiment
    trfs, k = experiment.probe.trfs, experiment.evaluation.k
    if experiment.evaluation.mode != "all":
        return {}
    cells = pd.MultiIndex.from_product([ids, trfs, range(k)])
    samples = evidence.answers.set_index(["question_id", "trf", "sample"])[["correct", "tokens"]]
    cube = samples.astype(float).reindex(cells).to_numpy().reshape(len(ids), len(trfs), k, 2)
    oracles = {IDEAL: ideal, HONEST_IDEAL: honest_ideal} if k > 1 else {IDEAL: ideal}
    return {
        method: oracle(cube[..., 0], cube[..., 1], experiment.router.alpha)
        for method, oracle in oracles.items()
    }


def _without_a_model(questions: Sequence[Question], length: float) -> dict[Method, pd.DataFrame]:
    guesses = pd.DataFrame({"correct": [chance(q) for q in questions], "tokens": length})
    rules = pd.DataFrame([reference_rules(question) for question in questions], dtype=float)
    return {CHANCE: guesses} | {
        Method(str(name), "rule"): rules[name].to_frame("correct") for name in rules
    }


def _commonest(questions: pd.DataFrame) -> pd.DataFrame:
    """Always giving a task's commonest answer. Among a few graphs that would be mere hindsight."""
    correct = pd.Series(np.nan, questions.index)
    for _, rows in questions.groupby(["set", "task"]):
        if (rows["answers"] != "several").all() and rows["graph"].nunique() >= MIN_GRAPHS:
            correct[rows.index] = (rows["answer"] == rows["answer"].mode()[0]).astype(float)
    return correct.to_frame("correct")


def _best_guess(
    questions: pd.DataFrame, blind: pd.DataFrame, commonest: pd.DataFrame
) -> pd.DataFrame:
    tasks = [questions["set"], questions["task"]]
    lead = (commonest["correct"] - blind["correct"]).groupby(tasks).transform("mean")
    return blind.assign(correct=blind["correct"].mask(lead > 1e-9, commonest["correct"]))


def ideal(correct: Array, tokens: Array, alpha: float) -> pd.DataFrame:
    """The paper's: pick and score on the same samples, luck included."""
    every = np.ones(correct.shape[2], dtype=bool)
    return _pick_then_score(correct, tokens, alpha, picking=every, scoring=every)


def honest_ideal(correct: Array, tokens: Array, alpha: float) -> pd.DataFrame:
    """Score each sample on the TRF that the other samples pick."""
    folds = [
        _pick_then_score(correct, tokens, alpha, picking=~held_out, scoring=held_out)
        for held_out in np.eye(correct.shape[2], dtype=bool)
    ]
    return pd.DataFrame(np.mean(folds, axis=0), columns=folds[0].columns)


def _pick_then_score(
    correct: Array,
    tokens: Array,
    alpha: float,
    *,
    picking: NDArray[np.bool_],
    scoring: NDArray[np.bool_],
) -> pd.DataFrame:
    """Take the highest GRE, then the briefest, and share any tie that is left.

    A question that lacks a reply scores NaN.
    """
    length = tokens[..., picking].mean(axis=2)
    score = gre(correct[..., picking].mean(axis=2), length, alpha)
    best = np.isclose(score, score.max(axis=1, keepdims=True))
    length = np.where(best, length, np.inf)
    picked = best & (length == length.min(axis=1, keepdims=True))
    shares = picked / np.maximum(picked.sum(axis=1, keepdims=True), 1)
    shares[np.isnan(correct).any(axis=(1, 2))] = np.nan
    return pd.DataFrame(
        {
            "correct": (shares * correct[..., scoring].mean(axis=2)).sum(axis=1),
            "tokens": (shares * tokens[..., scoring].mean(axis=2)).sum(axis=1),
        }
    )
