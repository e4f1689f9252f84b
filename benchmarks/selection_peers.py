"""Three published ways to choose a subgraph, which `benchmarks.selection` compares with ours.

Each is told the node to start from, and returns a function that gives its best `n` edges.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from pcst_fast import pcst_fast
from scipy import sparse

from dynamictrf.graph.bounds import Bounds
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import words
from dynamictrf.graph.search import stems

Best = Callable[[int], Sequence[int]]
RESTART, ITERATIONS = 0.5, 12  # HippoRAG restarts with this probability.
NAMED = 4  # how much more an edge weighs if the question has a word of its relation
CANDIDATES = 2000  # the edges with the most PageRank, among which the tree is found


class Peers:
    def __init__(self, index: GraphIndex) -> None:
        self._index, graph = index, index.graph
        self._heads, self._tails = np.asarray(graph.heads), np.asarray(graph.tails)
        ends = np.r_[self._heads, self._tails], np.r_[self._tails, self._heads]
        shape = graph.node_count, graph.node_count
        self._links = sparse.csr_array((np.ones(len(ends[0])), ends), shape)
        self._degrees = self._links.sum(axis=1).clip(min=1)

    def neighbourhood(self, start: int, text: str, hops: int) -> Best:
        cuts = self._index.neighbourhoods
        named = cuts.relations_in(text)
        return cache(lambda n: cuts.around([start], named, Bounds(hops=hops, max_edges=n)).edges)

    def pagerank(self, start: int, text: str) -> Best:
        """Rank edges by how often a walk that restarts at `start` takes them."""
        ranked = self._flows(start, text)[0].tolist()
        return lambda n: ranked[:n]

    def steiner_tree(self, start: int, text: str) -> Best:
        """Find a prize-collecting Steiner tree, as G-Retriever does, with prizes from PageRank.

        The cost of an edge is bisected until the tree has the size that is asked for.
        """
        edges, flows = self._flows(start, text)
        nodes, ends = np.unique(np.r_[start, self._heads[edges], self._tails[edges]], False, True)
        pairs = np.ascontiguousarray(ends[1:].reshape(2, -1).T)
        prizes = np.bincount(ends[1:], np.r_[flows, flows], len(nodes))
        costs = 1 / self._weights(text, edges)

        @cache
        def tree(exponent: float) -> list[int]:
            chosen = pcst_fast(pairs, prizes, costs * 10**exponent, ends[0], 1, "strong", 0)[1]
            return edges[np.sort(chosen)].tolist()

        def best(n: int) -> list[int]:
            low, high = -9.0, 1.0
            for _ in range(8):
                middle = (low + high) / 2
                low, high = (middle, high) if len(tree(middle)) >= n else (low, middle)
            return tree(low)[:n]

        return best

    def _flows(self, start: int, text: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the candidate edges, the best first, with their scores."""
        ranks = np.zeros(len(self._degrees))
        for _ in range(ITERATIONS):
            ranks = (1 - RESTART) * (self._links @ (ranks / self._degrees))
            ranks[start] += RESTART
        leaving = ranks / self._degrees
        flows = (leaving[self._heads] + leaving[self._tails]) * self._weights(text, slice(None))
        edges = np.argpartition(-flows, min(CANDIDATES, len(flows) - 1))[:CANDIDATES]
        edges = edges[np.argsort(-flows[edges], kind="stable")]
        edges = edges[flows[edges] > 0]
        return edges, flows[edges]

    def _weights(self, text: str, edges: np.ndarray | slice) -> np.ndarray:
        graph, said = self._index.graph, {stem[:5] for stem in stems(words(text)) if len(stem) > 3}
        named = [said & {stem[:5] for stem in stems(words(name))} for name in graph.relations]
        return np.array([NAMED if shared else 1.0 for shared in named])[graph.labels[edges]]
