"""A number: the one that a reply gives as its result, and none of those on the way there."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from dynamictrf.grading.forms.base import (
    BULLET,
    CONCLUDES,
    GOES_ON,
    HEDGE,
    NEGATION,
    NODE,
    Namer,
    affirmed,
    asserted,
    sentences_of,
    without_asides,
)
from dynamictrf.problems.answers import PairCount

_WORDS = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten",
    "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen",
    "nineteen", "twenty",
)  # fmt: skip
_DECIMAL = r"(?:\d{1,3}(?:,\d{3}(?!\d)){1,6}|\d++|(?=\.\d))(?:\.\d++)?+(?:e[-+]?\d++)?+"
_VALUE = (
    rf"(?<![\w.^/])(?>-?(?:(?:\d{{1,15}} )?\d{{1,15}} ?/ ?\d{{1,15}}|{_DECIMAL})"
    rf"|(?:{'|'.join(_WORDS)})\b(?!-| (?:hundred|thousand|half|and a|that|possible|way)\b))"
    r"(?![\w^%/]|\.\w)"
)
_VALUES = re.compile(_VALUE)
_FRACTION = re.compile(r"(-?)(?:(\d+) (?=\d))?(\d+) ?/ ?(\d+)")
_FILLER = (
    r"(?:[\s:=\[(]|(?:exactly|equal to|just|only|still|also|indeed|therefore|thus|then|at most"
    r"|a (?:total|maximum) of|(?:found|calculated|determined) to be|probably|likely)\b,?"
    r"|(?:approximately|approx|about|roughly|≈) ?(?=\d*+\.\d)){0,12}+"
)
_LEADING = re.compile(rf"{_FILLER}({_VALUE})[\])]?")
# What makes the number before it a term, a bound, a part or one of several.
_NOT_THE_RESULT = re.compile(
    r" ?(?:[-+×·/^<>≤≥]|x |times\b|plus\b|minus\b|to\b|and\b|[,;]|\n|(?=\d))[ >]*+(?:- )?"
    r"(?:[\d(]++(?![\d ]*+[a-z])|(?<![-,;\n] )(?<!\n)\d|min|max)|\+|\.\.\."
    r"|(?: units?(?: of flow)?)? (?:or (?:more|less|fewer|so|higher|lower)|at least|(?:so|thus) far"
    r"|(?:on|along|for|in|after) (?:this|that|each|the (?:first|second|last)) (?!graph|network))"
    r"| (?:less|more|fewer) than| (?:pi|sqrt|million|billion|thousand)\b"
)
_RIVAL = re.compile(rf"\b(?:or|maybe|perhaps|possibly|alternatively)\b[a-z ,]{{0,24}}?({_VALUE})")
_WORKING = re.compile(r"(?:[\d\s.,+×·/()\[\]:-]|min|max|sum|of|the|units?|times|x)*+")
_NAMED = r"(?:(?<=node )|(?<=nodes )|(?<=host )|(?<=task )|(?<=job )|(?<=applicant )|(?<=step ))"
_WHOLE = re.compile(r"\b(?:max|largest|greatest|total|overall|final|at most|in all|altogether)")
# Words that tie a number to one piece of the graph, or to one stage of the work.
_PIECE = (
    r"(?:paths?|routes?|pipes?|edges?|arcs?|capacit\w++|bottleneck|whose|which|along|via|steps?"
    r"|rounds?|iterations?|current(?:ly)?|initial(?:ly)?|remaining|additional|residual|another|more"
    r"|each|first|second|third|next|now|bound|limited|out of|into|leaving|entering|at least|than"
    r"|where|through (?:node )?\d++)"
)
_SEVERAL = re.compile(r"\b(?:paths|routes|edges|rounds|steps|iterations)\b")
_NO_PIECE = re.compile(r" into |(?<=\d) out of | \d++ \w++ and(?= \d)")
_IS = (
    r"(?: (?:is|are|was|equals|becomes|remains|(?:would|will|must|should) be|comes (?:out )?to)\b"
    r"| ?[=:≈])"
)
_ANY_QUANTITY = r"max(?:imum)?|largest|total|result|solution|output"
_IT_IS = re.compile(
    r"(?:(?:so|thus|hence|therefore),? )?(?:i think(?: it is| it's)?|it is|it's|we get|that makes) "
)
_HAS = r"(?:ha(?:s|ve)|contains?|are|is|exists?|of|into|found|counted|count|forms?|to|with)"
_ASKS_HOW_MANY = re.compile(
    r"(?:how (?:many|few|much)|number of) ((?:[a-z-]++ ){0,2}?[a-z-]++)"
    r"(?: (?:are|is) (?:an? )?([a-z-]++)\?|(?<=s)\b| (?:are|is|do|does|did|can|ha[sv]e?|in|of)\b)"
)
_ASKS_WHAT = re.compile(
    r"\bwhat(?: is| was|'s) (?:the |[^?]{1,60}?'s )(?:[a-z-]++ ){0,3}?([a-z-]++)"
    r"(?: (?:of|in|from|between|for|that|on|at|to)\b| ?\?|$)"
)


def spell_number(number: float) -> str:
    return str(whole_if_possible(number))


def same_number(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-12)


def whole_if_possible(number: float) -> float:
    return int(number) if number % 1 == 0 and abs(number) < 1e15 else number


def _value(text: str) -> list[float]:
    """Empty where the text is no finite number."""
    if text in _WORDS:
        return [_WORDS.index(text)]
    if fraction := _FRACTION.fullmatch(text):
        sign, whole, above, below = fraction.groups()
        number = int(whole or 0) + int(above) / int(below) if int(below) else math.inf
        number = -number if sign else number
    else:
        number = float(text.replace(",", ""))
    return [whole_if_possible(number)] if math.isfinite(number) else []


def _amount(claim: str) -> list[float]:
    """The number that opens the claim, with its rivals. Of "7 + 5 = 12", only the 12."""
    lead = _LEADING.match(claim)
    if lead and not _NOT_THE_RESULT.match(claim, lead.end()):
        rest = claim[lead.end() :]
        again = _LEADING.fullmatch(rest.rstrip(".")) if rest.lstrip().startswith("=") else None
        texts = [lead[1], *_RIVAL.findall(rest), *([again[1]] if again else [])]
        return [number for text in texts for number in _value(text)]
    working, equals, result = claim.partition("\n")[0].rpartition("=")
    return _amount(result) if equals and _WORKING.fullmatch(working.partition("=")[0]) else []


def lone_number(sentence: str, ignored: Collection[str]) -> list[float]:
    """The numbers that a sentence affirms, unless it goes on, or they are bounds or working."""
    clauses = [] if GOES_ON.search(sentence) else affirmed(sentence)
    if NEGATION.search(sentence) or re.search(
        r"\b(?:least|than|about|over|under|step)\b", sentence
    ):
        return []
    texts = (text for clause in clauses for text in _VALUES.findall(BULLET.sub("", clause)))
    return [n for text in texts if text not in ignored and text != "one" for n in _value(text)]


@dataclass(frozen=True)
class Number:
    """The patterns say what prose calls it: "the `quantity` is 3", "there are 3 `counted`"."""

    quantity: str = ""
    counted: str = ""
    noun: str = "number"

    @classmethod
    def asked(cls, wording: str) -> Self:
        """The form for an English question, in the question's own words."""
        if found := _ASKS_HOW_MANY.search(wording.lower()):
            things, kind = (_either_number(words) for words in found.groups(""))
            return cls(
                counted=f"(?:{things} (?:that )?(?:are|is) (?:an? )?)?{kind}" if kind else things
            )
        found = _ASKS_WHAT.search(wording.lower())
        return cls(_either_number(found[1]) if found else "")

    def read(self, text: str) -> list[float]:
        if text.isascii() and text.isdigit():
            return _value(text)
        if self.counted and text.rstrip(".") == "none":
            return [0]
        first = sentences_of(text)[0]
        clauses = asserted(first.partition("\n")[0])
        if not clauses:
            return []
        whole = without_asides(text)
        opens = whole.startswith(clauses[0]) and not NEGATION.search(clauses[0])
        if opens and (numbers := _amount(whole)):
            return numbers
        return self._stated([first], marked=True) or self._labelled(first)

    def find(self, sentences: Sequence[str]) -> list[float]:
        # Among other sentences, "2." opens an item of a list.
        bare = [sentences[0].rstrip(".")] if len(sentences) == 1 else sentences
        found = filter(None, map(self._bare.fullmatch, map(without_asides, bare)))
        return [n for match in found for n in _value(match[1])] + self._stated(sentences)

    def spell(self, value: float, name: Namer = str) -> str:
        return spell_number(value)

    def _stated(self, sentences: Sequence[str], *, marked: bool = False) -> list[float]:
        """A conclusion, or a word such as "maximum", outranks a plain statement."""
        ranked: dict[int, list[float]] = {}
        for sentence in sentences:
            concludes = marked or bool(CONCLUDES.search(sentence))
            rivals = [n for text in _RIVAL.findall(without_asides(sentence)) for n in _value(text)]
            for clause in (line for c in asserted(sentence) for line in c.split("\n")):
                if numbers := self._in_clause(BULLET.sub("", clause), concludes=concludes):
                    rank = 2 if _WHOLE.search(clause) else int(concludes)
                    ranked.setdefault(rank, []).extend(numbers + rivals)
        if not ranked or (not max(ranked) and GOES_ON.search(sentences[-1])):
            return []
        return ranked[max(ranked)]

    def _in_clause(self, clause: str, *, concludes: bool) -> list[float]:
        if NEGATION.search(clause):
            return [0] if self.counted and self._none.search(clause) else []
        if opener := _IT_IS.match(clause):
            return _amount(clause[opener.end() :])
        for found in self._named.finditer(clause):
            before = _SEVERAL.sub("", clause[max(0, found.start() - 60) : found.start()])
            if self._of_a_piece(before + found[0]):
                return []
            if numbers := _amount(clause[found.end() : found.end() + 400]):
                return numbers
        if not self._of_a_piece(clause) and (found_first := self._named_after.search(clause)):
            return _value(found_first[1])
        return self._counts(clause, concludes=concludes) if self.counted else []

    def _counts(self, clause: str, *, concludes: bool) -> list[float]:
        head = clause.partition(":")[0] if self._count.search(clause.partition(":")[0]) else clause
        if self._of_a_piece(_NO_PIECE.sub(" ", head)):
            return []
        sure = concludes or _WHOLE.search(head)
        found = [m for m in self._count.finditer(head) if sure or m["has"] or not m.start()]
        return [number for match in found for number in _value(match["count"])]

    def _labelled(self, text: str) -> list[float]:
        """In a marked answer any label will do, as in "f = 7"."""
        clause = "".join(affirmed(text)[:1])
        label = re.match(rf"[^=:]{{1,80}}?{_IS}", clause)
        if not label or NEGATION.search(without_asides(text)) or self._of_a_piece(label[0]):
            return []
        return [] if re.search(r"\d ?[:=]$", label[0]) else _amount(clause[label.end() :])

    def _of_a_piece(self, text: str) -> bool:
        return bool(re.search(rf"\b{_PIECE}\b", self._subject.sub("", text)))

    @cached_property
    def _subject(self) -> re.Pattern[str]:
        return re.compile(rf"\b(?:{self.quantity or '(?!)'}|{self.counted or '(?!)'})\b")

    @cached_property
    def _name(self) -> str:
        things = self.counted or r"\w++"
        tally = rf"(?:number|count) of (?:\w++ ){{0,2}}?(?:{things})|(?:{things}) count"
        return "|".join(filter(None, (self.quantity, tally, _ANY_QUANTITY)))

    @cached_property
    def _named(self) -> re.Pattern[str]:
        """Up to where the number starts."""
        # "The maximum degree is 3" does not say how many triangles there are.
        own = self.quantity or self.counted
        bare = rf"(?:{_ANY_QUANTITY})(?: possible| value| amount| number)*+" if own else "(?!)"
        name = self._name.removesuffix(f"|{_ANY_QUANTITY}") if own else self._name
        has = (
            rf"(?:ha(?:s|ve)|with|giv(?:es|ing)|yields|get|for|is|in) (?:an? )?(?:\w++ )?(?:{name})"
        )
        return re.compile(
            rf"\b(?:(?:{name})\b(?:(?!(?<!that) (?:is|are) )[^=:;]){{0,120}}?{_IS}"
            rf"|{bare}(?: that can (?:be )?\w++)?(?: from [\w ]{{1,40}}?)?{_IS}"
            rf"|(?:{name}) (?:has|is of) (?:an? )?(?:size|value)(?: of)?"
            rf"|{has}(?: value| size)?(?: of)?(?= {_VALUE})|^(?:{self.counted or '(?!)'}) ?[:=])"
        )

    @cached_property
    def _named_after(self) -> re.Pattern[str]:
        return re.compile(rf"(?!{_NAMED})({_VALUE})(?: units)? is the (?:\w++ )?(?:{self._name})\b")

    @cached_property
    def _count(self) -> re.Pattern[str]:
        return re.compile(
            rf"(?P<has>(?:\b{_HAS}|(?<=s) and) (?:exactly |only |just )?)?(?!{_NAMED})"
            r"(?<![-+/] )(?<!-)(?<!\d to )"
            rf"(?P<count>{_VALUE})(?: (?:out )?of(?: the)?(?: {_VALUE})?)?"
            rf" (?:(?!and|or|to|of|has|is)[a-z-]++ ){{0,2}}?(?:{self.counted})\b"
        )

    @cached_property
    def _none(self) -> re.Pattern[str]:
        return re.compile(
            r"(?:\b(?:has|contains|there (?:are|is)) no|(?:not|n't) (?:have|contain) any|^no)"
            rf" (?:{self.counted})(?: exists?| at all| in (?:the|this) graph)?\.?$"
        )

    @cached_property
    def _bare(self) -> re.Pattern[str]:
        return re.compile(rf"(?:a: )?({_VALUE})(?: (?:{self.counted or 'units?'})\.?)?")


