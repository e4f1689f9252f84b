"""The names that a reply gives as its answer, as against those that it passes on the way.

The choice rests on the question's words and on the graph, so the same reply is read the same
whatever the known answer is.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from json import loads
from typing import NamedTuple

from dynamictrf.grading.clauses import ABSTAINS, NEGATION
from dynamictrf.grading.context import Context, alike
from dynamictrf.grading.masking import KINDS, NAME, is_ordinary, mentions
from dynamictrf.grading.parsers.base import Parser
from dynamictrf.grading.statements import is_an_object_already, is_plain, states, stops_short
from dynamictrf.grading.vocabulary import normal
from dynamictrf.graph.names import STOP_WORDS, words
from dynamictrf.graph.search import stems
from dynamictrf.values import parse_amount, parse_date

_OR = r"(?:or|and/or|oder|ou|o|или|或者?|または|또는)"
_AND = r"(?:[,;/|、،\n]|(?:and|plus|as well as|und|et|y|e|и|和|と)(?: also)?|&)"
_THEN = r"(?:-?>|(?:and )?(?:then|finally|followed by))"
_ARTICLE = r"(?:(?:the|an?|node) )?"
_WORDS = r"[^\W_ǂ]++(?:[ '-][^\W_ǂ]++){0,5}?"
_RIVALS = re.compile(rf"\b{_OR}\b|或|または")
_BULLET = re.compile(r"^[ \t]*+(?:\d{1,4}[.)]|[-+*•])[ \t]++(?=\S)", re.MULTILINE)
_REMARK = re.compile(rf"(?m)^(\W*{NAME})[*_`]*+(?:: | [-–—] | \()[^\n]*$")
_ITEM = re.compile(r"(?m)^[*_`]*+(ǂ\d+ǂ)\W*?$")
_QUOTED = re.compile(r"\s*+([*_`\"'“«]*+)(.+?)[*_`\"'”»]*\.?\s*", re.DOTALL)
_NOTHING = re.compile(r"\W*+(?:none|nobody|no one|nothing|∅|there (?:are|is) none)\W*+")
_DENIES_A_NAME = re.compile(rf"(?:\bnot|n't|\bnever|\bnor|neither)(?: be)? {_ARTICLE}{NAME}")
_TAKEN_BACK = re.compile(r"(?i)\b(?:it|answer)(?: is not| isn't|'s not) ǂ(\d+)ǂ")
_STARTS_A_CLAIM = rf"{_ARTICLE}{NAME} (?!(?:and|or|then)\b)[a-z]"
_IS_THE_COMPLEMENT = re.compile(rf"(?:\b(?:is|are|was|were|be)(?: also| again)?|:) {_ARTICLE}$")
_ALONE = re.compile(rf"\W*+(?:(?:a|it is|it's|and|the|so|yes)\W++)*+{_ARTICLE}")
_OWNED_NOUN = re.compile(r" ?'s (\w+)")
_NOUN_OF = re.compile(rf"(?:(\w+) of|via|through|than) {_ARTICLE}$")
_LIES_IN = re.compile(
    r"\b(?:in|country|state|region|county|province|continent|part of|capital|contains)\b"
)
_ASKS_FOR_A_PLACE = re.compile(r"(?i)\b(?:where|city|town|village|place|birthplace|capital)\b")
_ASKS_FOR_A_REGION = re.compile(r"(?i)\b(?:wh\w+|the) (?:country|state|region|county|province)\b")
_ASKS_WHEN = re.compile(r"(?i)^\W*+when\b|\b(?:what|which) (?:date|day|year|time)\b")
_ASKS_TO_CHOOSE = re.compile(r"[,:] [^,]+ or [^,]+$")
_OFFERS = re.compile(r"\b(?:candidates?|options?|possib\w++|could|one of|either)\b")
_KIND_ASKED = re.compile(r"(?i)\b(?:which|what) \w++(?! (?:is|are|was|were|do|does|did)\b)")
_MOST_UNKNOWN = 20  # items in a row that the graph lacks
_SHORT = 5  # words, as in "Based on the graph, Payments"
_NEAR = 300  # characters on either side of a list


class Either(list[str]):
    """Names that a reply joins by "or"."""


class _Listed(NamedTuple):
    """Names that stand together in a clause, and the clause's text on either side."""

    names: list[str]
    rivals: bool
    before: str
    after: str


_Clause = tuple[str, list[_Listed]]


def _is_the_complement(listed: _Listed) -> bool:
    """Say whether the clause ends with "is" and these names."""
    return bool(_IS_THE_COMPLEMENT.search(listed.before)) and not words(listed.after)


