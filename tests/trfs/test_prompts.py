import re

import pytest

from dynamictrf.digest import digest
from dynamictrf.errors import UserError
from dynamictrf.grading import grade
from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.generation import generate
from dynamictrf.question import Question, SmallGraph
from dynamictrf.trfs.names import PAPER_TRFS, gitqa_styles
from dynamictrf.trfs.prompts import Presenter
from tests.support.shown_questions import QUESTIONS

presenter = Presenter()
REPLIES = {"description": "It has {braces}.", "program": "print({0: 1})"}
BASELINES = (
    "cot",
    "build_a_graph",
    "algorithmic",
    "graphdpr_describe",
    "graphdpr_program",
    "graphdpr_reason",
)


def example_of(task):
    return (
        QUESTIONS.get(task) or generate([task], 1, (7, 7), families=["watts_strogatz"], seed=1)[0]
    )


def test_a_prompt_gives_the_graph_then_the_question_then_the_answer_format():
    assert presenter.prompt(QUESTIONS["shortest_path"], "matrix").text == (
        "A weighted undirected graph has 5 nodes, numbered 0 to 4. In its adjacency matrix, "
        "a number is an edge's weight and - is no edge:\n"
        "   0 1 2 3 4\n"
        "0: - 0 7 - -\n"
        "1: 0 - 2.5 - -\n"
        "2: 7 2.5 - 10 -\n"
        "3: - - 10 - -\n"
        "4: - - - - -\n"
        "Which path from node 0 to node 3 has the least total weight?\n"
        "Put your answer in tags, in this form: <answer>0->1->3</answer>."
    )


def test_version_1_never_changes():
    """These are cache keys. If this fails, users would buy every reply again: add a version."""
    texts, pictures = {}, {}
    for task, question in QUESTIONS.items():
        for trf in (*PAPER_TRFS, "dot+set", *(style.name for style in gitqa_styles(task))):
            prompt = Presenter(1, 1).prompt(question, trf)
            texts[f"{task} {trf}"] = prompt.text
            pictures[f"{task} {trf}"] = prompt.picture and prompt.picture.identity
        for name in BASELINES:
            texts[f"{task} {name}"] = Presenter(1, 1).baseline(name, question, **REPLIES).text
    assert digest(texts) == "459136a92f1023b1012ae24834ee3bc8"
    assert digest(pictures) == "925bb38bfcab90243b48c55a688706c0"


@pytest.mark.parametrize("task", PROBLEMS)
def test_the_eight_trfs_of_a_task_differ_and_show_an_answer_that_the_grader_reads(task):
    prompts = {presenter.prompt(example_of(task), trf) for trf in PAPER_TRFS}
    assert len(prompts) == 8
    assert sum(prompt.picture is not None for prompt in prompts) == 5
    example = re.search("<answer>.*?</answer>", presenter.prompt(example_of(task), "set").text)
    verdict = grade(example_of(task), example[0])
    assert verdict.tagged
    assert verdict.parsed is not None


@pytest.mark.parametrize("task", PROBLEMS)
def test_the_text_beside_a_picture_says_nothing_of_the_edges(task):
    question = example_of(task)
    whole, fewer = (
        presenter.prompt(each, "neato")
        for each in (question, question.with_graph(edges=question.edges[1:]))
    )
    assert whole.text == fewer.text
    assert whole.picture.identity != fewer.picture.identity


def test_a_pair_has_the_picture_and_the_text():
    question = QUESTIONS["cycle"]
    pair = presenter.prompt(question, "dot+set")
    assert pair.picture == presenter.prompt(question, "dot").picture
    assert "(2, 0), (0, 1), (1, 2), (3, 2)" in pair.text


@pytest.mark.parametrize("trf", PAPER_TRFS)
def test_known_classes_are_shown_and_the_targets_never(trf):
    question = (
        QUESTIONS["node_classification"].with_inputs(labels=(7, None, 9, 8)).with_answer("Class 9")
    )
    prompt = presenter.describe(question, trf)
    shown = prompt.picture.source if prompt.picture else prompt.text
    assert re.findall(r"Class (\d)", shown) == ["7", "8"]
    other = question.with_inputs(labels=(7, None, 4, 8)).with_answer("Class 4")
    assert presenter.prompt(question, trf) == presenter.prompt(other, trf)


def test_a_picture_marks_the_two_ends_of_the_asked_link():
    source = presenter.prompt(QUESTIONS["link_prediction"], "fdp").picture.source
    assert re.findall(r'^(\d) \[color="#ff0000"', source, re.MULTILINE) == ["0", "3"]


@pytest.mark.parametrize("trf", PAPER_TRFS)
def test_every_trf_gives_the_embeddings_and_the_number_of_layers(trf):
    text = presenter.prompt(QUESTIONS["gnn"].with_inputs(layers=2), trf).text
    assert "0: [1, 0]\n1: [0, 1]\n2: [1, 1]\n3: [0, 0]" in text
    assert "after 2 layers" in text


def test_a_hamilton_path_has_a_start_only_where_the_question_gives_one():
    question = QUESTIONS["hamilton_path"].with_inputs(source=0)
    assert "starts at node 0" in presenter.prompt(question, "set").text
    assert "start" not in presenter.prompt(question.with_inputs(source=None), "set").text


def test_a_matching_edge_runs_from_its_host_however_it_is_written():
    assert (
        "host 0 wants 3, 4\nhost 1 wants 3" in presenter.prompt(QUESTIONS["matching"], "list").text
    )


def test_earlier_replies_go_into_a_baseline_as_they_are():
    text = presenter.baseline("graphdpr_reason", QUESTIONS["cycle"], **REPLIES).text
    assert all(reply in text for reply in REPLIES.values())


@pytest.mark.parametrize("what", ["prompts", "pictures"])
def test_a_newer_version_is_refused(what):
    with pytest.raises(UserError, match=f"(?s)version 99 of the {what}.*--upgrade"):
        Presenter(**{f"{what}_version": 99})


@pytest.mark.parametrize("task", PROBLEMS)
def test_every_task_has_an_algorithm_for_the_baseline(task):
    assert not presenter.baseline("algorithmic", example_of(task)).text.startswith("\n")


def test_a_prompt_withholds_the_node_count_unless_its_edges_leave_a_node_out():
    question = Question("node_count", SmallGraph(12, tuple((0, node) for node in range(1, 12))))
    assert not any("12" in presenter.prompt(question, trf).text for trf in PAPER_TRFS)
    assert "13 nodes" in presenter.prompt(question.with_graph(nodes=13), "set").text
