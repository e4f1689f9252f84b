"""The types of answer that problems have, and how each is spelled in prompts and question files.

`load` reads back only what `spell` wrote. Reading what a model wrote is the job of `grading`.
To find an answer in prose, it needs the words for it, which some types hold, separated by "|".
"""

import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

Namer = Callable[[int], str]
Value = TypeVar("Value")
Edges = list[tuple[int, int]]
Colours = dict[int, int]
Vectors = dict[int, list[float]]


class AnswerType(Hashable, Protocol[Value]):
    @property
    def noun(self) -> str:
        """What a message calls an answer of this type."""

    def spell(self, value: Value, name: Namer = str) -> str:
        """Write the value as a model is asked to, with node `n` called `name(n)`."""

    def load(self, text: str) -> Value:
        """Return the value that `spell` wrote as this text."""


@dataclass(frozen=True)
class YesNo:
    """Whether a `subject` exists. `yes` and `no` are what the graph or its nodes then are."""

    subject: str = ""
    yes: str = ""
    no: str = ""
    noun = "yes or no"

    def spell(self, value: str, name: Namer = str) -> str:
        return value

    def load(self, text: str) -> str:
        return text


AT_MOST = "max maximum maximal largest greatest possible optimal best"


@dataclass(frozen=True)
class Number:
    """A number, as in "the `quantity` is 3" or "there are 3 `counted`"."""

    quantity: str = ""
    counted: str = ""
    described: str = ""  # other words that may say which quantity it is
    noun = "number"

    def spell(self, value: float, name: Namer = str) -> str:
        return spell_number(value)

    def load(self, text: str) -> float:
        return whole_if_possible(float(text))


@dataclass(frozen=True)
class MatchingSize(Number):
    """A number that a reply may also give by listing the pairs. See `PairCount`."""

    quantity: str = "matching|the size"
    counted: str = "host|task|pair|applicant|job|matches|assignment"
    described: str = AT_MOST


class PairCount(int):
    """A matching's size that was given as its pairs, which the problem can check."""

    pairs: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Class:
    noun = "class"

    def spell(self, value: int, name: Namer = str) -> str:
        return f"Class {value}"

    def load(self, text: str) -> int:
        return nodes_in(text)[0]


@dataclass(frozen=True)
class Path:
    """Nodes in order. With `single`, one node is a path too, and "none" is the empty one."""

    single: bool = False
    noun = "sequence of nodes"

    def spell(self, value: list[int], name: Namer = str) -> str:
        return "->".join(map(name, value)) or "none"

    def load(self, text: str) -> list[int]:
        return nodes_in(text)


@dataclass(frozen=True)
class NodeSet:
    """Nodes in any order. The value is a sorted list, which JSON can hold."""

    subject: str = ""
    noun = "set of nodes"

    def spell(self, value: list[int], name: Namer = str) -> str:
        return ", ".join(map(name, value)) or "none"

    def load(self, text: str) -> list[int]:
        return sorted(nodes_in(text))


@dataclass(frozen=True)
class EdgeSet:
    """Undirected edges in any order. The value is a sorted list of pairs, the lower end first."""

    subject: str = ""
    noun = "set of edges"

    def spell(self, value: Edges, name: Namer = str) -> str:
        return ", ".join(f"({name(u)}, {name(v)})" for u, v in value) or "none"

    def load(self, text: str) -> Edges:
        return sorted((min(pair), max(pair)) for pair in _pairs_in(text))


@dataclass(frozen=True)
class Colouring:
    noun = "colour for each node"

    def spell(self, value: Colours, name: Namer = str) -> str:
        return "; ".join(f"{name(node)}: {colour}" for node, colour in value.items())

    def load(self, text: str) -> Colours:
        return dict(_pairs_in(text))


@dataclass(frozen=True)
class NodeVectors:
    noun = "vector for each node"

    def spell(self, value: Vectors, name: Namer = str) -> str:
        return "; ".join(f"{name(node)}: {spell_vector(row)}" for node, row in value.items())

    def load(self, text: str) -> Vectors:
        rows = (entry.split(": ") for entry in text.split("; "))
        return {
            int(node): list(map(Number().load, re.findall(r"[^\[\], ]+", vector)))
            for node, vector in rows
        }


def nodes_in(text: str) -> list[int]:
    """Return every run of digits in the text, as a number."""
    return list(map(int, re.findall(r"\d+", text)))


def _pairs_in(text: str) -> list[tuple[int, int]]:
    numbers = nodes_in(text)
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def spell_number(number: float) -> str:
    return str(whole_if_possible(number))


def spell_vector(vector: Sequence[float]) -> str:
    return f"[{', '.join(map(spell_number, vector))}]"


def same_number(first: float, second: float) -> bool:
    """Say whether two numbers agree to 12 digits."""
    return math.isclose(first, second, rel_tol=1e-12)


def whole_if_possible(number: float) -> float:
    """Return an int for a whole number, so that it is spelled without ".0"."""
    return int(number) if number % 1 == 0 and abs(number) < 1e15 else number
