"""The forms that an answer takes: how each is read from a reply, and how it is spelled.

Readers get text that `replies.plain` has cleaned, and return every answer that they see, so that
the caller can refuse to choose between two. Each pattern runs in time linear in the text.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol, TypeVar

Namer = Callable[[int], str]
Value = TypeVar("Value")

_NUMBER = r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3}(?!\d)){1,6}|\d++|(?=\.\d))(?:\.\d++)?(?:e[-+]?\d++)?"
_NUMBERS = re.compile(_NUMBER)
_NODE = r"(?<!\d)\d{1,15}+(?!\d|\.\d)"
_ASIDE = re.compile(r"\((?! ?or\b)[^()]*+\)")
_DOUBT = re.compile(
    r"\b(?:not|cannot|if|whether|unless|but|maybe|at least|so far|yet|than|or more|or less)\b"
    r"|n't|\?"
)


class Form(Protocol[Value]):
    @property
    def noun(self) -> str:
        """What a message calls an answer of this form."""

    def read(self, text: str) -> list[Value]:
        """The answers in text that the reply marks as its answer."""

    def find(self, sentences: Sequence[str]) -> list[Value]:
        """The answers stated by the opening and closing sentences of an unmarked reply."""

    def spell(self, value: Value, name: Namer = str) -> str: ...


def spell_number(number: float) -> str:
    return str(_whole_if_possible(number))


def same_number(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-12)


def _whole_if_possible(number: float) -> float:
    return int(number) if number % 1 == 0 and abs(number) < 1e15 else number


def _numbers(text: str, pattern: re.Pattern[str] = _NUMBERS) -> list[float]:
    found = (float(number.replace(",", "")) for number in pattern.findall(text))
    return [_whole_if_possible(number) for number in found if math.isfinite(number)]


def _certain(sentences: Sequence[str]) -> list[str]:
    return [sentence for sentence in sentences if not _DOUBT.search(sentence)]


_VERDICTS = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
# The "no" of "no other way" is not a verdict, nor is the "true" of "not true".
_VERDICT = re.compile(
    r"(?<!not )\b(yes\b|(?:no|true|false)\b(?= ?(?:[^\w\s-]|-(?!\w)|\n|$)"
    r"| (?:or|and|yes|no|because|since|there|it|they|the|this)\b))"
)
_LEAD = re.compile(r"\W*+(?:(?:a|so|thus|hence|therefore|actually|wait|conclusion)\W++)*+")
_OPENER = re.compile(r"\W*+(?:(?:a:|so|thus|hence|therefore|(?:in )?(?:conclusion|summary))\W++)*+")
_NODE_PAIR = r"(?:(?:the )?(?:two )?(?:nodes? )?(?:\d++|them|nodes)(?: (?:and|to) (?:node )?\d++)?)"
_WHERE = rf"(?: in (?:the|this)(?: given)? graph| (?:between|from|joining) {_NODE_PAIR})*"
# Whole clauses only: "there is no path of one step" settles nothing. X stands for the subject.
_STATEMENTS = {
    "yes": r"(?:there (?:is|exists)|(?:the|this) graph (?:has|contains)) an? X"
    rf"|an? X (?:exists|joins {_NODE_PAIR})",
    "no": r"(?:there (?:is|are|exists)|(?:the|this) graph (?:has|contains)) no Xs?"
    r"|(?:there (?:is|are)|(?:the|this) graph does)(?: not|n't)(?: have| contain)? (?:an?|any) Xs?"
    rf"|no Xs?(?: exists?| joins {_NODE_PAIR})?|an? X{_WHERE} does(?: not|n't) exist",
}


@dataclass(frozen=True)
class YesNo:
    """`subject` is a pattern for the thing asked about: "there is no path" then reads as no."""

    subject: str
    noun: str = "yes or no"

    def read(self, text: str) -> list[str]:
        return self._verdicts(text) or self._statements(text)

    def find(self, sentences: Sequence[str]) -> list[str]:
        bodies = [_LEAD.sub("", sentence, count=1) for sentence in sentences]
        led = [body for body in bodies if _VERDICT.match(body)]
        return self._verdicts("\n".join(led)) or self._statements(sentences[-1])

    def spell(self, value: str, name: Namer = str) -> str:
        return value

    def _verdicts(self, text: str) -> list[str]:
        return [_VERDICTS[word] for word in _VERDICT.findall(text)]

    def _statements(self, sentence: str) -> list[str]:
        return [verdict for verdict, pattern in self._patterns.items() if pattern.match(sentence)]

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        ending = rf"{_WHERE}(?:[.!]?$|[.:]\s|,? (?:because|since|as)\b)"
        return {
            verdict: re.compile(
                f"{_OPENER.pattern}(?:{clause.replace('X', f'(?:{self.subject})')}){ending}"
            )
            for verdict, clause in _STATEMENTS.items()
        }


_NUMBER_WORDS = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten",
)  # fmt: skip
_NAMED_NODE = re.compile(
    r"\b(?:(?:from|between)(?: node)? \d++ (?:to|and)(?: node)?|node|vertex|host|task|source|sink)"
    r" ?\d++"
)
_BARE_NUMBER = re.compile(rf"{_NUMBER}(?: units?)?")
_STATED_NUMBER = re.compile(
    rf"(?:\b(?:max|largest)|^(?:the (?:total )?flow|the size|it|i think)\b)"
    rf"(?:(?!path|edge|capacit).){{0,160}}?"
    rf"(?:\b(?:is:?|be)|=|(?:flow|matching|size|value):) ?(?P<rest>{_NUMBER}.*)"
    rf"|\b(?:at most|a maximum of) (?P<bound>{_NUMBER}) (?:hosts?|tasks?|units?|pairs?)"
)


class Number:
    noun = "number"

    def read(self, text: str) -> list[float]:
        if text.rstrip(".") in _NUMBER_WORDS:
            return [_NUMBER_WORDS.index(text.rstrip("."))]
        if _DOUBT.search(text):
            return []
        text = _NAMED_NODE.sub("", text)
        return self._results(_ASIDE.sub("", text)) or self._results(text)

    def find(self, sentences: Sequence[str]) -> list[float]:
        # Among other sentences, "2." opens an item of a list.
        bare = [sentences[0].rstrip(".")] if len(sentences) == 1 else sentences
        claims = [sentence for sentence in bare if _BARE_NUMBER.fullmatch(sentence)]
        stated = map(_STATED_NUMBER.search, _certain(sentences))
        claims += [match["bound"] or match["rest"].split(", ")[0] for match in stated if match]
        return [number for claim in claims for number in self.read(claim)]

    def spell(self, value: float, name: Namer = str) -> str:
        return spell_number(value)

    def _results(self, text: str) -> list[float]:
        """Of "7 + 5 = 12" and of "12 = 7 + 5", only the 12."""
        sides = [_numbers(side) for side in text.split("=")]
        results = [side[0] for side in sides if len(side) == 1]
        return results if results and " or " not in text else _numbers(text)


_NODE_WORD = re.compile(r"\b(?:nodes?|vertex) ?(?=\d)")
_AS_ASKED = re.compile(r"\d{1,15}+(?:->\d{1,15}+)*+")
_NUMBERED_LIST = re.compile(r"(?:(?:\d++[.)]|-) \d{1,15}+(?:\n|$)){2,}+")
_DIGITS = re.compile(r"\d+")
# From the least to the most likely to join numbers that are not a path.
_CHAINS = [
    re.compile(rf"(?:\.\.\. ?-> ?)?{_NODE}(?:(?:{link}){_NODE})++(?: ?->)?")
    for link in (r"\s?->\s?", r" ?[-<>] ?|(?:,\s?(?:and |then )?| and | then )", " to ", r";?\s")
]
_ABOUT_A_PATH = re.compile(r"path|order|sort|route|sequence")
_CONCLUDES = re.compile(r"^\W*+(?:so|thus|hence|therefore)\b|shortest|final")
_BARE_PATH = re.compile(r"[\d ,.\[\]()>-]++")


class Path:
    """A path or an order of nodes."""

    noun = "sequence of nodes"

    def read(self, text: str) -> list[list[int]]:
        if _AS_ASKED.fullmatch(text):
            return [list(map(int, text.split("->")))]
        text = _NODE_WORD.sub("", text)
        if _NUMBERED_LIST.fullmatch(text):
            return [[int(line.rpartition(" ")[2]) for line in text.split("\n")]]
        return self._chains(_ASIDE.sub("", text), _CHAINS[:2]) or self._chains(text, _CHAINS)

    def find(self, sentences: Sequence[str]) -> list[list[int]]:
        closing = sentences[-2:]
        conclusion = [sentence for sentence in closing if _CONCLUDES.search(sentence)]
        for group in (conclusion, closing, sentences[:1]):
            if paths := [path for sentence in _certain(group) for path in self._stated(sentence)]:
                return paths
        return []

    def spell(self, value: list[int], name: Namer = str) -> str:
        return "->".join(map(name, value))

    def _stated(self, sentence: str) -> list[list[int]]:
        """In prose, only arrows are sure to make a path. A bare list may use any separator."""
        if _BARE_PATH.fullmatch(sentence):
            return self._chains(sentence, _CHAINS)
        patterns = _CHAINS[:2] if _ABOUT_A_PATH.search(sentence) else _CHAINS[:1]
        return self._chains(_ASIDE.sub("", _NODE_WORD.sub("", sentence)), patterns)

    def _chains(self, text: str, patterns: Sequence[re.Pattern[str]]) -> list[list[int]]:
        for pattern in patterns:
            found = pattern.findall(text)
            if any(chain.startswith("...") or chain.endswith("->") for chain in found):  # A part.
                return []
            chains = [list(map(int, _DIGITS.findall(chain))) for chain in found]
            if len(chains) > 1 and all(len(a) == 2 and a[1] == b[0] for a, b in pairwise(chains)):
                return [[chain[0] for chain in chains[:-1]] + chains[-1]]  # Edge by edge.
            if chains:
                return chains
        return []


_CLASS = re.compile(rf"\bclass(?: is)?:? ?({_NODE})(?:(?: or |/|, )({_NODE}))?")
_CLASS_CLAIM = re.compile(r"^class\b|belong|predict|classif|likely|is(?: in)? class|class is")


class Class:
    noun = "class"

    def read(self, text: str) -> list[int]:
        if not _certain([text]):
            return []
        named = _CLASS.findall(_ASIDE.sub("", text)) or _CLASS.findall(text)
        numbers = [float(number) for pair in named for number in pair if number]
        return [
            n for n in map(_whole_if_possible, numbers or Number().read(text)) if type(n) is int
        ]

    def find(self, sentences: Sequence[str]) -> list[int]:
        claims = [s for s in sentences if _CLASS_CLAIM.search(s) and _CLASS.search(s)]
        if len(sentences) == 1 and _BARE_NUMBER.fullmatch(sentences[0].rstrip(".")):
            claims = [sentences[0]]
        return [label for claim in claims for label in self.read(claim)]

    def spell(self, value: int, name: Namer = str) -> str:
        return f"Class {value}"


_VECTOR = r"[\[(]([-+\d.,e\s]++)[\])]"
_VECTORS = re.compile(_VECTOR)
_ENTRY = re.compile(rf"({_NODE})[\"']? ?(?::|=|->|is|has) ?(?=[\[(])")
_COMPONENT = re.compile(r"-?(?:\d++(?:\.\d++)?|\.\d++)(?:e[-+]?\d++)?")
Vectors = dict[int, list[float]]


class NodeVectors:
    noun = "vector for each node"

    def read(self, text: str) -> list[Vectors]:
        _, *pieces = _ENTRY.split(text)
        if not pieces:
            rows = [_numbers(row, _COMPONENT) for row in _VECTORS.findall(text)]
            return [dict(enumerate(rows))] if rows else []
        first: Vectors = {}
        last: Vectors = {}
        for node, entry in zip(pieces[::2], pieces[1::2], strict=True):
            # Of "[1, 0] + [0, 1] = [1, 1]", only the result.
            if vector := _VECTORS.search(entry.split("\n")[0].rpartition("=")[2]):
                last[int(node)] = _numbers(vector[1], _COMPONENT)
                first.setdefault(int(node), last[int(node)])
        return [first, last] if last else []

    def find(self, sentences: Sequence[str]) -> list[Vectors]:
        listings = [sentence for sentence in sentences if _ENTRY.search(sentence)]
        return self.read(listings[-1]) if listings else []

    def spell(self, value: Vectors, name: Namer = str) -> str:
        return "; ".join(f"{name(node)}: {spell_vector(row)}" for node, row in value.items())


def spell_vector(vector: Sequence[float]) -> str:
    return f"[{', '.join(map(spell_number, vector))}]"
