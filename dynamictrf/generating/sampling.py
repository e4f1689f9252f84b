"""Sampling queries whose answers are exact, and small enough to show to a model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from dynamictrf.generating.predicates import is_mutual
from dynamictrf.graph.graph import Ids
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import folded
from dynamictrf.graph.query import Compare, Follow, Intersect, Query, run
from dynamictrf.graph.steps import distinct
from dynamictrf.problems.seeded import SeededRandom

Kind = Literal["one step", "two steps", "three steps", "count", "two names", "comparison"]

MOST_ANSWERS, MOST_EDGES = 15, 40
# The kinds take turns in this order, each with its number of steps.
_TURNS: tuple[tuple[Kind, int], ...] = (
    *(("one step", 1), ("two steps", 2), ("three steps", 3), ("count", 1)),
    *(("one step", 1), ("two steps", 2), ("two names", 1), ("comparison", 1)),
    *(("one step", 1), ("two steps", 2), ("three steps", 3), ("count", 2)),
    *(("one step", 1), ("two steps", 2), ("two steps", 2)),
)
_TRIES = 8  # for one kind and first step, before the next step's turn
_MOST_MISSES = 600  # tries in a row, after which the graph is taken to have no more of a kind
_LONGEST_NAME = 100
_MOST_CROSSED = 20_000
_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")


@dataclass(frozen=True)
class Sample:
    """A path from one node, perhaps with a condition on where it ends, and what it finds."""

    kind: Kind
    start: int
    steps: tuple[Follow, ...]
    reached: tuple[tuple[int, ...], ...]  # the nodes after each step
    answers: tuple[int, ...]
    condition: Intersect | Compare | None = None

    @property
    def query(self) -> Query:
        operations = (*self.steps, *filter(None, [self.condition]))
        return Query((self.start,), operations, "count" if self.kind == "count" else "list")

    @property
    def named(self) -> tuple[int, ...]:
        """The nodes that its question has to name."""
        other = self.condition.query.start if isinstance(self.condition, Intersect) else ()
        return self.start, *(other or ())


def samples(index: GraphIndex, seed: int) -> Iterator[Sample]:
    """Yield distinct samples until the graph has no more. Kinds, and first steps, take turns."""
    sampler, seen = _Sampler(index, seed), set[Query]()

    def of_kind(kind: Kind, length: int) -> Iterator[Sample]:
        misses = 0
        for step in cycle(sampler.random.shuffled(sampler.first_steps)):
            for _ in range(_TRIES):
                found = sampler.sample(kind, step, length)
                if found and found.query not in seen:
                    seen.add(found.query)
                    misses = 0
                    yield found
                    break
                if (misses := misses + 1) > _MOST_MISSES:
                    return

    sources = {turn: of_kind(*turn) for turn in _TURNS}
    while found := [sample for turn in _TURNS if (sample := next(sources[turn], None))]:
        yield from found


class _Sampler:
    """Draws nodes and steps in the order of their names, so that a file's order changes nothing."""

    def __init__(self, index: GraphIndex, seed: int) -> None:
        self._index, self._names = index, index.graph.names
        self.random = SeededRandom(seed=seed, task="questions from a graph")
        self._rank = np.argsort(np.asarray(pc.sort_indices(self._names.array)))
        steps = index.steps
        nodes, taken = np.divmod(steps.keys[np.diff(steps.starts) <= MOST_ANSWERS], steps.count)
        order = np.lexsort((self._rank[nodes], taken))
        present, first = np.unique(taken[order], return_index=True)
        self._starts = dict(zip(present.tolist(), np.split(nodes[order], first[1:]), strict=False))
        self.first_steps = sorted(self._starts, key=self._step_name)

    def sample(self, kind: Kind, step: int, length: int) -> Sample | None:
        """Try once to draw a sample that begins with this step."""
        starts = self._starts[step]
        start = int(starts[self.random.between(0, len(starts) - 1)])
        found = self._walk(Sample(kind, start, (), (), (start,)), step, length)
        if found and kind in ("two names", "comparison"):
            found = self._with_condition(found) if len(found.answers) > 1 else None
        if not found or (kind == "count" and len(found.answers) == 1):
            return None
        index, nodes = self._index, [*found.named, *found.answers]
        if index.graph.lapsed is not None and run(index, found.query).takes_lapsed(index):
            return None
        return found if all(is_nameable(index, node) for node in nodes) else None

    def _walk(self, sample: Sample, step: int, length: int) -> Sample | None:
        """Take `step`, and then random ones. Only a second step that turns back skips the start."""
        crossed, index = 0, self._index
        for taken in range(length):
            nodes = np.array(sample.answers, np.int32)
            step = self._some_step(nodes) if taken else step
            turns_back = taken > 0 and step == sample.steps[-1].step ^ index.graph.directed
            crossing = index.steps.follow(nodes, step, MOST_EDGES - crossed or 1)
            crossed += len(crossing.edges)
            others = turns_back and taken == 1
            found = distinct(crossing.far).tolist()
            ends = tuple(node for node in found if not others or node != sample.start)
            fits = crossing.whole and crossed <= MOST_EDGES and 0 < len(ends) <= MOST_ANSWERS
            # People differ on whether "the others" include a node that was passed on the way.
            passed = {sample.start}.union(*sample.reached)
            if not (fits and passed.isdisjoint(ends)) or (taken == 2 and turns_back):
                return None
            if self._has_two_readings(nodes, step, found):
                return None
            steps, reached = (*sample.steps, Follow(step, others)), (*sample.reached, ends)
            sample = replace(sample, steps=steps, reached=reached, answers=ends)
        return sample

    def _with_condition(self, sample: Sample) -> Sample | None:
        """Add a condition that some of the answers meet, and not all."""
        index, nodes = self._index, np.array(sample.answers, np.int32)
        step = self._some_step(nodes)
        crossing = index.steps.follow(nodes, step, MOST_EDGES)
        if not crossing.whole or self._has_two_readings(nodes, step, crossing.far.tolist()):
            return None
        other = self.random.choice(sorted(set(crossing.far.tolist()), key=self._rank.__getitem__))
        condition: Intersect | Compare
        if sample.kind == "two names":
            condition = Intersect(Query((other,), (Follow(step ^ index.graph.directed),)))
        elif index.graph.relations[step // 2] and all(
            map(_NUMBER.fullmatch, self._names.take(crossing.far))
        ):
            condition = Compare(step, "<" if self.random.between(0, 1) else ">", self._names[other])
        else:
            return None
        result = run(index, replace(sample, condition=condition).query, _MOST_CROSSED)
        answers = tuple(result.nodes.tolist())
        narrows = result.whole and 0 < len(answers) < len(nodes)
        if not narrows or other in (sample.start, *sample.answers):
            return None
        return replace(sample, condition=condition, answers=answers)

    def _has_two_readings(self, nodes: Ids, step: int, found: list[int]) -> bool:
        """Tell whether a relation such as `friend_of`, listed one way, finds more the other way."""
        graph = self._index.graph
        if not (graph.directed and is_mutual(graph.relations[step // 2])):
            return False
        back = self._index.steps.follow(nodes, step ^ 1, _MOST_CROSSED)
        return not set(found).issuperset(back.far.tolist())

    def _some_step(self, nodes: Ids) -> int:
        available: list[int] = self._index.steps.available(nodes).tolist()
        return self.random.choice(sorted(available, key=self._step_name))

    def _step_name(self, step: int) -> tuple[str, int]:
        return self._index.graph.relations[step // 2], step % 2


def is_nameable(index: GraphIndex, node: int) -> bool:
    """Tell whether a node's name is short, and is no other node's in another spelling."""
    name = index.graph.names[node]
    alike = [len(nodes) for _, nodes in index.linker.names.index.find([folded(name)])]
    return len(name) <= _LONGEST_NAME and alike == [1] and any(map(str.isalnum, name))
