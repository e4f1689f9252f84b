"""Finding the nodes that a question names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from dynamictrf.asking.phrasings import PHRASINGS
from dynamictrf.asking.vocabulary import GENERIC, GRAPH_WORDS
from dynamictrf.errors import UserError
from dynamictrf.readers.text import clean, quoted, some

# A name made of these words needs its place in the sentence to show that it is a name.
VOCABULARY = GRAPH_WORDS.union(*(way.words for ways in PHRASINGS.values() for way in ways))
_LONGEST_NAME = 200
# A name cannot start or end inside a word, a number such as 7.5, or "what's".
_INSIDE = re.compile(r"(?<=\w)(?=\w)|(?<=\d)(?=[.,]\d)|(?<=\d[.,])(?=\d)|(?<=\w['’])(?=[a-z]+\b)")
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
class Mention:
    start: int
    end: int
    text: str
    node: int | None  # None for what stands where a name would, but is none
    doubtful: bool = False  # also an ordinary word


class NameIndex:
    """Looks nodes up by name, in any case, or by the id or label that the file also gave."""

    def __init__(
        self,
        names: Sequence[str],
        attributes: Mapping[str, Sequence[str | None]],
        *,
        guesses: bool = True,
    ) -> None:
        self.names, self._guesses = names, guesses
        self._aliases = [attributes[key] for key in ("id", "label", "name") if key in attributes]

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {spaced(name): node for node, name in enumerate(self.names)}

    @cached_property
    def _loose(self) -> dict[str, int | None]:
        """None where two nodes fit. An id that is a number would be taken for any amount."""
        found: dict[str, int | None] = {}
        for names in (*self._aliases, self.names):
            own: dict[str, int | None] = {}
            for node, name in enumerate(names):
                if name and not name.isdigit():
                    key = spaced(name).casefold()
                    own[key] = None if key in own else node
            found |= own
        return found

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {name.casefold(): name for name in self.names if len(name) <= _LONGEST_NAME}

    def is_a_typo(self, text: str, cutoff: float = 0.8) -> bool:
        return self._guesses and bool(self.nearest(text, cutoff))

    def get(self, text: str) -> int | None:
        return self._exact[text] if text in self._exact else self._loose.get(text.casefold())

    def node(self, text: str) -> int:
        if (node := self.get(spaced(text))) is not None:
            return node
        for names in self._aliases:
            if names.count(text) == 1:
                return names.index(text)
        nearest = self.nearest(text, 0.5)
        hint = f"Did you mean {' or '.join(map(quoted, nearest))}?" if nearest else ""
        raise UserError(
            f"The graph has no node {quoted(text)}. {hint or f'Its nodes: {some(self.names)}.'}"
        )

    def nearest(self, text: str, cutoff: float) -> list[str]:
        """Names that are spelled nearly so, then names of which `text` is a part."""
        folded, wanted = self._folded, text.casefold()
        close = get_close_matches(wanted, folded, n=3, cutoff=cutoff)
        close = close or [name for name in folded if wanted in name and cutoff <= 0.5][:3]
        return [folded[name] for name in close]


def spaced(text: str) -> str:
    """One spelling for names and questions. A mention's offsets refer to it."""
    return " ".join(clean(text).replace("’", "'").split())


def without(text: str, mentions: Sequence[Mention]) -> str:
    """Return the text with `@` in place of each mention. The mentions are in order."""
    for mention in reversed(mentions):
        text = f"{text[: mention.start]} @ {text[mention.end :]}"
    return text


def find_mentions(text: str, index: NameIndex) -> list[Mention]:
    """The longest names win, so "Store 7" is never read as "Store" or "7"."""
    inside = {found.start() for found in _INSIDE.finditer(text)}
    cuts = [at for at in range(len(text) + 1) if at not in inside]
    spans = [
        (start, end)
        for n, start in enumerate(cuts)
        for end in cuts[n + 1 : n + _LONGEST_NAME]
        if text[start] != " " != text[end - 1] and index.get(text[start:end]) is not None
    ]
    taken: list[Mention] = []
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        free = all(end <= other.start or other.end <= start for other in taken)
        if free and (mention := _as_mention(text, start, end, index)):
            taken.append(mention)
    return _with_misspellings(text, sorted(taken), index)


def _as_mention(text: str, start: int, end: int, index: NameIndex) -> Mention | None:
    before, name, after = text[:start], text[start:end], text[end:]
    node = index.get(name)
    if before and after and before[-1] in _QUOTES and after[0] in _QUOTES:
        return Mention(start - 1, end + 1, name, node)
    as_written = node is not None and index.names[node] == name
    a_kind = not as_written and name.isalpha() and _COUNTS.search(before)  # "every store"
    if a_kind or _is_amount(before, name, after):
        return None
    words = re.findall(r"\w+", name.casefold())
    if words and not VOCABULARY.issuperset(words):
        return Mention(start, end, name, node)
    placed = _LEADS.search(before) and _FOLLOWS.match(after)
    capital = name != name.lower() and name != "I" and not _opens_a_sentence(before)
    if placed or (words and as_written and (capital or re.match(" ?(to |->|→|'s)", after))):
        return Mention(start, end, name, node, doubtful=True)
    return None


def _opens_a_sentence(before: str) -> bool:
    return before.rstrip()[-1:] in ".?!"


def _is_amount(before: str, name: str, after: str) -> bool:
    if not name.replace(".", "").isdigit() or re.search(r"(?i)(node|vertex) $", before):
        return False
    return bool(_AMOUNT_BEFORE.search(before) or _AMOUNT_AFTER.match(after))


def _with_misspellings(text: str, known: list[Mention], index: NameIndex) -> list[Mention]:
    """Add capitalised phrases that are nearly a name, such as "Stor 7"."""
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
        if ordinary or kind or phrase.isdigit() or not index.is_a_typo(phrase, 0.75):
            continue
        start = min([start, *(m.start for m in within)])
        end = max([end, *(m.end for m in within)])
        known = [m for m in known if m not in within]
        known.append(Mention(start, end, text[start:end].strip(_QUOTES), None))
    return sorted(known)


def find_gaps(text: str, mentions: Sequence[Mention]) -> Iterator[Mention]:
    """Unknown words just where a node belongs, as in "from Depot to narnia"."""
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
            yield Mention(start, at, name, None)


def _is_initial(word: str) -> bool:
    return len(word) == 1 and word.isupper() and word != "I"
