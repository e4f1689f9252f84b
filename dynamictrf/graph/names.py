"""Finding a graph's nodes in what people type, whatever its case, accents and underscores."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice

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
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "a about all an and any are as at be by can did do does for from has have he her his how "
        "i if in is it its many me much my name no not of on one or s she so than that the their "
        "them there these they this to up us was we were what when where which who whom whose "
        "why will with yes you",
    )
)
_LONGEST_NAME = 40  # words
_MOST_COMPARED = 20_000


def words(text: str) -> list[str]:
    """In lower case, with no accents, punctuation or possessives."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return [word for word in _WORD.findall(text.casefold()) if word]


@lru_cache(maxsize=100_000)
def folded(text: str) -> str:
    return " ".join(words(text)) or text.strip()


class NodeNames:
    """A look-up costs the same on a graph of any size."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._first: dict[str, int] = {}
        self._alike: dict[str, list[int]] = {}
        for node, key in enumerate(map(folded.__wrapped__, names)):
            if (first := self._first.setdefault(key, node)) != node:
                self._alike.setdefault(key, [first]).append(node)
        self._longest = min(_LONGEST_NAME, 1 + max(key.count(" ") for key in self._first))

    def called(self, name: str) -> list[int]:
        """The node of that name. There are several only where the spelling cannot tell."""
        return self._as_spelled(folded(name), name)

    def in_text(self, text: str) -> list[int]:
        """The longest names win, so "New York Times" is not also "New York" and "York"."""
        said = words(text)
        spans = [
            (start, end, key)
            for start in range(len(said))
            for end in range(start + 1, min(len(said), start + self._longest) + 1)
            if (key := " ".join(said[start:end])) in self._first
        ]
        found: list[int] = []
        taken: list[tuple[int, int]] = []
        for start, end, key in sorted(spans, key=lambda span: span[0] - span[1]):
            if any(first <= start and end <= last for first, last in taken):
                continue
            nodes = self._as_spelled(key, text)
            if _COMMON.issuperset(said[start:end]):
                nodes = [node for node in nodes if _stands_as_a_name(self._names[node], text)]
            if nodes:
                taken.append((start, end))
                found += nodes
        return sorted(set(found))

    def nearest(self, name: str) -> str | None:
        key = folded(name)
        alike = (other for other in self._first if other[:1] == key[:1])
        close = get_close_matches(key, list(islice(alike, _MOST_COMPARED)), n=1, cutoff=0.7)
        return self._names[self._first[close[0]]] if close else None

    def _as_spelled(self, key: str, text: str) -> list[int]:
        if key not in self._alike:
            return [self._first[key]] if key in self._first else []
        alike, lower = self._alike[key], text.casefold()
        return (
            [node for node in alike if self._names[node] == text]
            or [node for node in alike if self._names[node] in text]
            or [node for node in alike if self._names[node].casefold() in lower]
            or alike
        )


def _stands_as_a_name(name: str, text: str) -> bool:
    """A film may be called "It" or "Who". Only quotes or its own spelling make that the film."""
    spelled = re.escape(name)
    if re.search(rf"(?i)[\"'“‘\[`]{spelled}[\"'”’\]`]", text):
        return True
    if len(name) > 1 and name.islower():
        return False
    opens_a_sentence = "" if len(name) == 1 or " " in name else r"(?<!^)(?<![.?!] )"
    return bool(re.search(rf"{opens_a_sentence}(?<![\w'’]){spelled}(?!\w)", text))
