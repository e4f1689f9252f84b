"""Understanding a typed question: which task it asks for, and about which nodes."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from string import Formatter
from typing import Any, NamedTuple

from dynamictrf.asking.mentions import (
    VOCABULARY,
    NameIndex,
    NameSpan,
    find_gaps,
    find_mentions,
    spaced,
    without,
)
from dynamictrf.asking.phrasings import PHRASINGS
from dynamictrf.asking.tasks import FREE, TASKS, askable, task_of
from dynamictrf.asking.vocabulary import (
    ASIDES,
    ASKS_YES_OR_NO,
    COMMON,
    MEASURES,
    NAMES_A_MEASURE,
    NEIGHBOURHOOD,
    TELLING,
    TRAVELLERS,
    Phrasing,
)
from dynamictrf.errors import UserError, unknown
from dynamictrf.problems import OWN, PROBLEMS, Problem, Problems

MAX_QUESTION_CHARACTERS = 2000
_FILLER = r"(?: (?:the|node|vertex|city|town|station))* $"
_MARKS = {
    "source": (
        re.compile(
            rf" (?:from|source|origin|(?:start|begin)\w*(?: at| in)?|[am]+ (?:at|in)){_FILLER}"
        ),
        re.compile(r" (?:as|is) (?:the )?(?:source|start|origin)\b"),
    ),
    "target": (
        re.compile(
            rf" (?:to|reach|sink|target|destination|(?:end|finish)\w*(?: at| in)?){_FILLER}"
        ),
        re.compile(r" (?:as|is) (?:the )?(?:sink|target|end|destination)\b"),
    ),
}
_ANY_WORDING = Phrasing("", (), frozenset())
_RADII = {"one": 1, "two": 2, "three": 3}


@dataclass(frozen=True)
class Intent:
    """What a question asks. Its nodes are those of the whole graph."""

    task: str
    problem: Problem[Any]
    text: str
    mentions: tuple[NameSpan, ...]
    source: int | None = None
    target: int | None = None
    ordered: bool = True  # False for "A and B", which does not say which way
    phrasing: Phrasing = _ANY_WORDING  # the one that the text fits
    directed: bool | None = None  # where the wording says
    radius: int | None = None  # of a free question that is about a neighbourhood only
    chosen: bool = False  # the task was given, not read
    resembles: str | None = None  # the task that a free question has the cue of
    measure: str | None = None  # the key in MEASURES of what is to be least or most
    weight_hints: tuple[str, ...] = ()  # texts that may name a column, the most telling first
    gloss: str | None = None  # what the problem comes to in the question's own terms
    turned: bool = False  # the problem is posed with every arrow turned round
    doubt: str | None = None  # why no solver checks what is otherwise a known problem
    legend: str = ""  # a sentence to send after a free question, on what its weights are

    @property
    def weighted(self) -> bool:
        return self.problem.weighted and not self.phrasing.hops

    def as_free(self) -> "Intent":
        """Return the same question as a free one, on the part of the graph that its task needs."""
        radius = 1 if task_of(self.task, self.problem).shown == "neighbours" else None
        return Intent(FREE, OWN, self.text, self.mentions, radius=radius)


class _Candidate(NamedTuple):
    task: str
    problem: Problem[Any]
    phrasing: Phrasing


def understand(
    question: str,
    index: NameIndex,
    columns: Collection[str] = (),
    *,
    task: str | None = None,
    source: str | None = None,
    target: str | None = None,
    problems: Problems = PROBLEMS,
    as_written: bool = False,
) -> Intent:
    """Read a question's task and nodes from its text, unless the flags give them.

    `columns` are the words of the numeric columns' names, which "by ..." may refer to.
    A free question that is to be sent `as_written` may hold names that the graph lacks.
    """
    text = spaced(question)
    known = askable(problems)
    _check(text, task, known)
    given = {role: name for role, name in (("source", source), ("target", target)) if name}
    if worded := _as_worded(text, known, task, index):
        task, given = worded[0], worded[1] | given
    candidates = _candidates(known, task)
    mentions, fit = _read(text, index, columns, candidates, task, len(given))
    masked = _masked(text, mentions)
    measure = next((name for name, (cue, _) in MEASURES.items() if re.search(cue, masked)), None)
    # "The distance of the cheapest way" is about cost, so a column's name alone comes last.
    named = " ".join(NAMES_A_MEASURE.findall(masked))
    hints = (named, MEASURES[measure][1] if measure else "", masked)
    stated = re.search(r"\b(un)?directed (?:\w+ )?(?:graph|network)", text, re.IGNORECASE)
    directed = not stated[1] if stated else None
    task_read = fit.task if fit else task or FREE
    intent = Intent(
        task_read,
        known[task_read],
        text,
        tuple(mentions),
        directed=directed,
        measure=measure,
        weight_hints=hints,
    )
    # Of one node, only a phrasing such as "successors" or the task itself says which way.
    intent = replace(
        intent, chosen=bool(task), ordered=bool(task or (fit and fit.phrasing.directed))
    )
    if fit and fit.phrasing is NEIGHBOURHOOD:
        intent = replace(intent, radius=_radius(masked))
    elif fit:
        intent = replace(intent, phrasing=fit.phrasing, directed=fit.phrasing.directed or directed)
    elif not task:
        alike = (c.task for c in candidates if c.task != FREE and re.search(c.phrasing.cue, masked))
        intent = replace(intent, resembles=next(alike, None))
    if as_written and intent.task == FREE and not given:
        return intent
    return _with_nodes(intent, masked, given, index)


def _as_worded(
    text: str, known: Problems, task: str | None, index: NameIndex
) -> tuple[str, dict[str, str]] | None:
    """Return a plug-in's task and its nodes, if the question is that task's wording."""
    for name, problem in known.items():
        if name in (*TASKS, FREE) or task not in (None, name):
            continue
        nodes = _nodes_in_wording(text, problem.wording["question"])
        if nodes is not None and None not in map(index.get, nodes.values()):
            return name, nodes
    return None


def _nodes_in_wording(text: str, wording: str) -> dict[str, str] | None:
    """Return what the text has for each of the wording's roles, or None if it is another text.

    Case, the closing mark and the word "node" before a name may differ.
    """
    pattern = ""
    for words, role, *_ in Formatter().parse(" ".join(wording.split())):
        pattern += re.escape(words.replace("’", "'"))
        if role:
            pattern = re.sub(r"(?i)\b(node|vertex)\\ $", r"(?:\1 )?", pattern)
            pattern += f"(?P={role})" if f"(?P<{role}>" in pattern else f"(?P<{role}>.+?)"
    pattern = re.sub(r"\\[?.]$", "", pattern)
    found = re.fullmatch(f"{pattern}[ ?.]*", text, re.IGNORECASE)
    return found.groupdict() if found else None


def _candidates(known: Problems, task: str | None) -> list[_Candidate]:
    """Return the phrasings to try, in order: those of `task`, or of every task."""
    every = [_Candidate(name, known[name], way) for name in PHRASINGS for way in PHRASINGS[name]]
    every.sort(key=lambda candidate: candidate.phrasing.rank)
    return [c for c in (*every, _Candidate(FREE, OWN, NEIGHBOURHOOD)) if task in (None, c.task)]


def _radius(masked: str) -> int:
    """Return how many hops a question about a neighbourhood needs.

    Finding who shares a neighbour with a node takes twice as many.
    """
    stated = re.search(r"\b([1-3]|one|two|three) (?:hop|step)", masked)
    shares = masked.count("@") == 1 and re.search(r"\b(?:common|mutual|share[ds]?)\b", masked)
    radius = int(_RADII.get(stated[1], stated[1])) if stated else 1
    return 2 * radius if shares else radius


def _check(text: str, task: str | None, known: Problems) -> None:
    if task is not None and task not in known:
        raise UserError(unknown("--task", task, known))
    if not text and task in (None, FREE):
        raise UserError('The question is empty. Ask one, such as "Is there a cycle?".')
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise UserError(
            f"The question has {len(text):,} characters, and the limit is "
            f"{MAX_QUESTION_CHARACTERS:,}. Shorten it."
        )


def _read(
    text: str,
    index: NameIndex,
    columns: Collection[str],
    candidates: Sequence[_Candidate],
    task: str | None,
    given: int,
) -> tuple[list[NameSpan], _Candidate | None]:
    """Return the names in the text, and the phrasing that the rest of it fits, if any."""
    found = find_mentions(text, index)
    gaps = sorted(set(find_gaps(text, found)))
    for mentions in _readings(found, gaps):
        masked = _masked(text, mentions)
        for candidate in candidates:
            enough = any(n - given <= len(mentions) <= n for n in candidate.phrasing.nodes)
            if enough and _fits(candidate, masked, columns):
                return mentions, candidate
    for candidate in candidates if not found else ():  # "What is the shortest path?" names no node.
        if candidate.phrasing.needs_nodes and _fits(candidate, _masked(text, found), columns):
            return found, candidate
    typos = [gap for gap in gaps[:6] if index.is_a_typo(gap.text)]
    if task == FREE:  # The user's way to have a word taken as it stands.
        return [mention for mention in found if mention.node is not None], None
    return sorted([*found, *typos]), None


def _readings(found: list[NameSpan], gaps: list[NameSpan]) -> Iterator[list[NameSpan]]:
    """Yield the sets of names that the text may hold, the likeliest first.

    After those found come the same without some ordinary words, and then with unknown names.
    """
    doubtful = [m for m in found if m.doubtful and (m.text.islower() or m.text == "I")][:6]
    yield found
    for count in (1, 2):
        for dropped in combinations(doubtful, count):
            yield [mention for mention in found if mention not in dropped]
    for count in (1, 2):
        for added in combinations(gaps[:6], count):
            yield sorted([*found, *added])


def _masked(text: str, mentions: Sequence[NameSpan]) -> str:
    """Return the text as patterns see it: lower-case words, no asides, and `@` for each name."""
    text = without(text.replace("@", "#"), mentions)
    text = re.sub(r"->|→", " to ", text.casefold()).replace("what's", "what is")
    words = " ".join(re.findall(r"\w+|[^\w\s?.,!;:'\"()“”-]", text))
    words = " ".join(ASIDES.sub("", words).split())
    for pattern, plainly in TRAVELLERS.items():
        found = re.search(pattern, words)
        if found and found["noun"] not in VOCABULARY:
            words = f"{words[: found.end('lead')]} {plainly}{words[found.end() :]}"
    return words


def _fits(candidate: _Candidate, masked: str, columns: Collection[str]) -> bool:
    """Tell whether a masked text has the phrasing's cue, and nothing that changes its sense."""
    _, problem, phrasing = candidate
    if phrasing.yes_or_no not in (None, bool(ASKS_YES_OR_NO.search(masked))):
        return False
    cues = re.finditer(phrasing.cue, masked)
    if all(_strange_words(candidate, cue, columns) for cue in cues):
        return False
    if "source" in problem.optional and "@" in masked:
        return _roles(masked) == ["source"]
    two_ended = len(problem.roles) == 2 and masked.count("@") == 2
    a_third = re.search(r"\ba (?:node|vertex)\b(?! @)", masked)
    return not two_ended or (not a_third and _order(masked) is not None)


