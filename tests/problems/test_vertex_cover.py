import pytest

from tests.support.problem_checks import accepted, cases, of_size, subsets, task_read


def test_every_smallest_cover_is_right():
    for graph, question in cases("vertex_cover", 6):
        covers = (nodes for nodes in subsets(graph) if len(graph.edges(nodes)) == graph.size())
        assert accepted(question, subsets(graph)) == of_size(min, covers)


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("Find a minimum vertex cover.", "vertex_cover"),
        ("What is the size of the smallest vertex cover of this graph?", "vertex_cover"),
        ("What is the smallest set of nodes that touches every edge?", "vertex_cover"),
        ("What are the fewest nodes needed to cover all the edges?", "vertex_cover"),
        ("Find a minimum edge cover.", "free"),
        ("Find a minimal vertex cover.", "free"),
        ("Find a minimum weight vertex cover.", "free"),
        ("How many minimum vertex covers are there?", "free"),
        ("Is Depot in a minimum vertex cover?", "free"),
    ],
)
def test_ask_knows_it(text, task):
    assert task_read(text) == task
