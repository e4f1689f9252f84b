"""What every form offers, and the English that all of them need: what a sentence commits to."""

import re
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

Namer = Callable[[int], str]
Value = TypeVar("Value")


class Form(Protocol[Value]):
    @property
    def noun(self) -> str:
        """What a message calls an answer of this form."""

    def read(self, text: str) -> list[Value]:
        """The answers in text that the reply marks as its answer."""

    def find(self, sentences: Sequence[str]) -> list[Value]:
        """The answers stated by the opening and closing sentences of an unmarked reply.

        A list, with the line that introduces it, is one sentence of several lines.
        """

    def spell(self, value: Value, name: Namer = str) -> str: ...


NODE = r"(?<![\d.])\d{1,15}+(?!\d|\.\d)"
NODE_WORD = re.compile(r"\b(?:nodes?|vertex|vertices|v) ?(?=\d)")
DIGITS = re.compile(r"\d+")
BULLET = re.compile(r"^(?:(?:step )?\d{1,6}[.)]|step \d{1,6}:?|[-+•]) (?=\S)", re.MULTILINE)
# "with a total weight of 1 + 2 = 3"
WEIGHT = re.compile(
    r"(?:,? (?:with|for|at|of|and|has|having)(?: an?| the)? | - |,? |\b)"
    r"(?:(?:total|minimum|combined|edge) ){0,2}"
    r"(?:weigh(?:ts?|s|ing)|cost(?:s|ing)?|length|distance|total|size|w)"
    r"(?: of| is| ?[:=])? ?\d++(?:\.\d++)?+(?: ?[+=] ?\d++(?:\.\d++)?+)*+(?! ?->|,\d)"
)
CONCLUDES = re.compile(
    r"(?:^\W*+|[,;] (?:and )?)(?:so(?! far)|thus|hence|therefore|overall|altogether|consequently"
    r"|(?:in )?(?:conclusion|summary)|in total|as a result|this way|(?:this|that|which) means)\b"
)
GOES_ON = re.compile(
    r"^(?:next|now|then|but|however|wait|hmm|let me(?! know)|let's|let us)\b|\b(?:need to"
    r"|have to|not yet)\b"
)
HEDGE = re.compile(
    r"^(?:were|when|whenever|had|should|provided|in case)\b|, then (?:yes|no)\b|"
    r"\b(?:if|whether|unless|suppos(?:e|ing)|assum(?:e|ing)|otherwise|maybe|perhaps|possibly|might"
    r"|may be|so far|for now|yet|or so|unsure|uncertain|unclear|not (?:sure|certain)|depend(?:s"
    r"|ing)"
    r" on (?:how|wh)|(?:first|initial|rough) (?:guess|estimate)|at first)\b|\?"
)
NEGATION = re.compile(
    r"\b(?:not?|cannot|never|neither|nor|none|nothing|impossible|unable|unknown|undefined|invalid"
    r"|incorrect|wrong|fails?|unreachable|disconnected|undetermined|n/a|indeterminate"
    r"|insufficient)\b|n't"
)
_ASIDE = re.compile(r" ?\((?! ?(?:or|maybe|perhaps|possibly)\b)(?=[^()a-z+=]*+[a-z+=])[^()]*+\)")
_INFERENCE = re.compile(r"(?:[,;]| ?-) (?:and )?(?=(?:so(?! far)|thus|hence|therefore)\b)")
_TURN = re.compile(r"[,;]? \b(?:but|however|(?:al)?though)\b,? ")
_ONLY_ADDS = re.compile(r"\b(?:others?|also|many|several|multiple|unique|the only)\b")
_DISOWNED = re.compile(
    r"\b(?:which|that|this|it) (?:is (?:wrong|invalid|incorrect|impossible)|fails"
    r"|(?:is|does)(?: not|n't) (?:valid|right|correct|possible|work|exist|the|an?)\b)"
)
_BREAK = re.compile(
    r",? (?=(?:because|since|while|whereas|with no|without|rather than|instead of)\b)"
    r"|[,;] (?=(?:the|there|we|it|this|that|they|which|as|not?|i|meaning|giving|only|at most)\b)"
    r"|[,;] (?=(?:nothing|none|yes|where)\b)"
    r"|[,;]? and (?=(?:there|it|this|that|no|none|nothing|we|i)\b)"
)
_SET_ASIDE = ("rather than", "instead of")
_SENTENCE_END = re.compile(r"(?<=[a-z\d)\]][.!])(?<!^\d\.)(?<!\n\d\.)(?<![,;:] \d\.) (?=[a-z])")


def without_asides(text: str) -> str:
    """Drop remarks in brackets. Bare numbers there may be the answer, and "(or 4)" is a rival."""
    if "(" not in text:
        return text
    return _ASIDE.sub("", _ASIDE.sub("", text)).strip() or text.strip("()")


def asserted(sentence: str) -> list[str]:
    """The clauses that a sentence commits to: none that is hedged, or overruled by a "but"."""
    clauses: list[str] = []
    for part in _INFERENCE.split(without_asides(sentence)):
        *before, kept = _TURN.split(part)
        if before and _ONLY_ADDS.search(kept):
            kept = before[-1]
        elif HEDGE.search(part):
            continue
        if _DISOWNED.search(kept):
            clauses = []
        elif not HEDGE.search(kept):
            clauses += _BREAK.split(kept)
    return [clause for clause in clauses if not clause.startswith(_SET_ASIDE)]


def affirmed(sentence: str) -> list[str]:
    """The asserted clauses that deny nothing."""
    return [clause for clause in asserted(sentence) if not NEGATION.search(clause)]


def sentences_of(text: str) -> list[str]:
    """Of a marked answer, whose lines may be one list."""
    return _SENTENCE_END.split(text)


def nodes_in(text: str) -> list[int]:
    return list(map(int, DIGITS.findall(text)))
