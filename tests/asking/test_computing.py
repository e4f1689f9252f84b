"""Counts, lists and extremes of a graph that is too large to show, before any version exists."""

import asyncio
import json

import networkx as nx
import pytest

from dynamictrf import ask, ask_async, ask_many, routed_messages
from dynamictrf.errors import CapError, UserError
from tests.support.estate import MOST_CALLED, Estate, asks_for_a_query, query
from tests.support.study import PRICES

COUNT, LIST = "How many services does Team 20 own?", "Which services does Team 20 own?"
BACKWARDS = query(["Team 20"], "~owns", "count")


@pytest.fixture
def estate(study, shared_selectors):
    return Estate(study.set(model=PRICES), teams=24)


def test_a_count_a_list_and_an_extreme_are_computed_on_the_whole_graph(estate, provider):
    count, listed, most = (estate.ask(question) for question in (COUNT, LIST, MOST_CALLED))

    owned = {edge for edge in estate.triples if edge[0] == "Team 20"}
    assert (count.answer, count.trf, count.complete, count.model_calls) == ("32", "query", True, 1)
    assert count.query == json.loads(query(["Team 20"], "owns", "count"))
    assert set(count.support) == owned
    assert set(listed.answer.split("; ")) == {service for *_, service in owned}
    assert (most.answer, len(most.support)) == ("Service 7", 52)
    assert len(provider.calls) == 3 and not count.notes
    assert estate.ask(COUNT).cached and len(provider.calls) == 3


def test_a_question_whose_edges_fit_is_read(estate):
    answer = estate.ask("Who owns Service 3?")

    assert (answer.answer, answer.trf, answer.query) == ("Team 0", "triples", None)


def test_the_command_shows_the_query_and_its_edges(estate, cli):
    out = cli("ask", estate.graph, COUNT, "--experiment", estate.study.file).out

    assert out.startswith('Answer:   32\nQuery:    {"start": ["Team 20"]')
    assert out.count("Team 20 | owns | Service") == 10 and "Partial" not in out


def test_a_failed_query_gets_one_more_try_with_the_cause(estate, provider):
    estate.first_tries = BACKWARDS
    answer = asyncio.run(ask_async(estate.graph, COUNT, estate.study.file))

    assert (answer.answer, answer.model_calls, answer.output_tokens) == ("32", 2, 60)
    assert 'Step 1 finds nothing. Its nodes have "owns".' in provider.calls[1].text
    assert answer.cost_usd == pytest.approx(provider.spent(2.0, 10.0))


def test_after_two_failures_the_part_is_read_and_said_to_be_partial(estate, provider, cli):
    estate.first_tries = estate.second_tries = "__import__('os').system('true')"
    answer = estate.ask(COUNT)

    assert (answer.answer, answer.complete, answer.query) == ("10", False, None)
    assert list(map(asks_for_a_query, provider.calls)) == [True, True, False]
    assert (answer.model_calls, answer.output_tokens) == (3, 65)
    assert "The answer is partial" in " ".join(answer.notes)
    assert "\nPartial: " in cli("ask", estate.graph, COUNT, "--experiment", estate.study.file).out


def test_a_model_that_says_no_query_can_answer_is_not_asked_for_another(estate, provider):
    estate.first_tries = query([], "owns", "none")

    assert estate.ask(COUNT).model_calls == 2
    assert list(map(asks_for_a_query, provider.calls)) == [True, False]


def test_the_second_try_is_capped(estate, provider):
    estate.first_tries = BACKWARDS
    estate.study.set(model={"max_calls": 1})
    with pytest.raises(CapError):
        estate.ask(COUNT)
    assert len(provider.calls) == 1

    estate.study.set(model={"max_calls": 2})
    assert estate.ask(COUNT).answer == "32" and len(provider.calls) == 2


def test_many_questions_each_take_the_calls_that_they_need(estate):
    estate.first_tries = BACKWARDS
    rows = [{"question": COUNT, "answer": 32}, "Who owns Service 3?", {"question": LIST}]
    answers = ask_many(estate.graph, rows, estate.study.file)

    assert [(a.trf, a.model_calls) for a in answers] == [("query", 2), ("triples", 1), ("query", 2)]
    assert answers[0].verified


