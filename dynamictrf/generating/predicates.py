"""Reading a relation's name as English: `directed_by` as "is directed by", `genre` as a noun.

The grammar is guessed from the name's first and last words. A name that fits no pattern, such as
`P31`, is a noun, which always gives a question that can be understood.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PREPOSITIONS = _word_set(
    "about above after against around as at before behind below between by during for from in "
    "inside into like near of on onto over than through to under via with within"
)
# Verbs that take no object, so that `worked_at` is "worked at" where `based_at` is "is based at".
_INTRANSITIVE = re.compile(
    r"(act|appear|arriv|belong|collaborat|comment|compet|consist|contribut|depend|di|graduat"
    r"|happen|interact|invest|liv|mov|occur|originat|participat|perform|play|refer|repli|report"
    r"|resid|respond|serv|star|studi|study|subscrib|talk|travel|vot|work)(e?s|e|r?ed)?"
)
_IRREGULAR_PAST = _word_set(
    "ate became began bought brought built drew drove flew fought gave got held knew led left "
    "lost made met paid ran read sang saw sent sold spoke taught told took went won wrote"
)
_PLURAL_NOUN = re.compile(
    r"\w+(ors|[^fghtv]ers|ents|ants|ions|ings|ships|ories|ities|ists|ics|ages)|children|people"
    r"|(actor|alias|award|brother|character|countrie|daughter|father|friend|genre|item|keyword"
    r"|kid|label|mother|note|product|role|sale|serie|sister|skill|son|specie|spouse|symptom|tag"
    r"|teacher|type|writer)e?s"
)
_VERBS_LIKE_NOUNS = _word_set(
    "answers documents grants implements manages mentions mirrors monitors orders powers prevents "
    "represents sponsors wants"
)
# The active verb for each passive, where that is not the participle itself as in "directed".
_ACTIVE = dict(
    pair.split(":")
    for pair in _word_set(
        "bought:bought built:built called:calls caused:causes chosen:chose consumed:consumes "
        "contained:contains controlled:controls drawn:drew driven:drives eaten:eats "
        "employed:employs followed:follows given:gave held:holds hosted:hosts known:knows "
        "led:leads made:made maintained:maintains managed:manages needed:needs operated:operates "
        "owned:owns paid:paid read:reads required:requires run:runs seen:saw sent:sent "
        "served:serves sold:sells spoken:speaks sung:sang supervised:supervises supplied:supplies "
        "supported:supports taken:took taught:teaches treated:treats used:uses won:won "
        "written:wrote"
    )
)
# Whoever does what a passive says.
_AGENTS = dict(
    pair.split(":")
    for pair in _word_set(
        "authored:author built:builder composed:composer created:creator designed:designer "
        "developed:developer directed:director edited:editor employed:employer founded:founder "
        "led:leader made:maker maintained:maintainer managed:manager manufactured:manufacturer "
        "operated:operator owned:owner produced:producer published:publisher reviewed:reviewer "
        "sold:seller supervised:supervisor supplied:supplier taught:teacher written:writer"
    )
)
_MUTUAL = _word_set(
    "adjacent borders coauthor colleague connected cousin friend friends married neighbor "
    "neighbour partner related sibling siblings similar spouse synonym"
)
_MODALS = _word_set("can cannot could may might must should will")
_SEPARATORS = re.compile(r"[\s_-]+|(?<=[a-z])(?=[A-Z])")
_NAMESPACE = re.compile(r"^\S*[/#:.](?=[^\W\d]\S*$)")


@dataclass(frozen=True)
class Predicate:
    """What an edge says of its head, as in "stores data in Redis" or "has the genre Drama"."""

    verb: str  # as it is after "it"
    rest: str = ""  # the words between the verb and the tail
    tail_noun: str = ""  # what the tail is to the head, such as its "genre"
    head_noun: str = ""  # what the head is to the tail, such as its "capital"

    @property
    def active(self) -> "Predicate | None":
        """What a passive such as "is written by" says of its tail: "wrote"."""
        participle = self.rest.removesuffix(" by")
        if participle == self.rest or " " in participle:
            return None
        verb = _ACTIVE.get(participle, participle if participle.endswith("ed") else None)
        return Predicate(verb) if verb else None

    @property
    def agent(self) -> str:
        """What a passive such as "is owned by" calls its tail, if that is known: "owner"."""
        return _AGENTS.get(self.rest.removesuffix(" by"), "") if self.active else ""

    def said(self, tail: str, *, plural: bool) -> str:
        """Return the predicate with this tail, or with none for a relative clause."""
        return _joined(_plural_verb(self.verb) if plural else self.verb, self.rest, tail)

    def inverted(self, head: str, *, plural: bool) -> str | None:
        """Return what follows "What" in a question for the tail, unless the verb is irregular."""
        if self.verb in ("is", "was", *_MODALS):
            helper, verb = self.verb, ""
        elif self.verb.endswith("ed"):
            helper, verb = "has", self.verb
        elif self.verb.endswith("s"):
            helper, verb = "does", _plural_verb(self.verb)
        else:
            return None
        return _joined(_plural_verb(helper) if plural else helper, head, verb, self.rest)


def predicates(relations: Sequence[str], *, directed: bool) -> list[Predicate]:
    """Return a predicate for each relation. Those that would read alike are quoted in full."""
    read = [_predicate(relation, directed) for relation in relations]
    alike = Counter(read)
    return [
        _of_noun(f'"{relation}"') if alike[predicate] > 1 and relation else predicate
        for relation, predicate in zip(relations, read, strict=True)
    ]


def is_mutual(relation: str) -> bool:
    """Tell whether a relation's name, such as `married_to`, is true of both ends alike."""
    return not _MUTUAL.isdisjoint(name_words(relation))


