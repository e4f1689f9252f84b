"""Questions about what depends on what, which the arrows of some files can settle."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from dynamictrf.asking.intent import MAX_QUESTION_CHARACTERS, Intent
from dynamictrf.asking.mentions import VOCABULARY, NameIndex, NameSpan, without
from dynamictrf.asking.sources import GraphSource
from dynamictrf.asking.tasks import FREE
from dynamictrf.problems import OWN, PROBLEMS
from dynamictrf.readers.graphs import SimpleGraph
from dynamictrf.readers.graphs.arrows import COMES_BEFORE, DEPENDS_ON, TURNED
from dynamictrf.readers.text import quoted

_FROM_THE_DEPENDENT = (DEPENDS_ON, TURNED[COMES_BEFORE])

_DIRECT, _INDIRECT = r"(?:direct|immediate)", r"(?:indirect|transitive|recursive)"
_EITHER = (
    rf"(?:(?:either |whether )?{_DIRECT}(?:ly)? or (?:not|otherwise|{_INDIRECT}(?:ly)?)"
    rf"|{_INDIRECT}(?:ly)? or {_DIRECT}(?:ly)?|(?:even|if only|at least) {_INDIRECT}ly"
    r"|in any way|at all|ultimately|eventually|somehow)"
)
_HOW = rf"(?:,? \(?(?:{_EITHER}|(?:{_DIRECT}|{_INDIRECT})ly|really|actually)\)?,?){{0,2}}"
_KIND = rf"(?:(?:{_EITHER}|{_DIRECT}|{_INDIRECT}) )?"
_NEEDS = rf"(?:(?:depends?|rely|relies){_HOW} (?:up)?on|needs?|requires?)"
_NEEDED = rf"(?:needed|required|(?:depended|relied) (?:up)?on){_HOW} (?:by|for)"
_ONE, _MANY = r"(?:dependency|prerequisite|requirement)", r"(?:dependencies|prerequisites|deps)"
_WHETHER = r"(?:(?:check|tell me|do you know) (?:if|whether)|is it true that)"
_LIST = r"(?:what are|list|name|show(?: me)?|give(?: me)?)"
_WHICH = r"(?:what|who|(?:what|which) (?P<noun>\w+))"
# `a` is what may depend on `b`. Any other word makes it a free question.
_A, _B = (rf"(?:the )?(?P<{slot}>.{{1,200}}?)" for slot in "ab")
_WORDINGS = (
    rf"(?:does|do) {_A}{_HOW} {_NEEDS} {_B}",
    rf"(?:does|do) {_A} have an? {_KIND}dependency on {_B}",
    rf"(?:does|do) {_A} have {_B} as an? {_KIND}{_ONE}",
    rf"(?:is|are) {_A}{_HOW} (?:dependent|reliant){_HOW} (?:up)?on {_B}",
    rf"is {_A} an? {_KIND}dependent of {_B}",
    rf"is there (?:an?|any) {_KIND}dependency (?:from|of) {_A} (?:to|on) {_B}",
    rf"is {_B} an? {_KIND}{_ONE} (?:of|for) {_A}",
    rf"(?:is|are) {_B} (?:one of|among|in) {_A}'s? {_KIND}{_MANY}",
    rf"(?:is|are) {_B} (?:one of|among|in) the {_KIND}{_MANY} of {_A}",
    rf"(?:is|are) {_B}{_HOW} {_NEEDED} {_A}",
    rf"{_WHETHER} {_B} is an? {_KIND}{_ONE} (?:of|for) {_A}",
    rf"{_WHICH} (?:does|do) {_A}{_HOW} {_NEEDS}",
    rf"on what does {_A}{_HOW} (?:depend|rely)",
    rf"{_WHICH} (?:is|are){_HOW} {_NEEDED} {_A}",
    rf"{_LIST} (?:the )?{_KIND}{_MANY} (?:of|for) {_A}",
    rf"{_LIST} {_A}'s? {_KIND}{_MANY}",
    rf"{_WHICH}{_HOW} {_NEEDS} {_B}",
    rf"{_LIST} (?:the )?{_KIND}dependents of {_B}",
    rf"(?:{_WHETHER} )?{_A}{_HOW} {_NEEDS} {_B}",
)
_CUE = re.compile(r"depend|\bdeps\b|\brel[yi]|need|requi", re.IGNORECASE)
_KIND_OF_NODE = re.compile(r"(?i)^(?:node|service|package|module) | (?:service|package|module)$")
_QUOTES = "\"'“”‘’`"


@dataclass(frozen=True)
class Dependency:
    """Whether one node depends on another or, with only one of them, which nodes fill the gap."""

    text: str
    dependent: NameSpan | None
    needed: NameSpan | None
    depth: str | None  # "direct", "indirect" or "either", where the question says
    of_a_kind: bool  # "Which databases ..." may not mean every node.


def read_dependency(
    text: str, index: NameIndex, source: GraphSource
) -> tuple[Intent | None, list[str]]:
    """Return the intent of a question about dependencies, or else None, and any notes."""
    if not (asked := _find(text, index, source.listing.header)):
        return None, []
    if source.as_written.arrow:
        return _as_problem(asked, source.as_written, index), []
    return None, [
        'Nothing says that this graph\'s arrows mean "depends on", so the answer is not '
        "checked. A file says so with columns such as `service,depends on`."
    ]


def _find(text: str, index: NameIndex, headings: Iterable[str]) -> Dependency | None:
    """Match the whole text against each wording in turn."""
    if len(text) > MAX_QUESTION_CHARACTERS or not _CUE.search(text):
        return None
    for wording in _WORDINGS:
        whole = rf"(?:please )?{wording}{_HOW}(?:,? (?:or not|yes or no))?(?:,? please)?[ ?.!]*"
        if not (found := re.fullmatch(whole, text, re.IGNORECASE)):
            continue
        slots = {slot: _mention(found, slot, index) for slot in "ab" if slot in found.re.groupindex}
        if not (named := sorted(filter(None, slots.values()))) or len(named) < len(slots):
            continue
        rest = without(text, named)
        noun = (found.groupdict().get("noun") or "node").casefold().removesuffix("s")
        general = {"node", "thing", *(heading.casefold().removesuffix("s") for heading in headings)}
        of_a_kind = noun not in general and not re.fullmatch(f"(?:{_DIRECT}|{_INDIRECT})ly", noun)
        return Dependency(text, slots.get("a"), slots.get("b"), _depth(rest), of_a_kind)
    return None


def _mention(found: re.Match[str], slot: str, index: NameIndex) -> NameSpan | None:
    """Return the name that fills a slot, if it is one. Its node is None if it is mistyped."""
    start, end = found.span(slot)
    unquoted = found[slot].strip(_QUOTES)
    bare = _KIND_OF_NODE.sub("", found[slot]).strip(_QUOTES)
    for name in (found[slot], unquoted, bare):
        if (node := index.get(name)) is not None:
            return NameSpan(start, end, name, node)
    if " " not in bare and bare.casefold() not in VOCABULARY and index.is_a_typo(bare):
        return NameSpan(start, end, bare, None)
    return None


def _depth(words: str) -> str | None:
    """Return "direct", "indirect" or "either", if the words say. "Indirect" wins a conflict."""
    rest, either = re.subn(rf"(?i)\b{_EITHER}\b", "", words)
    depths = {"indirect": _INDIRECT, "direct": _DIRECT}
    said = (depth for depth, cue in depths.items() if re.search(rf"(?i)\b{cue}", rest))
    return next(said, "either" if either else None)


def _as_problem(asked: Dependency, graph: SimpleGraph, index: NameIndex) -> Intent:
    """Return the problem that answers the question on these arrows, or else a free question."""
    a, b = (m and replace(m, node=index.node(m.text)) for m in (asked.dependent, asked.needed))
    free = Intent(FREE, OWN, asked.text, tuple(sorted(filter(None, (a, b)))))
    forward = graph.arrow in _FROM_THE_DEPENDENT
    if a and b:
        source, target = (a.node, b.node) if forward else (b.node, a.node)
        if source == target:
            return free
        if asked.depth == "indirect" and (source, target) in graph.edges:
            doubt = (
                f"{quoted(a.text)} depends on {quoted(b.text)} directly, which may or may not "
                'count here. For a checked answer, ask "directly or not".'
            )
            return replace(free, doubt=doubt)
        task = "edge_existence" if asked.depth == "direct" else "connectivity"
        how = " directly" if asked.depth == "direct" else ", directly or not"
        names = [graph.names[index.node(mention.text)] for mention in (a, b)]
        gloss = f"whether {names[0]} depends on {names[1]}{how}"
        return replace(_known(free, task, gloss), source=source, target=target)

    node = index.node(free.mentions[0].text)
    turned = forward != bool(a)
    edges = [(v, u) for u, v in graph.edges] if turned else graph.edges
    direct = {v for u, v in edges if u == node}
    no_deeper = all(v in direct for u, v in edges if u in direct)
    if asked.of_a_kind:
        return free
    if asked.depth == "direct" or (no_deeper and asked.depth != "indirect"):
        name = graph.names[node]
        gloss = f"what {name} directly depends on" if a else f"what directly depends on {name}"
        return replace(_known(free, "neighbors", gloss), source=node, turned=turned)
    doubt = 'Such a list is checked only for direct dependencies. For that, add "directly".'
    return replace(free, doubt=doubt)


def _known(free: Intent, task: str, gloss: str) -> Intent:
    return replace(free, task=task, problem=PROBLEMS[task], gloss=gloss)
