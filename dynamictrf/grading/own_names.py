"""Finding names in a text, in any script, however they are cased, joined or marked up."""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

Key = tuple[str, ...]

# Scripts that put no space after a name are matched character by character.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
# Vowel signs and accents, which `\w` leaves out.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u0610-\u061a\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_SYMBOLS = "\u2600-\u26ff\U0001f000-\U0001faff"
_TOKEN = re.compile(
    rf"[{_UNSPACED}{_SYMBOLS}]"
    r"|(?:(?<![\w-])-)?\d++(?:\.\d++)++|(?<![\w-])-\d++"
    rf"|(?:[^\W_{_UNSPACED}]|[{_MARKS}])++(?:[+#]{{1,2}}(?!\w))?"
)
_LATEX = re.compile(r"\\(?:text\w{0,2}|math\w{2,3}|underline|boxed)(?= ?\{)")
_MARKUP = re.compile(r"</?(?:b|i|u|em|strong|code|p|ul|ol|li)>|[\u00ad\u200b-\u200f\ufe0f\ufeff]")
_ESCAPE = re.compile(r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})")
_LATIN_ACCENT = re.compile(r"(?<=[a-z])[\u0300-\u036f]++")
# What may stand between two words of a name that has only a space there.
_SOFT_GAP = re.compile(r"[ \t_\\*`'’\"‐‑–.-]*+")
_JOINS = re.compile(r"\\?_|-|\.")


@dataclass(frozen=True, slots=True)
class Mention:
    key: Key
    start: int
    end: int
    joined: bool  # to a further word, as "louis" is in "louis_xiv"


def cleaned(text: str, *, latex: bool = True) -> str:
    """One encoding for each character, and no markup that holds letters."""
    if latex and "\\" in text:
        text = _LATEX.sub("", _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text))
    return _MARKUP.sub("", unicodedata.normalize("NFKC", html.unescape(text)))


def key_of(name: str) -> Key:
    """Equal for two spellings of one name. A name of punctuation alone stands for itself."""
    return tuple(word.casefold() for word in _TOKEN.findall(cleaned(name))) or (name.strip(),)


def _unaccented(key: Key) -> Key:
    return tuple(_LATIN_ACCENT.sub("", unicodedata.normalize("NFD", word)) for word in key)


class Names:
    def __init__(self, names: Sequence[str]) -> None:
        self.keys = list(map(key_of, names))
        self.spelling = dict(zip(reversed(self.keys), reversed(names), strict=True))
        # "Jose" will do for "José", unless it is a name of its own.
        loose = {_unaccented(key): key for key in self.keys if not "".join(key).isascii()}
        self._known = loose | {key: key for key in self.keys}
        self._prefixes = {key[:size] for key in self._known for size in range(1, len(key) + 1)}

    def mentions(self, text: str) -> Iterator[Mention]:
        """From the left, the longest name at each place. `text` is `cleaned`."""
        tokens = list(_TOKEN.finditer(text))
        words = [token[0].casefold() for token in tokens]
        first = 0
        while first < len(words):
            last, end = None, first + 1
            while end <= len(words) and tuple(words[first:end]) in self._prefixes:
                if self._is_written(text, tokens[first:end], tuple(words[first:end])):
                    last = end
                end += 1
            if last is None:
                first += 1
                continue
            start, stop = tokens[first].start(), tokens[last - 1].end()
            before = first and _JOINS.fullmatch(text, tokens[first - 1].end(), start)
            after = last < len(words) and _JOINS.fullmatch(text, stop, tokens[last].start())
            yield Mention(self._known[tuple(words[first:last])], start, stop, bool(before or after))
            first = last

    def _is_written(self, text: str, tokens: Sequence[re.Match[str]], key: Key) -> bool:
        """There are two names in "Payments, API", even where "Payments API" is a third."""
        if key not in self._known:
            return False
        written = text[tokens[0].start() : tokens[-1].end()]
        signs = _SOFT_GAP.sub("", _TOKEN.sub("", written))
        return set(signs) <= set(cleaned(self.spelling[self._known[key]]))


@lru_cache(maxsize=64)
def names_of(names: tuple[str, ...]) -> Names:
    """Every reply to a question needs the same."""
    return Names(names)
