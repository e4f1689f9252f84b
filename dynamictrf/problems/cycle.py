"""Does an undirected graph have a cycle?"""

from dynamictrf.problems.base import Problem
from dynamictrf.problems.forms import Namer, YesNo
from dynamictrf.problems.graphs import all_pairs, components, to_networkx
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question


class Cycle(Problem[str]):
    form = YesNo("cycle")

    def solution(self, question: Question, name: Namer = str) -> str:
        import networkx as nx

        parts = nx.number_connected_components(to_networkx(question))
        return "yes" if len(question.edges) > question.nodes - parts else "no"

    def chance(self, question: Question) -> float:
        return 0.5

    def rules(self, question: Question) -> dict[str, float]:
        guess = "yes" if len(question.edges) >= question.nodes else "no"
        return {"edges >= nodes": float(guess == self.reference(question))}

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        """Three "yes" in four have the counts of their "no". The fourth is Erdős-Rényi."""
        size = rng.between(min(max(3, 2 * nodes // 3), nodes - 1), nodes - 1)
        if turn % 4 == 3 or nodes == 3:
            cyclic = rng.edges(all_pairs(nodes))
        else:
            cyclic = _with_chord(rng, nodes, _forest(rng, nodes, size - 1))
        if len(cyclic) == nodes - len(set(components(nodes, cyclic))):
            return ()
        return (
            Question("cycle", nodes, tuple(cyclic), answer="yes"),
            Question("cycle", nodes, tuple(_forest(rng, nodes, size)), answer="no"),
        )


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