class NamesParser(Parser):
    """It keeps the names behind its placeholders, so each reply needs a new one."""

    spread_out = True

    def __init__(self, context: Context, *, ordered: bool) -> None:
        self._context, self._ordered = context, ordered
        self._names: list[str] = []
        self._taken_back: set[str] = set()
        self._items: set[str] = set()  # the placeholders that make up the reply's bulleted lists
        then = f"|{_THEN}" if ordered else ""
        self._separator = rf"(?: ?(?:{_AND}|{_OR}{then})){{1,2}} ?{_ARTICLE}"

    def bare(self, text: str) -> list[list[str]]:
        if text in self._context.vocabulary:
            return [[text]]
        items = re.split("[,;] ", text)
        is_a_list = len(items) > 1 and all(item in self._context.vocabulary for item in items)
        if is_a_list and not self._is_a_region(*items[:2]):
            return [self._distinct(items)]
        if text.startswith("["):
            with suppress(ValueError, RecursionError):
                items = loads(text, parse_int=str, parse_float=str)
                if len(items) != 1 and all(isinstance(item, str) for item in items):
                    return [self._distinct([self._whole(item) or item for item in items])]
        name = self._whole(text) if len(text) < 1000 else None
        return [[name]] if name else []

    def _whole(self, text: str) -> str | None:
        """Return the name or the value that the whole text is."""
        text = normal(text)
        inner = quoted[2] if (quoted := _QUOTED.fullmatch(text)) else text
        for spelling in (text, text.removesuffix("."), text.strip("`\"'*"), inner):
            if spelling in self._context.vocabulary.names:
                return self._context.vocabulary.names[spelling]
        if ABSTAINS.search(inner.lower()) or re.search(rf"\?|\b{_OR}\b|\(", inner):
            return None
        if len(names := self._context.vocabulary.called(inner)) == 1:
            return names[0]
        return inner if names or parse_date(inner) or parse_amount(inner) else None

    def prepare(self, text: str) -> str:
        text, bullets = _BULLET.subn("", normal(text).replace("ǂ", ""))
        pieces, done = [], 0
        for mention in mentions(text, self._context, ordered=self._ordered):
            pieces += [text[done : mention.start], self._placeholder(mention.name)]
            done = mention.end
        text = "".join([*pieces, text[done:]])
        if bullets:
            text = re.sub(
                rf"(?m)^(?P<item>{_WORDS})$", self._unknown_item, _REMARK.sub(r"\1", text)
            )
            self._items = set(_ITEM.findall(text))
        self._taken_back = {self._names[int(number)] for number in _TAKEN_BACK.findall(text)}
        text = re.sub(rf"({NAME})[*_`]*+,? (?:which|who) (?=\w)", r"\1, as \1 ", text)
        return re.sub(rf"['‘«「\[]({NAME})['»」\]]", r"\1", text).replace(" & ", " and ")

    def _placeholder(self, name: str) -> str:
        self._names.append(name)
        return f"ǂ{len(self._names) - 1}ǂ"

    def tidy(self, sentence: str) -> str:
        """Break "A calls B and C owns A" into clauses, so that B and C make no list."""
        sentence = sentence.rpartition("? ")[2]  # after the question, if the reply repeats it
        return re.sub(
            rf"({NAME} (?!and |or )[a-z][^ǂ]{{0,60}}{NAME}|\b(?:for|of|in|from) {NAME})"
            rf"(?:,? and|[,;]) (?={_STARTS_A_CLAIM})",
            r"\1, as ",
            sentence,
        )

    def read(self, clauses: Sequence[str], *, marked: bool) -> list[list[str]]:
        """Read names that stand alone, or else the question restated, or else every clause."""
        if len(clauses) == 1 and _NOTHING.fullmatch(clauses[0]):
            return [[]]
        items = self._items.intersection(re.findall(NAME, " ".join(clauses)))
        if not marked and items and items != self._items:  # Part of a list is no answer.
            return []
        # Where the question asks which node does not do a thing, so may its answer.
        denial = _DENIES_A_NAME if NEGATION.search(self._context.text.lower()) else NEGATION
        said = [c.removeprefix("as ") for c in clauses if not denial.search(c)]
        said = [clause for clause in said if not ABSTAINS.search(clause)]
        may_be_bare = marked or len(clauses) == 1
        lists = [(c, found) for c in said if (found := self.in_clause(c, marked=may_be_bare))]
        alone = [found for _, found in lists if self._is_alone(found)]
        if alone and (alone[0] is lists[0][1] or alone[-1] is lists[-1][1]):
            return self._answer([listed for found in alone for listed in found])
        for group in ([(c, found) for c, found in lists if self._restates(c, found)], lists):
            if chosen := self._chosen([found for _, found in group]):
                is_stated = marked or self._is_stated(chosen, group, lists)
                # Facts about other nodes, one after another, do not make a list.
                astray = [n for n in chosen if not self._names_a_subject(n.before + n.after)]
                return self._answer(chosen, doubt=len(astray) > 1) if is_stated else []
        return []

    def _answer(self, chosen: Sequence[_Listed], *, doubt: bool = False) -> list[list[str]]:
        names = self._distinct([name for listed in chosen for name in listed.names])
        if self._taken_back.intersection(names):
            return []
        doubt |= any(n.rivals or _OFFERS.search(n.before) for n in chosen)
        return [Either(names) if doubt and len(names) > 1 else names]

    def in_clause(self, clause: str, *, marked: bool) -> list[_Listed]:
        """Return the clause's lists of names, with any item that the graph lacks."""
        ends = rf"(?=\W*$|{self._separator}{NAME}|[,;\n]| and | or )"
        if marked:
            clause = re.sub(rf"^\W*+(?P<item>{_WORDS}){ends}", self._unknown_item, clause)
        for _ in range(_MOST_UNKNOWN if "ǂ" in clause else 0):
            after_a_name = rf"(?<=\dǂ)(?: ?(?:[,;\n]|and\b|or\b)){{1,2}} ?(?P<item>{_WORDS}){ends}"
            clause, before = re.sub(after_a_name, self._unknown_item, clause), clause
            if clause == before:
                break
        return [
            self._listed(
                found[0],
                clause[max(0, found.start() - _NEAR) : found.start()],
                clause[found.end() : found.end() + _NEAR],
            )
            for found in re.finditer(rf"{NAME}(?:(?:{self._separator}| in ){NAME})*+", clause)
        ]

    def _unknown_item(self, found: re.Match[str]) -> str:
        """Give an item of a list a placeholder, if it looks like a name that the graph lacks."""
        said = re.sub(f"^{_ARTICLE}", "", found["item"])
        kind, _, number = said.partition(" ")
        is_numbered = number.isdigit() and kind not in STOP_WORDS  # as "Team 77" is
        grammar = [is_ordinary(word, self._context) for word in said.split() if word != "of"]
        is_a_relation = self._context.relation_stems.intersection(stems(words(said)))
        if (any(grammar) and not is_numbered) or is_a_relation or re.match(r"\w+(?:ed|ing) ", said):
            return found[0]
        return found[0].removesuffix(found["item"]) + self._placeholder(said)

    def _listed(self, text: str, before: str, after: str) -> _Listed:
        """Turn a run of placeholders into names. An address stands for one of its parts."""
        names = [self._names[int(number)] for number in re.findall(r"\d+", text)]
        is_address = re.fullmatch(rf"{NAME}(?:(?:,| in) {NAME}){{1,2}}", text)
        if is_address and not self._ordered and self._is_a_region(*names[:2]):
            names = names[-1:] if _ASKS_FOR_A_REGION.search(self._context.text) else names[:1]
        elif " in " in text and not self._ordered:
            names = [name for name in names if name not in self._context.subjects][:1] or names
        return _Listed(names, bool(_RIVALS.search(text)), before, after)

    def _is_a_region(self, place: str, region: str) -> bool:
        """Say whether the second name only says where the first is, as in "Lyon, France"."""
        context = self._context
        if region not in context.vocabulary:
            return bool(_ASKS_FOR_A_PLACE.search(context.text)) and place not in context.subjects
        links = (r for u, r, v in context.triples if {u, v} == {place, region})
        if place in context.subjects or not any(map(_LIES_IN.search, links)):
            return False
        # Where the question's node has an edge to the region too, both may be answers.
        asks_for_a_place = _ASKS_FOR_A_PLACE.search(context.text)
        return bool(asks_for_a_place) or context.subjects.isdisjoint(context.neighbours(region))

    def _is_stated(
        self, chosen: Sequence[_Listed], read: Sequence[_Clause], every: Sequence[_Clause]
    ) -> bool:
        """Say whether plain clauses give the chosen names, and no stray name follows them."""
        context = self._context
        names = {name for listed in chosen for name in listed.names}
        stated, last = set[str](), 0
        for place, (clause, found) in enumerate(every):
            given = {tuple(listed.names) for listed in found if listed in chosen}
            named = {name for listed in found for name in listed.names}
            if len(given) == 1 and states(
                clause, named & names, named - names, context, len(every) == 1
            ):
                stated.update(*given)
                last = place
        expected = names.union(context.subjects, *map(context.neighbours, names))
        later = {name for _, found in every[last + 1 :] for n in found for name in n.names}
        if stated != names or any(name in context.vocabulary for name in later - expected):
            return False
        if any(is_an_object_already(listed.before, context) for listed in chosen):
            return False
        clauses = [clause for clause, _ in read]
        if read is every and not all(is_plain(clause, context) for clause in clauses):
            return False
        text = " ".join(clauses)
        if self._names_a_subject(text):
            return not stops_short(clauses, context)
        return len(text.split()) <= _SHORT or any(map(context.has_word, words(text)))

    def _names_a_subject(self, text: str) -> bool:
        names = (self._names[int(number)] for number in re.findall(r"ǂ(\d+)ǂ", text))
        return not self._context.subjects.isdisjoint(names)

    def _is_alone(self, lists: Sequence[_Listed]) -> bool:
        """Say whether a clause is only a list of names, or a name and its kind."""
        rest = words(lists[0].after)
        is_labelled = len(rest) == 1 and (rest[0] in KINDS or self._context.has_word(rest[0]))
        is_labelled &= not self._context.subjects.issuperset(lists[0].names)
        return (
            len(lists) == 1
            and bool(_ALONE.fullmatch(lists[0].before))
            and (not rest or is_labelled)
        )

    def _restates(self, clause: str, lists: Sequence[_Listed]) -> bool:
        """Say whether the clause names a subject of the question, and has all its other words."""
        subjects = self._context.subjects
        named = {name for listed in lists for name in listed.names}
        if subjects and subjects.isdisjoint(named) and " also " not in clause:
            return False
        ignored = STOP_WORDS.union(*map(words, subjects))
        # In "Which service calls Ledger?", the answer takes the place of "which service".
        texts = _KIND_ASKED.sub("", self._context.text), self._context.text
        short, whole = (
            stems(word for word in words(text) if word not in ignored) for text in texts
        )
        asked = short or whole
        said = stems(words(clause))
        return bool(asked) and all(any(alike(stem, other) for other in said) for stem in asked)

    def _chosen(self, clauses: Sequence[Sequence[_Listed]]) -> list[_Listed]:
        """Drop the question's own nodes, and those on the way from them to another."""
        subjects, known = self._context.subjects, self._context.vocabulary
        lists = [listed for clause in clauses for listed in clause]
        if self._ordered:
            several = [listed for listed in lists if len(listed.names) > 1]
            return several[-1:] or lists
        if len(clauses) and all(map(self._is_alone, clauses)):
            return lists
        if _ASKS_TO_CHOOSE.search(self._context.text):
            choices = [n for n in lists if len(n.names) == 1 and n.names[0] in subjects]
            chosen = [n for n in choices if _is_the_complement(n)]
            # "The older is Risk", or else "Risk is older than Search".
            return chosen[-1:] or [
                n for n in choices if re.match(r" (?:is|was|has|\w+s)\b", n.after)
            ]
        if _ASKS_WHEN.search(self._context.text):
            lists = [n for n in lists if re.search(r"\d", n.names[0])] or lists
        modifiers = {
            n.names[0] for n in lists if _NOUN_OF.search(n.before) or _OWNED_NOUN.match(n.after)
        }
        others = [
            n for n in lists if not subjects.issuperset(n.names) and not self._only_modifies(n)
        ]
        heads = [listed for listed in others if not modifiers.issuperset(listed.names)]
        last = lists[-1] if lists else None
        if last and _is_the_complement(last) and not any(n in heads for n in clauses[-1]):
            return [last]  # A node of the question, as in "... and his mother is Anna".
        others = heads or others
        # A name that the graph lacks counts beside the question's words, or if there is no other.
        unknown = [listed for listed in others if not any(name in known for name in listed.names)]
        asked = [
            n
            for n in unknown
            if "ǂ" not in n.before and any(map(self._context.has_word, words(n.before)))
        ]
        others = asked[-1:] or [listed for listed in others if listed not in unknown] or others
        passed = self._passed({name for listed in others for name in listed.names})
        return [listed for listed in others if not passed.issuperset(listed.names)] or others

    def _only_modifies(self, listed: _Listed) -> bool:
        """Say whether the name only identifies something else, as in "Ida's brother"."""
        found = _OWNED_NOUN.match(listed.after) or _NOUN_OF.search(listed.before)
        if not found or not found[1] or self._context.has_word(found[1]):
            return False
        if found.re is _OWNED_NOUN:
            return found[1] not in STOP_WORDS
        if is_ordinary(found[1], self._context):
            return False
        # But "Ida is the author of The Kiln" does name the book.
        return not re.search(
            rf"(?<!of ){NAME} (?:is|was|are|were)(?: (?!by )\w+){{1,3}} of ", listed.before
        )

    def _passed(self, named: set[str]) -> set[str]:
        """Return the named nodes from which an edge leads away from the question to another."""
        passed: set[str] = set()
        layer, nearer = set(self._context.subjects), set[str]()
        while layer and len(named) > 1:
            nearer |= layer
            onward = {node: self._context.neighbours(node) & named - nearer for node in layer}
            passed.update(node for node in layer if onward[node])
            layer = set[str]().union(*onward.values())
        return passed

    def _distinct(self, names: list[str]) -> list[str]:
        return names if self._ordered else list(dict.fromkeys(names))
