import asyncio
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

from dynamictrf import UserError, ask
from dynamictrf.engine.client import buy_directly
from dynamictrf.engine.workspace import Workspace
from dynamictrf.grading import grade
from dynamictrf.plugins import calls
from dynamictrf.plugins.tables import Tables
from dynamictrf.problems.generation import generate
from dynamictrf.readers.question_files import read_questions
from dynamictrf.stages.evaluating import Calls
from dynamictrf.stages.probing import probe_outcomes, training_outcomes
from dynamictrf.stages.questions import probe_questions
from dynamictrf.stages.reporting import write_report
from dynamictrf.stages.results import results_table
from dynamictrf.stages.training import publish, train
from dynamictrf.trfs.prompts import Presenter

ROOT = Path(__file__).parents[2]
HEAD = "import networkx as nx\nfrom dynamictrf import problem\n"
LEAVES = """
PROBLEMS = {
    "leaves": problem("How many leaves are there?", solve=lambda g: helper(g)),
    "ends": problem(
        "Name a leaf.",
        solve=lambda g: {n for n in g if g.degree(n) == 1} or None,
        check=lambda g, given: bool(given) and all(g.degree(n) == 1 for n in given),
    ),
}
TEXTS = {"dashes": lambda g: " ".join(f"{u}-{v}" for u, v in g.edges)}
FAMILIES = {"sparse": lambda nodes, seed: nx.gnm_random_graph(nodes, nodes, seed)}

def helper(g):
    from counting import leaves
    return leaves(g)
"""
RIGHT = "def leaves(g):\n    return sum(degree == 1 for _, degree in g.degree)\n"


@pytest.fixture
def plugin(tmp_path):
    def write(body):
        (tmp_path / "mine.py").write_text(HEAD + body)
        return str(tmp_path / "mine.py")

    return write


@pytest.fixture
def plugged(study, plugin, tmp_path):
    plugin(LEAVES)
    (tmp_path / "counting.py").write_text(RIGHT)
    study.provider.responder = lambda call: "<answer>2</answer>"
    study.set(plugins=["mine.py"], probe={"trfs": ["dashes", "set"], "k": 1})
    return study.questions(tasks=["leaves", "ends"], families=["sparse"], per_task=6)


def graph_of(question):
    graph = nx.empty_graph(question.nodes)
    graph.add_edges_from(question.edges)
    return graph


def leaves(question):
    return sum(degree == 1 for _, degree in graph_of(question).degree)


def questions_of(file, task, count=4, families=()):
    tables = Tables([file])
    known = {"problems": tables.problems, "known_families": tables.families}
    return generate([task], count, (5, 9), families=families, **known)


