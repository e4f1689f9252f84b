"""Turning an intent and a graph into a numbered question."""

from dataclasses import replace

from dynamictrf.asking import one_way
from dynamictrf.asking.intent import Intent
from dynamictrf.asking.local import ball
from dynamictrf.asking.phrasings import FREE, MEASURES
from dynamictrf.asking.view import NumberedQuestion, View, in_order, view_of
from dynamictrf.errors import UserError
from dynamictrf.formats.graphs import Graph
from dynamictrf.formats.graphs.headings import words
from dynamictrf.formats.graphs.listing import quoted
from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.graphs import neighbours
from dynamictrf.problems.hamilton_path import SearchTimeoutError
from dynamictrf.question import Edge, Question

_FREE_FORMAT = 'Write each node as "node 3". Put your final answer in tags: <answer>...</answer>.'
_READINGS = {
    "connectivity": "whether a path leads from {source} to {target}",
    "cycle": "whether the graph has a cycle",
    "topological_sort": "an order of the nodes in which every edge points forward",
    "shortest_path": "the path from {source} to {target} with the {least}",
    "max_flow": "the most that can flow from {source} to {target}",
    "matching": "the largest number of pairs that share no node",
    "hamilton_path": "a path{start} that visits every node once",
}


def pose_free(intent: Intent, graph: Graph, *notes: str) -> NumberedQuestion:
    weighted = graph.weights is not None
    if intent.radius:
        centres = [mention.node for mention in intent.mentions if mention.node is not None]
        view, said = ball(graph, centres, intent.radius)
        notes += said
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
    question = Question(FREE, len(view.names), view.edges)
    wording = f"{text}\n{_FREE_FORMAT}"
    return NumberedQuestion(question, view.names, intent.text, graph.directed, wording, notes=notes)


def pose_known(intent: Intent, graph: Graph) -> NumberedQuestion:
    """One of the seven problems that have a solver. It is not solved yet."""
    task = intent.task
    if reason := _beyond_the_solvers(intent, graph):
        if not intent.text:
            raise UserError(f"{reason}\nOr write the question out, to get an unchecked answer.")
        return pose_free(intent, graph, reason)
    if task == "topological_sort" and not graph.directed:
        raise UserError(
            "An order needs one-way edges, and this graph is undirected.\n"
            "If each edge runs from its first node to its second, pass --directed."
        )
    hosts = _hosts(graph) if task == "matching" else None
    view = view_of(
        graph,
        None if hosts is None else _hosts_first(graph, hosts),
        weighted=PROBLEMS[task].weighted,
        loops=task in ("cycle", "topological_sort"),
    )
    question = Question(
        task,
        len(view.names),
        _edges(task, view, graph),
        view.number(intent.source),
        view.number(intent.target),
        hosts=None if hosts is None else len(hosts),
    )
    directed = graph.directed and task in one_way.WORDING
    wording = one_way.WORDING[task].format(**vars(question)) if directed else None
    numbered = NumberedQuestion(question, view.names, _reading(intent, graph), directed, wording)
    _validate(numbered)
    return replace(numbered, notes=_notes(intent, graph))


def solved(numbered: NumberedQuestion) -> NumberedQuestion:
    """With the right answer. Raises where there is none, so that no money is spent on it."""
    question = numbered.question
    if question.task not in _READINGS:
        return numbered
    solve = one_way.solve_one_way if numbered.directed else PROBLEMS[question.task].solve
    try:
        return replace(numbered, question=replace(question, answer=solve(question, numbered.name)))
    except SearchTimeoutError as error:
        note = f"{error} A path that the model gives is still checked."
        return replace(numbered, notes=(*numbered.notes, note))


def _beyond_the_solvers(intent: Intent, graph: Graph) -> str | None:
    if graph.directed and intent.task == "hamilton_path":
        return "Hamilton paths are checked only in undirected graphs. For that, pass --undirected."
    if graph.directed and intent.task == "connectivity" and not intent.ordered:
        return (
            'On one-way edges "connected" has several meanings. For a checked answer, ask '
            '"from ... to ...", or pass --undirected.'
        )
    if intent.task == "matching" and not _hosts(graph):
        return "The edges do not split the nodes into two sides, so a matching cannot be checked."
    return None


