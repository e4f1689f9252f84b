"""How every method did on every question, routing with hindsight included."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynamictrf.evaluation.bootstrap import MIN_GRAPHS
from dynamictrf.evaluation.methods import (
    CHANCE,
    HONEST_IDEAL,
    IDEAL,
    NEIGHBOURHOOD,
    NO_GRAPH,
    RECOMMENDED,
    Kind,
    Method,
    Route,
    label_of,
    router_name,
)
from dynamictrf.grading import answer_kind, chance, known_answer, reference_rules
from dynamictrf.gre import Outcomes, bill, gre
from dynamictrf.problems import problem_of
from dynamictrf.question import Question
from dynamictrf.routers.recommendation import Recommendation, plain_trf
from dynamictrf.routers.recommending import Routes, candidate_kinds, recommend
from dynamictrf.settings import Experiment
from dynamictrf.trfs.computed import DIRECT

MEASURES = (
    "correct",
    "tokens",
    "input_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cost_usd",
    "seconds",
)
_MANY_MISSING = 0.05
GUESS_TOKENS = 8.0  # A tagged yes or no.
COMMONEST = Method("commonest answer", "rule")
# What a method must beat: in each task, the better of chance and the commonest answer.
# It is a column of the measures, and no row of any table.
BEST_GUESS = "best guess"

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Evidence:
    """All that a report is made from.

    `answers` has a row per question, label and sample: the graded replies, with a chain of calls
    folded into its last, and the `cause` of each miss. A label, in the column `trf`, is a TRF or a
    baseline's own prompt.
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
    probe: Outcomes | None = None  # The replies that the routers learned from...
    probe_routes: Routes = field(default_factory=dict)  # ...and their choices for a sample.
    # How many own questions are shown their answer at other bounds, this selection's rows first.
    shown_curve: pd.DataFrame = field(default_factory=pd.DataFrame)

    @cached_property
    def questions(self) -> dict[str, Question]:
        """The questions of every set, by id."""
        return {q.id: q for group in self.sets.values() for q in group}

    @property
    def plain(self) -> str:
        return plain_trf(self.experiment.probe.trfs)

    @property
    def has_own_questions(self) -> bool:
        return any(q.is_own for group in self.sets.values() for q in group)

    @property
    def generated_share(self) -> float:
        """The share of the evaluated questions that were made from the graph."""
        flags = [q.is_generated for group in self.sets.values() for q in group]
        return sum(flags) / max(len(flags), 1)

    @property
    def many_missing(self) -> bool:
        return len(self.answers) < (1 - _MANY_MISSING) * sum(self.asked.values())

    @cached_property
    def billed(self) -> pd.DataFrame:
        """The answers, with the column `bill`."""
        rows = self.answers.astype(dict.fromkeys(MEASURES, float))
        written = rows["output_tokens"] + rows["reasoning_tokens"]
        return rows.assign(bill=bill(rows["input_tokens"], written, self.experiment.model))

    @cached_property
    def outcomes(self) -> Outcomes:
        """How each of the probe's TRFs did on the held-out questions."""
        return Outcomes.from_samples(self.questions, self.billed, self.experiment.probe.trfs)

    def routed_by(self, kind: str) -> Mapping[str, str]:
        """Return the choices of the version's router of this kind."""
        return next(r.choices for r in self.routes if r.method.name == router_name(kind))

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
        """The length of a guess. It is NaN in milliseconds, where it is not known."""
        return GUESS_TOKENS if self.counted == "tokens" else np.nan


@dataclass(frozen=True)
class ResultGrid:
    """Every method's results, and the recommendation that follows from them.

    `questions` has a row per question of each set. Each measure has the same rows and a column per
    method, and holds means over samples: NaN where the method has no reply.
    """

    questions: pd.DataFrame
    kinds: Mapping[str, Kind]
    measures: Mapping[str, pd.DataFrame]
    chance: Mapping[str, float]  # the accuracy of each task's best guess
    recommendation: Recommendation
    served: Mapping[str, str]  # the TRF that it sends for each question id

    def named(self, *kinds: Kind) -> list[str]:
        return [name for kind in kinds for name, its in self.kinds.items() if its == kind]


