"""A question in the user's own words. No solver covers it, so it is graded by its known answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, perm
from typing import Literal

from dynamictrf.grading.forms import Namer, Number, YesNo, same_number
from dynamictrf.grading.forms.numbers import lone_number
from dynamictrf.grading.own_answers import Asking, given_in
from dynamictrf.grading.own_names import Key, cleaned, key_of, names_of
from dynamictrf.grading.reading import answers_in
from dynamictrf.problems.base import NoAnswerError
from dynamictrf.question import Question

Kind = Literal["yes_no", "number", "names", "ordered"]
OwnAnswer = str | float | list[str]

_VERDICTS = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
_ASKS_WHETHER = re.compile(
    r"(?:^|[,.:;] )\W*+(?:is|are|was|were|do|does|did|can|could|has|have|had|will|would|should)\b"
)
_ASKS_WHICH = re.compile(r"\b(?:which|what|who|whom|whose|where|name)\b")
_ASKS_HOW_MANY = re.compile(r"\bhow (?:many|much|few)\b|\b(?:number|count) of\b")
_NUMERAL = re.compile(
    r"-?(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:,\d{3}){1,4})(?:\.\d{1,20})?(?:e-?\d\d?)?"
)
_UNIT_SIGN = re.compile(r"[€£¥]|(?<=\d)\\?%")
_NOUNS: dict[Kind, str] = {
    "yes_no": "yes or no",
    "number": "number",
    "names": "known name",
    "ordered": "list of known names",
}
_NAMES_SHOWN = 5


class Own:
    """An answer is "yes" or "no", a number, or a list of names as the graph spells them."""

    one_way = True
    loops = True
    answer_format = "free"

    def kind(self, question: Question) -> Kind:
        """What a prompt may ask for. One name and several are one kind, so no count leaks."""
        answers = question.answers or ()
        if question.match == "ordered":
            return "ordered"
        if not answers or (len(answers) > 1 and question.match != "any"):
            return "names"
        text = (question.text or "").lower()
        keys = [key_of(answer) for answer in answers]
        if all(len(key) == 1 and key[0] in _VERDICTS for key in keys):
            asks_whether = _ASKS_WHETHER.match(text) or (
                _ASKS_WHETHER.search(text) and not _ASKS_WHICH.search(text)
            )
            return "yes_no" if asks_whether or not _are_nodes(question, keys) else "names"
        if all(_NUMERAL.fullmatch(answer.strip()) for answer in answers):
            counts = _ASKS_HOW_MANY.search(text)
            return "number" if counts or not _are_nodes(question, keys) else "names"
        return "names"

    def noun(self, question: Question) -> str:
        return _NOUNS[self.kind(question)]

    def answers_in(self, question: Question, reply: str) -> tuple[list[OwnAnswer], bool]:
        """Every answer that the reply settles on, and whether it used the tags."""
        kind = self.kind(question)
        if kind == "yes_no":
            verdicts, tagged = answers_in(reply, YesNo())
            return list(verdicts), tagged
        if kind == "number":
            numbers, tagged = _numbers_in(question, reply)
            return list(numbers), tagged
        asking = _asking(question)
        given, tagged = given_in(reply, asking)
        if given is None:
            return [], tagged
        keys = given.keys if asking.ordered else tuple(dict.fromkeys(given.keys))
        names = [asking.names.spelling.get(key, " ".join(key)) for key in keys]
        acceptable = question.match == "any" and set(keys) <= set(asking.expected)
        if given.rivals and not acceptable:
            return [[name] for name in names], tagged
        return [names], tagged

    def solution(self, question: Question, name: Namer = str) -> OwnAnswer:
        if question.answers is None:
            raise NoAnswerError("No solver covers this question.")
        kind, answers = self.kind(question), question.answers
        if kind == "yes_no":
            return _VERDICTS[key_of(answers[0])[0]]
        if kind == "number":
            return Number().read(answers[0].strip())[0]
        return list(answers[:1] if question.match == "any" else answers)

    def reference(self, question: Question) -> OwnAnswer:
        return self.solution(question)

    def solve(self, question: Question, name: Namer = str) -> str:
        return self.printed(question, self.solution(question), name, right=True)

    def fault(self, question: Question, given: OwnAnswer, name: Namer = str) -> str | None:
        answers = question.answers or ()
        if isinstance(given, list):
            return _names_fault(given, answers, question.match)
        if isinstance(given, str):
            right = any(given == _VERDICTS[key_of(answer)[0]] for answer in answers)
        else:
            right = any(same_number(given, Number().read(a.strip())[0]) for a in answers)
        return None if right else f"the answer is {_listed(answers, ' or ')}"

    def chance(self, question: Question) -> float:
        """A coin; a count up to the number of nodes; or nodes that the question does not name."""
        kind = self.kind(question)
        if kind == "yes_no":
            return 0.5
        if kind == "number":
            number = self.solution(question)
            return 1 / (question.nodes + 1) if number in range(question.nodes + 1) else 0.0
        asking = _asking(question)
        expected = set(asking.expected)
        pool = set(asking.names.keys[: question.nodes]) - (set(asking.own) - expected)
        if question.match == "any":
            return len(expected & pool) / max(1, len(pool))
        if not expected or not expected <= pool:
            return 0.0
        return 1 / (perm if asking.ordered else comb)(len(pool), len(expected))

    def shows_weights(self, question: Question) -> bool:
        return any(len(edge) == 3 for edge in question.edges)

    def printed(self, question: Question, value: OwnAnswer, name: Namer, *, right: bool) -> str:
        return ("; ".join(value) or "none") if isinstance(value, list) else str(value)


def _node_names(question: Question) -> tuple[str, ...]:
    return question.names or tuple(map(str, range(question.nodes)))


def _are_nodes(question: Question, keys: Sequence[Key]) -> bool:
    return all(key in names_of(_node_names(question)).spelling for key in keys)


def _asking(question: Question) -> Asking:
    answers, text = question.answers or (), question.text or ""
    names = names_of(_node_names(question) + answers)
    own = {mention.key for mention in names.mentions(cleaned(text))}
    own.update(names.keys[node] for node in question.about or ())
    edges = [(names.keys[edge[0]], names.keys[edge[1]]) for edge in question.edges]
    expected = names.keys[question.nodes :]
    return Asking(text, names, expected, own, edges, ordered=question.match == "ordered")


@dataclass(frozen=True)
class _OwnNumber(Number):
    """Also the only number in a sentence that the question itself does not hold."""

    asked_about: tuple[str, ...] = ()

    def read(self, text: str) -> list[float]:
        return super().read(text) or lone_number(text, self.asked_about)

    def find(self, sentences: Sequence[str]) -> list[float]:
        return super().find(sentences) or lone_number(sentences[-1], self.asked_about)


def _numbers_in(question: Question, reply: str) -> tuple[list[float], bool]:
    """The digits in a name such as "Apollo 11" are no number."""
    worded = tuple(name for name in question.names or () if re.search(r"\d", name))
    worded = tuple(name for name in worded if not _NUMERAL.fullmatch(name))
    pieces, done = [], 0
    if worded:
        reply = cleaned(reply, latex=False)
        for mention in names_of(worded).mentions(reply):
            pieces += [reply[done : mention.start], "it"]
            done = mention.end
    text = question.text or ""
    asked = Number.asked(text)
    form = _OwnNumber(asked.quantity, asked.counted, asked_about=key_of(text))
    return answers_in(_UNIT_SIGN.sub("", "".join([*pieces, reply[done:]])), form)


def _names_fault(given: Sequence[str], answers: Sequence[str], match: str | None) -> str | None:
    said, right = list(map(key_of, given)), list(map(key_of, answers))
    known, spoken = set(right), set(said)
    extra = [name for name, key in zip(given, said, strict=True) if key not in known]
    missing = [name for name, key in zip(answers, right, strict=True) if key not in spoken]
    if known.isdisjoint(said) and (said or right):
        return f"the answer is {_listed(answers, ' or ' if match == 'any' else '; ')}"
    if extra:
        return f"the reply also gives {_listed(extra)}"
    if missing and match != "any":
        return f"the reply leaves out {_listed(missing)}"
    return f"the order is {_listed(answers)}" if match == "ordered" and said != right else None


def _listed(names: Sequence[str], between: str = "; ") -> str:
    more = len(names) - _NAMES_SHOWN
    return (between.join(names[:_NAMES_SHOWN]) or "none") + (
        f" and {more} more" if more > 0 else ""
    )
