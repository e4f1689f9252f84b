"""Finding a query that gives a question's known answer, to show a model as a solved example."""

import numpy as np

from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.linking import subjects
from dynamictrf.graph.names import folded
from dynamictrf.graph.query import Follow, Query, answer_of, run
from dynamictrf.graph.selection.labels import Example, label
from dynamictrf.graph.selection.paths import MOST_CROSSED, PathModel, PathWeights, as_path

_LEAST_COUNT = 3  # A smaller count fits some relation by chance.


def solving_query(index: GraphIndex, example: Example) -> Query | None:
    """Return the shortest query that gives exactly the known answer, unless two of them do.

    It is a path from the question's one name, or the count of one of that name's relations.
    """
    named = subjects(index.linker.mentions(example.text))
    if len(named) != 1:
        return None
    known = set(map(folded, example.answers))
    found = [
        query
        for query in _candidates(index, example, named[0].nodes)
        if (result := run(index, query, MOST_CROSSED)).whole
        and set(map(folded, answer_of(index, query, result))) == known
    ]
    fewest = min((len(query.operations) for query in found), default=0)
    shortest = [query for query in found if len(query.operations) == fewest]
    return shortest[0] if len(shortest) == 1 else None


def _candidates(index: GraphIndex, example: Example, start: tuple[int, ...]) -> list[Query]:
    (labelled,) = label(index, [example])
    if labelled and labelled.fits.max() == 1:
        model = PathModel(index, PathWeights())
        paths = dict.fromkeys(map(as_path, labelled.paths[labelled.fits == 1]))
        return [model.query(start, path) for path in paths]
    if any(str(count) in example.answers for count in range(_LEAST_COUNT)):
        return []
    steps = index.steps.available(np.array(start, np.int32)).tolist()
    return [Query(start, (Follow(step),), "count") for step in steps]