def _either_number(words: str) -> str:
    """A pattern for the last word, singular or plural."""
    word = words.rpartition(" ")[2]
    return word and rf"{re.escape(re.sub(r'(?:ie|e)?s$|[ey]$', '', word))}(?:e|y|s|es|ies)?"


_PAIR = re.compile(
    rf"(?:(?:host|applicant) ?|\()?({NODE})(?: ?(?:->|[-:=,])| (?:gets|takes|to|with|and"
    rf"|is (?:assigned|matched)(?: to| with)?)) ?(?:(?:task|job) ?)?({NODE})\)?"
)
_SIDE = re.compile(r"host|applicant|task|job|\(|->")
_BETWEEN_PAIRS = re.compile(r"(?:[\s,;.\[\]]|and)*+")
_MATCHED = re.compile(
    r"\b(?:match(?:ed|ing|es)?|assign(?:ed|ments?)?|paired|pairs?|served|satisfied|placed|given"
    r"|gives?|giving|gets?|got|finds?|receives?|takes?|obtains?|ends? up|can (?:have|do)"
    r"|have a (?:job|task)|at most"
    r"|maximum)\b"
)
_UNMATCHED = re.compile(r"\b(?:unmatched|unassigned|left|numbered|compete|same|(?<!they )wants?)\b")
_HOW_MANY_CAN = re.compile(
    rf"(?:^|\b(?:only|most|so|all) )({_VALUE})(?: of them)? (?:can|are|get)\b"
)


