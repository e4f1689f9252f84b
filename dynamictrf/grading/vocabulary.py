"""The names that a question's graph shows, and which of them a reply's words stand for."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from dynamictrf.grading.markup import unescaped
from dynamictrf.graph.names import (
    LONGEST_NAME,
    VARIANTS,
    compact,
    folded,
    other_forms,
    placed_words,
)
from dynamictrf.values import parse_amount, parse_date, same_value

# What a key drops, but tells B- from B, -5 from 5, €30 from $30, and 1-12 from 11-2.
_SIGNS = re.compile(r"(?<=[^\W_])-(?![\w>-])|(?<![\w-])-(?=\d)|[$¢-¥₠-₿♭♯]|\d+")
_NOT_INSIDE_A_NAME = frozenset(",;|/\n?:(")
_LAST_ALPHABET = "\u0530"  # Latin, Greek and Cyrillic come before it.


class NameInReply(NamedTuple):
    name: str
    start: int
    end: int


def normal(text: str) -> str:
    """Undo escapes, and give each character, dash and apostrophe one encoding."""
    text = unescaped(text)
    if text.isascii():
        return text
    return re.sub("[‐‑−]", "-", unicodedata.normalize("NFKC", text)).replace("’", "'")


def _key(words: str) -> str:
    """Compact a folded name. Chinese is not transliterated, since many names sound the same."""
    return compact(words) if max(words, default="") < _LAST_ALPHABET else words.replace(" ", "")


@lru_cache(maxsize=100_000)
def _keys(name: str) -> tuple[str, ...]:
    """Return the key of a name, and then those of what people say for it."""
    variants = (re.sub(pattern, said, name) for pattern, said in VARIANTS)
    keys = [_key(folded(spelling)) for spelling in (name, *variants)]
    return tuple(dict.fromkeys([*keys, *(form for key in keys for form in other_forms(key))]))


def _signs(text: str) -> list[str]:
    return _SIGNS.findall(normal(text))


def same_name(said: str, known: str) -> bool:
    """Say whether two texts are one value, or one name in two spellings."""
    if re.search(r"\d", said + known) and (same := same_value(said, known)) is not None:
        return same
    for short, long in ((said, known), (known, said)):
        if _keys(short)[0] in _keys(long):
            return _signs(short) in (_signs(long), _signs(long.partition(" (")[0]))
    return False


class Vocabulary:
    """Looks up a graph's names. Where several fit, the closest spelling wins."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = {normal(name): name for name in names}
        self._originals = frozenset(names)

    def __contains__(self, name: str) -> bool:
        return name in self._originals

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for name in self.names:
            for key in _keys(name):
                index.setdefault(key, []).append(name)
        return index

    @cached_property
    def _with_digits(self) -> list[str]:
        """The names that may be dates or amounts."""
        return [name for name in self.names if re.search(r"\d", name)]

    @cached_property
    def _most_words(self) -> int:
        return min(
            LONGEST_NAME, 3 + max((folded(name).count(" ") for name in self.names), default=0)
        )

    def called(self, text: str) -> list[str]:
        """Return the name that the whole text stands for, or several if it fits them equally."""
        if text in self:
            return [text]
        text = normal(text)
        if text in self.names:
            return [self.names[text]]
        pool = [name for key in _keys(text) for name in self._by_key.get(key, ())]
        pool += self._with_digits if parse_date(text) or parse_amount(text) else []
        fitting = [name for name in dict.fromkeys(pool) if _may_spell(text, name)]
        return [self.names[name] for name in _closest(text, fitting)]

    def mentions(self, text: str) -> Iterator[NameInReply]:
        """Yield the longest name at each place in a `normal` text, from the left."""
        words, first = placed_words(text), 0
        keys = [_key(word.text) for word in words]
        while first < len(words):
            for last in range(min(len(words), first + self._most_words), first, -1):
                names = self._with_key("".join(keys[first:last]))
                if names and (
                    found := self._at(text, words[first].start, words[last - 1].end, names)
                ):
                    yield found
                    while first < len(words) and words[first].start < found.end:
                        first += 1
                    break
            else:
                first += 1

    def _with_key(self, key: str) -> list[str]:
        """Return the names that have this key, or else its singular."""
        forms = (key, *other_forms(key)) if key.endswith(("s", "men")) else (key,)
        return next((self._by_key[form] for form in forms if form in self._by_key), [])

    def _at(self, text: str, start: int, end: int, names: list[str]) -> NameInReply | None:
        """Choose among the names that fold to these words, by the signs around the words."""
        spelled = [
            NameInReply(self.names[name], at, at + len(name))
            for name in sorted(names, key=len, reverse=True)
            if (at := text.find(name, max(0, end - len(name)), start + len(name))) > -1
        ]
        before = re.search(r"(?<![\w-])-$|[$¢-¥₠-₿]$", text[max(0, start - 2) : start])
        start -= bool(before and text[start].isdigit())
        end += bool(re.match(r"-(?![\w>-])|[♭♯]", text[end : end + 2]))
        if spelled and spelled[0].start <= start and end <= spelled[0].end:
            return spelled[0]
        written = text[start:end]
        fitting = _closest(written, [name for name in names if _may_spell(written, name)])
        if not fitting or len({folded(name) for name in fitting}) > 1:
            return None
        if fitting[0].endswith(")") and "(" not in written and text.startswith(" (", end):
            return None  # "Mercury (element)" is not "Mercury (planet)".
        closes = fitting[0][-1] in ")?!" and text.startswith(fitting[0][-1], end)
        return NameInReply(self.names[fitting[0]], start, end + closes)


def _may_spell(text: str, name: str) -> bool:
    """There are two names in "Action, Thriller", even where "action thriller" is a third."""
    if "&" in text and "&" not in name and "and" not in folded(name).split():
        return False
    is_value = re.search(r"\d", name) and same_value(text, name)
    return bool(is_value) or (
        _NOT_INSIDE_A_NAME.intersection(text) <= set(name) | ({"("} if "(" in text[1:] else set())
        and same_name(text, name)
    )


def _closest(text: str, names: list[str]) -> list[str]:
    for form in (str.casefold, folded, lambda name: _keys(name)[0]):
        if alike := [name for name in names if form(name) == form(text)]:
            return alike
    return names


@lru_cache(maxsize=256)
def vocabulary_of(names: tuple[str, ...]) -> Vocabulary:
    """Return the vocabulary of these names, which every reply to a question shares."""
    return Vocabulary(names)
