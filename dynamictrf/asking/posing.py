"""Turning an intent and a graph into a numbered question, on the part that the model is shown."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dynamictrf.asking.intent import FREE, Intent
from dynamictrf.console import counted
from dynamictrf.errors import UserError
from dynamictrf.problems import OWN, PROBLEMS, Problem
from dynamictrf.problems.base import SearchTimeoutError
from dynamictrf.problems.graphs import SAMPLE_NODES, neighbours_near
from dynamictrf.problems.phrasings import MEASURES, Asked
from dynamictrf.question import Edge, Question
from dynamictrf.readers.graphs import Graph
from dynamictrf.readers.graphs.headings import words
from dynamictrf.readers.graphs.listing import quoted, some
from dynamictrf.readers.labels import read_labels

BALL_NODES = 500
_USUAL = ("class", "category", "community", "group", "club", "value")


@dataclass(frozen=True)
class PosedQuestion:
    question: Question
    problem: Problem[Any]
    names: tuple[str, ...]  # the user's name for each numbered node
    reading: str  # how the question was understood, in the user's names
    classes: tuple[str, ...] = ()
    truth: str | None = None  # the class that the user's own labels give
    notes: tuple[str, ...] = ()
    doubt: str | None = None  # why a known problem is asked as a free question
    arrow: str | None = None  # what an edge means, where the answer turns on it
    expected: Question | None = None  # the same as an own question, with the user's answer

    @property
    def told_arrow(self) -> str | None:
        """An order's prompt says in its own words what an edge means."""
        return None if self.problem.graph_kind == "order" else self.arrow

    def name(self, node: int) -> str:
        return self.names[node] if 0 <= node < len(self.names) else f"(unknown node {node})"


@dataclass(frozen=True)
class View:
    nodes: Sequence[int]  # the graph's node for each of the model's numbers
    names: tuple[str, ...]
    edges: tuple[Edge, ...]

    def number(self, node: int | None) -> int | None:
        return None if node is None else self.nodes.index(node)


def view_of(
    graph: Graph,
    nodes: Sequence[int] | None = None,
    *,
    weighted: bool,
    loops: bool = False,
    keep: Callable[[int, int], bool] | None = None,
) -> View:
    """The edges among `nodes`, or all. Where weights are wanted and there are none, each is 1."""
    nodes = in_order(graph, range(len(graph.names))) if nodes is None else nodes
    number = {node: position for position, node in enumerate(nodes)}
    listed = zip(graph.edges, graph.weights or [1] * len(graph.edges), strict=True)
    extra = [((node, node), weight) for node, weight in graph.loops.items()] if loops else []
    edges: list[Edge] = [
        (number[u], number[v], weight) if weighted else (number[u], number[v])
        for rows in (listed, extra)
        for (u, v), weight in rows
        if u in number and v in number and (keep is None or keep(u, v))
    ]
    return View(nodes, tuple(graph.names[node] for node in nodes), tuple(edges))


def in_order(graph: Graph, nodes: Iterable[int]) -> list[int]:
    """Numbers sort by value, so that a graph named 0 to n-1 keeps its names."""
    nodes = sorted(nodes)
    if all(graph.names[node].isdecimal() for node in nodes):
        nodes.sort(key=lambda node: (len(graph.names[node]), graph.names[node]))
    return nodes


def pose(intent: Intent, graph: Graph, labels: str | None = None) -> PosedQuestion:
    """The question is not solved yet. `labels` is the file or attribute that has the classes."""
    problem = intent.problem
    if problem is OWN:
        return _pose_free(intent, graph, intent.doubt)
    asked = Asked(graph, intent.source, intent.target, intent.ordered, quoted)
    if reason := problem.why_unchecked(asked) or _too_large(intent, graph):
        if not intent.text:
            raise UserError(f"{reason}\nOr write the question out, to get an unchecked answer.")
        return _pose_free(intent, graph, reason)
    if problem.radius:
        centres = [node for node in (intent.source, intent.target) if node is not None]
        view, said = _ball(graph, centres, problem.radius, loops=problem.loops)
    else:
        nodes = [node for group in problem.shown(asked) for node in in_order(graph, group)]
        view = view_of(graph, nodes, weighted=problem.weighted, loops=problem.loops)
        said = _sampled(view, graph)
    ends = view.number(intent.source), view.number(intent.target)
    plugin = None if intent.task in PROBLEMS else problem
    directed = problem.directed or (problem.one_way and graph.directed)
    question = Question(
        intent.task, len(view.names), view.edges, *ends, directed=directed, plugin=plugin
    )
    notes = (*said, *_other_measure(intent, graph), *problem.notes(asked))
    # The other built-in problems have one answer whichever way the arrows run.
    turns_on_it = problem.roles or problem.graph_kind == "order" or plugin
    posed = PosedQuestion(
        problem.posed(question, asked),
        problem,
        view.names,
        _reading(intent, graph),
        notes=notes,
        arrow=graph.arrow if directed and turns_on_it else None,
    )
    if "labels" in problem.required:
        classes = _class_labels(graph, labels)
        posed = _with_classes(posed, [classes[node] for node in view.nodes])
    problem.validate(posed.question, posed.name)
    return posed


