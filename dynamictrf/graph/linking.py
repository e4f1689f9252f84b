"""Entity linking: finding the nodes that a question names, however loosely it names them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Literal

from dynamictrf.graph import kernels as pc
from dynamictrf.graph.graph import DESCRIPTION, Graph
from dynamictrf.graph.memo import Memo
from dynamictrf.graph.names import (
    STOP_WORDS,
    NodeNames,
    Word,
    compact,
    folded,
    other_forms,
    placed_words,
    words,
)
from dynamictrf.graph.search import WordIndex, stems
from dynamictrf.graph.spellings import Spellings
from dynamictrf.values import find_dates, parse_date

Fit = Literal["exact", "spelling", "plural", "partial", "typo"]

STRONG = 1.0  # A mention of this strength is a name, whatever else the question names.
_PENALTIES: dict[Fit, float] = {
    "exact": 0.0,
    "spelling": 0.25,
    "plural": 0.2,
    "partial": 0.75,
    "typo": 0.8,
}
_ALIAS_KEYS = frozenset(
    {"alias", "aliases", "aka", "also known as", "synonym", "synonyms", "altlabel", "alt label"}
    | {"other names", "nickname", "abbreviation", "acronym", "id", "label", "name", "title"}
)
_DATE_SPELLINGS = ("%Y-%m-%d", "%Y-%m-%dT00:00:00Z", "%d.%m.%Y", "%-d %B %Y", "%B %-d, %Y")
_LONGEST_LOOSE = 12  # words
_MOST_PARTIAL, _MOST_STEMMED = 12, 200
_MOST_RECENT = 512  # questions, since each stage of a run links them again
_NO_RUN = (0, 0)
_QUOTES = "\"'“”‘’`«»[]"
_BEFORE_A_KIND = frozenset({"which", "what", "whose", "many", "each", "every", "any", "all"})
_BREAKS = frozenset(",;?")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True)
class Mention:
    """A stretch of a question that may name a node. The offsets count characters."""

    start: int
    end: int
    nodes: tuple[int, ...]  # several where the text cannot tell them apart
    fit: Fit
    strength: float  # how much it looks like a name, and not like ordinary words

    @property
    def places(self) -> range:
        """The offsets of the characters that it covers."""
        return range(self.start, self.end)

    def overlaps(self, other: "Mention") -> bool:
        return self == other or (self.start < other.end and other.start < self.end)


def relation_words(relation: str) -> list[str]:
    """Split a relation's name into words, whether it is `born_in` or `bornIn`."""
    return words(_CAMEL.sub(" ", relation))


def subjects(mentions: Sequence[Mention]) -> list[Mention]:
    """Choose the mentions that a question is about, in the order of its text.

    They are the best, and those that are not much weaker. Of two that overlap only the stronger
    is kept, unless they are equally good readings of the same words.
    """
    kept: list[Mention] = []
    covering: dict[int, Mention] = {}  # the strongest that is kept, for each character
    for mention in sorted(mentions, key=lambda mention: -mention.strength):
        rivals = [covering[at] for at in mention.places if at in covering]
        if rivals:
            same = all((r.start, r.end) == (mention.start, mention.end) for r in rivals)
            wanted = same and mention.strength > rivals[0].strength - 0.3
        else:
            best = kept[0].strength if kept else 0
            least = max(min(STRONG, best - 0.1), min(0.55 * best, 2 * STRONG), 0.15)
            wanted = mention.strength >= least
        if wanted:
            kept.append(mention)
            covering.update((at, mention) for at in mention.places if not rivals)
    return sorted(kept, key=lambda mention: mention.start)


