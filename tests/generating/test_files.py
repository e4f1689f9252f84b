"""`questions graph` and `init --graph`, and experiments on the questions that they write."""

import json
import re

import networkx as nx
import pytest

from dynamictrf.engine.workspace import Workspace
from dynamictrf.settings import load_experiment
from dynamictrf.stages.question_sets import held_out_sets, probe_set
from tests.support.skilled import run


def rows_of(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def generate(cli, workload, *flags, out="made.jsonl"):
    out = workload.folder / out
    ran = cli("questions", "graph", workload.folder / "map.csv", "-o", out, *flags)
    assert ran.status == 0, ran.err
    return out


def test_answers_are_what_a_walk_through_the_graph_finds(cli, workload):
    graph = nx.DiGraph((head, tail, {"is": relation}) for head, relation, tail in workload.triples)

    def out(nodes, relation):
        return {b for _, b, said in graph.out_edges(nodes, "is") if said == relation}

    def into(nodes, relation):
        return {a for a, _, said in graph.in_edges(nodes, "is") if said == relation}

    meanings = {
        r"Who owns (Service \d+)\?": lambda n: out(n, "owned by"),
        r"What calls (Service \d+)\?": lambda n: into(n, "calls"),
        r"What does (Service \d+) call\?": lambda n: out(n, "calls"),
        r"How many things are owned by (Team \d+)\?": lambda n: {str(len(into(n, "owned by")))},
        r"Who owns the things that call (Service \d+)\?": (
            lambda n: out(into(n, "calls"), "owned by")
        ),
        r"What else has the same owner as (Service \d+)\?": (
            lambda n: into(out(n, "owned by"), "owned by") - set(n)
        ),
        r"Which of the things owned by (Team \d+) call (Service \d+)\?": (
            lambda n: into(n[:1], "owned by") & into(n[1:], "calls")
        ),
    }
    rows = rows_of(generate(cli, workload, "--count", 500))
    for wording, answer in meanings.items():
        found = [(m, row) for row in rows if (m := re.fullmatch(wording, row["question"]))]
        assert found, wording
        assert all(set(row["answer"]) == answer(m.groups()) for m, row in found), wording
    kinds = {"one step", "two steps", "three steps", "count", "two names"}
    assert {row["difficulty"] for row in rows} == kinds
    assert len({row["question"] for row in rows}) == len(rows) == 500


def test_a_comparison_keeps_the_nodes_on_its_side_of_the_number(cli, workload):
    years = {f"Film {chr(65 + n)}x": 1980 + 7 * n % 26 for n in range(26)}
    makers = {film: f"Studio {n % 4}" for n, film in enumerate(years)}
    workload.triples = [(film, "release_year", year) for film, year in years.items()]
    workload.triples += [(film, "madeBy", maker) for film, maker in makers.items()]
    workload.save()
    rows = rows_of(generate(cli, workload, "--count", 150))
    compared = [row for row in rows if row["difficulty"] == "comparison"]
    assert len(compared) > 5
    for row in compared:
        maker, side, year = re.search(
            r"(Studio \d).* (before|after) (\d+)", row["question"]
        ).groups()
        sign = 1 if side == "after" else -1
        wanted = {f for f in years if makers[f] == maker and sign * (years[f] - int(year)) > 0}
        assert set(row["answer"]) == wanted


def test_the_seed_decides_the_questions_and_the_order_of_the_graphs_rows_does_not(cli, workload):
    first = generate(cli, workload, "--count", 40).read_bytes()
    workload.triples.reverse()
    workload.save()
    assert generate(cli, workload, "--count", 40).read_bytes() == first
    assert generate(cli, workload, "--count", 40, "--seed", 1).read_bytes() != first


@pytest.mark.parametrize("out", ["made.csv", "made.parquet"])
def test_odd_names_read_back_as_the_answers_they_were(cli, workload, out):
    names = ["=1+1", "Bath, Avon", "a; b", "東京", 'The "Q"', "<b>x</b>", "1,250"]
    workload.triples = [(f"Shop {n}", "located_in", name) for n, name in enumerate(names)]
    workload.save()
    written = {r["question"]: tuple(r["answer"]) for r in rows_of(generate(cli, workload))}
    assert {(name,) for name in names} <= set(written.values())
    ws = workload.study.questions(file=generate(cli, workload, out=out).name).ws
    assert {q.text: q.known.values for q in probe_set(ws).file.questions} == written


def test_a_graph_is_never_overwritten_and_one_with_no_question_is_refused(cli, workload):
    graph = workload.folder / "map.csv"
    before = graph.read_bytes()
    assert "would overwrite" in cli("questions", "graph", graph, "-o", graph).err
    assert graph.read_bytes() == before
    graph.write_text("head,relation,tail\nA,calls,A\n")
    ran = cli("questions", "graph", graph, "-o", out := workload.folder / "made.jsonl")
    assert ran.status == 2 and "No question can be made" in ran.err and not out.exists()


def test_a_file_with_real_questions_is_never_overwritten(cli, workload):
    made = generate(cli, workload, "--count", 5)
    made.write_text(text := made.read_text() + '{"question": "Who?", "answer": "Team 1"}\n')
    ran = cli("questions", "graph", workload.folder / "map.csv", "-o", made)
    assert ran.status == 2 and "not generated" in ran.err and made.read_text() == text


def test_init_with_a_graph_alone_needs_no_cap_and_keeps_an_older_file(cli, workload):
    file, graph = workload.folder / "new/app.toml", workload.folder / "map.csv"
    assert cli("init", file, "--graph", graph, "--model", "m").status == 0
    ws = Workspace(load_experiment(file))
    probed, (evaluated,) = probe_set(ws), held_out_sets(ws).values()
    assert len(probed.questions) == len(evaluated.questions) == 150 < len(probed.unsampled)
    assert not {q.split_key for q in probed.unsampled} & {q.split_key for q in evaluated.questions}

    file.unlink()
    (made := file.with_name("app-questions.jsonl")).write_text("mine")
    ran = cli("init", file, "--graph", graph)
    assert ran.status == 2 and "exists already" in ran.err
    assert made.read_text() == "mine" and not file.exists()


@pytest.mark.slow
def test_the_verdict_says_generated_until_real_questions_are_added(cli, workload):
    made = generate(cli, workload, "--count", 60)
    study = workload.study.questions(file=made.name).set(probe={"trfs": ["triples"]})
    verdict = run(study)
    assert "on generated questions" in verdict.sentence
    assert any("were generated from the graph" in warning for warning in verdict.warnings)

    real = dict(workload.rows[1:60:2])
    with made.open("a") as file:
        file.writelines(json.dumps({"question": q, "answer": a}) + "\n" for q, a in real.items())
    (evaluated,) = held_out_sets(study.ws).values()
    assert {question.text for question in evaluated.questions} == real.keys()
    verdict = run(study)
    assert "generated" not in " ".join([verdict.sentence, *verdict.warnings])


def test_many_real_questions_teach_too(cli, workload):
    made = generate(cli, workload, "--count", 20)
    with made.open("a") as file:
        for n in range(300):
            row = {"question": f"Who owns service {n % 60}, please ({n // 60}x)?", "answer": "x"}
            print(json.dumps(row), file=file)
    ws = workload.study.questions(file=made.name).ws
    (evaluated,) = held_out_sets(ws).values()
    assert not any(question.is_generated for question in evaluated.questions)
    assert 50 < len(evaluated.questions) < 150
    assert len(probe_set(ws).questions) == 320 - len(evaluated.questions)


def test_no_question_rests_on_an_edge_that_has_ended(cli, tmp_path):
    rows = [f"Person {n},lives_in,Town {n % 4}," for n in range(12)]
    rows += ["Ida,lives_in,Town 0,2020-01-01", "Ida,lives_in,Town 1,"]
    graph, out = tmp_path / "people.csv", tmp_path / "made.jsonl"
    graph.write_text("\n".join(["head,relation,tail,valid_until", *rows]))
    assert cli("questions", "graph", graph, "-o", out).status == 0
    about = [
        row for row in rows_of(out) if "Ida" in [*row["question"][:-1].split(), *row["answer"]]
    ]
    assert about and not any("Town 0" in (*row["answer"], row["question"][-7:-1]) for row in about)


def test_a_persons_friends_are_those_on_either_side_of_their_rows(cli, tmp_path):
    pairs = [(f"Person {n}", f"Person {(n - 1) // 3}") for n in range(1, 30)]
    graph, out = tmp_path / "people.tsv", tmp_path / "made.jsonl"
    graph.write_text("".join(f"{one}\tfriend_of\t{other}\n" for one, other in pairs))
    assert cli("questions", "graph", graph, "-o", out).status == 0
    single = [row for row in rows_of(out) if row["difficulty"] == "one step"]
    named = [re.search(r"Person \d+", row["question"])[0] for row in single]
    friends = [sorted(nx.Graph(pairs)[name]) for name in named]
    assert single and [row["answer"] for row in single] == friends