def build_result_grid(evidence: Evidence) -> ResultGrid:
    questions = [question for group in evidence.sets.values() for question in group]
    ids = [question.id for question in questions]
    described, names = _describe(evidence), [*MEASURES, "bill"]
    means = evidence.billed.groupby(["question_id", "trf"])[names].mean()

    def replies_in(labels: list[str]) -> pd.DataFrame:
        return means.reindex(pd.MultiIndex.from_arrays([ids, labels])).reset_index(drop=True)

    rows = {
        **{method: replies_in(read) for method, read in _labels(evidence, ids).items()},
        **_ideals(evidence, ids),
        **_without_a_model(questions, evidence.guess_length),
        COMMONEST: _commonest(described),
    }
    columns = {method.name: row for method, row in rows.items()}
    columns[BEST_GUESS] = _best_guess(described, rows[CHANCE], rows[COMMONEST])
    guesses = columns[BEST_GUESS]["correct"].groupby(described["task"]).mean()
    guess = {str(task): float(accuracy) for task, accuracy in guesses.items()}
    recommendation, served = _recommended(evidence, guess)
    columns[RECOMMENDED] = replies_in([served[id_] for id_ in ids])
    measures = {
        measure: pd.DataFrame({name: row.get(measure, np.nan) for name, row in columns.items()})
        for measure in names
    }
    kinds = {method.name: method.kind for method in rows}
    return ResultGrid(described, kinds, measures, guess, recommendation, served)


def _recommended(
    evidence: Evidence, guess: Mapping[str, float]
) -> tuple[Recommendation, dict[str, str]]:
    """Return the recommendation, and the TRF that it sends for each held-out question."""
    held_out, settings = evidence.outcomes, evidence.experiment.router
    routes = {
        kind: {**evidence.probe_routes.get(kind, {}), **evidence.routed_by(kind)}
        for kind in candidate_kinds(evidence.chosen, settings)
    }
    found = recommend(evidence.probe or held_out.subset([]), held_out, routes, settings, guess)
    return found, found.choices(list(held_out.questions.values()), routes)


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
    return known_answer(question) if question.is_own else question.answer


def _kind_of_answers(question: Question) -> str:
    if not question.is_own:
        return problem_of(question).answers
    return "few" if answer_kind(question) == "yes_no" else "one"


def _labels(evidence: Evidence, ids: list[str]) -> dict[Method, list[str]]:
    """Return the label whose replies each TRF, baseline and router reads for each question."""
    settings = evidence.experiment.evaluation
    # Where only the chosen TRFs were asked, a TRF's own mean would cover just its best questions.
    singles = evidence.experiment.probe.trfs
    if settings.mode != "all":
        singles = [trf for trf in singles if trf in (evidence.plain, DIRECT)]
    # A built-in task's graph is shown whole under either selection.
    unselected = [
        NEIGHBOURHOOD.name if evidence.questions[i].is_own else evidence.plain for i in ids
    ]
    return {
        **{Method(trf, "trf"): [trf] * len(ids) for trf in singles},
        **{Method(name, "baseline"): [label_of(name)] * len(ids) for name in settings.baselines},
        **({NEIGHBOURHOOD: unselected} if NEIGHBOURHOOD.name in evidence.asked else {}),
        **({NO_GRAPH: [NO_GRAPH.name] * len(ids)} if NO_GRAPH.name in evidence.asked else {}),
        **{route.method: [route.choices[id_] for id_ in ids] for route in evidence.routes},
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
        method: oracle(cube[..., 0], cube[..., 1], experiment.router.gre_alpha)
        for method, oracle in oracles.items()
    }


def _without_a_model(questions: Sequence[Question], length: float) -> dict[Method, pd.DataFrame]:
    """Score a blind guess and the rules. A guess gets no help from the learned selection."""
    blind = [chance(question.shown_in(NEIGHBOURHOOD.name)) for question in questions]
    guesses = pd.DataFrame({"correct": blind, "tokens": length})
    rules = pd.DataFrame([reference_rules(question) for question in questions], dtype=float)
    return {CHANCE: guesses} | {
        Method(str(name), "rule"): rules[name].to_frame("correct") for name in rules
    }


def _commonest(questions: pd.DataFrame) -> pd.DataFrame:
    """Score always giving a task's commonest answer, where it has enough graphs to have one."""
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
    """Score the paper's ideal routing, which picks and scores on the same samples."""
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
