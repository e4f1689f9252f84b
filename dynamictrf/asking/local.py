"""Questions about one place in a graph, which are shown a bounded part of it."""

from collections.abc import Sequence

from dynamictrf.asking.view import NumberedQuestion, View, in_order, neighbours_near, view_of
from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.formats.graphs import Graph
from dynamictrf.formats.graphs.listing import quoted, some
from dynamictrf.formats.labels import read_labels
from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.graphs import class_neighbourhood, link_neighbourhood
from dynamictrf.problems.seeded import SeededRandom
from dynamictrf.question import Question

_USUAL = ("class", "category", "community", "group", "club", "value")

SAMPLE_NODES = 30
BALL_NODES = 500


def class_labels(graph: Graph, source: str | None) -> list[str | None]:
    """Each node's class, from `source` or else from the one attribute that sounds like it."""
    usual = [name for name in graph.attributes if name.casefold() in _USUAL]
    if source is None and len(usual) != 1:
        known = f" The nodes have: {some(graph.attributes)}." if graph.attributes else ""
        raise UserError(
            "A class question needs the other nodes' classes. Pass --labels with a node "
            f"attribute, or with a file of `node,class` rows.{known}"
        )
    labels = read_labels(source or usual[0], graph)
    numbers = map(labels.classes.get, graph.names)
    return [None if number is None else labels.names[number] for number in numbers]


def ball(graph: Graph, centres: Sequence[int], radius: int) -> tuple[View, tuple[str, ...]]:
    """The nodes within `radius` of a centre, nearest first, and the edges that lead to them."""
    weighted = graph.weights is not None
    if len(graph.names) <= SAMPLE_NODES:
        return view_of(graph, weighted=weighted, loops=True), ()
    around = neighbours_near(graph, centres, radius)
    reached = list(dict.fromkeys([*centres, *(v for u in around for v in sorted(around[u]))]))
    view = view_of(
        graph,
        in_order(graph, reached[:BALL_NODES]),
        weighted=weighted,
        loops=True,
        keep=lambda u, v: u in around or v in around,
    )
    note = f"{_part(view, graph)}: those within {counted(radius, 'hop')} of the question's nodes."
    if len(reached) > BALL_NODES:
        note += f" There are {len(reached):,} of those, so a list or a count will fall short."
    return view, (note,)


def pose_link(graph: Graph, source: int, target: int) -> NumberedQuestion:
    nodes = None
    if len(graph.names) > SAMPLE_NODES and source != target:
        around = neighbours_near(graph, (source, target), 1)
        nodes = link_neighbourhood(around, source, target, SAMPLE_NODES, SeededRandom(seed=0))
    view = view_of(graph, nodes and in_order(graph, nodes), weighted=False)
    question = Question(
        "link_prediction", len(view.names), view.edges, view.number(source), view.number(target)
    )
    reading = f"whether a link between {graph.names[source]} and {graph.names[target]} is missing"
    numbered = NumberedQuestion(question, view.names, reading, notes=_sampled(view, graph))
    PROBLEMS[question.task].validate(question, numbered.name)
    return numbered


def pose_class(graph: Graph, target: int, labels: Sequence[str | None]) -> NumberedQuestion:
    """The target's own label is hidden, and the answer is checked against it if there is one."""
    nodes = None
    if len(graph.names) > SAMPLE_NODES:
        around = neighbours_near(graph, [target], 2)
        nodes = class_neighbourhood(around, target, SAMPLE_NODES, SeededRandom(seed=0))
    view = view_of(graph, nodes and in_order(graph, nodes), weighted=False)
    shown = [None if node == target else labels[node] for node in view.nodes]
    classes = sorted({label for label in shown if label is not None})
    name = graph.names[target]
    if not classes:
        raise UserError(
            f"No node near {quoted(name)} has a class, so there is nothing to predict from."
        )
    question = Question(
        "node_classification",
        len(view.names),
        view.edges,
        target=view.number(target),
        labels=tuple(None if label is None else classes.index(label) for label in shown),
    )
    return NumberedQuestion(
        question,
        view.names,
        f"the class of {name}, judging by the classes around it",
        classes=tuple(classes),
        truth=labels[target],
        notes=_sampled(view, graph),
    )


def _sampled(view: View, graph: Graph) -> tuple[str, ...]:
    whole = len(view.names) == len(graph.names)
    return () if whole else (f"{_part(view, graph)}, sampled from the neighbourhood.",)


def _part(view: View, graph: Graph) -> str:
    return f"The model sees a subgraph of {len(view.names):,} of the {len(graph.names):,} nodes"
