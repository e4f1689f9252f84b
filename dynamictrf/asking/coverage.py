"""Whether a solver's answer would be true of the user's graph.

A solver sees numbered nodes, edges that are all alike, and one column of weights to add up. Where
the question may turn on anything else, it is asked as a free question, and is never verified.
"""

import re
from typing import Literal

from dynamictrf.asking.intent import Intent
from dynamictrf.asking.mentions import without
from dynamictrf.asking.sources import GraphSource
from dynamictrf.asking.subgraphs import first_side
from dynamictrf.asking.tasks import TASKS
from dynamictrf.asking.vocabulary import COMMON, ENDS, TRAVELLERS
from dynamictrf.errors import UserError
from dynamictrf.graph.names import words
from dynamictrf.readers.graphs import SimpleGraph
from dynamictrf.readers.graphs.headings import words as heading_words
from dynamictrf.readers.graphs.lapsed import DENIES, affirms, switched_off
from dynamictrf.readers.text import quoted

Quantity = Literal["cost", "time", "distance", "capacity", "rate", "plain", "unknown"]

# What a column of weights holds, by the words of its heading. The first that fits counts.
_QUANTITIES: dict[Quantity, re.Pattern[str]] = {
    "capacity": re.compile(r"cap(acity)?|bandwidth|throughput|flow"),
    "rate": re.compile(
        r"(max)?speed|velocity|per|kmh|kph|mph|rate|rating|score|quality|limit|pct|percent"
    ),
    "unknown": re.compile(r"depart(ure)?|arrival|start|end|saved|savings?|discount|rebate|profit"),
    "cost": re.compile(
        r"costs?|prices?|fares?|tolls?|fees?|dollars?|usd|eur(os?)?|gbp|kosten|preis|prix"
    ),
    "time": re.compile(
        r"time|minute[sn]?|mins?|hours?|hrs?|h|seconds?|secs?|ms|days?|duration|latency|delay|dauer"
    ),
    "distance": re.compile(r"dist(an[cz]e?)?|len(gth)?|km|miles?|met(er|re)s|entfernung|länge"),
    "plain": re.compile(r"weights?|w|value|label|column|gewicht|poids|peso"),
}
# These say that a value is that of the whole edge, so they make it no rate or time of day.
_OF_ONE_EDGE = re.compile(r"\bper (trip|ride|ticket|leg|edge|hop|link|person|seat)\b|end to end")
# Words of the phrasings that speak of one kind of edge, and not of edges in general.
_ONE_KIND = re.compile(
    r"friends?|roads?|streets?|pipes?|lines?|flights?|fly|driv(e|ing)|walk(ing)?|ride|sail"
    r"|know|collaborate|cite|interact|(?P<needs>dependenc(y|ies)|prerequisites?|imports?|references?)"
)
# These tasks take every edge to be a constraint or an option, unless asked by their own names.
_TECHNICAL_NAMES = {"topological_sort": "topo", "matching": "matching"}
_UNIT = re.compile(r"(?i)(.*[ _])?(?:units?|uom)|.*(?:currency|einheit|währung)")
_NAMES_EACH_EDGE = frozenset({"name", "title", "ref", "key", "id"})
_STEM = 5


def kinds_of_edge(graph: SimpleGraph) -> tuple[str, ...]:
    """Return the edges' labels, or none if every edge has one that says nothing of its kind."""
    labels = graph.relation_names
    idle = len(labels) == 1 and (affirms(labels[0]) or _holds_units(graph.label_column or ""))
    return () if idle else labels


def _holds_units(column: str) -> bool:
    """Tell whether a heading is such as `unit` or `distance_unit`. A `business_unit` is none."""
    found = _UNIT.fullmatch(column)
    return bool(found and (not found[1] or quantity(found[1]) != "unknown"))


def is_asked_by_name(intent: Intent) -> bool:
    """Tell whether the question uses its task's technical name, or the task needs none."""
    text = " ".join(words(without(intent.text, intent.mentions)))
    return _TECHNICAL_NAMES.get(intent.task, "") in text


def turns_on_labels(intent: Intent, graph: SimpleGraph) -> bool:
    """Tell whether the edges' labels could change the answer to a known problem.

    A solver cannot tell Ann's friends from her rivals, or a road from a ferry.
    """
    labels = kinds_of_edge(graph)
    if not labels or intent.chosen or intent.gloss or "labels" in intent.problem.required:
        return False
    text = " ".join(words(without(intent.text, intent.mentions)))
    said = set(text.split()) - COMMON - ENDS
    said.update(re.findall(r"\bknow(?= each| one)", text))
    label_stems = [set(map(_stem, heading_words(label))) for label in labels]
    if len(labels) > 1 and any(stems.intersection(map(_stem, said)) for stems in label_stems):
        return True
    column = set(map(_stem, heading_words(graph.label_column or "")))
    if column & _NAMES_EACH_EDGE:  # "High St" and "Low Rd" are two roads, not two kinds of edge.
        return False
    for kind in filter(None, map(_ONE_KIND.fullmatch, said)):
        is_every_edge = all(_stem(kind[0]) in stems | column for stems in label_stems)
        if not is_every_edge and not (kind["needs"] and graph.arrow):
            return True
    kinds = [label for label in labels if label[0].isalpha()]  # but not a version, such as ">=1.4"
    if len(kinds) < 2 or intent.task == "node_count":
        return False
    return (
        not (graph.arrow or is_asked_by_name(intent))
        or any(map(DENIES.fullmatch, (word for kind in kinds for word in heading_words(kind))))
        or any(found["noun"] not in COMMON for p in TRAVELLERS for found in re.finditer(p, text))
    )


