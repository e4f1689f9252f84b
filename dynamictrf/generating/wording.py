"""Wording a sampled query as an English question, in one of several ways."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from dynamictrf.generating.kinds import PERSON, THING, Kinds
from dynamictrf.generating.predicates import Predicate, plural_of, predicates, with_article
from dynamictrf.generating.sampling import Sample
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.query import Compare, Intersect
from dynamictrf.problems.seeded import SeededRandom

_REQUESTS = ("Name", "List", "Give me")
_COMPARISONS = {"<": ("below", "under"), ">": ("above", "over")}
_TIMES = {"<": ("before",), ">": ("after",)}


@dataclass(frozen=True)
class _Phrase:
    """A noun phrase that stands for some nodes."""

    text: str
    plural: bool = False
    is_name: bool = False
    is_clause: bool = False  # It ends in a verb of its own, so no other verb can follow it.


@dataclass(frozen=True)
class _Step:
    """One step of a sample, from the nodes of a phrase. Each of its methods gives wordings."""

    near: _Phrase
    role: str  # what the relation calls the far nodes, if it has a noun for them
    as_subject: Sequence[tuple[str, str]]  # what can be said of one far node, and of several
    as_object: Predicate | None  # what the near nodes do to them
    kind: str
    who: bool  # whether they are asked for with "Who"
    several: bool
    other: str  # "other " where the step turns back

    def phrases(self) -> Iterator[_Phrase]:
        """Yield noun phrases for the far nodes."""
        near, kinds = self.near, f"the {self.other}{plural_of(self.kind)}"
        if self.role:
            role = self.other + (plural_of(self.role) if self.several else self.role)
            yield _Phrase(f"the {role} of {near.text}", self.several)
            if near.is_name and self.kind == PERSON:
                yield _Phrase(f"{near.text}'s {role}", self.several)
        elif self.as_subject:
            for one, several in self.as_subject:
                if self.kind == PERSON and not self.several:
                    yield _Phrase(f"the {self.other}person {_relative(one, 'who')}")
                else:
                    pronoun = "who" if self.kind == PERSON else "that"
                    yield _Phrase(f"{kinds} {_relative(several, pronoun)}", plural=True)
        elif self.as_object and near.is_name:
            said = self.as_object.said("", plural=False)
            yield _Phrase(f"{kinds} that {near.text} {said}", plural=True, is_clause=True)

    def questions(self, *, counts: bool) -> Iterator[str]:
        """Yield questions for the far nodes, or for their number."""
        near, wh = self.near, "Who" if self.who else "What"
        nouns = self.other + plural_of(self.role or self.kind)
        which = f"{'How many' if counts else 'Which'} {nouns}"
        # "Which things" tells no more than "What".
        openings = [which] if counts or self.kind != THING else []
        if self.role and not counts:
            for phrase in self.phrases():
                yield f"{wh} {'are' if phrase.plural else 'is'} {phrase.text}?"
            openings = [which if self.several else f"Which {self.other}{self.role}"]
        bare = [] if counts or self.role else [f"{wh} else" if self.other else wh]
        for one, several in () if self.role else self.as_subject:
            yield from (f"{opening} {several}?" for opening in openings)
            yield from (f"{opening} {one}?" for opening in bare)
        if not (predicate := Predicate("has") if self.role else self.as_object):
            return
        if near.is_name or (self.role and not near.is_clause and counts):
            if inverted := predicate.inverted(near.text, plural=near.plural):
                yield from (f"{opening} {inverted}?" for opening in [*openings, *bare])
        elif not (self.role or self.as_subject):
            pronoun = "they" if near.plural else "that person"
            if inverted := predicate.inverted(pronoun, plural=near.plural):
                yield from (f"For {near.text}, {o.lower()} {inverted}?" for o in [*openings, *bare])


class Wording:
    """Words the samples of one graph."""

    def __init__(self, index: GraphIndex, seed: int) -> None:
        self._graph = graph = index.graph
        self._predicates = predicates(graph.relations, directed=graph.directed)
        self._kinds = Kinds(index, self._predicates)
        self._choice = SeededRandom(seed=seed, task="wording").choice

    def question(self, sample: Sample) -> str | None:
        """Draw a wording of a sample, or return None if it has no natural one."""
        if any(self._kinds.is_coincidence(a.step, b.step) for a, b in pairwise(sample.steps)):
            return None
        phrase = self._name(sample.start)
        for taken in range(len(sample.steps)):
            step = self._step(sample, taken, phrase)
            if step.other and step.role and not step.who:  # as in "their other release year"
                return None
            phrases = list(step.phrases())
            if taken == len(sample.steps) - 1 and not sample.condition:
                ways = list(step.questions(counts=sample.kind == "count"))
                if sample.kind != "count" and self._choice(range(3)) == 0:
                    ways += (f"{self._choice(_REQUESTS)} {one.text}." for one in phrases[:1])
                return self._choice(ways) if ways else None
            if not phrases:
                return None
            phrase = self._choice(phrases)
        conditions = [] if phrase.is_clause else list(self._conditions(sample))
        return f"Which of {phrase.text} {self._choice(conditions)}?" if conditions else None

    def _step(self, sample: Sample, taken: int, near: _Phrase) -> _Step:
        """Describe one step of a sample. One that turns back may say what is shared instead."""
        follow, nodes = sample.steps[taken], sample.reached[taken]
        predicate, role = self._predicates[follow.step // 2], self._role(follow.step)
        as_subject, other = self._as_subject(follow.step, near), "other " * follow.others
        as_object = predicate.active if follow.step % 2 else predicate
        kind = self._kinds.noun(follow.step, nodes)
        agent = "" if follow.step % 2 else predicate.agent
        is_last = taken == len(sample.steps) - 1 and sample.kind != "count"
        if agent and (self._choice(range(3)) == 0 or not (is_last or kind == PERSON)):
            role = agent
        if follow.others and (shared := self._shared(sample)):
            role, as_subject, as_object = "", shared, None
            other = other if sample.kind == "count" else self._choice(("", other))
        if as_object and as_object.tail_noun and not role:  # as in `uses_database`
            kind = as_object.tail_noun
        who = kind == PERSON or bool(agent)
        return _Step(near, role, as_subject, as_object, kind, who, len(nodes) > 1, other)

    def _shared(self, sample: Sample) -> list[tuple[str, str]]:
        """Say of the nodes after a second step that they share the first with the start."""
        name, first = self._graph.names[sample.start], sample.steps[0].step
        agent = "" if first % 2 else self._predicates[first // 2].agent
        if role := self._role(first) or self._choice((agent, agent, "")):
            ways = [(Predicate("shares"), f"{with_article(role)} with {name}")]
            if len(sample.reached[0]) == 1:
                ways.append((Predicate("has"), f"the same {role} as {name}"))
        elif self._kinds.reaches_people(sample.steps[1].step) and self._choice(range(2)):
            said = self._as_subject(sample.steps[1].step, _Phrase("something"))
            return [
                (f"{one} together with {name}", f"{more} together with {name}")
                for one, more in said
            ]
        elif len(sample.reached[0]) == 1 and self._choice(range(2)):
            same = f"the same {self._kinds.noun(first, sample.reached[0])} as {name}"
            return self._as_subject(sample.steps[1].step, _Phrase(same))
        else:
            return []
        return [_both(predicate, tail) for predicate, tail in ways]

    def _as_subject(self, step: int, near: _Phrase) -> list[tuple[str, str]]:
        """Return what can be said of the nodes that a step reaches, in the singular and plural."""
        predicate, tail = self._predicates[step // 2], near.text
        if self._graph.directed and not step % 2:
            return [_both(active, tail)] if (active := predicate.active) else []
        if noun := predicate.tail_noun:
            if near.plural:
                tail = f"{with_article(noun)} among {tail}"
            elif near.is_name and not self._kinds.reaches_people(step - step % 2):
                tail = f"the {noun} {tail}"
            else:
                tail = f"{tail} as {with_article(noun)}"
        return [_both(predicate, tail)]

    def _conditions(self, sample: Sample) -> Iterator[str]:
        """Yield wordings of the condition on a sample's last nodes, to follow "Which of them"."""
        match sample.condition:
            case Compare(int(step), comparison, value):
                if role := self._role(step):
                    words = _TIMES if role.endswith(("year", "date")) else _COMPARISONS
                    yield f"have {with_article(role)} {self._choice(words[comparison])} {value}"
            case Intersect(query):
                step = query.operations[0].step  # type: ignore[union-attr]
                other = self._name(sample.named[1])
                if role := self._role(step):
                    yield f"are also {plural_of(role)} of {other.text}"
                elif as_subject := self._as_subject(step, other):
                    yield from (several for _, several in as_subject)
                elif inverted := self._predicates[step // 2].inverted(other.text, plural=False):
                    yield inverted

    def _role(self, step: int) -> str:
        """Return what the relation calls the nodes that a step reaches, if it has such a noun."""
        predicate = self._predicates[step // 2]
        if step % 2:
            return predicate.head_noun
        return predicate.tail_noun if predicate.verb == "has" else ""

    def _name(self, node: int) -> _Phrase:
        return _Phrase(self._graph.names[node], is_name=True)


def _both(predicate: Predicate, tail: str) -> tuple[str, str]:
    return predicate.said(tail, plural=False), predicate.said(tail, plural=True)


def _relative(said: str, pronoun: str) -> str:
    """Turn a predicate into what follows a noun: "owned by Risk", or "that call Ledger"."""
    verb, _, rest = said.partition(" ")
    if verb in ("has", "have") and rest.startswith("the "):
        return f"with {rest}"
    is_participle = rest.partition(" ")[0].endswith(("ed", "en"))
    return rest if verb in ("is", "are") and is_participle else f"{pronoun} {said}"