class Linker:
    """Finds the mentions of a graph's nodes. Its indexes are built when they are first needed."""

    def __init__(
        self, graph: Graph, aliases: Iterable[tuple[str, int]] = (), names: NodeNames | None = None
    ) -> None:
        """`aliases` are further names for nodes, and `names` an index of theirs to reuse."""
        self.graph, self.names = graph, names or NodeNames(graph.names)
        self._aliases = list(aliases)
        said = (word for relation in graph.relations for word in relation_words(relation))
        self.relation_stems = frozenset(stems(said))
        self._openings = frozenset(stem[:5] for stem in self.relation_stems)

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings.of(self.names, [*self._aliases, *_attribute_aliases(self.graph)])

    @cached_property
    def name_words(self) -> WordIndex:
        return WordIndex.of(self.names.keys)

    @cached_property
    def descriptions(self) -> WordIndex | None:
        texts = self.graph.attributes.get(DESCRIPTION)
        return None if texts is None else WordIndex.of(texts)

    def mentions(
        self, text: str, ordinary: Collection[str] = (), about: Sequence[int] = ()
    ) -> list[Mention]:
        """Return every way to read a stretch of the text as a name, the strongest first.

        `ordinary` are words that such questions use outside names. If `about` gives the nodes, only
        they are mentioned, and with an empty stretch if the text lacks them. Offsets refer to the
        text in Unicode's NFC form.
        """
        key = unicodedata.normalize("NFC", text), frozenset(ordinary), tuple(about)
        return list(self._recent(key, lambda: self._find(*key)))

    @cached_property
    def _recent(self) -> Memo:
        return Memo(_MOST_RECENT)

    def _find(self, text: str, ordinary: Collection[str], about: Sequence[int]) -> list[Mention]:
        question = _Wording(text, ordinary, self._openings, self.names)
        for start, end, nodes in self.names.spans(question.said):
            question.add(start, end, nodes, "exact")
        self._add_loose(question)
        self._add_dates(question, text)
        self._add_partial(question)
        return _only(question.mentions(), about) if about else question.mentions()

    def _add_loose(self, question: "_Wording") -> None:
        """Add the runs of words that are a name but for spacing, number or a typo."""
        said, index = list(map(compact, question.said)), self.spellings
        longest = min(self.names.longest + 2, _LONGEST_LOOSE)
        runs = [(start, end, "".join(said[start:end])) for start, end in question.loose(longest)]
        forms: list[tuple[int, int, str, Fit]] = [(*run, "spelling") for run in runs]
        forms += ((*run[:2], form, "plural") for run in runs for form in other_forms(run[2]))
        for number, nodes in index.equal([form[2] for form in forms]):
            start, end, _, fit = forms[number]
            question.add(start, end, nodes, fit)

        runs = [run for run in runs if len(run[2]) > 2 and question.may_be_mistyped(*run[:2])]
        for number, nodes in index.close([key for *_, key in runs]):
            start, end, _ = runs[number]
            if not self._is_a_known_word(question.said[start:end]):
                question.add(start, end, nodes, "typo")

    def _is_a_known_word(self, said: Sequence[str]) -> bool:
        """Tell whether a run is one word that the descriptions use: "book" is no typo of "cook"."""
        content = [word for word in said if word not in STOP_WORDS]
        if len(content) != 1 or self.descriptions is None:
            return False
        return bool(len(self.descriptions.holding(stems(content))))

    def _add_dates(self, question: "_Wording", text: str) -> None:
        """Add the dates that a node spells another way, such as 7 March 2024 for 2024-03-07."""
        for first, last in find_dates(text) if any(map(str.isdigit, question.said)) else ():
            for year, month, day, _ in parse_date(text[first:last]):
                if year and month and day:
                    spellings = map(date(year, month, day).strftime, _DATE_SPELLINGS)
                    nodes = [node for name in spellings for node in self.names.called(name)]
                    question.add(*question.run_at(first, last), nodes, "spelling")

    def _add_partial(self, question: "_Wording") -> None:
        """Add the runs of words that only a few names contain, such as a surname."""
        for start, end in question.unexplained():
            question.add(start, end, self._containing(question.said[start:end]), "partial")
        for at, fit, capitalised in question.doubtful():
            nodes = self._containing(question.said[at : at + 1])
            if fit == "typo":
                question.add(at, at + 1, nodes, "partial")
            else:  # "Moor" means "Cy Moor" as readily as a node called "moor".
                named = zip(nodes, self.graph.names.take(nodes), strict=True)
                question.add(at, at + 1, (n for n, s in named if capitalised in s), "spelling")

    def _containing(self, said: Sequence[str]) -> list[int]:
        """Return the nodes whose names have these words, or none if they are more than a few."""
        nodes: list[int] = self.name_words.holding(stems(said))[: _MOST_STEMMED + 1].tolist()
        if _MOST_PARTIAL < len(nodes) <= _MOST_STEMMED:  # "Hanks" has the stem of every Hank.
            keys = zip(nodes, self.names.keys.take(nodes), strict=True)
            nodes = [node for node, key in keys if set(said) <= set(key.split())]
        return nodes if len(nodes) <= _MOST_PARTIAL else []


