"""Turning an understood question into the numbered one that the model and the solver get."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from dynamictrf.asking import subgraphs
from dynamictrf.asking.coverage import (
    column_was_chosen,
    direction_misfit,
    is_asked_by_name,
    kinds_of_edge,
    quantity,
)
from dynamictrf.asking.doubted_rows import Doubted, doubted_rows
from dynamictrf.asking.intent import Intent
from dynamictrf.asking.named import NamedQuestion
from dynamictrf.asking.sources import GraphSource
from dynamictrf.asking.subgraphs import Numbering
from dynamictrf.asking.tasks import FREE, TASKS, task_of
from dynamictrf.errors import UserError
from dynamictrf.graph.graph import plain_weight
from dynamictrf.problems import OWN, Problem
from dynamictrf.problems.graphs import weighted_edges
from dynamictrf.question import Edge, Question, SmallGraph, TaskInputs
from dynamictrf.readers.graphs import SimpleGraph
from dynamictrf.readers.graphs.headings import is_passive, says_comes_first
from dynamictrf.readers.labels import read_labels
from dynamictrf.readers.text import quoted, some

_CLASS_ATTRIBUTES = ("class", "category", "community", "group", "club", "value")


@dataclass(frozen=True)
class Alternative:
    """The same question on another reading of a file that can be read in two ways."""

    question: Question  # with the same node numbers, unless it has `names`
    doubt: str  # what the file leaves open
    assumed: str  # the reading that the prompt shows, as in "with --undirected"
    other: str
    names: tuple[str, ...] | None = None  # of its nodes, if it lacks one


@dataclass(frozen=True)
class PosedQuestion:
    """A question as the model gets it, with all that is needed to read and check the reply."""

    question: Question
    problem: Problem[Any]
    names: tuple[str, ...]  # the user's name for each numbered node
    reading: str  # how the question was understood, in the user's names
    notes: tuple[str, ...] = ()
    arrow: str | None = None  # what an edge means, where the answer turns on it
    alternatives: tuple[Alternative, ...] = ()
    classes: tuple[str, ...] = ()
    true_class: str | None = None  # the target's class in the user's own labels
    expected: Question | None = None  # the same as an own question, with the user's answer
    named: NamedQuestion | None = None  # how an own question's part was chosen
    refusal: str | None = None  # why it has no part, so that only a query can answer it

    @property
    def told_arrow(self) -> str | None:
        """The meaning of an edge to add to the prompt. An order's prompt has its own."""
        return None if self.problem.graph_kind == "order" else self.arrow

    @property
    def counts_parallel_edges(self) -> bool:
        """Whether a solver's question lists some pair of nodes more than once."""
        question = self.question
        ends = tuple if question.directed else frozenset
        pairs = {ends(edge[:2]) for edge in question.edges}
        return self.problem is not OWN and len(pairs) < len(question.edges)

    def name(self, node: int) -> str:
        return self.names[node] if 0 <= node < len(self.names) else f"(unknown node {node})"


def pose_free(intent: Intent, graph: SimpleGraph) -> PosedQuestion:
    """Number the nodes in a free question's text and in its graph."""
    centres = [mention.node for mention in intent.mentions if mention.node is not None]
    if intent.radius:
        shown = subgraphs.neighbourhood(graph, centres, intent.radius)
    else:
        shown = subgraphs.whole(graph)
    text = intent.text
    for mention in reversed(intent.mentions):
        before = text[: mention.start]
        word = "" if before.casefold().endswith(("node ", "vertex ")) else "node "
        text = f"{before}{word}{shown.number(mention.node)}{text[mention.end :]}"
    notes = [*shown.notes, *filter(None, [intent.doubt])]
    if intent.resembles:
        notes.append(
            f"This resembles {intent.resembles} but may ask for more, so the answer is not "
            f"checked. If it asks just that, pass --task {intent.resembles}."
        )
    edges = shown.edges(graph, weighted=graph.weights is not None, loops=True)
    text += intent.legend
    if graph.role:
        text += f' An edge from u to v means "u {graph.role} v".'
    question = Question(FREE, SmallGraph(len(shown.nodes), edges, directed=graph.directed), text)
    return PosedQuestion(
        question, OWN, shown.names(graph), intent.text, (*graph.notes, *notes), graph.arrow
    )


