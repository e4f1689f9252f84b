import asyncio

import pandas as pd
import pytest

from dynamictrf.engine.client import buy_directly
from dynamictrf.errors import UserError
from dynamictrf.gita import building
from dynamictrf.gita.dataset import split_of
from dynamictrf.gita.evaluation import mean_accuracy, paper_tables, plan_model_tests
from dynamictrf.gita.settings import SampleChoice
from dynamictrf.question import KnownAnswer, Question, SmallGraph
from dynamictrf.settings import Experiment
from tests.support.gitqa import built, few_questions


def take(dataset, model, store, **scope):
    experiment = Experiment(name="m", store=str(store), model=model)
    (model_test,) = plan_model_tests(dataset, [experiment], SampleChoice(**scope))
    model_test.store_pictures()
    asyncio.run(buy_directly(model_test.workspace, model_test.requests))
    return model_test.scores()


def held_out(task, count):
    return [q for q in few_questions(30, [task]) if split_of(q) == "test"][:count]


def test_the_four_tables_find_the_one_style_that_a_model_can_read(provider, tmp_path):
    questions = [*held_out("matching", 1), *held_out("max_flow", 1)]
    dataset = built(tmp_path / "aug", questions, "aug")
    samples = dataset.samples()
    readable = {
        (dataset.folder / dataset.picture_file(sample)).read_bytes(): sample.answer
        for sample in samples
        if sample.style.layout == "neato"
    }
    provider.responder = lambda call: readable.get(call.png, "<answer>999</answer>")
    model = provider.settings(temperature=0.7)

    scores = take(dataset, model, tmp_path / "store")
    tables = paper_tables(scores)

    modality, difficulty, subset, style = (table.to_numpy().tolist() for table in tables.values())
    # Matching's base style is neato, and the others' is dot.
    assert [row[1:5] for row in modality[:3]] == [
        ["text", "0.0", "0.0", "0.0"],
        ["vision", "100.0", "0.0", "50.0"],
        ["both", "100.0", "0.0", "50.0"],
    ]
    assert difficulty[0] == ["matching", questions[0].difficulty, "0.0", "100.0", "100.0"]
    assert ["m", "vision", "-", "layout", "16.7", "16.7", "16.7", ""] in subset
    assert {row[1]: row[2] for row in style if row[0] in ("layout", "shape")} == {
        **dict.fromkeys(["dot", "circo", "fdp", "sfdp", "twopi"], "0.0"),
        **dict.fromkeys(["ellipse", "circle", "box"], "50.0"),
        "neato": "100.0",
    }
    assert len(provider.calls) == 2 * (1 + 14 + 14)
    assert {call.body["temperature"] for call in provider.calls} == {0}

    partial = paper_tables(scores[(scores["task"] == "matching") | (scores["modality"] != "both")])
    modality, difficulty, _, style = (table.to_numpy().tolist() for table in partial.values())
    assert modality[2][1:5] == ["both", "100.0", "-", "-"]
    assert difficulty[1][-1] == style[0][-1] == "-"

    provider.reset()
    base = take(dataset, model, tmp_path / "store", subset="base", modalities=["vision"])
    assert (len(base), provider.calls) == (2, [])
    assert len(paper_tables(base)) == 2


def test_a_duplicate_question_is_asked_once_and_counted_twice(provider, tmp_path):
    questions = held_out("cycle", 2)
    dataset = building.start([*questions, questions[0]], tmp_path / "data", "base")
    scores = take(dataset, provider.settings(), tmp_path / "store", modalities=["text"])
    assert (len(provider.calls), len(scores)) == (2, 3)
    assert "temperature" not in provider.calls[0].body


def test_a_text_model_is_asked_only_the_texts(dataset, tiny, tmp_path):
    model = {"provider": "local", "name": tiny("llama"), "max_tokens": 2}
    scores = take(dataset, model, tmp_path, per_task=1)
    assert scores["modality"].tolist() == ["text", "text"]
    with pytest.raises(UserError, match="--modality text"):
        take(dataset, model, tmp_path, modalities=["both"])


def test_a_dataset_with_nothing_held_out_says_so(provider, tmp_path):
    paths = (
        Question("cycle", SmallGraph(nodes, ((0, 1),)), known=KnownAnswer.of("no"))
        for nodes in range(3, 20)
    )
    dataset = building.start([q for q in paths if split_of(q) == "train"], tmp_path / "d", "base")
    with pytest.raises(UserError, match="no test samples"):
        take(dataset, provider.settings(), tmp_path / "store")


def test_a_perfect_score_on_few_graphs_leaves_doubt():
    rows = pd.DataFrame(
        {"task": "cycle", "graph_id": list("abcdefghijklmnopqrst"), "correct": True}
    )
    assert mean_accuracy(rows) == pytest.approx((1, 0.832, 1), abs=0.001)
