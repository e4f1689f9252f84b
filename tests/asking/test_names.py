import copy
import csv
import json
import re
import subprocess
import sys
from contextlib import nullcontext
from unittest.mock import Mock

import psutil
import pytest

from dynamictrf import UserError, ask, routed_messages
from dynamictrf.server.launching import free_port
from dynamictrf.stages.probing import probe_outcomes
from dynamictrf.stages.questions import probe_questions
from dynamictrf.stages.training import publish, train
from tests.support.workload import Workload

PEOPLE = "head,relation,tail\nAnn,friend of,Bo\nAnn,rival of,Cy\nBo,works at,Acme\n"
WHERE = "Where does Ann's friend work?"


def trained(workload, **router):
    study = workload.study.set(router={"kind": "outcome"} | router)
    study.buy()
    outcomes = probe_outcomes(study.ws)
    publish(study.ws, outcomes, outcomes, train(study.ws, outcomes))
    return study


# The mock server stands in for a local Ollama that forwards this model's prompts.
FORWARDED = {"name": "gpt-oss:120b-cloud"}


def test_a_question_that_needs_names_stops_before_a_call_to_another_machine(
    cli, study, provider, graph_file
):
    command = "ask", graph_file(PEOPLE), WHERE, "--experiment", study.set(model=FORWARDED).file
    ran = cli(*command)
    assert ran.status == 2 and "--names" in ran.err and "--no-names" in ran.err
    assert provider.calls == []
    assert "leaves out the edges' labels ('friend of'" in cli(*command, "--no-names").err
    assert not any(word in provider.calls[0].text for word in ("Ann", "Acme", "rival"))


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ({}, True),
        ({"base_url": "http://localhost:PORT/v1"}, True),
        ({"base_url": "http://[::1]:PORT/v1"}, True),
        ({"base_url": "https://models.example/v1", "send_names": True}, True),
        ({"base_url": "https://models.example/v1"}, False),
        ({"base_url": "http://127.0.0.1.example/v1"}, False),
        ({"base_url": "http://localhost.example/v1"}, False),
        ({"name": "gpt-oss:20b"}, True),
        ({"name": "gpt-4o"}, False),
        ({"name": "bedrock/anthropic.claude-sonnet-4-5"}, False),
        ({"name": "gemini-2.5-pro", "send_names": True}, True),
        ({"base_url": None}, False),
        ({"send_names": False}, False),
    ],
)
def test_names_go_only_to_this_machine_or_where_the_experiment_allows(
    study, provider, graph_file, model, sent
):
    if address := model.get("base_url"):
        model = model | {"base_url": address.replace("PORT", provider.url.rpartition(":")[2])}
    arguments = graph_file(PEOPLE), WHERE, study.set(model=model).file
    if sent:
        assert "Bo, works at, Acme" in ask(*arguments, dry_run=True, trf="triples").prompt
    else:
        with pytest.raises(UserError, match="--no-names"):
            ask(*arguments, dry_run=True)


