import json

import pytest

from dynamictrf.graph.graph import Graph
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.selection.labels import Example
from dynamictrf.graph.selection.solving import solving_query
from dynamictrf.graph.written_queries import written
from dynamictrf.question import Question, SmallGraph
from dynamictrf.trfs.querying import Computed, Failed, Querying, Solved
from tests.support.fleet import FLEET, fleet_examples

INDEX = GraphIndex(Graph.from_triples(FLEET))
BUILT = {"start": ["Yard 1"], "steps": [{"follow": "~p1"}], "result": "count"}
ON_LINE_1 = {"and": {"start": ["Line 1"], "steps": [{"follow": "~p2"}]}}
IN_PORT_2 = {"where": "p3", "is": "=", "value": "Port 2"}


def query(*steps, **changes):
    return json.dumps(BUILT | {"steps": [*BUILT["steps"], *steps]} | changes)


def asked(text, key=None):
    return Question("own", SmallGraph(0, ()), text, split_key=key)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (query(), "5"),
        (f"Here it is:\n```json\n{query(ON_LINE_1, result='list')}\n```\nDone.", "Ship 1"),
        (f"<think>{query(ON_LINE_1)}</think>{query()}", "5"),
        (f"At first {query(ON_LINE_1)}, but rather {query()}", "5"),
        (f"{query()}\n\nQuestion: And on Line 1?\nQuery: {query(ON_LINE_1)}", "5"),
        (query(ON_LINE_1, result="exists"), "yes"),
        (query(ON_LINE_1, IN_PORT_2, result="exists"), "no"),
        (query(ON_LINE_1, IN_PORT_2), "0"),
    ],
)
def test_the_query_in_a_reply_is_run(reply, answer):
    assert Querying(INDEX).outcome(reply).answer == (answer,)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("<answer>5</answer>", "malformed"),
        ("", "malformed"),
        ("__import__('os').system('true')", "malformed"),
        ('{"start": ' * 5000, "malformed"),
        (query(ON_LINE_1)[:-22], "malformed"),  # The inner query is whole, and is not the query.
        (query(steps=[{"follow": "p1"}]), 'Step 1 finds nothing. Its nodes have "~p1".'),
        (query(steps=[{"follow": "insured"}]), "Did you mean 'insured_by'?"),
        (query(start=["Yard 99"]), "no node 'Yard 99'"),
        (query(ON_LINE_1, IN_PORT_2, result="list"), "Step 3 keeps no node"),
        (query(steps=[], result="list"), "no steps"),
        (query(start=["Yard 2"]), "none of the question's nodes"),
    ],
    ids=lambda value: value[:20],
)
def test_a_failed_query_gets_one_more_try_with_the_cause(reply, cause):
    writing = Querying(INDEX, structured=True).writing(asked("How many ships did Yard 1 build?"))
    first, second = writing.first, writing.after([reply])
    assert second.text.startswith(first.text)
    assert cause in second.text.removeprefix(first.text)
    assert len(second.text) < len(first.text) + 2200
    assert second.schema == first.schema
    assert isinstance(writing.after([reply, query()]), Computed)
    assert isinstance(writing.after([reply, reply]), Failed)


def test_a_model_that_says_no_query_fits_is_not_asked_again():
    assert Querying(INDEX).writing(asked("Why?")).after([query(result="none")]).final


def test_a_query_may_not_start_from_a_node_that_only_the_prompts_own_words_name():
    rows = [("Ship 1", "p1", "Yard 1"), ("Ship 2", "p1", "Query")]
    writing = Querying(GraphIndex(Graph.from_triples(rows))).writing(asked("Is Yard 1 busy?"))
    assert "none of the question's nodes" in writing.after([query(start=["Query"])]).text


def test_the_prompt_does_not_grow_with_the_graph():
    def size(relations, nodes):
        rows = [(f"n{n:05}", f"r{r:04}", "Hub") for r in range(relations) for n in range(nodes)]
        querying = Querying(GraphIndex(Graph.from_triples(rows)), structured=True)
        prompt = querying.writing(asked("What leads to Hub?")).first
        return len(prompt.text), len(prompt.schema)

    assert size(50, 3) == size(400, 40)


def test_a_question_is_never_shown_its_own_solution_or_a_rewording_of_it():
    examples = [*fleet_examples([3]), Example("How many ships did Yard 2 build?", ("5",))]
    queries = [written(INDEX, solving_query(INDEX, example)) for example in examples]
    assert [found["result"] for found in queries] == ["list", "list", "list", "count"]
    solved = [
        Solved(example.text, [], found, f"k{n}")
        for n, (example, found) in enumerate(zip(examples, queries, strict=True))
    ]

    def shown(question):
        before = Querying(INDEX, solved).writing(question).first.text.rpartition("Question:")[0]
        return [example.text in before for example in examples]

    assert shown(asked("Who built Ship 9?")) == [True] * 4
    assert shown(asked("Which yard made ship 3?")) == [False, False, False, True]
    assert shown(asked("How large is the second yard's output?", "k3")) == [True] * 3 + [False]


def test_the_examples_in_the_prompt_follow_its_json_schema():
    jsonschema = pytest.importorskip("jsonschema")
    solved = [
        Solved(e.text, [], written(INDEX, solving_query(INDEX, e))) for e in fleet_examples([3])
    ]
    prompt = Querying(INDEX, solved, structured=True).writing(asked("Who built Ship 9?")).first
    ours = prompt.text.partition("Now the graph")[2].split("Query: ")[1:]
    assert len(ours) == 3
    for block in ours:
        jsonschema.validate(json.loads(block.partition("\n")[0]), json.loads(prompt.schema))