def _strange_words(candidate: _Candidate, cue: re.Match[str], columns: Collection[str]) -> set[str]:
    """Return the words around the cue that may change what is asked."""
    masked, phrasing = cue.string, candidate.phrasing
    rest = f"{masked[: cue.start()]} {cue.groupdict().get('keep') or ''} {masked[cue.end() :]}"
    if candidate.problem.weighted and not phrasing.hops:
        measure = "|".join([*map(re.escape, columns), "weights?"])
        rest = re.sub(
            rf"\b(?:by|in|using|in terms of)(?: the| total| edge)* (?:{measure})\b", "", rest
        )
    strange = set(rest.split()) - COMMON - phrasing.words
    if phrasing.any_plural:
        strange -= set(re.findall(r"\b[a-z]+s\b(?! of )", rest)) - TELLING
    return strange


def _roles(masked: str) -> list[str | None]:
    """Return "source", "target" or None for each node, by the words around it."""
    return [
        next(
            (
                role
                for role, (before, after) in _MARKS.items()
                if before.search(f" {masked[:at]}") or after.match(masked[at + 1 :])
            ),
            None,
        )
        for at, character in enumerate(masked)
        if character == "@"
    ]


def _order(masked: str) -> tuple[str, str] | None:
    """Return the roles of two nodes, or None if they are not two ends, as in "to A and B"."""
    if re.search(r"@ (?:is |lies? )?on (?!\w+ (?:graph|map|network))", masked):
        return None
    first, second = _roles(masked)
    if first and (first == second or (not second and re.search("@ and (the |node )?@", masked))):
        return None
    return ("target", "source") if first == "target" or second == "source" else ("source", "target")


