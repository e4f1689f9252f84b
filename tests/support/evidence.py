"""Made-up evaluation results with a known truth, for testing the statistics and the report."""

import numpy as np
import pandas as pd

from dynamictrf.evaluation.causes import MODEL
from dynamictrf.evaluation.methods import Method, Route, label_of
from dynamictrf.evaluation.result_grid import Evidence
from dynamictrf.gre import Outcomes
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.question import Question
from dynamictrf.settings import Experiment


def questions(task, graphs, per_graph=1):
    """Distinct small graphs, each of whose edges is a bit of its number."""
    made = []
    for number in range(1, graphs + 1):
        nodes = 16 + number % 9
        edges = tuple((0, bit + 1) for bit in range(15) if number >> bit & 1)
        for target in range(1, per_graph + 1):
            fields = {"source": 0, "target": target, "answer": ("no", "yes")[number % 2]}
            if task in ("shortest_path", "max_flow"):
                edges = tuple((u, v, 1) for u, v, *_ in edges)
                answer = "1" if task == "max_flow" else f"0->{edges[0][1]}"
                fields |= {"target": edges[0][1], "answer": answer}
            if task == "matching":
                fields = {"hosts": 1, "answer": "1"}
            if task == "node_classification":
                fields |= {"labels": (0, *[None] * (nodes - 2), 1), "answer": f"Class {number % 2}"}
            made.append(Question.from_row({"task": task, "nodes": nodes, "edges": edges} | fields))
    return made


def answers(asked, truths, k, rng=None):
    """`truths` gives each label's accuracy and tokens, as numbers or as one for each question."""
    rng = rng or np.random.default_rng(0)
    frames = [
        pd.DataFrame(
            {
                "question_id": [question.id for question in asked],
                "trf": label,
                "sample": sample,
                "correct": rng.random(len(asked)) < accuracy,
                "tokens": tokens,
            }
        )
        for label, (accuracy, tokens) in truths.items()
        for sample in range(k)
    ]
    rows = pd.concat(frames, ignore_index=True)
    usage = {"input_tokens": 100, "output_tokens": rows["tokens"], "reasoning_tokens": 0}
    truth = rows["question_id"].map({question.id: question.answer for question in asked})
    said = truth.where(rows["correct"], truth.map({"yes": "no", "no": "yes"}).fillna("0"))
    read = {"parsed": True, "tagged": True, "said": said, "finish": "stop"}
    read |= {"computed": False, "calls": 1}
    read["outcome"] = rows["correct"].map({True: "right", False: "wrong"})
    read["cause"] = rows["correct"].map({True: "", False: MODEL})
    return rows.assign(
        **usage, **read, cost_usd=(25 + rows["tokens"]) / 1e5, seconds=0.5 + rows["tokens"] / 50
    )


def route(name, asked, choice, kind="router", alpha=None):
    """`choice` is a TRF, or a function of the question."""
    choices = {q.id: choice(q) if callable(choice) else choice for q in asked}
    return Route(Method(name, kind), choices, alpha)


def evidence(sets, rows, routes, *, chosen="outcome", name="acme", baselines=(), router=(), **more):
    asked = {q.id: q for group in sets.values() for q in group}
    labels = list(rows["trf"].unique())
    trfs = [label for label in labels if label == "set" or label not in map(label_of, baselines)]
    k = int(rows["sample"].max()) + 1
    experiment = Experiment(
        name=name,
        model={"provider": "openai", "name": "made-up"},
        probe={"trfs": trfs},
        router=dict(router),
        evaluation={"k": k, "baselines": list(baselines)},
    )
    probed = {id_: q for id_, q in asked.items() if q.task in PROBE_TASKS}
    preferences = Outcomes.from_samples(probed, rows, trfs).complete().preferences(0.5)
    return Evidence(
        experiment,
        sets,
        rows,
        dict.fromkeys(labels, len(asked) * k),
        routes,
        chosen,
        PROBE_TASKS,
        {name: preferences} | more.pop("other_preferences", {}),
        **more,
    )
