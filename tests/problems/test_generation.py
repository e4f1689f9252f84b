from collections import Counter
from statistics import fmean

import pytest

from dynamictrf.digest import digest
from dynamictrf.errors import UserError
from dynamictrf.grading import grade, reference_rules
from dynamictrf.problems import PROBE_TASKS, PROBLEMS
from dynamictrf.problems.generation import generate, sample
from dynamictrf.question import KnownAnswer, Question, SmallGraph

TASKS = (*PROBE_TASKS, "gnn")
GOLDEN = {
    "connectivity": "6a884fa2",
    "cycle": "de9bd6c5",
    "topological_sort": "b9208bbf",
    "shortest_path": "d0dfb9b4",
    "max_flow": "8d60d360",
    "matching": "49ed56ad",
    "hamilton_path": "7a3dbfa0",
    "gnn": "c6c65771",
}


@pytest.fixture(scope="module")
def drawn():
    return {task: generate([task], 200) for task in TASKS}


def test_a_seed_gives_the_same_questions_in_every_release(drawn):
    """A change here would re-buy every user's replies: add a generator version instead."""
    assert {task: digest({"ids": [q.id for q in drawn[task]]})[:8] for task in TASKS} == GOLDEN


@pytest.mark.parametrize("task", TASKS)
def test_questions_are_valid_and_their_answers_right(drawn, task):
    for question in drawn[task]:
        PROBLEMS[task].validate(question)
        assert grade(question.with_answer(None), f"<answer>{question.answer}</answer>").correct
    sizes = [question.nodes for question in drawn[task]]
    assert 3 <= min(sizes) <= 5
    assert max(sizes) == 30


def test_more_questions_or_other_tasks_change_no_earlier_question(drawn):
    fewer = generate(reversed(TASKS), 7)
    assert fewer == [question for task in reversed(TASKS) for question in drawn[task][:7]]


def test_neighbouring_seeds_share_no_question():
    first, second = (generate(TASKS, 10, nodes=(8, 12), seed=seed) for seed in (0, 1))
    assert not {q.id for q in first} & {q.id for q in second}


@pytest.mark.parametrize("task", ["connectivity", "cycle"])
def test_yes_and_no_alternate_and_size_does_not_tell_them_apart(drawn, task):
    assert [question.answer for question in drawn[task]] == ["yes", "no"] * 100
    pairs = list(zip(drawn[task][::2], drawn[task][1::2], strict=True))
    assert all(yes.nodes == no.nodes for yes, no in pairs)
    assert fmean(len(yes.edges) == len(no.edges) for yes, no in pairs) >= 0.7


def test_counting_edges_does_not_solve_the_cycle_questions(drawn):
    assert fmean(reference_rules(q)["edges >= nodes"] for q in drawn["cycle"]) < 0.65


@pytest.mark.parametrize("task", ["topological_sort", "hamilton_path"])
def test_counting_upward_seldom_solves_an_ordering(drawn, task):
    counted = (grade(q, "->".join(map(str, range(q.nodes)))).correct for q in drawn[task])
    assert fmean(counted) < 0.1


def test_the_order_of_the_edges_does_not_spell_out_the_planted_path(drawn):
    large = [question for question in drawn["hamilton_path"] if question.nodes > 10]
    assert fmean(0 in question.edges[0] for question in large) < 0.3
    assert not any(list(question.edges) == sorted(question.edges) for question in large)


@pytest.mark.parametrize("task", TASKS)
def test_tiny_graphs_do_not_repeat_even_with_their_edges_reordered(task):
    size = 12 if task == "cycle" else 24
    questions = generate([task], size, nodes=(3, 4))
    assert {question.nodes for question in questions} <= {3, 4}
    assert (
        len({q.with_graph(edges=tuple(sorted(q.edges))).with_answer(None) for q in questions})
        == size
    )


def test_running_out_of_distinct_graphs_is_an_error():
    with pytest.raises(UserError, match="only 2 distinct cycle questions, not 3"):
        generate(["cycle"], 3, nodes=(3, 3))


def test_a_newer_generator_is_refused():
    with pytest.raises(UserError, match="no question generator 2"):
        generate(["cycle"], 1, version=2)


STRATA = {("easy", "yes"): 10, ("easy", "no"): 10, ("hard", "yes"): 40, ("hard", "no"): 40}
POOL = [
    Question(
        "cycle",
        SmallGraph(100 * block + index, ()),
        known=KnownAnswer.of(answer),
        difficulty=difficulty,
    )
    for block, ((difficulty, answer), size) in enumerate(STRATA.items())
    for index in range(size)
]


def test_a_sample_keeps_the_share_of_each_difficulty_and_answer():
    shares = Counter((q.difficulty, q.answer) for q in sample(POOL, 20, seed=0))
    assert shares == {stratum: size // 5 for stratum, size in STRATA.items()}


def test_a_larger_sample_extends_a_smaller_one_whatever_the_order_of_the_file():
    assert sample(POOL, 30, seed=0)[:7] == sample(POOL[::-1], 7, seed=0)
    assert set(sample(POOL, 7, seed=0)) != set(sample(POOL, 7, seed=1))


def test_a_sample_holds_each_question_once():
    assert Counter(sample(POOL * 2, 1000, seed=0)) == Counter(POOL)
