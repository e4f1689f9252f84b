"""Whether a part that lacks some edges still has those that give a known count, yes or no."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, combinations, product
from typing import NamedTuple

import numpy as np

from dynamictrf.graph.names import folded, words
from dynamictrf.graph.relations import RelationWords
from dynamictrf.graph.search import stems
from dynamictrf.graph.selection.features import LONGEST
from dynamictrf.question import Question
from dynamictrf.trfs.computed import COUNTING, is_aggregate

_COMPARES = re.compile(r"\b(?:than|at least|at most)\b")

_Step = tuple[str, bool]  # a relation or an attribute's key, and whether it is taken backwards
_Ends = frozenset[int | str]  # nodes, or attributes' values


class _Path(NamedTuple):
    """Some steps from one of a question's names."""

    trail: tuple[_Ends, ...]  # its start, and what each step reached
    words: int = 0  # a bit for each word of the question that names one of its relations
    has_unnamed: bool = False
    is_cut: bool = False


def is_cut_aggregate(question: Question) -> bool:
    """Tell whether it asks for a count, a total or an extreme, of a part that cannot give it."""
    if question.graph.complete or not is_aggregate(question):
        return False
    text = folded(question.text or "")
    if _verdict(question) and _COMPARES.search(text):
        return not shows_verdict(question)
    return not (re.search(rf"\b(?:{COUNTING})\b", text) and shows_count(question))


def shows_count(question: Question) -> bool:
    """Tell whether the question's relations lead from its nodes to as many as its known answer.

    They may also lead to that number itself. A count of none needs one node's lists whole.
    """
    part, known = _Part(question), question.known.values or ()
    if len(known) != 1 or not part.subjects:
        return False
    if known[0] == "0":
        return not all(map(part.has_a_cut_list, part.subjects))
    return any(
        known[0] == str(len(ends)) or part.texts(ends) == {*known} for ends in part.results()
    )


def shows_verdict(question: Question) -> bool:
    """Tell whether the part bears out a known yes or no.

    A comparison needs each named node's lists whole, and another no needs those of one.
    Another yes needs edges that join the nodes.
    """
    part = _Part(question)
    cut = list(map(part.has_a_cut_list, part.subjects))
    if _COMPARES.search(folded(question.text or "")):
        return bool(cut) and not any(cut)
    return part.joins_its_subjects() if _verdict(question) == "yes" else not (cut and all(cut))


def _verdict(question: Question) -> str | None:
    known = [folded(answer) for answer in question.known.values or ()]
    return known[0] if known in (["yes"], ["no"]) else None


class _Part:
    """A question's part, with each node's edges and attributes listed by step."""

    def __init__(self, question: Question) -> None:
        self._text, self._graph = question.text or "", question.graph
        graph, by_name = question.graph, defaultdict[str, set[int]](set)
        for node, name in zip(graph.about or (), graph.about_names, strict=False):
            by_name[folded(name)].add(node)
        self.subjects = list(by_name.values())  # for each name, the nodes that it may stand for
        self._lists = defaultdict[int | str, dict[_Step, set[int | str]]](dict)
        relations = graph.relations or (None,) * len(graph.edges)
        for (head, tail, *_), relation in zip(graph.edges, relations, strict=True):
            self._lists[head].setdefault((relation or "", False), set()).add(tail)
            self._lists[tail].setdefault((relation or "", graph.directed), set()).add(head)
        for node, attributes in enumerate(graph.attributes or ()):
            self._lists[node] |= {(key, False): {value} for key, value in attributes}
        self._cut = {(node, (relation, back)) for node, relation, back, *_ in graph.cut_lists or ()}

    @cached_property
    def _named(self) -> dict[str, int]:
        """The relations that the question names best, each with a bit for each of its words."""
        relations = sorted({relation for own in self._lists.values() for relation, _ in own})
        said = words(self._text)
        spoken = RelationWords(relations).spoken(said, stems(said))
        [best] = np.nonzero((spoken.share > 0) & (spoken.share >= min(spoken.share.max(), 0.75)))
        return {relations[at]: int(spoken.words[at]) for at in best}

    def texts(self, ends: _Ends) -> set[str]:
        """Return the names of nodes, and values as they are."""
        names = self._graph.names or ()
        return {end if isinstance(end, str) else names[end] for end in ends}

    def has_a_cut_list(self, nodes: set[int]) -> bool:
        """Tell whether one of these nodes lacks edges of a relation that may be asked for."""
        named = self._named
        cut = {node for node, (relation, _) in self._cut if relation in named or not named}
        return not nodes.isdisjoint([*cut, *(self._graph.cut or ())])

    def joins_its_subjects(self) -> bool:
        """Tell whether edges connect the question's names, each by one of its nodes."""
        reached: set[int | str] = {*self.subjects[0]} if self.subjects else set()
        new = set(reached)
        while new:
            ends = (end for node in new for ends in self._lists[node].values() for end in ends)
            reached |= (new := set(ends) - reached)
        return all(nodes & reached for nodes in self.subjects)

    def results(self) -> Iterator[_Ends]:
        """Yield what the paths from one name, or from two at once, find by the named relations.

        A path along a cut list is no result alone, since the whole graph would give it more.
        """
        wanted = int(np.bitwise_or.reduce([0, *self._named.values()]))
        found = [list(self._paths(_Path((frozenset(nodes),)))) for nodes in self.subjects]
        yield from (p.trail[-1] for p in chain(*found) if p.words == wanted and not p.is_cut)
        for pair in combinations(found, 2):
            both = (paths for paths in product(*pair) if paths[0].words | paths[1].words == wanted)
            yield from (one.trail[-1] & other.trail[-1] for one, other in both)

    def _paths(self, path: _Path) -> Iterator[_Path]:
        """Yield the paths that go on from one. Each has at most one relation that is not named."""
        reached = defaultdict[_Step, set[int | str]](set)
        for node in path.trail[-1]:
            for step, ends in self._lists[node].items():
                reached[step] |= ends - path.trail[0]
        cut = {step for node, step in self._cut if node in path.trail[-1]}
        for step, ends in reached.items():
            said = self._named.get(step[0], 0)
            if ends and ends not in path.trail and (said or not path.has_unnamed):
                trail, is_cut = (*path.trail, frozenset(ends)), path.is_cut or step in cut
                yield (
                    longer := _Path(trail, path.words | said, path.has_unnamed or not said, is_cut)
                )
                if len(trail) <= LONGEST:
                    yield from self._paths(longer)
