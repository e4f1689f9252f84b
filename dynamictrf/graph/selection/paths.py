"""The path model: which paths of up to three steps a question is likely to mean."""

import heapq
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dynamictrf.graph.graph import Ids
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.linking import Mention
from dynamictrf.graph.memo import Made, Memo
from dynamictrf.graph.query import Follow, Intersect, Query, run
from dynamictrf.graph.search import is_among
from dynamictrf.graph.selection.features import (
    LONGEST,
    NONE,
    SHARED,
    Columns,
    Masked,
    Paths,
    shared_features,
)
from dynamictrf.graph.steps import distinct, firsts

Path = tuple[int, ...]  # its steps

MOST_CROSSED = 20_000  # edges in one step of a path that is tried
_MOST_RECENT, _MOST_KEPT = 16, 400  # questions, and scores for one wording
_SAMPLED = 150  # edges that tell which steps can come next
_MARGIN = 9.0  # A path that scores this far below the best is not looked for.


@dataclass(frozen=True)
class PathWeights:
    """All that the path model learned, by relations' names, so that it suits an edited graph."""

    words: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by feature and column
    shared: Mapping[str, float] = field(default_factory=lambda: dict(SHARED))
    known: frozenset[str] = frozenset()  # the stems in the examples that a path answers
    ordinary: frozenset[str] = frozenset()  # those examples' words, outside their names
    usual: tuple[tuple[str, ...], ...] = ()  # their commonest paths, by the names of the steps
    # For each first step of those, the other steps that its subjects often have: their type.
    siblings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    may_return: bool = False  # whether an answer may be the node that the question starts from
    generated: bool = False  # Most examples were generated, and so lack people's own words.

    def to_json(self) -> dict[str, Any]:
        """Return the weights as plain data, the same for the same weights."""
        return vars(self) | {"known": sorted(self.known), "ordinary": sorted(self.ordinary)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Invert `to_json`."""
        return cls(
            words=data["words"],
            shared=data["shared"],
            known=frozenset(data["known"]),
            ordinary=frozenset(data["ordinary"]),
            usual=tuple(map(tuple, data["usual"])),
            siblings={step: tuple(others) for step, others in data["siblings"].items()},
            may_return=data["may_return"],
            generated=data.get("generated", False),
        )


@dataclass(frozen=True)
class Narrowing:
    """Another named node, one step from which the path's nodes must be after `after` steps."""

    mention: Mention
    step: int
    after: int


class _Gains(NamedTuple):
    """What each step adds to a path's score, as far as that can be told from the step alone."""

    going_on: tuple[list[float], list[float]]  # as the first step, and as the middle one
    ending: tuple[list[float], ...]  # as the last of one, two and three steps
    turn: float  # a further gain for going back along the relation before
    ahead: tuple[float, float]  # the most that a path can still gain after one step, and after two

    def of(self, steps: list[int], gains: list[float], back: int) -> list[float]:
        """Look up the gains of some steps. `back` is the step that would turn back."""
        found = [gains[step] for step in steps]
        if back in steps:
            found[steps.index(back)] += self.turn
        return found


@dataclass
class _Scored:
    """The sorted `codes` of the paths that were scored for one wording, and their scores."""

    so_far: tuple[NDArray[np.int64], NDArray[np.float64]]

    @classmethod
    def none(cls, *_: object) -> Self:
        """Start with only a code above all others, at which a search ends."""
        return cls((np.array([np.iinfo(np.int64).max]), np.zeros(1)))


class PathModel:
    """Learned weights, applied to one graph."""

    def __init__(self, index: GraphIndex, weights: PathWeights) -> None:
        self.index, self.weights = index, weights
        self.columns = Columns(index.graph.relations, index.graph.directed)
        self._shared = np.array([weights.shared[name] for name in SHARED])
        self.recent = Memo(_MOST_RECENT)  # kept by `readings.read`

    def once(self, work: Callable[..., Made], *wording: Hashable) -> Made:
        """Return `work(self, *wording)`, which must not depend on which nodes a question names."""
        return self.index.by_wording((work, self, *wording), lambda: work(self, *wording))

    @cached_property
    def _rows(self) -> dict[str, tuple[NDArray[np.int64], NDArray[np.float64]]]:
        """Each word feature's columns in this graph, and their weights."""
        number = {name: column for column, name in enumerate(self.columns.names)}
        rows = {}
        for feature, weights in self.weights.words.items():
            names = [name for name in weights if name in number]
            columns = np.array([number[name] for name in names], np.int64)
            rows[feature] = columns, np.array([weights[name] for name in names])
        return rows

    def lacking(self, found: Paths) -> Paths:
        """Return the usual paths that a subject lacks, though nodes of its type have them.

        `found` are the paths that it has. A question is scored against these too, so that the
        next best path does not look certain where the graph has no answer.
        """
        usual, names = self._usual, self.columns.steps
        has = {names[step] for step in set(found[:, 0].tolist())}
        siblings = self.weights.siblings
        typical = [not has.isdisjoint(siblings[names[step]]) for step in usual[:, 0].tolist()]
        present = (codes(usual, len(names))[:, None] == codes(found, len(names))).any(axis=1)
        return np.asarray(usual[np.array(typical, bool) & ~present])

    @cached_property
    def _usual(self) -> Paths:
        """The examples' commonest paths, as far as this graph has their relations."""
        number = {name: step for step, name in enumerate(self.columns.steps)}
        kept = (path for path in self.weights.usual if number.keys() >= set(path))
        rows = [as_row(tuple(number[name] for name in path)) for path in kept]
        return np.array(rows, np.int64).reshape(-1, LONGEST + 1)

    def _score_columns(self, question: Masked) -> NDArray[np.float64]:
        """Return what the question's words add to a path for each of its columns."""
        rows = [self._rows[feature] for feature in question.features if feature in self._rows]
        if not rows:
            return np.zeros(len(self.columns.names))
        columns, weights = map(np.concatenate, zip(*rows, strict=True))
        return np.asarray(np.bincount(columns, weights, len(self.columns.names)), np.float64)

    def scores(self, question: Masked, paths: Paths) -> NDArray[np.float64]:
        """Score paths for a question."""
        shared = shared_features(question, paths, question.words_not_in(self.weights.known))
        by_words = self.once(PathModel._score_columns, question)[self.columns.of(paths)].sum(axis=1)
        return np.asarray(by_words + shared @ self._shared)

    def kept_scores(self, question: Masked, paths: Paths) -> NDArray[np.float64]:
        """Do as `scores` does, and keep the scores for other questions that are worded alike."""
        kept, wanted = self.once(_Scored.none, question), codes(paths, len(self.columns.steps))
        known, scores = kept.so_far
        at = known.searchsorted(wanted)
        if (known[at] == wanted).all():
            return scores[at]
        found = self.scores(question, paths).round(9)  # The last bits vary with the other paths.
        if len(known) + len(wanted) < _MOST_KEPT:
            known = np.concatenate([known, wanted])
            first = firsts(known)
            kept.so_far = known[first], np.concatenate([scores, found])[first]
        return found

    def _find_gains(self, question: Masked) -> _Gains:
        at, spoken, weight = self.columns, question.spoken, self.weights.shared
        columns = self.once(PathModel._score_columns, question)
        named = weight["share of the names spoken"] * spoken.share + spoken.closest * (
            weight["steps spoken of"] + weight["words explained"]
        )
        named += weight["whole names spoken"] * (spoken.share > 0.75)
        anywhere = (columns[at.relation : at.general] + named[:-1] + weight["steps"]).repeat(2)
        first, middle, last = columns[: at.relation].reshape(3, -1) + anywhere
        one, two, three, starts_back, ends_back, turn = columns[at.general :][:6].tolist()
        first[1::2] += starts_back
        last[1::2] += ends_back
        to_end = float(last.max()) + max(turn, 0)
        ending = first + last - anywhere + one, last + two, last + three
        return _Gains(
            (first.tolist(), middle.tolist()),
            tuple(gains.tolist() for gains in ending),
            turn,
            (max(two, three + float(middle.max())) + to_end, three + to_end),
        )

    def search(
        self, question: Masked, start: Sequence[int], effort: int, breadth: int = 0
    ) -> Paths:
        """Return paths that exist from `start`, extending the `effort` most promising ones.

        Those include the best `breadth` first steps, however little they promise.
        """
        steps, directed = self.index.steps, self.index.graph.directed
        gains = self.once(PathModel._find_gains, question)
        extended: list[list[int]] = []  # each as a row, with a `NONE` where its next step goes
        onward: list[list[int]] = []
        best, origin = -inf, distinct(np.array(start, np.int32))
        waiting: list[tuple[float, Path, float, Ids]] = [(-inf, (), 0.0, origin)]
        while waiting and len(extended) < effort:
            promise, path, score, nodes = heapq.heappop(waiting)
            if -promise < best - _MARGIN:
                break
            if taken := len(path):
                nodes = distinct(steps.follow(nodes, path[-1], _SAMPLED).far)
                nodes = nodes[~is_among(nodes, origin)] if taken > 1 else nodes
            following: list[int] = steps.available(nodes).tolist()
            extended.append(as_row(path))
            onward.append(following)
            back = path[-1] ^ directed if path else NONE
            ended = gains.of(following, gains.ending[taken], back)
            best = max(best, score + max(ended, default=-inf))
            if taken + 1 < LONGEST:
                gained = gains.of(following, gains.going_on[taken], back)
                ranked = sorted(range(len(gained)), key=gained.__getitem__, reverse=True)[:effort]
                for rank, at in enumerate(ranked):
                    longer, so_far = (*path, following[at]), score + gained[at]
                    hope = inf if not taken and rank < breadth else so_far + gains.ahead[taken]
                    heapq.heappush(waiting, (-hope, longer, so_far, nodes))
        found = np.array(extended).repeat([len(following) for following in onward], axis=0)
        found[np.arange(len(found)), (found == NONE).argmax(axis=1)] = [*chain(*onward)]
        return found

    def query(
        self, start: Sequence[int], path: Path, narrowings: Sequence[Narrowing] = ()
    ) -> Query:
        """Write a path as a query. One that turns back looks for nodes other than its start."""
        operations: list[Follow | Intersect] = []
        for taken, step in enumerate(path):
            turns = taken > 0 and bool(self.columns.turns_back(path[taken - 1], step))
            others = turns or (taken > 0 and not self.weights.may_return)
            operations.append(Follow(step, others))
            operations += (
                Intersect(Query(narrowing.mention.nodes, (Follow(narrowing.step),)))
                for narrowing in narrowings
                if narrowing.after == taken + 1
            )
        return Query(tuple(start), tuple(operations))

    def narrowings(
        self, start: Sequence[int], path: Path, others: Sequence[Mention], question: Masked
    ) -> Iterator[tuple[Narrowing, ...]]:
        """Yield the ways in which the other named nodes together narrow a path and leave some."""
        steps = self.index.steps
        ways: list[tuple[Narrowing, ...]] = [()]
        for mention in others:
            nodes = np.array(mention.nodes, np.int32)
            available = steps.available(nodes)
            likeliest = available[np.argsort(-question.spoken.share[available // 2], kind="stable")]
            reached = {
                s: distinct(steps.follow(nodes, s, MOST_CROSSED).far) for s in likeliest[:12]
            }
            longer = []
            for way in ways[:2]:
                for after in range(1, len(path) + 1):
                    early = self.query(start, path[:after], way)
                    passed = run(self.index, early, MOST_CROSSED).nodes
                    longer += [
                        (*way, Narrowing(mention, int(step), after))
                        for step, near in reached.items()
                        if is_among(passed, near).any()
                    ]
            ways = longer or ways
        for way in filter(None, ways[:4]):
            if len(run(self.index, self.query(start, path, way), MOST_CROSSED).nodes):
                yield way


def as_path(row: Paths) -> Path:
    """Return the steps of one row of `Paths`."""
    return tuple(step for step in row[:LONGEST].tolist() if step != NONE)


def as_row(path: Path, narrowings: Sequence[Narrowing] = ()) -> list[int]:
    """Return a path as one row of `Paths`."""
    return [*path, *[NONE] * (LONGEST - len(path)), narrowings[0].step if narrowings else NONE]


def codes(paths: Paths, steps: int) -> NDArray[np.int64]:
    """Return one number for each row of `Paths`, given how many steps the graph has."""
    return np.asarray((paths + 1) @ (steps + 1) ** np.arange(LONGEST + 1))
