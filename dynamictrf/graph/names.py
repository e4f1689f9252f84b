"""Matching names exactly, apart from their case, accents and punctuation.

Split keys and the prompts of `select = "neighbourhood"` depend on `words` and `NodeNames.in_text`,
so their results must not change. `linking` adds typos, plurals and partial names on top of them.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from anyascii import anyascii
from numpy.typing import NDArray
from rapidfuzz import fuzz, process
from xxhash import xxh3_64_intdigest

from dynamictrf.graph import kernels as pc
from dynamictrf.graph.graph import Ids, Texts

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese, Chinese and emoji, where a name may start at any
# character, and Korean, which joins particles to a name.
_UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\U0001f300-\U0001faff\U00020000-\U0003ffff"
)
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # Their vowel signs are not \w.
_WORD = re.compile(
    rf"(?<=\w)['’]s\b|([{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[{_INDIC}]|(?<=\d)\.(?=\d))+"
    r"(?:[+#]+(?!\w))?)"
)
_ACCENTS = re.compile("[\u0300-\u036f\u00ad\u200b-\u200d]")
STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a about all an and any are as at be by can did do does for from has have he her his how "
        "i if in is it its many me much my name no not of on one or s she so than that the their "
        "them there these they this to up us was we were what when where which who whom whose "
        "why will with yes you",
    )
)
# Parts of a name that people leave out or say otherwise, and what they say in their place.
VARIANTS = ((r"\s*\([^()]*\)$", ""), (r"^(?i:the|an?)[ _]", ""), ("&", " and "))
TRUTHS = {
    **dict.fromkeys(("yes", "true", "wahr", "vrai", "verdadero"), "yes"),
    **dict.fromkeys(("no", "false", "falsch", "faux", "falso"), "no"),
}
NUMBER = re.compile(r"([-−]?)(\d[\d.,]{0,40})([eE][-+]?\d{1,2})?")
LONGEST_NAME = 40  # words
_MOST_COMPARED = 200_000
_ENDINGS = (
    *(("ies", "y"), ("es", ""), ("s", ""), ("men", "man"), ("y", "ies"), ("", "s")),
    *(("ves", "f"), ("ives", "ife")),
)


class Word(NamedTuple):
    """A folded word, and where it stands in its text."""

    text: str
    start: int
    end: int


def words(text: str) -> list[str]:
    """Split a text into words, in lower case and without accents, punctuation or possessives."""
    found: list[str] = []
    for piece in _plain(text).split():
        if piece.isascii() and piece.isalnum():  # Most are, and the pattern is far slower.
            found.append(piece)
        else:
            found += filter(None, _WORD.findall(piece))
    return found


@lru_cache(maxsize=16)  # Linking, reading and ranking each split the same question.
def placed_words(text: str) -> tuple[Word, ...]:
    """Return the words of a text that is in Unicode's NFC form, each with its offsets."""
    pieces = [text.lower()] if text.isascii() else [_plain(letter) for letter in text]
    origin: Sequence[int] = range(len(text))
    if not text.isascii():
        origin = [at for at, piece in enumerate(pieces) for _ in piece]
    found = (word for word in _WORD.finditer("".join(pieces)) if word[1])
    return tuple(Word(w[1], origin[w.start()], origin[w.end() - 1] + 1) for w in found)


