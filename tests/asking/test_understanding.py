import pytest

from dynamictrf.asking.intent import understand
from dynamictrf.asking.mentions import NameIndex
from dynamictrf.asking.phrasings import PHRASINGS
from dynamictrf.asking.tasks import TASKS
from dynamictrf.errors import UserError
from dynamictrf.graph.names import NodeNames
from dynamictrf.problems import PROBLEMS

TOWNS = ["Depot", "Mill", "Store", "Store 7", "Store 70", "Old Town", "St. Mary's (north)", "7"]


def read(question, names=TOWNS, **flags):
    intent = understand(question, NameIndex(NodeNames(names), {}), ["cost", "km"], **flags)
    nodes = (None if node is None else names[node] for node in (intent.source, intent.target))
    return intent.task, *nodes


TWO_ENDED = {
    "shortest_path": [
        "What is the cheapest way from Depot to Store 7?",
        "what's the shortest path from depot to store 7",
        "Find the shortest route between Depot and Store 7.",
        "Cheapest way to Store 7 from Depot?",
        "What is the cheapest way to get to Store 7 from the Depot?",
        "How far is it from Depot to Store 7?",
        "How far is Store 7 from Depot?",
        "Give me the minimum-cost path from 'Depot' to 'Store 7', please.",
        "shortest path Depot -> Store 7",
        "I'm at Depot. How do I get to Store 7?",
        "What is the distance between Depot and Store 7?",
        "What's the quickest way for a truck to get from Depot to Store 7?",
        "What is the cheapest way to ship goods from Depot to Store 7?",
        "Which way from Depot to Store 7 costs the least?",
        "Which route should I take from Depot to Store 7?",
        "Find a path from Depot to Store 7 with minimum total weight.",
        "What is the shortest path from Depot to Store 7 by weight?",
        "How long does it take to get from Depot to Store 7?",
        "How many km from Depot to Store 7?",
        "Give me directions from Depot to Store 7.",
        "Which route from Depot to Store 7 is the cheapest?",
        "Which path from Depot to Store 7 has the lowest total cost?",
        "What is the shortest route by km from Depot to Store 7?",
        "How long is the shortest path from node Depot to node Store 7?",
        "Can you find the quickest route starting at Depot and ending at Store 7?",
        "What is the cost of the cheapest route from Depot to Store 7?",
        "How much does the cheapest way from Depot to Store 7 cost?",
        "Give the shortest path from Depot to Store 7 and its total weight.",
        "How can I get from Depot to Store 7 as cheaply as possible?",
        "How much does it cost to get from Depot to Store 7?",
        "Find the shortest path from Depot to Store 7 in this weighted graph. Explain briefly.",
    ],
    "connectivity": [
        "Is there a path from Depot to Store 7?",
        "Is there any route between Depot and Store 7?",
        "Are Depot and Store 7 connected?",
        "Is Depot connected to Store 7? Answer yes or no.",
        "Can I get from Depot to Store 7?",
        "Can Depot reach Store 7?",
        "Can a truck get from Depot to Store 7?",
        "Can water flow from Depot to Store 7?",
        "Can you get to Store 7 from Depot?",
        "Can one get from Depot to Store 7?",
        "Can we ship goods from Depot to Store 7?",
        "Is it possible for a truck to go from Depot to Store 7 by road?",
        "I'm in Depot. Can I get to Store 7?",
        "Is Depot connected to Store 7, directly or indirectly?",
        "Are Depot and Store 7 linked by a path?",
        "Is Store 7 reachable from Depot?",
        "Can Store 7 be reached from Depot?",
        "Is it possible to drive from Depot to Store 7 at all?",
        "Does a path exist between Depot and Store 7?",
        "Tell me whether Depot and Store 7 are connected to each other.",
        "Are Depot and Store 7 in the same component?",
    ],
    "max_flow": [
        "What is the maximum flow from Depot to Store 7?",
        "max flow Depot to Store 7",
        "What is the maximum amount that can be sent from Depot to Store 7?",
        "How much traffic can go from Depot to Store 7?",
        "How many cars can travel from Depot to Store 7 per hour?",
        "How much data can be transferred from Depot to Store 7?",
        "How much water can reach Store 7 from Depot through the pipes?",
        "What's the most we can ship from Depot to Store 7?",
        "How much water can flow from Depot to Store 7?",
        "How much can I send to Store 7 from Depot?",
        "What is the max-flow with Store 7 as the sink and Depot as the source?",
        "Compute the maximum flow between source Depot and sink Store 7.",
    ],
    "link_prediction": [
        "Is a link between Depot and Store 7 likely?",
        "Predict whether there is a missing edge between Depot and Store 7.",
        "Will Depot and Store 7 collaborate?",
    ],
}


