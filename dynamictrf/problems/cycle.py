"""Does the graph have a cycle?"""

from dynamictrf.problems.answers import Namer, YesNo
from dynamictrf.problems.base import Problem
from dynamictrf.problems.graphs import all_pairs, components, forward, spanning_forest, to_networkx
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import KnownAnswer, Question, SmallGraph


class Cycle(Problem[str]):
    form = YesNo("cycle", yes="cyclic", no="acyclic|a tree|a forest")
    one_way = True
    answer_format = "yes_no"
    answers = "few"
    group = "perceptual"

    def solution(self, question: Question, name: Namer = str) -> str:
        import networkx as nx

        if question.directed:
            return "no" if nx.is_directed_acyclic_graph(to_networkx(question)) else "yes"
        parts = nx.number_connected_components(to_networkx(question))
        return "yes" if len(question.edges) > question.nodes - parts else "no"

    def chance(self, question: Question) -> float:
        return 0.5

    def rules(self, question: Question) -> dict[str, float]:
        guess = "yes" if len(question.edges) >= question.nodes else "no"
        return {"edges >= nodes": float(guess == self.reference(question))}

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        """Draw a graph with a cycle, and a forest.

        Three times in four they have equal numbers of nodes and edges, so that counting gives
        nothing away. The fourth "yes" is an Erdős-Rényi graph.
        """
        size = rng.between(min(max(3, 2 * nodes // 3), nodes - 1), nodes - 1)
        if turn % 4 == 3 or nodes == 3:
            cyclic = rng.edges(all_pairs(nodes))
        else:
            cyclic = _with_chord(rng, nodes, _forest(rng, nodes, size - 1))
        if len(cyclic) == nodes - len(set(components(nodes, cyclic))):
            return ()
        return (
            Question("cycle", SmallGraph(nodes, tuple(cyclic)), known=KnownAnswer.of("yes")),
            Question(
                "cycle",
                SmallGraph(nodes, tuple(_forest(rng, nodes, size))),
                known=KnownAnswer.of("no"),
            ),
        )

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        """Make a "yes" and a "no" from one graph, adding an edge if it has no cycle.

        Every other undirected pair has equal numbers of edges. A directed pair always has, since
        the two differ only in their directions.
        """
        nodes, edges = question.nodes, [(u, v) for u, v, *_ in question.edges]
        forest = spanning_forest(nodes, edges)
        if len(forest) == len(edges):
            edges = _with_chord(rng, nodes, [(min(edge), max(edge)) for edge in forest])
        if question.directed:
            acyclic = forward(question.with_graph(edges=tuple(edges)), rng)
            cyclic = _with_one_way_cycle(rng, acyclic)
        else:
            acyclic, cyclic = tuple(forest), tuple(edges)
            if turn % 2 and nodes > 3:
                kept = spanning_forest(nodes, rng.shuffled(edges))
                chord = rng.choice([edge for edge in edges if edge not in kept] or edges)
                cyclic = tuple(rng.shuffled(dict.fromkeys([*kept[1:], chord])))
        yes, no = question.with_graph(edges=cyclic), question.with_graph(edges=acyclic)
        return (yes, no) if self.solution(yes) == "yes" else ()


def _forest(rng: SeededRandom, nodes: int, size: int) -> list[tuple[int, int]]:
    order = rng.shuffled(range(nodes))
    tree = [(order[i], order[rng.between(0, i - 1)]) for i in range(1, nodes)]
    return [(min(edge), max(edge)) for edge in rng.shuffled(tree)[:size]]


def _with_chord(
    rng: SeededRandom, nodes: int, forest: list[tuple[int, int]]
) -> list[tuple[int, int]]:
    tree, taken = components(nodes, forest), set(forest)
    chords = [(u, v) for u, v in all_pairs(nodes) if tree[u] == tree[v] and (u, v) not in taken]
    return rng.shuffled([*forest, rng.choice(chords)]) if chords else forest


def _with_one_way_cycle(
    rng: SeededRandom, arcs: tuple[tuple[int, int], ...]
) -> tuple[tuple[int, int], ...]:
    """Turn the edges of one undirected cycle to follow each other."""
    import networkx as nx

    try:
        loop = set(nx.find_cycle(nx.Graph(rng.shuffled(arcs))))
    except nx.NetworkXNoCycle:
        return arcs
    return tuple((v, u) if (v, u) in loop else (u, v) for u, v in arcs)