def _plain(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return text.casefold()


@lru_cache(maxsize=100_000)
def folded(text: str) -> str:
    """Return the form in which two spellings of one name are equal."""
    return " ".join(words(text)) or text.strip()


def is_a_name(text: str) -> bool:
    """Tell whether a text is neither yes, no nor a number, which any graph may hold."""
    return text.lower() not in TRUTHS and not NUMBER.fullmatch(text)


def compact(key: str) -> str:
    """Drop a folded name's spaces, and spell it in Latin letters."""
    return (key if key.isascii() else folded(anyascii(key))).replace(" ", "")


def other_forms(key: str) -> list[str]:
    """Return what a folded name may be in the other grammatical number."""
    if len(key) <= 3 or not key[-1].isalpha():
        return []
    return [key.removesuffix(one) + other for one, other in _endings_of(key[-4:])]


@lru_cache(maxsize=4096)
def _endings_of(last_letters: str) -> list[tuple[str, str]]:
    return [(one, other) for one, other in _ENDINGS if last_letters.endswith(one)]


def fold_all(texts: Texts) -> Texts:
    """Fold a whole column. Texts of plain letters and digits are folded without Python's loop."""
    array = texts.array
    odd = pc.invert(pc.match_substring_regex(array, r"^[A-Za-z0-9]+(?:[ _-][A-Za-z0-9]+)*$"))
    quick = pc.replace_substring(pc.replace_substring(pc.ascii_lower(array), "_", " "), "-", " ")
    slow = Texts(map(folded.__wrapped__, array.filter(odd).to_pylist())).array
    return Texts(pc.replace_with_mask(quick, odd, slow.cast(array.type)))


def hashed(keys: Iterable[str]) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each text, the same in every process."""
    utf8 = keys.encoded() if isinstance(keys, Texts) else [k.encode(errors="replace") for k in keys]
    return np.fromiter(map(xxh3_64_intdigest, utf8), np.uint64)


@dataclass(frozen=True, eq=False)
class KeyIndex:
    """Finds the positions at which a list has a text, by the texts' hashes."""

    hashes: NDArray[np.uint64]
    positions: Ids

    @classmethod
    def of(cls, hashes: NDArray[np.uint64]) -> Self:
        """Index a list of hashes."""
        order = hashes.argsort(kind="stable")
        return cls(hashes[order], order.astype(np.int32))

    def find(self, keys: Iterable[str]) -> Iterator[tuple[int, Ids]]:
        """Yield the number of each key that the list has, with the positions that hold it."""
        return self.find_hashes(hashed(keys))

    def find_hashes(self, wanted: NDArray[np.uint64]) -> Iterator[tuple[int, Ids]]:
        """Do as `find` does, for keys that are hashed already."""
        if not len(self.hashes):
            return
        first = self.hashes.searchsorted(wanted)
        [found] = (self.hashes.take(first, mode="clip") == wanted).nonzero()
        last = self.hashes.searchsorted(wanted[found], "right").tolist()
        for number, start, end in zip(found.tolist(), first[found].tolist(), last, strict=True):
            yield number, self.positions[start:end]


class NodeNames:
    """The names of a graph's nodes, indexed so that a look-up costs the same at any size."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names if isinstance(names, Texts) else Texts(names)

    @cached_property
    def keys(self) -> Texts:
        """Each node's folded name."""
        return fold_all(self.names)

    @cached_property
    def index(self) -> KeyIndex:
        """The nodes, by their folded names."""
        return KeyIndex.of(hashed(self.keys))

    @cached_property
    def longest(self) -> int:
        """The most words in a name."""
        spaces = pc.max(pc.count_substring(self.keys.array, " ")).as_py()
        return min(LONGEST_NAME, 1 + int(spaces or 0))

    def called(self, name: str) -> list[int]:
        """Return the node of this name, or several where the spelling cannot tell them apart."""
        for _, nodes in self.index.find([folded(name)]):
            return self.as_spelled(nodes.tolist(), name)
        return []

    def spans(self, said: Sequence[str]) -> list[tuple[int, int, list[int]]]:
        """Return each run of these words that is a name: its start, its end and its nodes."""
        runs = [
            (start, end)
            for start in range(len(said))
            for end in range(start + 1, min(len(said), start + self.longest) + 1)
        ]
        found = self.index.find(" ".join(said[start:end]) for start, end in runs)
        return [(*runs[number], nodes.tolist()) for number, nodes in found]

    def in_text(self, text: str) -> list[int]:
        """Return the nodes that a text names exactly.

        The longest names win, so "New York Times" is not also "New York" and "York".
        """
        said = words(text)
        found: list[int] = []
        taken: list[tuple[int, int]] = []
        for start, end, alike in sorted(self.spans(said), key=lambda span: span[0] - span[1]):
            if any(first <= start and end <= last for first, last in taken):
                continue
            nodes = self.as_spelled(alike, text)
            if STOP_WORDS.issuperset(said[start:end]):
                nodes = [node for node in nodes if _stands_as_a_name(self.names[node], text)]
            if nodes:
                taken.append((start, end))
                found += nodes
        return sorted(set(found))

    def nearest(self, name: str) -> str | None:
        """Return the name that is spelled most like this one, to suggest in an error."""
        key = folded(name)
        nodes = np.asarray(pc.indices_nonzero(pc.starts_with(self.keys.array, key[:1])))
        nodes = nodes[:_MOST_COMPARED]
        best = process.extractOne(key, self.keys.take(nodes), scorer=fuzz.ratio, score_cutoff=70)
        return self.names[int(nodes[best[2]])] if best else None

    def as_spelled(self, alike: list[int], text: str) -> list[int]:
        """Of nodes whose names fold alike, keep those that the text spells most exactly."""
        if len(alike) == 1:
            return alike
        named, lower = list(zip(alike, self.names.take(alike), strict=True)), text.casefold()
        return (
            [node for node, name in named if name == text]
            or [node for node, name in named if name in text]
            or [node for node, name in named if name.casefold() in lower]
            or alike
        )


def _stands_as_a_name(name: str, text: str) -> bool:
    """Tell whether a name made of stop words, such as the film "It", is quoted or capitalised."""
    spelled = re.escape(name)
    if re.search(rf"(?i)[\"'“‘\[`]{spelled}[\"'”’\]`]", text):
        return True
    if len(name) > 1 and name.islower():
        return False
    opens_a_sentence = "" if len(name) == 1 or " " in name else r"(?<!^)(?<![.?!] )"
    return bool(re.search(rf"{opens_a_sentence}(?<![\w'’]){spelled}(?!\w)", text))