def pose_known(
    intent: Intent, graph: SimpleGraph, source: GraphSource, labels: str | None
) -> PosedQuestion:
    """Make the solver's question, not yet solved. `labels` says where the nodes' classes are."""
    problem, shown = intent.problem, _selection(intent, graph)
    merged = _question(intent, graph, shown)
    # The other built-in problems have one answer whichever way the arrows run.
    arrow_matters = problem.roles or problem.graph_kind == "order" or merged.plugin
    arrow = graph.arrow if merged.directed and arrow_matters else None
    posed = PosedQuestion(merged, problem, shown.names(graph), _reading(intent, graph), arrow=arrow)
    if "labels" in problem.required:
        classes = _class_labels(graph, labels)
        posed = _with_classes(posed, [classes[node] for node in shown.nodes])
    problem.validate(posed.question, posed.name)

    question = _with_parallel_edges(posed.question, intent, graph, source, shown)
    notes = [*graph.notes, *shown.notes, *_notes(intent, graph)]
    if question.edges != merged.edges:
        notes = [note for note in notes if not note.startswith("Merged")]
        notes.append("Each row counts as an edge. To merge them, pass --parallel min, max or sum.")
    alternatives = _alternatives(intent, graph, source, shown)
    return replace(
        posed,
        question=question,
        notes=tuple(notes),
        arrow=arrow if question.directed else None,
        alternatives=tuple(other for other in alternatives if other.question != question),
    )


def _selection(intent: Intent, graph: SimpleGraph) -> Numbering:
    if "hosts" in intent.problem.required:
        return subgraphs.two_sides(graph)
    match task_of(intent.task, intent.problem).shown:
        case "neighbours":
            centres = [node for node in (intent.source, intent.target) if node is not None]
            return subgraphs.neighbourhood(graph, centres, 1)
        case "pair sample" | "class sample":
            return subgraphs.sample(graph, intent.source, cast("int", intent.target))
    return subgraphs.whole(graph)


def _question(intent: Intent, graph: SimpleGraph, shown: Numbering) -> Question:
    """Make the question about the shown nodes, with each pair of them joined at most once."""
    problem, hosts = intent.problem, None
    loops = task_of(intent.task, problem).loops
    edges = shown.edges(graph, weighted=problem.weighted, loops=loops)
    if "hosts" in problem.required:
        edges = tuple(dict.fromkeys((min(edge[:2]), max(edge[:2])) for edge in edges))
        hosts = len(subgraphs.first_side(graph))
    elif problem.graph_kind == "order" and not graph.directed:
        raise UserError(
            "An order needs one-way edges, and this graph is undirected.\n"
            "If each edge runs from its first node to its second, pass --directed."
        )
    elif problem.directed and not graph.directed:
        edges += tuple(cast("Edge", (v, u, *weight)) for u, v, *weight in edges if u != v)
    return Question(
        intent.task,
        SmallGraph(
            len(shown.nodes), edges, directed=problem.directed or (graph.directed and hosts is None)
        ),
        TaskInputs(
            source=shown.number(intent.source), target=shown.number(intent.target), hosts=hosts
        ),
        plugin=None if intent.task in TASKS else problem,
    )


