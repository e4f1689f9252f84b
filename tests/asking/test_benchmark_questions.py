"""How `ask` reads, shows and checks the problems beyond the paper's."""

import networkx as nx
import pytest

from dynamictrf import UserError, ask
from tests.support.problem_checks import task_read

ASKED = {
    "edge_existence": """Is there an edge between Depot and Mill?
        Is there a road from Depot to Mill?
        Is Depot directly connected to Mill?
        Are Depot and Mill adjacent?
        Is node Depot adjacent to node Mill?
        Are Depot and Mill neighbours?
        Is Depot a neighbor of Mill?
        Do Depot and Mill share an edge?
        Does an edge exist between Depot and Mill?
        Does Depot have a direct link to Mill?
        Are Depot and Mill connected by an edge?
        Is Depot connected to Mill by an edge?
        Is there a direct connection between Depot and Mill?""",
    "node_degree": """What is the degree of Depot?
        What's Depot's degree?
        degree of node Depot
        How many neighbours does Depot have?
        How many edges does Depot have in this graph?
        How many connections does Store 7 have?
        How many edges are incident to Depot?
        How many roads meet at Depot?
        How many nodes are adjacent to Depot?
        What is the number of neighbors of Depot?
        What is the out-degree of Depot?
        How many edges leave Depot?""",
    "node_count": """How many nodes are there?
        How many nodes are in this graph?
        How many vertices does the graph have?
        How many nodes does this network contain in total?
        What is the total number of nodes in the graph?
        Count the nodes.
        node count""",
    "edge_count": """How many edges are there in the graph?
        How many edges does it have?
        How many links are there?
        How many roads are there in total?
        What's the number of edges?
        Count the edges in this undirected graph.""",
    "neighbors": """Who are the neighbours of Depot?
        What are the neighbors of node Depot?
        List all of Depot's neighbours.
        List all the neighbors of Old Town in the graph.
        Which nodes are adjacent to Depot?
        Which nodes are directly connected to Depot?
        List the nodes adjacent to Depot.
        Who are Depot's friends?
        Which nodes share an edge with Depot?
        What are the successors of Depot?
        Which nodes does Depot point to?""",
    "common_neighbors": """What are the common neighbours of Depot and Mill?
        Find the common neighbors between Depot and Mill.
        Which neighbours do Depot and Mill have in common?
        Which neighbors do Depot and Mill share?
        What common neighbors do Depot and Mill have?
        Who are the mutual friends of Depot and Mill?
        Which nodes are adjacent to both Depot and Mill?
        Which nodes are neighbors of both Depot and Mill?""",
    "components": """How many connected components are there?
        How many components does the graph have?
        What is the number of connected components in this graph?
        Count the connected components.
        How many separate parts does the network have?""",
    "triangles": """How many triangles are there?
        How many triangles are in this graph?
        How many distinct triangles does the graph contain?
        Count the triangles.
        What is the number of triangles?""",
    "diameter": """What is the diameter?
        What is the diameter of the graph?
        What's the graph's diameter in hops?
        Compute the diameter of this network.
        How long is the longest shortest path?""",
    "spanning_tree": """Find a minimum spanning tree.
        What is the minimum spanning tree of this graph?
        What is the total weight of the MST?
        Which edges form the minimum-cost spanning tree?
        Give the minimum spanning tree by km.
        What is the cheapest way to connect all the towns?
        What is the cheapest set of roads that connects every town?""",
    "coloring": """What is the chromatic number?
        What is the chromatic number of this graph?
        Colour the graph with the fewest colours.
        Color the nodes using the minimum number of colors.
        Color the graph with as few colors as possible.
        How many colours are needed to colour the graph?
        How many colors do I need to color the nodes so that no two adjacent nodes share a color?
        What is the minimum number of colors needed to properly color this graph?
        Colour the nodes so that neighbours differ, using the fewest colours.
        Find an optimal vertex coloring.""",
    "tsp": """Solve the travelling salesman problem.
        Solve TSP for this graph.
        What is the optimal traveling salesman tour starting at Depot?
        What is the shortest tour that visits every town exactly once?
        What is the cheapest round trip through all the towns?
        Find the shortest round trip from Depot that visits every town once.
        Find the shortest route that visits every city exactly once and returns to the start.
        What is the shortest Hamiltonian cycle?""",
    "max_clique": """What is the largest clique?
        Find a maximum clique in the graph.
        How big is the biggest clique?
        What is the size of the maximum clique?
        Which nodes form the largest clique?
        What is the clique number?
        What is the largest group of people who all know each other?""",
    "independent_set": """Find a maximum independent set.
        What is the size of the largest independent set?
        What is the independence number of the graph?
        What is the largest set of nodes with no edges between them?
        Find the largest set of nodes such that no two are adjacent.""",
    "free": """Which node has the most neighbours?
        Which node has the highest degree?
        What is the average degree?
        What is the weighted degree of Depot?
        What is the in-degree of Depot?
        What is the degree centrality of Depot?
        How many nodes have no edges?
        How many nodes are connected to Depot?
        How many edges does a node have?
        How many edges does the shortest cycle have?
        What is the maximum number of edges?
        Which nodes are connected to Depot?
        Who are the friends of Depot's friends?
        Who are the neighbours of Depot and Mill?
        Which nodes are adjacent to Depot or Mill?
        Is there an edge of weight 3 between Depot and Mill?
        Is there no edge between Depot and Mill?
        Do Depot and Mill share a neighbour?
        Do Depot and Mill have neighbours?
        Are Depot and Mill adjacent to the same node?
        Is Depot adjacent to a neighbour of Mill?
        How many strongly connected components are there?
        What is the largest connected component?
        How many nodes are in the largest component?
        How many triangles contain Depot?
        Is there a triangle?
        What is the weighted diameter?
        What is the diameter in km?
        What is the diameter of the largest component?
        Find a maximum spanning tree.
        How many minimum spanning trees are there?
        Is the minimum spanning tree unique?
        Can the graph be coloured with 3 colours?
        How many colours are needed to colour the edges?
        What is the edge chromatic number?
        What is the shortest tour that visits every road?
        What is the shortest tour of all the towns except Mill?
        Find a maximal clique.
        What is the largest clique that contains Depot?
        How many maximum cliques are there?
        Find a maximum weight independent set.""",
}


