"""Escaping names, so that none can end a string, open a tag or start a line in a prompt.

A model copies a name as it saw it, so only escapes that the grader undoes are used: `\\uXXXX`, a
backslash before a quote or a backslash, and HTML's entities.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

_UNSEEN = r"\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff"
_TAG = r"<(?=\s*[^\s\d=])"  # but not the sign in "x < 3"
_IN_A_STRING = re.compile(rf"[{_UNSEEN}]|{_TAG}")
_CONTROL = re.compile(rf"[{_UNSEEN}]")
_SYNTAX = re.compile(rf'[{_UNSEEN}"\\<>,;()|=]|:\s|--|\s\s|\s&\s|^[\s#]|[\s:]$|^[-+]?$')
_ENTITIES = {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    '"': "&quot;",
    "\\": "&#92;",
    "\n": "&#10;",
    "\r": "&#13;",
    "\t": "&#9;",
}
_MARKUP = str.maketrans(_ENTITIES)
# Mermaid has codes of its own that start with #, so it gets only entities with names.
_MERMAID = str.maketrans(
    _ENTITIES
    | {"\\": "&bsol;", "\n": "&NewLine;", "\t": "&Tab;", "\r": "\r", "#": "&num;", "`": "&grave;"}
    | {"|": "&vert;", "%": "&percnt;"}
)
_NOT_IN_AN_IDENTIFIER = re.compile(r"[\W\u00aa-\u00be]+")
_IDENTIFIER_LENGTH = 60


def quoted(text: str) -> str:
    """Return a quoted string that is valid in JSON, YAML, Turtle and Cypher alike."""
    return '"' + _IN_A_STRING.sub(_code, text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


@lru_cache(maxsize=65_536)
def plain(text: str, *taken: str) -> str:
    """Write a name for prose. Quote it only if it could be read as syntax, or is in `taken`."""
    return quoted(text) if _SYNTAX.search(text) or text in taken else text


def in_markup(text: str) -> str:
    """Escape a text for XML, or for the inside of GML's and DOT's quotes.

    XML cannot hold a control character, so that is replaced by its code.
    """
    return visible(text.translate(_MARKUP)).replace("\\", "&#92;")


def in_mermaid(text: str) -> str:
    """Escape a text for a quoted label in Mermaid."""
    return visible(text.translate(_MERMAID))


def visible(text: str) -> str:
    """Replace each control character with its `\\uXXXX` code."""
    return _CONTROL.sub(_code, text)


def tagless(text: str) -> str:
    """Escape only tags and control characters, for a plug-in's text form of unknown syntax."""
    return _IN_A_STRING.sub(_code, text)


def identifiers(texts: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """Map each text to a distinct identifier that starts with a letter and is not in `taken`.

    A text that is already such an identifier maps to itself.
    """
    used = set(taken)
    words = {}
    for text in texts:
        word = _NOT_IN_AN_IDENTIFIER.sub("_", text).strip("_")[:_IDENTIFIER_LENGTH]
        words[text] = word if word[:1].isalpha() and word.isidentifier() else _ascii_word(word)
    found = {text: word for text, word in words.items() if word == text and word not in used}
    used.update(found)
    counts: dict[str, int] = {}
    for text, stem in words.items():
        if text not in found:
            word = stem
            while word in used:
                counts[stem] = counts.get(stem, 1) + 1
                word = f"{stem}_{counts[stem]}"
            used.add(word)
            found[text] = word
    return found


def _ascii_word(word: str) -> str:
    return "n" + word.encode("ascii", "ignore").decode()


def _code(found: re.Match[str]) -> str:
    return f"\\u{ord(found[0]):04x}"
