"""Score SmolVLM-256M before and after `benchmarks.gita_finetune`, beside rules that need no model.

    python -m benchmarks.gita_scores WORK_DIR [text] [vision] [both]

This is `dynamictrf gitqa evaluate` with more rows, and with an interval for each task.
"""

import argparse
import asyncio
import os
from collections import defaultdict
from pathlib import Path

import pandas as pd

from benchmarks.gita_finetune import GRAPHS, dataset_folder
from benchmarks.gita_questions import small_questions
from dynamictrf.engine.client import buy_directly
from dynamictrf.evaluation.table import interval, percent
from dynamictrf.gita.dataset import Dataset, split_of
from dynamictrf.gita.evaluation import mean_accuracy, plan_model_tests
from dynamictrf.gita.plan import read_record
from dynamictrf.gita.settings import SampleChoice
from dynamictrf.settings import Experiment

MODEL = {"provider": "local", "name": "HuggingFaceTB/SmolVLM-256M-Instruct", "max_tokens": 16}


def model_scores(work, dataset, modality, adapter):
    experiment = Experiment(
        name=modality if adapter else "untuned",
        store=str(work / "store"),
        model=MODEL | {"adapter": adapter and str(adapter), "concurrency": 32},
    )
    (model_test,) = plan_model_tests(dataset, [experiment], SampleChoice(modalities=[modality]))
    model_test.store_pictures()
    asyncio.run(buy_directly(model_test.workspace, model_test.requests, "gitqa"))
    return model_test.scores()


def counts(question):
    return question.task, question.nodes, len(question.edges)


def counts_and_bare_ends(question):
    linked = {node for edge in question.edges for node in edge}
    return *counts(question), {question.source, question.target} <= linked


def rule_scores(dataset, feature):
    """The commoner answer among training questions with the same `feature`."""
    lead = defaultdict(int)
    for question in small_questions(max(GRAPHS.values())):
        if split_of(question) == "train":
            lead[feature(question)] += 1 if question.answer == "yes" else -1
    return pd.DataFrame(
        {
            "task": question.task,
            "graph_id": question.graph_id,
            "correct": (lead[feature(question)] > 0) == (question.answer == "yes"),
        }
        for question in dataset.questions
        if split_of(question) == "test"
    )


def show(name, scores, note=""):
    parts = [scores[scores["task"] == task] for task in ("cycle", "connectivity")]
    means = [mean_accuracy(rows) for rows in (*parts, scores)]
    cells = [f"{percent(mean.value)} ({interval(mean, '.0f', 100)})" for mean in means]
    print("|", " | ".join([name, *cells, note]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("modalities", nargs="*", default=list(GRAPHS))
    arguments = parser.parse_args()
    work = arguments.work
    os.environ.setdefault("DYNAMICTRF_FEATURES", str(work / "features"))
    dataset = Dataset.open(dataset_folder(work, min(GRAPHS.values())))

    print("| | cycle | connectivity | mean | |\n| --- | --: | --: | --: | --- |")
    by_counts = rule_scores(dataset, counts)
    show("node and edge counts", by_counts, str(by_counts["task"].value_counts().to_dict()))
    show("the same, and whether an end has no edge", rule_scores(dataset, counts_and_bare_ends))
    for modality in arguments.modalities:
        before = model_scores(work, dataset, modality, None)
        show(f"{modality}, before", before, f"{percent(1 - before['parsed'].mean())}% unreadable")
        log = read_record(work / modality)["log"]
        cost = f"{len(log)} steps, {sum(step['cpu_s'] for step in log) / 60:.0f} core-minutes"
        show(f"{modality}, after", model_scores(work, dataset, modality, work / modality), cost)


if __name__ == "__main__":
    main()
