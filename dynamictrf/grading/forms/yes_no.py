"""A verdict: the word itself, or a plain statement that the thing asked about exists or not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dynamictrf.grading.forms.base import CONCLUDES, HEDGE, Namer, asserted, sentences_of

_VERDICTS = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
# The "no" of "no other way" is not a verdict, nor is the "true" of "not true".
_WORD = (
    r"(yes\b|(?:no|true|false)\b(?= ?(?:[^\w\s-]|-(?!\w)|\n|$)"
    r"| (?:or|and|nor|yes|no|because|since|as|there|it|they|the|this)\b))"
)
_VERDICT = re.compile(rf"(?<!not )(?<!n't )\b{_WORD}")
_OPENER = (
    r"\W*+(?:(?:a:|so|thus|hence|therefore|actually|wait|overall|consequently|indeed|clearly"
    r"|(?:in )?(?:conclusion|summary|short)|(?:verdict|result|output|response)(?::| is)|because"
    r"|since|i(?: would|'d)? (?:say|think|believe)"
    r"|(?:(?:after|from|by)(?: [a-z]++){1,4}? )?(?:we|i) (?:can )?(?:conclude|see|find)(?: that)?"
    r"|(?:(?:this|that|which) (?:means|shows)|meaning)(?: that)?)\W++)*+"
)
_LEADING = re.compile(rf"{_OPENER}{_WORD}(?:(?:/|,? (?:or|and) |, (?:wait|actually),? ){_WORD})?")
_TRAILING = re.compile(r"(?:: | - |-> ?)(yes|no)[.!]?$")
_OF_A_STEP = re.compile(r"\n|\d ?(?::|-) |\b(?:visited|seen|step)\b")
_REFUSAL = re.compile(r"\b(?:cannot|can't|unable|impossible|neither|hard to)\b")
_NODE_PAIR = (
    r"(?:(?:the |these |those )?(?:two )?(?:nodes? |vertex |vertices )?(?:\d++|them|nodes|two)"
    r"(?: (?:and|to|with) (?:node |vertex )?\d++)?)"
)
_JOINS = r"(?:that )?(?:between|from|join(?:s|ing)|connect(?:s|ing)|link(?:s|ing)|leads from)"
_WHERE = rf"(?: present| in (?:the|this)(?: \w++)? graph| {_JOINS} {_NODE_PAIR}){{0,3}}"
_SURELY = r"(?: (?:indeed|clearly|definitely|therefore|thus|(?:most |very )?likely|probably))?"
_GRAPH = r"(?:(?:the|this)(?: \w++)? graph|it)"
# Whole clauses only: "there is no path of one step" settles nothing. X stands for the subject.
_STATEMENTS = {
    "yes": rf"(?:there{_SURELY} (?:is|exists|does exist|must be)|{_GRAPH}{_SURELY} (?:has|contains"
    rf"|does{_SURELY} (?:have|contain))){_SURELY} (?:an?|at least one) X"
    rf"|an? X(?:{_WHERE}{_SURELY} (?:exists|does exist)| {_JOINS} {_NODE_PAIR}(?<!ing))",
    "no": rf"(?:there{_SURELY} (?:is|are|exists|can be)|{_GRAPH} (?:has|contains)){_SURELY} no Xs?"
    rf"|(?:there (?:is|are|does)|{_GRAPH} does)(?: not|n't)(?: have| contain| exist)? (?:an?"
    r"|any) Xs?"
    rf"|no (?:such )?Xs?{_WHERE}(?: exists?| (?:is|are) present)?"
    rf"|an? X{_WHERE} does(?: not|n't) exist",
}
_EXAMPLE = r"(?:,? (?:via|through|namely|such as|formed by|involving)\b|,? [(\[]?\d++ ?[-,])"


@dataclass(frozen=True)
class YesNo:
    """`subject` is a pattern for the thing asked about: "there is no path" then reads as no.

    `yes` and `no` are patterns for other clauses that settle it, such as "the graph is acyclic".
    """

    subject: str = ""
    yes: str = ""
    no: str = ""
    noun: str = "yes or no"

    def read(self, text: str) -> list[str]:
        if text in _VERDICTS:
            return [_VERDICTS[text]]
        first = sentences_of(text)[0].partition("\n")[0]
        led = _LEADING.match(first)
        if HEDGE.search(first) or (not led and _REFUSAL.search(first)):
            return []
        if led or len(text) < 80:
            words = [_VERDICTS[word] for word in _VERDICT.findall(text)]
            return words + self._statements(first)
        return []

    def find(self, sentences: Sequence[str]) -> list[str]:
        sentences = [self._past_the_question(sentences[0]), *sentences[1:]]
        said = [
            (words, sentence) for sentence in sentences if (words := self._words(sentence))
        ]  # fmt: skip
        closing = [s for s in sentences[-2:] if CONCLUDES.search(s)]
        concluded = [verdict for s in closing for verdict in self._statements(s)]
        if said:
            return [v for words, s in said for v in words + self._statements(s)] + concluded
        return concluded or [v for sentence in sentences for v in self._statements(sentence)]

    def spell(self, value: str, name: Namer = str) -> str:
        return value

    def _past_the_question(self, sentence: str) -> str:
        question, mark, rest = sentence.partition("? ")
        return rest if mark and re.search(self.subject, question) else sentence

    def _words(self, sentence: str) -> list[str]:
        if not _VERDICT.search(sentence):
            return []
        clauses = asserted(sentence)
        if clauses and not HEDGE.search(sentence):
            clauses.append(sentence)  # "Yes, but by a long way."
        # Split from its sentence, the "no" of "..., no cycle" would still not be a verdict.
        found = filter(None, map(_LEADING.match, clauses))
        words = [word for match in found for word in match.groups() if word]
        if clauses and not _OF_A_STEP.search(sentence) and not HEDGE.search(sentence):
            words += _TRAILING.findall(sentence)
        return [_VERDICTS[word] for word in words]

    def _statements(self, sentence: str) -> list[str]:
        clauses = asserted(sentence) if self._patterns else []
        # A reason is no verdict: "since there is a path from 0 to 1, we go on".
        clauses = [c for c in clauses if not c.startswith(("since", "because"))]
        return [v for v, pattern in self._patterns.items() for c in clauses if pattern.match(c)]

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        patterns = {}
        for verdict, other, example in (("yes", self.yes, f"|{_EXAMPLE}"), ("no", self.no, "")):
            stated = self.subject and _STATEMENTS[verdict].replace("X", f"(?:{self.subject})")
            if clause := "|".join(filter(None, (stated, other))):
                ending = rf"{_WHERE}(?:[.!]?$|[.:]\s|,? as\b{example})"
                patterns[verdict] = re.compile(f"{_OPENER}(?:{clause}){ending}")
        return patterns