@pytest.mark.parametrize("task", ASKED)
def test_a_problem_is_known_by_the_ways_that_people_ask_it(task):
    texts = [text.strip() for text in ASKED[task].split("\n")]
    assert {text: task_read(text) for text in texts} == dict.fromkeys(texts, task)


KITE = "from,to,km\nA,B,1\nB,C,2\nC,D,3\nD,A,4\nA,C,5\n"


@pytest.mark.parametrize(
    ("question", "right", "wrong", "shown"),
    [
        ("Are B and D adjacent?", "no", "yes", "no"),
        ("What is the degree of C?", "3", "2", "3"),
        ("Who are the neighbours of B?", "2, 0", "none", "A, C"),
        ("Find the largest independent set.", "3, 1", "0, 1", "B, D (2 nodes)"),
        ("Find the MST.", "0-1, 2-1, 2-3", "0-1, 1-2, 0-3", "(A, B), (B, C), (C, D) (total 6)"),
        ("Solve the TSP.", "0->1->2->3", "0->2->1->3", "A -> B -> C -> D -> A (total 10)"),
        (
            "What is the chromatic number?",
            "0: 1; 1: 2; 2: 3; 3: 2",
            "0: 1; 1: 2; 2: 3; 3: 4",
            "A: 0; B: 1; C: 2; D: 1 (3 colours)",
        ),
    ],
)
def test_an_answer_is_checked_and_given_in_names(
    answered, graph_file, question, right, wrong, shown
):
    good, bad = (answered(graph_file(KITE), question, reply) for reply in (right, wrong))
    assert (good.verified, good.answer) == (True, shown)
    assert (bad.correct, bad.right_answer) == (False, shown)
    assert (good.path is None) == ("->" not in shown)


@pytest.mark.parametrize(
    ("graph", "question", "task"),
    [
        (nx.DiGraph([(0, 1)]), "What is the degree of 0?", "free"),
        (nx.DiGraph([(0, 1)]), "What is the out-degree of 0?", "node_degree"),
        (nx.DiGraph([(0, 1)]), "Which nodes are adjacent to 0?", "free"),
        (nx.DiGraph([(0, 1)]), "Is there an edge between 0 and 1?", "free"),
        (nx.DiGraph([(0, 1)]), "Is there an edge from 1 to 0?", "edge_existence"),
        (nx.DiGraph([(0, 1)]), "How many components are there?", "free"),
        (nx.Graph([(0, 1), (1, 1)]), "What is the degree of 1?", "free"),
        (nx.Graph([(0, 1), (1, 1)]), "What is the degree of 0?", "node_degree"),
        (nx.star_graph(600), "What is the degree of 1?", "node_degree"),
        (nx.star_graph(600), "Is there an edge between 0 and 600?", "edge_existence"),
        (nx.cycle_graph(16), "Solve the TSP.", "free"),
    ],
)
def test_what_is_unclear_or_too_large_is_never_checked(graph, question, task):
    answer = ask(graph, question, dry_run=True)
    assert answer.task == task
    assert task != "free" or "checked" in " ".join(answer.notes)


def test_a_chosen_task_past_its_limit_is_refused():
    with pytest.raises(UserError, match="up to 15 nodes, and this graph has 16"):
        ask(nx.cycle_graph(16), task="tsp", dry_run=True)
