"""Grading a reply: finding the part that is its answer, and checking that."""

import re
import unicodedata
from dataclasses import dataclass

from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.forms import Form, Namer, Value
from dynamictrf.question import Question

# Markdown and JSON escape the brackets and the slash.
_TAG = re.compile(r"<\s?(\\?/)?\s?answer\s?\\?>", re.IGNORECASE)
_MENTION_OF_TAGS = frozenset({"", "and", "...", "…"})
_ALREADY_PLAIN = re.compile(r"[a-z\d.]*+(?:->\d++)*+")
# Applied in order, each only to a text that holds its first item, which is far cheaper to look for.
_CLEANUP = [
    (sign, re.compile(pattern), replacement)
    for sign, pattern, replacement in [
        ("\\", r"\\(?:xrightarrow\{[^{}]{0,40}\}|(?:long)?(?:left)?rightarrow)", "->"),
        ("\\", r"\\(?:to|mapsto|implies)(?![a-z])", "->"),
        ("\\", r"\\(?:text\w{0,2}|math\w{2,3}|boxed|left|right|quad|displaystyle)", ""),
        ("\\", r"\\(?:(?:begin|end)\{\w{1,12}\}|[,;:! ()\[\]])", ""),
        ("<", r"</?[a-z]{1,10}>", ""),
        ("&", r"&gt;", ">"),
        ("", r"[*_`$#{}\\&~\u200b\ufe0f]", ""),
        ("", r"[→⇒⟶⟹➔➜➝➞➡↦↔⇨⭢]", "->"),
        ("", r"[–—−]", "-"),
        ("--", r"--[\d.]{1,12}--?>", "->"),
        ("--", r"---*+", "-"),
        (">", r"-(?: ?[(\[][\d.]{1,12}[)\]] ?-?| )>|<[-=]>|==?>|>>", "->"),
        ("’", "’", "'"),
    ]
]
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*+\})*+)\}")
_MARKED = re.compile(
    r"(final answer|answer)(?: is:?| ?:)\s?(.+?)(?:\. |\n|$|,? (?:because|since) )"
)
_CONDITION = re.compile(r"\b(?:if|whether|unless|otherwise)\b[^.\n]*+$")
_WORDY = re.compile(r"\w")
# A line that ends in a colon, or gives a node's vector, runs on into the next.
_RUN_ON = re.compile(r"\n(?:(?<=:\n)|(?<=[\]);,]\n)(?=(?:- )?(?:node )?\d++ ?[:=] ?[\[(]))")
_CLOSING_LINES = 3
_EDGE_CHARACTERS = 4000


@dataclass(frozen=True, slots=True)
class Verdict:
    """`parsed` is "yes" or "no", a number, a list of nodes, vectors by node, or None."""

    correct: bool
    parsed: object | None
    reason: str
    tagged: bool


def grade(question: Question, reply: str, name: Namer = str) -> Verdict:
    """Check the reply's answer for the property asked. The reason calls node `n` by `name(n)`."""
    problem = PROBLEMS[question.task]
    answers, tagged = answers_in(reply, problem.form)
    if not answers:
        where = "the answer tags hold" if tagged else "the reply has no answer tags, and states"
        reason = f"{where} no {problem.form.noun}" if reply.strip() else "the reply is empty"
        return Verdict(False, None, reason, tagged)
    if answers.count(answers[0]) < len(answers):
        return Verdict(False, None, "the reply gives more than one answer", tagged)
    fault = problem.fault(question, answers[0], name)
    return Verdict(fault is None, answers[0], fault or "correct", tagged)


def chance(question: Question) -> float:
    """The accuracy of a blind guess."""
    return PROBLEMS[question.task].chance(question)


def reference_rules(question: Question) -> dict[str, float]:
    """How right each rule of thumb that applies to the question is, from 0 to 1."""
    return PROBLEMS[question.task].rules(question)


def answers_in(reply: str, form: Form[Value]) -> tuple[list[Value], bool]:
    """Every answer that the reply settles on, and whether it used the tags."""
    if contents := _tagged(reply):
        return [value for text in contents for value in form.read(plain(text))], True
    return _untagged(reply, form), False


def plain(text: str) -> str:
    """Lower case, with no markdown or LaTeX, single spaces, and `->` for every arrow."""
    text = text.strip().lower()
    if text.isascii() and _ALREADY_PLAIN.fullmatch(text):
        return text
    text = unicodedata.normalize("NFKC", text)
    for sign, pattern, replacement in _CLEANUP:
        if sign in text:
            text = pattern.sub(replacement, text)
    return "\n".join(" ".join(words) for words in map(str.split, text.split("\n")) if words)


def _tagged(reply: str) -> list[str]:
    """The last pair's content; and the one before it, if the reply offers one "or" the other."""
    contents: list[str] = []
    opening, closed_at = None, 0
    for tag in _TAG.finditer(reply):
        if not tag[1]:
            opening = tag
        elif opening:
            content = reply[opening.end() : tag.start()]
            if content.strip(" \n`\\") not in _MENTION_OF_TAGS:
                offered = contents and plain(reply[closed_at : opening.start()][:20]) in ("or", "/")
                contents = [contents[-1], content] if offered else [content]
                closed_at = tag.end()
            opening = None
    return contents


def _untagged(reply: str, form: Form[Value]) -> list[Value]:
    """Trust what the reply marks as its answer, and otherwise how it opens and closes."""
    reply = reply.rpartition("</think>")[2].partition("<think>")[0]
    if len(reply) > 2 * _EDGE_CHARACTERS:
        reply = f"{reply[:_EDGE_CHARACTERS]}\n...\n{reply[-_EDGE_CHARACTERS:]}"
    if boxed := [value for box in _BOXED.findall(reply) for value in form.read(plain(box))]:
        return boxed
    text = _RUN_ON.sub(" ", plain(_telling_lines(_TAG.sub("\n", reply))))
    marked = _marked(text) if "answer" in text else []
    if final := [value for cue, claim in marked if "final" in cue for value in form.read(claim)]:
        return final
    sentences = text.replace(". ", ".\n").replace("! ", "!\n").split("\n")
    stated = [value for _, claim in marked for value in form.read(claim)]
    return stated + form.find(sentences[:1] + sentences[1:][-2:])


def _marked(text: str) -> list[tuple[str, str]]:
    """Each cue with its claim, less such as "if a node repeats, the answer is yes"."""
    return [
        (found[1], found[2])
        for found in _MARKED.finditer(text)
        if not _CONDITION.search(text, max(0, found.start() - 200), found.start())
    ]


def _telling_lines(reply: str) -> str:
    """Leave out the working, which no rule reads and which is most of the cost of `plain`."""
    lines = list(filter(_WORDY.search, reply.split("\n")))
    closing = max(0, len(lines) - _CLOSING_LINES)
    while closing and _runs_on(lines[closing - 1]):
        closing -= 1
    kept, wanted = [], True
    for line in lines[:closing]:
        if wanted or "answer" in line.lower():
            kept.append(line)
            wanted = _runs_on(line)
    return "\n".join(kept + lines[closing:])


def _runs_on(line: str) -> bool:
    return line.rstrip(" *_`$\\\r").endswith((*":]);,}", " is"))
