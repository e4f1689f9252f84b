"""The two routes that compute an answer on the whole graph, and the questions that need them."""

import re
from collections.abc import Iterable

from dynamictrf.graph.chains import asks_for_chains
from dynamictrf.graph.names import folded, words
from dynamictrf.graph.search import search_terms
from dynamictrf.question import Question

DIRECT, QUERY = "direct", "query"
COMPUTED = (DIRECT, QUERY)
# The labels of the calls that follow a failed query: its second try, and then reading the graph.
RETRY, READING = "query-retry", "query-read"
FOLLOW_UPS = (RETRY, READING)

COUNTING = "how many|number of|count"
_AGGREGATE = re.compile(
    rf"\b(?:{COUNTING}|sum of|total|average|most|least|fewest|commonest|"
    r"(?:larg|bigg|small|high|low|old|new|young|lat|earli|long|short|busi)est)\b"
)


def with_a_model(routes: Iterable[str]) -> list[str]:
    """Return the routes that call a model, and so can take any question."""
    return [route for route in routes if route != DIRECT]


def showing_the_graph(routes: Iterable[str]) -> list[str]:
    """Return the routes in which a model reads the graph."""
    return [route for route in routes if route not in COMPUTED]


def most_calls(routes: Iterable[str]) -> int:
    """Return the most calls that one sample of each of these routes can take."""
    return sum(1 + len(FOLLOW_UPS) * (route == QUERY) for route in routes)


def is_aggregate(question: Question) -> bool:
    """Tell whether an own question's words ask for a count, a total or an extreme."""
    asked = question.text or ""
    text = folded(asked)
    for name in question.graph.about_names:
        # "The Longest Day" is a film, but "most" is the film "Most" only if it is written so.
        if len(words(name)) > 1 or (name in asked and not name.islower()):
            text = re.sub(rf"(?<!\w){re.escape(folded(name))}(?!\w)", " ", text)
    return bool(_AGGREGATE.search(text))


def needs_whole_graph(question: Question) -> bool:
    """Tell whether a question asks for an aggregate or a list of which its part has only some.

    A named node's cut list is asked for if the words name its relation, or it is all that is shown.
    A query takes a fixed number of steps, so it is no help with chains of any length.
    """
    graph = question.graph
    if (graph.complete and graph.nodes) or asks_for_chains(question.text or "", graph.about_names):
        return False
    said = set(search_terms(words(question.text or "")))
    return is_aggregate(question) or any(
        set(graph.relations or ()) == {relation} or said & set(search_terms(words(relation)))
        for node, relation, *_ in graph.cut_lists or ()
        if node in (graph.about or ())
    )
