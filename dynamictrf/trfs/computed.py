"""The names of the two routes that compute an answer on the whole graph."""

from collections.abc import Iterable

DIRECT, QUERY = "direct", "query"
COMPUTED = (DIRECT, QUERY)
# The labels of the calls that follow a failed query: its second try, and then reading the graph.
RETRY, READING = "query-retry", "query-read"
FOLLOW_UPS = (RETRY, READING)


def with_a_model(routes: Iterable[str]) -> list[str]:
    """Return the routes that call a model, and so can take any question."""
    return [route for route in routes if route != DIRECT]


def showing_the_graph(routes: Iterable[str]) -> list[str]:
    """Return the routes in which a model reads the graph."""
    return [route for route in routes if route not in COMPUTED]