@dataclass(frozen=True)
class MatchingSize(Number):
    """Hosts are counted only where they get a task. A list of pairs stands for its length."""

    quantity: str = "matching|the size"
    counted: str = "hosts?|tasks?|pairs?|applicants?|jobs?|matches|assignments?"

    def read(self, text: str) -> list[float]:
        return self._pairs(text) or super().read(text) or super().find(text.split("\n")[-1:])

    def find(self, sentences: Sequence[str]) -> list[float]:
        header, _, listing = sentences[-1].rpartition(":\n")
        listed = not header or (_MATCHED.search(header) and not _UNMATCHED.search(header))
        return super().find(sentences) or (self._pairs(listing) if listed else [])

    def _counts(self, clause: str, *, concludes: bool) -> list[float]:
        clause = re.sub(r",? (?:and|with|leaving) (?=\S++ (?:\w++ ){0,2}(?:left|un)).*", "", clause)
        if not _MATCHED.search(clause) or _UNMATCHED.search(clause):
            return []
        clause = re.sub(r"\bboth (?=hosts(?! \d)|applicants(?! \d))", "2 ", clause)
        # "Each get 1 task" and "a host can take only one task" count nothing.
        clause = re.sub(
            r"\b(?:each |(?:only |exactly |at most )?(?:one|1) (?:task|job))", "", clause
        )
        if re.search(r"\b(?:task|job) can go to|^host \d", clause) or HEDGE.search(clause):
            return []
        counts = super()._counts(clause, concludes=True)
        return counts or [n for text in _HOW_MANY_CAN.findall(clause) for n in _value(text)]

    def _pairs(self, text: str) -> list[float]:
        text = BULLET.sub("", text)
        pairs = _PAIR.findall(text)
        if not pairs or not _BETWEEN_PAIRS.fullmatch(_PAIR.sub("", text)):
            return []
        # One pair in a sentence may be a first step, and "3-4" a range.
        signs = bool(_SIDE.search(text)) + bool(re.search("[-:(]", text)) + (len(pairs) > 1)
        if signs < 2:
            return []
        count = PairCount(len(pairs))
        count.pairs = tuple((int(host), int(task)) for host, task in pairs)
        return [count]