@pytest.mark.parametrize(("task", "text"), [(t, q) for t, qs in TWO_ENDED.items() for q in qs])
def test_a_question_gives_its_task_and_both_ends(task, text):
    assert read(text) == (task, "Depot", "Store 7")


WHOLE = {
    "cycle": [
        "Is there a cycle?",
        "Does this graph contain any cycles?",
        "Does the road network have a loop?",
        "Is the graph cyclic?",
        "Check for cycles",
        "Is there any loop?",
        "Do the roads form a loop anywhere?",
        "Can I drive in a circle?",
        "Is there a cycle in the dependencies?",
        "Are there circular dependencies in these packages?",
    ],
    "topological_sort": [
        "Give a topological order.",
        "Find a topological sorting of the graph",
        "Sort the nodes topologically.",
        "In what order should I take the courses?",
        "In which order can these tasks be done?",
        "What is a valid build order?",
        "In what order should I do these jobs?",
        "In what sequence should we deploy the services?",
        "Order these tasks so that every dependency comes first.",
        "How should I order these tasks?",
        "Give an order of the tasks that respects the dependencies.",
    ],
    "matching": [
        "What is the size of the maximum matching?",
        "Find a maximum bipartite matching between workers and jobs.",
        "How many nurses can be assigned to shifts?",
        "How many applicants can get a job?",
        "How many pairs can be formed?",
        "Assign as many workers as possible to tasks.",
    ],
    "hamilton_path": [
        "Is there a Hamiltonian path?",
        "Find a path that visits every node exactly once.",
        "Can I visit each town exactly once?",
        "Can a truck visit every store without repeating any?",
    ],
}


@pytest.mark.parametrize(("task", "text"), [(t, q) for t, qs in WHOLE.items() for q in qs])
def test_a_question_about_the_whole_graph_gives_its_task(task, text):
    assert read(text) == (task, None, None)