def _refuse_switched_edges(intent: Intent, graph: SimpleGraph, source: GraphSource) -> None:
    """Refuse a question that a column such as `open` or `valid_until` could change."""
    if intent.chosen or intent.task == "node_count":
        return
    said = {_stem(kind[0]) for kind in _ONE_KIND.finditer(intent.text.casefold())}
    named = (
        column
        for column, cells in source.listing.values.items()
        if said.intersection(map(_stem, heading_words(column))) and switched_off(cells).any()
    )
    for column in (*graph.switches, *named):
        raise UserError(
            f"The answer may turn on the column {quoted(column)}, which a solver cannot "
            "read. Nothing was bought.\nRemove the rows that are no edges, or pass "
            f"--task {intent.task} to count every row, or --task free for no check."
        )


def require_label_column(intent: Intent, graph: SimpleGraph, source: GraphSource) -> None:
    """Refuse a question that turns on a column which the reader did not take as labels."""
    _refuse_switched_edges(intent, graph, source)
    if graph.label_column or source.options.relation:
        return
    for column in source.text_columns:
        if turns_on_labels(intent, source.graph(intent, relation=column)):
            raise UserError(
                f"The answer may turn on the column {quoted(column)}, which is not read as the "
                f'edges\' labels.\nPass --relation "{column}" to use it, or --relation none.'
            )


def why_unchecked(intent: Intent, graph: SimpleGraph, source: GraphSource) -> str | None:
    """Return why the solver does not fit the graph's shape or weights, or None if it does."""
    problem, nodes = intent.problem, len(graph.names)
    if intent.task == "matching":
        if first_side(graph):
            return None
        return "The edges do not split the nodes into two sides, so a matching cannot be checked."
    if reason := direction_misfit(intent, graph):
        return reason
    looped = set(graph.loops) if problem.simple else set()
    if looped := looped & {intent.source, intent.target} if problem.roles else looped:
        name = quoted(graph.names[min(looped)])
        return f"An edge runs from {name} to itself, so the answer cannot be checked."
    # A task that the user chose is refused instead, when it is validated.
    if problem.max_nodes and nodes > problem.max_nodes and not intent.chosen:
        return (
            f"The task {intent.task} is solved exactly for up to {problem.max_nodes:,} nodes, and "
            f"this graph has {nodes:,}, so the answer cannot be checked."
        )
    if intent.task not in TASKS and max(source.multiplicities(graph).values(), default=1) > 1:
        return (
            "A plug-in's solver sees parallel edges as one, so the answer cannot be checked. "
            "To merge them, pass --parallel min, max or sum."
        )
    return weight_misfit(intent, graph, source)


def direction_misfit(intent: Intent, graph: SimpleGraph) -> str | None:
    """Return why the question has no checked meaning on one-way edges, if the graph has them."""
    if not graph.directed or intent.phrasing.either_way:
        return None
    if not intent.problem.has_one_way_form:
        return "This is checked only in undirected graphs. For that, pass --undirected."
    wording = TASKS[intent.task].one_way_wording if intent.task in TASKS else None
    if wording and not intent.ordered:
        return (
            f"On one-way edges this has several meanings. For a checked answer, ask {wording}, "
            "or pass --undirected."
        )
    return None


def weight_misfit(intent: Intent, graph: SimpleGraph, source: GraphSource) -> str | None:
    """Return why the column of weights is not what the question wants least or most of."""
    column, asked = graph.weight_name, intent.measure
    if not column or not intent.weighted or intent.chosen:
        return None
    held = quantity(column)
    for unit in filter(_holds_units, source.text_columns):
        if len(set(source.listing.values[unit]) - {""}) > 1:
            raise UserError(
                f"{quoted(column)} is in several units, by the column {quoted(unit)}. "
                "Nothing was bought.\nConvert the values to one."
            )
    if intent.task != "max_flow" and held in ("rate", "capacity") and asked in ("time", "best"):
        return (
            f"The least total {quoted(column)} is not what the question asks for, so the answer "
            "is not checked. Choose another column with --weight."
        )
    if column_was_chosen(intent, column, source) or held == "plain":
        return None
    if intent.task == "max_flow":
        fits, asked = held in ("capacity", "rate", "unknown"), "capacity"
    elif asked == "best":
        fits = held != "unknown"
    else:
        fits = asked in (held, "distance", None) or asked not in _QUANTITIES
        fits &= not (held != "distance" and re.search(r"(?i)many (km|kilomet|miles)", intent.text))
    if fits:
        return None
    subject = "the best way" if asked == "best" else asked
    return (
        f"The question is about {subject}, but the weights are from {quoted(column)}, so the "
        f'answer is not checked. If they are what you mean, pass --weight "{column}".'
    )


def column_was_chosen(intent: Intent, column: str, source: GraphSource) -> bool:
    """Tell whether --weight or the question itself ("by minutes") names the column."""
    named = intent.weight_hints[0].split() if intent.weight_hints else ()
    return bool(source.options.weight or set(heading_words(column)).intersection(named))


def quantity(column: str) -> Quantity:
    """Return what a column of weights holds, as far as its heading tells."""
    said = _OF_ONE_EDGE.sub(" ", " ".join(heading_words(column))).replace("km h", "kmh").split()
    fits = (name for name, pattern in _QUANTITIES.items() if any(map(pattern.fullmatch, said)))
    return next(fits, "unknown")


def _stem(word: str) -> str:
    return word.removesuffix("s")[:_STEM]
