"""What to call some nodes in a question: by their type, as people, or as things."""

import re
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from dynamictrf.generating.predicates import Predicate, name_words
from dynamictrf.graph.graph import Ids
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import STOP_WORDS

PERSON, THING = "person", "thing"
_TYPE_ATTRIBUTES = ("type", "kind", "labels", "entity_type", "node_type")
_BETWEEN_PEOPLE = re.compile(
    r"\b(brother|colleague|daughter|father|friend|husband|married|mentor|mother|sister|son"
    r"|spouse|wife)\b"
)
_OF_A_PERSON = re.compile(r"\b(birth|born|citizenship|gender|nationality|occupation|profession)\b")
_PERSONAL_NAME = re.compile(r"[^\W\d_][\w.'-]*( [^\W\d_][\w.'-]*){1,3}")
_SHARED_BY = 3  # nodes, on average, at which the tails of a relation count as values
_LOOKED_AT = 200  # names, to tell whether a step reaches people


class Kinds:
    """Finds the nouns for one graph's nodes."""

    def __init__(self, index: GraphIndex, predicates: Sequence[Predicate]) -> None:
        self._index, self._predicates = index, predicates
        self._types = next(filter(None, map(index.graph.attributes.get, _TYPE_ATTRIBUTES)), None)
        self._type_steps = [2 * n for n, p in enumerate(predicates) if p.tail_noun == "type"]
        self.reaches_people = cache(self._reaches_people)
        self.is_coincidence = cache(self._is_coincidence)

    def noun(self, step: int, nodes: Sequence[int]) -> str:
        """Return the type that all these nodes have, or else "person" or "thing"."""
        shared = set.intersection(*map(self._types_of, nodes)) if nodes else set()
        for said in map(name_words, sorted(shared)):
            if 0 < len(said) < 3 and all(map(str.isalpha, said)):
                return " ".join(said)
        return PERSON if self.reaches_people(step) else THING

    def _types_of(self, node: int) -> set[str]:
        nodes, names = np.array([node], np.int32), self._index.graph.names
        classes = (self._index.steps.follow(nodes, step, 8).far for step in self._type_steps)
        found = {name for some in classes for name in names.take(some)}
        return found | {self._types[node]} if self._types else found

    def _is_coincidence(self, step: int, following: int) -> bool:
        """Tell whether a path goes through a value, such as a genre that is also some title."""
        ends, directed = self._ends(step), self._index.graph.directed
        values, going_on = np.unique(ends), self._ends(following ^ directed)
        is_value = len(ends) > _SHARED_BY * len(values) and not self.reaches_people(step)
        return bool(is_value and not step % 2 and np.isin(values, going_on).mean() < 0.6)

    def _ends(self, step: int) -> Ids:
        """Return the node that the step reaches along each of its edges."""
        graph = self._index.graph
        sides = (graph.tails, graph.heads)
        edges = graph.labels == step // 2
        return np.concatenate([s[edges] for s in ([sides[step % 2]] if graph.directed else sides)])

    def _reaches_people(self, step: int) -> bool:
        return bool(self._people[np.unique(self._ends(step))].mean() > 0.5)

    @cached_property
    def _people(self) -> NDArray[np.bool_]:
        """Whether each node seems to be a person, by its relations' names and its fellows'."""
        graph = self._index.graph
        people = np.zeros(graph.node_count, bool)
        for label in np.unique(graph.labels).tolist():
            predicate = self._predicates[label]
            said = f"{predicate.rest} {predicate.tail_noun}"
            is_place = predicate.rest.endswith(("in", "at", "on"))
            for step in range(2 * label, 2 * label + 1 + graph.directed):
                ends = np.unique(self._ends(step))
                if _BETWEEN_PEOPLE.search(said) or (step % 2 and _OF_A_PERSON.search(said)):
                    people[ends] = True
                elif step % 2 or not is_place:
                    people[ends] |= _are_personal(graph.names.take(ends))
        return people


def _are_personal(names: Sequence[str]) -> bool:
    """Tell whether names look like people's. Those of services share their last words."""
    names = sorted(names)[:: len(names) // _LOOKED_AT + 1]
    surnames = [
        name.split()[-1]
        for name in names
        if _PERSONAL_NAME.fullmatch(name)
        and name[0].isupper()
        and name.split()[-1].istitle()
        and STOP_WORDS.isdisjoint(name.lower().split())
    ]
    return len(surnames) >= 0.8 * len(names) and len(set(surnames)) > max(2, len(names) / 2)
