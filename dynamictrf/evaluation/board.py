"""How every method did on every question. All the statistics are sums over this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dynamictrf.evaluation.baselines import label_of
from dynamictrf.evaluation.evidence import Evidence
from dynamictrf.evaluation.ideal import honest_ideal, ideal
from dynamictrf.evaluation.methods import CHANCE, HONEST_IDEAL, IDEAL, Kind, Method
from dynamictrf.problems.grading import chance, reference_rules
from dynamictrf.question import Question

MEASURES = ("correct", "tokens", "input_tokens", "output_tokens", "reasoning_tokens", "cost_usd")
GUESS_TOKENS = 8.0  # A tagged yes or no.


@dataclass(frozen=True)
class Board:
    """`questions` has a row per question of each set. Each measure has the same rows and a column
    per method, and holds means over samples: NaN where the method has no reply.
    """

    questions: pd.DataFrame
    kinds: Mapping[str, Kind]
    measures: Mapping[str, pd.DataFrame]

    def named(self, *kinds: Kind) -> list[str]:
        return [name for kind in kinds for name, its in self.kinds.items() if its == kind]


def build_board(evidence: Evidence) -> Board:
    questions = [question for group in evidence.sets.values() for question in group]
    ids = [question.id for question in questions]
    rows = {
        **_asked(evidence, ids),
        **_ideals(evidence, ids),
        **_without_a_model(questions),
    }
    measures = {
        measure: pd.DataFrame({m.name: row.get(measure, np.nan) for m, row in rows.items()})
        for measure in MEASURES
    }
    return Board(_describe(evidence), {method.name: method.kind for method in rows}, measures)


def _describe(evidence: Evidence) -> pd.DataFrame:
    probed = evidence.probed_tasks
    return pd.DataFrame(
        [
            (name, q.task, "in" if q.task in probed else "out", q.id, q.graph_id, q.nodes, q.answer)
            for name, group in evidence.sets.items()
            for q in group
        ],
        columns=["set", "task", "domain", "question_id", "graph", "nodes", "answer"],
    )


def _asked(evidence: Evidence, ids: list[str]) -> dict[Method, pd.DataFrame]:
    """Single TRFs, baselines and routers: each reads one label's replies to each question."""
    settings = evidence.experiment.evaluation
    # Where only the chosen TRFs were asked, a TRF's own mean would cover just its best questions.
    singles = evidence.experiment.probe.trfs if settings.mode == "all" else []
    labels = {
        **{Method(trf, "trf"): [trf] * len(ids) for trf in singles},
        **{Method(name, "baseline"): [label_of(name)] * len(ids) for name in settings.baselines},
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


def _without_a_model(questions: Sequence[Question]) -> dict[Method, pd.DataFrame]:
    guesses = pd.DataFrame({"correct": [chance(q) for q in questions], "tokens": GUESS_TOKENS})
    rules = pd.DataFrame([reference_rules(question) for question in questions], dtype=float)
    return {CHANCE: guesses} | {
        Method(str(name), "rule"): rules[name].to_frame("correct") for name in rules
    }