def _with_nodes(intent: Intent, masked: str, given: dict[str, str], index: NameIndex) -> Intent:
    """Give each of the task's roles its node, or raise UserError for a name that is missing."""
    roles = intent.problem.roles
    for role in given.keys() - set(roles):
        kind = "a free question" if intent.task == FREE else f"the task {intent.task}"
        raise UserError(f"--{role} does not apply to {kind}. Drop it, or choose with --task.")
    if intent.task == FREE:
        try:
            found = tuple(replace(m, node=index.node(m.text)) for m in intent.mentions)
        except UserError as error:
            raise UserError(f"{error}\nIf it is not meant as one, pass --task free.") from None
        return replace(intent, mentions=found)

    nodes = {role: index.node(name) for role, name in given.items()}
    open_roles = [role for role in roles if role not in given]
    mentions = intent.mentions
    if len(mentions) == len(roles) == 2:
        named = dict(zip(_order(masked) or roles, mentions, strict=True))
    elif len(mentions) == len(open_roles):
        named = dict(zip(open_roles, mentions, strict=True))
    else:
        named = {}
    nodes |= {role: index.node(named[role].text) for role in open_roles if role in named}
    missing = [role for role in roles if role not in nodes]
    if missing and (mentions or set(missing) - set(intent.problem.optional)):
        flags = " and ".join(f"--{role} NAME" for role in missing)
        raise UserError(
            f"The task {intent.task} needs a {' and a '.join(missing)}, and the question does not "
            f"settle which.\nPass {flags}."
        )
    ordered = intent.ordered if len(roles) == 1 else bool(given) or any(_roles(masked))
    return replace(intent, source=nodes.get("source"), target=nodes.get("target"), ordered=ordered)
