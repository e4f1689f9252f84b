"""The names that a reply gives as its answer, as against those that it passes on the way."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import dropwhile, pairwise
from json import loads

from dynamictrf.grading.choosing import ARTICLE, ASKS_TO_CHOOSE, Listed, choose, is_alone
from dynamictrf.grading.clauses import ABSTAINS, NEGATION
from dynamictrf.grading.context import Context, alike
from dynamictrf.grading.masking import NAME, is_ordinary, mentions
from dynamictrf.grading.parsers.base import Parser
from dynamictrf.grading.statements import (
    is_an_object_already,
    is_only_a_part,
    is_plain,
    new_words,
    states,
    stops_short,
)
from dynamictrf.grading.vocabulary import normal
from dynamictrf.graph.names import STOP_WORDS, words
from dynamictrf.graph.search import stems
from dynamictrf.values import parse_amount, parse_date

_OR = r"(?:or|and/or|oder|ou|o|или|或者?|または|또는)"
_AND = r"(?:[,;/|、،\n]|(?:and|plus|as well as|und|et|y|e|и|和|と)(?: also)?|&)"
_THEN = r"(?:-?>|(?:and )?(?:then|finally|followed by))"
_GOES_ON = r"(?: ?(?:[,;\n]|(?:and|or|plus|as well as)\b)){1,2} ?"
_WORDS = r"[^\W_ǂ]++(?:[ '-][^\W_ǂ]++){0,5}?"
_RIVALS = re.compile(rf"\b{_OR}\b|或|または")
_BULLET = re.compile(r"^[ \t]*+(?:\d{1,4}[.)]|[A-Ea-e]\)|[-+*•])[ \t]++(?=\S)", re.MULTILINE)
_REMARK = re.compile(rf"(?m)^(\W*{NAME})[*_`]*+(?:: | [-–—] | \()[^\n]*$")
_ITEM = re.compile(r"(?m)^[*_`]*+(ǂ\d+ǂ)\W*?$")
_QUOTED = re.compile(r"\s*+([*_`\"'“«]*+)(.+?)[*_`\"'”»]*\.?\s*", re.DOTALL)
_NOTHING = re.compile(r"\W*+(?:none|nobody|no one|nothing|∅|there (?:are|is) none)\W*+")
_DENIES_A_NAME = re.compile(rf"(?:\bnot|n't|\bnever|\bnor|neither)(?: be)? {ARTICLE}{NAME}")
_TAKEN_BACK = re.compile(r"(?i)\b(?:it|answer)(?: is not| isn't|'s not) ǂ(\d+)ǂ")
_STARTS_A_CLAIM = rf"{ARTICLE}{NAME} (?!(?:and|or|then)\b)[a-z]"
_LIES_IN = re.compile(
    r"\b(?:in|country|state|region|county|province|continent|part of|capital|contains)\b"
)
_ASKS_FOR_A_PLACE = re.compile(r"(?i)\b(?:where|city|town|village|place|birthplace|capital)\b")
_ASKS_FOR_A_REGION = re.compile(r"(?i)\b(?:wh\w+|the) (?:country|state|region|county|province)\b")
_OFFERS = re.compile(r"\b(?:candidates?|options?|possib\w++|could|one of|either)\b")
_KIND_ASKED = re.compile(r"(?i)\b(?:which|what) \w++")
_MOST_UNKNOWN = 20  # items in a row that the graph lacks
_SHORT = 5  # words, as in "Based on the graph, Payments"
_NEAR = 300  # characters on either side of a list


class Either(list[str]):
    """Names that a reply joins by "or"."""


class Unsure(list[str]):
    """Words outside tags that may be no names: the graph lacks them, and nothing marks them."""


_Clause = tuple[str, list[Listed]]


class NamesParser(Parser):
    """It keeps the names behind its placeholders, so each reply needs a new one."""

    spread_out = True

    def __init__(self, context: Context, *, ordered: bool) -> None:
        self._context, self._ordered = context, ordered
        self._names: list[str] = []
        self._taken_back: set[str] = set()
        self._guessed: set[str] = set()  # what is taken for a name only by its place
        self._items: set[str] = set()  # the placeholders that make up the reply's bulleted lists
        then = f"|{_THEN}" if ordered else ""
        self._separator = rf"(?: ?(?:{_AND}|{_OR}{then})){{1,2}} ?{ARTICLE}"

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
        lines = normal(text).replace("ǂ", "").split("\n")
        text = "\n".join(_BULLET.sub("", line) for line in lines)
        pieces, done = [], 0
        for mention in mentions(text, self._context, ordered=self._ordered):
            pieces += [text[done : mention.start], self._placeholder(mention.name)]
            done = mention.end
        if text.rstrip(".") in self._names and text.rstrip(".").isalpha():
            self._guessed.add(text.rstrip("."))
        text = "".join([*pieces, text[done:]])
        if any(map(_BULLET.match, lines)):
            text = re.sub(
                rf"(?m)^(?P<item>{_WORDS})$", self._unknown_item, _REMARK.sub(r"\1", text)
            )
            self._items = set(_ITEM.findall(text))
            now = zip(lines, text.split("\n"), strict=False)
            kinds = [bool(_ITEM.match(new)) if _BULLET.match(old) else None for old, new in now]
            if any({a, b} == {True, False} for a, b in pairwise(kinds)):
                self._items.add("an item that is no name")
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
        """Read the clauses. Outside tags, none of them may give another answer."""
        answers = self._read(clauses, marked=marked)
        if marked or not answers or not answers[0]:
            return answers
        names = answers[0]
        items = self._items.intersection(re.findall(NAME, " ".join(clauses)))
        if items != self._items and self._named("".join(items)).intersection(names):
            return []  # Part of a list is no answer.
        if all(name in self._guessed and name not in self._context.vocabulary for name in names):
            return [Unsure(names)]
        # Until it names another node, a reply may only be repeating the question.
        said = dropwhile(lambda c: self._named(c) <= self._context.subjects - {*names}, clauses)
        return answers + self.rivals(names, list(said))

    def rivals(self, answer: list[str], clauses: Sequence[str]) -> list[list[str]]:
        """Find a clause that plainly restates the question, with something else as its answer."""
        for clause in clauses:
            found = self.in_clause(clause, marked=False)
            if NEGATION.search(clause) or not self._restates(clause, found):
                continue
            chosen = self._choose([found])
            agrees = any(set(answer).issuperset(listed.names) for listed in chosen)
            other = chosen[0].names if chosen else new_words(clause, self._context)
            if other and not agrees and is_plain(clause, self._context):
                return [other]
        return []

    def _read(self, clauses: Sequence[str], *, marked: bool) -> list[list[str]]:
        """Read names that stand alone, or else the question restated, or else every clause."""
        if len(clauses) == 1 and _NOTHING.fullmatch(clauses[0]):
            return [[]]
        # Where the question asks which node does not do a thing, so may its answer.
        denial = _DENIES_A_NAME if NEGATION.search(self._context.text.lower()) else NEGATION
        said = [c.removeprefix("as ") for c in clauses if not denial.search(c)]
        said = [clause for clause in said if not ABSTAINS.search(clause)]
        may_be_bare = marked or len(clauses) == 1
        lists = [(c, found) for c in said if (found := self.in_clause(c, marked=may_be_bare))]
        alone = [found for _, found in lists if is_alone(found, self._context)]
        if alone and (alone[0] is lists[0][1] or alone[-1] is lists[-1][1]):
            chosen = [listed for found in alone for listed in found]
            return [] if not marked and self._is_a_heading(chosen) else self._answer(chosen)
        for group in ([(c, found) for c, found in lists if self._restates(c, found)], lists):
            if chosen := self._choose([found for _, found in group]):
                is_stated = marked or self._is_stated(chosen, group, lists)
                # Facts about other nodes, one after another, do not make a list.
                astray = [n for n in chosen if not self._names_a_subject(n.before + n.after)]
                return self._answer(chosen, doubt=len(astray) > 1) if is_stated else []
        return []

    def _choose(self, clauses: Sequence[Sequence[Listed]]) -> list[Listed]:
        return choose(clauses, self._context, ordered=self._ordered)

    def _answer(self, chosen: Sequence[Listed], *, doubt: bool = False) -> list[list[str]]:
        names = self._distinct([name for listed in chosen for name in listed.names])
        if self._taken_back.intersection(names):
            return []
        doubt |= any(n.rivals or _OFFERS.search(n.before) for n in chosen)
        return [Either(names) if doubt and len(names) > 1 else names]

    def in_clause(self, clause: str, *, marked: bool) -> list[Listed]:
        """Return the clause's lists of names, with any item that the graph lacks."""
        ends = rf"(?=\W*$|{self._separator}{NAME}|[,;\n]| and | or )"
        if marked:
            clause = re.sub(rf"^\W*+(?P<item>{_WORDS}){ends}", self._unknown_item, clause)
        for _ in range(_MOST_UNKNOWN if "ǂ" in clause else 0):
            after_a_name = rf"(?<=\dǂ){_GOES_ON}(?P<item>{_WORDS}){ends}"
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
        said = re.sub(f"^{ARTICLE}", "", found["item"])
        kind, _, number = said.partition(" ")
        is_numbered = number.isdigit() and kind not in STOP_WORDS  # as "Team 77" is
        grammar = [is_ordinary(word, self._context) for word in said.split() if word != "of"]
        is_a_relation = self._context.relation_stems.intersection(stems(words(said)))
        if (any(grammar) and not is_numbered) or is_a_relation or re.match(r"\w+(?:ed|ing) ", said):
            return found[0]
        if not said.isdigit():
            self._guessed.add(said)
        return found[0].removesuffix(found["item"]) + self._placeholder(said)

    def _listed(self, text: str, before: str, after: str) -> Listed:
        """Turn a run of placeholders into names. An address stands for one of its parts."""
        names = [self._names[int(number)] for number in re.findall(r"\d+", text)]
        is_address = re.fullmatch(rf"{NAME}(?:(?:,| in) {NAME}){{1,2}}", text)
        if is_address and not self._ordered and self._is_a_region(*names[:2]):
            names = names[-1:] if _ASKS_FOR_A_REGION.search(self._context.text) else names[:1]
        elif " in " in text and not self._ordered:
            names = [name for name in names if name not in self._context.subjects][:1] or names
        return Listed(names, bool(_RIVALS.search(text)), before, after)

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
        self, chosen: Sequence[Listed], read: Sequence[_Clause], every: Sequence[_Clause]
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
        if any(is_only_a_part(n.before, n.names[-1], n.after, context) for n in chosen):
            return False
        if read is every and ASKS_TO_CHOOSE.search(context.text):  # It may compare the other way.
            return False
        clauses = [clause for clause, _ in read]
        if read is every and not all(is_plain(clause, context) for clause in clauses):
            return False
        text = " ".join(clauses)
        if self._names_a_subject(text):
            return not stops_short(clauses, context)
        return len(text.split()) <= _SHORT or any(map(context.has_word, words(text)))

    def _names_a_subject(self, text: str) -> bool:
        return not self._context.subjects.isdisjoint(self._named(text))

    def _named(self, text: str) -> set[str]:
        return {self._names[int(number)] for number in re.findall(r"ǂ(\d+)ǂ", text)}

    def _is_a_heading(self, alone: Sequence[Listed]) -> bool:
        """Say whether only the question's own nodes stand alone, and the reply names others."""
        context = self._context
        others = (name for name in self._names if name not in context.subjects)
        return (
            all(context.subjects.issuperset(listed.names) for listed in alone)
            and any(name in context.vocabulary for name in others)
            and not ASKS_TO_CHOOSE.search(context.text)
        )

    def _restates(self, clause: str, lists: Sequence[Listed]) -> bool:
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

    def _distinct(self, names: list[str]) -> list[str]:
        return names if self._ordered else list(dict.fromkeys(names))