def _too_large(intent: Intent, graph: Graph) -> str | None:
    """A task that the user chose is refused instead, when it is validated."""
    problem, nodes = intent.problem, len(graph.names)
    if problem.max_nodes and nodes > problem.max_nodes and not intent.chosen:
        return (
            f"The task {intent.task} is solved exactly for up to {problem.max_nodes:,} nodes, and "
            f"this graph has {nodes:,}, so the answer cannot be checked."
        )
    centres = [node for node in (intent.source, intent.target) if node is not None]
    if problem.radius and nodes > BALL_NODES:
        around = neighbours_near(graph.edges, centres, problem.radius)
        if len(set(centres).union(*around.values())) > BALL_NODES:
            return "The model cannot be shown all the neighbours, so the answer cannot be checked."
    return None


def solved(posed: PosedQuestion) -> PosedQuestion:
    """With the right answer. Raises where there is none, so that no money is spent on it."""
    question, problem = posed.question, posed.problem
    if problem is OWN or problem.answer_is_given:
        return posed
    try:
        answer = problem.solve(question, posed.name)
    except SearchTimeoutError as error:
        note = f"{error} A path that the model gives is still checked."
        return replace(posed, notes=(*posed.notes, note))
    return replace(posed, question=replace(question, answer=answer))


def _pose_free(intent: Intent, graph: Graph, doubt: str | None) -> PosedQuestion:
    weighted = graph.weights is not None
    notes: tuple[str, ...] = (doubt,) if doubt else ()
    if radius := intent.radius or intent.problem.radius:
        centres = [mention.node for mention in intent.mentions if mention.node is not None]
        view, said = _ball(graph, centres, radius, loops=True)
        notes = (*said, *notes)
    else:
        view = view_of(graph, weighted=weighted, loops=True)
    text = intent.text
    for mention in reversed(intent.mentions):
        before = text[: mention.start]
        word = "" if before.casefold().endswith(("node ", "vertex ")) else "node "
        text = f"{before}{word}{view.number(mention.node)}{text[mention.end :]}"
    if intent.resembles:
        notes += (
            f"This resembles {intent.resembles} but may ask for more, so the answer is not "
            f"checked. If it asks just that, pass --task {intent.resembles}.",
        )
    question = Question(FREE, len(view.names), view.edges, directed=graph.directed, text=text)
    return PosedQuestion(
        question, OWN, view.names, intent.text, notes=notes, doubt=doubt, arrow=graph.arrow
    )


def _ball(
    graph: Graph, centres: Sequence[int], radius: int, *, loops: bool
) -> tuple[View, tuple[str, ...]]:
    """The nodes within `radius` of a centre, nearest first, and the edges that lead to them."""
    weighted = graph.weights is not None
    if len(graph.names) <= SAMPLE_NODES:
        return view_of(graph, weighted=weighted, loops=loops), ()
    around = neighbours_near(graph.edges, centres, radius)
    reached = list(dict.fromkeys([*centres, *(v for u in around for v in sorted(around[u]))]))
    view = view_of(
        graph,
        in_order(graph, reached[:BALL_NODES]),
        weighted=weighted,
        loops=loops,
        keep=lambda u, v: u in around or v in around,
    )
    note = f"{_part(view, graph)}: those within {counted(radius, 'hop')} of the question's nodes."
    if len(reached) > BALL_NODES:
        note += f" There are {len(reached):,} of those, so a list or a count will fall short."
    return view, (note,)


def _class_labels(graph: Graph, source: str | None) -> list[str | None]:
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


def _with_classes(posed: PosedQuestion, labels: Sequence[str | None]) -> PosedQuestion:
    """The target's own label is hidden, and the answer is checked against it if there is one."""
    target = posed.question.target or 0
    shown = [None if node == target else label for node, label in enumerate(labels)]
    classes = sorted({label for label in shown if label is not None})
    if not classes:
        name = quoted(posed.name(target))
        raise UserError(f"No node near {name} has a class, so there is nothing to predict from.")
    numbers = tuple(None if label is None else classes.index(label) for label in shown)
    question = replace(posed.question, labels=numbers)
    return replace(posed, question=question, classes=tuple(classes), truth=labels[target])


def _reading(intent: Intent, graph: Graph) -> str:
    source, target = ("" if n is None else graph.names[n] for n in (intent.source, intent.target))
    column = graph.weight_name or ""
    measure = "weight" if column.startswith("column ") or column == "label" else column
    reading = (intent.problem.reading or "").format(
        source=source,
        target=target,
        start=source and f" from {source}",
        least=f"least total {measure}" if column else "fewest edges",
    )
    return f"{intent.gloss}: {reading}" if intent.gloss else reading


def _other_measure(intent: Intent, graph: Graph) -> list[str]:
    """A warning where the fastest way, say, is going to be the one with the fewest km."""
    asked, column = intent.measure, graph.weight_name
    if asked not in ("cost", "time") or not intent.weighted:
        return []
    if column is None:
        return [f"The question is about {asked}, but the edges have no weights, so each counts 1."]
    held = [name for name, (_, terms) in MEASURES.items() if set(terms.split()) & {*words(column)}]
    if held and asked not in held:
        return [f"The question is about {asked}, but the weights are from {quoted(column)}."]
    return []


def _sampled(view: View, graph: Graph) -> tuple[str, ...]:
    whole = len(view.names) == len(graph.names)
    return () if whole else (f"{_part(view, graph)}, sampled from the neighbourhood.",)


def _part(view: View, graph: Graph) -> str:
    return f"The model sees a subgraph of {len(view.names):,} of the {len(graph.names):,} nodes"
