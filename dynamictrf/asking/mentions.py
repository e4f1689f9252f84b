"""Deciding which of the names in a question are meant as nodes.

`graph.names` finds the names. A solver needs certainty, so this module takes no plural, typo or
part for a name, and tells a node called "path" or "3" from the word and the amount.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rapidfuzz import fuzz

from dynamictrf.asking.phrasings import PHRASINGS
from dynamictrf.asking.vocabulary import GENERIC, GRAPH_WORDS
from dynamictrf.errors import UserError
from dynamictrf.graph.graph import Texts
from dynamictrf.graph.names import NodeNames, folded, placed_words
from dynamictrf.readers.text import clean, quoted, some

# A name made of these words needs its place in the sentence to show that it is a name.
VOCABULARY = GRAPH_WORDS.union(*(way.words for ways in PHRASINGS.values() for way in ways))
# A name cannot start or end inside "old_town", a number such as 7,500, or "isn't".
_INSIDE = re.compile(
    r"(?<=\w)(?=_)|(?<=_)(?=\w)|(?<=\d)(?=,\d)|(?<=\d,)(?=\d)|(?<=\w')(?=[a-z]+\b)"
)
_SEPARATOR = re.compile("[,;?>→]")
_QUOTES = "\"'“”‘’`«»"
_LEADS = re.compile(
    r"(?:\b(?:(?:from|to|between|and)(?: the)?|node|vertex|at|of|is|are|can|does|reach|via|through"
    r"|avoiding|without|with|source|sink|classify)|->|→|,) ?$",
    re.IGNORECASE,
)
_FOLLOWS = re.compile(
    r" ?(?:$|[?.,!;:)→]|->|(?:to|and|or|from|connected|reachable|reach|linked|adjacent|have|has|is"
    r"|as|in|via|with|without|that|belong|get|be|if|by|using|avoiding)\b)",
    re.IGNORECASE,
)
_AMOUNT_BEFORE = re.compile(
    r"\b(?:than|least|most|top|first|exactly|within|under|over|length|degree|weight|cost|size"
    r"|capacity|distance|(?:length|weight|cost|size|capacity|distance|limit|budget) of"
    r"|(?:has|have|with)(?: an?)? (?:in-? ?|out-? ?)?degree of) $",
    re.IGNORECASE,
)
_AMOUNT_AFTER = re.compile(
    r"[ -]?(?:%|(?:hop|step|stop|node|edge|neighbou?r|colou?r|mile|minute|hour|unit|time|path|way"
    r"|route|group|part|cycle|clique|core|link|road|friend|connection|co-?author)s?\b"
    r"|(?:km|or (?:more|fewer|less)|other|most|vertices|\w+est)\b)",
    re.IGNORECASE,
)
_PROPER = re.compile(r"(?<![\w'’])(?:[A-ZÀ-Þ\d][\w-]*|[a-z]+\d\w*)(?: [A-ZÀ-Þ\d][\w-]*)*")
_SLOT = re.compile(r"\b(?:from|to|between|and|reach|node|vertex|at|of|is|are|can|does)\b", re.I)
_COUNTS = re.compile(r"\b(?:which|what|many|each|every|any|all|an?) $", re.IGNORECASE)
_WORD = re.compile(r" ([^\s?,!;]+?)(?=\.?(?:[\s?,!;]|$))")


@dataclass(frozen=True, order=True)
class NameSpan:
    """A stretch of a question that is meant as a node. The offsets refer to `spaced` text."""

    start: int
    end: int
    text: str
    node: int | None  # None for what stands where a name would, but is none
    doubtful: bool = False  # also an ordinary word


class NameIndex:
    """A graph's names, and the ids or labels that its file also gives the nodes."""

    def __init__(self, own: NodeNames, attributes: Mapping[str, Sequence[str | None]]) -> None:
        self.names, self._own = own.names, own
        aliases = (attributes[key] for key in ("name", "label", "id") if key in attributes)
        self._aliases = [NodeNames(Texts.of(texts)) for texts in aliases if own.names != texts]

    def get(self, text: str) -> int | None:
        """Return the one node that has this name or alias, if there is one."""
        for names in (self._own, *self._aliases):
            if nodes := names.called(text):
                return nodes[0] if len(nodes) == 1 else None
        return None

    def node(self, text: str) -> int:
        """Return the node of this name, or raise UserError with the nearest one."""
        if (node := self.get(text)) is not None:
            return node
        nearest = self._own.nearest(text)
        hint = f"Did you mean {quoted(nearest)}?" if nearest else f"Its nodes: {some(self.names)}."
        raise UserError(f"The graph has no node {quoted(text)}. {hint}")

    def is_a_typo(self, text: str, likeness: int = 80) -> bool:
        """Tell whether some name is spelled like this text, by a ratio from 0 to 100."""
        nearest = self._own.nearest(text)
        return nearest is not None and fuzz.ratio(folded(text), folded(nearest)) >= likeness

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each name in a text, with the signs that belong to it."""
        said = placed_words(text)
        for names in (self._own, *self._aliases):
            for first, last, nodes in names.spans([word.text for word in said]):
                start, end = said[first].start, said[last - 1].end
                if names is not self._own and text[start:end].isdigit():
                    continue  # An id that is a number would be taken for any amount.
                for name in names.names.take(nodes):
                    if span := _with_signs(text, start, end, spaced(name)):
                        yield span


def _with_signs(text: str, start: int, end: int, name: str) -> tuple[int, int] | None:
    """Widen a name's words to its whole spelling, as in "Mill (north)", if the text has that.

    Return None where a comma or an arrow that the name lacks shows the words to be two names.
    """
    for found in re.finditer(f"(?=({re.escape(name)}))", text, re.IGNORECASE):
        if found.start(1) <= start and end <= found.end(1):
            return found.span(1)
    return (start, end) if set(_SEPARATOR.findall(text, start, end)) <= set(name) else None


def spaced(text: str) -> str:
    """Return a text with single spaces, plain apostrophes and nothing invisible."""
    return " ".join(clean(text).replace("’", "'").split())


def without(text: str, mentions: Sequence[NameSpan]) -> str:
    """Return the text with `@` in place of each mention. The mentions are in order."""
    for mention in reversed(mentions):
        text = f"{text[: mention.start]} @ {text[mention.end :]}"
    return text


def find_mentions(text: str, index: NameIndex) -> list[NameSpan]:
    """Return the names that a text uses as nodes, in order, with those that it mistypes.

    The longest names win, so "Store 7" is never read as "Store" or "7".
    """
    inside = {found.start() for found in _INSIDE.finditer(text)}
    spans = sorted({span for span in index.spans(text) if inside.isdisjoint(span)})
    taken: list[NameSpan] = []
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        free = all(end <= other.start or other.end <= start for other in taken)
        if free and (mention := _as_mention(text, start, end, index)):
            taken.append(mention)
    return _with_misspellings(text, sorted(taken), index)


def _as_mention(text: str, start: int, end: int, index: NameIndex) -> NameSpan | None:
    """Return a name as a mention, unless it is used there as an amount or an ordinary word."""
    before, name, after = text[:start], text[start:end], text[end:]
    node = index.get(name)
    if before and after and before[-1] in _QUOTES and after[0] in _QUOTES:
        return NameSpan(start - 1, end + 1, name, node)
    as_written = node is not None and index.names[node] == name
    a_kind = not as_written and name.isalpha() and _COUNTS.search(before)  # "every store"
    if a_kind or _is_amount(before, name, after):
        return None
    words = re.findall(r"\w+", name.casefold())
    if words and not VOCABULARY.issuperset(words):
        return NameSpan(start, end, name, node)
    placed = _LEADS.search(before) and _FOLLOWS.match(after)
    capital = name != name.lower() and name != "I" and not _opens_a_sentence(before)
    if placed or (words and as_written and (capital or re.match(" ?(to |->|→|'s)", after))):
        return NameSpan(start, end, name, node, doubtful=True)
    return None


def _opens_a_sentence(before: str) -> bool:
    return before.rstrip()[-1:] in ".?!"


def _is_amount(before: str, name: str, after: str) -> bool:
    if not name.replace(".", "").isdigit() or re.search(r"(?i)(node|vertex) $", before):
        return False
    return bool(_AMOUNT_BEFORE.search(before) or _AMOUNT_AFTER.match(after))


def _with_misspellings(text: str, known: list[NameSpan], index: NameIndex) -> list[NameSpan]:
    """Add the capitalised phrases that are nearly a name, such as "Stor 7"."""
    for found in _PROPER.finditer(text):
        start, end = found.span()
        first, space, _ = found[0].partition(" ")
        if _opens_a_sentence(text[:start]) and first.casefold() in VOCABULARY:
            start = min(end, start + len(first + space))
        phrase, rest = text[start:end], list(text[start:end])
        within = [m for m in known if m.start < end and start < m.end]
        for mention in within:
            for at in range(max(start, mention.start), min(end, mention.end)):
                rest[at - start] = " "
        ordinary = VOCABULARY.issuperset(re.findall(r"\w+", "".join(rest).casefold()))
        kind = not within and _COUNTS.search(text[:start])  # "Which Store is nearest?"
        if ordinary or kind or phrase.isdigit() or not index.is_a_typo(phrase, 75):
            continue
        start = min([start, *(m.start for m in within)])
        end = max([end, *(m.end for m in within)])
        known = [m for m in known if m not in within]
        known.append(NameSpan(start, end, text[start:end].strip(_QUOTES), None))
    return sorted(known)


def find_gaps(text: str, mentions: Sequence[NameSpan]) -> Iterator[NameSpan]:
    """Yield the unknown words that stand where a node belongs, as in "from Depot to narnia"."""
    for slot in _SLOT.finditer(text):
        at = slot.end() + 4 * text.startswith(" the ", slot.end())
        start = at + 1
        while word := _WORD.match(text, at):
            ordinary = word[1].casefold() in VOCABULARY and not _is_initial(word[1])
            if ordinary or any(m.start < word.end() and word.start(1) < m.end for m in mentions):
                break
            at = word.end()
        name = text[start:at].strip(_QUOTES)
        general = word and word[1].casefold() in GENERIC
        if name and not general and not _is_amount(text[:start], name, text[at:]):
            yield NameSpan(start, at, name, None)


def _is_initial(word: str) -> bool:
    return len(word) == 1 and word.isupper() and word != "I"