class _Wording:
    """One question's words, how much each looks like part of a name, and the mentions so far."""

    def __init__(
        self, text: str, ordinary: Collection[str], relations: Collection[str], names: NodeNames
    ) -> None:
        self._text, self._names = text, names
        self._words = placed_words(text)
        self.said = [word.text for word in self._words]
        self._capitals = [self._is_capitalised(word) for word in self._words]
        self._has_capitals = any(self._capitals)
        self._worth = [
            0.05
            if word in STOP_WORDS
            else 0.2
            if word in ordinary or stem[:5] in relations
            else 1 + 0.05 * min(len(word), 8)
            for word, stem in zip(self.said, stems(self.said), strict=True)
        ]
        self._is_name_like = [w > 1 or c for w, c in zip(self._worth, self._capitals, strict=True)]
        self._best = [0.0] * len(self.said)  # the strongest mention that covers each word
        self._exact = [_NO_RUN] * len(self.said)  # the longest exact name that covers each word
        self._found: dict[tuple[int, int, tuple[int, ...]], Mention] = {}
        self._seen: set[tuple[int, int, int]] = set()

    def _is_capitalised(self, word: Word) -> bool:
        """Tell whether it has a capital that the start of a sentence does not explain."""
        written = self._text[word.start : word.end]
        opens = self._text[max(0, word.start - 3) : word.start].strip()[-1:] in ".?!"
        plain = written.islower() or written == "I" or (opens and written.istitle())
        return written != written.lower() and not plain and not self._text.isupper()

    def run_at(self, first: int, last: int) -> tuple[int, int]:
        """Return the run of words that lies between two offsets."""
        inside = [
            at for at, word in enumerate(self._words) if first < word.end and word.start < last
        ]
        return inside[0], inside[-1] + 1

    def loose(self, longest: int) -> Iterator[tuple[int, int]]:
        """Yield the runs that have a word worth looking up, and are no piece of an exact name."""
        count, name_like = len(self.said), [*self._is_name_like, True]
        for start, (first, last) in enumerate(self._exact):
            shortest = max(name_like.index(True, start) + 1, last + (start > first))
            yield from ((start, end) for end in range(shortest, min(count, start + longest) + 1))

    def may_be_mistyped(self, start: int, end: int) -> bool:
        """Tell whether a run has a name-like word beyond those of one exact name."""
        names = {self._exact[at] for at in range(start, end) if self._is_name_like[at]}
        return len(names) > 1 or names == {_NO_RUN}

    def unexplained(self) -> Iterator[tuple[int, int]]:
        """Yield the runs of name-like words that no good mention covers, the longest first."""
        has_subject = max(self._best, default=0) >= STRONG
        free = [
            worth > 1 and best < STRONG + capital and (capital or not has_subject)
            for worth, best, capital in zip(self._worth, self._best, self._capitals, strict=True)
        ]
        for length in (3, 2, 1):
            for start in range(len(free) - length + 1):
                if all(free[start : start + length]):
                    yield start, start + length

    def doubtful(self) -> Iterator[tuple[int, Fit, str]]:
        """Yield the place, fit and text of each word whose best mention is a poor one of it alone.

        That is a typo, or a node in lower case for a word with a capital.
        """
        for (start, end, nodes), mention in list(self._found.items()):
            if (
                end - start == 1
                and self._worth[start] > 1
                and mention.strength == self._best[start]
            ):
                lowered = self._capitals[start] and self._names.names[nodes[0]].islower()
                if mention.fit == "typo" or (lowered and len(nodes) == 1):
                    yield start, mention.fit, self._text[mention.start : mention.end]

    def add(self, start: int, end: int, nodes: Iterable[int], fit: Fit) -> None:
        """Record that a run of words may name these nodes, unless a closer fit already does."""
        new = [node for node in dict.fromkeys(nodes) if (start, end, node) not in self._seen]
        if not new:
            return
        self._seen.update((start, end, node) for node in new)
        first, last = self._words[start].start, self._words[end - 1].end
        strength = max(
            self._strength(start, end, name, fit) for name in self._names.names.take(new)
        )
        self._found[start, end, tuple(new)] = Mention(first, last, tuple(new), fit, strength)
        for at in range(start, end):
            self._best[at] = max(self._best[at], strength)
            longer = end - start > self._exact[at][1] - self._exact[at][0]
            if fit == "exact" and strength >= STRONG and longer:
                self._exact[at] = start, end

    def _strength(self, start: int, end: int, name: str, fit: Fit) -> float:
        first, last = self._words[start].start, self._words[end - 1].end
        written, capitals = self._text[first:last], self._capitals[start:end]
        strength = sum(self._worth[start:end]) + 0.9 * any(capitals) + 0.1 * sum(capitals)
        if first and self._text[first - 1] in _QUOTES and self._text[last : last + 1] in _QUOTES:
            strength += 1.5
        if written == name:
            strength += 0.1 + 0.9 * (len(name) == 1 and name != "I" and self._stands_alone(end))
        elif self._has_capitals and written.islower() and not name.islower():
            strength -= 0.5
        if (
            end - start == 1
            and start
            and self.said[start - 1] in _BEFORE_A_KIND
            and not capitals[0]
        ):
            strength -= 0.5  # "Which fish" asks for a fish, and is not about the node "fish".
        if not _BREAKS.intersection(written) <= set(name):
            strength /= 4  # "Risk, Finance" is two names, even where "Risk Finance" is a third.
        return strength - _PENALTIES[fit]

    def _stands_alone(self, end: int) -> bool:
        """Tell a node called "a" from the article, which comes before a noun."""
        return end == len(self.said) or self._worth[end] < 1

    def mentions(self) -> list[Mention]:
        return sorted(self._found.values(), key=lambda mention: (-mention.strength, mention.start))


def _only(mentions: Sequence[Mention], about: Sequence[int]) -> list[Mention]:
    """Return one strong mention for each of these nodes, where the text names it best."""
    found = []
    for node in about:
        best = next((m for m in mentions if node in m.nodes), Mention(0, 0, (), "exact", 0))
        found.append(replace(best, nodes=(node,), strength=3 * STRONG))
    return found


def _attribute_aliases(graph: Graph) -> Iterator[tuple[str, int]]:
    """Yield the other names in the nodes' attributes. A number would be taken for any amount."""
    for key, values in graph.attributes.items():
        if folded(key) in _ALIAS_KEYS:
            others = pc.indices_nonzero(pc.not_equal(values.array, graph.names.array))
            for node, listed in zip(
                others.to_pylist(), values.array.take(others).to_pylist(), strict=True
            ):
                aliases = map(str.strip, re.split("[;|\n]", listed))
                yield from ((alias, node) for alias in aliases if alias and not alias.isdigit())