LISTENER = """import socket, sys
with socket.create_server(("127.0.0.1", 0)) as server:
    print(server.getsockname()[1], flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize(
    ("program", "sent"),
    [
        *((name, False) for name in ("ssh", "docker-proxy", "nginx", "unheard-of")),
        ("python3", True),
        ("vllm", True),
        ("ollama", True),
    ],
)
def test_a_port_is_this_machine_only_if_a_model_server_has_it(
    study, graph_file, tmp_path, program, sent
):
    (stand_in := tmp_path / program).symlink_to(sys.executable)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([stand_in, "-c", LISTENER], **pipes) as listener:
        study.set(model={"base_url": f"http://localhost:{int(listener.stdout.readline())}/v1"})
        with nullcontext() if sent else pytest.raises(UserError, match="--no-names"):
            assert "Acme" in ask(graph_file(PEOPLE), WHERE, study.file, dry_run=True).prompt


@pytest.mark.parametrize(("program", "sent"), [("llama-server", True), ("socat", False)])
def test_where_sockets_cannot_be_listed_the_port_must_be_in_a_servers_arguments(
    study, graph_file, tmp_path, monkeypatch, program, sent
):
    monkeypatch.setattr("psutil.net_connections", Mock(side_effect=psutil.AccessDenied))
    (stand_in := tmp_path / program).symlink_to(sys.executable)
    study.set(model={"base_url": f"http://localhost:{(port := free_port())}/v1"})
    command = [stand_in, "-c", LISTENER, "--port", str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        with nullcontext() if sent else pytest.raises(UserError, match="--no-names"):
            assert "Acme" in ask(graph_file(PEOPLE), WHERE, study.file, dry_run=True).prompt


def test_a_loopback_address_behind_a_proxy_is_not_this_machine(study, graph_file, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://proxy.example:3128")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(UserError, match="--no-names"):
        ask(graph_file(PEOPLE), WHERE, study.file, dry_run=True)


def test_your_own_client_gets_no_names_because_the_experiments_model_is_local(study, graph_file):
    for experiment in (None, study.file):
        with pytest.raises(UserError, match="--no-names"):
            routed_messages(graph_file(PEOPLE), WHERE, experiment)
    allowed = study.set(model={"send_names": True}).file
    assert routed_messages(graph_file(PEOPLE), WHERE, allowed).route.names_sent


def test_names_are_sent_unasked_only_where_the_graph_has_labels_or_descriptions(
    study, graph_file, roads
):
    described = graph_file('digraph { A -> B [description="pays monthly"] }')
    assert ask(described, "Who pays B?", study.file, dry_run=True).names_sent
    assert not ask(roads, "Where should a hub go?", study.file, dry_run=True).names_sent
    assert not ask(graph_file(PEOPLE), WHERE, dry_run=True).names_sent


@pytest.mark.parametrize(("task", "graph"), [("loops", None), ("cycle", "unused.csv")])
def test_a_probe_file_with_no_own_question_sends_no_name(study, graph_file, task, graph):
    folder, row = study.file.parent, {"task": task, "nodes": 2, "edges": [[0, 1]]}
    (folder / "q.jsonl").write_text(json.dumps(row | {"question": "Any loop?"}))
    (folder / "mine.py").write_text(
        "from dynamictrf import problem\nPROBLEMS = {'loops': problem('Any loop?', solve=bool)}"
    )
    study.settings["probe"] = {"questions": {"file": "q.jsonl", "graph": graph}}
    study.set(plugins=["mine.py"], model=FORWARDED)
    with pytest.raises(UserError, match="--no-names"):
        ask(graph_file(PEOPLE), WHERE, study.file, dry_run=True)


def test_names_and_relations_are_sent_when_asked_for(cli, study, provider, graph_file):
    provider.responder = lambda call: "<think><answer>Cy</answer></think>So <answer>Acme</answer>"
    ran = cli("ask", graph_file(PEOPLE), WHERE, "--experiment", study.file, "--names")
    assert "Answer:   Acme\nCheck:    Unverified" in ran.out and "leaves out" not in ran.err
    assert "works at" in provider.calls[0].text and WHERE in provider.calls[0].text


def test_a_known_problem_stays_numbered_and_checked_with_names(graph_file):
    path, question = graph_file(PEOPLE), "Is there a path from Ann to Acme?"
    named, plain = (ask(path, question, dry_run=True, names=names) for names in (True, False))
    assert (named.task, named.prompt, named.names_sent) == ("connectivity", plain.prompt, False)


def test_a_question_about_one_label_is_not_checked_against_every_edge(graph_file):
    flags = {"dry_run": True, "directed": False}
    assert ask(graph_file(PEOPLE), "Who are the neighbours of Ann?", **flags).task == "neighbors"
    assert ask(graph_file(PEOPLE), "Who are the friends of Ann?", **flags).task == "free"


def test_a_probe_of_own_questions_makes_names_the_default_and_its_replies_hit(study, provider):
    workload = Workload(study)
    study.questions(hops=1, max_edges=10, read={"reverse": True})
    trained(workload)
    bought, graph = len(provider.calls), workload.folder / "map.csv"
    for question in probe_questions(study.ws)[:6]:
        answer = ask(graph, question.text, study.file)
        assert (answer.cached, answer.answer) == (True, workload.truth[question.text])
        assert "version 1" in answer.why and answer.predicted_accuracy > 0.8
    assert len(provider.calls) == bought
    hidden = ask(graph, "Who owns Service 7?", study.file, names=False, dry_run=True)
    assert "Service" not in hidden.prompt and hidden.predicted_accuracy is None


def test_a_question_takes_the_task_and_hops_of_the_rows_that_are_worded_like_it(study, provider):
    workload = Workload(study)
    kinds = [("owners", "Who owns Service {}?", 1), ("calls", "What does Service {} call?", 3)]
    rows = [
        {"task": task, "question": text.format(n), "answer": "Team 1", "hops": hops}
        for task, text, hops in kinds
        for n in range(30)
    ]
    (workload.folder / "q.csv").write_text("\n".join(map(json.dumps, rows)))
    workload.truth = {row["question"]: "Team 1" for row in rows}
    trained(workload)

    def route(question, **flags):
        return ask(workload.folder / "map.csv", question, study.file, dry_run=True, **flags)

    alike = route("who owns service 50")
    assert len(alike.nodes) == 4 and "route for owners" in alike.why
    other = route("Who owns the caller of Service 50?")
    assert other.predicted_accuracy is None and "'owners', 'calls'" in other.notes[-1]
    assert len(other.nodes) > 4
    assert "route for owners" in route("Whose is Service 50?", task="Owners").why
    assert len(route("Whose is it?", about="Service 50", hops=1).nodes) == 4
    with pytest.raises(UserError, match="names no node"):
        route("Whose is it?")
    assert route("Whose is Servise 50?").about == ("Service 50",)
    with pytest.raises(UserError, match="Did you mean 'Service 50'"):
        route("Whose is Servise 50?", select="neighbourhood")
    with pytest.raises(UserError, match="Did you mean 'owners'"):
        route("Whose is Service 50?", task="owner")


def test_only_the_chosen_attributes_are_sent(graph_file):
    path = graph_file('digraph { A [owner="Pay", token="t0p"]; A -> B }')
    prompt = ask(path, "Who owns A?", dry_run=True, names=True, attribute="owner").prompt
    assert "Pay" in prompt and "t0p" not in prompt
    with pytest.raises(UserError, match="only with --names"):
        ask(path, "Who owns A?", dry_run=True, attribute="owner")


def test_a_reply_to_routed_messages_is_read_and_checked(roads):
    messages = copy.deepcopy(
        routed_messages(roads, "Cheapest way from Depot to Store 7?", trf="set")
    )
    good, bad = messages.read("<answer>0->3->5->4</answer>"), messages.read("<answer>0->4</answer>")
    assert good.verified and good.path == ("Depot", "Old Town", "Market", "Store 7")
    assert bad.reason == "Depot-Store 7 is not an edge" and messages.read(None).correct is False


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("<think>It is <answer>node 1</answer>", None),
        ("<think><answer>node 1</answer></think> It is node 5.", "It is Market."),
        ("<answer>node 1</answer> No, wait: <answer>node 5</answer>", "Market"),
    ],
)
def test_nothing_drafted_counts_as_a_free_answer(roads, reply, said):
    assert routed_messages(roads, "Where should a hub go?").read(reply).answer == said


@pytest.mark.parametrize(
    ("name", "typed"), [("José", "Jose"), ("old_town", "Old Town"), ("東京", "東京に")]
)
def test_a_name_in_another_spelling_is_numbered_and_not_sent(graph_file, name, typed):
    route = ask(graph_file(f"{name},Bo\nBo,Cy\n"), f"What is far from {typed}?", dry_run=True)
    assert "far from node 0" in route.prompt


@pytest.fixture
def owning(tmp_path):
    def save(*names):
        rows = [("head", "relation", "tail"), *(("Ann", "owns", name) for name in names)]
        with (path := tmp_path / "owns.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return path

    return save


@pytest.mark.parametrize("trf", ["triples", "json", "gml", "graphml", "mermaid"])
@pytest.mark.parametrize("name", ["List<T>", "R & D", 'the "new" one', "C:\\témp"])
def test_a_name_that_the_model_copies_comes_back_without_its_escapes(owning, trf, name):
    messages = routed_messages(owning(f"Zq {name}!"), "What does Ann own?", names=True, trf=trf)
    copied = re.search(r"Zq[^!]*!", messages.route.prompt)[0]
    assert messages.read(f"<answer>{copied}</answer>").answer == f"Zq {name}!"


def test_quotes_around_a_copied_name_go_unless_they_hold_a_list_together(owning):
    messages = routed_messages(owning("List<T>", "a, b"), "What?", names=True)
    assert messages.read(r'<answer>"List\u003cT>"</answer>').answer == "List<T>"
    assert messages.read(r'<answer>"a, b", "List\u003cT>"</answer>').answer == '"a, b", List<T>'
