"""A problem's facts are its own: no other code but `ask` names a task."""

import ast
from pathlib import Path

import networkx as nx

from dynamictrf.problems import PROBLEMS, Problem
from dynamictrf.problems.answers import Number
from dynamictrf.problems.generation import generate
from dynamictrf.question import ALWAYS_DIRECTED, ANSWER_IN_THE_ID
from dynamictrf.trfs.prompts import Presenter

ROOT = Path(__file__).parents[2]
SOURCE = ("dynamictrf", "deployments", "flows", "storage", "tasks")
# The English of `ask`, and the importers of public benchmarks.
EXEMPT = (
    "dynamictrf/problems/",
    "dynamictrf/asking/",
    "dynamictrf/readers/nlgraph.py",
    "dynamictrf/readers/held_out.py",
)
# Words that merely equal a task's name.
HOMONYMS = {
    ("dynamictrf/trfs/names.py", "matching"),  # GITQA's definition of its base style
    ("dynamictrf/trfs/wording.py", "matching"),  # a table of the wording file
}


def test_no_code_outside_problems_and_asking_names_a_task():
    files = [path for folder in SOURCE for path in (ROOT / folder).rglob("*.py")]
    named = {
        (name, node.value)
        for path in files
        if not (name := path.resolve().relative_to(ROOT.resolve()).as_posix()).startswith(EXEMPT)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in PROBLEMS
    }
    in_ids = {("dynamictrf/question.py", task) for task in ALWAYS_DIRECTED | ANSWER_IN_THE_ID}
    assert named == HOMONYMS | in_ids


def test_the_facts_that_ids_depend_on_agree_with_the_problems():
    assert {task for task in PROBLEMS if PROBLEMS[task].directed} == ALWAYS_DIRECTED
    assert {task for task in PROBLEMS if PROBLEMS[task].answer_is_given} == ANSWER_IN_THE_ID


class Leaves(Problem):
    form = Number()
    answer_format = "number"
    wording = {"question": "How many nodes have one edge?"}  # noqa: RUF012

    def solution(self, question, name=str):
        ends = [node for edge in question.edges for node in edge]
        return sum(ends.count(node) == 1 for node in range(question.nodes))

    def chance(self, question):
        return 0.0


def test_a_problem_outside_the_table_is_generated_and_shown_in_its_own_words():
    stars = {"families": ["star"], "known_families": {"star": lambda n, _: nx.star_graph(n - 1)}}
    (question,) = generate(["leaves"], 1, (4, 4), problems={"leaves": Leaves()}, **stars)
    assert question.answer == "3"
    text = Presenter().prompt(question, "set").text
    assert ")\nHow many nodes have one edge?\nPut the number in tags" in text
