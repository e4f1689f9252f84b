import json
from dataclasses import replace

import pytest

from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs

# Rows as the first release wrote them, each with its `graph_id`.
RELEASED = {
    '{"id": "d54f24213e55fef7", "task": "max_flow", "nodes": 3, "edges": [[0, 1, 2], [1, 2, 0.5]], '
    '"source": 0, "target": 2, "answer": "0.5", "difficulty": "easy"}': "18798c6442360ca6",
    '{"id": "b31dd5a1ecfebdaa", "task": "node_classification", "nodes": 2, "edges": [[0, 1]], '
    '"target": 0, "labels": [null, 1], "answer": "Class 1"}': "044f3af9c86c7870",
    '{"id": "ca9e99dd6cb3dcb3", "task": "cycle", "nodes": 2, "edges": [[0, 1]], "answer": "no", '
    '"directed": true, "family": "tree"}': "044f3af9c86c7870",
    '{"id": "668de9f4353eaa25", "task": "max_flow", "nodes": 2, "edges": [[0, 1]], '
    '"question": "Who eats?", "names": ["otter", "trout"], "relations": ["eats"], '
    '"attributes": [[["kind", "mammal"]], []], "about": [1], "answers": ["otter", "heron"], '
    '"match": "any", "cut": [1], "outside": ["heron"], "split_key": "k1"}': "a74bee1f9199ff45",
}
PAIR = SmallGraph(2, ((0, 1),))


@pytest.mark.parametrize(("line", "graph_id"), RELEASED.items(), ids=range(len(RELEASED)))
def test_a_released_row_keeps_its_ids_and_its_bytes(line, graph_id):
    question = Question.from_row(json.loads(line))
    assert (json.dumps(question.to_row()), question.graph_id) == (line, graph_id)
    assert {question} == {Question.from_row(json.loads(line))}


def test_an_own_question_takes_nothing_from_the_task_that_its_label_spells():
    assert Question("max_flow", PAIR, TaskInputs(0, 1)).directed
    own = Question("max_flow", PAIR, "How much?", KnownAnswer(("3",)))
    assert (own.directed, own.source, own.answer) == (False, None, None)
    labelled = replace(own, task="link_prediction")
    assert labelled.id == replace(labelled, known=KnownAnswer(("4",))).id


@pytest.mark.parametrize(("task", "ids"), [("connectivity", 1), ("link_prediction", 2)])
def test_an_answer_is_in_the_id_only_where_no_solver_gives_it(task, ids):
    question = Question(task, PAIR, TaskInputs(0, 1))
    assert len({question.with_answer(answer).id for answer in ("yes", "no")}) == ids