def _with_parallel_edges(
    question: Question,
    intent: Intent,
    graph: SimpleGraph,
    source: GraphSource,
    shown: Numbering,
    *,
    repeats: bool = False,
) -> Question:
    """Put back the parallel edges that reading merged, where they can change the answer.

    With `repeats`, a row that repeats another exactly is an edge too. For a flow it always is.
    """
    task = intent.task
    if not (
        task in ("max_flow", "edge_count")
        or (task == "node_degree" and not intent.phrasing.counts_nodes)
        # With as many edges as nodes there is a cycle anyway.
        or (task == "cycle" and not question.directed and len(question.edges) < question.nodes)
    ):
        return question
    # A two-way road among one-way ones is read as two edges, but is counted as one road.
    either_way = intent.phrasing.either_way or (
        task == "edge_count" and len(source.listing.two_way) > 0
    )
    counts = source.multiplicities(graph, repeats or task == "max_flow", either_way)

    def times(edge: Edge) -> int:
        matters = task != "node_degree" or question.source in edge[:2]
        return counts.get((shown.nodes[edge[0]], shown.nodes[edge[1]]), 1) if matters else 1

    edges: Sequence[Edge]
    if task == "max_flow":
        edges = [
            (u, v, w if times((u, v)) == 1 else plain_weight(float(f"{w * times((u, v)):.15g}")))
            for u, v, w in weighted_edges(question)
        ]
    else:
        edges = [edge for edge in question.edges for _ in range(times(edge))]
    return question.with_graph(edges=tuple(edges), directed=question.directed and not either_way)


def _alternatives(
    intent: Intent, graph: SimpleGraph, source: GraphSource, shown: Numbering
) -> Iterator[Alternative]:
    """Yield the question once more for each thing that had to be assumed about the file."""

    def posed_on(other: SimpleGraph, *, repeats: bool = False) -> Question:
        merged = _question(intent, other, shown)
        return _with_parallel_edges(merged, intent, other, source, shown, repeats=repeats)

    if intent.task not in TASKS or intent.problem.answer_is_given:
        return
    if other := _other_direction(intent, graph, source):
        flags = ["with --undirected", "with --directed"]
        doubt = "The file does not say whether its edges are one-way"
        yield Alternative(posed_on(other), doubt, flags[graph.directed], flags[other.directed])
    if source.options.directed is None and (unsure := _doubt_of_arrows(intent, graph, source)):
        turned = posed_on(source.graph(intent, reverse=True))
        yield Alternative(turned, unsure, "with --directed", "with --reverse")
    if graph.duplicates:
        doubt = "The file has rows that repeat exactly"
        merged = "if they are one edge (--parallel min)"
        yield Alternative(posed_on(graph, repeats=True), doubt, merged, "if each is an edge")
    for doubted in doubted_rows(intent, graph, source.listing):
        yield _without(doubted, posed_on(graph), graph, shown)
    column = graph.weight_name
    if column and intent.weighted and intent.task != "max_flow":
        adds_up = quantity(column) not in ("unknown", "rate", "capacity")
        if not adds_up and not column_was_chosen(intent, column, source):
            doubt = f"Nothing says that {quoted(column)} is a length to add up"
            unweighted = posed_on(source.graph(intent, weight="none"))
            yield Alternative(unweighted, doubt, f'with --weight "{column}"', "with --weight none")


def _without(
    doubted: Doubted, question: Question, graph: SimpleGraph, shown: Numbering
) -> Alternative:
    """Take the doubted edges out of a question, and their node too if it is about all nodes."""
    pairs = set(doubted.pairs)
    if not (graph.directed and question.directed):
        pairs |= {(v, u) for u, v in pairs}
    edges = [e for e in question.edges if (shown.nodes[e[0]], shown.nodes[e[1]]) not in pairs]
    if doubted.node is None or question.inputs != TaskInputs():
        return Alternative(question.with_graph(edges=tuple(edges)), *doubted[2:])
    kept = Numbering([node for node in shown.nodes if node != doubted.node])
    gap = shown.nodes.index(doubted.node)
    edges = [cast("Edge", (u - (u > gap), v - (v > gap), *weight)) for u, v, *weight in edges]
    fewer = question.with_graph(nodes=len(kept.nodes), edges=tuple(edges))
    return Alternative(fewer, *doubted[2:], names=kept.names(graph))


