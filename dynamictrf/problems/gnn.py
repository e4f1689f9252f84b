"""Message passing: in each layer, a node's vector becomes the sum of its neighbours' vectors."""

from fractions import Fraction

from dynamictrf.errors import UserError
from dynamictrf.problems.answers import Namer, NodeVectors, Vectors, same_number, spell_vector
from dynamictrf.problems.base import Marks, NodeData, Problem
from dynamictrf.problems.graphs import all_pairs, coverage_fault, neighbours
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question, SmallGraph, TaskInputs

MAX_LAYERS = 10
_LONGEST_CAPTION = 10  # The prompt lists the vectors in any case.


class MessagePassing(Problem[Vectors]):
    form = NodeVectors()
    required = ("features", "layers")
    answer_format = "embeddings"
    title = "GNN"

    def validate(self, question: Question, name: Namer = str) -> None:
        super().validate(question, name)
        features = question.inputs.features or ()
        if len(features) != question.nodes:
            raise UserError(
                f"`features` has {len(features)} vectors. Give one for each of the "
                f"{question.nodes} nodes."
            )
        if not features[0] or any(len(row) != len(features[0]) for row in features):
            raise UserError(
                "The vectors in `features` must all have the same length, of 1 or more."
            )
        if question.inputs.layers not in range(1, MAX_LAYERS + 1):
            raise UserError(
                f"`layers` is {question.inputs.layers}. Give a number from 1 to {MAX_LAYERS}."
            )

    def solution(self, question: Question, name: Namer = str) -> Vectors:
        around = neighbours(question.nodes, question.edges)
        rows = [
            [value if isinstance(value, int) else Fraction(str(value)) for value in row]
            for row in question.inputs.features or ()
        ]
        width = range(len(rows[0]))
        for _ in range(question.inputs.layers or 0):
            rows = [[sum(rows[other][i] for other in near) for i in width] for near in around]
        return {node: [float(value) for value in row] for node, row in enumerate(rows)}

    def fault(self, question: Question, given: Vectors, name: Namer = str) -> str | None:
        if fault := coverage_fault(question, list(given), name):
            return fault
        for node, right in self.reference(question).items():
            if len(given[node]) != len(right) or not all(map(same_number, given[node], right)):
                return f"node {name(node)} has {spell_vector(right)}"
        return None

    def chance(self, question: Question) -> float:
        return 0.0

    def generate(self, rng: SeededRandom, nodes: int, turn: int) -> tuple[Question, ...]:
        edges = tuple(rng.edges(all_pairs(nodes)))
        features = _features(rng, nodes)
        return (
            (Question("gnn", SmallGraph(nodes, edges), TaskInputs(features=features, layers=1)),)
            if edges
            else ()
        )

    def from_graph(self, question: Question, rng: SeededRandom, turn: int) -> tuple[Question, ...]:
        return (question.with_inputs(features=_features(rng, question.nodes), layers=1),)

    def wording_key(self, question: Question) -> str:
        return question.task if question.inputs.layers in (None, 1) else f"{question.task}_layers"

    def marks(self, question: Question) -> Marks:
        vectors = [f"[{','.join(map(str, vector))}]" for vector in question.inputs.features or ()]
        fit = all(len(vector) <= _LONGEST_CAPTION for vector in vectors)
        return Marks(captions=dict(enumerate(vectors)) if fit else {})

    def node_data(self, question: Question, *, in_text: bool) -> NodeData:
        rows = enumerate(question.inputs.features or ())
        return "features", [{"u": node, "vector": list(vector)} for node, vector in rows]


def _features(rng: SeededRandom, nodes: int) -> tuple[tuple[int, int], ...]:
    return tuple((rng.between(0, 1), rng.between(0, 1)) for _ in range(nodes))