@pytest.mark.slow
def test_the_examples_in_the_docs_run(cli, provider, prefect, tmp_path, monkeypatch):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)
    code = dict(blocks)
    assert len(code) == len(blocks)
    address = f'name = "acme-vlm-2"\nbase_url = "{provider.settings()["base_url"]}"'
    experiment = code["toml"].replace('name = "acme-vlm-2"', address)
    (tmp_path / "mine.toml").write_text(experiment + '[router]\nkind = "outcome"\n')
    (tmp_path / "mine.py").write_text(code["python"])
    (tmp_path / "examples").mkdir()
    shutil.copy(ROOT / "examples/roads.csv", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    ran = [cli(*shlex.split(line)[1:]) for line in code["sh"].splitlines()]
    assert [(each.status, each.err) for each in ran if each.status] == []
    assert "How many edges has the shortest cycle?" in ran[2].out
    assert "0-1" in (tmp_path / "roads.txt").read_text()
    assert {json.loads(row)["answer"] for row in (tmp_path / "girth.jsonl").open()} == {"3"}

    first = cli("run", "mine.toml")
    assert (first.status, "girth" in first.out, "dashes" in first.out) == (0, True, True), first.err
    report = (tmp_path / "store/experiments/mine/report/report.html").read_text()
    assert "wheel" in report
    bought = len(provider.calls)
    assert (cli("run", "mine.toml").status, len(provider.calls)) == (0, bought)

    (tmp_path / "mine.py").unlink()
    for command in (["status"], ["export", "replies", "r.csv"], ["export", "questions", "q.jsonl"]):
        gone = cli(command[0], "mine.toml", *command[1:])
        assert (gone.status, "is gone" in gone.err) == (0, True), gone.err
    assert set(pd.read_csv("r.csv")["trf"]) == {"dashes", "set"}
    again = cli("evaluate", "mine.toml")
    assert (again.status, again.out, len(provider.calls)) == (0, first.out, bought)


def test_a_corrected_solver_changes_answers_and_grades_and_buys_nothing(plugged, tmp_path):
    (tmp_path / "counting.py").write_text("def leaves(g):\n    return 2\n")
    assert plugged.buy() == 24
    before = probe_outcomes(plugged.ws)
    assert before.accuracy[before.tasks == "leaves"].to_numpy().mean() == 1
    (tmp_path / "counting.py").write_text(RIGHT)
    assert plugged.buy() == 0
    after = probe_outcomes(plugged.ws)
    asked = [q for q in after.questions.values() if q.task == "leaves"]
    assert [q.answer for q in asked] == [str(leaves(q)) for q in asked]
    rights = [leaves(q) == 2 for q in asked]
    assert not all(rights)
    assert after.accuracy.loc[[q.id for q in asked], "dashes"].tolist() == rights


@pytest.mark.usefixtures("brief_reports")
def test_results_follow_a_corrected_solver_and_outlive_a_changed_text(plugged, plugin, capsys):
    plugin(LEAVES.replace("lambda g: helper(g)", "lambda g: 2"))
    plugged.questions(tasks=["leaves"]).buy()
    outcomes = probe_outcomes(ws := plugged.ws)
    training = training_outcomes(ws, outcomes)
    publish(ws, outcomes, training, train(ws, training))
    for requests in Calls(ws).rounds():
        asyncio.run(buy_directly(ws, requests))
    write_report(Calls(ws))

    def accuracy():
        return set(results_table(plugged.ws).query("method == 'dashes'")["accuracy"])

    assert accuracy() == {1}
    plugin(corrected := LEAVES.replace("lambda g: helper(g)", "lambda g: 3"))
    assert accuracy() == {0}
    plugin(corrected.replace("{u}-{v}", "{u}={v}"))
    assert accuracy() == {0}
    assert "earlier grader or plug-in" in capsys.readouterr().err


def test_a_family_is_tried_only_at_the_sizes_asked_for(plugged, plugin):
    plugin(LEAVES.replace("nodes, nodes, seed)", "nodes, range(20)[:10][nodes], seed)"))
    assert {q.nodes for q in probe_questions(plugged.ws)} <= {6, 7, 8, 9}


def test_a_changed_family_gives_new_graphs(plugged, plugin):
    before = probe_questions(plugged.ws)
    plugin(LEAVES.replace("nodes, nodes, seed)", "nodes, nodes - 1, seed)"))
    assert all(len(q.edges) == q.nodes for q in before)
    assert all(len(q.edges) == q.nodes - 1 for q in probe_questions(plugged.ws))


def test_nothing_is_bought_once_the_plugin_is_gone(plugged, tmp_path):
    plugged.buy()
    (tmp_path / "mine.py").unlink()
    plugged.set(probe={"k": 2})
    with pytest.raises(UserError, match=r"mine\.py is not on this machine"):
        plugged.buy()
    assert len(plugged.provider.calls) == 24


def test_a_worker_says_that_it_lacks_the_plugin_or_has_another(plugged, tmp_path):
    deployed = plugged.experiment.model_copy(update={"plugin_digests": plugged.ws.tables.digests})
    assert probe_questions(Workspace(deployed))
    (tmp_path / "counting.py").write_text(RIGHT + "# edited\n")
    with pytest.raises(UserError, match=r"mine\.py has other contents"):
        probe_questions(Workspace(deployed))
    (tmp_path / "mine.py").unlink()
    with pytest.raises(UserError, match=r"lacks the plug-in .*mine\.py"):
        probe_questions(Workspace(deployed))


def test_a_check_accepts_every_right_answer(plugged):
    question = next(q for q in probe_questions(plugged.ws) if q.task == "ends")
    verdicts = [grade(question, f"<answer>{n}</answer>").correct for n in range(question.nodes + 1)]
    assert verdicts == [degree == 1 for _, degree in graph_of(question).degree] + [False]


def test_an_installed_package_offers_a_plugin(study, tmp_path, monkeypatch, cli):
    site = tmp_path / "site"
    (site / "acme-1.dist-info").mkdir(parents=True)
    (site / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (site / "acme-1.dist-info/entry_points.txt").write_text(
        "[dynamictrf.plugins]\na = acme_graphs\n"
    )
    (site / "acme_graphs.py").write_text(HEAD + 'PROBLEMS = {"size": problem("Size?", solve=len)}')
    try:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", [*sys.path, str(site)])
            calls.installed.cache_clear()
            assert study.questions(tasks=["size"]).buy() == 12
    finally:
        calls.installed.cache_clear()
    assert "12 of 12 calls" in cli("status", study.file).out


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x = (\n", r"line 3: It cannot be loaded: SyntaxError"),
        ("\nimport absent_thing\n", r"line 4: .*No module named 'absent_thing'"),
        ("x = 1\n", r"has no PROBLEMS, TEXTS, FAMILIES table"),
        ("PROBLEMS = {'t': len}", r"must be made with dynamictrf\.problem"),
        ("PROBLEMS = {'cycle': problem('Q', len)}", r"line 3: 'cycle' .* dynamictrf uses"),
        ("PROBLEMS = {'t': problem('Is {node}?', len)}", r"line 3: .*only \{source\}"),
        ("def f(g):\n    return 1 / 0\nPROBLEMS = {'t': problem('Q', f)}", r"line 4: .*ZeroDiv"),
        ("PROBLEMS = {'t': problem('{source}?', len)}", r"line 3: The solver of 't' failed"),
        ("PROBLEMS = {'t': problem('Q', nx.bridges)}", r"line 3: .*Return a bool, a number"),
        ("PROBLEMS = {'t': problem('Q', lambda g: [99])}", r"line 3: .*99, which is no node"),
        ("PROBLEMS = {'t': problem('Q', lambda g: float('inf'))}", r"line 3: .*returned inf"),
        ("PROBLEMS = {'t': problem('Q', lambda g: len(g) % 2 == 0 or 2)}", r"line 3: .*one kind"),
        ("PROBLEMS = {'t': problem('Q', lambda g: exit())}", r"line 3: .*SystemExit"),
        ("PROBLEMS = {'t': problem('Q', len, check=lambda g, a: False)}", r"line 3: .*refuses"),
    ],
)
def test_an_error_in_a_plugin_names_its_file_and_line(plugin, body, message):
    with pytest.raises(UserError, match=r"mine\.py.*" + message):
        questions_of(plugin(body), "t", 10)


@pytest.mark.parametrize(
    "work", ["sum(range(10**15))", "(__import__('os').fork(), __import__('time').sleep(3600))"]
)
def test_a_solver_that_hangs_is_stopped(plugin, monkeypatch, work):
    monkeypatch.setattr(calls, "CALL_LIMIT_S", 0.5)
    file = plugin(f"PROBLEMS = {{'t': problem('Q', lambda g: {work})}}")
    with pytest.raises(UserError, match=r"mine\.py, line 3: 't' was stopped: it took over 0\.5 s"):
        questions_of(file, "t")


def test_each_kind_of_result_is_graded_in_its_form(plugin, capfd):
    file = plugin(
        "print('loading')\n"
        "PROBLEMS = {\n"
        "  'even': problem('Even?', lambda g: len(g.edges) % 2 == 0),\n"
        "  'third': problem('A third?', lambda g: g.size('weight') / 3, weighted=True),\n"
        "  'pair': problem('{source} {target}?', lambda g, source, target: [target, source]),\n"
        "}"
    )
    assert [q.answer for q in questions_of(file, "even", 10)].count("yes") == 5
    third = next(q for q in questions_of(file, "third", 9) if sum(e[2] for e in q.edges) % 3)
    right = sum(edge[2] for edge in third.edges) / 3
    said = [f"{right:.2f}", f"{right:.0f}", f"{right + 0.1:.2f}"]
    assert [grade(third, f"<answer>{n}</answer>").correct for n in said] == [True, False, False]
    pair = questions_of(file, "pair")[0]
    assert grade(pair, f"<answer>{pair.target}->{pair.source}</answer>").correct
    assert not grade(pair, f"<answer>{pair.source}->{pair.target}</answer>").correct
    assert capfd.readouterr().out == ""


def test_whatever_gives_no_question_is_named_with_its_cause(plugin, capsys):
    file = plugin(
        "def cuts(g):\n    return set(nx.articulation_points(g))\n"
        "PROBLEMS = {'cuts': problem('Q', cuts, directed=True), 'one': problem('Q', lambda g: 1)}\n"
        "FAMILIES = {'dense': lambda nodes, seed: nx.barabasi_albert_graph(nodes, 99),\n"
        "            'pair': lambda nodes, seed: nx.path_graph(2)}"
    )
    with pytest.raises(UserError, match=r"mine\.py, line 4: .*not implemented for directed"):
        questions_of(file, "cuts")
    with pytest.raises(UserError, match="the family pair gave 2 nodes and 1 edge"):
        questions_of(file, "one", families=["pair"])
    assert len(questions_of(file, "one", 10, ["dense", "tree"])) == 10
    told = capsys.readouterr().err
    assert re.search(r"dense gave no one question\. \S*mine\.py, line 6: .*m = 99", told)
    assert "10 of the 10 one questions have the answer 1" in told


def test_no_reply_makes_a_check_stop_the_grading(plugin):
    file = plugin(
        "def walks(g, path, source, target):\n"
        "    steps = [g[u][v] for u, v in zip(path, path[1:])]\n"
        "    return max(path) >= 0 and steps and (path[0], path[-1]) == (source, target)\n"
        "PROBLEMS = {'t': problem('{source} {target}?', nx.shortest_path, check=walks)}"
    )
    question = questions_of(file, "t")[0]
    said = ["none", f"{question.source}", f"{question.source}->{question.source}", question.answer]
    verdicts = [grade(question, f"<answer>{answer}</answer>") for answer in said]
    assert [verdict.correct for verdict in verdicts] == [False, False, False, True]
    assert "KeyError" in verdicts[2].reason
    assert "<answer>none</answer>" in Presenter().prompt(question, "set").text
    assert Presenter().baseline("algorithmic", question).text.startswith("Choose a standard")


def test_a_files_question_is_read_whatever_other_graphs_the_solver_takes(plugin, tmp_path):
    file = plugin("PROBLEMS = {'t': problem('{target}?', lambda g, target: {*g[50]} - {target})}")
    row = {"task": "t", "nodes": 51, "edges": [[50, 1], [50, 2]], "target": 1, "answer": "2"}
    (tmp_path / "q.jsonl").write_text(json.dumps(row))
    (question,) = read_questions(tmp_path / "q.jsonl", Tables([file]).problems)
    assert grade(question, "<answer>2</answer>").correct


def test_rounding_noise_is_no_part_of_an_answer(plugin):
    file = plugin(
        "PROBLEMS = {'zero': problem('Q', lambda g: 0.1 + 0.2 - 0.3),\n"
        "            'whole': problem('Q', lambda g: 15.999999999999996)}"
    )
    assert [questions_of(file, task, 1)[0].answer for task in ("zero", "whole")] == ["0", "16"]


def test_a_family_that_ignores_its_seed_still_varies_with_it(plugin):
    file = plugin("FAMILIES = {'f': lambda nodes, seed: nx.gnp_random_graph(nodes, 0.5)}")
    make = Tables([file]).families["f"]
    assert make(9, 1).edges == make(9, 1).edges != make(9, 2).edges


def test_a_one_way_task_follows_an_undirected_edge_both_ways(plugged, plugin):
    hops = "problem('{source} to {target}?', nx.shortest_path_length, directed=True)"
    plugin(LEAVES + f"PROBLEMS['hops'] = {hops}")
    answer = ask(nx.path_graph("abcd"), "", plugged.file, task="hops", source="d", target="b")
    assert answer.verified


def test_ask_knows_a_plugins_wording_and_nothing_looser(plugin):
    wording = "Is node {target} above node {source}, or is {target} the root?"
    solve = "lambda g, source, target: source < target"
    file = plugin(f"PROBLEMS = {{'above': problem({wording!r}, {solve})}}")

    def read(text):
        answer = ask(nx.path_graph(["Ann", "Bob", "Cy"]), text, plugin=file, dry_run=True)
        return answer.task, answer.read_as

    wanted = wording.format(source="Bob", target="Ann")
    assert read("is Ann above Bob, or is Ann the root") == read(wanted) == ("above", wanted)
    assert read("Is Ann above Bob, or is Cy the root?")[0] == "free"
    assert read("Is Ann above Bob and Cy, or is Ann the root?")[0] == "free"


def test_ask_checks_a_plugins_task(plugged):
    answer = ask(nx.path_graph("abcd"), "", plugged.file, task="leaves", trf="dashes")
    assert (answer.verified, "0-1 1-2 2-3" in answer.prompt) == (True, True)