@pytest.mark.parametrize(
    "text",
    [
        "What is the longest path from Depot to Store 7?",
        "What is the second shortest path from Depot to Store 7?",
        "What is the shortest path from Depot to Store 7 avoiding Mill?",
        "What is the shortest path from Depot to Store 7 via Old Town?",
        "What is the cheapest way from Depot to Store 7 and back?",
        "What is the cheapest way from Depot to Store 7 in at most 2 stops?",
        "What is the cheapest way to Depot and Store 7?",
        "What is the cheapest way from Depot to every other town?",
        "What is the cheapest way from Depot to the coast if it rains?",
        "What is the shortest path by time from Depot to Mill?",
        "What is the cheapest path from Depot to Mill with the fewest hops?",
        "How many shortest paths are there from Depot to Mill?",
        "How many paths lead from Depot to Mill?",
        "Is the shortest path from Depot to Mill unique?",
        "Is there a path from Depot to Mill of length 3?",
        "Is there a path from Depot to Mill with cost < 5?",
        "Is there no path from Depot to Mill?",
        "Is there more than one path from Depot to Mill?",
        "Is there one path from Depot to Mill?",
        "Isn't Depot connected to Mill?",
        "Which node is connected to Depot and Mill?",
        "Is any node connected to Depot and Mill?",
        "Is the graph connected?",
        "How many cycles are there?",
        "Is there a cycle through Depot?",
        "Is there a negative cycle?",
        "Is there a Hamiltonian cycle?",
        "Is the graph acyclic?",
        "Is the graph a cycle?",
        "Does the graph have self-loops?",
        "Find a route that visits every road exactly once.",
        "Find the shortest path that visits every node exactly once.",
        "Find a Hamilton path that ends at Mill.",
        "What is the minimum cost maximum flow from Depot to Mill?",
        "What is the minimum cut between Depot and Mill?",
        "What is the maximum weight matching?",
        "Is there a perfect matching?",
        "How many topological orders are there?",
        "Give a reverse topological order.",
        "In what order should I visit the stores?",
        "Which town has the most roads?",
        "Is Mill on the shortest path from Depot?",
        "Is Depot on a path to Mill?",
        "Is the shortest path from Depot to Mill the cheapest?",
        "How many Stores are there?",
        "Can a heavy truck get from Depot to Mill?",
        "Can a truck get from Depot to Mill in an hour?",
        "Can nobody get from Depot to Mill?",
        "Can an edge go from Depot to Mill?",
        "How many roads are there between Depot and Mill?",
        "How many paths can go from Depot to Mill?",
        "How many km can I drive from Depot to Mill?",
        "How much time can pass from Depot to Mill?",
        "How many colours can be assigned to the nodes?",
        "What order is the graph?",
        "Do the nodes have loops?",
        "Do Depot and Mill have an edge to a node?",
    ],
)
def test_a_question_that_only_resembles_a_known_problem_is_free(text):
    assert read(text)[0] == "free"


@pytest.mark.parametrize(
    ("text", "names", "source", "target"),
    [
        ("Is there a path from A to B?", ["B", "A"], "A", "B"),
        ("Is there a path from a to b?", ["b", "a"], "a", "b"),
        ("is a connected to c", ["c", "a"], "a", "c"),
        ("Is there a path from a to A?", ["A", "a"], "a", "A"),
        ("Can I get from I to J?", ["J", "I"], "I", "J"),
        ("What's the max flow from s to t?", ["t", "s"], "s", "t"),
        ("What is the max flow from source to sink?", ["sink", "source"], "source", "sink"),
        ("What is the shortest path from Start to End?", ["End", "Path", "Start"], "Start", "End"),
        ("Is it possible to go from home to work?", ["go", "work", "home"], "home", "work"),
        ("Shortest path from 1 to 10?", ["0", "1", "10"], "1", "10"),
        ("Shortest path from node 007 to node 7.", ["7", "007"], "007", "7"),
        ("Shortest path from 1.5 to 1?", ["1", "5", "1.5"], "1.5", "1"),
        ("Shortest path from Store 70 to Store?", TOWNS, "Store 70", "Store"),
        ("Shortest path from St. Mary’s (north) to 7?", TOWNS, "St. Mary's (north)", "7"),
        ("Shortest path from C++ to C?", ["C", "C++", "C#"], "C++", "C"),
        ("Shortest path from a@b.ch to zürich", ["Zürich", "a@b.ch"], "a@b.ch", "Zürich"),
        ("Is Road to Nowhere connected to X?", ["X", "Road to Nowhere"], "Road to Nowhere", "X"),
        ("Is Longest Cycle connected to Not?", ["Not", "Longest Cycle"], "Longest Cycle", "Not"),
        ("Shortest path from -1 to 1?", ["1", "-1"], "-1", "1"),
        ("Shortest path from (0, 1) to (1, 0)?", ["(1, 0)", "(0, 1)"], "(0, 1)", "(1, 0)"),
        ("Shortest path Old -> Town", ["Old Town", "Town", "Old"], "Old", "Town"),
        ("Shortest path from zurich to old town", ["old_town", "Zürich"], "Zürich", "old_town"),
        ("Shortest path from 東京 to 大阪", ["大阪", "東京"], "東京", "大阪"),
    ],
)
def test_awkward_names_are_found(text, names, source, target):
    assert read(text, names)[1:] == (source, target)


