import subprocess
import sys

import networkx as nx
import pytest

from dynamictrf import UserError, ask
from dynamictrf.stages import versions
from tests.support.skilled import answer_with, train

CONNECTED = "Is Depot connected to Store 7?"


def trained(study, kind, accuracy=1):
    """A version for a model that is briefer about a list than a set, and wrong on a set."""
    study.set(router={"kind": kind}, probe={"k": 1}).questions(per_task=20, tasks=["connectivity"])
    train(answer_with(study, set=(0.2, 100), list=(accuracy, 5)))
    return study


def test_with_no_router_the_papers_preference_is_used_and_named(dry_run, roads):
    route = dry_run(roads, CONNECTED)
    assert (route["task"], route["trf"], route["answer"]) == ("connectivity", "fdp", None)
    assert "no trained router" in route["why"] and "paper" in route["why"]


def test_a_dry_run_keeps_to_the_experiments_trfs_and_leaves_no_trace(dry_run, study, roads):
    study.set(probe={"trfs": ["matrix", "sfdp:box:bold:2"]}, model={"api_key_env": "UNSET_KEY"})
    assert dry_run(roads, CONNECTED, "--experiment", study.file)["trf"] == "sfdp:box:bold:2"
    assert study.provider.calls == [] and not (study.file.parent / "store").exists()


def test_a_trained_router_chooses_predicts_and_warns(cli, study, roads):
    trained(study, "outcome", accuracy=0.5)
    ran = cli("ask", roads, CONNECTED, "--experiment", study.file, "--dry-run")
    assert "TRF:      list. The probe of version 1 recommends it" in ran.out
    expected = ask(roads, CONNECTED, study.file, dry_run=True, directed=False).predicted_accuracy
    assert expected == pytest.approx(0.5, abs=0.1)
    assert "no better than chance on connectivity: 50% right" in ran.err

    far = ask(nx.path_graph(200), "Is 0 connected to 9?", study.file, dry_run=True)
    assert "far outside the router's training" in " ".join(far.notes)
    assert ask(roads, "Is it planar?", study.file, dry_run=True).trf == "set"
    assert ask(roads, CONNECTED, study.set(probe={"trfs": ["set"]}).file, dry_run=True).trf == "set"


def test_gemini_answers_through_the_papers_preference_and_a_trained_router(cli, study, roads):
    study.speak("gemini").set(probe={"trfs": ["set", "list", "neato"]})
    study.provider.responder = lambda call: "<answer>yes</answer>"
    untrained = ask(roads, CONNECTED, study.file)
    assert (untrained.trf, untrained.verified) == ("neato", True) and "Gemini" in untrained.why

    trained(study.set(probe={"trfs": ["set", "list"]}), "outcome")
    ran = cli("ask", roads, CONNECTED, "--experiment", study.file)
    assert "Check:    Correct" in ran.out and "TRF:      list. The probe of" in ran.out
    for question in ("Cheapest way from Depot to Mill?", "Is a link from Depot to Store 7 likely?"):
        assert ask(roads, question, study.file).reply == study.provider.billed[-1].answer.text
    assert {call.provider for call in study.provider.calls} == {"gemini"}


def test_a_graph_too_large_for_a_picture_is_sent_as_text():
    route = ask(nx.cycle_graph(100), "Is there a cycle?", dry_run=True)
    assert route.trf == "list" and len(route.nodes) == 100
    assert "Pictures are ruled out" in route.why and "100" in route.why


@pytest.mark.parametrize("question", ["Is there a cycle?", "Which node has the most neighbours?"])
def test_a_global_question_past_the_prompt_limit_is_refused_with_the_numbers(question):
    with pytest.raises(UserError, match=r"(?s)9,000 nodes and 9,000 edges.*100,000 characters"):
        ask(nx.cycle_graph(9000), question, dry_run=True)


@pytest.mark.parametrize(
    ("question", "nodes"),
    [
        ("Who are the neighbours of 500?", range(499, 502)),
        ("Which nodes are within 2 hops of 500?", range(498, 503)),
        ("Is a link between 500 and 502 likely?", range(499, 504)),
    ],
)
def test_a_local_question_gets_a_subgraph_and_says_so(question, nodes):
    route = ask(nx.cycle_graph(9000), question, dry_run=True)
    assert route.nodes == tuple(map(str, nodes))
    assert f"subgraph of {len(nodes)} of the 9,000 nodes" in route.notes[0]


def test_a_hubs_neighbours_are_all_shown_or_the_question_is_refused():
    route = ask(nx.star_graph(2000), "What is the degree of node 0?", dry_run=True)
    assert (route.task, len(route.nodes)) == ("node_degree", 2001)
    with pytest.raises(UserError, match="too large"):
        ask(nx.star_graph(20_000), "What is the degree of node 0?", dry_run=True)


@pytest.mark.parametrize("kind", ["lookup", "outcome"])
def test_a_cached_ask_imports_nothing_heavy(study, roads, kind):
    ask(roads, CONNECTED, trained(study, kind).file)
    script = f"""
import sys
from dynamictrf import ask
ask({str(roads)!r}, {CONNECTED!r}, dry_run=True)
assert ask({str(roads)!r}, {CONNECTED!r}, {str(study.file)!r}).verified
print(*{{"prefect", "torch", "pandas", "scipy", "openai", "matplotlib"}} & sys.modules.keys())
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.strip()) == (0, ""), ran.stderr


def test_a_task_that_was_never_probed_gets_no_expected_accuracy(study, roads):
    file = trained(study, "outcome").file
    assert ask(roads, CONNECTED, file, dry_run=True, directed=False).predicted_accuracy > 0.9
    for question in ("Is there a cycle?", "Is it planar?"):
        route = ask(roads, question, file, dry_run=True)
        assert (route.predicted_accuracy, route.predicted_tokens) == (None, None)


@pytest.mark.parametrize("probed", [False, True])
def test_the_direction_that_the_router_learned_is_named_only_where_it_differs(study, roads, probed):
    file = trained(study.questions(directed=probed), "lookup").file
    for directed in (False, True):
        notes = ask(roads, "Can Depot reach Mill?", file, dry_run=True, directed=directed).notes
        learned = f"The router learned connectivity on {'un' * (not probed)}directed graphs only."
        assert [n for n in notes if "learned" in n] == [learned] * (directed != probed)


def test_a_warm_process_follows_a_change_of_version(study, roads):
    file = trained(study, "outcome").file
    assert "version 1" in ask(roads, CONNECTED, file).why
    versions.make_current(trained(study.set(router={"alpha": 0.3}), "lookup").ws, 2)
    assert "version 2" in ask(roads, CONNECTED, file).why
    versions.make_current(study.ws, 1)
    assert "version 1" in ask(roads, CONNECTED, file).why


def test_another_models_router_is_not_used_and_that_is_said_once(cli, study, roads, graph_file):
    ask(roads, CONNECTED, trained(study, "lookup").file)
    answer = ask(roads, CONNECTED, study.set(model={"name": "newer"}).file)
    assert "no trained router" in answer.why and "another model" in answer.notes[-1]
    many = graph_file(f"{CONNECTED}\nAny cycles?\nWhy?\n")
    ran = cli("ask", roads, "--questions", many, "--experiment", study.file)
    assert ran.err.count("another model") == 1
