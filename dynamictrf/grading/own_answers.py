"""Which names a reply gives as its answer, as against those that it passes on the way.

Names are first replaced by placeholders, and then each list of them by one, so that the rules of
English see neither the words nor the punctuation inside a name.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from dynamictrf.grading import replies
from dynamictrf.grading.forms.base import CONCLUDES, GOES_ON, NEGATION, asserted
from dynamictrf.grading.own_names import Key, Mention, Names, cleaned, key_of
from dynamictrf.grading.reading import CUE, NEXT_QUESTION, SECOND_THOUGHT, is_own_cue, settled

_GRAMMAR = frozenset(
    """a about according actually after again all also although an and answer answers any are as at
    based be because been both but by can cannot certainly data did do does either else finally for
    from further given graph had has have he hence her here him his hmm how however i if in indeed
    information instead into is it its itself just know known let likely me more my name named
    namely names neither no node nodes none nor not nothing now of ok okay on one only or order our
    overall probably question respectively result said she short shown since so sure than that the
    their them then there therefore these they this those through thus to too triples via wait was
    we well were what when where which who whom whose why will with would yes you""".split()  # noqa: SIM905
)
_KINDS = frozenset(("team", "service", "node", "group", "department", "company", "entity"))
_BULLET = re.compile(r"^[ \t]*+(?:\d{1,4}[.)]|[-+*•])[ \t]++(?=\S)", re.MULTILINE)
_NAME, _LIST = r"ǂ\d++ǂ", r"ǁ(\d++)ǁ"
_LISTS = re.compile(_LIST)
_RIVALS = r"(?:or|and/or|oder|ou|o|или|或者?|または|또는)(?: (?:maybe|perhaps|possibly))?"
_COMMA = r"(?:[,;/|、،]|\n|(?:and|plus|as well as|und|et|y|e|и|和|と)(?: also)?)"
_SEPARATOR = rf"(?: ?{_COMMA}| ?{_RIVALS}){{1,2}} ?"
_ORDERED = r"(?: ?,? ?(?:->|>|(?:and )?(?:then|finally|followed by)) ?)"
_ARTICLE = r"(?:(?:the|an?|node) )?"
_REMARK = r"(?: ?\((?!or |maybe )[^()]{1,200}\))?"
_WORDS = r"([^\W_ǂǁ]++(?:[ -][^\W_ǂǁ]++){0,2}?)"
_NEXT_ITEM = re.compile(rf"({_SEPARATOR}){_ARTICLE}{_WORDS}(?=$|[.,;\n\])]| and | or )")
_LAST_WORD = re.compile(rf"(?<![^\W_])([^\W_ǂǁ]++)({_SEPARATOR}){_ARTICLE}$")
_STARTS_A_CLAIM = re.compile(rf"{_NAME} [a-z][^.,;\nǂ]{{0,60}} {_NAME}")
_INTRODUCES = re.compile(r"(?:^|[:\n\[(]|\b(?:is|are|were|has|have|contains|includes|nodes)) ?$")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s++|(?<=[。\n])")
_ALONE = re.compile(rf"\W*+(?:(?:a|it is|it's|or|and|the)\W++)*+{_LIST}(?: \w++)?\W*+")
_AT_THE_END = re.compile(
    rf"(?:\b(?:is|are|was|were|be)(?: also| again)?|:|->) ?{_ARTICLE}\[?{_LIST}"
    r"\]?(?: (?:her|him|it)self)?\W*+$"
)
_AT_THE_START = re.compile(
    rf"\W*+(?:(?:so|thus|therefore|hence),? )?{_ARTICLE}{_LIST} (?:is|has|\w++s)\b"
)
_MODIFIES = re.compile(rf"\b(?:of|via|through|than) {_ARTICLE}{_LIST}|{_LIST} ?'s\b")
_FOREIGN_NEGATION = re.compile(
    r"\b(?:nicht|kein\w*|pas|non|não|nie|не|нет)\b|不是|没有|ではな|아니|아닙"
)
_DENIES_A_NAME = re.compile(rf"(?:\bnot|n't|\bnever|\bnor|neither)(?: be)? {_ARTICLE}ǁ|\banswer\b")
_NOTHING = re.compile(r"\W*+(?:none|nobody|no one|nothing|∅|there (?:are|is) none)\W*+")
_LISTS_THE_GRAPH = re.compile(r"\b(?:candidates?|options?|possib\w++|could|one of|either)\b")


@dataclass(frozen=True)
class Asking:
    """What reading needs to know of a question. `expected` only tells a name from a waypoint."""

    text: str
    names: Names
    expected: Collection[Key]
    own: Collection[Key]  # the nodes that the question names
    edges: Sequence[tuple[Key, Key]] = ()
    ordered: bool = False


@dataclass(frozen=True)
class Given:
    keys: tuple[Key, ...] = ()
    rivals: bool = False  # joined by "or"


def given_in(reply: str, asking: Asking) -> tuple[Given | None, bool]:
    """The names that the reply settles on, and whether it used the tags."""
    pairs, text = settled(reply)
    if pairs:
        texts = [replies.after_withdrawal(pair.text) or pair.text for pair in pairs]
        found = [_Reading(asking, _in_boxes(text) or text).marked() for text in texts]
        return _together(found, rivals=len(found) > 1), True
    if (stated := replies.json_answer(text) or _in_boxes(text)) is not None:
        return _Reading(asking, stated).marked(), False
    own, *invented = NEXT_QUESTION.split(text := replies.bare(text), maxsplit=1)
    found_first = _Reading(asking, own).unmarked() if invented else None
    return found_first or _Reading(asking, text).unmarked(), False


def _in_boxes(text: str) -> str | None:
    """The last box, with any that are joined to it, as by "or"."""
    boxes = replies.boxes(text)
    joined = [box.text for box in boxes[-1:]]
    for later, box in pairwise(reversed(boxes)):
        gap = replies.plain(text[box.end : later.start])
        if not re.fullmatch(_SEPARATOR, gap):
            break
        joined += [gap, box.text]
    return " ".join(reversed(joined)) if boxes else None


def _together(found: Sequence[Given | None], *, rivals: bool = False) -> Given | None:
    present = [given for given in found if given]
    keys = tuple(key for given in present for key in given.keys)
    return Given(keys, rivals or any(given.rivals for given in present)) if present else None


class _Reading:
    def __init__(self, asking: Asking, text: str) -> None:
        self.asking, self.raw = asking, text
        self.words = set(key_of(asking.text))
        self.keys: list[Key] = []
        self.lists: list[Given] = []
        self.text = self._with_lists(self._with_names(_unbulleted(cleaned(text))))

    def marked(self) -> Given | None:
        """For text that is the answer, perhaps with some words around it."""
        for whole in (key_of(self.raw), (self.raw.strip(),)):
            known = self.asking.names.spelling.get(whole)
            if known is not None and set(self.raw) & set(",;?") <= set(known):
                return Given((whole,))
        sentences = self._sentences()
        found = self._cued(sentences) or self._stated(sentences)
        if found or _NOTHING.fullmatch(self.text):
            return found or Given()
        return None

    def unmarked(self) -> Given | None:
        sentences = self._sentences()
        turns = [place for place, s in enumerate(sentences) if place and SECOND_THOUGHT.match(s)]
        for part in (sentences[turns[-1] :] if turns else [], sentences):
            if found := self._cued(part) or self._stated(part, complete=False):
                return found
        return Given() if _NOTHING.fullmatch(self.text) else None

    def _sentences(self) -> list[str]:
        joined = re.sub(r"(:|\bis|\bare|^(?:final )?answer)\n", r"\1: ", self.text, flags=re.M)
        return [s.strip() for s in _SENTENCE_END.split(joined.replace("::", ":")) if s.strip()]

    def _cued(self, sentences: Sequence[str]) -> Given | None:
        found: dict[bool, list[Given | None]] = {True: [], False: []}
        for place, sentence in enumerate(sentences):
            cues = list(CUE.finditer(sentence))
            if cues and is_own_cue(sentence[: cues[-1].start()]):
                claim, later = sentence[cues[-1].end() :], sentences[place + 1 : place + 3]
                given = self._stated([claim, *(s for s in later if s.startswith("or "))])
                found[bool(cues[-1][1])].append(given and self._undenied(given, later))
        distinct = list(dict.fromkeys(filter(None, found[True] or found[False])))
        return _together(distinct, rivals=len(distinct) > 1)

    def _stated(self, sentences: Sequence[str], *, complete: bool = True) -> Given | None:
        """A conclusion; or names that stand alone; or the question restated; or all of it."""
        said = [(place, c) for place, s in enumerate(sentences) for c in self._affirmed(s)]
        said = [(place, clause) for place, clause in said if _LISTS.search(clause)]
        if not said:
            return None
        concluding = [place for place, clause in said if CONCLUDES.search(clause)]
        alone = [(place, clause) for place, clause in said if _ALONE.fullmatch(clause)]
        groups = [
            [(place, clause) for place, clause in said if place in concluding[-1:]],
            alone if alone and (alone[0] == said[0] or alone[-1] == said[-1]) else [],
            [(place, clause) for place, clause in said if self._restates(clause)],
            said if complete or not GOES_ON.search(sentences[-1]) else [],
        ]
        for group in filter(None, groups):
            if given := self._focus([clause for _, clause in group]):
                return self._undenied(given, sentences[group[-1][0] :])
        return None

    def _affirmed(self, sentence: str) -> list[str]:
        """Where the question asks which does not do a thing, so may its answer."""
        denial = _DENIES_A_NAME if NEGATION.search(self.asking.text.lower()) else NEGATION
        return [
            clause
            for clause in asserted(sentence)
            if not denial.search(clause) and not _FOREIGN_NEGATION.search(clause)
        ]

    def _undenied(self, given: Given, sentences: Sequence[str]) -> Given | None:
        for sentence in sentences:
            for clause in set(asserted(sentence)) - set(self._affirmed(sentence)):
                named = {key for n in _LISTS.findall(clause) for key in self.lists[int(n)].keys}
                others = named - set(self.asking.own)
                if (
                    others
                    and others <= set(given.keys)
                    and (
                        _DENIES_A_NAME.search(clause) or self._restates(clause) or "wrong" in clause
                    )
                ):
                    return None
        return given

    def _restates(self, clause: str) -> bool:
        """Whether the clause has each of the question's own words, in some form."""
        named = {key for n in _LISTS.findall(clause) for key in self.lists[int(n)].keys}
        if self.asking.own and named.isdisjoint(self.asking.own) and " also " not in clause:
            return False
        asked = re.sub(
            r"\b(?:which|what) \w++(?! (?:is|are|was|were|do|does|did)\b)",
            "",
            self.asking.text.lower(),
        )
        inside = {word for key in self.asking.own for word in key}
        stems = {word[:3] for word in key_of(asked) if word not in _GRAMMAR and word not in inside}
        return bool(stems - {"s"}) and stems - {"s"} <= {word[:3] for word in key_of(clause)}

    def _focus(self, clauses: Sequence[str]) -> Given | None:
        """The lists that are left without the question's own nodes and the way from them."""
        own, expected = self.asking.own, self.asking.expected
        numbers = [int(number) for clause in clauses for number in _LISTS.findall(clause)]
        if self.asking.ordered:
            lists = [self.lists[n] for n in numbers]
            several = [given for given in lists if len(given.keys) > 1]
            passed = [g for g in lists if g.keys[0] not in own or g.keys[0] in expected]
            return _together(list(dict.fromkeys(several or passed)))
        if any(key in own for key in expected) and (singled := self._singled_out(clauses)):
            return singled
        kept = [n for n in numbers if len(keys := self.lists[n].keys) > 1 or keys[0] not in own]
        kept = [n for n in kept if not set(self.lists[n].keys) <= set(own)]
        if not kept:
            return self._singled_out(clauses)
        waypoints = self._waypoints({key for n in kept for key in self.lists[n].keys})
        kept = [n for n in kept if not waypoints.issuperset(self.lists[n].keys)] or kept
        modifiers = {int("".join(n)) for clause in clauses for n in _MODIFIES.findall(clause)}
        kept = [n for n in kept if n not in modifiers] or kept
        doubt = any(_LISTS_THE_GRAPH.search(c) or c.startswith("or ") for c in clauses)
        return _together([self.lists[n] for n in kept], rivals=doubt)

    def _singled_out(self, clauses: Sequence[str]) -> Given | None:
        """A node of the question is the answer only where the sentence plainly says so."""
        for pattern in (_ALONE.fullmatch, _AT_THE_END.search):
            if found := [match for clause in clauses if (match := pattern(clause))]:
                chosen = found if pattern == _ALONE.fullmatch else found[-1:]
                return _together([self.lists[int(match[1])] for match in chosen])
        opening = _AT_THE_START.match(clauses[-1]) if " or " in self.asking.text else None
        return self.lists[int(opening[1])] if opening else None

    def _waypoints(self, named: set[Key]) -> set[Key]:
        """Named nodes from which an edge leads on, away from the question, to another named one."""
        if len(named) < 2:
            return set()
        nodes = named | set(self.asking.own)
        links = [(u, v) for u, v in self.asking.edges if u in nodes and v in nodes]
        links += [(v, u) for u, v in links]
        # An answer that is no node, such as an attribute's value, lies beyond every node.
        ends = {key for edge in self.asking.edges for key in edge}
        passed = named & ends if ends.isdisjoint(self.asking.expected) else set()
        layer, nearer = set(self.asking.own), set[Key]()
        while steps := [(u, v) for u, v in links if u in layer and v not in nearer and u != v]:
            passed |= {u for u, _ in steps}
            nearer |= layer
            layer = {v for _, v in steps} - nearer
        return passed - set(self.asking.expected)

    def _with_names(self, text: str) -> str:
        pieces, done = [], 0
        for mention in self.asking.names.mentions(text):
            before = text[max(done, mention.start - 40) : mention.start]
            after = text[mention.end : mention.end + 40]
            if self._is_a_name(mention, text[mention.start : mention.end], before, after):
                gap = text[done : mention.start].replace("ǂ", "").replace("ǁ", "")
                pieces += [gap, f"ǂ{len(self.keys)}ǂ"]
                self.keys.append(mention.key)
                done = mention.end + self._closing(mention.key, after)
        rest = text[done:].replace("ǂ", "").replace("ǁ", "")
        masked = replies.plain("".join([*pieces, rest]))
        return re.sub(rf"['‘«「\[]({_NAME})['»」\]]", r"\1", masked)

    def _closing(self, key: Key, after: str) -> int:
        """The bracket or mark that ends "Mercury (planet)" or "Jeopardy?" is the name's."""
        last = self.asking.names.spelling[key].rstrip()[-1:]
        return int(last in ")?!" and after.startswith(last))

    def _is_a_name(self, mention: Mention, written: str, before: str, after: str) -> bool:
        """Not a piece of a longer name, nor a word of English that some node is called."""
        if mention.joined and not self.asking.ordered:
            return False
        left = re.search(r"(?<=\w )([^\W\d_]++) $|^\W*+([^\W\d_]++) $", before)
        right = re.match(r" ([^\W_]++)", after)
        if len(mention.key) == 1 and mention.key[0] in _GRAMMAR:
            marked = bool(re.search(r"[\"'*`]$", before)) or (written[0].isupper() and bool(left))
            opens = right and written[0].isupper() and re.fullmatch(r"and|or|was|\w+s", right[1])
            remark = not before.strip() and re.match(r"[,:] (?:[a-z]|I )", after)
            return not remark and not after.startswith(":") and bool(marked or opens or not right)
        beside = [left and (left[1] or left[2]), right and right[1]]
        if left and left[2] and re.match(r" ?[^.\n]{12}", after):  # Any word may open a sentence.
            beside[0] = None
        known = _GRAMMAR | _KINDS | self.words
        return not any(
            (word[0].isupper() or word.isdigit())
            and word.casefold() not in known
            and not any(self.asking.names.mentions(word))
            and not word.endswith(("ly", "ing"))
            for word in filter(None, beside)
        )

    def _with_lists(self, text: str) -> str:
        link = f"(?:{_ORDERED}|{_SEPARATOR})" if self.asking.ordered else _SEPARATOR
        gaps = re.compile(rf"{_REMARK}(?:{link}{_ARTICLE}| ?)")
        groups: list[list[re.Match[str]]] = []
        for name in re.finditer(_NAME, text):
            listed = groups and gaps.fullmatch(text, groups[-1][-1].end(), name.start())
            if listed and not self._starts_anew(text, groups, name):
                groups[-1].append(name)
            else:
                groups.append([name])
        pieces, done = [], 0
        for group in groups:
            pieces += [text[done : group[0].start()], f"ǁ{len(self.lists)}ǁ"]
            self.lists.append(self._listed(text, group))
            done = group[-1].end()
        return "".join([*pieces, text[done:]])

    def _starts_anew(
        self, text: str, groups: Sequence[Sequence[re.Match[str]]], name: re.Match[str]
    ) -> bool:
        """As after "for Ledger," and in "A calls B and C owns A"."""
        group = groups[-1]
        gap = text[group[-1].end() : name.start()]
        before = text[max(0, group[0].start() - 80) : group[0].start()].rpartition("\n")[2]
        if re.search(rf"\b{_RIVALS}\b", gap) or _INTRODUCES.search(before):
            return "\n" in gap and bool(_STARTS_A_CLAIM.match(text, name.start()))
        if "\n" in gap:
            return bool(re.match(r" [a-z(-]", text[name.end() : name.end() + 2]))
        is_own = len(group) == 1 and self._key(group[0]) in self.asking.own
        if is_own and gap.startswith(",") and re.match(r" [a-z]{2}", text[name.end() :][:4]):
            return not text.startswith((" and ", " or "), name.end())
        return "ǂ" in before and bool(_STARTS_A_CLAIM.match(text, name.start()))

    def _listed(self, text: str, group: Sequence[re.Match[str]]) -> Given:
        """With any item beside them that is no known name."""
        start, end = group[0].start(), group[-1].end()
        keys, links = list(map(self._key, group)), text[start:end]
        if (after := _NEXT_ITEM.match(text, end)) and self._is_an_item(after[2]):
            loose = "\n" in after[1] or (
                after[1] == ", " and re.match(r"\w*(?:ed\b|ing )", after[2])
            )
            if not loose and (keys[-1] not in self.asking.own or len(keys) > 1):
                keys.append(key_of(after[2]))
                links += after[1]
        head = text[max(0, start - 80) : start]
        if (before := _LAST_WORD.search(head)) and self._is_an_item(before[1]):
            only = (
                head[: before.start()].rpartition(":")[2].strip(" [") == "" and end >= len(text) - 2
            )
            remark = re.search(r"ǂ(?::| -) [^;ǂ]*+$", head[: before.start()])
            if (
                not remark
                and "\n" not in before[2]
                and (before[2] != ", " or only or len(group) > 1)
            ):
                keys.insert(0, key_of(before[1]))
                links += before[2]
        return Given(tuple(keys), bool(re.search(rf"\b{_RIVALS}\b|或|または", links)))

    def _is_an_item(self, words: str) -> bool:
        return not any(
            word in _GRAMMAR or word in self.words or word.endswith("ly") for word in key_of(words)
        )

    def _key(self, name: re.Match[str]) -> Key:
        return self.keys[int(name[0][1:-1])]


def _unbulleted(text: str) -> str:
    """Items of a list go on one line, so that they are read with the words that introduce them."""
    lines: list[str] = []
    listing = False
    for line in filter(str.strip, text.split("\n")):
        item, bullets = _BULLET.subn("", line)
        short = bool(bullets) and len(item) < 80
        if short and listing:
            lines[-1] = f"{lines[-1].rstrip(' .,;')}; {item}"
        else:
            lines.append(item)
        listing = short
    return "\n".join(lines)