def _hosts(graph: Graph) -> set[int]:
    """One side of a bipartite graph, the file's first column if that is one; else nothing."""
    if graph.loops:
        return set()
    firsts = {u for u, _ in graph.edges}
    if firsts.isdisjoint(v for _, v in graph.edges):
        return firsts
    around = neighbours(len(graph.names), graph.edges)
    is_host: dict[int, bool] = {}
    for root in sorted(firsts):
        if root in is_host:
            continue
        is_host[root], reached = True, [root]
        for node in reached:
            for other in around[node]:
                if other not in is_host:
                    is_host[other] = not is_host[node]
                    reached.append(other)
                elif is_host[other] == is_host[node]:
                    return set()
    return {node for node, host in is_host.items() if host}


def _hosts_first(graph: Graph, hosts: set[int]) -> list[int]:
    return in_order(graph, hosts) + in_order(graph, set(range(len(graph.names))) - hosts)


def _edges(task: str, view: View, graph: Graph) -> tuple[Edge, ...]:
    if task == "matching":
        return tuple(dict.fromkeys((min(edge[:2]), max(edge[:2])) for edge in view.edges))
    if task == "max_flow" and not graph.directed:
        return view.edges + tuple((e[1], e[0], e[-1]) for e in view.edges)
    return view.edges


def _validate(numbered: NumberedQuestion) -> None:
    question = numbered.question
    if (
        numbered.directed
    ):  # The problem's own check would take two opposite arcs for one edge twice.
        unfit = [edge for edge in question.edges if len(edge) == 3 and edge[2] < 0]
        question = replace(question, edges=tuple(unfit[:1]))
    PROBLEMS[question.task].validate(question, numbered.name)


def _reading(intent: Intent, graph: Graph) -> str:
    source, target = ("" if n is None else graph.names[n] for n in (intent.source, intent.target))
    column = graph.weight_name or ""
    measure = "weight" if column.startswith("column ") or column == "label" else column
    return _READINGS[intent.task].format(
        source=source,
        target=target,
        start=source and f" from {source}",
        least=f"least total {measure}" if column else "fewest edges",
    )


def _notes(intent: Intent, graph: Graph) -> tuple[str, ...]:
    notes = []
    if intent.task == "shortest_path" and not intent.hops:
        notes += _other_measure(intent.measure, graph.weight_name)
    if intent.task == "cycle" and graph.loops:
        name = quoted(graph.names[min(graph.loops)])
        notes.append(f"An edge runs from {name} to itself, which counts as a cycle.")
    if intent.task == "cycle" and graph.directed:
        arcs = set(graph.edges)
        if pair := next(((u, v) for u, v in graph.edges if (v, u) in arcs), None):
            u, v = (quoted(graph.names[node]) for node in pair)
            notes.append(f"Edges run both ways between {u} and {v}, which counts as a cycle.")
    if intent.task == "max_flow":
        column = graph.weight_name
        notes.append(f"Capacities are from {quoted(column)}." if column else "Each capacity is 1.")
        if not graph.directed:
            notes.append("The graph is undirected, so each edge carries flow either way.")
        if graph.duplicates:
            notes.append("Where repeated rows are separate pipes, --parallel sum adds them up.")
    if intent.task == "matching":
        both = {u for u, _ in graph.edges}.intersection(v for _, v in graph.edges)
        if both:
            name = quoted(graph.names[min(both)])
            notes.append(
                f"A name at both ends of edges, such as {name}, is one node on one side. "
                "If each side is numbered on its own, give the two sides different names."
            )
    return tuple(notes)


def _other_measure(asked: str | None, column: str | None) -> list[str]:
    """A warning where the fastest way, say, is going to be the one with the fewest km."""
    if asked not in ("cost", "time"):
        return []
    if column is None:
        return [f"The question is about {asked}, but the edges have no weights, so each counts 1."]
    held = [name for name, (_, terms) in MEASURES.items() if set(terms.split()) & {*words(column)}]
    if held and asked not in held:
        return [f"The question is about {asked}, but the weights are from {quoted(column)}."]
    return []