@pytest.mark.parametrize(
    ("text", "hops"),
    [
        ("What is the path with the fewest hops from Depot to Mill?", True),
        ("How many stops does it take to get from Depot to Mill?", True),
        ("What is the shortest path from Depot to Mill by number of edges?", True),
        ("What is the minimum number of steps between Depot and Mill?", True),
        ("How many roads do I need to take from Depot to Mill?", True),
        ("What is the shortest path from Depot to Mill?", False),
    ],
)
def test_fewest_hops_differs_from_cheapest(text, hops):
    intent = understand(text, NameIndex(NodeNames(TOWNS), {}))
    assert (intent.task, intent.phrasing.hops) == ("shortest_path", hops)


@pytest.mark.parametrize(
    ("text", "radius"),
    [
        ("Who are the predecessors of Depot?", 1),
        ("What is the in-degree of Depot?", 1),
        ("Do Depot and Mill have common neighbors?", 1),
        ("Which towns are within 2 hops of Depot?", 2),
        ("Who has mutual friends with Depot?", 2),
        ("Which neighbour of Depot has the most neighbours?", None),
        ("Who are the neighbours of the neighbours of Depot?", None),
        ("Are the neighbours of Depot connected to each other?", None),
        ("Which nodes are not adjacent to Depot?", None),
    ],
)
def test_only_a_question_that_a_neighbourhood_settles_is_local(text, radius):
    intent = understand(text, NameIndex(NodeNames(TOWNS), {}))
    assert (intent.task, intent.radius) == ("free", radius)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "What is the cheapest way from Depot to Stor 7?",
            "no node 'Stor 7'. Did you mean 'Store 7'",
        ),
        ("What is the cheapest way from Depot to Store 9?", "no node 'Store 9'. Did you mean"),
        ("what is the cheapest way from depto to mill", "no node 'depto'. Did you mean 'Depot'"),
        ("Is Old Twon connected to Mill?", "Did you mean 'Old Town'"),
        ("Which towns are far from Deppot?", "Did you mean 'Depot'"),
        ("Is there a path from Depot to Xyzzy?", "no node 'Xyzzy'. Its nodes: 'Depot'"),
        ("Is there a path from 7 to 99?", "no node '99'"),
        ("What is the shortest path?", "--source NAME and --target NAME"),
    ],
)
def test_a_mistyped_name_gets_the_nearest_names(text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_flags_override_the_question():
    cheapest = "What is the cheapest way from Depot to Stor 7?"
    assert read(cheapest, target="Mill") == ("shortest_path", "Depot", "Mill")
    assert read("Cheapest way?", source="Mill", target="7") == ("shortest_path", "Mill", "7")
    assert read("Wie weit von Depot nach Mill?", task="max_flow") == ("max_flow", "Depot", "Mill")
    assert read("Is there a cycle?", task="free") == ("free", None, None)
    assert read("", task="hamilton_path", source="Mill") == ("hamilton_path", "Mill", None)


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("How many nodes have a degree of 2?", []),
        ("Which nodes have 2 friends?", []),
        ("What is the degree of 2?", [2]),
    ],
)
def test_an_amount_is_not_taken_for_a_numbered_node(text, nodes):
    intent = understand(text, NameIndex(NodeNames(list("0123")), {}))
    assert [mention.node for mention in intent.mentions] == nodes
    assert intent.task == ("node_degree" if nodes else "free")


def test_every_built_in_task_but_message_passing_can_be_asked():
    assert set(PHRASINGS) == set(TASKS) == set(PROBLEMS) - {"gnn"}
