"""Does an undirected graph have a cycle?"""

from dynamictrf.problems.base import Problem
from dynamictrf.problems.dice import Dice
from dynamictrf.problems.forms import Namer, YesNo
from dynamictrf.problems.graphs import all_pairs, components, to_networkx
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

    def generate(self, dice: Dice, nodes: int, turn: int) -> tuple[Question, ...]:
        """Three "yes" in four have the counts of their "no". The fourth is Erdős-Rényi."""
        size = dice.between(min(max(3, 2 * nodes // 3), nodes - 1), nodes - 1)
        if turn % 4 == 3 or nodes == 3:
            cyclic = dice.edges(all_pairs(nodes))
        else:
            cyclic = _with_chord(dice, nodes, _forest(dice, nodes, size - 1))
        if len(cyclic) == nodes - len(set(components(nodes, cyclic))):
            return ()
        return (
            Question("cycle", nodes, tuple(cyclic), answer="yes"),
            Question("cycle", nodes, tuple(_forest(dice, nodes, size)), answer="no"),
        )


def _forest(dice: Dice, nodes: int, size: int) -> list[tuple[int, int]]:
    order = dice.shuffled(range(nodes))
    tree = [(order[i], order[dice.between(0, i - 1)]) for i in range(1, nodes)]
    return [(min(edge), max(edge)) for edge in dice.shuffled(tree)[:size]]


def _with_chord(dice: Dice, nodes: int, forest: list[tuple[int, int]]) -> list[tuple[int, int]]:
    tree, taken = components(nodes, forest), set(forest)
    chords = [(u, v) for u, v in all_pairs(nodes) if tree[u] == tree[v] and (u, v) not in taken]
    return dice.shuffled([*forest, dice.choice(chords)]) if chords else forest