def plural_of(noun: str) -> str:
    """Return a noun's regular plural. A code such as "P31" gets "values" after it."""
    head, of, rest = noun.partition(" of ")
    if _is_plural(head):
        return noun
    if not (head.isascii() and head[-1].islower()):
        return f"{noun} values"
    head = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|ch|sh)$", r"\1e", head))
    return f"{head}s{of}{rest}".replace("childs", "children").replace("persons", "people")


def with_article(noun: str) -> str:
    """Return a noun after "a" or "an"."""
    return f"{'an' if noun[0] in 'aeio' else 'a'} {noun}"


def name_words(name: str) -> list[str]:
    """Split a name such as `dbo:birthPlace` or `ACTED_IN` into words. Codes keep their capitals."""
    parts = _SEPARATORS.split(_NAMESPACE.sub("", name))
    return [part.lower() if part.isalpha() else part for part in parts if part]


def _predicate(relation: str, directed: bool) -> Predicate:
    if not (said := name_words(relation)):
        return Predicate("links", "to") if directed else Predicate("is", "linked to")
    first, last, whole, rest = said[0], said[-1], " ".join(said), " ".join(said[1:])
    is_open = last in _PREPOSITIONS  # The tail can follow it as it is.
    if whole in ("a", "isa", "is a", "is an", "instance of", "is instance of"):
        return _of_noun("type")
    if first in ("is", "are", "was", "were") or first in _MODALS:
        verb = {"are": "is", "were": "was"}.get(first, first)
        if verb == "is" and last == "of" and said[1] not in ("a", "an", "the", "of"):
            return _predicate(rest, directed)
        return Predicate(verb, rest)
    if first in ("has", "have", "had") and not is_open:
        noun = re.sub(r"^(an?|the) ", "", rest)
        return _of_noun(noun) if noun else Predicate("has")
    if first in ("has", "have") and said[1].endswith("ed"):
        return Predicate(said[1], " ".join(said[2:]))
    if first in _PREPOSITIONS and rest and not is_open:
        return _of_noun(rest)
    if active := _active_verb(first, last, is_open):
        return Predicate(active, rest) if is_open or not rest else _of_noun(rest, active)
    if last == "of" and rest and not first.endswith(("ed", "made", "ble")):
        noun = _singular_of(whole.removesuffix(" of"))
        return Predicate("is", f"{with_article(noun)} of", head_noun=noun)
    return Predicate("is", whole) if is_open else _of_noun(whole)


def _active_verb(first: str, last: str, is_open: bool) -> str | None:
    """Return a name's first word as an active verb, or None if it seems to be no such verb."""
    if last == "by" and not _ends_in_s(first):
        return None
    if is_open and _INTRANSITIVE.fullmatch(first):
        return first if first.endswith("ed") else plural_of(first)
    if first.endswith("ed") or first in _IRREGULAR_PAST:
        return first if first == last and not first.endswith("eed") else None
    is_noun = _PLURAL_NOUN.fullmatch(first) and first not in _VERBS_LIKE_NOUNS
    return first if _ends_in_s(first) and first.isascii() and not is_noun else None


def _of_noun(noun: str, verb: str = "has") -> Predicate:
    return Predicate(verb, tail_noun=_singular_of(noun))


def _singular_of(noun: str) -> str:
    head, of, rest = noun.partition(" of ")
    if _ends_in_s(head) and not head.endswith(("alias", "news", "series", "species")):
        head = _without_s(head)
    return head.replace("children", "child").replace("people", "person") + of + rest


def _is_plural(noun: str) -> bool:
    return _ends_in_s(noun) or noun.endswith(("children", "people"))


def _ends_in_s(word: str) -> bool:
    return word.endswith("s") and not word.endswith(("ss", "us", "sis"))


def _without_s(word: str) -> str:
    word = re.sub(r"(?<=..)(?<!mov)ies$", "y", word)
    return re.sub(r"(?:(?<=ss|ch|sh)|(?<=[xo])|(?<=alias))es$|s$", "", word)


def _plural_verb(verb: str) -> str:
    return {"is": "are", "was": "were", "has": "have"}.get(verb) or _without_s(verb)


def _joined(*parts: str) -> str:
    return " ".join(filter(None, parts))