def _doubt_of_arrows(intent: Intent, graph: SimpleGraph, source: GraphSource) -> str | None:
    """Say why the arrows may be meant the other way round, or return None.

    A bare arrow puts its start first. One that says "calls" may as well put its end first, unless
    the question asks for a topological order by that name.
    """
    roles = source.listing.roles
    if graph.role and roles and is_passive(roles[1]):
        return f"An edge may run to the node under {quoted(roles[1])}, or from it"
    by_name = intent.chosen or is_asked_by_name(intent)
    settled = by_name or graph.arrow or source.options.reverse
    labels = [graph.role] if graph.role else kinds_of_edge(graph)
    if intent.problem.graph_kind != "order" or settled or len(labels) != 1:
        return None
    if says_comes_first(labels[0]):
        return None
    return f"The file does not say which end of a {quoted(labels[0])} edge comes first"


def _other_direction(intent: Intent, graph: SimpleGraph, source: GraphSource) -> SimpleGraph | None:
    """Return the graph read the other way, if nothing tells and the question still holds."""
    problem = intent.problem
    # Hamilton paths are not generated on one-way edges, but their solver follows the arrows.
    is_walk = intent.task == "hamilton_path"
    if graph.direction_stated or intent.directed is not None or problem.graph_kind == "order":
        return None
    if not (is_walk or problem.has_one_way_form):
        return None
    try:
        other = source.graph(intent, directed=not graph.directed)
    except UserError:  # A pair has two weights, one each way, so the edges are one-way.
        return None
    return other if is_walk or not direction_misfit(intent, other) else None


def _reading(intent: Intent, graph: SimpleGraph) -> str:
    """Say how the question was understood, in the user's names."""
    source, target = ("" if n is None else graph.names[n] for n in (intent.source, intent.target))
    column = graph.weight_name or ""
    measure = "weight" if column.startswith("column ") or column == "label" else column
    if intent.phrasing.either_way:
        return f"how many edges meet at {source}"
    reading = task_of(intent.task, intent.problem).reading.format(
        source=source,
        target=target,
        start=source and f" from {source}",
        least=f"least total {measure}" if column else "fewest edges",
    )
    return f"{intent.gloss}: {reading}" if intent.gloss else reading


def _notes(intent: Intent, graph: SimpleGraph) -> Iterator[str]:
    """Yield what the user should know about how the solver takes this graph."""

    def name(node: int) -> str:
        return quoted(graph.names[node])

    column = graph.weight_name
    if intent.measure in ("cost", "time") and intent.weighted and column is None:
        about = f"The question is about {intent.measure}"
        yield f"{about}, but the edges have no weights, so each counts 1."
    match intent.task:
        case "cycle":
            if graph.loops:
                looped = name(min(graph.loops))
                yield f"An edge runs from {looped} to itself, which counts as a cycle."
            arcs = set(graph.edges if graph.directed else ())
            if pair := next(((u, v) for u, v in graph.edges if (v, u) in arcs), None):
                ends = " and ".join(map(name, pair))
                yield f"Edges run both ways between {ends}, which counts as a cycle."
        case "max_flow":
            yield f"Capacities are from {quoted(column)}." if column else "Each capacity is 1."
            if not graph.directed:
                yield "The graph is undirected, so each edge carries flow either way."
        case "matching":
            if both := {u for u, _ in graph.edges}.intersection(v for _, v in graph.edges):
                yield (
                    f"A name at both ends of edges, such as {name(min(both))}, is one node on one "
                    "side. If each side is numbered on its own, give the two sides different names."
                )
        case "diameter":
            yield "The diameter is counted in edges, whatever they weigh."


def _class_labels(graph: SimpleGraph, source: str | None) -> list[str | None]:
    """Return each node's class, from `source` or else the one attribute that sounds like it."""
    usual = [name for name in graph.attributes if name.casefold() in _CLASS_ATTRIBUTES]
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
    """Add the shown nodes' classes. The target's is hidden, and is what the answer must be."""
    target = posed.question.target or 0
    shown = [None if node == target else label for node, label in enumerate(labels)]
    classes = sorted({label for label in shown if label is not None})
    if not classes:
        name = quoted(posed.name(target))
        raise UserError(f"No node near {name} has a class, so there is nothing to predict from.")
    numbers = tuple(None if label is None else classes.index(label) for label in shown)
    question = posed.question.with_inputs(labels=numbers)
    return replace(posed, question=question, classes=tuple(classes), true_class=labels[target])
