"""A question about chains of any length is shown all of them, or is told to be incomplete."""

import json

import pytest

from dynamictrf import ask, context


def calls(length):
    """Return a chain of calls from Svc 0, among a hundred edges that have nothing to do with it."""
    chain = [(f"Svc {n}", "calls", f"Svc {n + 1}") for n in range(length)]
    return chain + [(f"Team {n}", "owns", f"Repo {n}") for n in range(100)]


QUESTIONS = [
    "What does Svc 0 call, directly or indirectly?",
    "Which services does Svc 0 transitively call?",
    "List all ancestors of Svc 9.",
]


@pytest.mark.parametrize("question", QUESTIONS)
def test_chains_that_fit_are_shown_to_their_ends(question):
    found = context(calls(9), question)
    assert found.complete and set(found.triples) == set(calls(9)[:9])


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize(
    ("length", "flags"), [(200, {}), (9, {"hops": 2}), (9, {"select": "neighbourhood"})]
)
def test_chains_that_go_on_past_the_part_make_it_incomplete(question, length, flags):
    assert not context(calls(length), question, **flags).complete
    assert not ask(calls(length), question, names=True, dry_run=True, **flags).complete


def test_a_question_of_one_step_needs_no_chain_whatever_its_node_is_called():
    graph = [("The Descendants", "calls", "Svc 0"), *calls(200)]
    assert context(graph, "What does The Descendants call?").complete
    assert context(graph, "What is directly downstream of Svc 0?").complete
    assert context(calls(2), QUESTIONS[0], select="neighbourhood").complete


@pytest.mark.parametrize(("length", "complete"), [(1, True), (9, False)])
def test_a_query_of_fewer_steps_than_the_chains_is_incomplete(answered, length, complete):
    query = json.dumps({"start": ["Svc 0"], "steps": [{"follow": "calls"}], "result": "list"})
    answer = answered(calls(length), QUESTIONS[0], query, trf="query")
    assert (answer.answer, answer.complete) == ("Svc 1", complete)


def test_a_count_along_chains_is_not_left_to_a_query(answered):
    answer = answered(calls(200), "How many services does Svc 0 call indirectly?", "79")
    assert (answer.query, answer.model_calls, answer.complete) == (None, 1, False)