@pytest.mark.parametrize("select", ["learned", "neighbourhood"])
def test_a_cut_count_or_list_is_partial_and_not_the_models_mistake(estate, select):
    estate.study.set(probe={"trfs": ["triples"]}).questions(select=select)
    owned = [service for team, _, service in estate.triples if team == "Team 20"]
    rows = [{"question": COUNT, "answer": 32}, {"question": LIST, "answer": owned}]

    for answer in ask_many(estate.graph, rows, estate.study.file):
        assert (answer.trf, answer.complete, answer.correct) == ("triples", False, None)
        assert "lacks edges" in answer.reason and answer.right_answer


def test_a_wrong_query_is_called_wrong(estate):
    steps = [{"follow": "owns"}, {"where": "name", "is": "=", "value": "Service 0"}]
    estate.first_tries = json.dumps({"start": ["Team 20"], "steps": steps, "result": "count"})
    [answer] = ask_many(estate.graph, [{"question": COUNT, "answer": 32}], estate.study.file)

    assert (answer.answer, answer.correct, answer.reason) == ("0", False, "the answer is 32")


def test_with_no_experiment_a_dry_run_shows_the_request_for_a_query(estate):
    answer = ask(estate.graph, MOST_CALLED, dry_run=True, names=True)

    assert answer.trf == "query" and answer.prompt.endswith("Nodes: none\nQuery:")


def test_a_name_that_is_also_a_word_does_not_hide_an_extreme(estate):
    estate.triples.append(("Team 1", "owns", "Most"))
    estate.save()

    assert estate.ask(MOST_CALLED, dry_run=True).trf == "query"
    assert estate.ask("Who owns Most?", dry_run=True).trf == "triples"


def test_your_own_client_gets_one_prompt_to_read_and_is_told_that_it_is_partial(estate):
    messages = routed_messages(estate.graph, COUNT, estate.study.file)

    assert (messages.route.trf, messages.read("<answer>10</answer>").complete) == ("triples", False)


@pytest.mark.parametrize("trf", [None, "query"])
def test_no_query_is_asked_for_where_names_may_not_be_sent(estate, provider, trf):
    estate.study.set(model={"send_names": False})
    with pytest.raises(UserError, match="--names"):
        estate.ask(COUNT, trf=trf)
    assert not provider.calls


def test_the_schema_has_only_the_attributes_that_were_asked_for(study):
    graph = nx.DiGraph([("Ann", "Bob", {"relation": "leads"})])
    nx.set_node_attributes(graph, {"Ann": {"salary": "91000", "desk": "D4"}})
    flags = {"names": True, "trf": "query", "dry_run": True}

    prompt = ask(graph, "Who leads Bob?", study.file, attribute="desk", **flags).prompt
    assert '"D4"' in prompt and "salary" not in prompt and "91000" not in prompt


@pytest.mark.parametrize("dialect", ["openai", "anthropic", "gemini"])
def test_a_query_is_held_to_its_schema_where_the_model_takes_one(estate, provider, dialect):
    estate.study.speak(dialect, structured=True)

    assert estate.ask(COUNT).answer == "32"
    assert provider.calls[0].schema["required"] == ["start", "steps", "result", "by"]


def test_direct_by_hand_answers_with_no_model_or_leaves_it_to_the_next_route(estate, provider):
    sure = estate.ask("Who owns Service 3?", trf="direct")
    assert (sure.answer, sure.model_calls, sure.cost_usd, sure.reply) == ("Team 0", 0, 0, None)
    assert sure.support == (("Team 0", "owns", "Service 3"),) and not provider.calls

    unsure = estate.ask(COUNT, trf="direct")
    assert (unsure.answer, unsure.trf) == ("32", "query") and "declined" in unsure.why


def test_direct_alone_is_refused(estate):
    with pytest.raises(UserError, match="needs another route"):
        _ = estate.study.set(probe={"trfs": ["direct"]}).experiment


def test_a_query_that_counts_an_edge_which_has_ended_leaves_it_to_the_model(study, graph_file):
    graph = graph_file("head,relation,tail,until\nA,owns,x,\nA,owns,y,2020-01-01\nB,owns,z,\n")

    def count(team):
        study.provider.responder = lambda call: (
            query([team], "owns", "count") if asks_for_a_query(call) else "<answer>1</answer>"
        )
        answer = ask(graph, f"How many things does {team} own?", study.file, trf="query")
        return answer.answer, answer.model_calls

    assert [count("A"), count("B")] == [("1", 2), ("1", 1)]
