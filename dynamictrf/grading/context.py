"""What a parser may know about an own question: what the model was shown, and no more."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from dynamictrf.grading.vocabulary import Vocabulary, normal, vocabulary_of
from dynamictrf.graph.names import STOP_WORDS, folded, words
from dynamictrf.graph.search import stems
from dynamictrf.question import Edge, Question


@dataclass(frozen=True)
class Context:
    text: str
    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    relations: tuple[str | None, ...] | None
    attributes: tuple[tuple[tuple[str, str], ...], ...] | None
    about: tuple[int, ...] | None

    @cached_property
    def triples(self) -> list[tuple[str, str, str]]:
        """The edges and the nodes' attributes, as (subject, folded relation, object)."""
        relations = self.relations or [None] * len(self.edges)
        edges = [
            (self.nodes[edge[0]], folded(relation or ""), self.nodes[edge[1]])
            for edge, relation in zip(self.edges, relations, strict=True)
        ]
        described = zip(self.nodes, self.attributes or (), strict=False)
        return edges + [(node, folded(key), text) for node, own in described for key, text in own]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        values = (text for own in self.attributes or () for _, text in own)
        return vocabulary_of((*self.nodes, *values))

    @cached_property
    def subjects(self) -> frozenset[str]:
        """The nodes that the question names."""
        named = (mention.name for mention in self.vocabulary.mentions(normal(self.text)))
        common = (name for name in named if not STOP_WORDS.issuperset(words(name)))
        return frozenset([*common, *(self.nodes[node] for node in self.about or ())])

    @cached_property
    def _stems(self) -> frozenset[str]:
        return frozenset(stems(word for word in words(self.text) if word not in STOP_WORDS))

    @cached_property
    def relation_stems(self) -> frozenset[str]:
        """The stems of the graph's relations."""
        said = words(" ".join({relation for _, relation, _ in self.triples}))
        return frozenset(stems(word for word in said if word not in STOP_WORDS))

    def has_word(self, word: str) -> bool:
        """Say whether the question has this word in some form, as "owns" is of "owner"."""
        return any(alike(stem, other) for stem in stems([word.lower()]) for other in self._stems)

    def has_preposition(self, word: str) -> bool:
        """Say whether the question or one of the graph's relations has this small word."""
        texts = {self.text, *(relation for _, relation, _ in self.triples)}
        return any(word in words(text) for text in texts)

    def neighbours(self, name: str) -> set[str]:
        return {v if u == name else u for u, _, v in self.triples if name in (u, v)}


def alike(first: str, second: str) -> bool:
    """Say whether two stems are equal, or one only adds a short ending to the other."""
    short, long = sorted((first, second), key=len)
    return short == long or (
        len(short) > 2 and long.startswith(short) and len(long) < len(short) + 3
    )


def context_of(question: Question) -> Context:
    nodes = question.graph.names or tuple(map(str, range(question.nodes)))
    shown = (
        question.edges,
        question.graph.relations,
        question.graph.attributes,
        question.graph.about,
    )
    return _shared_context(question.text or "", nodes, *shown)


_shared_context = lru_cache(maxsize=256)(Context)
